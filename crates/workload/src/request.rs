//! What a user asks of a burn or a benchmark.

use std::path::PathBuf;
use std::time::Duration;

use accelkit_compute::{Precision, Size, Target};
use accelkit_model::{Amount, Device, RunSettings, Shape};
use serde::{Deserialize, Serialize};

use crate::policy::Policy;
use crate::random::random_seed;
use crate::{Injection, Wanted};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Command {
    Burn,
    Bench,
}

#[derive(Clone, Debug, Default)]
pub struct Request {
    /// A comma list, as `-d` takes it.
    pub devices: String,
    /// An empty list stands for the default, here and below.
    pub tests: Vec<String>,
    /// A burn takes the first.
    pub sizes: Vec<Size>,
    /// `None` is every precision that each device has.
    pub precisions: Option<Vec<Wanted>>,
    pub memory: Option<Amount>,
    pub threads: Option<usize>,
    pub seed: Option<u64>,
    pub autotune: bool,
    /// Fewer sizes and shorter sampling, for a benchmark. The rest are for a burn.
    pub quick: bool,
    /// With neither of these, it lasts a minute.
    pub duration: Option<Duration>,
    pub iterations: Option<u64>,
    /// Adds `doctor`'s checks and every precision, and has products cover the memory that the memory test would.
    pub full: bool,
    pub warmup: u64,
    pub stall_timeout: Option<Duration>,
    /// With no device named, it strikes the first.
    pub inject: Option<(Injection, Option<String>)>,
    pub expect: Option<u64>,
    /// TFLOP/s for one precision, or else for every precision that has no floor of its own.
    pub floors: Vec<(Option<Precision>, f64)>,
    pub tolerance_percent: f64,
    pub max_celsius: Option<f64>,
    /// How long the memory test leaves a pattern to lie. Zero is not at all, even under `full`.
    pub retention: Option<Duration>,
    pub policy: Policy,
    /// The first failure stops every device.
    pub fail_fast: bool,
    /// A folder that all nodes of the job see, in place of that of the result file.
    pub rendezvous: Option<PathBuf>,
}

impl Request {
    /// With its seed decided, and no repeats.
    pub(crate) fn settled(self) -> Self {
        Self {
            seed: self.seed.or_else(|| Some(random_seed())),
            precisions: self.precisions.map(distinct),
            tests: distinct(self.tests.iter().map(|name| name.trim().to_lowercase()).collect()),
            sizes: distinct(self.sizes),
            ..self
        }
    }

    pub(crate) fn seed(&self) -> u64 {
        self.seed.unwrap_or(0)
    }

    /// A burn's. `None` is every precision that each device has.
    pub(crate) fn wanted(&self) -> Option<&[Wanted]> {
        let list = self.precisions.as_deref()?;
        Some(if list.is_empty() { &[Wanted::Named(Precision::Fp32)] } else { list })
    }

    /// Whether its user left the precision to us.
    pub(crate) fn is_plain(&self) -> bool {
        self.precisions.as_ref().is_some_and(Vec::is_empty)
    }

    pub(crate) fn floor(&self, precision: Precision) -> Option<f64> {
        let last = |of| self.floors.iter().rfind(|floor| floor.0 == of).map(|floor| floor.1);
        last(Some(precision)).or(last(None))
    }

    /// A burn's default is large enough for full speed, and small enough for many products a minute.
    pub(crate) fn size_on(&self, device: &Device, target: &Target) -> Size {
        self.sizes.first().copied().unwrap_or(Size::square(match target {
            _ if device.gpu => 8192,
            Target::Cpu { threads: 17.., .. } | Target::OnednnCpu { threads: 17.. } => 4096,
            _ => 2048,
        }))
    }

    pub(crate) fn settings(&self, command: Command) -> RunSettings {
        let names = |all: &[Wanted]| all.iter().map(Wanted::to_string).collect();
        let floor = |&(precision, floor): &(Option<Precision>, f64)| {
            (precision.map_or("all", Precision::name).to_owned(), floor)
        };
        let mut sides = self.sizes.iter().filter_map(|size| Some(size.square_side()? as u64));
        let (size, sizes, precisions) = match command {
            Command::Burn => (
                sides.next(),
                Vec::new(),
                self.wanted().map_or_else(|| vec!["all".to_owned()], names),
            ),
            Command::Bench => {
                (None, sides.collect(), self.precisions.as_deref().map(names).unwrap_or_default())
            }
        };
        RunSettings {
            duration_seconds: self.duration.map(|time| time.as_secs_f64()),
            iterations: self.iterations,
            tests: self.tests.clone(),
            full: self.full,
            quick: self.quick,
            size,
            sizes,
            shapes: self.sizes.iter().copied().map(shape).collect(),
            precisions,
            warmup: self.warmup,
            memory: self.memory.map(|amount| amount.to_string()),
            threads: self.threads.map(|threads| threads as u64),
            seed: self.seed(),
            autotune: self.autotune,
            stall_timeout_seconds: self.stall_timeout.map(|time| time.as_secs_f64()),
            inject: None,
            expect: self.expect,
            min_tflops: self.floors.iter().map(floor).collect(),
            tolerance_percent: self.tolerance_percent,
            max_temperature_celsius: self.max_celsius,
            retention_seconds: self.retention.map(|time| time.as_secs_f64()),
            strict: self.policy.strict,
            fail_on: self.policy.fail_on.clone(),
            allow: self.policy.allow.clone(),
            fail_fast: self.fail_fast,
        }
    }
}

pub(crate) fn shape(Size { m, n, k }: Size) -> Shape {
    Shape { m: m as u64, n: n as u64, k: k as u64 }
}

fn distinct<T: Clone + PartialEq>(all: Vec<T>) -> Vec<T> {
    (0..all.len()).filter(|&at| !all[..at].contains(&all[at])).map(|at| all[at].clone()).collect()
}
