//! The settings that have one value in a cluster, because what is kept or created must not depend
//! on which node leads or is asked. They are the topics' defaults, and those named here.

use super::topic::{self, TOPIC_SETTINGS};
use super::{BrokerConfig, Settings, broker_setting};

/// Unset, these two depend on the cluster's size, so a default that is given still counts as given.
const BY_SIZE: [&str; 2] = ["default.replication.factor", "min.insync.replicas"];

const FIELD_NAMES: &[&str] = &[
    "auto.create.topics.enable",
    "default.replication.factor",
    "delete.topic.enable",
    "num.partitions",
    "offsets.retention.minutes",
    "offsets.topic.num.partitions",
    "offsets.topic.replication.factor",
    "offsets.topic.segment.bytes",
    "producer.id.expiration.ms",
    "share.coordinator.state.topic.min.isr",
    "share.coordinator.state.topic.num.partitions",
    "share.coordinator.state.topic.replication.factor",
    "share.coordinator.state.topic.segment.bytes",
    "transaction.state.log.min.isr",
    "transaction.state.log.num.partitions",
    "transaction.state.log.replication.factor",
    "transaction.state.log.segment.bytes",
    "transactional.id.expiration.ms",
];

/// What `given` makes of a shared setting, in whichever unit it was spelt.
fn value(name: &str, given: &Settings) -> Option<String> {
    match TOPIC_SETTINGS.iter().find(|row| row.synonym == Some(name)) {
        Some(row) => topic::value(row, &Settings::new(), given),
        None => (given.get(name).cloned()).or_else(|| Some(broker_setting(name)?.default?.into())),
    }
}

impl BrokerConfig {
    pub fn shared_names() -> impl Iterator<Item = &'static str> {
        let defaults = TOPIC_SETTINGS.iter().filter(|row| row.has_effect);
        let of_balancing = super::balancing::ROWS.iter().map(|row| row.name);
        (defaults.filter_map(|row| row.synonym))
            .chain(FIELD_NAMES.iter().copied())
            .chain(of_balancing)
    }

    /// The value of a shared setting that nobody has set.
    pub fn shared_default(name: &str) -> Option<String> {
        value(name, &Settings::new())
    }

    /// This node's values, in a form that is the same for files that mean the same.
    pub fn shared_settings(&self) -> Settings {
        let own = |name: &str| {
            let found = value(name, &self.given)?;
            let is_set = match BY_SIZE.contains(&name) {
                true => self.given.contains_key(name),
                false => Some(&found) != Self::shared_default(name).as_ref(),
            };
            is_set.then(|| (name.into(), found))
        };
        Self::shared_names().filter_map(own).collect()
    }

    /// These settings, with the cluster's shared ones in place of this node's.
    pub fn with_shared(&self, shared: &Settings) -> Self {
        let (mut config, own) = (self.clone(), self.shared_settings());
        for name in Self::shared_names().filter(|name| own.get(*name) != shared.get(*name)) {
            config.given.remove(name);
            for fallback in topic::fallbacks(name) {
                config.given.remove(fallback.setting.name);
            }
            config
                .given
                .extend(shared.get(name).map(|value| (name.into(), value.clone())));
        }
        FIELD_NAMES.iter().for_each(|name| config.read_again(name));
        config
    }
}
