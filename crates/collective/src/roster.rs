//! The ranks introduce themselves through a store, before any transport is chosen.

use std::sync::Arc;
use std::time::{Duration, Instant};

use accelkit_os::memory::{Shared, WhereaboutsFields as Place};
use accelkit_os::{ProcessId, host_name, memory_domain};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::{named, other_version};
use crate::layout::Layout;
use crate::segment::{MAX_RANKS, Segment};
use crate::{Error, Interrupt, Store};

/// The store, the timeout, and what ends the wait sooner.
pub(crate) type Waiting<'a> = (&'a dyn Store, Duration, Interrupt<'a>);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Member {
    size: usize,
    host: String,
    name: String,
    pub process: ProcessId,
    /// Rank 0's. The kernel lets only its own user open it.
    memory: Option<Place>,
    note: String,
}

#[derive(Clone, Debug)]
pub struct Roster {
    pub(crate) rank: usize,
    pub(crate) members: Vec<Member>,
    pub(crate) layout: Layout,
    prefix: String,
    _memory: Option<Arc<Shared>>,
}

fn create(bytes: usize) -> Result<Arc<Shared>, Error> {
    Shared::new(bytes).map_err(|it| Error::System(it.to_string()))
}

fn place_of(memory: &Shared) -> Place {
    memory.whereabouts().into()
}

fn too_many() -> Error {
    Error::Invalid(format!("a group has at most {MAX_RANKS} ranks on one host"))
}

fn late(ranks: Vec<usize>, timeout: Duration) -> Error {
    Error::Timeout { ranks, what: format!("to form the group within {timeout:?}") }
}

/// Between two looks at the store.
fn pause(since: Instant, interrupt: Interrupt<'_>) -> Result<(), Error> {
    if interrupt() {
        return Err(Error::Interrupted);
    }
    std::thread::sleep(
        (since.elapsed() / 8).clamp(Duration::from_micros(500), Duration::from_millis(50)),
    );
    Ok(())
}

impl Roster {
    /// Groups that share a store and a `name` must be formed in the same order by the same ranks.
    /// Each rank's `note` is passed to all.
    pub fn gather(
        store: &dyn Store,
        words: (&str, &str),
        place: (usize, usize),
        timeout: Duration,
        interrupt: Interrupt<'_>,
    ) -> Result<Self, Error> {
        Self::gather_on(store, words, place, (memory_domain(), host_name()), timeout, interrupt)
    }

    /// As [`Self::gather`], on the host of this domain and name. Ranks of one domain share memory.
    pub fn gather_on(
        store: &dyn Store,
        (name, note): (&str, &str),
        (rank, size): (usize, usize),
        (domain, host): (String, String),
        timeout: Duration,
        interrupt: Interrupt<'_>,
    ) -> Result<Self, Error> {
        if rank >= size {
            return Err(Error::Invalid(format!("there is no rank {rank} among {size}")));
        }
        let memory =
            (rank == 0 && size <= MAX_RANKS).then(|| create(Segment::bytes(size))).transpose()?;
        let own = Member {
            size,
            host: domain,
            name: host,
            process: ProcessId::own(),
            memory: memory.as_deref().map(place_of),
            note: note.into(),
        };
        let turn = store.add(&format!("accelkit/{name}/{rank}"), 1)?;
        let prefix = format!("accelkit/{name}/{turn}");
        let key = |rank| format!("{prefix}/{rank}");
        store.set(&key(rank), &serde_json::to_vec(&own).expect("its keys are text"))?;

        let (mut members, start) = (vec![None::<Member>; size], Instant::now());
        loop {
            let is_late = start.elapsed() >= timeout;
            for (rank, member) in members.iter_mut().enumerate().filter(|it| it.1.is_none()) {
                *member = store.get(&key(rank))?.and_then(|it| serde_json::from_slice(&it).ok());
                // Thousands of ranks that all asked for each other would swamp the store.
                if member.is_none() && size > MAX_RANKS && !is_late {
                    break;
                }
            }
            let those = |test: &dyn Fn(&Option<Member>) -> bool| -> Vec<usize> {
                (0..size).filter(|&rank| test(&members[rank])).collect()
            };
            let odd = those(&|it| it.as_ref().is_some_and(|it| it.size != size));
            if let Some(other) = odd.first().and_then(|&it| members[it].as_ref()) {
                let (who, theirs) = (named(&odd[..1]), other.size);
                return Err(Error::Mismatch(format!(
                    "the size is {theirs} for {who} and {size} for rank {rank}"
                )));
            }
            let absent = those(&Option::is_none);
            if absent.is_empty() {
                let members = Vec::from_iter(members.into_iter().flatten());
                let layout = Layout::new(members.iter().map(|it| (&*it.host, &*it.name)));
                return Ok(Self { rank, members, layout, prefix, _memory: memory });
            }
            let dead = those(&|it| {
                it.as_ref().is_some_and(|it| it.host == own.host && it.process.has_ended())
            });
            if !dead.is_empty() {
                return Err(Error::Died(dead));
            }
            if is_late {
                return Err(late(absent, timeout));
            }
            pause(start, interrupt)?;
        }
    }

    /// Each rank's host and note.
    pub fn notes(&self) -> impl Iterator<Item = (&str, &str)> {
        self.members.iter().map(|it| (&*it.host, &*it.note))
    }

    /// No other group has keys that start with this.
    pub fn prefix(&self) -> &str {
        &self.prefix
    }

    /// Of a group on one host.
    pub(crate) fn segment(&self) -> Result<Segment, Error> {
        let (place, size) = (self.members[0].memory.ok_or_else(too_many)?, self.members.len());
        Ok(Segment::new(self.open(0, place, Segment::bytes(size))?, size))
    }

    /// Of a group on several: this host's segment, and so many bytes more. Its leader makes both.
    pub(crate) fn memory_of_host(
        &self,
        bytes: usize,
        waiting: Waiting<'_>,
    ) -> Result<(Segment, Arc<Shared>), Error> {
        if self.layout.most_seats > MAX_RANKS {
            return Err(too_many());
        }
        let ranks = &self.layout.hosts[self.layout.host_of(self.rank)].ranks;
        let (sizes, mut made) = ([Segment::bytes(ranks.len()), bytes], Vec::new());
        let make = || {
            made = sizes.into_iter().map(create).collect::<Result<_, _>>()?;
            Ok([place_of(&made[0]), place_of(&made[1])])
        };
        let places: [Place; 2] = self.hand_out("memory", ranks[0], make, waiting)?;
        let open = |at: usize| self.open(ranks[0], places[at], sizes[at]);
        Ok((Segment::new(open(0)?, ranks.len()), open(1)?))
    }

    /// The value that one rank makes for others, or its failure to.
    pub(crate) fn hand_out<T: Serialize + DeserializeOwned>(
        &self,
        name: &str,
        maker: usize,
        make: impl FnOnce() -> Result<T, Error>,
        (store, timeout, interrupt): Waiting<'_>,
    ) -> Result<T, Error> {
        let (key, start) = (format!("{}/{name}/{maker}", self.prefix), Instant::now());
        if maker == self.rank {
            let made = make();
            store.set(&key, &serde_json::to_vec(&made).expect("it has no maps"))?;
            return made;
        }
        loop {
            if let Some(text) = store.get(&key)? {
                return serde_json::from_slice(&text).map_err(|_| other_version())?;
            }
            if start.elapsed() >= timeout {
                return Err(late(vec![maker], timeout));
            }
            let (theirs, own) = (&self.members[maker], &self.members[self.rank]);
            if theirs.host == own.host && theirs.process.has_ended() {
                return Err(Error::Died(vec![maker]));
            }
            pause(start, interrupt)?;
        }
    }

    fn open(&self, owner: usize, place: Place, bytes: usize) -> Result<Arc<Shared>, Error> {
        match Shared::open(place.into()) {
            Ok(memory) if memory.bytes() == bytes => Ok(memory),
            _ if self.members[owner].process.has_ended() => Err(Error::Died(vec![owner])),
            Ok(_) => Err(other_version()),
            Err(error) => {
                Err(Error::System(format!("the memory of rank {owner} cannot be opened: {error}")))
            }
        }
    }
}
