//! DescribeAcls (key 29).

use super::acls;
use crate::metadata;
use crate::protocol::Refusal;
use crate::protocol::messages::{
    AclDescription, DescribeAclsRequest, DescribeAclsResource, DescribeAclsResponse,
};
use crate::security::acl::{Acl, Operation};
use crate::server::Context;

pub async fn handle(
    context: &Context,
    request: DescribeAclsRequest,
) -> Result<DescribeAclsResponse, Refusal> {
    acls::admit(context, Operation::Describe)?;
    let (filter, image) = (acls::filter(request), context.image());
    metadata::check_filter(&filter)?;
    let matching = Vec::from_iter(image.acls.iter().filter(|acl| filter.matches(acl)));
    let by_pattern = matching.chunk_by(|left, right| {
        (left.resource_type, left.pattern_type, &left.name)
            == (right.resource_type, right.pattern_type, &right.name)
    });
    Ok(DescribeAclsResponse {
        resources: by_pattern.map(describe).collect(),
        ..Default::default()
    })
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
