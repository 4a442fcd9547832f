//! The cache of workers' Python environments, which the package fills.
//!
//! `KEY.lock` is held shared by whoever uses `KEY/`, and its time is that of the last use.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use accelkit_model::Logged;
use accelkit_os::files::{bytes_on_disk, cache_folder, has_name};
use serde::{Deserialize, Serialize};

const KEY_DIGITS: usize = 20;

/// What `KEY/ready.json` holds.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Contents {
    pub requirements: Vec<String>,
    pub python: Option<String>,
    pub torch: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct Venv {
    pub key: String,
    pub path: String,
    #[serde(flatten)]
    pub contents: Contents,
    /// False if its build failed, was cut off, or is still going on.
    pub ready: bool,
    pub in_use: bool,
    pub idle_seconds: u64,
    /// Most of it may be hard links to uv's own cache.
    pub size_bytes: u64,
    pub removed: bool,
}

pub fn cache() -> PathBuf {
    let named = |name| std::env::var_os(name).filter(|it| !it.is_empty()).map(PathBuf::from);
    let general = named("XDG_CACHE_HOME").or_else(cache_folder);
    let own =
        named("ACCELKIT_CACHE").unwrap_or_else(|| general.unwrap_or_default().join("accelkit"));
    std::path::absolute(&own).unwrap_or(own).join("venvs")
}

/// Locks a file until it is closed, and marks it as used. `None` if it must be tried again.
pub fn try_lock(path: &Path, is_shared: bool) -> io::Result<Option<File>> {
    let lock = File::options().read(true).write(true).create(true).truncate(false).open(path)?;
    match if is_shared { lock.try_lock_shared() } else { lock.try_lock() } {
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error),
        // It was cleaned away meanwhile.
        Ok(()) if !has_name(&lock)? => Ok(None),
        Ok(()) => lock.set_modified(SystemTime::now()).map(|()| Some(lock)),
    }
}

fn size(path: &Path) -> u64 {
    let Ok(about) = fs::symlink_metadata(path) else { return 0 };
    let inner = about.is_dir().then(|| fs::read_dir(path).ok()).flatten().into_iter().flatten();
    bytes_on_disk(&about) + inner.flatten().map(|entry| size(&entry.path())).sum::<u64>()
}

fn visit(root: &Path, key: &str, remove_after: Option<Duration>) -> io::Result<Venv> {
    let (folder, lock_path) = (root.join(key), root.join(format!("{key}.lock")));
    let ready = fs::read(folder.join("ready.json")).ok();
    let contents = ready.and_then(|it| serde_json::from_slice::<Contents>(&it).logged());
    let (size_bytes, lock) = (size(&folder), File::options().write(true).open(&lock_path)?);
    let in_use = lock.try_lock().is_err();
    let idle = SystemTime::now().duration_since(lock.metadata()?.modified()?).unwrap_or_default();
    // A lock with no name has been cleaned by another, and the folder may be a new user's.
    let removed = !in_use && has_name(&lock)? && remove_after.is_some_and(|it| idle >= it);
    if removed {
        // If this is cut off, what is left must not pass for a whole environment.
        fs::remove_file(folder.join("ready.json")).logged();
        fs::remove_dir_all(&folder).or_else(|it| if folder.exists() { Err(it) } else { Ok(()) })?;
        fs::remove_file(&lock_path)?;
    }
    Ok(Venv {
        key: key.to_owned(),
        path: folder.join("venv").display().to_string(),
        ready: contents.is_some(),
        contents: contents.unwrap_or_default(),
        in_use,
        idle_seconds: if in_use { 0 } else { idle.as_secs() },
        size_bytes,
        removed,
    })
}

/// The most recently used come first. Those that have been idle for `remove_after` are removed.
pub fn survey(root: &Path, remove_after: Option<Duration>) -> io::Result<Vec<Venv>> {
    let is_key = |it: &&str| it.len() == KEY_DIGITS && it.bytes().all(|it| it.is_ascii_hexdigit());
    let mut found = Vec::new();
    for entry in root.exists().then(|| fs::read_dir(root)).transpose()?.into_iter().flatten() {
        let name = entry?.file_name();
        let key = name.to_str().and_then(|it| it.strip_suffix(".lock")).filter(is_key);
        match key.map(|key| visit(root, key, remove_after)) {
            Some(Err(error)) if error.kind() == io::ErrorKind::NotFound => {}
            other => found.extend(other.transpose()?),
        }
    }
    found.sort_by(|a, b| (a.idle_seconds, &a.key).cmp(&(b.idle_seconds, &b.key)));
    Ok(found)
}
