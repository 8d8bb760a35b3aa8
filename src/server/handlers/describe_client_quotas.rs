//! DescribeClientQuotas (key 48), which `kafka-configs --describe` sends before it asks for users.

use super::admin;
use crate::metadata::Refusal;
use crate::protocol::ErrorCode;
use crate::protocol::messages::{
    DescribeClientQuotasRequest, DescribeClientQuotasResponse, QuotaFilter,
};
use crate::server::Context;
use crate::server::access::Operation;

const EXACT: i8 = 0;
const DEFAULT: i8 = 1;
const ANY_NAME: i8 = 2;

/// No quota can be set, so there is never one to describe.
pub async fn handle(
    context: &Context,
    request: DescribeClientQuotasRequest,
) -> Result<DescribeClientQuotasResponse, Refusal> {
    admin::require(context, Operation::DescribeConfigs)?;
    check(&request.components)?;
    Ok(DescribeClientQuotasResponse {
        entries: Some(Vec::new()),
        ..Default::default()
    })
}

fn check(filters: &[QuotaFilter]) -> Result<(), Refusal> {
    let invalid = |reason| Err(Refusal::new(ErrorCode::INVALID_REQUEST, reason));
    let mut types = Vec::new();
    for filter in filters {
        let entity_type = filter.entity_type.as_str();
        if entity_type.is_empty() || types.contains(&entity_type) {
            return invalid("Each filter needs an entity type of its own.");
        }
        if !matches!(entity_type, "user" | "client-id" | "ip") {
            let reason = "The entity types are user, client-id and ip.";
            return Err(Refusal::new(ErrorCode::UNSUPPORTED_VERSION, reason));
        }
        if !matches!(
            (filter.match_type, &filter.name),
            (EXACT, Some(_)) | (DEFAULT | ANY_NAME, None)
        ) {
            return invalid("An exact match needs a name, and the other two kinds take none.");
        }
        types.push(entity_type);
    }
    if types.contains(&"ip") && types.len() > 1 {
        return invalid("An ip filter cannot be combined with another.");
    }
    Ok(())
}
