//! Host memory for matrices.

use std::io;
use std::ops::{Deref, DerefMut};

use memmap2::MmapMut;

/// Sizes are rounded to it as on Linux, although large pages need a privilege that users lack.
pub const HUGE_PAGE: usize = 2 << 20;

#[derive(Debug)]
pub struct Pages(MmapMut);

impl Pages {
    pub fn new(bytes: usize) -> io::Result<Self> {
        MmapMut::map_anon(bytes).map(Self).map_err(|error| {
            io::Error::other(format!("the system refused {bytes} bytes of memory: {error}"))
        })
    }
}

impl Deref for Pages {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl DerefMut for Pages {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.0
    }
}
