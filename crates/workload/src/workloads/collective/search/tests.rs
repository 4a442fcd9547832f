//! Whole searches over simulated nodes.

use super::*;

/// The conclusion, and the rounds that it took.
fn search(nodes: usize, mut trial: impl FnMut(Pair) -> Trial) -> (Conclusion, usize) {
    let mut search = Search::new(nodes);
    let mut rounds = 0;
    while let pairs @ [_, ..] = &search.next_round()[..] {
        let ends = BTreeSet::from_iter(pairs.as_flattened());
        assert_eq!(ends.len(), 2 * pairs.len(), "a node is in two of {pairs:?}");
        pairs.iter().for_each(|&pair| search.record(pair, trial(pair)));
        rounds += 1;
    }
    (search.conclusion(), rounds)
}

fn at(speed: f64) -> Trial {
    Trial::Right(Some(speed))
}

fn with_bad(bad: &[usize], fault: Trial) -> impl Fn(Pair) -> Trial {
    move |pair| if pair.iter().any(|end| bad.contains(end)) { fault } else { at(1.0) }
}

fn named(conclusion: &Conclusion) -> Vec<usize> {
    conclusion.named.keys().copied().collect()
}

#[test]
fn any_one_or_two_bad_nodes_of_a_small_job_are_named() {
    for nodes in 3..12 {
        let all = (0..nodes).flat_map(|a| (a..nodes).map(move |b| BTreeSet::from([a, b])));
        for bad in all.map(Vec::from_iter).filter(|bad| bad.len() + 2 <= nodes) {
            for fault in [at(0.7), Trial::Broken(Symptom::Hang)] {
                let (conclusion, _) = search(nodes, with_bad(&bad, fault));
                assert_eq!(named(&conclusion), bad, "among {nodes}, with {fault:?}");
                assert!(conclusion.unexplained.is_empty());
            }
        }
    }
}

#[test]
fn healthy_job_takes_few_rounds_and_tests_every_node() {
    for (nodes, rounds) in [(0, 0), (1, 0), (2, 1), (3, 3), (4, 3), (7, 2), (1023, 2), (1024, 2)] {
        let mut tested = BTreeSet::new();
        let (conclusion, taken) = search(nodes, |pair| {
            tested.extend(pair);
            at(1.0)
        });
        assert_eq!((taken, tested.len()), (rounds, if nodes > 1 { nodes } else { 0 }));
        assert!(conclusion.named.is_empty() && conclusion.unexplained.is_empty());
    }
}

#[test]
fn nobody_is_named_where_nobody_is_cleared() {
    for (nodes, rounds) in [(2, 1), (3, 3), (64, 1)] {
        let (conclusion, taken) = search(nodes, |_| Trial::Broken(Symptom::Error));
        assert_eq!((taken, conclusion.named.len()), (rounds, 0));
        assert_eq!(BTreeSet::from_iter(conclusion.unexplained.keys().flatten()).len(), nodes);
    }
}

#[test]
fn bad_route_between_two_good_nodes_names_neither() {
    for (fault, symptom) in
        [(at(0.5), Symptom::Slow), (Trial::Broken(Symptom::Wrong), Symptom::Wrong)]
    {
        let (conclusion, _) = search(16, |pair| if pair == [7, 8] { fault } else { at(1.0) });
        assert_eq!(
            (conclusion.named.len(), conclusion.unexplained),
            (0, [([7, 8], symptom)].into())
        );
    }
}

#[test]
fn pair_that_was_slow_once_is_forgotten_but_one_wrong_answer_is_not() {
    for (fault, left) in [(at(0.5), 0), (Trial::Broken(Symptom::Wrong), 1)] {
        let mut once = Some(fault);
        let (conclusion, _) = search(16, |_| once.take().unwrap_or(at(1.0)));
        assert_eq!((conclusion.named.len(), conclusion.unexplained.len()), (0, left));
    }
}

#[test]
fn nodes_at_the_edge_of_two_networks_are_not_named() {
    let across = |[a, b]: Pair| if a / 8 == b / 8 { at(1.0) } else { Trial::Broken(Symptom::Hang) };
    let (conclusion, _) = search(16, across);
    assert_eq!((conclusion.named.len(), conclusion.unexplained.len()), (0, 2));
}

#[test]
fn slower_half_of_a_job_is_not_named() {
    let slower: Vec<_> = (0..16).collect();
    let (conclusion, _) = search(32, with_bad(&slower, at(0.5)));
    assert!(conclusion.named.is_empty() && !conclusion.unexplained.is_empty());
}

#[test]
fn node_that_has_gone_is_in_no_pair() {
    let mut search = Search::new(8);
    search.remove(3);
    while let pairs @ [_, ..] = &search.next_round()[..] {
        assert!(!pairs.as_flattened().contains(&3));
        pairs.iter().for_each(|&pair| search.record(pair, at(1.0)));
    }
    assert_eq!(search.trials.iter().filter(|own| own.is_empty()).count(), 1);
}

mod heavy {
    use super::*;
    use crate::random::Key;

    /// Each node has 3% of noise that stays, and each trial 3% more. A pair has its slower node's speed.
    #[test]
    #[allow(clippy::print_stdout, reason = "the docs quote it")]
    fn slow_nodes_among_1024_are_named_in_1000_noisy_jobs_and_healthy_ones_are_not() {
        const NODES: usize = 1024;
        for count in 0..3 {
            let (mut found, mut accused, mut longest) = (0, 0, 0);
            for seed in 0..1000 {
                let key = Key::new(seed + 1000 * count);
                let first = key.child("bad").below(0, NODES as u64) as usize;
                // Half of the time the second is one or two places on, where they share partners.
                let gap =
                    key.child("bad").below(1, if seed % 2 == 0 { 2 } else { NODES as u64 - 1 });
                let bad = BTreeSet::from_iter(
                    [first, (first + 1 + gap as usize) % NODES].into_iter().take(count as usize),
                );
                let noise = |key: Key, index| 1.0 + 0.03 * key.normal(index, 0.0);
                let (of_nodes, of_trials, mut trials) = (key.child("node"), key.child("trial"), 0);
                let speed =
                    |node| noise(of_nodes, node) * if bad.contains(&node) { 0.7 } else { 1.0 };
                let (conclusion, rounds) = search(NODES, |[a, b]| {
                    trials += 1;
                    at(speed(a).min(speed(b)) * noise(of_trials, trials))
                });
                found += usize::from(bad.iter().all(|node| conclusion.named.contains_key(node)));
                accused += conclusion.named.keys().filter(|node| !bad.contains(node)).count();
                longest = rounds.max(longest);
            }
            let figures =
                format!("{count} bad: {found} found, {accused} accused, {longest} rounds");
            println!("{figures}");
            assert!(found >= 990 && accused <= 1 && longest < 12, "{figures}");
        }
    }
}
