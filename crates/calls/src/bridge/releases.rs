//! Tells bridges when memory that they have copied is held by no process and no message any more.
//!
//! One thread serves all bridges, because a user may have only about a hundred inotify instances.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex};

use accelkit_model::Logged;
use accelkit_os::memory::{ForkMutex, Global, Leases, Shared};

use crate::lock;

/// The ids of released memory, for one bridge to collect.
pub(super) type Released = Arc<Mutex<Vec<u64>>>;

struct Watcher {
    leases: Leases,
    watches: Mutex<HashMap<i32, Vec<(Released, u64)>>>,
}

struct Running(Option<Arc<Watcher>>);

impl Global for Running {
    fn mutex() -> &'static ForkMutex<Self> {
        static RUNNING: ForkMutex<Running> = ForkMutex::new(Running(None));
        &RUNNING
    }

    /// Its thread did not come along.
    fn in_child(&mut self) {
        std::mem::forget(self.0.take());
    }
}

pub(super) fn watch(memory: &Shared, released: &Released) -> io::Result<()> {
    let watcher = watcher()?;
    let mut watches = lock(&watcher.watches);
    watches.entry(watcher.leases.watch(memory)?).or_default().push((released.clone(), memory.id()));
    Ok(())
}

fn watcher() -> io::Result<Arc<Watcher>> {
    let mut running = Running::lock();
    if let Some(watcher) = &running.0 {
        return Ok(watcher.clone());
    }
    let watcher = Arc::new(Watcher { leases: Leases::new()?, watches: Mutex::default() });
    let for_thread = watcher.clone();
    let thread = std::thread::Builder::new().name("accelkit-release".into());
    thread.spawn(move || for_thread.run().logged())?;
    Ok(running.0.insert(watcher).clone())
}

impl Watcher {
    fn run(&self) -> io::Result<()> {
        loop {
            let news = self.leases.released()?;
            let mut watches = lock(&self.watches);
            let gone = match news {
                Some(gone) => gone,
                None => {
                    let held = self.leases.watched()?;
                    watches.keys().copied().filter(|it| !held.contains(it)).collect()
                }
            };
            for (released, id) in gone.iter().filter_map(|it| watches.remove(it)).flatten() {
                lock(&released).push(id);
            }
        }
    }
}
