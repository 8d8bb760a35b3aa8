//! AlterPartitionReassignments (key 45). The answer comes once the moves have begun.

use super::admin;
use crate::metadata::{Change, Move};
use crate::protocol::messages::{
    AlterPartitionReassignmentsRequest, AlterPartitionReassignmentsResponse, ReassignablePartition,
    ReassignablePartitionResponse, ReassignableTopicResponse,
};
use crate::server::Context;

pub async fn handle(
    context: &Context,
    request: AlterPartitionReassignmentsRequest,
) -> AlterPartitionReassignmentsResponse {
    let mut response = AlterPartitionReassignmentsResponse {
        allow_replication_factor_change: request.allow_replication_factor_change,
        ..Default::default()
    };
    let count = request.topics.iter().map(|it| it.partitions.len()).sum();
    match admin::change_partitions(context, count, move |change| reassign(change, &request)).await {
        Ok(responses) => response.responses = responses,
        Err(refusal) => (response.error_code, response.error_message) = refusal.into_parts(),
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
    let topics = request.topics.iter().map(|topic| {
        let partitions = topic.partitions.iter().zip(&mut outcomes).map(answer);
        ReassignableTopicResponse {
            name: topic.name.clone(),
            partitions: partitions.collect(),
        }
    });
    topics.collect()
}
