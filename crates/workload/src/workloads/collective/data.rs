//! Each rank's input, and the exact answer to each collective.
//!
//! An element is ±2ᵉ·(a + b·(rank + 1)), where all but the rank follow from its position. The bounds
//! on a and b keep every partial sum an integer below 2²⁴ times that power, so fp32 adds the ranks
//! exactly in any order. That leaves the lowest bits at zero, so now and then one rank alone has a
//! number, of all 24 bits. The sign and the power move the rest.

use std::ops::Range;

use accelkit_compute::{Collective, digest};

use crate::random::Key;

/// Inputs repeat after this many elements: a prime, so that a misplaced chunk does not look right.
const PERIOD: usize = 65_521;
/// One element in so many is zero on all ranks but one.
const SOLO: usize = 7;
/// Successive operations read the input from successive offsets, so each has another answer.
pub(super) const TURNS: usize = 3;
pub(super) const TURN_BYTES: usize = 256;

pub(super) struct Data {
    /// One period of each rank's input, and then of their sum.
    tiles: Vec<Vec<u8>>,
}

/// `bytes` of a tile, from `start` on and around again.
#[derive(Clone, Copy)]
pub(super) struct Stretch<'a> {
    tile: &'a [u8],
    start: usize,
    pub bytes: usize,
}

impl Data {
    pub(super) fn new(seed: u64, ranks: usize) -> Self {
        let (key, n) = (Key::new(seed).child("collective"), ranks as u64);
        let (most_a, most_b) = ((1 << 23) / n, (1 << 23) / (n * (n + 1) / 2));
        let tile = |rank: Option<u64>| {
            let (count, weight) = rank.map_or((n, n * (n + 1) / 2), |rank| (1, rank + 1));
            let element = |index: usize| {
                let draw = |which, bound| key.below(4 * index + which, bound);
                let whole = match rank {
                    _ if !index.is_multiple_of(SOLO) => {
                        count * draw(0, most_a) + weight * (1 + draw(1, most_b - 1))
                    }
                    Some(rank) if rank != draw(0, n) => 0,
                    _ => 1 << 23 | draw(1, 1 << 23),
                };
                let scale = (draw(2, 2) << 31) | ((27 + draw(3, 200)) << 23);
                (whole as f32 * f32::from_bits(scale as u32)).to_le_bytes()
            };
            (0..PERIOD).flat_map(element).collect()
        };
        Self { tiles: (0..n).map(Some).chain([None]).map(tile).collect() }
    }

    pub(super) fn input(&self, rank: usize, Range { start, end }: Range<usize>) -> Stretch<'_> {
        Stretch { tile: &self.tiles[rank], start, bytes: end - start }
    }

    /// A rank's output, as one stretch, or as one from each rank.
    pub(super) fn answer(
        &self,
        (operation, size): (Collective, usize),
        rank: usize,
        turn: usize,
    ) -> Vec<Stretch<'_>> {
        let (ranks, start) = (self.tiles.len() - 1, turn * TURN_BYTES);
        let part =
            |index: usize| start + index * (size / ranks)..start + (index + 1) * (size / ranks);
        let from_each = |index| (0..ranks).map(|from| self.input(from, part(index))).collect();
        match operation {
            Collective::AllReduce => vec![self.input(ranks, start..start + size)],
            Collective::ReduceScatter => vec![self.input(ranks, part(rank))],
            Collective::AllGather => from_each(0),
            Collective::AllToAll => from_each(rank),
        }
    }
}

impl Stretch<'_> {
    /// Its bytes in pieces of whole words, each with its offset.
    pub(super) fn pieces(self) -> impl Iterator<Item = (usize, Vec<u8>)> {
        const PIECE: usize = 128 << 10;
        (0..self.bytes).step_by(PIECE).map(move |offset| {
            let (start, bytes) =
                ((self.start + offset) % self.tile.len(), PIECE.min(self.bytes - offset));
            let first = &self.tile[start..self.tile.len().min(start + bytes)];
            (offset, [first, &self.tile[..bytes - first.len()]].concat())
        })
    }
}

/// Of stretches of one length, which follow each other.
pub(super) fn digest_of(answer: &[Stretch<'_>]) -> u64 {
    let shares = answer.iter().enumerate().flat_map(|(index, &stretch)| {
        stretch.pieces().map(move |(offset, bytes)| digest(&bytes, index * stretch.bytes + offset))
    });
    shares.fold(0, u64::wrapping_add)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn values(stretches: &[Stretch<'_>]) -> Vec<f32> {
        let bytes: Vec<u8> =
            stretches.iter().flat_map(|it| it.pieces()).flat_map(|it| it.1).collect();
        assert_eq!(digest(&bytes, 0), digest_of(stretches));
        bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect()
    }

    #[test]
    fn ranks_add_up_to_the_answer_in_either_order() {
        for ranks in [2, 3, 16, 72] {
            let (data, size) = (Data::new(ranks as u64, ranks), 8 * PERIOD);
            let input = |rank| values(&[data.input(rank, TURN_BYTES..TURN_BYTES + size)]);
            let inputs: Vec<_> = (0..ranks).map(input).collect();
            let sums = values(&data.answer((Collective::AllReduce, size), 0, 1));
            for (index, sum) in sums.into_iter().enumerate() {
                let terms = inputs.iter().map(|input| input[index]);
                assert_eq!([terms.clone().sum::<f32>(), terms.rev().sum()], [sum; 2]);
                let is_solo = ((index + TURN_BYTES / 4) % PERIOD).is_multiple_of(SOLO);
                assert!(sum.is_normal() && (is_solo || inputs[0][index] != inputs[1][index]));
            }
        }
    }

    #[test]
    fn every_bit_of_an_element_takes_both_values() {
        let words = values(&[Data::new(1, 8).input(3, 0..1 << 16)]).into_iter().map(f32::to_bits);
        let seen = words.fold([0, 0], |[ones, zeros], word| [ones | word, zeros | !word]);
        assert_eq!(seen, [u32::MAX; 2]);
    }
}
