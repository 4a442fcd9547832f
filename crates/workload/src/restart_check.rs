//! Whether a job's devices explain its failure, and whether its ranks may start on them again.
//!
//! The evidence is what the drivers reported while the ranks ran, whether each device is still there,
//! and the short level. Only a fault that is new, and that its rule lays to the hardware, blames that.

use std::time::Instant;

use accelkit_device::{Inventory, Settings};
use accelkit_health::{Activity, Alarm, HealthMonitor, Limits, Neighbours, Symptoms};
use accelkit_model::{
    Check, CheckFinding, Code, Device, DeviceId, Effect, EventKind, Level, Owner, Problem,
    Severity, State, Verdict,
};
use accelkit_os::Signals;
use accelkit_os::system_log;
use accelkit_report::spec::Spec;
use accelkit_worker::launch::{DeviceCheck, Diagnosis};

use crate::check::{self, CheckRequest};

/// These fail a burn, whose kernels are known to be right and which is soon over. But a program's
/// runaway kernel makes a driver reset the device, and over days a sound link may have a replay.
const AMBIGUOUS: [Code; 2] = [Code::Reset, Code::LinkErrors];
/// A runaway kernel can cause this too.
const XID_CONTEXT_SWITCH_TIMEOUT: u64 = 109;

#[derive(Debug)]
pub struct RestartCheck {
    settings: Settings,
    /// As the ranks were pinned to them.
    devices: Vec<Device>,
    /// Those that the bus showed then.
    on_bus: Vec<DeviceId>,
    /// The faults that they had when the ranks started.
    earlier: Vec<(DeviceId, Code)>,
    watch: Option<Watch>,
}

/// Its probes stay open, since a driver tells its events only to those who were listening.
#[derive(Debug)]
struct Watch {
    inventory: Inventory,
    monitors: Vec<(DeviceId, HealthMonitor)>,
    since: Instant,
}

#[derive(Debug, Default)]
struct Reported {
    faults: Vec<Problem>,
    /// The program may have caused these, or they may have done no harm.
    doubts: Vec<Problem>,
}

impl RestartCheck {
    pub fn new(devices: &[Device], settings: &Settings) -> Self {
        let on_bus = devices.iter().filter(|it| is_on_bus(it, settings)).map(|it| it.id).collect();
        let (settings, devices) = (settings.clone(), devices.to_vec());
        Self { settings, devices, on_bus, earlier: Vec::new(), watch: None }
    }

    fn ids(&self) -> Vec<DeviceId> {
        self.devices.iter().map(|device| device.id).collect()
    }

    fn list(&self) -> String {
        self.ids().iter().map(DeviceId::to_string).collect::<Vec<_>>().join(",")
    }

    fn discover(&self, signals: &Signals) -> Inventory {
        let settings = self.settings.clone().with_signals(signals.clone());
        Inventory::discover_for(&settings, &self.list())
    }

    /// What the drivers have reported since the ranks started.
    fn reported(&mut self) -> Reported {
        let mut reported = Reported::default();
        let Some(Watch { mut inventory, monitors, since }) = self.watch.take() else {
            return reported;
        };
        inventory.read();
        for (id, mut monitor) in monitors {
            for mut device in inventory.pick(&[id]) {
                reported.doubts.extend(take_timeout(&mut device));
                monitor.observe(since.elapsed().as_secs_f64(), &device, Activity::default());
            }
            monitor.finish();
            for problem in monitor.take_alarms().into_iter().filter_map(|it| problem_of(it, id)) {
                let is_doubt = AMBIGUOUS.contains(&problem.code);
                if is_doubt { &mut reported.doubts } else { &mut reported.faults }.push(problem);
            }
        }
        reported
    }

    /// Drivers number the cards anew when one goes, so an id alone could now be another card's.
    fn missing(&self, signals: &Signals) -> Option<Diagnosis> {
        let now = self.discover(signals);
        let is_listed = |known: &&Device| {
            let is_same = |it: &Device| (&it.uuid, it.pci) == (&known.uuid, known.pci);
            now.pick(&[known.id]).iter().any(|it| it.state != State::Ok || is_same(it))
        };
        let has_left =
            |it: &&Device| self.on_bus.contains(&it.id) && !is_on_bus(it, &self.settings);
        if let Some(device) = self.devices.iter().find(has_left) {
            let remedy =
                concat!("See ", system_log!(), ". Check its power and seating, then reboot.");
            let message = format!("{} has left the PCI bus", device.id);
            return Some(Diagnosis::HardwareFailed(Problem::new(
                Code::DeviceLost,
                message,
                remedy,
            )));
        }
        self.devices.iter().find(|it| !is_listed(it)).map(|device| {
            let message = format!("its driver no longer lists {} as it did", device.id);
            Diagnosis::Unusable(Problem::new(Code::MissingGpu, message, "Run `accelkit doctor`."))
        })
    }

    fn short_check(&self, signals: &Signals) -> Result<Check, Problem> {
        let request = CheckRequest {
            level: Level::Short,
            devices: self.list(),
            began: Instant::now(),
            deadline: None,
            duration: None,
            tests: Vec::new(),
            precisions: Vec::new(),
            size: None,
            memory: None,
            drafts: None,
        };
        check::run(&request, &Spec::default(), &self.settings.clone().with_signals(signals.clone()))
    }

    /// What is wrong with the rest of the node is not this job's concern.
    fn judge(&self, check: &Check) -> Diagnosis {
        let ids = self.ids();
        let is_ours = |it: &&CheckFinding| it.problem.devices().iter().any(|id| ids.contains(id));
        let is_old = |it: &CheckFinding| {
            it.device.is_some_and(|id| self.earlier.contains(&(id, it.problem.code)))
        };
        let of_finding = |finding: &CheckFinding| {
            let mut problem = finding.problem.clone();
            let is_hardware = matches!(problem.owner, Some(Owner::Card | Owner::Link | Owner::Cooling))
                    // The processors may only be busy.
                    && (problem.code, finding.device) != (Code::Hang, Some(DeviceId::CPU));
            if is_old(finding) {
                problem.message += ", as it was before the ranks started";
            }
            match (finding.verdict, is_old(finding)) {
                (Verdict::Pass, _) => None,
                (Verdict::Fail, false) if is_hardware => Some(Diagnosis::HardwareFailed(problem)),
                // A burn, too, only warns of these.
                (Verdict::Fail, true) if problem.effect() != Some(Effect::Fail) => {
                    Some(Diagnosis::Inconclusive(problem))
                }
                (Verdict::Fail, _) => Some(Diagnosis::Unusable(problem)),
                (Verdict::Inconclusive, _) => Some(Diagnosis::Inconclusive(problem)),
            }
        };
        let has_passed = |id: &DeviceId| {
            let mut own = check.run.results.iter().filter(|it| it.device.id == *id).peekable();
            own.peek().is_some() && own.all(|result| result.verdict == Verdict::Pass)
        };
        let untested = ids.iter().find(|id| !has_passed(id)).map(|id| {
            let cause = check.findings.iter().find(|it| it.verdict != Verdict::Pass);
            let unexplained = || {
                let remedy = "Run `accelkit check --level short`.";
                Problem::new(Code::Unfinished, format!("{id} was not tested"), remedy)
            };
            // A device that does not finish so little work may be hung.
            match check.findings.iter().find(|it| it.problem.code == Code::PastDeadline) {
                Some(late) => Diagnosis::Unusable(late.problem.clone()),
                None => {
                    Diagnosis::Inconclusive(cause.map_or_else(unexplained, |it| it.problem.clone()))
                }
            }
        });
        let found = check.findings.iter().filter(is_ours).filter_map(of_finding);
        found.chain(untested).min_by_key(urgency).unwrap_or(Diagnosis::Passed)
    }
}

impl DeviceCheck for RestartCheck {
    fn watch(&mut self, signals: &Signals) {
        if self.watch.is_some() || self.devices.iter().all(|device| !device.gpu) {
            return;
        }
        let mut inventory = self.discover(signals);
        inventory.read();
        let (devices, limits) =
            (inventory.pick(&self.ids()), Limits { max_celsius: None, is_acceptance: false });
        let found = Symptoms::default().observe(&devices, &inventory.devices).into_iter();
        let errors = found.filter(|finding| finding.severity == Severity::Error);
        self.earlier = errors.filter_map(|it| Some((it.device?, it.problem.code))).collect();
        let monitor = |device: &Device| {
            let neighbours = Neighbours::of(device, &inventory.devices);
            let mut monitor = HealthMonitor::new(device, neighbours, limits);
            let codes = monitor.take_alarms().into_iter().filter_map(|alarm| alarm.fault.code);
            self.earlier.extend(codes.map(|code| (device.id, code)));
            (device.id, monitor)
        };
        let monitors = devices.iter().filter(|device| device.gpu).map(monitor).collect();
        self.watch = Some(Watch { inventory, monitors, since: Instant::now() });
    }

    fn diagnose(&mut self, signals: &Signals) -> Diagnosis {
        let Reported { faults, doubts } = self.reported();
        if let Some(fault) = faults.into_iter().next() {
            return Diagnosis::HardwareFailed(fault);
        }
        let diagnosis = self.missing(signals).unwrap_or_else(|| match self.short_check(signals) {
            Ok(check) => self.judge(&check),
            Err(problem) => Diagnosis::Unusable(problem),
        });
        match (diagnosis, doubts.into_iter().next()) {
            (Diagnosis::Passed, Some(problem)) => Diagnosis::Inconclusive(problem),
            (diagnosis, _) => diagnosis,
        }
    }
}

fn urgency(diagnosis: &Diagnosis) -> u8 {
    match diagnosis {
        Diagnosis::HardwareFailed(_) => 0,
        Diagnosis::Unusable(_) => 1,
        Diagnosis::Inconclusive(_) => 2,
        Diagnosis::Passed => 3,
    }
}

/// Removes the events of a context switch that timed out, which a monitor would lay to the card.
fn take_timeout(device: &mut Device) -> Option<Problem> {
    let events = device.readings.events.as_mut().ok()?;
    let before = events.len();
    events.retain(|it| (it.kind, it.code) != (EventKind::Xid, Some(XID_CONTEXT_SWITCH_TIMEOUT)));
    (events.len() < before).then(|| {
        let message = format!(
            "{} reported Xid {XID_CONTEXT_SWITCH_TIMEOUT}, a context switch that timed out",
            device.id
        );
        Problem::new(
            Code::Xid,
            message,
            concat!("See ", system_log!(), ", and whether it recurs on other cards."),
        )
    })
}

fn is_on_bus(device: &Device, settings: &Settings) -> bool {
    device.pci.is_some_and(|at| settings.root.at(format!("sys/bus/pci/devices/{at}")).exists())
}

fn problem_of(Alarm { fault, .. }: Alarm, device: DeviceId) -> Option<Problem> {
    let mut problem = Problem::new(fault.code?, fault.message, fault.remedy.unwrap_or_default());
    problem.name_device(device);
    Some(problem)
}
