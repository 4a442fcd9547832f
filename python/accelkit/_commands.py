"""The commands as calls. Each argument is the flag of the same name, and None is its default."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Literal, TypeAlias

from accelkit import _native
from accelkit._devices import Spec, name_list
from accelkit._errors import Error
from accelkit._profiles import File, Profile
from accelkit._records import (
    Comparison,
    Measurement,
    Problem,
    Result,
    Row,
    Run,
    TorchIndex,
    load,
    load_all,
)

Names: TypeAlias = str | Iterable[str]
Size: TypeAlias = int | str | tuple[int, int, int]


# A flag that a message names, apart from those in a command to run or in the user's own text.
_FLAG = re.compile(r"`[^`]*`|\"[^\"]*\"|(?<![\w/-])(--[a-z-]+|-[dp])\b")
_SHORT_FLAGS = {"-d": "devices", "-p": "precision"}


def _texts(value: object) -> list[str]:
    if value is None or isinstance(value, bool):
        return ["True"] if value else []
    if isinstance(value, Mapping):
        return [f"{key}={item}" if key != "*" else f"{item}" for key, item in value.items()]
    if isinstance(value, Iterable) and not isinstance(value, str):
        return [text for item in value for text in _texts(item)]
    return [str(value)]


@contextmanager
def _given(arguments: Mapping[str, object]) -> Iterator[dict[str, list[str]]]:
    """The arguments as text. An error that the block raises names them, in place of their flags."""

    def keyword(match: re.Match[str]) -> str:
        name = _SHORT_FLAGS.get(match[0], match[0].removeprefix("--").replace("-", "_"))
        return f"`{name}`" if match[1] and name in arguments else match[0]

    try:
        yield {name: _texts(value) for name, value in arguments.items()}
    except Error as error:
        message, remedy = (_FLAG.sub(keyword, text) for text in (error.message, error.remedy))
        raise type(error)(error.code, message, remedy) from None


def _path(file: File | None) -> str | None:
    return None if file is None else os.fspath(file)


def _size(size: Size | None) -> int | str | None:
    return "x".join(map(str, size)) if isinstance(size, tuple | list) else size


def _remarks(document: Mapping[str, Any]) -> dict[str, list[Problem]]:
    return {key: load_all(Problem, document[key]) for key in ("failures", "problems", "warnings")}


def _run(report: _native.Report) -> Run:
    document = json.loads(report.render("json"))
    return load(
        Run,
        document,
        results=[load(Result, it, device=it["device"]["id"]) for it in document["results"]],
        measurements=load_all(Measurement, document["measurements"]),
        _table=report.render("table"),
        document=document,
        **_remarks(document),
    )


def burn(
    duration: float | str | None = None,
    *,
    devices: Spec | Iterable[Spec] | None = None,
    full: bool = False,
    tests: Names | None = None,
    size: Size | None = None,
    iters: int | None = None,
    precision: Names | None = None,
    warmup: int | None = None,
    memory: int | str | None = None,
    retention: float | str | None = None,
    threads: int | None = None,
    seed: int | None = None,
    autotune: bool = True,
    expect: int | None = None,
    min_tflops: float | Mapping[str, float] | None = None,
    tolerance: float | None = None,
    max_temp: float | None = None,
    stall_timeout: float | str | None = None,
    inject: str | None = None,
    strict: bool = False,
    fail_on: Names = (),
    allow: Names = (),
    fail_fast: bool = False,
    output: File | None = None,
    junit: File | None = None,
    html: File | None = None,
    rendezvous: File | None = None,
) -> Run:
    """Multiplies matrices at full speed, and checks every product.

    A device that fails raises nothing: see the verdict. Times are seconds, or text such as "5m".
    `size` is one side of a square product, or (M, N, K).
    """
    rendezvous = _path(rendezvous)
    with _given({**locals(), "devices": name_list(devices), "size": _size(size)}) as given:
        return _run(_native.burn(given, _path(output), _path(junit), _path(html)))


def bench(
    suites: Names = (),
    *,
    devices: Spec | Iterable[Spec] | None = None,
    quick: bool = False,
    size: int | str | Iterable[Size] | None = None,
    precision: Names | None = None,
    memory: int | str | None = None,
    threads: int | None = None,
    seed: int | None = None,
    output: File | None = None,
) -> Run:
    """Measures each device in turn: products, bandwidth and latency, unless `suites` says.

    `size` is a list of sizes, in which one that is not square is (M, N, K) or "MxNxK".
    """
    arguments = {**locals(), "devices": name_list(devices)}
    if isinstance(size, Iterable) and not isinstance(size, str):
        arguments["size"] = [_size(one) for one in size]
    with _given(arguments) as given:
        return _run(_native.bench(given, _path(output)))


def _side(name: str, side: File | Run | Profile) -> str | tuple[str, str]:
    if isinstance(side, Run | Profile):
        return name, json.dumps(side.document)
    return os.fspath(side)


def compare(
    baseline: File | Run | Profile,
    current: File | Run | Profile,
    *,
    threshold: float | Mapping[str, float] | None = None,
    threshold_file: File | None = None,
    higher: Names = (),
    lower: Names = (),
    param: Names = (),
    ignore: Names = (),
    decimal: Literal["point", "comma"] | None = None,
    strict: bool = False,
    junit: File | None = None,
    by: Literal["kernel", "range", "operator", "kind", "cpu-operator"] | None = None,
) -> Comparison:
    """Holds two sets of results, or two profiles, against each other.

    `threshold` is in percent: for all metrics, or by name or pattern, with "*" for the rest.
    """
    with _given({**locals(), "baseline": None, "current": None}) as given:
        sides = _side("baseline", baseline), _side("current", current)
        report = _native.compare(given, *sides, _path(threshold_file), _path(junit))
    document = json.loads(report.render("json"))
    rows = load_all(Row, document["rows"])
    return load(
        Comparison, document, rows=rows, document=document, _report=report, **_remarks(document)
    )


def torch_index(devices: Spec | Iterable[Spec] | None = None) -> TorchIndex:
    """The PyTorch wheel index that suits these devices, or else the visible ones."""
    with _given({"devices": None}):
        document = json.loads(_native.torch_index(name_list(devices)))
    return load(TorchIndex, document, warnings=load_all(Problem, document["warnings"]))
