//! Where the network carries no notes, leaders that wait for it show through the store that they live.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::rank::Rank;
use crate::{Error, Store};

/// A store in a file grows with each.
const BEATS_IN_A_TIMEOUT: u32 = 30;
const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);
const MISSED_BEATS: u32 = 5;

#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Beat {
    Waiting { nanos: u64 },
    Failed(Error),
}

pub(crate) struct Heartbeats {
    pub store: Arc<dyn Store>,
    /// The start of the group's keys.
    pub prefix: String,
}

impl fmt::Debug for Heartbeats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Heartbeats")
    }
}

/// What one wait has seen.
pub(super) struct Listening {
    interval: Duration,
    last: Instant,
    /// By host: its latest beat, and when that was seen to change.
    seen: Vec<(Option<Beat>, Option<Instant>)>,
}

impl Listening {
    pub fn new(own: &Rank, timeout: Duration) -> Self {
        Self {
            interval: (timeout / BEATS_IN_A_TIMEOUT).max(SHORTEST_INTERVAL),
            last: Instant::now(),
            seen: own.layout.hosts.iter().map(|_| (None, None)).collect(),
        }
    }

    pub fn is_silent(&self, host: usize) -> bool {
        self.seen[host].1.is_none_or(|it| it.elapsed() > MISSED_BEATS * self.interval)
    }
}

impl Heartbeats {
    fn key(&self, host: usize) -> String {
        format!("{}/heartbeat/{host}", self.prefix)
    }

    fn post(&self, own: &Rank, beat: &Beat) {
        let text = serde_json::to_vec(beat).expect("it has no maps");
        if let Err(error) = self.store.set(&self.key(own.host()), &text) {
            tracing::warn!("the other hosts cannot be told of this one: {error}");
        }
    }

    pub(super) fn report(&self, own: &Rank, failure: Error) {
        self.post(own, &Beat::Failed(failure));
    }

    /// Fails with what another host has reported. Unless `is_hurried`, it keeps to its interval.
    pub(super) fn poll(
        &self,
        own: &Rank,
        listening: &mut Listening,
        is_hurried: bool,
    ) -> Result<(), Error> {
        if listening.last.elapsed()
            < if is_hurried { SHORTEST_INTERVAL } else { listening.interval }
        {
            return Ok(());
        }
        listening.last = Instant::now();
        self.post(own, &Beat::Waiting { nanos: accelkit_os::monotonic_nanos() });
        for (host, seen) in listening.seen.iter_mut().enumerate().filter(|it| it.0 != own.host()) {
            let text = self.store.get(&self.key(host)).unwrap_or_else(|error| {
                tracing::warn!("the other hosts cannot be heard: {error}");
                None
            });
            match text.and_then(|it| serde_json::from_slice(&it).ok()) {
                Some(Beat::Failed(error)) => return Err(error),
                beat if beat.is_some() && beat != seen.0 => *seen = (beat, Some(Instant::now())),
                _ => {}
            }
        }
        Ok(())
    }
}
