//! ElectLeaders (key 43).

use std::ops::RangeInclusive;
use std::sync::Arc;

use super::admin;
use crate::metadata::{Change, Election, Image, Refusal, Topic};
use crate::protocol::ErrorCode;
use crate::protocol::messages::{
    ElectLeadersRequest, ElectLeadersResponse, ElectLeadersTopic, PartitionElectionResult,
    ReplicaElectionResult,
};
use crate::server::Context;

pub const VERSIONS: RangeInclusive<i16> = 0..=2;

pub async fn handle(context: &Context, request: ElectLeadersRequest) -> ElectLeadersResponse {
    let named = Arc::new(request.topic_partitions);
    match elect(context, request.election_type, named.clone()).await {
        Ok(replica_election_results) => ElectLeadersResponse {
            replica_election_results,
            ..Default::default()
        },
        // Version 0 has no code for the whole request.
        Err(refusal) => ElectLeadersResponse {
            error_code: refusal.code,
            replica_election_results: answer(
                named.as_deref().unwrap_or_default(),
                std::iter::repeat((refusal.code, None)),
            ),
            ..Default::default()
        },
    }
}

async fn elect(
    context: &Context,
    election_type: i8,
    named: Arc<Option<Vec<ElectLeadersTopic>>>,
) -> Result<Vec<ReplicaElectionResult>, Refusal> {
    let election = match election_type {
        0 => Election::Preferred,
        1 => Election::Unclean,
        _ => {
            return Err(Refusal::new(
                ErrorCode::INVALID_REQUEST,
                "Unknown election type.",
            ));
        }
    };
    let count = named
        .iter()
        .flatten()
        .map(|topic| topic.partitions.len())
        .sum();
    let decide = move |image: &Image| {
        Change::on(image, |change| match &*named {
            Some(topics) => elect_each(change, election, topics),
            None => {
                let all = Vec::from_iter(image.topics().map(every_partition));
                let mut results = elect_each(change, election, &all);
                for result in &mut results {
                    let partitions = &mut result.partition_result;
                    partitions
                        .retain(|partition| partition.error_code != ErrorCode::ELECTION_NOT_NEEDED);
                }
                results
            }
        })
    };
    admin::change_partitions(context, count, decide).await
}

fn every_partition(topic: &Arc<Topic>) -> ElectLeadersTopic {
    ElectLeadersTopic {
        topic: topic.name.to_string(),
        partitions: (0..topic.partitions.len() as i32).collect(),
    }
}

fn elect_each(
    change: &mut Change,
    election: Election,
    topics: &[ElectLeadersTopic],
) -> Vec<ReplicaElectionResult> {
    let partitions = topics
        .iter()
        .flat_map(|topic| topic.partitions.iter().map(|index| (&*topic.topic, *index)));
    let outcomes = change.elect_leaders(election, partitions);
    answer(topics, outcomes.into_iter().map(admin::code_and_message))
}

fn answer(
    topics: &[ElectLeadersTopic],
    mut outcomes: impl Iterator<Item = (ErrorCode, Option<String>)>,
) -> Vec<ReplicaElectionResult> {
    let result = |(partition_id, (error_code, error_message))| PartitionElectionResult {
        partition_id,
        error_code,
        error_message,
    };
    let answer_topic = |topic: &ElectLeadersTopic| ReplicaElectionResult {
        topic: topic.topic.clone(),
        partition_result: topic
            .partitions
            .iter()
            .copied()
            .zip(&mut outcomes)
            .map(result)
            .collect(),
    };
    topics.iter().map(answer_topic).collect()
}
