//! Requests about a cluster's nodes, its quorum and the moves of replicas between them.

use std::collections::BTreeMap;

use super::admin::only;
use super::{Cluster, Result, TopicPartition, check_code, check_reason};
use crate::ids::NodeId;
use crate::protocol::ErrorCode;
use crate::protocol::messages::*;

impl Cluster {
    /// Fenced nodes too.
    pub fn describe_cluster(&mut self) -> Result<DescribeClusterResponse> {
        let request = DescribeClusterRequest {
            include_fenced_brokers: true,
            ..Default::default()
        };
        let response = self.retry(|cluster| cluster.call_any(&request))?;
        check_code!(response, "cannot describe the cluster")?;
        Ok(response)
    }

    pub fn describe_quorum(&mut self) -> Result<QuorumPartition> {
        let request = DescribeQuorumRequest {
            topics: vec![DescribeQuorumTopic {
                topic_name: "__cluster_metadata".into(),
                partitions: vec![DescribeQuorumPartition::default()],
            }],
        };
        let response = self.retry(|cluster| cluster.call_any(&request))?;
        check_reason!(response needs Describe, "cannot describe the quorum")?;
        let quorum = only(only(response.topics)?.partitions)?;
        check_code!(quorum needs Describe, "cannot describe the quorum")?;
        Ok(quorum)
    }

    pub fn set_voter(&mut self, voter_id: NodeId, is_voter: bool) -> Result<()> {
        self.retry(|cluster| {
            if is_voter {
                let response = cluster.call_any(&AddRaftVoterRequest {
                    voter_id,
                    timeout_ms: cluster.options().broker_timeout_ms(),
                    ..Default::default()
                })?;
                check_reason!(response needs Alter, "cannot change the vote of node '{voter_id}'")
            } else {
                let response = cluster.call_any(&RemoveRaftVoterRequest {
                    voter_id,
                    ..Default::default()
                })?;
                check_reason!(response needs Alter, "cannot change the vote of node '{voter_id}'")
            }
        })
    }

    pub fn unregister(&mut self, broker_id: NodeId) -> Result<()> {
        let request = UnregisterBrokerRequest { broker_id };
        let response = self.retry(|cluster| cluster.call_any(&request))?;
        check_reason!(response needs Alter, "cannot remove node '{broker_id}'")
    }

    /// Begins the moves. A topic that has been deleted meanwhile needs none.
    pub fn reassign(&mut self, moves: &[(TopicPartition, Vec<NodeId>)]) -> Result<()> {
        let topics = moves.iter().map(|(partition, replicas)| ReassignableTopic {
            name: partition.topic.to_string(),
            partitions: vec![ReassignablePartition {
                partition_index: partition.partition,
                replicas: Some(replicas.clone()),
            }],
        });
        let request = AlterPartitionReassignmentsRequest {
            topics: topics.collect(),
            ..Default::default()
        };
        let responses = self.retry(|cluster| {
            let response = cluster.call_any(&request)?;
            check_code!(response needs Alter, "cannot move replicas")?;
            Ok(response.responses)
        })?;
        for topic in responses {
            let result = only(topic.partitions)?;
            if result.error_code != ErrorCode::UNKNOWN_TOPIC_OR_PARTITION {
                let name = format!("{}-{}", topic.name, result.partition_index);
                check_reason!(result, "cannot move '{name}'")?;
            }
        }
        Ok(())
    }

    /// The partitions that are being moved, each with the replicas that it is gaining.
    pub fn reassignments(&mut self) -> Result<BTreeMap<TopicPartition, Vec<NodeId>>> {
        let request = ListPartitionReassignmentsRequest::default();
        let response = self.retry(|cluster| cluster.call_any(&request))?;
        check_code!(response needs Describe, "cannot list the moves under way")?;
        let mut moves = BTreeMap::new();
        for topic in response.topics {
            for moving in topic.partitions {
                let partition = TopicPartition::new(&topic.name, moving.partition_index);
                moves.insert(partition, moving.adding_replicas);
            }
        }
        Ok(moves)
    }

    /// Wherever the preferred replica is in sync.
    pub fn elect_preferred_leaders(&mut self) -> Result<()> {
        self.retry(|cluster| {
            let response = cluster.call_any(&ElectLeadersRequest::default())?;
            check_code!(response, "cannot elect the preferred leaders")
        })
    }
}
