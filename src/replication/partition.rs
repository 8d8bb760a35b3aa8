//! One partition of a fetcher: what it asks of the leader, and what it does with the answer.

use super::backoff::Backoff;
use super::filling::Filling;
use crate::host;
use crate::ids::{LeaderEpoch, Offset};
use crate::metadata::Finding;
use crate::partition::{Copied, CopyError, Correction, Followed};
use crate::protocol::ErrorCode;
use crate::protocol::messages::{FetchPartition, PartitionData};
use crate::storage::Durability;

pub struct Partition {
    pub followed: Followed,
    pub durability: Durability,
    pub backoff: Backoff,
    /// The log's end before the last answer.
    pub fetched_from: Offset,
    pub filling: Filling,
}

/// What an answer calls for, beyond appending its batches.
pub enum Step {
    Correct(Correction),
    Report(Finding),
}

impl Partition {
    pub fn is_due(&self) -> bool {
        self.backoff.until.is_none()
    }

    pub fn is_throttled(&self) -> bool {
        self.followed.is_throttled || self.followed.planned.is_some()
    }

    pub fn fail(&mut self, cause: CopyError) {
        let (directory, leader) = (&self.followed.partition.log.directory, self.followed.leader);
        self.backoff.fail(|| {
            let directory = directory.display();
            tracing::warn!("{directory}: cannot copy from node {leader}: {cause}; retrying");
        });
    }

    pub fn to_fetch(&self, max_bytes: i32) -> FetchPartition {
        let partition = &self.followed.partition;
        let offsets = partition.offsets();
        let safe_end = Some(partition.log.progress().safe_end(self.durability));
        FetchPartition {
            partition: self.followed.id.index,
            current_leader_epoch: self.followed.leader_epoch,
            fetch_offset: offsets.end,
            last_fetched_epoch: (partition.epoch_at(offsets.end - 1))
                .filter(|_| offsets.end > offsets.start)
                .unwrap_or(LeaderEpoch::NONE),
            log_start_offset: offsets.start,
            partition_max_bytes: max_bytes,
            // The default is left off the wire, and stands for the fetch offset.
            safe_offset: (safe_end.filter(|&safe| safe < offsets.end)).unwrap_or(Offset::MAX),
            high_watermark: partition.awaited_watermark().unwrap_or(Offset::MAX),
            ..Default::default()
        }
    }

    pub fn take_in(
        &mut self,
        data: PartitionData,
        owns_allocation: bool,
    ) -> Result<Option<Step>, CopyError> {
        let partition = &self.followed.partition;
        let (offsets, diverging) = (partition.offsets(), data.diverging_epoch);
        let high_watermark = data.high_watermark;
        self.fetched_from = offsets.end;
        let restart = Correction::RestartAt(data.log_start_offset.max(Offset::ZERO));
        let is_out_of_range = data.error_code == ErrorCode::OFFSET_OUT_OF_RANGE;
        if is_out_of_range && offsets.end < data.log_start_offset {
            return Ok(Some(Step::Correct(restart)));
        } else if is_out_of_range && offsets.end == offsets.start {
            return Ok(Some(self.guard(high_watermark, restart, high_watermark)));
        } else if data.error_code.is_error() {
            return Err(CopyError::Refused(data.error_code));
        } else if diverging.end_offset.is_some() {
            let offset = partition.divergence_point(diverging.epoch, diverging.end_offset);
            let truncate = Correction::TruncateTo(offset);
            return Ok(Some(self.guard(offset, truncate, high_watermark)));
        } else if partition.may_miss_tombstones() {
            return Ok(Some(Step::Correct(restart)));
        }
        let copied = Copied {
            batches: data.records.into_bytes(),
            leader_start: data.log_start_offset,
            high_watermark,
            durability: self.durability,
            is_internal: self.followed.is_internal,
            owns_allocation,
        };
        match partition.append_copied(copied, host::now_ms()) {
            Err(CopyError::Overlap(at)) => Ok(Some(Step::Correct(Correction::TruncateTo(at)))),
            appended => appended.map(|()| None),
        }
    }

    /// Lets a correction take back the records from `offset` on only if none of them is committed,
    /// or if their loss was accepted.
    fn guard(&self, offset: Offset, correction: Correction, leader_watermark: Offset) -> Step {
        let (partition, leader) = (&self.followed.partition, self.followed.leader);
        let committed = partition.offsets().high_watermark;
        let predates_recovery = self.followed.recovered_epoch > Some(partition.last_epoch());
        // After a crash the watermark may be behind what the old quorum's leader acknowledged.
        if predates_recovery && offset < partition.offsets().end {
            Step::Correct(Correction::SetAside(offset))
        } else if offset >= committed || self.followed.unclean_epoch > Some(partition.last_epoch())
        {
            Step::Correct(correction)
        } else if leader_watermark > offset {
            Step::Correct(Correction::SetAside(offset))
        } else {
            tracing::error!(
                "{}: node {leader} lacks the committed records from offset {offset} on, so it must not lead",
                partition.log.directory.display()
            );
            let leader_epoch = self.followed.leader_epoch;
            Step::Report(Finding::LeaderLacksRecords { leader_epoch })
        }
    }
}
