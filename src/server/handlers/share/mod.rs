//! What ShareFetch and ShareAcknowledge have in common.

mod session;

use std::collections::BTreeMap;

use uuid::Uuid;

use super::leader_hint::leader_hint;
use crate::ids::{LeaderEpoch, NodeId};
use crate::metadata::Image;
use crate::protocol::messages::{LeaderIdAndEpoch, NodeEndpoint, ShareTopic};
use crate::protocol::{ErrorCode, Refusal};
use crate::server::Context;
use crate::server::access::{Access, Operation, Target};
use crate::server::pipeline::TopicKey;
use crate::shard::Location;
use crate::share::Acknowledgements;
use crate::storage::PartitionId;
pub use session::{CLOSE, OPEN, Session, Sessions};

const MEMBER_ID_LENGTH_MAX: usize = 36;

pub fn check_served(context: &Context) -> Result<(), Refusal> {
    let reason = "Share groups need share.version 1 or more, and skidway.version 2.";
    let is_served = context.image().serves_share_groups();
    is_served
        .then_some(())
        .ok_or_else(|| Refusal::new(ErrorCode::UNSUPPORTED_VERSION, reason))
}

pub fn check_node(context: &Context) -> Result<(), Refusal> {
    (context.access()).require(Operation::ClusterAction, Target::Cluster)?;
    match context.may_be_a_node() {
        true => check_served(context),
        false => Err(Refusal::new(
            ErrorCode::CLUSTER_AUTHORIZATION_FAILED,
            "Only a node may send this request.",
        )),
    }
}

/// Gives the group's id and the member's.
pub fn check_member<'a>(
    context: &Context,
    group: &'a Option<String>,
    member: &'a Option<String>,
) -> Result<(&'a str, &'a str), Refusal> {
    check_served(context)?;
    let invalid = |reason| Refusal::new(ErrorCode::INVALID_REQUEST, reason);
    let group = group
        .as_deref()
        .ok_or_else(|| invalid("The group id is missing."))?;
    context
        .access()
        .require(Operation::Read, Target::Group(group))?;
    let is_valid = |id: &&str| (1..=MEMBER_ID_LENGTH_MAX).contains(&id.chars().count());
    let member = member.as_deref().filter(is_valid);
    Ok((
        group,
        member.ok_or_else(|| invalid("A member id has 1 to 36 characters."))?,
    ))
}

pub fn locate(
    context: &Context,
    access: &Access,
    image: &Image,
    id: PartitionId,
) -> Result<Location, ErrorCode> {
    let topic = TopicKey::Id(id.topic).authorize(access, Operation::Read, image)?;
    context.shard().locate(topic, id.index)
}

/// Applies the acknowledgements now. The future gives each partition's outcome, once that is stored.
pub async fn acknowledge(
    context: &Context,
    session: &Session,
    topics: Vec<ShareTopic>,
    is_renewal: bool,
) -> impl Future<Output = BTreeMap<PartitionId, Result<(), Refusal>>> + use<> {
    // A partition that is named twice is answered once.
    let mut given = BTreeMap::<_, Vec<_>>::new();
    for ShareTopic {
        topic_id: topic,
        partitions,
    } in topics
    {
        for mut partition in partitions {
            let id = PartitionId {
                topic,
                index: partition.partition_index,
            };
            given
                .entry(id)
                .or_default()
                .append(&mut partition.acknowledgement_batches);
        }
    }
    let (image, access) = (context.image(), context.access());
    let (mut outcomes, mut sound) = (Vec::new(), Vec::new());
    for (id, batches) in given {
        let is_empty = batches.is_empty();
        let checked = Acknowledgements::check(batches, is_renewal).and_then(|checked| {
            let at = locate(context, &access, &image, id)?;
            sound.extend((!is_empty).then_some((outcomes.len(), at, checked)));
            Ok(())
        });
        outcomes.push((id, checked));
    }
    let shard = context.shard();
    shard.open_first(sound.iter().map(|(_, at, _)| *at)).await;
    let stored = shard.share_acknowledge(&session.group, session.holder, sound);
    async move {
        for (slot, outcome) in stored.await {
            outcomes[slot].1 = outcome;
        }
        outcomes.into_iter().collect()
    }
}

/// Kafka leaves zeros here unless the client has come to the wrong node.
pub fn current_leader(
    context: &Context,
    code: ErrorCode,
    id: PartitionId,
    endpoints: &mut Vec<NodeEndpoint>,
) -> LeaderIdAndEpoch {
    match code {
        ErrorCode::NOT_LEADER_OR_FOLLOWER | ErrorCode::FENCED_LEADER_EPOCH => {
            leader_hint(context, code, TopicKey::Id(id.topic), id.index, endpoints)
        }
        _ => LeaderIdAndEpoch {
            leader_id: NodeId::ZERO,
            leader_epoch: LeaderEpoch::ZERO,
        },
    }
}

pub fn lock_timeout_ms(context: &Context, group: &str) -> i32 {
    let duration = context.image().group_config(group).delivery.lock_duration;
    duration.as_millis() as i32
}

/// Gathers neighbours that have one topic.
pub fn by_topic<T>(partitions: impl IntoIterator<Item = (Uuid, T)>) -> Vec<(Uuid, Vec<T>)> {
    let mut topics = Vec::<(Uuid, Vec<T>)>::new();
    for (topic, partition) in partitions {
        match topics.last_mut() {
            Some((last, partitions)) if *last == topic => partitions.push(partition),
            _ => topics.push((topic, vec![partition])),
        }
    }
    topics
}
