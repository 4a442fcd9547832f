//! The tables of a comparison of profiles.

use accelkit_model::{plain, word};

use super::attribution::{Attribution, Causes, Group};
use crate::Align::{Left, Right};
use crate::compare::charts::SIDES;
use crate::compare::evaluation::{Evaluation, Shown};
use crate::compare::row::Status;
use crate::page::{Cell, Sheet, Tone};
use crate::profile::{Grouping, short_name, time_text};
use crate::table::Narrow;

/// Unchanged rows are shown only among these first ones, and other groupings have no more.
const LEADING: usize = 10;
/// Beyond these, only rows that regressed are shown.
const CHANGED: usize = 20;
const MOST_SHOWN: usize = 1000;

fn time(milliseconds: Option<f64>) -> String {
    milliseconds.map_or_else(|| "-".to_owned(), |it| time_text(it / 1e3))
}

/// What is less than a nanosecond is the rounding of a difference.
fn signed(milliseconds: f64) -> String {
    match milliseconds {
        1e-6.. => format!("+{}", time(Some(milliseconds))),
        ..-1e-6 => time(Some(milliseconds)),
        _ => "0".to_owned(),
    }
}

fn heading(by: Grouping) -> &'static str {
    match by {
        Grouping::Kernel => "Kernel",
        Grouping::Range => "Range",
        Grouping::Operator | Grouping::CpuOperator => "Operator",
        Grouping::Kind => "Kind",
    }
}

const NARROWING: &[Narrow] = &[
    Narrow::Cut("Kernel", 40),
    Narrow::Cut("Range", 40),
    Narrow::Cut("Operator", 40),
    Narrow::Drop("Noise"),
    Narrow::Drop("Baseline"),
    Narrow::Cut("Kernel", 20),
    Narrow::Cut("Range", 20),
    Narrow::Cut("Operator", 20),
    Narrow::Drop("Current"),
    Narrow::Drop("Ratio"),
];

impl Attribution {
    pub(in crate::compare) fn sheets(&self, evaluation: &Evaluation) -> Vec<Sheet> {
        let mut sheets = vec![self.sides(), self.ranking(evaluation), self.causes()];
        sheets.extend(self.groups.chunk_by(|a, b| a.by == b.by).map(groups));
        sheets
    }

    /// For the last line.
    pub(in crate::compare) fn headline(&self, evaluation: &Evaluation) -> Vec<String> {
        let first = evaluation.all_rows().next().filter(|row| row.status != Status::Unchanged);
        let leader = first.filter(|row| row.params.iter().next().is_some()).and_then(|row| {
            let name = accelkit_model::shortened(&short_name(row.name), 60);
            Some(plain(&format!("{name} leads with {}", signed(row.change?.change))))
        });
        let fallback = format!("compared by {}, since the kernels' names differ", word(self.by));
        leader.into_iter().chain(self.profiles.is_fallback.then_some(fallback)).collect()
    }

    fn sides(&self) -> Sheet {
        let [before, after] = &self.profiles.newest;
        let both = before
            .facts
            .iter()
            .zip(&after.facts)
            .filter(|(a, b)| !(a.1.is_empty() && b.1.is_empty()));
        let rows = both
            .map(|((name, a), (_, b))| [*name, a, b].map(|it| Cell::from(it.to_owned())).into());
        Sheet::new(
            "What is compared",
            &["", SIDES[0], SIDES[1]].map(|it| (it, Left)),
            rows.collect(),
        )
        .narrowed(&[Narrow::Wrap("Baseline", 24), Narrow::Wrap("Current", 24)])
    }

    fn ranking(&self, evaluation: &Evaluation) -> Sheet {
        let (named, totals): (Vec<_>, Vec<_>) =
            evaluation.all_rows().partition(|it| it.params.iter().next().is_some());
        let count = named.len();
        let is_shown = |(at, row): &(usize, Shown<'_>)| match row.status {
            Status::Regressed => *at < MOST_SHOWN,
            Status::Unchanged | Status::Noisy => *at < LEADING,
            _ => *at < CHANGED,
        };
        let mut rows: Vec<_> =
            named.into_iter().enumerate().filter(is_shown).map(|it| cells(&it.1)).collect();
        let names = [(heading(self.by), Left)].into_iter();
        let figures = ["Calls", SIDES[0], SIDES[1], "Ratio", "Speed", "Count", "Explains", "Noise"];
        let columns: Vec<_> =
            names.chain(figures.map(|it| (it, Right))).chain([("Status", Left)]).collect();
        if rows.len() < count {
            let mut rest: Vec<Cell> = columns.iter().map(|_| String::new().into()).collect();
            rest[0] = format!("({} more)", count - rows.len()).into();
            rows.push(rest);
        }
        rows.extend(totals.iter().map(cells));
        let caption = "Speed is the change that slower or faster calls made, and Count the change that \
                       more or fewer calls made. JSON and CSV have every row.";
        Sheet::new("What explains the difference", &columns, rows)
            .captioned(caption.to_owned())
            .narrowed(NARROWING)
    }

    fn causes(&self) -> Sheet {
        let Causes { speed, calls, new, vanished, idle } = self.causes;
        let causes = [
            ("Slower or faster calls", Some(speed)),
            ("More or fewer calls", Some(calls)),
            ("New", Some(new)),
            ("Vanished", Some(vanished)),
            ("Idle time", idle),
        ];
        let row = |(name, change): (&str, Option<f64>)| {
            Some(vec![name.to_owned().into(), signed(change?).into()])
        };
        let has_both = self.profiles.newest.iter().all(|it| !it.rows.is_empty());
        let rows = causes.into_iter().filter(|_| has_both).filter_map(row);
        Sheet::new("By cause", &[("Cause", Left), ("Change", Right)], rows.collect())
    }
}

fn cells(row: &Shown<'_>) -> Vec<Cell> {
    let (tone, change) = (row.status.tone(), row.change.unwrap_or_default());
    let calls = match (change.baseline_calls, change.current_calls) {
        (Some(before), Some(after)) if before != after => format!("{before} → {after}"),
        (before, after) => before.or(after).map(|calls| calls.to_string()).unwrap_or_default(),
    };
    let is_lone = matches!(row.status, Status::New | Status::Missing);
    // Where changes cancel, their shares of what is left mean little.
    let share = change.explains_percent.filter(|it| it.abs() < 1000.0);
    // An idle time may start from nothing.
    let ratio = row.ratio.filter(|it| *it < 1e4);
    let status =
        if row.status == Status::Missing { "vanished".to_owned() } else { word(row.status) };
    vec![
        short_name(row.name).into(),
        calls.into(),
        time(row.baseline).into(),
        time(row.current).into(),
        Cell { text: ratio.map_or_else(|| "-".to_owned(), crate::three_digits), tone, ratio },
        change.from_speed.map(signed).unwrap_or_default().into(),
        change
            .from_calls
            .or(is_lone.then_some(change.change))
            .filter(|it| *it != 0.0)
            .map(signed)
            .unwrap_or_default()
            .into(),
        share.map(|percent| format!("{}%", percent.round() as i32)).unwrap_or_default().into(),
        row.noise_percent
            .filter(|it| *it < 1000.0)
            .map(|it| format!("{it:.1}%"))
            .unwrap_or_default()
            .into(),
        Cell::toned(status, if is_lone { Tone::Doubt } else { tone }),
    ]
}

fn groups(groups: &[Group]) -> Sheet {
    let cells = |it: &Group| {
        let [baseline, current] =
            [it.baseline, it.current].map(|it| time((it > 0.0).then_some(it)));
        [short_name(&it.name), baseline, current, signed(it.current - it.baseline)]
            .map(Cell::from)
            .into()
    };
    let by = groups[0].by;
    let columns = [(heading(by), Left), (SIDES[0], Right), (SIDES[1], Right), ("Change", Right)];
    Sheet::new(
        format!("By {}", word(by)),
        &columns,
        groups.iter().take(LEADING).map(cells).collect(),
    )
    .narrowed(&[Narrow::Cut("Range", 20), Narrow::Cut("Operator", 20)])
}
