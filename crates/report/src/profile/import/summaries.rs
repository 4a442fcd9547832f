//! The kernel summaries of rocprof and of Nsight Systems: as CSV, or as `nsys stats` prints them
//! among its other tables.

use std::collections::BTreeMap;
use std::iter::Peekable;

use accelkit_model::{Code, Problem, quoted};

use super::headings::{delimiter, is_one_of};
use crate::import::file::ReadError;
use crate::profile::document::{Kind, Profile, ProfiledDevice, Row, Source};
use crate::profile::names::{CopyKind, kernel_name, kind_of};

const DEVICE: &str = "gpu";

/// With its number.
type Line<'a> = (u32, &'a str);

fn mentions_total(line: &str) -> bool {
    line.to_lowercase().contains("total")
}

/// How a table's lines fall into cells.
enum Cells {
    Delimited(u8),
    /// Where each column begins, in characters.
    Columns(Vec<usize>),
}

impl Cells {
    fn under(heading: &str, next: &str) -> Self {
        if !next.trim_start().starts_with("--") {
            return Self::Delimited(delimiter(heading));
        }
        let rule = next.as_bytes();
        Self::Columns(
            (0..rule.len())
                .filter(|&at| rule[at] == b'-' && (at == 0 || rule[at - 1] != b'-'))
                .collect(),
        )
    }

    fn of(&self, line: &str) -> Vec<String> {
        match self {
            Self::Delimited(mark) => {
                let mut reader = csv::ReaderBuilder::new();
                reader.has_headers(false).delimiter(*mark).buffer_capacity(line.len() + 1);
                let record = reader.from_reader(line.as_bytes()).into_records().flatten().next();
                record.iter().flatten().map(|cell| cell.trim().to_owned()).collect()
            }
            Self::Columns(starts) => {
                let letters: Vec<char> = line.chars().collect();
                let ends = starts.iter().skip(1).copied().chain([usize::MAX]);
                let cell = |(&start, end): (&usize, usize)| {
                    let own: String = letters.get(start..end.min(letters.len()))?.iter().collect();
                    Some(own.trim().to_owned())
                };
                starts.iter().zip(ends).map_while(cell).collect()
            }
        }
    }
}

/// A column's place, and how many of its units make a second or a byte.
type Column = (usize, f64);

struct Table {
    cells: Cells,
    headings: Vec<String>,
}

impl Table {
    fn column(&self, names: &[&str]) -> Option<Column> {
        self.headings.iter().enumerate().find_map(|(at, heading)| {
            let (name, unit) = heading.split_once('(').unwrap_or((heading, "ns"));
            let units = match &*unit.trim_end_matches(')').to_lowercase() {
                "us" | "µs" | "μs" => 1e6,
                "ms" => 1e3,
                "s" | "sec" => 1.0,
                "mb" => 1e-6,
                "%" => return names.contains(&"%").then_some((at, 1.0)),
                _ => 1e9,
            };
            is_one_of(name, names).then_some((at, units))
        })
    }

    /// The lines of its rows. Print ends a table with an empty line. In CSV, only the next table does,
    /// and nsys puts a line of its own before that.
    fn take_rows<'a>(&self, lines: &mut Peekable<impl Iterator<Item = Line<'a>>>) -> Vec<Line<'a>> {
        let starts_as_row =
            |line: &str| line.trim_start().starts_with(|it: char| it == '"' || it.is_ascii_digit());
        if let Cells::Columns(_) = self.cells {
            lines.next();
            return std::iter::from_fn(|| lines.next_if(|line| starts_as_row(line.1))).collect();
        }
        let is_heading =
            |line: &str| mentions_total(line) && !line.contains(|it: char| it.is_ascii_digit());
        let is_row = |line: &Line<'_>| {
            let filled = self.cells.of(line.1).iter().filter(|cell| !cell.is_empty()).count();
            filled > 0 && (starts_as_row(line.1) || 2 * filled > self.headings.len())
        };
        std::iter::from_fn(|| lines.next_if(|line| !is_heading(line.1))).filter(is_row).collect()
    }

    fn number(&self, cells: &[String], names: &[&str]) -> Option<f64> {
        // The share always has a decimal mark, and never one between thousands.
        let share = self.column(&["%", "Percentage", "Total"]).and_then(|(at, _)| cells.get(at));
        let is_comma = match share.and_then(|it| it.rfind(['.', ',']).map(|at| it.as_bytes()[at])) {
            Some(mark) => mark == b',',
            None => matches!(self.cells, Cells::Delimited(b';')),
        };
        let (decimal, grouping) = if is_comma { (",", '.') } else { (".", ',') };
        let text = cells
            .get(self.column(names)?.0)?
            .replace([grouping, ' ', '\u{a0}', '\u{202f}', '\''], "");
        text.replace(decimal, ".").parse().ok().filter(|it: &f64| it.is_finite() && *it >= 0.0)
    }

    fn scaled(&self, cells: &[String], names: &[&str]) -> Option<f64> {
        Some(self.number(cells, names)? / self.column(names)?.1)
    }

    fn name<'a>(&self, cells: &'a [String]) -> Option<&'a str> {
        cells.get(self.column(&["Name", "Operation"])?.0).map(String::as_str)
    }

    fn row(&self, cells: &[String]) -> Option<Row> {
        let name = self.name(cells).filter(|_| cells.len() == self.headings.len())?;
        let is_copy = name.starts_with("[CUDA ");
        let name = if is_copy {
            <&str>::from(CopyKind::named(name)).to_owned()
        } else {
            kernel_name(name)
        };
        Some(Row {
            kind: (!is_copy).then(|| kind_of(&name)),
            name,
            device: DEVICE.to_owned(),
            calls: self
                .number(cells, &["Calls", "Instances", "Count", "Operations"])
                .filter(|it| *it >= 1.0)? as u64,
            total_seconds: self.scaled(cells, &["TotalDurationNs", "Total Time"])?,
            median_seconds: self.scaled(cells, &["Med", "Median"]),
            deviation_seconds: self.scaled(cells, &["StdDev"]),
            min_seconds: self.scaled(cells, &["MinNs", "Min", "Minimum"]),
            max_seconds: self.scaled(cells, &["MaxNs", "Max", "Maximum"]),
            ..Row::default()
        })
    }

    fn sort(&self) -> Option<Sort> {
        let has = |names: &[&str]| self.column(names).is_some();
        if has(&["TotalDurationNs"]) {
            (has(&["Name"]) && has(&["Calls"])).then_some(Sort::Kernels(Source::Rocprof))
        } else if has(&["Total Time"]) && has(&["%"]) && has(&["Instances"]) {
            has(&["Name", "Operation"]).then_some(Sort::Kernels(Source::Nsys))
        } else if has(&["Operation"]) && has(&["Count", "Operations"]) {
            Some(if has(&["Total Time"]) { Sort::Copies } else { Sort::Sizes })
        } else {
            None
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Sort {
    Kernels(Source),
    Copies,
    Sizes,
}

/// Long names are cut in print, and one report has a row for each grid, so a name may repeat.
fn add(rows: &mut BTreeMap<String, Row>, row: Row) {
    let Some(known) = rows.get_mut(&row.name) else {
        rows.insert(row.name.clone(), row);
        return;
    };
    known.calls = known.calls.saturating_add(row.calls);
    known.total_seconds += row.total_seconds;
    known.min_seconds = known.min_seconds.zip(row.min_seconds).map(|(a, b)| a.min(b));
    known.max_seconds = known.max_seconds.zip(row.max_seconds).map(|(a, b)| a.max(b));
    (known.median_seconds, known.deviation_seconds) = (None, None);
}

/// rocprof's summaries of API calls and of copies have the same columns as that of kernels.
fn is_no_kernel(name: &str) -> bool {
    let is_call = name.strip_prefix("hip").is_some_and(|it| it.starts_with(char::is_uppercase));
    (is_call || ["__hip", "hsa_", "MEMORY_COPY_"].iter().any(|it| name.starts_with(it)))
        && !name.contains('(')
}

/// `None` if the text has no such table.
pub(super) fn read(
    text: &str,
    names_column: &dyn Fn(&str) -> bool,
) -> Result<Option<Profile>, ReadError> {
    // Any large table passes here, so it is searched for the words as they are usually spelled.
    let has = |word: &str| memchr::memmem::find(text.as_bytes(), word.as_bytes()).is_some();
    if !["DurationNs", "durationns", "DURATIONNS", "Instances", "instances", "INSTANCES"]
        .into_iter()
        .any(has)
    {
        return Ok(None);
    }
    let text = console::strip_ansi_codes(text);
    let mut lines =
        (1..).zip(text.split_terminator(if text.contains('\n') { '\n' } else { '\r' })).peekable();
    let (mut rows, mut seen, mut warnings) =
        (BTreeMap::<String, Row>::new(), Vec::new(), Vec::new());
    while let Some((number, heading)) = lines.next() {
        if !mentions_total(heading) {
            continue;
        }
        let cells = Cells::under(heading, lines.peek().map_or("", |line| line.1));
        let table = Table { headings: cells.of(heading), cells };
        let Some(sort) = table.sort() else { continue };
        if table.headings.iter().any(|heading| names_column(heading)) {
            return Ok(None);
        } else if seen.contains(&sort)
            || (sort == Sort::Copies && rows.values().any(|it| it.kind.is_none()))
        {
            if matches!(sort, Sort::Kernels(_)) && warnings.is_empty() {
                let message = format!(
                    "only the first table of kernels was read, and not the one in line {number}"
                );
                warnings.push(Problem::new(
                    Code::LeftOut,
                    message,
                    "Keep each run in a file of its own.",
                ));
            }
            continue;
        }
        seen.push(sort);
        for (number, line) in table.take_rows(&mut lines) {
            let cells = table.cells.of(line);
            if sort == Sort::Sizes {
                let own = table
                    .name(&cells)
                    .and_then(|name| rows.get_mut(<&str>::from(CopyKind::named(name))));
                let bytes = table.scaled(&cells, &["Total"]).filter(|bytes| *bytes >= 1.0);
                own.into_iter().for_each(|row| row.bytes = bytes.map(|it| it.round() as u64));
            } else if !table.name(&cells).is_some_and(|name| is_one_of(name, &["Total", ""])) {
                let cause =
                    || format!("line {number} is cut short, or lacks a number: {}", quoted(line));
                add(
                    &mut rows,
                    table.row(&cells).ok_or_else(|| (cause(), "Run what writes it again."))?,
                );
            }
        }
    }
    let source = seen
        .iter()
        .find_map(|sort| if let Sort::Kernels(source) = sort { Some(*source) } else { None });
    let Some(source) =
        source.filter(|_| rows.is_empty() || !rows.keys().all(|name| is_no_kernel(name)))
    else {
        return Ok(None);
    };
    let (kernels, mut copies): (Vec<Row>, Vec<Row>) =
        rows.into_values().partition(|row| row.kind.is_some());
    for copy in &mut copies {
        let rate = copy.bytes.map(|bytes| bytes as f64 / copy.total_seconds);
        (copy.kind, copy.bytes_per_second) = (Some(Kind::Copy), rate.filter(|it| it.is_finite()));
    }
    let devices = vec![ProfiledDevice { id: DEVICE.to_owned(), ..ProfiledDevice::default() }];
    let copies = Some(copies).filter(|copies| !copies.is_empty());
    let mut profile = Profile { kernels, copies, devices, warnings, ..Profile::empty(source) };
    profile.conclude();
    Ok(Some(profile))
}
