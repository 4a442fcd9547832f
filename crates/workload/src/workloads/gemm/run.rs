//! One job in its worker: choose an engine, prove it, and hand over to the load.

use accelkit_compute::{Backend, Choice, Engine, Error, OddProduct};
use accelkit_model::{Code, EngineFault, Fault, FaultKind, Problem};

use super::answers::Recipe;
use super::buffers::Buffers;
use super::context::GemmContext;
use super::job::{Job, Load};
use super::set::Sets;
use super::{proof, pulsed, sampled, timed};
use crate::Stage;
use crate::random::Key;
use crate::runner::encoded::Encoded;
use crate::runner::job_error::{JobError, lost_device};
use crate::runner::overlap::Turn;
use crate::runner::protocol::Question;
use crate::runner::reporter::ProgressReporter;
use crate::runner::running::Ask;
use crate::runner::timer::Timer;

#[derive(Clone, Copy)]
pub(super) struct Parent<'a> {
    pub ask: Ask<'a>,
    /// An identical device needs the same answers, so the parent works them out.
    pub shares_answers: bool,
}

pub(super) fn run(
    backend: &mut dyn Backend,
    job: &Job,
    reporter: &ProgressReporter<'_>,
    turn: Turn<'_>,
    parent: Parent<'_>,
) -> Result<(), JobError> {
    let (gemm, capabilities) = (job.gemm(), backend.capabilities(job.gemm().size));
    if matches!(job.load, Load::Benchmark(_))
        && let Some(reason) = capabilities.lacks(gemm.precision)
    {
        return Err(Error::Unsupported(reason.to_owned()).into());
    }
    reporter.announce(|stats| stats.offer = capabilities.offer(gemm.precision).cloned());
    let mut context = GemmContext::new(backend, gemm, reporter, turn);
    let ended = test(&mut context, job, parent);
    if !lost_device(&ended) {
        context.release();
    }
    ended
}

fn test(context: &mut GemmContext<'_>, job: &Job, parent: Parent<'_>) -> Result<(), JobError> {
    let (reporter, engine) = (context.reporter, agreed_engine(context, job, parent)?);
    reporter.enter(Stage::Proving);
    let start = Timer::start();
    let mut buffers = Buffers::for_proof(job.layout, context)?;
    let allocation = start.elapsed();
    let (sets, engine) = prove(context, job, engine, &buffers, parent)?;
    reporter.announce(|stats| {
        stats.proved = true;
        stats.setup_host_seconds =
            Some(start.elapsed().saturating_sub(context.product_time).as_secs_f64());
        stats.dense_digests = sets.dense.iter().map(|set| set.digest).collect();
    });

    // Set-up leaves a dense product in the first place.
    context.wipe(buffers.outputs.place(0))?;
    context.turn.wait_to_load()?;
    let start = Timer::start();
    buffers.outputs.allocate_rest(context)?;
    reporter.record(|stats| {
        stats.allocation_seconds = Some((allocation + start.elapsed()).as_secs_f64());
        stats.setup_host_seconds.iter_mut().for_each(|all| *all += start.elapsed().as_secs_f64());
    });
    context.turn.begin_load();
    let (outputs, depth) = (&buffers.outputs, engine.queue_depth);
    let load = timed::Load::new(context, (job, &sets, outputs), depth);
    let keyed = |inject: Option<_>| inject.zip(Some(Key::new(job.seed).child("inject")));
    match &job.load {
        Load::Burn(burn) => timed::run(context, load, burn, keyed(burn.inject)),
        Load::Pulses(inject) => pulsed::run(context, load, keyed(*inject), parent.ask),
        Load::Benchmark(benchmark) => sampled::run(context, *benchmark, &sets, outputs, depth),
    }
}

/// Tunes, and then takes the algorithm that all devices of this model will use, so that their speeds
/// and digests can be compared.
fn agreed_engine(
    context: &mut GemmContext<'_>,
    job: &Job,
    parent: Parent<'_>,
) -> Result<Engine, JobError> {
    let own = prepare(context, if job.autotune { &Choice::Fastest } else { &Choice::First })?;
    context.reporter.enter(Stage::Agreeing);
    let agreed: String = (parent.ask)(Question::Agree(Encoded::of(&own.algorithm))).decode();
    if agreed == own.algorithm {
        return Ok(own);
    }
    match prepare(context, &Choice::Named(agreed)) {
        Err(JobError::Device(Error::Unavailable(_))) => prepare(context, &Choice::First),
        adopted => adopted,
    }
}

/// Chooses an engine. A product that was wrong in its trials is a fault like any other.
fn prepare(context: &mut GemmContext<'_>, choice: &Choice) -> Result<Engine, JobError> {
    let chosen = context.prepare(choice)?;
    let Some(OddProduct { engine, algorithm, may_vary }) = chosen.odd_product.clone() else {
        return Ok(chosen);
    };
    let message =
        format!("while {engine} ({algorithm}) was tried, a GEMM differed from its repetitions");
    if !may_vary {
        let fault = Fault::new(FaultKind::WrongValue, message);
        return Err(Fault { repeats: Some(false), ..fault }.into());
    }
    let fault = Fault::of(FaultKind::WrongValue, &Problem::new(Code::Unrepeatable, message, ""));
    let noted = EngineFault { engine, library: true, algorithm: Some(algorithm), fault };
    context.reporter.announce(|stats| stats.engine_faults.push(noted));
    Ok(chosen)
}

/// Proves the sets. An untried engine or a library that goes wrong the same way twice may be at fault
/// itself, so that is noted for the parent, and another is asked. If the library and a kernel of ours
/// are both wrong, the device is.
fn prove(
    context: &mut GemmContext<'_>,
    job: &Job,
    mut engine: Engine,
    buffers: &Buffers,
    parent: Parent<'_>,
) -> Result<(Sets, Engine), JobError> {
    let (mut dropped, mut ask) = (Vec::new(), parent.shares_answers.then_some(parent.ask));
    // Whether the first engine that went wrong was the library.
    let mut first_was_library = None;
    loop {
        let recipe = Recipe { gemm: job.gemm(), exactness: engine.exactness, seed: job.seed };
        let fault = match proof::establish(context, buffers, recipe, ask.take()) {
            Err(JobError::Fault(fault)) => *fault,
            outcome => return outcome.map(|sets| (sets, engine)),
        };
        dropped.push(engine.algorithm.clone());
        let next = if fault.code == Some(Code::Unrepeatable) {
            let message = format!("{} ({}) did not repeat", engine.name, engine.algorithm);
            let warning = Problem::new(Code::Unrepeatable, message, "Another algorithm took over.");
            context.reporter.record(|stats| stats.warning = Some(warning));
            Choice::Except(dropped.clone())
        } else {
            let is_suspect = engine.untried || (engine.library && fault.kind != FaultKind::Memory);
            let is_second_opinion =
                *first_was_library.get_or_insert(engine.library) != engine.library;
            if !is_suspect || is_second_opinion || !recurs(context, buffers, recipe, &fault)? {
                return Err(fault.into());
            }
            let Engine { name, library, algorithm, .. } = engine;
            let noted = EngineFault { engine: name, library, algorithm: Some(algorithm), fault };
            context.reporter.announce(|stats| stats.engine_faults.push(noted));
            if library { Choice::Own } else { Choice::Except(dropped.clone()) }
        };
        engine = prepare(context, &next)?;
        context.reporter.enter(Stage::Proving);
        buffers.wipe(context)?;
    }
}

/// Whether the proof, repeated from the start, goes wrong in the very same way.
fn recurs(
    context: &mut GemmContext<'_>,
    buffers: &Buffers,
    recipe: Recipe,
    fault: &Fault,
) -> Result<bool, JobError> {
    if fault.repeats == Some(false) {
        return Ok(false);
    }
    buffers.wipe(context)?;
    match proof::establish(context, buffers, recipe, None) {
        Err(JobError::Fault(again)) => Ok(*again == *fault),
        other => other.map(|_| false),
    }
}
