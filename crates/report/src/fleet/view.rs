//! A fleet's findings as people and spreadsheets read them.

use accelkit_model::{counted, hostlist, shortened, word};

use super::document::Fleet;
use super::history::History;
use super::suspect::Suspect;
use super::{drawings, network};
use crate::Align::{Left, Right};
use crate::page::{Cell, Page, Presentable, Sheet, Tone};
use crate::table::Narrow;
use crate::three_digits;

/// JSON, CSV and `--hostlist` have them all.
const MOST_SUSPECTS: usize = 5000;
const MOST_UNFOLDED: usize = 25;
const LONGEST_HOSTLIST: usize = 200;

fn identity(it: &Suspect) -> [String; 3] {
    [&it.serial, &it.pci, &it.uuid].map(|text| text.clone().unwrap_or_default())
}

fn cells(texts: impl IntoIterator<Item = String>) -> Vec<Cell> {
    texts.into_iter().map(Cell::from).collect()
}

impl Fleet {
    /// A row for each host or card, the worst first.
    fn sheet_of_suspects(&self) -> Sheet {
        let mut all: Vec<&Suspect> = self.suspects.iter().collect();
        all.sort_by_key(|it| {
            (hostlist::parts(&it.host), &it.host, it.device.as_deref().map(hostlist::parts))
        });
        let mut rows: Vec<_> =
            all.chunk_by(|a, b| (&a.host, &a.device) == (&b.host, &b.device)).collect();
        rows.sort_by_key(|own| own[0].code);
        let row = |own: &&[&Suspect]| {
            let (first, each) =
                (own[0], |text: fn(&Suspect) -> String| own.iter().map(move |it| text(it)));
            let codes = each(|it| word(it.code) + if it.planted { " (planted)" } else { "" });
            let place = [first.host.clone(), first.device.clone().unwrap_or_default()];
            let finding =
                Cell::toned(codes.collect::<Vec<_>>().join(", "), first.code.verdict().into());
            let reason = each(|it| it.reason.clone()).collect::<Vec<_>>().join("; ");
            let rest = cells([reason].into_iter().chain(identity(first)));
            cells(place).into_iter().chain([finding]).chain(rest).collect()
        };
        let columns = ["Host", "Device", "Finding", "Reason", "Serial", "PCI", "UUID"];
        Sheet::new(
            "Suspects",
            &columns.map(|it| (it, Left)),
            rows.iter().take(MOST_SUSPECTS).map(row).collect(),
        )
        .folded(MOST_UNFOLDED, "more suspect")
        .narrowed(&[
            Narrow::Wrap("Finding", 17),
            Narrow::Wrap("Reason", 36),
            Narrow::Drop("UUID"),
            Narrow::Drop("PCI"),
            Narrow::Wrap("Reason", 28),
            Narrow::Drop("Serial"),
        ])
    }

    fn sheet_of_warnings(&self) -> Sheet {
        let rows = self.host_warnings.iter().map(|it| {
            let example = format!("{}: {}. {}", it.host, it.message, it.remedy);
            let rest =
                cells([it.hosts.to_string(), shortened(&it.hostlist, LONGEST_HOSTLIST), example]);
            [Cell::toned(&it.code, Tone::Doubt)].into_iter().chain(rest).collect()
        });
        let columns = [("Warning", Left), ("Hosts", Right), ("Which", Left), ("For example", Left)];
        Sheet::new("Warnings of the hosts", &columns, rows.collect())
            .narrowed(&[Narrow::Wrap("Which", 16), Narrow::Wrap("For example", 28)])
    }

    fn sheet_of_models(&self) -> Sheet {
        let rows = self.groups.iter().map(|it| {
            let counts = [it.devices, it.hosts, it.devices_per_host].map(|count| count.to_string());
            let usual = [&it.driver, &it.firmware, &it.power_limit]
                .map(|it| it.clone().unwrap_or_default());
            cells([it.model.clone()].into_iter().chain(counts).chain(usual))
        });
        let columns = [
            ("Model", Left),
            ("Devices", Right),
            ("Hosts", Right),
            ("Each", Right),
            ("Driver", Left),
            ("Firmware", Left),
            ("Limit", Right),
        ];
        Sheet::new("Devices", &columns, rows.collect())
            .narrowed(&[Narrow::Drop("Firmware"), Narrow::Wrap("Model", 20)])
    }

    fn sheet_of_figures(&self) -> Sheet {
        let all =
            self.groups.iter().flat_map(|group| group.figures.iter().map(move |it| (group, it)));
        let rows = all.map(|(group, it)| {
            let model = if self.groups.len() > 1 { group.model.clone() } else { String::new() };
            let words = [model, it.kind.clone(), it.name.clone()].into_iter();
            cells(
                words.chain([it.min, it.median, it.max].map(three_digits)).chain([it.unit.clone()]),
            )
        });
        let columns = [
            ("Model", Left),
            ("Run", Left),
            ("Figure", Left),
            ("Lowest", Right),
            ("Median", Right),
            ("Highest", Right),
            ("Unit", Left),
        ];
        Sheet::new("Figures", &columns, rows.collect())
            .narrowed(&[Narrow::Cut("Model", 16), Narrow::Wrap("Figure", 16)])
    }

    fn conclusion(&self) -> String {
        let (hosts, devices) = (counted(self.hosts, "host"), counted(self.devices, "device"));
        let suspects = match self.suspects.chunk_by(|a, b| a.host == b.host).count() {
            0 => format!("no suspect among {hosts} and {devices}"),
            count => {
                format!(
                    "{count} of {hosts} under suspicion: {}",
                    shortened(&self.hostlist, LONGEST_HOSTLIST)
                )
            }
        };
        match self.host_warnings.len() + self.warnings.len() {
            0 => suspects,
            kinds => format!("{suspects}; {}", counted(kinds, "warning")),
        }
    }

    fn facts(&self) -> Vec<(&'static str, String)> {
        let minute = |time: jiff::Timestamp| time.strftime("%Y-%m-%d %H:%M").to_string();
        let mut times: Vec<_> =
            self.first_started.into_iter().chain(self.last_started).map(minute).collect();
        times.dedup();
        let when = (!times.is_empty()).then(|| ("Started", times.join(" to ") + " UTC"));
        let jobs = match &self.jobs[..] {
            [] => None,
            [only] => Some(("job", only.clone())),
            [first, .., last] => Some(("jobs", format!("{first} to {last}"))),
        };
        let history = self.history.as_ref().map(|history| ("history", history.extent()));
        when.into_iter().chain(jobs).chain(history).collect()
    }
}

impl Presentable for Fleet {
    fn page(&self) -> Page {
        let mut sheets = vec![self.sheet_of_suspects(), self.sheet_of_warnings()];
        sheets.extend(self.history.iter().flat_map(History::sheets));
        let leading = sheets.len();
        sheets.extend([self.sheet_of_models(), self.sheet_of_figures()]);
        sheets.push(network::sheet(&self.networks));
        let trends = self.history.as_ref().and_then(History::charts).map(|all| ("Over time", all));
        let map = (self.hosts > 0).then(|| ("Hosts and their devices", drawings::map(self)));
        let distributions = drawings::distributions(self).map(|all| ("Distributions", all));
        Page {
            facts: self.facts(),
            sheets,
            remarks: Page::remarks(&[], &self.problems, &self.warnings),
            drawings: trends.into_iter().chain(map).chain(distributions).collect(),
            leading,
            ..Page::new("Fleet", self.verdict, self.conclusion())
        }
    }

    fn records(&self) -> impl Iterator<Item = Vec<String>> {
        let headings = ["host", "device", "code", "reason", "serial", "pci", "uuid", "planted"];
        let record = |it: &Suspect| {
            let first = [
                it.host.clone(),
                it.device.clone().unwrap_or_default(),
                word(it.code),
                it.reason.clone(),
            ];
            first.into_iter().chain(identity(it)).chain([it.planted.to_string()]).collect()
        };
        [headings.map(str::to_owned).into()].into_iter().chain(self.suspects.iter().map(record))
    }
}
