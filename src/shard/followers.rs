//! A leader's side of a follower's fetch, which is also that follower's acknowledgement.

use super::fetch::{Fetched, Wanted};
use crate::partition::{FollowerState, Partition};
use crate::protocol::{ErrorCode, Records};
use crate::storage::Isolation;

impl Wanted {
    pub(super) fn isolation(&self) -> Isolation {
        match self.follower {
            Some(_) => Isolation::End,
            None if self.reads_committed => Isolation::Stable,
            None => Isolation::HighWatermark,
        }
    }

    /// A follower that is out of range must learn where the log starts.
    pub(super) fn explain(
        &self,
        partition: &Partition,
        error_code: ErrorCode,
    ) -> Result<Fetched, ErrorCode> {
        if self.follower.is_none() || error_code != ErrorCode::OFFSET_OUT_OF_RANGE {
            return Err(error_code);
        }
        Ok(Fetched {
            error_code,
            records: Records::default(),
            aborted: Vec::new(),
            high_watermark: partition.offsets().high_watermark,
            stable_offset: partition.log.stable_offset(),
            log_start_offset: partition.offsets().start,
            diverging: None,
        })
    }
}

/// Only the partition's replicas may read beyond the high watermark, and they must name the epoch.
pub(super) fn check_follower(partition: &Partition, wanted: &Wanted) -> Result<(), ErrorCode> {
    match wanted.follower {
        Some(FollowerState { node, .. })
            if wanted.current_leader_epoch.is_none() || !partition.has_follower(node) =>
        {
            Err(ErrorCode::NOT_LEADER_OR_FOLLOWER)
        }
        _ => Ok(()),
    }
}
