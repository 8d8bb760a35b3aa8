//! ShareAcknowledge (key 79).

use super::{admin, share};
use crate::protocol::messages::{
    ShareAcknowledgePartitionData, ShareAcknowledgeRequest, ShareAcknowledgeResponse,
    ShareAcknowledgeTopicResponse,
};
use crate::protocol::{ErrorCode, Refusal};
use crate::server::Context;

pub async fn handle(
    context: &Context,
    request: ShareAcknowledgeRequest,
) -> Result<ShareAcknowledgeResponse, Refusal> {
    if !request.with_dead_letters.is_empty() {
        share::check_node(context)?;
        (context
            .shard()
            .resume_dead_letters(request.with_dead_letters))
        .await;
        return Ok(ShareAcknowledgeResponse::default());
    }
    let ids = share::check_member(context, &request.group_id, &request.member_id)?;
    let (sessions, epoch) = (&context.channel.share_sessions, request.share_session_epoch);
    if epoch == share::OPEN {
        let reason = "Only ShareFetch can open a share session.";
        return Err(Refusal::new(ErrorCode::INVALID_SHARE_SESSION_EPOCH, reason));
    }
    let session = sessions.take(context, ids, epoch)?;
    let stored = share::acknowledge(context, &session, request.topics, request.is_renew_ack).await;
    sessions.put_back(session, epoch).await;
    let mut node_endpoints = Vec::new();
    let partitions = stored.await.into_iter().map(|(id, outcome)| {
        let (error_code, error_message) = admin::code_and_message(outcome);
        let answer = ShareAcknowledgePartitionData {
            partition_index: id.index,
            error_code,
            error_message,
            current_leader: share::current_leader(context, error_code, id, &mut node_endpoints),
        };
        (id.topic, answer)
    });
    let topics = share::by_topic(partitions).into_iter();
    let topics = topics.map(|(topic_id, partitions)| ShareAcknowledgeTopicResponse {
        topic_id,
        partitions,
    });
    Ok(ShareAcknowledgeResponse {
        acquisition_lock_timeout_ms: share::lock_timeout_ms(context, ids.0),
        responses: topics.collect(),
        node_endpoints,
        ..Default::default()
    })
}
