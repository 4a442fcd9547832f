//! NCCL and RCCL. A communicator belongs to the device that is current on the thread that joins it.

use std::ffi::{CStr, c_void};

use accelkit_model::{Logged, printable};

use super::UniqueId;
use super::nccl_sys::*;
use crate::abi::{Returned, output};
use crate::library::Library;
use crate::loaded::note_version;
use crate::{Error, ErrorKind, places};

/// The first release with `ncclAvg` and `ncclBfloat16`.
const OLDEST: [i32; 2] = [2, 10];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Element {
    I8 = ncclInt8,
    U8 = ncclUint8,
    I32 = ncclInt32,
    U32 = ncclUint32,
    I64 = ncclInt64,
    U64 = ncclUint64,
    F16 = ncclFloat16,
    F32 = ncclFloat32,
    F64 = ncclFloat64,
    Bf16 = ncclBfloat16,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Reduction {
    Sum = ncclSum,
    Product = ncclProd,
    Max = ncclMax,
    Min = ncclMin,
    Average = ncclAvg,
}

/// Device addresses, and the count that the library's call takes: for `AllGather` and
/// `ReduceScatter`, the elements of one rank's part.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Buffers {
    pub from: usize,
    pub to: usize,
    pub count: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call {
    AllReduce(Buffers, Reduction),
    Reduce { buffers: Buffers, reduction: Reduction, root: usize },
    ReduceScatter(Buffers, Reduction),
    Broadcast { buffers: Buffers, root: usize },
    AllGather(Buffers),
    Send { from: usize, count: usize, peer: usize },
    Receive { to: usize, count: usize, peer: usize },
}

#[derive(Clone, Copy, Debug)]
pub struct Nccl {
    table: &'static Table,
    pub version: [i32; 3],
}

/// Releases up to 2.8 have three digits after the major number, and later ones four.
fn parts_of(code: i32) -> [i32; 3] {
    let major = if code < 10_000 { 1000 } else { 10_000 };
    [code / major, code % major / 100, code % 100]
}

impl Nccl {
    /// The copy that the process has already, such as torch's, or else the first that is installed.
    pub fn nvidia() -> Result<Self, Error> {
        let open = || Library::open(&["libnccl.so.2"], places::nccl);
        Self::start("libnccl", Library::present("libnccl").map_or_else(open, Ok)?)
    }

    /// Start HIP first: RCCL is taken from beside it, since releases cannot be mixed.
    pub fn amd() -> Result<Self, Error> {
        let names = ["librccl.so.1", "librccl.so"];
        let beside_hip = || Library::present("libamdhip64")?.sibling(c"hipInit", &names);
        let found = Library::present("librccl").or_else(beside_hip);
        Self::start("librccl", found.map_or_else(|| Library::open(&names, places::rocm), Ok)?)
    }

    fn start(name: &'static str, library: Library) -> Result<Self, Error> {
        let unknown = Self { table: Table::load(library), version: [0; 3] };
        // SAFETY: the pointer is to a live value.
        let code = output(|out| unknown.check(unsafe { unknown.table.ncclGetVersion(out) }))?;
        let version @ [major, minor, _] = parts_of(code);
        note_version(name, &version);
        if [major, minor] < OLDEST {
            let cause = format!("version {major}.{minor} is older than 2.10");
            return Err(Error::Unloadable { library: name, cause });
        }
        Ok(Self { version, ..unknown })
    }

    #[allow(non_upper_case_globals)]
    fn check(self, returned: Result<Returned<u32>, Error>) -> Result<(), Error> {
        let Returned { function, value } = returned?;
        let meaning = match value {
            ncclSuccess => return Ok(()),
            ncclUnhandledCudaError => "a call to the GPU's runtime failed",
            ncclSystemError => "a call to the system failed",
            ncclInternalError => "an internal error",
            ncclInvalidArgument => "an invalid argument",
            ncclInvalidUsage => "invalid usage",
            ncclRemoteError => "a peer has gone, or the network failed",
            _ => "an unknown error",
        };
        let error = Error::call(function, value, meaning, ErrorKind::Other);
        Err(match self.last_warning() {
            Some(detail) => Error::Explained { error: Box::new(error), detail },
            None => error,
        })
    }

    /// What the library would have logged. It has kept that since 2.13.
    fn last_warning(self) -> Option<String> {
        // SAFETY: the communicator is not used, and the text is a static buffer that ends in NUL.
        let text = unsafe {
            let text = self.table.ncclGetLastError(ncclComm_t(0)).logged()?.value;
            (!text.is_null()).then(|| CStr::from_ptr(text))?
        };
        Some(printable(text.to_bytes().trim_ascii())).filter(|text| !text.is_empty())
    }

    pub fn unique_id(self) -> Result<UniqueId, Error> {
        // SAFETY: the pointer is to a live value.
        let id = output(|out| self.check(unsafe { self.table.ncclGetUniqueId(out) }))?;
        Ok(UniqueId::of(&id.internal))
    }

    /// Waits for all ranks, for ever if one does not come.
    pub fn join(self, id: &UniqueId, rank: usize, ranks: usize) -> Result<Communicator, Error> {
        let id = ncclUniqueId { internal: id.characters()? };
        // SAFETY: the pointer is to a live value, and the library checks the numbers.
        let join = |out| unsafe { self.table.ncclCommInitRank(out, ranks as i32, id, rank as i32) };
        Ok(Communicator { library: self, handle: output(|out| self.check(join(out)))? })
    }
}

/// Dropping it ends whatever it still has running on the device.
#[derive(Debug)]
pub struct Communicator {
    library: Nccl,
    handle: ncclComm_t,
}

impl Communicator {
    /// Queues the calls as one group, so that none of them waits for another.
    ///
    /// # Safety
    /// The stream must be alive, and each range must be live memory of this communicator's device
    /// until the stream has passed it. No other thread may be using the communicator.
    pub unsafe fn enqueue(
        &self,
        calls: &[Call],
        element: Element,
        stream: usize,
    ) -> Result<(), Error> {
        let (library, stream) = (self.library, cudaStream_t(stream));
        // SAFETY: as the caller promises. A group that was started is ended, also after an error.
        unsafe {
            library.check(library.table.ncclGroupStart())?;
            let queued = calls.iter().try_for_each(|it| self.call(*it, element as u32, stream));
            queued.and(library.check(library.table.ncclGroupEnd()))
        }
    }

    /// # Safety
    /// As for [`Self::enqueue`].
    unsafe fn call(&self, call: Call, element: u32, stream: cudaStream_t) -> Result<(), Error> {
        let (table, own) = (self.library.table, self.handle);
        let at = std::ptr::without_provenance_mut::<c_void>;
        // SAFETY: as the caller promises.
        self.library.check(unsafe {
            match call {
                Call::AllReduce(Buffers { from, to, count }, how) => {
                    table.ncclAllReduce(at(from), at(to), count, element, how as u32, own, stream)
                }
                Call::Reduce { buffers: Buffers { from, to, count }, reduction, root } => {
                    let (how, root) = (reduction as u32, root as i32);
                    table.ncclReduce(at(from), at(to), count, element, how, root, own, stream)
                }
                Call::ReduceScatter(Buffers { from, to, count }, how) => {
                    let how = how as u32;
                    table.ncclReduceScatter(at(from), at(to), count, element, how, own, stream)
                }
                Call::Broadcast { buffers: Buffers { from, to, count }, root } => {
                    table.ncclBroadcast(at(from), at(to), count, element, root as i32, own, stream)
                }
                Call::AllGather(Buffers { from, to, count }) => {
                    table.ncclAllGather(at(from), at(to), count, element, own, stream)
                }
                Call::Send { from, count, peer } => {
                    table.ncclSend(at(from), count, element, peer as i32, own, stream)
                }
                Call::Receive { to, count, peer } => {
                    table.ncclRecv(at(to), count, element, peer as i32, own, stream)
                }
            }
        })
    }

    /// What the library's own threads have run into, such as a network that has failed.
    pub fn async_error(&self) -> Result<(), Error> {
        let library = self.library;
        // SAFETY: the communicator is alive, and the pointer is to a live value.
        let ask = |out| unsafe { library.table.ncclCommGetAsyncError(self.handle, out) };
        let value = output(|out| library.check(ask(out)))?;
        library.check(Ok(Returned { function: "a collective", value }))
    }
}

impl Drop for Communicator {
    /// `ncclCommDestroy` would wait for ranks that may be dead.
    fn drop(&mut self) {
        // SAFETY: the communicator is alive, and is given back once.
        self.library.check(unsafe { self.library.table.ncclCommAbort(self.handle) }).logged();
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn version_codes_of_both_widths_are_read() {
        assert_eq!([2708, 22809].map(super::parts_of), [[2, 7, 8], [2, 28, 9]]);
    }
}
