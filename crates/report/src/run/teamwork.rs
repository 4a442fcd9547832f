//! The tests in which the devices worked together, as a terminal shows them.

use accelkit_model::{PathState, Run, Verdict};

use super::{collectives, links, pulses};
use crate::page::Sheet;
use crate::{Layout, three_digits};

/// So that a healthy node fits on one screen, `--full` has only a few words for each of these tests
/// that every device has passed. Returns the tests, with those words.
pub(super) fn summed_up(run: &Run, layout: Layout) -> Vec<(&'static str, String)> {
    let speeds = |rates: &mut dyn Iterator<Item = f64>| {
        let rates: Vec<f64> = rates.collect();
        let ends = [f64::min, f64::max].map(|pick| rates.iter().copied().reduce(pick));
        let mut ends: Vec<_> = ends.into_iter().flatten().map(three_digits).collect();
        ends.dedup();
        if ends.is_empty() { String::new() } else { format!(" at {} GB/s", ends.join(" to ")) }
    };
    let paths = || run.links.iter().flat_map(|links| &links.paths);
    let links = paths().all(|path| path.state == PathState::Ok).then(|| {
        format!("links{}", speeds(&mut paths().filter_map(|path| path.gigabytes_per_second)))
    });
    let swings = run.pulses.iter().flat_map(|pulses| &pulses.power).map(|it| it.swing_watts);
    let swing = swings.reduce(f64::max).map(|watts| format!(" that swung {watts:.0} W"));
    let largest = run
        .collectives
        .iter()
        .filter_map(|it| it.figures.iter().max_by_key(|it| it.bytes).map(|most| (it, most.bytes)));
    let figures =
        largest.flat_map(|(all, bytes)| all.figures.iter().filter(move |it| it.bytes == bytes));
    let collectives = speeds(&mut figures.map(|it| it.bus_gigabytes_per_second));
    let words = [
        ("link", links),
        ("pulse", Some(format!("pulses{}", swing.unwrap_or_default()))),
        ("collective", Some(format!("collectives{collectives}"))),
    ];
    let has_passed = |test: &str| {
        let verdicts = run.results.iter().filter(|it| it.test == test).map(|it| it.own().verdict);
        verdicts.max() == Some(Verdict::Pass)
    };
    let is_brief =
        run.settings.full && !layout.details && run.results.iter().any(|it| it.precision.is_some());
    let passed = words.into_iter().filter(|(test, _)| is_brief && has_passed(test));
    passed.filter_map(|(test, words)| Some((test, words?))).collect()
}

/// A block of lines for each table, apart from those of the tests that are `summed_up`.
pub(super) fn blocks(run: &Run, summed_up: &[&str], layout: Layout) -> Vec<Vec<String>> {
    let block = |sheet: Option<Sheet>, prose: String| {
        let table = sheet.map(|sheet| sheet.to_text(layout).trim_end().to_owned());
        table.into_iter().chain([layout.paragraph("", 2, &prose)]).collect()
    };
    let is_shown = |test| !summed_up.contains(&test);
    let matrices =
        run.links.iter().filter(|_| is_shown("link")).flat_map(links::matrices).enumerate();
    let matrices = matrices
        .filter(|(at, it)| layout.details || (*at == 0 && it.size() <= links::MOST_LEGIBLE));
    let collectives = collectives::sheets(run, layout.details).filter(|_| is_shown("collective"));
    let sheets = matrices.map(|(_, it)| (it.sheet(), it.legend())).chain(collectives);
    let pulses = run.pulses.iter().filter(|_| is_shown("pulse")).filter_map(|it| {
        Some(block(layout.details.then(|| pulses::sheet(it)), pulses::sentence(it)?))
    });
    sheets.map(|(sheet, legend)| block(Some(sheet), legend)).chain(pulses).collect()
}
