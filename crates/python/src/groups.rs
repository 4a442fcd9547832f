//! Process groups, and the stores through which they form.

use std::cell::Cell;
use std::path::PathBuf;
use std::time::Duration;

use accelkit_collective::{
    self as collective, Buffer, Call, Element, Error, Interrupt, Operation, Options, ProcessGroup,
    Reduction, Store, VendorLibrary,
};
use accelkit_model::Logged;
use accelkit_tensor::dlpack::CUDA;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::buffers::with_buffer;
use crate::calls::duration;
use crate::cards::Card;
use crate::log;
use crate::waiting::error_of;

fn exception(py: Python<'_>, error: &Error) -> PyErr {
    const ANEW: &str = "The group cannot be used any more: form a new one.";
    let (code, remedy) = match error {
        Error::Invalid(_) => ("usage", "See the call's documentation."),
        Error::Mismatch(_) => ("mismatch", "All ranks must make the same calls in the same order."),
        Error::Died(_) => ("rank-died", ANEW),
        Error::Left(_) | Error::Interrupted => ("rank-left", ANEW),
        Error::Timeout { .. } => ("timeout", "See what they are doing, or raise the timeout."),
        Error::Elsewhere(_) => ("other-host", "Use the torch backend, which reaches other hosts."),
        Error::System(_) => ("system", "Mend that, and form the group again."),
    };
    let class = if code == "usage" { "RequestError" } else { "CollectiveError" };
    let made = error_of(py, class, (code, &error.to_string(), remedy));
    made.value(py).setattr("ranks", error.ranks()).logged();
    made
}

/// Waits without the GIL. What a signal handler raises ends the wait, and is passed on.
fn interruptible<T: Send>(
    py: Python<'_>,
    work: impl FnOnce(Interrupt<'_>, &Cell<Option<PyErr>>) -> Result<T, Error> + Send,
) -> PyResult<T> {
    let (outcome, raised) = py.detach(|| {
        let raised = Cell::new(None);
        let interrupt = || {
            let error = Python::try_attach(|py| py.check_signals().err()).flatten();
            error.map(|error| raised.set(Some(error))).is_some()
        };
        (work(&interrupt, &raised), raised.into_inner())
    });
    outcome.map_err(|error| raised.unwrap_or_else(|| exception(py, &error)))
}

/// One with the methods of torch's.
struct ForeignStore<'a>(&'a Py<PyAny>, &'a Cell<Option<PyErr>>);

impl ForeignStore<'_> {
    fn ask<T>(&self, call: impl FnOnce(&Bound<'_, PyAny>) -> PyResult<T>) -> Result<T, Error> {
        Python::attach(|py| call(self.0.bind(py))).map_err(|error| {
            self.1.set(Some(error));
            Error::Interrupted
        })
    }
}

impl Store for ForeignStore<'_> {
    fn set(&self, key: &str, value: &[u8]) -> Result<(), Error> {
        self.ask(|it| it.call_method1("set", (key, PyBytes::new(it.py(), value))).map(drop))
    }

    fn get(&self, key: &str) -> Result<Option<Vec<u8>>, Error> {
        self.ask(|it| {
            let is_there = it.call_method1("check", (vec![key],))?.is_truthy()?;
            is_there.then(|| it.call_method1("get", (key,))?.extract()).transpose()
        })
    }

    fn add(&self, key: &str, amount: i64) -> Result<i64, Error> {
        self.ask(|it| it.call_method1("add", (key, amount))?.extract())
    }
}

#[pyclass(frozen)]
pub struct FileStore(collective::FileStore);

#[pymethods]
impl FileStore {
    #[new]
    fn new(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        let remedy = "Pass a new file's name, in a folder that you can write.";
        let opened = py.detach(|| collective::FileStore::new(path));
        opened
            .map(Self)
            .map_err(|it| error_of(py, "RequestError", ("bad-store", &it.to_string(), remedy)))
    }

    fn set(&self, py: Python<'_>, key: &str, value: &[u8]) -> PyResult<()> {
        interruptible(py, |_, _| self.0.set(key, value))
    }

    fn get(&self, py: Python<'_>, key: &str) -> PyResult<Option<Vec<u8>>> {
        interruptible(py, |_, _| self.0.get(key))
    }

    fn add(&self, py: Python<'_>, key: &str, amount: i64) -> PyResult<i64> {
        interruptible(py, |_, _| self.0.add(key, amount))
    }
}

#[pyclass(frozen)]
pub struct Roster(collective::Roster, Duration);

#[pymethods]
impl Roster {
    #[new]
    fn new(
        py: Python<'_>,
        store: Py<PyAny>,
        name: &str,
        note: &str,
        place: (usize, usize),
        seconds: f64,
    ) -> PyResult<Self> {
        let timeout = duration(seconds.min(1e9));
        interruptible(py, |interrupt, raised| {
            let store = ForeignStore(&store, raised);
            collective::Roster::gather(&store, (name, note), place, timeout, interrupt)
        })
        .map(|it| Self(it, timeout))
    }

    /// Each rank's host and note.
    fn notes(&self) -> Vec<(&str, &str)> {
        self.0.notes().collect()
    }
}

#[pyfunction]
pub fn wants_high_priority(is_asked: bool) -> bool {
    Options { is_high_priority_stream: is_asked, ..Options::default() }.wants_high_priority()
}

#[pyclass(frozen)]
pub struct Work(collective::Work);

#[pymethods]
impl Work {
    /// The peer of a receive, or `None` if it has not ended within this time.
    fn wait(&self, py: Python<'_>, seconds: f64) -> PyResult<Option<usize>> {
        let outcome = interruptible(py, |_, _| self.0.wait_for(duration(seconds)).transpose());
        log::hand_over(py).and(outcome)
    }
}

/// The call's name, its reduction, its root or peer, and its tag.
type Asked = (String, String, Option<usize>, i32);

fn reduction(name: &str) -> Option<Reduction> {
    Reduction::ALL.iter().find(|it| it.1 == name).map(|it| it.0)
}

fn operation(asked: Asked, element: (String, u32), buffers: [Vec<(usize, usize)>; 2]) -> Operation {
    let (kind, how, peer, tag) = asked;
    let (how, root) = (reduction(&how).unwrap_or(Reduction::Sum), peer.unwrap_or(usize::MAX));
    let call = match &*kind {
        "all_reduce" => Call::AllReduce(how),
        "reduce" => Call::Reduce(how, root),
        "broadcast" => Call::Broadcast(root),
        "all_gather" => Call::AllGather,
        "gather" => Call::Gather(root),
        "scatter" => Call::Scatter(root),
        "reduce_scatter" => Call::ReduceScatter(how),
        "all_to_all" => Call::AllToAll,
        "barrier" => Call::Barrier,
        "send" => Call::Send { to: root, tag },
        "recv" => Call::Receive { from: peer, tag },
        _ => Call::Refused,
    };
    let [inputs, outputs] = buffers
        .map(|list| list.into_iter().map(|(address, bytes)| Buffer { address, bytes }).collect());
    Operation { call, element: Element::new(&element.0, element.1), inputs, outputs }
}

#[pyclass(frozen)]
pub struct Group(ProcessGroup);

#[allow(unsafe_code)]
#[pymethods]
impl Group {
    /// With `gpu_kind`, DLPack's number, every rank has a GPU of that kind to itself.
    #[new]
    fn new(
        py: Python<'_>,
        roster: &Roster,
        is_high_priority_stream: bool,
        gpu_kind: Option<i32>,
    ) -> PyResult<Self> {
        let options = Options { is_high_priority_stream, timeout: roster.1 };
        let library = |kind| if kind == CUDA { VendorLibrary::Nccl } else { VendorLibrary::Rccl };
        if gpu_kind.is_some() {
            log::start_if_wanted(py)?.logged();
        }
        interruptible(py, |interrupt, _| {
            ProcessGroup::form_on_gpus(&roster.0, options, gpu_kind.map(library), interrupt)
        })
        .map(Self)
    }

    #[getter]
    fn may_use_vendor_library(&self) -> bool {
        self.0.may_use_vendor_library()
    }

    #[getter]
    fn uses_vendor_library(&self) -> bool {
        self.0.uses_vendor_library()
    }

    /// The short way for a plain buffer. Says whether it was one.
    fn all_reduce(&self, array: &Bound<'_, PyAny>, how: &Bound<'_, PyAny>) -> PyResult<bool> {
        let Some(how) = how.extract().ok().and_then(reduction) else { return Ok(false) };
        let outcome = with_buffer(array, true, |buffer, (_, element)| {
            let it = Operation {
                call: Call::AllReduce(how),
                element,
                inputs: vec![],
                outputs: vec![buffer],
            };
            // SAFETY: the buffer is held until this returns.
            interruptible(array.py(), |interrupt, _| unsafe { self.0.run_raw(it, interrupt) })
        });
        outcome.transpose().map(|done| done.is_some())
    }

    /// The ranges are the host's, or else the card's.
    ///
    /// # Safety
    /// The ranges must be live, and used by nothing else, until this returns.
    unsafe fn run(
        &self,
        py: Python<'_>,
        asked: Asked,
        element: (String, u32),
        buffers: [Vec<(usize, usize)>; 2],
        card: Option<&Card>,
    ) -> PyResult<usize> {
        let it = operation(asked, element, buffers);
        let Some(card) = card.map(|it| it.card.clone()) else {
            // SAFETY: as the caller promises.
            return interruptible(py, |interrupt, _| unsafe { self.0.run_raw(it, interrupt) });
        };
        // SAFETY: as the caller promises.
        let outcome =
            interruptible(py, |interrupt, _| unsafe { self.0.run_on_gpu(it, card, interrupt) });
        log::hand_over(py).and(outcome)
    }

    /// # Safety
    /// `owner` must keep the ranges live, and nothing else may use them until the end.
    unsafe fn start(
        &self,
        py: Python<'_>,
        asked: Asked,
        element: (String, u32),
        buffers: [Vec<(usize, usize)>; 2],
        card: Option<&Card>,
        owner: Py<PyAny>,
    ) -> PyResult<Work> {
        let it = operation(asked, element, buffers);
        // SAFETY: as the caller promises.
        let started = unsafe {
            match card {
                Some(on) => self.0.start_on_gpu(it, on.card.clone(), owner),
                None => self.0.start_raw(it, owner),
            }
        };
        started.map(Work).map_err(|error| exception(py, &error))
    }

    fn refuse(&self) {
        self.0.refuse();
    }

    fn close(&self) {
        self.0.close();
    }
}
