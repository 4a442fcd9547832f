//! What travels beside a message: shared memory, copies, and endpoints.

use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::sync::Arc;

use accelkit_calls::{self as calls, Endpoint};
use accelkit_os::memory::{Shared, Whereabouts};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;

use crate::waiting::error_of;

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
        Ok(Shared::open(Whereabouts { process, thread, number, id })?.into())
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
        let (reader, writer) = std::io::pipe()?;
        let part = |end: OwnedFd| Self(calls::Part::Endpoint(Endpoint(end.into())));
        Ok((part(reader.into()), part(writer.into())))
    }

    /// The endpoint that a worker was given as its standard input.
    #[staticmethod]
    fn standard_input() -> PyResult<Self> {
        let endpoint = std::io::stdin().as_fd().try_clone_to_owned()?;
        Ok(Self(calls::Part::Endpoint(Endpoint(endpoint.into()))))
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
    fn whereabouts(&self) -> PyResult<(u32, u32, i32, u64)> {
        let Whereabouts { process, thread, number, id } = self.memory()?.whereabouts();
        Ok((process, thread, number, id))
    }

    fn fileno(&self) -> PyResult<i32> {
        Ok(self.endpoint()?.0.as_raw_fd())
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
