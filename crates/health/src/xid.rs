//! Which of NVIDIA's Xids blame the hardware.
//!
//! The classes follow the immediate action in NVIDIA's catalogue:
//! <https://docs.nvidia.com/deploy/xid-errors/analyzing-xid-catalog.html>.

use std::ops::RangeInclusive;

use accelkit_model::Action::{self, Nothing, Reboot, Reseat, Reset};
use accelkit_model::Owner::{self, Card, Driver, Host, Library, Link};
use accelkit_model::{Code, Device, Finding, Problem, Recovery};
use accelkit_os::system_log;

use crate::counters::REPLACE;

/// The driver's recovery action has changed, perhaps back to none.
const RECOVERY_CHANGED: u64 = 154;
/// Errors of NVLink 5. The driver sets its recovery action if one is fatal.
const NVLINK_5: RangeInclusive<u64> = 144..=150;

/// The catalogue asks for a reset of the GPU, or for more. The driver's source calls the last two
/// fatal.
const HARDWARE: [(u64, &str, Owner, Action); 28] = [
    (46, "the GPU stopped processing", Card, Reset),
    (48, "a double-bit ECC error", Card, Reset),
    (54, "auxiliary power is not connected", Host, Reseat),
    (62, "a microcontroller halted", Card, Reset),
    (64, "a bad row of memory could not be replaced", Card, Reset),
    (74, "an NVLink error", Link, Reset),
    (79, "the GPU has fallen off the bus", Card, Reboot),
    (94, "a contained memory error", Card, Reset),
    (95, "an uncontained memory error", Card, Reset),
    (109, "a context switch timed out", Card, Reset),
    (110, "a security fault", Card, Reset),
    (119, "the GSP did not answer", Card, Reset),
    (120, "a GSP error", Card, Reset),
    (136, "link training failed", Link, Reset),
    (140, "an unrecovered ECC error", Card, Reset),
    (143, "the GPU failed to initialise", Card, Reset),
    (151, "a key rotation failed", Card, Reboot),
    (RECOVERY_CHANGED, "the GPU needs a recovery", Card, Reset),
    (155, "an NVLink error", Link, Reset),
    (156, "a part of the GPU was retired", Card, Reset),
    (158, "a fatal timeout", Card, Reset),
    (167, "a fatal PCIe timeout", Link, Reset),
    (168, "an error in protected memory", Card, Reset),
    (169, "a microcontroller halted", Card, Reset),
    (171, "an uncorrectable DRAM error", Card, Reset),
    (172, "an uncorrectable SRAM error", Card, Reset),
    (173, "the link to the CPU failed", Link, Reboot),
    (175, "an error in the memory subsystem", Card, Reset),
];

/// The catalogue asks only for the application to be restarted, or these follow its end.
const APPLICATION: [RangeInclusive<u64>; 17] = [
    8..=8,
    11..=11,
    13..=13,
    25..=25,
    31..=32,
    39..=41,
    43..=43,
    45..=45,
    60..=60,
    68..=72,
    75..=77,
    80..=80,
    82..=86,
    88..=89,
    96..=105,
    126..=135,
    139..=139,
];

/// `device` has the readings that were taken just after the Xid.
pub(crate) fn judge(number: u64, device: &Device) -> Finding {
    // Where the recovery action can be read, it is judged itself.
    let is_settled = number == RECOVERY_CHANGED && device.readings.recovery_action.is_ok();
    let hardware = HARDWARE.iter().find(|entry| entry.0 == number && !is_settled);
    if let Some(&(_, meaning, owner, action)) = hardware {
        let message = format!("the driver reported Xid {number}: {meaning}");
        let remedy = match action {
            Reboot => "Reboot the node, and replace the card if this happens again.",
            Reseat => "Reseat the card and its power cables.",
            _ => REPLACE,
        };
        return Problem::new(Code::Xid, message, remedy).triaged(owner, action).into();
    }
    let (which, owner) = if APPLICATION.iter().any(|numbers| numbers.contains(&number)) {
        ("applications cause", Library)
    } else if NVLINK_5.contains(&number) {
        ("is an NVLink error that may not be fatal", Link)
    } else if is_settled && device.readings.recovery_action == Ok(Recovery::None) {
        ("concerns a recovery that is no longer needed", Driver)
    } else if is_settled {
        ("announces a recovery action", Driver)
    } else {
        ("is not known to mean a hardware fault", Driver)
    };
    let message = format!("{} reported Xid {number}, which {which}", device.id);
    let problem = Problem::new(Code::Xid, message, concat!("See ", system_log!(), "."))
        .triaged(owner, Nothing);
    Finding::from(problem).error_if(false)
}
