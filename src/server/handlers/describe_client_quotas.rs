//! DescribeClientQuotas (key 48), which `kafka-configs --describe` sends before it asks for users.

use std::ops::RangeInclusive;

use super::admin;
use crate::protocol::messages::{DescribeClientQuotasRequest, DescribeClientQuotasResponse};
use crate::server::Context;
use crate::server::access::{Operation, Target};

pub const VERSIONS: RangeInclusive<i16> = 0..=1;

/// No quota can be set, so there is never one to describe.
pub async fn handle(
    context: &Context,
    _: DescribeClientQuotasRequest,
) -> DescribeClientQuotasResponse {
    let admitted = context
        .access()
        .require(Operation::DescribeConfigs, Target::Cluster);
    let entries = admitted.is_ok().then(Vec::new);
    let (error_code, error_message) = admin::code_and_message(admitted);
    DescribeClientQuotasResponse {
        error_code,
        error_message,
        entries,
        ..Default::default()
    }
}
