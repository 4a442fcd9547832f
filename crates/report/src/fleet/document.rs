//! What is known of a fleet once it has been examined.

use std::path::{Path, PathBuf};

use accelkit_model::{Problem, Verdict};
use jiff::Timestamp;
use serde::Serialize;

use super::history::History;
use super::host_warnings::HostWarning;
use super::network::NetworkTest;
use super::peers::Group;
use super::summary::Runs;
use super::suspect::Suspect;

/// The document `accelkit.fleet/1`.
#[derive(Debug, Serialize)]
pub struct Fleet {
    pub(super) schema: &'static str,
    pub verdict: Verdict,
    pub hosts: usize,
    pub devices: usize,
    /// Of the runs that count.
    pub first_started: Option<Timestamp>,
    pub last_started: Option<Timestamp>,
    pub jobs: Vec<String>,
    pub suspects: Vec<Suspect>,
    /// The suspects' hosts, as Slurm takes them.
    pub hostlist: String,
    pub host_warnings: Vec<HostWarning>,
    pub groups: Vec<Group>,
    /// `None` unless some card has two comparable runs, or has moved.
    pub history: Option<History>,
    pub networks: Vec<NetworkTest>,
    pub problems: Vec<Problem>,
    pub warnings: Vec<Problem>,
    #[serde(skip)]
    pub(super) files: Vec<PathBuf>,
    #[serde(skip)]
    pub(super) runs: Runs,
}

impl Fleet {
    /// The files that were read.
    pub fn inputs(&self) -> impl Iterator<Item = &Path> {
        self.files.iter().map(PathBuf::as_path)
    }
}
