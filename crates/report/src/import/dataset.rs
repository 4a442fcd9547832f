//! The figures of every file of a comparison, whatever their formats.

use std::ops::Range;
use std::path::PathBuf;

use accelkit_model::{Better, Verdict};
use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::interner::Interner;
use crate::profile::Profile;
use crate::statistics::Scatter;
use crate::stored::{Document, Highest, Measurement};

/// A text of the dataset. The default is the empty one, which stands for none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Symbol(pub u32);

/// A device and some parameters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Case(pub u32);

/// One value in a file.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Figure {
    pub name: Symbol,
    pub unit: Symbol,
    pub case: Case,
    /// NaN if it is empty or not a finite number.
    pub value: f64,
    pub better: Option<Better>,
    /// The harness says that the case did not succeed.
    pub failed: bool,
    /// Its name is a test's, with the path of the test's file.
    pub is_test: bool,
}

/// What the figures of one column have in common: name, unit, direction, failure and being a test.
type Metric = (Symbol, Symbol, Option<Better>, bool, bool);

/// A file of 2 MB can hold a million figures, so each is kept in sixteen bytes.
#[derive(Clone, Copy, Debug)]
struct Packed {
    metric: u32,
    case: Case,
    value: f64,
}

#[derive(Debug, Default)]
pub(crate) struct Dataset {
    texts: Interner<u8>,
    /// Each is a device, and then keys and values in the order of the keys.
    cases: Interner<Symbol>,
    metrics: Interner<Metric>,
    figures: Vec<Packed>,
    /// Of the figures that have samples, by their position.
    pub scatters: Vec<(u32, Scatter)>,
    pub sources: Vec<Source>,
}

impl Dataset {
    pub(crate) fn symbol(&mut self, text: &str) -> Symbol {
        Symbol(self.texts.intern(text.as_bytes()))
    }

    pub(crate) fn text(&self, symbol: Symbol) -> &str {
        str::from_utf8(self.texts.get(symbol.0)).expect("only whole strings are interned")
    }

    /// `None` for the empty text.
    pub(crate) fn filled(&self, symbol: Symbol) -> Option<&str> {
        Some(self.text(symbol)).filter(|text| !text.is_empty())
    }

    pub(crate) fn symbol_count(&self) -> usize {
        self.texts.count()
    }

    /// `params` come in the order of their keys.
    pub(crate) fn case(&mut self, device: Symbol, params: &[[Symbol; 2]]) -> Case {
        Case(self.cases.intern(&[&[device], params.as_flattened()].concat()))
    }

    pub(crate) fn case_count(&self) -> usize {
        self.cases.count()
    }

    pub(crate) fn device(&self, case: Case) -> Symbol {
        self.cases.get(case.0).first().copied().unwrap_or_default()
    }

    /// Each is a key and a value.
    pub(crate) fn params(&self, case: Case) -> &[[Symbol; 2]] {
        self.cases.get(case.0).get(1..).unwrap_or_default().as_chunks().0
    }

    pub(crate) fn figure_count(&self) -> u32 {
        self.figures.len() as u32
    }

    pub(crate) fn figure(&self, at: u32) -> Figure {
        let Packed { metric, case, value } = self.figures[at as usize];
        let (name, unit, better, failed, is_test) = self.metrics.get(metric)[0];
        Figure { name, unit, case, value, better, failed, is_test }
    }

    fn pack(&mut self, figure: Figure) -> Packed {
        let Figure { name, unit, case, value, better, failed, is_test } = figure;
        Packed {
            metric: self.metrics.intern(&[(name, unit, better, failed, is_test)]),
            case,
            value,
        }
    }

    pub(super) fn push(&mut self, figure: Figure) {
        let packed = self.pack(figure);
        self.figures.push(packed);
    }

    /// Replaces each figure for which `change` gives another.
    pub(crate) fn update(&mut self, change: impl Fn(Figure) -> Option<Figure>) {
        for at in 0..self.figure_count() {
            if let Some(changed) = change(self.figure(at)) {
                self.figures[at as usize] = self.pack(changed);
            }
        }
    }

    pub(crate) fn scatter(&self, figure: u32) -> Option<Scatter> {
        let at = self.scatters.binary_search_by_key(&figure, |entry| entry.0);
        at.ok().map(|at| self.scatters[at].1)
    }

    /// The position of the source that holds a figure.
    pub(crate) fn source_of(&self, figure: u32) -> usize {
        self.sources.partition_point(|source| source.figures.end <= figure)
    }
}

/// One run: a file, or Criterion's folder.
#[derive(Debug, Default)]
pub(crate) struct Source {
    pub path: PathBuf,
    /// Their positions in the dataset.
    pub figures: Range<u32>,
    pub started: Option<Timestamp>,
    /// Columns of numbers that were taken for parameters, and might be metrics. In their order.
    pub doubtful: Vec<Symbol>,
    /// Columns that the harness chose or reported, such as iterations and status.
    pub reported: Vec<Symbol>,
    /// Why the run failed or was not whole, by the file's own account.
    pub ending: Option<(Verdict, String)>,
    /// What was passed over, although it may have been meant as a figure.
    pub left_out: Option<String>,
    /// A line that may have hidden rows.
    pub hiding: Option<String>,
    /// The figures whose names hold bytes that could not be decoded, each with its line.
    pub undecoded: Vec<(u32, u32)>,
    pub decimal_flag: DecimalFlag,
    pub run: Option<Box<SavedRun>>,
    pub profile: Option<Box<Profile>>,
    /// The measurements that a report draws, or whose peaks it lists.
    pub shown: Vec<Measurement<Samples>>,
}

/// What became of `--decimal` in one file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum DecimalFlag {
    #[default]
    NotNeeded,
    Applied,
    /// The number in this line can be read only with the other mark.
    Contradicted(u32),
}

/// JSON has no NaN, so a sample that was one is null.
pub(crate) type Samples = Option<Vec<Option<f64>>>;
/// Its measurements are read one at a time.
pub(crate) type SavedRun = Document<IgnoredAny, Span>;

#[derive(Debug, Deserialize)]
pub(crate) struct Span {
    #[serde(default)]
    pub seconds: f64,
    pub temperature_celsius: Option<Highest>,
    pub power_watts: Option<Highest>,
}
