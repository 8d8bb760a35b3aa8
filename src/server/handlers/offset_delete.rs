//! OffsetDelete (key 47).

use crate::protocol::ErrorCode;
use crate::protocol::messages::{
    OffsetDeleteRequest, OffsetDeleteRequestTopic, OffsetDeleteResponse,
    OffsetDeleteResponsePartition, OffsetDeleteResponseTopic,
};
use crate::server::Context;
use crate::server::access::{Operation, Target};

pub async fn handle(
    context: &Context,
    mut request: OffsetDeleteRequest,
) -> Result<OffsetDeleteResponse, ErrorCode> {
    let location = context.locate_members(Operation::Delete, &request.group_id)?;
    let access = context.access();
    let denied = request.topics.extract_if(.., |topic| {
        (access.permit(Operation::Read, Target::Topic(&topic.name))).is_err()
    });
    let refused: Vec<_> = denied.map(refuse).collect();
    let deleted = (context.shard()).on_group(location, move |coordinator, image, now| {
        coordinator.delete_offsets(&request, image, now)
    });
    Ok(OffsetDeleteResponse {
        topics: [deleted.await??, refused].concat(),
        ..Default::default()
    })
}

fn refuse(topic: OffsetDeleteRequestTopic) -> OffsetDeleteResponseTopic {
    let partitions = (topic.partitions.iter()).map(|asked| OffsetDeleteResponsePartition {
        partition_index: asked.partition_index,
        error_code: ErrorCode::TOPIC_AUTHORIZATION_FAILED,
    });
    OffsetDeleteResponseTopic {
        partitions: partitions.collect(),
        name: topic.name,
    }
}
