"""Runs one suite for `bench`, with which it exchanges lines of JSON."""

import importlib
import json
import sys
import warnings

from accelkit._suites.session import Request, Session
from accelkit._system import to_parent


def main(suite: str) -> None:
    # Several workers on one GPU are what is being measured.
    warnings.simplefilter("ignore", RuntimeWarning)
    with to_parent() as file:
        session = Session(Request(**json.loads(sys.stdin.buffer.readline())), file)
        module = importlib.import_module(f"accelkit._suites.{suite.replace('-', '_')}")
        with session.case():
            module.run(session)
        session.tell("done")


if __name__ == "__main__":
    main(sys.argv[1])
