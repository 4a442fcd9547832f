//! A card and its MIG instances, as NVML describes them.

use accelkit_driver::abi::text;
use accelkit_driver::nvml::sys::*;
use accelkit_driver::nvml::{Device, Events, Nvml};
use accelkit_model::{
    Cause, Code, Event, EventKind, Found, PciAddress, Problem, Reading, Readings, State, Throttle,
    Vendor, offered, processes, reading, throttles,
};
use accelkit_os::system_log;

use super::health::Health;
use super::{models, nvlink};
use crate::probe::protocol::SourceError;
use crate::source::{Card, LOST_RECHECK_DELAY, Wiring};
use crate::{Sysroot, host, link, pci};

const MAX_CARDS: u32 = 1024;

const REASONS: [(u64, Throttle); 9] = [
    (nvmlClocksEventReasonGpuIdle, Throttle::Idle),
    (nvmlClocksEventReasonApplicationsClocksSetting, Throttle::ClockSetting),
    (nvmlClocksEventReasonDisplayClockSetting, Throttle::ClockSetting),
    (nvmlClocksEventReasonSwPowerCap, Throttle::PowerCap),
    (nvmlClocksThrottleReasonHwSlowdown, Throttle::HardwareSlowdown),
    (nvmlClocksEventReasonSyncBoost, Throttle::SyncBoost),
    (nvmlClocksEventReasonSwThermalSlowdown, Throttle::Thermal),
    (nvmlClocksThrottleReasonHwThermalSlowdown, Throttle::HardwareThermal),
    (nvmlClocksThrottleReasonHwPowerBrakeSlowdown, Throttle::PowerBrake),
];

pub(crate) fn cards(root: &Sysroot) -> Result<Vec<Box<dyn Card>>, SourceError> {
    let nvml = Nvml::start()?;
    let count = nvml.count()?.min(MAX_CARDS);
    let mut bus = pci::cards(root);
    bus.retain(|card| card.vendor == Some(Vendor::Nvidia) && card.is_driven_by(&["nvidia"]));
    let card = |index: u32| -> Box<dyn Card> {
        Box::new(NvmlCard {
            nvml,
            index,
            root: root.clone(),
            // NVML counts in PCI order, which tells the address of a card that cannot be asked.
            pci: bus
                .get(index as usize)
                .filter(|_| bus.len() == count as usize)
                .map(|it| it.address),
            device: Err((Cause::Error, String::new())),
            instances: Vec::new(),
            lasting: None,
            events: Err(Cause::Unsupported),
            health: Health::default(),
        })
    };
    Ok((0..count).map(card).collect())
}

struct NvmlCard {
    nvml: Nvml,
    index: u32,
    root: Sysroot,
    pci: Option<PciAddress>,
    device: Result<Device, (Cause, String)>,
    instances: Vec<Device>,
    /// What cannot change, from the first reading.
    lasting: Option<Readings>,
    events: Reading<Events>,
    health: Health,
}

impl Card for NvmlCard {
    fn outline(&self) -> Vec<Found> {
        vec![Found { pci: self.pci, ..Found::default() }]
    }

    fn open(&mut self) {
        let opened = self.nvml.open(self.index).or_else(|error| match Cause::from(error.clone()) {
            Cause::Lost => {
                std::thread::sleep(LOST_RECHECK_DELAY);
                self.nvml.open(self.index)
            }
            _ => Err(error),
        });
        self.device = opened.map_err(|error| (error.clone().into(), error.to_string()));
    }

    fn identify(&mut self) -> Vec<Found> {
        let identified = self.device.clone().and_then(|device| {
            let answer = device.pci().ok();
            self.pci = answer.and_then(address).or(self.pci);
            // Without its UUID, a card cannot be named to CUDA.
            let uuid = device.uuid().map_err(|error| (error.clone().into(), error.to_string()))?;
            Ok((device, uuid, answer.map(|it| it.pciDeviceId >> 16)))
        });
        let (device, uuid, device_id) = match identified {
            Ok(identified) => identified,
            Err((cause, why)) => return vec![self.unusable(cause, why)],
        };
        let name = device.name().ok().filter(|name| !name.is_empty());
        let (model, instances) = (name.as_deref().unwrap_or_default(), device.instances());
        let is_on_a_switch = || device.fabric().is_ok_and(|it| it.state != 0 && it.status == 0);
        let card = Found {
            pci: self.pci,
            has_wired_links: models::has_wired_links(model)
                || (!models::is_pcie_card(model) && is_on_a_switch()),
            ecc_enabled: device.is_ecc_enabled().ok(),
            hides_links: instances.is_some(),
            normal_slowdowns: device_id.map(models::normal_slowdowns).unwrap_or_default(),
            name,
            uuid: Some(uuid.clone()),
            device_id,
            ..Found::default()
        };
        let Some(instances) = instances else {
            // GB10 and its kin have no memory of their own to report.
            let unified_memory = reading(device.memory()).err() == Some(Cause::Unsupported);
            return vec![Found { unified_memory, ..card }];
        };
        if instances.is_empty() {
            let remedy = "Create instances with `nvidia-smi mig -cgi ... -C`, or turn MIG off.";
            let problem = Problem::new(
                Code::MigEmpty,
                "it is in MIG mode, with no instance that can be used",
                remedy,
            );
            return vec![Found { state: State::Inaccessible, problem: Some(problem), ..card }];
        }
        let describe = |(unit, instance): (u32, &Device)| {
            let ids = instance.gpu_instance().ok().zip(instance.compute_instance().ok());
            let older_name = ids.map(|(gpu, compute)| format!("MIG-{uuid}/{gpu}/{compute}"));
            Found {
                unit: Some(unit),
                name: instance.name().ok().or(card.name.clone()),
                uuid: instance.uuid().ok().or(older_name.clone()),
                aliases: [uuid.clone()].into_iter().chain(older_name).collect(),
                ..card.clone()
            }
        };
        self.instances = instances;
        (0..).zip(&self.instances).map(describe).collect()
    }

    fn read_briefly(&mut self, round: u64) -> Vec<Readings> {
        match &self.device {
            Ok(device) if self.instances.is_empty() => vec![read_usage(*device)],
            Ok(_) => self.instances.iter().copied().map(read_usage).collect(),
            Err(_) => self.read(round),
        }
    }

    fn wiring(&self) -> Wiring {
        let mut wiring = self.device.clone().map(nvlink::wiring).unwrap_or_default();
        // MIG instances cannot use their card's links.
        wiring.peer_links.retain(|_| self.instances.is_empty());
        wiring
    }

    fn read(&mut self, _round: u64) -> Vec<Readings> {
        let device = match &self.device {
            Ok(device) => *device,
            Err((cause, _)) => return vec![Readings::missing(*cause)],
        };
        if self.lasting.is_none() {
            self.events = self.events.or_else(|_| reading(device.watch()));
            self.lasting = Some(self.read_lasting(device));
        }
        // What is kept must not go on saying that the card is lost.
        let is_lost = self.events.err() == Some(Cause::Lost);
        let lasting = self.lasting.clone().unwrap_or_default();
        self.lasting.take_if(|kept| is_lost || kept.any_missing_for(Cause::Lost));
        let events = self.events.and_then(take_events);
        let mut card = read_card(device).or(self.health.read(device));
        if let Some(folder) = self.folder() {
            card.pcie_width = link::narrowest_above(&folder, card.pcie_width);
        }
        let with_card = |own: Readings| own.or(lasting.clone());
        let all = |kept: &dyn Fn(&(Event, u32)) -> bool| {
            events.clone().map(|all| all.into_iter().filter(kept).map(|it| it.0).collect())
        };
        if self.instances.is_empty() {
            let mut own = read_usage(device);
            if own.memory_total_bytes == Err(Cause::Unsupported) {
                own.shared_memory_total_bytes = offered(host::meminfo(&self.root, "MemTotal"));
            }
            return vec![with_card(Readings { events: all(&|_| true), ..own.or(card) })];
        }
        let of_instance = |&instance: &Device| {
            let own = instance.gpu_instance().ok();
            let events = all(&|(_, on)| *on == u32::MAX || own.is_none_or(|own| own == *on));
            with_card(Readings { events, ..read_usage(instance).or(card.clone()) })
        };
        self.instances.iter().map(of_instance).collect()
    }
}

impl NvmlCard {
    fn unusable(&mut self, cause: Cause, why: String) -> Found {
        let (state, cause) = match cause {
            Cause::Permission => (State::Inaccessible, cause),
            Cause::Timeout => (State::Unresponsive, cause),
            _ => (State::Lost, Cause::Lost),
        };
        let remedy = concat!(
            "See ",
            system_log!(),
            " for an Xid. Check its power cables, then reset it or reboot."
        );
        let problem = (state == State::Lost).then(|| Problem::new(Code::DeviceLost, &why, remedy));
        self.device = Err((cause, why));
        Found { pci: self.pci, state, problem, ..Found::default() }
    }

    fn folder(&self) -> Option<Sysroot> {
        self.pci.map(|address| self.root.at(format!("sys/bus/pci/devices/{address}")))
    }

    fn read_lasting(&self, device: Device) -> Readings {
        let filled =
            |text: String| offered((!["", "N/A"].contains(&text.as_str())).then_some(text));
        Readings {
            serial: reading(device.serial()).and_then(filled),
            firmware: reading(device.firmware()).and_then(filled),
            architecture: reading(device.compute_capability())
                .map(|(major, minor)| format!("sm_{major}{minor}")),
            driver: reading(self.nvml.driver_version()).and_then(filled),
            numa_node: offered(self.folder().as_ref()).and_then(pci::numa_node),
            pcie_max_generation: reading(device.pcie_max_generation()),
            pcie_max_width: reading(device.pcie_max_width()),
            ..Readings::default()
        }
    }
}

/// The text has the function too, which the numbers lack.
fn address(answer: nvmlPciInfo_t) -> Option<PciAddress> {
    let numbers = || {
        PciAddress::packed(
            answer.domain,
            u64::from(answer.bus) << 8 | u64::from(answer.device) << 3,
        )
    };
    text(&answer.busId).parse().ok().or_else(|| (answer.bus != 0).then(numbers))
}

/// What a MIG instance has of its own. Its card would refuse these, or answer for all instances.
fn read_usage(device: Device) -> Readings {
    let memory = reading(device.memory());
    Readings {
        memory_total_bytes: memory.map(|memory| memory.total),
        memory_used_bytes: memory.map(|memory| memory.used),
        utilization_percent: reading(device.utilization()).map(|rates| rates.gpu.into()),
        processes: reading(device.processes()).map(processes),
        ..Readings::default()
    }
}

fn read_card(device: Device) -> Readings {
    let watts = |milliwatts| reading(milliwatts).map(|it: u32| f64::from(it) / 1e3);
    Readings {
        temperature_celsius: reading(device.celsius()).map(f64::from),
        power_watts: watts(device.milliwatts()),
        power_limit_watts: watts(device.limit_milliwatts()),
        clock_mhz: reading(device.megahertz(NVML_CLOCK_SM)).map(f64::from),
        memory_clock_mhz: reading(device.megahertz(NVML_CLOCK_MEM)).map(f64::from),
        throttle_reasons: reading(device.clock_reasons()).map(|bits| throttles(bits, &REASONS)),
        ecc_corrected_errors: reading(
            device.ecc_errors(NVML_MEMORY_ERROR_TYPE_CORRECTED, NVML_VOLATILE_ECC),
        ),
        ecc_uncorrected_errors: reading(
            device.ecc_errors(NVML_MEMORY_ERROR_TYPE_UNCORRECTED, NVML_VOLATILE_ECC),
        ),
        pcie_generation: reading(device.pcie_generation()),
        pcie_width: reading(device.pcie_width()),
        pcie_replays: reading(device.pcie_replays()).map(u64::from),
        ..Readings::default()
    }
}

/// Each event with the MIG GPU instance that it concerns, which is all ones for the whole card.
fn take_events(events: Events) -> Reading<Vec<(Event, u32)>> {
    let mut taken = Vec::new();
    while taken.len() < Event::MAX_AT_ONCE {
        let data = match events.take() {
            Ok(Some(data)) => data,
            // A card that falls off the bus says so with an Xid first.
            Err(error) if taken.is_empty() => return Err(error.into()),
            Ok(None) | Err(_) => break,
        };
        let event = if data.eventType == nvmlEventTypeDoubleBitEccError {
            Event::now(EventKind::UncorrectedError, "an uncorrectable ECC error")
        } else {
            Event {
                code: Some(data.eventData),
                ..Event::now(EventKind::Xid, format!("Xid {}", data.eventData))
            }
        };
        taken.push((event, data.gpuInstanceId));
    }
    Ok(taken)
}
