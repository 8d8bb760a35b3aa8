//! ListGroups (key 16). It fails while any partition is loading, since it would be incomplete.

use std::collections::HashSet;

use crate::protocol::ErrorCode;
use crate::protocol::messages::{ListGroupsRequest, ListGroupsResponse};
use crate::server::Context;
use crate::server::access::{Operation, Target};

pub async fn handle(
    context: &Context,
    request: ListGroupsRequest,
) -> Result<ListGroupsResponse, ErrorCode> {
    let has_state = filter(&request.states_filter);
    let has_type = filter(&request.types_filter);
    let access = context.access();
    let sees_all = access.may(Operation::Describe, Target::Cluster);
    let listed = (context.shard()).list_on_every_core(|shard| async move {
        let groups = &shard.coordinators.groups;
        groups.list(|groups, _| groups.list()).await
    });
    let mut groups = listed.await?;
    groups.retain(|group| {
        has_state(&group.group_state)
            && has_type(&group.group_type)
            && (sees_all || access.may(Operation::Describe, Target::Group(&group.group_id)))
    });
    Ok(ListGroupsResponse {
        groups,
        ..Default::default()
    })
}

/// An empty filter lets everything through, and case does not matter.
fn filter(names: &[String]) -> impl Fn(&str) -> bool + use<> {
    let names = names.iter().map(|name| name.trim().to_ascii_lowercase());
    let names: HashSet<_> = names.collect();
    move |name| names.is_empty() || names.contains(&name.to_ascii_lowercase())
}
