//! What a user asks of a check, and what each level does unless told otherwise.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use accelkit_compute::Size;
use accelkit_model::{Amount, Code, DeviceId, Level, Problem};

use crate::options::{DEFAULT_TOLERANCE_PERCENT, DEFAULT_WARMUP, Precisions};
use crate::policy::Policy;
use crate::{Request, Wanted};

/// Slurm kills a `HealthCheckProgram` after a minute.
const PASSIVE_DEADLINE: Duration = Duration::from_secs(50);
/// Long enough for a hung device to be found by the stall timeout.
const SHORT_DEADLINE: Duration = Duration::from_secs(120);
const FULL_DURATION: Duration = Duration::from_secs(15 * 60);
/// What starting the runtimes and preparing the first test may take on top of a load's duration.
const SET_UP: Duration = Duration::from_secs(10 * 60);
const SHORT_TESTS: [&str; 3] = ["gemm", "memory", "link"];
const SHORT_SIZE: usize = 256;
const SHORT_MEMORY: Amount = Amount::Bytes(64 << 20);

#[derive(Clone, Debug)]
pub struct CheckRequest {
    pub level: Level,
    /// A comma list, as `-d` takes it. An empty one is every visible GPU.
    pub devices: String,
    pub began: Instant,
    pub deadline: Option<Duration>,
    /// These five change the level's load.
    pub duration: Option<Duration>,
    pub tests: Vec<String>,
    pub precisions: Vec<Precisions>,
    pub size: Option<Size>,
    pub memory: Option<Amount>,
    /// Where the load is saved while it lasts.
    pub drafts: Option<PathBuf>,
}

impl CheckRequest {
    pub fn validate(&self) -> Result<(), Problem> {
        let has_lists = !self.tests.is_empty() || !self.precisions.is_empty();
        let changes_load =
            has_lists || self.duration.is_some() || self.size.is_some() || self.memory.is_some();
        let (message, remedy) = if changes_load && self.level == Level::Passive {
            ("the passive level has no load to change", "Pass --level short or --level full.")
        } else if self.duration.is_some_and(|duration| duration >= self.time_limit()) {
            (
                "--duration leaves no time before --deadline",
                "Shorten the one, or put the other off.",
            )
        } else {
            return Ok(());
        };
        Err(Problem::new(Code::Usage, message, remedy))
    }

    pub fn time_limit(&self) -> Duration {
        self.deadline.unwrap_or_else(|| match self.level {
            Level::Passive => PASSIVE_DEADLINE,
            Level::Short => SHORT_DEADLINE + self.duration.unwrap_or_default(),
            Level::Full => SET_UP + self.duration.unwrap_or(FULL_DURATION),
        })
    }

    /// The burn of its level.
    pub(super) fn load(&self, devices: &[DeviceId]) -> Request {
        let asked = Request {
            devices: devices.iter().map(DeviceId::to_string).collect::<Vec<_>>().join(","),
            duration: self.duration,
            tests: self.tests.clone(),
            precisions: Precisions::joined(&self.precisions),
            sizes: Vec::from_iter(self.size),
            memory: self.memory,
            tolerance_percent: DEFAULT_TOLERANCE_PERCENT,
            ..Request::default()
        };
        if self.level == Level::Full {
            let duration = self.duration.or(Some(FULL_DURATION.min(self.time_limit() * 2 / 3)));
            return Request {
                full: true,
                duration,
                warmup: DEFAULT_WARMUP,
                autotune: true,
                ..asked
            };
        }
        let applies = |test: &&str| *test != "link" || !devices.contains(&DeviceId::CPU);
        let usual_tests = || SHORT_TESTS.into_iter().filter(applies).map(str::to_owned).collect();
        Request {
            // One cold copy says nothing of a link's speed.
            policy: Policy { allow: vec![Code::SlowLink], ..Policy::default() },
            iterations: self.duration.is_none().then_some(1),
            tests: if self.tests.is_empty() { usual_tests() } else { self.tests.clone() },
            precisions: if asked.is_plain() {
                Some(vec![Wanted::Fastest])
            } else {
                asked.precisions.clone()
            },
            sizes: vec![self.size.unwrap_or(Size::square(SHORT_SIZE))],
            memory: self.memory.or(Some(SHORT_MEMORY)),
            ..asked
        }
    }
}
