//! Ranks are threads here. The Python tests use processes, and kill them.
#![allow(clippy::unwrap_used)]

mod hosts;
mod messages;
mod network;

use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use accelkit_collective::Reduction::{And, Average, Max, Min, Or, Product, Sum, Xor};
use accelkit_collective::{
    Call, Carrier, Error, FileStore, Libraries, Options, ProcessGroup, Reduction, Roster, Store,
    Value,
};
use half::{bf16, f16};
use network::{End, Wires};
use rand_core::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;

/// Each rank's host is a letter. These are even and uneven, in order and mixed.
const SEVERAL_HOSTS: [&str; 5] = ["ab", "aabb", "abc", "abaca", "abbbcd"];

fn on_hosts<T: Send>(
    hosts: &str,
    wires: &Arc<Wires>,
    body: impl Fn(ProcessGroup) -> T + Sync,
) -> Vec<T> {
    let folder = tempfile::tempdir().unwrap();
    let store = Arc::new(FileStore::new(folder.path().join("store")).unwrap());
    let options = Options { timeout: Duration::from_secs(60), ..Options::default() };
    let one = |rank: usize| {
        let (host, place) =
            ((hosts[rank..=rank].into(), hosts[rank..=rank].into()), (rank, hosts.len()));
        let roster = Roster::gather_on(&*store, ("", ""), place, host, options.timeout, &|| false);
        let carrier = Carrier::Network(Arc::new(End(wires.clone(), rank)));
        let libraries = Libraries { for_gpus: None, between_hosts: Some((carrier, store.clone())) };
        body(ProcessGroup::form(&roster.unwrap(), options, libraries, &|| false).unwrap())
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> = (0..hosts.len()).map(|rank| scope.spawn(move || one(rank))).collect();
        threads.into_iter().map(|it| it.join().unwrap()).collect()
    })
}

fn ranks_on<T: Send>(hosts: &str, body: impl Fn(ProcessGroup) -> T + Sync) -> Vec<T> {
    on_hosts(hosts, &Arc::default(), body)
}

fn ranks<T: Send>(size: usize, body: impl Fn(ProcessGroup) -> T + Sync) -> Vec<T> {
    ranks_on(&"a".repeat(size), body)
}

/// Every rank can make any rank's data.
fn data<T>(seed: usize, length: usize, make: impl Fn(u64) -> T) -> Vec<T> {
    let mut random = Pcg64Mcg::seed_from_u64(seed as u64);
    (0..length).map(|_| make(random.next_u64())).collect()
}

/// Lengths on both sides of a line, of the one-shot limit and of a chunk.
fn lengths(seed: usize, width: usize) -> Vec<usize> {
    let edges = [0, 64, 16 << 10, (128 << 10) * (1 + seed % 3)];
    let near = edges.into_iter().zip(data(seed, 4, |it| it as usize % 3));
    near.map(|(edge, step)| (edge / width + step).saturating_sub(1)).collect()
}

fn reductions<T: Value + PartialEq + Debug>(
    group: &ProcessGroup,
    hows: &[Reduction],
    make: impl Fn(u64) -> T + Copy,
    reference: impl Fn(Reduction, &mut dyn Iterator<Item = T>) -> T,
) {
    let (rank, size) = (group.rank(), group.size());
    for (turn, &how) in hows.iter().enumerate() {
        let length = lengths(size + turn, size_of::<T>())[(turn + size + T::NAME.len()) % 4];
        let all: Vec<_> = (0..size).map(|it| data(it + turn, length, make)).collect();
        let expected: Vec<T> =
            (0..length).map(|at| reference(how, &mut all.iter().map(|it| it[at]))).collect();
        let case = format!("{how:?} of {length} {} on {size} ranks", T::NAME);

        let mut own = all[rank].clone();
        group.all_reduce(&mut own, how).unwrap();
        assert!(own == expected, "all_reduce: {case}");
        let root = turn % size;
        let got = group.start(Call::Reduce(how, root), vec![], vec![all[rank].clone()]).unwrap();
        let unchanged = &all[rank];
        assert!(
            got.wait().unwrap()[0] == *if rank == root { &expected } else { unchanged },
            "reduce: {case}"
        );
        let part = length / size;
        group
            .run(Call::ReduceScatter(how), &[&all[rank][..part * size]], &mut [&mut own[..part]])
            .unwrap();
        assert!(own[..part] == expected[rank * part..][..part], "reduce_scatter: {case}");
    }
}

macro_rules! floats {
    ($group:expr, $integer:expr, $($type:ty as $wide:ty: $narrow:expr),*) => {$(
        let make = |bits: u64| $narrow($integer(bits) as $wide / (1 << 30) as $wide);
        reductions::<$type>($group, &[Sum, Product, Min, Max, Average], make, |how, values| {
            let values = values.map(<$wide>::from);
            $narrow(match how {
                Sum => values.reduce(|a, b| a + b).unwrap(),
                Average => values.reduce(|a, b| a + b).unwrap() / $group.size() as $wide,
                Product => values.product(),
                Min => values.reduce(<$wide>::min).unwrap(),
                _ => values.reduce(<$wide>::max).unwrap(),
            })
        });
    )*};
}

macro_rules! integers {
    ($group:expr, $($type:ty),*) => {$(
        let hows = [Sum, Product, Min, Max, Average, And, Or, Xor];
        reductions::<$type>($group, &hows, |bits| bits as $type, |how, values| match how {
            Sum => values.fold(0, <$type>::wrapping_add),
            Product => values.fold(1, <$type>::wrapping_mul),
            Min => values.min().unwrap(),
            Max => values.max().unwrap(),
            Average => (values.map(i128::from).sum::<i128>() / $group.size() as i128) as $type,
            And => values.fold(!0, |a, b| a & b),
            Or => values.fold(0, |a, b| a | b),
            Xor => values.fold(0, |a, b| a ^ b),
        });
    )*};
}

#[test]
fn reductions_give_every_rank_the_bits_of_a_plain_loop() {
    for size in 1..=8 {
        ranks(size, |group| {
            floats!(&group, |it| it as i32, f32 as f32: f32::from, f64 as f64: f64::from);
            floats!(&group, |it| it as i32, f16 as f32: f16::from_f32, bf16 as f32: bf16::from_f32);
            integers!(&group, i8, u8, i16, u16, i32, u32, i64, u64);
            reductions(
                &group,
                &[Sum, Product, Min, Max],
                |bits| bits % 3 == 0,
                |how, values| {
                    let count = values.filter(|&it| it).count();
                    if matches!(how, Sum | Max) { count > 0 } else { count == size }
                },
            );
            for length in (0..4).map(|it| 32_768 * (1 + it) + 777 * it).filter(|_| size == 2) {
                let of = |rank| data(rank, length, |bits| bits as i32 as f32);
                let expected: Vec<f32> = of(0).iter().zip(of(1)).map(|(a, b)| a + b).collect();
                let (mut all, mut one) = (of(group.rank()), of(group.rank()));
                group.all_reduce(&mut all, Sum).unwrap();
                group.run(Call::Reduce(Sum, 1), &[], &mut [&mut one]).unwrap();
                assert!(all == expected && one == if group.rank() == 1 { expected } else { of(0) });
            }
            for how in [Min, Max] {
                let mut nan = [if group.rank() == size / 2 { f32::NAN } else { 1.0 }];
                group.all_reduce(&mut nan, how).unwrap();
                assert!(nan[0].is_nan());
            }
        });
    }
}

/// Floats that are small powers of two give the same in any order.
#[test]
fn reductions_between_hosts_give_the_values_of_a_plain_loop() {
    for hosts in SEVERAL_HOSTS {
        ranks_on(hosts, |group| {
            let power = |bits: u64| [-2i64, -1, 1, 2, 4][bits as usize % 5] << 30;
            floats!(&group, power, f32 as f32: f32::from, bf16 as f32: bf16::from_f32);
            integers!(&group, i8, u64);
        });
    }
}

#[test]
fn data_is_moved_as_a_plain_reference_moves_it() {
    for hosts in (1..=8).map(|it| &"aaaaaaaa"[..it]).chain(SEVERAL_HOSTS) {
        let size = hosts.len();
        ranks_on(hosts, |group| {
            let (rank, each) = (group.rank(), |make: &dyn Fn(usize) -> Vec<u16>| {
                (0..size).map(make).collect::<Vec<_>>()
            });
            let run =
                |call, inputs, outputs| group.start(call, inputs, outputs).unwrap().wait().unwrap();
            for (turn, length) in lengths(size, 2)
                .into_iter()
                .chain([if size == 2 || hosts.contains('b') { 1_100_001 } else { 150_001 }])
                .enumerate()
            {
                let (root, blank) = (turn % size, || vec![0u16; length]);
                let of = |from: usize| data(from + turn, length, |bits| bits as u16);
                assert!(run(Call::Broadcast(root), vec![], vec![of(rank)]) == [of(root)]);
                assert!(
                    run(Call::AllGather, vec![of(rank)], vec![vec![0; size * length]])
                        == [each(&of).concat()]
                );
                let gathered = run(Call::Gather(root), vec![of(rank)], each(&|_| blank()));
                assert!(gathered == if rank == root { each(&of) } else { each(&|_| blank()) });
                assert!(
                    run(Call::Scatter(root), each(&|to| of(to + rank)), vec![blank()])
                        == [of(rank + root)]
                );

                let pair = |from: usize, to: usize| {
                    data(8 * from + to, length * ((from + 2 * to) % 3) / 2, |bits| bits as u16)
                };
                let outputs = each(&|from| vec![0; pair(from, rank).len()]);
                assert!(
                    run(Call::AllToAll, each(&|to| pair(rank, to)), outputs)
                        == each(&|from| pair(from, rank))
                );

                let (to, from, tag) = ((rank + turn) % size, (rank + 8 * size - turn) % size, -7);
                let sending = group.start(Call::Send { to, tag }, vec![of(rank)], vec![]).unwrap();
                let (mut got, named) = (blank(), (turn % 2 == 0).then_some(from));
                assert_eq!(
                    group.run(Call::Receive { from: named, tag }, &[], &mut [&mut got]),
                    Ok(from)
                );
                assert!(got == of(from) && sending.wait().is_ok());
                group.barrier().unwrap();
            }
        });
    }
}

#[test]
fn disagreement_is_one_error_on_every_rank_and_touches_nothing() {
    ["aaa", "aab", "aba"].into_iter().for_each(disagree);
}

fn disagree(hosts: &str) {
    let said = ranks_on(hosts, |group| {
        let (is_odd, mut data) = (group.rank() == 1, vec![1f32; 100_000]);
        let pick = |odd: usize, even: usize| if is_odd { odd } else { even };
        let errors = [
            group.all_reduce(&mut data[..pick(7, 100_000)], Sum),
            group.all_reduce(&mut data[..2], if is_odd { Max } else { Sum }),
            if is_odd {
                group.all_reduce(&mut [0i32; 2], Sum)
            } else {
                group.all_reduce(&mut data[..2], Sum)
            },
            if is_odd { group.barrier() } else { group.all_reduce(&mut data[..0], Sum) },
            group.run(Call::Broadcast(pick(1, 0)), &[], &mut [&mut data[..1]]).map(drop),
            group.run(Call::AllToAll, &[&[0f32; 3]], &mut [&mut data[..pick(6, 3)]]).map(drop),
        ];
        let refused =
            group.run(Call::Broadcast(pick(9, 0)), &[], &mut [&mut data[..1]]).unwrap_err();
        assert_eq!(matches!(refused, Error::Invalid(_)), is_odd, "{refused}");
        group.all_reduce(&mut data, Sum).unwrap();
        assert!(data.iter().all(|&it| it == 3.0));
        errors.map(|it| it.unwrap_err().to_string().replace("the ranks disagree: ", ""))
    });
    assert!(said.iter().all(|it| *it == said[0]));
    let usual = "ranks 0, 2 made all_reduce (sum) of";
    let expected = [
        format!("{usual} 100000 float32; rank 1 made all_reduce (sum) of 7 float32"),
        format!("{usual} 2 float32; rank 1 made all_reduce (max) of 2 float32"),
        format!("{usual} 2 float32; rank 1 made all_reduce (sum) of 2 int32"),
        format!("{usual} 0 float32; rank 1 made barrier"),
        "ranks 0, 2 made broadcast of 1 float32 with root 0; rank 1 made broadcast of 1 float32 with root 1".into(),
        "in all_to_all, rank 0 sends 1 elements to rank 1, which expects 2".into(),
    ];
    assert_eq!(said[0], expected);
}

#[test]
fn timeout_names_the_absent_and_a_rank_that_left_is_named_too() {
    let gate = std::sync::Barrier::new(4);
    ranks(4, |group| {
        gate.wait();
        group.set_timeout(Duration::from_secs(2));
        let early = (group.rank() % 2 == 0).then(|| group.barrier());
        gate.wait();
        let error = early.unwrap_or_else(|| group.barrier()).unwrap_err();
        let said = "ranks 1, 3 did not arrive at barrier within the timeout of 2s; rank 1 has made no call since the group formed";
        assert!(error.to_string().starts_with(said), "{error}");
    });
    let errors = ranks(3, |group| (group.rank() != 2).then(|| group.barrier().unwrap_err()));
    assert_eq!(errors[..2], vec![Some(Error::Left(vec![2])); 2]);
}

#[test]
fn store_counts_survives_half_a_line_and_refuses_other_files() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("store");
    let store = FileStore::new(&path).unwrap();
    store.set("a\n\"", b"\0\n").unwrap();
    assert_eq!(store.add("n", 2), Ok(2));
    std::fs::write(&path, std::fs::read_to_string(&path).unwrap() + "\n[\"n\",[5").unwrap();
    assert_eq!(
        (store.add("n", 3), store.get("a\n\""), store.get("a")),
        (Ok(5), Ok(Some(b"\0\n".into())), Ok(None))
    );
    let options = Options { timeout: Duration::from_millis(20), ..Options::default() };
    assert_eq!(ProcessGroup::new(&store, 1, 3, options).unwrap_err().ranks(), [0, 2]);
    assert!(matches!(ProcessGroup::new(&store, 0, 2, options), Err(Error::Mismatch(_))));
    std::fs::write(&path, "a thesis").unwrap();
    assert!(FileStore::new(&path).is_err() && std::fs::read(&path).unwrap() == b"a thesis");
}

#[test]
fn rank_cannot_be_held_by_two_groups() {
    let (folder, options) = (tempfile::tempdir().unwrap(), Options::default());
    let store = FileStore::new(folder.path().join("store")).unwrap();
    let roster = Roster::gather(&store, ("", ""), (0, 1), options.timeout, &|| false).unwrap();
    let form = || ProcessGroup::form(&roster, options, Libraries::default(), &|| false);
    let _first = form().unwrap();
    assert!(matches!(form(), Err(Error::Invalid(_))));
}
