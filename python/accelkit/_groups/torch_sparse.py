"""The sum of sparse tensors: every rank gathers the others' entries, and adds them by rank."""

from functools import reduce
from typing import Any

import torch

from accelkit._errors import CollectiveError
from accelkit._groups.group import ProcessGroup


def all_reduce_sparse(group: ProcessGroup, tensor: Any, timeout: float | None) -> None:
    """It waits, since the lengths of what follows depend on the first exchange."""
    own = tensor.detach().cpu().coalesce()
    form = [own.sparse_dim(), *own.shape]
    told = torch.tensor([own._nnz(), *form], device="cpu")
    heard = told.new_empty(group.size, len(told))
    group.all_gather(heard, told, timeout=timeout)
    counts, forms = heard[:, 0].tolist(), heard[:, 1:].tolist()
    if odd := [rank for rank, it in enumerate(forms) if it != forms[0]]:
        first, other = (
            f"{it[1:]} with {it[0]} sparse dimensions" for it in (forms[0], forms[odd[0]])
        )
        message = (
            f"the ranks disagree: rank 0 has a tensor of {first}, and rank {odd[0]} of {other}"
        )
        raise CollectiveError("mismatch", message, "All ranks must pass tensors of one shape.")

    indices = [own.indices().new_empty(own.sparse_dim(), it) for it in counts]
    values = [own.values().new_empty(it, *own.values().shape[1:]) for it in counts]
    group.all_to_all(indices, [own.indices()] * group.size, timeout=timeout)
    group.all_to_all(values, [own.values()] * group.size, timeout=timeout)
    terms = [
        torch.sparse_coo_tensor(*it, own.shape, is_coalesced=True, check_invariants=False)
        for it in zip(indices, values, strict=True)
    ]
    with torch.no_grad():
        tensor.copy_(reduce(torch.add, terms).coalesce().to(tensor.device))
