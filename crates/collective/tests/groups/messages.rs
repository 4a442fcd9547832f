//! Sends and receives, within a host and between two.

use accelkit_collective::{Call, Error, ProcessGroup};

use crate::{data, ranks_on};

fn send(to: usize, tag: i32) -> Call {
    Call::Send { to, tag }
}

fn receive(
    group: &ProcessGroup,
    from: Option<usize>,
    tag: i32,
    length: usize,
) -> Result<(usize, Vec<u8>), Error> {
    let mut got = vec![0; length];
    group.run(Call::Receive { from, tag }, &[], &mut [&mut got]).map(|from| (from, got))
}

#[test]
fn tags_are_received_in_any_order_and_each_tags_messages_in_theirs() {
    let messages = [(1, 5), (2, 5_000_000), (1, 70_000), (3, 0), (2, 1), (-4, 300_000)];
    let of = |at: usize| data(at, messages[at].1, |bits| bits as u8);
    for hosts in ["aa", "ab"] {
        ranks_on(hosts, |group| {
            if group.rank() == 0 {
                let start =
                    |at: usize| group.start(send(1, messages[at].0), vec![of(at)], vec![]).unwrap();
                return Vec::from_iter((0..6).map(start))
                    .into_iter()
                    .for_each(|it| drop(it.wait().unwrap()));
            }
            let last = Call::Receive { from: Some(0), tag: -4 };
            let early = group.start(last, vec![], vec![vec![0u8; 300_000]]).unwrap();
            for at in [3, 1, 4, 0, 2] {
                let (tag, length) = messages[at];
                assert!(
                    receive(&group, (at != 4).then_some(0), tag, length).unwrap() == (0, of(at))
                );
            }
            assert!(early.wait().unwrap() == [of(5)]);
        });
    }
}

#[test]
fn receive_from_anyone_takes_its_tag_from_near_and_far() {
    ranks_on("aabb", |group| {
        if group.rank() != 1 {
            let own = vec![group.rank() as u8; 100_000];
            let other = group.start(send(1, 8), vec![vec![9u8]], vec![]).unwrap();
            group.run(send(1, 7), &[&own], &mut []).unwrap();
            return drop(other.wait().unwrap());
        }
        let mut found = [(); 3].map(|()| receive(&group, None, 7, 100_000).unwrap());
        found.sort();
        assert!(found == [0, 2, 3].map(|it| (it, vec![it as u8; 100_000])));
        (0..3).for_each(|_| assert_eq!(receive(&group, None, 8, 1).unwrap().1, [9]));
    });
}

#[test]
fn message_that_does_not_fit_fails_on_both_sides_and_the_next_arrives() {
    for (hosts, length) in [("aa", 2), ("aa", 1_000_000), ("ab", 2), ("ab", 1_000_000)] {
        let said = ranks_on(hosts, |group| {
            if group.rank() == 0 {
                group.barrier().unwrap();
                let error = group.run(send(1, 0), &[&vec![5u8; length]], &mut []).unwrap_err();
                return group.run(send(1, 0), &[&[5u8]], &mut []).map(|_| error).unwrap();
            }
            let wrong =
                group.start(Call::Receive { from: Some(0), tag: 0 }, vec![], vec![vec![0u8]]);
            group.barrier().unwrap();
            assert_eq!(receive(&group, Some(0), 0, 1), Ok((0, vec![5])));
            wrong.unwrap().wait().unwrap_err()
        });
        let expected = format!(
            "rank 0 sent a message of {length} uint8 with tag 0, but rank 1 expected a message of 1 uint8 with tag 0"
        );
        assert_eq!(said, vec![Error::Mismatch(expected); 2]);
    }
}

#[test]
fn ranks_that_both_send_first_go_on_and_learn_of_a_misfit_later() {
    ranks_on("aa", |group| {
        let other = 1 - group.rank();
        for length in [3, 4, 5] {
            group.run(send(other, 0), &[&vec![1u8; length]], &mut []).unwrap();
        }
        group.barrier().unwrap();
        assert_eq!(
            [3, 9, 9].map(|it| receive(&group, Some(other), 0, it).is_ok()),
            [true, false, false]
        );
        group.barrier().unwrap();
        let later =
            [group.run(send(other, 0), &[&[1u8]], &mut []).map(drop), group.drain(&|| false)];
        for (error, length) in later.into_iter().zip([4, 5]) {
            let said = format!("earlier, rank {} sent a message of {length} ", group.rank());
            assert!(error.unwrap_err().to_string().contains(&said));
        }
    });
}
