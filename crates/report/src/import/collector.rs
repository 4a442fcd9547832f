//! Takes one file's figures from the reader of its format, within the limits.

use accelkit_model::Better;

use super::dataset::{Case, Dataset, Figure, Source};
use super::file::{ReadError, has_escaped_byte};
use super::names::Hints;
use crate::statistics::Scatter;

const MAX_FIGURES: usize = 2_000_000;
/// A report repeats the name and the parameters in each row.
const MAX_ROW_BYTES: usize = 256 << 20;

pub(crate) struct Collector<'a> {
    pub(super) dataset: &'a mut Dataset,
    pub(super) hints: &'a Hints,
    pub source: Source,
    /// The lines with bytes that could not be decoded, in order.
    pub(super) undecoded_lines: Vec<u32>,
    /// These two count for the whole side.
    figures: usize,
    row_bytes: usize,
}

/// A case, and what its text adds to each of its figures.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Place {
    case: Case,
    bytes: usize,
    is_undecoded: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Entry<'a> {
    pub name: &'a str,
    pub unit: &'a str,
    pub value: Option<f64>,
    pub better: Option<Better>,
    pub scatter: Option<Scatter>,
    pub failed: bool,
    pub is_test: bool,
    /// 0 where the format does not tell.
    pub line: u32,
}

impl Entry<'_> {
    /// A time, which is better lower.
    pub(super) fn time<'a>(name: &'a str, unit: &'a str, value: Option<f64>) -> Entry<'a> {
        Entry { name, unit, value, better: Some(Better::Lower), ..Entry::default() }
    }
}

impl<'a> Collector<'a> {
    /// For one side of a comparison.
    pub(crate) fn new(dataset: &'a mut Dataset, hints: &'a Hints) -> Self {
        let (source, undecoded_lines) = (Source::default(), Vec::new());
        Self { dataset, hints, source, undecoded_lines, figures: 0, row_bytes: 0 }
    }

    /// Empty values, and what `--ignore` names, are left out.
    pub(crate) fn place(&mut self, device: &str, params: &[(&str, &str)]) -> Place {
        let device = if self.hints.ignores("device") { "" } else { device };
        let mut params = params.to_vec();
        params.retain(|(key, value)| !value.is_empty() && !self.hints.ignores(key));
        params.sort_by_key(|param| param.0);
        params.dedup_by_key(|param| param.0);
        let texts = || params.iter().flat_map(|&(key, value)| [key, value]).chain([device]);
        let bytes = texts().map(|text| text.len() + 8).sum();
        let is_undecoded = !self.undecoded_lines.is_empty() && texts().any(has_escaped_byte);
        let dataset = &mut *self.dataset;
        let symbols: Vec<_> =
            params.iter().map(|&(key, value)| [key, value].map(|it| dataset.symbol(it))).collect();
        let device = dataset.symbol(device);
        Place { case: dataset.case(device, &symbols), bytes, is_undecoded }
    }

    pub(crate) fn push(&mut self, place: Place, entry: Entry<'_>) -> Result<(), ReadError> {
        self.figures += 1;
        self.row_bytes += place.bytes + entry.name.len() + entry.unit.len();
        let remedy = "Leave out some figures, or remove the oldest runs.";
        if self.figures > MAX_FIGURES {
            return Err(("its side has more than two million figures".to_owned(), remedy));
        } else if self.row_bytes > MAX_ROW_BYTES {
            let cause = "its side has more than 256 MiB of names and parameters, counted once for \
                         each figure";
            return Err((cause.to_owned(), remedy));
        }
        let at = self.dataset.figure_count();
        if let Some(&first) = self.undecoded_lines.first()
            && (place.is_undecoded || has_escaped_byte(entry.name))
        {
            // Otherwise the bytes are in the headings.
            let is_own = self.undecoded_lines.binary_search(&entry.line).is_ok();
            self.source.undecoded.push((at, if is_own { entry.line } else { first }));
        }
        let figure = Figure {
            name: self.dataset.symbol(entry.name),
            unit: self.dataset.symbol(entry.unit),
            case: place.case,
            value: entry.value.filter(|value| value.is_finite()).unwrap_or(f64::NAN),
            better: entry.better,
            failed: entry.failed,
            is_test: entry.is_test,
        };
        self.dataset.push(figure);
        self.dataset.scatters.extend(entry.scatter.map(|scatter| (at, scatter)));
        Ok(())
    }

    /// For a figure with no device and no parameters.
    pub(crate) fn push_bare(&mut self, entry: Entry<'_>) -> Result<(), ReadError> {
        let place = self.place("", &[]);
        self.push(place, entry)
    }

    pub(super) fn has_figures(&self) -> bool {
        self.dataset.figure_count() > self.start()
    }

    /// The position of the first figure of the source that is being read.
    fn start(&self) -> u32 {
        self.dataset.sources.last().map_or(0, |last| last.figures.end)
    }

    /// Makes one source of what was pushed since the last.
    pub(crate) fn finish_source(&mut self, path: &std::path::Path) {
        let figures = self.start()..self.dataset.figure_count();
        let source = std::mem::take(&mut self.source);
        self.dataset.sources.push(Source { path: path.to_owned(), figures, ..source });
    }
}
