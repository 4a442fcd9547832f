//! Network cards that do RDMA: InfiniBand and RoCE.

use serde::{Deserialize, Serialize};

use super::pcie::Attachment;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Adapter {
    /// Such as `mlx5_0`.
    pub name: String,
    pub firmware: Option<String>,
    pub ports: Vec<Port>,
    #[serde(flatten)]
    pub attachment: Attachment,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Port {
    pub number: u32,
    pub state: Option<PortState>,
    /// `InfiniBand`, or `Ethernet` for RoCE.
    pub link_layer: Option<String>,
    pub gigabits_per_second: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PortState {
    Down,
    /// The cable is up, but no subnet manager has set the port up.
    Init,
    Armed,
    Active,
}

impl Adapter {
    pub fn active_ports(&self) -> impl Iterator<Item = &Port> {
        self.ports.iter().filter(|port| port.state == Some(PortState::Active))
    }

    /// That of its fastest active port.
    pub fn gigabits_per_second(&self) -> Option<f64> {
        self.active_ports().filter_map(|port| port.gigabits_per_second).reduce(f64::max)
    }
}
