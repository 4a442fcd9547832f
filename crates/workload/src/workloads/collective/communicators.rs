//! The parent's side of communicators: it starts their ranks on this node, and gives them orders.
//!
//! Communicators that are started together run at once, and none waits for another.

use std::time::Duration;

use accelkit_compute::Ccl;
use accelkit_model::{Code, Fault, FaultKind, Problem};
use accelkit_os::Stopwatch;

use super::orders::{Case, Job, Order, Ready, Tally};
use super::search::Symptom;
use crate::Stage;
use crate::runner::encoded::Encoded;
use crate::runner::supervised::Supervised;
use crate::team::Team;

/// One device's failure often takes others with it, and they get this long to show it.
const AFTERMATH: Duration = Duration::from_millis(500);

/// This node's part of a communicator.
#[derive(Clone, Debug)]
pub(super) struct Layout {
    /// Members of the team, which have the ranks from `first_rank` on.
    pub members: Vec<usize>,
    pub first_rank: usize,
    pub ranks: usize,
    /// The only network card that it may use.
    pub adapter: Option<String>,
}

impl Layout {
    pub(super) fn local(members: &[usize]) -> Self {
        Self { members: members.to_vec(), first_rank: 0, ranks: members.len(), adapter: None }
    }
}

/// What all communicators of one start have in common.
pub(super) struct Script<'a> {
    pub library: Ccl,
    pub seed: u64,
    pub cases: &'a [Case],
    /// Whether `--inject` applies.
    pub injects: bool,
}

/// Why a communicator did not finish its order. A number is a place in its `members`.
#[derive(Clone, Debug)]
pub(super) enum Failure {
    /// A signal came, or one of its devices was stopped.
    Stopped,
    /// These crashed or lost their devices.
    Broke(Vec<(usize, Fault)>),
    /// It could not load the library, or had no room.
    NotReady(usize, Problem),
    /// The library or the runtime answered with an error.
    Refused(usize, Problem),
    /// With the message of the first rank whose time ran out.
    Hang(String),
}

pub(super) struct Report {
    /// One for each of its `members`.
    pub tallies: Vec<Tally>,
    pub failure: Option<Failure>,
}

impl Report {
    /// The gravest thing that went wrong.
    pub(super) fn symptom(&self) -> Option<Symptom> {
        let wrong = self.tallies.iter().any(|tally| tally.wrong() > 0).then_some(Symptom::Wrong);
        let hung = matches!(self.failure, Some(Failure::Hang(_))).then_some(Symptom::Hang);
        wrong.or(hung).or(self.failure.as_ref().map(|_| Symptom::Error))
    }

    pub(super) fn is_stopped(&self) -> bool {
        matches!(self.failure, Some(Failure::Stopped))
    }
}

pub(super) struct Communicators<'w> {
    layouts: Vec<Layout>,
    /// In the order of the layouts and their members.
    workers: Vec<Supervised<'w>>,
    /// For the first order.
    ids: Vec<Option<Vec<u8>>>,
    pub version: String,
}

impl<'w> Communicators<'w> {
    /// Returns once every rank has its buffers. Nothing has been joined yet.
    pub(super) fn start(
        team: &mut Team<'_, 'w>,
        script: &Script<'_>,
        layouts: Vec<Layout>,
    ) -> Result<Self, Failure> {
        let places = layouts.iter().flat_map(|it| (0..it.members.len()).map(move |at| (it, at)));
        let workers = places.map(|(layout, at)| start_rank(team, script, layout, at)).collect();
        let mut all = Self { layouts, workers, ids: Vec::new(), version: String::new() };
        if let Some(failure) = all.wait(team).into_iter().find_map(|report| report.failure) {
            return Err(failure);
        }
        let firsts = all.each().filter_map(|(_, own)| Some(own[0].answer()?.decode::<Ready>()));
        let (ids, versions): (_, Vec<_>) = firsts.map(|ready| (ready.id, ready.version)).unzip();
        (all.ids, all.version) = (ids, versions.into_iter().next().unwrap_or_default());
        Ok(all)
    }

    fn each(&self) -> impl Iterator<Item = (&Layout, &[Supervised<'w>])> {
        each(&self.layouts, &self.workers)
    }

    /// One for each communicator, if its rank 0 is on this node.
    pub(super) fn ids(&self) -> Vec<Option<Vec<u8>>> {
        self.ids.clone()
    }

    /// Takes those that another node has made.
    pub(super) fn add_ids(&mut self, theirs: Vec<Option<Vec<u8>>>) {
        self.ids.iter_mut().zip(theirs).for_each(|(own, theirs)| *own = own.take().or(theirs));
    }

    /// Waits a moment while the ranks have nothing to do.
    pub(super) fn idle(&mut self, team: &mut Team<'_, 'w>) {
        team.attend(&mut self.workers);
    }

    /// A report for each communicator.
    pub(super) fn run(&mut self, team: &mut Team<'_, 'w>, passes: usize) -> Vec<Report> {
        let mut workers = self.workers.iter_mut();
        for (layout, id) in self.layouts.iter().zip(&mut self.ids) {
            let order = Order { id: id.take(), passes };
            workers.by_ref().take(layout.members.len()).for_each(|worker| worker.order(&order));
        }
        self.wait(team)
    }

    fn wait(&mut self, team: &mut Team<'_, 'w>) -> Vec<Report> {
        let members = || self.layouts.iter().flat_map(|it| it.members.iter().copied());
        // The rules for a device under a steady load do not apply.
        members().for_each(|it| team.show(it, Stage::Running, None));
        let (layouts, mut settled) = (&self.layouts, None);
        team.answers(&mut self.workers, |team, workers| {
            let is_settled = |(_, own): (_, &[Supervised<'_>])| {
                own.iter().any(|it| it.child().is_none())
                    || own.iter().all(|it| it.answer().is_some())
            };
            let is_over = each(layouts, workers).all(is_settled)
                && settled.get_or_insert_with(Stopwatch::start).read() >= AFTERMATH;
            !is_over && !members().any(|member| team.is_stopped(member))
        });
        for (member, worker) in members().zip(&self.workers) {
            let (own, stats) = (&worker.all_stats[0], team.stats(member));
            stats.libraries.clone_from(&own.libraries);
            stats.covered_bytes = stats.covered_bytes.max(own.covered_bytes);
        }
        let is_stopped = team.is_interrupted() || members().any(|member| team.is_stopped(member));
        let report = |(_, own): (_, &[Supervised<'_>])| {
            let details = own.iter().map(|worker| worker.all_stats[0].details.as_ref());
            Report {
                tallies: details.map(|it| it.map(Encoded::decode).unwrap_or_default()).collect(),
                failure: if is_stopped { Some(Failure::Stopped) } else { failure_of(own) },
            }
        };
        self.each().map(report).collect()
    }

    /// The time that each rank's device has spent in collectives.
    pub(super) fn busy_seconds(&self) -> impl Iterator<Item = f64> {
        self.workers.iter().map(|worker| worker.all_stats[0].busy_seconds)
    }
}

fn each<'a, 'w>(
    layouts: &'a [Layout],
    mut workers: &'a [Supervised<'w>],
) -> impl Iterator<Item = (&'a Layout, &'a [Supervised<'w>])> {
    layouts.iter().filter_map(move |it| Some((it, workers.split_off(..it.members.len())?)))
}

fn start_rank<'w>(
    team: &Team<'_, 'w>,
    &Script { library, seed, cases, injects }: &Script<'_>,
    layout: &Layout,
    at: usize,
) -> Supervised<'w> {
    // As under torchrun, a rank sees its peers, whose memory RCCL could not map otherwise.
    let mut seen = layout.members.clone();
    seen.rotate_left(at);
    let member = seen[0];
    let mut placement = team.seeing(if library == Ccl::Oneccl { &seen[..1] } else { &seen });
    library.prepare(&mut placement.environment);
    if let Some(adapter) = &layout.adapter {
        // Nodes that share an NVLink fabric would otherwise not use the card at all.
        let only = [("NCCL_IB_HCA", format!("={adapter}")), ("NCCL_MNNVL_ENABLE", "0".to_owned())];
        placement.environment.set.extend(only.map(|(name, value)| (name.to_owned(), value)));
    }
    let (rank, inject) = (layout.first_rank + at, team.members[member].task.inject);
    let (cases, inject) = (cases.to_vec(), inject.filter(|_| injects));
    let job = Job { library, rank, ranks: layout.ranks, seed, cases, inject };
    team.start(member, &placement, Encoded::of(&job))
}

/// A rank that has died or met an error explains why the others hang.
fn failure_of(workers: &[Supervised<'_>]) -> Option<Failure> {
    let stats = || workers.iter().map(|worker| &worker.all_stats[0]).enumerate();
    let faults = stats().filter_map(|(at, stats)| Some((at, stats.faults.first()?.clone())));
    let (hangs, broke): (Vec<_>, Vec<_>) = faults.partition(|it| it.1.kind == FaultKind::Hang);
    let refused = stats().find_map(|(at, stats)| {
        let unsupported = stats.unsupported.as_ref().map(|reason| {
            Problem::new(Code::NotApplicable, reason, "Install its maker's compute runtime.")
        });
        let kind = if stats.details.is_some() { Failure::Refused } else { Failure::NotReady };
        Some(kind(at, stats.problem.clone().or(unsupported)?))
    });
    let hang = hangs.into_iter().next().map(|(_, fault)| Failure::Hang(fault.message));
    (!broke.is_empty()).then_some(Failure::Broke(broke)).or(refused).or(hang)
}
