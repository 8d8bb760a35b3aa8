//! ListPartitionReassignments (key 46), which `kafka-topics --describe` sends.

use std::ops::RangeInclusive;

use crate::protocol::messages::{
    ListPartitionReassignmentsRequest, ListPartitionReassignmentsResponse,
};
use crate::server::Context;

pub const VERSIONS: RangeInclusive<i16> = 0..=0;

/// A partition's replicas never change, so none is ever under way.
pub async fn handle(
    _: &Context,
    _: ListPartitionReassignmentsRequest,
) -> ListPartitionReassignmentsResponse {
    ListPartitionReassignmentsResponse::default()
}
