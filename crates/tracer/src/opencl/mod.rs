//! OpenCL: a layer of the loader, which turns profiling on in every queue and reads each command's event.
//!
//! The loader loads the libraries in `OPENCL_LAYERS` at the program's first call, and never later.
#![allow(non_snake_case)]

mod commands;
mod runtime;
mod sys;

use std::ffi::c_void;
use std::sync::atomic::Ordering::Relaxed;

use commands::Work::{Copy, Kernel};
use commands::{collect, trace};
use runtime::{BELOW, Device, below};
use sys::*;

use crate::linux::now;
use crate::record::Operation::{Download, Fill, Map, OtherCopy, Upload, WithinDevice};
use crate::record::{Api, Record, State};
use crate::{flusher, spool};

/// # Safety
/// `value` is null or has `size` bytes, and `written` is null or a place for a size.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn clGetLayerInfo(
    what: u32,
    size: usize,
    value: *mut u32,
    written: *mut usize,
) -> i32 {
    if what != CL_LAYER_API_VERSION || (!value.is_null() && size < size_of::<u32>()) {
        return CL_INVALID_VALUE;
    }
    // SAFETY: the caller vouches for both.
    let (value, written) = unsafe { (value.as_mut(), written.as_mut()) };
    value.into_iter().for_each(|value| *value = CL_LAYER_API_VERSION_100);
    written.into_iter().for_each(|written| *written = size_of::<u32>());
    CL_SUCCESS
}

/// # Safety
/// `target` has `count` entries, and the other two are places to fill in.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn clInitLayer(
    count: u32,
    target: *const usize,
    own_count: *mut u32,
    own: *mut *const usize,
) -> i32 {
    // SAFETY: the caller vouches for it.
    let mut dispatch = unsafe { std::slice::from_raw_parts(target, count as usize) }.to_vec();
    let place = |name: &str| PLACES.iter().find(|(known, _)| *known == name).map(|it| it.1);
    // SAFETY: the tests check each place against the header.
    let table =
        unsafe { Table::of(|name| dispatch.get(place(name)?).copied().filter(|&it| it != 0)) };
    // A wheel may bring a second loader, and only one can be below us.
    let taken = table.and_then(|it| BELOW.set(it).map_err(|_| "it is the process's second".into()));
    if let Err(cause) = taken {
        spool::set_status(
            Api::Opencl,
            State::Unavailable,
            &format!("a loader cannot be used: {cause}"),
        );
        return CL_INVALID_VALUE;
    }
    for (at, function) in
        replacements().into_iter().filter_map(|(name, it)| Some((place(name)?, it)))
    {
        dispatch[at] = function;
    }
    spool::set_status(Api::Opencl, State::Tracing, "OpenCL layer");
    // SAFETY: the caller vouches for both.
    unsafe { (*own_count, *own) = (count, dispatch.leak().as_ptr()) };
    CL_SUCCESS
}

/// Defines our function for each command, and lists all of ours with their names. Each is held
/// against the type of the function that it replaces.
macro_rules! replace {
    (
        by_hand { $($written:ident)* }
        commands { $($command:ident($($argument:ident: $type:ty),*) => $work:expr;)* }
    ) => {
        $(
            #[allow(clippy::too_many_arguments)]
            unsafe extern "C" fn $command(
                queue: cl_command_queue,
                $($argument: $type,)*
                count: u32,
                after: *const cl_event,
                event: *mut cl_event,
            ) -> i32 {
                let mut status = CL_SUCCESS;
                // SAFETY: these are the program's own arguments.
                unsafe {
                    trace(queue, event, || $work, |event| {
                        status = (below().$command)(queue, $($argument,)* count, after, event);
                        status == CL_SUCCESS
                    });
                }
                status
            }
        )*

        fn replacements() -> Vec<(&'static str, usize)> {
            vec![
                $((stringify!($written), [below().$written, $written][1] as usize),)*
                $((stringify!($command), [below().$command, $command][1] as usize),)*
            ]
        }
    };
}

type Sizes = *const usize;
type From = *const c_void;
type To = *mut c_void;

replace! {
    by_hand {
        clCreateCommandQueue clCreateCommandQueueWithProperties clCreateBuffer
        clCreateBufferWithProperties clEnqueueMapBuffer clFinish clWaitForEvents
    }
    commands {
        clEnqueueNDRangeKernel(kernel: cl_kernel, dimensions: u32, offset: Sizes, global: Sizes, local: Sizes)
            => Kernel(kernel);
        clEnqueueTask(kernel: cl_kernel) => Kernel(kernel);
        clEnqueueReadBuffer(from: cl_mem, waits: u32, offset: usize, bytes: usize, to: To)
            => Copy(Download, bytes);
        clEnqueueWriteBuffer(to: cl_mem, waits: u32, offset: usize, bytes: usize, from: From)
            => Copy(Upload, bytes);
        clEnqueueCopyBuffer(from: cl_mem, to: cl_mem, from_at: usize, to_at: usize, bytes: usize)
            => Copy(WithinDevice, bytes);
        clEnqueueFillBuffer(to: cl_mem, pattern: From, length: usize, offset: usize, bytes: usize)
            => Copy(Fill, bytes);
        clEnqueueReadBufferRect(
            from: cl_mem, waits: u32, from_at: Sizes, to_at: Sizes, region: Sizes, from_row: usize,
            from_slice: usize, to_row: usize, to_slice: usize, to: To
        ) => Copy(Download, volume(region));
        clEnqueueWriteBufferRect(
            to: cl_mem, waits: u32, to_at: Sizes, from_at: Sizes, region: Sizes, to_row: usize,
            to_slice: usize, from_row: usize, from_slice: usize, from: From
        ) => Copy(Upload, volume(region));
        clEnqueueCopyBufferRect(
            from: cl_mem, to: cl_mem, from_at: Sizes, to_at: Sizes, region: Sizes, from_row: usize,
            from_slice: usize, to_row: usize, to_slice: usize
        ) => Copy(WithinDevice, volume(region));
        clEnqueueReadImage(from: cl_mem, waits: u32, at: Sizes, region: Sizes, row: usize, slice: usize, to: To)
            => Copy(Download, 0);
        clEnqueueWriteImage(to: cl_mem, waits: u32, at: Sizes, region: Sizes, row: usize, slice: usize, from: From)
            => Copy(Upload, 0);
        clEnqueueCopyImage(from: cl_mem, to: cl_mem, from_at: Sizes, to_at: Sizes, region: Sizes)
            => Copy(WithinDevice, 0);
        clEnqueueSVMMemcpy(waits: u32, to: To, from: From, bytes: usize) => Copy(OtherCopy, bytes);
        clEnqueueSVMMemFill(to: To, pattern: From, length: usize, bytes: usize) => Copy(Fill, bytes);
        clEnqueueUnmapMemObject(memory: cl_mem, mapped: To) => Copy(Map, 0);
    }
}

/// # Safety
/// The runtime has accepted the region.
unsafe fn volume(region: Sizes) -> usize {
    // SAFETY: a region has three sizes.
    unsafe { *region.cast::<[usize; 3]>() }.into_iter().fold(1, usize::wrapping_mul)
}

/// Whether a mapping moves any bytes is the runtime's secret, so it has none.
unsafe extern "C" fn clEnqueueMapBuffer(
    queue: cl_command_queue,
    memory: cl_mem,
    waits: u32,
    flags: u64,
    offset: usize,
    bytes: usize,
    count: u32,
    after: *const cl_event,
    event: *mut cl_event,
    status: *mut i32,
) -> To {
    let (map, mut mapped) = (below().clEnqueueMapBuffer, std::ptr::null_mut());
    // SAFETY: these are the program's own arguments.
    unsafe {
        let enqueue = |event| {
            mapped = map(queue, memory, waits, flags, offset, bytes, count, after, event, status);
            !mapped.is_null()
        };
        trace(queue, event, || Copy(Map, 0), enqueue);
    }
    mapped
}

unsafe extern "C" fn clFinish(queue: cl_command_queue) -> i32 {
    // SAFETY: it is the program's own argument.
    let status = unsafe { (below().clFinish)(queue) };
    collect(false);
    status
}

unsafe extern "C" fn clWaitForEvents(count: u32, events: *const cl_event) -> i32 {
    // SAFETY: these are the program's own arguments.
    let status = unsafe { (below().clWaitForEvents)(count, events) };
    collect(false);
    status
}

unsafe extern "C" fn clCreateCommandQueue(
    context: cl_context,
    device: cl_device_id,
    flags: u64,
    status: *mut i32,
) -> cl_command_queue {
    flusher::register(Api::Opencl, commands::flush);
    // SAFETY: these are the program's own arguments, and every device must allow profiling.
    unsafe {
        (below().clCreateCommandQueue)(context, device, flags | CL_QUEUE_PROFILING_ENABLE, status)
    }
}

unsafe extern "C" fn clCreateCommandQueueWithProperties(
    context: cl_context,
    device: cl_device_id,
    mut given: *const u64,
    status: *mut i32,
) -> cl_command_queue {
    flusher::register(Api::Opencl, commands::flush);
    let mut properties = vec![CL_QUEUE_PROPERTIES, CL_QUEUE_PROFILING_ENABLE];
    // SAFETY: the program's list is null, or pairs that end in a zero.
    unsafe {
        while let Some(&name) = given.as_ref().filter(|name| **name != 0) {
            match name {
                CL_QUEUE_PROPERTIES => properties[1] |= *given.add(1),
                _ => properties.extend([name, *given.add(1)]),
            }
            given = given.add(2);
        }
        properties.push(0);
        (below().clCreateCommandQueueWithProperties)(context, device, properties.as_ptr(), status)
    }
}

unsafe extern "C" fn clCreateBuffer(
    context: cl_context,
    flags: u64,
    bytes: usize,
    host: To,
    status: *mut i32,
) -> cl_mem {
    // SAFETY: these are the program's own arguments.
    unsafe { count(context, bytes, (below().clCreateBuffer)(context, flags, bytes, host, status)) }
}

unsafe extern "C" fn clCreateBufferWithProperties(
    context: cl_context,
    properties: *const u64,
    flags: u64,
    bytes: usize,
    host: To,
    status: *mut i32,
) -> cl_mem {
    let create = below().clCreateBufferWithProperties;
    // SAFETY: these are the program's own arguments.
    unsafe { count(context, bytes, create(context, properties, flags, bytes, host, status)) }
}

/// Counts a buffer towards the first device of its context, for as long as it lives.
///
/// # Safety
/// The buffer is null, or has just been made in this context.
unsafe fn count(context: cl_context, bytes: usize, buffer: cl_mem) -> cl_mem {
    fn change(device: &Device, by: u64) {
        let bytes = device.held_bytes.fetch_add(by, Relaxed).wrapping_add(by);
        spool::write(Record::Memory {
            api: Api::Opencl,
            device: &device.identity,
            time: now(),
            bytes,
        });
    }
    unsafe extern "C" fn on_release(_: cl_mem, held: *mut c_void) {
        // SAFETY: it is the box from below, and this is called once.
        let (device, bytes) = *unsafe { Box::from_raw(held.cast::<(&Device, u64)>()) };
        change(device, bytes.wrapping_neg());
    }
    if buffer == cl_mem::default() {
        return buffer;
    }
    // SAFETY: the context and its devices are alive.
    unsafe {
        let devices = runtime::bytes(below().clGetContextInfo, context, CL_CONTEXT_DEVICES);
        let first = devices.first_chunk().map(|id| cl_device_id(usize::from_ne_bytes(*id)));
        if let Some(device) = first.and_then(|id| Device::of(id)) {
            let held = Box::into_raw(Box::new((device, bytes as u64))).cast();
            if (below().clSetMemObjectDestructorCallback)(buffer, Some(on_release), held)
                == CL_SUCCESS
            {
                change(device, bytes as u64);
            }
        }
    }
    buffer
}
