//! Collectives between the processes of one host, in shared memory of a fixed size.
//!
//! An operation is a series of rounds. In each, every rank fills one of its two slots, waits for all
//! the others, and reads theirs. The first round also carries what each rank thinks the operation is,
//! so a disagreement is the same error on every rank, before any data has been touched. Reductions go
//! in the order of the ranks, so all get the same bits.
//!
//! Where each rank has a GPU of its own, `transports` hands operations on its memory to NCCL or RCCL.
#![allow(unsafe_code)]

mod element;
mod error;
mod group;
mod op_queue;
mod operation;
mod pipes;
mod reduce;
mod roster;
mod rounds;
mod segment;
mod slices;
mod store;
mod transports;
mod urgency;
mod waiting;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use element::{Element, Reduction};
pub use error::Error;
pub use group::{Options, ProcessGroup};
pub use op_queue::Work;
pub use operation::{Buffer, Call, Operation};
pub use roster::Roster;
pub use segment::MAX_RANKS;
pub use slices::{Pending, Value};
pub use store::{FileStore, Store};
pub use transports::VendorLibrary;

/// Asked now and then during a wait. True ends the wait.
pub type Interrupt<'a> = &'a dyn Fn() -> bool;

fn lock<T>(it: &Mutex<T>) -> MutexGuard<'_, T> {
    it.lock().unwrap_or_else(PoisonError::into_inner)
}
