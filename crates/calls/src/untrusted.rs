//! What a link accepts from a sandboxed process, beyond what it accepts from any.

use std::io;

use accelkit_os::descriptor::OwnedFd;
use accelkit_os::memory::check_untrusted;
use accelkit_tensor::Borrower;

use super::message::{ENDPOINT, Label, NEW_SLAB};

/// Of one message, and of the slabs that stay mapped. Each takes one of the receiver's mappings.
pub(super) const MAX_PARTS: usize = 8192;
/// Twice the calls that a client may have in flight. More replies wait only if nobody reads them.
pub(super) const MAX_UNSENT: usize = 2048;
/// Of one server.
pub(super) const MAX_CLIENTS: usize = 64;

/// Descriptors must be sound memory, since an endpoint could lead anywhere.
pub(super) fn check(label: Label, file: Option<&OwnedFd>, borrower: &Borrower) -> io::Result<()> {
    let [tag, id, ..] = label;
    if tag == ENDPOINT {
        return Err(io::Error::other("no endpoint may leave a sandbox"));
    }
    if tag >= NEW_SLAB && file.is_some() && !borrower.has_room(MAX_PARTS) {
        return Err(io::Error::other("the sandbox has sent too many copies"));
    }
    file.map_or(Ok(()), |file| check_untrusted(file, id))
}
