//! Reads the kernel's files. Any of them may be missing, huge or not text.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use accelkit_model::recording::{Bytes, FileAccess, FileAnswer};
use accelkit_model::{Cause, Reading, printable};

use crate::recording::{self, Entry};
use crate::system::kernel_files::{self, EIO};
pub use crate::system::kernel_files::{cause_of, is_withheld};

const LARGEST_FILE: u64 = 1 << 20;

/// A place at or below the root from which `/sys`, `/proc` and `/dev` are read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sysroot(PathBuf);

impl Sysroot {
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self(path.into())
    }

    /// `ACCELKIT_SYSROOT`, or else `/`.
    pub fn from_environment() -> Self {
        let path = std::env::var_os("ACCELKIT_SYSROOT").filter(|path| !path.is_empty());
        Self::new(path.unwrap_or_else(|| "/".into()))
    }

    /// Whether it is the running kernel's.
    pub fn is_own(&self) -> bool {
        self.0 == Path::new("/")
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// The place below this one. A leading slash makes no difference.
    pub fn at(&self, path: impl AsRef<str>) -> Self {
        Self(self.0.join(path.as_ref().trim_start_matches('/')))
    }

    pub fn exists(&self) -> bool {
        let exists = kernel_files::locate(&self.0).is_ok_and(Path::exists);
        self.note(|| FileAnswer::Exists(exists));
        exists
    }

    fn note(&self, answer: impl FnOnce() -> FileAnswer) {
        let path = || self.0.to_string_lossy().into_owned();
        recording::note(|| Entry::File(FileAccess { path: path(), answer: answer() }));
    }

    fn access<T>(
        &self,
        work: impl FnOnce(&Path) -> io::Result<T>,
        answer: impl FnOnce(&T) -> FileAnswer,
    ) -> io::Result<T> {
        self.note(|| FileAnswer::Hung);
        kernel_files::locate(&self.0)
            .and_then(work)
            .inspect(|found| self.note(|| answer(found)))
            .inspect_err(|error| {
                tracing::trace!("{} is not read: {error}", self.0.display());
                self.note(|| FileAnswer::Errno(error.raw_os_error().unwrap_or(EIO)));
            })
    }

    pub fn bytes(&self) -> io::Result<Vec<u8>> {
        self.first_bytes(LARGEST_FILE)
    }

    fn first_bytes(&self, most: u64) -> io::Result<Vec<u8>> {
        let read = |path: &Path| {
            let mut bytes = Vec::with_capacity(4096);
            File::open(path)?.take(most).read_to_end(&mut bytes).map(|_| bytes)
        };
        self.access(read, |bytes| FileAnswer::Contents(Bytes(bytes.clone())))
    }

    /// The whole file, or nothing if it cannot be read.
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes().unwrap_or_default()).replace('\0', "")
    }

    /// The text of the first so many bytes, or nothing if they cannot be read.
    pub fn beginning(&self, bytes: u64) -> String {
        String::from_utf8_lossy(&self.first_bytes(bytes).unwrap_or_default()).into_owned()
    }

    /// The file as one printable line, unless it is missing or empty.
    pub fn line(&self) -> Option<String> {
        Some(printable(&self.bytes().ok()?)).filter(|line| !line.is_empty())
    }

    pub fn parse<T: FromStr>(&self) -> Option<T> {
        self.line()?.parse().ok()
    }

    /// The file as a reading. Sensors that are absent may exist as files that are empty.
    pub fn reading<T: FromStr>(&self) -> Reading<T> {
        let line = printable(&self.bytes().map_err(cause_of)?);
        line.parse().ok().filter(|_| !line.is_empty()).ok_or(match line.as_str() {
            "" => Cause::Unsupported,
            _ => Cause::Error,
        })
    }

    /// A number in small units, such as microwatts, divided by `per_unit`.
    pub fn scaled(&self, per_unit: f64) -> Reading<f64> {
        self.reading::<i64>().map(|count| count as f64 / per_unit)
    }

    /// Where a link points.
    pub fn link(&self) -> io::Result<String> {
        let target = kernel_files::locate(&self.0)?.read_link()?.to_string_lossy().into_owned();
        self.note(|| FileAnswer::Link(target.clone()));
        Ok(target)
    }

    /// The entries of a folder that are named `prefix` and a number, in the order of the numbers.
    pub fn numbered(&self, prefix: &str) -> Vec<(u32, Self)> {
        let names = self.entries().unwrap_or_default().into_iter();
        let numbered =
            |name: String| Some((name.strip_prefix(prefix)?.parse().ok()?, self.at(name)));
        let mut found: Vec<(u32, Self)> = names.filter_map(numbered).collect();
        found.sort_by_key(|entry| entry.0);
        found
    }

    /// Opens a device node as a runtime would, since a container may show one that it denies.
    pub fn try_node(&self, node: &str) -> io::Result<()> {
        // A captured machine may have come without any.
        if !self.at("dev").exists() {
            return Ok(());
        }
        self.at("dev").at(node).access(kernel_files::open_node, |_| FileAnswer::Opened).map(drop)
    }

    /// Whether a device node could be opened, as far as modes and cgroups go. It wakes no driver.
    pub fn is_permitted(&self) -> bool {
        self.access(kernel_files::check_node, |()| FileAnswer::Opened).is_ok()
    }

    /// A number such as `0x10de`.
    pub fn hex(&self) -> Option<u64> {
        u64::from_str_radix(self.line()?.trim_start_matches("0x"), 16).ok()
    }

    /// The names in a folder, in no order.
    pub fn entries(&self) -> io::Result<Vec<String>> {
        let list = |path: &Path| {
            let names = std::fs::read_dir(path)?.flatten().map(|entry| entry.file_name());
            Ok(names.filter_map(|name| name.into_string().ok()).collect())
        };
        self.access(list, |names: &Vec<String>| FileAnswer::Names(names.clone()))
    }

    /// The same, sorted, or none if the folder cannot be read.
    pub fn names(&self) -> Vec<String> {
        let mut names = self.entries().unwrap_or_default();
        names.sort();
        names
    }
}

/// The value on the first line of `text` that reads `key value`, `key: value` or `key=value`.
pub fn field<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    text.lines().find_map(|line| {
        let rest = line.strip_prefix(key)?;
        let value = rest.trim_start_matches([' ', '\t', ':', '=']);
        (value.len() < rest.len()).then(|| value.trim_end())
    })
}

/// The number with which the value of a [`field`] begins.
pub fn number_field(text: &str, key: &str) -> Option<u64> {
    field(text, key)?.split_whitespace().next()?.parse().ok()
}
