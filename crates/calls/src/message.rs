//! What a message holds, and how its attachments are labelled in a packet.

use std::io;
use std::sync::Arc;

use accelkit_os::descriptor::{AsFd, OwnedFd};
use accelkit_os::memory::{Descriptor, Shared};
use accelkit_os::packet;
use accelkit_tensor::{Borrowed, Borrower, Loan};

/// One end of a server's endpoint. Clients hold the outside, and the server the inside.
#[derive(Clone, Debug)]
pub struct Endpoint(pub Arc<OwnedFd>);

impl Endpoint {
    /// The outside and the inside.
    pub fn pair() -> io::Result<(Self, Self)> {
        packet::pair().map(|(outside, inside)| (Self(outside.into()), Self(inside.into())))
    }
}

#[derive(Clone, Debug)]
pub enum Part {
    Shared(Arc<Shared>),
    Endpoint(Endpoint),
    /// From the pool of the link that sends it.
    Loan(Arc<Loan>),
    /// What a loan arrives as. It cannot be sent on.
    Borrowed(Arc<Borrowed>),
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Head {
    pub call: u64,
    /// The caller's to define.
    pub kind: u64,
    /// In a reply, when the server began and finished the call.
    pub times: [u64; 2],
}

#[derive(Debug)]
pub enum Body {
    Inline(Vec<u8>),
    Attached(Arc<Borrowed>),
    /// An attachment could not be sent or received, for this reason.
    Lost(String),
}

#[derive(Debug)]
pub struct Message {
    pub head: Head,
    pub body: Body,
    pub parts: Vec<Part>,
}

const SHARED: u64 = 0;
pub(super) const ENDPOINT: u64 = 1;
pub(super) const NEW_SLAB: u64 = 2;
const KNOWN_SLAB: u64 = 3;

/// A tag, an id, a size, and the bytes in use.
pub(super) type Label = [u64; 4];

impl Part {
    pub(super) fn pack(&self) -> io::Result<(Label, Option<Descriptor<'_>>)> {
        Ok(match self {
            Self::Shared(it) => ([SHARED, it.id(), it.bytes() as u64, 0], Some(it.descriptor()?)),
            Self::Endpoint(it) => ([ENDPOINT, 0, 0, 0], Some(Descriptor::Borrowed(it.0.as_fd()))),
            Self::Loan(it) => {
                let ((id, size), file) = (it.label(), it.descriptor()?);
                let tag = if file.is_some() { NEW_SLAB } else { KNOWN_SLAB };
                ([tag, id, size as u64, it.bytes() as u64], file)
            }
            Self::Borrowed(_) => return Err(io::ErrorKind::InvalidInput.into()),
        })
    }

    pub(super) fn unpack(
        [tag, id, size, used]: Label,
        files: &mut impl Iterator<Item = OwnedFd>,
        borrower: &Borrower,
        check: impl FnOnce(Option<&OwnedFd>) -> io::Result<()>,
    ) -> io::Result<Self> {
        let lost = || io::Error::other(packet::LOSS_CAUSE);
        let file = (tag != KNOWN_SLAB).then(|| files.next().ok_or_else(lost)).transpose()?;
        check(file.as_ref())?;
        Ok(match (tag, file) {
            (SHARED, Some(file)) => Self::Shared(Shared::receive(file, id, size as usize)?),
            (ENDPOINT, Some(file)) => Self::Endpoint(Endpoint(file.into())),
            (_, file) => {
                Self::Borrowed(borrower.receive(file, (id, size as usize), used as usize)?.into())
            }
        })
    }

    /// The memory that it keeps in use until it has been read.
    pub(super) fn weight(&self, is_remote: bool) -> usize {
        match self {
            Self::Loan(loan) => loan.bytes(),
            Self::Shared(copied) if is_remote => copied.bytes(),
            _ => 0,
        }
    }
}
