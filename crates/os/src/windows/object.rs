//! What a descriptor is here: a counted reference to the handles of one object.

use std::fs::File;
use std::io;
use std::os::windows::io::{AsHandle, BorrowedHandle, OwnedHandle};
use std::sync::{Arc, Mutex};

#[derive(Debug)]
pub(super) enum Object {
    /// A section, or what a child writes to.
    Plain(OwnedHandle),
    /// The reading end of a pipe of bytes.
    Reader(OwnedHandle),
    /// A pipe of messages for each direction, since only writing must never wait.
    Socket {
        incoming: OwnedHandle,
        outgoing: File,
    },
    Event(OwnedHandle),
    /// A poller's descriptors, with their keys.
    Group(Mutex<Vec<(OwnedFd, u64)>>),
}

#[derive(Debug)]
pub struct OwnedFd(Arc<Object>);

#[derive(Clone, Copy, Debug)]
pub struct BorrowedFd<'a>(&'a Arc<Object>);

pub trait AsFd {
    fn as_fd(&self) -> BorrowedFd<'_>;
}

pub(super) fn wrong_kind() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, "the descriptor is of another kind")
}

impl OwnedFd {
    pub(super) fn new(object: Object) -> Self {
        Self(Arc::new(object))
    }

    pub fn try_clone(&self) -> io::Result<Self> {
        self.as_fd().try_clone_to_owned()
    }
}

impl From<File> for OwnedFd {
    fn from(file: File) -> Self {
        Self::new(Object::Plain(file.into()))
    }
}

impl<'a> BorrowedFd<'a> {
    pub fn try_clone_to_owned(self) -> io::Result<OwnedFd> {
        Ok(self.share())
    }

    pub(super) fn share(self) -> OwnedFd {
        OwnedFd(Arc::clone(self.0))
    }

    pub(super) fn object(self) -> &'a Object {
        self.0
    }

    pub(super) fn is(self, other: BorrowedFd<'_>) -> bool {
        Arc::ptr_eq(self.0, other.0)
    }

    pub(super) fn plain(self) -> io::Result<BorrowedHandle<'a>> {
        let Object::Plain(handle) = self.object() else { return Err(wrong_kind()) };
        Ok(handle.as_handle())
    }

    /// Its incoming pipe and its outgoing one.
    pub(super) fn pipes(self) -> io::Result<(BorrowedHandle<'a>, &'a File)> {
        let Object::Socket { incoming, outgoing } = self.object() else { return Err(wrong_kind()) };
        Ok((incoming.as_handle(), outgoing))
    }
}

impl AsFd for OwnedFd {
    fn as_fd(&self) -> BorrowedFd<'_> {
        BorrowedFd(&self.0)
    }
}

impl AsFd for BorrowedFd<'_> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        *self
    }
}

impl<T: AsFd + ?Sized> AsFd for &T {
    fn as_fd(&self) -> BorrowedFd<'_> {
        T::as_fd(self)
    }
}

impl<T: AsFd + ?Sized> AsFd for Arc<T> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        T::as_fd(self)
    }
}
