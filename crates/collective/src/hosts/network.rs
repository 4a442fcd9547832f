//! What a library must do to carry a group between hosts.

use std::fmt::Debug;

use crate::{Buffer, Error};

/// On one channel, what one rank sends another arrives in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Channel {
    Collectives,
    /// Offers of messages, and what ranks tell each other of themselves.
    Notes,
    Messages,
}

pub trait Network: Debug + Send + Sync {
    /// Starts all the transfers, each with a rank on another host, and waits for them without limit.
    /// A receive may be longer than what is sent, unless [`Self::needs_exact_lengths`].
    ///
    /// # Safety
    /// The buffers must be live memory of the host until this has succeeded, or until it has failed
    /// and the network is broken off. With a single transfer, a failure is enough.
    unsafe fn exchange(
        &self,
        channel: Channel,
        sends: &[(usize, Buffer)],
        receives: &[(usize, Buffer)],
    ) -> Result<(), Error>;

    /// Fails every exchange, now and later.
    fn break_off(&self);

    fn needs_exact_lengths(&self) -> bool {
        false
    }
}
