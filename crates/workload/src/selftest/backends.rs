//! The checks of one device: each backend's conformance, each engine at each precision, and a hand-off.

use accelkit_compute::{Gemm, IpcBuffer, Precision, Size, Target};
use accelkit_model::selftest::Speed;
use accelkit_model::{DeviceId, Verdict};
use accelkit_os::display::WDDM;

use super::findings::Findings;
use super::pace::Pace;
use super::protocol::{Ended, Step};
use super::supervisor::{Supervisor, Worker};
use crate::Wanted;
use crate::runner::placement::Placement;

pub(super) struct DeviceChecks<'a> {
    pub id: DeviceId,
    pub placement: Placement,
    pub sizes: Vec<Size>,
    /// The sizes are not the user's, so they give way to the time limit.
    pub may_shrink: bool,
    pub supervisor: Supervisor<'a>,
    pub findings: &'a Findings<'a>,
}

/// An engine that has passed at a precision, with the target that prefers it.
pub(super) struct Proven {
    pub target: Target,
    pub engine: String,
    pub precision: Precision,
    pub pace: Option<Pace>,
}

/// Of the engine that a burn with `-p fastest` takes.
pub(super) fn pace_of_load(proven: &[Proven]) -> Option<Pace> {
    let first_at = |precision| proven.iter().find(|it| it.precision == precision)?.pace;
    Pace::slowest(Precision::ALL.into_iter().filter(|&it| Wanted::Fastest.may_be(it)).map(first_at))
}

impl DeviceChecks<'_> {
    fn worker(&self, target: &Target) -> Worker<'_> {
        Worker::new(self.supervisor, self.placement.with_target(target.clone()))
    }

    /// Returns nothing if the device cannot be opened at all.
    pub(super) fn run(&self) -> Option<Vec<Proven>> {
        let (mut tried, mut proven) = (Vec::<(Precision, String)>::new(), Vec::new());
        let mut last_opened = None;
        for target in self.placement.target.for_each_engine() {
            let mut worker = self.worker(&target);
            let mut take = |name, step| {
                let ended = worker.take(&step);
                self.findings.add(name, self.id, ended.clone());
                ended.has_passed()
            };
            if !take("open", Step::Open) {
                continue;
            }
            take("memory", Step::Memory);
            take("digests", Step::Digests);
            take("patterns", Step::Patterns);
            for precision in Precision::ALL {
                let done = tried.iter().filter(|it| it.0 == precision).map(|it| it.1.clone());
                let budget = self.may_shrink.then(|| self.supervisor.engine_budget());
                let step = Step::Engine {
                    precision,
                    sizes: self.sizes.clone(),
                    done: done.collect(),
                    budget,
                };
                let ended = worker.take(&step);
                tried.extend(ended.engine.clone().map(|engine| (precision, engine)));
                if let Some(engine) = ended.engine.clone().filter(|_| ended.has_passed()) {
                    proven.push(Proven {
                        target: target.clone(),
                        engine,
                        precision,
                        pace: ended.pace,
                    });
                }
                if ended.verdict.is_some() {
                    self.findings.add_at("products", self.id, Some(precision), ended);
                }
            }
            last_opened = Some((worker, target));
        }
        let (mut worker, target) = last_opened?;
        self.findings.add("microbenchmarks", self.id, worker.take(&Step::Microbench));
        self.findings.add("priorities", self.id, worker.take(&Step::Priorities));
        self.findings.add("hand-off", self.id, self.hand_off(&mut worker, &target));
        Some(proven)
    }

    fn hand_off(&self, sender: &mut Worker<'_>, target: &Target) -> Ended {
        if self.id != DeviceId::CPU
            && (WDDM || !IpcBuffer::is_offered_by(self.id.vendor) || self.id.unit.is_some())
        {
            let detail = "its tensors pass through host memory".to_owned();
            return Ended { detail, ..Ended::default() };
        }
        let ended = sender.take(&Step::Share);
        let Some(shared) = ended.shared.clone() else { return ended };
        let ended = self.worker(target).take(&Step::Answer(*shared));
        if ended.has_passed() { sender.take(&Step::ReadAnswer) } else { ended }
    }

    /// The size for a load or a timing, where `size` is what a quick device gets.
    pub(super) fn fit(&self, pace: Option<Pace>, size: Size) -> Size {
        Pace::fit(pace.filter(|_| self.may_shrink), size, self.supervisor.longest_product())
    }

    /// Times the first engine at each precision, and on a GPU each other one but the last resort.
    pub(super) fn time(&self, proven: &[Proven], size: Size) {
        let is_timed = |(at, one): &(usize, &Proven)| {
            let has_same =
                |others: &[Proven]| others.iter().any(|it| it.precision == one.precision);
            !has_same(&proven[..*at]) || (self.id != DeviceId::CPU && has_same(&proven[at + 1..]))
        };
        let timed: Vec<&Proven> =
            proven.iter().enumerate().filter(is_timed).map(|it| it.1).collect();
        for group in timed.chunk_by(|a, b| a.target == b.target) {
            let mut worker = self.worker(&group[0].target);
            for &Proven { engine, precision, pace, .. } in group {
                // A precision's engines are compared, so they share a size.
                let rivals = timed.iter().filter(|it| it.precision == *precision);
                let size = self.fit(Pace::slowest(rivals.map(|it| it.pace)), size);
                let gemm = Gemm { precision: *precision, size };
                let ended = worker.take(&Step::Speed { gemm, engine: engine.clone(), pace: *pace });
                self.findings.report().speeds.extend(ended.tflops.map(|tflops| Speed {
                    device: self.id,
                    engine: engine.clone(),
                    precision: precision.name().to_owned(),
                    size: size.to_string(),
                    tflops,
                    torch_tflops: None,
                }));
                if ended.verdict > Some(Verdict::Pass) {
                    self.findings.add_at("timing", self.id, Some(*precision), ended);
                }
            }
        }
    }
}
