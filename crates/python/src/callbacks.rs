//! Python objects that a group's threads call: stores, staged arrays and Gloo.
//!
//! A thread that asks for the interpreter while it shuts down is ended by force, so the package
//! bars these calls at exit and waits for those that have begun.
#![allow(unsafe_code)]

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use accelkit_collective::{Buffer, Channel, Error, Network, Stage, Store};
use accelkit_model::Logged;
use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

const EXIT_TIME: Duration = Duration::from_secs(5);

static IS_BARRED: AtomicBool = AtomicBool::new(false);
static RUNNING: AtomicUsize = AtomicUsize::new(0);

fn call<T>(work: impl FnOnce(Python<'_>) -> PyResult<T>) -> Result<T, Error> {
    let is_ours = || std::thread::current().name().is_some_and(|it| it.starts_with("accelkit-"));
    let attempt = |py: Python<'_>| {
        work(py).map_err(|error| {
            let is_interrupt = error.is_instance_of::<PyKeyboardInterrupt>(py);
            if is_interrupt { Error::Interrupted } else { Error::System(error.to_string()) }
        })
    };
    RUNNING.fetch_add(1, SeqCst);
    let outcome = (!(IS_BARRED.load(SeqCst) && is_ours())).then(|| Python::try_attach(attempt));
    RUNNING.fetch_sub(1, SeqCst);
    outcome.flatten().unwrap_or_else(|| Err(Error::System("Python is exiting".to_owned())))
}

#[pyfunction]
pub fn bar_callbacks(py: Python<'_>) {
    IS_BARRED.store(true, SeqCst);
    let start = Instant::now();
    while RUNNING.load(SeqCst) > 0 && start.elapsed() < EXIT_TIME {
        py.detach(|| std::thread::sleep(Duration::from_millis(1)));
    }
}

/// In a forked child, which has none of the threads.
#[pyfunction]
pub fn forget_callbacks() {
    RUNNING.store(0, SeqCst);
}

/// One with the methods of torch's.
pub struct ForeignStore {
    store: Py<PyAny>,
    raised: Mutex<Option<PyErr>>,
}

impl ForeignStore {
    pub fn new(store: Py<PyAny>) -> Self {
        Self { store, raised: Mutex::default() }
    }

    /// The store's own exception, in place of one that it has caused.
    pub fn cause_of(&self, error: PyErr) -> PyErr {
        self.raised.lock().unwrap_or_else(PoisonError::into_inner).take().unwrap_or(error)
    }

    fn ask<T>(&self, work: impl FnOnce(&Bound<'_, PyAny>) -> PyResult<T>) -> Result<T, Error> {
        call(|py| {
            work(self.store.bind(py)).inspect_err(|error| {
                *self.raised.lock().unwrap_or_else(PoisonError::into_inner) =
                    Some(error.clone_ref(py));
            })
        })
    }
}

impl Store for ForeignStore {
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

#[derive(Debug)]
pub struct ForeignStage(pub Py<PyAny>);

impl Stage for ForeignStage {
    unsafe fn copy(&self, address: usize, host: Buffer, is_to_host: bool) -> Result<(), Error> {
        let arguments = (host.address, address, host.bytes, !is_to_host);
        call(|py| self.0.call_method1(py, intern!(py, "copy"), arguments).map(drop))
    }
}

#[derive(Debug)]
pub struct ForeignNetwork(pub Py<PyAny>);

impl Network for ForeignNetwork {
    unsafe fn exchange(
        &self,
        channel: Channel,
        sends: &[(usize, Buffer)],
        receives: &[(usize, Buffer)],
    ) -> Result<(), Error> {
        let listed = |all: &[(usize, Buffer)]| {
            Vec::from_iter(all.iter().map(|(rank, it)| (*rank, it.address, it.bytes)))
        };
        let arguments = (channel as u32, listed(sends), listed(receives));
        call(|py| self.0.call_method1(py, intern!(py, "exchange"), arguments).map(drop))
    }

    fn break_off(&self) {
        call(|py| self.0.call_method0(py, "break_off").map(drop)).logged();
    }
}
