//! Finding and printing ACLs.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use anyhow::Result;
use serde::Serialize;

use crate::cli::output::Output;
use crate::protocol::messages::DeleteAclsFilter;
use crate::security::acl::{Operation, PatternType, Permission, ResourceType};
use crate::tools::client::Cluster;

#[derive(Serialize, PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry {
    resource_type: String,
    resource_name: String,
    pattern_type: String,
    principal: String,
    host: String,
    operation: String,
    permission: String,
}

/// Those that any filter matches. With `principals`, only theirs.
pub fn find(
    cluster: &mut Cluster,
    filters: &[DeleteAclsFilter],
    principals: &[String],
) -> Result<BTreeSet<Entry>> {
    fn named(known: Option<impl Display>) -> String {
        known.map_or("UNKNOWN".into(), |known| known.to_string())
    }
    let mut entries = BTreeSet::new();
    for filter in filters {
        for resource in cluster.describe_acls(filter.clone())? {
            entries.extend(resource.acls.into_iter().map(|acl| Entry {
                resource_type: named(ResourceType::from_code(resource.resource_type)),
                resource_name: resource.resource_name.clone(),
                pattern_type: named(PatternType::from_code(resource.pattern_type)),
                principal: acl.principal,
                host: acl.host,
                operation: named(Operation::from_code(acl.operation)),
                permission: named(Permission::from_code(acl.permission_type)),
            }));
        }
    }
    entries.retain(|it| principals.is_empty() || principals.contains(&it.principal));
    Ok(entries)
}

pub fn print(entries: &BTreeSet<Entry>, output: &mut Output) -> Result<()> {
    let mut resources = BTreeMap::<_, BTreeSet<_>>::new();
    for it in entries {
        let title = format!(
            "Current ACLs for resource `ResourcePattern(resourceType={}, name={}, patternType={})`:",
            it.resource_type, it.resource_name, it.pattern_type,
        );
        resources.entry(title).or_default().insert(format!(
            "\t(principal={}, host={}, operation={}, permissionType={})",
            it.principal, it.host, it.operation, it.permission,
        ));
    }
    for (title, lines) in resources {
        output.line(title)?;
        lines.iter().try_for_each(|line| output.line(line))?;
        output.end_line()?;
    }
    Ok(())
}
