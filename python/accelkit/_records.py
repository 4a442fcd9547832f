"""The JSON documents as objects, whose fields have the same names and meanings."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, Literal, Protocol, TypeVar

from accelkit import _native

Verdict = Literal["pass", "inconclusive", "fail"]
Format = Literal["table", "markdown", "csv", "html", "json"]


class _Dataclass(Protocol):
    __dataclass_fields__: ClassVar[dict[str, Any]]


Record = TypeVar("Record", bound=_Dataclass)


def load(kind: type[Record], document: Mapping[str, Any], /, **replaced: object) -> Record:
    known = {**document, **replaced}
    optional = {it.name for it in fields(kind) if it.default is not it.default_factory}
    names = [it.name for it in fields(kind) if it.name in known or it.name not in optional]
    return kind(**{name: known[name] for name in names})


def load_all(kind: type[Record], documents: list[Mapping[str, Any]]) -> list[Record]:
    return [load(kind, document) for document in documents]


@dataclass(frozen=True)
class Problem:
    """Something that is wrong or worth knowing, and what to do about it."""

    code: str
    message: str
    remedy: str
    owner: str | None = None
    action: str | None = None

    def __str__(self) -> str:
        return f"{self.message}. {self.remedy}"


@dataclass(frozen=True)
class Process:
    """A user of a GPU. In a container, `pid` may be the host's number, and `name` is then None."""

    pid: int
    memory_bytes: int | None
    name: str | None
    # Why `memory_bytes` is None, if it is.
    unavailable: Mapping[str, str] = field(default_factory=dict, compare=False)


@dataclass(frozen=True, eq=False, repr=False)
class Device:
    """A device at the moment of its reading. A missing reading is None, with its cause in
    `unavailable`. Two objects are equal if they are the same device, whatever they have read."""

    id: str
    vendor: str
    name: str
    uuid: str | None
    pci: str | None
    ordinal: int | None
    torch_device: str | None
    state: Literal["ok", "lost", "inaccessible", "unresponsive"]
    hidden_by: str | None
    gpu: bool
    unified_memory: bool
    serial: str | None
    firmware: str | None
    architecture: str | None
    driver: str | None
    numa_node: int | None
    memory_total_bytes: int | None
    memory_used_bytes: int | None
    dedicated_memory_total_bytes: int | None
    dedicated_memory_used_bytes: int | None
    shared_memory_total_bytes: int | None
    shared_memory_used_bytes: int | None
    utilization_percent: float | None
    temperature_celsius: float | None
    memory_temperature_celsius: float | None
    power_watts: float | None
    power_limit_watts: float | None
    clock_mhz: float | None
    memory_clock_mhz: float | None
    throttle_reasons: list[str] | None
    ecc_corrected_errors: int | None
    ecc_uncorrected_errors: int | None
    remapped_rows: int | None
    remap_pending: bool | None
    remap_failed: bool | None
    pcie_generation: int | None
    pcie_width: int | None
    pcie_max_generation: int | None
    pcie_max_width: int | None
    pcie_replays: int | None
    nvlinks_up: int | None
    nvlinks_total: int | None
    fabric: str | None
    events: list[dict[str, Any]] | None
    processes: list[Process] | None
    unavailable: dict[str, str]
    ecc_deferred_errors: int | None = None
    ecc_blocks: list[str] | None = None
    remapped_rows_uncorrectable: int | None = None
    retired_pages: int | None = None
    memory_health: str | None = None
    sram_threshold_exceeded: bool | None = None
    inforom_corrupt: bool | None = None
    recovery_action: str | None = None
    peer_links_up: int | None = None
    peer_links_total: int | None = None
    peer_link_errors: int | None = None
    peer_link_crc_errors: int | None = None
    fabric_issues: list[str] | None = None
    power_brake_seconds: float | None = None

    @property
    def memory_free_bytes(self) -> int | None:
        if self.memory_total_bytes is None or self.memory_used_bytes is None:
            return None
        return max(self.memory_total_bytes - self.memory_used_bytes, 0)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Device) and (self.id, self.uuid) == (other.id, other.uuid)

    def __hash__(self) -> int:
        return hash((self.id, self.uuid))

    def __repr__(self) -> str:
        return f"<Device {self.id} {self.name!r}>"


def load_device(document: Mapping[str, Any]) -> Device:
    users = document["processes"]
    return load(Device, document, processes=users and load_all(Process, users))


@dataclass(frozen=True)
class Result:
    """One test on one device. `device` is that device's id."""

    device: str
    verdict: Verdict
    reason: str
    remedy: str | None
    test: str
    engine: str | None
    precision: str | None
    size: int | None
    params: dict[str, Any]
    iterations: int
    checked: int
    wrong: int
    seconds: float
    tflops: float | None
    faults: list[dict[str, Any]]
    shape: dict[str, int] | None = None
    load: dict[str, float | None] | None = None
    code: str | None = None
    owner: str | None = None
    action: str | None = None


@dataclass(frozen=True)
class Measurement:
    """One figure of a run."""

    name: str
    device: str
    params: dict[str, Any]
    unit: str
    better: Literal["higher", "lower"]
    value: float
    interval: list[float] | None
    peak_percent: float | None
    samples: list[float] = field(repr=False)


@dataclass(frozen=True)
class Run:
    """A burn or a benchmark. `document` is the whole result file, and `str` gives the table."""

    verdict: Verdict
    results: list[Result]
    measurements: list[Measurement]
    failures: list[Problem]
    problems: list[Problem]
    warnings: list[Problem]
    document: dict[str, Any] = field(repr=False)
    _table: str = field(repr=False)

    def __str__(self) -> str:
        return self._table

    def __bool__(self) -> bool:
        """Whether it passed, so that `assert burn()` means what it says."""
        return self.verdict == "pass"


@dataclass(frozen=True)
class Row:
    """One figure on both sides of a comparison."""

    name: str
    device: str | None
    params: dict[str, str]
    unit: str | None
    baseline: float | None
    current: float | None
    ratio: float | None
    status: Literal["unchanged", "regressed", "improved", "noisy", "new", "missing"]
    note: str | None
    noise_percent: float | None = None
    step: str | None = None
    # The rest are of profiles.
    kind: str | None = None
    baseline_calls: int | None = None
    current_calls: int | None = None
    change: float | None = None
    from_speed: float | None = None
    from_calls: float | None = None
    explains_percent: float | None = None


@dataclass(frozen=True)
class Comparison:
    """Two sets of results side by side. `str` gives the table."""

    verdict: Verdict
    rows: list[Row]
    failures: list[Problem]
    problems: list[Problem]
    warnings: list[Problem]
    document: dict[str, Any] = field(repr=False)
    _report: _native.Report = field(repr=False, compare=False)

    def render(self, format: Format) -> str:
        return self._report.render(format)

    def __str__(self) -> str:
        return self.render("table")

    def __bool__(self) -> bool:
        """Whether it passed."""
        return self.verdict == "pass"


@dataclass(frozen=True)
class TorchIndex:
    """The build of PyTorch that suits some devices, such as `cu126`, and its index."""

    backend: str
    url: str
    command: str
    reason: str
    warnings: list[Problem]
