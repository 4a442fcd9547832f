//! Walks through JSON of any length, a piece at a time.
//!
//! Most of a trace is never looked at, and this passes over that several times as fast as a parser
//! that checks it. It also takes what torch has written and JSON forbids: `inf`, control characters
//! in texts, and a comma before a bracket.

use std::io::{ErrorKind, Read};

use crate::import::file::{ReadError, refused};

const BLOCK: usize = 256 << 10;
const LONGEST_PIECE: usize = 64 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stop {
    /// The bytes have run out.
    Short,
    Malformed,
}

#[derive(Debug)]
pub(super) enum Failure {
    CutShort,
    Other(ReadError),
}

pub(super) struct Cursor<'a> {
    bytes: &'a [u8],
    at: usize,
}

impl<'a> Cursor<'a> {
    /// The next byte that is neither white space nor a comma.
    #[inline]
    pub(super) fn peek(&mut self) -> Result<u8, Stop> {
        loop {
            match *self.bytes.get(self.at).ok_or(Stop::Short)? {
                b' ' | b'\n' | b'\r' | b'\t' | b',' => self.at += 1,
                byte => return Ok(byte),
            }
        }
    }

    /// Whether that byte came next.
    #[inline]
    pub(super) fn take(&mut self, wanted: u8) -> Result<bool, Stop> {
        let is_next = self.peek()? == wanted;
        self.at += usize::from(is_next);
        Ok(is_next)
    }

    #[inline]
    pub(super) fn expect(&mut self, wanted: u8) -> Result<(), Stop> {
        if self.take(wanted)? { Ok(()) } else { Err(Stop::Malformed) }
    }

    /// From after the opening quote. Escapes stay as they are.
    #[inline]
    fn rest_of_text(&mut self) -> Result<&'a [u8], Stop> {
        const ONES: u64 = u64::MAX / 255;
        let start = self.at;
        loop {
            // Most texts are a few bytes, for which `memchr` takes longer to start than to search.
            let Some(word) = self.bytes.get(self.at..).and_then(<[u8]>::first_chunk) else {
                return self.end_of_long_text(start);
            };
            let zeros_of = |byte: u8| {
                let word = u64::from_le_bytes(*word) ^ (ONES * u64::from(byte));
                word.wrapping_sub(ONES) & !word & (ONES << 7)
            };
            let found = zeros_of(b'"') | zeros_of(b'\\');
            self.at += found.trailing_zeros() as usize / 8;
            if found != 0 && self.bytes[self.at] == b'"' {
                self.at += 1;
                return Ok(&self.bytes[start..self.at - 1]);
            } else if found != 0 || self.at - start >= 32 {
                return self.end_of_long_text(start);
            }
        }
    }

    fn end_of_long_text(&mut self, start: usize) -> Result<&'a [u8], Stop> {
        loop {
            let rest = self.bytes.get(self.at..).ok_or(Stop::Short)?;
            let found = memchr::memchr2(b'"', b'\\', rest).ok_or(Stop::Short)?;
            self.at += found + 1;
            if rest[found] == b'"' {
                return Ok(&self.bytes[start..self.at - 1]);
            }
            self.at += 1;
        }
    }

    /// The next key of an object, or `None` at its end.
    #[inline]
    pub(super) fn key(&mut self) -> Result<Option<&'a [u8]>, Stop> {
        let opening = self.peek()?;
        self.at += 1;
        match opening {
            b'}' => Ok(None),
            b'"' => {
                let key = self.rest_of_text()?;
                self.expect(b':').map(|()| Some(key))
            }
            _ => Err(Stop::Malformed),
        }
    }

    /// A text without its quotes, or any other value as it is written.
    #[inline]
    pub(super) fn value(&mut self) -> Result<&'a [u8], Stop> {
        let (first, start) = (self.peek()?, self.at);
        match first {
            b'"' => {
                self.at += 1;
                return self.rest_of_text();
            }
            b'{' | b'[' => self.skip_nested()?,
            b'}' | b']' | b':' => return Err(Stop::Malformed),
            _ => {
                let ends = |&byte: &u8| byte <= b' ' || matches!(byte, b',' | b'}' | b']');
                self.at += 1 + self.bytes[start + 1..].iter().position(ends).ok_or(Stop::Short)?;
            }
        }
        Ok(&self.bytes[start..self.at])
    }

    fn skip_nested(&mut self) -> Result<(), Stop> {
        let mut depth = 0usize;
        loop {
            let byte = *self.bytes.get(self.at).ok_or(Stop::Short)?;
            self.at += 1;
            match byte {
                b'"' => _ = self.rest_of_text()?,
                b'{' | b'[' => depth += 1,
                b'}' | b']' if depth == 1 => return Ok(()),
                b'}' | b']' => depth -= 1,
                _ => {}
            }
        }
    }
}

pub(super) struct JsonStream<'a> {
    from: &'a mut dyn Read,
    buffer: Vec<u8>,
    /// What has been read and not yet taken.
    pending: std::ops::Range<usize>,
    /// The bytes that came before the buffer's.
    passed: u64,
}

impl<'a> JsonStream<'a> {
    pub(super) fn new(from: &'a mut dyn Read) -> Self {
        Self { from, buffer: vec![0; BLOCK], pending: 0..0, passed: 0 }
    }

    /// Has `read` take the next piece. If the bytes run out it is called again, from the same place.
    #[inline]
    pub(super) fn piece<T>(
        &mut self,
        mut read: impl FnMut(&mut Cursor<'_>) -> Result<T, Stop>,
    ) -> Result<T, Failure> {
        loop {
            let mut cursor =
                Cursor { bytes: &self.buffer[..self.pending.end], at: self.pending.start };
            match read(&mut cursor) {
                Ok(piece) => {
                    self.pending.start = cursor.at;
                    return Ok(piece);
                }
                Err(Stop::Short) => self.refill()?,
                Err(Stop::Malformed) => {
                    let cause =
                        format!("its JSON is wrong near byte {}", self.passed + cursor.at as u64);
                    return Err(Failure::Other((
                        cause,
                        "Correct that, or run what writes it again.",
                    )));
                }
            }
        }
    }

    fn refill(&mut self) -> Result<(), Failure> {
        self.buffer.copy_within(self.pending.clone(), 0);
        self.passed += self.pending.start as u64;
        let held = self.pending.len();
        if held >= LONGEST_PIECE {
            let cause = format!(
                "the value at byte {} is longer than {} MiB",
                self.passed,
                LONGEST_PIECE >> 20
            );
            return Err(Failure::Other((cause, "Record it again, without stacks and shapes.")));
        }
        self.buffer.resize(self.buffer.len().max(2 * held), 0);
        self.pending = 0..held;
        while self.pending.end < self.buffer.len() {
            match self.from.read(&mut self.buffer[self.pending.end..]) {
                Ok(0) => break,
                Ok(count) => self.pending.end += count,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                // A gzip file that was cut short.
                Err(error) if error.kind() == ErrorKind::UnexpectedEof => break,
                Err(error) => return Err(Failure::Other(refused(error))),
            }
        }
        if self.pending.end == held { Err(Failure::CutShort) } else { Ok(()) }
    }
}
