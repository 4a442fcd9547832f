//! Interrupts a check in time for it to stop its children and report before its deadline.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::Duration;

use accelkit_device::Settings;
use accelkit_model::{Code, Logged, Problem};
use accelkit_os::system_log;

use super::request::CheckRequest;

/// A third of a short deadline is kept for the end, and of a long one this much.
const WINDING_UP: Duration = Duration::from_secs(5);

pub(super) struct Deadline {
    limit: Duration,
    /// Dropping it ends the timer, which returns whether it went off.
    cancel: Sender<()>,
    timer: Option<JoinHandle<bool>>,
}

impl CheckRequest {
    pub fn past_deadline(&self) -> Problem {
        past_deadline(self.time_limit())
    }
}

fn past_deadline(limit: Duration) -> Problem {
    Problem::new(
        Code::PastDeadline,
        format!("the check did not end within {} s", limit.as_secs_f64()),
        concat!("See ", system_log!(), " for a driver that hangs, or pass a later --deadline."),
    )
}

impl Deadline {
    pub(super) fn start(request: &CheckRequest, settings: &Settings) -> Self {
        let (limit, signals, (cancel, cancelled)) =
            (request.time_limit(), settings.signals.clone(), mpsc::channel());
        let left = (limit - WINDING_UP.min(limit / 3)).saturating_sub(request.began.elapsed());
        let timer = std::thread::Builder::new().spawn(move || {
            let is_late = cancelled.recv_timeout(left) == Err(RecvTimeoutError::Timeout);
            let goes_off = is_late && signals.interruption().is_none();
            goes_off.then(|| signals.interrupt()).is_some()
        });
        Self { limit, cancel, timer: timer.logged() }
    }

    /// What ended the check early, in a word and as a finding. The deadline is then no signal any more.
    pub(super) fn cut_short(self, settings: &Settings) -> Option<(String, Problem)> {
        drop(self.cancel);
        if self.timer.and_then(|timer| timer.join().logged()) == Some(true) {
            settings.signals.take_interruption();
            return Some(("the deadline".to_owned(), past_deadline(self.limit)));
        }
        let signal = settings.signals.interruption()?.name();
        let problem = Problem::new(
            Code::Unfinished,
            format!("the check was stopped by {signal}"),
            "Run it again.",
        );
        Some((signal.to_owned(), problem))
    }
}
