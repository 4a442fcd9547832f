//! A comparison as people and spreadsheets read it.

use std::collections::{BTreeSet, HashMap};

use accelkit_model::{counted, format_bytes, shortened, word};

use super::charts::{SIDES, charts};
use super::comparison::Comparison;
use super::evaluation::{Evaluation, Shown};
use super::row::{Change, Status};
use super::side::Side;
use crate::Align::{Left, Right};
use crate::import::Dataset;
use crate::page::{Cell, Page, Presentable, Sheet, Tone};
use crate::stored::Device;
use crate::table::Narrow;
use crate::three_digits;

/// A page cuts its cells shorter still.
const LONGEST_TEXT: usize = 1000;

impl Presentable for Comparison {
    fn page(&self) -> Page {
        let remarks = Page::remarks(&self.failures, &self.problems, &self.warnings);
        if let Some(attribution) = &self.attribution {
            let parts = [
                vec![self.conclusion(0).replace("missing", "vanished")],
                attribution.headline(&self.evaluation),
            ]
            .concat();
            let page = Page::new("Comparison", self.verdict, parts.join("; "));
            return Page { sheets: attribution.sheets(&self.evaluation), remarks, ..page };
        }
        let Evaluation { dataset, sides, .. } = &self.evaluation;
        let (rows, others) = self.evaluation.first_rows();
        let has_changed = |device: &str, name: &str, precision: Option<&str>| {
            let changed = rows.iter().take_while(|row| row.status <= Status::Improved);
            changed.filter(|row| [row.device, row.baseline_device].contains(&Some(device))).any(
                |row| {
                    let own = row.params.iter().find(|param| param.0 == "precision");
                    row.name == name && own.map(|param| param.1) == precision
                },
            )
        };
        Page {
            sheets: vec![specifications(dataset, sides), figures(&rows)],
            remarks,
            charts: charts(dataset, sides, has_changed),
            ..Page::new("Comparison", self.verdict, self.conclusion(others))
        }
    }

    fn records(&self) -> impl Iterator<Item = Vec<String>> {
        let headings = "name device params unit baseline current ratio status better \
                        threshold_percent noise_percent note step";
        let number = |value: Option<f64>| value.map(|value| value.to_string()).unwrap_or_default();
        let of_profiles =
            " kind baseline_calls current_calls change from_speed from_calls explains_percent";
        let headings =
            headings.to_owned() + if self.attribution.is_some() { of_profiles } else { "" };
        let explanation = move |it: Change| {
            let calls =
                [it.baseline_calls, it.current_calls].map(|calls| calls.map(|it| it as f64));
            let times = [Some(it.change), it.from_speed, it.from_calls, it.explains_percent];
            [it.kind.map(word).unwrap_or_default()]
                .into_iter()
                .chain(calls.into_iter().chain(times).map(number))
        };
        let record = move |row: Shown<'_>| {
            let mut cells = vec![
                row.name.to_owned(),
                row.device.unwrap_or_default().to_owned(),
                row.params.text(),
                row.unit.unwrap_or_default().to_owned(),
                number(row.baseline),
                number(row.current),
                number(row.ratio),
                word(row.status),
                row.better.as_ref().map(word).unwrap_or_default(),
                row.threshold_percent.to_string(),
                row.noise_percent.map(|noise| noise.to_string()).unwrap_or_default(),
                row.note.unwrap_or_default().to_owned(),
                row.step.unwrap_or_default(),
            ];
            cells.extend(row.change.into_iter().flat_map(explanation));
            cells
        };
        let headings: Vec<String> = headings.split(' ').map(str::to_owned).collect();
        [headings].into_iter().chain(self.evaluation.all_rows().map(record))
    }
}

impl Comparison {
    fn conclusion(&self, not_shown: usize) -> String {
        let counts = self.counts.iter().filter(|(_, count)| **count > 0);
        let counts: Vec<String> =
            counts.map(|(status, count)| format!("{count} {}", word(status))).collect();
        let mut parts =
            vec![if counts.is_empty() { "no figures".to_owned() } else { counts.join(", ") }];
        parts.extend((!self.failures.is_empty()).then(|| counted(self.failures.len(), "failure")));
        for status in [Status::Regressed, Status::Improved] {
            let has_moved = self.suites.iter().any(|suite| suite.status == status);
            parts.extend(has_moved.then(|| format!("the suite {}", word(status))));
        }
        // A profile always has kernels that are too brief to judge, and its warning says so.
        parts.extend(self.sensitivity.filter(|_| self.attribution.is_none()).map(|it| {
            let rows = counted(it.rows, "row");
            format!("noise hides changes under about {:.0}% in {rows}", it.median_percent)
        }));
        parts.extend((not_shown > 0).then(|| format!("{not_shown} are only in JSON and CSV")));
        parts.join("; ")
    }
}

fn distinct(values: impl Iterator<Item = String>) -> String {
    let mut seen = BTreeSet::new();
    values.filter(|value| seen.insert(value.clone())).collect::<Vec<_>>().join(", ")
}

fn facts(dataset: &Dataset, side: &Side) -> Vec<(&'static str, String)> {
    let ((source, run), devices) = (side.latest_run(dataset).unzip(), side.devices(dataset));
    let mut alike = HashMap::<_, usize>::new();
    devices.iter().for_each(|device| *alike.entry(&device.name).or_default() += 1);
    let each = |fact: &dyn Fn(&Device) -> Option<String>| {
        distinct(devices.iter().filter_map(|it| fact(it)))
    };
    let model = |device: &Device| match alike[&device.name] {
        1 => Some(format!("{} ({})", device.name, device.id)),
        count => Some(format!("{count} × {}", device.name)),
    };
    let results = run.iter().flat_map(|run| &run.results).filter(|it| side.includes(&it.device.id));
    let peaks = |unit: &'static str| {
        let own = source
            .iter()
            .flat_map(|source| &source.shown)
            .filter(|it| it.unit.as_deref() == Some(unit));
        let own = own.filter(|it| it.device.as_ref().is_some_and(|id| side.includes(id)));
        distinct(own.filter_map(|it| {
            let precision = it.params.get("precision").and_then(|it| it.as_str());
            Some(format!("{} {}", precision.unwrap_or(""), it.peak?).trim().to_owned())
        }))
    };
    let files = match side.order.len() {
        1 => side.label.clone(),
        count => format!("{} ({})", side.label, counted(count, "file")),
    };
    let of_run = |fact: Option<String>| fact.unwrap_or_default();
    vec![
        ("Results", files),
        ("Device", each(&model)),
        ("Architecture", each(&|it| Some(it.architecture.as_ref()?.to_string()))),
        ("Memory", each(&|it| it.memory_total_bytes.map(format_bytes))),
        ("Power limit", each(&|it| Some(format!("{:.0} W", it.power_limit_watts?)))),
        ("Peak TFLOP/s", peaks("TFLOP/s")),
        ("Peak GB/s", peaks("GB/s")),
        ("Driver", each(&|it| Some(it.driver.as_ref()?.to_string()))),
        ("Engine", distinct(results.filter_map(|it| Some(it.engine.as_ref()?.to_string())))),
        ("Host", of_run(run.and_then(|run| Some(run.host.as_ref()?.to_string())))),
        ("Started", of_run(run.and_then(|run| Some(run.started?.to_string())))),
        ("accelkit", of_run(run.and_then(|run| Some(run.versions.accelkit.as_ref()?.to_string())))),
    ]
}

fn specifications(dataset: &Dataset, sides: &[Side; 2]) -> Sheet {
    let both = facts(dataset, &sides[0]).into_iter().zip(facts(dataset, &sides[1]));
    let known = both.filter(|(before, after)| !(before.1.is_empty() && after.1.is_empty()));
    let rows = known.map(|((name, before), (_, after))| {
        // Two runs always differ in these.
        let differs = before != after && !["Results", "Started"].contains(&name);
        let (tone, mark) = if differs { (Tone::Doubt, "differs") } else { (Tone::Plain, "") };
        let sides = [before, after, mark.to_owned()].map(|text| Cell::toned(text, tone));
        [name.to_owned().into()].into_iter().chain(sides).collect()
    });
    let columns = ["", SIDES[0], SIDES[1], ""].map(|heading| (heading, Left));
    Sheet::new("What is compared", &columns, rows.collect())
        .narrowed(&[Narrow::Wrap("Baseline", 24), Narrow::Wrap("Current", 24)])
}

fn figures(rows: &[Shown<'_>]) -> Sheet {
    let text = |text: Option<&str>| Cell::from(shortened(text.unwrap_or(""), LONGEST_TEXT));
    let several_devices = rows
        .iter()
        .any(|row| row.device != rows[0].device && row.baseline_device != rows[0].device);
    let number =
        |value: Option<f64>| Cell::from(value.map_or_else(|| "-".to_owned(), three_digits));
    let cells = |row: &Shown<'_>| {
        let tone = match row.status {
            Status::New if row.is_undecided => Tone::Doubt,
            status => status.tone(),
        };
        let ratio = row.ratio.map_or_else(|| "-".to_owned(), |ratio| format!("{ratio:.3}"));
        let step = row.step.as_ref().map(|file| format!("step at {file}"));
        vec![
            text(Some(row.name)),
            text(row.device.filter(|_| several_devices)),
            text(Some(&row.params.text())),
            number(row.baseline),
            number(row.current),
            text(row.unit),
            Cell { text: ratio, tone, ratio: row.ratio },
            row.better.as_ref().map(word).unwrap_or_default().into(),
            format!("{}%", row.threshold_percent).into(),
            row.noise_percent.map(|noise| format!("{noise:.1}%")).unwrap_or_default().into(),
            Cell { text: word(row.status), tone, ratio: None },
            text(row.note.or(step.as_deref())),
        ]
    };
    let columns = [
        ("Metric", Left),
        ("Device", Left),
        ("Case", Left),
        (SIDES[0], Right),
        (SIDES[1], Right),
        ("Unit", Left),
        ("Ratio", Right),
        ("Better", Left),
        ("Threshold", Right),
        ("Noise", Right),
        ("Status", Left),
        ("Note", Left),
    ];
    Sheet::new("Figures", &columns, rows.iter().map(cells).collect())
        .folded(rows.partition_point(|row| row.status != Status::Unchanged), "unchanged row")
        .narrowed(&[
            Narrow::Wrap("Note", 16),
            Narrow::Drop("Better"),
            Narrow::Drop("Threshold"),
            Narrow::Wrap("Case", 14),
            Narrow::Drop("Noise"),
            Narrow::Wrap("Metric", 12),
        ])
}
