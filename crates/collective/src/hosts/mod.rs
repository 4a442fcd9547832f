//! Groups that span hosts. The ranks of a host meet in shared memory, and their leader exchanges
//! with the other leaders through a [`Network`], which is some library's.
//!
//! A collective goes window by window. The ranks put their parts into shared areas and reduce them
//! there, the leader's network thread sends from those areas and receives into them, and each rank
//! takes what is its own. The next window is put while one is on the wire. The first exchange also
//! carries each rank's idea of the operation.
#![allow(unsafe_op_in_unsafe_fn, reason = "all of this relies on the contract of `Hosts::run`")]

mod areas;
mod collectives;
mod exchange;
mod heartbeats;
mod network;
mod peers;
mod plan;
mod vendor;
mod watch;

pub(crate) use areas::Areas;
pub(crate) use collectives::Hosts;
pub(crate) use heartbeats::Heartbeats;
pub use network::{Channel, Network};
pub(crate) use peers::{ATTACHED_BYTES, Note, Peers};
pub(crate) use vendor::VendorNetwork;
pub(crate) use watch::Witness;
