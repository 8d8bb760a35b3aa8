//! Whether the disk can keep up with writing the core's appends twice.

use std::cell::Cell;

use crate::storage::recent::Recent;

/// After this many ticks the journal is tried again, since the disk may only have paused.
const REMEMBERED_TICKS: u32 = 40;

#[derive(Default)]
pub struct Overload {
    appended: Recent,
    /// What a tick brought when the ring was last full.
    when_full: Cell<u64>,
    ticks_left: Cell<u32>,
}

impl Overload {
    pub fn appended(&self, size: u64) {
        self.appended.add(size);
    }

    pub(super) fn tick(&self) {
        self.appended.tick();
        self.ticks_left.update(|left| left.saturating_sub(1));
    }

    /// A frame has to wait for room.
    pub(super) fn note_full(&self) {
        self.when_full.set(self.appended.per_tick());
        self.ticks_left.set(REMEMBERED_TICKS);
    }

    /// Whether the ring has been full lately, and the load has not halved since.
    pub fn lasts(&self) -> bool {
        self.ticks_left.get() > 0 && self.appended.per_tick() > self.when_full.get() / 2
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_ends_when_the_load_halves_or_after_a_while() {
        let overload = Overload::default();
        let tick_of = |bytes| {
            overload.appended(bytes);
            overload.tick();
            overload.lasts()
        };
        assert!(!tick_of(1000));
        overload.note_full();
        assert_eq!([600, 400, 1000].map(tick_of), [true, false, true]);
        assert_eq!((0..100).filter(|_| tick_of(1000)).count(), 36);
    }
}
