"""A sandboxed worker's output and log records."""

import json

from accelkit._actors.output import Output, StreamName
from accelkit._sandbox.text import printable


class SandboxedOutput(Output):
    def _show(self, stream: StreamName, text: str) -> None:
        super()._show(stream, printable(text))

    def _log(self, text: str) -> bool:
        """Each line of a record is marked, so that none can pass for the parent's."""
        try:
            fields, was_handled = json.loads(text)
            for name, value in fields.items():
                if isinstance(value, str):
                    fields[name] = f"\n{self._mark}".join(printable(value).splitlines())
            text = json.dumps([fields, was_handled])
        except (ValueError, TypeError, AttributeError, RecursionError):
            return False
        return super()._log(text)
