//! Where each stream of each rank goes: the console, torchrun's folders of logs, or both.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::mpsc::Sender;
use std::sync::{Mutex, PoisonError};
use std::thread::JoinHandle;

use accelkit_model::{Code, Problem, io_cause};
use accelkit_os::{files, node_name};

use super::relay::relay;

const NO_FOLDER: &str = "/dev/null";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stream {
    Out = 1,
    Err = 2,
}

impl Stream {
    fn file_name(self) -> &'static str {
        match self {
            Self::Out => "stdout.log",
            Self::Err => "stderr.log",
        }
    }
}

/// Streams by local rank, as torchrun writes them: `3`, or `0:1,1:2`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StreamChoice {
    of_all: u8,
    of_some: BTreeMap<usize, u8>,
}

impl StreamChoice {
    fn has(&self, local_rank: usize, stream: Stream) -> bool {
        self.of_some.get(&local_rank).unwrap_or(&self.of_all) & stream as u8 != 0
    }

    fn is_empty(&self) -> bool {
        self.of_all == 0 && self.of_some.values().all(|streams| *streams == 0)
    }
}

impl FromStr for StreamChoice {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let streams = |text: &str| text.trim().parse().ok().filter(|it| *it <= 3);
        let pair = |text: &str| {
            let (rank, chosen) = text.split_once(':')?;
            rank.trim().parse().ok().zip(streams(chosen))
        };
        let by_rank = || text.split(',').map(pair).collect::<Option<_>>();
        (streams(text).map(|of_all| Self { of_all, ..Self::default() }))
            .or_else(|| by_rank().map(|of_some| Self { of_all: 0, of_some }))
            .ok_or("write 0 for neither, 1 for stdout, 2 for stderr or 3 for both, or pairs such as 0:1,1:3")
    }
}

#[derive(Clone, Debug, Default)]
pub struct LogRequest {
    pub folder: Option<PathBuf>,
    /// To a file alone.
    pub redirects: StreamChoice,
    /// To a file and the console.
    pub tee: StreamChoice,
    /// The local ranks that the console shows. Empty for all.
    pub shown_ranks: Vec<usize>,
    pub prefix_template: Option<String>,
    /// The console's lines that have any of these are copied to a file.
    pub stdout_filters: Vec<String>,
    pub stderr_filters: Vec<String>,
}

impl LogRequest {
    /// The highest local rank that it names.
    pub fn last_rank(&self) -> Option<usize> {
        let chosen = self.redirects.of_some.keys().chain(self.tee.of_some.keys());
        chosen.chain(&self.shown_ranks).copied().max()
    }

    fn filters(&self, stream: Stream) -> &[String] {
        match stream {
            Stream::Out => &self.stdout_filters,
            Stream::Err => &self.stderr_filters,
        }
    }

    /// Makes a new folder for this run, unless nothing is to be saved.
    pub(super) fn create_folder(&self, run_id: &str) -> Result<Option<PathBuf>, Problem> {
        let has_filters = !(self.stdout_filters.is_empty() && self.stderr_filters.is_empty());
        let needs_one = has_filters || !(self.redirects.is_empty() && self.tee.is_empty());
        let temporary = std::env::temp_dir();
        let root = match &self.folder {
            Some(folder) if folder == Path::new(NO_FOLDER) => return Ok(None),
            Some(folder) => std::path::absolute(folder)
                .and_then(|whole| fs::create_dir_all(&whole).map(|()| whole))
                .map_err(|error| unwritable(folder, &error))?,
            None if needs_one => new_folder(&temporary, "torchelastic")?,
            None => return Ok(None),
        };
        new_folder(&root, &run_id.replace('/', "_")).map(Some)
    }
}

fn new_folder(parent: &Path, prefix: &str) -> Result<PathBuf, Problem> {
    loop {
        let path = parent.join(format!("{prefix}_{:08x}", RandomState::new().hash_one(()) as u32));
        match files::create_private_folder(&path) {
            Ok(()) => return Ok(path),
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            Err(error) => return Err(unwritable(parent, &error)),
        }
    }
}

fn unwritable(path: &Path, error: &io::Error) -> Problem {
    Problem::new(
        Code::UnwritableOutput,
        format!("logs cannot be written to {}: {}", path.display(), io_cause(error)),
        "Pass a --log-dir that you may write to, and that has room.",
    )
}

/// What the threads that relay output tell the supervisor.
#[derive(Debug)]
pub(super) enum WriteError {
    Console(ErrorKind),
    /// That log ends there, but the job goes on.
    Log(Problem),
}

/// One rank's output in one attempt.
#[derive(Debug)]
pub(super) struct RankLogs<'a> {
    pub request: &'a LogRequest,
    pub attempt_folder: Option<&'a Path>,
    pub role: &'a str,
    pub local_rank: usize,
    pub rank: u64,
}

impl RankLogs<'_> {
    pub fn folder(&self) -> Option<PathBuf> {
        self.attempt_folder.map(|folder| folder.join(self.local_rank.to_string()))
    }

    fn is_teed(&self, stream: Stream) -> bool {
        self.request.tee.has(self.local_rank, stream)
    }

    fn is_redirected(&self, stream: Stream) -> bool {
        self.request.redirects.has(self.local_rank, stream)
    }

    fn file(&self, stream: Stream) -> Option<PathBuf> {
        let is_saved = self.is_teed(stream) || self.is_redirected(stream);
        self.folder().filter(|_| is_saved).map(|folder| folder.join(stream.file_name()))
    }

    /// `None` if the console does not show it.
    fn prefix(&self, stream: Stream) -> Option<String> {
        let (Self { role, local_rank, rank, .. }, shown) = (self, &self.request.shown_ranks);
        let is_shown = (shown.is_empty() || shown.contains(local_rank))
            && (self.is_teed(stream) || !self.is_redirected(stream));
        let values = [
            ("role_name", role.to_string()),
            ("local_rank", local_rank.to_string()),
            ("rank", rank.to_string()),
            ("hostname", node_name()),
        ];
        let fill = |text: String, (name, value): &(&str, String)| {
            text.replace(&format!("${{{name}}}"), value).replace(&format!("${name}"), value)
        };
        is_shown.then(|| match &self.request.prefix_template {
            Some(template) => values.iter().fold(template.clone(), fill),
            None if self.is_teed(stream) => format!("[{role}{local_rank}]:"),
            None => format!("[{rank}] "),
        })
    }

    /// Where to look once it has failed.
    pub fn remedy(&self) -> String {
        match (self.file(Stream::Err), self.prefix(Stream::Err)) {
            (Some(file), _) => format!("See {}.", file.display()),
            (None, Some(prefix)) => format!("Its output is marked {}.", prefix.trim_end()),
            (None, None) => "Its errors were dropped: pass --tee 2 and a --log-dir.".to_owned(),
        }
    }

    pub fn open(&self, stream: Stream, errors: &Sender<WriteError>) -> Result<Sink, Problem> {
        if let Some(folder) = self.folder() {
            fs::create_dir_all(&folder).map_err(|error| unwritable(&folder, &error))?;
        }
        let (prefix, filters) = (self.prefix(stream), self.request.filters(stream).to_vec());
        let filtered = (self.attempt_folder.filter(|_| !filters.is_empty()))
            .map(|folder| folder.join(format!("filtered_{}", stream.file_name())));
        let open = |path: Option<PathBuf>| path.map(|it| LogFile::open(it, errors)).transpose();
        let (log, filtered) = (open(self.file(stream))?, open(filtered)?);
        Ok(Sink { stream, prefix, log, filtered, filters, errors: errors.clone() })
    }
}

#[derive(Debug)]
struct LogFile {
    path: PathBuf,
    file: Option<File>,
    errors: Sender<WriteError>,
}

impl LogFile {
    /// Ranks share the filtered logs, and a change of nodes starts an attempt again under its number.
    fn open(path: PathBuf, errors: &Sender<WriteError>) -> Result<Self, Problem> {
        let file = File::options().append(true).create(true).open(&path);
        let file = Some(file.map_err(|error| unwritable(&path, &error))?);
        Ok(Self { path, file, errors: errors.clone() })
    }

    fn write(&mut self, bytes: &[u8]) {
        if let Some(Err(error)) = self.file.as_mut().map(|file| file.write_all(bytes)) {
            self.file = None;
            // Nobody listens once the supervisor is leaving.
            _ = self.errors.send(WriteError::Log(unwritable(&self.path, &error)));
        }
    }
}

/// Saves what is read through it, byte for byte.
struct Tee<R>(R, Option<LogFile>);

impl<R: Read> Read for Tee<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.0.read(buffer)?;
        self.1.iter_mut().for_each(|log| log.write(&buffer[..length]));
        Ok(length)
    }
}

/// The destinations of one stream.
#[derive(Debug)]
pub(super) struct Sink {
    stream: Stream,
    prefix: Option<String>,
    log: Option<LogFile>,
    filtered: Option<LogFile>,
    filters: Vec<String>,
    errors: Sender<WriteError>,
}

impl Sink {
    /// The thread ends with `from`. It reads on after a failed write, so that the rank is not blamed
    /// for a death by SIGPIPE.
    pub fn start(mut self, from: impl Read + Send + 'static) -> io::Result<JoinHandle<()>> {
        std::thread::Builder::new().spawn(move || {
            let (from, prefix) = (Tee(from, self.log.take()), self.prefix.clone());
            let write = |lines: &[u8]| {
                prefix.iter().for_each(|prefix| self.show(lines, prefix.len()));
                Ok(())
            };
            _ = relay(from, prefix.as_deref().unwrap_or(""), write);
        })
    }

    fn show(&mut self, lines: &[u8], prefix_length: usize) {
        /// Both streams may be one pipe, in which long writes would mix.
        static TURN: Mutex<()> = Mutex::new(());
        if let Some(filtered) = &mut self.filtered {
            let matches = |line: &&[u8]| {
                let text = String::from_utf8_lossy(line.get(prefix_length..).unwrap_or_default());
                self.filters.iter().any(|filter| text.contains(filter))
            };
            let each = lines.split_inclusive(|byte| b"\r\n".contains(byte));
            each.filter(matches).for_each(|line| filtered.write(line));
        }
        let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        let mut console: Box<dyn Write> = match self.stream {
            Stream::Out => Box::new(io::stdout().lock()),
            Stream::Err => Box::new(io::stderr().lock()),
        };
        if let Err(error) = console.write_all(lines).and_then(|()| console.flush()) {
            _ = self.errors.send(WriteError::Console(error.kind()));
        }
    }
}
