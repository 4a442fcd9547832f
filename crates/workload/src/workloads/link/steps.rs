//! The order in which paths are tried.

use accelkit_model::Traffic;

use super::protocol::Path;

/// Paths that carry copies together. Their ends are members of the team.
#[derive(Clone, Debug)]
pub(super) struct Step {
    pub traffic: Traffic,
    pub paths: Vec<Path>,
}

impl Step {
    /// Its share of the time. The rules for a link under load need a few readings of each device.
    pub(super) fn weight(&self) -> f64 {
        if self.traffic == Traffic::AllAtOnce { self.paths.len() as f64 } else { 1.0 }
    }

    pub(super) fn is_with_host(&self) -> bool {
        self.paths.iter().all(|path| path.ends().count() == 1)
    }
}

/// `can_pair` says whether a process can see a member beside another.
pub(super) fn all(members: usize, can_pair: impl Fn(usize) -> bool) -> Vec<Step> {
    let alone = |path| Step { traffic: Traffic::Alone, paths: vec![path] };
    let ways = |from, to| [Path { from, to }, Path { from: to, to: from }];
    let with_host = || (0..members).map(|member| ways(None, Some(member)));
    let mut steps: Vec<Step> = with_host().flatten().map(alone).collect();
    for way in (0..2).filter(|_| members > 1) {
        let paths = with_host().map(|both| both[way]).collect();
        steps.push(Step { traffic: Traffic::AllAtOnce, paths });
    }
    let pairs = (0..members).flat_map(|a| (a + 1..members).map(move |b| (a, b)));
    for (a, b) in pairs.filter(|&(a, b)| can_pair(a) && can_pair(b)) {
        let both = ways(Some(a), Some(b));
        steps.extend(both.map(alone));
        steps.push(Step { traffic: Traffic::BothWays, paths: both.into() });
    }
    steps
}
