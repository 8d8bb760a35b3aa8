//! AlterPartitionReassignments (key 45). The answer comes once the moves have begun.

use std::ops::RangeInclusive;

use super::admin;
use crate::metadata::{Change, Image, Move};
use crate::protocol::messages::{
    AlterPartitionReassignmentsRequest, AlterPartitionReassignmentsResponse, ReassignablePartition,
    ReassignablePartitionResponse, ReassignableTopic, ReassignableTopicResponse,
};
use crate::server::Context;

pub const VERSIONS: RangeInclusive<i16> = 0..=1;

pub async fn handle(
    context: &Context,
    request: AlterPartitionReassignmentsRequest,
) -> AlterPartitionReassignmentsResponse {
    let mut response = AlterPartitionReassignmentsResponse {
        allow_replication_factor_change: request.allow_replication_factor_change,
        ..Default::default()
    };
    let count = request
        .topics
        .iter()
        .map(|topic| topic.partitions.len())
        .sum();
    let decide = move |image: &Image| Change::on(image, |change| reassign(change, &request));
    match admin::change_partitions(context, count, decide).await {
        Ok(responses) => response.responses = responses,
        Err(refusal) => {
            (response.error_code, response.error_message) = admin::code_and_message(Err(refusal))
        }
    }
    response
}

fn reassign(
    change: &mut Change,
    request: &AlterPartitionReassignmentsRequest,
) -> Vec<ReassignableTopicResponse> {
    let moves = request.topics.iter().flat_map(|topic| {
        topic.partitions.iter().map(|partition| Move {
            topic: &topic.name,
            index: partition.partition_index,
            replicas: partition.replicas.as_deref(),
        })
    });
    let outcomes = change.reassign(moves, request.allow_replication_factor_change);
    let mut outcomes = outcomes.into_iter().map(admin::code_and_message);
    let answer = |(partition, (error_code, error_message)): (&ReassignablePartition, _)| {
        ReassignablePartitionResponse {
            partition_index: partition.partition_index,
            error_code,
            error_message,
        }
    };
    let answer_topic = |topic: &ReassignableTopic| ReassignableTopicResponse {
        name: topic.name.clone(),
        partitions: topic
            .partitions
            .iter()
            .zip(&mut outcomes)
            .map(answer)
            .collect(),
    };
    request.topics.iter().map(answer_topic).collect()
}
