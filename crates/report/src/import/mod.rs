//! Reads figures from our own files and from other benchmark tools'. `format.rs` tells the format
//! from the contents, each format has a reader, and a `Collector` gathers what they find.

mod action_benchmark;
mod collector;
mod columns;
pub(crate) mod criterion;
mod dataset;
mod delimited;
pub(crate) mod file;
mod format;
mod genesis;
mod google_benchmark;
mod hyperfine;
mod interner;
mod json;
pub(crate) mod names;
mod nccl_tests;
mod number;
mod own;
mod pytest_benchmark;
mod rows;
mod sheet;
pub(crate) mod units;
mod words;

use std::path::{Path, PathBuf};

use accelkit_model::Problem;
pub(crate) use collector::{Collector, Entry};
pub(crate) use dataset::{Case, Dataset, DecimalFlag, Figure, SavedRun, Source, Span, Symbol};
use file::{Decoded, ReadError};
pub(crate) use interner::Interner;
pub use number::Decimal;
pub(crate) use pytest_benchmark::shorten_test_names;

use crate::profile::Profile;
use crate::profile::import::{self as profiles, Contents, Wishes};
use crate::stored::unreadable;

pub(crate) fn located(path: &Path) -> impl Fn(ReadError) -> Problem {
    move |(cause, remedy)| unreadable(path, &cause, remedy)
}

pub(crate) fn read_file(path: &Path, into: &mut Collector<'_>) -> Result<(), Problem> {
    let hints = into.hints;
    let wishes = Wishes { timeline: false, names_column: &|heading| hints.names(heading) };
    match profiles::read_file(path, wishes).map_err(located(path))? {
        Contents::Profile(profile) => keep(*profile, into),
        Contents::Other(text) => format::read(text, into).map_err(located(path))?,
    }
    into.finish_source(path);
    Ok(())
}

/// `name` only names the text.
pub(crate) fn read_text(name: &Path, text: &str, into: &mut Collector<'_>) -> Result<(), Problem> {
    let wishes = Wishes { timeline: false, names_column: &|_| false };
    if let Some(profile) = profiles::read_text(text, wishes).map_err(located(name))? {
        keep(profile, into);
    } else {
        let decoded = Decoded { text: text.to_owned(), has_escapes: false };
        format::read(decoded, into).map_err(located(name))?;
    }
    into.finish_source(name);
    Ok(())
}

/// Its figures depend on what the other side has, and are made later.
fn keep(profile: Profile, into: &mut Collector<'_>) {
    into.source.started = profile.started;
    into.source.profile = Some(Box::new(profile));
}

/// Criterion's folder is one run.
pub(crate) fn read_criterion(
    folder: &Path,
    benchmarks: &[PathBuf],
    into: &mut Collector<'_>,
) -> Result<(), Problem> {
    for benchmark in benchmarks {
        criterion::read_benchmark(benchmark, into).map_err(located(benchmark))?;
    }
    into.finish_source(folder);
    Ok(())
}
