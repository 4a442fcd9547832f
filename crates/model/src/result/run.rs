//! A run and its results.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    Action, Activity, Code, Collectives, Device, DeviceId, EngineFault, Fault, History, Judgement,
    Links, Load, Measurement, Network, Owner, Params, PciAddress, Problem, Pulses, Verdict,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub schema: String,
    pub kind: String,
    pub host: String,
    /// Slurm's.
    pub job: Option<String>,
    pub verdict: Verdict,
    pub run_id: String,
    pub started: Timestamp,
    /// Null in the file of a run that is still going, or that died.
    pub finished: Option<Timestamp>,
    /// The name of the signal that ended the run early.
    pub interrupted_by: Option<String>,
    /// How long it stood still, as after Ctrl-Z. No time or speed in the file includes that.
    #[serde(default)]
    pub suspended_seconds: f64,
    pub versions: Versions,
    #[serde(default)]
    pub libraries: BTreeSet<LibraryRecord>,
    pub settings: RunSettings,
    pub results: Vec<Outcome>,
    pub measurements: Vec<Measurement>,
    pub readings: Vec<History>,
    #[serde(default)]
    pub activity: Vec<Activity>,
    /// What fails the machine, and no one device.
    pub failures: Vec<Problem>,
    /// Devices that were asked for but could not be reached. With any of these there is no pass.
    pub problems: Vec<Problem>,
    pub warnings: Vec<Problem>,
    /// Advice, with nothing wrong.
    #[serde(default)]
    pub notes: Vec<Problem>,
    #[serde(default)]
    pub collectives: Vec<Collectives>,
    /// Null unless this node met others of its job.
    #[serde(default)]
    pub network: Option<Network>,
    pub skipped: Vec<Skipped>,
    #[serde(default)]
    pub unapplied: Vec<Unapplied>,
    /// These two are null unless their tests ran.
    #[serde(default)]
    pub links: Option<Links>,
    #[serde(default)]
    pub pulses: Option<Pulses>,
}

/// Where a run takes place.
#[derive(Clone, Debug)]
pub struct Host {
    pub name: String,
    /// Slurm's.
    pub job: Option<String>,
    pub kernel: String,
}

impl Run {
    /// The results of each device of a burn, which stand together.
    pub fn by_device(&self) -> impl Iterator<Item = &[Outcome]> {
        self.results.chunk_by(|a, b| a.device.id == b.device.id)
    }

    /// A run that starts now and has shown nothing yet.
    pub fn begin(kind: &str, host: Host, settings: RunSettings) -> Self {
        Self {
            schema: RUN_SCHEMA.to_owned(),
            kind: kind.to_owned(),
            host: host.name,
            job: host.job,
            verdict: Verdict::Inconclusive,
            run_id: uuid::Uuid::new_v4().to_string(),
            started: now(),
            finished: None,
            interrupted_by: None,
            suspended_seconds: 0.0,
            versions: Versions {
                accelkit: env!("CARGO_PKG_VERSION").to_owned(),
                kernel: host.kernel,
            },
            libraries: BTreeSet::new(),
            settings,
            results: Vec::new(),
            measurements: Vec::new(),
            readings: Vec::new(),
            activity: Vec::new(),
            failures: Vec::new(),
            problems: Vec::new(),
            warnings: Vec::new(),
            notes: Vec::new(),
            collectives: Vec::new(),
            network: None,
            skipped: Vec::new(),
            unapplied: Vec::new(),
            links: None,
            pulses: None,
        }
    }

    /// Marks the run as ended and judges it.
    pub fn finish(&mut self) {
        self.finished = Some(now());
        self.judge();
    }

    /// Sets the verdict from the results. Only a whole run that tested something can pass.
    pub fn judge(&mut self) {
        let whole =
            self.finished.is_some() && self.interrupted_by.is_none() && self.problems.is_empty();
        let failed = self.failures.iter().map(|_| Verdict::Fail);
        let worst = self.results.iter().map(|result| result.verdict).chain(failed).max();
        let best_possible = if whole { Verdict::Pass } else { Verdict::Inconclusive };
        self.verdict = worst.unwrap_or(Verdict::Inconclusive).max(best_possible);
    }
}

pub(crate) fn now() -> Timestamp {
    let now = Timestamp::now();
    Timestamp::from_second(now.as_second()).unwrap_or(now)
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Versions {
    pub accelkit: String,
    pub kernel: String,
}

/// A vendor's library that a probe or a worker had loaded.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct LibraryRecord {
    /// Such as `libcublas`.
    pub name: String,
    /// With links followed.
    pub path: String,
    /// Its own account, or else that of its file's name.
    pub version: Option<String>,
}

/// What was asked for. Null stands for a default that depends on the device.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RunSettings {
    pub duration_seconds: Option<f64>,
    pub iterations: Option<u64>,
    pub tests: Vec<String>,
    pub full: bool,
    /// These two are `bench`'s.
    pub quick: bool,
    pub sizes: Vec<u64>,
    pub size: Option<u64>,
    /// Every size that was asked for. The two fields above hold only square ones.
    #[serde(default)]
    pub shapes: Vec<Shape>,
    pub precisions: Vec<String>,
    pub warmup: u64,
    pub memory: Option<String>,
    pub threads: Option<u64>,
    pub seed: u64,
    pub autotune: bool,
    pub stall_timeout_seconds: Option<f64>,
    /// A fault that was caused on purpose, such as `bit-flip@cpu`.
    pub inject: Option<String>,
    pub expect: Option<u64>,
    /// By precision, or under `all`.
    pub min_tflops: BTreeMap<String, f64>,
    pub tolerance_percent: f64,
    pub max_temperature_celsius: Option<f64>,
    pub retention_seconds: Option<f64>,
    #[serde(default)]
    pub strict: bool,
    #[serde(default)]
    pub fail_on: Vec<Code>,
    #[serde(default)]
    pub allow: Vec<Code>,
    #[serde(default)]
    pub fail_fast: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DeviceRecord {
    pub id: DeviceId,
    pub name: String,
    pub uuid: Option<String>,
    pub pci: Option<PciAddress>,
    pub ordinal: Option<u32>,
    pub torch_device: Option<String>,
    pub serial: Option<String>,
    pub firmware: Option<String>,
    pub driver: Option<String>,
    pub memory_total_bytes: Option<u64>,
    pub architecture: Option<String>,
    pub power_limit_watts: Option<f64>,
}

impl From<&Device> for DeviceRecord {
    fn from(device: &Device) -> Self {
        Self {
            id: device.id,
            name: device.name.clone(),
            uuid: device.uuid.clone(),
            pci: device.pci,
            ordinal: device.ordinal,
            torch_device: device.torch_device.clone(),
            serial: device.readings.serial.clone().ok(),
            firmware: device.readings.firmware.clone().ok(),
            driver: device.readings.driver.clone().ok(),
            memory_total_bytes: device.readings.memory_total_bytes.ok(),
            architecture: device.readings.architecture.clone().ok(),
            power_limit_watts: device.readings.power_limit_watts.ok(),
        }
    }
}

/// Of a product, in which A is `m` × `k` and B is `k` × `n`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shape {
    pub m: u64,
    pub n: u64,
    pub k: u64,
}

/// The result of one test at one precision, or of one benchmark, on one device.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    pub device: DeviceRecord,
    pub verdict: Verdict,
    pub reason: String,
    pub remedy: Option<String>,
    /// The rule behind the verdict, whose fault that is, and what to do next. Null for a pass.
    pub code: Option<Code>,
    pub owner: Option<Owner>,
    pub action: Option<Action>,
    /// The same six as the test itself left them. Null unless a fault of health has changed them.
    pub checks: Option<Judgement>,
    pub test: String,
    pub engine: Option<String>,
    pub algorithm: Option<String>,
    pub matrix_units: Option<bool>,
    /// The engine is our own, and has not run on this kind of hardware before this release.
    pub untried: Option<bool>,
    /// Why each engine that would have been preferred was not taken.
    #[serde(default)]
    pub passed_over: Vec<String>,
    /// These count against no device.
    #[serde(default)]
    pub engine_faults: Vec<EngineFault>,
    /// How the runtime in the worker named its device, which had to agree with `device`.
    pub runtime_identity: Option<String>,
    /// Null until every set of inputs has been proved.
    pub proof: Option<String>,
    /// These three are null for the memory test, and `size` for a product that is not square.
    pub precision: Option<String>,
    pub size: Option<u64>,
    pub shape: Option<Shape>,
    /// Those of its measurement.
    pub params: Params,
    /// Timed products, or passes over the memory, that were finished, that were checked, and that were wrong.
    pub iterations: u64,
    pub checked: u64,
    pub wrong: u64,
    /// What making and proving the inputs took, apart from their products.
    pub setup_host_seconds: Option<f64>,
    /// The part of that in which the device allocated and filled its buffers.
    pub allocation_seconds: Option<f64>,
    /// The wall time of the timed loop, checks included.
    pub seconds: f64,
    /// These two come from the dense products alone.
    pub product_milliseconds: Option<f64>,
    pub tflops: Option<f64>,
    /// The lower of `tflops` and the same over the second half of the time.
    pub sustained_tflops: Option<f64>,
    /// The share of `seconds` in which no product was being computed.
    pub check_percent: Option<f64>,
    pub load: Option<Load>,
    pub memory_planned_bytes: u64,
    /// The memory that held checked inputs and outputs.
    pub memory_covered_bytes: u64,
    pub dense_digests: Vec<String>,
    /// Null but for the memory test.
    pub memory: Option<MemoryFindings>,
    /// The fault that `--inject` caused on this device.
    pub injected: Option<String>,
    /// The first few. `wrong` has the whole count.
    pub faults: Vec<Fault>,
}

impl Outcome {
    /// Makes it inconclusive for this reason, unless it has failed.
    pub fn doubt(&mut self, Problem { code, message, remedy, owner, action }: Problem) {
        if self.verdict != Verdict::Fail {
            (self.verdict, self.reason) = (Verdict::Inconclusive, message);
            self.remedy = Some(remedy).filter(|remedy| !remedy.is_empty());
            (self.code, self.owner, self.action) = (Some(code), owner, action);
        }
    }

    /// What tells it from its device's other results: the precision, or else the test.
    pub fn label(&self) -> &str {
        self.precision.as_deref().unwrap_or(&self.test)
    }

    /// As `--size` takes it.
    pub fn size_text(&self) -> Option<String> {
        let oblong = || self.shape.map(|Shape { m, n, k }| format!("{m}x{n}x{k}"));
        self.size.map(|side| side.to_string()).or_else(oblong)
    }
}

/// Addresses are in bytes from the start of the memory under test.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct MemoryFindings {
    /// Of all the device's memory.
    pub coverage_percent: Option<f64>,
    /// Written and read.
    pub gigabytes_per_second: Option<f64>,
    /// How long every bit held each of its values before it was checked. Null if it was not held.
    pub retention_seconds: Option<f64>,
    /// A word counts each time that it is read wrong.
    pub wrong_words: u64,
    /// Those of them from which the fields below come.
    pub located_words: u64,
    /// The first few.
    pub addresses: Vec<u64>,
    pub lowest_address: Option<u64>,
    pub highest_address: Option<u64>,
    pub bad_bits: Vec<BadBit>,
}

/// How often one of a word's 64 bits was wrong, each way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BadBit {
    pub bit: u32,
    pub read_as_0: u64,
    pub read_as_1: u64,
}

/// Something that a device does not have, and that was not asked for by name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Skipped {
    pub device: DeviceId,
    pub test: String,
    pub precision: Option<String>,
    pub params: Params,
    pub reason: String,
}

/// A rule that could not be applied to a device.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Unapplied {
    pub device: DeviceId,
    pub code: Code,
    pub reason: String,
}

pub const RUN_SCHEMA: &str = "accelkit.run/1";
