"""Text from a sandbox, made safe for a terminal."""

import re

# Colours stay. Other sequences could move the cursor, set the clipboard or make the terminal type.
_CONTROLS = re.compile(r"\x1b(?!\[[0-9;]{0,40}m)|[\x00-\x08\x0b\x0c\x0e-\x1a\x1c-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    return _CONTROLS.sub(lambda found: f"\\x{ord(found[0]):02x}", text)
