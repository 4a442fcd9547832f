//! The rules that one reading of one card decides, for `doctor` and for a burn alike.

use accelkit_model::{
    Action, Code, Device, FabricIssue, Finding, MemoryHealth, Owner, Problem, Recovery, Throttle,
    Vendor, counted, word,
};
use accelkit_os::system_log;

/// An idle card lowers its link's speed to save power, so only a busy one's is judged.
const BUSY_PERCENT: f64 = 50.0;
/// DCGM's limits.
const MAX_RETIRED_PAGES: u32 = 63;
const MAX_UNCORRECTABLE_REMAPS: u32 = 512;

/// What is wrong with its memory, its firmware and its fabric, and what its driver asks for.
pub(crate) fn faults(device: &Device) -> Vec<Finding> {
    let (id, readings) = (device.id, &device.readings);
    let when = |holds: bool, code, what: &str, remedy: &str| {
        holds.then(|| Problem::new(code, format!("{id} {what}"), remedy))
    };
    let found = [
        recovery(device),
        remap(device),
        wear(device),
        when(
            readings.memory_health == Ok(MemoryHealth::Degraded),
            Code::MemoryDegraded,
            "has degraded memory, with too many corrected errors",
            "Reset it, and replace it if this comes back.",
        ),
        when(
            readings.sram_threshold_exceeded == Ok(true),
            Code::SramThreshold,
            "has had more errors in its SRAM than its maker allows",
            "Run NVIDIA's field diagnostic, and ask for a replacement.",
        ),
        when(
            readings.inforom_corrupt == Ok(true),
            Code::InforomCorrupt,
            "has a corrupt InfoROM",
            "Have its supplier flash the InfoROM, or replace the card.",
        ),
        fabric_health(device),
    ];
    found.into_iter().flatten().map(Finding::from).collect()
}

fn recovery(device: &Device) -> Option<Problem> {
    let asks = |code, what: &str, remedy: &str| {
        Problem::new(code, format!("the driver of {} asks for {what}", device.id), remedy)
    };
    Some(match device.readings.recovery_action.ok()? {
        Recovery::None => return None,
        Recovery::Reset => asks(
            Code::RecoveryAction,
            "a reset",
            concat!("Stop its work and reset it. ", system_log!(), " says why."),
        ),
        Recovery::Reboot => asks(
            Code::RecoveryAction,
            "a reboot",
            concat!("Reboot the node. ", system_log!(), " says why."),
        )
        .triaged(Owner::Card, Action::Reboot),
        Recovery::DrainPeers => asks(
            Code::RecoveryAction,
            "traffic between GPUs to be drained",
            "Stop all work that uses NVLink, and reset it if the request stays.",
        )
        .triaged(Owner::Link, Action::Reset),
        Recovery::RecoverImex => asks(
            Code::FabricMisconfigured,
            "its IMEX domain to be recovered",
            "See `systemctl status nvidia-imex` on each node of the domain.",
        ),
    })
}

fn remap(device: &Device) -> Option<Problem> {
    let (id, readings) = (device.id, &device.readings);
    if readings.remap_failed == Ok(true) {
        let message = format!("{id} failed to replace a bad row or page of its memory");
        Some(Problem::new(Code::RemapFailed, message, "Replace the card."))
    } else if readings.remap_pending == Ok(true) {
        let message =
            format!("{id} has a bad row or page of memory that is waiting to be replaced");
        Some(Problem::new(Code::RemapPending, message, "Reset it, or reboot."))
    } else {
        None
    }
}

fn wear(device: &Device) -> Option<Problem> {
    let (id, readings) = (device.id, &device.readings);
    let why = match (readings.retired_pages, readings.remapped_rows_uncorrectable) {
        _ if readings.memory_health == Ok(MemoryHealth::Unrepairable) => {
            "its driver says so".to_owned()
        }
        (_, Ok(rows @ MAX_UNCORRECTABLE_REMAPS..)) => {
            format!("{rows} rows were remapped for uncorrectable errors")
        }
        // amdgpu has a limit of its own, at which it refuses the card.
        (Ok(pages @ MAX_RETIRED_PAGES..), _) if id.vendor == Vendor::Nvidia => {
            format!("{pages} pages were retired")
        }
        (Ok(pages @ 1..), _) => {
            let message = format!("{id} has retired {} of its memory", counted(pages, "bad page"));
            return Some(Problem::new(
                Code::PagesRetired,
                message,
                "Watch whether the count grows.",
            ));
        }
        _ => return None,
    };
    let message = format!("the memory of {id} is beyond repair: {why}");
    Some(Problem::new(Code::MemoryUnrepairable, message, "Replace the card."))
}

fn fabric_health(device: &Device) -> Option<Problem> {
    let issues = device.readings.fabric_issues.as_ref().ok().filter(|issues| !issues.is_empty())?;
    let words = issues.iter().map(word).collect::<Vec<_>>().join(", ");
    // A wrong configuration explains whatever else the fabric reports.
    let code = match issues.contains(&FabricIssue::IncorrectConfiguration) {
        true => Code::FabricMisconfigured,
        false => Code::FabricDegraded,
    };
    let message = format!("the fabric of {} is unhealthy ({words})", device.id);
    Some(Problem::new(
        code,
        message,
        concat!("See the fabric manager's log, and ", system_log!(), "."),
    ))
}

/// Such as ` (in gfx, umc)`.
pub(crate) fn blocks(device: &Device) -> String {
    let blocks = device.readings.ecc_blocks.as_ref().ok().filter(|blocks| !blocks.is_empty());
    blocks.map(|blocks| format!(" (in {})", blocks.join(", "))).unwrap_or_default()
}

/// `when` says since when they are counted.
pub(crate) fn earlier_errors(device: &Device, when: &str) -> Option<Problem> {
    let counts = [device.readings.ecc_uncorrected_errors, device.readings.ecc_deferred_errors];
    let count = counts.into_iter().flatten().fold(0, u64::saturating_add);
    let message = format!(
        "{} had {} {when}{}",
        device.id,
        counted(count, "uncorrectable ECC error"),
        blocks(device)
    );
    let remedy = "Reset it, and replace it if they come back.";
    (count > 0).then(|| Problem::new(Code::EccErrors, message, remedy))
}

pub(crate) fn throttled(device: &Device) -> Option<Problem> {
    use Throttle::{HardwareThermal, PowerBrake, Thermal};
    let mut reasons = device.readings.throttle_reasons.iter().flatten();
    let reason = reasons.find(|reason| matches!(reason, Thermal | HardwareThermal | PowerBrake))?;
    let message = format!("{} is slowed down ({})", device.id, word(reason));
    Some(Problem::new(Code::Throttled, message, "Check its cooling and its power supply."))
}

pub(crate) fn pcie(device: &Device) -> Option<Problem> {
    let readings = &device.readings;
    let below =
        |now: Option<u32>, most: Option<u32>| now.zip(most).filter(|(now, most)| now < most);
    let narrow = below(readings.pcie_width.ok(), readings.pcie_max_width.ok());
    let slow = below(readings.pcie_generation.ok(), readings.pcie_max_generation.ok());
    let slow = slow.filter(|_| readings.utilization_percent.is_ok_and(|load| load >= BUSY_PERCENT));
    let how = match (narrow, slow) {
        _ if device.unified_memory => return None,
        (Some((now, most)), _) => format!("is x{now}, not x{most}"),
        (None, Some((now, most))) => format!("runs at generation {now} under load, not {most}"),
        (None, None) => return None,
    };
    let remedy = "Unless its slot offers no more, reseat the card and check its riser.";
    Some(Problem::new(Code::PcieDegraded, format!("the PCIe link of {} {how}", device.id), remedy))
}
