//! The document `accelkit.profile/1`.

use accelkit_model::{Code, Problem, Verdict};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::timeline::Timeline;

pub const SCHEMA: &str = "accelkit.profile/1";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    Accelkit,
    Torch,
    Rocprof,
    Nsys,
}

/// What a kernel does, as far as its name tells. It is the same whoever made the device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    MatrixProduct,
    Attention,
    Copy,
    Collective,
    #[serde(other)]
    Other,
}

/// What a profile's time can be added up by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::EnumString, strum::VariantNames)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
pub enum Grouping {
    Kernel,
    Range,
    Operator,
    Kind,
    CpuOperator,
}

impl Grouping {
    pub const NAMES: &[&str] = <Self as strum::VariantNames>::VARIANTS;
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Profile {
    pub schema: String,
    /// A pass says that it is whole, and that what it recorded succeeded.
    pub verdict: Verdict,
    pub source: Source,
    /// The command, or the test.
    pub subject: Option<String>,
    pub exit_status: Option<u8>,
    pub host: Option<String>,
    pub started: Option<Timestamp>,
    pub seconds: Option<f64>,
    /// From the start of the first work on any device to the end of the last.
    pub window_seconds: Option<f64>,
    /// Of all kernels and copies, added up.
    pub device_seconds: f64,
    pub tracers: Vec<String>,
    pub failures: Vec<Problem>,
    pub problems: Vec<Problem>,
    pub warnings: Vec<Problem>,
    pub devices: Vec<ProfiledDevice>,
    pub kernels: Vec<Row>,
    /// Null if the source does not tell of copies.
    pub copies: Option<Vec<Row>>,
    /// These two share out the device time, by what launched it.
    pub ranges: Vec<Row>,
    pub operators: Vec<Row>,
    /// The host's time in each, without that in the operators that it called.
    pub cpu_operators: Vec<Row>,
    pub timeline: Option<Timeline>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ProfiledDevice {
    pub id: String,
    pub name: Option<String>,
    /// These two make up the window. Work that overlaps counts once.
    pub busy_seconds: Option<f64>,
    pub idle_seconds: Option<f64>,
    pub longest_idle_seconds: Option<f64>,
    pub peak_memory_bytes: Option<u64>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Row {
    pub name: String,
    pub device: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kind: Option<Kind>,
    pub calls: u64,
    pub total_seconds: f64,
    pub median_seconds: Option<f64>,
    pub deviation_seconds: Option<f64>,
    pub min_seconds: Option<f64>,
    pub max_seconds: Option<f64>,
    pub share_percent: f64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bytes: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bytes_per_second: Option<f64>,
    /// The seconds in each of some blocks of consecutive calls, with outliers counted as usual calls.
    #[serde(default)]
    pub blocks: Vec<f64>,
}

impl Profile {
    pub(super) fn empty(source: Source) -> Self {
        Self {
            schema: SCHEMA.to_owned(),
            verdict: Verdict::Inconclusive,
            source,
            subject: None,
            exit_status: None,
            host: None,
            started: None,
            seconds: None,
            window_seconds: None,
            device_seconds: 0.0,
            tracers: Vec::new(),
            failures: Vec::new(),
            problems: Vec::new(),
            warnings: Vec::new(),
            devices: Vec::new(),
            kernels: Vec::new(),
            copies: None,
            ranges: Vec::new(),
            operators: Vec::new(),
            cpu_operators: Vec::new(),
            timeline: None,
        }
    }

    /// The kernels and the copies.
    pub(crate) fn work(&self) -> impl Iterator<Item = &Row> + Clone {
        self.kernels.iter().chain(self.copies.iter().flatten())
    }

    pub fn is_empty(&self) -> bool {
        self.work().chain(&self.cpu_operators).next().is_none()
    }

    /// Ranks the rows, and sets the shares and the verdict. Call it last.
    pub fn conclude(&mut self) {
        let total =
            |rows: &mut dyn Iterator<Item = &Row>| rows.fold(0.0, |sum, it| sum + it.total_seconds);
        let (on_devices, on_host) =
            (total(&mut self.work()), total(&mut self.cpu_operators.iter()));
        let shared = [&mut self.kernels, &mut self.ranges, &mut self.operators].into_iter();
        let shared = shared.chain(&mut self.copies).map(|rows| (rows, on_devices));
        for (rows, whole) in shared.chain([(&mut self.cpu_operators, on_host)]) {
            rows.sort_by(|a, b| b.total_seconds.total_cmp(&a.total_seconds));
            for row in rows.iter_mut().filter(|_| whole > 0.0) {
                row.share_percent = 100.0 * row.total_seconds / whole;
            }
        }
        self.device_seconds = on_devices;
        if self.is_empty() {
            let remedy = match self.source {
                Source::Accelkit => {
                    "Check that the program uses a device, on this host. OpenCL needs a loader that \
                     has layers, such as ocl-icd 2.3."
                }
                _ => "Record it again, with the device's activities turned on.",
            };
            let message = "no kernel and no copy was recorded";
            self.problems.push(Problem::new(Code::EmptyProfile, message, remedy));
        }
        self.verdict = match (self.failures.len(), self.problems.len()) {
            (1.., _) => Verdict::Fail,
            (0, 1..) => Verdict::Inconclusive,
            (0, 0) => Verdict::Pass,
        };
    }
}
