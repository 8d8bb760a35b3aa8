//! Requests about who leads partitions, and who may.

use std::collections::BTreeMap;

use super::admin::only;
use super::partitions::by_topic;
use super::{Cluster, Error, Result, TopicPartition, check_code, check_reason};
use crate::protocol::ErrorCode;
use crate::protocol::messages::*;

const UNCLEAN: i8 = 1;

/// Unlike Metadata's, it has the replicas that are eligible to lead.
pub type PartitionDescription = DescribeTopicPartitionsResponsePartition;

impl Cluster {
    /// Those of one topic, or of all, in order.
    pub fn describe_partitions(
        &mut self,
        topic: Option<&str>,
    ) -> Result<BTreeMap<TopicPartition, PartitionDescription>> {
        let mut request = DescribeTopicPartitionsRequest {
            topics: Vec::from_iter(topic.map(|name| TopicRequest { name: name.into() })),
            ..Default::default()
        };
        let mut partitions = BTreeMap::new();
        loop {
            let page = self.retry(|cluster| cluster.call_any(&request))?;
            for topic in page.topics {
                let name = topic.name.unwrap_or_default();
                check_code!(topic needs Describe, "cannot describe topic '{name}'")?;
                for state in topic.partitions {
                    partitions.insert(TopicPartition::new(&name, state.partition_index), state);
                }
            }
            request.cursor = page.next_cursor;
            if request.cursor.is_none() {
                return Ok(partitions);
            }
        }
    }

    /// Gives each partition to its first replica. Returns why that failed, where it did.
    pub fn elect_preferred(
        &mut self,
        partitions: &[TopicPartition],
    ) -> Result<BTreeMap<TopicPartition, Error>> {
        let parts = partitions.iter().map(|it| (it, it.partition));
        let topics = by_topic(parts, |topic, partitions| ElectLeadersTopic {
            topic,
            partitions,
        });
        let request = ElectLeadersRequest {
            topic_partitions: Some(topics),
            timeout_ms: self.options().broker_timeout_ms(),
            ..Default::default()
        };
        let topics = self.retry(|cluster| {
            let response = cluster.call_any(&request)?;
            check_code!(response needs Alter, "cannot elect leaders")?;
            Ok(response.replica_election_results)
        })?;
        let mut failures = BTreeMap::new();
        for topic in topics {
            for result in topic.partition_result {
                if result.error_code != ErrorCode::ELECTION_NOT_NEEDED
                    && let Err(error) = check_reason!(result needs Alter, "the election failed")
                {
                    let partition = TopicPartition::new(&topic.topic, result.partition_id);
                    failures.insert(partition, error);
                }
            }
        }
        Ok(failures)
    }

    /// Makes a running replica the leader, whatever it lacks.
    pub fn elect_uncleanly(&mut self, partition: &TopicPartition) -> Result<()> {
        let request = ElectLeadersRequest {
            election_type: UNCLEAN,
            topic_partitions: Some(vec![ElectLeadersTopic {
                topic: partition.topic.clone(),
                partitions: vec![partition.partition],
            }]),
            timeout_ms: self.options().broker_timeout_ms(),
        };
        let results = self.retry(|cluster| {
            let response = cluster.call_any(&request)?;
            check_code!(response needs Alter, "cannot elect a leader of '{partition}'")?;
            Ok(response.replica_election_results)
        })?;
        let result = only(only(results)?.partition_result)?;
        check_reason!(result needs Alter, "cannot elect a leader of '{partition}'")
    }
}
