//! A link worker: one process that sees several devices, with a thread next to each.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};

use accelkit_compute::{Remote, loaded_libraries};
use accelkit_model::Logged;

use super::endpoint::Endpoint;
use super::protocol::{Job, Order, Trouble};
use super::rounds::Rounds;
use crate::Stage;
use crate::runner::TICK;
use crate::runner::encoded::Encoded;
use crate::runner::job_error::JobError;
use crate::runner::reporter::ProgressReporter;
use crate::runner::running::Running;

type Opened = Result<Option<[Remote; 2]>, Trouble>;

/// A thread drops the sender when its part is done.
type Part = (Arc<Rounds>, Sender<()>);

/// Takes orders until the parent ends the process.
pub(super) fn serve(job: &Job, running: &Running<'_>) -> Result<(), JobError> {
    let reporter = running.reporter;
    reporter.enter(Stage::Starting);
    std::thread::scope(|scope| {
        let start = |end| {
            let ((parts, taken), (tell, opened)) = (mpsc::channel(), mpsc::channel());
            scope.spawn(move || drive(job, end, reporter, (tell, taken)));
            (parts, opened)
        };
        let (threads, opening): (Vec<_>, Vec<_>) = (0..job.ends.len()).map(start).unzip();
        let opened: Vec<Opened> = opening.iter().flat_map(Receiver::recv).collect();
        let remotes: Vec<_> = opened.iter().map(|it| *it.as_ref().unwrap_or(&None)).collect();
        reporter.record(|stats| stats.libraries = loaded_libraries());
        reporter.enter(Stage::Running);
        let troubles: Vec<_> = opened.into_iter().map(Result::err).collect();
        let mut order: Order = running.next_order(&troubles);
        loop {
            let (rounds, (busy, done)) =
                (Arc::new(Rounds::new(order, &remotes, job.bytes)), mpsc::channel());
            for (_, thread) in threads.iter().enumerate().filter(|it| rounds.involves(it.0)) {
                thread.send((Arc::clone(&rounds), busy.clone())).logged();
            }
            drop(busy);
            while done.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                reporter.record(|stats| stats.details = Some(Encoded::of(&rounds.busy_ends())));
            }
            reporter.record(|stats| stats.details = None);
            order = running.next_order(&rounds.measured());
        }
    })
}

fn drive(
    job: &Job,
    end: usize,
    reporter: &ProgressReporter<'_>,
    (tell, parts): (Sender<Opened>, Receiver<Part>),
) {
    // The host's buffers then lie on the device's own NUMA node.
    accelkit_os::keep_to(&job.ends[end].processors);
    let step = &|| reporter.step();
    let mut opened = Endpoint::open(job, end, step).map_err(Trouble::from);
    tell.send(opened.as_ref().map(|it| it.remotes).map_err(Trouble::clone)).logged();
    for (rounds, _busy) in parts {
        opened.iter_mut().for_each(|endpoint| rounds.run(endpoint, end, step));
    }
}
