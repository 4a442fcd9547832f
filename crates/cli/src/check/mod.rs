//! `accelkit check`.

mod flags;
mod outputs;

use std::path::PathBuf;
use std::sync::mpsc::{self, Sender};
use std::time::Duration;

use accelkit_device::Settings;
use accelkit_model::{Check, CheckFinding, Code, Level, Problem, Verdict};
use accelkit_os::Signals;
use accelkit_report::check::{details, line, to_json};
use accelkit_report::spec::Spec;
use accelkit_report::unstyled;
use accelkit_workload::check::{self, CheckRequest};
pub use flags::{EXIT_STATUS, Flags};
use outputs::Outputs;

use crate::ending::{self, Ending, Failure};
use crate::terminal;

/// What printing the result and leaving may take.
const LAST_MOMENT: Duration = Duration::from_millis(250);

/// What the thread that does the work tells the one that keeps the deadline.
enum Progress {
    Judged(Box<Check>),
    Learnt(Ending),
    Ended(Result<(), Problem>),
}

/// The work is done on another thread, since a file on a dead server can block one for good. This
/// one only waits, and prints.
pub fn run(flags: Flags, settings: Result<Settings, Problem>) -> Result<Ending, Failure> {
    let (request, signals) = (flags.request(), Signals::install().unwrap_or_default());
    let (is_json, is_nagios, is_learning) = (flags.json, flags.nagios, flags.learn.is_some());
    let settings = settings.map(|settings| settings.with_signals(signals.clone()));
    let (sender, receiver) = mpsc::channel();
    let own = request.clone();
    std::thread::Builder::new()
        .spawn(move || sender.send(Progress::Ended(work(&flags, own, settings, &sender))))
        .map_err(|error| {
            Problem::new(
                Code::ResourceLimit,
                format!("no thread can start: {error}"),
                "See `ulimit -u`.",
            )
        })?;

    let (mut judged, mut ending) = (None, Ending::default());
    let ended = loop {
        let left = request.time_limit().saturating_sub(request.began.elapsed() + LAST_MOMENT);
        match receiver.recv_timeout(left) {
            Ok(Progress::Judged(check)) => judged = Some(*check),
            Ok(Progress::Learnt(learnt)) => ending = learnt,
            Ok(Progress::Ended(ended)) => break ended,
            Err(mpsc::RecvTimeoutError::Timeout) => break Err(request.past_deadline()),
            Err(mpsc::RecvTimeoutError::Disconnected) => {
                let remedy = "Report this, with what it printed.";
                break Err(Problem::new(Code::Unfinished, "the check crashed", remedy));
            }
        }
    };
    let is_unfinished = |it: &Problem| [Code::PastDeadline, Code::Unfinished].contains(&it.code);
    let (check, undelivered) = match (judged, ended) {
        (Some(check), ended) => (check, ended.err()),
        (None, Ok(())) => return Ok(ending),
        (None, Err(problem)) if is_unfinished(&problem) && is_learning => {
            return Err(Failure::NothingTested(problem));
        }
        (None, Err(problem)) if is_unfinished(&problem) => {
            (check::unmade(request.level, problem), None)
        }
        (None, Err(problem)) => {
            if !is_json && !is_learning {
                let line = line(&check::unmade(request.level, problem.clone()));
                terminal::print(&format!("{line}\n"))?;
            }
            return Err(problem.into());
        }
    };
    let printed = terminal::print(&if is_json { to_json(&check) } else { line(&check) + "\n" });
    tell_of(&check.findings);
    let has_warnings = check.warnings().next().is_some();
    let ending = Ending {
        verdict: Some(check.run.verdict),
        interruption: signals.interruption().filter(|_| check.run.interrupted_by.is_some()),
        passed_on: None,
        undelivered: undelivered.or(printed.err()),
    };
    Ok(if is_nagios { ending::for_nagios(ending, has_warnings) } else { ending })
}

fn tell_of(findings: &[CheckFinding]) {
    for text in details(findings, terminal::layout()) {
        terminal::say(&if console::colors_enabled_stderr() { text } else { unstyled(&text) });
    }
}

fn work(
    flags: &Flags,
    mut request: CheckRequest,
    settings: Result<Settings, Problem>,
    progress: &Sender<Progress>,
) -> Result<(), Problem> {
    let outputs = Outputs::new(flags)?;
    let settings = request.validate().and(settings);
    // Nobody listens once the deadline has passed.
    let tell = |news| _ = progress.send(news);
    if let Some(results) = &flags.learn {
        return learn(&request, results, &outputs, &settings?).map(|it| tell(Progress::Learnt(it)));
    }
    request.drafts = outputs.for_drafts().filter(|_| request.level == Level::Full).map(Into::into);
    let spec = flags.spec.as_deref().map_or_else(|| Ok(Spec::default()), Spec::read);
    match spec.and_then(|spec| check::run(&request, &spec, &settings?)) {
        Ok(check) => {
            tell(Progress::Judged(Box::new(check.clone())));
            outputs.save(&check)
        }
        Err(problem) => {
            let saved = outputs.save(&check::unmade(request.level, problem.clone()));
            saved.err().iter().for_each(ending::report_problem);
            Err(problem)
        }
    }
}

fn learn(
    request: &CheckRequest,
    results: &[PathBuf],
    outputs: &Outputs,
    settings: &Settings,
) -> Result<Ending, Problem> {
    let learnt = check::learn(request, results, settings)?;
    tell_of(&learnt.findings);
    let Some(spec) = learnt.spec else {
        terminal::say("No specification is learnt from a node that does not pass.");
        let verdict =
            learnt.findings.iter().map(|it| it.verdict).max().max(Some(Verdict::Inconclusive));
        return Ok(Ending { verdict, ..Ending::default() });
    };
    outputs.main().map_or_else(|| terminal::print(&spec), |file| file.save(&spec))?;
    Ok(Ending::default())
}
