//! Broker, topic and group settings, under Kafka's names. Only `files`, `container` and `providers` do I/O.

pub mod balancing;
mod broker;
mod cluster;
mod connections;
pub mod container;
mod describe;
mod dynamic;
mod environment;
pub mod files;
mod foreign;
mod group;
mod listener;
#[cfg(test)]
mod manual;
mod membership;
mod memory;
mod memory_budget;
pub mod properties;
pub mod providers;
mod review;
mod security;
mod setting;
mod shared;
mod topic;
mod unknown;
mod workable;

pub use broker::{
    ADMIN_LISTENER, BrokerConfig, CLUSTER_ID, FOLLOWER_THROTTLE, LEADER_THROTTLE, LogFormat,
    broker_setting,
};
pub use cluster::Voters;
pub use describe::{BrokerLayers, Description, RELEASE, Source};
pub use dynamic::{check_dynamic_default, store_setting};
pub use environment::from_environment;
pub use foreign::is_unsupported_security;
pub use group::{AutoOffsetReset, GroupConfig, GroupConfigs, Tasks, Timing, group_setting};
pub use listener::{Address, Listener, SecurityProtocol};
pub use memory_budget::{MemoryBudget, MemoryUse};
pub use providers::refuse_placeholder;
pub use review::refusals;
pub use security::{JAAS_FILE, JWKS_URL, SecuritySettings};
pub use setting::{ConfigError, Kind, Setting, excerpt};
pub use topic::{TopicConfig, topic_setting};
pub use unknown::misspelling_of;

/// Settings as text, by name.
pub type Settings = std::collections::BTreeMap<String, String>;

#[cfg(test)]
pub fn settings(pairs: &[(&str, &str)]) -> Settings {
    let owned = |&(name, value): &(&str, &str)| (name.to_owned(), value.to_owned());
    pairs.iter().map(owned).collect()
}

#[cfg(test)]
mod tests;
