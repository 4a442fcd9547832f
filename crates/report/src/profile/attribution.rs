//! Gives each launch's device time to the range and to the operator in which it was made.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use super::events::{Executed, Launch, Span};
use crate::import::Interner;

/// Spans that are open beyond so many are passed over.
const MOST_OPEN: usize = 256;

/// The nanoseconds of each call in the order of time, by name and device.
pub(super) type Series = BTreeMap<(u32, u32), Vec<u64>>;

struct Open {
    span: Span,
    by_device: Vec<(u32, u64)>,
}

impl Open {
    fn new(span: Span) -> Self {
        Self { span, by_device: Vec::new() }
    }

    fn add(&mut self, device: u32, nanos: u64) {
        match self.by_device.iter_mut().find(|(known, _)| *known == device) {
            Some((_, sum)) => *sum = sum.saturating_add(nanos),
            None => self.by_device.push((device, nanos)),
        }
    }

    fn close(&self, into: &mut Series) {
        for &(device, nanos) in &self.by_device {
            into.entry((self.span.name, device)).or_default().push(nanos);
        }
    }
}

fn close_before(time: i64, open: &mut Vec<Open>, into: &mut Series) {
    open.extract_if(.., |it| it.span.end <= time).for_each(|it| it.close(into));
}

/// Notes in each launch what it led to. Those that led to nothing go, and the rest are put in the
/// order of time.
pub(super) fn join(launches: &mut Vec<Launch>, work: &[Executed], device_of: impl Fn(u32) -> u32) {
    launches.sort_unstable_by_key(|launch| (launch.correlation, launch.time));
    launches.dedup_by_key(|launch| launch.correlation);
    for executed in work.iter().filter(|it| it.correlation != 0) {
        if let Ok(at) = launches.binary_search_by_key(&executed.correlation, |it| it.correlation) {
            launches[at].device = Some(device_of(executed.row));
            launches[at].device_nanos = launches[at].device_nanos.saturating_add(executed.nanos());
        }
    }
    launches.retain(|launch| launch.device.is_some());
    launches.sort_unstable_by_key(|launch| launch.time);
}

/// Outer spans come before those that they hold.
pub(super) fn sort(spans: &mut [Span]) {
    spans.sort_unstable_by_key(|span| (span.start, Reverse(span.end)));
}

/// The innermost range of the launching thread has it, under a name such as `step > forward`. On a
/// thread that has none, such as torch's for the backward pass, the process's latest has it.
pub(super) fn to_ranges(
    launches: &[Launch],
    ranges: &[Span],
    names: &mut Interner<u8>,
    into: &mut Series,
) {
    let name = names.intern(b"(outside the ranges)");
    let mut outside = Open::new(Span { start: 0, end: 0, name, thread: 0 });
    let (mut ranges, mut open) = (ranges.iter().peekable(), Vec::<Open>::new());
    for launch in launches {
        while let Some(&range) = ranges.next_if(|range| range.start <= launch.time) {
            close_before(range.start, &mut open, into);
            let holds = |it: &&Open| it.span.thread == range.thread && it.span.end >= range.end;
            let name = open.iter().rfind(holds).map_or(range.name, |outer| {
                names.intern(&[names.get(outer.span.name), b" > ", names.get(range.name)].concat())
            });
            open.extend((open.len() < MOST_OPEN).then(|| Open::new(Span { name, ..range })));
        }
        close_before(launch.time, &mut open, into);
        let own = open.iter().rposition(|it| it.span.thread == launch.thread);
        let range = own.or(open.len().checked_sub(1)).map_or(&mut outside, |at| &mut open[at]);
        range.add(launch.device.unwrap_or(0), launch.device_nanos);
    }
    open.iter().chain([&outside]).for_each(|it| it.close(into));
}

/// The outermost `aten::` operator has it, since those that it calls differ between vendors. Where
/// there is none, the innermost operator has it.
pub(super) fn to_operators(
    launches: &[Launch],
    operators: &[Span],
    names: &mut Interner<u8>,
    into: &mut Series,
) {
    let name = names.intern(b"(outside the operators)");
    let mut outside = Open::new(Span { start: 0, end: 0, name, thread: 0 });
    let (mut operators, mut threads) =
        (operators.iter().peekable(), HashMap::<u32, Vec<Open>>::new());
    for launch in launches {
        while let Some(&operator) = operators.next_if(|it| it.start <= launch.time) {
            if operator.end > launch.time {
                let open = threads.entry(operator.thread).or_default();
                close_before(operator.start, open, into);
                open.extend((open.len() < MOST_OPEN).then(|| Open::new(operator)));
            }
        }
        let open = threads.entry(launch.thread).or_default();
        close_before(launch.time, open, into);
        let outermost = open.iter().position(|it| names.get(it.span.name).starts_with(b"aten::"));
        let operator =
            outermost.or(open.len().checked_sub(1)).map_or(&mut outside, |at| &mut open[at]);
        operator.add(launch.device.unwrap_or(0), launch.device_nanos);
    }
    let mut left: Vec<&Open> = threads.values().flatten().collect();
    left.sort_by_key(|it| it.span.start);
    left.into_iter().chain([&outside]).for_each(|it| it.close(into));
}

/// Shortens each operator by the time of those that it called. They come [sorted](sort).
pub(super) fn keep_own_times(operators: &mut [Span]) {
    let mut threads = HashMap::<u32, Vec<(usize, i64)>>::new();
    for at in 0..operators.len() {
        let inner = operators[at];
        let open = threads.entry(inner.thread).or_default();
        while open.pop_if(|(_, end)| *end <= inner.start).is_some() {}
        if let Some(&(outer, end)) = open.last() {
            let (outer, shared) = (&mut operators[outer], inner.end.min(end).abs_diff(inner.start));
            outer.end = outer.end.saturating_sub_unsigned(shared).max(outer.start);
        }
        open.push((at, inner.end));
    }
}
