//! Appending what the leader sent. Batches keep their offsets and epochs.

use bytes::Bytes;

use super::Partition;
use crate::batch::{self, Header};
use crate::ids::{LeaderEpoch, Offset, Timestamp};
use crate::protocol::ErrorCode;
use crate::storage::{self, Append, Durability, check_content, check_header};

/// This much for one partition is worth a write and a sync of its own, however small its batches.
const DIRECT_FROM: usize = 256 << 10;

/// One partition of the leader's answer to a fetch from this log's end.
pub struct Copied {
    pub batches: Bytes,
    pub leader_start: Offset,
    pub high_watermark: Offset,
    pub durability: Durability,
    /// As in [`Append`].
    pub is_internal: bool,
    pub owns_allocation: bool,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum CopyError {
    /// The log must first be truncated to this offset.
    #[error("the leader's batch at offset {0} begins before this log's end")]
    Overlap(Offset),
    #[error("the leader sent an unsound batch: {0}")]
    Unsound(&'static str),
    #[error("the log cannot be written ({0})")]
    Unwritable(#[from] storage::Error),
    #[error("the leader answers {0}")]
    Refused(ErrorCode),
}

impl Partition {
    /// Queues the batches, and follows the leader's high watermark and log start.
    pub fn append_copied(&self, mut copied: Copied, now_ms: Timestamp) -> Result<(), CopyError> {
        let log = &self.log;
        if !copied.batches.is_empty() {
            log.check_writable()?;
            log.store.check_open()?;
            log.store.check_room(copied.is_internal)?;
            check(self, &copied)?;
            if copied.durability == Durability::Written
                && batch::batches(&copied.batches).any(|(header, _)| header.is_transactional())
            {
                copied.durability = Durability::Synced;
            }
            self.add_all(&copied, now_ms);
        }
        log.release_watermark(copied.high_watermark.min(log.offsets().end));
        log.raise_start(copied.leader_start.min(log.offsets().high_watermark));
        Ok(())
    }

    fn add_all(&self, copied: &Copied, now_ms: Timestamp) {
        let log = &self.log;
        let is_small = copied.batches.len() < DIRECT_FROM
            && batch::batches(&copied.batches)
                .all(|(header, _)| log.suits_journal(header, copied.durability));
        let add = |batch: Bytes| {
            let Some(&header) = Header::read(&batch) else {
                return;
            };
            let append = Append {
                owns_allocation: copied.owns_allocation,
                batch,
                durability: copied.durability,
                is_internal: copied.is_internal,
            };
            log.begin_epoch(header.leader_epoch());
            log.append(append, &header, is_small, now_ms);
        };
        for (header, batch) in batch::batches(&copied.batches) {
            // Recovery and the journal rely on offsets without gaps, so an empty batch stands
            // for what the leader has compacted away.
            while let start = log.offsets().end
                && start < header.base_offset()
            {
                let end = (header.base_offset()).min(start.saturating_add(i32::MAX.into()));
                add(batch::placeholder(&(start..end), header.leader_epoch()).into());
            }
            add(copied.batches.slice_ref(batch));
        }
        log.submit(copied.durability);
    }

    /// Where to cut this log, given that the leader's `epoch` ended at `leader_end`.
    pub fn divergence_point(&self, epoch: LeaderEpoch, leader_end: Offset) -> Offset {
        let own = self.end_of_epoch(epoch).map(|(_, end)| end);
        own.unwrap_or(self.offsets().end).min(leader_end)
    }
}

/// Checks every batch before any is appended.
fn check(partition: &Partition, copied: &Copied) -> Result<(), CopyError> {
    let mut end = partition.offsets().end;
    let mut last_epoch = partition.epoch_at(end - 1).unwrap_or_default();
    let mut rest = &copied.batches[..];
    while !rest.is_empty() {
        let is_first = rest.len() == copied.batches.len();
        let least = if is_first { Offset::ZERO } else { end };
        let header = check_header(rest, rest.len() as u64, least).map_err(CopyError::Unsound)?;
        check_content(rest).map_err(CopyError::Unsound)?;
        // No checksum covers the offset and the epoch.
        let offset = header.base_offset();
        if header.next_offset() <= end {
            return Err(CopyError::Unsound("it is not the one that was asked for"));
        } else if offset < end {
            return Err(CopyError::Overlap(offset));
        } else if offset > end.max(copied.high_watermark) {
            return Err(CopyError::Unsound(
                "it skips offsets that are not committed",
            ));
        } else if !(last_epoch..=partition.leader_epoch()).contains(&header.leader_epoch()) {
            return Err(CopyError::Unsound("its leader epoch is out of order"));
        }
        (end, last_epoch) = (header.next_offset(), header.leader_epoch());
        rest = &rest[header.size()..];
    }
    Ok(())
}
