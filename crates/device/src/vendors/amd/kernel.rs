//! A card and its partitions, from KFD's topology and amdgpu's files. Either may be missing.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use accelkit_model::{
    Cause, Found, PciAddress, Process, Reading, Readings, State, Vendor, either, offered, processes,
};

use super::kfd::{self, Node, Usage};
use super::ras::Ras;
use super::{names, xgmi};
use crate::drm::{self, Scanner};
use crate::pci::{self, BusCard};
use crate::source::{Card, Wiring};
use crate::{Sysroot, link};

const APU_TARGETS: [&str; 12] = [
    "gfx902", "gfx909", "gfx90c", "gfx1033", "gfx1035", "gfx1036", "gfx1037", "gfx1103", "gfx1150",
    "gfx1151", "gfx1152", "gfx1153",
];
const MI300A: u32 = 0x74A0;
const LARGEST_USUAL_CARVE_OUT: u64 = 2 << 30;

pub(crate) fn cards(root: &Sysroot) -> Vec<Box<dyn Card>> {
    let mut bus = pci::cards(root);
    bus.retain(|card| card.vendor == Some(Vendor::Amd));
    let mut by_card = BTreeMap::<PciAddress, Vec<Node>>::new();
    for node in kfd::nodes(root) {
        // A virtual function is a real one. A partition only looks like one.
        let is_real = bus.iter().any(|card| card.address == node.address);
        by_card
            .entry(if is_real { node.address } else { node.address.with_function(0) })
            .or_default()
            .push(node);
    }
    let has_topology = root.at(kfd::TOPOLOGY).exists();
    for card in bus.iter().filter(|card| card.is_driven_by(&["amdgpu"])) {
        by_card.entry(card.address).or_default();
    }
    let node_cards =
        by_card.iter().flat_map(|(card, nodes)| nodes.iter().map(|node| (node.number, *card)));
    let shared = Shared {
        root: root.clone(),
        scanner: Scanner::new(root),
        usage: Arc::default(),
        node_cards: node_cards.collect(),
    };
    let card = |(position, (address, nodes)): (u32, (PciAddress, Vec<Node>))| -> Box<dyn Card> {
        let bus = bus.iter().find(|card| card.address == address).cloned();
        let rank = (!has_topology).then_some(position);
        Box::new(KernelCard {
            address,
            nodes,
            bus,
            rank,
            shared: shared.clone(),
            entries: Vec::new(),
            ras: Ras::default(),
        })
    };
    (0..).zip(by_card).map(card).collect()
}

/// The searches of all processes, which are made once a round for all cards.
#[derive(Clone)]
struct Shared {
    root: Sysroot,
    scanner: Scanner,
    usage: Arc<Mutex<Option<UsageOfRound>>>,
    /// Each KFD node, with the address of its card.
    node_cards: Arc<[(u32, PciAddress)]>,
}

type UsageOfRound = (u64, Reading<Usage>);

impl Shared {
    fn usage(&self, round: u64, node: Option<&Node>) -> Reading<Vec<(u32, u64)>> {
        let gpu_id = offered(node.and_then(|node| node.gpu_id))?;
        let mut latest = self.usage.lock().unwrap_or_else(PoisonError::into_inner);
        latest.take_if(|(read, _)| *read < round);
        let (_, usage) = latest.get_or_insert_with(|| (round, kfd::usage(&self.root)));
        usage.as_ref().map(|all| all.get(&gpu_id).cloned().unwrap_or_default()).map_err(|it| *it)
    }
}

struct KernelCard {
    address: PciAddress,
    nodes: Vec<Node>,
    bus: Option<BusCard>,
    /// Its place in the runtime's list, if no node tells it.
    rank: Option<u32>,
    shared: Shared,
    entries: Vec<Found>,
    ras: Ras,
}

impl KernelCard {
    fn units(&self) -> Vec<Option<&Node>> {
        if self.nodes.is_empty() { vec![None] } else { self.nodes.iter().map(Some).collect() }
    }

    fn file(&self, name: &str) -> Reading<Sysroot> {
        offered(self.bus.as_ref()).map(|card| card.folder.at(name))
    }

    fn get<T: std::str::FromStr>(&self, name: &str) -> Reading<T> {
        self.file(name)?.reading()
    }

    fn describe(&self, node: Option<&Node>, partitioned: bool, unique_id: Option<u64>) -> Found {
        let device_id =
            node.and_then(|it| it.device_id).or(self.bus.as_ref().and_then(|it| it.device_id));
        let unique_id =
            node.map_or(unique_id, |node| node.unique_id.or(unique_id.filter(|_| !partitioned)));
        let spellings = unique_id.into_iter().flat_map(|id| names::other_spellings(id, device_id));
        let false_address = node.map(|it| it.address).filter(|&it| it != self.address);
        Found {
            pci: Some(self.address),
            unit: node.filter(|_| partitioned).map(|node| node.address.function.into()),
            uuid: unique_id.map(names::uuid),
            aliases: spellings.chain(false_address.map(|it| it.to_string())).collect(),
            device_id,
            rank: node.map(|node| node.number).or(self.rank),
            // Only boards with wired links report any.
            has_wired_links: true,
            ..Found::default()
        }
    }

    fn looks_partitioned(&self) -> bool {
        self.nodes.iter().any(|node| node.address != self.address)
    }

    fn is_apu(&self, node: Option<&Node>) -> bool {
        if let Some(Node { has_cpu, architecture: Some(target), .. }) = node {
            return *has_cpu || APU_TARGETS.contains(&target.as_str());
        }
        let [own, mapped] =
            ["vram", "gtt"].map(|pool| self.get::<u64>(&format!("mem_info_{pool}_total")).ok());
        let has_memory_chips = self.get::<String>("mem_info_vram_vendor").is_ok();
        own.is_some_and(|own| own <= LARGEST_USUAL_CARVE_OUT && Some(own) < mapped)
            && !has_memory_chips
    }

    /// What is the whole card's, whichever partition asks.
    fn read_card(&mut self) -> Readings {
        let Some(card) = &self.bus else { return Readings::default() };
        if !card.folder.exists() {
            return Readings::missing(Cause::Lost);
        }
        let monitor = card.hwmon();
        let sensor = |name: &str, per_unit| monitor.at(name).scaled(per_unit);
        let ras = self.ras.read(&card.folder.at("ras"));
        Readings {
            serial: self.get("serial_number"),
            firmware: self.get("vbios_version"),
            numa_node: pci::numa_node(&card.folder),
            // MI300 has no edge sensor, only that of the junction.
            temperature_celsius: either(sensor("temp1_input", 1e3), || sensor("temp2_input", 1e3)),
            memory_temperature_celsius: sensor("temp3_input", 1e3),
            power_watts: either(sensor("power1_average", 1e6), || sensor("power1_input", 1e6)),
            power_limit_watts: sensor("power1_cap", 1e6),
            clock_mhz: sensor("freq1_input", 1e6),
            memory_clock_mhz: sensor("freq2_input", 1e6),
            pcie_replays: self.get("pcie_replay_count"),
            ..link::read(&card.folder).or(ras)
        }
    }

    fn read_memory(
        &self,
        node: Option<&Node>,
        found: &Found,
        users: &Reading<Vec<(u32, u64)>>,
    ) -> Readings {
        let heap = offered(node.and_then(|node| node.memory_bytes));
        if found.unit.is_some() {
            // The card's files count all partitions together.
            let sum = |users: Vec<(u32, u64)>| {
                users.iter().fold(0, |sum: u64, it| sum.saturating_add(it.1))
            };
            return Readings {
                memory_total_bytes: heap,
                memory_used_bytes: users.clone().map(sum),
                ..Readings::default()
            };
        }
        let pool = |name| {
            ["total", "used"].map(|what| self.get::<u64>(&format!("mem_info_{name}_{what}")))
        };
        let (own, mapped) = (pool("vram"), pool("gtt"));
        let computes_in_mapped = found.unified_memory && mapped[0].ok() > own[0].ok();
        let [total, used] = if computes_in_mapped { mapped } else { own };
        Readings {
            memory_total_bytes: either(total, || heap),
            memory_used_bytes: used,
            dedicated_memory_total_bytes: own[0],
            dedicated_memory_used_bytes: own[1],
            shared_memory_total_bytes: mapped[0],
            shared_memory_used_bytes: mapped[1],
            utilization_percent: self.get("gpu_busy_percent"),
            ..Readings::default()
        }
    }

    /// Compute goes through KFD, and graphics through the render node.
    fn read_processes(
        &self,
        round: u64,
        found: &Found,
        users: Reading<Vec<(u32, u64)>>,
    ) -> Reading<Vec<Process>> {
        let mut graphics = BTreeMap::<u32, u64>::new();
        let mut searched = Err(Cause::Unsupported);
        if found.unit.is_none() {
            let clients = self.shared.scanner.clients(round);
            searched = clients.known(self.address).map(drop);
            for (pid, client) in clients.of(self.address) {
                let host = client.host_bytes.filter(|_| found.unified_memory);
                let bytes = client.device_bytes.unwrap_or(0).saturating_add(host.unwrap_or(0));
                graphics
                    .entry(*pid)
                    .and_modify(|sum| *sum = sum.saturating_add(bytes))
                    .or_insert(bytes);
            }
        }
        let compute = either(users, || searched.map(|()| Vec::new()))?;
        let all = compute.into_iter().chain(graphics).filter(|(_, bytes)| *bytes > 0);
        Ok(processes(all.map(|(pid, bytes)| (pid, Some(bytes)))))
    }
}

impl Card for KernelCard {
    fn outline(&self) -> Vec<Found> {
        self.units()
            .into_iter()
            .map(|node| self.describe(node, self.looks_partitioned(), None))
            .collect()
    }

    fn identify(&mut self) -> Vec<Found> {
        let mode = self.get::<String>("current_compute_partition");
        let partitioned = self.looks_partitioned()
            || mode.is_ok_and(|mode| ["DPX", "TPX", "QPX", "CPX"].contains(&mode.as_str()));
        let unique_id =
            self.file("unique_id").ok().and_then(|file| file.hex()).filter(|&id| id != 0);
        let identify = |node: Option<&Node>| {
            let mut found = self.describe(node, partitioned, unique_id);
            found.name =
                names::product(self.bus.as_ref().map(|card| &card.folder), found.device_id);
            found.integrated = self.is_apu(node) && found.device_id != Some(MI300A);
            found.unified_memory = found.integrated || found.device_id == Some(MI300A);
            let render_node = node
                .and_then(|it| it.render_node)
                .or(self.bus.as_ref().and_then(|it| it.render_node));
            drm::check_access(&self.shared.root, render_node, &mut found);
            found
        };
        self.entries = self.units().into_iter().map(identify).collect();
        self.entries.clone()
    }

    fn wiring(&self) -> Wiring {
        let Shared { root, node_cards, .. } = &self.shared;
        self.nodes.first().map(|node| xgmi::wiring(root, node, node_cards)).unwrap_or_default()
    }

    fn read(&mut self, round: u64) -> Vec<Readings> {
        let root = &self.shared.root;
        let driver = root
            .at("sys/module/amdgpu/version")
            .line()
            .or_else(|| root.at("proc/sys/kernel/osrelease").line());
        let is_open = |found: &Found| found.state != State::Inaccessible;
        let card =
            if self.entries.iter().any(is_open) { self.read_card() } else { Readings::default() };
        let read = |(node, found): (Option<&Node>, &Found)| {
            let lasting = Readings {
                architecture: offered(node.and_then(|node| node.architecture.clone())),
                driver: offered(driver.clone()),
                ..Readings::default()
            };
            if !is_open(found) {
                return lasting.or(Readings::missing(Cause::Permission));
            }
            let users = self.shared.usage(round, node);
            let memory = self.read_memory(node, found, &users);
            let processes = self.read_processes(round, found, users);
            Readings { processes, ..memory }.or(lasting).or(card.clone())
        };
        self.units().into_iter().zip(&self.entries).map(read).collect()
    }
}
