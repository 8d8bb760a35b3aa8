//! What the handlers of ACLs share.

use crate::metadata::Refusal;
use crate::protocol::ErrorCode;
use crate::server::Context;
use crate::server::access::{Operation, Target};

pub fn admit(context: &Context, operation: Operation) -> Result<(), Refusal> {
    context.access().require(operation, Target::Cluster)?;
    match context.config().authorizer {
        Some(_) => Ok(()),
        None => Err(Refusal::new(
            ErrorCode::SECURITY_DISABLED,
            "No authorizer is configured on the broker; see authorizer.class.name.",
        )),
    }
}
