//! Whose doing the wrong answers within one node are.
//!
//! In a ring, one bad link spoils every rank's answer. Only an all-to-all shows where data went wrong.

use std::collections::BTreeSet;

use super::orders::Tally;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Blame {
    /// It is the only rank that is at an end of every path that delivered wrong data.
    Rank(usize),
    /// Each case was either always right, or wrong on every rank every time, as no hardware fails.
    Library,
    /// Something in the machine, which concerns these ranks.
    Among(BTreeSet<usize>),
}

/// `None` if nothing was wrong.
pub(super) fn of(tallies: &[Tally]) -> Option<Blame> {
    let ranks = 0..tallies.len();
    let mut concerned: BTreeSet<_> = ranks.clone().filter(|&it| tallies[it].wrong() > 0).collect();
    concerned.first()?;
    let paths = ranks.clone().flat_map(|to| tallies[to].wrong_from.iter().map(move |&it| [it, to]));
    let paths: Vec<_> = paths.collect();
    let common: Vec<_> =
        ranks.filter(|rank| paths.iter().all(|path| path.contains(rank))).collect();
    if let [rank] = common[..] {
        return Some(Blame::Rank(rank));
    }
    let is_uniform = |case: usize| {
        let counts = || tallies.iter().filter_map(|tally| tally.cases.get(case));
        counts().all(|it| it.wrong == 0) || counts().all(|it| it.wrong == it.checked)
    };
    if (0..tallies[0].cases.len()).all(is_uniform) {
        return Some(Blame::Library);
    }
    if !paths.is_empty() {
        concerned = paths.into_iter().flatten().collect();
    }
    Some(Blame::Among(concerned))
}

#[cfg(test)]
mod tests {
    use super::super::orders::Counts;
    use super::*;

    /// Each rank's wrong all-reduces out of 8, and the senders of its wrong all-to-alls.
    fn blame(ranks: &[(u64, &[usize])]) -> Option<Blame> {
        let tally = |&(wrong, from): &(u64, &[usize])| Tally {
            cases: [wrong, if from.is_empty() { 0 } else { 8 }]
                .map(|wrong| Counts { checked: 8, wrong, seconds: Vec::new() })
                .into(),
            wrong_from: from.iter().copied().collect(),
            ..Tally::default()
        };
        of(&ranks.iter().map(tally).collect::<Vec<_>>())
    }

    #[test]
    fn rank_is_blamed_only_if_it_alone_is_on_every_wrong_path() {
        assert_eq!(blame(&[(0, &[]), (0, &[])]), None);
        assert_eq!(blame(&[(8, &[1]), (8, &[]), (8, &[1])]), Some(Blame::Rank(1)));
        assert_eq!(blame(&[(8, &[]), (8, &[]), (8, &[0, 1])]), Some(Blame::Rank(2)));
        assert_eq!(blame(&[(8, &[1]), (8, &[]), (8, &[])]), Some(Blame::Among([0, 1].into())));
    }

    #[test]
    fn library_is_blamed_only_for_what_is_always_wrong_everywhere() {
        assert_eq!(blame(&[(8, &[]), (8, &[])]), Some(Blame::Library));
        assert_eq!(blame(&[(8, &[0, 1]), (8, &[0, 1])]), Some(Blame::Library));
        assert_eq!(blame(&[(1, &[]), (1, &[])]), Some(Blame::Among([0, 1].into())));
    }
}
