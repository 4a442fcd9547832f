//! The facts that a worker reports about one job.

use accelkit_compute::{Engine, Offer, Rounding};
use accelkit_model::{
    Code, Device, EngineFault, Fault, FaultKind, LibraryRecord, MemoryFindings, Outcome, Problem,
    Verdict,
};
use serde::{Deserialize, Serialize};

use super::encoded::Encoded;
use crate::series::Series;

/// The facts about one job on one device.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct JobStats {
    /// The engine that is tried first, and the one that was chosen.
    pub offer: Option<Offer>,
    pub engine: Option<Engine>,
    /// What engines that may be at fault themselves got wrong, before another was asked.
    pub engine_faults: Vec<EngineFault>,
    pub libraries: Vec<LibraryRecord>,
    /// The device's time in all of this job's work: tuning, proof, warm-up and load.
    pub busy_seconds: f64,
    /// Every set was proved, and the checks found the bit that was flipped to try them.
    pub proved: bool,
    /// The time that set-up and proof took, less that of their products.
    pub setup_host_seconds: Option<f64>,
    /// The part of that in which the device allocated and filled its buffers.
    pub allocation_seconds: Option<f64>,
    pub dense_digests: Vec<u64>,
    pub covered_bytes: u64,
    /// The timed loop was reached.
    pub timed: bool,
    /// These two count timed products, or passes over the memory.
    pub checked: u64,
    pub wrong: u64,
    pub wrong_in_warmup: u64,
    pub loop_seconds: f64,
    pub product_seconds: f64,
    pub dense_seconds: Series,
    pub slowest_seconds: Option<f64>,
    /// These two are the memory test's.
    pub memory: MemoryFindings,
    pub seconds_per_byte: Series,
    /// These four are the benchmarks'. A sample is the time of one operation, in seconds.
    pub samples: Vec<f64>,
    pub microbench: Option<String>,
    pub route: Option<String>,
    pub unsupported: Option<String>,
    /// What only its own workload can read.
    pub details: Option<Encoded>,
    pub faults: Vec<Fault>,
    /// Why something that was asked for could not be tested.
    pub problem: Option<Problem>,
    pub warning: Option<Problem>,
    /// The timed loop reached its limit.
    pub completed: bool,
    /// Nothing more will be added.
    pub closed: bool,
}

impl JobStats {
    pub(crate) fn is_untried(&self) -> bool {
        let offered = self.offer.as_ref().is_some_and(|offer| offer.untried);
        self.engine.as_ref().map_or(offered, |engine| engine.untried)
    }

    pub(crate) fn is_library(&self) -> bool {
        let offered = self.offer.as_ref().is_some_and(|offer| offer.library);
        self.engine.as_ref().map_or(offered, |engine| engine.library)
    }

    /// A result with the facts that every test has.
    pub(crate) fn outcome(
        &self,
        device: &Device,
        test: impl ToString,
        verdict: Verdict,
        reason: String,
    ) -> Outcome {
        let (code, owner, action) = match verdict {
            Verdict::Pass => (None, None, None),
            Verdict::Inconclusive => {
                let unfinished = Problem::new(Code::Unfinished, "", "");
                let problem = self.problem.as_ref().unwrap_or(&unfinished);
                (Some(problem.code), problem.owner, problem.action)
            }
            Verdict::Fail => {
                // A wrong value is counted before it is explained.
                let is_memory = self.memory.wrong_words > 0;
                let kind = if is_memory { FaultKind::Memory } else { FaultKind::WrongValue };
                let unexplained = Fault::new(kind, "");
                let gravest = self.faults.iter().rev().max_by_key(|fault| fault.action);
                let fault = gravest.unwrap_or(&unexplained);
                (fault.code, fault.owner, fault.action)
            }
        };
        Outcome {
            code,
            owner,
            action,
            device: device.into(),
            verdict,
            reason,
            remedy: None,
            test: test.to_string(),
            engine: self.engine.as_ref().map(|engine| engine.name.clone()),
            algorithm: self.engine.as_ref().map(|engine| engine.algorithm.clone()),
            matrix_units: self.engine.as_ref().map(|engine| engine.matrix_units),
            untried: self.engine.as_ref().map(|engine| engine.untried),
            passed_over: self.engine.iter().flat_map(|engine| engine.passed_over.clone()).collect(),
            engine_faults: self.engine_faults.clone(),
            runtime_identity: self.engine.as_ref().and_then(|engine| engine.identity.clone()),
            proof: self.engine.as_ref().filter(|_| self.proved).map(|engine| {
                let bounded = engine.exactness.rounding == Rounding::Bounded;
                if bounded { "bounded" } else { "exact" }.to_owned()
            }),
            precision: None,
            size: None,
            shape: None,
            params: Default::default(),
            iterations: self.checked,
            checked: self.checked,
            wrong: self.wrong,
            setup_host_seconds: self.setup_host_seconds,
            allocation_seconds: self.allocation_seconds,
            seconds: self.loop_seconds,
            product_milliseconds: None,
            tflops: None,
            sustained_tflops: None,
            check_percent: None,
            load: None,
            memory_planned_bytes: 0,
            memory_covered_bytes: self.covered_bytes,
            dense_digests: self
                .dense_digests
                .iter()
                .map(|digest| format!("{digest:016x}"))
                .collect(),
            memory: None,
            injected: None,
            checks: None,
            faults: self.faults.clone(),
        }
    }
}
