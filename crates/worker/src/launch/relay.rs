//! Passes a rank's output on in whole lines, each marked with the rank.

use std::io::{self, Read, Write};

/// A line that has no end is passed on in pieces of about this size.
const LONGEST_LINE: usize = 1 << 20;

/// Runs until `from` ends. Each call of `to` has whole lines, and a carriage return ends a line too,
/// so that progress bars move.
pub(super) fn relay(
    mut from: impl Read,
    mark: &str,
    mut to: impl FnMut(&[u8]) -> io::Result<()>,
) -> io::Result<()> {
    let (mut held, mut chunk, mut lines) = (Vec::new(), vec![0; 64 << 10], Vec::new());
    let mut after_return = false;
    loop {
        let length = match from.read(&mut chunk) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            other => other.unwrap_or(0),
        };
        held.extend_from_slice(&chunk[..length]);
        let is_end = |byte: &u8| b"\r\n".contains(byte);
        let mut whole =
            chunk[..length].iter().rposition(is_end).map_or(0, |at| held.len() - length + at + 1);
        if held.len() > whole && (length == 0 || held.len() - whole >= LONGEST_LINE) {
            held.push(b'\n');
            whole = held.len();
        }
        lines.clear();
        for line in held[..whole].split_inclusive(is_end) {
            if line != b"\r" && !(after_return && line == b"\n") {
                lines.write_all(mark.as_bytes())?;
            }
            lines.write_all(line)?;
            after_return = line.ends_with(b"\r");
        }
        held.drain(..whole);
        if !lines.is_empty() {
            to(&lines)?;
        }
        if length == 0 {
            return Ok(());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_come_out_whole_however_they_are_cut() {
        let text = b"one\n\ntwo\r\n\r10%\r20%\n\xff last";
        for cut in 0..text.len() {
            let mut out = Vec::new();
            let collect = |lines: &[u8]| {
                assert!(lines.ends_with(b"\n") || lines.ends_with(b"\r"));
                out.write_all(lines)
            };
            relay(text[..cut].chain(&text[cut..]), "> ", collect).unwrap();
            assert_eq!(out, b"> one\n> \n> two\r\n\r> 10%\r> 20%\n> \xff last\n", "{cut}");
        }
    }

    #[test]
    fn endless_line_is_passed_on_in_pieces() {
        let mut pieces = Vec::new();
        let count = |lines: &[u8]| {
            pieces.push(lines.len());
            Ok(())
        };
        relay(io::repeat(b'x').take(2 * LONGEST_LINE as u64 + 1), "", count).unwrap();
        assert_eq!(pieces, [LONGEST_LINE + 1, LONGEST_LINE + 1, 2]);
    }
}
