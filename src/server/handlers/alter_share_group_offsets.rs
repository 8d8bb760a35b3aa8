//! AlterShareGroupOffsets (key 91).

use std::collections::BTreeMap;

use super::{admin, share};
use crate::protocol::Refusal;
use crate::protocol::messages::{
    AlterShareGroupOffsetsRequest, AlterShareGroupOffsetsResponse,
    AlterShareGroupOffsetsResponsePartition, AlterShareGroupOffsetsResponseTopic,
};
use crate::server::Context;
use crate::server::access::Operation;
use crate::server::pipeline::TopicKey;

pub async fn handle(
    context: &Context,
    request: AlterShareGroupOffsetsRequest,
) -> Result<AlterShareGroupOffsetsResponse, Refusal> {
    share::check_served(context)?;
    let at = context.locate_members(Operation::Read, &request.group_id)?;
    let (shard, image, access) = (context.shard(), context.image(), context.access());
    let (mut offsets, mut responses) = (BTreeMap::new(), Vec::new());
    for named in request.topics {
        let topic = TopicKey::Name(&named.topic_name).authorize(&access, Operation::Read, &image);
        let partitions = named.partitions.iter().map(|given| {
            let located = topic.and_then(|topic| shard.locate(topic, given.partition_index));
            let noted = located.map(|at| _ = offsets.insert(at.id, given.start_offset));
            let (error_code, error_message) = admin::code_and_message(noted.map_err(Into::into));
            AlterShareGroupOffsetsResponsePartition {
                partition_index: given.partition_index,
                error_code,
                error_message,
            }
        });
        responses.push(AlterShareGroupOffsetsResponseTopic {
            partitions: partitions.collect(),
            topic_id: topic.map(|topic| topic.id).unwrap_or_default(),
            topic_name: named.topic_name,
        });
    }
    (shard.alter_share_offsets(at, request.group_id.into(), offsets)).await?;
    Ok(AlterShareGroupOffsetsResponse {
        responses,
        ..Default::default()
    })
}
