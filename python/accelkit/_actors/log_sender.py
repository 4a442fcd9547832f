"""Inside a worker: sends `logging`'s records to the parent.

Each is a line of standard error that holds a record separator and JSON, as in RFC 7464.
"""

import functools
import io
import json
import logging
from typing import Any

# The parent reads no longer a line than 1 MiB, and JSON can take 12 bytes for a character.
_MAX_CHARACTERS = 80_000
_TEXTS = ("msg", "exc_text", "stack_info")


def _is_plain(value: object) -> bool:
    return value is None or type(value) in (bool, int, float, str)


class _Sender(logging.Handler):
    def __init__(self, file: io.RawIOBase) -> None:
        super().__init__()
        self._file = file

    def _has_company(self, name: str) -> bool:
        logger: logging.Logger | None = logging.getLogger(name)
        while logger and all(it is self for it in logger.handlers):
            logger = logger.parent
        return logger is not None

    def emit(self, record: logging.LogRecord) -> None:
        try:
            fields = {**vars(record), "msg": record.getMessage(), "args": None, "exc_info": None}
            if record.exc_info and not record.exc_text:
                fields["exc_text"] = logging.Formatter().formatException(record.exc_info)
            fields.pop("message", None)
            fields = {name: it if _is_plain(it) else repr(it) for name, it in fields.items()}
            if sum(len(it) for it in fields.values() if isinstance(it, str)) > _MAX_CHARACTERS:
                for name, it in fields.items():
                    limit = _MAX_CHARACTERS // 4 if name in _TEXTS else 1000
                    if isinstance(it, str) and len(it) > limit:
                        fields[name] = f"{it[:limit]} [{len(it) - limit} more characters]"
            line = f"\x1e{json.dumps([fields, self._has_company(record.name)])}\n".encode()
            while line:
                line = line[self._file.write(line) :]
        except Exception:
            self.handleError(record)


def install(file: io.RawIOBase, levels: dict[str, int]) -> None:
    root, sender, configure = logging.getLogger(), _Sender(file), logging.basicConfig
    for name, level in levels.items():
        logging.getLogger(name).setLevel(level)
    root.addHandler(sender)

    # It does nothing if the root has a handler. A worker that calls it wants handlers of its own.
    @functools.wraps(configure)
    def configure_instead(**options: Any) -> None:
        root.removeHandler(sender)
        configure(**options)

    logging.basicConfig = configure_instead
