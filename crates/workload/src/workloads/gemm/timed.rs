//! The load: products one after another, each compared with the proved digest of its set.

use std::collections::VecDeque;
use std::time::Duration;

use accelkit_compute::{Error, Product};
use accelkit_model::Fault;

use super::buffers::Outputs;
use super::context::GemmContext;
use super::diagnosis;
use super::job::{Burn, Job};
use super::set::{Set, Sets};
use crate::random::Key;
use crate::runner::job_error::JobError;
use crate::runner::stats::JobStats;
use crate::runner::timer::Timer;
use crate::{Injection, Stage};

/// Explaining a fault takes longer than a product, so later ones are only counted.
const MAX_EXPLAINED: usize = 16;

/// A phase ends when it has had its time and this many products. Exact sets toggle fewer bits and
/// let a device cool, so they get an eighth of the dense sets' time.
const DENSE_PRODUCTS: u64 = 32;
const EXACT_PRODUCTS: u64 = 4;

pub(super) fn run(
    context: &mut GemmContext<'_>,
    mut load: Load<'_>,
    burn: &Burn,
    inject: Option<(Injection, Key)>,
) -> Result<(), JobError> {
    let reporter = context.reporter;
    reporter.enter(Stage::WarmingUp);
    for _ in 0..burn.warmup {
        load.advance(context, Phase::Dense, None)?;
    }
    load.settle(context, 0)?;

    load.begin(context, inject);
    let (mut phase, mut phase_start) = (Phase::Dense, (Duration::ZERO, 0));
    for iteration in 1u64.. {
        load.advance(context, phase, Some(iteration))?;
        if context.turn.is_device_wanted() {
            load.settle(context, 0)?;
            load.start.skip(context.turn.lend_device()?);
        }
        let elapsed = load.start.elapsed();
        let had_its_time = burn.duration.is_some_and(|limit| elapsed >= limit);
        if burn.iterations == Some(iteration) || (had_its_time && !context.turn.is_next_preparing())
        {
            break;
        }
        let ((time, products), other) = match phase {
            Phase::Dense => ((burn.dense_phase, DENSE_PRODUCTS), Phase::Exact),
            Phase::Exact => ((burn.dense_phase / 8, EXACT_PRODUCTS), Phase::Dense),
        };
        if elapsed.saturating_sub(phase_start.0) >= time && iteration - phase_start.1 >= products {
            (phase, phase_start) = (other, (elapsed, iteration));
        }
    }
    load.settle(context, 0)?;
    reporter.record(|stats| stats.loop_seconds = load.start.elapsed().as_secs_f64());
    Ok(())
}

/// Sets of a few elements can have the same product.
fn is_tiny(context: &GemmContext<'_>) -> bool {
    context.gemm.size.m * context.gemm.size.n <= 4
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    Dense,
    Exact,
}

/// A product that has been submitted.
#[derive(Clone, Copy)]
struct Round<'a> {
    set: &'a Set,
    phase: Phase,
    /// Among all products, which gives its place, and among the timed ones.
    number: u64,
    iteration: Option<u64>,
    submitted: Timer,
}

/// Products that are under way, and how each is checked.
pub(super) struct Load<'a> {
    job: &'a Job,
    sets: &'a Sets,
    outputs: &'a Outputs,
    depth: usize,
    submitted: u64,
    under_way: VecDeque<Round<'a>>,
    start: Timer,
}

impl<'a> Load<'a> {
    pub(super) fn new(
        context: &GemmContext<'_>,
        (job, sets, outputs): (&'a Job, &'a Sets, &'a Outputs),
        queue_depth: usize,
    ) -> Self {
        // The smallest products are wiped beforehand, which needs the device idle.
        let depth = if is_tiny(context) { 1 } else { queue_depth.min(outputs.count as usize) };
        let (under_way, start) = (VecDeque::new(), Timer::start());
        Self { job, sets, outputs, depth, submitted: 0, under_way, start }
    }

    /// Ends the warm-up.
    pub(super) fn begin(
        &mut self,
        context: &mut GemmContext<'_>,
        inject: Option<(Injection, Key)>,
    ) {
        context.injection = inject;
        context.reporter.record(|stats| stats.timed = true);
        context.reporter.enter(Stage::Running);
        self.start = Timer::start();
    }

    pub(super) fn queued(&self) -> usize {
        self.under_way.len()
    }

    /// Submits a product, and checks earlier ones until there is room for the next. A place never
    /// holds the answer beforehand, or a device that skipped the write would go unnoticed.
    pub(super) fn advance(
        &mut self,
        context: &mut GemmContext<'_>,
        phase: Phase,
        iteration: Option<u64>,
    ) -> Result<(), Error> {
        let choices = if phase == Phase::Dense { &self.sets.dense } else { &self.sets.exact };
        let (number, count) = (self.submitted, choices.len() as u64);
        let (lap, index) = (number / self.outputs.count, number % self.outputs.count);
        let set = &choices[((lap + index * (count / 2)) % count) as usize];
        if is_tiny(context) {
            context.wipe(self.outputs.place(number))?;
        }
        let submitted = Timer::start();
        context.submit(set.regions(), self.outputs.place(number))?;
        self.submitted += 1;
        self.under_way.push_back(Round { set, phase, number, iteration, submitted });
        self.settle(context, self.depth - 1)
    }

    /// Checks products until only `left` are under way.
    pub(super) fn settle(
        &mut self,
        context: &mut GemmContext<'_>,
        mut left: usize,
    ) -> Result<(), Error> {
        let mut to_explain = None;
        while let Some(&round) = self.under_way.front().filter(|_| self.under_way.len() > left) {
            self.under_way.pop_front();
            let product = context.collect()?;
            let explained = context.reporter.record(|stats| {
                self.count(stats, round, product);
                stats.faults.len()
            });
            if product.digest != round.set.digest
                && explained < MAX_EXPLAINED
                && to_explain.is_none()
            {
                // The count goes out first, in case the device does not survive what follows.
                context.reporter.publish();
                (to_explain, left) = (Some(round), 0);
            }
        }
        let Some(Round { set, number, iteration, .. }) = to_explain else { return Ok(()) };
        let spare = self.outputs.place(number + 1);
        let fault = diagnosis::diagnose(context, set, self.outputs.place(number), spare)?;
        context.reporter.announce(|stats| stats.faults.push(Fault { iteration, ..fault }));
        context.wipe(spare)
    }

    fn count(&self, stats: &mut JobStats, round: Round<'_>, product: Product) {
        let (wrong, seconds) =
            (u64::from(product.digest != round.set.digest), product.time.as_secs_f64());
        if round.iteration.is_none() {
            stats.wrong_in_warmup += wrong;
            return;
        }
        stats.checked += 1;
        stats.wrong += wrong;
        stats.loop_seconds = self.start.elapsed().as_secs_f64();
        stats.covered_bytes = self.job.layout.covered_bytes(round.number + 1);
        stats.product_seconds += seconds;
        if round.phase == Phase::Dense && !round.submitted.was_suspended() {
            stats.dense_seconds.add(stats.loop_seconds, seconds);
        }
    }
}
