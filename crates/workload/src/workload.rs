//! What every test and benchmark does: plan, run and judge.

use std::fmt;
use std::time::Duration;

use accelkit_compute::{Capabilities, Gemm, Target};
use accelkit_model::{Device, DeviceId, Measurement, Outcome, Params, Problem};
use serde_json::Value;

use crate::budget::MemoryBudget;
use crate::request::Command;
use crate::runner::encoded::Encoded;
use crate::runner::job_error::JobError;
use crate::runner::running::Running;
use crate::runner::stats::JobStats;
use crate::{Injection, Request};

pub(crate) trait Workload: Sync {
    /// Unique among those of its command.
    fn name(&self) -> &'static str;

    fn command(&self) -> Command;

    /// Lists one device's cases. It may be called more than once.
    fn plan(&self, planning: &Planning<'_>) -> Planned;

    /// Runs one case in its device's worker, and records what happens.
    fn run(&self, job: &Encoded, running: &mut Running<'_>) -> Result<(), JobError>;

    /// Called also while the case runs, and for one that could not run.
    fn judge(&self, evidence: &Evidence<'_>) -> Judged;

    /// Works out in the parent, once, what the workers of identical devices ask for. `go_on` says
    /// whether anyone still wants it.
    fn compute_shared(&self, recipe: &Encoded, _go_on: &(dyn Fn() -> bool + Sync)) -> Encoded {
        recipe.clone()
    }
}

impl fmt::Debug for dyn Workload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// What a workload knows when it lists its cases.
#[derive(Clone)]
pub(crate) struct Planning<'a> {
    pub request: &'a Request,
    pub device: &'a Device,
    pub target: &'a Target,
    pub capabilities: &'a Capabilities,
    pub budget: &'a MemoryBudget<'a>,
    /// In a burn: each case's share of the time, and the fault to cause on this device.
    pub duration: Option<Duration>,
    pub inject: Option<Injection>,
    /// In a benchmark: the size of an array in whole granules.
    pub array_bytes: usize,
    /// The other devices that started.
    pub others: Vec<(&'a Device, &'a Target)>,
}

#[derive(Debug, Default)]
pub(crate) struct Planned {
    pub cases: Vec<Case>,
    pub warnings: Vec<Problem>,
}

impl FromIterator<Case> for Planned {
    fn from_iter<I: IntoIterator<Item = Case>>(cases: I) -> Self {
        Self { cases: cases.into_iter().collect(), warnings: Vec::new() }
    }
}

/// One result of one device.
#[derive(Clone, Debug)]
pub(crate) struct Case {
    pub params: Params,
    pub job: Result<Encoded, Blocked>,
    pub gemm: Option<Gemm>,
    /// The device's memory that it will hold.
    pub planned_bytes: u64,
    /// The part of that which it needs in order to be prepared during another case, if it can be.
    pub ahead_bytes: Option<u64>,
    pub scale: Scale,
    pub peak: Option<Peak>,
    /// A second device that the worker must see.
    pub partner: Option<DeviceId>,
}

impl Case {
    pub(crate) fn new(params: &[(&str, Value)], job: Result<Encoded, Blocked>) -> Self {
        let params = params.iter().map(|(name, value)| ((*name).to_owned(), value.clone()));
        Self {
            params: params.collect(),
            job,
            gemm: None,
            planned_bytes: 0,
            ahead_bytes: None,
            scale: Scale::Time,
            peak: None,
            partner: None,
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Blocked {
    /// The device has no such thing, which is listed and changes no verdict.
    Unsupported(String),
    Untested(Problem),
}

/// How the time of a benchmark's operation becomes a figure.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Scale {
    /// Its operations, or its bytes.
    Flops(f64),
    Bytes(usize),
    Time,
}

/// What a card's maker says that it can reach.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Peak {
    pub value: f64,
    pub source: &'static str,
}

/// A case as the runner holds it.
#[derive(Clone, Debug)]
pub(crate) struct Task {
    pub workload: &'static dyn Workload,
    pub case: Case,
    /// Its share of a burn's time.
    pub duration: Option<Duration>,
    pub inject: Option<Injection>,
    /// It is prepared while the task before it loads the device.
    pub overlaps: bool,
    /// An identical GPU in the run has the same case.
    pub has_twins: bool,
    /// Its arrays are too large for a cache, so the maker's peak bounds its speed.
    pub exceeds_caches: bool,
    /// It is a part of a team test, and no job of its device's own worker.
    pub is_teamwork: bool,
    /// Nobody named its test, so it is only listed if it cannot apply.
    pub is_optional: bool,
}

impl Task {
    pub(crate) fn new(workload: &'static dyn Workload, case: Case) -> Self {
        Self {
            workload,
            case,
            duration: None,
            inject: None,
            overlaps: false,
            has_twins: false,
            exceeds_caches: false,
            is_teamwork: false,
            is_optional: false,
        }
    }

    pub(crate) fn is_runnable(&self) -> bool {
        self.case.job.is_ok()
    }

    /// Its product, if it runs that without pause.
    pub(crate) fn steady_gemm(&self) -> Option<Gemm> {
        self.case.gemm.filter(|_| !self.is_teamwork)
    }

    pub(crate) fn is_same_case(&self, other: &Self) -> bool {
        (self.workload.name(), &self.case.params) == (other.workload.name(), &other.case.params)
    }
}

pub(crate) struct Evidence<'a> {
    pub request: &'a Request,
    pub device: &'a Device,
    pub task: &'a Task,
    pub stats: &'a JobStats,
    /// The reason to give if the case has not reached its end.
    pub unfinished: &'a str,
}

pub(crate) struct Judged {
    pub outcome: Outcome,
    pub measurement: Option<Measurement>,
    pub warnings: Vec<Problem>,
}
