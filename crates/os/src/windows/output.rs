//! Output whose reader may stall. A write cannot be polled here, so it is waited for without limit.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

pub const STALL_GRACE: Duration = Duration::from_secs(2);

/// An unbuffered writer. The standard library's streams turn text into the console's UTF-16.
#[derive(Debug)]
pub struct Interruptible<F>(pub F);

impl Interruptible<File> {
    /// Opens a pipe or a device for writing.
    pub fn open(path: &Path) -> io::Result<Self> {
        File::options().write(true).open(path).map(Self)
    }
}

impl<F: Write> Write for Interruptible<F> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let length = self.0.write(bytes)?;
        self.0.flush().map(|()| length)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Always true, since it cannot be asked.
pub fn has_room(_: impl Write, _: Duration) -> bool {
    true
}
