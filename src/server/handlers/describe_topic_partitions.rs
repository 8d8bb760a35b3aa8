//! DescribeTopicPartitions (key 75): topics in name order, a page of partitions at a time.

use std::ops::Range;

use super::admin;
use crate::metadata::{self, Image, Topic};
use crate::protocol::ErrorCode;
use crate::protocol::messages::{
    Cursor, DescribeTopicPartitionsRequest, DescribeTopicPartitionsResponse,
    DescribeTopicPartitionsResponsePartition, DescribeTopicPartitionsResponseTopic,
};
use crate::server::Context;
use crate::server::access::{Access, Operation, Target};

pub async fn handle(
    context: &Context,
    request: DescribeTopicPartitionsRequest,
) -> DescribeTopicPartitionsResponse {
    let (image, access) = (context.image(), context.access());
    let wants_all = request.topics.is_empty();
    let mut names: Vec<&str> = if wants_all {
        image.topics().map(|topic| &*topic.name).collect()
    } else {
        request.topics.iter().map(|topic| &*topic.name).collect()
    };
    names.retain(|name| !wants_all || access.may(Operation::Describe, Target::Topic(name)));
    names.sort_unstable();
    names.dedup();

    let mut response = DescribeTopicPartitionsResponse::default();
    let is_stray = |cursor: &Cursor| {
        cursor.partition_index < 0 || !wants_all && !names.contains(&&*cursor.topic_name)
    };
    if request.cursor.as_ref().is_some_and(is_stray) {
        response.topics = (names.iter().filter(|_| !wants_all))
            .map(|name| refuse(name, ErrorCode::INVALID_REQUEST))
            .collect();
        return response;
    }
    let cursor = request.cursor.unwrap_or_default();
    let limit = request.response_partition_limit.max(1) as usize;
    let mut room = limit.min(context.config().max_request_partition_size_limit);
    names.retain(|name| **name >= *cursor.topic_name);
    for name in names {
        if let Err(code) = access.permit(Operation::Describe, Target::Topic(name)) {
            response.topics.push(refuse(name, code));
            continue;
        }
        if room == 0 {
            response.next_cursor.get_or_insert_with(|| Cursor {
                topic_name: name.into(),
                partition_index: 0,
            });
            continue;
        }
        let Some(topic) = image.topic(name) else {
            response.topics.push(DescribeTopicPartitionsResponseTopic {
                topic_authorized_operations: access.operations_if(true, Target::Topic(name)),
                ..refuse(name, admin::absence_of(name))
            });
            continue;
        };
        let count = topic.partitions.len();
        let start = match name == cursor.topic_name {
            true => count.min(cursor.partition_index as usize),
            false => 0,
        };
        let end = count.min(start + room);
        let described = describe(&image, topic, start..end, &access);
        response.topics.push(described);
        room -= end - start;
        if end < count {
            response.next_cursor = Some(Cursor {
                topic_name: name.into(),
                partition_index: end as i32,
            });
        }
    }
    response
}

fn describe(
    image: &Image,
    topic: &Topic,
    indexes: Range<usize>,
    access: &Access,
) -> DescribeTopicPartitionsResponseTopic {
    let partitions = indexes.map(|index| {
        let state = &topic.partitions[index];
        DescribeTopicPartitionsResponsePartition {
            partition_index: index as i32,
            leader_id: state.leader,
            leader_epoch: state.leader_epoch,
            replica_nodes: state.replicas.clone(),
            isr_nodes: state.isr.clone(),
            eligible_leader_replicas: Some(state.elr.clone()),
            last_known_elr: Some(state.last_known_elr.clone()),
            offline_replicas: image.offline_replicas(state),
            ..Default::default()
        }
    });
    DescribeTopicPartitionsResponseTopic {
        error_code: ErrorCode::NONE,
        name: Some(topic.name.to_string()),
        topic_id: topic.id,
        is_internal: metadata::is_internal(&topic.name),
        partitions: partitions.collect(),
        topic_authorized_operations: access.operations_if(true, Target::Topic(&topic.name)),
    }
}

fn refuse(name: &str, error_code: ErrorCode) -> DescribeTopicPartitionsResponseTopic {
    DescribeTopicPartitionsResponseTopic {
        error_code,
        name: Some(name.into()),
        ..Default::default()
    }
}
