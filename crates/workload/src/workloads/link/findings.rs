//! Turns the link test's record into each device's stats, and into what is said of the machine.

use std::collections::BTreeMap;

use accelkit_model::{
    Action, Better, Code, DeviceId, Fault, FaultKind, LinkCounters, LinkPath, Links, Measurement,
    Owner, PathState, Problem, Skipped, Traffic, Unapplied, Vendor, counted, id_ranges,
};
use accelkit_os::system_log;
use accelkit_report::{median, three_digits};

use super::blame::{Culprit, explain};
use super::protocol::TEST;
use super::record::{Record, paths};
use super::speed;
use crate::team::Team;

/// Devices that keep less of their speed when all copy at once are said to share something.
const LEAST_AT_ONCE: f64 = 0.75;
const MOST_SAMPLES: usize = 64;

/// Shows what has been measured, without judging it.
pub(super) fn publish(team: &mut Team<'_, '_>, record: &Record<'_>, counters: &[LinkCounters]) {
    let (paths, counters) = (record.paths.clone(), counters.to_vec());
    team.findings.links = Some(Links { bytes: record.bytes, paths, counters });
    let seconds = team.elapsed().as_secs_f64();
    for (member, site) in record.sites.all.iter().enumerate() {
        let all = record.paths.iter().zip(&record.evidence);
        let driven = || all.clone().filter(|(path, _)| path.devices().next() == Some(site.id));
        let stats = team.stats(member);
        stats.checked = driven().map(|(path, _)| path.checked).sum();
        stats.busy_seconds = driven().map(|(_, evidence)| evidence.copy_seconds).sum();
        (stats.loop_seconds, stats.covered_bytes) = (seconds, 3 * record.bytes);
    }
}

/// For a test that has taken all of its steps.
pub(super) fn conclude(team: &mut Team<'_, '_>, record: &Record<'_>, counters: &[LinkCounters]) {
    blame_slow(team, record, counters);
    for (member, site) in record.sites.all.iter().enumerate() {
        let own = || record.paths.iter().zip(&record.evidence).filter(|it| it.0.touches(site.id));
        let refused = own().find_map(|(path, evidence)| {
            let problem = evidence.problem.clone()?;
            Some(Problem { message: format!("{}, {}", path.name(), problem.message), ..problem })
        });
        let is_stopped = team.is_stopped(member);
        let stats = team.stats(member);
        (stats.problem, stats.completed) = (stats.problem.take().or(refused), !is_stopped);
        if !own().any(|(path, _)| path.pair().is_some()) {
            let reason = match team.members[member].device.solitary {
                true => "no process can see it beside another device",
                false => "no other device takes part",
            };
            team.findings.skipped.push(Skipped {
                device: site.id,
                test: TEST.to_owned(),
                precision: None,
                params: [("operation".to_owned(), "device-to-device".into())].into(),
                reason: reason.to_owned(),
            });
        }
        if site.is_card && !own().any(|(path, _)| speed::was_judged(path, record.bytes)) {
            let reason = "no path had a known link or others of its kind, with copies of 100 µs";
            let (device, code, reason) = (site.id, Code::SlowLink, reason.to_owned());
            team.findings.unapplied.push(Unapplied { device, code, reason });
        }
        team.findings.measurements.extend(measurements(record, site.id));
    }
    team.findings.notes.extend(staged(record).into_iter().chain(shared(record)));
}

/// Such as `nvidia:2 explains 6 slow paths. From nvidia:0 to nvidia:2, it carried ...`.
fn account(
    record: &Record<'_>,
    (culprit, all): &(Culprit, Vec<usize>),
    what: &str,
    counters: &[LinkCounters],
) -> String {
    let first = &record.paths[all[0]];
    let mut parts = vec![format!(
        "{} explains {}: {}, {}",
        culprit.name(),
        paths(all.len(), what),
        first.name(),
        first.reason.as_deref().unwrap_or_default()
    )];
    if let Culprit::HostLink(id) = culprit {
        let link = record.sites.topology.host_link(*id).filter(|it| it.width < it.design_width);
        parts.extend(link.map(|it| format!("it is x{}, not x{}", it.width, it.design_width)));
    }
    for grown in counters.iter().filter(|it| culprit.devices().contains(&it.device)) {
        let all = [
            (grown.pcie_replays, "PCIe replay"),
            (grown.peer_link_errors, "link error"),
            (grown.peer_link_crc_errors, "CRC error"),
        ];
        let some =
            all.into_iter().filter_map(|(count, noun)| Some((count.filter(|it| *it > 0)?, noun)));
        parts.extend(
            some.map(|(count, noun)| format!("{} counted {}", grown.device, counted(count, noun))),
        );
    }
    parts.join("; ")
}

fn problem(code: Code, culprit: Culprit, message: String) -> Problem {
    let remedy = match culprit {
        Culprit::Host => "Check the host's memory, its BIOS settings for PCIe, and the IOMMU.",
        Culprit::Switch(_) => "Check the switch's cable or riser, and its firmware.",
        Culprit::Route(_) => {
            "Turn off ACS, or boot with iommu=pt. On NVSwitches, see the fabric manager's log."
        }
        Culprit::HostLink(_) => "Reseat the card, and check its riser.",
        Culprit::Device(_) => {
            concat!("See ", system_log!(), ". Reseat the card, and replace it if this comes back.")
        }
        Culprit::Link(..) => {
            "Reseat both cards and any bridge between them. Over PCIe, rule out ACS and the IOMMU."
        }
    };
    let problem = Problem::new(code, message, remedy);
    match culprit {
        Culprit::Host | Culprit::Route(_) => problem.triaged(Owner::Host, Action::Rerun),
        _ => problem,
    }
}

/// Fails what explains the wrong and the dead paths. A fault of the machine's leaves the devices
/// whose copies it spoiled untested.
pub(super) fn blame_broken(
    team: &mut Team<'_, '_>,
    record: &Record<'_>,
    counters: &[LinkCounters],
) {
    for found in explain(&record.paths, LinkPath::is_broken, record.sites.topology) {
        let (culprit, all) = &found;
        let Some(cause) = record.evidence[all[0]].fault.clone() else { continue };
        let code = match cause.code {
            Some(Code::Hang | Code::DeviceLost) | None => Code::DeadLink,
            Some(code) => code,
        };
        let mut problem = problem(code, *culprit, account(record, &found, "bad", counters));
        if code == Code::Crash {
            (problem.owner, problem.action) = (cause.owner, cause.action);
        }
        let Fault { message, remedy, code, owner, action, .. } = Fault::of(cause.kind, &problem);
        let fault = Fault { message, remedy, code, owner, action, ..cause };
        let at_fault = culprit.devices();
        for (member, site) in record.sites.all.iter().enumerate() {
            let own = || all.iter().map(|&at| &record.paths[at]).filter(|it| it.touches(site.id));
            let stats = team.stats(member);
            if at_fault.contains(&site.id) {
                stats.wrong += own().map(|path| path.wrong).sum::<u64>();
                stats.faults.push(fault.clone());
            } else if at_fault.is_empty() && own().next().is_some() {
                let message = format!("{} spoiled its copies", culprit.name());
                stats.problem = Some(Problem::new(Code::NotReached, message, "Mend that first."));
            }
        }
        team.findings.failures.extend(at_fault.is_empty().then_some(problem));
    }
}

fn blame_slow(team: &mut Team<'_, '_>, record: &Record<'_>, counters: &[LinkCounters]) {
    for found in explain(&record.paths, |it| it.state == PathState::Slow, record.sites.topology) {
        let (culprit, all) = &found;
        let mut problem =
            problem(Code::SlowLink, *culprit, account(record, &found, "slow", counters));
        let (at_fault, findings) = (culprit.devices(), &mut *team.findings);
        if !all.iter().any(|&at| record.sites.is_ours_alone(&record.paths[at])) {
            problem.remedy = "Other work or the processor's own fabric may be the cause. Run it \
                              again on all devices of an idle node."
                .to_owned();
            findings.warnings.push(problem.triaged(Owner::Link, Action::Rerun));
        } else if at_fault.is_empty() {
            findings.failures.push(problem);
        } else {
            let fault = |id| (TEST, id, Fault::of(FaultKind::Slow, &problem));
            findings.faults.extend(at_fault.into_iter().map(fault));
        }
    }
}

/// Its speed to and from the host, and the median of those to other devices.
fn measurements(record: &Record<'_>, id: DeviceId) -> Vec<Measurement> {
    let measure = |operation: &str, is_wanted: &dyn Fn(&LinkPath) -> bool| {
        let all = record.paths.iter().zip(&record.evidence);
        let own: Vec<_> =
            all.filter(|(it, _)| it.traffic == Traffic::Alone && is_wanted(it)).collect();
        let rates = || own.iter().filter_map(|(path, _)| path.gigabytes_per_second);
        let samples = match own[..] {
            [(_, evidence)] => evidence.rates.iter().copied().take(MOST_SAMPLES).collect(),
            _ => rates().collect(),
        };
        let params = [("operation", operation.into()), ("bytes", record.bytes.into())];
        let params = params.map(|(name, value)| (name.to_owned(), value)).into();
        let figure = (median(rates())?, "GB/s", Better::Higher);
        Some(Measurement { samples, ..Measurement::new(TEST, id, params, figure) })
    };
    let all = [
        measure("host-to-device", &|it| (it.from, it.to) == (None, Some(id))),
        measure("device-to-host", &|it| (it.from, it.to) == (Some(id), None)),
        measure("device-to-device", &|it| it.from == Some(id) && it.to.is_some()),
    ];
    all.into_iter().flatten().collect()
}

/// A note for each reason why copies passed through the host.
fn staged(record: &Record<'_>) -> Vec<Problem> {
    let mut reasons = BTreeMap::<String, Vec<_>>::new();
    for (path, evidence) in record.paths.iter().zip(&record.evidence) {
        let Some((a, b)) = path.pair().filter(|_| path.direct == Some(false)) else { continue };
        let why = match &evidence.refusal {
            Some(error) => error.clone(),
            None if a.vendor == b.vendor && !matches!(a.vendor, Vendor::Nvidia | Vendor::Amd) => {
                "OpenCL has none".to_owned()
            }
            None => record.sites.topology.why_no_peer_access(a, b),
        };
        let pairs = reasons.entry(why).or_default();
        pairs.extend(Some((a, b)).filter(|new| pairs.last() != Some(new)));
    }
    let note = |(why, pairs): (String, Vec<(DeviceId, DeviceId)>)| {
        let which = match pairs[..] {
            [(a, b)] => format!("{a} and {b}"),
            _ => {
                let ids = id_ranges::compress(pairs.iter().flat_map(|&(a, b)| [a, b]));
                format!("{} among {ids}", counted(pairs.len(), "pair"))
            }
        };
        let message =
            format!("{which} have no peer access, so copies pass through the host: {why}");
        Problem::new(
            Code::NoPeerAccess,
            message,
            "`accelkit ls --topology` shows how they are joined.",
        )
    };
    reasons.into_iter().map(note).collect()
}

/// A note for each set of cards that slow each other's copies to or from the host.
fn shared(record: &Record<'_>) -> Vec<Problem> {
    let mut groups = BTreeMap::<_, Vec<(DeviceId, f64)>>::new();
    for path in record.paths.iter().filter(|it| it.traffic == Traffic::AllAtOnce) {
        let is_same =
            |it: &&LinkPath| (it.from, it.to, it.traffic) == (path.from, path.to, Traffic::Alone);
        let alone = record.paths.iter().find(is_same).and_then(|it| it.gigabytes_per_second);
        let kept = path.gigabytes_per_second.zip(alone).map(|(together, alone)| together / alone);
        let site = record.sites.at_ends(path).find(|site| site.is_card);
        if let Some((site, kept)) = site.zip(kept.filter(|kept| *kept < LEAST_AT_ONCE)) {
            let switch = record.sites.topology.switches(site.id).last().copied();
            groups.entry(switch).or_default().push((site.id, kept));
        }
    }
    let note = |(switch, slowed): (_, Vec<(DeviceId, f64)>)| {
        let ids = id_ranges::compress(slowed.iter().map(|it| it.0));
        let least = three_digits(100.0 * slowed.iter().map(|it| it.1).fold(1.0, f64::min));
        let has_company = slowed.iter().any(|it| it.0 != slowed[0].0);
        let cause = match Option::filter(switch, |_| has_company) {
            Some(switch) => format!("they share the PCIe switch at {switch}"),
            None => "the host's memory or its bridges are the limit".to_owned(),
        };
        let message = format!(
            "with all devices copying, {ids} kept as little as {least}% of the speed to or from the host: {cause}"
        );
        Problem::new(Code::SharedLink, message, "That is how many machines are built.")
    };
    groups.into_iter().map(note).collect()
}
