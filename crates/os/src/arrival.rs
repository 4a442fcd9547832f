//! What reading a socket of packets can give.

use crate::system::descriptor::OwnedFd;

/// In one packet.
pub const MAX_DESCRIPTORS: usize = 16;

#[derive(Debug)]
pub enum Arrival {
    Packet {
        length: usize,
        /// `None` if they were lost on the way.
        descriptors: Option<Vec<OwnedFd>>,
    },
    Nothing,
    Closed,
}
