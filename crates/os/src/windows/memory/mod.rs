//! Private pages, and sections of the paging file, which other processes open by handle or by name.

mod kept;
mod mapping;
mod pages;

use std::io;

pub use kept::{Kept, Whereabouts};
pub(crate) use mapping::create_read_only;
pub use mapping::{Mapping, create, page_size};
pub use pages::{HUGE_PAGE, Pages};

use super::handles::only_on_linux;
use super::object::AsFd;
use crate::memory::Shared;

/// Nothing tells when a section has lost its last holder.
#[derive(Debug)]
pub enum Leases {}

impl Leases {
    pub fn new() -> io::Result<Self> {
        only_on_linux()
    }

    pub fn watch(&self, _: &Shared) -> io::Result<i32> {
        match *self {}
    }

    pub fn released(&self) -> io::Result<Option<Vec<i32>>> {
        match *self {}
    }

    pub fn watched(&self) -> io::Result<Vec<i32>> {
        match *self {}
    }
}

/// Only a sandbox is not trusted.
pub fn check_untrusted(_: impl AsFd, _: u64) -> io::Result<()> {
    only_on_linux()
}
