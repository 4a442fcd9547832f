//! `accelkit monitor`.

mod command;
mod flags;
mod recorder;

use std::time::Duration;

use accelkit_device::Settings;
use accelkit_health::{MetricsServer, Sampler};
use accelkit_os::{Signals, hold_job_signals};
use accelkit_report::OutputFile;
use accelkit_report::prometheus::Exporter;
pub use flags::Flags;
use recorder::{Lines, Recorder};

use crate::ending::{Ending, Failure};
use crate::terminal;
use crate::watch::{ReportedFindings, watch};

pub fn run(flags: &Flags, settings: &Settings) -> Result<Ending, Failure> {
    if !flags.command.is_empty() {
        hold_job_signals();
    }
    let paths = [
        ("--output", &flags.output),
        ("--summary", &flags.summary),
        ("--textfile", &flags.textfile),
    ];
    let [output, summary, textfile] =
        OutputFile::all(paths.map(|(flag, path)| (flag, path.as_deref())))?;
    let server = flags.listen.map(MetricsServer::start).transpose()?;
    server
        .iter()
        .for_each(|server| terminal::say(&format!("Serving http://{}/metrics", server.address)));
    let (inventory, chosen) = flags.devices.watched(settings)?;
    let mut recorder = Recorder {
        lines: Lines::open(flags, output)?,
        server,
        textfile,
        exporter: Exporter::default(),
        reported: ReportedFindings::default(),
    };
    let usual = Duration::from_millis(if flags.command.is_empty() { 1000 } else { 200 });
    let sampler = Sampler::start(inventory, chosen, flags.interval.unwrap_or(usual));
    let signals = Signals::install().unwrap_or_default();
    if flags.command.is_empty() {
        return Ok(watch(&sampler, &signals, flags.count, |sample| recorder.record(sample)));
    }
    command::run(&flags.command, summary, (&sampler, &signals, settings), recorder)
}
