//! Calls between processes: numbered messages, with memory attached. Their contents are Python's.
//!
//! A [`Server`] has an [`Endpoint`], which is a descriptor that can travel in messages. Whoever holds it
//! makes a [`Client`] by sending one end of a new socket through it. So nothing listens on a name, and
//! a server ends when the last copy of its endpoint has gone.
//!
//! Replies are read by the threads that wait for them. Sending never blocks: what a socket has no room
//! for is queued, and a client limits the calls that it has in flight.

pub mod bridge;
mod client;
mod heartbeat;
mod link;
mod message;
mod server;
mod untrusted;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use accelkit_os::monotonic_nanos as now;
pub use accelkit_os::poll::Waker;
pub use client::{Client, Ticket, wait};
pub use heartbeat::{Heartbeat, Reach};
pub use link::{Link, Trust};
pub use message::{Body, Endpoint, Head, Message, Part};
pub use server::{Next, Server};

fn lock<T>(it: &Mutex<T>) -> MutexGuard<'_, T> {
    it.lock().unwrap_or_else(PoisonError::into_inner)
}
