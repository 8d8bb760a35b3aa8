//! DeleteShareGroupOffsets (key 92).

use super::{admin, share};
use crate::protocol::messages::{
    DeleteShareGroupOffsetsRequest, DeleteShareGroupOffsetsResponse,
    DeleteShareGroupOffsetsResponseTopic,
};
use crate::protocol::{ErrorCode, Refusal};
use crate::server::Context;
use crate::server::access::Operation;
use crate::server::pipeline::TopicKey;

pub async fn handle(
    context: &Context,
    request: DeleteShareGroupOffsetsRequest,
) -> Result<DeleteShareGroupOffsetsResponse, Refusal> {
    share::check_served(context)?;
    let at = context.locate_members(Operation::Delete, &request.group_id)?;
    let (shard, image, access) = (context.shard(), context.image(), context.access());
    let named = admin::distinct(request.topics, |topic| topic.topic_name.clone());
    let find = |name: String| {
        let topic = TopicKey::Name(&name).authorize(&access, Operation::Read, &image);
        (topic.map(|topic| topic.id), name)
    };
    let topics = Vec::from_iter(named.into_iter().map(|it| find(it.item.topic_name)));
    let ids = topics.iter().filter_map(|(id, _)| id.ok()).collect();
    let deleted = (shard.delete_share_offsets(at, request.group_id.into(), Some(ids))).await?;
    let responses = topics.into_iter().map(|(id, topic_name)| {
        let outcome = id
            .map_err(Refusal::from)
            .and_then(|id| match deleted.contains(&id) {
                true => Ok(id),
                false => Err(Refusal::new(
                    ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
                    "The group has no offsets in that topic.",
                )),
            });
        let topic_id = outcome.as_ref().copied().unwrap_or_default();
        let (error_code, error_message) = admin::code_and_message(outcome.map(drop));
        DeleteShareGroupOffsetsResponseTopic {
            topic_name,
            topic_id,
            error_code,
            error_message,
        }
    });
    Ok(DeleteShareGroupOffsetsResponse {
        responses: responses.collect(),
        ..Default::default()
    })
}
