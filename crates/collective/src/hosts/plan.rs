//! Where each part of one window lies in the areas, and what the leaders exchange for it.

use std::ops::Range;

use super::areas::Set;
use crate::layout::Layout;
use crate::reduce::{self, Kernel};
use crate::rounds::LINE;
use crate::{Buffer, Call, Operation, Reduction};

/// More gains nothing, and the first and the last window overlap with no other.
const LARGEST_PART: usize = 1 << 20;
/// Up to this much for a host to receive, the ranks' own terms are sent, which saves a meeting.
const UNREDUCED_BYTES: usize = 16 << 10;
/// Above this much for a host to send, more than two hosts gain by each passing on a shard.
const DIRECT_BYTES: usize = 64 << 10;

/// Transfers by the other leader's rank.
#[derive(Debug, Default)]
pub(super) struct Step {
    pub sends: Vec<(usize, Buffer)>,
    pub receives: Vec<(usize, Buffer)>,
}

/// Terms of one length, to be combined in their order.
pub(super) struct Sum {
    pub kernel: Kernel,
    pub terms: Vec<Buffer>,
    /// What an average divides by.
    pub count: usize,
    pub result: Buffer,
}

impl Sum {
    /// # Safety
    /// All its buffers must be live.
    pub unsafe fn run(&self) {
        let terms = Vec::from_iter(self.terms.iter().map(|it| it.at(0).cast_const()));
        if self.result.bytes > 0 {
            (self.kernel.combine)(self.result.at(0), &terms, self.result.bytes, self.count);
        }
    }
}

/// What the leader's network thread does for a window.
#[derive(Default)]
pub(super) struct Traffic {
    pub first: Step,
    pub between: Option<Sum>,
    pub second: Step,
}

/// One rank's view of a window. Buffers of the operation go by their places in its lists.
#[derive(Default)]
pub(super) struct Plan {
    /// From the inputs, or from the one output of a call that has none.
    pub puts: Vec<(usize, Buffer)>,
    /// Done once all of the host's ranks have put theirs, and followed by another meeting.
    pub host_sums: Option<Vec<Sum>>,
    pub traffic: Traffic,
    /// Its result is this rank's own, and is then taken.
    pub last_sum: Option<Sum>,
    pub takes: Vec<(usize, Buffer)>,
}

/// Integers are averaged without overflow, which their sums on each host would not allow.
fn needs_every_term(it: &Operation) -> bool {
    let name = it.element.name();
    it.call.parts().1 == Some(Reduction::Average)
        && (name.starts_with(b"int") || name.starts_with(b"uint"))
}

/// How much of each part one window has. It is the same on every rank.
pub(super) fn window_bytes(it: &Operation, layout: &Layout, area: usize) -> usize {
    let places = match it.call {
        Call::AllReduce(_) | Call::Reduce(..) if !needs_every_term(it) => layout.most_seats + 3,
        Call::Broadcast(_) => 1,
        Call::ReduceScatter(_) | Call::AllToAll => (layout.most_seats + 1) * layout.size() + 1,
        _ => layout.size() + 2,
    };
    (area / places).min(LARGEST_PART) / LINE * LINE
}

pub(super) struct Planner<'a> {
    pub it: &'a Operation,
    pub layout: &'a Layout,
    pub rank: usize,
    pub set: Set,
    /// The window's start in each part, and its length.
    pub at: usize,
    pub bytes: usize,
}

impl Planner<'_> {
    /// `lengths` are those of an all-to-all: by seat, each rank's inputs and then its outputs.
    pub fn plan(&self, lengths: &[Vec<usize>]) -> Plan {
        match self.it.call {
            Call::AllReduce(how) => self.reduction(how, None),
            Call::Reduce(how, root) => self.reduction(how, Some(root)),
            Call::ReduceScatter(how) => self.reduction(how, None),
            Call::Broadcast(root) => self.broadcast(root),
            Call::AllGather => self.gather(None),
            Call::Gather(root) => self.gather(Some(root)),
            Call::Scatter(root) => self.scatter(root),
            Call::AllToAll => self.all_to_all(lengths),
            _ => Plan::default(),
        }
    }

    fn host(&self) -> usize {
        self.layout.host_of(self.rank)
    }

    fn seats(&self, host: usize) -> usize {
        self.layout.hosts[host].ranks.len()
    }

    fn positions(&self, host: usize) -> Range<usize> {
        let first = self.layout.hosts[host].first;
        first..first + self.seats(host)
    }

    /// Keeps every type aligned.
    fn stride(&self) -> usize {
        self.bytes.next_multiple_of(16)
    }

    fn place(&self, area: Buffer, at: usize) -> Buffer {
        area.part(at * self.stride(), self.bytes)
    }

    fn places(&self, area: Buffer, places: Range<usize>) -> Buffer {
        area.part(places.start * self.stride(), places.len() * self.stride())
    }

    fn is_sharded(&self) -> bool {
        let hosts = self.layout.hosts.len();
        hosts > 2 && self.bytes * hosts > DIRECT_BYTES && self.bytes >= hosts * LINE
    }

    fn shard_bytes(&self) -> usize {
        self.bytes.div_ceil(self.layout.hosts.len()).next_multiple_of(LINE)
    }

    fn shard(&self, whole: Buffer, host: usize) -> Buffer {
        let start = self.bytes.min(host * self.shard_bytes());
        whole.part(start, self.shard_bytes().min(self.bytes - start))
    }

    /// From what goes to each other host, and what comes from it. Only a leader needs it.
    fn step(
        &self,
        to: impl Fn(usize) -> Option<Buffer>,
        from: impl Fn(usize) -> Option<Buffer>,
    ) -> Step {
        let is_leader = self.layout.seat_of(self.rank) == 0;
        let others = || self.layout.hosts_but(self.host()).filter(|_| is_leader);
        let with = |host, buffer: Option<Buffer>| {
            Some((self.layout.leader(host), buffer.filter(|it| it.bytes > 0)?))
        };
        Step {
            sends: others().filter_map(|it| with(it, to(it))).collect(),
            receives: others().filter_map(|it| with(it, from(it))).collect(),
        }
    }

    /// Whether a host has the root, where no root stands for all ranks.
    fn has(&self, host: usize, root: Option<usize>) -> bool {
        root.is_none_or(|it| self.layout.host_of(it) == host)
    }

    fn broadcast(&self, root: usize) -> Plan {
        let (whole, own, source) =
            (self.place(self.set.incoming, 0), self.host(), self.layout.host_of(root));
        let (from_source, is_source) = (|host, it| (host == source).then_some(it), own == source);
        let traffic = if self.is_sharded() {
            let shard = |host| self.shard(whole, host);
            Traffic {
                first: self
                    .step(|to| is_source.then(|| shard(to)), |from| from_source(from, shard(own))),
                between: None,
                second: self.step(
                    |to| (to != source).then(|| shard(own)),
                    |from| (!is_source).then(|| shard(from)),
                ),
            }
        } else {
            let first = self.step(|_| is_source.then_some(whole), |from| from_source(from, whole));
            Traffic { first, ..Traffic::default() }
        };
        let (puts, takes) =
            if root == self.rank { (vec![(0, whole)], vec![]) } else { (vec![], vec![(0, whole)]) };
        Plan { puts, traffic, takes, ..Plan::default() }
    }

    /// The place of each of `count` ranks' parts, when those lie host by host.
    fn by_rank(&self, count: usize) -> Vec<(usize, Buffer)> {
        (0..count).map(|it| (it, self.place(self.set.incoming, self.layout.position(it)))).collect()
    }

    fn gather(&self, root: Option<usize>) -> Plan {
        let (area, own) = (self.set.incoming, self.host());
        let block = |host| self.places(area, self.positions(host));
        let first = self.step(
            |to| self.has(to, root).then(|| block(own)),
            |from| self.has(own, root).then(|| block(from)),
        );
        Plan {
            puts: vec![(0, self.place(area, self.layout.position(self.rank)))],
            traffic: Traffic { first, ..Traffic::default() },
            takes: self.by_rank(self.it.outputs.len()),
            ..Plan::default()
        }
    }

    fn scatter(&self, root: usize) -> Plan {
        let (area, own) = (self.set.incoming, self.host());
        let block = |host| self.places(area, self.positions(host));
        let first = self.step(
            |to| self.has(own, Some(root)).then(|| block(to)),
            |from| self.has(from, Some(root)).then(|| block(own)),
        );
        Plan {
            puts: self.by_rank(self.it.inputs.len()),
            traffic: Traffic { first, ..Traffic::default() },
            takes: vec![(0, self.place(area, self.layout.position(self.rank)))],
            ..Plan::default()
        }
    }

    /// What goes from one host to another is packed by receiver, and then by sender.
    fn all_to_all(&self, lengths: &[Vec<usize>]) -> Plan {
        let (layout, own, mut plan) = (self.layout, self.host(), Plan::default());
        let (near, size) = (&layout.hosts[own].ranks, layout.size());
        let clip = |length: usize| self.bytes.min(length.saturating_sub(self.at));
        let (mut blocks, mut filled) = (Vec::new(), [0, 0]);
        for (at, host) in layout.hosts.iter().enumerate() {
            let starts = filled;
            for (&to, (seat, &from)) in
                host.ranks.iter().flat_map(|to| near.iter().enumerate().map(move |it| (to, it)))
            {
                let place = self.set.outgoing.part(filled[0], clip(lengths[seat][to]));
                filled[0] += place.bytes.next_multiple_of(16);
                plan.puts.extend((from == self.rank).then_some((to, place)));
                plan.takes.extend((to == self.rank).then_some((from, place)));
            }
            for (seat, &to) in near.iter().enumerate().filter(|_| at != own) {
                for &from in &host.ranks {
                    let place = self.set.incoming.part(filled[1], clip(lengths[seat][size + from]));
                    filled[1] += place.bytes.next_multiple_of(16);
                    plan.takes.extend((to == self.rank).then_some((from, place)));
                }
            }
            let block =
                |area: Buffer, side: usize| area.part(starts[side], filled[side] - starts[side]);
            blocks.push([block(self.set.outgoing, 0), block(self.set.incoming, 1)]);
        }
        plan.traffic.first = self.step(|to| Some(blocks[to][0]), |from| Some(blocks[from][1]));
        plan
    }

    /// The outgoing area has each result's terms side by side, and after them the host's sums.
    fn reduction(&self, how: Reduction, root: Option<usize>) -> Plan {
        let (layout, own, Set { outgoing, incoming, .. }) = (self.layout, self.host(), self.set);
        let (seat, seats, size) = (layout.seat_of(self.rank), self.seats(own), layout.size());
        let is_scattered = matches!(self.it.call, Call::ReduceScatter(_));
        let kernel = |how| reduce::kernel(&self.it.element, how).expect("it was checked");
        // The results that a host's ranks want, and the one that this rank does.
        let wanted = |host| if is_scattered { self.positions(host) } else { 0..1 };
        let (results, result) =
            if is_scattered { (size, layout.position(self.rank)) } else { (1, 0) };
        let most_wanted = if is_scattered { layout.most_seats } else { 1 };
        let is_unreduced =
            needs_every_term(self.it) || most_wanted * size * self.stride() <= UNREDUCED_BYTES;
        let terms_of = |host| if is_unreduced { self.seats(host) } else { 1 };
        let term = |result: usize, seat: usize| self.place(outgoing, result * seats + seat);
        let is_summed_here = terms_of(own) < seats;
        let sums = if is_summed_here { results * seats } else { 0 };

        let put = |at| (at, term(if is_scattered { layout.position(at) } else { 0 }, seat));
        let mut plan = Plan { puts: (0..results).map(put).collect(), ..Plan::default() };
        plan.host_sums = is_summed_here.then(|| {
            let share = self.bytes.div_ceil(seats).next_multiple_of(LINE);
            let start = self.bytes.min(seat * share);
            let stretch = |whole: Buffer| whole.part(start, share.min(self.bytes - start));
            Vec::from_iter((0..results).map(|result| Sum {
                kernel: kernel(if how == Reduction::Average { Reduction::Sum } else { how }),
                terms: (0..seats).map(|seat| stretch(term(result, seat))).collect(),
                count: seats,
                result: stretch(self.place(outgoing, sums + result)),
            }))
        });
        let is_wanted = root.is_none_or(|it| it == self.rank);

        if !is_scattered && !is_unreduced && self.is_sharded() {
            let (partial, whole) = (self.place(outgoing, sums), self.place(incoming, 0));
            let mine = self.shard(whole, own);
            let term = |host| {
                let theirs = incoming.part(self.stride() + host * self.shard_bytes(), mine.bytes);
                if host == own { self.shard(partial, own) } else { theirs }
            };
            let terms = (0..layout.hosts.len()).map(term).collect();
            plan.traffic = Traffic {
                first: self.step(|to| Some(self.shard(partial, to)), |from| Some(term(from))),
                between: Some(Sum { kernel: kernel(how), terms, count: size, result: mine }),
                second: self.step(
                    |to| self.has(to, root).then_some(mine),
                    |from| self.has(own, root).then(|| self.shard(whole, from)),
                ),
            };
            plan.takes.extend(is_wanted.then_some((0, whole)));
            return plan;
        }

        let first_term = |host: usize| if is_unreduced { layout.hosts[host].first } else { host };
        let count = wanted(own).len();
        let from = |host| first_term(host) * count..(first_term(host) + terms_of(host)) * count;
        let to = |host| {
            let Range { start, end } = wanted(host);
            sums + start * terms_of(own)..sums + end * terms_of(own)
        };
        plan.traffic.first = self.step(
            |host| self.has(host, root).then(|| self.places(outgoing, to(host))),
            |host| self.has(own, root).then(|| self.places(incoming, from(host))),
        );
        if is_wanted {
            let find = |host, at: usize| {
                let offset = (result - wanted(own).start) * terms_of(host) + at;
                if host == own {
                    self.place(outgoing, to(own).start + offset)
                } else {
                    self.place(incoming, from(host).start + offset)
                }
            };
            let terms = if is_unreduced {
                (0..size).map(|it| find(layout.host_of(it), layout.seat_of(it))).collect()
            } else {
                (0..layout.hosts.len()).map(|host| find(host, 0)).collect()
            };
            // Where a staged array's result is made: over a term that has been summed, or else in
            // the place that this host's own terms would have among those received.
            let spare = if is_summed_here {
                term(result, seat)
            } else {
                self.place(incoming, from(own).start + seat)
            };
            plan.last_sum = Some(Sum { kernel: kernel(how), terms, count: size, result: spare });
            plan.takes.push((0, spare));
        }
        plan
    }
}
