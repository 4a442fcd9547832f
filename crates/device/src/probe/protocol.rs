//! What probes are asked, and what they answer.

use std::path::PathBuf;

use accelkit_model::{Attachment, Found, LibraryRecord, PeerLinks, Readings, Vendor};
use serde::{Deserialize, Serialize};

/// The role under which a launcher's command must call [`crate::serve_probe`].
pub const PROBE_ROLE: &str = "probe";

/// Why a source has no cards to show.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum SourceError {
    NotInstalled,
    /// The library's own answer, with its status code if it has one.
    Failed(Option<i64>, String),
    /// The probe crashed or hung.
    Broken(String),
}

impl From<accelkit_driver::Error> for SourceError {
    fn from(error: accelkit_driver::Error) -> Self {
        match error {
            accelkit_driver::Error::NotInstalled { .. } => Self::NotInstalled,
            error => Self::Failed(error.status(), error.to_string()),
        }
    }
}

/// A question that takes a probe of its own.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Inquiry {
    OpenclDevices,
    DisplayAdapters,
    RuntimeOrder(Vendor),
    MatrixLibrary(Vendor),
    Shown(Vendor),
    /// With the root of the kernel's files.
    Adapters(PathBuf),
}

/// What a round asks of a card.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) enum Wanted {
    Readings,
    Usage,
    Location,
}

/// Where a card is, and what it is linked to.
pub(crate) type Location = (Attachment, Vec<PeerLinks>);

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Request {
    /// With the name of a source, and the root of the kernel's files.
    Start(String, PathBuf),
    Read {
        round: u64,
        cards: Vec<usize>,
        wanted: Wanted,
    },
    /// In place of `Start`: one question, after which the probe ends.
    Ask(Inquiry),
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Reply {
    /// Each card's outline.
    Started(Result<Vec<Vec<Found>>, SourceError>),
    Libraries(Vec<LibraryRecord>),
    Opened(usize),
    Identified(usize, Vec<Found>),
    Read {
        card: usize,
        round: u64,
        readings: Vec<Readings>,
    },
    Located(usize, Location),
}
