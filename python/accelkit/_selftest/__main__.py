"""Runs the checks for `selftest`, with which it exchanges lines of JSON."""

import json
import sys
import warnings

import accelkit as ak
from accelkit._selftest import checks
from accelkit._system import to_parent


def main() -> None:
    # Several workers on one GPU are what is being checked.
    warnings.simplefilter("ignore", RuntimeWarning)
    with to_parent() as file:

        def tell(line: object) -> None:
            print(json.dumps(line), file=file, flush=True)

        devices = [ak.resolve(name) for name in json.loads(sys.stdin.buffer.readline())]
        if checks.torch_has(devices[0]):
            tell("ready")
            for name, check in checks.by_name(devices).items():
                tell({"begun": name})
                try:
                    tell({"ended": {"passed": True, "detail": check()}})
                except Exception as error:
                    detail = f"{error!r} {error.__cause__ or ''}"
                    tell({"ended": {"passed": False, "detail": detail}})
        tell("done")


if __name__ == "__main__":
    main()
