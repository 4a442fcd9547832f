//! Finds the few bad nodes among many, from rounds of pairs in which each node is at most once.
//!
//! Every node first meets both of its neighbours. A node that has been in a good pair is cleared.
//! The others then meet cleared ones, so that a bad pair can only be their own doing. The nodes may
//! as well be the devices of one machine.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

/// A pair is slow below this share of the usual speed.
pub(super) const SLOW: f64 = 0.8;
/// One more may follow, for the network cards.
const MOST_ROUNDS: usize = 11;
/// So few meet all others, since two bad ones could spoil every pair of neighbours.
const FEW: usize = 5;
/// Other traffic can slow a pair, so it takes more slow pairs than broken ones to name a node.
const SLOW_PAIRS: usize = 3;
/// A bad pair of two cleared nodes is run until it has been run this often.
const TRIES: usize = 3;

/// The lower node first.
pub(super) type Pair = [usize; 2];

/// From the mildest to the gravest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Symptom {
    Slow,
    Error,
    Hang,
    Wrong,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Trial {
    /// With its speed, if that is to be judged.
    Right(Option<f64>),
    Broken(Symptom),
}

impl Trial {
    pub(super) fn speed(self) -> Option<f64> {
        if let Self::Right(speed) = self { speed } else { None }
    }

    pub(super) fn symptom(self, usual: Option<f64>) -> Option<Symptom> {
        let is_slow = self.speed().zip(usual).is_some_and(|(own, usual)| own < SLOW * usual);
        if let Self::Broken(symptom) = self {
            Some(symptom)
        } else {
            is_slow.then_some(Symptom::Slow)
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Conclusion {
    pub usual_speed: Option<f64>,
    pub named: BTreeMap<usize, Symptom>,
    /// Bad pairs that no named node explains. One that was slow only once is left out.
    pub unexplained: BTreeMap<Pair, Symptom>,
}

pub(super) struct Search {
    /// Each node's partners so far, and how each trial went.
    trials: Vec<Vec<(usize, Trial)>>,
    gone: BTreeSet<usize>,
    rounds: usize,
}

/// The trials so far, held against the usual speed.
struct Evidence {
    usual_speed: Option<f64>,
    /// Each node's bad trials, by partner.
    bad: Vec<Vec<(usize, Symptom)>>,
    is_cleared: Vec<bool>,
    named: BTreeMap<usize, Symptom>,
}

fn pair(a: usize, b: usize) -> Pair {
    [a.min(b), a.max(b)]
}

impl Search {
    pub(super) fn new(nodes: usize) -> Self {
        Self { trials: vec![Vec::new(); nodes], gone: BTreeSet::new(), rounds: 0 }
    }

    pub(super) fn record(&mut self, [a, b]: Pair, trial: Trial) {
        self.trials[a].push((b, trial));
        self.trials[b].push((a, trial));
    }

    /// It is in no later pair.
    pub(super) fn remove(&mut self, node: usize) {
        self.gone.insert(node);
    }

    /// Those that are cleared, and still there.
    pub(super) fn sound_nodes(&self) -> BTreeSet<usize> {
        let is_cleared = self.evidence().is_cleared;
        (0..is_cleared.len()).filter(|it| is_cleared[*it] && !self.gone.contains(it)).collect()
    }

    /// Empty once there is nothing more to learn.
    pub(super) fn next_round(&mut self) -> Vec<Pair> {
        while self.rounds < MOST_ROUNDS {
            self.rounds += 1;
            let Some(mut pairs) = self.opening(self.rounds - 1) else { return self.follow_up() };
            pairs.retain(|pair| !pair.iter().any(|node| self.gone.contains(node)));
            if !pairs.is_empty() {
                return pairs;
            }
        }
        Vec::new()
    }

    /// The rounds that do not depend on results. `None` after them.
    fn opening(&self, round: usize) -> Option<Vec<Pair>> {
        let nodes = self.trials.len();
        if nodes <= FEW {
            // A round-robin tournament, in which the last of an even number meets whoever sits out.
            let odd = nodes.checked_sub(1)? | 1;
            let partner = |node| match (round + odd - node) % odd {
                same if same == node => odd,
                other => other,
            };
            let pairs =
                || (0..odd).map(|it| [it, partner(it)]).filter(|&[a, b]| a < b && b < nodes);
            return (round < odd).then(|| pairs().collect());
        }
        // Where every pair is broken, the fault is the job's, and more rounds would only wait again.
        let mut all = self.trials.iter().flatten();
        let goes_on = round == 0 || round == 1 && all.any(|it| matches!(it.1, Trial::Right(_)));
        let firsts = (round..nodes - nodes % 2).step_by(2);
        goes_on.then(|| firsts.map(|node| pair(node, (node + 1) % nodes)).collect())
    }

    fn follow_up(&self) -> Vec<Pair> {
        let (evidence, nodes) = (self.evidence(), self.trials.len());
        let is_open =
            |node: &usize| !self.gone.contains(node) && !evidence.named.contains_key(node);
        let mut free: BTreeSet<usize> = (0..nodes).filter(is_open).collect();
        let meetings = |a: usize, b| self.trials[a].iter().filter(|it| it.0 == b).count();
        let (mut pairs, cleared) = (Vec::new(), |node: usize| evidence.is_cleared[node]);
        let mut book = |node: usize, suits: &dyn Fn(usize) -> bool| {
            let others = free.iter().copied().filter(|&it| it != node && cleared(it) && suits(it));
            let nearest = || others.min_by_key(|&it| (meetings(node, it), it.abs_diff(node)));
            if let Some(partner) = free.contains(&node).then(nearest).flatten() {
                free.retain(|it| ![node, partner].contains(it));
                pairs.push(pair(node, partner));
            }
        };
        (0..nodes).filter(|&node| !cleared(node)).for_each(|node| book(node, &|_| true));
        for (node, bad) in evidence.bad.iter().enumerate().filter(|it| !it.1.is_empty()) {
            book(node, &|it| bad.iter().any(|bad| bad.0 == it) && meetings(node, it) < TRIES);
        }
        pairs
    }

    fn evidence(&self) -> Evidence {
        let best =
            |own: &Vec<(usize, Trial)>| own.iter().filter_map(|it| it.1.speed()).reduce(f64::max);
        let mut bests: Vec<f64> = self.trials.iter().filter_map(best).collect();
        bests.sort_by(f64::total_cmp);
        // The upper quartile, since each bad node also slows its neighbours' pairs.
        let usual_speed = bests.get(bests.len() * 3 / 4).copied();
        let bad_of = |own: &Vec<(usize, Trial)>| {
            Vec::from_iter(own.iter().filter_map(|it| Some((it.0, it.1.symptom(usual_speed)?))))
        };
        let bad: Vec<_> = self.trials.iter().map(bad_of).collect();
        let is_cleared: Vec<_> =
            bad.iter().zip(&self.trials).map(|(a, b)| a.len() < b.len()).collect();
        let name = |(node, own): (usize, &Vec<(usize, Symptom)>)| {
            let against = || own.iter().filter(|it| is_cleared[it.0]);
            let partners = |mildest| {
                BTreeSet::from_iter(against().filter(|it| it.1 >= mildest).map(|it| it.0)).len()
            };
            let is_slow = partners(Symptom::Slow) >= 2 && against().count() >= SLOW_PAIRS;
            let is_named = !is_cleared[node] && (partners(Symptom::Error) >= 2 || is_slow);
            Some((node, against().map(|it| it.1).max().filter(|_| is_named)?))
        };
        let named = bad.iter().enumerate().filter_map(name).collect();
        Evidence { usual_speed, bad, is_cleared, named }
    }

    pub(super) fn conclusion(&self) -> Conclusion {
        let Evidence { usual_speed, bad, mut named, .. } = self.evidence();
        // So many slow nodes are another kind of node, or another part of the network.
        if named.values().filter(|it| **it == Symptom::Slow).count() > (bad.len() / 4).max(2) {
            named.retain(|_, symptom| *symptom > Symptom::Slow);
        }
        let mut unexplained = BTreeMap::new();
        for (node, own) in bad.iter().enumerate() {
            for &(other, symptom) in own {
                let is_explained = [node, other].iter().any(|end| named.contains_key(end));
                let is_lasting = own.iter().filter(|it| it.0 == other).count() > 1
                    || own.len() == self.trials[node].len();
                if !is_explained && (symptom > Symptom::Slow || is_lasting) {
                    let worst = unexplained.entry(pair(node, other)).or_insert(symptom);
                    *worst = symptom.max(*worst);
                }
            }
        }
        Conclusion { usual_speed, named, unexplained }
    }
}

#[cfg(test)]
mod tests;
