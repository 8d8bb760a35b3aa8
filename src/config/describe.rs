//! Where each setting's value comes from, as DescribeConfigs tells it.

use std::collections::BTreeSet;

use super::broker::{BROKER_SETTINGS, broker_setting};
use super::group::{self, table};
use super::topic::{self, FALLBACKS, TOPIC_SETTINGS};
use super::{BrokerConfig, Setting, Settings, dynamic};

/// The numbers are those of the protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Topic = 1,
    DynamicBroker = 2,
    DynamicCluster = 3,
    StartUp = 4,
    Default = 5,
    Logger = 6,
    Group = 8,
}

/// A broker's settings, strongest first.
#[derive(Clone, Copy)]
pub struct BrokerLayers<'a> {
    /// Set while running, for this node alone.
    pub node: &'a Settings,
    /// Set while running, for every node.
    pub cluster: &'a Settings,
    pub start_up: &'a Settings,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Synonym {
    pub name: &'static str,
    pub value: String,
    pub source: Source,
}

#[derive(Debug)]
pub struct Description {
    /// What goes before the setting's name and its synonyms', if it is one listener's.
    pub prefix: String,
    pub setting: &'static Setting,
    pub value: Option<String>,
    pub read_only: bool,
    /// The places that give this setting a value, strongest first.
    pub synonyms: Vec<Synonym>,
}

/// Described among a node's settings, since the protocol has no other place for it.
pub const RELEASE: Setting = super::broker::row(
    "skidway.release",
    super::Kind::Text,
    &[],
    "The version of Skidway that the node runs. It cannot be set.",
);

impl Description {
    pub fn name(&self) -> String {
        format!("{}{}", self.prefix, self.setting.name)
    }

    pub fn of_the_release() -> Self {
        Self {
            prefix: String::new(),
            setting: &RELEASE,
            value: Some(env!("CARGO_PKG_VERSION").into()),
            read_only: true,
            synonyms: Vec::new(),
        }
    }

    /// Puts the default that this node has fitted to its machine in the place of the table's.
    pub fn fit_to(&mut self, config: &BrokerConfig) {
        let name = self.setting.name;
        if let Some(fitted) = config.fitted(name)
            && self.source() == Source::Default
        {
            let (value, source) = (fitted.to_string(), Source::Default);
            self.value = Some(value.clone());
            self.synonyms = vec![Synonym {
                name,
                value,
                source,
            }];
        }
    }

    pub fn source(&self) -> Source {
        self.synonyms
            .first()
            .map_or(Source::Default, |synonym| synonym.source)
    }
}

impl BrokerLayers<'_> {
    pub fn merged(&self) -> Settings {
        let layers = [self.start_up, self.cluster, self.node]
            .into_iter()
            .flatten();
        layers
            .map(|(name, value)| (name.clone(), value.clone()))
            .collect()
    }

    pub fn describe_topic(&self, overrides: &Settings) -> Vec<Description> {
        let merged = self.merged();
        let describe = |setting: &'static Setting| {
            let own = overrides.get(setting.name).map(|value| Synonym {
                name: setting.name,
                value: value.clone(),
                source: Source::Topic,
            });
            let inherited = setting
                .synonym
                .into_iter()
                .flat_map(|name| self.synonyms(name));
            Some(Description {
                prefix: String::new(),
                setting,
                value: Some(topic::value(setting, overrides, &merged)?),
                read_only: false,
                synonyms: own.into_iter().chain(inherited).collect(),
            })
        };
        TOPIC_SETTINGS.iter().filter_map(describe).collect()
    }

    pub fn describe_group(&self, own: &Settings) -> Vec<Description> {
        let broker = &self.merged();
        let describe = |row: &'static table::Row| {
            let setting = &row.setting;
            let synonym = |value: &str, source| Synonym {
                name: setting.name,
                value: value.into(),
                source,
            };
            let given = own.get(setting.name).map(|it| synonym(it, Source::Group));
            let inherited = match setting.synonym {
                Some(name) => self.synonyms(name),
                None => Vec::from_iter(setting.default.map(|it| synonym(it, Source::Default))),
            };
            Description {
                prefix: String::new(),
                setting,
                value: Some(group::Values { own, broker }.text(row)),
                read_only: false,
                synonyms: given.into_iter().chain(inherited).collect(),
            }
        };
        let mut all = Vec::from_iter(table::ROWS.iter().map(describe));
        all.retain(|it| {
            it.setting.name != table::TASK_OFFSET_INTERVAL || it.source() != Source::Default
        });
        all
    }

    pub fn describe_broker(&self) -> Vec<Description> {
        let describe = |setting: &'static Setting| {
            let synonyms = self.synonyms(setting.name);
            Description {
                prefix: String::new(),
                setting,
                value: synonyms.first().map(|synonym| synonym.value.clone()),
                read_only: !dynamic::may_change(setting.name),
                synonyms,
            }
        };
        let general = BROKER_SETTINGS.values().map(describe);
        general.chain(self.describe_listeners()).collect()
    }

    /// What was set for single listeners while running.
    fn describe_listeners(&self) -> impl Iterator<Item = Description> {
        let names = BTreeSet::from_iter(self.node.keys().chain(self.cluster.keys()));
        names.into_iter().filter_map(|name| {
            let (_, setting) = dynamic::listener_setting(name)?;
            let layers = [
                (self.node, Source::DynamicBroker),
                (self.cluster, Source::DynamicCluster),
                (self.start_up, Source::StartUp),
            ];
            let synonyms = Vec::from_iter(layers.into_iter().filter_map(|(layer, source)| {
                Some(Synonym {
                    name: setting.name,
                    value: layer.get(name)?.clone(),
                    source,
                })
            }));
            Some(Description {
                prefix: name.strip_suffix(setting.name)?.into(),
                setting,
                value: synonyms.first().map(|synonym| synonym.value.clone()),
                read_only: false,
                synonyms,
            })
        })
    }

    /// Only what was set for every node while running.
    pub fn describe_cluster(&self) -> Vec<Description> {
        let none = &Settings::new();
        let mut all = BrokerLayers {
            node: none,
            start_up: none,
            cluster: self.cluster,
        }
        .describe_broker();
        all.retain(|description| description.source() == Source::DynamicCluster);
        for description in &mut all {
            description.synonyms.truncate(1);
        }
        all
    }

    fn synonyms(&self, name: &'static str) -> Vec<Synonym> {
        let fallback = FALLBACKS
            .iter()
            .find(|fallback| fallback.setting.name == name);
        let first = fallback.map_or(name, |fallback| fallback.stands_in_for);
        let others = topic::fallbacks(first).map(|fallback| fallback.setting.name);
        let family: Vec<_> = std::iter::once(first).chain(others).collect();
        let layers = [
            (Some(self.node), Source::DynamicBroker),
            (Some(self.cluster), Source::DynamicCluster),
            (Some(self.start_up), Source::StartUp),
            (None, Source::Default),
        ];
        let in_layer = |(layer, source): (Option<&Settings>, Source), name: &'static str| {
            let value = match layer {
                Some(layer) => layer.get(name)?.clone(),
                None => broker_setting(name)?.default?.into(),
            };
            Some(Synonym {
                name,
                value,
                source,
            })
        };
        layers
            .into_iter()
            .flat_map(|layer| family.iter().filter_map(move |name| in_layer(layer, name)))
            // Kafka's list starts at the name that was asked for, and is empty without it.
            .skip_while(|synonym| synonym.name != name)
            .collect()
    }
}
