//! An operator's requests about transactions. Each is retried as [`Cluster::retry`] says.

use std::collections::BTreeMap;

use super::admin::only;
use super::partitions::by_topic;
use super::{Cluster, Result, TopicPartition, check_code};
use crate::ids::{LeaderEpoch, ProducerEpoch};
use crate::protocol::ErrorCode;
use crate::protocol::messages::*;

impl Cluster {
    /// Those of all brokers that the user may describe, sorted by id.
    pub fn list_transactions(
        &mut self,
        request: &ListTransactionsRequest,
    ) -> Result<Vec<ListedTransaction>> {
        let mut listed = Vec::new();
        for broker in self.brokers()? {
            listed.extend(self.retry(|cluster| {
                let response = cluster.call(broker, request)?;
                check_code!(response, "cannot list the transactions of broker {broker}")?;
                Ok(response.transaction_states)
            })?);
        }
        listed.sort_by(|left, right| left.transactional_id.cmp(&right.transactional_id));
        Ok(listed)
    }

    /// `None` if there is no such id.
    pub fn describe_transaction(&mut self, id: &str) -> Result<Option<DescribedTransaction>> {
        let request = DescribeTransactionsRequest {
            transactional_ids: vec![id.into()],
        };
        self.retry(|cluster| {
            let coordinator = cluster.transaction_coordinator(id)?;
            let found = only(cluster.call(coordinator, &request)?.transaction_states)?;
            if found.error_code == ErrorCode::TRANSACTIONAL_ID_NOT_FOUND {
                return Ok(None);
            }
            check_code!(found needs Describe, "cannot describe transactional id '{id}'")?;
            Ok(Some(found))
        })
    }

    /// The producers that each partition's leader remembers.
    pub fn describe_producers(
        &mut self,
        partitions: &[TopicPartition],
    ) -> Result<BTreeMap<TopicPartition, Vec<ProducerState>>> {
        self.retry(|cluster| {
            let mut producers = BTreeMap::new();
            let parts = partitions.iter().map(|it| (it, it.partition));
            for (leader, parts) in cluster.by_leader(parts)? {
                let topics = by_topic(parts, |name, partitions| TransactionTopic {
                    name,
                    partitions,
                });
                let request = DescribeProducersRequest { topics };
                for topic in cluster.call(leader, &request)?.topics {
                    for found in topic.partitions {
                        let partition = TopicPartition::new(&topic.name, found.partition_index);
                        check_code!(found needs Read, "cannot list the producers of {partition}")?;
                        producers.insert(partition, found.active_producers);
                    }
                }
            }
            Ok(producers)
        })
    }

    /// Ends a producer's transaction in one partition, behind its coordinator's back.
    pub fn write_abort_marker(
        &mut self,
        partition: &TopicPartition,
        producer: &ProducerState,
    ) -> Result<()> {
        let request = WriteTxnMarkersRequest {
            markers: vec![WritableTxnMarker {
                producer_id: producer.producer_id,
                producer_epoch: ProducerEpoch(producer.producer_epoch as i16),
                transaction_result: false,
                // It has none until its first marker.
                coordinator_epoch: producer.coordinator_epoch.max(LeaderEpoch::ZERO),
                topics: vec![WritableTxnMarkerTopic {
                    name: partition.topic.clone(),
                    partition_indexes: vec![partition.partition],
                    ..Default::default()
                }],
                ..Default::default()
            }],
        };
        self.retry(|cluster| {
            let leader = cluster.leader(partition)?;
            let marker = only(cluster.call(leader, &request)?.markers)?;
            let result = only(only(marker.topics)?.partitions)?;
            check_code!(result needs Alter, "cannot abort the transaction in {partition}")
        })
    }
}
