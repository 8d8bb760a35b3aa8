//! Requests about a cluster's nodes, its quorum and the moves of replicas between them.

use std::collections::{BTreeMap, BTreeSet};

use super::admin::only;
use super::{Cluster, Result, TopicPartition, check_code, check_reason};
use crate::config::Address;
use crate::ids::NodeId;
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

    fn ask_about_quorum(&mut self) -> Result<DescribeQuorumResponse> {
        let request = DescribeQuorumRequest {
            topics: vec![DescribeQuorumTopic {
                topic_name: "__cluster_metadata".into(),
                partitions: vec![DescribeQuorumPartition::default()],
            }],
        };
        let response = self.retry(|cluster| cluster.call_any(&request))?;
        check_reason!(response needs Describe, "cannot describe the quorum")?;
        Ok(response)
    }

    /// Each voter as `--voters` names it.
    pub fn voter_addresses(&mut self) -> Result<Vec<String>> {
        let named = |node: QuorumNode| {
            let QuorumListener { host, port, .. } = node.listeners.into_iter().next()?;
            Some(format!("{}@{}", node.node_id, Address { host, port }))
        };
        Ok(self
            .ask_about_quorum()?
            .nodes
            .into_iter()
            .filter_map(named)
            .collect())
    }

    pub fn describe_quorum(&mut self) -> Result<QuorumPartition> {
        let quorum = only(only(self.ask_about_quorum()?.topics)?.partitions)?;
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

    /// Wherever the preferred replica is in sync, in these topics or else in all.
    pub fn elect_preferred_leaders(&mut self, topics: &BTreeSet<String>) -> Result<()> {
        let mut request = ElectLeadersRequest::default();
        for name in topics {
            let topic = self.existing_topic(name)?;
            (request.topic_partitions.get_or_insert_default()).push(ElectLeadersTopic {
                topic: name.clone(),
                partitions: topic.partitions().map(|it| it.partition).collect(),
            });
        }
        self.retry(|cluster| {
            let response = cluster.call_any(&request)?;
            check_code!(response, "cannot elect the preferred leaders")
        })
    }
}
