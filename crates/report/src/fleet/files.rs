//! Reads many result files and logs at once, and keeps of each only what is judged.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use accelkit_model::{Code, Logged, Problem, plain};
use serde::Deserialize;

use super::logs::{self, Entry};
use super::summary::{StoredRun, Summary, Words, summarize};
use crate::import::file::{LARGEST_FILE, ReadError, bad_json, decoded_text, files_in, refused};
use crate::stored::unreadable;

/// Each holds one whole file at a time.
const MAX_THREADS: usize = 8;

#[derive(Debug)]
pub(super) struct Report {
    pub path: PathBuf,
    /// What a log says of whose it is.
    pub pod: Option<String>,
    pub host: Option<String>,
    /// The cause, if the file holds no run.
    pub run: Result<Arc<Summary>, String>,
}

impl Report {
    /// The name that is likely to hold its host's: its Job's, or else its file's.
    pub(super) fn stem(&self) -> String {
        match &self.pod {
            Some(pod) => pod.rsplit_once('-').map_or(&**pod, |(job, _)| job).to_owned(),
            None => plain(&self.path.file_stem().unwrap_or_default().to_string_lossy()),
        }
    }

    pub(super) fn place(&self) -> String {
        match &self.pod {
            Some(pod) => format!("pod {pod}"),
            None if is_standard_input(&self.path) => "standard input".to_owned(),
            None => plain(&self.path.to_string_lossy()),
        }
    }
}

/// Adds the files of a folder and of those below it. Hidden ones are left out, and links to folders,
/// which may form a circle.
fn find(folder: &Path, files: &mut Vec<PathBuf>) -> Result<(), Problem> {
    let problem = |(cause, remedy): ReadError| unreadable(folder, &cause, remedy);
    files.extend(files_in(folder, &["json"]).map_err(problem)?);
    for entry in folder.read_dir().map_err(refused).map_err(problem)? {
        let entry = entry.map_err(refused).map_err(problem)?;
        let name = entry.file_name();
        let is_skipped = name.as_encoded_bytes().starts_with(b".") || name == "lost+found";
        if !is_skipped && entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            find(&entry.path(), files)?;
        }
    }
    Ok(())
}

/// Returns what could not be read and is no one host's, too.
pub(super) fn read_all(paths: &[PathBuf]) -> Result<(Vec<Report>, Vec<Problem>), Problem> {
    let mut files = Vec::new();
    for path in paths {
        match path.metadata().map_err(refused) {
            _ if is_standard_input(path) => files.push(path.clone()),
            Ok(it) if it.is_dir() => find(path, &mut files)?,
            Ok(_) => files.push(path.clone()),
            Err((cause, remedy)) => return Err(unreadable(path, &cause, remedy)),
        }
    }
    files.sort();
    files.dedup();
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
    let queue = Mutex::new(files.into_iter());
    let next = || queue.lock().unwrap_or_else(PoisonError::into_inner).next();
    let drain = || {
        let mut words = Words::default();
        std::iter::from_fn(next).flat_map(|path| read(&path, &mut words)).collect::<Vec<_>>()
    };
    let mut reports: Vec<Report> = std::thread::scope(|scope| {
        let spawn = |_| std::thread::Builder::new().spawn_scoped(scope, drain).logged();
        let helpers: Vec<_> = (1..threads).filter_map(spawn).collect();
        let joined = helpers.into_iter().flat_map(|it| it.join().expect("reading does not panic"));
        drain().into_iter().chain(joined).collect()
    });
    reports.sort_by(|a, b| a.path.cmp(&b.path));
    let problems = take_anonymous(&mut reports);
    Ok((reports, problems))
}

/// A file holds one run, and a log any number.
fn read(path: &Path, words: &mut Words) -> Vec<Report> {
    let of_file = |run| Report { path: path.to_owned(), pod: None, host: None, run };
    let (start, rest) = match open(path) {
        Ok(opened) => opened,
        Err(error) => return vec![of_file(Err(refused(error).0))],
    };
    if start.len() as u64 > LARGEST_FILE {
        let log = BufReader::new(start.as_slice().chain(rest));
        let reports = if start.contains(&0) { Vec::new() } else { read_log(path, log, words) };
        let cause =
            format!("it is larger than {} MiB, and is no log of results", LARGEST_FILE >> 20);
        return if reports.is_empty() { vec![of_file(Err(cause))] } else { reports };
    }
    let text = match decoded_text(start) {
        Ok(text) => text,
        Err((cause, _)) => return vec![of_file(Err(cause))],
    };
    let cause = match parse(&text, words) {
        Some(Err(cause)) => cause,
        whole => return whole.map(of_file).into_iter().collect(),
    };
    let mut reports = read_log(path, text.as_bytes(), words);
    match &mut reports[..] {
        [] => reports.push(of_file(Err(cause))),
        // This is no log, and the parser's account has the line.
        [Report { run: Err(own), .. }] if text.starts_with('{') => *own = cause,
        _ => {}
    }
    reports
}

/// As much as a result file may have and one byte more, and what gives the rest.
fn open(path: &Path) -> io::Result<(Vec<u8>, Box<dyn Read>)> {
    let (length, mut input): (_, Box<dyn Read>) = if is_standard_input(path) {
        (0, Box::new(io::stdin()))
    } else {
        let file = File::open(path)?;
        (file.metadata()?.len(), Box::new(file))
    };
    let mut start = Vec::with_capacity(length.min(LARGEST_FILE) as usize + 1);
    input.by_ref().take(LARGEST_FILE + 1).read_to_end(&mut start)?;
    Ok((start, input))
}

fn read_log(path: &Path, log: impl BufRead, words: &mut Words) -> Vec<Report> {
    let mut reports = Vec::new();
    let mut add = |Entry { pod, host, text }| {
        let run = text.map_or_else(|cause| Some(Err(plain(&cause))), |json| parse(&json, words));
        reports.extend(run.map(|run| Report { path: path.to_owned(), pod, host, run }));
    };
    if let Err(error) = logs::read(log, &mut add) {
        add(Entry { pod: None, host: None, text: Err(refused(error).0) });
    }
    reports
}

/// `None` for a report of ours that was saved among the results.
fn parse(text: &str, words: &mut Words) -> Option<Result<Arc<Summary>, String>> {
    #[derive(Deserialize)]
    struct Head {
        schema: String,
    }
    let parsed = serde_json::from_str::<StoredRun>(text).map_err(|it| bad_json(&it));
    let checked = parsed.and_then(|run| run.check().map(|()| Arc::new(summarize(&run, words))));
    let is_report = |it: Head| {
        ["accelkit.fleet/", "accelkit.comparison/"].iter().any(|kind| it.schema.starts_with(kind))
    };
    if checked.is_err() && serde_json::from_str(text).is_ok_and(is_report) {
        return None;
    }
    Some(checked.map_err(|(cause, _)| plain(&cause)))
}

fn is_standard_input(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// Takes out what is missing from a log of many hosts and names none of them. No host is accused of that.
fn take_anonymous(reports: &mut Vec<Report>) -> Vec<Problem> {
    let mut problems = Vec::new();
    let mut counts = HashMap::<PathBuf, usize>::new();
    reports.iter().for_each(|it| *counts.entry(it.path.clone()).or_default() += 1);
    reports.retain(|report| {
        let Report { run: Err(cause), pod: None, host: None, path } = report else { return true };
        if counts[path] == 1 && !is_standard_input(path) {
            return true;
        }
        let remedy = "Give `kubectl logs` --prefix and --tail=-1, once every Job has ended.";
        let problem =
            Problem::new(Code::UnreadableInput, format!("{}: {cause}", report.place()), remedy);
        problems.extend(Some(problem).filter(|new| !problems.contains(new)));
        false
    });
    problems
}
