//! Memory for copies that go one way between two processes.
//!
//! Both keep a slab mapped between uses. Its first word says whose turn it is, so giving it back
//! needs no message. A fork would inherit that shared mapping, so just before one, each copy that the
//! receiver holds is mapped again as private, and its slab is never lent again.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};

use accelkit_os::descriptor::{AsFd, OwnedFd};
use accelkit_os::memory::{
    Descriptor, ForkMutex, Global, Kept, Mapping, Shared, create, page_size,
};

const FREE: u32 = 0;
const BUSY: u32 = 1;
/// In use, and not to be used again.
const ORPHAN: u32 = 2;
const DEAD: u32 = 3;

const MAX_SLABS: usize = 1024;
/// So many can be looked through at each arrival.
const FEW_SLABS: usize = 64;
const MAX_BYTES: usize = 4 << 30;
/// A slab that has been idle for this long is given up. No array's life depends on it.
const IDLE: Duration = Duration::from_secs(1);

fn lock<T>(it: &Mutex<T>) -> MutexGuard<'_, T> {
    it.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The state has a page to itself.
fn header() -> usize {
    page_size()
}

fn state(slab: &Mapping) -> &AtomicU32 {
    &slab.words()[0]
}

fn shift(slab: &Mapping, from: u32, to: u32) -> bool {
    state(slab).compare_exchange(from, to, SeqCst, SeqCst).is_ok()
}

#[derive(Debug)]
struct Slab {
    mapping: Mapping,
    id: u64,
    /// Until the receiver has it.
    file: Mutex<Option<Kept>>,
    /// Held during a write.
    writing: Mutex<()>,
    /// The process that lends it. A forked copy must leave its state alone.
    lender: u32,
}

/// A slab that may be lent again, and when it last was.
#[derive(Debug)]
struct Stocked(Arc<Slab>, Instant);

impl Drop for Stocked {
    fn drop(&mut self) {
        let slab = &self.0.mapping;
        if self.0.lender == std::process::id()
            && !shift(slab, BUSY, ORPHAN)
            && shift(slab, FREE, DEAD)
        {
            slab.discard_from(header());
        }
    }
}

/// The sender's side.
#[derive(Debug, Default)]
pub struct Pool(Arc<Mutex<Stock>>);

#[derive(Debug, Default)]
struct Stock {
    slabs: Vec<Stocked>,
    is_swept: bool,
}

/// Memory to fill and send.
#[derive(Debug)]
pub struct Loan {
    slab: Arc<Slab>,
    bytes: usize,
    is_sent: AtomicBool,
}

impl Pool {
    pub fn lend(&self, bytes: usize) -> io::Result<Loan> {
        let loan = |slab| Loan { slab, bytes, is_sent: false.into() };
        let fits = |it: &&mut Stocked| {
            (bytes..=bytes.saturating_mul(2)).contains(&(it.0.mapping.bytes() - header()))
        };
        let mut stock = lock(&self.0);
        if let Some(it) =
            stock.slabs.iter_mut().filter(fits).find(|it| shift(&it.0.mapping, FREE, BUSY))
        {
            it.1 = Instant::now();
            return Ok(loan(it.0.clone()));
        }
        stock.slabs.retain(|it| state(&it.0.mapping).load(SeqCst) != DEAD);
        let size = bytes.saturating_add(header());
        let (file, id) = create(size)?;
        let mapping = Mapping::of(&file, size)?;
        mapping.populate();
        state(&mapping).store(BUSY, SeqCst);
        let (file, lender) = (Mutex::new(Some(Kept::new(file, id))), std::process::id());
        let slab = Arc::new(Slab { mapping, id, file, writing: Mutex::default(), lender });
        stock.slabs.push(Stocked(slab.clone(), Instant::now()));
        let total = |all: &[Stocked]| all.iter().map(|it| it.0.mapping.bytes()).sum::<usize>();
        while stock.slabs.len() > MAX_SLABS || total(&stock.slabs) > MAX_BYTES {
            stock.slabs.remove(0);
        }
        if !stock.is_swept {
            let weak = Arc::downgrade(&self.0);
            let thread = std::thread::Builder::new().name("accelkit-pool".into());
            stock.is_swept = thread.spawn(move || sweep(&weak)).is_ok();
        }
        Ok(loan(slab))
    }
}

/// Ends once there is no stock, so that an idle process has no thread waking.
fn sweep(stock: &Weak<Mutex<Stock>>) {
    loop {
        std::thread::sleep(IDLE / 2);
        let Some(stock) = stock.upgrade() else { return };
        let mut stock = lock(&stock);
        stock.slabs.retain(|it| it.1.elapsed() < IDLE);
        stock.is_swept = !stock.slabs.is_empty();
        if !stock.is_swept {
            return;
        }
    }
}

impl Loan {
    pub fn start(&self) -> *mut u8 {
        self.slab.mapping.start().wrapping_add(header())
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Fills it from the start. Panics if the data do not fit, or if it has been sent.
    pub fn write(&self, data: &[u8]) {
        assert!(data.len() <= self.bytes && !self.is_sent.load(SeqCst));
        let _alone = lock(&self.slab.writing);
        // SAFETY: the range is within the slab, no reference reaches past its header, and the lock
        // keeps out every other write through this mapping.
        unsafe { self.start().copy_from_nonoverlapping(data.as_ptr(), data.len()) };
    }

    /// The slab's id and size.
    pub fn label(&self) -> (u64, usize) {
        (self.slab.id, self.slab.mapping.bytes())
    }

    /// `None` if the receiver has this slab already.
    pub fn descriptor(&self) -> io::Result<Option<Descriptor<'static>>> {
        let copy = |file: &Kept| match file.descriptor()? {
            Descriptor::Borrowed(it) => it.try_clone_to_owned().map(Descriptor::Owned),
            Descriptor::Owned(it) => Ok(Descriptor::Owned(it)),
        };
        lock(&self.slab.file).as_ref().map(copy).transpose()
    }

    pub fn mark_sent(&self) {
        self.is_sent.store(true, SeqCst);
        lock(&self.slab.file).take();
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        let slab = &self.slab.mapping;
        let is_ours = !self.is_sent.load(SeqCst) && self.slab.lender == std::process::id();
        if is_ours && !shift(slab, BUSY, FREE) && shift(slab, ORPHAN, DEAD) {
            slab.discard_from(header());
        }
    }
}

/// A slab as its receiver has it.
#[derive(Debug)]
struct Received {
    mapping: Mapping,
    /// For mapping it again before a fork.
    file: Kept,
    id: u64,
    /// Set at a fork, after which only the kernel may free it.
    is_retired: AtomicBool,
}

/// The slabs that hold a live copy and are still mapped as shared, by their address.
struct InUse(BTreeMap<usize, Arc<Received>>);

impl Global for InUse {
    fn mutex() -> &'static ForkMutex<Self> {
        static IN_USE: ForkMutex<InUse> = ForkMutex::new(InUse(BTreeMap::new()));
        &IN_USE
    }

    fn before_fork(&mut self) {
        self.0.retain(|_, slab| {
            slab.is_retired.store(true, SeqCst);
            // Pages that nobody has written still come from the file, so the sender must not reuse it.
            state(&slab.mapping).store(DEAD, SeqCst);
            let held = slab.clone();
            // SAFETY: the mapping was made from this file.
            slab.file
                .with_descriptor(move |file| unsafe { held.mapping.make_private(file) })
                .is_err()
        });
    }

    /// For those that are left, a crash on access is better than changing the parent's array.
    fn in_child(&mut self) {
        for slab in std::mem::take(&mut self.0).into_values() {
            slab.mapping.forbid();
        }
    }
}

type Slabs = Mutex<HashMap<u64, Arc<Received>>>;

/// The receiver's side.
#[derive(Debug, Default)]
pub struct Borrower(Arc<Slabs>);

/// A copy that has arrived. After a fork each process has its own, as with any local memory.
#[derive(Debug)]
pub struct Borrowed {
    slab: Arc<Received>,
    offset: usize,
    bytes: usize,
    among: Weak<Slabs>,
    holder: u32,
}

impl Received {
    fn is_dead(&self) -> bool {
        self.is_retired.load(SeqCst) || state(&self.mapping).load(SeqCst) == DEAD
    }
}

impl Borrower {
    /// Whether fewer slabs than this are mapped, once those that were given up are gone.
    pub fn has_room(&self, slabs: usize) -> bool {
        let mut mapped = lock(&self.0);
        if mapped.len() >= slabs {
            mapped.retain(|_, slab| !slab.is_dead());
        }
        mapped.len() < slabs
    }

    pub fn receive(
        &self,
        file: Option<OwnedFd>,
        (id, size): (u64, usize),
        bytes: usize,
    ) -> io::Result<Borrowed> {
        let needed = bytes.saturating_add(header());
        let mut slabs = lock(&self.0);
        if let Some(file) = file {
            // On Windows a dead slab's memory stays set aside for as long as it is mapped.
            if slabs.len() <= FEW_SLABS || slabs.len() == slabs.capacity() {
                slabs.retain(|_, slab| !slab.is_dead());
            }
            let mapping = Mapping::of(&file, size.max(needed))?;
            let file = Kept::new(file, id);
            slabs.insert(id, Arc::new(Received { mapping, file, id, is_retired: false.into() }));
        }
        let slab = slabs.get(&id).filter(|it| needed <= it.mapping.bytes());
        let slab = slab.cloned().ok_or(io::ErrorKind::NotFound)?;
        InUse::lock().0.insert(slab.mapping.start().addr(), slab.clone());
        let (among, holder) = (Arc::downgrade(&self.0), std::process::id());
        Ok(Borrowed { slab, offset: header(), bytes, among, holder })
    }
}

impl Borrowed {
    /// A copy that takes pages of its own only where it is written. Nobody may change the original.
    pub fn copy_on_write(original: &Shared, bytes: usize) -> io::Result<Self> {
        let (file, id) = (original.descriptor()?.as_fd().try_clone_to_owned()?, original.id());
        let mapping = Mapping::of(&file, bytes.max(1))?;
        // SAFETY: the mapping was just made from this file.
        unsafe { mapping.make_private(file.as_fd()) }?;
        let slab = Received { mapping, file: Kept::new(file, id), id, is_retired: true.into() };
        let holder = std::process::id();
        Ok(Self { slab: slab.into(), offset: 0, bytes, among: Weak::new(), holder })
    }

    pub fn to_vec(&self) -> Vec<u8> {
        let mut copy = vec![0; self.bytes];
        // SAFETY: the range is within the slab, and any bits are valid bytes.
        unsafe { self.start().copy_to_nonoverlapping(copy.as_mut_ptr(), self.bytes) };
        copy
    }

    pub fn start(&self) -> *mut u8 {
        self.slab.mapping.start().wrapping_add(self.offset)
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }
}

impl Drop for Borrowed {
    fn drop(&mut self) {
        let slab = &self.slab.mapping;
        let was_shared = InUse::lock().0.remove(&slab.start().addr()).is_some();
        if was_shared {
            if shift(slab, BUSY, FREE) {
                return;
            }
            state(slab).store(DEAD, SeqCst);
        }
        // In a forked child this lock may be held by a thread that is gone.
        if self.holder == std::process::id() {
            self.among.upgrade().map(|slabs| lock(&slabs).remove(&self.slab.id));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn deliver(loan: &Loan, to: &Borrower) -> Borrowed {
        let file = loan.descriptor().unwrap().map(|it| match it {
            Descriptor::Owned(file) => file,
            Descriptor::Borrowed(_) => unreachable!(),
        });
        loan.mark_sent();
        to.receive(file, loan.label(), loan.bytes()).unwrap()
    }

    #[test]
    fn slab_is_lent_again_only_once_the_receiver_has_dropped_it() {
        let (pool, borrower) = (Pool::default(), Borrower::default());
        let first = pool.lend(5000).unwrap();
        let (label, held) = (first.label(), deliver(&first, &borrower));
        drop(first);
        assert_ne!(pool.lend(5000).unwrap().label(), label);
        drop(held);
        let again = pool.lend(4000).unwrap();
        assert_eq!((again.label(), again.descriptor().unwrap().is_none()), (label, true));
        again.write(&[7; 4000]);
        let held = deliver(&again, &borrower);
        drop((again, pool));
        assert_eq!(held.slab.mapping.words()[header() / 4].load(SeqCst), 0x0707_0707);
    }

    #[test]
    fn writes_from_two_threads_never_mix() {
        let loan = Pool::default().lend(8 << 20).unwrap();
        let fillings = [1, 2].map(|byte| vec![byte; loan.bytes()]);
        let words = &loan.slab.mapping.words()[header() / 4..];
        for _ in 0..200 {
            std::thread::scope(|scope| {
                fillings.iter().for_each(|filling| _ = scope.spawn(|| loan.write(filling)));
            });
            assert!(words.iter().step_by(1024).all(|it| it.load(SeqCst) == words[0].load(SeqCst)));
        }
    }

    #[test]
    #[should_panic(expected = "is_sent")]
    fn loan_cannot_be_written_once_it_is_the_receivers() {
        let loan = Pool::default().lend(1).unwrap();
        let _held = deliver(&loan, &Borrower::default());
        loan.write(&[1]);
    }
}
