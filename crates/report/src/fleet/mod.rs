//! `fleet`: which hosts and devices of a cluster are the bad ones.

mod cards;
mod configuration;
mod document;
mod drawings;
mod export;
mod files;
mod gaps;
mod history;
mod host_check;
mod host_warnings;
mod logs;
mod members;
mod network;
mod options;
mod outliers;
mod peers;
mod rounds;
mod summary;
mod suspect;
mod view;

use std::collections::HashMap;
use std::path::PathBuf;

use accelkit_model::{Code, Problem, Verdict, counted, hostlist, quoted};
pub use document::Fleet;
pub use options::{Job, Options, allowed};
pub use suspect::{Suspect, Suspicion};

/// Each path is a result file, a folder of them, a log that holds results, or `-` for standard input.
pub fn examine(paths: &[PathBuf], options: &Options) -> Result<Fleet, Problem> {
    let (reports, mut problems) = files::read_all(paths)?;
    let mut host_check = host_check::call(&reports, options);
    let runs = host_check.runs;
    let cards = cards::follow(&runs, &host_check.earlier);
    let compared = peers::examine(&runs, &cards, options);
    let mut trends = members::Found::default();
    let history = history::examine(&cards, options, &mut trends);
    if history.as_ref().is_some_and(|history| history.devices > 0) {
        host_check.warnings.retain(|warning| warning.code != Code::OlderFiles);
    }
    let (host_warnings, warned) = host_warnings::gather(&runs, options);
    let own = runs.iter().flat_map(|(host, run)| {
        run.findings.iter().map(|it| {
            let suspect = Suspect::new(host, it.device.as_deref(), it.code, it.reason.clone());
            run.identify(Suspect { planted: it.planted, ..suspect })
        })
    });
    let mut all: Vec<_> =
        own.chain(warned).chain(host_check.suspects).chain(compared.suspects).collect();
    all.extend(trends.suspects);
    all.retain(|suspect| !options.allows(&accelkit_model::word(suspect.code)));
    let mut suspects = merged(all);
    identify(&mut suspects, &runs);

    let mut hosts: Vec<&str> = suspects.iter().map(|suspect| suspect.host.as_str()).collect();
    hosts.dedup();
    let (listed, odd): (Vec<_>, Vec<_>) =
        hosts.into_iter().partition(|it| hostlist::is_host_name(it));
    let odd = odd.first().map(|first| {
        let message = format!(
            "the list of hosts lacks {}, such as {}",
            counted(odd.len(), "unsafe name"),
            quoted(first)
        );
        Problem::new(Code::BadHostName, message, "Look at those hosts' files.")
    });
    let empty = (reports.is_empty() && problems.is_empty()).then(|| {
        Problem::new(
            Code::NoResults,
            "there is no result file",
            "Name the folder that `burn -o` wrote to, or each log.",
        )
    });
    problems.extend(empty);
    let best = if problems.is_empty() { Verdict::Pass } else { Verdict::Inconclusive };
    let mut jobs: Vec<String> =
        runs.iter().filter_map(|it| Some(it.1.job.as_deref()?.to_owned())).collect();
    jobs.sort_by(|a, b| hostlist::parts(a).cmp(&hostlist::parts(b)));
    jobs.dedup();
    let mut files: Vec<_> = reports.into_iter().map(|report| report.path).collect();
    files.dedup();
    let times = || runs.iter().filter_map(|(_, run)| run.started);
    Ok(Fleet {
        schema: "accelkit.fleet/1",
        verdict: suspects.iter().map(|suspect| suspect.code.verdict()).fold(best, Verdict::max),
        hosts: host_check.hosts,
        devices: compared.groups.iter().map(|group| group.devices).sum(),
        first_started: times().min(),
        last_started: times().max(),
        jobs,
        hostlist: hostlist::compress(listed),
        suspects,
        host_warnings,
        groups: compared.groups,
        networks: network::gather(runs.iter().filter_map(|(_, run)| run.network.as_ref())),
        history,
        problems,
        warnings: [host_check.warnings, compared.warnings, trends.warnings]
            .into_iter()
            .flatten()
            .chain(odd)
            .collect(),
        files,
        runs,
    })
}

/// In order of host, with one suspect for each device and code.
fn merged(mut all: Vec<Suspect>) -> Vec<Suspect> {
    fn rank(it: &Suspect) -> impl Ord {
        (hostlist::parts(&it.host), it.code, it.device.as_deref().map(hostlist::parts))
    }
    // A planted fault never hides a real one.
    all.sort_by(|a, b| (rank(a), a.planted).cmp(&(rank(b), b.planted)));
    let merge = |alike: &[Suspect]| {
        let first = &alike[0];
        let mut reasons: Vec<&str> = alike.iter().map(|it| it.reason.as_str()).collect();
        reasons.dedup();
        let reason = match (first.code, reasons.len() - 1) {
            (Suspicion::Warned, _) | (_, 0) => reasons.join("; "),
            (_, others) => format!("{} (and {others} more)", first.reason),
        };
        Suspect { reason, ..first.clone() }
    };
    all.chunk_by(|a, b| (&a.host, a.code, &a.device) == (&b.host, b.code, &b.device))
        .map(merge)
        .collect()
}

/// A suspect that came from no one run is the card that its slot had last.
fn identify(suspects: &mut [Suspect], runs: &summary::Runs) {
    let mut by_host = HashMap::<&str, Vec<_>>::new();
    runs.iter().for_each(|(host, run)| by_host.entry(host).or_default().push(run));
    for suspect in suspects.iter_mut().filter(|it| [&it.serial, &it.uuid, &it.pci] == [&None; 3]) {
        let runs = by_host.get(&*suspect.host).into_iter().flatten();
        let units = runs.flat_map(|run| run.devices.iter().map(|unit| (run.started, unit)));
        let own = units.filter(|(_, unit)| Some(&*unit.id) == suspect.device.as_deref());
        if let Some((_, unit)) = own.max_by_key(|it| it.0) {
            *suspect = unit.identify(suspect.clone());
        }
    }
}
