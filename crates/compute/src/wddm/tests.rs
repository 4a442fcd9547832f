use std::cell::Cell;
use std::rc::Rc;

use super::*;
use crate::{Isa, Precision, Target};

fn cpu(budget: impl Fn() -> io::Result<Budget> + 'static) -> Wddm {
    let target = Target::Cpu { threads: 1, isa: Isa::supported()[0] };
    Wddm::new(target.open(Priority::Normal).unwrap(), move || budget().map(Some))
}

#[test]
fn product_in_bands_has_the_bits_of_the_whole() {
    let mut backend = cpu(|| Ok(Budget { granted_bytes: u64::MAX, used_bytes: 0 }));
    let gemm = Gemm { precision: Precision::Fp32, size: Size { m: 777, n: 50, k: 33 } };
    let [a, b, whole] = gemm.operand_bytes().map(|bytes| backend.allocate(bytes).unwrap());
    for input in [a, b] {
        let values = (0..input.bytes / 4).flat_map(|at| ((at * 7 % 23) as f32).to_ne_bytes());
        backend.write(input, &values.collect::<Vec<_>>()).unwrap();
    }
    let plain = backend.prepare(gemm, &Choice::First).unwrap().algorithm;
    backend.submit(a, b, whole).unwrap();
    let expected = backend.collect().unwrap().digest;

    let name = Bands::within(gemm, gemm.flops() / 4.0).unwrap().name(plain.clone());
    assert_ne!(name, plain);
    assert_eq!(backend.prepare(gemm, &Choice::Named(name.clone())).unwrap().algorithm, name);
    let banded = backend.allocate(whole.bytes).unwrap();
    backend.submit(a, b, banded).unwrap();
    assert_eq!(backend.collect().unwrap().digest, expected);
    let other = backend.prepare(gemm, &Choice::Except(vec![name]));
    assert!(other.is_err() || other.unwrap().algorithm != plain);
}

#[test]
fn nothing_runs_on_more_memory_than_the_budget_even_if_that_shrinks() {
    let granted = Rc::new(Cell::new(3 << 20));
    let told = Rc::clone(&granted);
    let mut backend = cpu(move || Ok(Budget { granted_bytes: told.get(), used_bytes: 1 << 20 }));
    assert_eq!(backend.capabilities(Size::square(64)).free_bytes, Some(2 << 20));
    assert!(matches!(backend.allocate((2 << 20) + 1), Err(Error::OutOfMemory(_))));
    let gemm = Gemm::square(Precision::Fp32, 64);
    let [a, b, c] = gemm.operand_bytes().map(|bytes| backend.allocate(bytes).unwrap());
    backend.prepare(gemm, &Choice::First).unwrap();
    backend.multiply(a, b, c).unwrap();
    granted.set(1 << 19);
    assert!(matches!(backend.submit(a, b, c), Err(Error::OutOfMemory(_))));
}

#[test]
fn only_a_loss_that_took_as_long_as_the_watchdog_is_a_reset() {
    let lost = || Err::<(), _>(Error::Lost(String::new()));
    assert_eq!(as_reset(Instant::now(), lost()), lost());
    let long_ago = Instant::now() - Duration::from_secs(2);
    assert_eq!(as_reset(long_ago, lost()), Err(Error::Reset(String::new())));
}

#[test]
fn algorithm_that_a_faster_card_chose_is_timed_too() {
    let mut backend = cpu(|| Ok(Budget { granted_bytes: u64::MAX, used_bytes: 0 }));
    let gemm = Gemm { precision: Precision::Fp32, size: Size { m: 1 << 18, n: 256, k: 32 } };
    backend.longest_launch = Duration::from_secs(1 << 20);
    let name = backend.prepare(gemm, &Choice::First).unwrap().algorithm;
    assert!(backend.bands.is_none());
    assert_eq!(backend.prepare(gemm, &Choice::Named(name.clone())).unwrap().algorithm, name);
    backend.longest_launch = Duration::ZERO;
    let refusal = backend.prepare(gemm, &Choice::Named(name)).unwrap_err().to_string();
    assert!(refusal.contains("Windows resets"), "{refusal}");
}

#[test]
fn probe_is_divisible_as_the_product_is() {
    assert_eq!([7, 1024, 1025, 8192, 8191, 5000].map(probe_side), [7, 1024, 769, 1024, 1023, 904]);
}
