//! Deciding on changes to the settings of a topic or a group, and to the brokers'.

use std::collections::BTreeSet;

use super::topics::{bad_config, check_topic_name};
use super::{Change, Record, Refusal};
use crate::config::{
    self, BrokerConfig, ConfigError, Kind, Setting, Settings, TopicConfig, excerpt,
};
use crate::ids::NodeId;
use crate::protocol::ErrorCode;

/// Whose settings a request is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resource<'a> {
    Topic(&'a str),
    /// One node, or the defaults of all.
    Broker(Option<NodeId>),
    Group(&'a str),
}

impl<'a> Resource<'a> {
    /// From a request's resource type and name.
    pub fn parse(resource_type: i8, name: &'a str, this_node: NodeId) -> Result<Self, Refusal> {
        match (resource_type, name) {
            (2, _) => Ok(Self::Topic(name)),
            (4, "") => Ok(Self::Broker(None)),
            (4, _) if name == this_node.to_string() => Ok(Self::Broker(Some(this_node))),
            (4, _) => Err(invalid(format!(
                "Unexpected broker id, expected {this_node} or empty string."
            ))),
            (8, _) => Err(invalid(
                "Log levels change only by IncrementalAlterConfigs.",
            )),
            (32, "") => Err(invalid("Group name must not be empty")),
            (32, _) => Ok(Self::Group(name)),
            _ => Err(invalid(format!(
                "Unsupported resource type {resource_type}: only topics, groups, brokers and their loggers have settings."
            ))),
        }
    }

    /// Kafka's code for a bad setting depends on whose it is.
    fn refuse(self, error: ConfigError) -> Refusal {
        match self {
            Self::Topic(_) | Self::Group(_) => bad_config(error),
            Self::Broker(_) => invalid(error),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Set,
    Delete,
    Append,
    Subtract,
}

#[derive(Clone, Copy, Debug)]
pub struct Edit<'a> {
    pub name: &'a str,
    pub operation: Operation,
    pub value: Option<&'a str>,
}

impl Edit<'_> {
    fn check_has_value(&self) -> Result<(), Refusal> {
        if self.value.is_some() || self.operation == Operation::Delete {
            return Ok(());
        }
        let name = excerpt(self.name);
        Err(invalid(format!("Null value not supported for : {name}")))
    }

    fn check_operation(&self, resource: Resource) -> Result<(), Refusal> {
        let setting = match resource {
            Resource::Topic(_) => config::topic_setting(self.name).ok(),
            Resource::Broker(_) => config::broker_setting(self.name),
            Resource::Group(_) => config::group_setting(self.name).ok(),
        };
        if matches!(self.operation, Operation::Set | Operation::Delete)
            || setting.is_some_and(|setting| matches!(setting.kind, Kind::List(_)))
        {
            return Ok(());
        }
        let name = excerpt(self.name);
        let reason =
            format!("Can't append to or subtract from {name}, because its type is not LIST.");
        Err(bad_config(ConfigError(reason)))
    }
}

pub(super) fn invalid(message: impl ToString) -> Refusal {
    Refusal::new(ErrorCode::INVALID_REQUEST, message)
}

impl Change {
    /// Leaves alone the settings that `edits` does not name.
    pub fn edit_settings(&mut self, resource: Resource, edits: &[Edit]) -> Result<(), Refusal> {
        let current = match resource {
            Resource::Topic(name) => {
                (self.image.topic(name)).map_or_else(Settings::new, |topic| topic.overrides.clone())
            }
            Resource::Broker(node) => self.image.dynamic_settings(node).clone(),
            Resource::Group(id) => self.image.groups.own(id).cloned().unwrap_or_default(),
        };
        self.alter(resource, current, edits)
    }

    /// Resets the settings that `edits` does not name.
    pub fn replace_settings(&mut self, resource: Resource, edits: &[Edit]) -> Result<(), Refusal> {
        self.alter(resource, Settings::new(), edits)
    }

    fn alter(
        &mut self,
        resource: Resource,
        mut settings: Settings,
        edits: &[Edit],
    ) -> Result<(), Refusal> {
        if BTreeSet::from_iter(edits.iter().map(|edit| edit.name)).len() < edits.len() {
            return Err(invalid("Error due to duplicate config keys"));
        }
        // Of several faults, Kafka reports the first in this order.
        edits.iter().try_for_each(Edit::check_has_value)?;
        (edits.iter()).try_for_each(|edit| edit.check_operation(resource))?;
        if let Resource::Topic(name) = resource {
            check_topic_name(name)?;
        }
        for edit in edits {
            if edit.operation == Operation::Delete {
                settings.remove(edit.name);
            } else {
                let value = self.edited_value(resource, &settings, edit)?;
                settings.insert(edit.name.into(), value);
            }
        }
        match resource {
            Resource::Topic(name) => {
                TopicConfig::check_together(&settings, &self.image.broker_settings)
                    .map_err(|error| resource.refuse(error))?;
                let topic = self.existing_topic(name)?;
                if settings != topic.overrides {
                    self.push(Record::TopicSettingsReplaced {
                        id: topic.id,
                        overrides: settings,
                    });
                    self.reconsider_elections(Some(topic.id));
                }
            }
            Resource::Group(id) => self.replace_group_settings(id, settings, edits)?,
            Resource::Broker(node) => {
                let mut layers = self.image.broker_layers();
                match node {
                    Some(_) => layers.node = &settings,
                    None => layers.cluster = &settings,
                }
                let merged = layers.merged();
                let config = BrokerConfig::clone(&self.image.own_config);
                let config = config.with_dynamic([layers.cluster, layers.node]);
                TopicConfig::check_together(&Settings::new(), &merged)
                    .and_then(|()| config.check_changed(&merged))
                    .map_err(|error| resource.refuse(error))?;
                if settings != *self.image.dynamic_settings(node) {
                    self.push(Record::BrokerSettingsReplaced { node, settings });
                    self.agree_on_defaults();
                    self.reconsider_elections(None);
                }
            }
        }
        Ok(())
    }

    fn edited_value(
        &self,
        resource: Resource,
        settings: &Settings,
        edit: &Edit,
    ) -> Result<String, Refusal> {
        let refuse = |error| resource.refuse(error);
        let setting = match resource {
            Resource::Topic(_) => config::topic_setting(edit.name).map_err(refuse)?,
            Resource::Broker(node) => {
                let found = self.image.config.check_dynamic(edit.name, node.is_none());
                let setting = found.map_err(refuse)?;
                let value = edit.value.unwrap_or_default();
                config::refuse_placeholder(edit.name, value).map_err(refuse)?;
                setting
            }
            Resource::Group(_) => config::group_setting(edit.name).map_err(refuse)?,
        };
        let (name, value) = (setting.name, edit.value.unwrap_or_default());
        if edit.operation == Operation::Set {
            return setting.check(value).map_err(refuse);
        }
        let current = (settings.get(name).cloned()).or_else(|| self.inherited(resource, setting));
        let named: BTreeSet<_> = value.split(',').map(str::trim).collect();
        let mut items = Vec::from_iter(current.iter().flat_map(|it| it.split_terminator(',')));
        if edit.operation == Operation::Append {
            let present: BTreeSet<_> = items.iter().copied().collect();
            items.extend(named.difference(&present));
        } else {
            items.retain(|item| !named.contains(item));
        }
        setting.check(&items.join(",")).map_err(refuse)
    }

    /// The value that holds while the resource has none of its own.
    fn inherited(&self, resource: Resource, setting: &Setting) -> Option<String> {
        let all = match resource {
            Resource::Topic(_) => self.image.topic_layers().describe_topic(&Settings::new()),
            Resource::Broker(_) => self.image.broker_layers().describe_broker(),
            Resource::Group(_) => self.image.topic_layers().describe_group(&Settings::new()),
        };
        let found = all.into_iter().find(|it| it.setting.name == setting.name);
        found?.value
    }
}
