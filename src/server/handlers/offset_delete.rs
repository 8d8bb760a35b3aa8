//! OffsetDelete (key 47).

use std::ops::RangeInclusive;

use super::membership;
use crate::protocol::messages::{OffsetDeleteRequest, OffsetDeleteResponse};
use crate::server::Context;

pub const VERSIONS: RangeInclusive<i16> = 0..=0;

pub async fn handle(context: &Context, request: OffsetDeleteRequest) -> OffsetDeleteResponse {
    let deletion = async {
        let location = membership::locate(context, &request.group_id)?;
        let outcome = context
            .shard()
            .on_group(location, move |coordinator, image, now| {
                coordinator.delete_offsets(&request, image, now)
            });
        outcome.await?
    };
    let outcome = deletion.await;
    OffsetDeleteResponse {
        error_code: outcome.as_ref().err().copied().unwrap_or_default(),
        topics: outcome.unwrap_or_default(),
        ..Default::default()
    }
}
