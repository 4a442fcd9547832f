//! The body of a worker process: one device, and its jobs in turn.

use std::time::Duration;

use accelkit_compute::{Backend, Choice, Error, Gemm, Precision, Priority, Target};
use accelkit_model::Logged;
use accelkit_os::Parent;

use super::job_error::{JobError, close, lost_device, lost_elsewhere, not_opened};
use super::overlap::Schedule;
use super::protocol::{Assignment, Job, LibraryTried, Order, Update};
use super::reporter::ProgressReporter;
use super::running::{OpenDevice, Running};
use super::timer;
use crate::{selftest, workloads};

const HEARTBEAT: Duration = Duration::from_millis(100);

pub fn serve_worker(parent: &Parent) -> ! {
    let Ok(Some(Assignment { target, processors, order })) = parent.receive() else {
        Parent::leave(1)
    };
    Parent::leave_on_panic();
    accelkit_os::keep_to(&processors);
    let jobs = match order {
        Order::Work(jobs) => jobs,
        Order::Selftest => selftest::worker::serve(parent, &target),
        Order::Capabilities(size) => {
            // Releasing a device can hang, so the answer goes first.
            let mut opened = target.open(Priority::Normal).map_err(not_opened);
            parent.send(&opened.as_ref().map(|backend| backend.capabilities(size)));
            opened.iter_mut().for_each(|backend| try_library(backend.as_mut()));
            parent.send(&LibraryTried);
            Parent::leave(0)
        }
    };
    let deliver = |update: &Update| parent.send(update);
    let schedule = Schedule::new(jobs.iter().map(|job| job.overlaps).collect());
    let worker = Worker { target, jobs, parent, schedule };
    let threads = worker.schedule.threads().map(|own| (own, ProgressReporter::new(&deliver)));
    let threads: Vec<_> = threads.iter().filter(|(own, _)| !own.is_empty()).collect();
    threads.iter().for_each(|(own, reporter)| reporter.begin(own[0]));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            loop {
                timer::tick();
                threads.iter().for_each(|(_, reporter)| reporter.publish());
                std::thread::sleep(HEARTBEAT);
            }
        });
        std::thread::scope(|scope| {
            for (own, reporter) in threads.iter().skip(1) {
                scope.spawn(|| worker.work(own, reporter));
            }
            threads.iter().take(1).for_each(|(own, reporter)| worker.work(own, reporter));
        });
        Parent::leave(0)
    })
}

/// Libraries load their kernels at the first product, and some abort if they have none for the GPU.
/// Any other failure is left to the run, which can tell whose it is.
fn try_library(backend: &mut dyn Backend) {
    let gemm = Gemm::square(Precision::Fp32, 64);
    if backend.capabilities(gemm.size).offer(gemm.precision).is_some_and(|offer| offer.library) {
        for choice in [Choice::First, Choice::classic()] {
            backend.prepare(gemm, &choice).logged();
        }
    }
}

struct Worker<'a> {
    target: Target,
    jobs: Vec<Job>,
    parent: &'a Parent,
    schedule: Schedule,
}

impl Worker<'_> {
    /// Runs one thread's jobs. Its device is never closed, since that can hang.
    fn work(&self, own: &[usize], reporter: &ProgressReporter<'_>) {
        let device = Box::leak(Box::new(OpenDevice::new(self.target.clone())));
        // Only one job prepares at a time, so a reply is always for the thread that reads it.
        let ask = &|question| {
            reporter.ask(question);
            self.parent.receive().logged().flatten().unwrap_or_else(|| Parent::leave(1))
        };
        for &index in own {
            let (job, turn) = (&self.jobs[index], self.schedule.turn(index, reporter));
            reporter.begin(index);
            turn.wait_to_prepare();
            let mut running = Running { device, reporter, turn, ask, has_twins: job.has_twins };
            let mut ended = match workloads::named(job.command, &job.workload) {
                _ if turn.is_device_lost() => Err(JobError::Problem(lost_elsewhere())),
                Some(workload) => workload.run(&job.body, &mut running),
                None => Err(Error::Invalid("the worker has no such test").into()),
            };
            if lost_device(&ended) && !turn.lost_device_itself() {
                ended = Err(JobError::Problem(lost_elsewhere()));
            }
            tracing::debug!("job {index}, {}, ended: {ended:?}", job.workload);
            reporter.announce(|stats| close(stats, ended));
            turn.end();
        }
    }
}
