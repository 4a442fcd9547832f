//! The passive level: what listing and reading a node show. It opens no compute context.

use std::time::Duration;

use accelkit_device::{Inventory, SelectError, Settings};
use accelkit_health::{Journal, Symptoms};
use accelkit_model::{
    CheckFinding, Code, Device, DeviceId, Finding, Problem, State, Topology, Vendor, Verdict,
    counted, names,
};
use accelkit_os::system_log;
use accelkit_report::spec::{Match, Node, Spec};

use super::findings::merge;
use super::request::CheckRequest;

/// A driver that nothing has kept loaded takes seconds for each card.
const LEAST_START_TIMEOUT: Duration = Duration::from_secs(30);
/// A card that misses a reading is asked anew, with so many times as long to answer.
const PATIENCE: u32 = 3;

pub(super) struct Inspection {
    pub inventory: Inventory,
    chosen: Vec<DeviceId>,
    pub findings: Vec<CheckFinding>,
    unlisted: Vec<Vendor>,
    topology: Topology,
}

fn read(settings: &Settings, list: &str) -> Inventory {
    // GPUs are counted even if only the CPU is checked.
    let mut inventory = Inventory::discover_for(settings, &format!("{list},all"));
    inventory.read();
    inventory
}

impl Inspection {
    pub(super) fn of(request: &CheckRequest, settings: &Settings) -> Result<Self, Problem> {
        let list = if names(&request.devices).is_empty() { "all" } else { &request.devices };
        // So that a driver which never starts is named before the deadline comes.
        let start_timeout =
            settings.start_timeout.min(LEAST_START_TIMEOUT.max(request.time_limit() / 2));
        let mut settings = settings.clone();
        settings.start_timeout = start_timeout;
        let mut inventory = read(&settings, list);
        let is_silent = |it: &Device| it.hidden_by.is_none() && it.state == State::Unresponsive;
        if inventory.devices.iter().any(is_silent) && request.began.elapsed() < start_timeout {
            settings.read_timeout *= PATIENCE;
            inventory = read(&settings, list);
        }
        let (chosen, nothing) = match inventory.select(list, |_| false) {
            Ok(selection) => (selection.devices, None),
            Err(SelectError::Request(problem)) if settings.signals.interruption().is_none() => {
                return Err(problem);
            }
            Err(error) => (Vec::new(), Some(error.into_problem())),
        };
        let is_meant = |finding: &Finding| {
            list == "all" || finding.device.is_none_or(|id| chosen.iter().any(|it| it.id == id))
        };
        let found = (inventory.findings().into_iter().filter(is_meant))
            .chain(Symptoms::default().observe(&chosen, &inventory.devices))
            .chain(Journal::deaths(&settings.root).into_iter().map(Finding::from));
        let mut findings: Vec<CheckFinding> = found.map(CheckFinding::from).collect();
        let nothing = nothing.map(|problem| CheckFinding::new(problem, Verdict::Inconclusive));
        nothing.into_iter().for_each(|finding| merge(&mut findings, finding));
        let (chosen, unlisted) =
            (chosen.iter().map(|it| it.id).collect(), inventory.unlisted_cards());
        Ok(Self { inventory, chosen, findings, unlisted, topology: Topology::default() })
    }

    pub(super) fn chosen(&self) -> impl Iterator<Item = &Device> {
        self.inventory.devices.iter().filter(|device| self.chosen.contains(&device.id))
    }

    pub(super) fn node<'a>(&'a mut self, host: &'a str, with_topology: bool) -> Node<'a> {
        if with_topology {
            self.topology = self.inventory.topology();
        }
        let Self { inventory, chosen, unlisted, topology, .. } = self;
        Node { host, devices: &inventory.devices, chosen, unlisted, topology }
    }

    /// The kind of node that this is, and all that has been found.
    pub(super) fn against<'a>(
        &mut self,
        spec: &'a Spec,
        host: &str,
    ) -> (Match<'a>, Vec<CheckFinding>) {
        let kind = spec.against(&self.node(host, spec.describes_nodes()));
        let mut findings = [&self.findings[..], &kind.findings].concat();
        findings.retain(|it| !(kind.has_no_gpus && it.problem.code == Code::NoGpu));
        if findings.iter().all(|it| it.problem.code != Code::MissingGpu) {
            findings.extend(self.vanished());
        }
        (kind, findings)
    }

    /// Cards that the bus shows and their driver does not, with nothing to explain that.
    fn vanished(&self) -> impl Iterator<Item = CheckFinding> {
        let census = self.inventory.census().into_iter();
        // The other vendors' cards are listed from the bus itself.
        census.filter(|(vendor, _)| *vendor == Vendor::Nvidia).filter_map(
            |(vendor, [on_bus, _])| {
                let own = self.inventory.devices.iter().filter(|it| it.id.vendor == vendor);
                let listed = own.map(|device| device.id.index as usize + 1).max().unwrap_or(0);
                let explained = self.unlisted.iter().filter(|it| **it == vendor).count();
                let cards = counted(on_bus, &format!("{} GPU", vendor.title()));
                let problem = Problem::new(
                    Code::MissingGpu,
                    format!("the bus has {cards}, and their driver lists {listed}"),
                    concat!(
                        "See ",
                        system_log!(),
                        " for a card that did not start. With --spec, this fails the node."
                    ),
                );
                (listed + explained < on_bus)
                    .then(|| CheckFinding::new(problem, Verdict::Inconclusive))
            },
        )
    }
}
