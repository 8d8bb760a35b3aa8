//! ElectLeaders (key 43).

use std::sync::Arc;

use super::admin;
use crate::metadata::{Change, Election, Refusal, Topic};
use crate::protocol::ErrorCode;
use crate::protocol::messages::{
    ElectLeadersRequest, ElectLeadersResponse, ElectLeadersTopic, PartitionElectionResult,
    ReplicaElectionResult,
};
use crate::server::Context;

pub async fn handle(context: &Context, request: ElectLeadersRequest) -> ElectLeadersResponse {
    let named = Arc::new(request.topic_partitions);
    let mut response = ElectLeadersResponse::default();
    let elected = elect(context, request.election_type, named.clone()).await;
    response.replica_election_results = elected.unwrap_or_else(|refusal| {
        response.error_code = refusal.code;
        // Version 0 has no code for the whole request, and no version has a message for it.
        let topics = named.as_deref().unwrap_or_default();
        answer(topics, std::iter::repeat(refusal.into_parts()))
    });
    response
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
            let reason = "Unknown election type.";
            return Err(Refusal::new(ErrorCode::INVALID_REQUEST, reason));
        }
    };
    let count = named.iter().flatten().map(|it| it.partitions.len()).sum();
    let decide = move |change: &mut Change| {
        if let Some(topics) = &*named {
            return elect_each(change, election, topics);
        }
        let all = Vec::from_iter(change.image().topics().map(every_partition));
        let mut results = elect_each(change, election, &all);
        for result in &mut results {
            (result.partition_result).retain(|it| it.error_code != ErrorCode::ELECTION_NOT_NEEDED);
        }
        results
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
    let results = topics.iter().map(|topic| {
        let partitions = topic.partitions.iter().copied().zip(&mut outcomes);
        ReplicaElectionResult {
            topic: topic.topic.clone(),
            partition_result: partitions.map(result).collect(),
        }
    });
    results.collect()
}
