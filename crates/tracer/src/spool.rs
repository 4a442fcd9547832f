//! Appends records to this process's file in the folder of each profile that is being recorded.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Relaxed, Release};

use crate::linux::{Mapped, PerProcess, lock, now};
use crate::record::{
    Api, CHUNK_WORDS, FOLDERS_VARIABLE, HEADER_WORDS, MAGIC, Record, State, encode_text,
};

/// A gibibyte, or about eight million kernels.
const MOST_CHUNKS: usize = 4096;

static SPOOLS: PerProcess<Mutex<Spools>> = PerProcess::new();

struct Spools {
    /// Each folder's file is made with its first record.
    all: Vec<(PathBuf, Option<io::Result<Spool>>)>,
    /// A profile that begins later is told these too.
    statuses: BTreeMap<Api, (State, String)>,
}

impl Default for Spools {
    fn default() -> Self {
        let listed = std::env::var_os(FOLDERS_VARIABLE).unwrap_or_default();
        let folders = std::env::split_paths(&listed).filter(|folder| folder.is_absolute());
        Self { all: folders.map(|folder| (folder, None)).collect(), statuses: BTreeMap::new() }
    }
}

struct Spool {
    /// It is opened again for each chunk, since programs close descriptors that they do not know.
    path: PathBuf,
    header: Mapped,
    chunk: Mapped,
    chunks: usize,
    used: usize,
    is_full: bool,
    texts: HashMap<Vec<u8>, u64>,
    encoded: Vec<u64>,
}

impl Spool {
    fn create(folder: &Path) -> io::Result<Self> {
        // Processes in different namespaces may have one pid.
        let path = folder.join(format!("{}-{}", std::process::id(), now()));
        let file = File::options().read(true).write(true).create_new(true).open(&path)?;
        let (chunk, header) =
            (Mapped::of(&file, 0, CHUNK_WORDS)?, Mapped::of(&file, 0, HEADER_WORDS)?);
        header.words()[0].store(MAGIC, Relaxed);
        let (texts, encoded) = Default::default();
        Ok(Self {
            path,
            header,
            chunk,
            chunks: 1,
            used: HEADER_WORDS,
            is_full: false,
            texts,
            encoded,
        })
    }

    fn grow(&mut self) -> io::Result<()> {
        let file = File::options().read(true).write(true).open(&self.path)?;
        self.chunk = Mapped::of(&file, self.chunks * CHUNK_WORDS, CHUNK_WORDS)?;
        (self.chunks, self.used) = (self.chunks + 1, 0);
        Ok(())
    }

    fn append(&mut self, words: &[u64]) {
        if !self.is_full && self.used + words.len() > CHUNK_WORDS {
            self.is_full = self.chunks == MOST_CHUNKS || self.grow().is_err();
        }
        if self.is_full {
            self.header.words()[1].fetch_add(1, Relaxed);
            return;
        }
        let place = self.chunk.words()[self.used..].iter().zip(words);
        place.rev().for_each(|(to, &word)| to.store(word, Release));
        self.used += words.len();
    }

    fn number(&mut self, text: &[u8]) -> u64 {
        self.texts.get(text).copied().unwrap_or_else(|| {
            let number = self.texts.len() as u64;
            if !self.is_full {
                self.append(&encode_text(text));
                self.texts.insert(text.to_owned(), number);
            }
            number
        })
    }

    fn write(&mut self, record: &Record<&[u8]>) {
        let mut words = std::mem::take(&mut self.encoded);
        record.encode(|text| self.number(text), &mut words);
        self.append(&words);
        self.encoded = words;
    }
}

impl Spools {
    fn write(&mut self, record: &Record<&[u8]>) {
        for (folder, spool) in &mut self.all {
            // If the file has no room at all, it stays empty, which its reader reports.
            if let Ok(spool) = spool.get_or_insert_with(|| Spool::create(folder)) {
                spool.write(record);
            }
        }
    }
}

pub fn write(record: Record<&[u8]>) {
    lock(SPOOLS.get()).write(&record);
}

pub fn is_recording() -> bool {
    !lock(SPOOLS.get()).all.is_empty()
}

pub fn set_status(api: Api, state: State, text: &str) {
    let mut spools = lock(SPOOLS.get());
    spools.statuses.insert(api, (state, text.to_owned()));
    spools.write(&Record::Status { api, state, text: text.as_bytes() });
}

pub fn clear_status(api: Api) {
    lock(SPOOLS.get()).statuses.remove(&api);
}

pub fn add(folder: &Path) {
    let mut spools = lock(SPOOLS.get());
    if !spools.all.iter().any(|(known, _)| known == folder) {
        spools.all.push((folder.to_owned(), None));
    }
    for (api, (state, text)) in spools.statuses.clone() {
        spools.write(&Record::Status { api, state, text: text.as_bytes() });
    }
}

pub fn remove(folder: &Path) {
    lock(SPOOLS.get()).all.retain(|(known, _)| known != folder);
}
