//! Metadata (key 3). A topic that it creates is in the same answer, ready for use.

use std::ops::RangeInclusive;

use uuid::Uuid;

use super::admin::{self, CLUSTER_OPERATIONS, ITEMS_PER_CHANGE_MAX, Mention, TOPIC_OPERATIONS};
use crate::metadata::{self, Change, Image, NewTopic, OFFSETS_TOPIC, PartitionState, Topic};
use crate::protocol::ErrorCode;
use crate::protocol::messages::{
    MetadataRequest, MetadataRequestTopic, MetadataResponse, MetadataResponseBroker,
    MetadataResponsePartition, MetadataResponseTopic,
};
use crate::server::Context;

pub const VERSIONS: RangeInclusive<i16> = 0..=13;

pub async fn handle(context: &Context, request: MetadataRequest) -> MetadataResponse {
    let image = context.image();
    // Version 0 has no null, and asks for every topic with an empty list.
    let named = request
        .topics
        .filter(|topics| context.version > 0 || !topics.is_empty());
    let mut topics: Vec<_> = match named {
        None => image.topics().map(|topic| describe(topic)).collect(),
        Some(named) => {
            let key = |topic: &MetadataRequestTopic| {
                (
                    topic.topic_id,
                    topic.name.clone().filter(|_| topic.topic_id.is_nil()),
                )
            };
            let mentions = admin::distinct(named, key).into_iter();
            mentions
                .map(|mention| look_up(&image, mention.item))
                .collect()
        }
    };
    if request.allow_auto_topic_creation && context.config().auto_create_topics_enable {
        create_missing(context, &mut topics).await;
    }
    if request.include_topic_authorized_operations {
        topics
            .iter_mut()
            .for_each(|topic| topic.topic_authorized_operations = TOPIC_OPERATIONS);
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
        controller_id: context.config().node_id,
        topics,
        cluster_authorized_operations: admin::operations_if(
            request.include_cluster_authorized_operations,
            CLUSTER_OPERATIONS,
        ),
        ..Default::default()
    }
}

fn look_up(image: &Image, wanted: MetadataRequestTopic) -> MetadataResponseTopic {
    let (found, name, error_code) = match wanted.name.filter(|_| wanted.topic_id.is_nil()) {
        None => (
            image.topic_by_id(wanted.topic_id),
            None,
            ErrorCode::UNKNOWN_TOPIC_ID,
        ),
        Some(name) => {
            let error_code = admin::absence_of(&name);
            (image.topic(&name), Some(name), error_code)
        }
    };
    found.map_or_else(
        || refuse(name, wanted.topic_id, error_code),
        |topic| describe(topic),
    )
}

/// Those beyond the limit of one change stay unknown, which makes their client ask again.
async fn create_missing(context: &Context, topics: &mut [MetadataResponseTopic]) {
    let creatable = |topic: &MetadataResponseTopic| {
        let name = topic.name.as_deref().unwrap_or_default();
        topic.error_code == ErrorCode::UNKNOWN_TOPIC_OR_PARTITION
            && (name == OFFSETS_TOPIC || !metadata::is_internal(name))
    };
    let missing: Vec<_> = topics
        .iter_mut()
        .filter(|topic| creatable(topic))
        .take(ITEMS_PER_CHANGE_MAX)
        .collect();
    if missing.is_empty() {
        return;
    }
    let names = missing
        .iter()
        .map(|topic| topic.name.clone().unwrap_or_default());
    let names = names
        .map(|item| Mention {
            item,
            is_repeated: false,
        })
        .collect();
    // Another client may have been first.
    let create = |change: &mut Change, name: &String| {
        change
            .existing_topic(name)
            .or_else(|_| change.create_topic(NewTopic::with_defaults(name)))
    };
    let answers = admin::change_each(
        context,
        names,
        false,
        create,
        |name, outcome| match outcome {
            Ok(topic) => describe(&topic),
            Err(refusal) => refuse(Some(name.clone()), Uuid::nil(), refusal.code),
        },
    );
    for (topic, answer) in missing.into_iter().zip(answers.await) {
        *topic = answer;
    }
}

fn describe(topic: &Topic) -> MetadataResponseTopic {
    let partition = |(state, partition_index): (&PartitionState, i32)| MetadataResponsePartition {
        partition_index,
        leader_id: state.leader,
        leader_epoch: state.leader_epoch,
        replica_nodes: state.replicas.clone(),
        isr_nodes: state.isr.clone(),
        ..Default::default()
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
