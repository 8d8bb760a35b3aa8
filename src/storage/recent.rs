//! How much of something there has been lately: in the last tick, or in this one so far.

use std::cell::Cell;

#[derive(Default)]
pub(super) struct Recent {
    last_tick: Cell<u64>,
    this_tick: Cell<u64>,
}

impl Recent {
    pub fn add(&self, amount: u64) {
        self.this_tick.update(|sum| sum + amount);
    }

    pub fn tick(&self) {
        self.last_tick.set(self.this_tick.take());
    }

    pub fn per_tick(&self) -> u64 {
        self.last_tick.get().max(self.this_tick.get())
    }
}
