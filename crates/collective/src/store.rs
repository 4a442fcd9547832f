//! Where ranks find each other.

use std::io::{self, Read, Write};
use std::path::PathBuf;

use crate::Error;

pub trait Store: Send + Sync {
    fn set(&self, key: &str, value: &[u8]) -> Result<(), Error>;
    /// Does not wait.
    fn get(&self, key: &str) -> Result<Option<Vec<u8>>, Error>;
    /// Adds to a counter that starts at 0, and returns the sum.
    fn add(&self, key: &str, amount: i64) -> Result<i64, Error>;
}

const HEADER: &str = "accelkit.store/1\n";
const MAX_BYTES: u64 = 64 << 20;

/// A file of lines, each a key and its newest value, which only its owner may use.
#[derive(Clone, Debug)]
pub struct FileStore(PathBuf);

impl FileStore {
    pub fn new(path: impl Into<PathBuf>) -> Result<Self, Error> {
        let path = path.into();
        let store = Self(std::path::absolute(&path).unwrap_or(path));
        store.get("").map(|_| store)
    }

    /// `change` is given the key's value, and may return a new one.
    fn update(
        &self,
        key: &str,
        change: impl FnOnce(Option<Vec<u8>>) -> Option<Vec<u8>>,
    ) -> Result<(), Error> {
        let attempt = || {
            let mut file = accelkit_os::files::lock_private(&self.0)?;
            let mut text = Vec::new();
            (&file).take(MAX_BYTES).read_to_end(&mut text)?;
            if !text.is_empty() && !text.starts_with(HEADER.as_bytes()) {
                return Err(io::Error::other("it holds something else"));
            }
            if text.len() as u64 == MAX_BYTES {
                return Err(io::Error::other("it has grown to 64 MiB"));
            }
            let start = format!("[{},", serde_json::to_string(key)?);
            let lines =
                text.rsplit(|&it| it == b'\n').filter(|it| it.starts_with(start.as_bytes()));
            // A writer that was killed may have left half a line.
            let old = lines.flat_map(serde_json::from_slice::<(String, Vec<u8>)>).next();
            let Some(new) = change(old.map(|it| it.1)) else { return Ok(()) };
            let lead = if text.is_empty() { HEADER } else { "\n" };
            file.write_all(format!("{lead}{}", serde_json::to_string(&(key, new))?).as_bytes())
        };
        attempt().map_err(|error: io::Error| {
            Error::System(format!("{} cannot be used as a store: {error}", self.0.display()))
        })
    }
}

impl Store for FileStore {
    fn set(&self, key: &str, value: &[u8]) -> Result<(), Error> {
        self.update(key, |_| Some(value.to_vec()))
    }

    fn get(&self, key: &str) -> Result<Option<Vec<u8>>, Error> {
        let mut found = None;
        self.update(key, |old| std::mem::replace(&mut found, old)).map(|()| found)
    }

    fn add(&self, key: &str, amount: i64) -> Result<i64, Error> {
        let mut sum = amount;
        self.update(key, |old| {
            let number = old.and_then(|it| String::from_utf8(it).ok()?.parse().ok());
            sum = amount.wrapping_add(number.unwrap_or(0));
            Some(sum.to_string().into_bytes())
        })?;
        Ok(sum)
    }
}
