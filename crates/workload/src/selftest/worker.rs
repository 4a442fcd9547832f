//! The body of a worker that takes `selftest`'s steps.

use std::time::Duration;

use accelkit_compute::conformance::{self, Nonconformance, ensure};
use accelkit_compute::{Backend, Error, Priority, Target, loaded_libraries};
use accelkit_model::Verdict;
use accelkit_os::Parent;

use super::engines;
use super::hand_off::Buffer;
use super::protocol::{Ended, Progress, Reply, Step, TRACED_TICKS};

/// Longer than the digest kernel's grid covers in one stride.
const LONGEST_DIGEST: usize = 3 << 20;
const ARRAY_BYTES: usize = 16 << 20;

pub(crate) fn serve(parent: &Parent, target: &Target) -> ! {
    let mut worker = Worker { target, backend: None, shared: None };
    while let Ok(Some(step)) = parent.receive() {
        let progress = |progress| parent.send(&Reply::Progress(progress));
        let ended = worker.take(step, &progress).unwrap_or_else(|error| {
            let is_untested =
                matches!(error, Nonconformance::Call(Error::NoRuntime(_) | Error::OutOfMemory(_)));
            let verdict = if is_untested { Verdict::Inconclusive } else { Verdict::Fail };
            Ended::new(verdict, error.to_string())
        });
        parent.send(&Reply::Done(Ended { libraries: loaded_libraries(), ..ended }));
    }
    Parent::leave(0)
}

struct Worker<'a> {
    target: &'a Target,
    backend: Option<Box<dyn Backend>>,
    shared: Option<Buffer>,
}

impl Worker<'_> {
    fn backend(&mut self) -> Result<&mut dyn Backend, Error> {
        let backend = self.backend.take().map_or_else(|| self.target.open(Priority::Normal), Ok)?;
        Ok(self.backend.insert(backend).as_mut())
    }

    fn take(&mut self, step: Step, progress: &dyn Fn(Progress)) -> Result<Ended, Nonconformance> {
        let on_engine = &|engine: &str, expected| {
            progress(Progress { engine: Some(engine.to_owned()), expected })
        };
        match step {
            Step::Open => _ = self.backend()?,
            Step::Memory => conformance::memory(self.backend()?)?,
            Step::Digests => conformance::digests(self.backend()?, LONGEST_DIGEST)?,
            Step::Patterns => conformance::patterns(self.backend()?)?,
            Step::Microbench => conformance::microbench(&mut *self.target.open_microbench()?)?,
            Step::Priorities => return priorities(self.target, &|| progress(Progress::default())),
            Step::Traced => return Ok(traced_work(self.target)?),
            Step::Engine { precision, sizes, done, budget } => {
                return engines::check(
                    self.backend()?,
                    precision,
                    (&sizes, budget),
                    &done,
                    on_engine,
                );
            }
            Step::Speed { gemm, engine, pace } => {
                return engines::time(self.backend()?, gemm, (&engine, pace), on_engine);
            }
            Step::Share => {
                let shared = self.shared.insert(Buffer::new(self.target)?).share()?;
                return Ok(Ended { shared: Some(Box::new(shared)), ..Ended::pass("") });
            }
            Step::Answer(shared) => Buffer::open(self.target, &shared)?.answer()?,
            Step::ReadAnswer => {
                self.shared.as_ref().ok_or(Error::Invalid("nothing is shared"))?.read_answer()?;
            }
        }
        Ok(Ended::pass(""))
    }
}

fn traced_work(target: &Target) -> Result<Ended, Error> {
    let microbench = &mut *target.open_microbench()?;
    let mut allocate = || microbench.allocate(ARRAY_BYTES);
    let arrays = [allocate()?, allocate()?, allocate()?];
    microbench.tick(arrays[0], TRACED_TICKS)?;
    Ok(Ended { seconds: microbench.triad(arrays)?.as_secs_f32(), ..Ended::pass("") })
}

/// A stream is granted the priority that it asks for, or else the normal one, and works at it.
fn priorities(target: &Target, progress: &dyn Fn()) -> Result<Ended, Nonconformance> {
    let mut granted = Vec::new();
    for asked in [Priority::Low, Priority::High] {
        let backend = &mut *target.open(asked)?;
        let got = backend.priority();
        let is_allowed = [asked, Priority::Normal].contains(&got);
        ensure(is_allowed, format!("a stream that asked for {asked:?} was granted {got:?}"))?;
        conformance::digests(backend, 1000)?;
        granted.extend((got == asked).then(|| format!("{asked:?}").to_lowercase()));
    }
    if granted.is_empty() {
        return Ok(Ended { detail: "its runtime grants none".to_owned(), ..Ended::default() });
    }
    let [normal, high] = waits_beside_busy(target, progress)?.map(|wait| wait.as_micros());
    Ok(Ended::pass(format!(
        "granted {}; beside a busy stream a kernel takes {high} µs at high and {normal} µs at normal",
        granted.join(" and ")
    )))
}

fn waits_beside_busy(target: &Target, progress: &dyn Fn()) -> Result<[Duration; 2], Error> {
    let microbench = &mut *target.open_microbench()?;
    let mut allocate = || microbench.allocate(ARRAY_BYTES);
    let (counter, busy) = (allocate()?, [allocate()?, allocate()?, allocate()?]);
    let mut median = |priority| -> Result<Duration, Error> {
        let waits = (0..3).map(|_| microbench.tick_beside(counter, priority, (busy, 4)));
        let mut waits = waits.inspect(|_| progress()).collect::<Result<Vec<_>, _>>()?;
        waits.sort();
        Ok(waits[1])
    };
    Ok([median(Priority::Normal)?, median(Priority::High)?])
}
