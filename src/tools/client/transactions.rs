//! A transactional producer's requests to its coordinator. Each is retried as [`Cluster::retry`] says.

use std::time::Duration;

use super::options::milliseconds;
use super::{Cluster, Result, check_code};
use crate::ids::{ProducerEpoch, ProducerId};
use crate::protocol::messages::*;
use crate::protocol::{ErrorCode, Request};

pub struct Transactions {
    id: String,
    pub identity: (ProducerId, ProducerEpoch),
}

impl Transactions {
    /// Fences whoever held the transactional id before.
    pub fn begin(cluster: &mut Cluster, id: &str, timeout: Duration) -> Result<Self> {
        let request = InitProducerIdRequest {
            transactional_id: Some(id.into()),
            transaction_timeout_ms: milliseconds(timeout),
            ..Default::default()
        };
        cluster.retry(|cluster| {
            let response = call(cluster, id, &request)?;
            check_code!(response, "cannot get a producer id for '{id}'")?;
            Ok(Self {
                id: id.into(),
                identity: (response.producer_id, response.producer_epoch),
            })
        })
    }

    /// Opens a transaction, if none is open.
    pub fn add(&self, cluster: &mut Cluster, topic: &str, partitions: Vec<i32>) -> Result<()> {
        let request = AddPartitionsToTxnRequest {
            v3_and_below_transactional_id: self.id.clone(),
            v3_and_below_producer_id: self.identity.0,
            v3_and_below_producer_epoch: self.identity.1,
            v3_and_below_topics: vec![TransactionTopic {
                name: topic.into(),
                partitions,
            }],
            ..Default::default()
        };
        cluster.retry(|cluster| {
            let topics = call(cluster, &self.id, &request)?.results_by_topic_v3_and_below;
            let results = topics.iter().flat_map(|topic| &topic.partitions);
            // One partition's error is the cause of the others'.
            let failure = results
                .filter(|result| result.error_code.is_error())
                .min_by_key(|result| result.error_code == ErrorCode::OPERATION_NOT_ATTEMPTED);
            failure.map_or(Ok(()), |result| {
                let index = result.partition_index;
                check_code!(result, "cannot add {topic}-{index} to a transaction")
            })
        })
    }

    pub fn end(&self, cluster: &mut Cluster, committed: bool) -> Result<()> {
        let request = EndTxnRequest {
            transactional_id: self.id.clone(),
            producer_id: self.identity.0,
            producer_epoch: self.identity.1,
            committed,
        };
        cluster.retry(|cluster| {
            let response = call(cluster, &self.id, &request)?;
            check_code!(response, "cannot end a transaction of '{}'", self.id)
        })
    }
}

fn call<R: Request>(cluster: &mut Cluster, id: &str, request: &R) -> Result<R::Response> {
    let coordinator = cluster.transaction_coordinator(id)?;
    cluster.call(coordinator, request)
}
