//! A product cut into bands of rows, each of which is a launch of its own.

use crate::{ALIGNMENT, Gemm, Region, Size};

/// Every engine's tiles divide this.
pub(super) const COARSE_ROWS: usize = 256;
/// Every engine takes a multiple of this.
const FINE_ROWS: usize = 16;
const SUFFIX: (&str, &str) = (", in bands of ", " rows");

/// All bands have one shape, so that one algorithm serves. Where that does not divide the product,
/// they overlap a little.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Bands {
    whole: Gemm,
    rows: usize,
}

/// The fewest rows after which both A and C are aligned again.
fn aligned_rows(gemm: Gemm) -> usize {
    let [a, _, c] = Gemm { size: Size { m: 1, ..gemm.size }, ..gemm }.operand_bytes();
    (ALIGNMENT >> (a | c | ALIGNMENT).trailing_zeros()).max(FINE_ROWS)
}

impl Bands {
    /// The largest of at most so many operations. `None` if there are none so small.
    pub(super) fn within(whole: Gemm, flops: f64) -> Option<Self> {
        let m = whole.size.m;
        let most = (flops / whole.flops() * m as f64) as usize;
        let in_steps_of = |step: usize| {
            let (steps, rest) = (m / step, m % step);
            let longest = Some(most.checked_sub(rest)? / step).filter(|&it| it > 0)?;
            let exact = (longest.div_ceil(2)..=longest).rfind(|it| steps.is_multiple_of(*it));
            Some(rest + step * exact.unwrap_or_else(|| steps.div_ceil(steps.div_ceil(longest))))
        };
        let cut = || in_steps_of(COARSE_ROWS).or_else(|| in_steps_of(aligned_rows(whole)));
        (most >= m).then_some(m).or_else(cut).map(|rows| Self { whole, rows })
    }

    /// An algorithm's own name, and the bands that [`Self::name`] has added to it.
    pub(super) fn named(whole: Gemm, name: &str) -> (&str, Self) {
        let parts = name.strip_suffix(SUFFIX.1).and_then(|it| it.rsplit_once(SUFFIX.0));
        let parts = parts.and_then(|(own, rows)| Some((own, rows.parse().ok()?)));
        let (own, rows) = parts.unwrap_or((name, whole.size.m));
        (own, Self { whole, rows })
    }

    /// An algorithm may round otherwise on another shape, so the bands are part of its name.
    pub(super) fn name(self, algorithm: String) -> String {
        if self.is_whole() {
            algorithm
        } else {
            format!("{algorithm}{}{}{}", SUFFIX.0, self.rows, SUFFIX.1)
        }
    }

    pub(super) fn is_whole(self) -> bool {
        self.rows == self.whole.size.m
    }

    pub(super) fn gemm(self) -> Gemm {
        Gemm { size: Size { m: self.rows, ..self.whole.size }, ..self.whole }
    }

    fn first_rows(self) -> impl Iterator<Item = usize> {
        let last = self.whole.size.m - self.rows;
        let unit = if self.rows >= COARSE_ROWS { COARSE_ROWS } else { aligned_rows(self.whole) };
        (0..last).step_by((self.rows / unit).max(1) * unit).chain([last])
    }

    /// Each band's part of A and of C. `None` unless the regions are those whole matrices.
    pub(super) fn parts(self, a: Region, c: Region) -> Option<impl Iterator<Item = [Region; 2]>> {
        let ([a_bytes, _, c_bytes], m) = (self.whole.operand_bytes(), self.whole.size.m);
        let part = move |it: Region, first| it.part(it.bytes / m * first, it.bytes / m * self.rows);
        let parts = self.first_rows().map(move |first| [part(a, first), part(c, first)]);
        (a.bytes == a_bytes && c.bytes == c_bytes).then_some(parts)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Buffer, Precision};

    #[test]
    fn bands_cover_every_row_aligned_and_within_the_limit() {
        let mut checked = 0;
        for (m, side) in
            (1..3000).step_by(37).chain([4096]).flat_map(|m| [7, 64, 1000].map(|it| (m, it)))
        {
            let whole = Gemm { precision: Precision::Bf16, size: Size { m, n: side, k: side } };
            let [a, _, c] =
                whole.operand_bytes().map(|bytes| Region { buffer: Buffer(0), offset: 0, bytes });
            for bands in
                [0.6, 0.3, 0.07].map(|it| it * whole.flops()).into_iter().filter_map(|flops| {
                    Bands::within(whole, flops).inspect(|it| assert!(it.gemm().flops() <= flops))
                })
            {
                let mut end = 0;
                for [a, c] in bands.parts(a, c).unwrap() {
                    assert!(c.offset <= end && (a.offset | c.offset) % ALIGNMENT == 0, "{bands:?}");
                    end = c.offset + c.bytes;
                }
                assert_eq!(end, c.bytes, "{bands:?}");
                assert_eq!(Bands::named(whole, &bands.name("own".into())), ("own", bands));
                checked += 1;
            }
        }
        assert!(checked > 500, "{checked}");
    }

    #[test]
    fn usual_sizes_are_divided_exactly_and_a_short_product_not_at_all() {
        let whole = Gemm::square(Precision::Fp32, 8192);
        let rows = |share: f64| Bands::within(whole, share * whole.flops()).map(|it| it.rows);
        assert_eq!(
            [1.0, 0.9, 0.2, 0.01, 0.001].map(rows),
            [Some(8192), Some(4096), Some(1024), Some(64), None]
        );
    }
}
