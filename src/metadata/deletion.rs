//! Recording what DeleteRecords removed, so that it stays removed whichever replica leads.

use uuid::Uuid;

use super::{Change, EpochOffset, Refusal};
use crate::ids::Offset;
use crate::protocol::ErrorCode;

/// A log start offset that a leader has raised, in its epoch.
#[derive(Clone, Copy, Debug)]
pub struct Deletion {
    pub topic: Uuid,
    pub index: i32,
    pub before: EpochOffset,
}

impl Change {
    pub fn delete_records(&mut self, deletions: &[Deletion]) -> Vec<Result<(), Refusal>> {
        let items = (deletions.iter()).map(|one| (Ok((one.topic, one.index)), one.before));
        self.revise_each(items, |draft, before| {
            // A successor would go on serving the records after the answer.
            if before.leader_epoch != draft.state.leader_epoch {
                let reason = "The partition's leader has changed.";
                return Err(Refusal::new(ErrorCode::NOT_LEADER_OR_FOLLOWER, reason));
            }
            if before.offset > Offset::ZERO {
                draft.state.deleted_before = draft.state.deleted_before.max(Some(before));
            }
            Ok(())
        })
    }
}
