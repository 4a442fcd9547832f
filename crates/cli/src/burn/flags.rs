//! The flags of `burn`, and how they become a request.

use std::path::PathBuf;
use std::time::Duration;

use accelkit_compute::{Precision, Size};
use accelkit_model::ranges::{celsius, count, percent, positive_count};
use accelkit_model::{Amount, Code, parse_duration};
use accelkit_workload::options::{
    DEFAULT_TOLERANCE_PERCENT, DEFAULT_WARMUP, Precisions, floor, injection, precisions,
    precisions_help, retention, threads,
};
use accelkit_workload::policy::{Policy, allowed_code, rule_code};
use accelkit_workload::{Injection, Request, ResultPaths};
use clap::{Args, ValueHint};

use crate::choice::Choice;

#[derive(Debug, Args)]
pub struct Flags {
    /// How long to run, such as 90, 5m or 1h30m, shared among the tests and precisions [default: 60s]
    #[arg(value_parser = parse_duration)]
    duration: Option<Duration>,

    #[command(flatten)]
    pub devices: Choice,

    /// Accept a node: doctor's checks, and every test and precision that applies, over most of the memory
    #[arg(long)]
    full: bool,

    /// Tests, with commas: gemm, memory, link, pulse or collective [default: gemm]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    tests: Vec<String>,

    /// N for square matrices, or MxNxK to multiply M×K by K×N [default: 8192 on a GPU; 2048 or
    /// 4096 on a CPU]
    #[arg(short, long, value_name = "N|MxNxK")]
    size: Option<Size>,

    /// Timed GEMMs for each precision, passes over the memory, copies on each path, and pulses of
    /// each period. With a duration too, the first reached ends the run
    #[arg(short, long, value_name = "N", value_parser = positive_count)]
    iters: Option<u64>,

    #[arg(short, long, value_name = "LIST", value_parser = precisions, help = precisions_help("fp32"))]
    precision: Vec<Precisions>,

    /// GEMMs to run and check before the timed ones
    #[arg(long, value_name = "N", default_value_t = DEFAULT_WARMUP, value_parser = count)]
    warmup: u64,

    /// The memory to cover on each device, such as 4GiB, or 90% of what is free [default for the
    /// memory test and --full: 90%, or a modest share of the host's]
    #[arg(long, value_name = "SIZE")]
    memory: Option<Amount>,

    /// How long the memory test leaves two of its patterns to lie before it checks them [default:
    /// 0; under --full a tenth of that test's time, and at most 60s]
    #[arg(long, value_name = "DURATION", value_parser = retention)]
    retention: Option<Duration>,

    /// Threads for the CPU [default: all that this process may use]
    #[arg(long, value_name = "N", value_parser = threads)]
    threads: Option<usize>,

    /// Makes the same inputs as an earlier run [default: random]
    #[arg(long, value_name = "N", value_parser = count)]
    seed: Option<u64>,

    /// Take the engine's first algorithm, without timing the others
    #[arg(long, visible_alias = "no-cudnn-bench", alias = "no\u{2011}cudnn\u{2011}bench")]
    no_autotune: bool,

    /// Fail if fewer GPUs than this can be used. A partitioned card counts once
    #[arg(long, value_name = "N", value_parser = count)]
    expect: Option<u64>,

    /// Fail a device that sustains less, such as 50, or fp32=50,bf16=600
    #[arg(long, value_name = "[PRECISION=]X", value_delimiter = ',', value_parser = floor)]
    min_tflops: Vec<(Option<Precision>, f64)>,

    /// Fail a GPU that is more than this many percent slower than the median of its peers
    #[arg(long, value_name = "PCT", default_value_t = DEFAULT_TOLERANCE_PERCENT, value_parser = percent)]
    tolerance: f64,

    /// Stop and fail a device that reaches this many degrees Celsius
    #[arg(long, value_name = "C", value_parser = celsius)]
    max_temp: Option<f64>,

    /// Fail a device that does nothing for this long [default: 20 GEMMs, and at least 30s]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    stall_timeout: Option<Duration>,

    /// A folder that all nodes of an srun or torchrun job see, where the collective test pairs them
    /// [default: that of --output]
    #[arg(long, value_name = "FOLDER", value_hint = ValueHint::DirPath)]
    rendezvous: Option<PathBuf>,

    /// Cause a fault, to test your alerting: bit-flip, wrong-value, nan, skipped-write, crash or
    /// hang. It strikes the first device unless one is named
    #[arg(long, value_name = "FAULT[@DEVICE]", value_parser = injection)]
    inject: Option<(Injection, Option<String>)>,

    /// Fail on every warning that is not allowed
    #[arg(long)]
    strict: bool,

    /// Fail on the warnings with these codes, such as pcie-degraded
    #[arg(long, value_name = "CODE", value_delimiter = ',', value_parser = rule_code)]
    fail_on: Vec<Code>,

    /// Only warn of the faults with these codes. Wrong results, crashes and hangs always fail
    #[arg(long, value_name = "CODE", value_delimiter = ',', value_parser = allowed_code)]
    allow: Vec<Code>,

    /// Stop every device at the first failure
    #[arg(long)]
    fail_fast: bool,

    /// Show a row for each test, every warning, and each device's identity and readings
    #[arg(long)]
    pub details: bool,

    /// Show no progress, and print only the last line
    #[arg(short, long, conflicts_with = "details")]
    pub quiet: bool,

    /// Print the result as JSON
    #[arg(long)]
    pub json: bool,

    /// Save the result as JSON, also while the run lasts. %h is the host, %j the job and %t
    /// the time
    #[arg(short, long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    output: Option<PathBuf>,

    /// Save the verdicts as JUnit XML, in the same way
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    junit: Option<PathBuf>,

    /// Save a page with the findings and charts, in the same way
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    html: Option<PathBuf>,
}

impl Flags {
    pub fn paths(&self) -> ResultPaths<'_> {
        let [json, junit, html] = [&self.output, &self.junit, &self.html].map(Option::as_deref);
        ResultPaths { json, junit, html }
    }

    /// `devices` is the list of `-d`, once a picker has answered.
    pub fn request(&self, devices: String) -> Request {
        Request {
            devices,
            duration: self.duration,
            iterations: self.iters,
            sizes: Vec::from_iter(self.size),
            quick: false,
            tests: self.tests.clone(),
            full: self.full,
            precisions: Precisions::joined(&self.precision),
            warmup: self.warmup,
            memory: self.memory,
            threads: self.threads,
            seed: self.seed,
            autotune: !self.no_autotune,
            stall_timeout: self.stall_timeout,
            inject: self.inject.clone(),
            expect: self.expect,
            floors: self.min_tflops.clone(),
            tolerance_percent: self.tolerance,
            max_celsius: self.max_temp,
            retention: self.retention,
            rendezvous: self.rendezvous.clone(),
            policy: Policy {
                strict: self.strict,
                fail_on: self.fail_on.clone(),
                allow: self.allow.clone(),
            },
            fail_fast: self.fail_fast,
        }
    }
}
