//! CreateAcls (key 30). The answer comes once every core enforces them.

use super::{acls, admin};
use crate::config::excerpt;
use crate::metadata::{Change, Refusal};
use crate::protocol::messages::{
    AclCreation, AclCreationResult, CreateAclsRequest, CreateAclsResponse,
};
use crate::security::acl::Hosts;
use crate::server::Context;
use crate::server::access::Operation;

pub async fn handle(context: &Context, request: CreateAclsRequest) -> CreateAclsResponse {
    let admitted = acls::admit(context, Operation::Alter);
    let create = move |change: &mut Change, creation: &AclCreation| {
        admitted.clone()?;
        change.create_acl(creation)
    };
    let creations = admin::each(request.creations);
    CreateAclsResponse {
        results: admin::change_each(context, creations, false, create, answer).await,
        ..Default::default()
    }
}

fn answer(creation: &AclCreation, outcome: Result<(), Refusal>) -> AclCreationResult {
    let outcome = outcome.inspect(|()| warn_if_idle(creation));
    let (error_code, error_message) = admin::code_and_message(outcome);
    AclCreationResult {
        error_code,
        error_message,
    }
}

/// Kafka takes such an entry too, but whoever wrote a denial should know that it stops nobody.
fn warn_if_idle(creation: &AclCreation) {
    let (principal, host) = (excerpt(&creation.principal), excerpt(&creation.host));
    if !principal.starts_with("User:") || Hosts::parse(&host).is_none() {
        tracing::warn!(
            "the ACL for {principal} from {host} applies to nobody: a principal is User:NAME, and a host is an address, a network or *"
        );
    }
}
