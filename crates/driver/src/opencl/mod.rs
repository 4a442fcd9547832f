//! OpenCL, through the ICD loader.

mod device;
mod event;
mod owned;
mod pending_word;
mod pinned;
mod queue;
mod status;
pub mod sys;
mod transfer;

pub use device::{Device, Enumeration, enumerate};
pub use event::Event;
pub use pending_word::PendingWord;
pub use pinned::PinnedBytes;
pub use queue::{Argument, Kernel, Memory, Queue};
pub use transfer::Transfer;
