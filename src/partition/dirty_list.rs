//! Tells which of many partitions have changed, without looking at the others.
//!
//! Each key has a waker that puts it on the list. The list is linked through the wakers, so a wake
//! takes no lock and allocates nothing. Only the list's own core may wake them.

use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::task::{Wake, Waker};

use futures_util::task::AtomicWaker;

use crate::host::hash::HashMap;

const END: usize = usize::MAX;

/// The part of a list that another core may watch.
pub struct DirtySignal {
    head: AtomicUsize,
    /// Woken for each key that joins the list.
    pub watcher: AtomicWaker,
}

impl DirtySignal {
    pub fn new() -> Arc<Self> {
        Arc::new(Self {
            head: END.into(),
            watcher: AtomicWaker::new(),
        })
    }

    pub fn is_raised(&self) -> bool {
        self.head.load(Acquire) != END
    }
}

struct Entry {
    key: usize,
    is_listed: AtomicBool,
    next: AtomicUsize,
    signal: Arc<DirtySignal>,
}

impl Wake for Entry {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if !self.is_listed.load(Relaxed) {
            self.is_listed.store(true, Relaxed);
            let next = self.signal.head.swap(self.key, AcqRel);
            self.next.store(next, Relaxed);
            self.signal.watcher.wake();
        }
    }
}

pub struct DirtyList {
    signal: Arc<DirtySignal>,
    entries: HashMap<usize, Arc<Entry>>,
}

impl DirtyList {
    pub fn new(signal: Arc<DirtySignal>) -> Self {
        Self {
            signal,
            entries: HashMap::default(),
        }
    }

    pub fn signal(&self) -> &Arc<DirtySignal> {
        &self.signal
    }

    pub fn waker(&mut self, key: usize) -> Waker {
        let entry = self.entries.entry(key).or_insert_with(|| {
            Arc::new(Entry {
                key,
                is_listed: false.into(),
                next: END.into(),
                signal: self.signal.clone(),
            })
        });
        entry.clone().into()
    }

    /// A key that was woken, once however often that was.
    pub fn pop(&mut self) -> Option<usize> {
        let entry = self.entries.get(&self.signal.head.load(Acquire))?;
        self.signal.head.swap(entry.next.load(Relaxed), AcqRel);
        entry.is_listed.store(false, Relaxed);
        Some(entry.key)
    }

    /// The key's wakers must be gone. One that is on the list stays, since others hang from it.
    pub fn forget(&mut self, key: usize) {
        if (self.entries.get(&key)).is_some_and(|entry| !entry.is_listed.load(Relaxed)) {
            self.entries.remove(&key);
        }
        if self.entries.len() < self.entries.capacity() / 8 {
            self.entries.shrink_to_fit();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn drain(list: &mut DirtyList) -> Vec<usize> {
        let mut keys = Vec::from_iter(std::iter::from_fn(|| list.pop()));
        keys.sort_unstable();
        keys
    }

    #[test]
    fn a_key_is_given_once_for_all_its_wakes_and_again_after_the_next() {
        let mut list = DirtyList::new(DirtySignal::new());
        let wakers = Vec::from_iter((0..5).map(|key| list.waker(key)));
        assert!(!list.signal().is_raised());
        for key in [3, 0, 3, 4, 0] {
            wakers[key].wake_by_ref();
        }
        assert!(list.signal().is_raised());
        assert_eq!(drain(&mut list), [0, 3, 4]);
        assert!(!list.signal().is_raised());
        wakers[3].wake_by_ref();
        assert_eq!(drain(&mut list), [3]);
    }

    #[test]
    fn forgetting_a_listed_key_loses_no_other() {
        let mut list = DirtyList::new(DirtySignal::new());
        (0..3).for_each(|key| list.waker(key).wake());
        list.forget(1);
        assert_eq!(drain(&mut list), [0, 1, 2]);
    }
}
