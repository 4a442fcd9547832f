//! Memory that every holder maps, and that any holder can pass on.

use std::collections::BTreeMap;
use std::io;
use std::ops::Deref;
use std::sync::{Arc, Weak};

use super::Descriptor;
use super::fork::{ForkMutex, Global};
use crate::system::descriptor::OwnedFd;
use crate::system::memory::{Kept, Mapping, Whereabouts, create, create_read_only};

/// A process maps it once, however often it arrives.
#[derive(Debug)]
pub struct Shared {
    mapping: Mapping,
    file: Kept,
    id: u64,
    is_sealed: bool,
}

/// No `Shared` may be dropped while this is locked.
struct Index {
    by_address: BTreeMap<usize, Weak<Shared>>,
    by_id: BTreeMap<u64, Weak<Shared>>,
}

impl Global for Index {
    fn mutex() -> &'static ForkMutex<Self> {
        static INDEX: ForkMutex<Index> =
            ForkMutex::new(Index { by_address: BTreeMap::new(), by_id: BTreeMap::new() });
        &INDEX
    }
}

impl Shared {
    /// Zeros. Pages are taken as they are touched.
    pub fn new(bytes: usize) -> io::Result<Arc<Self>> {
        let bytes = bytes.max(1);
        create(bytes).and_then(|(file, id)| Self::receive(file, id, bytes))
    }

    /// The same, but no process that receives it can change it.
    pub fn read_only(bytes: usize) -> io::Result<Arc<Self>> {
        let (file, id, mapping) = create_read_only(bytes.max(1))?;
        Ok(Self::register(mapping, file, id, true))
    }

    /// Refuses a file that has fewer than `bytes`, or that could shrink.
    pub fn receive(file: OwnedFd, id: u64, bytes: usize) -> io::Result<Arc<Self>> {
        if let Some(known) = Self::known(id) {
            return Ok(known);
        }
        let mapping = Mapping::of(&file, bytes)?;
        let is_sealed = mapping.is_read_only();
        Ok(Self::register(mapping, file, id, is_sealed))
    }

    fn register(mapping: Mapping, file: OwnedFd, id: u64, is_sealed: bool) -> Arc<Self> {
        let made = Arc::new(Self { mapping, file: Kept::new(file, id), id, is_sealed });
        let mut index = Index::lock();
        index.by_id.insert(id, Arc::downgrade(&made));
        index.by_address.insert(made.start().addr(), Arc::downgrade(&made));
        made
    }

    pub fn open(at: Whereabouts) -> io::Result<Arc<Self>> {
        if let Some(known) = Self::known(at.id) {
            return Ok(known);
        }
        let (file, bytes) = at.open_with_size()?;
        Self::receive(file, at.id, bytes)
    }

    fn known(id: u64) -> Option<Arc<Self>> {
        Index::lock().by_id.get(&id).and_then(Weak::upgrade)
    }

    /// The memory that an address lies in, which is how views of it are recognised.
    pub fn around(address: usize) -> Option<Arc<Self>> {
        let nearest = Index::lock().by_address.range(..=address).next_back()?.1.upgrade()?;
        (address - nearest.start().addr() < nearest.bytes()).then_some(nearest)
    }

    pub fn id(&self) -> u64 {
        self.id
    }

    /// Whether only its maker can change it.
    pub fn is_sealed(&self) -> bool {
        self.is_sealed
    }

    pub fn descriptor(&self) -> io::Result<Descriptor<'_>> {
        self.file.descriptor()
    }

    pub fn whereabouts(&self) -> Whereabouts {
        Whereabouts::of(&self.file, self.bytes(), self.is_sealed)
    }
}

impl Deref for Shared {
    type Target = Mapping;

    fn deref(&self) -> &Mapping {
        &self.mapping
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        let mut index = Index::lock();
        index.by_address.remove(&self.start().addr());
        // It may have arrived again meanwhile.
        if index.by_id.get(&self.id).is_some_and(|it| it.strong_count() == 0) {
            index.by_id.remove(&self.id);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_recognised_only_while_the_memory_lives() {
        let memory = Shared::new(100).unwrap();
        let (start, at) = (memory.start().addr(), memory.whereabouts());
        assert_eq!(Shared::around(start + 99).map(|it| it.id), Some(memory.id));
        assert!(Shared::around(start + 100).is_none());
        assert!(Arc::ptr_eq(&Shared::open(at).unwrap(), &memory));
        drop(memory);
        let _takes_its_number = Shared::new(100).unwrap();
        assert_eq!(Shared::open(at).unwrap_err().kind(), io::ErrorKind::NotFound);
    }
}
