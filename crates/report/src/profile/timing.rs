//! The figures of one row, from the time of each call.

use std::collections::BTreeMap;

use super::document::Row;

/// Two runs are compared block by block, in so many blocks of consecutive calls.
const BLOCKS: usize = 16;
/// A time recurs if so many calls lie within so many bins of it, which is about 3%.
const RECURRING: usize = 3;
const NEAR: u32 = 2;

pub(super) fn seconds(nanos: u64) -> f64 {
    nanos as f64 / 1e9
}

/// There are 64 to each doubling.
fn bin_of(nanos: u64) -> u32 {
    (nanos as f32).to_bits() >> 17
}

/// What stands for each outlier, by its bin. A kernel's sizes recur, and its hiccups do not. So an
/// outlier is a call above the median whose time does not recur, and it counts as the next shorter.
fn stand_ins(times: impl ExactSizeIterator<Item = u64>) -> BTreeMap<u32, u64> {
    let (count, mut bins) = (times.len(), BTreeMap::<u32, (usize, u64)>::new());
    for nanos in times {
        let (calls, longest) = bins.entry(bin_of(nanos)).or_default();
        (*calls, *longest) = (*calls + 1, nanos.max(*longest));
    }
    let (mut stand_ins, mut shorter, mut usual) = (BTreeMap::new(), 0, 0);
    for (&bin, &(calls, longest)) in &bins {
        let near: usize =
            bins.range(bin.saturating_sub(NEAR)..=bin + NEAR).map(|(_, it)| it.0).sum();
        if near >= RECURRING || 2 * shorter < count {
            usual = longest;
        } else {
            stand_ins.insert(bin, usual);
        }
        shorter += calls;
    }
    stand_ins
}

/// There is at least one call. They come in the order of time, and are left in another.
pub(super) fn row_of<T>(
    name: &str,
    device: &str,
    calls: &mut [T],
    nanos: impl Fn(&T) -> u64,
) -> Row {
    let (count, times) = (calls.len(), || calls.iter().map(&nanos));
    let (total, stand_ins) = (times().map(|it| it as f64).sum::<f64>(), stand_ins(times()));
    let blocks = count.min(BLOCKS);
    let sample = |at: usize| {
        let block = calls[at * count / blocks..(at + 1) * count / blocks].iter().map(&nanos);
        let usual = block.map(|nanos| *stand_ins.get(&bin_of(nanos)).unwrap_or(&nanos) as f64);
        usual.sum::<f64>() / 1e9
    };
    let squares: f64 = times().map(|it| (it as f64 - total / count as f64).powi(2)).sum();
    let row = Row {
        name: name.to_owned(),
        device: device.to_owned(),
        calls: count as u64,
        total_seconds: total / 1e9,
        deviation_seconds: (count > 1).then(|| (squares / (count - 1) as f64).sqrt().round() / 1e9),
        min_seconds: times().min().map(seconds),
        max_seconds: times().max().map(seconds),
        blocks: (0..blocks).map(sample).collect(),
        ..Row::default()
    };
    let mut ranked = |at| nanos(calls.select_nth_unstable_by_key(at, &nanos).1) as f64;
    Row { median_seconds: Some(ranked((count - 1) / 2).midpoint(ranked(count / 2)) / 1e9), ..row }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_keep_a_size_that_recurs_and_leave_out_a_hiccup() {
        let mut calls = [100, 100, 9000, 100, 700, 9010, 100, 100, 8990, 100, 50_000];
        let row = row_of("k", "d", &mut calls, |nanos| *nanos);
        let blocks: Vec<u64> = row.blocks.iter().map(|it| (it * 1e9).round() as u64).collect();
        assert_eq!(blocks, [100, 100, 9000, 100, 100, 9010, 100, 100, 8990, 100, 9010]);
        assert_eq!((row.total_seconds, row.median_seconds), (78_300e-9, Some(100e-9)));
    }
}
