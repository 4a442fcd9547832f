//! Starting a worker in a sandbox.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use accelkit_os::Invocation;
use accelkit_os::sandbox::{self, Policy, Sandboxed};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::parts::Part;
use crate::workers::Heartbeat;

/// The program with its arguments, its variables, and its working folder.
type Launch = (Vec<OsString>, HashMap<OsString, OsString>, PathBuf);

/// What this kernel lacks, if anything.
#[pyfunction]
pub fn missing_for_sandbox() -> Option<String> {
    sandbox::missing()
}

#[pyclass(frozen)]
pub struct SandboxedProcess {
    process: Sandboxed,
    exceeded: Arc<OnceLock<u64>>,
}

#[pymethods]
impl SandboxedProcess {
    /// `streams` are its standard three. Its death is written to each of `pages`.
    #[new]
    fn new(
        py: Python<'_>,
        launch: Launch,
        processors: Vec<usize>,
        streams: [Bound<'_, Part>; 3],
        pages: [Bound<'_, Heartbeat>; 2],
        policy: &str,
        grants: Vec<(PathBuf, String)>,
    ) -> PyResult<Self> {
        let invalid = |error: serde_json::Error| PyValueError::new_err(error.to_string());
        let mut policy: Policy = serde_json::from_str(policy).map_err(invalid)?;
        // These come beside the document, in which a path would have to be Unicode.
        for (path, access) in grants {
            policy.grants.push((path, serde_json::from_value(access.into()).map_err(invalid)?));
        }
        let (words, variables, folder) = launch;
        let (program, arguments) =
            words.split_first().ok_or(PyValueError::new_err("no program"))?;
        let [input, output, error] = streams.each_ref().map(|it| it.get().descriptor());
        let invocation = Invocation {
            program: program.clone(),
            arguments: arguments.to_vec(),
            variables,
            folder: Some(folder),
            input: Some(input?),
            output: Some([output?, error?]),
        };
        let (pages, exceeded) = (pages.map(|it| it.get().0.clone()), Arc::new(OnceLock::new()));
        let noted = Arc::clone(&exceeded);
        let note = move |held| _ = noted.set(held);
        // The parent acts on the first page, so that one comes last.
        let ended = move |exit| pages.iter().rev().for_each(|page| page.note_death(exit));
        let process =
            py.detach(|| Sandboxed::start(&invocation, &processors, &policy, note, ended))?;
        Ok(Self { process, exceeded })
    }

    #[getter]
    fn pid(&self) -> u32 {
        self.process.resident.pid()
    }

    /// What it held, if it was killed for that.
    #[getter]
    fn exceeded_bytes(&self) -> Option<u64> {
        self.exceeded.get().copied()
    }

    fn kill(&self) {
        self.process.resident.kill();
    }
}
