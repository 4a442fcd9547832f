"""Prints each line of a stream that does not fit the types of the Open Compute Project's ocptv."""

import dataclasses
import enum
import json
import sys
import typing
from datetime import datetime
from pathlib import Path

from ocptv.output.objects import Root


def choices(kind):
    return typing.get_args(kind) if typing.get_origin(kind) is typing.Union else (kind,)


def fields_fit(value, kind):
    """A field has a name of its own, or else that of the object that it holds."""
    rest = dict(value)
    for field in dataclasses.fields(kind):
        name = field.metadata.get("spec_field")
        named = [(name or getattr(it, "SPEC_OBJECT", None), it) for it in choices(field.type)]
        key = next((key for key, _ in named if key in rest), None)
        if key is None:
            if not any(it is type(None) or typing.get_origin(it) is list for _, it in named):
                return False
            continue
        own = rest.pop(key)
        if key == "timestamp":
            own = datetime.fromisoformat(own.replace("Z", "+00:00")).timestamp()
        if not any(fits(own, it) for other, it in named if other == key):
            return False
    return not rest


def fits(value, kind):
    origin = typing.get_origin(kind) or kind
    if origin is list:
        return isinstance(value, list) and all(fits(it, *typing.get_args(kind)) for it in value)
    if dataclasses.is_dataclass(kind):
        if isinstance(value, str):
            # A diagnosis or a measurement names its hardware by id.
            return kind.__name__ == "HardwareInfo"
        return isinstance(value, dict) and fields_fit(value, kind)
    if issubclass(origin, enum.Enum):
        return value in [member.value for member in origin]
    return isinstance(value, origin)


for line in Path(sys.argv[1]).read_text().splitlines():
    if not fits(json.loads(line), Root):
        print(line)
