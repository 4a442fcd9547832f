//! Whole jobs on the real CPU backend, with faults planted between it and the checks.

use std::cell::Cell;
use std::collections::VecDeque;
use std::time::Duration;

use accelkit_compute::{
    Backend, Buffer, Capabilities, Choice, Engine, Error, Gemm, Isa, Mismatches, Pattern,
    Precision, Priority, Product, Region, Size, Target,
};
use accelkit_model::{Code, FaultKind};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use super::answers::Recipe;
use super::buffers::Buffers;
use super::context::GemmContext;
use super::job::{Burn, Job, Load};
use super::layout::Layout;
use super::operand::Operand;
use super::run::{Parent, run};
use super::{diagnosis, proof};
use crate::inject::flip_bit;
use crate::runner::job_error::close;
use crate::runner::overlap::Schedule;
use crate::runner::protocol::Question;
use crate::runner::reporter::ProgressReporter;
use crate::runner::stats::JobStats;

/// Four exact sets, one repetition to try the diagnosis, and two dense sets twice each.
const SET_UP: u64 = 9;
const WARMUP: u64 = 2;
/// Enough for both kinds of phase.
const TIMED: u64 = 40;

fn cpu(threads: usize, isa: Isa) -> Box<dyn Backend> {
    Target::Cpu { threads, isa }.open(Priority::Normal).unwrap()
}

/// Computes through `fault`, which gets the healthy backend and the product's number from 0.
struct Faulty<F> {
    healthy: Box<dyn Backend>,
    fault: F,
    products: u64,
    queue_depth: usize,
    /// They are computed only when they are collected.
    queue: VecDeque<[Region; 3]>,
    /// Digests keep their first answer for each region until a product is written there.
    stale_digests: Option<Vec<(Region, u64)>>,
}

fn faulty<F: FnMut(&mut dyn Backend, [Region; 3], u64)>(fault: F) -> Faulty<F> {
    Faulty {
        healthy: cpu(1, Isa::supported()[0]),
        fault,
        products: 0,
        queue_depth: 1,
        queue: VecDeque::new(),
        stale_digests: None,
    }
}

impl<F: FnMut(&mut dyn Backend, [Region; 3], u64)> Backend for Faulty<F> {
    fn allocate(&mut self, bytes: usize) -> Result<Region, Error> {
        self.healthy.allocate(bytes)
    }
    fn release(&mut self, buffer: Buffer) {
        self.healthy.release(buffer);
    }
    fn write(&mut self, to: Region, data: &[u8]) -> Result<(), Error> {
        self.healthy.write(to, data)
    }
    fn read(&mut self, from: Region, out: &mut [u8]) -> Result<(), Error> {
        self.healthy.read(from, out)
    }
    fn prepare(&mut self, gemm: Gemm, choice: &Choice) -> Result<Engine, Error> {
        Ok(Engine { queue_depth: self.queue_depth, ..self.healthy.prepare(gemm, choice)? })
    }
    fn fill(&mut self, region: Region, pattern: Pattern, first: u64) -> Result<(), Error> {
        self.healthy.fill(region, pattern, first)
    }
    fn check(&mut self, region: Region, pattern: Pattern, first: u64) -> Result<Mismatches, Error> {
        self.healthy.check(region, pattern, first)
    }
    fn capabilities(&self, size: Size) -> Capabilities {
        self.healthy.capabilities(size)
    }
    fn priority(&self) -> Priority {
        self.healthy.priority()
    }
    fn submit(&mut self, a: Region, b: Region, c: Region) -> Result<(), Error> {
        assert!(self.queue.len() < self.queue_depth && self.queue.iter().all(|abc| abc[2] != c));
        self.queue.push_back([a, b, c]);
        Ok(())
    }
    fn collect(&mut self) -> Result<Product, Error> {
        let [a, b, c] = self.queue.pop_front().unwrap();
        Ok(Product { time: self.multiply(a, b, c)?, digest: self.digest(c)? })
    }
    fn multiply(&mut self, a: Region, b: Region, c: Region) -> Result<Duration, Error> {
        self.stale_digests.iter_mut().for_each(|known| known.retain(|(of, _)| *of != c));
        (self.fault)(self.healthy.as_mut(), [a, b, c], self.products);
        self.products += 1;
        Ok(Duration::from_millis(1))
    }
    fn digest(&mut self, of: Region) -> Result<u64, Error> {
        let fresh = self.healthy.digest(of)?;
        let Some(known) = &mut self.stale_digests else { return Ok(fresh) };
        known.push((of, fresh));
        Ok(known.iter().find(|(region, _)| *region == of).unwrap().1)
    }
}

fn multiply(backend: &mut dyn Backend, [a, b, c]: [Region; 3]) {
    backend.multiply(a, b, c).unwrap();
}

fn edit(backend: &mut dyn Backend, region: Region, change: impl FnOnce(&mut [u8])) {
    let mut bytes = vec![0; region.bytes];
    backend.read(region, &mut bytes).unwrap();
    change(&mut bytes);
    backend.write(region, &bytes).unwrap();
}

fn force_bit(element: &mut [u8], bit: usize, to: bool) {
    element[bit / 8] = element[bit / 8] & !(1 << (bit % 8)) | u8::from(to) << (bit % 8);
}

fn burn_over(backend: &mut dyn Backend, gemm: Gemm, seed: u64, outputs: u64) -> JobStats {
    let capabilities = backend.capabilities(gemm.size);
    let fewest = Layout::within(gemm, 0, &capabilities);
    let bytes = fewest.bytes() + (outputs - 2) * fewest.stride();
    let job = Job {
        layout: Layout::within(
            gemm,
            bytes,
            &Capabilities { largest_buffer_bytes: 3 * fewest.stride(), ..capabilities },
        ),
        seed,
        autotune: false,
        load: Load::Burn(Burn {
            warmup: WARMUP,
            iterations: Some(TIMED),
            duration: None,
            dense_phase: Duration::ZERO,
            inject: None,
        }),
    };
    let reporter = ProgressReporter::new(&|_| {});
    let ask = |question| match question {
        Question::Agree(proposal) => proposal,
        Question::Compute(_) | Question::NextOrder(..) => unreachable!(),
    };
    let ended = run(
        backend,
        &job,
        &reporter,
        Schedule::new(vec![false]).turn(0, &reporter),
        Parent { ask: &ask, shares_answers: false },
    );
    reporter.record(|stats| {
        close(stats, ended);
        stats.clone()
    })
}

fn burn(backend: &mut dyn Backend, gemm: Gemm, seed: u64) -> JobStats {
    burn_over(backend, gemm, seed, 2)
}

fn gemms(sizes: std::ops::Range<usize>) -> impl Strategy<Value = Gemm> {
    let oblong =
        [sizes.clone(), sizes.clone(), sizes.clone()].prop_map(|[m, n, k]| Size { m, n, k });
    let size = prop_oneof![sizes.prop_map(Size::square), oblong];
    (select(&Precision::PORTABLE), size).prop_map(|(precision, size)| Gemm { precision, size })
}

fn bits(text: &Option<String>) -> u64 {
    u64::from_str_radix(&text.as_ref().unwrap()[2..], 16).unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 400,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn healthy_device_never_fails(
        gemm in prop_oneof![4 => gemms(1..5), 4 => gemms(5..70), 1 => gemms(70..270)],
        seed: u64,
        threads in 1..6usize,
        isa in select(Isa::supported()),
        outputs in 2..9u64,
    ) {
        let stats = burn_over(cpu(threads, isa).as_mut(), gemm, seed, outputs);
        prop_assert_eq!((&stats.faults, &stats.problem), (&Vec::new(), &None));
        prop_assert!(stats.completed && stats.proved && stats.checked == TIMED && stats.wrong == 0);
    }

    #[test]
    fn flip_in_any_product_is_located(
        gemm in gemms(1..60),
        seed: u64,
        (element, bit) in any::<(Index, Index)>(),
        when in prop_oneof![0..SET_UP, SET_UP..SET_UP + WARMUP + TIMED],
        (queue_depth, outputs) in (1..4usize, 2..5u64),
    ) {
        let (Size { m, n, .. }, output) = (gemm.size, gemm.precision.output());
        let (element, bit) = (element.index(m * n), bit.index(8 * output.bytes()));
        let was_zero = Cell::new(false);
        let backend = faulty(|backend, abc, product| {
            multiply(backend, abc);
            if product == when {
                edit(backend, abc[2], |c| was_zero.set(output.bits_at(c, element) == 0));
                flip_bit(backend, abc[2], (8 * output.bytes() * element + bit) as u64).unwrap();
            }
        });
        let stats = burn_over(&mut Faulty { queue_depth, ..backend }, gemm, seed, outputs);
        // Until there is a reference, −0 is as right as 0.
        prop_assume!(!(when < SET_UP && was_zero.get() && bit == 8 * output.bytes() - 1));

        let [fault] = &stats.faults[..] else { panic!("{:?}", stats.faults) };
        prop_assert_eq!((fault.kind, fault.repeats), (FaultKind::WrongValue, Some(false)));
        prop_assert_eq!(fault.row.zip(fault.column), Some(((element / n) as u64, (element % n) as u64)));
        prop_assert_eq!(fault.iteration, (when + 1).checked_sub(SET_UP + WARMUP).filter(|&it| it > 0));
        // The screen knows a dense element only to within its rounding.
        if ![5, 7].contains(&when) {
            prop_assert_eq!(bits(&fault.expected) ^ bits(&fault.actual), 1 << bit);
        }
        prop_assert_eq!(stats.checked, if when < SET_UP { 0 } else { TIMED });
    }

    #[test]
    fn paired_flips_and_swaps_are_caught(
        gemm in gemms(2..40),
        seed: u64,
        (first, distance, bit) in any::<(Index, Index, Index)>(),
        (swap, always, sign) in any::<(bool, bool, bool)>(),
        when in SET_UP..SET_UP + WARMUP + TIMED,
    ) {
        let (count, width) = (gemm.size.m * gemm.size.n, gemm.precision.output().bytes());
        let first = first.index(count);
        let second = (first + 1 + distance.index(count - 1)) % count;
        let bit = if sign { 8 * width - 1 } else { bit.index(8 * width) };
        let changed = Cell::new(false);
        let stats = burn(&mut faulty(|backend, abc, product| {
            multiply(backend, abc);
            if always || product == when {
                edit(backend, abc[2], |c| {
                    let before = c.to_vec();
                    if swap {
                        (0..width).for_each(|at| c.swap(first * width + at, second * width + at));
                    } else {
                        [first, second].iter().for_each(|at| c[at * width + bit / 8] ^= 1 << (bit % 8));
                    }
                    changed.set(changed.get() || before != c);
                });
            }
        }), gemm, seed);
        prop_assert_eq!(!stats.faults.is_empty(), changed.get());
    }

    #[test]
    fn bit_stuck_across_a_tile_in_every_product_is_caught(
        gemm in gemms(16..70),
        seed: u64,
        (top, left, bit) in any::<(Index, Index, Index)>(),
        stuck_at: bool,
    ) {
        // Fewer products of bf16 values cannot fill the last bits of a sum.
        let k = gemm.size.k + if gemm.precision == Precision::Bf16 { 160 } else { 0 };
        let gemm = Gemm { size: Size { k, ..gemm.size }, ..gemm };
        let (Size { m, n, .. }, width) = (gemm.size, gemm.precision.output().bytes());
        let (top, left, bit) = (top.index(m - 15), left.index(n - 15), bit.index(8 * width));
        let stats = burn(&mut faulty(|backend, abc, _| {
            multiply(backend, abc);
            edit(backend, abc[2], |c| for at in 0..256 {
                force_bit(&mut c[((top + at / 16) * n + left + at % 16) * width..], bit, stuck_at);
            });
        }), gemm, seed);
        let fault = stats.faults.first().expect("the fault was missed");
        prop_assert!((top..top + 16).contains(&(fault.row.unwrap() as usize)));
        prop_assert!((left..left + 16).contains(&(fault.column.unwrap() as usize)));
        prop_assert_eq!(fault.repeats, Some(true));
    }

    #[test]
    fn skipped_write_is_caught(
        gemm in gemms(1..12),
        seed: u64,
        (queue_depth, outputs) in (1..4usize, 2..6u64),
        when in SET_UP..SET_UP + WARMUP + TIMED,
    ) {
        let backend = faulty(|backend, abc, product| if product != when { multiply(backend, abc) });
        let stats = burn_over(&mut Faulty { queue_depth, ..backend }, gemm, seed, outputs);
        prop_assert_eq!(stats.wrong + stats.wrong_in_warmup, 1);
    }

    #[test]
    fn decayed_input_is_blamed_on_memory_and_mended(
        gemm in gemms(4..40),
        seed: u64,
        (element, side) in any::<(Index, bool)>(),
        iteration in 1..=32u64,
    ) {
        let Operand { rows, columns: n, element: input, .. } = Operand::inputs(gemm)[usize::from(side)];
        let (element, width) = (element.index(rows * n), input.bytes());
        let stats = burn(&mut faulty(|backend, abc, product| {
            if product + 1 == SET_UP + WARMUP + iteration {
                flip_bit(backend, abc[usize::from(side)], (8 * width * (element + 1) - 1) as u64).unwrap();
            }
            multiply(backend, abc);
        }), gemm, seed);
        let [fault] = &stats.faults[..] else { panic!("{:?}", stats.faults) };
        prop_assert_eq!((fault.kind, fault.iteration), (FaultKind::Memory, Some(iteration)));
        prop_assert_eq!(fault.matrix.as_deref(), Some(if side { "B" } else { "A" }));
        prop_assert_eq!(fault.row.zip(fault.column), Some(((element / n) as u64, (element % n) as u64)));
        prop_assert_eq!((stats.wrong, stats.checked), (1, TIMED));
    }
}

#[test]
fn every_cpu_kernel_passes_the_proof() {
    for isa in Isa::supported() {
        for precision in Precision::PORTABLE.into_iter().chain([Precision::Int8]) {
            let gemm = Gemm { precision, size: Size { m: 33, n: 35, k: 1100 } };
            let mut backend = cpu(1, isa);
            if backend.prepare(gemm, &Choice::First).unwrap().name == format!("cpu-{isa}") {
                let stats = burn(backend.as_mut(), gemm, 7);
                assert_eq!(
                    (&stats.faults, &stats.problem),
                    (&Vec::new(), &None),
                    "{isa} {precision}"
                );
                assert!(stats.proved && stats.checked == TIMED, "{isa} {precision}");
            }
        }
    }
}

#[test]
fn every_bit_of_every_element_of_every_set_is_caught_and_located() {
    for precision in Precision::PORTABLE {
        let (gemm, reporter) = (Gemm::square(precision, 7), ProgressReporter::new(&|_| {}));
        let mut backend = cpu(1, Isa::supported()[0]);
        let (capabilities, schedule) =
            (backend.capabilities(gemm.size), Schedule::new(vec![false]));
        let context =
            &mut GemmContext::new(backend.as_mut(), gemm, &reporter, schedule.turn(0, &reporter));
        let recipe =
            Recipe { gemm, exactness: context.prepare(&Choice::First).unwrap().exactness, seed: 3 };
        let buffers = Buffers::for_proof(Layout::within(gemm, 0, &capabilities), context).unwrap();
        let sets = proof::establish(context, &buffers, recipe, None).unwrap();
        let (c, spare) = (buffers.outputs.place(0), buffers.outputs.place(1));
        let width = 8 * precision.output().bytes() as u64;
        for (set, bit) in sets
            .exact
            .iter()
            .chain(&sets.dense)
            .flat_map(|set| (0..49 * width).map(move |bit| (set, bit)))
        {
            let (row, column) = ((bit / width / 7) as usize, (bit / width % 7) as usize);
            context.product(set.regions(), c).unwrap();
            let right = context.peek(c, row, column).unwrap().0;
            flip_bit(context.backend, c, bit).unwrap();
            assert_ne!(context.digest(c).unwrap(), set.digest);
            let fault = diagnosis::diagnose(context, set, c, spare).unwrap();
            assert_eq!(fault.row.zip(fault.column), Some((row as u64, column as u64)));
            assert_eq!(bits(&fault.expected) ^ bits(&fault.actual), 1 << (bit % width));
            if set.kept.is_none() {
                let place =
                    set.answer.judge(context, c).unwrap().damage.map(|it| it.first.unwrap());
                let changed = context.peek(c, row, column).unwrap().0 != right;
                assert_eq!(place.map(|it| (it.row, it.column)), changed.then_some((row, column)));
            }
        }
    }
}

/// A unit that misreads its inputs, which themselves stay intact in memory.
fn misreading(gemm: Gemm, side: usize, misread: impl Fn(&mut [u8])) -> JobStats {
    let mut backend = faulty(|backend, mut abc, _| {
        let mut bytes = vec![0; abc[side].bytes];
        backend.read(abc[side], &mut bytes).unwrap();
        bytes.chunks_mut(gemm.precision.input().bytes()).for_each(&misread);
        abc[side] = backend.allocate(bytes.len()).unwrap();
        backend.write(abc[side], &bytes).unwrap();
        multiply(backend, abc);
        backend.release(abc[side].buffer);
    });
    burn(&mut backend, gemm, 5)
}

#[test]
fn any_stuck_bit_of_either_input_is_caught() {
    for precision in Precision::PORTABLE {
        for bit in 0..8 * precision.input().bytes() {
            for (side, stuck_at) in [(0, false), (0, true), (1, false), (1, true)] {
                let gemm = Gemm::square(precision, 48);
                let stats = misreading(gemm, side, |element| force_bit(element, bit, stuck_at));
                let repeats = stats.faults.first().map(|fault| fault.repeats);
                assert_eq!(repeats, Some(Some(true)), "{precision} bit {bit} {side} {stuck_at}");
            }
        }
    }
}

#[test]
fn tf32_does_not_pass_for_fp32() {
    let truncate = |element: &mut [u8]| (0..13).for_each(|bit| force_bit(element, bit, false));
    let stats = misreading(Gemm::square(Precision::Fp32, 300), 0, truncate);
    assert_eq!(stats.faults[0].set.as_deref(), Some("wide-a"));
}

#[test]
fn dense_product_that_is_repeatably_far_off_is_caught_by_the_screen() {
    let mut backend = faulty(|backend, abc, product| {
        multiply(backend, abc);
        if product >= 5 {
            edit(backend, abc[2], |c| c.chunks_mut(4 * 50).for_each(|row| row[28..32].fill(0)));
        }
    });
    let stats = burn(&mut backend, Gemm::square(Precision::Fp32, 50), 1);
    assert_eq!(
        (stats.faults[0].set.as_deref(), stats.faults[0].column),
        (Some("dense-1"), Some(7))
    );
}

#[test]
fn digest_that_cannot_see_a_change_stops_the_run_without_a_pass() {
    let mut backend = faulty(|backend, abc, _| multiply(backend, abc));
    backend.stale_digests = Some(Vec::new());
    let stats = burn(&mut backend, Gemm::square(Precision::Fp32, 9), 1);
    assert_eq!((stats.problem.unwrap().code, stats.proved), (Code::SelfCheck, false));
}
