//! Calls between hosts.

use accelkit_calls::bridge::{self, Ending, Side};
use accelkit_calls::{self as calls, Heartbeat, Reach};
use accelkit_model::hostlist;
use accelkit_os::descriptor::duplicate;
use accelkit_os::memory::{Shared, page_size};
use accelkit_tensor::Borrowed;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::arguments::duration;
use crate::parts::{Part, no_memory};

#[pyclass(frozen)]
pub struct Bridge(bridge::Bridge);

#[pymethods]
impl Bridge {
    /// Offers an endpoint with its heartbeat's page, and returns the peer's. It copies the descriptors.
    ///
    /// # Safety
    /// Both descriptors must be open.
    #[staticmethod]
    #[allow(unsafe_code)]
    unsafe fn start(
        is_agent: bool,
        descriptors: [i32; 2],
        timeout: f64,
        endpoint: &Part,
        page: &Part,
    ) -> PyResult<(Self, Part, Part)> {
        // SAFETY: as the caller promises.
        let [input, output] = descriptors.map(|it| unsafe { duplicate(it) });
        let side = if is_agent { Side::Agent } else { Side::Parent };
        let offered = (endpoint.endpoint()?.clone(), Heartbeat(page.memory()?.clone()));
        let (bridge, endpoint, mirror) =
            bridge::Bridge::start(side, (input?, output?), duration(timeout), offered)?;
        Ok((Self(bridge), Part(calls::Part::Endpoint(endpoint)), mirror.0.into()))
    }

    fn close(&self) {
        self.0.close();
    }

    /// If it ends within this time: whether the peer was silent, and any fault of the stream.
    fn wait(&self, py: Python<'_>, seconds: f64) -> Option<(bool, Option<String>)> {
        py.detach(|| self.0.wait(duration(seconds))).map(|ending| match ending {
            Ending::Closed => (false, None),
            Ending::Silent => (true, None),
            Ending::Failed(cause) => (false, Some(cause)),
        })
    }
}

/// Where the process behind a heartbeat's page is.
#[pyfunction]
pub fn reach_of(page: &Part) -> PyResult<&'static str> {
    Ok(match Heartbeat(page.memory()?.clone()).reach() {
        Reach::Local => "local",
        Reach::Remote => "remote",
        Reach::Disconnected => "disconnected",
        Reach::Silent => "silent",
    })
}

/// Zeros for another host, whose pages are taken as they are written.
#[pyfunction]
#[pyo3(signature = (size, read_only=false))]
pub fn blank_snapshot(py: Python<'_>, size: usize, read_only: bool) -> PyResult<Part> {
    // A bridge takes memory of a heartbeat's size for one.
    let size = size.max(1).next_multiple_of(page_size());
    let made = if read_only { Shared::read_only(size) } else { Shared::new(size) };
    Ok(made.map_err(|error| no_memory(py, &error))?.into())
}

#[pyfunction]
pub fn copy_on_write(py: Python<'_>, original: &Part, size: usize) -> PyResult<Part> {
    let copy = Borrowed::copy_on_write(original.memory()?, size);
    Ok(Part(calls::Part::Borrowed(copy.map_err(|error| no_memory(py, &error))?.into())))
}

#[pyfunction]
pub fn expand_hosts(list: &str) -> PyResult<Vec<String>> {
    hostlist::expand(list).map_err(PyValueError::new_err)
}
