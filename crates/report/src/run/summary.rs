//! A burn in a terminal or a log: its results, then what went wrong, with the worst last.

use std::collections::{BTreeMap, BTreeSet};

use accelkit_model::{Code, Outcome, Run, Verdict, describe, id_ranges};
use console::style;

use super::findings::{self, Finding, Level};
use super::{conclusion, evidence, grid, teamwork};
use crate::phrases::covered;
use crate::{Layout, three_digits};

pub(super) fn burn(run: &Run, layout: Layout) -> String {
    let findings = findings::of(run, layout.details);
    let (summed_up, words): (Vec<_>, Vec<_>) = teamwork::summed_up(run, layout).into_iter().unzip();
    let mut blocks = vec![results(run, &findings, (&summed_up, &words), layout)];
    blocks.extend(teamwork::blocks(run, &summed_up, layout));
    let shows_evidence =
        |results: &[Outcome]| layout.details || evidence::verdict(results) == Verdict::Fail;
    if run.by_device().any(shows_evidence) {
        blocks
            .push(evidence::of_run(run).iter().map(|line| layout.paragraph("", 2, line)).collect());
    }

    // Each block has its worst finding, by which they are put in order.
    let mut ranked: Vec<(Option<Level>, Vec<String>)> = Vec::new();
    for alike in
        findings.chunk_by(|a, b| a.level.max(Level::Warning) == b.level.max(Level::Warning))
    {
        let shared = alike.iter().filter(|finding| finding.card().is_none());
        ranked.push((Some(alike[0].level), shared.flat_map(|it| lines(it, "", layout)).collect()));
    }
    for results in run.by_device() {
        let own: Vec<_> =
            findings.iter().filter(|it| it.card() == Some(results[0].device.id)).collect();
        let facts =
            if shows_evidence(results) { evidence::facts(run, results) } else { Vec::new() };
        if !(own.is_empty() && facts.is_empty()) {
            let facts =
                facts.iter().map(|(name, it)| layout.paragraph(&format!("  {name:15}"), 17, it));
            let own_lines = own.iter().flat_map(|finding| lines(finding, "  ", layout));
            let title = style(evidence::title(results)).bold().to_string();
            let block = [title].into_iter().chain(facts).chain(own_lines).collect();
            ranked.push((own.last().map(|finding| finding.level), block));
        }
    }
    ranked.sort_by_key(|block| block.0);
    blocks.extend(ranked.into_iter().map(|block| block.1));
    blocks.push(vec![conclusion::last_line(run)]);
    blocks.retain(|block| !block.is_empty());
    blocks.iter().map(|block| block.join("\n")).collect::<Vec<_>>().join("\n\n")
}

/// The tests that are `summed_up` have their `words` in place of a column.
fn results(
    run: &Run,
    findings: &[Finding],
    (summed_up, words): (&[&str], &[String]),
    layout: Layout,
) -> Vec<String> {
    let is_whole = layout.details || grid::labels(run).len() == 1;
    let sheet = if is_whole {
        grid::whole(run, findings)
    } else {
        grid::by_tests(run, findings, summed_up)
    };
    let mut prose = match is_whole {
        true => {
            let of_precisions = run.skipped.iter().filter(|it| it.precision.is_some());
            let skipped = of_precisions.map(|it| {
                format!(
                    "{} {}: skipped: {}.",
                    it.device,
                    it.precision.as_deref().unwrap_or(""),
                    it.reason
                )
            });
            run.by_device().map(|results| device_line(run, results)).chain(skipped).collect()
        }
        false if words.is_empty() => vec![key(run)],
        false => vec![format!("{} Passed too: {}.", key(run), words.join(", "))],
    };
    prose.extend(skipped_tests(run));
    let unapplied: BTreeSet<_> = run.unapplied.iter().map(|rule| rule.code).collect();
    if run.settings.full && !layout.details && !unapplied.is_empty() {
        let codes: Vec<_> = unapplied.iter().map(Code::to_string).collect();
        prose.push(format!("Not judged: {}.", codes.join(", ")));
    }
    let table = (!run.results.is_empty()).then(|| sheet.to_text(layout).trim_end().to_owned());
    let prose = prose.into_iter().filter(|_| !run.results.is_empty());
    table.into_iter().chain(prose.map(|line: String| layout.paragraph("", 2, &line))).collect()
}

/// What the grid's devices are, and what its cells mean.
pub(super) fn key(run: &Run) -> String {
    let parts = [models(run), grid::legend(run)].into_iter().filter(|part| !part.is_empty());
    parts.map(|part| part + ".").collect::<Vec<_>>().join(" ")
}

/// Such as `nvidia:0-7: NVIDIA H100`.
fn models(run: &Run) -> String {
    let mut names: Vec<&str> = run.results.iter().map(|result| &*result.device.name).collect();
    names.sort_unstable();
    names.dedup();
    let model = |name: &str| {
        let own = run.results.iter().filter(|result| result.device.name == name);
        format!("{}: {name}", id_ranges::compress(own.map(|result| result.device.id)))
    };
    names.into_iter().map(model).collect::<Vec<_>>().join("; ")
}

/// A line for each test that cannot apply, and for each reason.
pub(super) fn skipped_tests(run: &Run) -> Vec<String> {
    let mut all = BTreeMap::<_, Vec<_>>::new();
    for it in run.skipped.iter().filter(|it| it.precision.is_none()) {
        all.entry((describe(&it.test, &it.params), &it.reason)).or_default().push(it.device);
    }
    let line = |((test, reason), ids): (_, Vec<_>)| {
        format!("{} {test}: skipped: {reason}.", id_ranges::compress(ids))
    };
    all.into_iter().map(line).collect()
}

pub(super) fn lines(finding: &Finding, indent: &str, layout: Layout) -> Vec<String> {
    let code = finding.code.map(|code| format!(" [{code}]")).unwrap_or_default();
    let lead = format!("{indent}{}{code} ", finding.level.tone().paint(finding.level.name()));
    let deeper = indent.len() + 2;
    let triage = finding.triage.filter(|_| finding.level != Level::Note);
    let triage = triage.map(|triage| format!(" {triage}")).unwrap_or_default();
    let (sentence, remedy) = (finding.sentence(), format!("{}{triage}", finding.remedy));
    if finding.details.is_empty() {
        return vec![layout.paragraph(&lead, deeper, format!("{sentence}. {remedy}").trim_end())];
    }
    let details =
        finding.details.iter().map(|it| layout.paragraph(&format!("{indent}  - "), deeper + 2, it));
    let first = layout.paragraph(&lead, deeper, &format!("{sentence}."));
    let last = layout.paragraph(&" ".repeat(deeper), deeper, &remedy);
    [first].into_iter().chain(details).chain([last]).collect()
}

fn device_line(run: &Run, results: &[Outcome]) -> String {
    let device = &results[0].device;
    let place = device.pci.map_or_else(String::new, |address| format!(" at {address}"));
    let speed = results.iter().find_map(|result| result.memory.as_ref()?.gigabytes_per_second);
    let speed = speed.map_or_else(String::new, |it| format!(" at {} GB/s", three_digits(it)));
    let all = grid::readings(run, &results[0]);
    let peaks = [(all.temperature_celsius, "°C"), (all.power_watts, "W")].into_iter();
    let peaks: String = peaks
        .filter_map(|(range, unit)| Some(format!("; up to {:.0} {unit}", range?.max)))
        .collect();
    let limit = all.power_watts.and(device.power_limit_watts);
    let limit = limit.map_or_else(String::new, |watts| format!(" of {watts:.0}"));
    let activity = run.activity.iter().find(|activity| activity.device == device.id);
    let busy = activity.map(|activity| format!("; busy {:.0}% of the run", activity.busy_percent));
    let busy = busy.unwrap_or_default();
    format!(
        "{}: {}{place}; {} of memory covered{speed}{peaks}{limit}{busy}",
        device.id,
        device.name,
        covered(results)
    )
}
