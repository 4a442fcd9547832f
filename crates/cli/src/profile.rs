//! `accelkit profile -- COMMAND`.

use std::ffi::OsString;
use std::path::PathBuf;

use accelkit_device::Settings;
use accelkit_model::Problem;
use accelkit_os::{Signals, hold_job_signals};
use accelkit_profile::{Outcome, Session};
use accelkit_report::profile::{Profile, save_trace};
use accelkit_report::{Format, Layout, OutputFile, Presentable};
use clap::{Args, ValueHint};

use crate::ending::{Ending, Failure};
use crate::foreground::{self, TICK};
use crate::saved_run::point_to_page;
use crate::terminal;

pub const EXIT_STATUS: &str = "\
Exit status:
  The command's own. If that is 0 and the profile cannot be saved, 2.
  `accelkit report` on the saved profile exits with 3 if it is empty or not whole.";

#[derive(Debug, Args)]
pub struct Flags {
    /// Where to save the profile, for compare and report
    #[arg(short, long, value_name = "FILE", default_value = "accelkit-profile.json", value_hint = ValueHint::FilePath)]
    output: PathBuf,

    /// Also save the timeline, as a trace that Perfetto opens
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    trace: Option<PathBuf>,

    /// Show every row, and not only the first 20 of each table
    #[arg(long)]
    details: bool,

    /// Show only what is wrong with the profile
    #[arg(short, long)]
    quiet: bool,

    /// The program to run, and its arguments
    #[arg(required = true, trailing_var_arg = true, value_hint = ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
}

pub fn run(flags: &Flags, settings: &Settings) -> Result<Ending, Failure> {
    hold_job_signals();
    let [output, trace] =
        OutputFile::all([("--output", Some(&flags.output)), ("--trace", flags.trace.as_deref())])?;
    let output = output.expect("it has a default");
    point_to_page(Some(&flags.output), "give the profile to `accelkit report -o`");
    let session = Session::start(settings)?;
    let signals = Signals::install().unwrap_or_default();
    let mut command = match foreground::start(&flags.command, &session.recording.environment()) {
        Ok(command) => command,
        Err(ending) => return Ok(ending),
    };
    let status = loop {
        if let Some(farewell) = command.farewell() {
            break farewell.status;
        }
        command.pass_on_signals(&signals);
        std::thread::sleep(TICK);
    };
    let words: Vec<_> = flags.command.iter().map(|word| word.to_string_lossy()).collect();
    let profile = session.finish(Outcome {
        subject: Some(words.join(" ")),
        exit_status: Some(status),
        failure: (status != 0).then(|| format!("the command ended with status {status}")),
    });
    let undelivered =
        profile.and_then(|profile| flags.deliver(&profile, &output, trace.as_ref())).err();
    Ok(Ending { passed_on: Some(status), undelivered, ..Ending::default() })
}

impl Flags {
    /// Standard output is the command's.
    fn deliver(
        &self,
        profile: &Profile,
        output: &OutputFile,
        trace: Option<&OutputFile>,
    ) -> Result<(), Problem> {
        let saved = output.save_with(&|out| profile.write(Format::Json, Layout::default(), out));
        let traced = trace.map(|file| save_trace(profile, file)).transpose();
        if self.quiet {
            profile.problems.iter().chain(&profile.warnings).for_each(terminal::warn);
        } else {
            terminal::say_report(|layout| profile.text(Layout { details: self.details, ..layout }));
            saved
                .iter()
                .for_each(|()| terminal::say(&format!("The profile is in {:?}.", output.path())));
        }
        traced.iter().flatten().flatten().for_each(terminal::warn);
        saved.and(traced.map(drop))
    }
}
