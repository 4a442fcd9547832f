//! The machine's devices, merged from every source, with the probes that keep reading them.

use std::collections::{BTreeSet, HashMap};

use accelkit_model::{
    Device, DeviceId, EnvChange, Finding, Found, LibraryRecord, Placement, Severity, State,
    Topology, Vendor,
};
use accelkit_os::display::{DriverState, WDDM};

use crate::cpu::Cpu;
use crate::merge::{Answers, Entry, merge};
use crate::owners::Owners;
use crate::pci::{self, BusCard};
use crate::probe::client::{Probe, Question, attend};
use crate::probe::protocol::{Inquiry, SourceError};
use crate::source::{Key, LOST_RECHECK_DELAY, Source};
use crate::unlisted::{self, Unlisted};
use crate::vendors::{VENDORS, VendorSupport};
use crate::{Settings, display, opencl};

/// How far discovery looks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    Cpu,
    /// OpenCL's runtimes are slow to load, so they are asked only about GPUs that no vendor lists.
    Gpus,
    Everything,
}

#[derive(Debug)]
pub struct Inventory {
    /// Hidden ones too. The CPU is last.
    pub devices: Vec<Device>,
    pub(crate) unlisted: Vec<Unlisted>,
    pub(crate) settings: Settings,
    findings: Vec<Finding>,
    probes: Vec<Probe>,
    cpu: Cpu,
    keys: HashMap<DeviceId, Key>,
    /// The source of each device's error counts.
    counted_by: HashMap<Key, Option<&'static str>>,
    asked_opencl: bool,
    /// The maker of each GPU that the bus showed at discovery.
    on_bus: Vec<Vendor>,
}

impl Inventory {
    /// Lists the devices. They have no readings until [`Self::read`].
    pub fn discover(settings: &Settings, scope: Scope) -> Self {
        let root = &settings.root;
        let bus = if scope == Scope::Cpu { Vec::new() } else { pci::cards(root) };
        let start = |support: &&dyn VendorSupport| {
            let on_bus = bus.iter().any(|card| card.vendor == Some(support.vendor()));
            let is_wanted = move |source: &&Source| {
                scope != Scope::Cpu && (on_bus || (source.may_work_off_the_bus)(root))
            };
            support.sources().iter().filter(is_wanted).map(|source| Probe::start(source, settings))
        };
        let mut inventory = Self {
            probes: VENDORS.iter().flat_map(start).collect(),
            devices: Vec::new(),
            unlisted: Vec::new(),
            settings: settings.clone(),
            findings: Vec::new(),
            cpu: Cpu::new(root),
            keys: HashMap::new(),
            counted_by: HashMap::new(),
            asked_opencl: false,
            on_bus: bus.iter().filter_map(|card| card.vendor).collect(),
        };
        attend(&mut inventory.probes, settings);
        VENDORS.iter().for_each(|&vendor| inventory.add_vendor(vendor, &bus));
        inventory.probes.iter_mut().for_each(Probe::retire_if_empty);
        inventory.devices.push(inventory.cpu.device());
        if scope == Scope::Everything
            || (scope == Scope::Gpus && inventory.may_have_other_gpus(&bus))
        {
            inventory.ask_opencl();
        }
        inventory
    }

    fn probes_of(&self, support: &dyn VendorSupport) -> Vec<&Probe> {
        let is_own =
            |probe: &&Probe| support.sources().iter().any(|own| own.name == probe.source.name);
        self.probes.iter().filter(is_own).collect()
    }

    /// A vendor's devices before any mask is applied.
    pub(crate) fn listed(&self, support: &dyn VendorSupport) -> Vec<(Key, Device)> {
        let entries = merge(&self.probes_of(support));
        let mut devices = Vec::new();
        for (index, card) in (0..).zip(entries.chunk_by(|a, b| a.card == b.card)) {
            for Entry { key, found, .. } in card {
                let id = DeviceId { vendor: support.vendor(), index, unit: found.unit };
                devices.push((key.clone(), Device::new(id, found.clone())));
            }
        }
        devices
    }

    fn add_vendor(&mut self, support: &dyn VendorSupport, bus: &[BusCard]) {
        let (keys, mut devices): (Vec<Key>, Vec<Device>) = self.listed(support).into_iter().unzip();
        self.keys.extend(devices.iter().map(|device| device.id).zip(keys));
        let probes = self.probes_of(support);
        let (unlisted, findings) =
            unlisted::explain(support, bus, &devices, &probes, &self.settings.root);
        self.unlisted.extend(unlisted);
        self.findings.extend(findings);
        if !devices.is_empty() {
            self.findings.extend(support.apply_masks(&mut devices, &self.settings));
        }
        self.devices.extend(devices);
    }

    fn may_have_other_gpus(&self, bus: &[BusCard]) -> bool {
        let root = &self.settings.root;
        // A virtual machine's GPU may be on no bus.
        (WDDM && bus.is_empty())
            || bus.iter().any(|card| card.vendor.is_none())
            || self.unlisted.iter().any(|it| it.finding.severity == Severity::Error)
            || crate::drm::has_platform_gpu(root)
            || (root.at("dev/dxg").exists() && !self.devices.iter().any(|device| device.gpu))
    }

    /// Adds the devices that only OpenCL offers, and notes how it offers the others.
    pub fn ask_opencl(&mut self) {
        if std::mem::replace(&mut self.asked_opencl, true) {
            return;
        }
        let (offered, findings) = opencl::ask(&self.settings);
        self.findings.extend(findings);
        let added = opencl::join(&mut self.devices, offered);
        self.unlisted.retain(|unlisted| !unlisted.is_covered_by(&added));
        let before_cpu = self.devices.len() - 1;
        self.devices.splice(before_cpu..before_cpu, added);
        let is_missing = |card: &BusCard| {
            card.state == Some(DriverState::Working)
                && self.devices.iter().all(|it| it.pci != Some(card.address))
        };
        if WDDM && pci::cards(&self.settings.root).iter().any(is_missing) {
            self.devices.extend(display::others(&self.devices, &self.settings));
            self.devices.sort_by_key(|device| (device.id == DeviceId::CPU, device.id.vendor));
        }
    }

    /// Takes fresh readings of every device, within the read timeout. One that has just
    /// answered that it is lost is asked again.
    pub fn read(&mut self) {
        let is_lost = |device: &Device| device.state == State::Lost;
        let were_lost: Vec<bool> = self.devices.iter().map(is_lost).collect();
        self.read_some(None);
        if self.devices.iter().zip(were_lost).all(|(device, was)| was || !is_lost(device)) {
            return;
        }
        let events = |device: &Device| device.readings.events.clone().unwrap_or_default();
        let earlier: Vec<_> = self.devices.iter().map(events).collect();
        std::thread::sleep(LOST_RECHECK_DELAY);
        self.read_some(None);
        for (device, earlier) in self.devices.iter_mut().zip(earlier) {
            if !earlier.is_empty() {
                device.readings.events = Ok([earlier, events(device)].concat());
            }
        }
    }

    /// Reads one GPU's memory and processes as quickly as it can. Its other readings may be
    /// missing afterwards, and those of the other GPUs are.
    pub fn read_usage(&mut self, id: DeviceId) {
        self.read_some(self.keys.get(&id).cloned());
    }

    /// Reads how the GPUs and network cards are connected, within the read timeout. A GPU that
    /// does not answer in that time is left out.
    pub fn topology(&mut self) -> Topology {
        let settings =
            &Settings { start_timeout: self.settings.read_timeout, ..self.settings.clone() };
        let inquiry = Inquiry::Adapters(settings.root.path().into());
        let adapters = Question::ask(inquiry, &EnvChange::default(), settings);
        let listing = self.probes.iter_mut().filter(|probe| !probe.source.is_supplement);
        listing.for_each(|probe| probe.request_locations(settings));
        attend(&mut self.probes, settings);
        let devices = self.devices.iter().filter_map(|device| self.placement(device.id)).collect();
        let (adapters, adapters_error) = match adapters.answer(settings) {
            Ok(adapters) => (adapters, None),
            Err(SourceError::NotInstalled) => (Vec::new(), None),
            Err(SourceError::Failed(_, cause) | SourceError::Broken(cause)) => {
                (Vec::new(), Some(cause))
            }
        };
        Topology { devices, adapters, adapters_error }
    }

    fn placement(&self, id: DeviceId) -> Option<Placement> {
        let key = self.keys.get(&id)?;
        let (attachment, peer_links) = self.probes.iter().find_map(|probe| {
            let mut slots = probe.cards.iter().enumerate();
            let (_, slot) = slots.find(|(position, slot)| {
                slot.found.iter().any(|found| probe.source.key(*position, found) == *key)
            })?;
            slot.location.clone()
        })?;
        Some(Placement { id, attachment, peer_links })
    }

    /// Those through which devices are read.
    pub fn libraries(&self) -> Vec<LibraryRecord> {
        let in_use = self.probes.iter().filter(|probe| !probe.cards.is_empty());
        in_use.flat_map(|probe| probe.libraries.clone()).collect()
    }

    pub fn probe_pids(&self) -> Vec<u32> {
        self.probes.iter().filter_map(Probe::pid).collect()
    }

    fn read_some(&mut self, only: Option<Key>) {
        let settings = &self.settings;
        self.probes.iter_mut().for_each(|probe| probe.request_readings(settings, only.as_ref()));
        attend(&mut self.probes, settings);
        let mut answers: HashMap<Key, Answers> = HashMap::new();
        for probe in &mut self.probes {
            let source = probe.source;
            let key = |position, found: &Found| {
                // A card that missed the deadline at discovery is known only by its position.
                let late = Some(Key::Position(source.name, position));
                let late = late.filter(|late| self.keys.values().any(|it| it == late));
                late.unwrap_or_else(|| source.key(position, found))
            };
            for (position, found, events) in probe.take_late_events() {
                answers.entry(key(position, found)).or_default().add_late(events);
            }
            for (position, found, answer) in probe.take_readings() {
                let key = key(position, found);
                let counted_by = self.counted_by.entry(key.clone()).or_default();
                answers.entry(key).or_default().add(source, answer, counted_by);
            }
        }
        let mut owners = Owners::new(&settings.root);
        for device in &mut self.devices {
            if let Some(key) = self.keys.get(&device.id) {
                answers.remove(key).unwrap_or_default().apply_to(device);
                device.readings.processes.iter_mut().flatten().for_each(|it| owners.name(it));
            } else if device.id == DeviceId::CPU && only.is_none() {
                device.readings = self.cpu.read();
            }
        }
    }

    /// Copies of these devices, in this order.
    pub fn pick(&self, ids: &[DeviceId]) -> Vec<Device> {
        ids.iter().filter_map(|id| self.devices.iter().find(|it| it.id == *id).cloned()).collect()
    }

    /// For each maker, its cards on the bus and those that answer, hidden ones too.
    pub fn census(&self) -> Vec<(Vendor, [usize; 2])> {
        let count = |vendor| {
            let own =
                self.devices.iter().filter(|it| it.id.vendor == vendor && it.state == State::Ok);
            let answering: BTreeSet<_> = own.map(|device| device.id.index).collect();
            (vendor, [self.on_bus.iter().filter(|it| **it == vendor).count(), answering.len()])
        };
        VENDORS.iter().map(|support| count(support.vendor())).collect()
    }

    /// The maker of each card on the bus that is not listed for a known reason: a finding names it, or
    /// it is kept from this process. Graphics that nobody computes on are not counted.
    pub fn unlisted_cards(&self) -> Vec<Vendor> {
        let of_vendor = |support: &&dyn VendorSupport| {
            let vendor = support.vendor();
            let own = self.unlisted.iter().filter(|it| it.vendor == vendor && !it.only_graphics);
            let named: BTreeSet<_> = own.flat_map(|it| &it.addresses).collect();
            let on_bus = self.on_bus.iter().filter(|it| **it == vendor).count();
            let listed = self.devices.iter().filter(|it| it.id.vendor == vendor);
            let absent =
                on_bus.saturating_sub(listed.map(|it| it.id.index).collect::<BTreeSet<_>>().len());
            let withheld = support.withheld(on_bus, &self.settings.root).min(absent);
            std::iter::repeat_n(vendor, named.len().max(withheld))
        };
        VENDORS.iter().flat_map(of_vendor).collect()
    }

    /// What is wrong with the machine, as far as listing and reading it have shown.
    pub fn findings(&self) -> Vec<Finding> {
        let unlisted = self.unlisted.iter().map(|unlisted| unlisted.finding.clone());
        let mut all: Vec<Finding> = unlisted.chain(self.findings.iter().cloned()).collect();
        for device in self.devices.iter().filter(|device| device.hidden_by.is_none()) {
            all.extend(device.finding_for(device.state));
        }
        all
    }
}

impl Drop for Inventory {
    /// Probes that are slow to die then do so side by side.
    fn drop(&mut self) {
        self.probes.iter_mut().for_each(Probe::kill);
    }
}
