//! NVIDIA: CUPTI's activity records, and its callbacks for the calls that queue work.
//!
//! `cuInit` loads the library that `CUDA_INJECTION64_PATH` names, and calls `InitializeInjection`.

mod cuda;
mod cuda_sys;
mod records;
mod sys;

use std::ffi::c_void;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, OnceLock};
use std::{mem, ptr};

use cuda::Cuda;
use records::Allocations;
use sys::*;

use crate::flusher::{self, Occasion};
use crate::linux::{Library, PerProcess, c_text, lock, now, thread_id};
use crate::record::{Api, Record, State};
use crate::{buffers, spool};

const OLDEST_MAJOR: i32 = 12;
/// CUDA 13 has fewer than 900.
const MOST_CALLBACKS: u32 = 2048;
const KINDS: [u32; 5] = [
    CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
    CUPTI_ACTIVITY_KIND_MEMCPY,
    CUPTI_ACTIVITY_KIND_MEMCPY2,
    CUPTI_ACTIVITY_KIND_MEMSET,
    CUPTI_ACTIVITY_KIND_MEMORY2,
];

struct Cupti {
    table: Table,
    name: String,
    cuda: Cuda,
}

#[derive(Default)]
struct Tracer {
    cupti: OnceLock<Result<Cupti, String>>,
    /// CUPTI has room for one, so holding it keeps other profilers out.
    subscriber: Mutex<Option<CUpti_SubscriberHandle>>,
    allocations: Mutex<Allocations>,
    /// The graphs that are being captured. A launch into one runs no kernel.
    captures: AtomicUsize,
}

static TRACER: PerProcess<Tracer> = PerProcess::new();

#[derive(Clone, Copy)]
enum Call {
    Kernel,
    OtherWork,
    BeginCapture,
    EndCapture,
}

impl Call {
    fn of(name: &[u8]) -> Option<Self> {
        let starts = [
            ("cuLaunchKernel", Self::Kernel),
            ("cuLaunchCooperativeKernel", Self::Kernel),
            ("cuGraphLaunch", Self::OtherWork),
            ("cuMemcpy", Self::OtherWork),
            ("cuMemset", Self::OtherWork),
            ("cuStreamBeginCapture", Self::BeginCapture),
            ("cuStreamEndCapture", Self::EndCapture),
        ];
        starts.into_iter().find(|(start, _)| name.starts_with(start.as_bytes())).map(|it| it.1)
    }
}

fn loaded() -> Option<&'static Cupti> {
    TRACER.get().cupti.get()?.as_ref().ok()
}

impl Cupti {
    fn load() -> Result<Self, String> {
        let cuda = Cuda::find()?;
        // A CUPTI that is newer than the driver does not start.
        let majors = (OLDEST_MAJOR..=cuda.major_version().max(OLDEST_MAJOR)).rev();
        let names: Vec<_> = majors.map(|major| format!("libcupti.so.{major}")).collect();
        let library = Library::open(&names)?;
        // SAFETY: it is CUPTI.
        let table = unsafe { Table::of(|name| library.symbol(name))? };
        Ok(Self { table, name: library.name, cuda })
    }

    fn check(&self, status: u32) -> Result<(), (State, String)> {
        let state = match status {
            CUPTI_SUCCESS => return Ok(()),
            CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED => State::InUse,
            _ => State::Unavailable,
        };
        let mut text = ptr::null();
        // SAFETY: it leaves the pointer null, or sets it to a constant text.
        let text = unsafe {
            (self.table.cuptiGetResultString)(status, &mut text);
            String::from_utf8_lossy(c_text(text))
        };
        Err((state, format!("{} answered {text} ({status})", self.name)))
    }

    fn enable(
        &self,
        subscriber: &mut Option<CUpti_SubscriberHandle>,
    ) -> Result<(), (State, String)> {
        let (table, mut handle) = (&self.table, CUpti_SubscriberHandle::default());
        // SAFETY: the callbacks have CUPTI's types, and stay loaded.
        unsafe {
            let callback = CUpti_CallbackFunc(on_call);
            self.check((table.cuptiSubscribe)(&mut handle, callback, ptr::null_mut()))?;
            *subscriber = Some(handle);
            for id in 1..MOST_CALLBACKS {
                let (domain, mut name) = (CUPTI_CB_DOMAIN_DRIVER_API, ptr::null());
                if (table.cuptiGetCallbackName)(domain, id, &mut name) == CUPTI_SUCCESS
                    && Call::of(c_text(name)).is_some()
                {
                    self.check((table.cuptiEnableCallback)(1, handle, domain, id))?;
                }
            }
            // torch's profiler leaves a clock of its own behind, which counts cycles.
            let clock = CUpti_TimestampCallbackFunc(now);
            self.check((table.cuptiActivityRegisterTimestampCallback)(clock))?;
            self.check((table.cuptiActivityRegisterCallbacks)(
                CUpti_BuffersCallbackRequestFunc(on_request),
                CUpti_BuffersCallbackCompleteFunc(on_buffer),
            ))?;
            KINDS.into_iter().try_for_each(|kind| self.check((table.cuptiActivityEnable)(kind)))
        }
    }
}

#[unsafe(no_mangle)]
#[allow(non_snake_case)]
pub extern "C" fn InitializeInjection() -> i32 {
    if spool::is_recording() {
        start();
    }
    1
}

pub fn start() {
    let tracer = TRACER.get();
    let mut subscriber = lock(&tracer.subscriber);
    if subscriber.is_some() {
        return;
    }
    let cupti = tracer.cupti.get_or_init(Cupti::load).as_ref();
    let started = cupti
        .map_err(|cause| (State::Unavailable, cause.clone()))
        .and_then(|cupti| cupti.enable(&mut subscriber).map(|()| cupti));
    match started {
        Ok(cupti) => {
            spool::set_status(Api::Cupti, State::Tracing, &cupti.name);
            flusher::register(Api::Cupti, flush);
        }
        Err((state, cause)) => spool::set_status(Api::Cupti, state, &cause),
    }
}

pub fn stop() {
    let tracer = TRACER.get();
    let mut subscriber = lock(&tracer.subscriber);
    spool::clear_status(Api::Cupti);
    let Some((handle, Cupti { table, .. })) = subscriber.take().zip(loaded()) else { return };
    // SAFETY: the handle is CUPTI's. The flush takes back our buffers, which the next profiler
    // would otherwise be handed.
    unsafe {
        KINDS.into_iter().for_each(|kind| _ = (table.cuptiActivityDisable)(kind));
        (table.cuptiActivityFlushAll)(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
        (table.cuptiUnsubscribe)(handle);
    }
    mem::take(&mut *lock(&tracer.allocations));
}

fn flush(occasion: Occasion) {
    let subscriber = lock(&TRACER.get().subscriber);
    let Some(cupti) = subscriber.and(loaded()) else { return };
    // Waiting for a context would spoil a capture.
    if occasion == Occasion::Boundary && TRACER.get().captures.load(Relaxed) == 0 {
        cupti.cuda.synchronize();
    }
    let flags = if occasion == Occasion::Periodic { 0 } else { CUPTI_ACTIVITY_FLAG_FLUSH_FORCED };
    // SAFETY: it may be called on any thread. What a failure holds back is counted as lost.
    unsafe { (cupti.table.cuptiActivityFlushAll)(flags) };
}

unsafe extern "C" fn on_call(_: *mut c_void, domain: u32, _: u32, data: *const c_void) {
    if domain != CUPTI_CB_DOMAIN_DRIVER_API {
        return;
    }
    // SAFETY: in this domain the data has this type, and on exit the call's status is a `CUresult`.
    let (data, call, has_succeeded) = unsafe {
        let data = &*data.cast::<CUpti_CallbackData>();
        if data.callbackSite != CUPTI_API_EXIT {
            return;
        }
        let status = data.functionReturnValue.cast::<u32>().as_ref();
        (data, Call::of(c_text(data.functionName)), status == Some(&cuda_sys::CUDA_SUCCESS))
    };
    let captures = &TRACER.get().captures;
    match call {
        Some(Call::EndCapture) => {
            _ = captures.fetch_update(Relaxed, Relaxed, |it| it.checked_sub(1))
        }
        Some(Call::BeginCapture) if has_succeeded => _ = captures.fetch_add(1, Relaxed),
        Some(call) if has_succeeded => {
            // At exit, the driver may no longer say what its devices are.
            loaded().map(|cupti| cupti.cuda.identity(0));
            spool::write(Record::Launch {
                api: Api::Cupti,
                correlation: data.correlationId.into(),
                thread: thread_id(),
                time: now(),
                is_kernel: matches!(call, Call::Kernel) && captures.load(Relaxed) == 0,
            });
        }
        _ => {}
    }
}

unsafe extern "C" fn on_request(buffer: *mut *mut u8, bytes: *mut usize, most_records: *mut usize) {
    // SAFETY: CUPTI passes three places to fill in.
    unsafe { (*buffer, *bytes, *most_records) = (buffers::lend(), buffers::BYTES, 0) };
}

unsafe extern "C" fn on_buffer(
    context: CUcontext,
    stream: u32,
    buffer: *mut u8,
    bytes: usize,
    used: usize,
) {
    let Some(Cupti { table, cuda, .. }) = loaded().filter(|_| !buffer.is_null()) else { return };
    let (mut record, mut dropped) = (ptr::null_mut(), 0);
    let mut allocations = lock(&TRACER.get().allocations);
    // SAFETY: CUPTI has handed the buffer over, with `used` bytes of records.
    unsafe {
        while (table.cuptiActivityGetNextRecord)(buffer, used, &mut record) == CUPTI_SUCCESS {
            records::write(record, cuda, &mut allocations);
        }
        (table.cuptiActivityGetNumDroppedRecords)(context, stream, &mut dropped);
        // An earlier profiler may have left one of its own behind.
        if bytes == buffers::BYTES {
            buffers::take_back(buffer);
        }
    }
    if dropped > 0 {
        spool::write(Record::Dropped { api: Api::Cupti, count: dropped as u64 });
    }
}
