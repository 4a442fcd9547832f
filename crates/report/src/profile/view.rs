//! A profile as people and spreadsheets read it.

use accelkit_model::{counted, format_bytes, plain, shortened, word};

use super::document::{Profile, ProfiledDevice, Row};
use super::names::short_name;
use crate::Align::{Left, Right};
use crate::page::{Cell, Page, Presentable, Sheet};
use crate::table::Narrow;
use crate::{Layout, three_digits};

/// Of each table. JSON and CSV have all rows.
const ROWS_IN_A_TERMINAL: usize = 20;
const ROWS_ON_A_PAGE: usize = 1000;

/// Such as `1.25 ms`.
pub(crate) fn time_text(seconds: f64) -> String {
    let (factor, unit) = match seconds.abs() {
        0.0 => return "0".to_owned(),
        0.9995.. => (1.0, "s"),
        0.000_999_5.. => (1e3, "ms"),
        _ => (1e6, "µs"),
    };
    format!("{} {unit}", three_digits(seconds * factor))
}

impl Presentable for Profile {
    fn page(&self) -> Page {
        self.page_of(ROWS_ON_A_PAGE)
    }

    fn text(&self, layout: Layout) -> String {
        self.page_of(if layout.details { usize::MAX } else { ROWS_IN_A_TERMINAL }).to_text(layout)
    }

    fn records(&self) -> impl Iterator<Item = Vec<String>> {
        let headings = "table name device kind calls total_seconds median_seconds deviation_seconds \
                        min_seconds max_seconds share_percent bytes bytes_per_second";
        fn text(value: Option<impl ToString>) -> String {
            value.map(|value| value.to_string()).unwrap_or_default()
        }
        let record = |table: &str, row: &Row| {
            let named =
                [table.to_owned(), row.name.clone(), row.device.clone(), text(row.kind.map(word))];
            let Row { median_seconds, deviation_seconds, min_seconds, max_seconds, .. } = *row;
            let times = [
                Some(row.total_seconds),
                median_seconds,
                deviation_seconds,
                min_seconds,
                max_seconds,
            ];
            let rest = [row.share_percent.to_string(), text(row.bytes), text(row.bytes_per_second)];
            named
                .into_iter()
                .chain([row.calls.to_string()])
                .chain(times.map(text))
                .chain(rest)
                .collect()
        };
        let rows = self
            .tables()
            .into_iter()
            .flat_map(move |([.., table], rows)| rows.iter().map(move |row| record(table, row)));
        [headings.split(' ').map(str::to_owned).collect()].into_iter().chain(rows)
    }
}

impl Profile {
    /// Each with its title, the heading of its names, and its word in CSV.
    fn tables(&self) -> [([&'static str; 3], &[Row]); 5] {
        [
            (["Kernels", "Kernel", "kernel"], &self.kernels),
            (["Copies", "Copy", "copy"], self.copies.as_deref().unwrap_or(&[])),
            (["Device time by range", "Range", "range"], &self.ranges),
            (["Device time by operator", "Operator", "operator"], &self.operators),
            (["Host time by operator", "CPU operator", "cpu-operator"], &self.cpu_operators),
        ]
    }

    fn page_of(&self, most_rows: usize) -> Page {
        let tables = self
            .tables()
            .map(|([title, heading, _], rows)| self.sheet(title, heading, rows, most_rows));
        let facts = [
            ("Profile of", self.subject.as_ref().map(|subject| shortened(subject, 200))),
            ("host", self.host.clone()),
            ("traced by", Some(self.tracers.join(" and ")).filter(|it| !it.is_empty())),
        ];
        Page {
            facts: facts.into_iter().filter_map(|(label, fact)| Some((label, fact?))).collect(),
            sheets: tables.into_iter().chain([devices(&self.devices)]).collect(),
            remarks: Page::remarks(&self.failures, &self.problems, &self.warnings),
            ..Page::new("Profile", self.verdict, plain(&self.conclusion()))
        }
    }

    fn conclusion(&self) -> String {
        let calls =
            |rows: &[Row]| rows.iter().fold(0, |sum: u64, row| sum.saturating_add(row.calls));
        let mut parts = vec![match (self.work().next(), self.cpu_operators.len()) {
            (None, 0) => "nothing was recorded".to_owned(),
            (None, count) => {
                let total = time_text(self.cpu_operators.iter().map(|row| row.total_seconds).sum());
                format!(
                    "{total} on the host in {}, and no work on a device",
                    counted(count, "operator")
                )
            }
            (Some(_), _) => {
                let copies = match self.copies.as_deref().map_or(0, calls) {
                    0 => String::new(),
                    1 => " and 1 copy".to_owned(),
                    count => format!(" and {count} copies"),
                };
                let kernels = counted(calls(&self.kernels), "kernel call");
                format!("{} of device time in {kernels}{copies}", time_text(self.device_seconds))
            }
        }];
        parts.extend(
            (!self.problems.is_empty() && !self.is_empty()).then(|| "it is not whole".to_owned()),
        );
        parts.extend(self.failures.iter().map(|failure| failure.message.clone()));
        parts.join("; ")
    }

    fn sheet(&self, title: &str, heading: &'static str, rows: &[Row], most: usize) -> Sheet {
        let time = |seconds: Option<f64>| seconds.map(time_text).unwrap_or_default();
        let cells = |row: &Row| {
            let mean = row.total_seconds / row.calls as f64;
            let spread = row.deviation_seconds.filter(|_| mean > 0.0).map(|it| 100.0 * it / mean);
            [
                short_name(&row.name),
                if self.devices.len() > 1 { row.device.clone() } else { String::new() },
                row.kind.filter(|_| heading == "Kernel").map(word).unwrap_or_default(),
                row.calls.to_string(),
                time_text(row.total_seconds),
                time(row.median_seconds),
                spread.map(|percent| format!("{percent:.0}%")).unwrap_or_default(),
                format!("{:.1}%", row.share_percent),
                row.bytes.map(format_bytes).unwrap_or_default(),
                row.bytes_per_second.map(|it| three_digits(it / 1e9)).unwrap_or_default(),
            ]
        };
        let (shown, others) = rows.split_at(rows.len().min(most));
        let rest = (!others.is_empty()).then(|| Row {
            name: format!("({} more)", others.len()),
            calls: others.iter().fold(0, |sum, row| sum.saturating_add(row.calls)),
            total_seconds: others.iter().map(|row| row.total_seconds).sum(),
            share_percent: others.iter().map(|row| row.share_percent).sum(),
            ..Row::default()
        });
        let names = [heading, "Device", "Kind"].map(|it| (it, Left));
        let figures =
            ["Calls", "Total", "Median", "Spread", "Share", "Size", "GB/s"].map(|it| (it, Right));
        let rows = shown.iter().chain(&rest).map(|row| cells(row).map(Cell::from).into());
        Sheet::new(title, &[&names[..], &figures].concat(), rows.collect())
            .folded(ROWS_IN_A_TERMINAL, "further row")
            .narrowed(&[
                Narrow::Cut("Kernel", 40),
                Narrow::Drop("Kind"),
                Narrow::Cut("Kernel", 16),
                Narrow::Cut("Range", 16),
                Narrow::Cut("Operator", 16),
                Narrow::Cut("CPU operator", 16),
                Narrow::Drop("Spread"),
                Narrow::Drop("Size"),
            ])
    }
}

fn devices(devices: &[ProfiledDevice]) -> Sheet {
    let cells = |device: &ProfiledDevice| {
        let times =
            device.idle_seconds.zip(device.busy_seconds).filter(|(idle, busy)| idle + busy > 0.0);
        [
            Some(device.id.clone()),
            device.name.clone(),
            device.busy_seconds.map(time_text),
            times.map(|(idle, busy)| {
                format!("{} ({:.0}%)", time_text(idle), 100.0 * idle / (idle + busy))
            }),
            device.peak_memory_bytes.map(format_bytes),
        ]
        .map(|text| Cell::from(text.unwrap_or_default()))
        .into()
    };
    let columns = [
        ("Device", Left),
        ("Name", Left),
        ("Busy", Right),
        ("Idle", Right),
        ("Peak memory", Right),
    ];
    let told =
        devices.iter().filter(|it| it.busy_seconds.is_some() || it.peak_memory_bytes.is_some());
    Sheet::new("Devices", &columns, told.map(cells).collect()).narrowed(&[Narrow::Cut("Name", 12)])
}
