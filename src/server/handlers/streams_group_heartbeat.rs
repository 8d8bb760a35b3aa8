//! StreamsGroupHeartbeat (key 88). It also creates the internal topics that the group lacks.

use super::mutations::{self, Excess};
use super::{admin, membership};
use crate::group::{Status, check_streams_heartbeat};
use crate::metadata::{Change, NewTopic, check_topic_name, is_internal};
use crate::protocol::messages::{
    InternalTopic, StreamsGroupHeartbeatRequest, StreamsGroupHeartbeatResponse, Subtopology,
};
use crate::protocol::{ErrorCode, Refusal};
use crate::server::Context;
use crate::server::access::{Operation, Target};

pub async fn handle(
    context: &Context,
    mut request: StreamsGroupHeartbeatRequest,
) -> Result<StreamsGroupHeartbeatResponse, Refusal> {
    let (shard, access) = (context.shard(), context.access());
    if !context.image().serves_streams_groups() {
        let reason = "The streams protocol needs streams.version 1, skidway.version 2, and \
                      streams among group.coordinator.rebalance.protocols.";
        return Err(Refusal::new(ErrorCode::UNSUPPORTED_VERSION, reason));
    }
    access.permit(Operation::Read, Target::Group(&request.group_id))?;
    let parts = request.topology.iter().flat_map(|it| &it.subtopologies);
    let names = parts.flat_map(Subtopology::topics);
    names.clone().try_for_each(|name| check_name(name))?;
    for name in names {
        access.permit(Operation::Describe, Target::Topic(name))?;
    }
    check_streams_heartbeat(&mut request)?;
    let location = shard.locate_group(&request.group_id)?;
    let sender = membership::request_context(context);
    let outcome = shard.on_group(location, move |coordinator, image, now| {
        coordinator.streams_heartbeat(&request, &sender, image, now)
    });
    let (mut response, missing) = outcome.await??;
    if !missing.is_empty()
        && let Err(failure) = create(context, missing).await
    {
        let is_about_them = Status::MissingInternalTopics as i8;
        for status in response.status.iter_mut().flatten() {
            if status.status_code == is_about_them {
                status.status_detail += &format!("; {failure}");
            }
        }
    }
    Ok(response)
}

fn check_name(name: &str) -> Result<(), Refusal> {
    let fault = match check_topic_name(name) {
        Err(refusal) => refusal.message,
        Ok(()) if is_internal(name) => format!("A topology may not use the internal topic {name}."),
        Ok(()) => return Ok(()),
    };
    Err(Refusal::new(ErrorCode::STREAMS_INVALID_TOPOLOGY, fault))
}

/// With the rights and the quota of the member whose heartbeat this is. It makes those that it can, and tells of
/// the first that it cannot. The next heartbeat tries again.
async fn create(context: &Context, mut topics: Vec<InternalTopic>) -> Result<(), String> {
    let (access, mut denied) = (context.access(), None);
    topics.retain(|topic| {
        let permitted = access.require_on_cluster_or_topic(Operation::Create, &topic.name);
        if permitted.is_err() {
            denied.get_or_insert_with(|| format!("Unauthorized to CREATE topic {}.", topic.name));
        }
        permitted.is_ok()
    });
    let mut failures = Vec::from_iter(denied);
    if !topics.is_empty() {
        let failure = |topic: &InternalTopic, outcome: Result<(), Refusal>| {
            let cause = outcome.err()?.message;
            Some(format!("Creation of {} failed: {cause}", topic.name))
        };
        let outcomes = mutations::change_each(
            context,
            admin::each(topics),
            Excess::Refused,
            create_one,
            failure,
        );
        failures.extend(outcomes.await.into_iter().flatten());
    }
    failures.into_iter().next().map_or(Ok(()), Err)
}

fn create_one(change: &mut Change, topic: &InternalTopic) -> Result<(), Refusal> {
    // Another member's heartbeat may have come first.
    if change.image().topic(&topic.name).is_some() {
        return Ok(());
    }
    let settings = topic.topic_configs.iter().cloned();
    let created = change.create_topic(NewTopic {
        partition_count: topic.partitions,
        replication_factor: match topic.replication_factor {
            0 => -1,
            given => given,
        },
        settings: settings.map(|it| (it.key, Some(it.value))).collect(),
        ..NewTopic::with_defaults(&topic.name)
    });
    created.map(drop)
}
