//! Limits the chunks in flight, since a small message waits behind all that the stream has taken.
//!
//! The limit follows the delay: it grows while acknowledgements come nearly as soon as they ever
//! have, and shrinks when they are late. So a long link is filled, and a slow one has a short queue.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

const MIN_CHUNKS: usize = 2;
const MAX_CHUNKS: usize = 256;
const TARGET_DELAY: Duration = Duration::from_millis(8);

#[derive(Debug)]
pub(super) struct Window {
    sent: VecDeque<Instant>,
    chunks: usize,
    quickest: Duration,
    last_shrunk: Option<Instant>,
}

impl Window {
    pub fn new() -> Self {
        let (sent, quickest) = (VecDeque::new(), Duration::MAX);
        Self { sent, chunks: MIN_CHUNKS, quickest, last_shrunk: None }
    }

    pub fn has_room(&self) -> bool {
        self.sent.len() < self.chunks
    }

    pub fn note_sent(&mut self, now: Instant) {
        self.sent.push_back(now);
    }

    pub fn note_acknowledged(&mut self, now: Instant) {
        let was_full = !self.has_room();
        let Some(sent) = self.sent.pop_front() else { return };
        self.quickest = self.quickest.min(now - sent);
        if now - sent <= self.quickest + TARGET_DELAY {
            self.chunks = MAX_CHUNKS.min(self.chunks + usize::from(was_full));
        } else if self.last_shrunk.is_none_or(|shrunk| shrunk <= sent) {
            // One pause makes all chunks in flight late, and must count once.
            (self.chunks, self.last_shrunk) = (MIN_CHUNKS.max(self.chunks * 7 / 8), Some(now));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The share of the time that a link is in use, and the longest wait before it, in milliseconds.
    fn simulate(per_chunk: Duration, latency: Duration) -> (f64, u128) {
        const CHUNKS: u32 = 20_000;
        let (mut window, start, mut due) = (Window::new(), Instant::now(), VecDeque::new());
        let (mut now, mut free, mut longest) = (start, start, Duration::ZERO);
        for _ in 0..CHUNKS {
            while !window.has_room() {
                now = due.pop_front().unwrap();
                window.note_acknowledged(now);
            }
            window.note_sent(now);
            longest = longest.max(free.saturating_duration_since(now));
            free = free.max(now) + per_chunk;
            due.push_back(free + latency);
        }
        ((per_chunk * CHUNKS).div_duration_f64(free - start), longest.as_millis())
    }

    #[test]
    fn link_is_kept_busy_with_a_short_queue() {
        for (per_chunk, latency) in [(50, 100), (500, 200), (5000, 200), (500, 20_000)] {
            let (busy, wait) =
                simulate(Duration::from_micros(per_chunk), Duration::from_micros(latency));
            assert!(busy > 0.9 && wait <= 40, "{per_chunk} and {latency} us: {busy}, {wait} ms");
        }
    }
}
