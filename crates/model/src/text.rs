//! Text as it is shown: a driver's is untrusted bytes, and an enumeration's is its word in JSON.

use serde::Serialize;

/// The text up to the first NUL as one trimmed line, with nothing that a terminal would obey.
pub fn printable(bytes: &[u8]) -> String {
    let bytes = bytes.split(|&byte| byte == 0).next().unwrap_or_default();
    let reorders = |c| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let shown = |c: char| match c {
        _ if c.is_whitespace() => ' ',
        _ if c.is_control() || reorders(c) => char::REPLACEMENT_CHARACTER,
        _ => c,
    };
    String::from_utf8_lossy(bytes).trim().chars().map(shown).collect()
}

/// The word by which JSON spells one of our enumerations.
pub fn word(value: impl Serialize) -> String {
    serde_json::to_value(value)
        .ok()
        .and_then(|it| it.as_str().map(str::to_owned))
        .unwrap_or_default()
}

/// UUIDs compare without case, dashes or their `GPU-` or `MIG-`.
pub fn bare_uuid(text: &str) -> String {
    let lower = text.to_lowercase();
    let rest = lower.strip_prefix("gpu-").or(lower.strip_prefix("mig-"));
    rest.unwrap_or(&lower).replace('-', "")
}

/// One trimmed line, with nothing that a terminal would obey.
pub fn plain(text: &str) -> String {
    if text.bytes().all(|byte| (b' '..=b'~').contains(&byte)) {
        return text.trim().to_owned();
    }
    printable(text.replace('\0', "\u{fffd}").as_bytes())
}

pub fn shortened(text: &str, most: usize) -> String {
    text.char_indices()
        .nth(most)
        .map_or_else(|| text.to_owned(), |(at, _)| format!("{}…", &text[..at]))
}

/// Such as `1 host` or `2 hosts`.
pub fn counted<N: std::fmt::Display + PartialEq + From<u8>>(count: N, noun: &str) -> String {
    let ending = if count == 1.into() {
        ""
    } else if noun.ends_with('s') {
        "es"
    } else {
        "s"
    };
    format!("{count} {noun}{ending}")
}

/// As the system words it, such as `no such file or directory`.
pub fn io_cause(error: &std::io::Error) -> String {
    let text = error.to_string();
    // Windows' messages are sentences.
    let words = text.split_once(" (os error").map(|(words, _)| words.trim_end_matches('.'));
    words.map_or_else(|| text.clone(), str::to_lowercase)
}

/// For a message.
pub fn quoted(text: &str) -> String {
    format!("\"{}\"", shortened(&plain(text), 60))
}

#[cfg(test)]
mod tests {
    #[test]
    fn escapes_and_bad_bytes_are_replaced() {
        assert_eq!(super::printable(b" a\x1b[2J\xffb\nc \0rest"), "a\u{fffd}[2J\u{fffd}b c");
    }
}
