//! ListPartitionReassignments (key 46), which `kafka-topics --describe` sends too.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::admin;
use crate::metadata::{PartitionState, Refusal, Topic};
use crate::protocol::messages::{
    ListPartitionReassignmentsRequest, ListPartitionReassignmentsResponse,
    OngoingPartitionReassignment, OngoingTopicReassignment,
};
use crate::server::Context;
use crate::server::access::Operation;

pub async fn handle(
    context: &Context,
    request: ListPartitionReassignmentsRequest,
) -> Result<ListPartitionReassignmentsResponse, Refusal> {
    admin::require(context, Operation::Describe)?;
    let wanted = request.topics.map(|topics| {
        let mut wanted = BTreeMap::<String, BTreeSet<i32>>::new();
        for topic in topics {
            let indexes = wanted.entry(topic.name).or_default();
            indexes.extend(topic.partition_indexes);
        }
        wanted
    });
    let ongoing = |topic: &Arc<Topic>| {
        let indexes = match &wanted {
            Some(wanted) => Some(wanted.get(&*topic.name)?),
            None => None,
        };
        let states = topic.partitions.iter().zip(0..).filter(|(state, index)| {
            state.is_moving() && indexes.is_none_or(|indexes| indexes.contains(index))
        });
        let partitions = Vec::from_iter(states.map(describe));
        (!partitions.is_empty()).then(|| OngoingTopicReassignment {
            name: topic.name.to_string(),
            partitions,
        })
    };
    let image = context.image();
    let topics: Vec<_> = match &wanted {
        Some(wanted) => wanted.keys().filter_map(|name| image.topic(name)).collect(),
        None => image.topics().collect(),
    };
    Ok(ListPartitionReassignmentsResponse {
        topics: topics.into_iter().filter_map(ongoing).collect(),
        ..Default::default()
    })
}

fn describe((state, partition_index): (&PartitionState, i32)) -> OngoingPartitionReassignment {
    OngoingPartitionReassignment {
        partition_index,
        replicas: state.replicas.clone(),
        adding_replicas: state.adding.clone(),
        removing_replicas: state.removing.clone(),
    }
}
