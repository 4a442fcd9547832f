//! Turns a request into the cases of each device and suite.

use accelkit_compute::{Capabilities, GRANULE, Size};
use accelkit_device::{Inventory, SelectError, Settings, available_memory_bytes, cache_bytes};
use accelkit_model::{Amount, Code, Device, DeviceId, Problem, Run, Vendor, format_bytes};
use accelkit_os::this_host;

use super::scripted::{Order, SUITES, Script};
use crate::budget::MemoryBudget;
use crate::request::Command;
use crate::runner::placement::{Placement, capabilities_all};
use crate::workload::{Blocked, Case, Planning, Task};
use crate::{Request, workloads};

/// As STREAM's rules ask, each array is this many times the caches.
const TIMES_THE_CACHES: u64 = 4;
/// No GPU's cache is larger so far. The CPU's is assumed where the kernel does not tell it.
const GPU_CACHE: u64 = 256 << 20;
const CPU_CACHE: u64 = 64 << 20;
/// A runtime on the CPU transfers with `memcpy`, which bypasses the caches only for huge copies.
const LEAST_FOR_A_RUNTIME: u64 = 512 << 20;
/// Every precision allows this size.
const CAPABILITIES_SIZE: Size = Size::square(1024);

#[derive(Debug)]
pub(super) struct Plan {
    pub(super) request: Request,
    pub(super) batches: Vec<Batch>,
    pub(super) scripts: Vec<Script>,
    warnings: Vec<Problem>,
    problems: Vec<Problem>,
}

/// The tasks that one worker runs.
#[derive(Debug)]
pub(super) struct Batch {
    pub device: Device,
    pub placement: Placement,
    pub tasks: Vec<Task>,
}

/// The names of all suites, in the order in which they run.
pub fn suites() -> impl Iterator<Item = &'static str> {
    let native = workloads::of(Command::Bench).map(|workload| workload.name());
    native.chain(SUITES.iter().map(|suite| suite.name))
}

struct Surveyed<'a> {
    device: &'a Device,
    placement: Placement,
    capabilities: Result<Capabilities, Problem>,
}

impl Plan {
    /// Chooses the devices, and starts their runtimes to learn what each can do.
    pub fn new(
        request: Request,
        inventory: &Inventory,
        settings: &Settings,
    ) -> Result<Self, SelectError> {
        let mut request = request.settled();
        if let Some(unknown) =
            request.tests.iter().find(|name| suites().all(|known| known != *name))
        {
            let remedy = format!("Choose from {}.", suites().collect::<Vec<_>>().join(", "));
            let problem =
                Problem::new(Code::Usage, format!("there is no suite {unknown:?}"), remedy);
            return Err(SelectError::Request(problem));
        }
        let is_wanted = |name: &&str| match request.tests.as_slice() {
            [] => workloads::named(Command::Bench, name).is_some(),
            named => named.iter().any(|one| one == name),
        };
        request.tests = suites().filter(is_wanted).map(str::to_owned).collect();
        request.sizes.sort_unstable();

        let asked = inventory.select(&request.devices, |_| true)?;
        let mut surveyed = capabilities(&asked.devices, &request, inventory, settings)?;
        let lacks_runtime = |it: &Surveyed<'_>| {
            it.capabilities.as_ref().is_err_and(|problem| problem.code == Code::NoRuntime)
        };
        let chosen = inventory.select(&request.devices, |device| {
            !surveyed.iter().any(|it| it.device.id == device.id && lacks_runtime(it))
        })?;
        if chosen.devices != asked.devices {
            surveyed = capabilities(&chosen.devices, &request, inventory, settings)?;
        }

        let mut plan = Self {
            request,
            batches: Vec::new(),
            scripts: Vec::new(),
            warnings: chosen.notes.clone(),
            problems: chosen.left_out.clone(),
        };
        surveyed.iter().for_each(|one| plan.add(one, &surveyed, inventory, settings));
        Ok(plan)
    }

    fn add(
        &mut self,
        own: &Surveyed<'_>,
        all: &[Surveyed<'_>],
        inventory: &Inventory,
        settings: &Settings,
    ) {
        let (device, target) = (own.device, &own.placement.target);
        let capabilities = own
            .capabilities
            .clone()
            .unwrap_or_else(|_| target.guess_capabilities(CAPABILITIES_SIZE, true));
        let budget = MemoryBudget::of(
            device,
            (target, &capabilities),
            std::slice::from_ref(device),
            settings,
        );
        let (array_bytes, small) = array_bytes(device, &budget, self.request.memory, settings);
        let others = all.iter().filter(|it| it.device.id != device.id && it.capabilities.is_ok());
        let planning = Planning {
            request: &self.request,
            device,
            target,
            capabilities: &capabilities,
            budget: &budget,
            duration: None,
            inject: None,
            array_bytes,
            others: others.map(|other| (other.device, &other.placement.target)).collect(),
        };
        let native =
            self.request.tests.iter().filter_map(|name| workloads::named(Command::Bench, name));
        let has_arrays = native.clone().next().is_some();
        for workload in native {
            let cases = match &own.capabilities {
                Ok(_) => workload.plan(&planning).cases,
                Err(problem) => vec![Case::new(&[], Err(Blocked::Untested(problem.clone())))],
            };
            for group in cases.chunk_by(|a, b| a.partner == b.partner) {
                let partner = all.iter().find(|other| Some(other.device.id) == group[0].partner);
                let widened = |other: &Surveyed<'_>| {
                    own.placement.seeing(&[device, other.device], &inventory.devices)
                };
                let task = |case: &Case| Task {
                    exceeds_caches: small.is_none(),
                    ..Task::new(workload, case.clone())
                };
                self.batches.push(Batch {
                    device: device.clone(),
                    placement: partner.map_or_else(|| own.placement.clone(), widened),
                    tasks: group.iter().map(task).collect(),
                });
            }
        }
        for suite in
            SUITES.iter().filter(|suite| self.request.tests.iter().any(|name| name == suite.name))
        {
            let host = available_memory_bytes(&settings.root).unwrap_or(u64::MAX);
            let order = Order {
                devices: vec![device.id],
                quick: self.request.quick,
                seed: self.request.seed(),
                largest_bytes: self.request.memory.map(|amount| budget.for_arrays(amount)),
                room_bytes: budget.free_bytes().min(host) / 5 * 4,
            };
            let blocked = match &own.capabilities {
                Err(problem) => Some(Blocked::Untested(problem.clone())),
                Ok(_) => (device.id.vendor == Vendor::Opencl).then(|| {
                    Blocked::Unsupported(
                        "workers' tensors cannot be on an OpenCL device".to_owned(),
                    )
                }),
            };
            let takes_this = |script: &&mut Script| {
                suite.takes_all_devices
                    && script.suite == suite
                    && script.blocked.is_none()
                    && blocked.is_none()
            };
            match self.scripts.iter_mut().find(takes_this) {
                Some(script) => script.order.join(order),
                None => self.scripts.push(Script { suite, device: device.clone(), order, blocked }),
            }
        }
        let small = small.filter(|_| has_arrays);
        self.warnings
            .extend(small.into_iter().chain(busy(device)).filter(|_| own.capabilities.is_ok()));
    }

    pub(super) fn begin(&self) -> Run {
        let settings = self.request.settings(Command::Bench);
        let (warnings, problems) = (self.warnings.clone(), self.problems.clone());
        Run { warnings, problems, ..Run::begin("bench", this_host(), settings) }
    }
}

fn capabilities<'a>(
    devices: &'a [Device],
    request: &Request,
    inventory: &Inventory,
    settings: &Settings,
) -> Result<Vec<Surveyed<'a>>, SelectError> {
    let place = |device| Placement::of(device, request.threads, inventory, settings);
    let placements: Result<Vec<_>, _> = devices.iter().map(place).collect();
    let placements = placements.map_err(SelectError::Request)?;
    let questions =
        devices.iter().zip(&placements).map(|(device, it)| (device, it, CAPABILITIES_SIZE));
    let surveys = capabilities_all(&questions.collect::<Vec<_>>(), settings);
    let all = devices.iter().zip(placements).zip(surveys);
    Ok(all
        .map(|((device, placement), capabilities)| Surveyed {
            device,
            placement: placement.after(&capabilities),
            capabilities,
        })
        .collect())
}

/// The size of each array, and a warning if that leaves them in the caches.
fn array_bytes(
    device: &Device,
    budget: &MemoryBudget<'_>,
    asked: Option<Amount>,
    settings: &Settings,
) -> (usize, Option<Problem>) {
    let cache =
        if device.gpu { GPU_CACHE } else { cache_bytes(&settings.root).unwrap_or(CPU_CACHE) };
    let least = if device.id == DeviceId::CPU { 0 } else { LEAST_FOR_A_RUNTIME };
    let wanted = asked.unwrap_or(Amount::Bytes(cache.saturating_mul(TIMES_THE_CACHES).max(least)));
    let bytes = (budget.for_arrays(wanted) / GRANULE as u64).max(1) * GRANULE as u64;
    let warning = (bytes < cache).then(|| {
        let (id, size) = (device.id, format_bytes(bytes));
        let message = format!("the arrays on {id} have {size} each, so a cache may speed them up");
        Problem::new(Code::SmallArrays, message, "Free some memory, or pass a larger --memory.")
    });
    (bytes as usize, warning)
}

fn busy(device: &Device) -> Option<Problem> {
    let count = device.readings.processes.as_ref().map_or(0, Vec::len);
    (count > 0).then(|| {
        let who = if count == 1 {
            "another process".to_owned()
        } else {
            format!("{count} other processes")
        };
        let message = format!("{} is used by {who}, which may lower its figures", device.id);
        Problem::new(Code::DeviceBusy, message, "`accelkit ls` names them.")
    })
}
