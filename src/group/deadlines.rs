//! Named deadlines, earliest first.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Instant;

/// At most one deadline for each name. No operation scans, so a flood of names stays cheap.
#[derive(Default)]
pub struct Deadlines {
    by_name: BTreeMap<Rc<str>, Instant>,
    by_time: BTreeSet<(Instant, Rc<str>)>,
}

impl Deadlines {
    pub fn set(&mut self, name: &Rc<str>, deadline: Instant) {
        match self.by_name.insert(name.clone(), deadline) {
            Some(old) if old == deadline => return,
            Some(old) => _ = self.by_time.remove(&(old, name.clone())),
            None => {}
        }
        self.by_time.insert((deadline, name.clone()));
    }

    /// Returns whether `name` had a deadline.
    pub fn remove(&mut self, name: &str) -> bool {
        let entry = self.by_name.remove_entry(name);
        entry.is_some_and(|(name, deadline)| self.by_time.remove(&(deadline, name)))
    }

    pub fn contains(&self, name: &str) -> bool {
        self.by_name.contains_key(name)
    }

    pub fn is_empty(&self) -> bool {
        self.by_name.is_empty()
    }

    pub fn earliest(&self) -> Option<Instant> {
        self.by_time.first().map(|(deadline, _)| *deadline)
    }

    /// A name whose deadline has come. It stays until it is removed or set again.
    pub fn due(&self, now: Instant) -> Option<Rc<str>> {
        let (deadline, name) = self.by_time.first()?;
        (*deadline <= now).then(|| name.clone())
    }
}
