//! Keeps any number of memfds open, whatever `ulimit -n` is.
//!
//! Memory can be passed on only by its descriptor. Up to a quarter of the limit are kept as usual.
//! The rest go to shelves: sleeping threads that each have a descriptor table of their own, from
//! which `/proc` opens them again.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};

use rustix::process::{Resource, getrlimit};

use super::mapping::name_of;
use crate::memory::{Descriptor, ForkMutex, Global};

/// A limit below this leaves a shelf no room beside its own few descriptors.
const SPARE: u64 = 8;
static KEPT_HERE: AtomicU64 = AtomicU64::new(0);

/// Where another process of the same user can open a memfd, for as long as it is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Whereabouts {
    process: u32,
    thread: u32,
    number: RawFd,
    pub(crate) id: u64,
}

impl From<Whereabouts> for (u32, u32, i32, u64) {
    fn from(Whereabouts { process, thread, number, id }: Whereabouts) -> Self {
        (process, thread, number, id)
    }
}

impl From<(u32, u32, i32, u64)> for Whereabouts {
    fn from((process, thread, number, id): (u32, u32, i32, u64)) -> Self {
        Self { process, thread, number, id }
    }
}

impl Whereabouts {
    /// The file itself tells its size and its seals.
    pub(crate) fn of(file: &Kept, _: usize, _: bool) -> Self {
        file.whereabouts()
    }

    pub(crate) fn open_with_size(self) -> io::Result<(OwnedFd, usize)> {
        let file = self.open()?;
        let bytes = rustix::fs::fstat(&file)?.st_size as usize;
        Ok((file, bytes))
    }

    fn open(self) -> io::Result<OwnedFd> {
        let Self { process, thread, number, id } = self;
        // The number may have passed to another file, which must not even be opened.
        let confirm = |path: &str| {
            let target = std::fs::read_link(path)?;
            let is_ours = target.as_os_str() == &*format!("/memfd:{} (deleted)", name_of(id));
            if is_ours { Ok(()) } else { Err(io::Error::from(io::ErrorKind::NotFound)) }
        };
        let path = format!("/proc/{process}/task/{thread}/fd/{number}");
        confirm(&path)?;
        let file = File::options().read(true).write(true).open(&path)?;
        confirm(&format!("/proc/thread-self/fd/{}", file.as_raw_fd()))?;
        Ok(file.into())
    }
}

#[derive(Debug)]
pub enum Kept {
    Here(OwnedFd, u64),
    Shelved(Arc<Shelf>, Whereabouts),
}

impl Kept {
    pub fn new(file: OwnedFd, id: u64) -> Self {
        let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        let is_scarce = KEPT_HERE.fetch_add(1, Relaxed) >= limit / 4;
        let here = Self::Here(file, id);
        is_scarce.then(|| here.shelve(limit)).flatten().unwrap_or(here)
    }

    fn shelve(&self, limit: u64) -> Option<Self> {
        let has_room = |it: &&Arc<Shelf>| Arc::strong_count(it) as u64 + SPARE < limit;
        let found = Shelves::lock().0.iter().find(has_room).cloned();
        let shelf =
            found.or_else(|| Shelf::start().inspect(|it| Shelves::lock().0.push(it.clone())))?;
        let (answer, answered) = mpsc::channel();
        shelf.0.send(Order::Keep(self.whereabouts(), answer)).ok()?;
        Some(Self::Shelved(shelf, answered.recv().ok()?))
    }

    fn whereabouts(&self) -> Whereabouts {
        match self {
            Self::Shelved(_, at) => *at,
            Self::Here(file, id) => {
                let process = std::process::id();
                Whereabouts { process, thread: process, number: file.as_raw_fd(), id: *id }
            }
        }
    }

    pub fn descriptor(&self) -> io::Result<Descriptor<'_>> {
        match self {
            Self::Here(file, _) => Ok(Descriptor::Borrowed(file.as_fd())),
            Self::Shelved(_, at) => at.open().map(Descriptor::Owned),
        }
    }

    /// Runs `work` on the thread that has the descriptor, so that none needs to be free.
    pub fn with_descriptor(
        &self,
        work: impl FnOnce(BorrowedFd<'_>) -> io::Result<()> + Send + 'static,
    ) -> io::Result<()> {
        match self {
            Self::Here(file, _) => work(file.as_fd()),
            Self::Shelved(shelf, at) if at.process == std::process::id() => {
                let (answer, answered) = mpsc::channel();
                let order = Order::Run(at.number, Box::new(move |it| _ = answer.send(work(it))));
                shelf.0.send(order).map_err(|_| io::ErrorKind::NotFound)?;
                answered.recv().map_err(|_| io::ErrorKind::NotFound)?
            }
            Self::Shelved(_, at) => work(at.open()?.as_fd()),
        }
    }
}

impl Drop for Kept {
    fn drop(&mut self) {
        match self {
            Self::Here(..) => _ = KEPT_HERE.fetch_sub(1, Relaxed),
            Self::Shelved(shelf, at) if at.process == std::process::id() => {
                _ = shelf.0.send(Order::Close(at.number));
            }
            Self::Shelved(..) => {}
        }
    }
}

#[derive(Debug)]
pub struct Shelf(mpsc::Sender<Order>);

struct Shelves(Vec<Arc<Shelf>>);

impl Global for Shelves {
    fn mutex() -> &'static ForkMutex<Self> {
        static SHELVES: ForkMutex<Shelves> = ForkMutex::new(Shelves(Vec::new()));
        &SHELVES
    }

    /// The threads behind them did not come along.
    fn in_child(&mut self) {
        std::mem::forget(std::mem::take(&mut self.0));
    }
}

enum Order {
    Keep(Whereabouts, mpsc::Sender<Whereabouts>),
    Run(RawFd, Box<dyn FnOnce(BorrowedFd<'_>) + Send>),
    Close(RawFd),
}

impl Shelf {
    /// `None` where a thread cannot have its own table.
    fn start() -> Option<Arc<Self>> {
        let ((orders, inbox), (ready, readiness)) = (mpsc::channel(), mpsc::channel());
        let serve = move || {
            // SAFETY: this thread is new, and uses only the descriptors that it opens itself.
            if !unsafe { take_empty_table() } {
                return;
            }
            // A message printed by this thread must not land in somebody's array.
            let _standard = [(); 3].map(|()| File::open("/dev/null"));
            let (thread, _) = (rustix::thread::gettid().as_raw_pid() as u32, ready.send(()));
            let mut held = std::collections::HashMap::<_, OwnedFd>::new();
            for order in inbox {
                match order {
                    Order::Close(number) => _ = held.remove(&number),
                    Order::Run(number, work) => _ = held.get(&number).map(|it| work(it.as_fd())),
                    Order::Keep(from, answer) => {
                        let Ok(file) = from.open() else { continue };
                        let _ =
                            answer.send(Whereabouts { thread, number: file.as_raw_fd(), ..from });
                        held.insert(file.as_raw_fd(), file);
                    }
                }
            }
        };
        std::thread::Builder::new().name("accelkit-shelf".into()).spawn(serve).ok()?;
        readiness.recv().ok().map(|()| Arc::new(Self(orders)))
    }
}

/// # Safety
/// This thread must never again use or close a descriptor that is open now.
unsafe fn take_empty_table() -> bool {
    // SAFETY: these affect only this thread. With every signal blocked, no handler can run here and
    // write to a descriptor of the process's.
    unsafe {
        let mut all = std::mem::zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_BLOCK, &all, std::ptr::null_mut());
        if libc::syscall(libc::SYS_close_range, 0, u32::MAX, libc::CLOSE_RANGE_UNSHARE) == 0 {
            return true;
        }
        // Before Linux 5.9.
        let limit = getrlimit(Resource::Nofile).current.unwrap_or(0);
        let is_own = libc::unshare(libc::CLONE_FILES) == 0;
        (0..limit).take_while(|_| is_own).for_each(|number| _ = libc::close(number as RawFd));
        is_own
    }
}
