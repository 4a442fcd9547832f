//! A burn's results as tables: devices by tests, or a row for each result.

use accelkit_model::{Outcome, Run, Span, Verdict, format_bytes, word};

use super::findings::{Finding, Level};
use crate::Align::{self, Left, Right};
use crate::page::{Cell, Sheet, Tone};
use crate::table::Narrow;
use crate::three_digits;

/// In the order in which they ran.
pub(super) fn labels(run: &Run) -> Vec<&str> {
    let mut labels = Vec::new();
    for label in run.results.iter().map(Outcome::label) {
        labels.extend(Some(label).filter(|new| !labels.contains(new)));
    }
    labels
}

pub(super) fn readings(run: &Run, of: &Outcome) -> Span {
    let history = run.readings.iter().find(|history| history.device == of.device.id);
    history.map(|history| history.overall()).unwrap_or_default()
}

/// A card that gave no reading is not known to be healthy.
fn health(run: &Run, of: &Outcome, findings: &[Finding]) -> Cell {
    let (id, span) = (of.device.id, readings(run, of));
    let own = run.results.iter().filter(|result| result.device.id == id);
    let warns = |it: &Finding| {
        it.level == Level::Warning && it.is_of_hardware() && it.devices.contains(&id)
    };
    if own.flat_map(Outcome::health_faults).next().is_some() {
        Cell::toned("FAIL", Tone::Bad)
    } else if findings.iter().any(warns) {
        Cell::toned("warn", Tone::Doubt)
    } else {
        let was_read = span.temperature_celsius.or(span.power_watts).or(span.clock_mhz).is_some();
        Cell::from(if was_read { "ok" } else { "" }.to_owned())
    }
}

fn speed(result: &Outcome) -> Option<f64> {
    result.memory.as_ref().map_or(result.tflops, |memory| memory.gigabytes_per_second)
}

/// What the cells of [`by_tests`] mean.
pub(super) fn legend(run: &Run) -> String {
    let has = |wanted: &dyn Fn(&Outcome) -> bool| run.results.iter().any(wanted);
    let cells = run.by_device().count() * labels(run).len();
    let parts = [
        (has(&|it| it.precision.is_some()), "GEMM speeds are in TFLOP/s"),
        (has(&|it| it.memory.is_some()), "memory is in GB/s"),
        (has(&|it| it.own().verdict == Verdict::Inconclusive), "? was not tested"),
        (has(&Outcome::is_planted), "FAIL* was planted"),
        (cells > run.results.len(), "- did not run"),
    ];
    parts.into_iter().filter(|part| part.0).map(|part| part.1).collect::<Vec<_>>().join("; ")
}

/// A test that passed shows its speed.
pub(super) fn by_tests(run: &Run, findings: &[Finding], left_out: &[&str]) -> Sheet {
    let labels: Vec<_> = labels(run).into_iter().filter(|it| !left_out.contains(it)).collect();
    let test = |result: &Outcome| match result.own().verdict {
        Verdict::Pass => Cell::from(speed(result).map_or_else(|| "pass".to_owned(), three_digits)),
        Verdict::Inconclusive => Cell::toned("?", Tone::Doubt),
        Verdict::Fail => Cell::toned(if result.is_planted() { "FAIL*" } else { "FAIL" }, Tone::Bad),
    };
    let row = |results: &[Outcome]| {
        let (first, span) = (&results[0], readings(run, &results[0]));
        let tests = labels.iter().map(|label| {
            results
                .iter()
                .find(|it| it.label() == *label)
                .map_or_else(|| "-".to_owned().into(), test)
        });
        let activity = run.activity.iter().find(|activity| activity.device == first.device.id);
        let others = [
            span.temperature_celsius.map(|range| format!("{:.0}°C", range.max)),
            span.power_watts.map(|range| format!("{:.0} W", range.max)),
            activity.map(|activity| format!("{:.0}%", activity.busy_percent)),
            results.iter().map(|result| result.memory_covered_bytes).max().map(format_bytes),
        ];
        let start = [first.device.id.to_string().into(), health(run, first, findings)];
        start
            .into_iter()
            .chain(tests)
            .chain(others.map(|it| it.unwrap_or_default().into()))
            .collect()
    };
    let columns = [("Device", Left), ("Health", Left)].into_iter();
    let figures = labels.iter().copied().chain(["Temp", "Power", "Busy", "Covered"]);
    let columns: Vec<_> = columns.chain(figures.map(|heading| (heading, Right))).collect();
    Sheet::new("Results", &columns, run.by_device().map(row).collect()).narrowed(&[
        Narrow::Drop("Covered"),
        Narrow::Drop("Busy"),
        Narrow::Drop("Power"),
        Narrow::Drop("Temp"),
        Narrow::Drop("collective"),
        Narrow::Drop("pulse"),
    ])
}

/// A row for each result.
pub(super) fn whole(run: &Run, findings: &[Finding]) -> Sheet {
    const COLUMNS: [(&str, Align); 12] = [
        ("Device", Left),
        ("Engine", Left),
        ("Test", Left),
        ("Size", Right),
        ("Time", Right),
        ("ms/GEMM", Right),
        ("TFLOP/s", Right),
        ("Of peak", Right),
        ("Power", Right),
        ("Checked", Right),
        ("Verdict", Left),
        ("Health", Left),
    ];
    let percent = |share: Option<f64>| share.map(|share| format!("{share:.0}%"));
    let row = |result: &Outcome| {
        let texts = [
            Some(result.device.id.to_string()),
            result.engine.clone(),
            Some(result.label().to_owned()),
            result.size_text(),
            Some(format!("{:.1} s", result.seconds)),
            result.product_milliseconds.map(three_digits),
            result.tflops.map(three_digits),
            percent(result.load.and_then(|load| load.peak_percent)),
            percent(result.load.and_then(|load| load.power_percent)),
            Some(result.checked.to_string()),
        ];
        let (verdict, planted) =
            (result.own().verdict, if result.is_planted() { " (planted)" } else { "" });
        let verdict = Cell::toned(word(verdict).to_uppercase() + planted, verdict.into());
        let cells = texts.into_iter().map(|text| Cell::from(text.unwrap_or_default()));
        cells.chain([verdict, health(run, result, findings)]).collect()
    };
    Sheet::new("Each test", &COLUMNS, run.results.iter().map(row).collect()).narrowed(&[
        Narrow::Drop("Time"),
        Narrow::Drop("ms/GEMM"),
        Narrow::Drop("Size"),
        Narrow::Drop("Power"),
        Narrow::Drop("Of peak"),
        Narrow::Drop("Engine"),
    ])
}
