//! The rounds and the pipes, as they stand in `src`, under loom's interleavings of two ranks.
//!
//! Loom's atomics cannot lie in a mapping, so the modules around those two are stand-ins. They also
//! tell loom of each access to the data, and it fails on any two that nothing orders.
#![allow(unsafe_code, clippy::unwrap_used)]
#![allow(dead_code, reason = "the rest of the crate is not here to use it")]

#[path = "../../src/element.rs"]
mod element;
#[path = "../../src/error.rs"]
mod error;
#[path = "../../src/operation.rs"]
mod operation;
#[path = "../../src/pipes.rs"]
mod pipes;
mod rank;
mod reduce;
#[path = "../../src/rounds.rs"]
mod rounds;
mod segment;
mod waiting;

use std::rc::Rc;
use std::sync::atomic::AtomicU64;

use element::{Element, Reduction};
use error::Error;
use operation::{Buffer, Call, Operation};
use rank::Rank;
use rounds::Rounds;
use segment::{CHUNK, PIPE, Segment};
use waiting::Waiter;

struct Member(Rank, AtomicU64);

impl Member {
    fn call(&self, call: Call, input: &[u8], output: &mut [u8]) -> Result<(), Error> {
        let (inputs, outputs) = (vec![Buffer::of(input)], vec![Buffer::of_mut(output)]);
        let mut it = Operation {
            element: Element::new("uint8", 1),
            inputs,
            outputs,
            ..Operation::bare(call)
        };
        it.check(self.0.seat, 2)?;
        let (waiter, other) = (Waiter { own: &self.0 }, 1 - self.0.seat);
        // SAFETY: it is checked, its slices are borrowed, and this rank has one thread.
        unsafe {
            match call {
                Call::Send { .. } => pipes::write(waiter, other, it.inputs[0]).map(drop),
                Call::Receive { .. } => pipes::read(waiter, other, it.outputs[0]).map(drop),
                _ => Rounds::new(waiter, &self.1, Some(&it)).run(&it, it.bytes()),
            }
        }
    }

    fn assert_sum(&self, bytes: usize, seed: u8) {
        let mut data = vec![seed + self.0.seat as u8; bytes];
        self.call(Call::AllReduce(Reduction::Sum), &[], &mut data).unwrap();
        assert_eq!(data, vec![2 * seed + 1; bytes]);
    }
}

fn on_two_ranks(body: fn(u8, &Member)) {
    let mut model = loom::model::Builder::new();
    (model.preemption_bound, model.max_branches) = (Some(2), 10_000);
    model.check(move || {
        let segment = Segment::new();
        let member = |seat| Member(Rank { segment: Rc::clone(&segment), seat }, 0.into());
        let other = member(1);
        let other = loom::thread::spawn(move || body(1, &other));
        body(0, &member(0));
        other.join().unwrap();
    });
}

#[test]
fn slot_is_filled_again_only_once_it_has_been_read() {
    on_two_ranks(|_, member| (1..=3).for_each(|seed| member.assert_sum(8, seed)));
}

#[test]
fn swapped_slots_are_free_for_the_next_operation() {
    fn relay_then_sum<const CHUNKS: usize>(_: u8, member: &Member) {
        member.assert_sum(CHUNKS * CHUNK, 1);
        member.assert_sum(8, 2);
    }
    on_two_ranks(relay_then_sum::<2>);
    on_two_ranks(relay_then_sum::<3>);
}

#[test]
fn disagreement_fails_both_ranks_and_not_the_next_operation() {
    on_two_ranks(|rank, member| {
        let refused = member.call(Call::Broadcast(rank.into()), &[], &mut [rank; 8]);
        assert!(matches!(refused, Err(Error::Mismatch(_))));
        let mut gathered = [9; 2];
        member.call(Call::AllGather, &[rank], &mut gathered).unwrap();
        assert_eq!(gathered, [0, 1]);
    });
}

#[test]
fn message_that_wraps_around_its_pipe_arrives_whole() {
    on_two_ranks(|rank, member| {
        let (sent, mut got) = (std::array::from_fn(|at| at as u8), [0; PIPE + PIPE / 2]);
        if rank == 0 {
            return member.call(Call::Send { to: 1, tag: 7 }, &sent, &mut []).unwrap();
        }
        member.call(Call::Receive { from: None, tag: 7 }, &[], &mut got).unwrap();
        assert_eq!(got, sent);
    });
}
