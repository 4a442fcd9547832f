//! What the nodes of a job tell each other. Nodes go by their rank in the job.

use std::collections::BTreeMap;

use accelkit_model::Network;
use serde::{Deserialize, Serialize};

use super::search::{Symptom, Trial};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Node {
    pub host: String,
    /// Only nodes of one kind are paired: the library's version, and the devices' model and count.
    pub kind: String,
    pub largest: usize,
    pub seed: u64,
    /// The network card that is nearest to each of its devices.
    pub adapters: Vec<Option<String>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Pairing {
    pub nodes: [u32; 2],
    /// If there are any, each of these devices meets its like on the other node alone, through its
    /// own network card. Otherwise all devices of both nodes form one communicator.
    pub rails: Vec<usize>,
}

/// From the leader, before each round.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Plan {
    Round(Vec<Pairing>),
    End(Box<Ending>),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Ending {
    /// Without any node's own pairs.
    pub network: Network,
    /// One for each of its suspects, with the nodes that are its hosts.
    pub symptoms: Vec<(Vec<u32>, Symptom)>,
    /// For each node that has been in a pair, whether any of its pairs was right.
    pub tested: BTreeMap<u32, bool>,
}

/// From each node of a pair to the other, once its ranks have started: the ids that it has made.
/// `None` if they did not start.
pub(super) type Ids = Option<Vec<Option<Vec<u8>>>>;

/// From each node of a pair to the leader.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Answer {
    /// One for each communicator.
    Tried(Vec<Trial>),
    /// Its partner did not take part.
    Alone,
}
