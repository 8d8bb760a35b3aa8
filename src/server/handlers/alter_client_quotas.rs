//! AlterClientQuotas (key 49). An entity's changes are made together or not at all.

use std::collections::BTreeMap;

use super::admin;
use crate::metadata::Change;
use crate::protocol::messages::{
    AlterClientQuotasRequest, AlterClientQuotasResponse, QuotaAlteration, QuotaAlterationResult,
};
use crate::server::Context;
use crate::server::access::Operation;

pub async fn handle(
    context: &Context,
    request: AlterClientQuotasRequest,
) -> AlterClientQuotasResponse {
    let admitted = admin::require(context, Operation::AlterConfigs);
    let alter = move |change: &mut Change, entry: &QuotaAlteration| {
        admitted.clone()?;
        change.alter_quotas(entry)
    };
    let answer = |entry: &QuotaAlteration, outcome| {
        let (error_code, error_message) = admin::code_and_message(outcome);
        QuotaAlterationResult {
            error_code,
            error_message,
            entity: entry.entity.clone(),
        }
    };
    let mentions = admin::distinct(request.entries, |entry| {
        let parts = entry.entity.iter().cloned();
        BTreeMap::from_iter(parts.map(|part| (part.entity_type, part.entity_name)))
    });
    AlterClientQuotasResponse {
        entries: admin::change_each(context, mentions, request.validate_only, alter, answer).await,
        ..Default::default()
    }
}
