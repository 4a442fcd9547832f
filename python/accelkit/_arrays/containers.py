"""Sharing all the arrays of a module, a state dict or another container, with their ties."""

import copy
import sys
from collections.abc import Callable, Iterator
from typing import Any

from accelkit._arrays import kinds
from accelkit._errors import RequestError


def is_container(value: object) -> bool:
    return isinstance(value, dict | list | tuple) or _is_module(value)


def _is_module(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.nn.Module)


def _arrays(value: Any, seen: set[int]) -> Iterator[Any]:
    if id(value) in seen:
        return
    seen.add(id(value))
    if _is_module(value):
        for tensor in [*value.parameters(), *value.buffers()]:
            yield from _arrays(tensor, seen)
    elif is_container(value):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _arrays(item, seen)
    elif kinds.is_ndarray(type(value)) or hasattr(type(value), "__dlpack_device__"):
        yield value


def _rebuilt(value: Any, made: dict[int, Any]) -> Any:
    if id(value) in made or not is_container(value):
        return made.get(id(value), value)
    if _is_module(value):
        # Its parameters stay the same objects, so an optimizer that has them goes on working.
        for tensor in [*value.parameters(), *value.buffers()]:
            tensor.data = made[id(tensor)].data
        return value
    if isinstance(value, tuple):
        items = [_rebuilt(it, made) for it in value]
        return getattr(value, "_make", type(value))(items)
    # A state dict has versions in an attribute.
    twin = made[id(value)] = copy.copy(value)
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        twin[key] = _rebuilt(item, made)
    return twin


def share(value: Any, require: bool, read_only: bool, share_one: Callable[[Any], Any]) -> Any:
    arrays = list(_arrays(value, set()))
    if not arrays and isinstance(value, list | tuple) and value:
        remedy = "Make an array of it first."
        raise RequestError("usage", f"this {type(value).__name__} holds no array to share", remedy)
    made = {id(it): share_one(it) for it in arrays if not kinds.is_tensor(type(it))}
    if found := [it for it in arrays if id(it) not in made]:
        from accelkit._arrays import tensors

        made.update(zip(map(id, found), tensors.share_all(found, require, read_only), strict=True))
    return _rebuilt(value, made)
