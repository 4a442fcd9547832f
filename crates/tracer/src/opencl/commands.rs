//! Keeps the event of each command until it has completed, and then records its times.

use std::collections::{HashMap, VecDeque};
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::runtime::{Device, below, text, value};
use super::sys::*;
use crate::flusher::{self, Occasion};
use crate::linux::{PerProcess, lock, now, thread_id};
use crate::record::{Activity, Api, Operation, Record};
use crate::spool;

pub enum Work {
    Kernel(cl_kernel),
    /// With its bytes, or 0.
    Copy(Operation, usize),
}

struct Command {
    event: cl_event,
    queue: cl_command_queue,
    device: &'static Device,
    operation: Operation,
    name: Vec<u8>,
    bytes: u64,
    correlation: u64,
    queued: u64,
}

#[derive(Default)]
struct Commands {
    /// Never locked across a call into the runtime, whose own threads may queue work too.
    fresh: Mutex<Vec<Command>>,
    waiting: Mutex<HashMap<cl_command_queue, VecDeque<Command>>>,
    count: AtomicU64,
}

static COMMANDS: PerProcess<Commands> = PerProcess::new();

/// `enqueue` makes the program's call with a place for the event, and says whether it succeeded.
///
/// # Safety
/// The queue and the place for the event are the program's. `work` is asked only after a success.
pub unsafe fn trace(
    queue: cl_command_queue,
    wanted: *mut cl_event,
    work: impl FnOnce() -> Work,
    enqueue: impl FnOnce(*mut cl_event) -> bool,
) {
    if !spool::is_recording() {
        enqueue(wanted);
        return;
    }
    let (mut event, queued) = (cl_event::default(), now());
    if !enqueue(&mut event) {
        return;
    }
    // SAFETY: the runtime has accepted the queue and the kernel, and given us the event.
    let (device, (operation, name, bytes)) = unsafe {
        if let Some(wanted) = wanted.as_mut() {
            (below().clRetainEvent)(event);
            *wanted = event;
        }
        let device = value(below().clGetCommandQueueInfo, queue, CL_QUEUE_DEVICE);
        let Some(device) = device.and_then(|id| Device::of(id)) else {
            (below().clReleaseEvent)(event);
            return;
        };
        let name = |kernel| text(below().clGetKernelInfo, kernel, CL_KERNEL_FUNCTION_NAME);
        match work() {
            Work::Kernel(kernel) => (device, (Operation::Kernel, name(kernel), 0)),
            Work::Copy(operation, bytes) => (device, (operation, Vec::new(), bytes as u64)),
        }
    };
    let (commands, is_kernel) = (COMMANDS.get(), operation == Operation::Kernel);
    let (correlation, thread) = (commands.count.fetch_add(1, Relaxed) + 1, thread_id());
    spool::write(Record::Launch { api: Api::Opencl, correlation, thread, time: queued, is_kernel });
    let command = Command { event, queue, device, operation, name, bytes, correlation, queued };
    lock(&commands.fresh).push(command);
}

impl Command {
    /// Whether it has ended. If so, its event is let go.
    fn record(&self) -> bool {
        let Self { event, device, operation, bytes, correlation, .. } = *self;
        // SAFETY: we hold the event until the last call here.
        let times = unsafe {
            let status = value(below().clGetEventInfo, event, CL_EVENT_COMMAND_EXECUTION_STATUS);
            if status.is_some_and(|status: i32| status > CL_COMPLETE) {
                return false;
            }
            let time = |what| value::<_, u64>(below().clGetEventProfilingInfo, event, what);
            let times = time(CL_PROFILING_COMMAND_START).zip(time(CL_PROFILING_COMMAND_END));
            let times = times.map(|(start, end)| {
                let queued =
                    || time(CL_PROFILING_COMMAND_QUEUED).filter(|&it| it > 0).unwrap_or(start);
                let offset =
                    *device.clock_offset.get_or_init(|| self.queued.wrapping_sub(queued()));
                (start.wrapping_add(offset), end.wrapping_add(offset))
            });
            (below().clReleaseEvent)(event);
            times
        };
        let (start, end) = times.unwrap_or_default();
        let (device, name, stream) = (&device.identity[..], &self.name[..], self.queue.0 as u64);
        let api = Api::Opencl;
        let it = Activity { api, operation, device, stream, correlation, start, end, name, bytes };
        spool::write(Record::Activity(it));
        true
    }
}

/// Whether none is left. Unless it is thorough, it stops at each queue's first that has not ended.
pub fn collect(is_thorough: bool) -> bool {
    let commands = COMMANDS.get();
    // A runtime may run the program's callbacks within our calls, and they may come back here.
    let waiting =
        if is_thorough { Some(lock(&commands.waiting)) } else { commands.waiting.try_lock().ok() };
    let Some(mut waiting) = waiting else { return false };
    let fresh = std::mem::take(&mut *lock(&commands.fresh));
    fresh
        .into_iter()
        .for_each(|command| waiting.entry(command.queue).or_default().push_back(command));
    waiting.retain(|_, queue| {
        while queue.front().is_some_and(Command::record) {
            queue.pop_front();
        }
        if is_thorough {
            queue.retain(|command| !command.record());
        }
        !queue.is_empty()
    });
    waiting.is_empty()
}

pub fn flush(occasion: Occasion) {
    if occasion == Occasion::Boundary {
        collect(true);
        // A command that was never flushed need not start. Its event keeps its queue alive.
        let waiting = lock(&COMMANDS.get().waiting);
        // SAFETY: as just said.
        waiting.keys().for_each(|&queue| _ = unsafe { (below().clFlush)(queue) });
    }
    flusher::until_delivered(occasion, || collect(occasion != Occasion::Periodic));
}
