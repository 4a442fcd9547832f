//! One order in a link worker. The threads of its devices go through it in step, a copy each round.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Barrier, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use accelkit_compute::{Error, Remote};

use super::endpoint::{Checked, Copy, Destination, Endpoint};
use super::protocol::{Measured, Order, Path};
use crate::Injection;
use crate::runner::job_error::JobError;
use crate::runner::timer::Timer;

/// However short the time, a median needs this many copies after the first.
const FEWEST_COPIES: u64 = 3;
const TIMES_KEPT: usize = 255;

pub(super) struct Rounds {
    order: Order,
    lanes: Vec<Lane>,
    barrier: Barrier,
    /// Any thread may lower it, before the last barrier of a round, to end with that round.
    count: AtomicU64,
    /// For each of the worker's ends: it is working, and not waiting for another.
    busy: Vec<AtomicBool>,
}

/// One path of the order.
struct Lane {
    path: Path,
    /// The slots of both ends, if one runtime drives them.
    remotes: Option<[[Remote; 2]; 2]>,
    /// Between two runtimes: the copy on its way, and the time of its first half.
    staging: Option<Mutex<(Vec<u8>, Duration)>>,
    measured: Mutex<Measured>,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Lane {
    fn has_failed(&self) -> bool {
        locked(&self.measured).trouble.is_some()
    }

    fn add_time(&self, round: u64, time: Duration) {
        let (mut measured, seconds) = (locked(&self.measured), time.as_secs_f64());
        let Some(timed) = round.checked_sub(1) else { return };
        measured.copy_seconds += seconds;
        match measured.seconds.get_mut(timed as usize % TIMES_KEPT) {
            Some(oldest) => *oldest = seconds,
            None => measured.seconds.push(seconds),
        }
    }
}

impl Rounds {
    /// `remotes` has an entry for each of the worker's ends.
    pub(super) fn new(order: Order, remotes: &[Option<[Remote; 2]>], bytes: usize) -> Self {
        let lane = |&path: &Path| {
            let pair = path.from.zip(path.to);
            let both = pair.and_then(|(from, to)| Some([remotes[from]?, remotes[to]?]));
            let remotes = both.filter(|[from, to]| from[0].shares_runtime(&to[0]));
            let staging = (pair.is_some() && remotes.is_none())
                .then(|| Mutex::new((vec![0; bytes], Duration::ZERO)));
            let direct = pair.map(|_| remotes.is_some());
            Lane {
                path,
                remotes,
                staging,
                measured: Mutex::new(Measured { direct, ..Measured::default() }),
            }
        };
        let takes_part = |end: &usize| order.paths.iter().any(|it| it.ends().any(|it| it == *end));
        Self {
            lanes: order.paths.iter().map(lane).collect(),
            barrier: Barrier::new((0..remotes.len()).filter(takes_part).count()),
            count: AtomicU64::new(order.copies.map_or(u64::MAX, |copies| copies.saturating_add(1))),
            busy: remotes.iter().map(|_| AtomicBool::new(false)).collect(),
            order,
        }
    }

    fn lanes_of(&self, end: usize) -> impl Iterator<Item = &Lane> {
        self.lanes.iter().filter(move |lane| lane.path.ends().any(|it| it == end))
    }

    pub(super) fn involves(&self, end: usize) -> bool {
        self.lanes_of(end).next().is_some()
    }

    pub(super) fn busy_ends(&self) -> Vec<usize> {
        (0..self.busy.len()).filter(|&end| self.busy[end].load(SeqCst)).collect()
    }

    pub(super) fn measured(&self) -> Vec<Measured> {
        self.lanes.iter().map(|lane| locked(&lane.measured).clone()).collect()
    }

    fn meet(&self, end: usize) {
        self.busy[end].store(false, SeqCst);
        self.barrier.wait();
        self.busy[end].store(true, SeqCst);
    }

    /// Ends the order after so many rounds.
    fn fail(&self, lane: &Lane, rounds: u64, error: impl Into<JobError>) {
        locked(&lane.measured).trouble.get_or_insert(error.into().into());
        self.count.fetch_min(rounds, SeqCst);
    }

    fn count_check(&self, lane: &Lane, rounds: u64, checked: Checked) {
        let damage = match checked {
            Ok(damage) => damage,
            Err(error) => return self.fail(lane, rounds, error),
        };
        let mut measured = locked(&lane.measured);
        measured.checked += 1;
        measured.wrong += u64::from(damage.is_some());
        measured.damage = measured.damage.take().or(damage);
    }

    fn connect(&self, endpoint: &mut Endpoint, end: usize) {
        for lane in self.lanes_of(end) {
            let Some((remotes, other)) = lane.remotes.zip(lane.path.ends().find(|&it| it != end))
            else {
                continue;
            };
            let access =
                endpoint.connect(other, remotes[usize::from(lane.path.to == Some(other))][0]);
            let mut measured = locked(&lane.measured);
            measured.direct = measured.direct.map(|so_far| so_far && access == Ok(true));
            measured.refusal = measured.refusal.take().or(access.err());
        }
    }

    /// One end's part.
    pub(super) fn run(&self, endpoint: &mut Endpoint, end: usize, step: &dyn Fn()) {
        let lands_here = |lane: &&Lane| lane.path.to.or(lane.path.from) == Some(end);
        let driven = self.lanes.iter().find(|lane| lane.path.driver() == Some(end));
        let landing = self.lanes.iter().find(lands_here);
        let copy = |lane: &Lane, round| Copy { order: self.order.number, path: lane.path, round };
        // The host's checks of many devices would take its memory's bandwidth from their copies.
        let checks_apart = self.lanes.len() > 1 && self.lanes[0].path.to.is_none();
        self.busy[end].store(true, SeqCst);
        self.connect(endpoint, end);
        let prepared = endpoint.prepare(self.order.number);
        driven.or(landing).into_iter().for_each(|lane| self.note_memory(lane, end, &prepared));
        self.meet(end);

        let (began, mut timed, mut round, mut unchecked) = (Timer::start(), None, 0, None);
        while round < self.count.load(SeqCst) {
            timed = timed.or((round == 1).then(Timer::start));
            let landed = unchecked.take();
            let checked = match driven {
                Some(lane) => self.send(endpoint, lane, copy(lane, round), landed),
                None => landed.map(|landed| endpoint.check(landed)),
            };
            landing
                .zip(checked)
                .into_iter()
                .for_each(|(lane, it)| self.count_check(lane, round + 1, it));
            if checks_apart || self.lanes[0].staging.is_some() {
                self.meet(end);
            }
            if let Some(lane) = landing.filter(|lane| !lane.has_failed()) {
                match (&lane.staging, checks_apart) {
                    (Some(staging), _) => {
                        self.take_staged(endpoint, lane, copy(lane, round), staging)
                    }
                    (None, true) => {
                        self.count_check(lane, round + 1, endpoint.check(copy(lane, round)))
                    }
                    (None, false) => {}
                }
            }
            let is_over = self.order.duration.is_some_and(|limit| began.elapsed() >= limit);
            if is_over && round >= FEWEST_COPIES {
                self.count.fetch_min(round + 1, SeqCst);
            }
            step();
            self.meet(end);
            // What a failed copy left is no evidence.
            let is_sound = |lane: &&Lane| !checks_apart && !lane.has_failed();
            unchecked = landing.filter(is_sound).map(|lane| copy(lane, round));
            round += 1;
        }
        if let Some((lane, timed)) = driven.zip(timed) {
            locked(&lane.measured).loop_seconds = timed.elapsed().as_secs_f64();
        }
        if let Some((lane, landed)) = landing.zip(unchecked) {
            self.count_check(lane, round, endpoint.check(landed));
        }
        let is_damaged = |lane: &&Lane| lane.path.to.is_some() && locked(&lane.measured).wrong > 0;
        if let Some(lane) = landing.filter(is_damaged) {
            self.note_memory(lane, end, &endpoint.has_sound_slots());
        }
        self.busy[end].store(false, SeqCst);
    }

    /// For a moment at which no round is under way.
    fn note_memory(&self, lane: &Lane, end: usize, is_sound: &Result<bool, Error>) {
        match is_sound {
            Ok(true) => {}
            Ok(false) => {
                locked(&lane.measured).has_bad_memory[usize::from(lane.path.to == Some(end))] =
                    true;
                self.count.fetch_min(0, SeqCst);
            }
            Err(error) => self.fail(lane, 0, error.clone()),
        }
    }

    fn send(
        &self,
        endpoint: &mut Endpoint,
        lane: &Lane,
        copy: Copy,
        landed: Option<Copy>,
    ) -> Option<Checked> {
        let inject =
            self.order.inject.filter(|it| copy.round == 1 || (it.repeats() && copy.round > 1));
        match inject {
            Some(Injection::Crash) => accelkit_os::segfault(),
            Some(Injection::Hang) => loop {
                std::thread::park();
            },
            Some(Injection::SkippedWrite) => return landed.map(|landed| endpoint.check(landed)),
            Some(_) | None => {}
        }
        let mut staging = lane.staging.as_ref().map(locked);
        let destination = match (lane.remotes, &mut staging) {
            (Some([_, slots]), _) => Destination::Peer(slots),
            (None, Some(staging)) => Destination::Staging(&mut staging.0),
            (None, None) => Destination::Host,
        };
        let (time, checked) = endpoint.send(copy, destination, landed);
        let spoiled = |time| inject.map_or(Ok(()), |_| endpoint.spoil(copy)).map(|()| time);
        match (time.and_then(spoiled), &mut staging) {
            (Ok(time), Some(staging)) => staging.1 = time,
            (Ok(time), None) => lane.add_time(copy.round, time),
            (Err(error), _) => self.fail(lane, copy.round + 1, error),
        }
        checked
    }

    fn take_staged(
        &self,
        endpoint: &mut Endpoint,
        lane: &Lane,
        copy: Copy,
        staging: &Mutex<(Vec<u8>, Duration)>,
    ) {
        let (staged, first_half) = &*locked(staging);
        let taken: Result<_, Error> = endpoint.take_staged(copy, staged);
        match taken {
            Ok(time) => lane.add_time(copy.round, *first_half + time),
            Err(error) => self.fail(lane, copy.round + 1, error),
        }
    }
}
