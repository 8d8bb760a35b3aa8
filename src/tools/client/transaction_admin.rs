//! An operator's requests about transactions. Each is retried as [`Cluster::retry`] says.

use std::collections::BTreeMap;

use super::admin::only;
use super::partitions::by_topic;
use super::{Cluster, Error, Result, TopicPartition, check, check_code};
use crate::ids::{LeaderEpoch, ProducerEpoch};
use crate::protocol::ErrorCode;
use crate::protocol::messages::*;
use crate::security::acl::{ANY, PatternType, ResourceType};

pub type ProducersByPartition = BTreeMap<TopicPartition, Result<Vec<ProducerState>>>;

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

    /// Fails unless the user may describe every transactional id that there could be.
    ///
    /// No request tells that. But the same ACLs apply to any id as to one of those asked about here.
    pub fn check_sees_every_transaction(&mut self) -> Result<()> {
        let filter = DeleteAclsFilter {
            resource_type_filter: ResourceType::TransactionalId as i8,
            resource_name_filter: None,
            pattern_type_filter: ANY,
            principal_filter: None,
            host_filter: None,
            operation: ANY,
            permission_type: ANY,
        };
        let patterns = match self.describe_acls(filter) {
            Err(error) if error.code() == Some(ErrorCode::SECURITY_DISABLED) => return Ok(()),
            patterns => patterns?,
        };
        let unguarded = uuid::Uuid::new_v4().to_string();
        let sample =
            |pattern: DescribeAclsResource| match PatternType::from_code(pattern.pattern_type) {
                Some(PatternType::Prefixed) => pattern.resource_name + &unguarded,
                _ => pattern.resource_name,
            };
        let mut transactional_ids = Vec::from_iter(patterns.into_iter().map(sample));
        transactional_ids.push(unguarded);
        let request = DescribeTransactionsRequest { transactional_ids };
        // A broker checks the right first, even for an id that it does not coordinate.
        let answers = self.retry(|cluster| cluster.call_any(&request))?;
        let codes = answers
            .transaction_states
            .into_iter()
            .map(|it| it.error_code);
        codes
            .filter(|code| *code == ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED)
            .try_for_each(|code| {
                check(code, || {
                    "this needs Describe on every transactional id".into()
                })
            })
    }

    /// One attempt to list the producers that each partition's leader remembers. A partition that
    /// fails spares the others.
    pub fn describe_producers(&mut self, partitions: &[TopicPartition]) -> ProducersByPartition {
        let (mut producers, mut leaders) = (BTreeMap::new(), BTreeMap::<_, Vec<_>>::new());
        for partition in partitions {
            let leader = self.leader(partition);
            let asked = leader.map(|id| leaders.entry(id).or_default().push(partition));
            producers.insert(partition.clone(), asked.and(Err(Error::Incomplete)));
        }
        for (leader, led) in leaders {
            let parts = led.iter().map(|it| (*it, it.partition));
            let topics = by_topic(parts, |name, partitions| TransactionTopic {
                name,
                partitions,
            });
            let answer = self.call(leader, &DescribeProducersRequest { topics });
            let answer = answer.map_err(|error| {
                for partition in led {
                    let code = ErrorCode::BROKER_NOT_AVAILABLE;
                    let message = format!("cannot list the producers of {partition}: {error}");
                    producers.insert(partition.clone(), Err(Error::Refused { code, message }));
                }
            });
            for topic in answer.into_iter().flat_map(|it| it.topics) {
                for found in topic.partitions {
                    let partition = TopicPartition::new(&topic.name, found.partition_index);
                    let checked =
                        check_code!(found needs Read, "cannot list the producers of {partition}");
                    producers.insert(partition, checked.map(|()| found.active_producers));
                }
            }
        }
        producers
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
