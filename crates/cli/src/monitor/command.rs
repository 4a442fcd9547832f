//! `monitor -- COMMAND`.

use std::ffi::OsString;
use std::time::Instant;

use accelkit_device::Settings;
use accelkit_health::{DevicePeak, Peaks, Sampler};
use accelkit_model::{EnvChange, format_bytes};
use accelkit_os::Signals;
use accelkit_report::{OutputFile, documents, listing};

use super::recorder::Recorder;
use crate::ending::{Ending, Failure};
use crate::foreground::{self, TICK};
use crate::terminal;

pub(super) fn run(
    command: &[OsString],
    summary: Option<OutputFile>,
    (sampler, signals, settings): (&Sampler, &Signals, &Settings),
    mut recorder: Recorder,
) -> Result<Ending, Failure> {
    let before = loop {
        match (signals.interruption(), sampler.next_within(TICK)) {
            (Some(signal), _) => return Err(Failure::Interrupted(signal)),
            (None, Some(sample)) => break sample,
            (None, None) => {}
        }
    };
    recorder.record(&before)?;
    let mut foreground = match foreground::start(command, &EnvChange::default()) {
        Ok(foreground) => foreground,
        Err(ending) => return Ok(ending),
    };

    let (start, mut peaks) =
        (Instant::now(), Peaks::new(foreground.pid(), &before.devices, &settings.root));
    let mut undelivered = None;
    let farewell = loop {
        if let Some(farewell) = foreground.farewell() {
            break farewell;
        }
        foreground.pass_on_signals(signals);
        let Some(sample) = sampler.next_within(TICK) else { continue };
        peaks.observe(&sample);
        // A full disk ends the record, but not the user's job.
        let recorded = recorder.record(&sample);
        if recorded != Ok(true) {
            (recorder.lines, undelivered) = (None, recorded.err().or(undelivered));
        }
    };

    let (seconds, host_bytes) =
        (start.elapsed().as_secs_f64(), peaks.host_bytes.max(farewell.largest_resident_bytes));
    terminal::say(&format!(
        "The command ended with status {} after {seconds:.1} s.",
        farewell.status
    ));
    terminal::say(&format!("Peak host memory: {}", format_bytes(host_bytes)));
    peaks.devices.iter().for_each(|peak| terminal::say(&describe(peak)));
    let words: Vec<_> = command.iter().map(|word| word.to_string_lossy()).collect();
    let document = documents::peaks(&words, farewell.status, seconds, host_bytes, &peaks.devices);
    let saved = summary.map_or(Ok(()), |file| file.save(&document));
    Ok(Ending {
        passed_on: Some(farewell.status),
        undelivered: undelivered.or(saved.err()),
        ..Ending::default()
    })
}

fn describe(peak: &DevicePeak) -> String {
    let own =
        peak.peak_memory_bytes.map_or_else(|| "cannot be attributed".to_owned(), format_bytes);
    format!(
        "Peak memory on {}: {own} (all processes: {})",
        peak.id,
        listing::bytes(peak.peak_memory_used_bytes)
    )
}
