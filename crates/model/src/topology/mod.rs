//! How a machine's GPUs, NUMA nodes and network cards are connected.

mod adapter;
mod machine;
mod pcie;
mod route;

pub use adapter::{Adapter, Port, PortState};
pub use machine::{Placement, Topology};
pub use pcie::{Attachment, Bridge, BridgeRole, HostLink, Iommu, PcieLink};
pub use route::{PeerLinks, Route, RouteKind};
