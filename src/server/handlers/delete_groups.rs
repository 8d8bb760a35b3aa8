//! DeleteGroups (key 42).

use std::ops::RangeInclusive;

use super::admin::{self, Mention};
use crate::group::{Coordinator, Now};
use crate::metadata::Image;
use crate::protocol::messages::{DeletableGroupResult, DeleteGroupsRequest, DeleteGroupsResponse};
use crate::server::Context;
use crate::server::access::{Operation, Target};

pub const VERSIONS: RangeInclusive<i16> = 0..=3;

pub async fn handle(context: &Context, request: DeleteGroupsRequest) -> DeleteGroupsResponse {
    let (shard, access) = (context.shard(), context.access());
    let mentions = admin::distinct(request.groups_names, String::clone);
    let steps = mentions.iter().map(|Mention { item: id, .. }| {
        let permitted = access.permit(Operation::Delete, Target::Group(id));
        let (location, id) = (permitted.and_then(|()| shard.locate_group(id)), id.clone());
        let step =
            move |coordinator: &mut Coordinator, _: &Image, now: Now| coordinator.delete(&id, now);
        (location, step)
    });
    let outcomes = shard.on_groups(steps).await;
    let results = mentions
        .into_iter()
        .zip(outcomes)
        .map(|(id, outcome)| DeletableGroupResult {
            group_id: id.item,
            error_code: outcome.flatten().err().unwrap_or_default(),
            ..Default::default()
        });
    DeleteGroupsResponse {
        results: results.collect(),
        ..Default::default()
    }
}
