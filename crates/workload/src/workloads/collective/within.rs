//! Collectives among devices of one model on this node, and whose doing it is if they go wrong.

use std::time::Duration;

use accelkit_compute::Ccl;
use accelkit_model::{
    Action, Code, Collectives, DeviceId, Fault, FaultKind, Owner, Problem, id_ranges,
};

use super::blame::{self, Blame};
use super::communicators::{Communicators, Failure, Layout, Report, Script};
use super::figures::Times;
use super::judge::Details;
use super::orders::{Tally, cases, least_advanced};
use super::rank::did_not_start;
use super::search::{Search, Symptom, Trial};
use crate::runner::encoded::Encoded;
use crate::team::Team;

/// NCCL has a protocol for each of these.
const SMALLER_SIZES: [usize; 2] = [32 << 10, 4 << 20];
/// Timed ones, however short the time. They also show whether a wrong answer comes every time.
const FEWEST_PASSES: usize = 3;

const FOR_A_LINK: &str = "Do not train on this node. `burn --tests link` tries each path alone, and \
     `dmesg` may name the link. Reseat what they point to.";
const FOR_A_HANG: &str = "See `dmesg` for driver and link errors, and reset the devices. \
     `burn --tests link` tries each path alone.";

pub(super) fn not_applicable(why: &str) -> Problem {
    let remedy = "Choose two devices of one model, or start it on several nodes with srun.";
    Problem::new(Code::NotApplicable, why, remedy)
}

pub(super) fn not_reached(why: impl Into<String>) -> Problem {
    Problem::new(Code::NotReached, why, "Mend that, and run it again.")
}

/// Members of the team that one library serves.
pub(super) struct Group {
    pub members: Vec<usize>,
    pub library: Ccl,
    /// The largest size for which all have room.
    pub largest: usize,
}

impl Group {
    pub(super) fn of(team: &Team<'_, '_>, members: Vec<usize>) -> Self {
        let jobs = members.iter().flat_map(|&it| &team.members[it].task.case.job);
        let largest = jobs.map(Encoded::decode).min().unwrap_or_default();
        Self { library: Ccl::of(team.members[members[0]].device.id.vendor), largest, members }
    }

    pub(super) fn id(&self, team: &Team<'_, '_>, rank: usize) -> DeviceId {
        team.members[self.members[rank]].device.id
    }

    pub(super) fn ids(&self, team: &Team<'_, '_>) -> impl Iterator<Item = DeviceId> {
        self.members.iter().map(|&member| team.members[member].device.id)
    }

    fn names(&self, team: &Team<'_, '_>, ranks: impl IntoIterator<Item = usize>) -> String {
        id_ranges::compress(ranks.into_iter().map(|rank| self.id(team, rank)))
    }

    fn on(&self, team: &Team<'_, '_>, rank: usize, problem: Problem) -> Problem {
        Problem { message: format!("on {}, {}", self.id(team, rank), problem.message), ..problem }
    }

    pub(super) fn details(&self, version: &str, company: String) -> Details {
        let library = format!("{} {version}", self.library.name());
        Details { library, is_staged: self.library == Ccl::Oneccl, company, speed: None }
    }

    /// Leaves every member untested that has no other reason to be.
    pub(super) fn doubt(&self, team: &mut Team<'_, '_>, problem: &Problem) {
        for &member in &self.members {
            team.stats(member).problem.get_or_insert_with(|| problem.clone());
        }
    }

    fn fail_device(&self, team: &mut Team<'_, '_>, rank: usize, fault: Fault) {
        team.stats(self.members[rank]).faults.push(fault);
        let message = format!("the collectives were spoiled by {}", self.id(team, rank));
        self.doubt(team, &not_reached(message));
    }

    fn fail_machine(&self, team: &mut Team<'_, '_>, failure: Problem) {
        team.findings.failures.push(failure);
        let message = "the collectives went wrong, and no one device explains that";
        self.doubt(team, &not_reached(message));
    }

    fn suspect_library(&self, team: &mut Team<'_, '_>, what: &str) {
        let name = self.library.name();
        let remedy = format!("The fault may be that of {name}. Try another version of it.");
        self.doubt(team, &Problem::new(Code::SuspectLibrary, format!("{name} {what}"), remedy));
    }
}

/// Returns whether all went right.
pub(super) fn test(team: &mut Team<'_, '_>, group: &Group, time: Option<Duration>) -> bool {
    let (Group { members, library, largest }, began) = (group, team.elapsed());
    let [small, middle] = SMALLER_SIZES.map(|size| size.min(*largest));
    let (cases, seed) =
        (&cases(&[small, middle, *largest], members.len()), team.machine.request.seed());
    let script = Script { library: *library, seed, cases, injects: true };
    team.step(&format!("collectives among {}", id_ranges::compress(group.ids(team))));
    let mut ranks = match Communicators::start(team, &script, vec![Layout::local(members)]) {
        Ok(ranks) => ranks,
        Err(failure) => {
            not_started(team, group, failure);
            return false;
        }
    };
    let most = team.machine.request.iterations.map_or(usize::MAX, |it| it as usize);
    let (mut times, mut timed) = (Times::new(cases, members.len()), 0);
    let report = loop {
        // The first order's first pass is not timed.
        let report = ranks.run(team, if timed == 0 { 2 } else { 1 }).swap_remove(0);
        let spent = team.elapsed().saturating_sub(began);
        timed += 1;
        for ((&member, tally), busy) in
            members.iter().zip(&report.tallies).zip(ranks.busy_seconds())
        {
            let stats = team.stats(member);
            (stats.checked, stats.wrong, stats.timed) = (tally.checked(), tally.wrong(), true);
            (stats.loop_seconds, stats.busy_seconds) = (spent.as_secs_f64(), busy);
        }
        if report.failure.is_some() {
            break report;
        }
        times.add(&report.tallies);
        let is_wrong = report.tallies.iter().any(|tally| tally.wrong() > 0);
        if timed >= FEWEST_PASSES
            && (is_wrong || timed >= most || time.is_some_and(|it| spent >= it))
        {
            break report;
        }
    };
    let details = group.details(&ranks.version, format!("among {} devices", members.len()));
    drop(ranks);
    let is_right = conclude(team, group, &script, report);
    record(team, group, details, is_right.then_some(&times));
    is_right
}

/// The speed of wrong answers is not kept.
fn record(team: &mut Team<'_, '_>, group: &Group, mut details: Details, times: Option<&Times<'_>>) {
    if let Some(times) = times {
        let measurements = times.measurements(group.library.name());
        details.speed = measurements.first().cloned();
        team.findings.measurements.extend(measurements);
        team.findings.collectives.push(Collectives {
            library: details.library.clone(),
            devices: group.ids(team).collect(),
            staged: details.is_staged,
            figures: times.figures(),
        });
    }
    for &member in &group.members {
        let stats = team.stats(member);
        (stats.details, stats.completed) = (Some(Encoded::of(&details)), times.is_some());
    }
}

/// For ranks that had not yet called on each other.
pub(super) fn not_started(team: &mut Team<'_, '_>, group: &Group, failure: Failure) {
    judge_failure(team, group, failure, false);
}

/// Returns whether all went right.
fn conclude(team: &mut Team<'_, '_>, group: &Group, script: &Script<'_>, report: Report) -> bool {
    let Report { tallies, failure } = report;
    let blame = blame::of(&tallies);
    let is_right = blame.is_none() && failure.is_none();
    // One whole pass shows that the library works on this machine.
    let has_worked = blame.is_none() && tallies.iter().all(|tally| tally.passes > 0);
    let is_joining = tallies.iter().any(|tally| tally.progress <= 1);
    match (blame, failure) {
        (Some(blame), _) => judge_wrong(team, group, blame, &tallies),
        (None, Some(Failure::Hang(how))) => {
            judge_hang(team, group, script, (&tallies, has_worked), &how)
        }
        // Some releases crash on a machine that they do not serve.
        (None, Some(Failure::Broke(all))) if is_joining && all[0].1.kind == FaultKind::Crash => {
            let problem = did_not_start(group.library, &all[0].1.message);
            judge_failure(team, group, Failure::Refused(all[0].0, problem), false);
        }
        (None, Some(failure)) => judge_failure(team, group, failure, has_worked),
        (None, None) => {}
    }
    is_right
}

fn judge_wrong(team: &mut Team<'_, '_>, group: &Group, blame: Blame, tallies: &[Tally]) {
    let (wrong, checked): (u64, u64) =
        (tallies.iter().map(Tally::wrong).sum(), tallies.iter().map(Tally::checked).sum());
    let first =
        tallies.iter().enumerate().find_map(|(rank, it)| Some((rank, it.first_wrong.as_ref()?)));
    let example = first.map(|(rank, what)| format!(": on rank {rank}, {what}")).unwrap_or_default();
    let count = format!("{wrong} of {checked} outputs of collectives");
    match blame {
        Blame::Rank(rank) => {
            let message = format!(
                "{count} were wrong, and all direct transfers that were wrong came from or went to this device, rank {rank}{example}"
            );
            let problem = Problem::new(Code::WrongCollective, message, FOR_A_LINK);
            group.fail_device(team, rank, Fault::of(FaultKind::Memory, &problem));
        }
        Blame::Among(ranks) => {
            let message =
                format!("{count} were wrong, which concerns {}{example}", group.names(team, ranks));
            group.fail_machine(team, Problem::new(Code::WrongCollective, message, FOR_A_LINK));
        }
        Blame::Library => {
            group.suspect_library(team, &format!("was wrong on every rank, every time{example}"));
        }
    }
}

fn judge_failure(team: &mut Team<'_, '_>, group: &Group, failure: Failure, has_worked: bool) {
    match failure {
        Failure::Stopped if team.is_interrupted() => {}
        Failure::Stopped => {
            let message = "another device of the collectives was stopped";
            group.doubt(team, &not_reached(message));
        }
        Failure::NotReady(_, problem) if problem.code == Code::CclMissing => {
            group.doubt(team, &problem)
        }
        Failure::NotReady(rank, problem) => group.doubt(team, &group.on(team, rank, problem)),
        Failure::Refused(rank, problem) => {
            let problem = group.on(team, rank, problem);
            // Under `--full` the test is then only listed as skipped, which would hide this.
            if problem.code == Code::CclMissing && team.members[0].task.is_optional {
                team.findings.warnings.push(problem.clone());
            }
            group.doubt(team, &problem);
        }
        Failure::Hang(how) => group.suspect_library(team, &format!("did not start: {how}")),
        Failure::Broke(mut all) => {
            let (rank, fault) = all.swap_remove(0);
            let what = format!("on {}, {}", group.id(team, rank), fault.message);
            if !has_worked && fault.code != Some(Code::HardwareError) {
                group.suspect_library(team, &format!("broke before it had worked: {what}"));
            } else if all.is_empty() {
                group.fail_device(team, rank, fault);
            } else {
                let others = group.names(team, all.into_iter().map(|it| it.0));
                let message = format!("in a collective {what}, and {others} broke too");
                let code = fault.code.unwrap_or(Code::Crash);
                group.fail_machine(team, Problem::new(code, message, FOR_A_HANG));
            }
        }
    }
}

/// Ranks wait for each other inside the library, so one that is stuck there may be the victim.
fn judge_hang(
    team: &mut Team<'_, '_>,
    group: &Group,
    script: &Script<'_>,
    (tallies, has_worked): (&[Tally], bool),
    how: &str,
) {
    let behind = least_advanced(tallies);
    let culprit = match behind[..] {
        [rank] if has_worked && !tallies[rank].is_in_library() => {
            Some((rank, "the other ranks waited for it"))
        }
        _ => search_pairs(team, group, script)
            .map(|rank| (rank, "only the pairs that it is in hang")),
    };
    let stuck = format!("{} did not get past it", group.names(team, behind));
    let hang = |rest: &str, remedy| {
        Problem::new(Code::CollectiveHang, format!("a collective hung ({how}), and {rest}"), remedy)
    };
    match culprit {
        Some((rank, why)) => {
            let problem =
                hang(&format!("this device, rank {rank}, is the cause: {why}"), FOR_A_HANG);
            group.fail_device(team, rank, Fault::of(FaultKind::Hang, &problem));
        }
        None if has_worked => group.fail_machine(team, hang(&stuck, FOR_A_HANG)),
        None => {
            let remedy = "Collectives never worked here. Look at ACS, the IOMMU and the size of \
                /dev/shm, and at the library's own settings.";
            group.doubt(team, &hang(&stuck, remedy).triaged(Owner::Setup, Action::Rerun));
        }
    }
}

/// The one rank that explains which pairs of devices break.
fn search_pairs(team: &mut Team<'_, '_>, group: &Group, script: &Script<'_>) -> Option<usize> {
    let mut search = Some(Search::new(group.members.len())).filter(|_| group.members.len() > 2)?;
    let mut sizes: Vec<_> = script.cases.iter().map(|case| case.1).collect();
    sizes.dedup();
    let script = Script { cases: &cases(&sizes, 2), injects: false, ..*script };
    while let pairs @ [_, ..] = &search.next_round()[..] {
        team.step("collectives in pairs of devices, after a hang");
        let layout = |pair: &[usize; 2]| Layout::local(&pair.map(|rank| group.members[rank]));
        let started = Communicators::start(team, &script, pairs.iter().map(layout).collect());
        let reports = started.inspect_err(|it| tracing::info!("pairs did not start: {it:?}"));
        for (&pair, report) in pairs.iter().zip(reports.ok()?.run(team, 2)) {
            if report.is_stopped() {
                return None;
            }
            search.record(pair, report.symptom().map_or(Trial::Right(None), Trial::Broken));
        }
    }
    match Vec::from_iter(search.conclusion().named)[..] {
        [(rank, Symptom::Hang)] => Some(rank),
        _ => None,
    }
}
