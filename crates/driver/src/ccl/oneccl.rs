//! oneCCL, on fp32 in host memory. On a GPU's memory it needs a SYCL queue, which C cannot make.

use std::marker::PhantomData;
use std::ptr::null_mut;

use accelkit_model::{EnvChange, Logged};

use super::UniqueId;
use super::oneccl_sys::*;
use crate::abi::{Returned, output};
use crate::library::Library;
use crate::loaded::note_version;
use crate::{Error, ErrorKind, places};

/// The C API came with 2021.17. `libccl.so.1` has only C++.
const SONAME: &str = "libccl.so.2";

#[allow(non_upper_case_globals)]
fn check(returned: Result<Returned<u32>, Error>) -> Result<(), Error> {
    let Returned { function, value } = returned?;
    let (kind, meaning) = match value {
        onecclSuccess => return Ok(()),
        onecclAllocFailureCPU => (ErrorKind::OutOfMemory, "out of memory"),
        onecclNotImplemented => (ErrorKind::Unsupported, "not implemented"),
        onecclSystemError => (ErrorKind::Other, "a call to the system failed"),
        onecclInvalidArgument => (ErrorKind::Other, "an invalid argument"),
        onecclInvalidUsage => (ErrorKind::Other, "invalid usage"),
        onecclPluginException => (ErrorKind::Other, "its plugin threw an exception"),
        _ => (ErrorKind::Other, "oneCCL error"),
    };
    Err(Error::call(function, value, meaning, kind))
}

/// Adds what a process needs before it starts: the plugin for host memory, no MPI launcher, and a
/// loader's path, without which the wheel does not find its plugins.
pub fn prepare(environment: &mut EnvChange) {
    let settings = [("CCL_PLUGIN", "ONECCL_LEGACY_CPU"), ("CCL_ATL_TRANSPORT", "ofi")];
    environment.set.extend(settings.map(|(name, value)| (name.to_owned(), value.to_owned())));
    let path = places::loader_path_to(SONAME, places::oneccl());
    environment.set.extend(path.map(|path| ("LD_LIBRARY_PATH".to_owned(), path)));
}

#[derive(Clone, Copy, Debug)]
pub struct Oneccl {
    table: &'static Table,
    pub version: [i32; 3],
}

impl Oneccl {
    pub fn open() -> Result<Self, Error> {
        let table = Table::load(Library::open(&[SONAME], places::oneccl)?);
        // SAFETY: the pointer is to a live value.
        let code = output(|out| check(unsafe { table.onecclGetVersion(out) }))?;
        let version = [code / 10_000, code / 100 % 100, code % 100];
        note_version("libccl", &version);
        Ok(Self { table, version })
    }

    pub fn unique_id(self) -> Result<UniqueId, Error> {
        // SAFETY: the pointer is to a live value.
        let id = output(|out| check(unsafe { self.table.onecclGetUniqueId(out) }))?;
        Ok(UniqueId::of(&id.data))
    }

    /// Waits for all ranks.
    pub fn join(self, id: &UniqueId, rank: usize, ranks: usize) -> Result<Communicator, Error> {
        let (table, id) = (self.table, onecclUniqueId { data: id.characters()? });
        // SAFETY: the pointer is to a live value, and the library checks the numbers.
        let join = |out| check(unsafe { table.onecclCommInitRank(out, ranks, id, rank as i32) });
        Ok(Communicator { table, handle: output(join)?, ranks, one_thread: PhantomData })
    }
}

/// Each call waits for its end, and panics if the lengths do not suit it.
#[derive(Debug)]
pub struct Communicator {
    table: &'static Table,
    handle: onecclComm_t,
    ranks: usize,
    one_thread: PhantomData<*mut ()>,
}

// SAFETY: the lengths are checked, inputs are only read, and without a stream the calls wait.
#[allow(clippy::undocumented_unsafe_blocks)]
impl Communicator {
    pub fn all_reduce(&self, from: &[f32], to: &mut [f32]) -> Result<(), Error> {
        assert_eq!(from.len(), to.len());
        let (count, from, to) = (to.len(), from.as_ptr().cast_mut().cast(), to.as_mut_ptr().cast());
        let Self { table, handle, .. } = *self;
        check(unsafe {
            table.onecclAllReduce(from, to, count, onecclFloat32, onecclSum, handle, null_mut())
        })
    }

    pub fn reduce_scatter(&self, from: &[f32], to: &mut [f32]) -> Result<(), Error> {
        assert_eq!(from.len(), to.len() * self.ranks);
        let (count, from, to) = (to.len(), from.as_ptr().cast(), to.as_mut_ptr().cast());
        let Self { table, handle, .. } = *self;
        check(unsafe {
            table.onecclReduceScatter(from, to, count, onecclFloat32, onecclSum, handle, null_mut())
        })
    }

    pub fn all_gather(&self, from: &[f32], to: &mut [f32]) -> Result<(), Error> {
        assert_eq!(from.len() * self.ranks, to.len());
        let (count, from, to) = (from.len(), from.as_ptr().cast(), to.as_mut_ptr().cast());
        let Self { table, handle, .. } = *self;
        check(unsafe { table.onecclAllGather(from, to, count, onecclFloat32, handle, null_mut()) })
    }

    pub fn all_to_all(&self, from: &[f32], to: &mut [f32]) -> Result<(), Error> {
        assert!(from.len() == to.len() && to.len().is_multiple_of(self.ranks));
        let (count, from, to) =
            (to.len() / self.ranks, from.as_ptr().cast(), to.as_mut_ptr().cast());
        let Self { table, handle, .. } = *self;
        check(unsafe { table.onecclAllToAll(from, to, count, onecclFloat32, handle, null_mut()) })
    }
}

impl Drop for Communicator {
    fn drop(&mut self) {
        // SAFETY: the communicator is alive, and is given back once.
        check(unsafe { self.table.onecclCommDestroy(self.handle) }).logged();
    }
}
