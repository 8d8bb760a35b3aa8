//! Scales the journals, the reserve and the number of partitions to the data directory's volume.
//! The ballast follows the journals.

use anyhow::{Result, ensure};
use indicatif::BinaryBytes;

use super::Sizing;
use crate::host::BLOCK;

const JOURNAL: &str = "skidway.journal.bytes";
const RESERVE: &str = "skidway.disk.reserve.bytes";
const LEAST_JOURNAL_BYTES: u64 = 256 << 10;
const VOLUME_PER_JOURNAL_BYTE: u64 = 32;
const VOLUME_PER_RESERVED_BYTE: u64 = 16;
/// What only a journal has is in memory too, while the broker runs and when it recovers.
const MEMORY_PER_JOURNAL_BYTE: u64 = 8;
/// A partition has up to eight files, and ext4 makes an inode for each 16 KiB.
const VOLUME_PER_PARTITION: u64 = 128 << 10;

impl Sizing<'_> {
    pub fn fit_volume(&mut self, cores: usize) -> Result<()> {
        self.fit_journal(cores)?;
        let Some(volume) = self.machine.volume else {
            return Ok(());
        };
        let fitting = volume / VOLUME_PER_RESERVED_BYTE;
        let reserve = self.lowered(
            RESERVE,
            self.config.disk_reserve_bytes,
            fitting,
            "the volume",
        );
        self.config.disk_reserve_bytes = reserve;
        let journal = self.config.journal_bytes;
        ensure!(
            journal.saturating_mul(cores as u64).saturating_add(reserve) < volume,
            "{RESERVE} is {} and {JOURNAL} is {} for each of {cores} core(s), which leaves no \
             room for records on the {} that {:?} has; lower them, or use a larger volume",
            BinaryBytes(reserve),
            BinaryBytes(journal),
            BinaryBytes(volume),
            self.config.data_dir
        );

        let (most, fitting) = (self.config.max_partitions, volume / VOLUME_PER_PARTITION);
        if fitting < self.config.partitions_that_fit(cores) as u64 {
            let most = self.lowered("skidway.max.partitions", most as u64, fitting, "the volume");
            let count = self.config.num_partitions as u64;
            ensure!(
                count <= most,
                "num.partitions is {count}, but the volume holds only {most} partitions; lower it"
            );
            self.config.max_partitions = most as usize;
        }
        let is_too_large = |limit: &u64| self.machine.is_volume_in_memory && volume > limit / 4;
        if self.machine.memory_limit().filter(is_too_large).is_some() {
            self.warnings.push(format!(
                "{:?} is on tmpfs, whose files count as the broker's memory, and {}; the kernel \
                 will kill the broker as the logs grow, unless log.dirs names a disk",
                self.config.data_dir,
                self.machine.describe_memory()
            ));
        }
        Ok(())
    }

    fn fit_journal(&mut self, cores: usize) -> Result<()> {
        let by_volume = (self.machine.volume).map_or(u64::MAX, |it| it / VOLUME_PER_JOURNAL_BYTE);
        let by_memory = self.memory_in_use(cores) / MEMORY_PER_JOURNAL_BYTE;
        let (all, cause) = (by_volume, "the volume").min((by_memory, "the memory"));
        let fitting = (all / cores as u64).max(LEAST_JOURNAL_BYTES);
        let fitting = fitting - fitting % BLOCK as u64;
        let journal = self.lowered(JOURNAL, self.config.journal_bytes, fitting, cause);
        let most = self.machine.memory() / 4 / cores as u64;
        ensure!(
            journal <= most,
            "{JOURNAL} is {} for each of {cores} core(s), which a start after a crash must hold \
             in memory, but {}; lower it to {most} or less",
            BinaryBytes(journal),
            self.machine.describe_memory()
        );
        self.config.journal_bytes = journal;
        Ok(())
    }
}
