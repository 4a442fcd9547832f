//! Patterns in host memory that is no backend's, such as what a device copies to and from.

use super::{Cpu, Isa, pattern};
use crate::{Error, GRANULE, Mismatches, Pattern};

/// Both methods panic unless the memory is whole granules, aligned as an allocation is.
pub struct HostPatterns(Cpu);

impl std::fmt::Debug for HostPatterns {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("HostPatterns")
    }
}

impl HostPatterns {
    pub fn new(threads: usize) -> Result<Self, Error> {
        Cpu::open(threads, Isa::supported()[0]).map(Self)
    }

    pub fn fill(&self, bytes: &mut [u8], pattern: Pattern, first: u64) {
        assert!(bytes.len().is_multiple_of(GRANULE));
        pattern::fill(&self.0.team, self.0.isa, bytes, pattern, first);
    }

    pub fn check(&self, bytes: &[u8], pattern: Pattern, first: u64) -> Mismatches {
        assert!(bytes.len().is_multiple_of(GRANULE));
        pattern::check(&self.0.team, self.0.isa, bytes, pattern, first)
    }
}
