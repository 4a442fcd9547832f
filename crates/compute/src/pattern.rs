//! What the memory test and the link test write: a different 64-bit word for every index.
//!
//! `kernels/pattern.c` is the same function for devices.

use crate::Error;

/// Patterns are written and checked in whole granules.
pub const GRANULE: usize = 64 << 10;
/// So that a device can count wrong words in 32 bits, and no launch runs for long.
pub const LARGEST_SWEEP: usize = 1 << 30;
/// One check tells the places of this many wrong words, and only counts the rest.
pub const MAX_LOCATED: usize = 4096;
pub(crate) const REPORT_BYTES: usize = 8 + 16 * MAX_LOCATED;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pattern {
    /// With its lowest bit set it is odd, which makes the pattern a bijection. That bit itself says
    /// whether the words are mixed.
    pub(crate) spread: u64,
    pub(crate) mask: u64,
}

#[inline(always)]
fn fold(word: u64) -> u64 {
    word ^ (word >> 32)
}

impl Pattern {
    /// Each word holds its own index, xor `mask`.
    pub fn address(mask: u64) -> Self {
        Self { spread: 1, mask }
    }

    /// The arguments should be random.
    pub fn random(spread: u64, mask: u64) -> Self {
        Self { spread: spread | 1, mask }
    }

    /// As `random`, but each word is the last plus a constant, before the mask. With no
    /// multiplication to do, one core checks it as fast as it could copy it.
    pub fn stepped(step: u64, mask: u64) -> Self {
        Self { spread: step & !1, mask }
    }

    fn step(self) -> u64 {
        self.spread | 1
    }

    fn is_mixed(self) -> bool {
        self.spread & 1 == 1
    }

    pub fn inverted(self) -> Self {
        Self { mask: !self.mask, ..self }
    }

    #[inline(always)]
    pub fn word(self, index: u64) -> u64 {
        self.next(&mut index.wrapping_mul(self.step()), self.is_mixed())
    }

    /// `position` is an index times the step. Adding to it saves a multiplication for each word.
    #[inline(always)]
    fn next(self, position: &mut u64, is_mixed: bool) -> u64 {
        let word =
            if is_mixed { fold(fold(*position).wrapping_mul(self.step())) } else { *position };
        *position = position.wrapping_add(self.step());
        word ^ self.mask
    }

    /// The index at which the pattern has this word.
    pub fn index_of(self, word: u64) -> u64 {
        // Each of Newton's steps doubles the right bits, from three.
        let refine = |it: u64, _| it.wrapping_mul(2u64.wrapping_sub(self.step().wrapping_mul(it)));
        let inverse = (0..5).fold(self.step(), refine);
        let word = word ^ self.mask;
        (if self.is_mixed() { fold(fold(word).wrapping_mul(inverse)) } else { word })
            .wrapping_mul(inverse)
    }

    /// Writes host memory whose first word has the index `first`.
    #[inline(always)]
    pub(crate) fn fill(self, bytes: &mut [u8], first: u64) {
        let mut position = first.wrapping_mul(self.step());
        for word in bytes.as_chunks_mut().0 {
            *word = self.next(&mut position, self.is_mixed()).to_le_bytes();
        }
    }

    /// Reads each word of host memory once, because a passing fault would not show twice.
    #[inline(always)]
    pub(crate) fn check(self, bytes: &[u8], first: u64) -> Mismatches {
        match self.is_mixed() {
            true => self.compare::<true>(bytes, first),
            false => self.compare::<false>(bytes, first),
        }
    }

    #[inline(always)]
    fn compare<const IS_MIXED: bool>(self, bytes: &[u8], first: u64) -> Mismatches {
        const BATCH: usize = 64;
        let (mut found, mut wrong) = (Mismatches::default(), [0; BATCH]);
        for (batch, words) in bytes.as_chunks().0.as_chunks::<BATCH>().0.iter().enumerate() {
            let (first, mut any) = (first + (batch * BATCH) as u64, 0);
            let mut position = first.wrapping_mul(self.step());
            for at in 0..BATCH {
                wrong[at] = u64::from_le_bytes(words[at]) ^ self.next(&mut position, IS_MIXED);
                any |= wrong[at];
            }
            if any != 0 {
                found.note(first, &wrong);
            }
        }
        found
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct WrongWord {
    pub index: u64,
    /// What was read, xor what was written.
    pub bits: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Mismatches {
    pub count: u64,
    /// Up to [`MAX_LOCATED`] of them, in any order.
    pub located: Vec<WrongWord>,
}

impl Mismatches {
    #[cold]
    fn note(&mut self, first: u64, differences: &[u64]) {
        for (index, &bits) in (first..).zip(differences).filter(|(_, bits)| **bits != 0) {
            self.count += 1;
            if self.located.len() < MAX_LOCATED {
                self.located.push(WrongWord { index, bits });
            }
        }
    }

    pub(crate) fn absorb(&mut self, other: Self) {
        self.count += other.count;
        self.located.extend(other.located.into_iter().take(MAX_LOCATED - self.located.len()));
    }

    /// Reads a kernel's report, and has its count cleared for the next launch.
    pub(crate) fn from_report(
        read: impl Fn(&mut [u8]) -> Result<(), Error>,
        clear: impl FnOnce() -> Result<(), Error>,
    ) -> Result<Self, Error> {
        let mut count = [0; 8];
        read(&mut count)?;
        let count = u64::from_le_bytes(count);
        if count == 0 {
            return Ok(Self::default());
        }
        let mut report = vec![0; 8 + 16 * count.min(MAX_LOCATED as u64) as usize];
        read(&mut report).and_then(|()| clear())?;
        let located = report[8..].as_chunks().0.as_chunks().0.iter().map(|&[index, bits]| {
            WrongWord { index: u64::from_le_bytes(index), bits: u64::from_le_bytes(bits) }
        });
        Ok(Self { count, located: located.collect() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mix;

    #[test]
    fn any_word_of_any_pattern_tells_its_index() {
        for seed in 1..1000 {
            let (pattern, index) = (Pattern::random(mix(seed), mix(!seed)), mix(seed << 20));
            assert_eq!(pattern.index_of(pattern.word(index)), index);
            let stepped = Pattern::stepped(mix(seed), mix(!seed));
            assert_eq!(stepped.index_of(stepped.word(index)), index);
            assert_eq!(pattern.inverted().word(index), !pattern.word(index));
            assert_eq!(Pattern::address(0).word(index), index);
        }
    }
}
