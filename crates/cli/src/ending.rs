//! How a command ends. Every exit status is decided here.

use accelkit_model::{Code, Logged, Problem, Verdict};
use accelkit_os::Interruption;
use accelkit_report::documents;
pub use accelkit_workload::Failure;
use console::style;

use crate::terminal;

const FAIL: u8 = 1;
const BAD_REQUEST: u8 = 2;
const INCONCLUSIVE: u8 = 3;
const NAGIOS_WARNING: u8 = 1;
const NAGIOS_CRITICAL: u8 = 2;
pub const NAGIOS_UNKNOWN: u8 = 3;

/// A command that got as far as a result.
#[derive(Debug, Default)]
pub struct Ending {
    pub verdict: Option<Verdict>,
    pub interruption: Option<Interruption>,
    /// That of a command which we ran for the user, or one that the user chose.
    pub passed_on: Option<u8>,
    /// The result could not be printed or saved.
    pub undelivered: Option<Problem>,
}

impl Ending {
    /// Prints the result of a command that has no verdict.
    pub fn printing(text: &str) -> Self {
        Self { undelivered: terminal::print(text).err(), ..Self::default() }
    }
}

/// The same ending, with the status of a Nagios plugin.
pub fn for_nagios(ending: Ending, has_warnings: bool) -> Ending {
    let status = match ending {
        Ending { verdict: Some(Verdict::Fail), .. } => NAGIOS_CRITICAL,
        Ending { verdict: Some(Verdict::Pass), interruption: None, undelivered: None, .. } => {
            if has_warnings {
                NAGIOS_WARNING
            } else {
                0
            }
        }
        _ => NAGIOS_UNKNOWN,
    };
    Ending { passed_on: Some(status), ..ending }
}

pub fn conclude(ended: Result<Ending, Failure>, json: bool) -> u8 {
    let (problem, status) = match ended {
        Ok(ending) => {
            ending.undelivered.iter().for_each(report_problem);
            return match ending {
                Ending { passed_on: Some(status @ 1..), .. } => status,
                Ending { verdict: Some(Verdict::Fail), .. } => FAIL,
                Ending { interruption: Some(signal), .. } => signal.exit_status(),
                Ending { undelivered: Some(_), .. } => BAD_REQUEST,
                Ending { verdict: Some(Verdict::Inconclusive), .. } => INCONCLUSIVE,
                Ending { verdict: Some(Verdict::Pass) | None, .. } => 0,
            };
        }
        Err(failure @ Failure::Request(_)) => (failure.problem(), BAD_REQUEST),
        Err(failure @ Failure::NothingTested(_)) => (failure.problem(), INCONCLUSIVE),
        Err(failure @ Failure::Interrupted(signal)) => (failure.problem(), signal.exit_status()),
    };
    report_problem(&problem);
    if json {
        terminal::print(&documents::error(&problem)).logged();
    }
    status
}

/// Answers arguments that could not be parsed, or a request for help.
pub fn usage(error: &clap::Error, json: bool) -> u8 {
    error.print().logged();
    if !error.use_stderr() {
        return 0;
    }
    if json {
        terminal::print(&documents::error(&usage_problem(error))).logged();
    }
    BAD_REQUEST
}

fn usage_problem(error: &clap::Error) -> Problem {
    let text = error.to_string();
    let cause = text.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default();
    let cause = cause.split_whitespace().collect::<Vec<_>>().join(" ");
    Problem::new(Code::Usage, cause, "Add --help to see what the command takes.")
}

pub fn report_problem(problem: &Problem) {
    terminal::say(&format!("{} {problem}", style("error:").for_stderr().red().bold()));
}
