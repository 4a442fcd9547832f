"""The calls that torch makes of a backend. Some have two names, because torch has renamed them."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch.autograd import _profiler_enabled

from accelkit._errors import CollectiveError, RequestError
from accelkit._groups.group import ProcessGroup, reduction_of
from accelkit._groups.operands import plain_tensor
from accelkit._groups.torch_sparse import all_reduce_sparse
from accelkit._groups.torch_work import TorchWork

_SUM, _PREMULTIPLIED = dist.ReduceOp.SUM, dist.ReduceOp.PREMUL_SUM
_NO_TIME = timedelta(0)
_PLAIN_SUM = "all_reduce", "sum", None, 0, None

Parts = tuple[Sequence[Any], Sequence[Any]]
"""The inputs and the outputs of one operation."""


def _listed(tensors: Any) -> Any:
    return [tensors] if isinstance(tensors, torch.Tensor) else tensors


def _root(opts: Any) -> int:
    return getattr(opts, "rootRank", opts) or 0


def _timeout(opts: Any) -> float | None:
    """torch marks one that is not set as negative, and means no limit of the call's own by 0."""
    given = getattr(opts, "timeout", _NO_TIME)
    return given.total_seconds() if given > _NO_TIME else None


def _rows(tensor: Any, counts: list[int], ranks: int) -> Any:
    rows = tensor.shape[0] if tensor.dim() else None
    if counts and len(counts) == ranks and sum(counts) == rows and min(counts) >= 0:
        return tensor.split(counts)
    if not counts and rows is not None and rows % ranks == 0:
        return [tensor]
    how = f"as {counts}" if counts else "equally"
    raise RequestError(
        "usage",
        f"all_to_all_single cannot split a tensor of {list(tensor.shape)} {how} among {ranks}",
        "Give a count of rows for each rank, which add up to the first dimension.",
    )


class TorchCalls:
    group: ProcessGroup

    def _run(
        self,
        kind: str,
        each: Sequence[Parts],
        results: Any,
        opts: Any,
        op: object = "sum",
        peer: int | None = None,
        tag: int = 0,
    ) -> TorchWork:
        if _profiler_enabled():
            with torch.profiler.record_function(f"accelkit:{kind}") as record:
                work = self._start(kind, each, results, opts, op, peer, tag)
                if work.works:
                    work.recording = record._call_end_callbacks_on_future(work.ending())
                return work
        return self._start(kind, each, results, opts, op, peer, tag)

    def _start(
        self,
        kind: str,
        each: Sequence[Parts],
        results: Any,
        opts: Any,
        op: object,
        peer: int | None,
        tag: int,
    ) -> TorchWork:
        call, is_async, timeout = self.group._call, getattr(opts, "asyncOp", True), _timeout(opts)
        works = [call(kind, *parts, is_async, timeout, op, peer, tag) for parts in each]
        return TorchWork(works if is_async else (), results)

    def _reduction(self, opts: Any, terms: Sequence[Sequence[Any]]) -> tuple[object, Any]:
        """Our name for it, and the lists of tensors as they are to be read."""
        op = getattr(opts, "reduceOp", opts)
        if op is None or op == _SUM:
            return "sum", terms
        with self.group._refusing():
            if op != _PREMULTIPLIED:
                return reduction_of(op), terms
            # Older releases show the factor only to pickle.
            factor, scale = op.__getstate__()[1], self.group._stager.scaled
            factor = factor.item() if isinstance(factor, torch.Tensor) else factor
            return "sum", [[scale(it, factor) for it in part] for part in terms]

    def _sum_at_once(self, tensors: Any, opts: Any) -> bool:
        """The short way for the commonest call. Says whether it was that one."""
        if getattr(opts, "asyncOp", True) or len(tensors) != 1 or _profiler_enabled():
            return False
        if opts.reduceOp == _SUM and opts.timeout <= _NO_TIME and (it := plain_tensor(tensors[0])):
            self.group._group.run(_PLAIN_SUM, it.element, ((), (it.range,)), None)
            return True
        return False

    def allreduce(self, tensors: Any, opts: Any = None) -> TorchWork:
        tensors = _listed(tensors)
        if self._sum_at_once(tensors, opts):
            return TorchWork((), tensors)
        op, (terms,) = self._reduction(opts, [tensors])
        if any(it.is_sparse for it in tensors):
            return self._allreduce_sparse(tensors, opts, op == "sum" and terms is tensors)
        if len(terms) > 1:
            with self.group._refusing():
                terms = self.group._stager.joined(terms)
        work = self._run("all_reduce", [((), (it,)) for it in terms], tensors, opts, op)
        work.needs_typed_future = len(tensors) == 1 and tensors[0].dtype is torch.float16
        return work

    def _allreduce_sparse(self, tensors: Any, opts: Any, is_sum: bool) -> TorchWork:
        with self.group._refusing():
            if not (is_sum and all(it.is_sparse for it in tensors)):
                message = "sparse tensors can only be summed, and not together with dense ones"
                raise RequestError("usage", message, "Call `to_dense` first.")
        with torch.profiler.record_function("accelkit:sparse_all_reduce"):
            for tensor in tensors:
                all_reduce_sparse(self.group, tensor, _timeout(opts))
        return TorchWork((), tensors)

    def reduce(self, tensors: Any, opts: Any) -> TorchWork:
        op, (terms,) = self._reduction(opts, [tensors[:1]])
        return self._run("reduce", [((), terms)], tensors, opts, op, _root(opts))

    def broadcast(self, tensors: Any, opts: Any = None) -> TorchWork:
        tensors = _listed(tensors)
        return self._run("broadcast", [((), tensors[:1])], tensors, opts, peer=_root(opts))

    def allgather(self, outputs: Any, inputs: Any, opts: Any = None) -> TorchWork:
        each = [([given], _listed(wanted)) for wanted, given in zip(outputs, inputs, strict=True)]
        results = outputs[0] if outputs and isinstance(outputs[0], list) else outputs
        return self._run("all_gather", each, results, opts)

    def all_gather_single(self, output: Any, tensor: Any, opts: Any = None) -> TorchWork:
        return self._run("all_gather", [([tensor], [output])], [output], opts)

    def allgather_coalesced(self, outputs: Any, inputs: Any, opts: Any = None) -> TorchWork:
        work = self.allgather([list(it) for it in zip(*outputs, strict=True)], inputs, opts)
        work.tensors = [it for of_rank in outputs for it in of_rank]
        return work

    def gather(self, outputs: Any, inputs: Any, opts: Any) -> TorchWork:
        root = _root(opts)
        wanted = _listed(outputs[0]) if outputs and root == self.group.rank else []
        return self._run("gather", [(inputs[:1], wanted)], wanted, opts, peer=root)

    def gather_single(self, output: Any, tensor: Any, opts: Any) -> TorchWork:
        return self.gather([output], [tensor], opts)

    def scatter(self, outputs: Any, inputs: Any, opts: Any) -> TorchWork:
        root = _root(opts)
        given = inputs[0] if inputs and root == self.group.rank else []
        return self._run("scatter", [(given, outputs[:1])], outputs, opts, peer=root)

    def reduce_scatter(self, outputs: Any, inputs: Any, opts: Any = None) -> TorchWork:
        op, terms = self._reduction(opts, [_listed(it) for it in inputs])
        each = [(given, [wanted]) for wanted, given in zip(outputs, terms, strict=True)]
        return self._run("reduce_scatter", each, outputs, opts, op)

    def reduce_scatter_single(self, output: Any, tensor: Any, opts: Any = None) -> TorchWork:
        return self.reduce_scatter([output], [tensor], opts)

    def alltoall(self, outputs: Any, inputs: Any, opts: Any = None) -> TorchWork:
        return self._run("all_to_all", [(inputs, outputs)], outputs, opts)

    def all_to_all_single(
        self, output: Any, tensor: Any, taken: list[int], given: list[int], opts: Any = None
    ) -> TorchWork:
        with self.group._refusing():
            parts = _rows(tensor, given, self.group.size), _rows(output, taken, self.group.size)
        return self._run("all_to_all", [parts], [output], opts)

    def send(self, tensors: Any, peer: int, tag: int = 0) -> TorchWork:
        return self._run("send", [(tensors[:1], ())], tensors, None, peer=peer, tag=tag)

    def recv(self, tensors: Any, peer: int | None, tag: int = 0) -> TorchWork:
        return self._run("recv", [((), tensors[:1])], tensors, None, peer=peer, tag=tag)

    def recv_anysource(self, tensors: Any, tag: int = 0) -> TorchWork:
        return self.recv(tensors, None, tag)

    def barrier(self, opts: Any = None) -> TorchWork:
        return self._run("barrier", [((), ())], [], opts)

    def monitored_barrier(self, opts: Any = None, wait_all_ranks: bool = False) -> None:
        """Every rank learns of all the absent, whatever `wait_all_ranks` says.

        Programs know its failure by the phrases that Gloo uses, so the message has them.
        """
        given = getattr(opts, "timeout", opts)
        seconds = None if given is None or given < _NO_TIME else max(given.total_seconds(), 1e-9)
        try:
            self.group.barrier(timeout=seconds)
        except CollectiveError as error:
            if not error.ranks:
                raise
            who = f"Rank{'s' * (len(error.ranks) > 1)} {', '.join(map(str, error.ranks))}"
            message = f"{who} failed to pass monitoredBarrier: {error.message}"
            if error.code == "timeout":
                message = f"Rank {self.group.rank} timed out in monitoredBarrier. {message}"
            failure = CollectiveError(error.code, message, error.remedy)
            failure.ranks = error.ranks
            raise failure from None

    def set_timeout(self, timeout: timedelta) -> None:
        self.group.set_timeout(timeout)

    def shutdown(self) -> None:
        """Pending collectives and sends end first, as they do on Gloo."""
        try:
            self.group._group.drain()
        finally:
            self.group.close()

    def abort(self) -> None:
        self.group.close()

    def getBackendName(self) -> str:
        return "accelkit"

    allreduce_coalesced = allreduce_sparse = allreduce
    _allgather_base = all_gather_single
    all_gather_single_coalesced = allgather_into_tensor_coalesced = allgather
    _reduce_scatter_base = reduce_scatter_single
    reduce_scatter_single_coalesced = reduce_scatter_tensor_coalesced = reduce_scatter
    alltoall_base = all_to_all_single
    recvAnysource = recv_anysource
    _set_default_timeout = set_timeout
