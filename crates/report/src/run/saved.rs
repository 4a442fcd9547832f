//! Result files that are already on disk: reading one whole, and keeping one that holds a failure.

use std::path::Path;

use accelkit_model::{Code, Logged, Problem, Run, Verdict, plain, selftest};
use jiff::Timestamp;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;

use crate::OutputFile;
use crate::import::file::{ReadError, bad_json, read_text};
use crate::output::file_time;
use crate::profile::Profile;
use crate::profile::import::{Contents, Wishes, read_file};
use crate::stored::{Document, unreadable};

/// A run has at most some hundred kilobytes for each device. A file takes many times its size in
/// memory here.
const LARGEST: usize = 32 << 20;
/// Findings are merged with each other.
const MAX_ENTRIES: usize = 5000;

#[derive(Debug)]
pub enum Saved {
    Run(Box<Run>),
    Selftest(Box<selftest::Report>),
    Profile(Box<Profile>),
}

impl Saved {
    /// A profile's timeline is large, and is kept only if asked for.
    pub fn read(path: &Path, timeline: bool) -> Result<Self, Problem> {
        let saved = match read_file(path, Wishes { timeline, names_column: &|_| false }) {
            Ok(Contents::Profile(profile)) => Ok(Self::Profile(profile)),
            Ok(Contents::Other(decoded)) => parse(&decoded.text),
            Err(error) => Err(error),
        };
        saved.map_err(|(cause, remedy)| unreadable(path, &cause, remedy))
    }
}

fn parse(text: &str) -> Result<Saved, ReadError> {
    const NO_RESULT: &str = "Name a file that `burn`, `bench`, `selftest` or a profiler saved.";
    let too_large = || ("it is too large to be one host's result".to_owned(), NO_RESULT);
    if !text.trim_start().starts_with('{') {
        return Err(("it is not a result file".to_owned(), NO_RESULT));
    } else if text.len() > LARGEST {
        return Err(too_large());
    }
    let head: Document<IgnoredAny, IgnoredAny> =
        serde_json::from_str(text).map_err(|it| bad_json(&it))?;
    if head.schema.as_deref() == Some(selftest::SCHEMA) {
        return whole(text).map(Saved::Selftest);
    }
    head.check()?;
    let run: Box<Run> = whole(text)?;
    let lists = [&run.warnings, &run.problems, &run.failures, &run.notes].map(Vec::len);
    let faults = run.results.iter().flat_map(|result| result.health_faults()).count();
    let is_small = lists.into_iter().chain([run.results.len(), faults]).all(|it| it <= MAX_ENTRIES);
    is_small.then_some(Saved::Run(run)).ok_or_else(too_large)
}

/// With nothing in its text that a terminal would obey.
fn whole<T: DeserializeOwned>(text: &str) -> Result<T, ReadError> {
    fn clean(value: Value) -> Value {
        match value {
            Value::String(text) => plain(&text).into(),
            Value::Array(items) => items.into_iter().map(clean).collect(),
            Value::Object(fields) => {
                fields.into_iter().map(|(key, it)| (plain(&key), clean(it))).collect()
            }
            other => other,
        }
    }
    let value = serde_json::from_str(text).map_err(|error| bad_json(&error))?;
    serde_json::from_value(clean(value)).map_err(|error| {
        let cause = accelkit_model::shortened(&error.to_string(), 200);
        (format!("it cannot be shown: {cause}"), "If a later release wrote it, update accelkit.")
    })
}

/// Moves a failed run, or one that died, out of the way of the next. Returns the note that says so.
///
/// The new name does not end in `.json`, so nothing that reads a folder takes it for a current result.
pub fn keep_failure(file: &OutputFile) -> Result<Option<Problem>, Problem> {
    #[derive(Deserialize)]
    struct Head {
        verdict: Verdict,
        started: Timestamp,
        finished: Option<IgnoredAny>,
    }
    let text = file.holds_a_document().then(|| read_text(file.path()).map_err(|it| it.0).logged());
    let head = text.flatten().and_then(|text| serde_json::from_str(&text).logged());
    let (state, what, started) = match head {
        Some(Head { verdict: Verdict::Fail, started, .. }) => ("failed", "failed", started),
        Some(Head { finished: None, started, .. }) => ("unfinished", "never ended", started),
        _ => return Ok(None),
    };
    let kept = file.set_aside(&format!("{state}-{}", file_time(started)))?;
    let message = format!("the last run {what}, and its result is kept as {}", kept.display());
    let remedy = "`accelkit report` shows it. A fault that comes and goes is still a fault.";
    Ok(Some(Problem::new(Code::EarlierFailure, plain(&message), remedy)))
}
