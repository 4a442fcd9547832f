//! What travels beside a message: shared memory, copies, and endpoints.

use std::cell::RefCell;
use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;

use accelkit_calls::{self as calls, Endpoint};
use accelkit_os::descriptor::{self, OwnedFd};
use accelkit_os::memory::{Shared, WhereaboutsFields};
use accelkit_os::packet;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::arguments::duration;
use crate::waiting::error_of;

/// The most that a writer can make a pipe hold.
const PIPE_BYTES: usize = 1 << 20;

#[pyclass(frozen, weakref, module = "accelkit._native")]
pub struct Part(pub calls::Part);

impl Part {
    fn range(&self) -> (*mut u8, usize) {
        match &self.0 {
            calls::Part::Shared(it) => (it.start(), it.bytes()),
            calls::Part::Loan(it) => (it.start(), it.bytes()),
            calls::Part::Borrowed(it) => (it.start(), it.bytes()),
            calls::Part::Endpoint(_) => (std::ptr::null_mut(), 0),
        }
    }

    pub fn endpoint(&self) -> PyResult<&Endpoint> {
        let calls::Part::Endpoint(endpoint) = &self.0 else {
            return Err(PyTypeError::new_err("no endpoint"));
        };
        Ok(endpoint)
    }

    /// For one of a child's standard streams.
    pub fn descriptor(&self) -> PyResult<&OwnedFd> {
        Ok(&self.endpoint()?.0)
    }

    pub fn memory(&self) -> PyResult<&Arc<Shared>> {
        let calls::Part::Shared(it) = &self.0 else {
            return Err(PyTypeError::new_err("not shared"));
        };
        Ok(it)
    }
}

pub fn no_memory(py: Python<'_>, cause: &std::io::Error) -> PyErr {
    let message = format!("no shared memory could be had: {cause}");
    error_of(
        py,
        "TransferError",
        ("no-memory", &message, "Send less at once, or raise that limit."),
    )
}

impl From<Arc<Shared>> for Part {
    fn from(memory: Arc<Shared>) -> Self {
        Self(calls::Part::Shared(memory))
    }
}

impl From<OwnedFd> for Part {
    fn from(descriptor: OwnedFd) -> Self {
        Self(calls::Part::Endpoint(Endpoint(descriptor.into())))
    }
}

#[pymethods]
impl Part {
    /// Zeros, with all their pages taken.
    #[staticmethod]
    #[pyo3(signature = (size, read_only=false))]
    fn shared(py: Python<'_>, size: usize, read_only: bool) -> PyResult<Self> {
        let made = if read_only { Shared::read_only(size) } else { Shared::new(size) };
        let memory = made.map_err(|error| no_memory(py, &error))?;
        if size > 0 {
            py.detach(|| memory.populate());
        }
        Ok(memory.into())
    }

    #[staticmethod]
    fn around(address: usize) -> Option<Self> {
        Shared::around(address).map(Self::from)
    }

    #[staticmethod]
    fn open(process: u32, thread: u32, number: i32, id: u64) -> PyResult<Self> {
        Ok(Shared::open((process, thread, number, id).into())?.into())
    }

    /// An endpoint's outside and its inside.
    #[staticmethod]
    fn endpoints() -> PyResult<(Self, Self)> {
        let (outside, inside) = Endpoint::pair()?;
        Ok((Self(calls::Part::Endpoint(outside)), Self(calls::Part::Endpoint(inside))))
    }

    /// A pipe's reading end and its writing end.
    #[staticmethod]
    fn pipe() -> PyResult<(Self, Self)> {
        let (reader, writer) = descriptor::pipe()?;
        Ok((reader.into(), writer.into()))
    }

    /// An empty file, for a child's output.
    #[staticmethod]
    fn file(path: PathBuf) -> PyResult<Self> {
        Ok(OwnedFd::from(File::create(path)?).into())
    }

    /// The endpoint that a worker was given as its standard input.
    #[staticmethod]
    fn standard_input() -> PyResult<Self> {
        Ok(descriptor::standard_input()?.into())
    }

    #[getter]
    fn address(&self) -> usize {
        self.range().0.expose_provenance()
    }

    #[getter]
    fn size(&self) -> usize {
        self.range().1
    }

    #[getter]
    fn id(&self) -> PyResult<u64> {
        Ok(self.memory()?.id())
    }

    /// Whether only its maker can change it.
    #[getter]
    fn is_sealed(&self) -> bool {
        matches!(&self.0, calls::Part::Shared(it) if it.is_sealed())
    }

    /// Whether it is sealed, and another process made it.
    #[getter]
    fn is_read_only(&self) -> bool {
        matches!(&self.0, calls::Part::Shared(it) if it.is_read_only())
    }

    /// The arguments of `open`.
    fn whereabouts(&self) -> PyResult<WhereaboutsFields> {
        Ok(self.memory()?.whereabouts().into())
    }

    fn fileno(&self) -> PyResult<i32> {
        Ok(descriptor::number(&self.endpoint()?.0)?)
    }

    /// What a pipe holds, which is empty at its end. Raises `BlockingIOError` if it holds nothing.
    fn read<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        thread_local!(static DATA: RefCell<Vec<u8>> = vec![0; PIPE_BYTES].into());
        DATA.with_borrow_mut(|data| {
            let length = descriptor::read_waiting(&self.endpoint()?.0, data)?;
            Ok(PyBytes::new(py, &data[..length]))
        })
    }

    /// Whether nobody holds an endpoint's other end any more, or that comes to be within this time.
    fn is_deserted(&self, py: Python<'_>, seconds: Option<f64>) -> PyResult<bool> {
        let endpoint = self.endpoint()?;
        Ok(py.detach(|| packet::is_deserted(&endpoint.0, seconds.map(duration))))
    }

    /// A view that does not keep the memory alive.
    ///
    /// # Safety
    /// It must not be used after the part has been dropped.
    #[allow(unsafe_code)]
    unsafe fn peek<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        const READ: i32 = 0x100;
        let (start, bytes) = self.range();
        // SAFETY: the range is mapped, and the caller drops the view before the part.
        unsafe {
            let view = pyo3::ffi::PyMemoryView_FromMemory(start.cast(), bytes as isize, READ);
            Bound::from_owned_ptr_or_err(py, view)
        }
    }
}
