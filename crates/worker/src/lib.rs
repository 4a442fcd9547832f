//! Placing processes on devices: ranks, their variables, and launching them.

mod cluster;
mod job_nodes;
pub mod launch;
mod numa;
mod placement;
pub mod venvs;

pub use cluster::{Cluster, ClusterRequest};
pub use job_nodes::JobNodes;
pub use numa::NumaBinding;
pub use placement::{Rank, Visibility, choose, place, process_count, transfer_names};
