//! The layers of broker settings in an image, and what topics inherit from them.

use std::sync::Arc;

use super::defaults::{Defaults, MIN_INSYNC_REPLICAS};
use super::{Image, Topic};
use crate::config::{BrokerConfig, BrokerLayers, Description, Settings, TopicConfig};
use crate::ids::NodeId;

static NO_SETTINGS: Settings = Settings::new();

impl Image {
    /// The bytes a second at which this node copies or sends its throttled replicas.
    pub fn throttle_rate(&self, setting: &str) -> Option<u64> {
        let all = self.broker_layers();
        let mut layers = [all.node, all.cluster, all.start_up].into_iter();
        layers.find_map(|layer| layer.get(setting))?.parse().ok()
    }

    /// What was set while running, for one node or for all.
    pub(super) fn dynamic_settings(&self, node: Option<NodeId>) -> &Settings {
        self.dynamic_settings.get(&node).unwrap_or(&NO_SETTINGS)
    }

    pub fn broker_layers(&self) -> BrokerLayers<'_> {
        BrokerLayers {
            node: self.dynamic_settings(Some(self.config.node_id)),
            cluster: self.dynamic_settings(None),
            start_up: &self.config.given,
        }
    }

    pub(super) fn topic_layers(&self) -> BrokerLayers<'_> {
        BrokerLayers {
            node: &self.node_settings,
            ..self.broker_layers()
        }
    }

    /// A shared setting that was set for one node counts only once every node has it.
    fn resolve_config(&mut self) {
        let mut node = self.broker_layers().node.clone();
        let start_up = match &self.defaults {
            None => BrokerConfig::clone(&self.own_config),
            Some(defaults) => {
                BrokerConfig::shared_names().for_each(|name| drop(node.remove(name)));
                node.extend(defaults.per_node.clone());
                self.own_config.with_shared(&defaults.start_up())
            }
        };
        self.config = Arc::new(start_up.with_dynamic([self.dynamic_settings(None), &node]));
        self.node_settings = node.into();
    }

    pub fn describe_topic(&self, topic: &Topic) -> Vec<Description> {
        let (layers, mut start_up) = (self.topic_layers(), self.config.given.clone());
        let needs_one = |state| topic.min_isr(state) == 1;
        if topic.has_implied_min_isr && topic.partitions.iter().all(needs_one) {
            start_up.remove(MIN_INSYNC_REPLICAS);
        }
        let start_up = &start_up;
        BrokerLayers { start_up, ..layers }.describe_topic(&topic.overrides)
    }

    pub(super) fn resolve(&self, overrides: &Settings) -> Arc<TopicConfig> {
        match overrides.is_empty() {
            true => self.inherited.clone(),
            false => TopicConfig::resolve(overrides, &self.broker_settings).into(),
        }
    }

    pub(super) fn implies_min_isr(&self, overrides: &Settings) -> bool {
        let implies =
            |defaults: &Arc<Defaults>| defaults.implies_min_isr(self.dynamic_settings(None));
        self.defaults.as_ref().is_some_and(implies) && !overrides.contains_key(MIN_INSYNC_REPLICAS)
    }

    /// After a change of the brokers' settings.
    pub(super) fn resolve_again(&mut self) {
        self.resolve_config();
        self.broker_settings = Arc::new(self.topic_layers().merged());
        self.inherited = TopicConfig::resolve(&NO_SETTINGS, &self.broker_settings).into();
        self.groups = self.groups.over(&self.broker_settings).into();
        for topic in self.clone().topics() {
            let config = self.resolve(&topic.overrides);
            let is_implied = self.implies_min_isr(&topic.overrides);
            if config != topic.config || is_implied != topic.has_implied_min_isr {
                self.edit(topic.id, |topic| {
                    (topic.config, topic.has_implied_min_isr) = (config, is_implied);
                });
            }
        }
    }
}
