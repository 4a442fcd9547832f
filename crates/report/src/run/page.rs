//! A run as a page, and in every other format.

use accelkit_model::{Measurement, Problem, Run, Verdict, describe, word};

use super::findings::{self, Finding};
use super::{
    bench_summary, charts, collectives, conclusion, evidence, grid, links, pulses, summary,
};
use crate::Align::{Left, Right};
use crate::page::{Cell, Page, Presentable, Sheet};
use crate::{Layout, three_digits};

impl Presentable for Run {
    fn page(&self) -> Page {
        let findings = findings::of(self, false);
        let title = match self.kind.as_str() {
            "burn" => "Burn",
            "bench" => "Benchmark",
            _ => "Tests",
        };
        let mut page = Page::new(title, self.verdict, conclusion::of(self));
        page.facts = vec![("Host", self.host.clone()), ("started", self.started.to_string())];
        page.facts.extend(self.job.clone().map(|job| ("job", job)));
        page.facts.push(("accelkit", self.versions.accelkit.clone()));
        page.sheets.push(sheet_of_findings(&findings));
        if self.kind != "burn" {
            page.sheets.push(figures(&self.measurements));
            return page;
        }
        let grid = grid::by_tests(self, &findings, &[]);
        let caption = [summary::key(self)].into_iter().chain(summary::skipped_tests(self));
        let caption = caption.chain(self.pulses.as_ref().and_then(pulses::sentence));
        page.sheets.push(grid.captioned(caption.collect::<Vec<_>>().join(" ")));
        (page.leading, page.charts) = (page.sheets.len(), charts::of(self));
        let matrices: Vec<_> = self.links.iter().flat_map(links::matrices).collect();
        page.drawings.extend(links::heat_maps(&matrices).map(|maps| ("Links", maps)));
        page.sheets.extend(self.pulses.iter().map(|it| pulses::sheet(it).folded(0, "period")));
        for matrix in matrices {
            page.sheets.push(matrix.sheet().captioned(matrix.legend()).folded(0, "row"));
        }
        page.sheets
            .extend(collectives::sheets(self, true).map(|(it, legend)| it.captioned(legend)));
        let columns = [("Fact", Left), ("Value", Left)];
        for results in self.by_device() {
            let facts = evidence::facts(self, results).into_iter();
            let rows = facts.map(|(name, value)| vec![name.to_owned().into(), value.into()]);
            let sheet = Sheet::new(evidence::title(results), &columns, rows.collect());
            let has_failed = evidence::verdict(results) == Verdict::Fail;
            page.sheets.push(if has_failed { sheet } else { sheet.folded(0, "fact") });
        }
        page.sheets.push(grid::whole(self, &findings).folded(0, "result"));
        let software = evidence::of_run(self).into_iter().map(|line| vec![line.into()]);
        page.sheets.push(Sheet::new("The run", &[("Host and software", Left)], software.collect()));
        page
    }

    fn text(&self, layout: Layout) -> String {
        match self.kind.as_str() {
            "burn" => summary::burn(self, layout),
            "bench" => bench_summary::bench(self, layout),
            _ => self.page().to_text(layout),
        }
    }

    fn records(&self) -> impl Iterator<Item = Vec<String>> {
        let headings = ["host", "device", "name", "value", "unit", "better"].map(str::to_owned);
        let record = |it: &Measurement| {
            let device = it.device.map(|id| id.to_string()).unwrap_or_default();
            let value = if it.value.is_nan() { String::new() } else { it.value.to_string() };
            let name = describe(&it.name, &it.params);
            vec![self.host.clone(), device, name, value, it.unit.clone(), word(it.better)]
        };
        [headings.into()].into_iter().chain(self.measurements.iter().map(record))
    }
}

/// A page is read from the top, so the worst comes first.
fn sheet_of_findings(findings: &[Finding]) -> Sheet {
    let mut findings: Vec<&Finding> = findings.iter().collect();
    findings.sort_by_key(|it| (std::cmp::Reverse((it.level, it.is_of_hardware())), it.card()));
    let row = |it: &Finding| {
        let what = [it.sentence()].into_iter().chain(it.details.first().cloned());
        let texts = [
            accelkit_model::id_ranges::compress(it.devices.iter().copied()),
            it.code.map(|code| code.to_string()).unwrap_or_default(),
            what.collect::<Vec<_>>().join("; "),
            it.remedy.clone(),
            it.triage.map(|triage| word(triage.owner)).unwrap_or_default(),
            it.triage.map(|triage| word(triage.action)).unwrap_or_default(),
        ];
        [Cell::toned(it.level.name(), it.level.tone())]
            .into_iter()
            .chain(texts.map(Cell::from))
            .collect()
    };
    let columns = ["Effect", "Device", "Code", "Finding", "Remedy", "Owner", "Next"];
    Sheet::new("Findings", &columns.map(|it| (it, Left)), findings.into_iter().map(row).collect())
}

fn figures(measurements: &[Measurement]) -> Sheet {
    let row = |it: &Measurement| {
        let texts = [
            it.device.map(|id| id.to_string()).unwrap_or_default(),
            describe(&it.name, &it.params),
            if it.value.is_nan() { "-".to_owned() } else { three_digits(it.value) },
            it.unit.clone(),
            it.interval.map(|ends| ends.map(three_digits).join(" to ")).unwrap_or_default(),
            it.peak_percent.map(|share| format!("{share:.0}%")).unwrap_or_default(),
        ];
        texts.map(Cell::from).into()
    };
    let columns = [
        ("Device", Left),
        ("Figure", Left),
        ("Value", Right),
        ("Unit", Left),
        ("95% interval", Left),
        ("Of peak", Right),
    ];
    Sheet::new("Figures", &columns, measurements.iter().map(row).collect())
}

/// For a burn that tested nothing.
pub fn problem_to_html(problem: &Problem) -> String {
    let mut page = Page::new("Burn", Verdict::Inconclusive, "nothing was tested".to_owned());
    page.remarks = Page::remarks(&[], std::slice::from_ref(problem), &[]);
    page.to_html()
}
