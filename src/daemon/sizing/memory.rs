//! Divides the memory that the process may have.
//!
//! `--memory` gets about half. The rest is for the program and its allocator, and for what the
//! kernel charges to a control group: sockets, threads, open files and unwritten pages.

use anyhow::{Result, bail, ensure};
use indicatif::BinaryBytes;

use super::Sizing;
use crate::batch::MAX_DECOMPRESSED_BYTES;

const MEMORY: &str = "skidway.memory.bytes";
const MAX_CONNECTIONS: &str = "max.connections";
/// The program's own heap and stacks, whatever the load.
const PROGRAM_BYTES: u64 = 16 << 20;
/// The least that `--memory` accepts, and the least that a core can work with.
const LEAST_BYTES: u64 = 16 << 20;
const LEAST_BYTES_PER_CORE: u64 = 8 << 20;
/// A client that neither reads nor stops sending has the kernel hold about a third of this.
const LIMIT_PER_CONNECTION: u64 = 384 << 10;
/// A batch is in memory several times on its way from a producer to a consumer or the cleaner.
const LIMIT_PER_BATCH_BYTE: u64 = 10;

impl Sizing<'_> {
    /// The most that `--memory` will be, however many cores there are.
    pub(super) fn memory_ceiling(&self) -> u64 {
        (self.config.memory_bytes).map_or(self.fitting_memory(), |set| set as u64)
    }

    fn fitting_memory(&self) -> u64 {
        (self.machine.memory() / 2).saturating_sub(PROGRAM_BYTES)
    }

    /// What `--memory` is, or stands for.
    pub fn memory_in_use(&self, cores: usize) -> u64 {
        (self.config.memory_bytes_per_core(cores) * cores) as u64
    }

    pub fn fit_memory(&mut self, cores: usize) -> Result<()> {
        let (limit, room) = (self.machine.memory(), self.machine.describe_memory());
        let is_set = self.config.memory_bytes.is_some();
        let memory = match self.config.memory_bytes {
            Some(set) => set as u64,
            None => self.lowered(
                MEMORY,
                self.memory_in_use(cores),
                self.fitting_memory(),
                "the memory",
            ),
        };
        let setting = format!("--memory ({MEMORY}) is {}", BinaryBytes(memory));
        ensure!(
            memory >= LEAST_BYTES,
            "{room}, and the broker needs {}; raise that limit",
            BinaryBytes(2 * (LEAST_BYTES + PROGRAM_BYTES))
        );
        ensure!(
            memory + PROGRAM_BYTES <= limit,
            "{setting}, but {room}, and the program needs some too; lower it, or leave it unset"
        );
        ensure!(
            memory / cores as u64 >= LEAST_BYTES_PER_CORE,
            "--cores (skidway.cores) names {cores} cores, which need {} each, but {setting}; \
             name fewer, or give the broker more memory",
            BinaryBytes(LEAST_BYTES_PER_CORE)
        );
        if memory > limit / 4 * 3 {
            (self.warnings).push(format!(
                "{setting} and {room}, so under load the kernel may kill the broker"
            ));
        }
        self.config.memory_bytes = Some(memory as usize);
        self.config.process_memory = Some(limit);
        self.check_batches(cores, is_set)?;
        self.check_partition_counts(cores)?;
        self.fit_connections();
        Ok(())
    }

    fn check_batches(&self, cores: usize, is_memory_set: bool) -> Result<()> {
        let (config, room) = (&self.config, self.machine.describe_memory());
        let limit = self.machine.memory() / cores as u64;
        let (largest, needed) = (
            config.largest_produce_bytes(),
            config.memory_for_largest_produce(),
        );
        let batch = BinaryBytes(largest as u64);
        let fits = needed <= config.memory_bytes_per_core(cores);
        ensure!(
            fits || !is_memory_set,
            "message.max.bytes admits batches of {batch}, for which --memory ({MEMORY}) must be \
             at least {} on {cores} core(s); change one of them",
            BinaryBytes((needed * cores) as u64)
        );
        // Where the broker has chosen the memory, its share for requests may grow a little.
        let least = largest as u64 * LIMIT_PER_BATCH_BYTE;
        ensure!(
            fits || least <= limit,
            "message.max.bytes admits batches of {batch}, which takes {} on {cores} core(s), but \
             {room}; lower it, or give the broker more memory",
            BinaryBytes(least * cores as u64)
        );
        const DECOMPRESSED: &str = "skidway.max.decompressed.bytes";
        let expanded = config.max_decompressed_bytes.min(MAX_DECOMPRESSED_BYTES) as u64;
        ensure!(
            !self.is_set(DECOMPRESSED) || expanded <= limit / 4,
            "{DECOMPRESSED} lets a batch on each of {cores} core(s) expand to {}, but {room}; \
             lower it to {} or less",
            BinaryBytes(expanded),
            limit / 4
        );
        Ok(())
    }

    fn check_partition_counts(&self, cores: usize) -> Result<()> {
        let config = &self.config;
        let mut most = config.partitions_that_fit(cores);
        if self.is_set("skidway.max.partitions") {
            most = most.max(config.max_partitions);
        }
        for (name, count) in [
            ("num.partitions", config.num_partitions),
            (
                "offsets.topic.num.partitions",
                config.offsets_topic_num_partitions,
            ),
            (
                "transaction.state.log.num.partitions",
                config.transaction_topic_num_partitions,
            ),
        ] {
            if count as usize > most {
                bail!("{name} is {count}, but the memory holds only {most} partitions; lower it");
            }
        }
        Ok(())
    }

    fn fit_connections(&mut self) {
        if let Some(limit) = self.machine.memory_limit() {
            let (most, fitting) = (
                self.config.max_connections as u64,
                limit / LIMIT_PER_CONNECTION,
            );
            let lowered = self.lowered(MAX_CONNECTIONS, most, fitting, "the memory");
            self.config.max_connections = lowered as usize;
        }
    }

    /// What sockets' buffers may take beyond the least for each. Outside a control group, the
    /// kernel has a limit of its own.
    pub(super) fn socket_bytes(&self, cores: usize) -> Option<usize> {
        let unused = (self.fitting_memory()).saturating_sub(self.memory_in_use(cores));
        Some((self.machine.memory_limit()? / 16 + unused) as usize)
    }
}
