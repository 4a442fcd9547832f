//! Collectives between processes, in shared memory of a fixed size.
//!
//! An operation is a series of rounds. In each, every rank fills one of its two slots, waits for all
//! the others, and reads theirs. The first round also carries what each rank thinks the operation is,
//! so a disagreement is the same error on every rank, before any data has been touched. Reductions go
//! in the order of the ranks, so all get the same bits.
//!
//! Arrays that the ranks cannot address pass through `staging`. Where each rank has a GPU of its own,
//! `transports` hands operations on its memory to NCCL or RCCL. `hosts` joins several hosts through a
//! library's network, and `messages` has the sends and receives.
#![allow(unsafe_code)]

mod communicator;
mod element;
mod error;
mod forming;
mod group;
mod hosts;
mod layout;
mod messages;
mod op_queue;
mod operation;
mod pipes;
mod rank;
mod reduce;
mod roster;
mod rounds;
mod segment;
mod slices;
mod staging;
mod store;
mod transports;
mod urgency;
mod waiting;
mod work;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use communicator::VendorLibrary;
pub use element::{Element, Reduction};
pub use error::Error;
pub use forming::{Carrier, Libraries, Options};
pub use group::ProcessGroup;
pub use hosts::{Channel, Network};
pub use operation::{Buffer, Call, Operation, Stage};
pub use roster::Roster;
pub use segment::MAX_RANKS;
pub use slices::{Pending, Value};
pub use store::{FileStore, Store};
pub use work::Work;

/// Keeps an operation's buffers live.
type Owner = Box<dyn Send>;

/// Asked now and then during a wait. True ends the wait.
pub type Interrupt<'a> = &'a dyn Fn() -> bool;

fn lock<T>(it: &Mutex<T>) -> MutexGuard<'_, T> {
    it.lock().unwrap_or_else(PoisonError::into_inner)
}
