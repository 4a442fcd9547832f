//! Process groups, and the stores through which they form.

use std::cell::Cell;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use accelkit_collective::{
    self as collective, Buffer, Call, Carrier, Element, Error, Interrupt, Libraries, Operation,
    Options, ProcessGroup, Reduction, Stage, Store, VendorLibrary,
};
use accelkit_model::Logged;
use accelkit_tensor::dlpack::CUDA;
use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;

use crate::arguments::duration;
use crate::buffers::with_buffer;
use crate::callbacks::{ForeignNetwork, ForeignStage, ForeignStore};
use crate::cards::Card;
use crate::log;
use crate::waiting::error_of;

fn exception(py: Python<'_>, error: &Error) -> PyErr {
    const ANEW: &str = "The group cannot be used any more: form a new one.";
    let (code, remedy) = match error {
        Error::Invalid(_) => ("usage", "See the call's documentation."),
        Error::Mismatch(_) => ("mismatch", "All ranks must make the same calls in the same order."),
        Error::Died(_) => ("rank-died", ANEW),
        Error::Left(_) => ("rank-left", ANEW),
        Error::Interrupted => return PyKeyboardInterrupt::new_err(()),
        Error::HostLost { .. } => ("host-lost", ANEW),
        Error::Timeout { .. } => ("timeout", "See what they are doing, or raise the timeout."),
        Error::Elsewhere(_) => ("other-host", "Install torch on every host."),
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
    work: impl FnOnce(Interrupt<'_>) -> Result<T, Error> + Send,
) -> PyResult<T> {
    let (outcome, raised) = py.detach(|| {
        let raised = Cell::new(None);
        let interrupt = || {
            let error = Python::try_attach(|py| py.check_signals().err()).flatten();
            error.map(|error| raised.set(Some(error))).is_some()
        };
        (work(&interrupt), raised.into_inner())
    });
    outcome.map_err(|error| raised.unwrap_or_else(|| exception(py, &error)))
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
        interruptible(py, |_| self.0.set(key, value))
    }

    fn get(&self, py: Python<'_>, key: &str) -> PyResult<Option<Vec<u8>>> {
        interruptible(py, |_| self.0.get(key))
    }

    fn add(&self, py: Python<'_>, key: &str, amount: i64) -> PyResult<i64> {
        interruptible(py, |_| self.0.add(key, amount))
    }
}

fn limit(seconds: f64) -> Duration {
    duration(seconds.min(1e9))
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
        let (timeout, store) = (limit(seconds), ForeignStore::new(store));
        interruptible(py, |interrupt| {
            collective::Roster::gather(&store, (name, note), place, timeout, interrupt)
        })
        .map(|it| Self(it, timeout))
        .map_err(|error| store.cause_of(error))
    }

    #[getter]
    fn prefix(&self) -> &str {
        self.0.prefix()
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

fn library_of(gpu_kind: i32) -> VendorLibrary {
    if gpu_kind == CUDA { VendorLibrary::Nccl } else { VendorLibrary::Rccl }
}

/// The name of the card's library for collectives, if that can be loaded.
#[pyfunction]
pub fn vendor_library(py: Python<'_>, card: &Card) -> Option<&'static str> {
    let (library, card) = (library_of(card.device.0), &card.card);
    py.detach(|| library.load(card).logged())?;
    Some(if library == VendorLibrary::Nccl { "nccl" } else { "rccl" })
}

#[pyclass(frozen)]
pub struct Work(collective::Work);

#[pymethods]
impl Work {
    /// The peer of a receive, or `None` if it has not ended within this time.
    fn wait(&self, py: Python<'_>, seconds: f64) -> PyResult<Option<usize>> {
        let outcome = interruptible(py, |_| self.0.wait_for(duration(seconds)).transpose());
        log::hand_over(py).and(outcome)
    }
}

/// The call's name, its reduction, its root or peer, its tag, and its timeout.
type Asked = (PyBackedStr, PyBackedStr, Option<usize>, i32, Option<f64>);
/// The inputs and the outputs, each as an address, a length, and the stage that the address is of.
type Ranges<'py> = (Vec<Range<'py>>, Vec<Range<'py>>);
type Range<'py> = (usize, usize, Option<Bound<'py, PyAny>>);
/// The store, and either a network or the kind of the leaders' GPUs with this rank's card.
type Between<'py> = (Py<PyAny>, Option<Py<PyAny>>, Option<i32>, Option<Bound<'py, Card>>);

fn reduction(name: &str) -> Option<Reduction> {
    Reduction::ALL.iter().find(|it| it.1 == name).map(|it| it.0)
}

fn operation(asked: Asked, element: (PyBackedStr, u32), buffers: Ranges<'_>) -> Operation {
    let (kind, how, peer, tag, seconds) = asked;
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
    let mut stages = Vec::<Arc<dyn Stage>>::new();
    let mut buffer = |(address, bytes, stage): Range<'_>| {
        let stage = stage.map(|it| {
            stages.push(match it.cast::<Card>() {
                Ok(card) => card.get().card.clone(),
                Err(_) => Arc::new(ForeignStage(it.unbind())),
            });
            stages.len() as u32 - 1
        });
        Buffer { address, bytes, stage }
    };
    let [inputs, outputs] =
        [buffers.0, buffers.1].map(|it| it.into_iter().map(&mut buffer).collect());
    let (element, timeout) = (Element::new(&element.0, element.1), seconds.map(limit));
    Operation { call, element, inputs, outputs, stages, timeout }
}

#[pyclass(frozen, weakref)]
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
        between_hosts: Option<Between<'_>>,
    ) -> PyResult<Self> {
        let options = Options { is_high_priority_stream, timeout: roster.1 };
        if gpu_kind.is_some() || between_hosts.is_some() {
            log::start_if_wanted(py)?.logged();
        }
        let between_hosts = between_hosts.and_then(|(store, network, kind, card)| {
            let carrier = match network {
                Some(network) => Carrier::Network(Arc::new(ForeignNetwork(network))),
                None => Carrier::Vendor(library_of(kind?), card.map(|it| it.get().card.clone())),
            };
            Some((carrier, Arc::new(ForeignStore::new(store)) as Arc<dyn Store>))
        });
        let libraries = Libraries { for_gpus: gpu_kind.map(library_of), between_hosts };
        interruptible(py, |interrupt| ProcessGroup::form(&roster.0, options, libraries, interrupt))
            .map(Self)
    }

    #[getter]
    fn collectives(&self) -> u64 {
        self.0.collectives()
    }

    fn set_timeout(&self, seconds: f64) {
        self.0.set_timeout(limit(seconds));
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
                element,
                outputs: vec![buffer],
                ..Operation::bare(Call::AllReduce(how))
            };
            // SAFETY: the buffer is held until this returns.
            interruptible(array.py(), |interrupt| unsafe { self.0.run_raw(it, None, interrupt) })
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
        element: (PyBackedStr, u32),
        buffers: Ranges<'_>,
        card: Option<&Card>,
    ) -> PyResult<usize> {
        let (it, card) = (operation(asked, element, buffers), card.map(|it| it.card.clone()));
        // SAFETY: as the caller promises.
        let outcome = interruptible(py, |interrupt| unsafe { self.0.run_raw(it, card, interrupt) });
        log::hand_over(py).and(outcome)
    }

    /// # Safety
    /// `owner` must keep the ranges live, and nothing else may use them until the end.
    unsafe fn start(
        &self,
        py: Python<'_>,
        asked: Asked,
        element: (PyBackedStr, u32),
        buffers: Ranges<'_>,
        card: Option<&Card>,
        owner: Py<PyAny>,
    ) -> PyResult<Work> {
        let (it, card) = (operation(asked, element, buffers), card.map(|it| it.card.clone()));
        // SAFETY: as the caller promises.
        let start = |it| unsafe { self.0.start_raw(it, card, owner) };
        // A message may be copied at once, or wait for a lock whose holder needs the interpreter.
        let is_message = matches!(it.call, Call::Send { .. } | Call::Receive { .. });
        let started = if is_message { py.detach(|| start(it)) } else { start(it) };
        started.map(Work).map_err(|error| exception(py, &error))
    }

    fn refuse(&self) {
        self.0.refuse();
    }

    fn drain(&self, py: Python<'_>) -> PyResult<()> {
        interruptible(py, |interrupt| self.0.drain(interrupt))
    }

    fn close(&self, py: Python<'_>) -> PyResult<()> {
        py.detach(|| self.0.close());
        log::hand_over(py)
    }
}

impl Drop for Group {
    /// Closing waits for threads that need the interpreter.
    fn drop(&mut self) {
        Python::try_attach(|py| py.detach(|| self.0.close()));
    }
}
