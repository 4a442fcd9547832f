//! Why an operation failed.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Error {
    /// This rank's own arguments are wrong.
    #[error("{0}")]
    Invalid(String),
    /// The group can still be used after this, but not after those below.
    #[error("the ranks disagree: {0}")]
    Mismatch(String),
    #[error("{} died", named(.0))]
    Died(Vec<usize>),
    #[error("{} closed the group, or was interrupted", named(.0))]
    Left(Vec<usize>),
    #[error("{} did not arrive {what}", named(.ranks))]
    Timeout { ranks: Vec<usize>, what: String },
    /// `ranks` are all those on the hosts that `what` names.
    #[error("{what}")]
    HostLost { ranks: Vec<usize>, what: String },
    #[error("the wait was interrupted")]
    Interrupted,
    #[error("{} runs on another host, in another container or as another user", named(.0))]
    Elsewhere(Vec<usize>),
    #[error("{0}")]
    System(String),
}

impl Error {
    /// Those that it names as the cause.
    pub fn ranks(&self) -> &[usize] {
        match self {
            Self::Died(ranks) | Self::Left(ranks) | Self::Elsewhere(ranks) => ranks,
            Self::Timeout { ranks, .. } | Self::HostLost { ranks, .. } => ranks,
            _ => &[],
        }
    }

    /// Within `most` bytes, as it passes between ranks.
    pub(crate) fn encoded(&self, most: usize) -> Vec<u8> {
        let whole = serde_json::to_vec(self).expect("it has no maps");
        if whole.len() <= most {
            return whole;
        }
        Self::System(self.to_string().chars().take(most / 8).collect()).encoded(most)
    }
}

pub(crate) fn other_version() -> Error {
    Error::Mismatch("they run different versions of accelkit".to_owned())
}

pub(crate) fn named(ranks: &[usize]) -> String {
    let list = ranks.iter().map(usize::to_string).collect::<Vec<_>>().join(", ");
    format!("rank{} {list}", if ranks.len() == 1 { "" } else { "s" })
}
