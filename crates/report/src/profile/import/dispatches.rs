//! rocprof's tables with a row for each dispatch: `kernel_trace.csv` of version 3, and `results.csv`.

use std::collections::HashMap;
use std::io::Read;

use accelkit_model::{Code, Problem, plain};
use csv::{ByteRecord, ReaderBuilder};

use super::headings::{delimiter, is_one_of};
use crate::import::file::ReadError;
use crate::profile::document::{Profile, Source};
use crate::profile::trace::{Activity, Trace};

const NAME: &[&str] = &["Kernel_Name"];
const START: &[&str] = &["Start_Timestamp", "BeginNs"];
const END: &[&str] = &["End_Timestamp", "EndNs"];
const DEVICE: &[&str] = &["Agent_Id", "GPU_ID"];
const QUEUE: &[&str] = &["Queue_Id"];

/// A table of counters has a row for each counter of a dispatch, and is no profile.
pub(super) fn is_heading(line: &str, names_column: &dyn Fn(&str) -> bool) -> bool {
    let headings: Vec<&str> =
        line.split(char::from(delimiter(line))).map(|it| it.trim().trim_matches('"')).collect();
    let has = |names: &[&str]| headings.iter().any(|heading| is_one_of(heading, names));
    [NAME, START, END].into_iter().all(has)
        && !has(&["Counter_Name"])
        && !headings.iter().any(|heading| names_column(heading))
}

pub(super) fn read(
    from: &mut dyn Read,
    delimiter: u8,
    keeps_timeline: bool,
) -> Result<Profile, ReadError> {
    let wrong = |error: csv::Error| (error.to_string(), "Run what writes it again.");
    let mut table = ReaderBuilder::new()
        .delimiter(delimiter)
        .flexible(true)
        .trim(csv::Trim::All)
        .from_reader(from);
    let headings = table.headers().map_err(wrong)?.clone();
    let place = |names: &[&str]| headings.iter().position(|heading| is_one_of(heading, names));
    let [name, start, end, device, queue] = [NAME, START, END, DEVICE, QUEUE].map(place);
    let (mut trace, mut record, mut kernels) =
        (Trace::default(), ByteRecord::new(), HashMap::new());
    let mut first_bad_line = None;
    while table.read_byte_record(&mut record).map_err(wrong)? {
        if record.iter().all(<[u8]>::is_empty) {
            continue;
        }
        let text = |at: Option<usize>| {
            String::from_utf8_lossy(at.and_then(|at| record.get(at)).unwrap_or(b""))
        };
        let times = text(start).parse::<i64>().ok().zip(text(end).parse::<i64>().ok());
        let Some((start, end)) = times.filter(|(start, end)| {
            start <= end && record.len() == headings.len() && !text(name).is_empty()
        }) else {
            first_bad_line = first_bad_line.or(record.position().map(csv::Position::line));
            continue;
        };
        let work = kernels.get(&*text(name)).copied();
        let work = work.unwrap_or_else(|| {
            *kernels.entry(text(name).into_owned()).or_insert(trace.kernel(&text(name)))
        });
        let device =
            trace.device(&plain(&format!("gpu:{}", text(device).trim_start_matches("Agent "))));
        let (stream, nanos) = (text(queue).parse().unwrap_or(0), end.abs_diff(start));
        trace.add(Activity { work, device, stream, correlation: 0, start, nanos, bytes: 0 });
    }
    let mut profile =
        Profile { copies: None, ..trace.into_profile(Source::Rocprof, keeps_timeline) };
    profile.problems.extend(first_bad_line.map(|line| {
        let message = format!("line {line} is cut short, or lacks a name or valid times");
        Problem::new(Code::DroppedRecords, message, "Record it again.")
    }));
    profile.conclude();
    Ok(profile)
}
