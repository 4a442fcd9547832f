//! What a worker is told of the GPU that it is pinned to.

use accelkit_model::{DeviceId, PciAddress};
use serde::{Deserialize, Serialize};

/// The GPU that a pinned process should find, by the inventory's account.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Expected {
    pub id: DeviceId,
    pub uuid: Option<String>,
    pub pci: Option<PciAddress>,
    /// Its place among those of its vendor that the process sees. A library needs it to be the first.
    pub ordinal: i32,
    pub architecture: String,
    pub preference: Preference,
    /// Why its vendor's library must be left alone.
    pub library_error: Option<String>,
}

impl Expected {
    pub(crate) fn wants_library(&self) -> bool {
        self.preference != Preference::Portable && self.library_error.is_none()
    }
}

/// Which engines a GPU may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Preference {
    /// The vendor's library, then our matrix kernels, then the portable kernel.
    Library,
    /// Our matrix kernels before the library.
    Matrix,
    /// The portable kernel alone.
    Portable,
}
