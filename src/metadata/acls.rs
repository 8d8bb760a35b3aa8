//! Deciding on changes to ACLs.

use super::{Change, Record, Refusal};
use crate::protocol::ErrorCode;
use crate::protocol::messages::AclCreation;
use crate::security::acl::{
    Acl, CLUSTER_NAME, Filter, Hosts, Operation, PatternType, Permission, ResourceType,
};

fn invalid(message: &str) -> Refusal {
    Refusal::new(ErrorCode::INVALID_REQUEST, message)
}

pub fn check_filter(filter: &Filter) -> Result<(), Refusal> {
    (filter.is_valid().then_some(())).ok_or_else(|| invalid("The filter has an unknown element."))
}

impl Change {
    pub fn create_acl(&mut self, given: &AclCreation) -> Result<(), Refusal> {
        let acl = Acl {
            resource_type: ResourceType::from_code(given.resource_type)
                .ok_or_else(|| invalid("Invalid resource type."))?,
            pattern_type: PatternType::from_code(given.resource_pattern_type)
                .ok_or_else(|| invalid("The pattern type must be LITERAL or PREFIXED."))?,
            name: given.resource_name.clone(),
            principal: given.principal.clone(),
            host: given.host.clone(),
            operation: Operation::from_code(given.operation)
                .ok_or_else(|| invalid("Invalid operation."))?,
            permission: Permission::from_code(given.permission_type)
                .ok_or_else(|| invalid("Invalid permission type."))?,
        };
        let fault = if acl.name.is_empty() {
            "Invalid empty resource name."
        } else if acl.resource_type == ResourceType::Cluster && acl.name != CLUSTER_NAME {
            "The only valid name for the CLUSTER resource is kafka-cluster."
        } else if !acl.principal.contains(':') {
            "A principal is written User:NAME."
        } else if acl.host.is_empty() || acl.host.contains('/') && Hosts::parse(&acl.host).is_none()
        {
            "A host is an address, a network such as 10.0.0.0/8, or *."
        } else {
            self.push(Record::AclCreated { acl });
            return Ok(());
        };
        Err(invalid(fault))
    }

    /// Returns what was deleted.
    pub fn delete_acls(&mut self, filter: &Filter) -> Result<Vec<Acl>, Refusal> {
        check_filter(filter)?;
        let matching = self.image.acls.iter().filter(|acl| filter.matches(acl));
        let matching: Vec<_> = matching.cloned().collect();
        for acl in &matching {
            self.push(Record::AclDeleted { acl: acl.clone() });
        }
        Ok(matching)
    }
}
