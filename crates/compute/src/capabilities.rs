//! What planning needs to know of a backend.

use serde::{Deserialize, Serialize};

use crate::{Offer, Precision};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Capabilities {
    /// For each of [`Precision::ALL`] at the size that was asked about: the preferred engine's
    /// offer, or why there is none.
    pub offers: [Result<Offer, String>; Precision::ALL.len()],
    pub free_bytes: Option<u64>,
    pub largest_buffer_bytes: u64,
    /// Some of its memory may be the host's, even within `free_bytes`.
    pub may_be_paged: bool,
    /// As [`crate::Arch`] counts them.
    pub compute_units: Option<u32>,
    /// How many products may be under way at once.
    pub queue_depth: usize,
    /// It checks products against copies of earlier ones, which take device memory.
    pub keeps_outputs: bool,
    /// How the vendor's library crashed, if these are the capabilities without it.
    pub library_crash: Option<String>,
}

impl Capabilities {
    pub(crate) fn new(offer: impl Fn(Precision) -> Result<Offer, String>) -> Self {
        Self {
            offers: Precision::ALL.map(offer),
            free_bytes: None,
            largest_buffer_bytes: u64::MAX,
            may_be_paged: false,
            compute_units: None,
            queue_depth: 1,
            keeps_outputs: false,
            library_crash: None,
        }
    }

    pub fn offer(&self, precision: Precision) -> Option<&Offer> {
        self.offers[precision as usize].as_ref().ok()
    }

    pub fn lacks(&self, precision: Precision) -> Option<&str> {
        self.offers[precision as usize].as_ref().err().map(String::as_str)
    }

    /// The 16-bit type that loads the device most. No matrix unit that has both is slower in
    /// bf16 by design, and models are trained in that.
    pub fn fastest(&self) -> Precision {
        let rank = |precision| self.offer(precision).map(|offer| offer.matrix_units);
        if rank(Precision::Fp16) > rank(Precision::Bf16) {
            Precision::Fp16
        } else {
            Precision::Bf16
        }
    }
}
