//! The stable names of everything that can be wrong or worth knowing.

use serde_with::{DeserializeFromStr, SerializeDisplay};
use strum::{Display, EnumMessage, EnumString, IntoStaticStr, VariantArray};

/// Scripts depend on these, so none is ever renamed. Their comments are the table in `docs/codes.md`.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    SerializeDisplay,
    DeserializeFromStr,
    Display,
    EnumMessage,
    EnumString,
    IntoStaticStr,
    VariantArray,
)]
#[strum(serialize_all = "kebab-case")]
pub enum Code {
    // The request
    /// An argument is wrong, or contradicts another.
    Usage,
    /// An environment variable has a value that cannot be used.
    BadSetting,
    /// The limit on open files or on processes is too low.
    ResourceLimit,
    /// A name means no device.
    NoSuchDevice,
    /// A name means several devices where it must mean one.
    AmbiguousDevice,
    /// No device was picked at the prompt, or there is no terminal for one.
    NoChoice,
    /// The command needs a terminal.
    NoTerminal,
    /// The size or the amount of memory exceeds what is free.
    DoesNotFit,
    /// A file or a folder of the cache cannot be read.
    Unreadable,
    /// An input file cannot be read or understood.
    UnreadableInput,
    /// A result cannot be written.
    UnwritableOutput,
    /// The address for metrics cannot be served.
    CannotListen,
    /// A signal ended the work.
    Interrupted,

    // The machine
    /// No GPU was found.
    NoGpu,
    /// A mask hides the device.
    HiddenDevice,
    /// A container or a scheduler withholds the device.
    NotAccessible,
    /// A virtual machine has the device.
    PassedThrough,
    /// This user may not open a device node.
    Permission,
    /// Integrated graphics with no compute runtime were not tested.
    IntegratedLeftOut,
    /// A GPU has no driver, or the wrong one.
    DriverMissing,
    /// The kernel module and its libraries differ in version.
    DriverMismatch,
    /// NVML is not installed.
    LibraryMissing,
    /// A management library failed, crashed or hung.
    LibraryBroken,
    /// An OpenCL runtime failed, crashed or hung.
    OpenclBroken,
    /// `libcuda.so.1` is not installed.
    RuntimeMissing,
    /// CUDA does not start.
    RuntimeBroken,
    /// `/dev/kfd` cannot be opened.
    KfdMissing,
    /// The vendor's matrix library is absent, or does not load.
    BlasMissing,
    /// A runtime ignores part of a mask.
    MaskInvalid,
    /// HIP's mask counts past what ROCr's leaves.
    DoubleMask,
    /// CUDA could not be asked for its ordinals.
    OrderUnknown,
    /// A card is in MIG mode with no instance.
    MigEmpty,
    /// A GPU has not joined its NVSwitch fabric.
    FabricManager,
    /// The fabric is set up wrongly.
    FabricMisconfigured,
    /// The same number of links is down on every card.
    LinksOff,

    // A device's health
    /// The device has left the bus, or needs a reset.
    DeviceLost,
    /// The device does not answer.
    DeviceUnresponsive,
    /// Some readings went unanswered during a run.
    ReadingsMissing,
    /// There were uncorrectable ECC errors before the run.
    EccErrors,
    /// Uncorrectable ECC errors arose during the run.
    EccUncorrected,
    /// ECC errors were corrected during the run.
    EccCorrected,
    /// A bad row of memory could not be replaced.
    RemapFailed,
    /// A bad row of memory waits for a reset.
    RemapPending,
    /// Pages of memory have been retired.
    PagesRetired,
    /// The memory is beyond repair.
    MemoryUnrepairable,
    /// The driver calls the memory degraded.
    MemoryDegraded,
    /// Errors in SRAM have passed the maker's threshold.
    SramThreshold,
    /// The InfoROM is corrupt.
    InforomCorrupt,
    /// The driver asks for a reset or a reboot.
    RecoveryAction,
    /// NVIDIA's driver reported an Xid.
    Xid,
    /// The driver reset the device.
    Reset,
    /// The driver reported a page fault.
    PageFault,
    /// Heat or the power brake lowers the clocks now.
    Throttled,
    /// They did so for much of the load.
    Slowdown,
    /// They did so briefly.
    PassingSlowdown,
    /// They did so on a model that is designed to.
    SlowdownByDesign,
    /// The device reached `--max-temp`.
    MaxTemp,
    /// The device tells no temperature for `--max-temp` to guard.
    NoTemperature,
    /// The PCIe link is narrow, or slow under load.
    PcieDegraded,
    /// NVLinks are down.
    NvlinkDown,
    /// xGMI or Xe links are down.
    LinkDown,
    /// A link between GPUs went down during the run.
    LinkLost,
    /// A link between GPUs had errors during the run.
    LinkErrors,
    /// The PCIe link had to send many packets again.
    PcieReplays,
    /// The fabric is degraded, or a route through it is unhealthy.
    FabricDegraded,
    /// Another process used the device during a burn.
    OtherProcess,
    /// Another process uses the device before a benchmark or a check.
    DeviceBusy,
    /// An earlier burn died, or its machine did.
    RunDied,

    // Checks
    /// A card is of another model than the specification has.
    UnexpectedModel,
    /// A card has another amount of memory than the specification has.
    UnexpectedMemory,
    /// The driver is not a version that the specification has.
    UnexpectedDriver,
    /// A GPU's or a network card's firmware is not a version that the specification has.
    UnexpectedFirmware,
    /// ECC is on or off against the specification.
    UnexpectedEcc,
    /// MIG or partitioning is on or off against the specification.
    UnexpectedPartitioning,
    /// A card has another power limit than the specification has.
    UnexpectedPowerLimit,
    /// A GPU or a network card is on another NUMA node than the specification has.
    UnexpectedNumaNode,
    /// A port is set to InfiniBand or Ethernet against the specification.
    UnexpectedLinkLayer,
    /// A PCIe link is narrower or slower, or fewer links to other GPUs are up, than the specification has.
    NarrowLink,
    /// A port that the specification names is absent or not active.
    PortDown,
    /// A port is slower than the specification has.
    SlowPort,
    /// Something that the specification asks for could not be read or was not run.
    SpecUnchecked,
    /// A site's override has expired.
    OverrideExpired,
    /// A check was cut short by its deadline.
    PastDeadline,

    // Burns and benchmarks
    /// A product was wrong.
    WrongValue,
    /// Data changed in the device's memory, or on the way.
    BadMemory,
    /// The worker crashed.
    Crash,
    /// The worker made no progress.
    Hang,
    /// The runtime reported an error of the hardware.
    HardwareError,
    /// There are fewer GPUs than `--expect`.
    MissingGpu,
    /// There are more.
    ExtraGpu,
    /// Nothing is installed that could compute on the device.
    NoRuntime,
    /// A device's runtime, a worker or a meter did not start.
    CannotStart,
    /// The runtime offers another device than the one that was pinned.
    WrongDevice,
    /// The runtime could not do the work.
    CannotCompute,
    /// The device lacks a precision that was named.
    UnsupportedPrecision,
    /// The device refused memory that was planned.
    OutOfMemory,
    /// Windows may page the device's memory to the host, and its budget is unknown.
    MayBePaged,
    /// A test did not run to its end because of something else in the run.
    NotReached,
    /// A bit that was flipped on purpose in a product was not found.
    SelfCheck,
    /// A bit that was flipped on purpose in memory was not found.
    CheckerBlind,
    /// Products are off in their last bits, as if by the architecture's rounding.
    InexactUnit,
    /// A kernel of ours that is untried on this hardware went wrong.
    UntriedEngine,
    /// The vendor's matrix library went wrong, and may be at fault itself.
    SuspectLibrary,
    /// An algorithm that need not repeat gave other bits.
    Unrepeatable,
    /// The timing gave a speed that the hardware cannot reach.
    ImplausibleSpeed,
    /// The portable kernel ran, which is below the hardware's speed.
    PortableKernel,
    /// A plain burn left the matrix units idle.
    MatrixUnitsIdle,
    /// A dense fp8 product lies far from the host's.
    DenseScreen,
    /// Identical devices rounded differently.
    DigestsDiffer,
    /// The speed is below `--min-tflops`.
    BelowFloor,
    /// The speed is below that of identical devices.
    BelowPeers,
    /// The speed is far below the architecture's peak at the clock that was read.
    BelowPeak,
    /// The device never came near its power limit.
    LowPower,
    /// It may be, but the run cannot show that.
    MaybeSlow,
    /// A device's power limit sets it apart from its model.
    NoPeers,
    /// The proof needs more than `--memory`.
    MemoryRaised,
    /// The run ended before its products had covered the memory.
    MemoryNotCovered,
    /// The memory test covers less than a user would think.
    LittleMemory,
    /// A benchmark's arrays may fit in a cache.
    SmallArrays,
    /// Figures did not settle in time.
    Unstable,
    /// A copy arrived with other data than was sent.
    BadTransfer,
    /// A copy never ended, or its runtime gave it up.
    DeadLink,
    /// A path is far slower than its link allows, or than paths of its kind.
    SlowLink,
    /// Two devices cannot reach each other's memory, so copies pass through the host's.
    NoPeerAccess,
    /// Devices slow each other's copies to and from the host.
    SharedLink,
    /// The power brake acted while the load was pulsed.
    PowerBrake,
    /// NCCL, RCCL or oneCCL is absent, or does not load.
    CclMissing,
    /// A collective gave a wrong answer.
    WrongCollective,
    /// A collective never ended.
    CollectiveHang,
    /// A node or a network card explains bad collectives between nodes.
    BadNetwork,
    /// A node of the job did not take part in the tests between nodes.
    NodeAbsent,
    /// A test that was named cannot apply to the device.
    NotApplicable,
    /// A suite needs the Python package.
    NoPackage,
    /// A suite's own process failed.
    SuiteFailed,
    /// The run did not reach its end.
    Unfinished,

    // Comparisons and fleets
    /// One side's run failed.
    FailedRun,
    /// One side's run was not whole.
    PartialRun,
    /// The two sides share no figure.
    NothingInCommon,
    /// The rows together are worse, by more than the threshold and the noise.
    SuiteRegressed,
    /// The baseline has a device that the current results lack.
    MissingDevice,
    /// The way that a line was read may be what keeps a row from joining.
    UncertainLine,
    /// A line, a counter or a row was left out.
    LeftOut,
    /// The noise hides changes well above the threshold.
    HighNoise,
    /// The history changes level, and only the runs since then are the baseline.
    HistoryStep,
    /// One run of the history is far from the others, and is left out.
    OutlierRun,
    /// A row has no measurement, or a baseline of zero.
    NoValue,
    /// A row could not be decided, which `--strict` forbids.
    Strict,
    /// A figure has units that cannot be converted.
    DifferentUnits,
    /// A column may be a metric or may name the case.
    UnknownColumn,
    /// It is not known whether higher or lower is better.
    UnknownDirection,
    /// A flag names something that is in neither side.
    UnusedName,
    /// There is no result file.
    NoResults,
    /// Files from earlier jobs were not judged, and are too few to show a trend.
    OlderFiles,
    /// Hosts that `--expect-hosts` does not name had results.
    UnexpectedHosts,
    /// A host's name cannot go into a host list.
    BadHostName,
    /// Devices of one model have different drivers.
    MixedDrivers,
    /// Devices of one model have different firmware.
    MixedFirmware,
    /// Devices of one model have different power limits.
    MixedPowerLimits,
    /// Identical devices fall into a fast and a slow group.
    SplitFleet,
    /// Devices have become slower or hotter over several runs, and no peer shows that the cause is in them.
    CommonTrend,
    /// There are too few devices of a model to hold them against each other.
    TooFewPeers,
    /// The result file held a run that had failed or died, which was kept under another name.
    EarlierFailure,

    // Profiles
    /// A runtime's tracing library is not installed, did not start, or came after the runtime had started.
    NoTracer,
    /// Another profiler holds the runtime's tracing interface.
    TracerInUse,
    /// Some of the device's work is not in the profile.
    DroppedRecords,
    /// The profile holds no work at all.
    EmptyProfile,
    /// Kernels are slower and were called less often, so the runs may not have done the same work.
    DifferentWork,
    // PyTorch builds and environments
    /// No PyTorch index suits the devices.
    NoWheel,
    /// The index that suits them may lack the latest PyTorch.
    OldIndex,
    /// One build cannot serve all of the GPUs.
    MixedVendors,
    /// The build has no code for one of the GPUs.
    UnsupportedGpu,
    /// A GPU's architecture could not be read.
    UnknownArchitecture,
    /// This process has no torch to share.
    NoTorch,
    /// uv is not installed.
    NoUv,
    /// There is no folder for environments.
    NoCache,
    /// A file of requirements does not exist.
    NoSuchFile,
    /// An environment could not be built.
    InstallFailed,

    // Ranks, workers and groups
    /// The command cannot be run.
    BadCommand,
    /// No free port was found.
    NoPort,
    /// The launcher itself failed.
    LauncherFailed,
    /// A rank ended with an error.
    RankFailed,
    /// A rank's device does not have the ordinal that its local rank suggests.
    OrdinalDiffers,
    /// torch's device cannot be confirmed as the one that was given.
    UnconfirmedDevice,
    /// The call is for workers only.
    NotAWorker,
    /// The worker's process has ended.
    WorkerDied,
    /// The worker was closed.
    WorkerClosed,
    /// The worker is stopped or frozen.
    WorkerStalled,
    /// An actor called itself through its own handle.
    Deadlock,
    /// A value cannot be sent.
    Unsendable,
    /// A value cannot be rebuilt where it arrived.
    Unreceivable,
    /// A value was lost on its way.
    Lost,
    /// No shared memory could be had.
    NoMemory,
    /// The array is not in shared memory.
    NotShared,
    /// The array could only be copied, and that was ruled out.
    CopyNeeded,
    /// This is no handle of an array.
    BadHandle,
    /// The array behind a handle is gone.
    StaleHandle,
    /// A GPU's runtime refused a call for a tensor.
    Driver,
    /// A group's store cannot be used.
    BadStore,
    /// Ranks made different calls.
    Mismatch,
    /// A rank of the group died.
    RankDied,
    /// A rank left the group.
    RankLeft,
    /// Ranks did not come in time.
    Timeout,
    /// A rank is on another host.
    OtherHost,
    /// The group belongs to the parent of this process.
    Forked,
    /// The operating system refused a group something.
    System,
}

#[cfg(test)]
mod tests {
    use super::*;

    /// With `UPDATE_DOCS` set, it rewrites the table.
    #[test]
    fn table_in_the_docs_lists_every_code() {
        const HEAD: &str = "| Code | Meaning |\n|---|---|\n";
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/codes.md");
        let page = std::fs::read_to_string(path).unwrap();
        let row = |code: &Code| format!("| `{code}` | {} |\n", code.get_documentation().unwrap());
        let rows: String = Code::VARIANTS.iter().map(row).collect();
        let current = format!("{}{HEAD}{rows}", page.split_once(HEAD).unwrap().0);
        if std::env::var_os("UPDATE_DOCS").is_some() {
            return std::fs::write(path, current).unwrap();
        }
        assert!(page == current, "run `UPDATE_DOCS=1 cargo test -p accelkit-model`");
    }
}
