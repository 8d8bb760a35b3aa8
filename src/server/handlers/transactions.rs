//! What the handlers of transactions share.

use std::rc::Rc;

use crate::ids::LeaderEpoch;
use crate::partition::Partition;
use crate::protocol::ErrorCode;
use crate::protocol::messages::{TransactionPartitionResult, TransactionTopicResult};
use crate::server::Context;

/// Gives each partition of a topic the next of `codes`.
pub fn results(
    name: &str,
    partitions: impl IntoIterator<Item = i32>,
    codes: &mut impl Iterator<Item = ErrorCode>,
) -> TransactionTopicResult {
    let result = |(partition_index, error_code)| TransactionPartitionResult {
        partition_index,
        error_code,
    };
    TransactionTopicResult {
        name: name.into(),
        partitions: partitions.into_iter().zip(codes).map(result).collect(),
    }
}

/// Whether a producer gives up its transaction at this code.
pub fn is_final(code: ErrorCode) -> bool {
    code.is_error() && !code.is_retriable()
}

/// When a coordinator waits for its followers to show that it has not been replaced.
#[derive(Clone, Copy)]
pub enum Confirm {
    Never,
    /// If the asker has heard from a coordinator of this epoch, and that is later than its own.
    IfBefore(LeaderEpoch),
    Always,
}

/// For an answer about `id` that rests on no write: nothing else would tell a coordinator that
/// another has taken its place, and has moved the transaction on.
pub async fn check_coordinates(
    context: &Context,
    id: &str,
    confirm: Confirm,
) -> Result<(), ErrorCode> {
    context.check_lease()?;
    let successor = match confirm {
        _ if !context.config().is_clustered() => return Ok(()),
        Confirm::Never | Confirm::IfBefore(LeaderEpoch::NONE) => return Ok(()),
        Confirm::IfBefore(epoch) => epoch,
        Confirm::Always => LeaderEpoch::MAX,
    };
    let confirm = move |partition: Rc<Partition>, ()| async move {
        if partition.leader_epoch() < successor {
            partition.confirm_leadership().await?;
        }
        Ok(())
    };
    let shard = context.shard();
    let location = shard.locate_transaction(id).map_err(ErrorCode::from);
    let confirmed = shard.on_partitions([(location, ())], confirm).await;
    confirmed[0].map_err(|_| ErrorCode::NOT_COORDINATOR)
}
