//! Metadata (key 3). A topic that it creates is in the same answer, ready for use.

use uuid::Uuid;

use super::admin::{self, ITEMS_PER_CHANGE_MAX};
use super::mutations::{self, Excess};
use crate::ids::NodeId;
use crate::metadata::{self, Change, Image, NewTopic, PartitionState, SHARE_STATE_TOPIC, Topic};
use crate::protocol::ErrorCode;
use crate::protocol::messages::{
    MetadataRequest, MetadataRequestTopic, MetadataResponse, MetadataResponseBroker,
    MetadataResponsePartition, MetadataResponseTopic,
};
use crate::server::Context;
use crate::server::access::{Access, Operation, Target};

pub async fn handle(context: &Context, request: MetadataRequest) -> MetadataResponse {
    let (image, access) = (context.image(), context.access());
    // Version 0 has no null, and asks for every topic with an empty list.
    let named = request
        .topics
        .filter(|topics| context.version > 0 || !topics.is_empty());
    let mut topics: Vec<_> = match named {
        None => image
            .topics()
            .filter(|topic| access.may(Operation::Describe, Target::Topic(&topic.name)))
            .map(|topic| describe(&image, topic))
            .collect(),
        Some(mut named) => {
            // An id goes before a name.
            for topic in &mut named {
                topic.name.take_if(|_| !topic.topic_id.is_nil());
            }
            let named = admin::distinct(named, |it| (it.topic_id, it.name.clone())).into_iter();
            named.map(|it| look_up(&image, &access, it.item)).collect()
        }
    };
    if request.allow_auto_topic_creation && image.config().auto_create_topics_enable {
        create_missing(context, &mut topics).await;
    }
    if request.include_topic_authorized_operations {
        for topic in &mut topics {
            let target = Target::Topic(topic.name.as_deref().unwrap_or_default());
            let is_visible =
                topic.name.is_some() && topic.error_code != ErrorCode::TOPIC_AUTHORIZATION_FAILED;
            topic.topic_authorized_operations = access.operations_if(is_visible, target);
        }
    }
    let brokers = image
        .endpoints(context.listener_name())
        .map(|(broker, address)| MetadataResponseBroker {
            node_id: broker.id,
            host: address.host.clone(),
            port: address.port.into(),
            rack: broker.rack.clone(),
        });
    MetadataResponse {
        brokers: brokers.collect(),
        cluster_id: Some(image.cluster_id.to_string()),
        controller_id: admin::controller_id(context, &image),
        topics,
        cluster_authorized_operations: access.operations_if(
            request.include_cluster_authorized_operations,
            Target::Cluster,
        ),
        ..Default::default()
    }
}

fn look_up(image: &Image, access: &Access, wanted: MetadataRequestTopic) -> MetadataResponseTopic {
    let name = wanted.name.as_deref().unwrap_or_default();
    let permitted = access.permit_topic(Operation::Describe, image, name, wanted.topic_id);
    let found = permitted.and_then(|()| match wanted.name {
        None => (image.topic_by_id(wanted.topic_id)).ok_or(ErrorCode::UNKNOWN_TOPIC_ID),
        Some(_) => image.topic(name).ok_or_else(|| admin::absence_of(name)),
    });
    match found {
        Ok(topic) => describe(image, topic),
        Err(code) => refuse(wanted.name, wanted.topic_id, code),
    }
}

/// Those beyond the limit of one change stay unknown, which makes their client ask again.
async fn create_missing(context: &Context, topics: &mut [MetadataResponseTopic]) {
    let creatable = |topic: &MetadataResponseTopic| {
        let name = topic.name.as_deref().unwrap_or_default();
        topic.error_code == ErrorCode::UNKNOWN_TOPIC_OR_PARTITION
            && (name != SHARE_STATE_TOPIC || context.image().serves_share_groups())
    };
    let missing = topics.iter_mut().filter(|topic| creatable(topic));
    let missing: Vec<_> = missing.take(ITEMS_PER_CHANGE_MAX).collect();
    if missing.is_empty() {
        return;
    }
    let names = admin::each(missing.iter().map(|it| it.name.clone().unwrap_or_default()));
    let access = context.access();
    // Another client may have been first.
    let create = move |change: &mut Change, name: &String| {
        access.require_on_cluster_or_topic(Operation::Create, name)?;
        change
            .existing_topic(name)
            .or_else(|_| change.create_topic(NewTopic::with_defaults(name)))
    };
    let answers =
        mutations::change_each(
            context,
            names,
            Excess::Refused,
            create,
            |name, found| match found {
                Ok(topic) => describe(&context.image(), &topic),
                Err(refusal) => refuse(Some(name.clone()), Uuid::nil(), refusal.code),
            },
        );
    for (topic, answer) in missing.into_iter().zip(answers.await) {
        *topic = answer;
    }
}

fn describe(image: &Image, topic: &Topic) -> MetadataResponseTopic {
    let partition = |(state, partition_index): (&PartitionState, i32)| MetadataResponsePartition {
        partition_index,
        leader_id: state.leader,
        leader_epoch: state.leader_epoch,
        replica_nodes: state.replicas.clone(),
        isr_nodes: state.isr.clone(),
        offline_replicas: image.offline_replicas(state),
        error_code: match state.leader {
            NodeId::NONE => ErrorCode::LEADER_NOT_AVAILABLE,
            _ => ErrorCode::NONE,
        },
    };
    MetadataResponseTopic {
        name: Some(topic.name.to_string()),
        topic_id: topic.id,
        is_internal: metadata::is_internal(&topic.name),
        partitions: topic.partitions.iter().zip(0..).map(partition).collect(),
        ..Default::default()
    }
}

fn refuse(name: Option<String>, topic_id: Uuid, error_code: ErrorCode) -> MetadataResponseTopic {
    let is_internal = name.as_deref().is_some_and(metadata::is_internal);
    MetadataResponseTopic {
        error_code,
        name,
        topic_id,
        is_internal,
        ..Default::default()
    }
}
