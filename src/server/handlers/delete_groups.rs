//! DeleteGroups (key 42).

use super::admin;
use crate::protocol::messages::{DeletableGroupResult, DeleteGroupsRequest, DeleteGroupsResponse};
use crate::server::Context;
use crate::server::access::Operation;

pub async fn handle(context: &Context, request: DeleteGroupsRequest) -> DeleteGroupsResponse {
    let locate = |id: &str| context.locate_group(Operation::Delete, id);
    let outcomes = context.on_groups(request.groups_names, locate, |id, groups, _, now| {
        groups.delete(id, now)
    });
    let results = outcomes.await.map(|(group_id, outcome)| {
        let outcome = outcome.and_then(|verdict| Ok(verdict?));
        let (error_code, error_message) = admin::code_and_message(outcome.map_err(Into::into));
        DeletableGroupResult {
            group_id,
            error_code,
            error_message,
        }
    });
    DeleteGroupsResponse {
        results: results.collect(),
        ..Default::default()
    }
}
