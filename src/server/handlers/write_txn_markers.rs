//! WriteTxnMarkers (key 27), from a coordinator, or an administrator who aborts a transaction.

use std::ops::RangeInclusive;

use super::transactions::results;
use crate::batch::Marker;
use crate::metadata::TRANSACTIONS_TOPIC;
use crate::protocol::ErrorCode;
use crate::protocol::messages::{
    WritableTxnMarker, WritableTxnMarkerResult, WriteTxnMarkersRequest, WriteTxnMarkersResponse,
};
use crate::server::Context;
use crate::server::access::{Operation, Target};
use crate::shard::transactions::MarkerWrite;

pub const VERSIONS: RangeInclusive<i16> = 0..=1;

pub async fn handle(context: &Context, request: WriteTxnMarkersRequest) -> WriteTxnMarkersResponse {
    let (shard, access) = (context.shard(), context.access());
    let permitted = match access.may(Operation::Alter, Target::Cluster) {
        true => Ok(()),
        false => access.permit(Operation::ClusterAction, Target::Cluster),
    };
    let mut writes = Vec::new();
    for given in &request.markers {
        let marker = Marker {
            producer_id: given.producer_id,
            producer_epoch: given.producer_epoch,
            is_commit: given.transaction_result,
            coordinator_epoch: given.coordinator_epoch,
        };
        for topic in &given.topics {
            let is_valid = marker.producer_id >= 0 && marker.producer_epoch >= 0;
            let admitted = permitted.and(is_valid.then_some(()).ok_or(ErrorCode::INVALID_REQUEST));
            for (slot, &index) in topic.partition_indexes.iter().enumerate() {
                let write = MarkerWrite {
                    marker,
                    serial: given.serial,
                    leader_epoch: topic.leader_epochs.get(slot).copied().unwrap_or(-1),
                };
                let location = admitted.and_then(|()| match &*topic.name {
                    TRANSACTIONS_TOPIC => Err(ErrorCode::INVALID_TOPIC_EXCEPTION),
                    name => shard.locate_by_name(name, index),
                });
                writes.push((location, write));
            }
        }
    }
    let outcomes = shard.write_markers(writes).await.into_iter();
    let mut codes = outcomes.map(|outcome| outcome.err().unwrap_or_default());
    let answer = |given: WritableTxnMarker| WritableTxnMarkerResult {
        producer_id: given.producer_id,
        topics: (given.topics.into_iter())
            .map(|topic| results(&topic.name, topic.partition_indexes, &mut codes))
            .collect(),
    };
    WriteTxnMarkersResponse {
        markers: request.markers.into_iter().map(answer).collect(),
    }
}
