//! A transactional producer's requests to its coordinator. Each is retried as [`Cluster::retry`] says.

use std::time::Duration;

use super::connection::api_versions_request;
use super::options::milliseconds;
use super::{Cluster, Result, check_code};
use crate::ids::{ProducerEpoch, ProducerId};
use crate::metadata::Feature;
use crate::protocol::messages::*;
use crate::protocol::{ErrorCode, Request};

/// The last version of EndTxn that leaves the epoch as it is.
const LAST_UNBUMPED_END: i16 = 4;

pub struct Transactions {
    id: String,
    pub identity: (ProducerId, ProducerEpoch),
    /// The cluster has `transaction.version` 2: a write adds its partition, and each end changes
    /// the identity.
    pub is_version_2: bool,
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
            let features = call(cluster, id, &api_versions_request())?.finalized_features;
            let is_version_2 = (features.iter())
                .any(|it| it.name == Feature::Transaction.name() && it.max_version_level >= 2);
            let response = call(cluster, id, &request)?;
            check_code!(response needs Write, "cannot get a producer id for '{id}'")?;
            Ok(Self {
                id: id.into(),
                identity: (response.producer_id, response.producer_epoch),
                is_version_2,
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

    pub fn end(&mut self, cluster: &mut Cluster, committed: bool) -> Result<()> {
        let request = EndTxnRequest {
            transactional_id: self.id.clone(),
            producer_id: self.identity.0,
            producer_epoch: self.identity.1,
            committed,
        };
        let most = if self.is_version_2 {
            i16::MAX
        } else {
            LAST_UNBUMPED_END
        };
        let response = cluster.retry(|cluster| {
            let coordinator = cluster.transaction_coordinator(&self.id)?;
            let response =
                cluster.with_broker(coordinator, |it| it.call_at_most(&request, most))?;
            check_code!(response, "cannot end a transaction of '{}'", self.id)?;
            Ok(response)
        })?;
        if response.producer_id.is_some() {
            self.identity = (response.producer_id, response.producer_epoch);
        }
        Ok(())
    }
}

fn call<R: Request>(cluster: &mut Cluster, id: &str, request: &R) -> Result<R::Response> {
    let coordinator = cluster.transaction_coordinator(id)?;
    cluster.call(coordinator, request)
}
