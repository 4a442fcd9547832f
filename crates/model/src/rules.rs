//! Every rule by which a machine or a device is judged. `docs/rules.md` is generated from this table.

use crate::{Action, Code, Owner, Triage, Vendor};

/// The worst that breaking a rule does. Its condition names any milder case.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Fail,
    /// It fails `doctor` and `burn --full`, and is a warning in any other burn.
    FailAcceptance,
    /// It fails `doctor`, and no burn fails a device for it.
    Unfit,
    /// The result is inconclusive.
    Untested,
    Warn,
}

#[derive(Debug)]
pub struct Rule {
    pub code: Code,
    pub effect: Effect,
    pub triage: Triage,
    pub condition: &'static str,
    /// The reading without which it cannot be applied, and the vendors whose cards can have that.
    pub needs: Option<(&'static str, &'static [Vendor])>,
}

const fn rule(
    code: Code,
    effect: Effect,
    owner: Owner,
    action: Action,
    condition: &'static str,
) -> Rule {
    Rule { code, effect, triage: Triage { owner, action }, condition, needs: None }
}

impl Rule {
    const fn needing(self, reading: &'static str, vendors: &'static [Vendor]) -> Self {
        Self { needs: Some((reading, vendors)), ..self }
    }
}

impl Code {
    /// `None` for a code that says nothing of the machine, such as a wrong argument.
    pub fn rule(self) -> Option<&'static Rule> {
        RULES.iter().find(|rule| rule.code == self)
    }

    /// The code of a rule, as a user may spell it.
    pub fn of_rule(text: &str) -> Option<Self> {
        let code = text.trim().to_lowercase().replace('_', "-").parse::<Self>().ok();
        code.filter(|code| code.rule().is_some())
    }
}

#[rustfmt::skip]
pub const RULES: &[Rule] = {
    use Action::{Nothing, Reboot, Replace, Rerun, Reseat, Reset};
    use Code as C;
    use Effect::{Fail, FailAcceptance, Unfit, Untested, Warn};
    use Owner::{Accelkit, Card, Cooling, Driver, Host, Library, Link, Setup};
    use Vendor::{Amd, Intel, Nvidia};
    const EVERY: &[Vendor] = &[Nvidia, Amd, Intel, Vendor::Opencl];
    &[
        // The machine
        rule(C::NoGpu, Warn, Host, Nothing,
            "There is no GPU on the bus"),
        rule(C::HiddenDevice, Unfit, Setup, Rerun,
            "GPUs are listed, but a mask hides them all"),
        rule(C::NotAccessible, Unfit, Setup, Rerun,
            "A container or a scheduler withholds a listed GPU. A warning if it withholds all of a vendor's"),
        rule(C::PassedThrough, Warn, Setup, Nothing,
            "A virtual machine has the GPU"),
        rule(C::Permission, Unfit, Setup, Rerun,
            "This user may not open a device node"),
        rule(C::IntegratedLeftOut, Warn, Setup, Nothing,
            "Integrated graphics have no compute runtime"),
        rule(C::DriverMissing, Unfit, Driver, Rerun,
            "A GPU has no driver, or the wrong one. A warning for integrated graphics"),
        rule(C::DriverMismatch, Unfit, Driver, Reboot,
            "NVIDIA's kernel module and its libraries differ in version"),
        rule(C::LibraryMissing, Unfit, Library, Rerun,
            "NVML is not installed"),
        rule(C::LibraryBroken, Unfit, Library, Rerun,
            "A management library failed, crashed or hung. A warning for amdsmi and Sysman"),
        rule(C::OpenclBroken, Warn, Library, Nothing,
            "An OpenCL runtime failed, crashed or hung"),
        rule(C::RuntimeMissing, Warn, Library, Rerun,
            "`libcuda.so.1` is not installed"),
        rule(C::RuntimeBroken, Unfit, Driver, Rerun,
            "CUDA does not start"),
        rule(C::KfdMissing, Unfit, Setup, Rerun,
            "`/dev/kfd` cannot be opened"),
        rule(C::BlasMissing, Warn, Library, Nothing,
            "cuBLAS, hipBLAS or oneDNN is absent, does not load or crashes. A burn goes on with our own kernels"),
        rule(C::MaskInvalid, Warn, Setup, Nothing,
            "A runtime ignores part of a mask"),
        rule(C::DoubleMask, Unfit, Setup, Rerun,
            "HIP's mask counts past what ROCr's leaves. A warning if a GPU remains"),
        rule(C::OrderUnknown, Warn, Driver, Nothing,
            "CUDA could not be asked for its ordinals"),
        rule(C::MigEmpty, Unfit, Setup, Rerun,
            "A card is in MIG mode with no instance"),
        rule(C::FabricManager, Unfit, Host, Rerun,
            "A GPU has not joined its NVSwitch fabric. A warning if only the absent service suggests it. Not judged under MIG"),
        rule(C::FabricMisconfigured, Unfit, Setup, Rerun,
            "The driver calls the fabric's configuration incorrect, or asks for its IMEX domain to be recovered"),
        rule(C::LinksOff, Unfit, Link, Rerun,
            "Every card lacks the same number of links, which points at a switch, a service or a virtual machine"),
        // A device's health
        rule(C::DeviceLost, Fail, Card, Reboot,
            "It has left the bus or stopped accepting work. A reading must say so twice. Its load is stopped"),
        rule(C::DeviceUnresponsive, Unfit, Driver, Reset,
            "It does not answer. Only a warning in a burn whose worker starts"),
        rule(C::ReadingsMissing, Warn, Driver, Nothing,
            "Some readings went unanswered. Those spans are null, never stale"),
        rule(C::EccErrors, Unfit, Card, Reset,
            "It has had uncorrectable or deferred errors since its driver was loaded. Only a warning in a burn"),
        rule(C::EccUncorrected, Fail, Card, Reset,
            "The count of uncorrectable or deferred errors grows, in any block, or the driver reports one")
            .needing("ecc_uncorrected_errors", EVERY),
        rule(C::EccCorrected, Warn, Card, Nothing,
            "Errors were corrected during the run")
            .needing("ecc_corrected_errors", EVERY),
        rule(C::RemapFailed, Fail, Card, Replace,
            "A bad row or page of memory could not be replaced, now or earlier")
            .needing("remap_failed", &[Nvidia, Amd]),
        rule(C::RemapPending, FailAcceptance, Card, Reset,
            "A bad row or page of memory waits for a reset")
            .needing("remap_pending", &[Nvidia, Amd]),
        rule(C::PagesRetired, Warn, Card, Nothing,
            "Pages of memory have been retired"),
        rule(C::MemoryUnrepairable, Fail, Card, Replace,
            "The driver calls the memory unrepairable or critical, or an NVIDIA card has retired 63 pages or remapped 512 rows for uncorrectable errors")
            .needing("memory_health", &[Nvidia, Intel]),
        rule(C::MemoryDegraded, FailAcceptance, Card, Reset,
            "The driver calls the memory degraded")
            .needing("memory_health", &[Intel]),
        rule(C::SramThreshold, Warn, Card, Replace,
            "Errors in SRAM have passed NVIDIA's threshold")
            .needing("sram_threshold_exceeded", &[Nvidia]),
        rule(C::InforomCorrupt, FailAcceptance, Card, Replace,
            "The InfoROM's checksum is wrong")
            .needing("inforom_corrupt", &[Nvidia]),
        rule(C::RecoveryAction, Fail, Card, Reset,
            "The driver asks for a recovery before, during or after the run. The action is the driver's")
            .needing("recovery_action", &[Nvidia, Intel]),
        rule(C::Xid, Fail, Card, Reset,
            "An [Xid](health.md#xids) that blames the hardware, with its own owner and action. Others warn")
            .needing("events", &[Nvidia]),
        rule(C::Reset, Fail, Card, Reset,
            "The driver resets the device, or says that it needs that")
            .needing("events", &[Amd, Intel]),
        rule(C::PageFault, Warn, Library, Nothing,
            "The driver reported a page fault, which applications cause"),
        rule(C::Throttled, Warn, Cooling, Nothing,
            "Heat or the power brake lowers the clocks while `doctor` looks"),
        rule(C::Slowdown, Fail, Cooling, Rerun,
            "Thermal, hardware or power-brake [slowdown](health.md#slowdown) in more than half of 40 readings in a row under load. In a shorter run: of all, and at least 4. The power brake's owner is the host")
            .needing("throttle_reasons", EVERY),
        rule(C::PassingSlowdown, Warn, Cooling, Nothing,
            "A slowdown that did not persist"),
        rule(C::SlowdownByDesign, Warn, Cooling, Nothing,
            "A slowdown that is normal for the model"),
        rule(C::MaxTemp, Fail, Cooling, Rerun,
            "It reaches `--max-temp`. Its load is stopped, and the other devices go on"),
        rule(C::NoTemperature, Warn, Driver, Nothing,
            "`--max-temp` has no reading to go by"),
        rule(C::PcieDegraded, Warn, Link, Reseat,
            "The narrowest link up to the root port is narrower than the card's, or its own is slow at 50% load or more. In a burn, in 4 readings")
            .needing("pcie_width", EVERY),
        rule(C::NvlinkDown, Fail, Link, Reseat,
            "An NVLink is down on a board where [all are wired](health.md#links). A warning for part of a bridge")
            .needing("peer_links_up", &[Nvidia]),
        rule(C::LinkDown, Fail, Link, Reseat,
            "An xGMI link is down. A warning for an Xe link")
            .needing("peer_links_up", &[Amd, Intel]),
        rule(C::LinkLost, Fail, Link, Reseat,
            "More links are down than before the run, in two readings in a row or in the last. A warning if another card was lost")
            .needing("peer_links_up", EVERY),
        rule(C::LinkErrors, Fail, Link, Reseat,
            "A link between GPUs has a replay, a recovery or an uncorrectable error, or 6,000 CRC errors in a minute. Fewer CRC errors warn")
            .needing("peer_link_errors", &[Nvidia, Amd]),
        rule(C::PcieReplays, Warn, Link, Reseat,
            "More PCIe replays in a minute than one wrong bit in 10¹² explains")
            .needing("pcie_replays", &[Nvidia, Amd]),
        rule(C::FabricDegraded, Fail, Link, Reset,
            "The fabric's bandwidth is degraded, a route is unhealthy, or it is recovering")
            .needing("fabric_issues", &[Nvidia]),
        rule(C::OtherProcess, Warn, Setup, Nothing,
            "Another process held 1 MiB or more of the device"),
        rule(C::DeviceBusy, Warn, Setup, Nothing,
            "Another process uses the device before a benchmark. A check leaves it unloaded, and is inconclusive"),
        rule(C::RunDied, Warn, Host, Rerun,
            "The [journal](results.md#the-journal) shows a burn that never ended. In the next burn this is only a note"),
        // Checks
        rule(C::UnexpectedModel, Fail, Host, Reseat,
            "A card's `model` is not that of the [specification](check.md#the-specification)"),
        rule(C::UnexpectedMemory, Fail, Card, Reset,
            "Its `memory` is more than 2% off"),
        rule(C::UnexpectedDriver, Fail, Driver, Rerun,
            "Its `driver` is another"),
        rule(C::UnexpectedFirmware, Fail, Setup, Rerun,
            "Its `firmware`, or a network card's, is another"),
        rule(C::UnexpectedEcc, Fail, Setup, Reboot,
            "Its `ecc` mode is another"),
        rule(C::UnexpectedPartitioning, Fail, Setup, Rerun,
            "It is `partitioned` and should not be, or the reverse"),
        rule(C::UnexpectedPowerLimit, Fail, Setup, Rerun,
            "Its `power_limit` is more than 1 W off"),
        rule(C::UnexpectedNumaNode, Fail, Host, Rerun,
            "It, or a network card, is on none of the `numa_nodes` that are left"),
        rule(C::UnexpectedLinkLayer, Fail, Setup, Rerun,
            "A port's `link_layer` is another"),
        rule(C::NarrowLink, Fail, Link, Reseat,
            "A GPU or a network card is below its `pcie_width`, `pcie_generation` or `peer_links`"),
        rule(C::PortDown, Fail, Link, Reseat,
            "A port that is named is absent or not active"),
        rule(C::SlowPort, Fail, Link, Reseat,
            "A port is below its `rate`"),
        rule(C::SpecUnchecked, Untested, Setup, Rerun,
            "A value cannot be read, a floor's GEMM was not run, or no kind of node is for this host"),
        rule(C::OverrideExpired, Warn, Setup, Nothing,
            "An [override](check.md#overrides) has expired, and is no longer applied"),
        rule(C::PastDeadline, Untested, Host, Rerun,
            "The check was cut short by its [deadline](check.md#the-deadline)"),
        // Burns and benchmarks
        rule(C::WrongValue, Fail, Card, Replace,
            "A product was wrong, and [its engine is not to blame](proof.md#whose-fault-it-is)"),
        rule(C::BadMemory, Fail, Card, Replace,
            "Data changed in the device's memory or on the way"),
        rule(C::Crash, Fail, Driver, Rerun,
            "The worker crashed. If it was killed from outside, the owner is the host"),
        rule(C::Hang, Fail, Card, Reset,
            "The worker made no progress for the stall timeout"),
        rule(C::HardwareError, Fail, Card, Reset,
            "The runtime reported an uncorrectable or a contained error, under any engine"),
        rule(C::MissingGpu, Fail, Card, Reseat,
            "There are fewer cards than `--expect` or a specification has. This fails the run, and no device"),
        rule(C::ExtraGpu, Warn, Setup, Nothing,
            "There are more"),
        rule(C::NoRuntime, Untested, Library, Rerun,
            "Nothing is installed that could compute on the device"),
        rule(C::CannotStart, Untested, Driver, Rerun,
            "Its runtime or its worker did not start"),
        rule(C::WrongDevice, Untested, Setup, Rerun,
            "The runtime offers another device than the one that was pinned"),
        rule(C::CannotCompute, Untested, Driver, Rerun,
            "The runtime could not do the work"),
        rule(C::UnsupportedPrecision, Untested, Setup, Rerun,
            "It lacks a precision that was named"),
        rule(C::DoesNotFit, Untested, Setup, Rerun,
            "The test needs more memory than is free"),
        rule(C::MayBePaged, Untested, Setup, Rerun,
            "Windows may page the device's memory, and its budget is unknown"),
        rule(C::OutOfMemory, Untested, Setup, Rerun,
            "It refused memory that was planned"),
        rule(C::NotReached, Untested, Setup, Rerun,
            "Something else in the run kept the test from its end"),
        rule(C::SelfCheck, Untested, Accelkit, Rerun,
            "A bit that was flipped on purpose in a product was not found"),
        rule(C::CheckerBlind, Untested, Driver, Rerun,
            "A bit that was flipped on purpose in memory was not found"),
        rule(C::InexactUnit, Untested, Accelkit, Nothing,
            "Products are off in their last bits, as if by the architecture's rounding"),
        rule(C::UntriedEngine, Untested, Accelkit, Rerun,
            "A kernel of ours that is untried on this hardware went wrong"),
        rule(C::SuspectLibrary, Untested, Library, Rerun,
            "The vendor's library went wrong, and neither another engine nor a peer shows that the card is to blame"),
        rule(C::Unrepeatable, Untested, Library, Rerun,
            "An algorithm of hipBLASLt's gave other bits. A warning if that is found to be rounding before the load, and another takes over"),
        rule(C::ImplausibleSpeed, Untested, Driver, Rerun,
            "The timing gave a speed that the hardware cannot reach"),
        rule(C::PortableKernel, Warn, Library, Nothing,
            "The portable kernel ran, which is below the hardware's speed"),
        rule(C::MatrixUnitsIdle, Warn, Setup, Nothing,
            "A plain burn left the matrix units idle. This is only a note"),
        rule(C::DenseScreen, Warn, Accelkit, Nothing,
            "A dense fp8 product lies far from the host's"),
        rule(C::DigestsDiffer, Warn, Card, Rerun,
            "Its dense digests are not those of most identical devices"),
        rule(C::BelowFloor, Fail, Card, Rerun,
            "Its sustained [speed](health.md#speed) is below `--min-tflops` or a specification's floor"),
        rule(C::BelowPeers, Fail, Card, Rerun,
            "It is more than `--tolerance` below the median of its peers"),
        rule(C::BelowPeak, Fail, Card, Rerun,
            "Its library sustained under 20% of the [peak at the clock that was read](health.md#peak-and-power)")
            .needing("clock_mhz", EVERY),
        rule(C::LowPower, Untested, Setup, Rerun,
            "It reached neither 75% of its power limit nor half of its datasheet's speed. A warning if only the first is known")
            .needing("power_watts", EVERY),
        rule(C::MaybeSlow, Warn, Card, Rerun,
            "It looks slow, but the run cannot show that"),
        rule(C::NoPeers, Warn, Setup, Nothing,
            "Its power limit sets it apart from its model"),
        rule(C::MemoryRaised, Warn, Setup, Nothing,
            "The proof needs more than `--memory`"),
        rule(C::MemoryNotCovered, Warn, Setup, Nothing,
            "The run ended before its products had covered the memory"),
        rule(C::LittleMemory, Warn, Setup, Nothing,
            "The memory test covers less than a user would think"),
        rule(C::SmallArrays, Warn, Setup, Nothing,
            "A benchmark's arrays may fit in a cache"),
        rule(C::Unstable, Warn, Host, Rerun,
            "A benchmark's figures did not settle in time"),
        rule(C::BadTransfer, Fail, Link, Reseat,
            "A copy arrived changed, as zeros or not at all. It fails [what explains it](links.md#who-is-named)"),
        rule(C::DeadLink, Fail, Link, Reseat,
            "A copy made no progress for the stall timeout, or its runtime reported a fault"),
        rule(C::SlowLink, Fail, Link, Reseat,
            "A path [carries](links.md#speed) under a third of its negotiated link's rate, or is 20% below paths of its kind"),
        rule(C::NoPeerAccess, Warn, Setup, Nothing,
            "Copies between two devices were staged through the host. This is only a note"),
        rule(C::SharedLink, Warn, Setup, Nothing,
            "Host copies lose a quarter of their speed when all devices make them at once. This is only a note"),
        rule(C::PowerBrake, Fail, Host, Rerun,
            "The power brake acted during the [pulse test](pulse.md), however briefly"),
        rule(C::CclMissing, Untested, Library, Rerun,
            "NCCL, RCCL or oneCCL is absent or does not load. Under `--full` the test is only listed as skipped"),
        rule(C::WrongCollective, Fail, Link, Reseat,
            "A collective's answer was [not exact](collectives.md#verdicts)"),
        rule(C::CollectiveHang, Fail, Link, Reset,
            "A collective made no progress for the stall timeout"),
        rule(C::BadNetwork, Fail, Link, Reseat,
            "The node or one of its network cards explains [bad pairs](collectives.md#between-nodes). This fails the run, and no device. A bad pair that neither node explains fails neither"),
        rule(C::NodeAbsent, Untested, Setup, Rerun,
            "This node met no other in time. A warning for the nodes that did meet, and only a note under `--full` without `--rendezvous`"),
        rule(C::NotApplicable, Untested, Setup, Nothing,
            "A test that was named cannot apply, such as collectives with one device"),
        rule(C::NoPackage, Untested, Setup, Rerun,
            "A suite needs the Python package"),
        rule(C::SuiteFailed, Untested, Accelkit, Rerun,
            "A suite's own process failed"),
        rule(C::Unfinished, Untested, Setup, Rerun,
            "The run did not reach its end"),
    ]
};

#[cfg(test)]
mod tests {
    use strum::VariantArray;

    use super::*;
    use crate::{Readings, word};

    #[test]
    fn every_code_about_a_machine_has_one_rule_whose_reading_exists() {
        let place = |code| Code::VARIANTS.iter().position(|&other| other == code).unwrap();
        for &code in &Code::VARIANTS[place(Code::NoGpu)..=place(Code::Unfinished)] {
            assert_eq!(RULES.iter().filter(|rule| rule.code == code).count(), 1, "{code}");
        }
        for (reading, _) in RULES.iter().filter_map(|rule| rule.needs) {
            assert!(Readings::NAMES.contains(&reading), "{reading}");
        }
    }

    /// With `UPDATE_DOCS` set, it rewrites the table.
    #[test]
    fn table_in_the_docs_lists_every_rule() {
        const HEAD: &str =
            "| Code | Effect | Owner | Action | Condition | Needs |\n|---|---|---|---|---|---|\n";
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/rules.md");
        let page = std::fs::read_to_string(path).unwrap();
        let row = |Rule { code, effect, triage, condition, needs }: &Rule| {
            let effect = match effect {
                Effect::Fail => "fail",
                Effect::FailAcceptance => "fail acceptance",
                Effect::Unfit => "unfit",
                Effect::Untested => "inconclusive",
                Effect::Warn => "warning",
            };
            let (owner, action) = (word(triage.owner), word(triage.action));
            let needs = needs.map(|(reading, _)| format!("`{reading}` ")).unwrap_or_default();
            format!("| `{code}` | {effect} | {owner} | {action} | {condition} | {needs}|\n")
        };
        let rows: String = RULES.iter().map(row).collect();
        let current = format!("{}{HEAD}{rows}", page.split_once(HEAD).unwrap().0);
        if std::env::var_os("UPDATE_DOCS").is_some() {
            return std::fs::write(path, current).unwrap();
        }
        assert!(page == current, "run `UPDATE_DOCS=1 cargo test -p accelkit-model`");
    }
}
