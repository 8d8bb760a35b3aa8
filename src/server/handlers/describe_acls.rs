//! DescribeAcls (key 29).

use std::ops::RangeInclusive;

use super::acls;
use crate::metadata;
use crate::protocol::messages::{
    AclDescription, DescribeAclsRequest, DescribeAclsResource, DescribeAclsResponse,
};
use crate::security::acl::{Acl, Filter, Operation};
use crate::server::Context;

pub const VERSIONS: RangeInclusive<i16> = 0..=3;

pub async fn handle(context: &Context, request: DescribeAclsRequest) -> DescribeAclsResponse {
    let filter = Filter {
        resource_type: request.resource_type_filter,
        pattern_type: request.pattern_type_filter,
        name: request.resource_name_filter,
        principal: request.principal_filter,
        host: request.host_filter,
        operation: request.operation,
        permission: request.permission_type,
    };
    if let Err(refusal) =
        acls::admit(context, Operation::Describe).and_then(|()| metadata::check_filter(&filter))
    {
        return DescribeAclsResponse {
            error_code: refusal.code,
            error_message: Some(refusal.message),
            ..Default::default()
        };
    }
    let image = context.image();
    let matching: Vec<_> = image
        .acls
        .iter()
        .filter(|acl| filter.matches(acl))
        .collect();
    let by_pattern = matching.chunk_by(|left, right| {
        (left.resource_type, left.pattern_type, &left.name)
            == (right.resource_type, right.pattern_type, &right.name)
    });
    DescribeAclsResponse {
        resources: by_pattern.map(describe).collect(),
        ..Default::default()
    }
}

fn describe(acls: &[&Acl]) -> DescribeAclsResource {
    let entries = acls.iter().map(|acl| AclDescription {
        principal: acl.principal.clone(),
        host: acl.host.clone(),
        operation: acl.operation as i8,
        permission_type: acl.permission as i8,
    });
    DescribeAclsResource {
        resource_type: acls[0].resource_type as i8,
        resource_name: acls[0].name.clone(),
        pattern_type: acls[0].pattern_type as i8,
        acls: entries.collect(),
    }
}
