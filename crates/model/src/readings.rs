//! What can be known about a device. A value that is missing has a cause, and is never zero.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use strum::VariantArray;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Cause {
    Unsupported,
    Permission,
    Lost,
    Timeout,
    Error,
}

pub type Reading<T> = Result<T, Cause>;

/// A library's answer as a reading.
pub fn reading<T>(answer: Result<T, impl Into<Cause>>) -> Reading<T> {
    answer.map_err(Into::into)
}

/// A value that may simply not exist.
pub fn offered<T>(value: Option<T>) -> Reading<T> {
    value.ok_or(Cause::Unsupported)
}

/// The first reading that has a value, or else the more telling cause.
pub fn either<T>(first: Reading<T>, second: impl FnOnce() -> Reading<T>) -> Reading<T> {
    first.or_else(|cause| {
        second().map_err(|other| if cause == Cause::Unsupported { other } else { cause })
    })
}

macro_rules! readings {
    ($($(#[$doc:meta])* $name:ident: $type:ty,)*) => {
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        pub struct Readings {
            $($(#[$doc])* pub $name: Reading<$type>,)*
        }

        impl Readings {
            pub const NAMES: &[&str] = &[$(stringify!($name)),*];

            pub fn missing(cause: Cause) -> Self {
                Self { $($name: Err(cause),)* }
            }

            /// Takes from `other` what is missing here.
            pub fn or(self, other: Self) -> Self {
                Self { $($name: either(self.$name, || other.$name),)* }
            }

            pub fn any_missing_for(&self, cause: Cause) -> bool {
                [$(self.$name.as_ref().err()),*].contains(&Some(&cause))
            }

            /// For each of [`Self::NAMES`], why it is missing.
            pub fn causes(&self) -> Vec<Option<Cause>> {
                vec![$(self.$name.as_ref().err().copied()),*]
            }

            /// Each reading under the name of its field.
            pub fn entries(&self) -> Vec<(&'static str, Reading<Value>)> {
                vec![$((stringify!($name), self.$name.as_ref().map_err(|it| *it).and_then(plain))),*]
            }
        }
    };
}

readings! {
    serial: String,
    firmware: String,
    /// Such as `sm_90`, `gfx942` or `xe2-hpg`.
    architecture: String,
    driver: String,
    numa_node: u32,
    /// The memory that programs allocate from.
    memory_total_bytes: u64,
    memory_used_bytes: u64,
    /// Where a device has two kinds: its own (an APU's carve-out), and what it maps of the host's.
    dedicated_memory_total_bytes: u64,
    dedicated_memory_used_bytes: u64,
    shared_memory_total_bytes: u64,
    shared_memory_used_bytes: u64,
    utilization_percent: f64,
    temperature_celsius: f64,
    memory_temperature_celsius: f64,
    power_watts: f64,
    power_limit_watts: f64,
    clock_mhz: f64,
    memory_clock_mhz: f64,
    throttle_reasons: Vec<Throttle>,
    /// Since the driver was loaded.
    ecc_corrected_errors: u64,
    ecc_uncorrected_errors: u64,
    remapped_rows: u32,
    remap_pending: bool,
    remap_failed: bool,
    pcie_generation: u32,
    pcie_width: u32,
    pcie_max_generation: u32,
    pcie_max_width: u32,
    pcie_replays: u64,
    nvlinks_up: u32,
    nvlinks_total: u32,
    fabric: Fabric,
    /// Since the previous reading.
    events: Vec<Event>,
    processes: Vec<Process>,
    /// Uncorrectable errors in data that nothing has read yet.
    ecc_deferred_errors: u64,
    /// The parts of the chip that have had uncorrectable or deferred errors.
    ecc_blocks: Vec<String>,
    remapped_rows_uncorrectable: u32,
    retired_pages: u32,
    memory_health: MemoryHealth,
    sram_threshold_exceeded: bool,
    inforom_corrupt: bool,
    recovery_action: Recovery,
    /// NVLink, xGMI or Xe Link. One that sleeps to save power counts as up.
    peer_links_up: u32,
    peer_links_total: u32,
    /// Replays, recoveries and uncorrectable errors.
    peer_link_errors: u64,
    peer_link_crc_errors: u64,
    fabric_issues: Vec<FabricIssue>,
    /// How long the power brake has acted since the driver was loaded.
    power_brake_seconds: f64,
}

impl Default for Readings {
    fn default() -> Self {
        Self::missing(Cause::Unsupported)
    }
}

impl Readings {
    /// Keeps only the facts that cannot change, for a device that has stopped answering.
    pub fn lasting(&self, cause: Cause) -> Self {
        Self {
            serial: self.serial.clone(),
            firmware: self.firmware.clone(),
            architecture: self.architecture.clone(),
            driver: self.driver.clone(),
            numa_node: self.numa_node,
            ..Self::missing(cause)
        }
    }

    /// Drops what no working sensor says: drivers report success with all ones, and NaN.
    pub fn plausible(mut self) -> Self {
        for (value, least, most) in [
            (&mut self.utilization_percent, 0.0, 100.0),
            (&mut self.temperature_celsius, -200.0, 250.0),
            (&mut self.memory_temperature_celsius, -200.0, 250.0),
            (&mut self.power_watts, 0.0, 20e3),
            (&mut self.power_limit_watts, 1.0, 20e3),
            (&mut self.clock_mhz, 0.0, 50e3),
            (&mut self.memory_clock_mhz, 0.0, 50e3),
        ] {
            let rounded = |value: f64| (value * 1e3).round() / 1e3;
            *value =
                value.and_then(|it| offered((least..=most).contains(&it).then(|| rounded(it))));
        }
        for (count, least) in [
            (&mut self.memory_total_bytes, 1),
            (&mut self.memory_used_bytes, 0),
            (&mut self.ecc_corrected_errors, 0),
            (&mut self.ecc_uncorrected_errors, 0),
            (&mut self.ecc_deferred_errors, 0),
            (&mut self.peer_link_errors, 0),
            (&mut self.peer_link_crc_errors, 0),
        ] {
            *count = count.and_then(|it| offered((least..1 << 62).contains(&it).then_some(it)));
        }
        self
    }
}

/// As JSON, with whole numbers written whole.
fn plain(value: &impl Serialize) -> Reading<Value> {
    let value = serde_json::to_value(value).map_err(|_| Cause::Error)?;
    Ok(match value.as_f64().filter(|number| value.is_f64() && number.fract() == 0.0) {
        Some(whole) => (whole as i64).into(),
        None => value,
    })
}

/// Why the clocks are below their highest.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, VariantArray,
)]
#[serde(rename_all = "kebab-case")]
pub enum Throttle {
    Idle,
    /// An administrator or a program asked for lower clocks.
    ClockSetting,
    SyncBoost,
    PowerCap,
    CurrentLimit,
    Reliability,
    /// The driver or firmware is holding the temperature down.
    Thermal,
    /// The hardware's own protection has cut the clocks: for any cause, for heat, or for the supply.
    HardwareSlowdown,
    HardwareThermal,
    PowerBrake,
}

/// The reasons whose bits are set.
pub fn throttles(bits: u64, meanings: &[(u64, Throttle)]) -> Vec<Throttle> {
    let set = meanings.iter().filter(|(mask, _)| bits & mask != 0).map(|&(_, reason)| reason);
    set.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
}

/// Whether a GPU has joined its NVSwitch fabric.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Fabric {
    NotStarted,
    Starting,
    Ready,
    Failed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FabricIssue {
    BandwidthDegraded,
    RouteRecovery,
    RouteUnhealthy,
    AccessTimeoutRecovery,
    IncorrectConfiguration,
}

/// From best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum MemoryHealth {
    Ok,
    Degraded,
    Unrepairable,
}

/// What the driver wants done before the device is used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Recovery {
    None,
    Reset,
    Reboot,
    /// Traffic between GPUs must stop.
    DrainPeers,
    /// The service that shares memory between nodes must be recovered.
    RecoverImex,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Process {
    /// As the driver knows it, which in a container may be the host's number.
    pub pid: u32,
    pub memory_bytes: Option<u64>,
    /// Null unless the pid is known to mean the same process here.
    pub name: Option<String>,
    /// Why `memory_bytes` is null, if it is. Windows hides it on a card that it draws with.
    #[serde(default)]
    pub unavailable: BTreeMap<String, Cause>,
}

impl Process {
    /// One that holds under 1 MiB has only opened the device, as monitors do.
    pub fn is_working(&self) -> bool {
        self.memory_bytes.is_none_or(|bytes| bytes >= 1 << 20)
    }
}

/// One entry for each pid, in order, with the largest of its figures.
pub fn processes(found: impl IntoIterator<Item = (u32, Option<u64>)>) -> Vec<Process> {
    let mut largest = BTreeMap::new();
    for (pid, bytes) in found {
        largest.entry(pid).and_modify(|most| *most = bytes.max(*most)).or_insert(bytes);
    }
    let process = |(pid, memory_bytes): (u32, Option<u64>)| {
        let cause = memory_bytes.is_none().then(|| ("memory_bytes".to_owned(), Cause::Unsupported));
        Process { pid, memory_bytes, name: None, unavailable: cause.into_iter().collect() }
    };
    largest.into_iter().map(process).collect()
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, VariantArray,
)]
#[serde(rename_all = "kebab-case")]
pub enum EventKind {
    Xid,
    UncorrectedError,
    Reset,
    PageFault,
    Overheated,
    Detached,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    /// When it was collected, which is up to one reading after it happened.
    pub time: Timestamp,
    pub kind: EventKind,
    /// The number of an Xid.
    pub code: Option<u64>,
    pub message: String,
}

impl Event {
    /// A storm of events must not hold a reading up. The rest wait for the next.
    pub const MAX_AT_ONCE: usize = 64;

    pub fn now(kind: EventKind, message: impl Into<String>) -> Self {
        Self { time: Timestamp::now(), kind, code: None, message: message.into() }
    }
}
