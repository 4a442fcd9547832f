//! Frames on a byte stream that never blocks: two lengths, the frame as JSON, and its payload.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};
use std::ops::Range;

use accelkit_os::Private;
use accelkit_os::descriptor::OwnedFd;

use super::frame::Frame;

const READ_BYTES: usize = 256 << 10;
/// Text that has strayed into the stream reads as a length beyond this.
const MAX_BYTES: u64 = 1 << 40;

#[derive(Debug)]
pub(super) struct Stream {
    pub reader: Reader,
    pub writer: Writer,
}

#[derive(Debug)]
pub(super) struct Reader {
    pub input: Private,
    buffer: Vec<u8>,
    unread: Range<usize>,
}

#[derive(Debug)]
pub(super) struct Writer {
    pub output: Private,
    unwritten: VecDeque<u8>,
}

impl Stream {
    pub fn new(input: OwnedFd, output: OwnedFd) -> Self {
        Self {
            reader: Reader { input: input.into(), buffer: Vec::new(), unread: 0..0 },
            writer: Writer { output: output.into(), unwritten: VecDeque::new() },
        }
    }
}

fn is_temporary(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted)
}

impl Reader {
    /// Takes what has arrived. The end of the stream is an error.
    pub fn fill(&mut self) -> io::Result<()> {
        if self.unread.start > 0 {
            self.buffer.copy_within(self.unread.clone(), 0);
            self.unread = 0..self.unread.len();
        }
        self.buffer.resize(self.buffer.len().max(self.unread.end + READ_BYTES), 0);
        match self.input.read(&mut self.buffer[self.unread.end..]) {
            Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
            Ok(count) => self.unread.end += count,
            Err(error) if is_temporary(&error) => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// The next frame that has arrived whole, and its payload.
    pub fn take(&mut self) -> io::Result<Option<(Frame, &[u8])>> {
        let Some((lengths, rest)) = self.buffer[self.unread.clone()].split_first_chunk::<16>()
        else {
            return Ok(None);
        };
        let [head, payload] = bytemuck::pod_read_unaligned::<[u64; 2]>(lengths).map(u64::from_le);
        if head.max(payload) > MAX_BYTES {
            let stray = String::from_utf8_lossy(lengths);
            return Err(io::Error::other(format!("something else wrote to it: {stray:?}")));
        }
        let Some(whole) = rest.get(..(head + payload) as usize) else { return Ok(None) };
        let (frame, payload) = whole.split_at(head as usize);
        self.unread.start += lengths.len() + whole.len();
        Ok(Some((serde_json::from_slice(frame)?, payload)))
    }
}

impl Writer {
    pub fn put(&mut self, frame: &Frame, payload: &[u8]) {
        let head = serde_json::to_vec(frame).expect("a frame holds only numbers");
        let lengths = [head.len(), payload.len()].map(|it| (it as u64).to_le());
        for piece in [bytemuck::bytes_of(&lengths), &head, payload] {
            self.unwritten.extend(piece);
        }
    }

    /// Writes as much as there is room for, and says whether that was all.
    pub fn flush(&mut self) -> io::Result<bool> {
        while !self.unwritten.is_empty() {
            match self.output.write(self.unwritten.as_slices().0) {
                Ok(count) => drop(self.unwritten.drain(..count)),
                Err(error) if is_temporary(&error) => return Ok(false),
                Err(error) => return Err(error),
            }
        }
        Ok(true)
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::net::UnixStream;

    use super::*;

    fn looped() -> Stream {
        let (input, output) = UnixStream::pair().unwrap();
        [&input, &output].iter().for_each(|it| it.set_nonblocking(true).unwrap());
        Stream::new(input.into(), output.into())
    }

    #[test]
    fn frames_arrive_whole_and_in_order_however_little_room_there_is() {
        let Stream { mut reader, mut writer } = looped();
        let payloads = [0, 1, 3 << 20, 7].map(|bytes| vec![bytes as u8; bytes]);
        (0..).zip(&payloads).for_each(|(link, it)| writer.put(&Frame::Close { link }, it));
        assert!(!writer.flush().unwrap());
        let mut arrived = Vec::new();
        while arrived.len() < payloads.len() {
            writer.flush().and_then(|_| reader.fill()).unwrap();
            while let Some((frame, payload)) = reader.take().unwrap() {
                assert!(matches!(frame, Frame::Close { link } if link == arrived.len() as u64));
                arrived.push(payload.to_vec());
            }
        }
        assert!(arrived == payloads);
    }

    #[test]
    fn stray_text_is_an_error_that_quotes_it() {
        let Stream { mut reader, mut writer } = looped();
        writer.output.write_all(b"You have new mail.\n").unwrap();
        reader.fill().unwrap();
        assert!(reader.take().unwrap_err().to_string().contains("You have new"));
    }
}
