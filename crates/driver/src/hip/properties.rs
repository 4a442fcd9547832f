//! HIP's own list of its devices, for a system on which no kernel's files list them.

use super::properties_sys::Table;
use super::{check, identities, runtime_library};
use crate::Error;
use crate::abi::{output, text};

#[derive(Clone, Debug)]
pub struct Properties {
    pub pci: String,
    pub name: String,
    /// Such as `gfx1100`.
    pub architecture: String,
    pub memory_bytes: u64,
    pub is_integrated: bool,
}

/// By ordinal.
pub fn properties() -> Result<Vec<Properties>, Error> {
    let (all, table) = (identities()?, Table::of(runtime_library()?));
    let of = |(device, pci)| {
        // SAFETY: the pointer is to a live value.
        let it = output(|out| check(unsafe { table.hipGetDevicePropertiesR0600(out, device) }))?;
        Ok(Properties {
            pci,
            name: text(&it.name),
            // Features follow, as in `gfx90a:xnack-`.
            architecture: text(&it.gcnArchName).split(':').take(1).collect(),
            memory_bytes: it.totalGlobalMem as u64,
            is_integrated: it.integrated != 0,
        })
    };
    (0..).zip(all.into_iter().map(|identity| identity.pci)).map(of).collect()
}
