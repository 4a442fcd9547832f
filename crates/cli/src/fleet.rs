//! `accelkit fleet`.

use std::path::PathBuf;
use std::time::Duration;

use accelkit_model::ranges::{celsius, percent};
use accelkit_model::{hostlist, parse_duration};
use accelkit_report::OutputFile;
use accelkit_report::fleet::{Job, Options, allowed, examine};
use clap::{Args, ValueHint};

use crate::ending::{Ending, Failure};
use crate::presentation::{Presentation, refuse_inputs};
use crate::terminal;

pub const EXIT_STATUS: &str = "\
Exit status:
  0  No suspect
  1  A host or a device is suspect
  2  A bad flag, or a path that does not exist
  3  No result, a log that lacks one, or a host that is untested or could not be compared";

#[derive(Debug, Args)]
pub struct Flags {
    /// Result files of burn or bench, folders of them with their subfolders, or the output of
    /// `kubectl logs`. - is standard input
    #[arg(value_name = "PATH", required = true, value_hint = ValueHint::AnyPath)]
    paths: Vec<PathBuf>,

    /// Hosts that must have a result, in Slurm's syntax, such as gpu[01-16],login
    #[arg(long, value_name = "LIST", value_parser = |list: &str| hostlist::expand(list).map(Hosts))]
    expect_hosts: Vec<Hosts>,

    /// The job whose results count, or any for all results [default: that of the newest]
    #[arg(long, value_name = "ID", value_parser = job)]
    job: Option<Job>,

    /// Outside a job, how much older than the newest result one may be
    #[arg(long, value_name = "DURATION", default_value = "12h", value_parser = parse_duration)]
    stale_after: Duration,

    /// The least shortfall in speed or bandwidth that makes an outlier, in percent. Half of it
    /// makes a trend
    #[arg(long, value_name = "PCT", default_value = "10", value_parser = percent)]
    tolerance: f64,

    /// The least excess in temperature that makes an outlier. Half of it makes a trend
    #[arg(long, value_name = "C", default_value = "10", value_parser = celsius)]
    temp_tolerance: f64,

    /// Warnings that make no suspect, or other-driver, other-firmware, other-power-limit,
    /// getting-slower, getting-hotter or gathering-errors
    #[arg(long, value_name = "CODE", value_delimiter = ',', value_parser = allowed)]
    allow: Vec<String>,

    /// Save each device's identity and figures as CSV
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    figures: Option<PathBuf>,

    /// Print only the suspect hosts, as a list for scontrol or --exclude
    #[arg(long, conflicts_with = "json")]
    hostlist: bool,

    #[command(flatten)]
    presentation: Presentation,
}

#[derive(Clone, Debug)]
struct Hosts(Vec<String>);

fn job(text: &str) -> Result<Job, &'static str> {
    match text.trim() {
        "" => Err("write a job's id, or any"),
        any if any.eq_ignore_ascii_case("any") => Ok(Job::Any),
        id => Ok(Job::Named(id.to_owned())),
    }
}

pub fn run(flags: &Flags) -> Result<Ending, Failure> {
    let options = Options {
        expected: flags.expect_hosts.iter().flat_map(|hosts| hosts.0.clone()).collect(),
        job: flags.job.clone().unwrap_or(Job::Newest),
        stale_after: flags.stale_after,
        tolerance_percent: flags.tolerance,
        tolerance_celsius: flags.temp_tolerance,
        allow: flags.allow.clone(),
    };
    let [figures, _] = OutputFile::all([
        ("--figures", flags.figures.as_deref()),
        ("--output", flags.presentation.output()),
    ])?;
    let fleet = examine(&flags.paths, &options)?;
    let list = flags.hostlist.then(|| {
        fleet.problems.iter().chain(&fleet.warnings).for_each(terminal::warn);
        fleet.hostlist.lines().map(|line| format!("{line}\n")).collect()
    });
    let exported = figures.map_or(Ok(()), |file| {
        refuse_inputs(&file, "--figures", fleet.inputs())?;
        file.save_with(&|out| fleet.write_figures(out))
    });
    let delivered = flags.presentation.deliver(&fleet, terminal::layout(), fleet.inputs(), list);
    let undelivered = delivered.and(exported).err();
    Ok(Ending { verdict: Some(fleet.verdict), undelivered, ..Ending::default() })
}
