//! A core's share of the free disk space, so that producers stop while a reserve remains.

use std::cell::Cell;

use crate::host::disk::Space;

/// Retention and compaction free only whole segments, so a volume must hold many.
const SEGMENTS_PER_VOLUME: u64 = 64;
const SMALLEST_SEGMENT: u64 = 1 << 20;
/// The coordinators' topics have a hundred partitions, none of which ever empties.
const INTERNAL_SEGMENTS_PER_SEGMENT: u64 = 8;
/// Space is plentiful while half of the volume is free, or this much.
const PLENTY: u64 = 4 << 30;

#[derive(Default)]
pub(super) struct SpaceBudget {
    reserve: u64,
    cores: u64,
    /// What this core may still append. Measured every tick, and counted down in between.
    headroom: Cell<i64>,
    /// Appended, but not in a segment yet, so the file system has not counted it.
    unstored: Cell<u64>,
    is_full: Cell<bool>,
    /// The volume's size, which may grow. 0 until it is known.
    total: Cell<u64>,
}

impl SpaceBudget {
    pub fn new(reserve: u64, cores: usize) -> Self {
        Self {
            reserve,
            cores: cores as u64,
            ..Self::default()
        }
    }

    pub fn measured(&self, Space { total, available }: Space) {
        self.total.set(total);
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

    /// The size at which a segment rolls on this volume, whatever `segment.bytes` allows.
    pub fn largest_segment(&self, is_internal: bool) -> u32 {
        let size = match self.total.get() {
            0 => u64::MAX,
            total => (total / SEGMENTS_PER_VOLUME).max(SMALLEST_SEGMENT),
        };
        let parts = if is_internal {
            INTERNAL_SEGMENTS_PER_SEGMENT
        } else {
            1
        };
        (size / parts).try_into().unwrap_or(u32::MAX)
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

    fn plenty(&self) -> u64 {
        (self.total.get() / 2).min(PLENTY) / self.cores
    }

    pub fn is_plentiful(&self) -> bool {
        self.headroom.get() > self.plenty() as i64
    }

    /// Takes space to allocate ahead of need, but only while it is plentiful.
    pub fn take_spare(&self, size: u64) -> bool {
        self.take(size, self.plenty().max(64 * size))
    }

    /// Takes the space that a topic asks for, if plenty remains.
    pub fn take_whole(&self, size: u64) -> bool {
        self.take(size, self.plenty() + size)
    }

    fn take(&self, size: u64, least_headroom: u64) -> bool {
        let is_plentiful = self.headroom.get() > least_headroom as i64;
        if is_plentiful {
            self.headroom.set(self.headroom.get() - size as i64);
        }
        is_plentiful
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: u64 = 1 << 20;

    #[test]
    fn segments_follow_a_volume_that_grows() {
        let budget = SpaceBudget::new(0, 1);
        let sizes = || [false, true].map(|it| u64::from(budget.largest_segment(it)));
        assert_eq!(sizes(), [u64::from(u32::MAX); 2]);
        for (total, segment) in [
            (16 * MIB, MIB),
            (256 * MIB, 4 * MIB),
            (65_536 * MIB, 1024 * MIB),
        ] {
            budget.measured(Space {
                total,
                available: 1,
            });
            assert_eq!(sizes(), [segment, segment / 8]);
        }
    }

    #[test]
    fn whole_segments_and_deleted_files_leave_half_of_a_small_volume() {
        let (budget, total) = (SpaceBudget::new(0, 1), 256 * MIB);
        let measure = |available| budget.measured(Space { total, available });
        measure(total);
        assert_eq!((0..99).filter(|_| budget.take_whole(4 * MIB)).count(), 31);
        assert!(budget.is_plentiful());
        measure(total / 2);
        assert!(!budget.is_plentiful() && budget.has_room());
    }

    #[test]
    fn allocating_ahead_leaves_half_of_a_small_volume() {
        let (budget, total) = (SpaceBudget::new(0, 1), 256 * MIB);
        budget.measured(Space {
            total,
            available: total,
        });
        assert_eq!(
            (0..1000).filter(|_| budget.take_spare(MIB / 2)).count(),
            256
        );
    }
}
