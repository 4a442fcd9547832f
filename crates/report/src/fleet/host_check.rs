//! Whose each file is, which files are left over from another job, and who wrote nothing.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use accelkit_model::{Code, Problem, counted};

use super::files::Report;
use super::options::Options;
use super::rounds::Round;
use super::summary::{Runs, Summary};
use super::suspect::{Suspect, Suspicion};
use crate::statistics::commonest;

pub(super) struct HostCheck {
    pub runs: Runs,
    /// Those of other rounds.
    pub earlier: Runs,
    pub hosts: usize,
    pub suspects: Vec<Suspect>,
    pub warnings: Vec<Problem>,
}

/// Gives hosts the names by which they are expected.
struct Namer<'a> {
    /// By its name in lower case, by that without its domain, and as it stands in a Job's name.
    expected: HashMap<String, &'a str>,
    /// What most files have before and after the host in their name.
    frame: (String, String),
}

fn short(host: &str) -> String {
    host.split('.').next().unwrap_or(host).to_lowercase()
}

fn dashed(host: &str) -> String {
    host.replace('.', "-").to_lowercase()
}

impl<'a> Namer<'a> {
    fn new(reports: &[Report], expected: &'a [String]) -> Self {
        let frame = |report: &Report| {
            let (stem, host) = (report.stem(), report.run.as_ref().ok()?.host.as_ref()?);
            let around = stem.split_once(host).or_else(|| stem.split_once(&dashed(host)));
            around.map(|(before, after)| (before.to_owned(), after.to_owned()))
        };
        let by = |key: fn(&str) -> String| expected.iter().map(move |it| (key(it), it.as_str()));
        Self {
            expected: by(short).chain(by(dashed)).chain(by(str::to_lowercase)).collect(),
            frame: commonest(reports.iter().filter_map(frame)).unwrap_or_default().0,
        }
    }

    fn as_expected(&self, host: &str) -> Option<&'a str> {
        let is_same = |found: &&&str| !(found.contains('.') && host.contains('.'));
        let exact = self.expected.get(&host.to_lowercase());
        exact.or_else(|| self.expected.get(&short(host)).filter(is_same)).copied()
    }

    fn host_of(&self, report: &Report) -> String {
        let own = report.run.as_ref().ok().and_then(|run| run.host.as_deref());
        if let Some(host) = own.or(report.host.as_deref()) {
            return self.as_expected(host).unwrap_or(host).to_owned();
        }
        let (stem, (before, after)) = (report.stem(), &self.frame);
        let framed = stem
            .strip_prefix(before)
            .and_then(|it| it.strip_suffix(after))
            .filter(|it| !it.is_empty());
        // A Job's name ends in its node's, which may have dashes of its own.
        let ends = stem.match_indices('-').map(|(at, _)| &stem[at + 1..]);
        let ends = ends.filter(|_| report.pod.is_some());
        let mut guesses =
            framed.into_iter().chain([&*stem]).chain(ends).chain(stem.split(['-', '_', '.']));
        guesses.find_map(|it| self.as_expected(it)).or(framed).unwrap_or(&stem).to_owned()
    }
}

pub(super) fn call(reports: &[Report], options: &Options) -> HostCheck {
    let namer = Namer::new(reports, &options.expected);
    let names: Vec<String> = reports.iter().map(|report| namer.host_of(report)).collect();
    let mut kinds = HashMap::<&str, Vec<(&str, &Summary)>>::new();
    for (host, report) in names.iter().zip(reports) {
        report.run.iter().for_each(|run| kinds.entry(&run.kind).or_default().push((host, run)));
    }
    let rounds: HashMap<_, _> =
        kinds.iter().map(|(kind, runs)| (*kind, Round::of(runs, options))).collect();
    let (mut suspects, mut runs, mut stale, mut hosts) =
        (Vec::new(), Runs::new(), BTreeMap::new(), HashSet::new());
    let (mut earlier, mut unreadable) = (Runs::new(), Vec::new());
    // By the file, whether all of its runs are of other rounds.
    let mut is_old = HashMap::<&Path, bool>::new();
    for (host, report) in names.iter().cloned().zip(reports) {
        hosts.insert(host.clone());
        match report.run.as_ref().map(|run| (run, rounds[&*run.kind].staleness(run))) {
            Ok((run, None)) => {
                let lead = rounds[&*run.kind].lead(run);
                suspects
                    .extend(lead.map(|why| Suspect::new(&host, None, Suspicion::ClockAhead, why)));
                runs.push((host, Arc::clone(run)));
                is_old.insert(&report.path, false);
            }
            Ok((run, Some(why))) => {
                earlier.push((host.clone(), Arc::clone(run)));
                stale.insert((host, &run.kind), why);
                is_old.entry(&report.path).or_insert(true);
            }
            Err(cause) => unreadable.push((host, report, cause)),
        }
    }
    // What is missing from an earlier round's log is made good by a run in this round.
    let current: HashSet<&String> = runs.iter().map(|(host, _)| host).collect();
    for (host, report, cause) in unreadable {
        if is_old.get(&*report.path) != Some(&true) || !current.contains(&host) {
            let reason = format!("{}: {cause}", report.place());
            suspects.push(Suspect::new(&host, None, Suspicion::Unreadable, reason));
        }
    }
    let superseded = runs
        .iter()
        .filter(|(host, run)| stale.remove(&(host.clone(), &run.kind)).is_some())
        .count();
    suspects.extend(
        stale.into_iter().map(|((host, _), why)| Suspect::new(&host, None, Suspicion::Stale, why)),
    );

    let expected: HashSet<&String> = options.expected.iter().collect();
    let unexpected =
        hosts.iter().filter(|host| !expected.is_empty() && !expected.contains(host)).count();
    let silent: Vec<_> = expected.into_iter().filter(|host| !hosts.contains(*host)).collect();
    suspects.extend(
        silent.iter().map(|host| {
            Suspect::new(host, None, Suspicion::Missing, "it wrote no result".to_owned())
        }),
    );
    suspects.extend(lacking_a_kind(&runs, &suspects));
    let warnings = [
        (
            superseded,
            Code::OlderFiles,
            "also had files from earlier jobs, which were not judged",
            "Give each job a folder, or keep four alike for trends.",
        ),
        (
            unexpected,
            Code::UnexpectedHosts,
            "that --expect-hosts does not name had results too",
            "Check the list.",
        ),
    ];
    let warnings = warnings.into_iter().filter(|it| it.0 > 0).map(|(count, code, what, remedy)| {
        Problem::new(code, format!("{} {what}", counted(count, "host")), remedy)
    });
    HostCheck {
        runs,
        earlier,
        hosts: hosts.len() + silent.len(),
        suspects,
        warnings: warnings.collect(),
    }
}

/// Hosts that have no burn, or no bench, where most have one.
fn lacking_a_kind(runs: &Runs, known: &[Suspect]) -> Vec<Suspect> {
    let mut kinds = BTreeMap::<&str, HashSet<&str>>::new();
    runs.iter().for_each(|(host, run)| _ = kinds.entry(&run.kind).or_default().insert(host));
    let all: HashSet<&str> = kinds.values().flatten().copied().collect();
    let explained: HashSet<&str> = known.iter().map(|it| it.host.as_str()).collect();
    let usual = kinds.iter().filter(|(_, hosts)| 2 * hosts.len() > all.len());
    let lacking =
        usual.flat_map(|(kind, hosts)| all.difference(hosts).map(move |host| (kind, host)));
    let lacking = lacking.filter(|(_, host)| !explained.contains(*host));
    lacking
        .map(|(kind, host)| {
            Suspect::new(host, None, Suspicion::Missing, format!("it wrote no {kind} result"))
        })
        .collect()
}
