//! `--strict`, `--fail-on` and `--allow`: which findings fail a burn.

use accelkit_model::{Code, Effect, Fault, FaultKind, Owner, Problem, Run, Verdict, quoted};

#[derive(Clone, Debug, Default)]
pub struct Policy {
    /// Every warning fails, unless it is allowed.
    pub strict: bool,
    pub fail_on: Vec<Code>,
    pub allow: Vec<Code>,
}

/// After any of these the device's results are wrong or incomplete, so there could be no pass.
pub(crate) const NEVER_ALLOWED: [Code; 12] = [
    Code::WrongValue,
    Code::BadMemory,
    Code::Crash,
    Code::Hang,
    Code::HardwareError,
    Code::DeviceLost,
    Code::MaxTemp,
    Code::MissingGpu,
    Code::BadTransfer,
    Code::DeadLink,
    Code::WrongCollective,
    Code::CollectiveHang,
];

/// The code of a rule.
pub fn rule_code(text: &str) -> Result<Code, String> {
    Code::of_rule(text).ok_or_else(|| {
        let text = quoted(text);
        format!("{text} is no rule's code. Write one that a report shows, such as pcie-degraded")
    })
}

pub fn allowed_code(text: &str) -> Result<Code, String> {
    let code = rule_code(text)?;
    match NEVER_ALLOWED.contains(&code) {
        true => Err(format!("{code} cannot be allowed, since no run that has it can pass")),
        false => Ok(code),
    }
}

impl Policy {
    pub(crate) fn check(&self) -> Result<(), Problem> {
        self.allow.iter().find(|code| self.fail_on.contains(code)).map_or(Ok(()), |code| {
            let message = format!("--allow and --fail-on both name {code}");
            Err(Problem::new(Code::Usage, message, "Keep one of them."))
        })
    }

    /// Fails the result at `index`, or only warns if the fault is allowed.
    pub(crate) fn condemn(&self, run: &mut Run, index: usize, fault: Fault) {
        let result = &mut run.results[index];
        let Some(code) = fault.code.filter(|code| self.allow.contains(code)) else {
            return result.condemn(fault);
        };
        let Fault { message, remedy, owner, action, .. } = fault;
        let mut warning =
            Problem { code, message, remedy: remedy.unwrap_or_default(), owner, action };
        warning.name_device(result.device.id);
        run.warnings.push(warning);
    }

    /// Turns the warnings and doubts that it names into failures. A card fails only for what is the
    /// hardware's, and all else fails the run.
    pub(crate) fn escalate(&self, run: &mut Run) {
        let is_named = |code: Code| self.fail_on.contains(&code);
        let fails = |warning: &mut Problem| {
            is_named(warning.code) || (self.strict && !self.allow.contains(&warning.code))
        };
        let mut failing: Vec<_> = run.warnings.extract_if(.., fails).collect();
        failing.extend(run.notes.extract_if(.., |note| is_named(note.code)));
        failing.extend(run.problems.extract_if(.., |problem| is_named(problem.code)));
        for result in run.results.iter().filter(|it| it.verdict == Verdict::Inconclusive) {
            // Until the run ends, every result is unfinished.
            if let Some(code) = result.code.filter(|&it| is_named(it) && it != Code::Unfinished) {
                let message = format!("{}: {}", result.device.id, result.reason);
                let doubt = Problem::new(code, message, result.remedy.clone().unwrap_or_default());
                failing.extend(Some(doubt).filter(|new| !failing.contains(new)));
            }
        }
        for problem in failing {
            let is_of_card = problem.owner.is_some_and(Owner::is_hardware)
                && problem.effect() != Some(Effect::Untested);
            let concerned = |id| run.results.iter().position(|result| result.device.id == id);
            let results: Vec<usize> = problem.devices().into_iter().filter_map(concerned).collect();
            if !is_of_card || results.is_empty() {
                run.failures.push(problem);
                continue;
            }
            for index in results {
                run.results[index].condemn(Fault::of(FaultKind::Health, &problem));
            }
        }
    }
}
