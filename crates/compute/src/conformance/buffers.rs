//! Copies, digests, memory patterns and the benchmarks' kernels.

use super::finding::{Nonconformance, ensure};
use crate::{
    Backend, Error, GRANULE, MAX_LOCATED, Microbench, Pattern, Priority, Region, WrongWord, digest,
    mix,
};

type Checked = Result<(), Nonconformance>;

pub(super) fn contents(backend: &mut dyn Backend, region: Region) -> Result<Vec<u8>, Error> {
    let mut bytes = vec![0; region.bytes];
    backend.read(region, &mut bytes).map(|()| bytes)
}

/// Memory starts as ones, and keeps what is written.
pub fn memory(backend: &mut dyn Backend) -> Checked {
    let region = backend.allocate(21)?;
    backend.write(region.part(5, 3), b"abc")?;
    let found = contents(backend, region)?;
    backend.release(region.buffer);
    let expected = [&[0xFF; 5][..], b"abc", &[0xFF; 13]].concat();
    ensure(found == expected, format!("a new buffer with three bytes written reads {found:02x?}"))
}

/// The device's digest is the host's, at any length up to about `longest`.
pub fn digests(backend: &mut dyn Backend, longest: usize) -> Checked {
    let data: Vec<u8> = (0..longest as u64 + 100).map(|at| mix(at) as u8).collect();
    let region = backend.allocate(data.len())?;
    backend.write(region, &data)?;
    for (offset, length) in [(0, 1), (0, 8), (8, 7), (16, 28), (0, data.len()), (24, longest)] {
        let found = backend.digest(region.part(offset, length))?;
        let is_right = found == digest(&data[offset..][..length], 0);
        ensure(is_right, format!("the digest of {length} bytes at {offset} is wrong"))?;
    }
    backend.release(region.buffer);
    Ok(())
}

/// A pattern is written in its place, and wrong words are counted and located.
pub fn patterns(backend: &mut dyn Backend) -> Checked {
    pattern(backend, Pattern::random(mix(1), mix(2)))?;
    pattern(backend, Pattern::stepped(mix(3), mix(4)))
}

fn pattern(backend: &mut dyn Backend, pattern: Pattern) -> Checked {
    const FIRST: u64 = 5 << 32;
    let (frame, words) = (backend.allocate(4 * GRANULE)?, GRANULE as u64 / 4);
    let region = frame.part(GRANULE, 2 * GRANULE);
    backend.fill(region, pattern, FIRST)?;
    let expected = (FIRST..FIRST + words).flat_map(|index| pattern.word(index).to_le_bytes());
    let margin = vec![0xFF; GRANULE];
    let framed = [margin.clone(), expected.collect(), margin].concat();
    ensure(contents(backend, frame)? == framed, "a pattern is wrong, or is out of its place")?;

    let all = backend.check(region, pattern.inverted(), FIRST)?;
    let has_all = (all.count, all.located.len()) == (words, MAX_LOCATED);
    ensure(has_all, format!("{} of {words} wrong words were counted", all.count))?;
    ensure(backend.check(region, pattern, FIRST)?.count == 0, "right words were counted as wrong")?;
    let planted = [(0, 1), (1, 1 << 63), (777, 0xF0), (words - 1, 1 << 32)]
        .map(|(at, bits)| WrongWord { index: FIRST + at, bits });
    for WrongWord { index, bits } in planted {
        let place = region.part(8 * (index - FIRST) as usize, 8);
        backend.write(place, &(pattern.word(index) ^ bits).to_le_bytes())?;
    }
    let mut found = backend.check(region, pattern, FIRST)?;
    backend.release(frame.buffer);
    found.located.sort();
    let is_right = found.count == 4 && found.located == planted;
    ensure(is_right, format!("four wrong words were found as {found:?}"))
}

/// The benchmarks' kernels compute what they time.
pub fn microbench(microbench: &mut dyn Microbench) -> Checked {
    let words = |salt: u64| (0..GRANULE as u64 / 4).map(move |at| mix(at + (salt << 32)));
    let bytes =
        |words: &mut dyn Iterator<Item = u64>| words.flat_map(u64::to_le_bytes).collect::<Vec<_>>();
    let mut allocate = || microbench.allocate(2 * GRANULE);
    let [a, b, c, counter] = [allocate()?, allocate()?, allocate()?, allocate()?];
    microbench.write(b, &bytes(&mut words(1)))?;
    microbench.write(c, &bytes(&mut words(2)))?;
    microbench.triad([a, b, c])?;
    let expected =
        bytes(&mut words(1).zip(words(2)).map(|(b, c)| b.wrapping_add(c.wrapping_mul(3))));
    ensure(contents(microbench, a)? == expected, "the triad is wrong")?;
    ensure(microbench.sum(b)?.0 == words(1).fold(0, u64::wrapping_add), "the sum is wrong")?;

    microbench.tick(counter, 5)?;
    let beside = if_supported(microbench.tick_beside(counter, Priority::Normal, ([a, b, c], 1)))?;
    let ticks = u64::MAX.wrapping_add(5 + u64::from(beside.is_some()));
    let counted = [ticks.to_le_bytes(), [0xFF; 8]].concat();
    ensure(contents(microbench, counter.part(0, 16))? == counted, "kernels were miscounted")?;

    let Some(mut pinned) = if_supported(microbench.pin(a.bytes))? else { return Ok(()) };
    microbench.read(a, &mut pinned)?;
    ensure(**pinned == expected, "a copy to pinned memory is wrong")
}

fn if_supported<T>(outcome: Result<T, Error>) -> Result<Option<T>, Error> {
    match outcome {
        Err(Error::Unsupported(_)) => Ok(None),
        other => other.map(Some),
    }
}
