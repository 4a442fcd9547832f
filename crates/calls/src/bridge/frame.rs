//! What two bridges say to each other. Each frame may have a payload of raw bytes.

use serde::{Deserialize, Serialize};

use crate::heartbeat::Status;

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Frame {
    KeepAlive,
    /// A client has connected to the proxy of this endpoint.
    Connect {
        link: u64,
        endpoint: u64,
        life: u32,
    },
    /// The payload is its body. Hosts' clocks differ, so its times are given as ages.
    Message {
        link: u64,
        call: u64,
        kind: u64,
        ages: [Option<u64>; 2],
        parts: Vec<Attachment>,
    },
    /// The payload is the reason why this message cannot be delivered.
    Loss {
        link: u64,
        call: u64,
        kind: u64,
    },
    Close {
        link: u64,
    },
    /// One proxy of this endpoint has lost its last holder.
    Release {
        endpoint: u64,
    },
    Chunk(Chunk),
    /// The oldest chunk that was not yet acknowledged has arrived.
    Acknowledge,
    /// No further message will carry this memory.
    Forget {
        memory: u64,
    },
    /// A caller wants this heartbeat to be answered.
    Ask {
        heartbeat: u64,
    },
    Status {
        heartbeat: u64,
        status: Status,
    },
}

/// The payload belongs at this offset of a copy that has `bytes` in all.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Chunk {
    pub memory: u64,
    pub bytes: usize,
    pub offset: usize,
    /// Whether receivers may only read it.
    pub is_sealed: bool,
}

/// Each has the id that it has on its own host.
#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Attachment {
    Memory(u64),
    Endpoint(u64),
    Heartbeat(u64, Status),
    /// One of the receiver's own, of which the sender has a proxy.
    ReturnedEndpoint(u64),
    /// One of the receiver's own, of which the sender has a mirror.
    ReturnedHeartbeat(u64),
}
