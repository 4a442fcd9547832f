//! The cache of workers' environments, and its locks.

use std::fs::File;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use accelkit_worker::venvs;
use pyo3::prelude::*;

const TICK: Duration = Duration::from_millis(20);

#[pyfunction]
pub fn venv_cache() -> PathBuf {
    venvs::cache()
}

#[pyclass(frozen)]
pub struct FileLock(Mutex<Option<File>>);

#[pymethods]
impl FileLock {
    /// Waits for it.
    #[new]
    fn new(py: Python<'_>, path: PathBuf, is_shared: bool) -> PyResult<Self> {
        loop {
            if let Some(file) = py.detach(|| venvs::try_lock(&path, is_shared))? {
                return Ok(Self(Mutex::new(Some(file))));
            }
            py.detach(|| std::thread::sleep(TICK));
            py.check_signals()?;
        }
    }

    fn close(&self) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).take();
    }
}
