//! WriteTxnMarkers (key 27), from a coordinator, or an administrator who aborts a transaction.

use super::transactions::results;
use crate::coordinator::Batchable;
use crate::protocol::messages::{
    WritableTxnMarker, WritableTxnMarkerResult, WriteTxnMarkersRequest, WriteTxnMarkersResponse,
};
use crate::server::Context;
use crate::server::access::{Operation, Target};

pub async fn handle(context: &Context, request: WriteTxnMarkersRequest) -> WriteTxnMarkersResponse {
    let (shard, access) = (context.shard(), context.access());
    let permitted = match access.may(Operation::Alter, Target::Cluster) {
        true => Ok(()),
        false => access.permit(Operation::ClusterAction, Target::Cluster),
    };
    let codes = match permitted {
        Ok(()) => shard.write_markers(&request.markers).await,
        Err(code) => vec![code; request.markers.iter().map(Batchable::partition_count).sum()],
    };
    let mut codes = codes.into_iter();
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
