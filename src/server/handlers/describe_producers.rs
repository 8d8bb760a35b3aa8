//! DescribeProducers (key 61): what partitions remember of their producers.

use std::rc::Rc;

use crate::host::hash::{HashMap, HashSet};
use crate::metadata::check_topic_name;
use crate::partition::Partition;
use crate::protocol::ErrorCode;
use crate::protocol::messages::{
    DescribeProducersPartition, DescribeProducersRequest, DescribeProducersResponse,
    DescribeProducersTopic, ProducerState,
};
use crate::server::Context;
use crate::server::access::Operation;

pub async fn handle(
    context: &Context,
    request: DescribeProducersRequest,
) -> DescribeProducersResponse {
    // Four bytes of request can ask for many producers, so each partition is answered once.
    let mut named = HashMap::<_, HashSet<_>>::default();
    let topics = request.topics.into_iter().map(|mut topic| {
        let named = named.entry(topic.name.clone()).or_default();
        topic.partitions.retain(|&index| named.insert(index));
        let partitions = topic.partitions.into_iter().map(|index| (index, ()));
        (topic.name, partitions)
    });
    let check = |name: &str, _, _: &_| check_topic_name(name).map_err(|refusal| refusal.code);
    let topics = context.on_partitions(Some(Operation::Read), topics, check, describe);
    let answer = |(partition_index, result): (_, Result<_, _>)| DescribeProducersPartition {
        partition_index,
        error_code: result.as_ref().err().copied().unwrap_or_default(),
        error_message: None,
        active_producers: result.unwrap_or_default(),
    };
    let topics = (topics.await.into_iter()).map(|(name, partitions)| DescribeProducersTopic {
        name,
        partitions: partitions.into_iter().map(answer).collect(),
    });
    DescribeProducersResponse {
        topics: topics.collect(),
        ..Default::default()
    }
}

async fn describe(partition: Rc<Partition>, (): ()) -> Result<Vec<ProducerState>, ErrorCode> {
    partition.log.check_readable()?;
    let states = partition.producers().into_iter().map(|view| ProducerState {
        producer_id: view.id,
        producer_epoch: view.epoch.0.into(),
        last_sequence: view.last_sequence,
        last_timestamp: view.last_timestamp,
        coordinator_epoch: view.coordinator_epoch,
        current_txn_start_offset: view.transaction_start,
    });
    Ok(states.collect())
}
