//! The one value that a cluster has for each shared setting, out of those that its nodes were given.
//!
//! A value changes when every node has the same new one. So a rolling restart changes it, and a
//! node that is started with the wrong file does not.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

use super::{Broker, Change, Image, Record};
use crate::config::{BrokerConfig, Settings};

pub(super) const MIN_INSYNC_REPLICAS: &str = "min.insync.replicas";
/// From this many nodes on, a topic has this many replicas unless a setting says otherwise.
pub(super) const SAFE_REPLICA_COUNT: usize = 3;
const UNCLEAN_ELECTIONS: &str = "unclean.leader.election.enable";

/// The limits past which something is deleted, each with a value under which nothing is.
const LIMITS: [(&str, &str); 6] = [
    ("log.cleaner.delete.retention.ms", "3153600000000"),
    ("log.retention.bytes", "-1"),
    ("log.retention.ms", "-1"),
    ("offsets.retention.minutes", "2147483647"),
    ("producer.id.expiration.ms", "2147483647"),
    ("transactional.id.expiration.ms", "2147483647"),
];

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Defaults {
    /// In place of the values that each node started with.
    start_up: Settings,
    /// In place of those that were set for single nodes while running.
    pub(super) per_node: Settings,
    /// Every node has told its own, which one of format 1 has not.
    is_settled: bool,
    has_enough_nodes: bool,
}

impl Defaults {
    /// With what the cluster's size implies.
    pub(super) fn start_up(&self) -> Settings {
        let mut settings = self.start_up.clone();
        if self.has_enough_nodes {
            let factor = SAFE_REPLICA_COUNT.to_string();
            (settings.entry("default.replication.factor".into())).or_insert(factor);
            (settings.entry(MIN_INSYNC_REPLICAS.into())).or_insert("2".into());
        }
        settings
    }

    /// Whether `min.insync.replicas` comes from the cluster's size alone.
    pub(super) fn implies_min_isr(&self, cluster_wide: &Settings) -> bool {
        let layers = [&self.start_up, &self.per_node, cluster_wide];
        self.has_enough_nodes && !layers.iter().any(|it| it.contains_key(MIN_INSYNC_REPLICAS))
    }
}

/// One node's values of one setting.
#[derive(Clone, Copy, PartialEq)]
struct Values<'a> {
    per_node: Option<&'a String>,
    start_up: Option<&'a String>,
}

impl<'a> Values<'a> {
    fn of(name: &str, per_node: &'a Settings, start_up: &'a Settings) -> Self {
        Self {
            per_node: per_node.get(name),
            start_up: start_up.get(name),
        }
    }

    fn strongest(self, name: &str, image: &'a Image) -> Option<&'a String> {
        let cluster_wide = image.dynamic_settings(None).get(name);
        self.per_node.or(cluster_wide).or(self.start_up)
    }
}

/// Higher for a value that keeps more.
fn caution(name: &str, value: Option<&String>) -> u64 {
    let value = value
        .cloned()
        .or_else(|| BrokerConfig::shared_default(name));
    match value.as_deref() {
        Some("false") if name == UNCLEAN_ELECTIONS => 1,
        Some(limit) if LIMITS.iter().any(|(known, _)| *known == name) => {
            limit.parse().unwrap_or(u64::MAX)
        }
        _ => 0,
    }
}

fn unanimous<T: PartialEq>(mut all: impl Iterator<Item = T>) -> Option<T> {
    all.next().filter(|first| all.all(|other| other == *first))
}

impl Image {
    /// The values of the nodes that have told theirs.
    fn values_of(&self, name: &str) -> Vec<Values<'_>> {
        let told = self.brokers().iter().filter_map(|broker| {
            let per_node = self.dynamic_settings(Some(broker.id));
            Some(Values::of(name, per_node, broker.settings.as_ref()?))
        });
        told.collect()
    }

    fn next_defaults(&self) -> Option<Defaults> {
        let count = self.brokers().len();
        let told = self.brokers().iter().flat_map(|it| &it.settings).count();
        let settled = self.defaults.as_deref().filter(|it| it.is_settled);
        let mut next = Defaults {
            is_settled: told == count,
            has_enough_nodes: self.uncordoned().count() >= SAFE_REPLICA_COUNT,
            ..Defaults::default()
        };
        for name in BrokerConfig::shared_names() {
            let all = self.values_of(name);
            let chosen = match settled {
                Some(present) => Values {
                    per_node: unanimous(all.iter().map(|it| it.per_node))
                        .unwrap_or(present.per_node.get(name)),
                    start_up: unanimous(all.iter().map(|it| it.start_up))
                        .unwrap_or(present.start_up.get(name)),
                },
                // At first it is the one that keeps most, or else the commonest.
                None => *all.iter().min_by_key(|values| {
                    let support = all.iter().filter(|other| other == values).count();
                    let keeps = [values.strongest(name, self), values.start_up];
                    Reverse((keeps.map(|value| caution(name, value)), support))
                })?,
            };
            let named = |value: &String| (name.to_owned(), value.clone());
            next.per_node.extend(chosen.per_node.map(named));
            next.start_up.extend(chosen.start_up.map(named));
        }
        if 2 * told <= count {
            // The first node to return after an upgrade may be the one that differs.
            for (name, keeps_all) in LIMITS.into_iter().chain([(UNCLEAN_ELECTIONS, "false")]) {
                next.per_node.remove(name);
                next.start_up.insert(name.into(), keeps_all.into());
            }
        }
        Some(next)
    }

    /// The shared settings in which this node differs from the cluster, each as a phrase.
    pub fn differing_settings(&self) -> Vec<String> {
        let id = self.config.node_id;
        let shown = |value: Option<&String>| value.map_or("the default".into(), String::clone);
        let told = self.broker(id).and_then(|broker| broker.settings.as_ref());
        let (Some(defaults), Some(told)) = (&self.defaults, told) else {
            return Vec::new();
        };
        let difference = |name| {
            let own = Values::of(name, self.dynamic_settings(Some(id)), told);
            let agreed = Values::of(name, &defaults.per_node, &defaults.start_up);
            let [own, agreed] = [own, agreed].map(|it| shown(it.strongest(name, self)));
            (own != agreed).then(|| format!("{name} is {own} here and {agreed} in the cluster"))
        };
        BrokerConfig::shared_names()
            .filter_map(difference)
            .collect()
    }
}

impl Change {
    /// After a node has come or gone, or its settings have changed.
    pub fn agree_on_defaults(&mut self) {
        if !self.image.config.is_clustered() {
            return;
        }
        let next = self.image.next_defaults();
        if let Some(next) = next.filter(|next| Some(next) != self.image.defaults.as_deref()) {
            self.push(Record::DefaultsAgreed(next));
            self.reconsider_elections(None);
        }
    }

    /// Every voter is known from the start, so that the first topic has replicas on all of them.
    pub fn found_cluster(&mut self, founder: Broker, others: impl Iterator<Item = Broker>) {
        self.push(Record::BrokerChanged(founder));
        if self.image.topics().next().is_some() {
            // Its records were written under its settings.
            self.agree_on_defaults();
        }
        for mut other in others {
            other.is_fenced = true;
            self.push(Record::BrokerChanged(other));
        }
        self.choose_first_level();
        self.agree_on_defaults();
    }
}
