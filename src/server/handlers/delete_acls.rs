//! DeleteAcls (key 31).

use super::{acls, admin};
use crate::metadata::{Change, Refusal};
use crate::protocol::messages::{
    DeleteAclsFilterResult, DeleteAclsMatchingAcl, DeleteAclsRequest, DeleteAclsResponse,
};
use crate::security::acl::{Acl, Filter, Operation};
use crate::server::Context;

pub async fn handle(context: &Context, request: DeleteAclsRequest) -> DeleteAclsResponse {
    let admitted = acls::admit(context, Operation::Alter);
    let delete = move |change: &mut Change, filter: &Filter| {
        admitted.clone()?;
        change.delete_acls(filter)
    };
    let filters = admin::each(request.filters.into_iter().map(acls::filter));
    DeleteAclsResponse {
        filter_results: admin::change_each(context, filters, false, delete, answer).await,
        ..Default::default()
    }
}

fn answer(_: &Filter, outcome: Result<Vec<Acl>, Refusal>) -> DeleteAclsFilterResult {
    let describe = |acl: Acl| DeleteAclsMatchingAcl {
        resource_type: acl.resource_type as i8,
        resource_name: acl.name,
        pattern_type: acl.pattern_type as i8,
        principal: acl.principal,
        host: acl.host,
        operation: acl.operation as i8,
        permission_type: acl.permission as i8,
        ..Default::default()
    };
    match outcome {
        Ok(deleted) => DeleteAclsFilterResult {
            matching_acls: deleted.into_iter().map(describe).collect(),
            ..Default::default()
        },
        Err(refusal) => DeleteAclsFilterResult {
            error_code: refusal.code,
            error_message: Some(refusal.message),
            matching_acls: Vec::new(),
        },
    }
}
