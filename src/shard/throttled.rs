//! What quotas have cost one core's clients.

use std::cell::Cell;
use std::time::Duration;

use crate::quota::Kind;

/// For each kind of quota, how often a connection was held and for how long in all.
#[derive(Default)]
pub struct Throttled([Cell<(u64, Duration)>; Kind::ALL.len()]);

impl Throttled {
    pub fn note(&self, kind: Kind, held: Duration) {
        self.0[kind as usize].update(|(count, time)| (count + 1, time.saturating_add(held)));
    }

    pub fn read(&self) -> [(u64, Duration); Kind::ALL.len()] {
        self.0.each_ref().map(Cell::get)
    }
}
