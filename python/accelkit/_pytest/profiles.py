"""A profile for each test. It covers the test's body, and not its fixtures."""

import hashlib
import re
from collections import Counter
from collections.abc import Generator
from pathlib import Path

import pytest

from accelkit._profiles import profile

LONGEST_NAME = 150


def file_name(test: str) -> str:
    """The same in every run, and another for each test."""
    readable = re.sub(r"[^A-Za-z0-9._-]+", "_", test)[-LONGEST_NAME:].strip("._-")
    return f"{readable}-{hashlib.sha256(test.encode()).hexdigest()[:8]}.json"


class Profiler:
    """Records, in a process that runs tests."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._verdict: str | None = None

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        # If the test is skipped or its process dies, an earlier profile must not pass for its own.
        (self._folder / file_name(item.nodeid)).unlink(missing_ok=True)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        __tracebackhide__ = True
        recorded = profile(self._folder / file_name(item.nodeid), name=item.nodeid)
        with recorded:
            try:
                yield
            finally:
                self._verdict = "fail"
        self._verdict = recorded.verdict

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        vars(report)["accelkit_profile"], self._verdict = self._verdict, None
        return report


class ProfileSummary:
    """Counts the profiles, in the process that sees every report."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._verdicts = Counter[str]()

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if verdict := vars(report).get("accelkit_profile"):
            self._verdicts[verdict] += 1

    def pytest_terminal_summary(self, terminalreporter: "pytest.TerminalReporter") -> None:
        line = f"accelkit: saved {self._verdicts.total()} profiles in {self._folder}"
        if count := self._verdicts["inconclusive"]:
            line += f", {count} of them empty or not whole: `accelkit report` says why"
        terminalreporter.write_line(line)
