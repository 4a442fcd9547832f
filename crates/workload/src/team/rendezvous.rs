//! How the nodes of a job find each other and pass small messages: as files in a folder that all see.
//!
//! A node leaves a marker when its burn starts, so that later nobody waits for one that will never
//! come. The lowest node with a marker leads. It calls, the others answer with the call's nonce and
//! one of their own, and its roster repeats theirs. So no file of an earlier job is ever believed.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use accelkit_model::{Code, Logged, Problem, io_cause};
use accelkit_os::{Stopwatch, files};
use accelkit_worker::JobNodes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::random::random_seed;

const MARKER: &str = "node-";
/// Larger jobs look at the folder less often, so that a file server sees this many looks a pause.
const LOOKS_PER_PAUSE: u32 = 128;

/// Waits a moment, and says whether to go on.
pub(crate) type Pause<'a> = &'a mut dyn FnMut() -> bool;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Waits {
    /// For a node to leave its marker, from when this one left its own.
    pub marker: Duration,
    /// For a node that has a marker to come, and later to show that it is alive.
    pub node: Duration,
}

#[derive(Debug)]
pub(crate) struct Rendezvous {
    pub job: JobNodes,
    folder: PathBuf,
    nonce: u64,
    announced: Instant,
    written: RefCell<BTreeSet<PathBuf>>,
}

#[derive(Serialize, Deserialize)]
struct Hello<T> {
    call: u64,
    nonce: u64,
    about: T,
}

/// The nodes that have met, each with what it said of itself.
pub(crate) struct Meeting<'a, T> {
    pub nodes: BTreeMap<u32, T>,
    pub leader: u32,
    /// The leader's nonce.
    pub id: u64,
    place: &'a Rendezvous,
    waits: Waits,
    /// Dropping the sender ends the thread.
    heartbeat: Option<(Sender<()>, JoinHandle<()>)>,
}

fn write(path: &Path, value: &impl Serialize) -> io::Result<()> {
    let bytes = serde_json::to_vec(value)?;
    files::replace(path, &|file| file.write_all(&bytes))
}

impl Rendezvous {
    /// Leaves this node's marker, in a hidden folder of the job's own within `folder`.
    pub(crate) fn announce(job: JobNodes, folder: &Path) -> Result<Self, Problem> {
        let folder = folder.join(format!(".accelkit-rendezvous-{}", job.id));
        let nonce = random_seed() << 32 | random_seed();
        let own =
            Self { job, folder, nonce, announced: Instant::now(), written: RefCell::default() };
        // A node that leaves removes the folder if it is empty, which it may just have been.
        let attempt = || {
            std::fs::create_dir_all(&own.folder)?;
            own.put(&format!("{MARKER}{}", own.job.rank), &0)
        };
        attempt().or_else(|_| attempt()).map_err(|error| own.problem(&error))?;
        Ok(own)
    }

    pub(crate) fn problem(&self, error: &io::Error) -> Problem {
        let message = format!("{} cannot be used: {}", self.folder.display(), io_cause(error));
        let remedy = "Pass --rendezvous with a folder that all nodes can write.";
        Problem::new(Code::NodeAbsent, message, remedy)
    }

    fn put(&self, name: &str, value: &impl Serialize) -> io::Result<()> {
        self.written.borrow_mut().insert(self.folder.join(name));
        write(&self.folder.join(name), value)
    }

    fn get<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        match std::fs::read(self.folder.join(name)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            read => serde_json::from_slice(&read.logged()?).logged(),
        }
    }

    fn pause(&self, pause: Pause<'_>) -> bool {
        let goes_on = (0..self.job.nodes.div_ceil(LOOKS_PER_PAUSE)).all(|_| pause());
        // NFS goes on saying that a file is absent until its folder is opened again.
        std::fs::read_dir(&self.folder).logged();
        goes_on
    }

    fn markers(&self) -> io::Result<BTreeSet<u32>> {
        let mut found = BTreeSet::from([self.job.rank]);
        for entry in std::fs::read_dir(&self.folder)? {
            let name = entry?.file_name();
            let rank = name.to_str().and_then(|name| name.strip_prefix(MARKER)?.parse().ok());
            found.extend(rank.filter(|rank: &u32| *rank < self.job.nodes));
        }
        Ok(found)
    }

    /// Tells the others not to wait for this node, and removes all that it has written.
    pub(crate) fn withdraw(&self) {
        self.written.take().into_iter().for_each(|path| _ = std::fs::remove_file(path).logged());
        // It succeeds for the last node to leave.
        std::fs::remove_dir(&self.folder).logged();
    }

    /// `None` if no other node came in time, or `pause` said to stop.
    pub(crate) fn meet<T: Clone + Serialize + DeserializeOwned>(
        &self,
        about: &T,
        waits: Waits,
        pause: Pause<'_>,
    ) -> io::Result<Option<Meeting<'_, T>>> {
        let (rank, mut waited) = (self.job.rank, Stopwatch::start());
        let hello = |call| Hello { call, nonce: self.nonce, about: about.clone() };
        let (mut heard, mut answered) = (BTreeMap::from([(rank, hello(self.nonce))]), None);
        self.put(&format!("call-{rank}"), &self.nonce)?;
        let (leader, roster) = loop {
            let markers = self.markers()?;
            let leader = markers.first().copied().unwrap_or(rank);
            if leader == rank {
                for &node in &markers {
                    let read = || self.get::<Hello<T>>(&format!("hello-{node}"));
                    let fresh = (!heard.contains_key(&node)).then(read).flatten();
                    heard.extend(fresh.filter(|it| it.call == self.nonce).map(|it| (node, it)));
                }
                let are_all_known = markers.len() == self.job.nodes as usize
                    || self.announced.elapsed() >= waits.marker;
                let have_all_come = markers.iter().all(|node| heard.contains_key(node));
                if are_all_known && have_all_come || waited.read() >= waits.node {
                    self.put(&format!("roster-{rank}"), &heard)?;
                    break (leader, heard);
                }
            } else {
                let call = self.get::<u64>(&format!("call-{leader}"));
                if let Some(call) = call.filter(|_| call != answered) {
                    self.put(&format!("hello-{rank}"), &hello(call))?;
                    answered = Some(call);
                }
                let roster = self.get::<BTreeMap<u32, Hello<T>>>(&format!("roster-{leader}"));
                let is_ours = |all: &BTreeMap<_, Hello<T>>| {
                    all.get(&rank).is_some_and(|it| it.nonce == self.nonce)
                };
                if let Some(roster) = roster.filter(is_ours) {
                    break (leader, roster);
                }
            }
            // The leader may come as late as it then waits.
            if waited.read() >= 2 * waits.node || !self.pause(pause) {
                return Ok(None);
            }
        };
        let id = roster[&rank].call;
        let nodes: BTreeMap<_, _> = roster.into_iter().map(|(node, it)| (node, it.about)).collect();
        if nodes.len() < 2 {
            return Ok(None);
        }
        let heartbeat = Some(self.start_heartbeat(waits.node / 5)?);
        Ok(Some(Meeting { nodes, leader, id, place: self, waits, heartbeat }))
    }

    fn start_heartbeat(&self, interval: Duration) -> io::Result<(Sender<()>, JoinHandle<()>)> {
        let (sender, receiver) = channel();
        let marker = self.folder.join(format!("{MARKER}{}", self.job.rank));
        let beats = (1u64..)
            .take_while(move |_| receiver.recv_timeout(interval) == Err(RecvTimeoutError::Timeout));
        let beat = move || beats.for_each(|count| _ = write(&marker, &count).logged());
        Ok((sender, std::thread::Builder::new().spawn(beat)?))
    }
}

impl Drop for Rendezvous {
    fn drop(&mut self) {
        self.withdraw();
    }
}

impl<T> Meeting<'_, T> {
    pub(crate) fn job(&self) -> &JobNodes {
        &self.place.job
    }

    fn name(&self, topic: &str, from: u32) -> String {
        format!("{:x}-{topic}-{from}", self.id)
    }

    /// A node posts on each topic once.
    pub(crate) fn post(&self, topic: &str, message: &impl Serialize) -> io::Result<()> {
        self.place.put(&self.name(topic, self.place.job.rank), message)
    }

    /// Waits for these nodes' messages, for as long as each is alive. Those that never come are left out.
    pub(crate) fn gather<M: DeserializeOwned>(
        &self,
        topic: &str,
        from: impl IntoIterator<Item = u32>,
        pause: Pause<'_>,
    ) -> BTreeMap<u32, M> {
        let (mut found, place) = (BTreeMap::new(), self.place);
        let mut awaited: Vec<_> =
            from.into_iter().map(|it| (it, None, Stopwatch::start())).collect();
        loop {
            awaited.retain_mut(|(node, last, silence)| {
                if let Some(message) = place.get(&self.name(topic, *node)) {
                    found.insert(*node, message);
                    return false;
                }
                let beat = place.get::<u64>(&format!("{MARKER}{node}"));
                if std::mem::replace(last, beat) != beat {
                    *silence = Stopwatch::start();
                }
                // A marker that is being replaced may seem to be absent for a moment.
                silence.read() < self.waits.node / if beat.is_some() { 1 } else { 20 }
            });
            if awaited.is_empty() || !place.pause(pause) {
                return found;
            }
        }
    }

    pub(crate) fn receive<M: DeserializeOwned>(
        &self,
        topic: &str,
        from: u32,
        pause: Pause<'_>,
    ) -> Option<M> {
        self.gather(topic, [from], pause).remove(&from)
    }

    /// For the leader, whose last message must stay until these nodes have read it and left.
    pub(crate) fn see_off(&self, nodes: &BTreeSet<u32>, pause: Pause<'_>) {
        let mut waited = Stopwatch::start();
        let is_anyone_left = || {
            let markers = self.place.markers().logged().unwrap_or_default();
            markers.intersection(nodes).any(|node| *node != self.leader)
        };
        while is_anyone_left() && waited.read() < self.waits.node && self.place.pause(pause) {}
    }
}

impl<T> Drop for Meeting<'_, T> {
    fn drop(&mut self) {
        if let Some((sender, thread)) = self.heartbeat.take() {
            drop(sender);
            thread.join().logged();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LONG: Duration = Duration::from_secs(60);

    fn announce(folder: &Path, rank: u32, nodes: u32) -> Rendezvous {
        let job = JobNodes { nodes, rank, id: "job".to_owned(), hosts: Vec::new() };
        Rendezvous::announce(job, folder).unwrap()
    }

    fn pause() -> bool {
        std::thread::sleep(Duration::from_millis(2));
        true
    }

    /// The leader, and the sum of what the nodes that met said of themselves.
    fn meet_all(nodes: Vec<Rendezvous>, waits: Waits, about: u32) -> Vec<(u32, u32)> {
        let meet = move |own: Rendezvous| {
            let meeting = own.meet(&about, waits, &mut pause).unwrap().unwrap();
            meeting.post("word", &about).unwrap();
            let words = meeting.gather::<u32>("word", meeting.nodes.keys().copied(), &mut pause);
            assert_eq!(words, meeting.nodes);
            let found = (meeting.leader, words.values().sum());
            drop(meeting);
            // As a job that is killed leaves its files.
            own.written.take();
            found
        };
        let threads: Vec<_> =
            nodes.into_iter().map(|it| std::thread::spawn(move || meet(it))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    }

    #[test]
    fn files_of_an_earlier_job_with_the_same_name_are_not_believed() {
        let folder = tempfile::tempdir().unwrap();
        for about in [1, 10] {
            let nodes = (0..3).map(|rank| announce(folder.path(), rank, 3)).collect();
            assert_eq!(
                meet_all(nodes, Waits { marker: LONG, node: LONG }, about),
                [(0, 3 * about); 3]
            );
        }
    }

    #[test]
    fn next_node_leads_if_the_first_has_withdrawn() {
        let folder = tempfile::tempdir().unwrap();
        let mut nodes: Vec<_> = (0..3).map(|rank| announce(folder.path(), rank, 3)).collect();
        drop(nodes.remove(0));
        assert_eq!(meet_all(nodes, Waits { marker: Duration::ZERO, node: LONG }, 1), [(1, 2); 2]);
    }

    #[test]
    fn node_that_sees_no_marker_does_not_wait_and_leaves_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let (own, waits) =
            (announce(folder.path(), 1, 2), Waits { marker: Duration::ZERO, node: LONG });
        assert!(own.meet(&0, waits, &mut || panic!("it waited")).unwrap().is_none());
        drop(own);
        assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    }
}
