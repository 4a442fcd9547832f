//! The parent's side of probes. Every wait has a deadline, and all probes are waited for at once.

use std::time::{Duration, Instant};

use accelkit_model::{Cause, EnvChange, Found, LibraryRecord, Logged, Readings, State};
use accelkit_os::{Child, Event, Silence, Stopwatch};
use serde::de::DeserializeOwned;

use super::protocol::{Location, PROBE_ROLE, Reply, Request, SourceError, Wanted};
use crate::Settings;
use crate::probe::protocol::Inquiry;
use crate::source::{Key, Source};

const TICK: Duration = Duration::from_millis(50);
/// A probe that has died is started again this much later.
const RESTART_DELAY: Duration = Duration::from_secs(5);

/// A process that keeps one source open.
#[derive(Debug)]
pub(crate) struct Probe {
    pub source: &'static Source,
    pub error: Option<SourceError>,
    pub cards: Vec<Slot>,
    pub libraries: Vec<LibraryRecord>,
    child: Option<Child>,
    started: bool,
    /// Since the start, or since readings were asked for.
    waited: Stopwatch,
    round: u64,
    /// Set when a probe that had started dies.
    died: Option<Instant>,
}

#[derive(Debug)]
pub(crate) struct Slot {
    pub found: Vec<Found>,
    /// The latest answer, if it was ever asked.
    pub location: Option<Location>,
    phase: Phase,
    readings: Option<Vec<Readings>>,
    late: Vec<Vec<Readings>>,
}

#[derive(Clone, Copy, Debug)]
enum Phase {
    Opening,
    Identifying(Stopwatch),
    Idle,
    Reading(u64),
}

/// Waits until no probe owes an answer that could still come in time.
pub(crate) fn attend(probes: &mut [Probe], settings: &Settings) {
    while settings.signals.interruption().is_none() {
        let settled: Vec<bool> = probes.iter_mut().map(|probe| probe.settled(settings)).collect();
        if !settled.contains(&false) {
            return;
        }
        accelkit_os::wait(probes.iter().filter_map(|probe| probe.child.as_ref()), TICK);
    }
}

fn spawn(settings: &Settings, env: &EnvChange, first: &Request) -> Result<Child, SourceError> {
    let spawned = settings.launcher.spawn(PROBE_ROLE, env);
    let mut child = spawned
        .map_err(|error| SourceError::Broken(format!("its probe did not start: {error}")))?;
    // If this fails the probe has died, which is found like any other death.
    child.send(first).logged();
    Ok(child)
}

fn no_answer(time: Duration) -> SourceError {
    SourceError::Broken(format!("it did not answer within {} s", time.as_secs_f64()))
}

impl Probe {
    pub(crate) fn start(source: &'static Source, settings: &Settings) -> Self {
        let child = spawn(
            settings,
            &(source.environment)(),
            &Request::Start(source.name.to_owned(), settings.root.path().into()),
        );
        Self {
            source,
            error: child.as_ref().err().cloned(),
            cards: Vec::new(),
            libraries: Vec::new(),
            child: child.ok(),
            started: false,
            waited: Stopwatch::start(),
            round: 0,
            died: None,
        }
    }

    /// Asks each card that is not still busy with an earlier request, or just one for its usage.
    pub(crate) fn request_readings(&mut self, settings: &Settings, only: Option<&Key>) {
        self.request(settings, only, if only.is_some() { Wanted::Usage } else { Wanted::Readings });
    }

    pub(crate) fn request_locations(&mut self, settings: &Settings) {
        self.request(settings, None, Wanted::Location);
    }

    fn request(&mut self, settings: &Settings, only: Option<&Key>, wanted: Wanted) {
        if self.died.is_some_and(|at| at.elapsed() >= RESTART_DELAY) && self.child.is_none() {
            // The new probe starts in the background, so that the other sources keep their pace.
            *self = Self {
                round: self.round,
                died: Some(Instant::now()),
                ..Self::start(self.source, settings)
            };
        }
        // From here on, an answer to an earlier round is late.
        self.round += 1;
        self.receive();
        self.waited = Stopwatch::start();
        let mut cards = Vec::new();
        for (index, slot) in self.cards.iter_mut().enumerate() {
            slot.readings = None;
            let has = |key: &Key| slot.found.iter().any(|it| self.source.key(index, it) == *key);
            let is_meant = only.is_none_or(|key: &Key| has(key) && !self.source.is_supplement);
            if is_meant && matches!(slot.phase, Phase::Idle) {
                slot.phase = Phase::Reading(self.round);
                cards.push(index);
            }
        }
        if let Some(child) = self.child.as_mut().filter(|_| !cards.is_empty()) {
            child.send(&Request::Read { round: self.round, cards, wanted }).logged();
        }
    }

    /// Each entry with the card's position, and its readings or the cause of their absence.
    pub(crate) fn take_readings(&mut self) -> Vec<(usize, &Found, Result<Readings, Cause>)> {
        let cause = if self.child.is_some() { Cause::Timeout } else { Cause::Error };
        let mut all = Vec::new();
        for (index, slot) in self.cards.iter_mut().enumerate() {
            let mut fresh = slot.readings.take().unwrap_or_default().into_iter();
            all.extend(slot.found.iter().map(|found| (index, found, fresh.next().ok_or(cause))));
        }
        all
    }

    /// Each entry's events from readings that came too late. Their values are stale, but these
    /// still happened.
    pub(crate) fn take_late_events(&mut self) -> Vec<(usize, &Found, Vec<accelkit_model::Event>)> {
        let mut all = Vec::new();
        for (index, slot) in self.cards.iter_mut().enumerate() {
            for readings in slot.late.drain(..) {
                let events = readings.into_iter().map(|it| it.events.unwrap_or_default());
                all.extend(
                    slot.found.iter().zip(events).map(|(found, events)| (index, found, events)),
                );
            }
        }
        all
    }

    /// Ends a probe that has nothing to read.
    pub(crate) fn retire_if_empty(&mut self) {
        if self.cards.is_empty() {
            (self.child, self.died) = (None, None);
        }
    }

    pub(crate) fn pid(&self) -> Option<u32> {
        self.child.as_ref().map(Child::pid)
    }

    pub(crate) fn kill(&mut self) {
        self.child.iter_mut().for_each(Child::kill);
    }

    fn settled(&mut self, settings: &Settings) -> bool {
        self.receive();
        let (waited, round) = (self.waited.read(), self.round);
        let (starting, reading) = (waited < settings.start_timeout, waited < settings.read_timeout);
        if round == 0 && !self.started && self.child.is_some() && !starting {
            self.end(no_answer(settings.start_timeout));
        }
        let owes = |slot: &mut Slot| match &mut slot.phase {
            Phase::Opening => round == 0 && starting,
            Phase::Identifying(since) => round == 0 && since.read() < settings.read_timeout,
            Phase::Reading(asked) => *asked == round && reading,
            Phase::Idle => false,
        };
        let owing = self.cards.iter_mut().map(owes).filter(|&owes| owes).count();
        self.child.is_none() || ((self.started || round > 0) && owing == 0)
    }

    fn receive(&mut self) {
        while let Some(event) = self.child.as_mut().and_then(Child::next_event) {
            match event {
                Event::Message(reply) => self.accept(reply),
                Event::Garbled(cause) => {
                    self.end(SourceError::Broken(format!("its probe sent nonsense: {cause}")))
                }
                Event::Exited(exit) => self.end(SourceError::Broken(format!("its probe {exit}"))),
            }
        }
    }

    fn accept(&mut self, reply: Reply) {
        let card = match reply {
            Reply::Libraries(libraries) => return self.libraries = libraries,
            Reply::Started(Err(error)) => return self.end(error),
            Reply::Started(Ok(outlines)) => {
                let slot = |mut found: Vec<Found>| {
                    found.iter_mut().for_each(|entry| entry.state = State::Unresponsive);
                    Slot {
                        found,
                        location: None,
                        phase: Phase::Opening,
                        readings: None,
                        late: Vec::new(),
                    }
                };
                (self.cards, self.started) = (outlines.into_iter().map(slot).collect(), true);
                return;
            }
            Reply::Opened(card)
            | Reply::Identified(card, _)
            | Reply::Located(card, _)
            | Reply::Read { card, .. } => card,
        };
        let Some(slot) = self.cards.get_mut(card) else { return };
        slot.phase = Phase::Idle;
        match reply {
            Reply::Started(_) | Reply::Libraries(_) => {}
            Reply::Opened(_) => slot.phase = Phase::Identifying(Stopwatch::start()),
            Reply::Identified(_, found) => slot.found = found,
            Reply::Located(_, location) => slot.location = Some(location),
            Reply::Read { round, readings, .. } if round == self.round => {
                slot.readings = Some(readings);
            }
            Reply::Read { readings, .. } => slot.late.push(readings),
        }
    }

    fn end(&mut self, error: SourceError) {
        tracing::debug!("the source {} has no cards: {error:?}", self.source.name);
        (self.child, self.error) = (None, Some(error));
        self.died = (self.started || self.died.is_some()).then(Instant::now);
    }
}

/// One question to a probe of its own. Several can be under way at once.
pub(crate) struct Question(Result<Child, SourceError>, Stopwatch);

impl Question {
    pub(crate) fn ask(inquiry: Inquiry, env: &EnvChange, settings: &Settings) -> Self {
        Self(spawn(settings, env, &Request::Ask(inquiry)), Stopwatch::start())
    }

    pub(crate) fn answer<T: DeserializeOwned>(self, settings: &Settings) -> Result<T, SourceError> {
        let (mut child, mut waited) = (self.0?, self.1);
        let error = |silence| match silence {
            Silence::Garbled(cause) => {
                SourceError::Broken(format!("its probe sent nonsense: {cause}"))
            }
            Silence::Exited(exit) => SourceError::Broken(format!("its probe {exit}")),
            Silence::Interrupted => SourceError::Broken("it was interrupted".to_owned()),
            Silence::Late => no_answer(settings.start_timeout),
        };
        child.answer(&mut waited, settings.start_timeout, &settings.signals).map_err(error)?
    }
}
