//! Runs work without the GIL, and lets Ctrl-C end the wait for it.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use accelkit_device::{Settings, set_python_prefix};
use accelkit_model::Problem;
use accelkit_os::Launcher;
use accelkit_workload::Failure;
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

use crate::log;

const TICK: Duration = Duration::from_millis(50);
/// Work that has children ends well within this, and ends them. Any other is left to finish alone.
const CLEAN_UP: Duration = Duration::from_millis(800);

/// Children are this interpreter, with nothing loaded but this module.
pub fn launcher(py: Python<'_>) -> PyResult<Launcher> {
    let sys = py.import("sys")?;
    let (python, prefix): (PathBuf, PathBuf) =
        (sys.getattr("executable")?.extract()?, sys.getattr("prefix")?.extract()?);
    let package: PathBuf = py.import("accelkit")?.getattr("__file__")?.extract()?;
    set_python_prefix(prefix.clone());
    let script = package.with_file_name("_child.py");
    let words: [OsString; 4] = ["-I".into(), "-S".into(), script.into(), prefix.into()];
    let direct =
        py.import("accelkit._system")?.call_method1("interpreter_of", (python.as_os_str(),))?;
    Ok(Launcher::new(direct.get_item(0)?.extract::<PathBuf>()?, &words).within(python))
}

pub fn settings(py: Python<'_>) -> PyResult<Settings> {
    let launcher = launcher(py)?;
    log::start_if_wanted(py)?
        .and_then(|()| Settings::from_environment(launcher))
        .map_err(|problem| exception(py, problem.into()))
}

pub fn exception(py: Python<'_>, failure: Failure) -> PyErr {
    let class =
        if matches!(failure, Failure::Request(_)) { "RequestError" } else { "UnavailableError" };
    let Problem { code, message, remedy, .. } = failure.problem();
    error_of(py, class, (code.into(), &message, &remedy))
}

/// One of the package's exceptions, from its code, message and remedy.
pub fn error_of(py: Python<'_>, class: &str, words: (&str, &str, &str)) -> PyErr {
    let made = py.import("accelkit._errors").and_then(|it| it.call_method1(class, words));
    made.map_or_else(|error| error, PyErr::from_value)
}

pub fn wait_for<T: Send + 'static>(
    py: Python<'_>,
    work: impl FnOnce(&Settings) -> Result<T, Failure> + Send + 'static,
) -> PyResult<T> {
    let (settings, (sender, mut receiver)) = (settings(py)?, mpsc::channel());
    let signals = settings.signals.clone();
    std::thread::Builder::new().spawn(move || _ = sender.send(work(&settings)))?;
    loop {
        let receiver = &mut receiver;
        let mut within = |time| {
            let receiver = &mut *receiver;
            py.detach(move || receiver.recv_timeout(time))
        };
        let ended = within(TICK);
        let checked = log::hand_over(py).and_then(|()| py.check_signals());
        match ended {
            Ok(ended) => return checked.and(ended.map_err(|failure| exception(py, failure))),
            Err(RecvTimeoutError::Disconnected) => {
                return Err(PyRuntimeError::new_err("accelkit has panicked, and has printed why"));
            }
            Err(RecvTimeoutError::Timeout) => checked.inspect_err(|_| {
                signals.interrupt();
                let _ = within(CLEAN_UP);
            })?,
        }
    }
}
