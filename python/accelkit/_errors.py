"""What the package raises and warns of."""

from collections.abc import Sequence


class Error(Exception):
    """Something that stopped a call. `code` is a stable name, such as `no-such-device`."""

    def __init__(self, code: str, message: str, remedy: str) -> None:
        super().__init__(code, message, remedy)
        self.code, self.message, self.remedy = code, message, remedy

    def __str__(self) -> str:
        return f"{self.message}. {self.remedy}"


class RequestError(Error, ValueError):
    """The request is wrong: no such device, a bad argument, an unreadable file."""


class UnavailableError(Error, RuntimeError):
    """The request is fine, but the machine cannot serve it."""


class DeviceMismatchError(Error, RuntimeError):
    """torch is not on the device that this process was given, or that cannot be confirmed."""


class TransferError(Error, RuntimeError):
    """A value could not be sent or received, or not in the way that was required."""


class WorkerDied(Error, RuntimeError):
    """The process behind a call has ended, or was closed. `device` is its device's id."""

    rank: int | None = None
    device: str | None = None
    host: str | None = None
    signal: int | None = None
    exit_status: int | None = None


class WorkerStalled(Error, RuntimeError):
    """The process behind a call is stopped or frozen. The call is still pending."""

    rank: int | None = None
    device: str | None = None
    host: str | None = None


class CollectiveError(Error, RuntimeError):
    """Ranks disagreed, or some died, left or came too late. `ranks` are those."""

    ranks: Sequence[int] = ()


class LateEnvironmentWarning(RuntimeWarning):
    """A variable changed after the runtime that reads it had started."""


class SharingWarning(RuntimeWarning):
    """A tensor that torch had shared was sent as a copy."""
