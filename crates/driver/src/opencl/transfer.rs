//! Copies that are timed by the device while the host does something else.

use std::ptr::null;

use super::event::Event;
use super::sys::*;
use super::{Memory, Queue};
use crate::Error;

#[derive(Debug)]
pub enum Transfer<'a> {
    Upload(&'a [u8]),
    Download(&'a mut [u8]),
}

impl Queue {
    /// Calls `meanwhile` once the copy is under way, and returns its event when it has ended.
    pub fn transfer(
        &self,
        transfer: Transfer<'_>,
        (memory, offset): (&Memory, usize),
        meanwhile: &mut dyn FnMut(),
    ) -> Result<Event, Error> {
        let (table, queue, buffer) = (self.device.table, self.handle(), memory.handle());
        // SAFETY: the host's memory is borrowed until after the wait, and the runtime checks the range.
        let event = Event::of(table, |event| unsafe {
            match transfer {
                Transfer::Upload(from) => {
                    let (size, from) = (from.len(), from.as_ptr().cast());
                    table.clEnqueueWriteBuffer(
                        queue,
                        buffer,
                        CL_FALSE,
                        offset,
                        size,
                        from,
                        0,
                        null(),
                        event,
                    )
                }
                Transfer::Download(to) => {
                    let (size, to) = (to.len(), to.as_mut_ptr().cast());
                    table.clEnqueueReadBuffer(
                        queue,
                        buffer,
                        CL_FALSE,
                        offset,
                        size,
                        to,
                        0,
                        null(),
                        event,
                    )
                }
            }
        })?;
        let flushed = self.flush().inspect(|()| meanwhile());
        event.wait().and(flushed).map(|()| event)
    }
}
