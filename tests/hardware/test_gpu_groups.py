"""With one GPU, NCCL can form only a group of one. Two ranks on it are staged."""

import accelkit as ak
import pytest
import torch


class Rank:
    def reduce(self, store):
        import cupy

        me = ak.current()
        group = ak.ProcessGroup(store, me.rank, me.size, ak.ProcessGroup.Options(True, 60))
        load, sums = torch.ones(8192, 8192, device="cuda"), []
        for length in [1, 10**4, 10**7]:
            with torch.cuda.stream(torch.cuda.Stream()):
                tensor = torch.zeros(length, device="cuda")
                load @ load
                group.all_reduce(tensor.add_(me.rank + 1), async_op=True).wait()
                sums += tensor.unique().tolist()
            array = cupy.full(length, me.rank + 1, "i4")
            group.all_reduce(array)
            sums += cupy.unique(array).tolist()
        gathered = torch.empty(me.size, 3, dtype=torch.bfloat16, device="cuda")
        group.all_gather(gathered, torch.full_like(gathered[0], me.rank))
        return set(sums), gathered[:, 2].tolist(), group.transport, group.priority


@pytest.mark.parametrize(("ranks", "transport"), [(1, "nccl"), (2, "staged")])
def test_collectives_follow_the_callers_stream(tmp_path, ranks, transport):
    pytest.importorskip("cupy")
    with ak.spawn("nvidia:0", processes=ranks) as workers:
        found = workers.start(Rank).reduce(ak.FileStore(str(tmp_path / "store"))).result()
    total = ranks * (ranks + 1) // 2
    assert found == [({total}, list(range(ranks)), transport, "high")] * ranks
