//! What is wrong with a card at this moment, for `doctor`, `ls`, `top` and the metrics.

use std::time::{Duration, Instant};

use accelkit_model::{Code, Device, DeviceId, Event, EventKind, Finding, Problem, State};
use accelkit_os::system_log;

use crate::counters::REPLACE;
use crate::links::{Neighbours, fabric_manager};
use crate::{condition, xid};

/// An event is reported once. It marks its card for long enough to be seen, and then no longer, as
/// the card may have been reset.
const EVENT_MEMORY: Duration = Duration::from_secs(3600);

/// What the readings of a device show, by the burn's rules. `all` has hidden devices too.
pub(crate) fn of_card(device: &Device, all: &[Device]) -> Vec<Finding> {
    let others = [
        condition::earlier_errors(device, "since its driver was loaded"),
        condition::throttled(device),
        condition::pcie(device),
        fabric_manager(device),
    ];
    let found = (condition::faults(device).into_iter())
        .chain(others.into_iter().flatten().map(Finding::from))
        .chain(Neighbours::of(device, all).judge(device));
    let is_of_the_node = |finding: &Finding| finding.problem.code == Code::LinksOff;
    found.map(|it| if is_of_the_node(&it) { it } else { it.about(device.id) }).collect()
}

/// `None` for an event that is judged with the readings: a detached or an overheated card.
pub(crate) fn of_event(event: &Event, device: &Device) -> Option<Finding> {
    let message = &event.message;
    let problem = match (event.kind, event.code) {
        (EventKind::Xid, Some(number)) => return Some(xid::judge(number, device)),
        (EventKind::UncorrectedError, _) => {
            Problem::new(Code::EccUncorrected, format!("the driver reported {message}"), REPLACE)
        }
        (EventKind::Reset, _) => {
            Problem::new(Code::Reset, format!("the driver reported: {message}"), REPLACE)
        }
        (EventKind::PageFault, _) => {
            let message = format!("{} reported a page fault, which applications cause", device.id);
            Problem::new(Code::PageFault, message, concat!("See ", system_log!(), "."))
        }
        (EventKind::Xid | EventKind::Overheated | EventKind::Detached, _) => return None,
    };
    Some(problem.into())
}

/// Remembers events from one reading to the next.
#[derive(Debug, Default)]
pub struct Symptoms {
    events: Vec<(EventKey, Instant, Finding)>,
}

/// With an Xid's number.
type EventKey = (DeviceId, EventKind, Option<u64>);

impl Symptoms {
    /// Takes in a reading of `chosen`, and returns their findings, the most serious first. Each names
    /// its device.
    pub fn observe(&mut self, chosen: &[Device], all: &[Device]) -> Vec<Finding> {
        self.events.retain(|(_, seen, _)| seen.elapsed() < EVENT_MEMORY);
        let mut findings = Vec::new();
        for device in chosen.iter().filter(|device| device.gpu) {
            for event in device.readings.events.iter().flatten() {
                let Some(mut finding) = of_event(event, device) else { continue };
                finding.problem.name_device(device.id);
                let key = (device.id, event.kind, event.code);
                self.events.retain(|(known, ..)| *known != key);
                self.events.push((key, Instant::now(), finding.about(device.id)));
            }
            if device.state != State::Ok {
                continue;
            }
            for finding in of_card(device, all) {
                findings.extend(Some(finding).filter(|new| !findings.contains(new)));
            }
        }
        findings.extend(self.events.iter().map(|(.., finding)| finding.clone()));
        findings.sort_by_key(|finding| (std::cmp::Reverse(finding.severity), finding.device));
        findings
    }
}
