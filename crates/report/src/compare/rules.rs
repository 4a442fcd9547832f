//! What the user asks of a comparison.

use std::path::PathBuf;

use accelkit_model::ranges::figure;

use crate::Decimal;
use crate::profile::Grouping;

pub(super) const THRESHOLDS: std::ops::RangeInclusive<f64> = 0.0..=1e6;

/// A name may be a pattern, in which `*` stands for any text and `?` for one character.
#[derive(Clone, Debug, Default)]
pub struct Rules {
    /// In percent, for the named metric or else for all. Of several that fit, the last counts.
    pub thresholds: Vec<(Option<String>, f64)>,
    /// TOML, with thresholds and directions by metric, device and case.
    pub threshold_file: Option<PathBuf>,
    pub higher: Vec<String>,
    pub lower: Vec<String>,
    pub params: Vec<String>,
    pub ignored: Vec<String>,
    pub decimal: Option<Decimal>,
    /// For profiles. Otherwise their kernels' names decide.
    pub by: Option<Grouping>,
    /// Missing and noisy rows leave the verdict inconclusive.
    pub strict: bool,
}

/// Reads `PERCENT` or `NAME=PERCENT`.
pub fn threshold(text: &str) -> Result<(Option<String>, f64), &'static str> {
    let (name, number) =
        text.rsplit_once('=').map_or((None, text), |(a, b)| (Some(a.to_owned()), b));
    let percent = figure(number, &['%'], THRESHOLDS);
    Ok((name, percent.ok_or("write a percentage, such as 5 or compile_time=30")?))
}
