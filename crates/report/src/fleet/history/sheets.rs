//! The tables of trends and of moved cards.

use accelkit_model::counted;
use jiff::Timestamp;

use super::document::{History, Trend};
use crate::Align::{Left, Right};
use crate::fleet::suspect::Suspicion;
use crate::page::{Cell, Sheet, Tone};
use crate::table::Narrow;
use crate::three_digits;

/// JSON has them all.
const MOST_ROWS: usize = 200;
const MOST_UNFOLDED: usize = 25;
const LONGEST_SPARKLINE: usize = 20;

pub(super) fn day(time: Option<Timestamp>) -> String {
    time.map(|time| time.strftime("%Y-%m-%d").to_string()).unwrap_or_default()
}

impl Trend {
    pub(super) fn shown(&self, value: f64) -> String {
        if self.code == Suspicion::GatheringErrors {
            format!("{value:.0}")
        } else {
            three_digits(value)
        }
    }

    pub(super) fn tone(&self) -> Tone {
        if self.stands_out { Tone::Bad } else { Tone::Doubt }
    }

    /// From the lowest value to the highest. A long history has several runs in each bar.
    fn sparkline(&self) -> String {
        let bars = self.runs.rchunks(self.runs.len().div_ceil(LONGEST_SPARKLINE)).rev();
        let means: Vec<f64> = bars
            .map(|runs| runs.iter().map(|run| run.value).sum::<f64>() / runs.len() as f64)
            .collect();
        let [low, high] =
            [f64::min, f64::max].map(|pick| means.iter().copied().fold(means[0], pick));
        let level = |value: &f64| ((7.0 * (value - low) / (high - low)).round() as usize).min(7);
        means.iter().map(|value| ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'][level(value)]).collect()
    }
}

impl History {
    pub(in crate::fleet) fn sheets(&self) -> [Sheet; 2] {
        [self.sheet_of_trends(), self.sheet_of_moves()]
    }

    fn sheet_of_trends(&self) -> Sheet {
        let row = |it: &Trend| {
            let [before, now] = [it.before, Some(it.now)]
                .map(|value| value.map(|value| it.shown(value)).unwrap_or_default());
            let texts =
                [it.host.clone(), it.device.clone(), it.name.clone(), before, now, it.unit.clone()];
            texts
                .into_iter()
                .map(Cell::from)
                .chain([Cell::toned(it.sparkline(), it.tone())])
                .collect()
        };
        let columns = [
            ("Host", Left),
            ("Device", Left),
            ("Trend in", Left),
            ("Before", Right),
            ("Now", Right),
            ("Unit", Left),
            ("Runs", Left),
        ];
        Sheet::new("Trends", &columns, self.trends.iter().take(MOST_ROWS).map(row).collect())
            .folded(MOST_UNFOLDED, "more trend")
            .narrowed(&[Narrow::Wrap("Trend in", 16)])
    }

    fn sheet_of_moves(&self) -> Sheet {
        let rows = self.moves.iter().take(MOST_ROWS).map(|it| {
            let card = it.card.serial.clone().or(it.card.uuid.clone()).unwrap_or_default();
            [card, it.from.to_string(), it.to.to_string(), day(it.to.started)]
                .map(Cell::from)
                .into()
        });
        let columns = ["Moved card", "From", "To", "First run there"].map(|it| (it, Left));
        Sheet::new("Moved cards", &columns, rows.collect())
            .folded(MOST_UNFOLDED, "more move")
            .narrowed(&[Narrow::Cut("Moved card", 16)])
    }

    /// Such as `of 10 runs since 2027-01-04`.
    pub(in crate::fleet) fn extent(&self) -> String {
        let lack =
            if self.devices == 0 && self.trends.is_empty() { " (too few for trends)" } else { "" };
        format!("of {} since {}{lack}", counted(self.runs, "run"), day(self.first_started))
    }
}
