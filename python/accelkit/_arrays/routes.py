"""How an array came to be in this process."""

import weakref
from typing import Literal, NamedTuple

from accelkit._errors import RequestError
from accelkit._native import Part


class Transfer(NamedTuple):
    """`shared` is the sender's own memory, and `staged` a copy from a GPU through host memory."""

    route: Literal["shared", "copied", "staged"]
    reason: str


SHARED = Transfer("shared", "it is in host memory that every holder maps")
COPIED = Transfer("copied", "it was not made by share()")
# The place that arrays are packed for when their receiver is on another host.
OTHER_HOST = "another host"
FROM_ANOTHER_HOST = Transfer("copied", "it is this host's copy of an array shared on another host")
EMPTY = Transfer("copied", "it has no elements")
# The place of a receiver that is in a sandbox, whatever its device.
SANDBOX = "sandbox"

# The shared memory in this process that is a copy of another host's, by its id.
from_other_hosts: weakref.WeakValueDictionary[int, Part] = weakref.WeakValueDictionary()


def refuse_on_gpu(read_only: bool) -> None:
    if read_only:
        message = "GPU memory cannot be shared read-only: whoever maps it can write to it"
        raise RequestError("unshareable", message, "Send it unshared, or share it from the host.")
