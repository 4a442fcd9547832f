//! Windows has no fork, so nothing has to be kept from a copy of this process.

use std::io;

use super::handles::only_on_linux;
use super::object::{AsFd, BorrowedFd, OwnedFd};

#[derive(Debug)]
pub struct Private(OwnedFd);

impl From<OwnedFd> for Private {
    fn from(descriptor: OwnedFd) -> Self {
        Self(descriptor)
    }
}

impl AsFd for Private {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Only a bridge between hosts reads and writes one as a stream.
impl io::Read for Private {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        only_on_linux()
    }
}

impl io::Write for Private {
    fn write(&mut self, _: &[u8]) -> io::Result<usize> {
        only_on_linux()
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// # Safety
/// Nothing is required here.
pub unsafe fn disown_private() {}

pub(crate) fn at_fork(_: extern "C" fn(), _: extern "C" fn(), _: extern "C" fn()) {}
