//! HIP, its compiler, and hipBLAS, from ROCm 6 on.

pub mod blas;
pub mod blas_sys;
mod card;
mod compiler;
mod properties;
pub mod properties_sys;
pub mod sys;

use std::ffi::{c_char, c_void};
use std::rc::Rc;

pub use card::{card, identities};
pub use compiler::{check_compiler, compile};
pub use properties::{Properties, properties};
use sys::*;

use crate::abi::{Returned, output};
use crate::gpu::{Api, LaunchConfig, Launches, Owner, Peers, Runtime, TensorLayout, TensorMap};
use crate::library::Library;
use crate::{Blas, Error, ErrorKind, places};

#[allow(non_upper_case_globals)]
fn check(returned: Result<Returned<u32>, Error>) -> Result<(), Error> {
    use ErrorKind::{Hardware, Lost, Other, OutOfMemory};
    let Returned { function, value } = returned?;
    let (kind, meaning) = match value {
        hipSuccess => return Ok(()),
        hipErrorOutOfMemory => (OutOfMemory, "out of memory"),
        hipErrorECCNotCorrectable => (Hardware, "an uncorrectable ECC error"),
        hipErrorIllegalAddress => (Lost, "an illegal memory access"),
        hipErrorLaunchTimeOut => (Lost, "the driver's watchdog ended a kernel"),
        hipErrorLaunchFailure => (Lost, "a kernel faulted"),
        hipErrorUnknown => (Lost, "unknown error"),
        hipErrorNoDevice => (Other, "no device"),
        hipErrorInvalidImage => (Other, "the runtime cannot read the kernel, and may be too old"),
        hipErrorNoBinaryForGpu => (Other, "there is no code for this GPU"),
        _ => (Other, "HIP error"),
    };
    Err(Error::call(function, value, meaning, kind))
}

/// Opens a part of ROCm beside the hipBLAS that we would use, since releases cannot be mixed.
fn open_part(names: &[&'static str]) -> Result<Library, Error> {
    let beside = Blas::Hipblas.open().ok().and_then(|blas| blas.sibling(c"hipblasCreate", names));
    beside.map_or_else(|| Library::open(names, places::rocm), Ok)
}

struct Context {
    table: &'static Table,
    device: i32,
}

fn runtime_library() -> Result<Library, Error> {
    open_part(&["libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so"])
}

fn start(library: Option<Library>) -> Result<&'static Table, Error> {
    let table = Table::load(library.map_or_else(runtime_library, Ok)?);
    // SAFETY: the flags must be zero.
    check(unsafe { table.hipInit(0) }).map(|()| table)
}

/// Makes a device current on this thread.
pub fn open(device: i32) -> Result<Runtime, Error> {
    let context = Context { table: start(None)?, device };
    context.enter().map(|()| Runtime(Rc::new(context)))
}

impl Peers for Context {
    fn sibling(&self, device: i32) -> Result<Rc<dyn Api>, Error> {
        Ok(Rc::new(Self { table: self.table, device }))
    }

    fn enter(&self) -> Result<(), Error> {
        // SAFETY: it takes only a number.
        check(unsafe { self.table.hipSetDevice(self.device) })
    }

    fn owner(&self) -> Owner {
        Owner { device: self.device, context: 0 }
    }

    fn connect(&self, Owner { device: other, .. }: Owner) -> Result<bool, Error> {
        // SAFETY: the pointer is to a live value.
        let ask =
            |out| check(unsafe { self.table.hipDeviceCanAccessPeer(out, self.device, other) });
        if output(ask)? == 0 {
            return Ok(false);
        }
        // SAFETY: it takes only numbers.
        check(unsafe { self.table.hipDeviceEnablePeerAccess(other, 0) }).map(|()| true)
    }

    unsafe fn copy(
        &self,
        (to, Owner { device: target, .. }): (usize, Owner),
        (from, Owner { device: source, .. }): (usize, Owner),
        bytes: usize,
        stream: usize,
    ) -> Result<(), Error> {
        let (to, from) = (hipDeviceptr_t(to), std::ptr::without_provenance(from));
        // SAFETY: as the caller promises.
        check(unsafe {
            self.table.hipMemcpyPeerAsync(to, target, from, source, bytes, hipStream_t(stream))
        })
    }
}

impl Launches for Context {
    fn tensor_map(&self, _: usize, _: &TensorLayout) -> Result<TensorMap, Error> {
        Err(Error::MissingFeature("tensor maps"))
    }

    /// Any kernel may have all of a compute unit's local memory without asking.
    unsafe fn allow_shared_bytes(&self, _: usize, _: u32) -> Result<(), Error> {
        Ok(())
    }

    unsafe fn launch_in_clusters(
        &self,
        _: usize,
        _: &LaunchConfig,
        _: [u32; 3],
        _: usize,
        _: *mut *mut c_void,
    ) -> Result<(), Error> {
        Err(Error::MissingFeature("clusters"))
    }
}

implement_api! {
    Context;
    handles hipDeviceptr_t, hipStream_t, hipEvent_t, hipModule_t, hipFunction_t;
    device hipDeviceGetUuid, hipDeviceGetPCIBusId, hipDeviceGetAttribute(hipDeviceAttributeMultiprocessorCount);
    memory hipMemGetInfo, hipMalloc, hipFree, hipHostMalloc, hipHostFree;
    copies hipMemsetD8Async, hipMemcpyHtoDAsync, hipMemcpyDtoHAsync;
    streams hipDeviceGetStreamPriorityRange, hipStreamCreateWithPriority(hipStreamNonBlocking),
        hipStreamGetPriority, hipStreamSynchronize, hipStreamWaitEvent, hipStreamDestroy;
    events hipEventCreateWithFlags(hipEventBlockingSync), hipEventRecord, hipEventSynchronize,
        hipEventElapsedTime, hipEventDestroy;
    modules hipModuleLoadData, hipModuleGetFunction, hipModuleLaunchKernel, hipModuleUnload;
}
