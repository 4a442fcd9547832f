//! The link test's paths as a matrix, in a table and as a heat map.

use std::collections::{BTreeMap, BTreeSet};

use accelkit_model::{DeviceId, LinkPath, Links, PathState, Traffic, format_bytes};
use maud::{Markup, html};

use crate::Align::{Left, Right};
use crate::page::{Cell, Sheet, Tone};
use crate::three_digits;

/// Of a matrix that is drawn at all, and of one whose cells are large enough for their figures.
const MOST_ENDS: usize = 130;
pub(super) const MOST_LEGIBLE: usize = 18;
const CELL: [usize; 2] = [64, 30];
/// The room for the labels of the rows, and of the columns.
const MARGIN: [usize; 2] = [96, 22];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum End {
    Host,
    Device(DeviceId),
    /// The host while all devices copy.
    BusyHost,
}

/// The paths with one kind of traffic, by their ends.
pub(super) struct Matrix<'a> {
    title: &'static str,
    bytes: u64,
    ends: Vec<End>,
    cells: BTreeMap<(End, End), &'a LinkPath>,
}

/// One way at a time, and then both ways, if there is anything to show.
pub(super) fn matrices(links: &Links) -> Vec<Matrix<'_>> {
    let matrix = |(title, is_both_ways)| {
        let paths =
            links.paths.iter().filter(|it| (it.traffic == Traffic::BothWays) == is_both_ways);
        let ends_of = |path: &LinkPath| {
            let host = if path.traffic == Traffic::AllAtOnce { End::BusyHost } else { End::Host };
            (path.from.map_or(host, End::Device), path.to.map_or(host, End::Device))
        };
        let cells: BTreeMap<_, _> = paths.map(|path| (ends_of(path), path)).collect();
        let ends = BTreeSet::from_iter(cells.keys().flat_map(|&(from, to)| [from, to]));
        let ends = Vec::from_iter(ends);
        (1..=MOST_ENDS).contains(&ends.len()).then_some(Matrix {
            title,
            bytes: links.bytes,
            ends,
            cells,
        })
    };
    [("Links", false), ("Links, both ways at once", true)].into_iter().filter_map(matrix).collect()
}

/// Side by side, where there is room.
pub(super) fn heat_maps(all: &[Matrix<'_>]) -> Option<Markup> {
    let maps = html! { div.heat { @for matrix in all { figure { (matrix.heat_map()) } } } };
    (!all.is_empty()).then_some(maps)
}

fn cell(path: &LinkPath) -> Cell {
    let staged = if path.direct == Some(false) { "*" } else { "" };
    let rate = path.gigabytes_per_second.map_or_else(|| "ok".to_owned(), three_digits);
    match path.state {
        PathState::Ok => format!("{staged}{rate}").into(),
        PathState::Slow => Cell::toned(format!("!{staged}{rate}"), Tone::Bad),
        PathState::Untested => Cell::toned("?", Tone::Doubt),
        PathState::Wrong => Cell::toned("WRONG", Tone::Bad),
        PathState::Dead => Cell::toned("DEAD", Tone::Bad),
    }
}

impl Matrix<'_> {
    pub(super) fn size(&self) -> usize {
        self.ends.len()
    }

    fn row_name(end: End) -> String {
        match end {
            End::Host => "host".to_owned(),
            End::Device(id) => id.to_string(),
            End::BusyHost => "host, all".to_owned(),
        }
    }

    /// Where all devices have one vendor, their numbers are enough.
    fn column_name(&self, end: End) -> String {
        let vendor = |end: &End| if let End::Device(id) = end { Some(id.vendor) } else { None };
        let is_of_one = BTreeSet::from_iter(self.ends.iter().filter_map(vendor)).len() == 1;
        let name = Self::row_name(end);
        name.split_once(':').filter(|_| is_of_one).map_or(&*name, |(_, number)| number).to_owned()
    }

    pub(super) fn legend(&self) -> String {
        let has = |wanted: &dyn Fn(&LinkPath) -> bool| self.cells.values().any(|it| wanted(it));
        let size = format_bytes(self.bytes);
        let parts = [
            (
                true,
                &*format!("{}: GB/s from each row to each column, in copies of {size}", self.title),
            ),
            (self.ends.contains(&End::BusyHost), "\"host, all\" is with all devices copying"),
            (has(&|it| it.direct == Some(false)), "* passes through the host"),
            (has(&|it| it.state == PathState::Slow), "! is slow"),
            (has(&|it| it.state == PathState::Untested), "? was not tested"),
        ]
        .map(|(holds, text)| holds.then(|| text.to_owned()));
        parts.into_iter().flatten().collect::<Vec<_>>().join("; ") + "."
    }

    pub(super) fn sheet(&self) -> Sheet {
        let columns = self.ends.iter().map(|&end| (self.column_name(end), Right));
        let columns: Vec<_> = [("From".to_owned(), Left)].into_iter().chain(columns).collect();
        let row = |&from: &End| {
            let found = self.ends.iter().map(|&to| self.cells.get(&(from, to)));
            let cells = found.map(|path| path.map_or_else(|| "-".to_owned().into(), |it| cell(it)));
            [Self::row_name(from).into()].into_iter().chain(cells).collect()
        };
        Sheet::new(self.title, &columns, self.ends.iter().map(row).collect())
    }

    /// The faster a path, the deeper its colour.
    fn heat_map(&self) -> Markup {
        let rates = self.cells.values().filter_map(|path| path.gigabytes_per_second);
        let fastest = rates.fold(f64::MIN_POSITIVE, f64::max);
        let corner = |axis: usize, at: usize| MARGIN[axis] + CELL[axis] * at;
        let middle = |axis: usize, at: usize| corner(axis, at) + CELL[axis] / 2 + 4 * axis;
        let place = |end: &End| self.ends.binary_search(end).unwrap_or(0);
        let [width, height] = [0, 1].map(|axis| corner(axis, self.ends.len()));
        html! {
            svg viewBox=(format!("0 0 {width} {height}")) style=(format!("max-width: {width}px")) role="img" aria-label=(self.legend()) {
                @for (at, &end) in self.ends.iter().enumerate() {
                    text x=(middle(0, at)) y=(MARGIN[1] - 8) { (self.column_name(end)) }
                    text.y x=(MARGIN[0] - 8) y=(middle(1, at)) { (Self::row_name(end)) }
                }
                @for ((from, to), path) in &self.cells {
                    @let (Cell { text, tone, .. }, x, y) = (cell(path), place(to), place(from));
                    @let share = (path.gigabytes_per_second.unwrap_or(0.0) / fastest).clamp(0.0, 1.0);
                    @let (class, depth) = match tone {
                        Tone::Bad => ("bad", 0.55),
                        Tone::Doubt => ("grey", 0.4),
                        Tone::Plain | Tone::Good => ("c0", 0.08 + 0.52 * share),
                    };
                    g {
                        title { (path.name()) ": " (path.reason.as_ref().unwrap_or(&text)) }
                        rect.(class) x=(corner(0, x)) y=(corner(1, y)) width=(CELL[0] - 2)
                            height=(CELL[1] - 2) fill-opacity=(format!("{depth:.2}")) {}
                        text.figure x=(middle(0, x)) y=(middle(1, y)) { (text) }
                    }
                }
            }
            p.soft { (self.legend()) }
        }
    }
}
