//! Process-wide state, under a lock that a fork cannot leave held.

use std::any::Any;
use std::cell::RefCell;
use std::sync::{Mutex, MutexGuard, Once, PoisonError};

use crate::system::at_fork;

#[derive(Debug)]
pub struct ForkMutex<T> {
    state: Mutex<T>,
    registered: Once,
}

impl<T> ForkMutex<T> {
    pub const fn new(state: T) -> Self {
        Self { state: Mutex::new(state), registered: Once::new() }
    }
}

/// State of which a process has one. A fork takes every such lock, so no thread may hold two.
pub trait Global: Sized + 'static {
    fn mutex() -> &'static ForkMutex<Self>;

    fn before_fork(&mut self) {}

    fn in_child(&mut self) {}

    fn lock() -> MutexGuard<'static, Self> {
        let mutex = Self::mutex();
        mutex.registered.call_once(|| at_fork(before::<Self>, in_parent, in_child::<Self>));
        mutex.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

thread_local! {
    /// A stack, because the handlers after a fork run in the reverse order of those before it.
    static GUARDS: RefCell<Vec<Box<dyn Any>>> = const { RefCell::new(Vec::new()) };
}

extern "C" fn before<T: Global>() {
    let mut guard = T::mutex().state.lock().unwrap_or_else(PoisonError::into_inner);
    guard.before_fork();
    GUARDS.with_borrow_mut(|guards| guards.push(Box::new(guard)));
}

extern "C" fn in_parent() {
    GUARDS.with_borrow_mut(Vec::pop);
}

extern "C" fn in_child<T: Global>() {
    if let Some(mut guard) = GUARDS.with_borrow_mut(Vec::pop)
        && let Some(state) = guard.downcast_mut::<MutexGuard<'static, T>>()
    {
        state.in_child();
    }
}
