//! Runs any workload's tasks: a supervised worker process for each device, and their results.

mod attribution;
pub(crate) mod crash;
pub(crate) mod encoded;
pub(crate) mod job_error;
pub(crate) mod overlap;
pub(crate) mod placement;
pub(crate) mod protocol;
pub(crate) mod reporter;
pub(crate) mod results;
pub(crate) mod running;
pub(crate) mod shared;
pub(crate) mod stats;
pub(crate) mod supervised;
pub(crate) mod timer;
pub(crate) mod worker;

use std::time::{Duration, Instant};

use accelkit_device::Settings;
use accelkit_os::Signals;
use shared::Shared;
use supervised::Supervised;
use timer::SHORTEST_SUSPENSION;

pub(crate) const TICK: Duration = Duration::from_millis(100);

/// Starts the workers and attends to them until all have ended, or a signal comes. `look` sees them
/// after every piece of news, and at least once a tick. Returns how long the run was suspended.
pub(crate) fn supervise(
    workers: &mut [Supervised<'_>],
    settings: &Settings,
    shared: &mut Shared,
    mut look: impl FnMut(&mut [Supervised<'_>]),
) -> Duration {
    let (signals, mut suspended) = (&settings.signals, Duration::ZERO);
    if signals.interruption().is_none() {
        workers.iter_mut().for_each(|worker| worker.start(settings));
    }
    while signals.interruption().is_none() && workers.iter().any(|worker| worker.child().is_some())
    {
        suspended += wait_for_news(workers, signals);
        workers.iter_mut().for_each(|worker| worker.attend(settings, shared));
        look(workers);
    }
    workers.iter_mut().for_each(Supervised::kill);
    workers.iter_mut().for_each(Supervised::collect);
    suspended
}

/// Waits for a tick at most, unless the run is suspended. Returns how long that lasted.
pub(crate) fn wait_for_news(workers: &[Supervised<'_>], signals: &Signals) -> Duration {
    let (children, waiting) = (workers.iter().filter_map(Supervised::child), Instant::now());
    accelkit_os::wait(children.clone(), TICK);
    signals.suspend_if_asked(children);
    Some(waiting.elapsed()).filter(|wait| *wait >= SHORTEST_SUSPENSION).unwrap_or_default()
}
