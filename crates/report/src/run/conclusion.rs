//! The last line: which cards failed, and how many warnings there are.

use accelkit_model::{Outcome, Run, Verdict, counted, format_bytes, id_ranges};

use super::findings::{self, Level};
use crate::phrases::verdict_line;

/// Its verdict, and what decided that.
pub fn last_line(run: &Run) -> String {
    verdict_line(run.verdict, &of(run))
}

pub(super) fn of(run: &Run) -> String {
    if run.kind == "pytest" {
        return format!("a test session with {}", counted(run.measurements.len(), "measurement"));
    }
    let ids = |wanted: &dyn Fn(&Outcome) -> bool| {
        let ids =
            id_ranges::compress(run.results.iter().filter(|it| wanted(it)).map(|it| it.device.id));
        Some(ids).filter(|ids| !ids.is_empty())
    };
    let mut parts = match (run.verdict, &run.interrupted_by) {
        (Verdict::Pass, _) if run.kind == "burn" => proved(run),
        (Verdict::Pass, _) => vec!["every result was checked".to_owned()],
        (Verdict::Fail, _) => {
            let is_real = |it: &Outcome| !it.is_planted() || it.health_faults().next().is_some();
            let real = ids(&|it| it.verdict == Verdict::Fail && is_real(it));
            let planted =
                ids(&Outcome::is_planted).map(|ids| format!("{ids} failed on a planted fault"));
            let of_run = match &run.failures[..] {
                [] => None,
                [only] => Some(only.message.clone()),
                [first, rest @ ..] => {
                    Some(format!("{}, and {}", first.message, counted(rest.len(), "more failure")))
                }
            };
            real.map(|ids| format!("{ids} failed"))
                .into_iter()
                .chain(planted)
                .chain(of_run)
                .collect()
        }
        (_, Some(signal)) => vec![format!("stopped by {signal} with no fault found")],
        (_, None) if run.finished.is_none() => vec!["the run has not ended, or it died".to_owned()],
        (_, None) => {
            let untested = ids(&|it| it.verdict == Verdict::Inconclusive);
            let on = untested.map(|ids| format!(" on {ids}")).unwrap_or_default();
            vec![format!("nothing failed, but not everything was tested{on}")]
        }
    };
    let mut warnings = findings::of(run, false);
    warnings.retain(|finding| finding.level == Level::Warning);
    if !warnings.is_empty() {
        let of_cards = warnings.iter().filter(|warning| warning.is_of_hardware());
        let cards =
            id_ranges::compress(of_cards.flat_map(|warning| warning.devices.iter().copied()));
        let on = if cards.is_empty() { cards } else { format!(", see {cards}") };
        parts.push(counted(warnings.len(), "warning") + &on);
    }
    format!("{} (seed {})", parts.join("; "), run.settings.seed)
}

fn proved(run: &Run) -> Vec<String> {
    let memory: Vec<_> = run.results.iter().filter(|it| it.memory.is_some()).collect();
    let checked = |tests: &[&str]| {
        let results = run.results.iter().filter(|it| tests.contains(&&*it.test));
        results.map(|it| it.checked).fold(0, u64::saturating_add)
    };
    let copies = Some(checked(&["link"])).filter(|count| *count > 0);
    let copies = copies.map(|count| format!("{count} copies checked, none wrong"));
    let collectives = Some(checked(&["collective"])).filter(|count| *count > 0);
    let collectives = collectives.map(|count| format!("{count} outputs of collectives were exact"));
    let products = match checked(&["gemm", "pulse"]) {
        0 => None,
        1 => Some("1 GEMM checked, and it was right".to_owned()),
        checked => Some(format!("{checked} GEMMs checked, none wrong")),
    };
    let covered = memory.iter().map(|it| it.memory_covered_bytes).fold(0, u64::saturating_add);
    let memory =
        (!memory.is_empty()).then(|| format!("{} of memory passed", format_bytes(covered)));
    products.into_iter().chain(memory).chain(copies).chain(collectives).collect()
}
