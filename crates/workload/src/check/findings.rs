//! A burn's results as a check's findings.

use accelkit_model::{
    CheckFinding, Code, Finding, Judgement, Level, Outcome, Problem, Run, Severity, Verdict,
};

/// What a short load cannot help, and nobody can act on.
const OF_A_SHORT_LOAD: [Code; 8] = [
    Code::SlowLink,
    Code::MaybeSlow,
    Code::NoPeers,
    Code::PortableKernel,
    Code::BlasMissing,
    Code::MemoryRaised,
    Code::MemoryNotCovered,
    Code::LittleMemory,
];

/// Adds a finding, unless one with its code and its subject is as serious.
pub(super) fn merge(all: &mut Vec<CheckFinding>, new: CheckFinding) {
    let is_same = |known: &CheckFinding| {
        (known.problem.code, known.device) == (new.problem.code, new.device)
            && (new.device.is_some() || known.problem.message == new.problem.message)
    };
    if !all.iter().any(|known| is_same(known) && known.verdict >= new.verdict) {
        all.retain(|known| !is_same(known));
        all.push(new);
    }
}

fn of_result(result: &Outcome) -> Vec<CheckFinding> {
    let finding = |problem, verdict| CheckFinding::new(problem, verdict).about(result.device.id);
    let Judgement { verdict, reason, remedy, code, owner, action } = result.own();
    let own = (verdict != Verdict::Pass).then(|| {
        let (code, remedy) = (code.unwrap_or(Code::Unfinished), remedy.unwrap_or_default());
        finding(Problem { code, message: reason, remedy, owner, action }, verdict)
    });
    let faults =
        result.faults.iter().filter(|_| result.verdict == Verdict::Fail).filter_map(|fault| {
            let (message, remedy) =
                (fault.message.clone(), fault.remedy.clone().unwrap_or_default());
            let problem = Problem {
                code: fault.code?,
                message,
                remedy,
                owner: fault.owner,
                action: fault.action,
            };
            Some(finding(problem, Verdict::Fail))
        });
    own.into_iter().chain(faults).collect()
}

/// A note is a finding only if the site has raised it.
pub(super) fn of_run(
    run: &Run,
    level: Level,
    is_raised: impl Fn(Code) -> bool,
) -> Vec<CheckFinding> {
    let as_one = |verdict| move |problem: &Problem| CheckFinding::new(problem.clone(), verdict);
    let unfit = |problem: &Problem| {
        let finding = Finding { problem: problem.clone(), severity: Severity::Error, device: None };
        CheckFinding::from(finding)
    };
    let matters = |it: &&Problem| {
        level == Level::Full || !OF_A_SHORT_LOAD.contains(&it.code) || is_raised(it.code)
    };
    let mut all: Vec<CheckFinding> = (run.results.iter().flat_map(of_result))
        .chain(run.failures.iter().map(as_one(Verdict::Fail)))
        .chain(run.problems.iter().map(unfit))
        .chain(run.warnings.iter().filter(matters).map(as_one(Verdict::Pass)))
        .chain(run.notes.iter().filter(|note| is_raised(note.code)).map(as_one(Verdict::Pass)))
        .collect();
    if all.iter().all(|finding| finding.verdict < run.verdict) && run.verdict != Verdict::Pass {
        let problem =
            Problem::new(Code::Unfinished, "the load did not end in a pass", "Run it again.");
        all.push(CheckFinding::new(problem, run.verdict));
    }
    all
}
