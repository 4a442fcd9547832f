//! GPUs whose memory belongs to the caller's array library. They go by DLPack's numbers.

use std::sync::Arc;

use accelkit_driver::gpu::{self, Handle, Identity};
use accelkit_driver::{Error, Priority, cuda, hip};
use accelkit_tensor::dlpack::CUDA;
use pyo3::prelude::*;

use crate::parts::Part;
use crate::waiting::error_of;

fn attempt<T: Send>(py: Python<'_>, work: impl FnOnce() -> Result<T, Error> + Send) -> PyResult<T> {
    let remedy =
        "See `accelkit doctor`, and whether the process that shared the memory still runs.";
    py.detach(work).map_err(|it| error_of(py, "TransferError", ("driver", &it.to_string(), remedy)))
}

/// As `transfer_names` spells it.
fn name(kind: i32, identity: &Identity) -> String {
    if kind == CUDA {
        let digits: String = identity.uuid.iter().map(|byte| format!("{byte:02x}")).collect();
        format!("nvidia/{digits}")
    } else {
        format!("amd/{}", identity.pci.to_lowercase())
    }
}

/// By ordinal.
#[pyfunction]
pub fn card_names(py: Python<'_>, kind: i32) -> PyResult<Vec<String>> {
    let identities = attempt(py, if kind == CUDA { cuda::identities } else { hip::identities })?;
    Ok(identities.iter().map(|it| name(kind, it)).collect())
}

#[pyclass(frozen, weakref)]
pub struct CardMemory(gpu::Held);

#[pymethods]
impl CardMemory {
    #[getter]
    fn address(&self) -> usize {
        self.0.handle
    }
}

#[pyclass(frozen)]
pub struct Mark(gpu::Mark);

#[pymethods]
impl Mark {
    #[getter]
    fn handle(&self) -> &[u8] {
        &self.0.1
    }

    fn wait(&self, py: Python<'_>) -> PyResult<()> {
        attempt(py, || self.0.wait())
    }
}

#[pyclass(frozen)]
pub struct Card {
    pub(crate) card: Arc<gpu::Card>,
    #[pyo3(get)]
    pub(crate) device: (i32, i32),
    #[pyo3(get)]
    name: String,
}

#[pymethods]
impl Card {
    #[new]
    fn new(py: Python<'_>, device: (i32, i32), is_urgent: bool) -> PyResult<Self> {
        let (kind, ordinal) = device;
        let priority = if is_urgent { Priority::High } else { Priority::Normal };
        attempt(py, || {
            let card = if kind == CUDA { cuda::card } else { hip::card }(ordinal, priority)?;
            Ok(Self { name: name(kind, &card.identity()?), card: Arc::new(card), device })
        })
    }

    #[getter]
    fn stream(&self) -> usize {
        self.card.stream()
    }

    #[getter]
    fn is_urgent(&self) -> bool {
        self.card.priority == Priority::High
    }

    fn finish(&self, py: Python<'_>) -> PyResult<()> {
        attempt(py, || self.card.finish())
    }

    fn synchronize(&self, py: Python<'_>) -> PyResult<()> {
        attempt(py, || self.card.synchronize())
    }

    fn allocate(&self, py: Python<'_>, size: usize) -> PyResult<CardMemory> {
        attempt(py, || self.card.allocate(size.max(1))).map(CardMemory)
    }

    /// # Safety
    /// Both addresses must start `size` bytes that stay live until this returns.
    #[allow(unsafe_code)]
    unsafe fn copy(
        &self,
        py: Python<'_>,
        host: usize,
        device: usize,
        size: usize,
        up: bool,
    ) -> PyResult<()> {
        if size == 0 {
            return Ok(());
        }
        let host = move || std::ptr::with_exposed_provenance_mut(host);
        // SAFETY: as the caller promises.
        attempt(py, || unsafe { self.card.copy(host(), device, size, up) })
    }

    fn export(&self, py: Python<'_>, address: usize) -> PyResult<(Vec<u8>, usize)> {
        attempt(py, || self.card.export(address)).map(|(handle, offset)| (handle.into(), offset))
    }

    fn open(&self, py: Python<'_>, handle: Handle) -> PyResult<CardMemory> {
        attempt(py, || self.card.import(handle)).map(CardMemory)
    }

    fn mark(&self, py: Python<'_>) -> PyResult<Mark> {
        attempt(py, || self.card.mark()).map(Mark)
    }

    fn wait_for(&self, py: Python<'_>, handle: Handle) -> PyResult<()> {
        attempt(py, || self.card.wait_for(handle))
    }
}

#[pyclass(frozen)]
pub struct Leases(accelkit_os::memory::Leases);

#[pymethods]
impl Leases {
    #[new]
    fn new() -> PyResult<Self> {
        Ok(Self(accelkit_os::memory::Leases::new()?))
    }

    fn watch(&self, lease: &Part) -> PyResult<i32> {
        Ok(self.0.watch(lease.memory()?)?)
    }

    fn released(&self, py: Python<'_>) -> PyResult<Option<Vec<i32>>> {
        Ok(py.detach(|| self.0.released())?)
    }

    fn watched(&self) -> PyResult<Vec<i32>> {
        Ok(self.0.watched()?)
    }
}
