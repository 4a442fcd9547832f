//! What a confined child is given.

use std::path::PathBuf;

/// What a child may do with a file, or with all that lies in a folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Access {
    /// See names, but no contents.
    List,
    /// Also read and execute.
    Read,
    /// Also create, change and remove.
    Write,
    /// Open a device's node, and send it commands.
    Device,
}

#[derive(Clone, Debug, Default, serde::Deserialize)]
pub struct Policy {
    /// Paths that do not exist are left out.
    #[serde(skip)]
    pub grants: Vec<(PathBuf, Access)>,
    pub network: bool,
    /// Whether it may write its threads' files in `/proc`, without which CUDA does not start.
    pub names_threads: bool,
    #[serde(flatten)]
    pub caps: Caps,
}

#[derive(Clone, Copy, Debug, Default, serde::Deserialize)]
pub struct Caps {
    pub memory: Option<u64>,
    /// The first one counts.
    pub max_processes: Option<usize>,
}
