//! The flags of `check`, and how they become a request.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use accelkit_compute::Size;
use accelkit_model::{Amount, Level, parse_duration};
use accelkit_workload::check::CheckRequest;
use accelkit_workload::options::{Precisions, precisions, precisions_help};
use clap::{Args, ValueEnum, ValueHint};

pub const EXIT_STATUS: &str = "\
Exit status:                                            With --nagios:
  0  Pass                                                 0, or 1 with a warning
  1  Fail: the node is faulty, or not as specified        2
  2  The request or the specification is wrong            3
  3  Inconclusive: something could not be checked         3";

const LOAD: &str = "Changing the load";

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Named {
    /// Read the node, and open no compute context. This is safe beside running jobs
    Passive,
    /// Add a proved GEMM, a sample of memory and copies on each free GPU, for a prolog or an epilog
    Short,
    /// Add the acceptance suite, as `burn --full` runs it
    Full,
}

#[derive(Debug, Args)]
pub struct Flags {
    /// How much to check
    #[arg(short, long, ignore_case = true, default_value = "passive")]
    level: Named,

    /// Hold the node against this specification, and apply its overrides
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub spec: Option<PathBuf>,

    /// Print this node's specification, with floors for speed from any result files or folders
    #[arg(long, value_name = "RESULTS", num_args = 0.., value_hint = ValueHint::AnyPath,
        conflicts_with_all = ["level", "spec", "devices", "json", "junit", "prometheus", "ocp", "nagios"])]
    pub learn: Option<Vec<PathBuf>>,

    /// Devices, as `burn` takes them [default: every visible GPU]
    #[arg(short, long, value_name = "LIST")]
    devices: Vec<String>,

    /// End within this time, whatever hangs [default: 50s; 2m for short; for full, 10m after its duration]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    deadline: Option<Duration>,

    /// Print the result as JSON
    #[arg(long)]
    pub json: bool,

    /// Save the result as JSON, or with --learn the specification. %h is the host, %j the job and %t the time
    #[arg(short, long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub output: Option<PathBuf>,

    /// Save the verdicts as JUnit XML
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub junit: Option<PathBuf>,

    /// Save metrics for node_exporter's text-file collector
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub prometheus: Option<PathBuf>,

    /// Save the Open Compute Project's test and validation stream
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub ocp: Option<PathBuf>,

    /// Exit as a Nagios plugin does
    #[arg(long)]
    pub nagios: bool,

    /// How long it lasts [default: one pass for short; for full 15m, or two thirds of --deadline]
    #[arg(long, value_parser = parse_duration, help_heading = LOAD)]
    duration: Option<Duration>,

    /// Tests, as `burn` takes them
    #[arg(long, value_name = "LIST", value_delimiter = ',', help_heading = LOAD)]
    tests: Vec<String>,

    #[arg(short, long, value_name = "LIST", value_parser = precisions, help_heading = LOAD,
        help = precisions_help("fastest for short, all for full"))]
    precision: Vec<Precisions>,

    /// The size of the GEMMs, as `burn` takes it
    #[arg(short, long, value_name = "N|MxNxK", help_heading = LOAD)]
    size: Option<Size>,

    /// The memory to cover on each device, such as 4GiB or 90%
    #[arg(long, value_name = "SIZE", help_heading = LOAD)]
    memory: Option<Amount>,
}

impl Flags {
    pub fn request(&self) -> CheckRequest {
        CheckRequest {
            level: [Level::Passive, Level::Short, Level::Full][self.level as usize],
            devices: self.devices.join(","),
            began: Instant::now(),
            deadline: self.deadline,
            duration: self.duration,
            tests: self.tests.clone(),
            precisions: self.precision.clone(),
            size: self.size,
            memory: self.memory,
            drafts: None,
        }
    }
}
