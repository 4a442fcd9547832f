//! The one node's part that plans each round of pairs from the answers so far, and concludes.

use std::collections::{BTreeMap, BTreeSet};

use accelkit_model::{Network, NetworkSuspect, counted};
use accelkit_report::three_digits;
use accelkit_worker::JobNodes;

use super::messages::{Answer, Ending, Node, Pairing, Plan};
use super::search::{Search, Symptom, Trial};

/// The nodes of one kind, in the job's order, and the search among them.
struct Kind {
    nodes: Vec<u32>,
    search: Search,
}

pub(super) struct Leader<'a> {
    nodes: &'a BTreeMap<u32, Node>,
    job: &'a JobNodes,
    kinds: Vec<Kind>,
    pub present: BTreeSet<u32>,
    rounds: u32,
    /// Of the pairs in which all devices took part.
    trials: Vec<([u32; 2], Trial)>,
    /// Each named node's bad network cards. `None` until the round for those has been planned.
    bad_adapters: Option<BTreeMap<u32, Vec<String>>>,
}

/// Of one communicator, from what its two nodes saw.
fn merged(a: Trial, b: Trial) -> Trial {
    match a.symptom(None).max(b.symptom(None)) {
        Some(symptom) => Trial::Broken(symptom),
        None => Trial::Right(a.speed().zip(b.speed()).map(|(a, b)| a.midpoint(b))),
    }
}

fn happening(symptom: Symptom) -> &'static str {
    match symptom {
        Symptom::Slow => "were slow",
        Symptom::Error => "ended in an error",
        Symptom::Hang => "hung",
        Symptom::Wrong => "gave wrong answers",
    }
}

impl<'a> Leader<'a> {
    pub(super) fn new(nodes: &'a BTreeMap<u32, Node>, job: &'a JobNodes) -> Self {
        let mut by_kind = BTreeMap::<_, Vec<u32>>::new();
        nodes.iter().for_each(|(rank, node)| by_kind.entry(&node.kind).or_default().push(*rank));
        let kind = |nodes: Vec<u32>| Kind { search: Search::new(nodes.len()), nodes };
        let (kinds, present) =
            (by_kind.into_values().map(kind).collect(), nodes.keys().copied().collect());
        Self { nodes, job, kinds, present, rounds: 0, trials: Vec::new(), bad_adapters: None }
    }

    pub(super) fn plan(&mut self, id: u64) -> Plan {
        let mut pairings = Vec::new();
        if self.bad_adapters.is_none() {
            for Kind { nodes, search } in &mut self.kinds {
                let pairs = search.next_round().into_iter().map(|pair| pair.map(|it| nodes[it]));
                pairings.extend(pairs.map(|nodes| Pairing { nodes, rails: Vec::new() }));
            }
            if pairings.is_empty() {
                (pairings, self.bad_adapters) = (self.rails(), Some(BTreeMap::new()));
            }
        }
        if pairings.is_empty() {
            return Plan::End(Box::new(self.ending(id)));
        }
        self.rounds += 1;
        Plan::Round(pairings)
    }

    /// Each named node that has several network cards comes first in a pair with a cleared one.
    fn rails(&self) -> Vec<Pairing> {
        let mut pairings = Vec::new();
        for Kind { nodes, search } in &self.kinds {
            let mut partners = search.sound_nodes();
            for named in search.conclusion().named.into_keys() {
                let adapters = &self.nodes[&nodes[named]].adapters;
                let is_first =
                    |&at: &usize| adapters[at].is_some() && !adapters[..at].contains(&adapters[at]);
                let rails: Vec<_> = (0..adapters.len()).filter(is_first).collect();
                let nearest = partners.iter().copied().min_by_key(|it| it.abs_diff(named));
                let is_of_use = rails.len() > 1 && self.present.contains(&nodes[named]);
                if let Some(partner) = nearest.filter(|_| is_of_use) {
                    partners.remove(&partner);
                    pairings.push(Pairing { nodes: [nodes[named], nodes[partner]], rails });
                }
            }
        }
        pairings
    }

    /// A node without an answer has left, and what its partner saw shows nothing.
    pub(super) fn take(&mut self, pairings: &[Pairing], answers: &BTreeMap<u32, Answer>) {
        for pairing @ Pairing { nodes: ends, .. } in pairings {
            let kind = self.kinds.iter_mut().find_map(|Kind { nodes, search }| {
                let [a, b] = ends.map(|end| nodes.binary_search(&end).ok());
                Some((search, [a?, b?]))
            });
            let Some((search, places)) = kind else { continue };
            for (end, place) in ends.iter().zip(places).filter(|it| !answers.contains_key(it.0)) {
                self.present.remove(end);
                search.remove(place);
            }
            let [Some(Answer::Tried(a)), Some(Answer::Tried(b))] = ends.map(|it| answers.get(&it))
            else {
                continue;
            };
            let trials: Vec<_> = a.iter().zip(b).map(|(a, b)| merged(*a, *b)).collect();
            match (&mut self.bad_adapters, &trials[..]) {
                (Some(all), _) => {
                    _ = all.insert(ends[0], bad_adapters(self.nodes, pairing, &trials))
                }
                (None, &[trial, ..]) => {
                    search.record(places, trial);
                    self.trials.push((*ends, trial));
                }
                (None, []) => {}
            }
        }
    }

    fn host(&self, node: u32) -> String {
        let listed = || self.job.hosts.get(node as usize).cloned();
        let known = self.nodes.get(&node).map(|it| it.host.clone()).or_else(listed);
        known.unwrap_or_else(|| format!("node {node}"))
    }

    /// Such as `collectives with n1, n3 hung`.
    fn account(&self, ends: &[u32], symptom: Symptom, usual: Option<f64>) -> String {
        let own = self.trials.iter().filter(|(pair, _)| ends.iter().all(|end| pair.contains(end)));
        let bad: Vec<_> = own.clone().filter(|it| it.1.symptom(usual).is_some()).collect();
        let others =
            BTreeSet::from_iter(bad.iter().flat_map(|it| it.0).filter(|it| *it != ends[0]));
        let others = Vec::from_iter(others.into_iter().map(|node| self.host(node))).join(", ");
        let best = bad.iter().filter_map(|it| it.1.speed()).reduce(f64::max);
        let speeds = best.zip(usual).filter(|_| symptom == Symptom::Slow).map(|(best, usual)| {
            let [best, usual] = [best, usual].map(three_digits);
            format!(": at most {best} GB/s, where {usual} is usual")
        });
        let (host, count) = (self.host(ends[0]), counted(own.count(), "pair"));
        let (what, speeds) = (happening(symptom), speeds.unwrap_or_default());
        format!(
            "collectives between {host} and {others} {what} in {} of {count}{speeds}",
            bad.len()
        )
    }

    fn ending(&self, id: u64) -> Ending {
        let (mut suspects, mut symptoms) = (Vec::new(), Vec::new());
        for Kind { nodes, search } in &self.kinds {
            let found = search.conclusion();
            let named = found.named.into_iter().map(|(it, symptom)| (vec![nodes[it]], symptom));
            let pairs = found.unexplained.into_iter();
            let pairs = pairs.map(|(pair, symptom)| (pair.map(|it| nodes[it]).to_vec(), symptom));
            for (ends, symptom) in named.chain(pairs) {
                let adapters = self.bad_adapters.as_ref().and_then(|all| all.get(&ends[0]));
                suspects.push(NetworkSuspect {
                    hosts: ends.iter().map(|&end| self.host(end)).collect(),
                    adapters: adapters.cloned().unwrap_or_default(),
                    reason: self.account(&ends, symptom, found.usual_speed),
                });
                symptoms.push((ends, symptom));
            }
        }
        let mut tested = BTreeMap::new();
        for (end, trial) in self.trials.iter().flat_map(|(ends, it)| ends.map(|end| (end, it))) {
            *tested.entry(end).or_default() |= matches!(trial, Trial::Right(_));
        }
        let absent = (0..self.job.nodes).filter(|node| !self.present.contains(node));
        let network = Network {
            id: format!("{id:016x}"),
            nodes: self.job.nodes,
            met: self.nodes.len() as u32,
            rounds: self.rounds,
            pairs: Vec::new(),
            suspects,
            absent: absent.map(|node| self.host(node)).collect(),
        };
        Ending { network, symptoms, tested }
    }
}

/// Those of the first node's cards that were worse than the best of them. None, if all were bad.
fn bad_adapters(nodes: &BTreeMap<u32, Node>, pairing: &Pairing, trials: &[Trial]) -> Vec<String> {
    let best = trials.iter().filter_map(|trial| trial.speed()).reduce(f64::max);
    let bad = pairing.rails.iter().zip(trials).filter(|(_, trial)| trial.symptom(best).is_some());
    let bad: Vec<_> =
        bad.flat_map(|(&at, _)| nodes[&pairing.nodes[0]].adapters[at].clone()).collect();
    if bad.len() < trials.len() { bad } else { Vec::new() }
}
