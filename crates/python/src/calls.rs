//! Both ends of a call.

use std::cell::RefCell;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use accelkit_calls::{self as calls, Body, Head, Link, Message, Next, Trust, now};
use accelkit_model::printable;
use accelkit_os::descriptor::{AsFd, BorrowedFd, number};
use accelkit_os::poll;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::arguments::duration;
use crate::parts::{Part, no_memory};

/// The body, as bytes, as a part or as the reason for its loss, and the other parts.
/// A sandbox's body comes in a tuple, which nothing would unpickle.
type Contents<'py> = (Bound<'py, PyAny>, Vec<Part>);

fn contents<'py>(py: Python<'py>, message: &Message, link: &Link) -> PyResult<Contents<'py>> {
    let untrusted =
        |bytes: &[u8]| (PyBytes::new(py, bytes),).into_pyobject(py).map(Bound::into_any);
    let body = match &message.body {
        Body::Inline(bytes) if link.trust == Trust::None => untrusted(bytes)?,
        // Its sender could change it while it is being read.
        Body::Attached(it) if link.trust == Trust::None => untrusted(&it.to_vec())?,
        Body::Inline(bytes) => PyBytes::new(py, bytes).into_any(),
        Body::Attached(it) => Bound::new(py, Part(calls::Part::Borrowed(it.clone())))?.into_any(),
        Body::Lost(cause) => printable(cause.as_bytes()).into_pyobject(py)?.into_any(),
    };
    Ok((body, message.parts.iter().cloned().map(Part).collect()))
}

fn trust(is_trusted: bool) -> Trust {
    if is_trusted { Trust::Full } else { Trust::None }
}

fn unwrapped(parts: Vec<Bound<'_, Part>>) -> Vec<calls::Part> {
    parts.iter().map(|part| part.get().0.clone()).collect()
}

fn lend(py: Python<'_>, link: &Link, size: usize) -> PyResult<Part> {
    Ok(Part(calls::Part::Loan(
        py.detach(|| link.lend(size)).map_err(|it| no_memory(py, &it))?.into(),
    )))
}

/// This thread's waker. A forked child must not silence its parent's.
fn own_waker() -> std::io::Result<Arc<calls::Waker>> {
    thread_local!(static WAKER: RefCell<Option<(u32, Arc<calls::Waker>)>> = const { RefCell::new(None) });
    WAKER.with_borrow_mut(|kept| match kept {
        Some((owner, waker)) if *owner == std::process::id() => Ok(waker.clone()),
        _ => Ok(kept.insert((std::process::id(), calls::Waker::new()?.into())).1.clone()),
    })
}

#[pyclass(frozen)]
pub struct Waker(Arc<calls::Waker>);

#[pymethods]
impl Waker {
    #[new]
    fn new() -> PyResult<Self> {
        Ok(Self(calls::Waker::new()?.into()))
    }

    fn fileno(&self) -> PyResult<i32> {
        Ok(number(self.0.as_fd())?)
    }

    fn wake(&self) {
        self.0.wake();
    }

    fn silence(&self) {
        self.0.reset();
    }
}

#[pyclass(frozen)]
pub struct Client(Arc<calls::Client>);

#[pymethods]
impl Client {
    #[staticmethod]
    #[pyo3(signature = (endpoint, life, greeting, is_trusted=true))]
    fn knock(
        endpoint: &Part,
        life: u32,
        greeting: &str,
        is_trusted: bool,
    ) -> PyResult<Option<Self>> {
        Ok(calls::Client::knock(
            endpoint.endpoint()?,
            life,
            greeting.as_bytes(),
            trust(is_trusted),
        )?
        .map(|it| Self(it.into())))
    }

    fn lend(&self, py: Python<'_>, size: usize) -> PyResult<Part> {
        lend(py, &self.0.link, size)
    }

    fn call(
        &self,
        kind: u64,
        body: &[u8],
        parts: Vec<Bound<'_, Part>>,
    ) -> PyResult<Option<Ticket>> {
        let sent = now();
        let landing = self.0.call(kind, body, unwrapped(parts))?;
        Ok(landing.map(|landing| Ticket { client: self.0.clone(), landing, sent }))
    }

    fn collect(&self) -> Option<usize> {
        self.0.collect()
    }

    /// Sleeps until there is news, unless fewer than `due` replies are still to come.
    fn wait(&self, py: Python<'_>, due: usize, seconds: f64) -> PyResult<()> {
        let (waker, is_over) = (own_waker()?, || self.0.due().is_none_or(|left| left < due));
        py.detach(|| calls::wait(&[&self.0], &waker, duration(seconds), is_over));
        Ok(())
    }

    fn fileno(&self) -> PyResult<i32> {
        Ok(number(self.0.link.as_fd())?)
    }

    fn listen(&self, waker: &Waker, is_on: bool) {
        if is_on { self.0.listen(&waker.0) } else { self.0.stop_listening(&waker.0) }
    }
}

#[pyclass(frozen)]
pub struct Ticket {
    client: Arc<calls::Client>,
    landing: calls::Ticket,
    sent: u64,
}

#[pymethods]
impl Ticket {
    /// Whether its reply has been read, or none can come.
    fn is_over(&self) -> bool {
        self.landing.get().is_some() || self.client.due().is_none()
    }

    /// The reply's kind and contents, if it comes within this time.
    fn reply<'py>(&self, py: Python<'py>, seconds: f64) -> PyResult<Option<(u64, Contents<'py>)>> {
        if seconds > 0.0 && self.landing.get().is_none() {
            py.detach(|| {
                self.client.linger(&self.landing);
                if self.landing.get().is_none() {
                    calls::wait(&[&self.client], &own_waker()?, duration(seconds), || {
                        self.is_over()
                    });
                }
                std::io::Result::Ok(())
            })?;
        }
        self.landing
            .get()
            .map(|(it, _)| Ok((it.head.kind, contents(py, it, &self.client.link)?)))
            .transpose()
    }

    /// Seconds from the call until it began to run, until it ended, and until its reply was read.
    fn times(&self) -> Option<[f64; 3]> {
        let (Message { head: Head { times: [began, ended], .. }, .. }, read) =
            self.landing.get()?;
        Some([began, ended, read].map(|it| it.saturating_sub(self.sent) as f64 / 1e9))
    }
}

/// Sleeps until there is news for one of the tickets, and reads it.
#[pyfunction]
pub fn wait(py: Python<'_>, tickets: Vec<Bound<'_, Ticket>>, seconds: f64) -> PyResult<()> {
    let (waker, tickets) = (own_waker()?, tickets.iter().map(Bound::get).collect::<Vec<_>>());
    let clients: Vec<&calls::Client> = tickets.iter().map(|it| &*it.client).collect();
    let is_over = || tickets.iter().any(|it| it.is_over());
    py.detach(|| calls::wait(&clients, &waker, duration(seconds), is_over));
    Ok(())
}

#[pyclass(frozen, weakref)]
pub struct Server(calls::Server);

#[pymethods]
impl Server {
    #[new]
    #[pyo3(signature = (inside, life, is_trusted=true))]
    fn new(inside: &Part, life: u32, is_trusted: bool) -> PyResult<Self> {
        Ok(Self(calls::Server::new(inside.endpoint()?, life, trust(is_trusted))?))
    }

    /// `None` at the end. Without `block`, raises `BlockingIOError` if no call is waiting.
    fn next(&self, py: Python<'_>, block: bool) -> PyResult<Option<Request>> {
        loop {
            match py.detach(|| self.0.next((!block).then_some(Duration::ZERO))) {
                Next::Call(message, link, greeting) => {
                    let head = Head { times: [now(), 0], ..message.head };
                    return Ok(Some(Request {
                        head,
                        message: Some(message).into(),
                        link,
                        greeting,
                    }));
                }
                Next::Ended => return Ok(None),
                Next::Idle if block => py.check_signals()?,
                Next::Idle => {
                    return Err(std::io::Error::from(std::io::ErrorKind::WouldBlock).into());
                }
            }
        }
    }

    fn stop(&self) {
        self.0.stop();
    }

    fn is_flushed(&self) -> bool {
        self.0.is_flushed()
    }

    fn fileno(&self) -> PyResult<i32> {
        Ok(number(self.0.as_fd())?)
    }
}

#[derive(FromPyObject)]
pub enum Source<'py> {
    Client(Bound<'py, Client>),
    Waker(Bound<'py, Waker>),
    Pipe(Bound<'py, Part>),
    Server(Bound<'py, Server>),
}

impl Source<'_> {
    fn descriptor(&self) -> PyResult<BorrowedFd<'_>> {
        Ok(match self {
            Self::Client(it) => it.get().0.link.as_fd(),
            Self::Waker(it) => it.get().0.as_fd(),
            Self::Pipe(it) => it.get().endpoint()?.0.as_fd(),
            Self::Server(it) => it.get().0.as_fd(),
        })
    }
}

/// Sleeps until some can be read, and returns their positions. It may return early, with none.
#[pyfunction]
pub fn readable(
    py: Python<'_>,
    sources: Vec<Source<'_>>,
    seconds: Option<f64>,
) -> PyResult<Vec<usize>> {
    let descriptors = sources.iter().map(Source::descriptor).collect::<PyResult<Vec<_>>>()?;
    let time = seconds.map_or(Duration::MAX, duration);
    Ok(py.detach(|| poll::readable(descriptors.into_iter(), time).collect()))
}

#[pyclass(frozen)]
pub struct Request {
    head: Head,
    message: Mutex<Option<Message>>,
    link: Arc<Link>,
    greeting: Arc<[u8]>,
}

#[pymethods]
impl Request {
    #[getter]
    fn kind(&self) -> u64 {
        self.head.kind
    }

    #[getter]
    fn greeting(&self) -> std::borrow::Cow<'_, str> {
        String::from_utf8_lossy(&self.greeting)
    }

    /// Gives the contents away, so that their memory can go back before the reply does.
    fn take<'py>(&self, py: Python<'py>) -> PyResult<Contents<'py>> {
        let message = self.message.lock().unwrap_or_else(PoisonError::into_inner).take();
        contents(py, &message.ok_or(std::io::Error::other("taken twice"))?, &self.link)
    }

    fn lend(&self, py: Python<'_>, size: usize) -> PyResult<Part> {
        lend(py, &self.link, size)
    }

    fn reply(&self, kind: u64, body: &[u8], parts: Vec<Bound<'_, Part>>) -> PyResult<()> {
        let head = Head { call: self.head.call, kind, times: [self.head.times[0], now()] };
        Ok(self.link.send(head, body, unwrapped(parts))?)
    }
}
