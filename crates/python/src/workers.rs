//! Placing workers, starting them, and telling how they are.

use std::collections::HashMap;
use std::ffi::OsString;
use std::sync::atomic::Ordering::SeqCst;

use accelkit_calls as calls;
use accelkit_device::{Inventory, Scope, device_files, torch_wheels};
use accelkit_os::{Invocation, Resident};
use accelkit_worker::{Cluster, Visibility, choose, place, transfer_names};
use pyo3::prelude::*;
use serde_json::json;

use crate::arguments::duration;
use crate::parts::Part;
use crate::waiting::wait_for;

/// Each worker's device and variables, and what `own_place` would say.
#[pyfunction]
#[pyo3(signature = (list, count, own, is_sandboxed=false))]
pub fn plan_workers(
    py: Python<'_>,
    list: String,
    count: Option<usize>,
    own: bool,
    is_sandboxed: bool,
) -> PyResult<String> {
    wait_for(py, move |settings| {
        let cluster = Cluster::alone()?;
        // Workers on the CPU must not see the GPUs, so those are always looked for.
        let mut inventory = Inventory::discover_for(settings, &format!("{list},all"));
        inventory.read();
        let devices = choose(&inventory, &list)?.devices;
        let visibility = if own { Visibility::Own } else { Visibility::Group };
        let wanted = (&*devices, count.unwrap_or(devices.len()));
        let (ranks, warning) = place(&inventory, wanted, visibility, (&cluster, &settings.root));
        let seats = ranks.iter().zip(devices.iter().cycle()).map(|(rank, device)| {
            json!({
                "device": device,
                "torch": torch_wheels(std::slice::from_ref(device)).map(|it| it.backend),
                "place": transfer_names([device]),
                "files": is_sandboxed.then(|| device_files(device, &settings.root)),
                "pin": rank.environment,
                "processors": rank.processors,
            })
        });
        let (seats, place) = (seats.collect::<Vec<_>>(), place_among(&inventory));
        Ok(json!({"seats": seats, "warning": warning, "place": place}).to_string())
    })
}

/// The GPU that this process was given, or else all that it sees.
fn place_among(inventory: &Inventory) -> String {
    let given = std::env::var("ACCELKIT_DEVICE").ok();
    let visible = inventory.devices.iter().filter(|it| it.is_visible());
    transfer_names(visible.filter(|it| given.as_ref().is_none_or(|id| *id == it.id.to_string())))
}

#[pyfunction]
pub fn own_place(py: Python<'_>) -> PyResult<String> {
    wait_for(py, |settings| Ok(place_among(&Inventory::discover(settings, Scope::Gpus))))
}

/// What a process costs in host memory: the figure's name on this system, and its bytes.
#[pyfunction]
pub fn footprint(pid: u32) -> Option<(&'static str, u64)> {
    accelkit_os::process_tree::footprint(pid)
}

/// # Safety
/// It is for a forked child's handler, where there is one thread.
#[pyfunction]
#[allow(unsafe_code)]
pub unsafe fn disown() {
    // SAFETY: as the caller promises.
    unsafe { accelkit_os::disown_private() };
}

#[pyclass(frozen)]
pub struct Heartbeat(pub calls::Heartbeat);

#[pymethods]
impl Heartbeat {
    #[new]
    fn new(page: Option<&Part>) -> PyResult<Self> {
        let known = page.map(Part::memory).transpose()?.cloned().map(calls::Heartbeat);
        Ok(Self(known.map_or_else(calls::Heartbeat::new, Ok)?))
    }

    fn page(&self) -> Part {
        self.0.0.clone().into()
    }

    fn beat(&self) -> PyResult<()> {
        Ok(self.0.beat()?)
    }

    fn is_awake(&self) -> bool {
        self.0.is_awake()
    }

    fn feel(&self) -> u32 {
        self.0.feel()
    }

    fn deaths(&self) -> u32 {
        self.0.deaths()
    }

    fn await_death(&self, py: Python<'_>, seen: u32, seconds: Option<f64>) {
        py.detach(|| self.0.await_death(seen, seconds.map(duration)));
    }

    /// In words, as a status, and as a signal.
    fn last_exit(&self) -> (String, Option<u32>, Option<i32>) {
        let exit = self.0.last_exit();
        let (code, signal) = exit.code_and_signal();
        (exit.to_string(), code, signal)
    }

    fn lives(&self) -> u32 {
        self.0.lives().load(SeqCst)
    }

    fn allow(&self, lives: u32) {
        self.0.lives().store(lives, SeqCst);
    }
}

#[pyclass(frozen)]
pub struct Process(Resident);

#[pymethods]
impl Process {
    #[new]
    #[pyo3(signature = (program, arguments, environment, processors, endpoint, heartbeat, output=None))]
    fn new(
        program: OsString,
        arguments: Vec<OsString>,
        environment: HashMap<OsString, OsString>,
        processors: Vec<usize>,
        endpoint: Option<&Part>,
        heartbeat: &Heartbeat,
        output: Option<(Bound<'_, Part>, Bound<'_, Part>)>,
    ) -> PyResult<Self> {
        let output = match &output {
            Some((out, err)) => Some([out.get().descriptor()?, err.get().descriptor()?]),
            None => None,
        };
        let (input, heartbeat) = (endpoint.map(Part::descriptor).transpose()?, heartbeat.0.clone());
        let invocation =
            Invocation { program, arguments, variables: environment, folder: None, input, output };
        Ok(Self(Resident::start(&invocation, &processors, move |exit| heartbeat.note_death(exit))?))
    }

    #[getter]
    fn pid(&self) -> u32 {
        self.0.pid()
    }

    fn kill(&self) {
        self.0.kill();
    }
}
