//! `accelkit doctor`.

use accelkit_device::{Inventory, Scope, Settings};
use accelkit_health::Journal;
use accelkit_model::{Finding, Problem, Severity, State, Verdict, counted};
use accelkit_report::{documents, styled_verdict};
use clap::Args;
use console::style;

use crate::ending::Ending;

#[derive(Debug, Args)]
pub struct Flags {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(flags: &Flags, settings: &Settings) -> Ending {
    let mut inventory = Inventory::discover(settings, Scope::Gpus);
    inventory.read();
    let mut findings = accelkit_health::examine(&inventory);
    findings.extend(Journal::deaths(&settings.root).into_iter().map(Finding::from));
    let errors = findings.iter().filter(|finding| finding.severity == Severity::Error).count();
    let verdict = if errors > 0 { Verdict::Fail } else { Verdict::Pass };
    let answering =
        inventory.devices.iter().filter(|it| it.gpu && it.is_visible() && it.state == State::Ok);
    let gpus: Vec<_> = answering.map(|device| device.id).collect();
    let text = if flags.json {
        documents::doctor(verdict, &gpus, &findings)
    } else {
        let counts =
            [(gpus.len(), "visible GPU"), (errors, "error"), (findings.len() - errors, "warning")];
        let counts = counts.map(|(count, noun)| counted(count, noun)).join(", ");
        format!(
            "{}{}: {counts}.\n",
            findings.iter().map(paragraph).collect::<String>(),
            styled_verdict(verdict)
        )
    };
    Ending { verdict: Some(verdict), ..Ending::printing(&text) }
}

fn paragraph(Finding { problem, severity, .. }: &Finding) -> String {
    let label =
        if *severity == Severity::Error { style("error").red() } else { style("warning").yellow() };
    let Problem { code, message, remedy, .. } = problem;
    let triage = problem.triage().map(|triage| format!(" {triage}")).unwrap_or_default();
    format!("{} [{code}] {message}.\n  {remedy}{triage}\n\n", label.bold())
}
