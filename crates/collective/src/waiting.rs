//! Waiting for other ranks, and learning that they will not come.

use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use accelkit_os::{futex, yield_briefly};

use crate::rank::{Rank, lateness};
use crate::segment::Waker;
use crate::{Error, Interrupt, Operation, urgency};

const SPINS: usize = 100;
/// Yielding costs little more than spinning, and lets a rank on the same core run.
const YIELDING: Duration = Duration::from_micros(300);
/// An urgent rank keeps its core at first, since bulk work would take it.
const HOLDING: Duration = Duration::from_micros(30);
/// How often a sleeper looks for deaths and interruptions.
pub(crate) const TICK: Duration = Duration::from_millis(50);

/// A rank in one operation.
#[derive(Clone, Copy)]
pub(crate) struct Waiter<'a> {
    pub own: &'a Rank,
    pub kind: u8,
    pub interrupt: Interrupt<'a>,
    /// The call's own, in place of the group's.
    limit: Option<Duration>,
    /// Given beyond the timeout to a rank that runs, and is itself waiting.
    pub grace: Duration,
}

impl<'a> Waiter<'a> {
    #[inline]
    pub fn new(own: &'a Rank, it: &Operation, interrupt: Interrupt<'a>) -> Self {
        Self { own, kind: it.call.parts().0, interrupt, limit: it.timeout, grace: Duration::ZERO }
    }

    pub fn timeout(&self) -> Duration {
        self.limit.unwrap_or_else(|| self.own.timeout())
    }

    /// Called between chunks.
    pub fn pace(&self) {
        if !self.own.is_urgent {
            urgency::give_way();
        }
    }

    /// Waits until `is_ready`. `absent` lists the ranks that this depends on. With `needs_all`, the
    /// loss of any of them is a failure, and otherwise only the loss of all.
    #[inline]
    pub fn wait(
        &self,
        waker: &Waker,
        is_ready: impl Fn() -> bool,
        (absent, needs_all): (impl Fn() -> Vec<usize>, bool),
    ) -> Result<(), Error> {
        let Some(start) = spin(self.own, &is_ready, YIELDING) else { return Ok(()) };
        let seat = self.own.own_seat();
        self.own.is_urgent.then(urgency::leave);
        seat.sleeps_in.store(u32::from(self.kind) + 1, SeqCst);
        waker.sleepers.fetch_add(1, SeqCst);
        let outcome = self.sleep(waker, &is_ready, (&absent, needs_all), start);
        waker.sleepers.fetch_sub(1, SeqCst);
        seat.sleeps_in.store(0, SeqCst);
        self.own.is_urgent.then(urgency::enter);
        outcome
    }

    /// Breaks the group if the caller has been interrupted.
    pub fn check_interrupt(&self) -> Result<(), Error> {
        if (self.interrupt)() {
            self.own.announce(Error::Left(vec![self.own.rank]));
            return Err(Error::Interrupted);
        }
        Ok(())
    }

    fn sleep(
        &self,
        waker: &Waker,
        is_ready: &dyn Fn() -> bool,
        (absent, needs_all): (&dyn Fn() -> Vec<usize>, bool),
        start: Instant,
    ) -> Result<(), Error> {
        let (own, mut checked) = (self.own, start);
        loop {
            let (rings, is_due) = (waker.rings.load(SeqCst), checked.elapsed() >= TICK);
            // A rank may post and then go, so its going is read first.
            let (failure, fate) = (own.check(), |rank| Some((rank, own.fate(rank, is_due)?)));
            let mut gone = Vec::from_iter(absent().into_iter().filter_map(fate));
            let still = absent();
            if is_ready() {
                return Ok(());
            }
            failure?;
            gone.retain(|(rank, _)| still.contains(rank));
            if gone.len() >= if needs_all { 1 } else { still.len().max(1) } {
                return Err(own.announce(own.loss(&gone)));
            }
            let timeout = self.timeout();
            if let Some(over) = start.elapsed().checked_sub(timeout)
                && (over >= self.grace || still.iter().any(|&it| own.is_stopped(it)))
            {
                let late = Vec::from_iter(still.into_iter().map(|it| own.progress(it)));
                return Err(own.announce(lateness(&late, self.kind, timeout)));
            }
            if is_due {
                checked = Instant::now();
                self.check_interrupt()?;
            }
            let left = timeout.checked_sub(start.elapsed()).unwrap_or(TICK);
            futex::sleep(&waker.rings, rings, Some(TICK.min(left)));
        }
    }
}

/// `None` once it is ready. Otherwise it gives up, and says since when it has been waiting.
#[inline]
fn spin(own: &Rank, is_ready: &impl Fn() -> bool, longest: Duration) -> Option<Instant> {
    for _ in 0..if own.is_crowded { 1 } else { SPINS } {
        if is_ready() {
            return None;
        }
        std::hint::spin_loop();
    }
    let start = Instant::now();
    while start.elapsed() < longest && (own.is_urgent || !urgency::is_wanted()) {
        // Without yielding, it is still worth waiting for about a chunk's time.
        let may_hold = !own.is_crowded && start.elapsed() < HOLDING;
        let has_yielded = !(may_hold && own.is_urgent) && yield_briefly();
        if !has_yielded && !may_hold {
            break;
        }
        if is_ready() {
            return None;
        }
    }
    Some(start)
}

/// Waits on this rank's own waker for at most this long, and says whether it is ready.
pub(crate) fn wait_briefly(own: &Rank, is_ready: impl Fn() -> bool, time: Duration) -> bool {
    let Some(start) = spin(own, &is_ready, YIELDING.min(time)) else { return true };
    let waker = &own.own_seat().waker;
    waker.sleepers.fetch_add(1, SeqCst);
    let has_come = loop {
        let (rings, left) = (waker.rings.load(SeqCst), time.saturating_sub(start.elapsed()));
        if is_ready() || left.is_zero() {
            break is_ready();
        }
        futex::sleep(&waker.rings, rings, Some(left));
    };
    waker.sleepers.fetch_sub(1, SeqCst);
    has_come
}
