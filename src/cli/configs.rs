//! `skidway configs`: Kafka's `kafka-configs`, for topics, brokers, groups, loggers and users.

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use clap::ArgGroup;
use serde_json::{Value, json};

use super::output::{Output, joined, notice};
use super::properties::read_settings;
use super::users;
use super::zookeeper::ConnectionOrZooKeeper;
use crate::config::Source;
use crate::tools::client::{Cluster, ConfigResource};

#[derive(clap::Args)]
#[command(group(ArgGroup::new("action").required(true)))]
#[command(group(ArgGroup::new("entity").required(true)))]
#[command(group(ArgGroup::new("change").multiple(true).conflicts_with("describe")))]
pub struct Arguments {
    /// Show settings
    #[arg(long, group = "action")]
    describe: bool,
    /// Change settings
    #[arg(long, group = "action", requires = "change")]
    alter: bool,

    /// What has the settings
    #[arg(long, group = "entity", value_name = "TYPE")]
    entity_type: Option<EntityType>,
    /// A topic's, a group's or a user's name, or a broker's id [default, with --describe: all of them]
    #[arg(long, value_name = "NAME", conflicts_with_all = ["topic", "broker", "broker_defaults", "broker_logger", "group", "user"])]
    entity_name: Option<String>,
    /// The defaults of all brokers
    #[arg(long, conflicts_with_all = ["entity_name", "topic", "broker", "broker_logger", "group", "user"])]
    entity_default: bool,
    /// Short for --entity-type topics --entity-name TOPIC
    #[arg(long, group = "entity")]
    topic: Option<String>,
    /// Short for --entity-type brokers --entity-name ID
    #[arg(long, group = "entity", value_name = "ID")]
    broker: Option<String>,
    /// Short for --entity-type brokers --entity-default
    #[arg(long, group = "entity")]
    broker_defaults: bool,
    /// Short for --entity-type groups --entity-name GROUP
    #[arg(long, group = "entity")]
    group: Option<String>,
    /// Short for --entity-type broker-loggers --entity-name ID
    #[arg(long, group = "entity", value_name = "ID")]
    broker_logger: Option<String>,
    /// Short for --entity-type users --entity-name NAME, as `skidway users`
    #[arg(long, group = "entity", value_name = "NAME")]
    user: Option<String>,

    /// Also show settings that were not changed for this entity
    #[arg(long, conflicts_with = "alter")]
    all: bool,
    /// Settings to set, as in retention.ms=60000,cleanup.policy=[compact,delete]
    #[arg(long, group = "change", value_name = "NAME=VALUE,...")]
    add_config: Vec<String>,
    /// A properties file of settings to set
    #[arg(
        long,
        group = "change",
        value_name = "FILE",
        conflicts_with = "add_config"
    )]
    add_config_file: Option<PathBuf>,
    /// Settings to return to their defaults
    #[arg(long, group = "change", value_name = "NAME,...", value_delimiter = ',')]
    delete_config: Vec<String>,
    /// Print JSON
    #[arg(long, conflicts_with = "alter")]
    json: bool,
    #[command(flatten)]
    connection: ConnectionOrZooKeeper,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum EntityType {
    Topics,
    Brokers,
    Groups,
    BrokerLoggers,
    Users,
}

/// Kafka's name for where a setting's value comes from.
fn source_name(code: i8) -> &'static str {
    let names = [
        (Source::Topic, "DYNAMIC_TOPIC_CONFIG"),
        (Source::DynamicBroker, "DYNAMIC_BROKER_CONFIG"),
        (Source::DynamicCluster, "DYNAMIC_DEFAULT_BROKER_CONFIG"),
        (Source::Group, "DYNAMIC_GROUP_CONFIG"),
        (Source::StartUp, "STATIC_BROKER_CONFIG"),
        (Source::Default, "DEFAULT_CONFIG"),
        (Source::Logger, "DYNAMIC_BROKER_LOGGER_CONFIG"),
    ];
    let found = names.iter().find(|(source, _)| *source as i8 == code);
    found.map_or("UNKNOWN", |(_, name)| name)
}

impl Arguments {
    /// `None` when only a type is named.
    fn resource(&self) -> Result<Option<ConfigResource>> {
        if self.group.is_some() || self.entity_type == Some(EntityType::Groups) {
            ensure!(
                !self.entity_default,
                "groups take their defaults from the brokers' settings that begin with group."
            );
            return Ok((self.group.clone().or(self.entity_name.clone())).map(ConfigResource::Group));
        }
        let topics = self.topic.is_some() || self.entity_type == Some(EntityType::Topics);
        let loggers =
            self.broker_logger.is_some() || self.entity_type == Some(EntityType::BrokerLoggers);
        if self.entity_default || self.broker_defaults {
            ensure!(
                !loggers,
                "each broker has its own log levels: use --entity-name ID"
            );
            ensure!(
                !topics,
                "topics take their defaults from the broker: use --entity-type brokers"
            );
            return Ok(Some(ConfigResource::BrokerDefaults));
        }
        let name = self
            .entity_name
            .as_ref()
            .or(self.topic.as_ref())
            .or(self.broker.as_ref())
            .or(self.broker_logger.as_ref());
        Ok(match name {
            None => None,
            Some(name) if topics => Some(ConfigResource::Topic(name.clone())),
            Some(name) => match name.parse() {
                Ok(id) if loggers => Some(ConfigResource::Loggers(id)),
                Ok(id) => Some(ConfigResource::Broker(id)),
                Err(_) => bail!("a broker is named by its id, and '{name}' is not a number"),
            },
        })
    }

    fn changes(&self) -> Result<Vec<(String, Option<String>)>> {
        let mut added = Vec::new();
        if let Some(path) = &self.add_config_file {
            added.extend(read_settings(path)?);
            ensure!(!added.is_empty(), "there is no setting in {path:?}");
        }
        for list in &self.add_config {
            added.extend(parse_settings(list)?);
        }
        let added = added.into_iter().map(|(name, value)| (name, Some(value)));
        let deleted = self.delete_config.iter().map(|it| (it.trim().into(), None));
        Ok(added.chain(deleted).collect())
    }

    fn for_users(self) -> Result<users::Arguments> {
        ensure!(
            !self.entity_default,
            "--entity-default is not supported for users: see `skidway quotas --user-defaults`"
        );
        let mut additions = self.add_config.clone();
        if self.add_config_file.is_some() {
            for (name, value) in self.changes()? {
                additions.extend(value.map(|value| match value.starts_with('[') {
                    true => format!("{name}={value}"),
                    false => format!("{name}=[{value}]"),
                }));
            }
        }
        users::Arguments::of_configs(
            self.user.or(self.entity_name),
            (!additions.is_empty()).then(|| additions.join(",")),
            &self.delete_config,
            self.json,
            self.connection.resolved(),
        )
    }
}

pub fn run(arguments: Arguments, output: &mut Output) -> Result<()> {
    if arguments.user.is_some() || arguments.entity_type == Some(EntityType::Users) {
        return users::run(arguments.for_users()?, output);
    }
    let (resource, changes) = (arguments.resource()?, arguments.changes()?);
    ensure!(
        arguments.describe || resource.is_some(),
        "--alter needs --entity-name or --entity-default"
    );
    let mut cluster = arguments.connection.connect()?;
    match &resource {
        Some(ConfigResource::Topic(name)) => drop(cluster.existing_topic(name)?),
        Some(ConfigResource::Broker(id) | ConfigResource::Loggers(id)) => {
            let brokers = cluster.brokers()?;
            ensure!(
                brokers.contains(id),
                "there is no broker {id}; the cluster has {}",
                joined(&brokers, ", ")
            );
        }
        _ => {}
    }
    let resources = match resource {
        Some(resource) => vec![resource],
        None if arguments.entity_type == Some(EntityType::Topics) => {
            let names = cluster.all_topics()?.into_keys();
            names.map(ConfigResource::Topic).collect()
        }
        None if arguments.entity_type == Some(EntityType::Groups) => {
            cluster.groups_with_settings()?
        }
        None if arguments.entity_type == Some(EntityType::BrokerLoggers) => {
            Vec::from_iter(cluster.brokers()?.into_iter().map(ConfigResource::Loggers))
        }
        None => {
            let brokers = cluster.brokers()?.into_iter().map(ConfigResource::Broker);
            brokers.chain([ConfigResource::BrokerDefaults]).collect()
        }
    };
    if arguments.json {
        let described = (resources.iter()).map(|it| as_json(&mut cluster, it, arguments.all));
        return output.json(&described.collect::<Result<Vec<_>>>()?);
    }
    for resource in &resources {
        if arguments.describe {
            describe(&mut cluster, resource, arguments.all, output)?;
            continue;
        }
        cluster.alter_configs(resource, changes.clone())?;
        note_unknown(&mut cluster, resource, &arguments.delete_config);
        output.line(match resource {
            ConfigResource::Topic(name) => format!("Completed updating config for topic {name}."),
            ConfigResource::Group(id) => format!("Completed updating config for group {id}."),
            ConfigResource::Broker(id) => format!("Completed updating config for broker {id}."),
            ConfigResource::Loggers(id) => {
                format!("Completed updating config for broker-logger {id}.")
            }
            ConfigResource::BrokerDefaults => {
                "Completed updating default config for brokers in the cluster.".into()
            }
        })?;
    }
    Ok(())
}

/// As in Kafka, deleting a misspelt setting succeeds.
fn note_unknown(cluster: &mut Cluster, resource: &ConfigResource, deleted: &[String]) {
    if matches!(
        resource,
        ConfigResource::Topic(_) | ConfigResource::Group(_)
    ) && !deleted.is_empty()
        && let Ok(known) = cluster.describe_configs(resource)
    {
        let is_unknown = |name: &&String| known.iter().all(|it| it.name != name.trim());
        for name in deleted.iter().filter(is_unknown) {
            notice(format_args!(
                "There is no setting '{name}' to delete; --describe shows what is set."
            ));
        }
    }
}

fn as_json(cluster: &mut Cluster, resource: &ConfigResource, all: bool) -> Result<Value> {
    let (entity_type, name, own) = match resource {
        ConfigResource::Topic(name) => ("topics", Some(name.clone()), Source::Topic),
        ConfigResource::Group(id) => ("groups", Some(id.clone()), Source::Group),
        ConfigResource::Broker(id) => ("brokers", Some(id.to_string()), Source::DynamicBroker),
        ConfigResource::BrokerDefaults => ("brokers", None, Source::DynamicCluster),
        ConfigResource::Loggers(id) => ("broker-loggers", Some(id.to_string()), Source::Logger),
    };
    let mut configs = cluster.describe_configs(resource)?;
    configs.retain(|config| all || config.config_source == own as i8);
    let configs = configs.into_iter().map(|config| {
        let synonyms = (config.synonyms.iter()).map(
            |it| json!({"name": it.name, "value": it.value, "source": source_name(it.source)}),
        );
        json!({
            "name": config.name,
            "value": config.value,
            "source": source_name(config.config_source),
            "is_sensitive": config.is_sensitive,
            "is_read_only": config.read_only,
            "synonyms": Vec::from_iter(synonyms),
        })
    });
    let configs = Vec::from_iter(configs);
    Ok(json!({"entity_type": entity_type, "entity_name": name, "configs": configs}))
}

fn describe(
    cluster: &mut Cluster,
    resource: &ConfigResource,
    all: bool,
    output: &mut Output,
) -> Result<()> {
    let kind = if all { "All" } else { "Dynamic" };
    let (title, own) = match resource {
        ConfigResource::Topic(name) => (format!("{kind} configs for topic {name}"), Source::Topic),
        ConfigResource::Group(id) => (format!("{kind} configs for group {id}"), Source::Group),
        ConfigResource::Broker(id) => (
            format!("{kind} configs for broker {id}"),
            Source::DynamicBroker,
        ),
        ConfigResource::Loggers(id) => (
            format!("{kind} configs for broker-logger {id}"),
            Source::Logger,
        ),
        ConfigResource::BrokerDefaults => (
            "Default configs for brokers in the cluster".into(),
            Source::DynamicCluster,
        ),
    };
    let configs = cluster.describe_configs(resource)?;
    output.line(format_args!("{title} are:"))?;
    for config in configs
        .iter()
        .filter(|config| all || config.config_source == own as i8)
    {
        let synonyms = config.synonyms.iter().map(|synonym| {
            let value = synonym.value.as_deref().unwrap_or("null");
            format!("{}:{}={value}", source_name(synonym.source), synonym.name)
        });
        output.line(format_args!(
            "  {}={} sensitive={} synonyms={{{}}}",
            config.name,
            config.value.as_deref().unwrap_or("null"),
            config.is_sensitive,
            joined(synonyms, ", "),
        ))?;
    }
    Ok(())
}

pub fn parse_setting(text: &str) -> Result<(String, String), &'static str> {
    match text.split_once('=') {
        Some((name, value)) if !name.trim().is_empty() => Ok((name.trim().into(), value.into())),
        _ => Err("expected NAME=VALUE"),
    }
}

/// Splits at the commas that are outside square brackets.
fn parse_settings(list: &str) -> Result<Vec<(String, String)>> {
    let mut bracketed = false;
    let items = list.split(|character| {
        bracketed = character == '[' || bracketed && character != ']';
        character == ',' && !bracketed
    });
    let parse = |item| {
        let Ok((name, value)) = parse_setting(item) else {
            bail!("--add-config: '{item}' is not NAME=VALUE; write a list as NAME=[a,b]");
        };
        let value = value.trim();
        let list = value
            .strip_prefix('[')
            .and_then(|value| value.strip_suffix(']'));
        Ok((name, list.unwrap_or(value).to_owned()))
    };
    let items = items.filter(|item| !item.trim().is_empty());
    items.map(parse).collect()
}

#[cfg(test)]
mod tests {
    use super::parse_settings;

    #[test]
    fn brackets_keep_a_list_in_one_value() {
        let settings = parse_settings("a=1, b=[x,y],c=,d=e=f").unwrap();
        let expected = [("a", "1"), ("b", "x,y"), ("c", ""), ("d", "e=f")];
        assert_eq!(
            settings,
            expected.map(|(name, value)| (name.into(), value.into()))
        );
        assert!(
            parse_settings("b=x,y")
                .unwrap_err()
                .to_string()
                .contains("'y' is not NAME=VALUE")
        );
    }
}
