//! Copies shared memory to the other host, once, and keeps the copies that arrive from there.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::Instant;

use accelkit_model::Logged;
use accelkit_os::descriptor::{read_exact_at, write_all_at};
use accelkit_os::memory::Shared;

use super::frame::{Chunk, Frame};
use super::releases::{self, Released};
use super::stream::Writer;
use super::window::Window;
use crate::lock;

const CHUNK_BYTES: usize = 64 << 10;
/// A copy starts as zeros, so those need not be sent. One turn passes over at most this many.
const SKIPPED_BYTES: usize = 2 << 20;
static ZEROS: [u8; CHUNK_BYTES] = [0; CHUNK_BYTES];

#[derive(Debug)]
pub(super) struct Copies {
    pub window: Window,
    /// The bytes that have been sent of each.
    sent: HashMap<u64, usize>,
    released: Released,
    /// Without inotify, a copy is kept only while this process holds the original.
    unwatched: Vec<(u64, Weak<Shared>)>,
    received: HashMap<u64, Result<Arc<Shared>, String>>,
    chunk: Vec<u8>,
}

fn write(memory: &Shared, offset: usize, data: &[u8]) -> io::Result<()> {
    if !memory.is_sealed() {
        return write_all_at(memory.descriptor()?, data, offset as u64);
    }
    // Only its maker's mapping can change it. A snapshot is a whole number of pages.
    for (word, bytes) in memory.words().iter().skip(offset / 4).zip(data.as_chunks::<4>().0) {
        word.store(u32::from_ne_bytes(*bytes), Relaxed);
    }
    Ok(())
}

impl Copies {
    pub fn new() -> Self {
        let (sent, released, unwatched, received) = Default::default();
        let chunk = vec![0; CHUNK_BYTES];
        Self { window: Window::new(), sent, released, unwatched, received, chunk }
    }

    pub fn is_sent(&self, memory: &Shared) -> bool {
        self.sent.get(&memory.id()) == Some(&memory.bytes())
    }

    pub fn send_chunk(&mut self, memory: &Arc<Shared>, to: &mut Writer) -> io::Result<()> {
        let (id, bytes) = (memory.id(), memory.bytes());
        let offset = match self.sent.entry(id) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                if releases::watch(memory, &self.released).logged().is_none() {
                    self.unwatched.push((id, Arc::downgrade(memory)));
                }
                new.insert(0)
            }
        };
        let (file, last) = (memory.descriptor()?, bytes.min(*offset + SKIPPED_BYTES));
        let (mut start, mut data) = (*offset, 0);
        while data == 0 && start < last {
            let chunk = &mut self.chunk[..CHUNK_BYTES.min(bytes - start)];
            read_exact_at(&file, chunk, start as u64)?;
            if *chunk == ZEROS[..chunk.len()] { start += chunk.len() } else { data = chunk.len() }
        }
        let chunk = Chunk { memory: id, bytes, offset: start, is_sealed: memory.is_sealed() };
        to.put(&Frame::Chunk(chunk), &self.chunk[..data]);
        *offset = start + data;
        self.window.note_sent(Instant::now());
        Ok(())
    }

    /// Lets the peer drop its copies of what has been released here.
    pub fn send_releases(&mut self, to: &mut Writer) {
        let mut gone = std::mem::take(&mut *lock(&self.released));
        let dropped = self.unwatched.extract_if(.., |(_, original)| original.strong_count() == 0);
        gone.extend(dropped.map(|(id, _)| id));
        for memory in gone {
            self.sent.remove(&memory);
            to.put(&Frame::Forget { memory }, &[]);
        }
    }

    /// A failure is kept for the messages that carry this memory.
    pub fn receive_chunk(&mut self, chunk: &Chunk, data: &[u8]) {
        let explain = |error| format!("the receiving host has no memory for it: {error}");
        let make = if chunk.is_sealed { Shared::read_only } else { Shared::new };
        let copy = self.received.entry(chunk.memory);
        let copy = copy.or_insert_with(|| make(chunk.bytes).map_err(explain));
        if let Ok(memory) = copy
            && let Err(error) = write(memory, chunk.offset, data)
        {
            *copy = Err(explain(error));
        }
    }

    pub fn copy_of(&self, id: u64) -> io::Result<Arc<Shared>> {
        self.received.get(&id).ok_or(io::ErrorKind::NotFound)?.clone().map_err(io::Error::other)
    }

    pub fn forget(&mut self, id: u64) {
        self.received.remove(&id);
    }
}
