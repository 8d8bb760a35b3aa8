//! ConsumerGroupHeartbeat (key 68).

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

use super::membership;
use crate::group::{ConsumerHeartbeat, Matches, Pattern, Topics, check_heartbeat};
use crate::host;
use crate::protocol::messages::{ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse};
use crate::protocol::{ErrorCode, Refusal};
use crate::server::Context;
use crate::server::access::{Operation, Target};

enum Outcome {
    Served(Result<ConsumerGroupHeartbeatResponse, Refusal>),
    /// The heartbeat must come again with the topics that this pattern matches.
    NeedsMatches(Box<ConsumerHeartbeat>, String),
}

pub async fn handle(
    context: &Context,
    mut request: ConsumerGroupHeartbeatRequest,
) -> Result<ConsumerGroupHeartbeatResponse, Refusal> {
    let (shard, access, config) = (context.shard(), context.access(), context.config());
    if !context.image().serves_consumer_protocol() {
        return Err(ErrorCode::UNSUPPORTED_VERSION.into());
    }
    access.permit(Operation::Read, Target::Group(&request.group_id))?;
    for name in request.subscribed_topic_names.iter().flatten() {
        access.permit(Operation::Describe, Target::Topic(name))?;
    }
    let assignors: Vec<_> = config.group_consumer_assignors.split(',').collect();
    check_heartbeat(&request, context.version, &assignors)?;
    let location = shard.locate_group(&request.group_id)?;
    if request.member_id.is_empty() && request.member_epoch == 0 {
        request.member_id = URL_SAFE_NO_PAD.encode(host::random::uuid());
    }
    let mut beat = ConsumerHeartbeat {
        request,
        sender: membership::request_context(context),
        matches: None,
    };
    loop {
        let outcome = shard.on_group(location, move |coordinator, image, now| {
            match coordinator.pattern_due(&beat.request, image, now) {
                Some(pattern) if beat.matches.is_none() => {
                    Outcome::NeedsMatches(Box::new(beat), pattern)
                }
                _ => Outcome::Served(coordinator.consumer_heartbeat(beat, image, now)),
            }
        });
        match outcome.await? {
            Outcome::Served(answer) => return answer,
            Outcome::NeedsMatches(returned, pattern) => {
                beat = *returned;
                beat.matches = Some(find_matches(context, pattern).await?);
            }
        }
    }
}

/// As in Kafka, the rights that count are those of the member whose heartbeat this is.
async fn find_matches(context: &Context, pattern: String) -> Result<Matches, Refusal> {
    let compiled = Pattern::compile(&pattern)?;
    let (image, access) = (context.image(), context.access());
    let mut topics = Vec::new();
    for topic in image.topics() {
        let name = &*topic.name;
        if compiled.matches(name) && access.may(Operation::Describe, Target::Topic(name)) {
            topics.push(name.to_owned());
        }
        host::yield_if_needed().await;
    }
    topics.sort_unstable();
    Ok(Matches {
        pattern,
        topics,
        version: image.version(),
    })
}
