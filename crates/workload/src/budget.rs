//! Counts every buffer against free memory before any is allocated.

use accelkit_compute::{Capabilities, GRANULE, LARGEST_SWEEP, Target};
use accelkit_device::{Settings, available_memory_bytes};
use accelkit_model::{Amount, Code, Device, DeviceId, Problem, Readings, format_bytes};

/// Left for a worker itself, and for a runtime with its compiler.
const WORKER_RESERVE: u64 = 24 << 20;
const RUNTIME_RESERVE: u64 = 256 << 20;
/// This share of the host's free memory is never planned: page tables and the rest of the machine
/// need some, and running out kills a worker, which would look like a fault.
const HOST_RESERVE_DIVISOR: u64 = 32;

/// Unless told otherwise, the memory test takes this much of what is free. The host's memory is the
/// rest of the machine's too, and pressing on it has frozen machines.
const OWN_PERCENT: f64 = 90.0;
const SHARED_PERCENT: f64 = 25.0;
const MAX_FOR_A_CPU: u64 = 2 << 30;
const WHERE_FREE_IS_UNKNOWN: u64 = 256 << 20;

/// The memory that one device's worker may use.
pub(crate) struct MemoryBudget<'a> {
    pub device: &'a Device,
    pub target: &'a Target,
    pub capabilities: &'a Capabilities,
    pub free: Option<u64>,
    /// How many of the chosen devices draw on the same memory.
    sharers: u64,
}

impl<'a> MemoryBudget<'a> {
    pub(crate) fn of(
        device: &'a Device,
        (target, capabilities): (&'a Target, &'a Capabilities),
        chosen: &[Device],
        settings: &Settings,
    ) -> Self {
        let is_cpu = device.id == DeviceId::CPU;
        let Readings { memory_total_bytes, memory_used_bytes, .. } = device.readings;
        let total =
            memory_total_bytes.ok().or(device.opencl.as_ref().and_then(|it| it.memory_bytes));
        let own =
            total.filter(|_| !is_cpu).map(|it| it.saturating_sub(memory_used_bytes.unwrap_or(0)));
        // In unified memory, a runtime counts the host's page cache as taken.
        let own =
            capabilities.free_bytes.filter(|_| !device.unified_memory || own.is_some()).or(own);
        let sharers = chosen.iter().filter(|other| other.unified_memory).count() as u64;
        let sharers = if device.unified_memory { sharers } else { 1 };
        let host = available_memory_bytes(&settings.root).filter(|_| device.unified_memory);
        let host = host.map(|bytes| (bytes - bytes / HOST_RESERVE_DIVISOR) / sharers);
        let reserve = if is_cpu { WORKER_RESERVE } else { RUNTIME_RESERVE };
        let reserve = |bytes: u64| bytes - reserve.min(bytes / 2);
        Self {
            device,
            target,
            capabilities,
            free: own.into_iter().chain(host).min().map(reserve),
            sharers,
        }
    }

    pub(crate) fn free_bytes(&self) -> u64 {
        self.free.unwrap_or(WHERE_FREE_IS_UNKNOWN)
    }

    /// What the memory test covers by default.
    pub(crate) fn most(&self) -> Amount {
        let percent = if self.device.unified_memory { SHARED_PERCENT } else { OWN_PERCENT };
        let bytes =
            self.free.map_or(WHERE_FREE_IS_UNKNOWN, |free| Amount::Percent(percent).of(free));
        Amount::Bytes(if self.device.gpu { bytes } else { bytes.min(MAX_FOR_A_CPU) })
    }

    /// The bytes that the memory test covers, and those of each allocation.
    pub(crate) fn for_patterns(&self, asked: Option<Amount>) -> (u64, u64) {
        let asked = asked.filter(|it| self.free.is_some() || matches!(it, Amount::Bytes(_)));
        let whole = |bytes: u64| (bytes / GRANULE as u64).max(1) * GRANULE as u64;
        let slab = self.capabilities.largest_buffer_bytes.min(LARGEST_SWEEP as u64);
        (whole(self.asked_bytes(asked.or(Some(self.most())))), whole(slab))
    }

    /// The most of `wanted` that leaves room for three such arrays and a copy on the host.
    pub(crate) fn for_arrays(&self, wanted: Amount) -> u64 {
        let most = self.free.map_or(WHERE_FREE_IS_UNKNOWN, |free| free / 4);
        self.asked_bytes(Some(wanted)).min(most).min(self.capabilities.largest_buffer_bytes)
    }

    /// A warning if the memory test will cover less than its user would think.
    pub(crate) fn doubt(&self, asked: Option<Amount>) -> Option<Problem> {
        let (id, covered) = (self.device.id, format_bytes(self.for_patterns(asked).0));
        let total =
            self.device.readings.memory_total_bytes.ok().filter(|_| !self.device.unified_memory);
        let (why, remedy) = match (asked, self.free) {
            (Some(Amount::Bytes(_)), _) => return None,
            (_, None) => ("is unknown", "Pass --memory with a size, such as 4GiB."),
            (_, Some(free)) if free < total? / 2 => {
                ("is under half of the whole", "Stop what else uses the device.")
            }
            _ => return None,
        };
        let message = format!("the free memory of {id} {why}, so the memory test covers {covered}");
        Some(Problem::new(Code::LittleMemory, message, remedy))
    }

    /// What two cases may hold while one is prepared beside the other. A share of the host's memory
    /// is never filled.
    pub(crate) fn for_two_cases(&self) -> u64 {
        self.free.unwrap_or(0) / if self.device.unified_memory { 2 } else { 1 }
    }

    pub(crate) fn check_asked(&self, asked: Option<Amount>) -> Result<(), Problem> {
        let (asked, free) = (self.asked_bytes(asked), self.free.unwrap_or(u64::MAX));
        if asked <= free {
            return Ok(());
        }
        let (id, need) = (self.device.id, format_bytes(asked));
        let message = format!("--memory needs {need} on {id}, and {}", self.free_text());
        let remedy = format!("Pass --memory {}M or less, or a share such as 90%.", free >> 20);
        Err(Problem::new(Code::DoesNotFit, message, remedy))
    }

    /// Patterns that held in the host's memory would say nothing of the card's.
    pub(crate) fn check_resident(&self) -> Result<(), Problem> {
        if !self.capabilities.may_be_paged || self.device.unified_memory {
            return Ok(());
        }
        let id = self.device.id;
        let message = format!(
            "Windows may page the memory of {id} to the host, and DXGI gives no budget for it"
        );
        let remedy =
            "Test it on Linux, or put an NVIDIA card in WDDM or TCC mode with `nvidia-smi -dm`.";
        Err(Problem::new(Code::MayBePaged, message, remedy))
    }

    pub(crate) fn free_text(&self) -> String {
        let free = format_bytes(self.free.unwrap_or(u64::MAX));
        match self.sharers {
            1 => format!("{free} is free"),
            sharers => format!("{free} is free for each of {sharers} devices"),
        }
    }

    pub(crate) fn asked_bytes(&self, asked: Option<Amount>) -> u64 {
        asked.map_or(0, |amount| amount.of(self.free.unwrap_or(0)))
    }
}
