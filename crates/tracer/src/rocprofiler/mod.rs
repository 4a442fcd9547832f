//! AMD: ROCprofiler-SDK's buffers of dispatches and copies.
//!
//! As HSA starts, the SDK loads the libraries in `ROCP_TOOL_LIBRARIES` and calls their
//! `rocprofiler_configure`. It takes no tool after that, so this tracer stays on.

mod sys;

use std::collections::HashMap;
use std::ffi::{c_char, c_void};
use std::ptr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI64};
use std::sync::{Mutex, OnceLock};

use sys::*;

use crate::flusher::{self, Occasion};
use crate::linux::{Library, PerProcess, c_text, lock, now};
use crate::record::{Activity, Api, DeviceIdentity, Operation, Record, State};
use crate::{buffers, spool};

const API: Api = Api::Rocprofiler;
/// The SDK of ROCm 7. Earlier ones lay out their callbacks' records differently.
const MAJOR: u32 = 1;

#[derive(Default)]
struct Tracer {
    started: OnceLock<(Table, rocprofiler_buffer_id_t)>,
    is_finalized: AtomicBool,
    /// The GPUs' identities and the kernels' names, by the SDK's numbers.
    agents: Mutex<HashMap<u64, Vec<u8>>>,
    kernels: Mutex<HashMap<u64, Vec<u8>>>,
    /// Kernels that were queued, and have no record yet.
    outstanding: AtomicI64,
}

static TRACER: PerProcess<Tracer> = PerProcess::new();

pub fn is_tracing() -> bool {
    TRACER.get().started.get().is_some()
}

#[unsafe(no_mangle)]
pub extern "C" fn rocprofiler_configure(
    version: u32,
    _: *const c_char,
    _: u32,
    _: *mut c_void,
) -> *mut rocprofiler_tool_configure_result_t {
    let [major, minor] = [version / 10_000, version / 100 % 100];
    if major != MAJOR {
        let cause = format!("ROCprofiler-SDK is of version {major}.{minor}, and {MAJOR} is needed");
        spool::set_status(API, State::Unavailable, &cause);
        return ptr::null_mut();
    }
    Box::into_raw(Box::new(rocprofiler_tool_configure_result_t {
        size: size_of::<rocprofiler_tool_configure_result_t>(),
        initialize: rocprofiler_tool_initialize_t(initialize),
        finalize: rocprofiler_tool_finalize_t(finalize),
        tool_data: ptr::null_mut(),
    }))
}

extern "C" fn initialize(_: Option<unsafe extern "C" fn()>, _: *mut c_void) -> i32 {
    const NAME: &str = "librocprofiler-sdk.so.1";
    let library = Library::loaded(&[NAME]).unwrap_or_else(|| Library::global(NAME));
    // SAFETY: it is the SDK, which is calling us.
    match unsafe { Table::of(|name| library.symbol(name)) }.and_then(start) {
        Ok(()) => {
            spool::set_status(API, State::Tracing, NAME);
            flusher::register(API, flush);
            0
        }
        Err(cause) => {
            spool::set_status(API, State::Unavailable, &format!("{NAME}: {cause}"));
            -1
        }
    }
}

fn start(table: Table) -> Result<(), String> {
    let check = |call: &str, status| match status {
        ROCPROFILER_STATUS_SUCCESS => Ok(()),
        _ => Err(format!("{call} answered {status}")),
    };
    let (mut context, mut buffer) =
        (rocprofiler_context_id_t { handle: 0 }, rocprofiler_buffer_id_t { handle: 0 });
    let (nothing, all) = (ptr::null_mut(), ptr::null());
    // SAFETY: the callbacks have the SDK's types, and stay loaded.
    unsafe {
        let (version, size) =
            (ROCPROFILER_AGENT_INFO_VERSION_0, size_of::<rocprofiler_agent_v0_t>());
        let callback = rocprofiler_query_available_agents_cb_t(on_agents);
        let status = (table.rocprofiler_query_available_agents)(version, callback, size, nothing);
        check("listing its agents", status)?;
        check("creating a context", (table.rocprofiler_create_context)(&mut context))?;
        let status = (table.rocprofiler_create_buffer)(
            context,
            2 * buffers::BYTES,
            buffers::BYTES,
            ROCPROFILER_BUFFER_POLICY_LOSSLESS,
            rocprofiler_buffer_tracing_cb_t(on_buffer),
            nothing,
            &mut buffer,
        );
        check("creating a buffer", status)?;
        for kind in
            [ROCPROFILER_BUFFER_TRACING_KERNEL_DISPATCH, ROCPROFILER_BUFFER_TRACING_MEMORY_COPY]
        {
            let configure = table.rocprofiler_configure_buffer_tracing_service;
            check("asking for records", configure(context, kind, all, 0, buffer))?;
        }
        for kind in [
            ROCPROFILER_CALLBACK_TRACING_CODE_OBJECT,
            ROCPROFILER_CALLBACK_TRACING_KERNEL_DISPATCH,
            ROCPROFILER_CALLBACK_TRACING_MEMORY_COPY,
        ] {
            let configure = table.rocprofiler_configure_callback_tracing_service;
            let callback = rocprofiler_callback_tracing_cb_t(on_call);
            check("asking for callbacks", configure(context, kind, all, 0, callback, nothing))?;
        }
        check("starting the context", (table.rocprofiler_start_context)(context))?;
    }
    TRACER.get().started.get_or_init(|| (table, buffer));
    Ok(())
}

extern "C" fn finalize(_: *mut c_void) {
    flusher::flush(Occasion::Exit);
    flush(Occasion::Exit);
    TRACER.get().is_finalized.store(true, Relaxed);
}

fn flush(occasion: Occasion) {
    let tracer = TRACER.get();
    let started = tracer.started.get().filter(|_| !tracer.is_finalized.load(Relaxed));
    let Some((table, buffer)) = started else { return };
    flusher::until_delivered(occasion, || {
        // SAFETY: the buffer is the SDK's. What a failure holds back is counted as lost.
        unsafe { (table.rocprofiler_flush_buffer)(*buffer) };
        tracer.outstanding.load(Relaxed) <= 0
    });
}

unsafe extern "C" fn on_agents(
    _: u32,
    agents: *mut *const c_void,
    count: usize,
    _: *mut c_void,
) -> u32 {
    // SAFETY: the SDK passes so many agents, in the version that we asked for.
    let agents =
        (0..count).map(|at| unsafe { &*(*agents.add(at)).cast::<rocprofiler_agent_v0_t>() });
    for agent in agents.filter(|agent| agent.r#type == ROCPROFILER_AGENT_TYPE_GPU) {
        let (bus, slot, function) =
            (agent.location_id >> 8 & 0xFF, agent.location_id >> 3 & 31, agent.location_id & 7);
        let pci = format!("{:04x}:{bus:02x}:{slot:02x}.{function}", agent.domain);
        let identity = DeviceIdentity { pci, ..DeviceIdentity::default() };
        lock(&TRACER.get().agents).insert(agent.id.handle, identity.text());
    }
    ROCPROFILER_STATUS_SUCCESS
}

unsafe extern "C" fn on_call(
    call: rocprofiler_callback_tracing_record_t,
    _: *mut rocprofiler_user_data_t,
    _: *mut c_void,
) {
    type Symbol = rocprofiler_callback_tracing_code_object_kernel_symbol_register_data_t;
    let tracer = TRACER.get();
    let is_kernel = match (call.kind, call.operation) {
        _ if call.phase != ROCPROFILER_CALLBACK_PHASE_ENTER => return,
        (
            ROCPROFILER_CALLBACK_TRACING_CODE_OBJECT,
            ROCPROFILER_CODE_OBJECT_DEVICE_KERNEL_SYMBOL_REGISTER,
        ) => {
            // SAFETY: this operation's payload has this type.
            let (symbol, name) = unsafe {
                let symbol = &*call.payload.cast::<Symbol>();
                (symbol, c_text(symbol.kernel_name))
            };
            lock(&tracer.kernels).insert(symbol.kernel_id, name.to_owned());
            return;
        }
        (ROCPROFILER_CALLBACK_TRACING_KERNEL_DISPATCH, ROCPROFILER_KERNEL_DISPATCH_ENQUEUE) => true,
        (ROCPROFILER_CALLBACK_TRACING_MEMORY_COPY, _) => false,
        _ => return,
    };
    tracer.outstanding.fetch_add(is_kernel.into(), Relaxed);
    let (correlation, thread) = (call.correlation_id.internal, call.thread_id);
    spool::write(Record::Launch { api: API, correlation, thread, time: now(), is_kernel });
}

unsafe extern "C" fn on_buffer(
    _: rocprofiler_context_id_t,
    _: rocprofiler_buffer_id_t,
    headers: *mut *mut rocprofiler_record_header_t,
    count: usize,
    _: *mut c_void,
    dropped: u64,
) {
    // SAFETY: the SDK passes so many records, and each one's kind says what its payload is.
    unsafe {
        let headers = (0..count).filter_map(|at| (*headers.add(at)).as_ref());
        for header in headers.filter(|it| it.category == ROCPROFILER_BUFFER_CATEGORY_TRACING) {
            match header.kind {
                ROCPROFILER_BUFFER_TRACING_KERNEL_DISPATCH => write_kernel(&*header.payload.cast()),
                ROCPROFILER_BUFFER_TRACING_MEMORY_COPY => write_copy(&*header.payload.cast()),
                _ => {}
            }
        }
    }
    if dropped > 0 {
        TRACER.get().outstanding.fetch_sub(dropped as i64, Relaxed);
        spool::write(Record::Dropped { api: API, count: dropped });
    }
}

fn named(names: &HashMap<u64, Vec<u8>>, id: u64) -> &[u8] {
    names.get(&id).map_or(&[], Vec::as_slice)
}

fn write_kernel(record: &rocprofiler_buffer_tracing_kernel_dispatch_record_t) {
    let (tracer, dispatch) = (TRACER.get(), &record.dispatch_info);
    spool::write(Record::Activity(Activity {
        api: API,
        operation: Operation::Kernel,
        device: named(&lock(&tracer.agents), dispatch.agent_id.handle),
        stream: dispatch.queue_id.handle,
        correlation: record.correlation_id.internal,
        start: record.start_timestamp,
        end: record.end_timestamp,
        name: named(&lock(&tracer.kernels), dispatch.kernel_id),
        bytes: 0,
    }));
    tracer.outstanding.fetch_sub(1, Relaxed);
}

fn write_copy(record: &rocprofiler_buffer_tracing_memory_copy_record_t) {
    let [from, to] = [record.src_agent_id.handle, record.dst_agent_id.handle];
    let (operation, agent) = match record.operation {
        ROCPROFILER_MEMORY_COPY_HOST_TO_DEVICE => (Operation::Upload, to),
        ROCPROFILER_MEMORY_COPY_DEVICE_TO_HOST => (Operation::Download, from),
        ROCPROFILER_MEMORY_COPY_DEVICE_TO_DEVICE if from == to => (Operation::WithinDevice, from),
        ROCPROFILER_MEMORY_COPY_DEVICE_TO_DEVICE => (Operation::BetweenDevices, from),
        _ => return,
    };
    spool::write(Record::Activity(Activity {
        api: API,
        operation,
        device: named(&lock(&TRACER.get().agents), agent),
        // Copy engines have no queue of the program's.
        stream: u64::MAX,
        correlation: record.correlation_id.internal,
        start: record.start_timestamp,
        end: record.end_timestamp,
        name: &[],
        bytes: record.bytes,
    }));
}
