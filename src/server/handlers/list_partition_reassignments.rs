//! ListPartitionReassignments (key 46), which `kafka-topics --describe` sends.

use std::ops::RangeInclusive;

use crate::protocol::messages::{
    ListPartitionReassignmentsRequest, ListPartitionReassignmentsResponse,
};
use crate::server::Context;
use crate::server::access::{Operation, Target};

pub const VERSIONS: RangeInclusive<i16> = 0..=0;

/// A partition's replicas never change, so none is ever under way.
pub async fn handle(
    context: &Context,
    _: ListPartitionReassignmentsRequest,
) -> ListPartitionReassignmentsResponse {
    let permitted = context
        .access()
        .permit(Operation::Describe, Target::Cluster);
    ListPartitionReassignmentsResponse {
        error_code: permitted.err().unwrap_or_default(),
        ..Default::default()
    }
}
