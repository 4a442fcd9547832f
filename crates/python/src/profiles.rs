//! Profiles of a part of this process, and its named ranges.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use accelkit_device::{Inventory, Scope};
use accelkit_model::Problem;
use accelkit_profile::{Outcome, Range, Session, standby_variables};
use accelkit_report::profile::{Profile, save_trace};
use accelkit_report::{Format, Layout, OutputFile, Presentable, to_json};
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

use crate::commands::render;
use crate::waiting::{exception, wait_for};

#[pyclass(frozen)]
pub struct ProfileSession(Mutex<Option<Session>>);

impl ProfileSession {
    fn session(&self) -> MutexGuard<'_, Option<Session>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[pymethods]
impl ProfileSession {
    #[new]
    fn new(py: Python<'_>) -> PyResult<Self> {
        wait_for(py, |settings| Ok(Self(Mutex::new(Some(Session::start(settings)?)))))
    }

    fn variables(&self) -> BTreeMap<String, String> {
        self.session().iter().flat_map(|it| it.recording.environment().set).collect()
    }

    fn join(&self, py: Python<'_>) {
        py.detach(|| self.session().iter_mut().for_each(Session::join));
    }

    fn leave(&self, py: Python<'_>) {
        py.detach(|| self.session().iter_mut().for_each(Session::leave));
    }

    /// In a forked child, whose parent owns the folder and the probes.
    fn disown(&self) {
        std::mem::forget(self.session().take());
    }

    fn finish(
        &self,
        py: Python<'_>,
        subject: Option<String>,
        failure: Option<String>,
    ) -> PyResult<Recorded> {
        let session =
            self.session().take().ok_or_else(|| PyRuntimeError::new_err("it has finished"))?;
        let outcome = Outcome { subject, failure, exit_status: None };
        wait_for(py, |_| Ok(Recorded(Arc::new(session.finish(outcome)?))))
    }
}

/// Those under which runtimes load the tracer, which then waits for a profile to begin.
#[pyfunction]
pub fn tracer_variables(py: Python<'_>) -> PyResult<BTreeMap<String, String>> {
    wait_for(py, |settings| {
        Ok(standby_variables(&Inventory::discover(settings, Scope::Gpus).devices)?)
    })
}

#[pyclass(frozen)]
pub struct Recorded(Arc<Profile>);

#[pymethods]
impl Recorded {
    /// The document without its timeline.
    fn summary(&self, py: Python<'_>) -> String {
        py.detach(|| to_json(&Profile { timeline: None, ..Profile::clone(&self.0) }))
    }

    fn render(&self, py: Python<'_>, format: &str) -> PyResult<String> {
        render(py, format, &|format| self.0.render(format))
    }

    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        let write =
            |out: &mut dyn std::io::Write| self.0.write(Format::Json, Layout::default(), out);
        let saved = py.detach(|| OutputFile::new(&path)?.save_with(&write));
        saved.map_err(|problem| exception(py, problem.into()))
    }

    /// Returns what the trace lacks, if anything.
    fn save_trace(&self, py: Python<'_>, path: PathBuf) -> PyResult<Option<String>> {
        let saved = py.detach(|| save_trace(&self.0, &OutputFile::new(&path)?));
        saved
            .map(|warning| warning.as_ref().map(Problem::to_string))
            .map_err(|it| exception(py, it.into()))
    }
}

#[pyclass(frozen)]
pub struct ProfileRange(Option<Range>);

#[pymethods]
impl ProfileRange {
    #[new]
    fn new(py: Python<'_>, name: &str) -> PyResult<Self> {
        Range::start(name).map(Self).map_err(|problem| exception(py, problem.into()))
    }

    fn end(&self) {
        self.0.iter().for_each(Range::end);
    }
}
