//! The descriptor of shared memory, which is lent or opened anew.

use crate::descriptor::{AsFd, BorrowedFd, OwnedFd};

/// A descriptor to send.
#[derive(Debug)]
pub enum Descriptor<'a> {
    Borrowed(BorrowedFd<'a>),
    Owned(OwnedFd),
}

impl AsFd for Descriptor<'_> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        match self {
            Self::Borrowed(it) => *it,
            Self::Owned(it) => it.as_fd(),
        }
    }
}
