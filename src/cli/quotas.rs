//! `skidway quotas`: lists, sets and removes the quotas of users, client ids and addresses.

use std::collections::BTreeMap;

use anyhow::Result;
use clap::ArgGroup;
use serde::Serialize;

use super::connection::ConnectionArguments;
use super::output::{Output, cell, joined, notice};
use crate::protocol::messages::{
    QuotaAlteration, QuotaEntity, QuotaEntry, QuotaFilter, QuotaOperation,
};
use crate::quota::{EntityType, Kind};
use crate::tools::loadgen::Size;

#[derive(clap::Args)]
#[command(group(ArgGroup::new("action").required(true)))]
#[command(group(ArgGroup::new("entity").multiple(true)))]
#[command(group(ArgGroup::new("change").multiple(true).conflicts_with("describe")))]
pub struct Arguments {
    /// Show the quotas, or those that name the given user, client id or address
    #[arg(long, group = "action", visible_alias = "list")]
    describe: bool,
    /// Set or remove quotas
    #[arg(long, group = "action", requires_all = ["change", "entity"])]
    alter: bool,

    /// A user, with all its client ids unless one is given too
    #[arg(long, group = "entity", value_name = "NAME")]
    user: Option<String>,
    /// Each user that has no quota of its own
    #[arg(long, group = "entity", conflicts_with = "user")]
    user_defaults: bool,
    /// A client id, with all its users unless one is given too
    #[arg(long, visible_alias = "client-id", group = "entity", value_name = "ID")]
    client: Option<String>,
    /// Each client id that has no quota of its own
    #[arg(long, group = "entity", conflicts_with = "client")]
    client_defaults: bool,
    /// An IP address
    #[arg(long, group = "entity", value_name = "ADDRESS")]
    ip: Option<String>,
    /// Each address that has no quota of its own
    #[arg(long, group = "entity", conflicts_with = "ip")]
    ip_defaults: bool,

    /// As in producer_byte_rate=10MiB. The others are consumer_byte_rate, request_percentage,
    /// controller_mutation_rate and, for an address, connection_creation_rate
    #[arg(long, group = "change", value_name = "NAME=VALUE,...", value_delimiter = ',', value_parser = parse_quota)]
    add_config: Vec<(Kind, f64)>,
    /// Quotas to remove
    #[arg(long, group = "change", value_name = "NAME,...", value_delimiter = ',', value_parser = parse_kind)]
    delete_config: Vec<Kind>,
    /// Print JSON
    #[arg(long, conflicts_with = "alter")]
    json: bool,
    #[command(flatten)]
    connection: ConnectionArguments,
}

fn parse_kind(name: &str) -> Result<Kind, String> {
    let names = || joined(Kind::ALL.map(Kind::name), ", ");
    Kind::named(name.trim()).ok_or_else(|| format!("the quotas are {}", names()))
}

fn parse_quota(text: &str) -> Result<(Kind, f64), String> {
    let (name, value) = text.split_once('=').ok_or("expected NAME=VALUE")?;
    let (kind, value) = (parse_kind(name)?, value.trim());
    match (value.parse(), kind) {
        (Ok(number), _) => Ok((kind, number)),
        (_, Kind::ProducerByteRate | Kind::ConsumerByteRate) => {
            Ok((kind, value.parse::<Size>()?.0 as f64))
        }
        _ => Err(format!("{value:?} is not a number")),
    }
}

impl Arguments {
    fn entity(&self) -> Vec<QuotaEntity> {
        let given = [
            (&self.user, self.user_defaults),
            (&self.client, self.client_defaults),
            (&self.ip, self.ip_defaults),
        ];
        let part = |(entity_type, (name, is_default)): (EntityType, (&Option<String>, bool))| {
            (name.is_some() || is_default).then(|| QuotaEntity {
                entity_type: entity_type.name().into(),
                entity_name: name.clone(),
            })
        };
        (EntityType::ALL.into_iter().zip(given))
            .filter_map(part)
            .collect()
    }

    fn operations(&self) -> Vec<QuotaOperation> {
        let added = self
            .add_config
            .iter()
            .map(|&(kind, value)| (kind, Some(value)));
        let deleted = self.delete_config.iter().map(|&kind| (kind, None));
        let operation = |(kind, value): (Kind, Option<f64>)| QuotaOperation {
            key: kind.name().into(),
            float_bits: value.unwrap_or(0.0).to_bits() as i64,
            remove: value.is_none(),
        };
        added.chain(deleted).map(operation).collect()
    }
}

/// In `entity`, null is the default.
#[derive(Serialize)]
struct Described {
    entity: BTreeMap<String, Option<String>>,
    quotas: BTreeMap<String, f64>,
}

impl From<QuotaEntry> for Described {
    fn from(entry: QuotaEntry) -> Self {
        let (parts, values) = (entry.entity.into_iter(), entry.values.into_iter());
        Self {
            entity: parts.map(|it| (it.entity_type, it.entity_name)).collect(),
            quotas: (values.map(|it| (it.key, f64::from_bits(it.float_bits as u64)))).collect(),
        }
    }
}

pub fn run(arguments: Arguments, output: &mut Output) -> Result<()> {
    let (entity, mut cluster) = (arguments.entity(), arguments.connection.connect()?);
    if arguments.alter {
        let name = |part: &QuotaEntity| match &part.entity_name {
            Some(name) => format!("{} {name}", part.entity_type),
            None => format!("the default {}", part.entity_type),
        };
        let (whom, ops) = (
            joined(entity.iter().map(name), " with "),
            arguments.operations(),
        );
        cluster.alter_quotas(QuotaAlteration { entity, ops })?;
        return Ok(output.line(format_args!("Completed updating quotas for {whom}."))?);
    }
    let filter = |part: QuotaEntity| QuotaFilter {
        entity_type: part.entity_type,
        // Exact, or else the default.
        match_type: part.entity_name.is_none().into(),
        name: part.entity_name,
    };
    let entries = cluster.describe_quotas(entity.into_iter().map(filter).collect())?;
    let mut described = Vec::from_iter(entries.into_iter().map(Described::from));
    described.sort_by(|one, other| one.entity.cmp(&other.entity));
    if arguments.json {
        return output.json(&described);
    } else if described.is_empty() {
        notice("No such quota is set.");
        return Ok(());
    }
    let mut rows = Vec::new();
    for Described { entity, quotas } in &described {
        let names = EntityType::ALL.map(|part| {
            cell((entity.get(part.name())).map(|name| name.as_deref().unwrap_or("<default>")))
        });
        for (key, value) in quotas {
            rows.push([&names[..], &[key.clone(), value.to_string()]].concat());
        }
    }
    let columns = ["USER", "CLIENT-ID", "IP", "QUOTA", "VALUE"].map(|title| (title, 0));
    Ok(output.table(&columns, &rows)?)
}
