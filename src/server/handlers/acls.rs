//! What the handlers of ACLs share.

use super::admin;
use crate::metadata::Refusal;
use crate::protocol::ErrorCode;
use crate::protocol::messages::DescribeAclsRequest;
use crate::security::acl::Filter;
use crate::server::Context;
use crate::server::access::Operation;

pub fn admit(context: &Context, operation: Operation) -> Result<(), Refusal> {
    admin::require(context, operation)?;
    match context.config().authorizer {
        Some(_) => Ok(()),
        None => Err(Refusal::new(
            ErrorCode::SECURITY_DISABLED,
            "No authorizer is configured on the broker; see authorizer.class.name.",
        )),
    }
}

pub fn filter(given: DescribeAclsRequest) -> Filter {
    Filter {
        resource_type: given.resource_type_filter,
        pattern_type: given.pattern_type_filter,
        name: given.resource_name_filter,
        principal: given.principal_filter,
        host: given.host_filter,
        operation: given.operation,
        permission: given.permission_type,
    }
}
