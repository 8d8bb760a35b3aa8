//! `skidway acls`: Kafka's `kafka-acls`.

mod list;

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use clap::ArgGroup;

use super::connection::ConnectionArguments;
use super::output::{Output, count, joined, notice};
use crate::protocol::STRING_LENGTH_MAX;
use crate::protocol::messages::{AclCreation, DeleteAclsFilter};
use crate::security::acl::{
    ANY, CLUSTER_NAME, Hosts, MATCH, Operation, PatternType, Permission, ResourceType, WILDCARD,
};

#[derive(clap::Args)]
#[command(group(ArgGroup::new("action").required(true)))]
#[command(group(ArgGroup::new("resource").multiple(true)))]
#[command(group(ArgGroup::new("who").multiple(true).conflicts_with("list")))]
#[command(group(ArgGroup::new("role").multiple(true).requires_all(["topic", "allow_principal"])
    .conflicts_with_all(["operation", "deny_principal", "deny_host"])))]
pub struct Arguments {
    /// Add ACLs
    #[arg(long, group = "action", requires_all = ["resource", "who"])]
    add: bool,
    /// Remove ACLs; without a principal, all those of the resources
    #[arg(long, group = "action", requires = "resource")]
    remove: bool,
    /// Show ACLs [default: of every resource]
    #[arg(long, group = "action")]
    list: bool,

    /// A topic, or * for all; may be repeated, as may the flags below
    #[arg(long, group = "resource", value_parser = parse_name)]
    topic: Vec<String>,
    /// A consumer group, or * for all
    #[arg(long, group = "resource", value_parser = parse_name)]
    group: Vec<String>,
    /// A transactional id, or * for all
    #[arg(long, group = "resource", value_name = "ID", value_parser = parse_name)]
    transactional_id: Vec<String>,
    /// A delegation token, or * for all
    #[arg(long, group = "resource", value_name = "ID", value_parser = parse_name)]
    delegation_token: Vec<String>,
    /// A user as the resource, for the operations on its tokens
    #[arg(long, group = "resource", value_name = "PRINCIPAL", value_parser = parse_name)]
    user_principal: Vec<String>,
    /// The cluster, which has only one name
    #[arg(long, group = "resource", value_name = "NAME", value_parser = [CLUSTER_NAME])]
    #[arg(num_args = 0..=1, default_missing_value = CLUSTER_NAME)]
    cluster: Option<String>,
    /// How names are meant. With --list or --remove, `any` is either kind, and `match` is every
    /// pattern that applies to the name
    #[arg(
        long,
        value_name = "TYPE",
        default_value = "literal",
        ignore_case = true
    )]
    resource_pattern_type: Pattern,

    /// Who is allowed, as User:NAME, or User:* for everyone
    #[arg(long, group = "who", value_name = "PRINCIPAL", value_parser = parse_principal)]
    allow_principal: Vec<String>,
    /// Who is denied; a denial wins
    #[arg(long, group = "who", value_name = "PRINCIPAL", value_parser = parse_principal)]
    deny_principal: Vec<String>,
    /// From which address or network they are allowed [default: *]
    #[arg(long, value_name = "ADDRESS", requires = "allow_principal", value_parser = parse_name)]
    allow_host: Vec<String>,
    /// From which address or network they are denied [default: *]
    #[arg(long, value_name = "ADDRESS", requires = "deny_principal", value_parser = parse_name)]
    deny_host: Vec<String>,
    /// Read, Write, Create, Delete, Alter, Describe, ClusterAction, DescribeConfigs, AlterConfigs,
    /// IdempotentWrite or All [default: All]
    #[arg(long, requires = "who", value_parser = parse_operation)]
    operation: Vec<Operation>,
    /// Write, Describe and Create on the topics
    #[arg(long, group = "role")]
    producer: bool,
    /// Read and Describe on the topics, and Read on the groups
    #[arg(long, group = "role", requires = "group")]
    consumer: bool,
    /// With --producer, also IdempotentWrite on the cluster
    #[arg(long, requires = "producer")]
    idempotent: bool,
    /// With --list, only the ACLs of this principal
    #[arg(long, conflicts_with_all = ["add", "remove"], value_parser = parse_principal)]
    principal: Vec<String>,
    /// Remove without asking
    #[arg(long)]
    force: bool,
    /// Print JSON
    #[arg(long, conflicts_with_all = ["add", "remove"])]
    json: bool,
    #[command(flatten)]
    connection: ConnectionArguments,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Pattern {
    Any = ANY as isize,
    Match = MATCH as isize,
    Literal = PatternType::Literal as isize,
    Prefixed = PatternType::Prefixed as isize,
}

const EVERYTHING: DeleteAclsFilter = DeleteAclsFilter {
    resource_type_filter: ANY,
    pattern_type_filter: ANY,
    resource_name_filter: None,
    principal_filter: None,
    host_filter: None,
    operation: ANY,
    permission_type: ANY,
};

impl Arguments {
    fn resources(&self) -> Vec<(ResourceType, DeleteAclsFilter)> {
        let cluster = Vec::from_iter(
            (self.cluster.is_some() || self.idempotent).then(|| CLUSTER_NAME.to_owned()),
        );
        let mut resources = Vec::new();
        for (resource_type, names) in [
            (ResourceType::Topic, &self.topic),
            (ResourceType::Group, &self.group),
            (ResourceType::TransactionalId, &self.transactional_id),
            (ResourceType::DelegationToken, &self.delegation_token),
            (ResourceType::User, &self.user_principal),
            (ResourceType::Cluster, &cluster),
        ] {
            let pattern = match resource_type {
                ResourceType::Cluster => Pattern::Literal,
                _ => self.resource_pattern_type,
            };
            let filter = |name: &String| DeleteAclsFilter {
                resource_type_filter: resource_type as i8,
                pattern_type_filter: pattern as i8,
                resource_name_filter: Some(name.clone()),
                ..EVERYTHING
            };
            resources.extend(names.iter().map(|name| (resource_type, filter(name))));
        }
        resources
    }

    fn operations(&self, resource_type: ResourceType) -> Result<BTreeSet<Operation>> {
        use Operation::*;
        let mut operations = BTreeSet::from_iter(self.operation.iter().copied());
        let (producer, consumer) = (self.producer, self.consumer);
        operations.extend(match resource_type {
            ResourceType::Topic if producer && consumer => &[Read, Write, Describe, Create][..],
            ResourceType::Topic if producer => &[Write, Describe, Create],
            ResourceType::Topic if consumer => &[Read, Describe],
            ResourceType::TransactionalId if producer => &[Write, Describe],
            ResourceType::Cluster if self.idempotent => &[IdempotentWrite],
            ResourceType::Group if consumer => &[Read],
            _ if !producer && !consumer && self.operation.is_empty() => &[All],
            _ => &[],
        });
        // As in Kafka, where `--producer --topic t --group g` is common.
        if operations.is_empty() {
            notice(format_args!(
                "Leaving out the {resource_type}, on which that role has no operation."
            ));
        }
        for &operation in &operations {
            let applies = operation.denies() & resource_type.operations() != 0;
            ensure!(
                applies || self.remove,
                "{operation} is not an operation on a {resource_type}"
            );
        }
        Ok(operations)
    }

    /// One filter, with nothing left open, for each entry that the flags spell out.
    fn entries(&self) -> Result<Vec<DeleteAclsFilter>> {
        let mut who = Vec::new();
        for (permission, principals, hosts) in [
            (Permission::Allow, &self.allow_principal, &self.allow_host),
            (Permission::Deny, &self.deny_principal, &self.deny_host),
        ] {
            let every_host = hosts.is_empty().then_some(WILDCARD);
            for host in hosts.iter().map(String::as_str).chain(every_host) {
                ensure!(
                    self.remove || Hosts::parse(host).is_some(),
                    "'{host}' is not an IP address, a network or *"
                );
                who.extend(principals.iter().map(|name| (permission, name, host)));
            }
        }
        let mut entries = Vec::new();
        for (resource_type, resource) in self.resources() {
            for operation in self.operations(resource_type)? {
                entries.extend(
                    who.iter()
                        .map(|&(permission, principal, host)| DeleteAclsFilter {
                            principal_filter: Some(principal.clone()),
                            host_filter: Some(host.into()),
                            operation: operation as i8,
                            permission_type: permission as i8,
                            ..resource.clone()
                        }),
                );
            }
        }
        Ok(entries)
    }
}

pub fn run(arguments: Arguments, output: &mut Output) -> Result<()> {
    let is_one_kind = matches!(
        arguments.resource_pattern_type,
        Pattern::Literal | Pattern::Prefixed
    );
    ensure!(
        is_one_kind || !arguments.add,
        "--add needs --resource-pattern-type literal or prefixed"
    );
    let entries = arguments.entries()?;
    let (_, mut resources): (Vec<_>, Vec<_>) = arguments.resources().into_iter().unzip();
    let mut cluster = arguments.connection.connect()?;
    if arguments.add {
        cluster.create_acls(entries.into_iter().map(creation).collect())?;
    } else if arguments.remove {
        let filters = if entries.is_empty() {
            resources.clone()
        } else {
            entries
        };
        if !arguments.force {
            list::print(&list::find(&mut cluster, &filters, &[])?, output)?;
            output.flush()?;
            notice("Remove these ACLs? (y/n)");
            let mut answer = String::new();
            std::io::stdin().read_line(&mut answer)?;
            ensure!(
                answer.trim().eq_ignore_ascii_case("y"),
                "nothing was removed; answer y, or give --force"
            );
        }
        let removed = count(cluster.delete_acls(filters)?, "ACL");
        output.line(format_args!("Removed {removed}."))?;
    } else if resources.is_empty() {
        resources.push(EVERYTHING);
    }
    let found = list::find(&mut cluster, &resources, &arguments.principal)?;
    match arguments.json {
        true => output.json(&found),
        false => list::print(&found, output),
    }
}

fn creation(entry: DeleteAclsFilter) -> AclCreation {
    AclCreation {
        resource_type: entry.resource_type_filter,
        resource_name: entry.resource_name_filter.unwrap_or_default(),
        resource_pattern_type: entry.pattern_type_filter,
        principal: entry.principal_filter.unwrap_or_default(),
        host: entry.host_filter.unwrap_or_default(),
        operation: entry.operation,
        permission_type: entry.permission_type,
    }
}

fn parse_name(text: &str) -> Result<String, &'static str> {
    let is_valid = (1..=STRING_LENGTH_MAX).contains(&text.trim().len());
    is_valid
        .then(|| text.trim().into())
        .ok_or("expected 1 to 32767 bytes")
}

fn parse_principal(text: &str) -> Result<String, &'static str> {
    parse_name(text)
        .ok()
        .filter(|name| name.contains(':'))
        .ok_or("expected User:NAME")
}

fn parse_operation(text: &str) -> Result<Operation, String> {
    let squeeze = |name: &str| name.trim().replace('_', "").to_uppercase();
    let mut known = Operation::ALL.iter().copied();
    let found = known.find(|operation| squeeze(&operation.to_string()) == squeeze(text));
    found.ok_or_else(|| format!("expected one of {}", joined(Operation::ALL, ", ")))
}
