//! Reads profiles: our own, torch's traces, and the tables of rocprof and Nsight Systems.

mod dispatches;
mod headings;
mod json_stream;
mod summaries;
mod torch;

use std::fs::File;
use std::io::{BufReader, Cursor, Read};
use std::path::Path;
use std::sync::LazyLock;

use accelkit_model::shortened;
use flate2::read::MultiGzDecoder;
use regex_lite::Regex;

use super::document::{Profile, SCHEMA};
use crate::import::file::{self, Decoded, ReadError, bad_json, refused};

/// The format is told from so many bytes.
const HEAD: u64 = 64 << 10;
const LARGEST_OWN: u64 = 1 << 30;

pub(crate) enum Contents {
    Profile(Box<Profile>),
    Other(Decoded),
}

#[derive(Clone, Copy)]
pub(crate) struct Wishes<'a> {
    pub timeline: bool,
    /// Whether the user has named this column, and so means the file as an ordinary table.
    pub names_column: &'a dyn Fn(&str) -> bool,
}

#[derive(Clone, Copy)]
enum Format {
    Own,
    Torch,
    /// With its delimiter.
    Dispatches(u8),
}

/// A file that may be larger than memory is streamed. Any other is read as text first, which undoes
/// other encodings.
pub(crate) fn read_file(path: &Path, wishes: Wishes<'_>) -> Result<Contents, ReadError> {
    let file = File::open(path).map_err(refused)?;
    let mut length = file.metadata().map_err(refused)?.len();
    let (mut head, mut rest) = head_of(Box::new(file))?;
    if head.starts_with(b"\x1f\x8b") {
        (head, rest) = head_of(Box::new(MultiGzDecoder::new(Cursor::new(head).chain(rest))))?;
        length = 0;
    }
    let format = format_of(&String::from_utf8_lossy(&head), wishes);
    let mut whole = Cursor::new(head).chain(rest);
    if let Some(format) = format {
        return read(format, &mut whole, wishes).map(|it| Contents::Profile(it.into()));
    }
    let decoded = file::read_limited(whole, length)?;
    let profile = read_text(&decoded.text, wishes)?;
    Ok(profile.map_or(Contents::Other(decoded), |it| Contents::Profile(it.into())))
}

pub(crate) fn read_text(text: &str, wishes: Wishes<'_>) -> Result<Option<Profile>, ReadError> {
    // Sorted keys put ours late, and a long header torch's.
    let late = ["\"accelkit.profile/", "\"traceEvents\""].into_iter().find_map(|mark| {
        let at = memchr::memmem::find(text.as_bytes(), mark.as_bytes())?;
        let around = &text.as_bytes()[at.saturating_sub(40)..text.len().min(at + 40)];
        json_format(&String::from_utf8_lossy(around))
    });
    let head = String::from_utf8_lossy(&text.as_bytes()[..text.len().min(HEAD as usize)]);
    match format_of(&head, wishes).or(late.filter(|_| opens_as_json(&head))) {
        Some(format) => read(format, &mut text.as_bytes(), wishes).map(Some),
        None => summaries::read(text, wishes.names_column),
    }
}

fn head_of(mut from: Box<dyn Read>) -> Result<(Vec<u8>, Box<dyn Read>), ReadError> {
    let mut head = Vec::new();
    from.by_ref().take(HEAD).read_to_end(&mut head).map_err(refused)?;
    Ok((head.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&head).to_owned(), from))
}

fn opens_as_json(head: &str) -> bool {
    head.trim_start().starts_with(['{', '['])
}

fn json_format(text: &str) -> Option<Format> {
    static MARK: LazyLock<Regex> = LazyLock::new(|| {
        let own = r#"("schema"\s*:\s*"accelkit\.profile\\?/)"#;
        let torch = r#""(traceEvents|deviceProperties)"\s*:\s*\[|^\s*\[\s*\{[^{}]*"ph"\s*:\s*"\w""#;
        Regex::new(&format!("{own}|{torch}")).expect("the pattern is valid")
    });
    // The pattern is slow, and most files have none of its words.
    let words = ["accelkit.profile", "traceEvents", "deviceProperties", "\"ph\""];
    let found = words.iter().any(|word| text.contains(word)).then(|| MARK.captures(text))??;
    Some(if found.get(1).is_some() { Format::Own } else { Format::Torch })
}

fn format_of(head: &str, wishes: Wishes<'_>) -> Option<Format> {
    if opens_as_json(head) {
        return json_format(head);
    }
    let line = head.lines().next()?;
    dispatches::is_heading(line, wishes.names_column)
        .then(|| Format::Dispatches(headings::delimiter(line)))
}

fn read(format: Format, from: &mut dyn Read, wishes: Wishes<'_>) -> Result<Profile, ReadError> {
    match format {
        Format::Own => read_own(from, wishes.timeline),
        Format::Torch => torch::read(from, wishes.timeline),
        Format::Dispatches(delimiter) => dispatches::read(from, delimiter, wishes.timeline),
    }
}

fn read_own(from: &mut dyn Read, keeps_timeline: bool) -> Result<Profile, ReadError> {
    const UPDATE: &str = "If a later release wrote it, update accelkit.";
    let read = serde_json::from_reader(BufReader::new(from.take(LARGEST_OWN)));
    let profile: Profile = read.map_err(|error| match error.is_data() {
        true => (
            format!("it is no profile that we know: {}", shortened(&error.to_string(), 200)),
            UPDATE,
        ),
        false => bad_json(&error),
    })?;
    if profile.schema != SCHEMA {
        return Err((format!("its format is {}", shortened(&profile.schema, 60)), UPDATE));
    }
    Ok(Profile { timeline: profile.timeline.filter(|_| keeps_timeline), ..profile })
}
