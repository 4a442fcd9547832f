//! Runs a collective over all hosts.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::areas::{Areas, Intent, Set};
use super::exchange::Exchanger;
use super::network::Network;
use super::plan::{Plan, Planner, Traffic, window_bytes};
use super::watch::Witness;
use crate::error::other_version;
use crate::op_queue::{Completion, OpQueue};
use crate::operation::{disagreement, longest_agreed, pieces};
use crate::rank::Rank;
use crate::rounds::Rounds;
use crate::waiting::Waiter;
use crate::{Buffer, Call, Element, Error, Operation};

/// The other ranks give their leader this much longer, since it can tell which host is at fault.
const LEADERS_GRACE: Duration = Duration::from_secs(5);

#[derive(Debug)]
struct Leader {
    exchanger: Arc<Exchanger>,
    /// The network's calls can block for ever.
    thread: Arc<OpQueue>,
    witness: Witness,
}

#[derive(Debug)]
pub(crate) struct Hosts {
    areas: Areas,
    /// The windows since the group formed.
    windows: AtomicU64,
    leader: Option<Leader>,
}

/// A window that has been put.
struct InFlight {
    at: usize,
    plan: Plan,
    exchange: Option<Completion>,
}

fn intent(it: &Operation, rank: usize) -> Intent {
    let hash = |pair: (usize, usize), part: &Buffer| {
        let mut hasher = DefaultHasher::new();
        (pair, part.bytes).hash(&mut hasher);
        hasher.finish()
    };
    let sent = it.inputs.iter().enumerate().map(|(to, part)| hash((rank, to), part));
    let expected =
        it.outputs.iter().enumerate().map(|(from, part)| hash((from, rank), part).wrapping_neg());
    let checksum =
        (it.call == Call::AllToAll).then(|| sent.chain(expected).fold(0, u64::wrapping_add));
    let longest = it.inputs.iter().chain(&it.outputs).map(|it| it.bytes).max();
    Intent {
        signature: it.signature(),
        longest_part: longest.unwrap_or(0) as u64,
        checksum: checksum.unwrap_or(0),
    }
}

impl Hosts {
    /// Only a leader has a network here.
    pub fn new(
        own: &Arc<Rank>,
        areas: Areas,
        network: Option<(Arc<dyn Network>, Witness)>,
    ) -> Self {
        let leader = network.map(|(network, witness)| Leader {
            exchanger: Arc::new(Exchanger::new(own.clone(), network, areas.clone())),
            thread: Arc::default(),
            witness,
        });
        Self { areas, windows: 0.into(), leader }
    }

    /// Tells the other hosts what has broken the group on this one.
    pub fn report_failure(&self, own: &Rank) {
        if let Some(leader) = &self.leader {
            leader.witness.report_failure(own, &*leader.exchanger.network);
        }
    }

    pub fn close(&self) {
        self.leader.iter().for_each(|it| it.exchanger.network.break_off());
    }

    /// Makes sure that all ranks mean the same operation, and touches none of its buffers.
    ///
    /// # Safety
    /// As for [`Self::run`].
    pub unsafe fn agree(
        &self,
        waiter: Waiter<'_>,
        posted: &AtomicU64,
        it: &Operation,
    ) -> Result<(), Error> {
        let (pass, set) = (Pass { hosts: self, waiter, posted, it }, self.next_set());
        pass.show_intent(set);
        pass.meet(waiter)?;
        let exchange = pass.exchange(Traffic::default(), Some(set))?;
        pass.await_exchange(exchange)?;
        pass.longest_agreed(set).map(drop)
    }

    /// # Safety
    /// The operation must have been checked, its buffers must be live, and nothing else may run on
    /// `posted` meanwhile.
    pub unsafe fn run(
        &self,
        waiter: Waiter<'_>,
        posted: &AtomicU64,
        it: &Operation,
    ) -> Result<(), Error> {
        let (pass, set) = (Pass { hosts: self, waiter, posted, it }, self.next_set());
        let most = window_bytes(it, &waiter.own.layout, self.areas.area_bytes());
        let (mut first, lengths) = pass.open(set, most)?;
        pass.await_exchange(first.exchange.take())?;
        let longest = pass.longest_agreed(set)?;
        let mut before = (first, false);
        for (at, bytes) in pieces(longest, most).skip(1) {
            let plan = pass.planner(self.next_set(), at, bytes).plan(&lengths);
            pass.put(&plan, at)?;
            pass.meet(waiter)?;
            let next = pass.send(plan, at, None)?;
            pass.take(std::mem::replace(&mut before, (next, true)))?;
        }
        pass.take(before)
    }

    fn next_set(&self) -> Set {
        self.areas.set(self.windows.fetch_add(1, Relaxed))
    }
}

/// One rank's way through one operation.
struct Pass<'a> {
    hosts: &'a Hosts,
    waiter: Waiter<'a>,
    posted: &'a AtomicU64,
    it: &'a Operation,
}

impl Pass<'_> {
    fn meet(&self, waiter: Waiter<'_>) -> Result<(), Error> {
        Rounds::new(waiter, self.posted, None).meet()
    }

    fn planner(&self, set: Set, at: usize, bytes: usize) -> Planner<'_> {
        Planner {
            it: self.it,
            layout: &self.waiter.own.layout,
            rank: self.waiter.own.rank,
            set,
            at,
            bytes,
        }
    }

    unsafe fn show_intent(&self, set: Set) {
        let own = self.waiter.own;
        let place = set.intents_at(own.layout.position(own.rank), 1);
        place.at(0).cast::<Intent>().write(intent(self.it, own.rank));
    }

    fn lengths(&self) -> Vec<usize> {
        self.it.inputs.iter().chain(&self.it.outputs).map(|it| it.bytes).collect()
    }

    /// Sends the first window with the intents. Returns the host's lengths in an all-to-all too.
    unsafe fn open(&self, set: Set, most: usize) -> Result<(InFlight, Vec<Vec<usize>>), Error> {
        let (own, is_uneven) = (self.waiter.own, self.it.call == Call::AllToAll);
        let (seats, count) = (own.neighbours().len(), 2 * own.layout.size());
        let row =
            |seat| set.incoming.part(seat * count * size_of::<usize>(), count * size_of::<usize>());
        self.show_intent(set);
        let mut plan = Plan::default();
        if is_uneven {
            row(own.seat)
                .at(0)
                .cast::<usize>()
                .copy_from_nonoverlapping(self.lengths().as_ptr(), count);
        } else {
            plan = self.planner(set, 0, most.min(self.it.bytes())).plan(&[]);
            self.put(&plan, 0)?;
        }
        self.meet(self.waiter)?;
        let (first, mut lengths) = (own.layout.hosts[own.host()].first, Vec::new());
        if !set.have_one_signature(first..first + seats) {
            plan = Plan::default();
        } else if is_uneven {
            lengths.extend(
                (0..seats)
                    .map(|it| std::slice::from_raw_parts(row(it).at(0).cast(), count).to_vec()),
            );
            plan = self.planner(set, 0, most).plan(&lengths);
            self.put(&plan, 0)?;
            self.meet(self.waiter)?;
        }
        Ok((self.send(plan, 0, Some(set))?, lengths))
    }

    unsafe fn put(&self, plan: &Plan, at: usize) -> Result<(), Error> {
        let sources = if self.it.inputs.is_empty() { &self.it.outputs } else { &self.it.inputs };
        plan.puts.iter().try_for_each(|&(part, place)| self.it.read(sources[part], at, place))
    }

    /// For a window that all of the host's ranks have put.
    unsafe fn send(
        &self,
        mut plan: Plan,
        at: usize,
        opening: Option<Set>,
    ) -> Result<InFlight, Error> {
        if let Some(sums) = &plan.host_sums {
            sums.iter().for_each(|it| it.run());
            self.meet(self.waiter)?;
        }
        let exchange = self.exchange(std::mem::take(&mut plan.traffic), opening)?;
        Ok(InFlight { at, plan, exchange })
    }

    unsafe fn exchange(
        &self,
        traffic: Traffic,
        opening: Option<Set>,
    ) -> Result<Option<Completion>, Error> {
        let Some(leader) = &self.hosts.leader else { return Ok(None) };
        let exchanger = leader.exchanger.clone();
        leader.thread.start(move || exchanger.run(traffic, opening)).map(Some)
    }

    fn await_exchange(&self, exchange: Option<Completion>) -> Result<(), Error> {
        if let Some((leader, exchange)) = self.hosts.leader.as_ref().zip(exchange) {
            leader.witness.await_exchange(self.waiter, &exchange)?;
        }
        let mut patient = self.waiter;
        patient.grace = LEADERS_GRACE;
        self.meet(patient)
    }

    /// With `must_wait`, the window may still be on the wire.
    unsafe fn take(&self, (window, must_wait): (InFlight, bool)) -> Result<(), Error> {
        let InFlight { at, plan, exchange } = window;
        if must_wait {
            self.await_exchange(exchange)?;
        }
        if let Some(mut sum) = plan.last_sum {
            let output = self.it.outputs[0];
            if output.stage.is_none() {
                sum.result = output.part(at, sum.result.bytes);
                sum.run();
                return Ok(());
            }
            sum.run();
        }
        plan.takes
            .iter()
            .try_for_each(|&(part, place)| self.it.write(self.it.outputs[part], at, place))
    }

    /// From the intents of all ranks, so that all fail together.
    unsafe fn longest_agreed(&self, set: Set) -> Result<usize, Error> {
        let (layout, size) = (&self.waiter.own.layout, self.waiter.own.layout.size());
        if !set.have_one_signature(0..size) {
            return Err(disagreement(size, |rank| set.intent(layout.position(rank)).signature));
        }
        if set.lengths_agree(size) {
            return Ok((0..size).map(|it| set.intent(it).longest_part).max().unwrap_or(0) as usize);
        }
        let (own, mut all) = (self.lengths(), vec![0usize; 2 * size * size]);
        let mut gather = Operation {
            element: Element::new("uint8", 1),
            inputs: vec![Buffer::of(&own)],
            outputs: vec![Buffer::of_mut(&mut all)],
            ..Operation::bare(Call::AllGather)
        };
        gather.check(self.waiter.own.rank, size)?;
        self.hosts.run(self.waiter, self.posted, &gather)?;
        longest_agreed(self.it, size, |rank, at| all[2 * size * rank + at])?;
        Err(other_version())
    }
}
