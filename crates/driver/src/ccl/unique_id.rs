//! What one rank makes and gives to all the others, so that they find each other.

use std::ffi::c_char;

use crate::{Error, ErrorKind};

/// It holds the address at which its maker's process listens, so that process must live on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UniqueId(pub Vec<u8>);

impl UniqueId {
    pub(super) fn of(characters: &[c_char]) -> Self {
        Self(characters.iter().map(|it| it.to_ne_bytes()[0]).collect())
    }

    pub(super) fn characters<const N: usize>(&self) -> Result<[c_char; N], Error> {
        let foreign =
            |_| Error::call("joining", -1, "the id is another library's", ErrorKind::Other);
        let bytes = <[u8; N]>::try_from(self.0.as_slice()).map_err(foreign)?;
        Ok(bytes.map(|byte| c_char::from_ne_bytes([byte])))
    }
}
