"""The type variables of handles and futures. Each is `Any` where an annotation leaves it out."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    # Type checkers bring this module with them. `typing` has defaults from Python 3.13.
    from typing_extensions import ParamSpec, TypeVar

    Served = TypeVar("Served", covariant=True, default=Any)
    Result = TypeVar("Result", default=Any)
    Arguments = ParamSpec("Arguments", default=...)
else:
    from typing import ParamSpec, TypeVar

    Served, Result = TypeVar("Served", covariant=True), TypeVar("Result")
    Arguments = ParamSpec("Arguments")
