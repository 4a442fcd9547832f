//! Finds files, and reads them as text.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use encoding_rs::{DecoderResult, UTF_8};

pub(crate) const LARGEST_FILE: u64 = 64 << 20;
pub(crate) const FORMATS: &str = "compare reads accelkit's results and `monitor --summary`, CSV, \
    Genesis's lines, Google Benchmark's JSON and CSV, hyperfine's and pytest-benchmark's JSON, \
    github-action-benchmark's lists, Criterion's folder and output, nccl-tests' output, \
    torch's traces, and the kernel summaries of rocprof and Nsight Systems.";

/// The cause, and the remedy.
pub(crate) type ReadError = (String, &'static str);

/// A folder's files that have one of these extensions and are not hidden, in order.
pub(crate) fn files_in(folder: &Path, extensions: &[&str]) -> Result<Vec<PathBuf>, ReadError> {
    let entries = folder.read_dir().and_then(Iterator::collect::<io::Result<Vec<_>>>);
    let is_wanted = |path: &PathBuf| {
        let has =
            |wanted: &&str| path.extension().is_some_and(|it| it.eq_ignore_ascii_case(wanted));
        let hidden = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        // A pipe would be waited for without end. A broken link is kept, to be reported.
        !hidden && extensions.iter().any(has) && (path.is_file() || !path.exists())
    };
    let mut paths: Vec<PathBuf> = entries.map_err(refused)?.iter().map(|it| it.path()).collect();
    paths.retain(is_wanted);
    paths.sort();
    Ok(paths)
}

pub(crate) fn refused(error: io::Error) -> ReadError {
    (
        format!("it cannot be read: {}", accelkit_model::io_cause(&error)),
        "Check its name and permissions.",
    )
}

pub(super) fn unknown_format() -> ReadError {
    ("it is in a format that compare does not read".to_owned(), FORMATS)
}

pub(crate) fn read_text(path: &Path) -> Result<String, ReadError> {
    let file = File::open(path).map_err(refused)?;
    let length = file.metadata().map_err(refused)?.len();
    read_limited(file, length).map(|decoded| decoded.text)
}

#[derive(Debug, Default)]
pub(crate) struct Decoded {
    pub text: String,
    /// Some bytes are in it as `<E9>`.
    pub has_escapes: bool,
}

/// `length` is the file's, or 0 if that is not known.
pub(crate) fn read_limited(file: impl Read, length: u64) -> Result<Decoded, ReadError> {
    let mut bytes = Vec::new();
    if length <= LARGEST_FILE {
        bytes.reserve_exact(length as usize + 1);
        file.take(LARGEST_FILE + 1).read_to_end(&mut bytes).map_err(refused)?;
    }
    if length.max(bytes.len() as u64) > LARGEST_FILE {
        let cause = format!("it is larger than the limit of {} MiB", LARGEST_FILE >> 20);
        return Err((cause, "Split it, or leave out its samples."));
    }
    text_of(bytes)
}

pub(crate) fn decoded_text(bytes: Vec<u8>) -> Result<String, ReadError> {
    text_of(bytes).map(|decoded| decoded.text)
}

fn text_of(bytes: Vec<u8>) -> Result<Decoded, ReadError> {
    // Plain UTF-8 is taken as it lies, which halves the time that a fleet's files take.
    let mut decoded = match String::from_utf8(bytes) {
        Ok(text) if !text.starts_with('\u{feff}') => Decoded { text, has_escapes: false },
        Ok(text) => decode(text.as_bytes()),
        Err(error) => decode(error.as_bytes()),
    };
    if decoded.text.contains('\0') {
        if decoded.text.contains("\0\0") {
            return Err(("it is not a text file".to_owned(), FORMATS));
        }
        // A lone NUL is padding, as it is to a terminal.
        decoded.text.retain(|letter| letter != '\0');
    }
    if decoded.text.trim_start().is_empty() {
        return Err(("it is empty".to_owned(), "Run what writes it again."));
    }
    Ok(decoded)
}

/// UTF-8, or what a byte order mark says. A byte that is neither is kept as `<E9>`: with one
/// replacement character for all, two names that differ only there would become one.
fn decode(whole: &[u8]) -> Decoded {
    let (mut decoder, mut decoded) = (UTF_8.new_decoder(), Decoded::default());
    let (mut buffer, mut bytes) = (" ".repeat(256), whole);
    loop {
        let (result, read, written) =
            decoder.decode_to_str_without_replacement(bytes, &mut buffer, true);
        decoded.text += &buffer[..written];
        bytes = &bytes[read..];
        match result {
            DecoderResult::InputEmpty => return decoded,
            DecoderResult::OutputFull => {}
            DecoderResult::Malformed(length, read_after) => {
                let end = (whole.len() - bytes.len()).saturating_sub(read_after.into());
                for byte in &whole[end.saturating_sub(length.into())..end] {
                    let digit = |digit| char::from(b"0123456789ABCDEF"[usize::from(digit)]);
                    decoded.text.extend(['<', digit(byte >> 4), digit(byte & 15), '>']);
                }
                decoded.has_escapes = true;
            }
        }
    }
}

pub(super) fn has_escaped_byte(text: &str) -> bool {
    let is_escape = |part: &[u8]| match *part {
        [b'<', high, low, b'>'] => high.is_ascii_hexdigit() && low.is_ascii_hexdigit(),
        _ => false,
    };
    text.as_bytes().windows(4).any(is_escape)
}

/// Says where JSON went wrong, and whether it only ended too soon.
pub(crate) fn bad_json(error: &serde_json::Error) -> ReadError {
    let cause = accelkit_model::shortened(&error.to_string(), 200);
    if error.is_eof() {
        (format!("it is cut short at line {}", error.line()), "Run what writes it again.")
    } else {
        (format!("its JSON is wrong: {cause}"), "Correct that, or run what writes it again.")
    }
}
