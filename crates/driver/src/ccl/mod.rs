//! The vendors' libraries of collectives: NCCL and RCCL on device memory, and oneCCL on the host's.

pub mod nccl;
pub mod nccl_sys;
pub mod oneccl;
pub mod oneccl_sys;
mod unique_id;

pub use unique_id::UniqueId;
