//! DescribeClientQuotas (key 48).

use super::admin;
use crate::metadata::Refusal;
use crate::protocol::ErrorCode;
use crate::protocol::messages::{
    DescribeClientQuotasRequest, DescribeClientQuotasResponse, QuotaEntry, QuotaFilter, QuotaValue,
};
use crate::quota::{Entity, EntityType, Kind, Rate, Rates};
use crate::server::Context;
use crate::server::access::Operation;

const EXACT: i8 = 0;
const DEFAULT: i8 = 1;
const ANY_NAME: i8 = 2;

pub async fn handle(
    context: &Context,
    request: DescribeClientQuotasRequest,
) -> Result<DescribeClientQuotasResponse, Refusal> {
    admin::require(context, Operation::DescribeConfigs)?;
    check(&request.components)?;
    let (filters, image) = (&request.components, context.image());
    let wanted = image.quotas.iter().filter(|(entity, _)| {
        filters.iter().all(|filter| matches(filter, entity))
            && (!request.strict || entity.parts().len() == filters.len())
    });
    Ok(DescribeClientQuotasResponse {
        entries: Some(wanted.map(describe).collect()),
        ..Default::default()
    })
}

fn matches(filter: &QuotaFilter, entity: &Entity) -> bool {
    let entity_type = EntityType::named(&filter.entity_type);
    let part = entity_type.and_then(|it| entity.parts().get_key_value(&it));
    part.is_some_and(|(entity_type, name)| match &filter.name {
        Some(wanted) => name.is_some() && *name == entity_type.canonical(wanted),
        None => name.is_none() || filter.match_type == ANY_NAME,
    })
}

fn describe((entity, rates): (&Entity, &Rates)) -> QuotaEntry {
    let value = |(kind, rate): (&Kind, &Rate)| QuotaValue {
        key: kind.name().into(),
        float_bits: rate.to_bits(),
    };
    QuotaEntry {
        entity: entity.to_wire(),
        values: rates.iter().map(value).collect(),
    }
}

fn check(filters: &[QuotaFilter]) -> Result<(), Refusal> {
    let invalid = |reason| Err(Refusal::new(ErrorCode::INVALID_REQUEST, reason));
    let mut types = Vec::new();
    for filter in filters {
        let entity_type = filter.entity_type.as_str();
        if entity_type.is_empty() || types.contains(&entity_type) {
            return invalid("Each filter needs an entity type of its own.");
        }
        if EntityType::named(entity_type).is_none() {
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
