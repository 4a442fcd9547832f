//! Intel: PTI's views of Level Zero's kernels and copies.
//!
//! Level Zero's loader has no hook for tools. So this library is preloaded, stands in front of the
//! loader's two ways to start, and turns PTI on when one of them has succeeded.

mod sys;

use std::ffi::c_void;
use std::ptr;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, OnceLock};

use sys::*;

use crate::flusher::{self, Occasion};
use crate::linux::{Library, PerProcess, buffer_text, c_text, lock, now};
use crate::record::{
    Activity, Api, DeviceIdentity, Operation, PTI_LIBRARIES, Record, State, uuid_text,
};
use crate::{buffers, spool};

const API: Api = Api::Pti;
const ZE_RESULT_SUCCESS: u32 = 0;
const ZE_RESULT_ERROR_UNINITIALIZED: u32 = 0x7800_0001;
const KINDS: [u32; 4] = [
    PTI_VIEW_DEVICE_GPU_KERNEL,
    PTI_VIEW_DEVICE_GPU_MEM_COPY,
    PTI_VIEW_DEVICE_GPU_MEM_COPY_P2P,
    PTI_VIEW_DEVICE_GPU_MEM_FILL,
];

#[derive(Default)]
struct Tracer {
    pti: OnceLock<Result<(Table, String), String>>,
    /// It is set before PTI starts, which starts Level Zero again, through us.
    was_asked: AtomicBool,
    is_on: Mutex<bool>,
}

static TRACER: PerProcess<Tracer> = PerProcess::new();

fn loaded() -> Option<&'static Table> {
    TRACER.get().pti.get()?.as_ref().ok().map(|(table, _)| table)
}

fn through_loader(name: &str, call: impl FnOnce(usize) -> u32) -> u32 {
    let function = Library::open(&["libze_loader.so.1"]).ok().and_then(|it| it.symbol(name));
    let status = function.map_or(ZE_RESULT_ERROR_UNINITIALIZED, call);
    if status == ZE_RESULT_SUCCESS && spool::is_recording() {
        start();
    }
    status
}

#[unsafe(no_mangle)]
#[allow(non_snake_case)]
pub extern "C" fn zeInit(flags: u32) -> u32 {
    // SAFETY: the loader's function has our own type.
    through_loader("zeInit", |own| unsafe {
        std::mem::transmute::<usize, extern "C" fn(u32) -> u32>(own)(flags)
    })
}

/// # Safety
/// The arguments must be as the loader needs them.
#[unsafe(no_mangle)]
#[allow(non_snake_case)]
pub unsafe extern "C" fn zeInitDrivers(
    count: *mut u32,
    drivers: *mut c_void,
    how: *mut c_void,
) -> u32 {
    type Own = unsafe extern "C" fn(*mut u32, *mut c_void, *mut c_void) -> u32;
    // SAFETY: the loader's function has our own type.
    through_loader("zeInitDrivers", |own| unsafe {
        std::mem::transmute::<usize, Own>(own)(count, drivers, how)
    })
}

fn load() -> Result<(Table, String), String> {
    let library = Library::open(PTI_LIBRARIES)?;
    // SAFETY: it is PTI.
    Ok((unsafe { Table::of(|name| library.symbol(name))? }, library.name))
}

fn enable(table: &Table, name: &str) -> Result<(), String> {
    let check = |call: &str, status| match status {
        PTI_SUCCESS => Ok(()),
        _ => Err(format!("{call} of {name} answered {status}")),
    };
    let (request, complete) =
        (pti_fptr_buffer_requested(on_request), pti_fptr_buffer_completed(on_buffer));
    // SAFETY: the callbacks have PTI's types, and stay loaded.
    unsafe {
        check("ptiViewSetCallbacks", (table.ptiViewSetCallbacks)(request, complete))?;
        let clock = pti_fptr_get_timestamp(now);
        check("ptiViewSetTimestampCallback", (table.ptiViewSetTimestampCallback)(clock))?;
        KINDS.into_iter().try_for_each(|kind| check("ptiViewEnable", (table.ptiViewEnable)(kind)))
    }
}

pub fn start() {
    let tracer = TRACER.get();
    if tracer.was_asked.swap(true, Relaxed) {
        return;
    }
    let pti = tracer.pti.get_or_init(load).as_ref().map_err(String::clone);
    match pti.and_then(|(table, name)| enable(table, name).map(|()| name)) {
        Ok(name) => {
            *lock(&tracer.is_on) = true;
            spool::set_status(API, State::Tracing, name);
            flusher::register(API, flush);
        }
        Err(cause) => spool::set_status(API, State::Unavailable, &cause),
    }
}

pub fn stop() {
    let tracer = TRACER.get();
    let mut is_on = lock(&tracer.is_on);
    spool::clear_status(API);
    if let Some(table) = loaded().filter(|_| std::mem::take(&mut *is_on)) {
        // SAFETY: these take only numbers.
        unsafe {
            KINDS.into_iter().for_each(|kind| _ = (table.ptiViewDisable)(kind));
            (table.ptiFlushAllViews)();
        }
    }
    tracer.was_asked.store(false, Relaxed);
}

/// PTI has a record only of work that the program has waited for.
fn flush(_: Occasion) {
    let is_on = lock(&TRACER.get().is_on);
    if let Some(table) = loaded().filter(|_| *is_on) {
        // SAFETY: it may be called on any thread.
        unsafe { (table.ptiFlushAllViews)() };
    }
}

unsafe extern "C" fn on_request(buffer: *mut *mut u8, bytes: *mut usize) {
    // SAFETY: PTI passes two places to fill in.
    unsafe { (*buffer, *bytes) = (buffers::lend(), buffers::BYTES) };
}

unsafe extern "C" fn on_buffer(buffer: *mut u8, bytes: usize, used: usize) {
    let Some(table) = loaded().filter(|_| !buffer.is_null()) else { return };
    let mut record = ptr::null_mut();
    // SAFETY: PTI has handed the buffer over, with `used` bytes of records.
    unsafe {
        while used > 0 && (table.ptiViewGetNextRecord)(buffer, used, &mut record) == PTI_SUCCESS {
            write(record);
        }
        // An earlier profiler may have left one of its own behind.
        if bytes == buffers::BYTES {
            buffers::take_back(buffer);
        }
    }
}

fn direction(copy: &pti_view_record_memory_copy) -> Operation {
    let is_device =
        |kind| [PTI_VIEW_MEMORY_TYPE_DEVICE, PTI_VIEW_MEMORY_TYPE_SHARED].contains(&kind);
    match [copy._mem_src, copy._mem_dst].map(is_device) {
        [false, true] => Operation::Upload,
        [true, false] => Operation::Download,
        [true, true] => Operation::WithinDevice,
        [false, false] => Operation::OtherCopy,
    }
}

/// # Safety
/// PTI has just given this record.
unsafe fn write(record: *const pti_view_record_base) {
    macro_rules! write_both {
        ($it:ident, $uuid:ident, $pci:ident, $operation:expr, $name:expr, $bytes:expr) => {{
            let (uuid, pci) = (uuid_text($it.$uuid), buffer_text(&$it.$pci));
            let (correlation, thread) = ($it._correlation_id.into(), $it._thread_id.into());
            let time = $it._append_timestamp;
            spool::write(Record::Launch { api: API, correlation, thread, time, is_kernel: false });
            spool::write(Record::Activity(Activity {
                api: API,
                operation: $operation,
                device: &DeviceIdentity { uuid, pci, ..DeviceIdentity::default() }.text(),
                stream: $it._queue_handle as u64,
                correlation,
                start: $it._start_timestamp,
                end: $it._end_timestamp,
                name: $name,
                bytes: $bytes,
            }));
        }};
    }
    // SAFETY: a record's kind says which structure it begins with.
    unsafe {
        match (*record)._view_kind {
            PTI_VIEW_DEVICE_GPU_KERNEL => {
                let it = &*record.cast::<pti_view_record_kernel>();
                write_both!(it, _device_uuid, _pci_address, Operation::Kernel, c_text(it._name), 0)
            }
            PTI_VIEW_DEVICE_GPU_MEM_COPY => {
                let it = &*record.cast::<pti_view_record_memory_copy>();
                write_both!(it, _device_uuid, _pci_address, direction(it), &[], it._bytes)
            }
            PTI_VIEW_DEVICE_GPU_MEM_COPY_P2P => {
                let it = &*record.cast::<pti_view_record_memory_copy_p2p>();
                write_both!(
                    it,
                    _src_uuid,
                    _src_pci_address,
                    Operation::BetweenDevices,
                    &[],
                    it._bytes
                )
            }
            PTI_VIEW_DEVICE_GPU_MEM_FILL => {
                let it = &*record.cast::<pti_view_record_memory_fill>();
                write_both!(it, _device_uuid, _pci_address, Operation::Fill, &[], it._bytes)
            }
            _ => {}
        }
    }
}
