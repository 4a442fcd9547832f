//! What a burn is doing, kept on disk for the time after a power cut.
//!
//! Each run has a file of its own in its host's folder, and holds a lock on it. The first line is the
//! boot id, and each of the others a time and a step. A file that nobody has locked is a dead run's.

use std::fs::{File, TryLockError};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use accelkit_device::Sysroot;
use accelkit_model::{Code, Logged, Problem, io_cause, plain, shortened};
use accelkit_os::files;
use accelkit_os::system_log;
use jiff::Timestamp;

const ENDING: &str = "journal";
const LARGEST: u64 = 16 << 20;
/// A node that dies again and again shows that with its latest deaths.
const MAX_DEATHS: usize = 3;

/// Dropping it is a clean end, which removes its file.
#[derive(Debug, Default)]
pub struct Journal {
    /// `None` if none is kept.
    file: Option<(PathBuf, File)>,
    step: String,
    /// Oldest first.
    deaths: Vec<(PathBuf, Problem)>,
    deaths_are_told: bool,
    unkept: Option<Problem>,
}

/// Hosts may share a home, so each has its own.
fn folder() -> io::Result<PathBuf> {
    let state = files::state_folder().ok_or_else(|| io::Error::other("there is no home folder"))?;
    Ok(state.join("accelkit").join("journals").join(accelkit_os::node_name().replace('/', "_")))
}

fn boot_id(root: &Sysroot) -> String {
    root.at("proc/sys/kernel/random/boot_id").line().unwrap_or_default()
}

impl Journal {
    /// Looks for dead runs. With `is_kept`, it also starts this run's file.
    pub fn begin(root: &Sysroot, is_kept: bool) -> Self {
        let mut journal = Self::default();
        journal.deaths = dead_runs(root);
        if is_kept {
            journal.file = folder()
                .and_then(|it| create(&it, root))
                .inspect_err(|error| {
                    let message = format!("no journal is kept of this run: {}", io_cause(error));
                    let remedy = "Set XDG_STATE_HOME to a folder that you may write to.";
                    journal.unkept = Some(Problem::new(Code::UnwritableOutput, message, remedy));
                })
                .ok();
            journal.step("starting the runtimes");
        }
        journal
    }

    /// Returns once `what` is on the disk. It costs nothing if it is the step in hand.
    pub fn step(&mut self, what: &str) {
        let Some((_, file)) = self.file.as_mut().filter(|_| self.step != what) else { return };
        what.clone_into(&mut self.step);
        let line = format!("{:.0} {}\n", Timestamp::now(), plain(what));
        if let Err(error) = file.write_all(line.as_bytes()).and_then(|()| file.sync_data()) {
            tracing::warn!("the journal lacks the step {what:?}: {error}");
        }
    }

    /// What this run's result must say. If that is saved, nobody is told of these deaths again.
    pub fn notes(&mut self) -> Vec<Problem> {
        self.deaths_are_told = true;
        latest(&self.deaths).chain(self.unkept.clone()).collect()
    }

    /// The runs on this host that died, and that no saved result has told of yet.
    pub fn deaths(root: &Sysroot) -> Vec<Problem> {
        latest(&dead_runs(root)).collect()
    }
}

impl Drop for Journal {
    fn drop(&mut self) {
        let Some((own, _)) = self.file.as_ref().filter(|_| !std::thread::panicking()) else {
            return;
        };
        let told = self.deaths.iter().filter(|_| self.deaths_are_told).map(|(path, _)| path);
        told.chain([own]).for_each(|path| _ = std::fs::remove_file(path).logged());
        // Or a power cut some seconds later would bring the file back.
        sync_folder(files::folder_of(own)).logged();
    }
}

fn latest(deaths: &[(PathBuf, Problem)]) -> impl Iterator<Item = Problem> {
    deaths.iter().rev().take(MAX_DEATHS).map(|(_, problem)| problem.clone())
}

fn sync_folder(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()
}

fn create(folder: &Path, root: &Sysroot) -> io::Result<(PathBuf, File)> {
    std::fs::create_dir_all(folder)?;
    let time = Timestamp::now().strftime("%Y%m%dT%H%M%S%.9fZ");
    let path = folder.join(format!("{time}-{}.{ENDING}", std::process::id()));
    let mut file = File::options().append(true).create_new(true).open(&path)?;
    // Some file systems have no locks. Readers then learn that too.
    file.lock().logged();
    writeln!(file, "{}", boot_id(root))
        .inspect_err(|_| _ = std::fs::remove_file(&path).logged())?;
    sync_folder(folder).logged();
    Ok((path, file))
}

fn dead_runs(root: &Sysroot) -> Vec<(PathBuf, Problem)> {
    let entries = folder().and_then(std::fs::read_dir).logged().into_iter().flatten().flatten();
    let mut paths: Vec<PathBuf> = entries.map(|entry| entry.path()).collect();
    paths.retain(|path| path.extension().is_some_and(|it| it == ENDING) && path.is_file());
    paths.sort();
    let boot = boot_id(root);
    let dead = |path: PathBuf| death(&path, &boot).logged()?.map(|problem| (path, problem));
    paths.into_iter().filter_map(dead).collect()
}

/// `None` for a run that is alive, or may be.
fn death(path: &Path, boot: &str) -> io::Result<Option<Problem>> {
    let (file, mut bytes) = (File::open(path)?, Vec::new());
    let is_unlocked = match file.try_lock_shared() {
        Err(TryLockError::WouldBlock) => return Ok(None),
        other => other.logged().is_some(),
    };
    (&file).take(LARGEST).read_to_end(&mut bytes)?;
    let text = String::from_utf8_lossy(&bytes);
    // A power cut may leave the last line unfinished.
    let mut lines = text.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n'));
    let (Some(then), Some(last)) = (lines.next(), lines.next_back()) else { return Ok(None) };
    let restarted = (!then.is_empty() && !boot.is_empty()).then(|| then != boot);
    // A run that has just ended removed its file before it gave up the lock.
    if !(is_unlocked || restarted == Some(true)) || !path.exists() {
        return Ok(None);
    }
    let last = shortened(&plain(last), 300);
    let (time, step) = last.split_once(' ').unwrap_or(("an unknown time", &last));
    let (fate, advice) = match restarted {
        Some(true) => (
            "; the machine has restarted since",
            "Look for a power cut in the BMC's event log, and for a panic in `journalctl -k -b -1`.",
        ),
        Some(false) => (
            "; the machine has not restarted since",
            concat!("It was killed or crashed: see ", system_log!(), " and the scheduler's log."),
        ),
        None => {
            ("", concat!("See ", system_log!(), ", the scheduler's log and the BMC's event log."))
        }
    };
    Ok(Some(Problem::new(
        Code::RunDied,
        format!("an earlier burn died in the step \"{step}\", which began at {time}{fate}"),
        format!("{advice} The next burn that saves a result removes {path:?}."),
    )))
}
