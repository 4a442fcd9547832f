//! One side of a comparison: a file, some devices of a file, or a folder of runs.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::{Path, PathBuf};

use accelkit_model::{Logged, Problem, plain};
use accelkit_os::files::path_from_bytes;

use super::devices;
use crate::import::file::{LARGEST_FILE, files_in};
use crate::import::names::Hints;
use crate::import::{self, Collector, Dataset, SavedRun, Source, Symbol, criterion, located};
use crate::stored::{Device, unreadable};

const EXTENSIONS: [&str; 4] = ["json", "csv", "tsv", "txt"];
const LARGEST_FOLDER: u64 = 4 * LARGEST_FILE;
const MOST_FILES: usize = 50_000;

#[derive(Clone, Copy, Debug)]
pub enum Input<'a> {
    /// A file, `FILE@DEVICE`, or a folder of runs.
    Path(&'a Path),
    /// What a file would hold.
    Text { name: &'a str, text: &'a str },
}

impl Input<'_> {
    /// Whether it is that file, or a folder that has it among its runs.
    pub(super) fn reads(self, file: &Path) -> bool {
        let Self::Path(named) = self else { return false };
        let path = split(named).0;
        let runs = path.is_dir().then(|| files_in(&path, &EXTENSIONS).logged()).flatten();
        runs.into_iter().flatten().chain([path]).any(|own| is_same(&own, file))
    }
}

/// A file that cannot be found is the same as no other, and is reported when it is read.
pub(super) fn is_same(a: &Path, b: &Path) -> bool {
    a.canonicalize().is_ok_and(|a| b.canonicalize().is_ok_and(|b| a == b))
}

#[derive(Debug)]
pub(super) struct Side {
    /// As the user named it.
    pub label: String,
    /// Their positions in the dataset.
    sources: Range<usize>,
    /// The same, from the oldest to the newest, and the place of each in that order.
    pub order: Vec<usize>,
    ranks: Vec<u32>,
    /// The devices that `FILE@DEVICE` names.
    chosen: Option<BTreeSet<String>>,
}

impl Side {
    /// Of the sources from `first` on.
    pub(super) fn of(label: &str, dataset: &Dataset, first: usize) -> Self {
        let (sources, all) = (first..dataset.sources.len(), &dataset.sources);
        let is_dated = all[first..].iter().all(|source| source.started.is_some());
        let mut order: Vec<usize> = sources.clone().collect();
        order.sort_by_cached_key(|&at| {
            (all[at].started.filter(|_| is_dated), natural(&all[at].path))
        });
        let mut ranks = vec![0; order.len()];
        (0..).zip(&order).for_each(|(rank, at)| ranks[at - first] = rank);
        Self { label: plain(label), sources, order, ranks, chosen: None }
    }

    /// A folder's file that is `other`'s is left out.
    pub(super) fn read(
        input: Input<'_>,
        other: Option<Input<'_>>,
        dataset: &mut Dataset,
        hints: &Hints,
    ) -> Result<Self, Problem> {
        let first = dataset.sources.len();
        let mut collector = Collector::new(dataset, hints);
        let named = match input {
            Input::Path(named) => named,
            Input::Text { name, text } => {
                import::read_text(name.as_ref(), text, &mut collector)?;
                return Ok(Self::of(name, dataset, first));
            }
        };
        let (path, list) = split(named);
        if path.is_dir() {
            read_folder(&path, other, &mut collector)?;
        } else {
            import::read_file(&path, &mut collector)?;
        }
        let side = Self::of(&named.to_string_lossy(), dataset, first);
        let Some(list) = list else { return Ok(side) };
        let profiles = side.sources(dataset).iter().filter_map(|it| it.profile.as_deref());
        let mut ids = side.device_ids(dataset);
        ids.extend(profiles.flat_map(|it| &it.devices).map(|device| &*device.id));
        let chosen = devices::select(&list, &ids, &side.devices(dataset))
            .map_err(|[cause, remedy]| unreadable(&path, &cause, &remedy))?;
        Ok(Self { chosen: Some(chosen.into_iter().map(str::to_owned).collect()), ..side })
    }

    pub(super) fn sources<'a>(&self, dataset: &'a Dataset) -> &'a [Source] {
        &dataset.sources[self.sources.clone()]
    }

    /// Of its sources in the dataset.
    pub(super) fn positions(&self) -> Range<usize> {
        self.sources.clone()
    }

    /// Its figures are of the chosen devices together, and name none.
    pub(super) fn merge_devices(&mut self) {
        self.chosen = None;
    }

    pub(super) fn rank(&self, source: usize) -> u32 {
        self.ranks[source - self.sources.start]
    }

    /// Their positions.
    pub(super) fn figures(&self, dataset: &Dataset) -> impl Iterator<Item = u32> {
        let all = self.sources(dataset).iter().flat_map(|source| source.figures.clone());
        all.filter(|&at| self.chosen.is_none() || self.includes(dataset.text(device(dataset, at))))
    }

    pub(super) fn device_ids<'a>(&self, dataset: &'a Dataset) -> BTreeSet<&'a str> {
        let mut ids = BTreeSet::new();
        ids.extend(self.figures(dataset).filter_map(|at| dataset.filled(device(dataset, at))));
        ids
    }

    pub(super) fn includes(&self, device: &str) -> bool {
        self.chosen.as_ref().is_none_or(|chosen| chosen.contains(device))
    }

    pub(super) fn is_chosen(&self) -> bool {
        self.chosen.is_some()
    }

    pub(super) fn newest<'a>(&self, dataset: &'a Dataset) -> Option<&'a Source> {
        self.order.last().map(|&at| &dataset.sources[at])
    }

    /// The newest of our own runs.
    pub(super) fn latest_run<'a>(
        &self,
        dataset: &'a Dataset,
    ) -> Option<(&'a Source, &'a SavedRun)> {
        let runs = self.sources(dataset).iter().filter_map(|it| Some((it, it.run.as_deref()?)));
        runs.max_by_key(|(_, run)| run.started)
    }

    /// In the order of their ids.
    pub(super) fn devices<'a>(&self, dataset: &'a Dataset) -> Vec<&'a Device> {
        let all = self.latest_run(dataset).map(|(_, run)| run.devices()).unwrap_or_default();
        all.into_iter().filter(|device| self.includes(&device.id)).collect()
    }
}

pub(super) fn device(dataset: &Dataset, figure: u32) -> Symbol {
    dataset.device(dataset.figure(figure).case)
}

/// A key by which `run9` comes before `run10`: each number is preceded by its length.
fn natural(path: &Path) -> Vec<u8> {
    let name = path.file_name().unwrap_or_default().as_encoded_bytes();
    let mut key = Vec::new();
    for part in name.chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()) {
        if part[0].is_ascii_digit() {
            let digits = &part[part.iter().take_while(|&&digit| digit == b'0').count()..];
            key.extend([b'0', digits.len() as u8].iter().chain(digits));
        } else {
            key.extend(part);
        }
    }
    key
}

/// The path and the device of `FILE@DEVICE`, unless a file has that whole name.
fn split(named: &Path) -> (PathBuf, Option<String>) {
    let bytes = named.as_os_str().as_encoded_bytes();
    let at = bytes.iter().rposition(|&byte| byte == b'@').filter(|_| !named.exists());
    let parts = at.map(|at| (path_from_bytes(&bytes[..at]), &bytes[at + 1..]));
    parts.filter(|(path, _)| path.exists()).map_or((named.to_owned(), None), |(path, device)| {
        (path, Some(String::from_utf8_lossy(device).into_owned()))
    })
}

fn read_folder(
    folder: &Path,
    other: Option<Input<'_>>,
    into: &mut Collector<'_>,
) -> Result<(), Problem> {
    let mut files = files_in(folder, &EXTENSIONS).map_err(located(folder))?;
    if files.is_empty() {
        files = files_in(folder, &["gz"]).map_err(located(folder))?;
    }
    if files.is_empty() {
        let benchmarks = criterion::benchmarks_in(folder).map_err(located(folder))?;
        if benchmarks.is_empty() {
            let cause = "the folder has no .json, .csv, .tsv or .txt file";
            return Err(unreadable(folder, cause, "Save a run there first."));
        }
        let files = benchmarks.iter().flat_map(|it| criterion::FILES.map(|name| it.join(name)));
        check_size(folder, &files.collect::<Vec<_>>())?;
        return import::read_criterion(folder, &benchmarks, into);
    }
    check_size(folder, &files)?;
    // The newest run is often saved among the earlier ones, and must not vouch for itself.
    if let Some(Input::Path(other)) = other {
        let other = split(other).0;
        files.retain(|file| !is_same(file, &other));
    }
    files.iter().try_for_each(|file| import::read_file(file, into))
}

fn check_size(folder: &Path, files: &[PathBuf]) -> Result<(), Problem> {
    let sizes = files.iter().filter_map(|file| file.metadata().logged()).map(|it| it.len());
    if files.len() <= MOST_FILES && sizes.fold(0, u64::saturating_add) <= LARGEST_FOLDER {
        return Ok(());
    }
    let mebibytes = LARGEST_FOLDER >> 20;
    let cause = format!("its files exceed the limit of {mebibytes} MiB, or of {MOST_FILES} files");
    Err(unreadable(folder, &cause, "Remove the oldest."))
}
