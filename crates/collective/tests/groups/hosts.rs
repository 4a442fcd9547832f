//! What is particular to groups that span hosts.

use std::sync::{Arc, Barrier};
use std::time::Duration;

use accelkit_collective::Error;
use accelkit_collective::Reduction::Sum;

use crate::{data, on_hosts, ranks_on};

#[test]
fn long_arrays_cross_in_windows_and_each_host_sends_them_about_once() {
    const LENGTH: usize = 900_001;
    for hosts in ["aabb", "abcab"] {
        let wires = Arc::default();
        let sums = on_hosts(hosts, &wires, |group| {
            let mut own = data(group.rank(), LENGTH, |bits| bits as i32 as f32);
            group.all_reduce(&mut own, Sum).unwrap();
            own
        });
        let terms =
            Vec::from_iter((0..hosts.len()).map(|it| data(it, LENGTH, |bits| bits as i32 as f32)));
        let on = |host, at: usize| -> f32 {
            hosts.bytes().zip(&terms).filter(|it| it.0 == host).map(|it| it.1[at]).sum()
        };
        let count = usize::from(hosts.bytes().max().unwrap() - b'a') + 1;
        let expected = Vec::from_iter(
            (0..LENGTH).map(|at| (b'a'..).take(count).map(|it| on(it, at)).sum::<f32>()),
        );
        assert!(sums.iter().all(|it| *it == expected), "{hosts}");
        assert_eq!(wires.with(|it| it.bytes) / (4 * LENGTH), 2 * (count - 1));
    }
}

#[test]
fn late_rank_is_named_on_every_host_with_what_it_last_did() {
    let gate = Barrier::new(5);
    let errors = ranks_on("aabbc", |group| {
        group.all_reduce(&mut [1u8; 3], Sum).unwrap();
        // Its own host is the more patient, so the others must ask.
        group.set_timeout(Duration::from_secs(if group.rank() == 0 { 4 } else { 60 }));
        let error = (group.rank() != 3).then(|| group.barrier().unwrap_err());
        gate.wait();
        error
    });
    for error in errors.iter().flatten() {
        let said = "rank 3 did not arrive at barrier within the timeout of 4s; rank 3 last finished all_reduce (sum) of 3 uint8, ";
        assert!(error.to_string().starts_with(said) && error.ranks() == [3], "{error}");
    }
}

#[test]
fn host_whose_link_is_cut_is_named_on_the_others_and_names_them() {
    let (wires, gate) = (Arc::default(), Barrier::new(6));
    let errors = on_hosts("aabbcc", &wires, |group| {
        group.set_timeout(Duration::from_secs(4));
        if gate.wait().is_leader() {
            wires.with(|it| it.cut.extend([2, 3]));
        }
        gate.wait();
        let error = group.all_reduce(&mut [0f32; 9], Sum).unwrap_err().to_string();
        gate.wait();
        error
    });
    let why = "lost: no answer has come from there";
    assert_eq!([0, 1, 4, 5].map(|it| &errors[it]), [&format!("host b (ranks 2, 3) was {why}"); 4]);
    assert!(
        errors[2..4]
            .iter()
            .all(|it| it.starts_with("hosts a (ranks 0, 1), c (ranks 4, 5) were lost"))
    );
}

#[test]
fn host_that_closes_its_connections_or_its_group_is_told_apart() {
    let errors = ranks_on("aab", |group| (group.rank() != 2).then(|| group.barrier().unwrap_err()));
    assert_eq!(errors[..2], [Some(Error::Left(vec![2])), Some(Error::Left(vec![2]))]);

    let (wires, gate) = (Arc::default(), Barrier::new(3));
    let errors = on_hosts("aab", &wires, |group| {
        gate.wait();
        if group.rank() == 2 {
            wires.with(|it| it.broken_off.insert(2));
        }
        gate.wait();
        group.barrier().unwrap_err().to_string()
    });
    assert!(errors[..2].iter().all(|it| it.starts_with("host b (rank 2) was lost")), "{errors:?}");
}

#[test]
fn timeout_too_short_for_an_answer_blames_the_late_rank_and_not_its_host() {
    let gate = Barrier::new(2);
    let errors = ranks_on("ab", |group| {
        group.set_timeout(Duration::from_nanos(1));
        let error = (group.rank() == 0).then(|| group.barrier().unwrap_err());
        gate.wait();
        error
    });
    assert!(
        matches!(&errors[0], Some(Error::Timeout { ranks, .. }) if *ranks == [1]),
        "{errors:?}"
    );
}
