//! What the collective test measured, within a node and between nodes.

use serde::{Deserialize, Serialize};

use crate::DeviceId;

/// One library's collectives among a node's devices, which are its ranks in this order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Collectives {
    /// With its version.
    pub library: String,
    pub devices: Vec<DeviceId>,
    /// The data passed through the host's memory, and the times include those copies.
    pub staged: bool,
    pub figures: Vec<CollectiveFigure>,
}

/// As nccl-tests defines its columns: the time is the ranks' average, and the median of the passes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CollectiveFigure {
    pub operation: String,
    pub bytes: u64,
    pub microseconds: f64,
    pub algorithm_gigabytes_per_second: f64,
    pub bus_gigabytes_per_second: f64,
}

/// The tests between a job's nodes. All but `pairs` is the same in the files of all that took part.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Network {
    /// Tells these tests from those of any other job.
    pub id: String,
    /// Those of the job, and those of them that met.
    pub nodes: u32,
    pub met: u32,
    pub rounds: u32,
    /// Those that this node was in.
    pub pairs: Vec<NodePair>,
    pub suspects: Vec<NetworkSuspect>,
    /// The nodes that never came, or left early.
    pub absent: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NodePair {
    /// From 1.
    pub round: u32,
    pub partner: String,
    pub ranks: u32,
    /// This node's only network card, in the round that tries each alone.
    pub adapter: Option<String>,
    /// How many of this node's outputs were.
    pub wrong: u64,
    /// What went wrong, as this node saw it. Being slow is not among that.
    pub fault: Option<String>,
    pub figures: Vec<CollectiveFigure>,
}

/// A node that explains bad pairs, or the two ends of a bad pair that no node explains.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NetworkSuspect {
    pub hosts: Vec<String>,
    /// Those of a single node's network cards that were also bad alone.
    pub adapters: Vec<String>,
    pub reason: String,
}

impl NodePair {
    /// Of the all-to-all, which leans hardest on the network.
    pub fn bus_gigabytes_per_second(&self) -> Option<f64> {
        let figure = self.figures.iter().find(|it| it.operation == "all_to_all");
        figure.map(|it| it.bus_gigabytes_per_second)
    }
}
