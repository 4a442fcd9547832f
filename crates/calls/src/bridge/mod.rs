//! Carries calls between two hosts over one byte stream, such as the standard streams of `ssh`.
//!
//! A bridge runs at each end. It reads messages from local sockets, and its peer writes them to
//! sockets there, so neither a client nor a server needs to know of it. What a message has attached
//! gets a counterpart on the other host:
//!
//! | Attachment | On the other host |
//! |---|---|
//! | An endpoint | A proxy, whose clients are connected to the original |
//! | A heartbeat | A mirror, which also tells when the host is lost |
//! | Other shared memory | One copy, however many messages carry it. It must not change afterwards |
//!
//! A proxy or a mirror that is sent back arrives as the original. Memory crosses in chunks, within a
//! window, so that small messages on other connections overtake it.

mod copies;
mod endpoints;
mod frame;
mod mirrors;
mod releases;
mod router;
mod stream;
mod window;

use std::io;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use accelkit_os::descriptor::OwnedFd;

use super::{Endpoint, Heartbeat, lock};
use router::{Control, Router};
use stream::Stream;

pub use router::{Ending, Side};

/// Dropping this closes it.
#[derive(Debug)]
pub struct Bridge {
    control: Arc<Control>,
    ending: Arc<(Mutex<Option<Ending>>, Condvar)>,
    owner: u32,
}

impl Bridge {
    /// Both descriptors must be non-blocking. A peer that is silent for `timeout` is lost.
    ///
    /// Each side offers one server. This returns the proxy and the mirror of the peer's.
    pub fn start(
        side: Side,
        (input, output): (OwnedFd, OwnedFd),
        timeout: Duration,
        offered: (Endpoint, Heartbeat),
    ) -> io::Result<(Self, Endpoint, Heartbeat)> {
        let mut router = Router::new(side, Stream::new(input, output), timeout)?;
        let (endpoint, heartbeat) = router.exchange(offered)?;
        let (control, owner) = (router.control(), std::process::id());
        let bridge = Self { control, ending: Arc::default(), owner };
        let ending = bridge.ending.clone();
        std::thread::Builder::new().name("accelkit-bridge".into()).spawn(move || {
            let ended = router.run();
            *lock(&ending.0) = Some(ended);
            ending.1.notify_all();
        })?;
        Ok((bridge, endpoint, heartbeat))
    }

    pub fn close(&self) {
        // A forked copy shares the waker.
        if self.owner == std::process::id() {
            self.control.is_closing.store(true, SeqCst);
            self.control.waker.wake();
        }
    }

    /// How it ended, if it does within this time.
    pub fn wait(&self, time: Duration) -> Option<Ending> {
        let (ending, changed) = &*self.ending;
        let waited = changed.wait_timeout_while(lock(ending), time, |it| it.is_none());
        waited.unwrap_or_else(PoisonError::into_inner).0.clone()
    }
}

impl Drop for Bridge {
    fn drop(&mut self) {
        self.close();
    }
}
