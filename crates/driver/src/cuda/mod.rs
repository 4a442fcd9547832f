//! The CUDA driver, and cuBLAS.

pub mod blas;
pub mod blas_sys;
mod card;
mod launch;
pub mod sys;

use std::ffi::{c_char, c_void};
use std::rc::Rc;

pub use card::{card, identities};
use sys::*;

use crate::abi::{Returned, output};
use crate::gpu::{Api, Owner, Peers, Runtime};
use crate::library::Library;
use crate::{Error, ErrorKind};

fn check(returned: Result<Returned<u32>, Error>) -> Result<(), Error> {
    use ErrorKind::{Hardware, Lost, Other, OutOfMemory};
    let Returned { function, value } = returned?;
    let (kind, meaning) = match value {
        CUDA_SUCCESS => return Ok(()),
        CUDA_ERROR_OUT_OF_MEMORY => (OutOfMemory, "out of memory"),
        CUDA_ERROR_ECC_UNCORRECTABLE => (Hardware, "an uncorrectable ECC error"),
        CUDA_ERROR_NVLINK_UNCORRECTABLE => (Hardware, "an uncorrectable NVLink error"),
        // Its other cause is an invalid access to a peer, and our kernels make none to any.
        CUDA_ERROR_CONTAINED => (Hardware, "a contained error"),
        CUDA_ERROR_ILLEGAL_ADDRESS => (Lost, "an illegal memory access"),
        CUDA_ERROR_LAUNCH_TIMEOUT => (Lost, "the driver's watchdog ended a kernel"),
        CUDA_ERROR_HARDWARE_STACK_ERROR..=CUDA_ERROR_LAUNCH_FAILED => (Lost, "a kernel faulted"),
        CUDA_ERROR_UNKNOWN => (Lost, "unknown error"),
        CUDA_ERROR_STUB_LIBRARY => (Other, "the library is the toolkit's stub, not the driver's"),
        CUDA_ERROR_DEVICE_UNAVAILABLE => (Other, "the device is busy or in an exclusive mode"),
        CUDA_ERROR_NO_DEVICE => (Other, "no device"),
        CUDA_ERROR_INVALID_IMAGE => {
            (Other, "the driver cannot read the kernel, and may be too old")
        }
        CUDA_ERROR_NO_BINARY_FOR_GPU => (Other, "there is no code for this GPU"),
        CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES => (Other, "the kernel needs more than the GPU has"),
        CUDA_ERROR_SYSTEM_NOT_READY => (Other, "the fabric manager is not ready"),
        CUDA_ERROR_SYSTEM_DRIVER_MISMATCH => (Other, "driver and library differ in version"),
        CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE => {
            (Other, "the compatibility package does not suit this GPU")
        }
        _ => (Other, "CUDA error"),
    };
    Err(Error::call(function, value, meaning, kind))
}

#[derive(Clone, Copy, Debug)]
pub struct Cuda(&'static Table);

/// A device's primary context, which is the one that cuBLAS uses too.
struct Context {
    table: &'static Table,
    device: i32,
    handle: CUcontext,
}

impl Cuda {
    pub fn start() -> Result<Self, Error> {
        let table = Table::load(Library::open(&["libcuda.so.1"], Vec::new)?);
        // SAFETY: the flags must be zero.
        check(unsafe { table.cuInit(0) }).map(|()| Self(table))
    }

    fn device(self, ordinal: i32) -> Result<i32, Error> {
        // SAFETY: the pointer is to a live value.
        output(|out| check(unsafe { self.0.cuDeviceGet(out, ordinal) }))
    }

    fn context(self, ordinal: i32) -> Result<Context, Error> {
        let device = self.device(ordinal)?;
        // SAFETY: the device is the driver's, and the pointer is to a live value.
        let handle = output(|out| check(unsafe { self.0.cuDevicePrimaryCtxRetain(out, device) }))?;
        Ok(Context { table: self.0, device, handle })
    }

    fn count(self) -> Result<i32, Error> {
        // SAFETY: the pointer is to a live value.
        output(|out| check(unsafe { self.0.cuDeviceGetCount(out) }))
    }

    /// The UUID of each visible device, in the order of the ordinals.
    pub fn uuids(self) -> Result<Vec<[u8; 16]>, Error> {
        let uuid = |ordinal| {
            let device = self.device(ordinal)?;
            // SAFETY: the pointer is to a live value.
            let uuid = output(|out| check(unsafe { self.0.cuDeviceGetUuid_v2(out, device) }))?;
            Ok(uuid.bytes.map(|byte| byte.to_ne_bytes()[0]))
        };
        (0..self.count()?).map(uuid).collect()
    }

    /// The newest CUDA that the driver runs, such as 12080.
    pub fn version(self) -> Result<i32, Error> {
        // SAFETY: the pointer is to a live value.
        output(|out| check(unsafe { self.0.cuDriverGetVersion(out) }))
    }

    fn attribute(self, ordinal: i32, name: u32) -> Result<i32, Error> {
        let device = self.device(ordinal)?;
        // SAFETY: the pointer is to a live value.
        output(|out| check(unsafe { self.0.cuDeviceGetAttribute(out, name, device) }))
    }

    /// Such as 90.
    pub fn capability(self, ordinal: i32) -> Result<i32, Error> {
        Ok(10 * self.attribute(ordinal, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?
            + self.attribute(ordinal, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?)
    }

    /// Whether Windows leaves the device, and its memory, to NVIDIA's driver alone.
    pub fn is_in_tcc_mode(self, ordinal: i32) -> Result<bool, Error> {
        Ok(self.attribute(ordinal, CU_DEVICE_ATTRIBUTE_TCC_DRIVER)? != 0)
    }

    /// Makes a device current on this thread, for the rest of the process.
    pub fn open(self, ordinal: i32) -> Result<Runtime, Error> {
        let context = self.context(ordinal)?;
        context.enter().map(|()| Runtime(Rc::new(context)))
    }
}

impl Peers for Context {
    fn sibling(&self, ordinal: i32) -> Result<Rc<dyn Api>, Error> {
        Ok(Rc::new(Cuda(self.table).context(ordinal)?))
    }

    fn enter(&self) -> Result<(), Error> {
        // SAFETY: a primary context is never released.
        check(unsafe { self.table.cuCtxSetCurrent(self.handle) })
    }

    fn owner(&self) -> Owner {
        Owner { device: self.device, context: self.handle.0 }
    }

    fn connect(&self, other: Owner) -> Result<bool, Error> {
        // SAFETY: both devices are open, and the pointer is to a live value.
        unsafe {
            let can = output(|out| {
                check(self.table.cuDeviceCanAccessPeer(out, self.device, other.device))
            })?;
            if can != 0 {
                check(self.table.cuCtxEnablePeerAccess(CUcontext(other.context), 0))?;
            }
            Ok(can != 0)
        }
    }

    unsafe fn copy(
        &self,
        to: (usize, Owner),
        from: (usize, Owner),
        bytes: usize,
        stream: usize,
    ) -> Result<(), Error> {
        let [to, from] = [to, from].map(|(at, owner)| (CUdeviceptr(at), CUcontext(owner.context)));
        // SAFETY: as the caller promises.
        check(unsafe {
            self.table.cuMemcpyPeerAsync(to.0, to.1, from.0, from.1, bytes, CUstream(stream))
        })
    }
}

implement_api! {
    Context;
    handles CUdeviceptr, CUstream, CUevent, CUmodule, CUfunction;
    device cuDeviceGetUuid_v2, cuDeviceGetPCIBusId, cuDeviceGetAttribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
    memory cuMemGetInfo_v2, cuMemAlloc_v2, cuMemFree_v2, cuMemHostAlloc, cuMemFreeHost;
    copies cuMemsetD8Async, cuMemcpyHtoDAsync_v2, cuMemcpyDtoHAsync_v2;
    streams cuCtxGetStreamPriorityRange, cuStreamCreateWithPriority(CU_STREAM_NON_BLOCKING),
        cuStreamGetPriority, cuStreamSynchronize, cuStreamWaitEvent, cuStreamDestroy_v2;
    events cuEventCreate(CU_EVENT_BLOCKING_SYNC), cuEventRecord, cuEventSynchronize,
        cuEventElapsedTime, cuEventDestroy_v2;
    modules cuModuleLoadData, cuModuleGetFunction, cuLaunchKernel, cuModuleUnload;
}
