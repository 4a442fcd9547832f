//! Chooses what two sides' profiles are compared by, and gives the dataset their figures.

use accelkit_model::{Better, Code, Problem, Verdict, plain, word};

use super::totals::{Total, Totals, sum, totals};
use crate::compare::side::Side;
use crate::import::file::ReadError;
use crate::import::names::{Hints, key};
use crate::import::{Collector, Dataset, Entry, Source, located};
use crate::profile::{Grouping, Profile, Row};

pub(super) const TOTAL: &str = "total time";
pub(super) const IDLE: &str = "idle time";
/// Kernels are compared if those that both sides have take so much of each side's time.
const LEAST_SHARED: f64 = 0.5;

/// What is kept of a side's newest profile. Times are in milliseconds.
#[derive(Debug, Default)]
pub(super) struct Newest {
    pub rows: Totals,
    pub total: Total,
    pub idle: Option<Idle>,
    pub facts: Vec<(&'static str, String)>,
    pub warnings: Vec<Problem>,
    pub is_whole: bool,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Idle {
    pub time: f64,
    pub longest: f64,
    /// Busy and idle together.
    pub window: f64,
}

#[derive(Debug)]
pub(in crate::compare) struct Profiles {
    pub(super) by: Grouping,
    /// The names of the kernels differ too much, and nobody asked for another grouping.
    pub(super) is_fallback: bool,
    pub(super) newest: [Newest; 2],
    /// The same time under other names, which is shown and not judged.
    pub(super) others: Vec<(Grouping, [Totals; 2])>,
}

struct Reader<'a> {
    side: &'a Side,
    hints: &'a Hints,
    /// If one side does not tell of copies, the other's would all look new.
    has_copies: bool,
}

impl Reader<'_> {
    fn totals(&self, profile: &Profile, by: Grouping) -> Totals {
        let is_chosen = |row: &Row| by == Grouping::CpuOperator || self.side.includes(&row.device);
        let keeps = |row: &Row| is_chosen(row) && !self.hints.ignores(&key(&row.name));
        let mut totals = totals(profile, by, self.has_copies, keeps);
        totals.retain(|name, _| !self.hints.ignores(&key(name)));
        totals
    }

    fn idle(&self, profile: &Profile) -> Option<Idle> {
        let mut idle = Idle { time: 0.0, longest: 0.0, window: 0.0 };
        for device in profile.devices.iter().filter(|it| self.side.includes(&it.id)) {
            idle.time += 1e3 * device.idle_seconds?;
            idle.longest += 1e3 * device.longest_idle_seconds?;
            idle.window += 1e3 * (device.idle_seconds? + device.busy_seconds?);
        }
        (idle.window > 0.0).then_some(idle)
    }

    fn facts(&self, profile: &Profile) -> Vec<(&'static str, String)> {
        let own = || profile.devices.iter().filter(|it| self.side.includes(&it.id));
        let mut names: Vec<&str> = own().filter_map(|it| it.name.as_deref()).collect();
        let count =
            if names.len() > 1 { format!(" ({} devices)", names.len()) } else { String::new() };
        names.dedup();
        let peak = own().filter_map(|it| it.peak_memory_bytes).max();
        vec![
            ("Profile", self.side.label.clone()),
            ("Recorded by", word(profile.source)),
            ("Device", names.join(", ") + &count),
            ("Peak memory", peak.map(accelkit_model::format_bytes).unwrap_or_default()),
            ("Host", profile.host.clone().unwrap_or_default()),
        ]
    }
}

fn usage(message: String, remedy: &str) -> Problem {
    Problem::new(Code::Usage, plain(&message), remedy)
}

impl Profiles {
    /// `None` if the sides are benchmarks. Otherwise each side's devices are added up from now on.
    pub(in crate::compare) fn take(
        dataset: &mut Dataset,
        sides: &mut [Side; 2],
        hints: &Hints,
        asked: Option<Grouping>,
    ) -> Result<Option<Self>, Problem> {
        let first =
            |is_profile| dataset.sources.iter().find(|it| it.profile.is_some() == is_profile);
        match (first(true), first(false)) {
            (None, _) if asked.is_some() => {
                return Err(usage("--by is for profiles".into(), "Leave it out."));
            }
            (None, _) => return Ok(None),
            (Some(profile), Some(other)) => {
                let [profile, other] = [profile, other].map(|it| it.path.display());
                let message = format!("{profile} is a profile, and {other} is not");
                return Err(usage(message, "Compare profiles with profiles."));
            }
            (Some(_), None) => {}
        }
        let sources = std::mem::take(&mut dataset.sources);
        let profile = |at: usize| sources[at].profile.as_deref().expect("all are profiles");
        let has_copies = (0..sources.len()).all(|at| profile(at).copies.is_some());
        let readers = sides.each_ref().map(|side| Reader { side, hints, has_copies });
        let is_whole = |at: usize| profile(at).verdict == Verdict::Pass;
        // A baseline's run that is not whole would make any other look slow.
        let has_whole_baseline = sides[0].order.iter().any(|&at| is_whole(at));
        let counts = |side: usize, at: usize| side == 1 || is_whole(at) || !has_whole_baseline;
        let newest = [0, 1].map(|side| {
            sides[side].order.iter().rfind(|&&at| counts(side, at)).map(|&at| profile(at))
        });
        let both = |by| {
            [0, 1]
                .map(|side| newest[side].map(|it| readers[side].totals(it, by)).unwrap_or_default())
        };
        let by = choose(asked, &both, newest.iter().flatten().any(|it| it.is_empty()))?;
        let has_idle = by != Grouping::CpuOperator
            && (0..2).all(|side| newest[side].is_some_and(|it| readers[side].idle(it).is_some()));
        for (side, reader) in readers.iter().enumerate() {
            let mut collector = Collector::new(dataset, hints);
            for at in reader.side.positions() {
                if counts(side, at) {
                    let idle = reader.idle(profile(at)).filter(|_| has_idle);
                    push(&reader.totals(profile(at), by), idle, by, &mut collector)
                        .map_err(located(&sources[at].path))?;
                }
                collector.source = source_of(profile(at));
                collector.finish_source(&sources[at].path);
            }
        }
        let others: Vec<_> = [Grouping::Range, Grouping::Operator, Grouping::Kind]
            .into_iter()
            .filter(|&other| other != by)
            .map(|other| (other, both(other)))
            .filter(|(_, totals)| totals.iter().all(|it| !it.is_empty()))
            .collect();
        let newest = [0, 1].map(|side| {
            let (reader, Some(profile)) = (&readers[side], newest[side]) else {
                return Newest::default();
            };
            let rows = reader.totals(profile, by);
            Newest {
                total: sum(&rows),
                rows,
                idle: reader.idle(profile).filter(|_| has_idle),
                facts: reader.facts(profile),
                warnings: profile.warnings.clone(),
                is_whole: profile.verdict == Verdict::Pass,
            }
        });
        sides.iter_mut().for_each(Side::merge_devices);
        let is_fallback =
            asked.is_none() && ![Grouping::Kernel, Grouping::CpuOperator].contains(&by);
        Ok(Some(Self { by, is_fallback, newest, others }))
    }
}

fn choose(
    asked: Option<Grouping>,
    both: &dyn Fn(Grouping) -> [Totals; 2],
    is_empty: bool,
) -> Result<Grouping, Problem> {
    if let Some(by) = asked {
        if !is_empty && both(by).iter().any(Totals::is_empty) {
            let message = format!("not both profiles have time by {}", word(by));
            return Err(usage(message, "Choose another --by. Only torch's traces have operators."));
        }
        return Ok(by);
    }
    let has_enough_in_common = |by| {
        let [before, after] = &both(by);
        [(before, after), (after, before)].into_iter().all(|(own, other)| {
            let is_shared =
                |name: &String| other.contains_key(name) && !name.starts_with("(outside ");
            let shared: f64 = own.iter().filter(|it| is_shared(it.0)).map(|it| it.1.time).sum();
            shared > 0.0 && shared >= LEAST_SHARED * sum(own).time
        })
    };
    Ok(match both(Grouping::Kernel).map(|it| it.is_empty()) {
        [true, true] => Grouping::CpuOperator,
        [false, false] => {
            let named = [Grouping::Kernel, Grouping::Operator, Grouping::Range];
            named.into_iter().find(|&by| has_enough_in_common(by)).unwrap_or(Grouping::Kind)
        }
        _ => Grouping::Kernel,
    })
}

fn push(
    rows: &Totals,
    idle: Option<Idle>,
    by: Grouping,
    into: &mut Collector<'_>,
) -> Result<(), ReadError> {
    fn entry(name: &str, time: f64) -> Entry<'_> {
        Entry {
            name,
            unit: "ms",
            value: Some(time),
            better: Some(Better::Lower),
            ..Entry::default()
        }
    }
    if rows.is_empty() {
        return Ok(());
    }
    let place = into.place("", &[("by", &word(by))]);
    rows.iter().try_for_each(|(name, total)| into.push(place, entry(name, total.time)))?;
    into.push_bare(entry(TOTAL, sum(rows).time))?;
    // A time of zero would count as no measurement.
    idle.map_or(Ok(()), |idle| into.push_bare(entry(IDLE, idle.time.max(1e-6))))
}

fn source_of(profile: &Profile) -> Source {
    let cause =
        profile.failures.iter().chain(&profile.problems).next().map(|it| plain(&it.message));
    Source {
        started: profile.started,
        ending: Some((profile.verdict, cause.unwrap_or_default())),
        ..Source::default()
    }
}
