//! The link test's workers, as the parent sees them: one for all devices that a process can see
//! together, and one for each of the others.

use accelkit_compute::available_threads;

use super::protocol::{End, Job, Measured, Order, Path, Trouble};
use crate::Stage;
use crate::runner::encoded::Encoded;
use crate::runner::supervised::Supervised;
use crate::team::Team;

/// So many check a copy to the host faster than any link delivers it.
const MOST_THREADS: usize = 8;

pub(super) struct Crew<'w> {
    workers: Vec<Supervised<'w>>,
    /// The members of each worker, in the order of its ends.
    groups: Vec<Vec<usize>>,
}

impl<'w> Crew<'w> {
    /// Returns also the members that could not be opened. `bytes` is the size of a copy.
    pub(super) fn start(
        team: &mut Team<'_, 'w>,
        members: Vec<usize>,
        bytes: usize,
    ) -> (Self, Vec<(usize, Trouble)>) {
        let (apart, together): (Vec<_>, Vec<_>) =
            members.into_iter().partition(|&it| team.members[it].device.solitary);
        let groups = apart.into_iter().map(|it| vec![it]).chain([together]);
        let groups: Vec<_> = groups.filter(|group| !group.is_empty()).collect();
        let start = |group: &Vec<usize>| {
            let (ends, seed) = (ends(team, group), team.machine.request.seed());
            let mut placement = team.seeing(group);
            placement.processors.clear();
            team.start(group[0], &placement, Encoded::of(&Job { ends, bytes, seed }))
        };
        let mut workers: Vec<_> = groups.iter().map(start).collect();
        let answers = team.answers(&mut workers, |_, _| true);
        let mut troubles = Vec::new();
        for ((group, worker), answer) in groups.iter().zip(&workers).zip(answers) {
            let stats = &worker.all_stats[0];
            let silent = || vec![stats.closed.then(|| Trouble::of(stats)); group.len()];
            let own: Vec<Option<Trouble>> = answer.map_or_else(silent, |it| it.decode());
            troubles
                .extend(group.iter().zip(own).filter_map(|(&it, trouble)| Some((it, trouble?))));
            group.iter().for_each(|&it| team.stats(it).libraries.clone_from(&stats.libraries));
        }
        (Self { workers, groups }, troubles)
    }

    /// Carries out an order whose ends are members, and returns what became of each path. `is_load`
    /// says that it keeps each device's link to the host busy.
    pub(super) fn run(
        &mut self,
        team: &mut Team<'_, 'w>,
        order: &Order,
        is_load: bool,
    ) -> Vec<Measured> {
        let members = || order.paths.iter().flat_map(|path| path.ends());
        // For each worker, the places of its paths in the order, and those paths by its own ends.
        let mut shares: Vec<Vec<(usize, Path)>> = Vec::new();
        for (group, worker) in self.groups.iter().zip(&mut self.workers) {
            let end = |member: Option<usize>| group.iter().position(|&it| Some(it) == member);
            let own = order.paths.iter().map(|it| Path { from: end(it.from), to: end(it.to) });
            let share: Vec<_> = own.enumerate().filter(|it| it.1.driver().is_some()).collect();
            if !share.is_empty() {
                worker.order(&Order {
                    paths: share.iter().map(|it| it.1).collect(),
                    ..order.clone()
                });
            }
            for &member in group {
                let is_loaded = is_load && members().any(|it| it == member);
                team.show(member, Stage::Running, is_loaded.then_some(&*worker));
            }
            shares.push(share);
        }
        let goes_on =
            |team: &mut Team<'_, 'w>, _: &mut [_]| !members().any(|it| team.is_stopped(it));
        let answers = team.answers(&mut self.workers, goes_on);
        members().for_each(|member| team.show(member, Stage::Running, None));
        let mut all = vec![Measured::default(); order.paths.len()];
        let given = shares.iter().zip(&self.workers).zip(answers).filter(|it| !it.0.0.is_empty());
        for ((share, worker), answer) in given {
            let own = answer.map_or_else(|| unanswered(worker, share), |it| it.decode());
            share.iter().zip(own).for_each(|(&(at, _), measured)| all[at] = measured);
        }
        all
    }

    /// Whether every worker waits for an order.
    pub(super) fn is_ready(&self) -> bool {
        self.workers.iter().all(|worker| worker.answer().is_some())
    }
}

fn ends(team: &Team<'_, '_>, group: &[usize]) -> Vec<End> {
    let end = |(at, &member): (usize, &usize)| {
        let own = team.members[member];
        let is_alike = |it: &&usize| team.members[**it].device.id.vendor == own.device.id.vendor;
        End {
            target: own.placement.target.at_ordinal(group[..at].iter().filter(is_alike).count()),
            processors: own.placement.processors.clone(),
            // One is left to the runtime, which may itself copy.
            threads: (available_threads() - 1).clamp(1, MOST_THREADS),
        }
    };
    group.iter().enumerate().map(end).collect()
}

/// A worker that hung is blamed on the paths whose devices were not merely waiting for the others.
fn unanswered(worker: &Supervised<'_>, share: &[(usize, Path)]) -> Vec<Measured> {
    let stats = &worker.all_stats[0];
    let busy: Vec<usize> = stats.details.as_ref().map(Encoded::decode).unwrap_or_default();
    let measured = |(_, path): &(usize, Path)| {
        let is_at_fault = busy.is_empty() || path.ends().any(|end| busy.contains(&end));
        let trouble = (stats.closed && is_at_fault).then(|| Trouble::of(stats));
        Measured { trouble, ..Measured::default() }
    };
    share.iter().map(measured).collect()
}
