//! Examining and mending every partition, which is the same work both ways.

use std::path::Path;

use anyhow::{Context, Result};

use super::{Event, Report};
use crate::config::{Settings, TopicConfig};
use crate::host::disk::Fs;
use crate::ids::{LeaderEpoch, ProducerId, Timestamp};
use crate::storage::handover::{self, Examined};
use crate::storage::{Description, PartitionId, RecoveryState};

const PROGRESS_STEP: u64 = 1 << 20;

pub struct Partition {
    pub description: Description,
    pub log: Examined,
}

impl Partition {
    pub fn id(&self) -> PartitionId {
        self.description.id
    }

    /// One that no client and no batch has seen.
    pub fn next_leader_epoch(&self) -> LeaderEpoch {
        let last = self.description.leader_epoch.max(self.log.leader_epoch);
        last.saturating_add(1)
    }

    pub fn name(&self) -> String {
        self.description.name()
    }

    /// Whether records are past a limit, where that or the policy is not the topic's `own`.
    pub fn is_overdue_by_default(
        &self,
        own: &Settings,
        defaults: &Settings,
        now_ms: Timestamp,
    ) -> bool {
        let (config, log) = (TopicConfig::resolve(own, defaults), &self.log);
        let age_ms = log.oldest_segment_ms.map(|at| now_ms.since(at));
        let is_old = config.retention_ms >= 0 && age_ms > Some(config.retention_ms);
        let is_large = u64::try_from(config.retention_bytes).is_ok_and(|most| log.bytes > most);
        let is_own = |limit: &str| own.contains_key("cleanup.policy") && own.contains_key(limit);
        config.delete
            && (is_old && !is_own("retention.ms") || is_large && !is_own("retention.bytes"))
    }
}

/// Refuses each partition that is unfit, and then fails.
pub fn examine_all(
    fs: &dyn Fs,
    directory: &Path,
    wanted: Vec<(Description, RecoveryState)>,

    report: &mut Report,
) -> Result<Vec<Partition>> {
    let path_of = |partition: &Description| directory.join(partition.name());
    // What cannot be read is refused when its turn comes.
    let size_of = |(partition, _): &(_, _)| handover::segment_bytes(fs, &path_of(partition)).ok();
    let total: u64 = wanted.iter().filter_map(size_of).sum();
    let (mut partitions, mut done, mut told) = (Vec::new(), 0, 0);
    for (description, recorded) in wanted {
        let mut advance = |bytes| {
            done += bytes;
            if done >= told + PROGRESS_STEP {
                told = done;
                report.tell(Event::Checked(done, total.max(done)));
            }
        };
        let path = path_of(&description);
        let interval = description.config.index_interval_bytes;
        match handover::examine(fs, &path, &recorded, interval, &mut advance) {
            Ok(log) => partitions.push(Partition { description, log }),
            Err(error) => report.refuse(format!("{error:#}")),
        }
    }
    report.stop_if_refused()?;
    for (file, position) in partitions.iter().filter_map(|one| one.log.torn_tail()) {
        report.note(format!(
            "{} ends in an unfinished write, which goes to a .torn file from position {position}",
            file.display()
        ));
    }
    let open = partitions.iter().filter(|it| it.log.has_open_transactions);
    report.note_names("transactions stay open in", open.map(Partition::name));
    Ok(partitions)
}

pub fn mend_all(fs: &dyn Fs, partitions: &[Partition], report: &mut Report) -> Result<()> {
    for (partition, done) in partitions.iter().zip(1..) {
        let mended = partition.log.mend(fs, partition.id().topic);
        mended.with_context(|| format!("cannot write to {:?}", partition.log.directory))?;
        report.tell(Event::Prepared(done, partitions.len() as u64));
    }
    Ok(())
}

pub fn next_producer_id(partitions: &[Partition]) -> ProducerId {
    let each = partitions.iter().map(|one| one.log.next_producer_id);
    each.max().unwrap_or_default()
}
