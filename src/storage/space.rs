//! A core's share of the free disk space, so that producers stop while a reserve remains.

use std::cell::Cell;

#[derive(Default)]
pub(super) struct SpaceBudget {
    reserve: u64,
    cores: u64,
    /// What this core may still append. Measured every tick, and counted down in between.
    headroom: Cell<i64>,
    /// Appended, but not in a segment yet, so the file system has not counted it.
    unstored: Cell<u64>,
    is_full: Cell<bool>,
}

impl SpaceBudget {
    pub fn new(reserve: u64, cores: usize) -> Self {
        Self {
            reserve,
            cores: cores as u64,
            ..Self::default()
        }
    }

    pub fn measured(&self, available: u64) {
        let share = available.saturating_sub(self.reserve) / self.cores;
        let headroom = share.saturating_sub(self.unstored.get());
        self.headroom.set(headroom.try_into().unwrap_or(i64::MAX));
        match (self.is_full.replace(!self.has_room()), self.has_room()) {
            (false, false) => tracing::error!(
                "the disk is full ({available} bytes free, {} reserved); refusing producers until there is room",
                self.reserve
            ),
            (true, true) => tracing::info!("the disk has room again"),
            _ => {}
        }
    }

    pub fn has_room(&self) -> bool {
        self.headroom.get() > 0
    }

    pub fn appended(&self, size: u64) {
        self.unstored.set(self.unstored.get() + size);
        self.headroom.set(self.headroom.get() - size as i64);
    }

    pub fn stored(&self, size: u64) {
        self.unstored.set(self.unstored.get() - size);
    }

    /// Takes space to allocate ahead of need, but only while it is plentiful.
    pub fn take_spare(&self, size: u64) -> bool {
        let is_plentiful = self.headroom.get() / 64 > size as i64;
        if is_plentiful {
            self.headroom.set(self.headroom.get() - size as i64);
        }
        is_plentiful
    }
}
