//! Each ordered pair of seats has a ring of bytes.
#![allow(unsafe_op_in_unsafe_fn, reason = "all of this relies on the contracts of the two calls")]

use std::sync::atomic::Ordering::SeqCst;

use crate::rank::Rank;
use crate::reduce::copy;
use crate::waiting::Waiter;
use crate::{Buffer, Error};

/// The bytes that have been written and not read.
pub(crate) fn held(own: &Rank, from: usize, to: usize) -> usize {
    let head = own.segment.pipe(from, to).0;
    let read = head.read.0.load(SeqCst);
    (head.written.0.load(SeqCst) - read) as usize
}

/// Returns the count of all bytes that have passed our end.
unsafe fn flow(waiter: Waiter<'_>, peer: usize, is_out: bool, data: Buffer) -> Result<u64, Error> {
    let (own, segment) = (waiter.own, &waiter.own.segment);
    let (from, to) = if is_out { (own.seat, peer) } else { (peer, own.seat) };
    let (head, ring) = segment.pipe(from, to);
    let (end, seats) =
        (if is_out { &head.written.0 } else { &head.read.0 }, &segment.common().seats);
    let available = || {
        let held = held(own, from, to);
        if is_out { segment.pipe_bytes() - held } else { held }
    };
    let mut done = 0;
    while done < data.bytes {
        if done > 0 {
            waiter.pace();
        }
        let absent = || vec![own.neighbours()[peer]];
        waiter.wait(&seats[own.seat].waker, || available() > 0, (absent, true))?;
        let at = end.load(SeqCst) as usize % segment.pipe_bytes();
        let step = available()
            .min(data.bytes - done)
            .min(segment.pipe_bytes() - at)
            .min(segment.pipe_bytes() / 4);
        if is_out {
            copy(ring.add(at), data.at(done), step);
        } else if data.address != 0 {
            copy(data.at(done), ring.add(at), step);
        }
        end.fetch_add(step as u64, SeqCst);
        seats[peer].waker.ring_if(|| true);
        done += step;
    }
    Ok(end.load(SeqCst))
}

/// Returns once the pipe has taken it all, with the count of all bytes written to it.
///
/// # Safety
/// The buffer must be live memory of the host, and nothing else may use this end.
pub(crate) unsafe fn write(waiter: Waiter<'_>, to: usize, data: Buffer) -> Result<u64, Error> {
    flow(waiter, to, true, data)
}

/// A buffer at address 0 drops the bytes. Returns the count of all bytes read from the pipe.
///
/// # Safety
/// As for [`write`].
pub(crate) unsafe fn read(waiter: Waiter<'_>, from: usize, data: Buffer) -> Result<u64, Error> {
    flow(waiter, from, false, data)
}
