//! No child can be confined here.

use std::io;

use super::Resident;
use super::handles::only_on_linux;
pub use crate::sandbox_policy::{Access, Caps, Policy};
use crate::{Exit, Invocation};

/// What this system lacks for a sandbox.
pub fn missing() -> Option<String> {
    Some("Windows has neither Landlock nor seccomp".to_owned())
}

#[derive(Debug)]
pub struct Sandboxed {
    pub resident: Resident,
}

impl Sandboxed {
    pub fn start(
        _: &Invocation<'_>,
        _: &[usize],
        _: &Policy,
        _: impl FnOnce(u64) + Send + 'static,
        _: impl FnOnce(Exit) + Send + 'static,
    ) -> io::Result<Self> {
        only_on_linux()
    }
}
