//! The pulse test in the parent: it tells all workers the same times, one period after another.

use std::time::{Duration, Instant};

use accelkit_model::{Code, Fault, FaultKind, Problem, PulsePeriod, Pulses, Skew, Unapplied};
use accelkit_report::median;

use super::power::Power;
use super::sweep::{self, LEAD};
use super::train::{self, Edges, Train};
use crate::runner::encoded::Encoded;
use crate::runner::supervised::Supervised;
use crate::team::Team;

pub(super) const TEST: &str = "pulse";
const SUPPLY: &str = "Check the node's power supplies, their cables and their redundancy setting.";

pub(super) fn conduct(team: &mut Team<'_, '_>) {
    let start = |(at, member): (usize, &crate::team::Member<'_>)| {
        Some(team.start(at, member.placement, member.task.case.job.clone().ok()?))
    };
    let mut workers: Vec<_> = team.members.iter().enumerate().filter_map(start).collect();
    let products = team.answers(&mut workers, relay);
    let slowest = products.iter().flatten().map(Encoded::decode::<Duration>).max();
    let (mut power, mut periods) =
        (Power::new(team.members.iter().map(|it| it.device)), Vec::new());
    power.observe(&team.fresh_readings(), None);

    let (count, mut name, mut read) = (team.machine.request.iterations, None, Instant::now());
    let sweep = slowest.map(|product| sweep::periods(product, team.time_left(), count));
    for (period, pulses) in sweep.unwrap_or_default() {
        if team.is_interrupted() || workers.iter().all(|worker| worker.answer().is_none()) {
            break;
        }
        let name = &*name.insert(format!("{} ms", period.as_millis()));
        team.step(&format!("the pulse test, at a period of {name}"));
        let train = Some(Train { start: train::now() + LEAD, period, pulses });
        workers.iter_mut().for_each(|worker| worker.order(&train));
        let answers = team.answers(&mut workers, |team, workers| {
            if std::mem::replace(&mut read, team.readings(0).1) < read {
                let all: Vec<_> =
                    (0..workers.len()).map(|it| team.readings(it).0.clone()).collect();
                power.observe(&all, Some(name));
                publish(team, &periods, &power);
            }
            relay(team, workers)
        });
        let edges: Vec<Edges> = answers.iter().flatten().map(Encoded::decode).collect();
        periods.extend(summary(period, &edges));
    }
    if !team.is_interrupted() {
        workers.iter_mut().for_each(|worker| worker.order(&None::<Train>));
        team.answers(&mut workers, relay);
        power.observe(&team.fresh_readings(), name.as_deref());
    }
    relay(team, &mut workers);
    publish(team, &periods, &power);
    let reason = "there was no reading of throttle_reasons or power_brake_seconds";
    let unapplied =
        |device| Unapplied { device, code: Code::PowerBrake, reason: reason.to_owned() };
    team.findings.unapplied.extend(power.silent().map(unapplied));
}

/// Makes each worker's stats its member's, and ends the load of a device that has been stopped.
fn relay(team: &mut Team<'_, '_>, workers: &mut [Supervised<'_>]) -> bool {
    for (member, worker) in workers.iter_mut().enumerate() {
        if team.is_stopped(member) {
            worker.stop();
        } else {
            team.stats(member).clone_from(&worker.all_stats[0]);
        }
        team.show(member, worker.stage(), None);
    }
    true
}

fn publish(team: &mut Team<'_, '_>, periods: &[PulsePeriod], power: &Power<'_>) {
    team.findings.pulses = Some(Pulses { periods: periods.to_vec(), power: power.swings() });
    team.findings.faults.retain(|fault| fault.0 != TEST);
    for (device, message) in power.brakes() {
        let problem = Problem::new(Code::PowerBrake, message, SUPPLY);
        team.findings.faults.push((TEST, device, Fault::of(FaultKind::Health, &problem)));
    }
}

/// `None` if no device went through the period.
fn summary(period: Duration, all: &[Edges]) -> Option<PulsePeriod> {
    let skew = |edge: usize| {
        let spread = |pulse: usize| {
            let each = all.iter().map(|it| Some(it.late.get(pulse).copied()??[edge]));
            let each: Vec<f64> = each.collect::<Option<_>>()?;
            Some(each.iter().copied().reduce(f64::max)? - each.into_iter().reduce(f64::min)?)
        };
        let spreads: Vec<f64> =
            (0..Edges::MOST).filter(|_| all.len() > 1).filter_map(spread).collect();
        let worst_microseconds = spreads.iter().copied().reduce(f64::max)?;
        Some(Skew { median_microseconds: median(spreads)?, worst_microseconds })
    };
    let pulses = all.iter().map(|edges| edges.pulses).min()?;
    Some(PulsePeriod {
        milliseconds: 1e3 * period.as_secs_f64(),
        pulses,
        rising: skew(0),
        falling: skew(1),
    })
}
