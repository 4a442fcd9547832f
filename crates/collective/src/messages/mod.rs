//! Sends and receives, which go on beside the collectives.
//!
//! A receive takes the first message from its source that has its tag. On one host a message is a
//! signature and its bytes in a pipe, and one that no receive wants yet is kept on the heap. Between
//! hosts it is an offer, whose bytes follow once a receive has accepted it.
#![allow(
    unsafe_op_in_unsafe_fn,
    reason = "all of this relies on live buffers, as the group promises"
)]

mod inbox;
mod outbox;
mod receipts;
mod transfer;

pub(crate) use inbox::Inbox;
pub(crate) use outbox::Outbox;
pub(crate) use receipts::Receipt;
