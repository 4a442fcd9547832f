//! The link test in the parent: every step, and then once more those that were slow.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use accelkit_compute::GRANULE;
use accelkit_device::available_memory_bytes;
use accelkit_model::{Fault, FaultKind, LinkCounters, PathState, Reading, Readings, Traffic};

use super::crew::Crew;
use super::protocol::{Order, Trouble};
use super::record::Record;
use super::sites::Sites;
use super::steps::{self, Step};
use super::{findings, speed};
use crate::team::Team;

/// Of the time, this much is kept for measuring slow paths again.
const SECOND_LOOK: f64 = 0.1;
/// Each device pins three copies, and together they leave most of the host's memory alone.
const HOST_COPIES: u64 = 12;
const PUBLISH_INTERVAL: Duration = Duration::from_secs(1);

struct Conductor<'t, 'a, 'w> {
    team: &'t mut Team<'a, 'w>,
    record: Record<'a>,
    crew: Option<Crew<'w>>,
    /// The members that could not be opened, or whose memory is bad or paths are dead.
    left_out: BTreeSet<usize>,
    orders: u64,
    published: Instant,
    /// Under `--fail-fast`, a path is broken.
    is_cut_short: bool,
}

pub(super) fn conduct(team: &mut Team<'_, '_>) {
    let before = team.fresh_readings();
    let steps = steps::all(team.members.len(), |member| !team.members[member].device.solitary);
    let record = Record::new(Sites::of(team), copy_bytes(team), &steps);
    let (left_out, published) = (BTreeSet::new(), Instant::now());
    let mut conductor =
        Conductor { team, record, crew: None, left_out, orders: 0, published, is_cut_short: false };
    conductor.take(&steps, 1.0 - SECOND_LOOK);
    let record = &mut conductor.record;
    speed::judge(&mut record.paths, &record.sites, record.bytes);
    let is_slow = |step: &Step| {
        step.paths.iter().any(|&path| record.path(step.traffic, path).state == PathState::Slow)
    };
    let slow: Vec<Step> = steps.into_iter().filter(is_slow).collect();
    conductor.take(&slow, 1.0);

    let Conductor { team, mut record, crew, is_cut_short, .. } = conductor;
    drop(crew);
    let (after, is_whole) = (team.fresh_readings(), !team.is_interrupted() && !is_cut_short);
    let grown = |member: usize, counter: fn(&Readings) -> Reading<u64>| {
        counter(&after[member]).ok()?.checked_sub(counter(&before[member]).ok()?)
    };
    let counters = |(member, site): (usize, &super::sites::Site)| LinkCounters {
        device: site.id,
        pcie_replays: grown(member, |it| it.pcie_replays),
        peer_link_errors: grown(member, |it| it.peer_link_errors),
        peer_link_crc_errors: grown(member, |it| it.peer_link_crc_errors),
    };
    let counters: Vec<_> = record.sites.all.iter().enumerate().map(counters).collect();
    speed::judge(&mut record.paths, &record.sites, record.bytes);
    findings::publish(team, &record, &counters);
    findings::blame_broken(team, &record, &counters);
    if is_whole {
        findings::conclude(team, &record, &counters);
    }
}

/// The most that every member, and the host, has room for.
fn copy_bytes(team: &Team<'_, '_>) -> u64 {
    let own = team.members.iter().flat_map(|it| &it.task.case.job).map(|job| job.decode::<u64>());
    let host = available_memory_bytes(&team.machine.settings.root);
    let host = host.map(|bytes| bytes / (HOST_COPIES * team.members.len() as u64));
    (own.chain(host).min().unwrap_or(0) / GRANULE as u64).max(1) * GRANULE as u64
}

impl Conductor<'_, '_, '_> {
    /// Takes steps within this share of the time that is left.
    fn take(&mut self, steps: &[Step], share: f64) {
        let mut weight_left = steps.iter().map(Step::weight).sum::<f64>() / share;
        for step in steps {
            if self.team.is_interrupted() || self.is_cut_short {
                return;
            }
            self.take_one(step, step.weight() / weight_left);
            weight_left -= step.weight();
        }
    }

    fn is_fit(&self, member: usize) -> bool {
        !self.left_out.contains(&member) && !self.team.is_stopped(member)
    }

    /// What is left of a step without the devices and the paths that are known not to work.
    fn reduced(&self, step: &Step) -> Option<Step> {
        let works = |&path: &_| {
            let alone = self.record.path(Traffic::Alone, path);
            let was_tried = step.traffic != Traffic::Alone;
            let has_failed = matches!(alone.state, PathState::Dead | PathState::Untested);
            path.ends().all(|it| self.is_fit(it)) && !(was_tried && has_failed)
        };
        let paths: Vec<_> = step.paths.iter().copied().filter(works).collect();
        let fewest = if step.traffic == Traffic::Alone { 1 } else { 2 };
        (paths.len() >= fewest).then_some(Step { paths, traffic: step.traffic })
    }

    fn take_one(&mut self, step: &Step, share: f64) {
        if self.crew.is_none() && self.reduced(step).is_some() {
            self.start_crew();
        }
        let Some((step, crew)) = self.reduced(step).zip(self.crew.as_mut()) else { return };
        let (team, first) = (&mut *self.team, step.paths[0]);
        team.step(&format!(
            "the link test, copying {}",
            self.record.path(step.traffic, first).name()
        ));
        self.orders += 1;
        let is_first_upload = step.traffic == Traffic::Alone && first.from.is_none();
        let victim = first.to.filter(|&it| is_first_upload && !team.stats(it).timed);
        let order = Order {
            number: self.orders,
            paths: step.paths.clone(),
            duration: team.time_left().map(|left| left.mul_f64(share.min(1.0))),
            copies: team.machine.request.iterations,
            inject: victim.and_then(|member| team.members[member].task.inject),
        };
        first.ends().for_each(|member| team.stats(member).timed = true);
        let all = crew.run(team, &order, step.is_with_host());
        let has_fault = all.iter().any(|it| matches!(it.trouble, Some(Trouble::Fault(_))));
        let ends = step.paths.iter().flat_map(|path| [path.from, path.to]);
        let unsound = ends.zip(all.iter().flat_map(|it| it.has_bad_memory));
        for member in unsound.filter_map(|(end, is_bad)| end.filter(|_| is_bad)) {
            let fault = Fault::new(FaultKind::Memory, "its own memory did not hold a pattern");
            team.stats(member).faults.extend(self.left_out.insert(member).then_some(fault));
        }
        let is_news = has_fault || all.iter().any(|it| it.wrong > 0);
        if has_fault || !crew.is_ready() {
            self.crew = None;
        }
        step.paths.iter().zip(all).for_each(|(&path, it)| self.record.add(step.traffic, path, it));
        let ends = step.paths.iter().flat_map(|path| path.ends()).filter(|_| has_fault);
        self.left_out.extend(ends.filter(|&it| self.record.is_dead(self.record.sites.all[it].id)));
        self.is_cut_short = is_news && team.machine.request.fail_fast;
        if is_news || self.published.elapsed() >= PUBLISH_INTERVAL {
            findings::publish(team, &self.record, &[]);
            self.published = Instant::now();
        }
    }

    fn start_crew(&mut self) {
        let members = (0..self.team.members.len()).filter(|&it| self.is_fit(it)).collect();
        let (crew, troubles) = Crew::start(self.team, members, self.record.bytes as usize);
        for (member, trouble) in troubles {
            self.left_out.insert(member);
            match trouble {
                Trouble::Fault(fault) => self.team.stats(member).faults.push(*fault),
                Trouble::Problem(problem) => self.team.stats(member).problem = Some(problem),
            }
        }
        self.crew = Some(crew);
    }
}
