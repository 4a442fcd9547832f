//! What a wrong copy looked like.

use accelkit_compute::{Mismatches, Pattern, WrongWord};
use accelkit_model::{Code, Fault, FaultKind, Problem, counted};

/// What a buffer holds: a pattern, from this index on.
#[derive(Clone, Copy, Debug)]
pub(super) struct Content {
    pub pattern: Pattern,
    pub first: u64,
}

/// `earlier` is what lay there before the copy. The message goes on from "a copy".
pub(super) fn describe(
    found: &Mismatches,
    expected: Content,
    earlier: Option<Content>,
    words: u64,
) -> Option<Fault> {
    let actual = |word: &WrongWord| expected.pattern.word(word.index) ^ word.bits;
    let place = |word: &WrongWord| word.index - expected.first;
    let was_there = |word: &WrongWord| {
        earlier.is_some_and(|it| it.pattern.word(it.first + place(word)) == actual(word))
    };
    // A failing checker could report any index.
    let is_within = |word: &&WrongWord| word.index.wrapping_sub(expected.first) < words;
    let located = || found.located.iter().filter(is_within);
    let first = located().min();
    let amount = match found.count {
        0 => return None,
        all if all == words => "every word".to_owned(),
        some => counted(some, "word"),
    };
    let message = match first {
        Some(_) if located().all(|word| actual(word) == 0) => format!("had zeros in {amount}"),
        Some(_) if located().all(was_there) => format!("left stale data in {amount}"),
        _ => format!("changed {amount}"),
    };
    let bits = |word: u64| format!("{word:#018x}");
    Some(Fault {
        address: first.map(|word| 8 * place(word)),
        expected: first.map(|word| bits(expected.pattern.word(word.index))),
        actual: first.map(|word| bits(actual(word))),
        wrong_elements: Some(found.count),
        ..Fault::of(FaultKind::Memory, &Problem::new(Code::BadTransfer, message, ""))
    })
}
