//! `accelkit report`.

use std::path::PathBuf;

use accelkit_model::{Code, Problem};
use accelkit_report::profile::save_trace;
use accelkit_report::{Layout, OutputFile, Presentable, Saved};
use clap::{Args, ValueHint};

use crate::ending::{Ending, Failure};
use crate::presentation::{Presentation, refuse_inputs};
use crate::terminal;

pub const EXIT_STATUS: &str = "\
Exit status:
  0  The saved run passed
  1  It failed
  2  The file is no result, or the report cannot be saved
  3  It was inconclusive, or has not ended";

#[derive(Debug, Args)]
pub struct Flags {
    /// A result of burn, bench, selftest or the pytest plugin, a profile, or another profiler's file
    #[arg(value_hint = ValueHint::FilePath)]
    file: PathBuf,

    /// Show a row for each test, every warning, and each device's identity and readings
    #[arg(long)]
    details: bool,

    /// Also save a profile's timeline, as a trace that Perfetto opens
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    trace: Option<PathBuf>,

    #[command(flatten)]
    presentation: Presentation,
}

pub fn run(flags: &Flags) -> Result<Ending, Failure> {
    let [trace, _] = OutputFile::all([
        ("--trace", flags.trace.as_deref()),
        ("-o", flags.presentation.output().filter(|_| flags.trace.is_some())),
    ])?;
    trace
        .iter()
        .try_for_each(|it| refuse_inputs(it, "--trace", [flags.file.as_path()].into_iter()))?;
    let keeps_timeline = trace.is_some() || flags.presentation.wants_json();
    let (verdict, undelivered) = match Saved::read(&flags.file, keeps_timeline)? {
        Saved::Profile(profile) => {
            let traced = trace.map(|file| save_trace(&profile, &file)).transpose();
            traced.iter().flatten().flatten().for_each(terminal::warn);
            (profile.verdict, flags.deliver(&*profile).or(traced.err()))
        }
        _ if trace.is_some() => {
            return Err(
                Problem::new(Code::Usage, "--trace is for profiles", "Leave it out.").into()
            );
        }
        Saved::Run(run) => (run.verdict, flags.deliver(&*run)),
        Saved::Selftest(report) => (report.verdict, flags.deliver(&*report)),
    };
    Ok(Ending { verdict: Some(verdict), undelivered, ..Ending::default() })
}

impl Flags {
    fn deliver(&self, report: &impl Presentable) -> Option<Problem> {
        let layout = Layout { details: self.details, ..terminal::layout() };
        self.presentation.deliver(report, layout, [self.file.as_path()].into_iter(), None).err()
    }
}
