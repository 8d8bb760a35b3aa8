//! DeleteGroups (key 42).

use std::sync::Arc;

use super::admin;
use crate::protocol::messages::{DeletableGroupResult, DeleteGroupsRequest, DeleteGroupsResponse};
use crate::protocol::{ErrorCode, Refusal};
use crate::server::Context;
use crate::server::access::Operation;

pub async fn handle(context: &Context, request: DeleteGroupsRequest) -> DeleteGroupsResponse {
    let locate = |id: &str| context.locate_group(Operation::Delete, id);
    let outcomes = context.on_groups(request.groups_names, locate, |id, groups, _, now| {
        groups.delete(id, now)
    });
    let mut results = Vec::new();
    for (group_id, outcome) in outcomes.await {
        let outcome = match outcome {
            Ok(Err(ErrorCode::NON_EMPTY_GROUP)) => delete_with_state(context, &group_id).await,
            other => other.and_then(|verdict| Ok(verdict?)).map_err(Into::into),
        };
        let (error_code, error_message) = admin::code_and_message(outcome);
        results.push(DeletableGroupResult {
            group_id,
            error_code,
            error_message,
        });
    }
    DeleteGroupsResponse {
        results,
        ..Default::default()
    }
}

/// A share group is not empty until the state of its share partitions is gone too.
async fn delete_with_state(context: &Context, id: &str) -> Result<(), Refusal> {
    let (shard, id) = (context.shard(), Arc::<str>::from(id));
    let at = shard.locate_group(&id)?;
    match shard.delete_share_offsets(at, id.clone(), None).await {
        Ok(_) => Ok(shard
            .on_group(at, move |groups, _, now| groups.delete(&id, now))
            .await??),
        Err(Refusal {
            code: ErrorCode::GROUP_ID_NOT_FOUND | ErrorCode::NON_EMPTY_GROUP,
            ..
        }) => Err(ErrorCode::NON_EMPTY_GROUP.into()),
        Err(refusal) => Err(refusal),
    }
}
