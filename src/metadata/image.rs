//! The metadata at one moment.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use rpds::{HashTrieMapSync, HashTrieSetSync};
use uuid::Uuid;

use super::changed_topics::ChangedTopics;
use super::cordons::Cordon;
use super::defaults::{Defaults, SAFE_REPLICA_COUNT};
use super::features::FinalizedFeatures;
use super::{Broker, PartitionState, Record, Users};
use crate::config::{Address, BrokerConfig, GroupConfigs, Settings, TopicConfig};
use crate::host::hash::RandomState;
use crate::ids::{NodeId, ProducerId};
use crate::quota::Quotas;
use crate::security::authorizer::Acls;

#[derive(Clone, Debug, PartialEq)]
pub struct Topic {
    pub id: Uuid,
    pub name: Arc<str>,
    pub partitions: Vec<PartitionState>,
    /// The settings that were given for this topic.
    pub overrides: Settings,
    pub config: Arc<TopicConfig>,
    /// No setting gives `min.insync.replicas`: it comes from the cluster's size.
    pub(super) has_implied_min_isr: bool,
    /// How many partitions were created before this topic. It is fixed while the process runs
    /// and is never stored: partition `p` lives on core `(spread + p) % cores`.
    pub spread: usize,
}

impl Topic {
    pub fn partition(&self, index: i32) -> Option<&PartitionState> {
        self.partitions.get(usize::try_from(index).ok()?)
    }

    pub fn has_settings_of(&self, other: &Self) -> bool {
        self.overrides == other.overrides
            && self.config == other.config
            && self.has_implied_min_isr == other.has_implied_min_isr
    }

    /// Whether `setting`, a list of throttled replicas, names `node`'s copy of a partition.
    pub fn throttles(&self, setting: &str, index: i32, node: NodeId) -> bool {
        let list = self.overrides.get(setting);
        list.is_some_and(|list| {
            let replica = format!("{index}:{node}");
            list.split(',').any(|item| item == "*" || item == replica)
        })
    }

    /// The size below which the in-sync set holds the high watermark still.
    pub fn min_isr(&self, state: &PartitionState) -> usize {
        match state.replication_factor() {
            // Two replicas were chosen to outlast one node's absence.
            ..SAFE_REPLICA_COUNT if self.has_implied_min_isr => 1,
            factor => self.config.min_insync_replicas.min(factor),
        }
    }
}

/// Clones share their maps, so that a change costs the same however many topics there are.
#[derive(Clone, Debug)]
pub struct Image {
    pub cluster_id: Arc<str>,
    pub users: Arc<Users>,
    pub acls: Arc<Acls>,
    pub quotas: Arc<Quotas>,
    pub features: Arc<FinalizedFeatures>,
    pub groups: Arc<GroupConfigs>,
    pub(super) own_config: Arc<BrokerConfig>,
    pub(super) config: Arc<BrokerConfig>,
    /// `None` for a node alone.
    pub(super) defaults: Option<Arc<Defaults>>,
    /// Sorted by id.
    brokers: Arc<Vec<Broker>>,
    pub(super) cordons: Arc<BTreeMap<NodeId, Cordon>>,
    by_name: HashTrieMapSync<Arc<str>, Arc<Topic>, RandomState>,
    by_id: HashTrieMapSync<Uuid, Arc<Topic>, RandomState>,
    /// The names that hold a dot or an underscore, by [`metric_name`].
    by_metric_name: HashTrieMapSync<String, Arc<str>, RandomState>,
    deleted: HashTrieSetSync<Uuid, RandomState>,
    pub(super) changed_topics: ChangedTopics,
    pub(super) dynamic_settings: Arc<BTreeMap<Option<NodeId>, Settings>>,
    /// What counts here of the settings that were given to single nodes while running.
    pub(super) node_settings: Arc<Settings>,
    /// What topics inherit: the dynamic settings over those of start-up.
    pub(super) broker_settings: Arc<Settings>,
    /// What they come to for a topic that has no settings of its own.
    pub(super) inherited: Arc<TopicConfig>,
    pub(super) partition_count: usize,
    pub(super) partitions_ever_created: usize,
    producer_ids_end: ProducerId,
}

/// Kafka's metrics cannot tell a dot from an underscore, so two topics may not differ only in that.
fn metric_name(name: &str) -> Option<String> {
    name.contains(['.', '_']).then(|| name.replace('.', "_"))
}

impl Image {
    /// An empty cluster. A node alone is its one broker, so its listeners must be bound already.
    pub fn new(cluster_id: &str, config: &BrokerConfig) -> Self {
        let alone = (!config.is_clustered()).then(|| Broker::local(config));
        Self {
            cluster_id: cluster_id.into(),
            users: Arc::default(),
            acls: Arc::default(),
            quotas: Arc::default(),
            features: Arc::default(),
            groups: GroupConfigs::new(&config.given).into(),
            own_config: Arc::new(config.clone()),
            config: Arc::new(config.clone()),
            defaults: None,
            brokers: Arc::new(Vec::from_iter(alone)),
            cordons: Arc::default(),
            by_name: Default::default(),
            by_id: Default::default(),
            by_metric_name: Default::default(),
            deleted: Default::default(),
            changed_topics: Default::default(),
            dynamic_settings: Arc::default(),
            node_settings: Arc::default(),
            broker_settings: Arc::new(config.given.clone()),
            inherited: TopicConfig::resolve(&Settings::new(), &config.given).into(),
            partition_count: 0,
            partitions_ever_created: 0,
            producer_ids_end: ProducerId::ZERO,
        }
    }

    /// The settings in force: those set while running, over the cluster's shared ones, over this node's.
    pub fn config(&self) -> &BrokerConfig {
        &self.config
    }

    pub fn brokers(&self) -> &[Broker] {
        &self.brokers
    }

    pub fn broker(&self, id: NodeId) -> Option<&Broker> {
        Some(&self.brokers[self.position_of(id).ok()?])
    }

    fn position_of(&self, broker: NodeId) -> Result<usize, usize> {
        self.brokers.binary_search_by_key(&broker, |known| known.id)
    }

    /// The unfenced brokers that have a listener of this name, each with its address there.
    pub fn endpoints<'a>(
        &'a self,
        listener: &'a str,
    ) -> impl Iterator<Item = (&'a Broker, &'a Address)> {
        self.brokers
            .iter()
            .filter(|broker| !broker.is_fenced)
            .filter_map(move |broker| Some((broker, broker.endpoints.get(listener)?)))
    }

    pub fn topic(&self, name: &str) -> Option<&Arc<Topic>> {
        self.by_name.get(name)
    }

    pub fn topic_by_id(&self, id: Uuid) -> Option<&Arc<Topic>> {
        self.by_id.get(&id)
    }

    /// In no particular order.
    pub fn topics(&self) -> impl Iterator<Item = &Arc<Topic>> {
        self.by_id.values()
    }

    /// Remembered at least until the topic's directories are gone. A quorum cannot remember for a
    /// node that is away, but it never loses a topic, so there every unknown one was deleted.
    pub fn was_deleted(&self, id: Uuid) -> bool {
        self.deleted.contains(&id) || (self.config.is_clustered() && !self.by_id.contains_key(&id))
    }

    /// The partitions ever created and those that exist, which no change of topics leaves the same.
    pub fn partition_totals(&self) -> (usize, usize) {
        (self.partitions_ever_created, self.partition_count)
    }

    pub fn forget_deleted(&mut self) {
        self.deleted = Default::default();
    }

    pub(super) fn colliding_name(&self, name: &str) -> Option<&Arc<str>> {
        self.by_metric_name.get(&metric_name(name)?)
    }

    /// The ids may be issued once the record is durable. None is below `floor`.
    pub fn reserve_producer_ids_from(&self, floor: ProducerId) -> (Vec<Record>, Range<ProducerId>) {
        const BLOCK: i64 = 1000;
        let start = self.producer_ids_end.max(floor);
        let end = start.saturating_add(BLOCK);
        (vec![Record::ProducerIdsReserved { end }], start..end)
    }

    /// After an unclean start, which may have lost records that consumers have already read.
    pub fn raise_leader_epochs(&self) -> Vec<Record> {
        let leader = self.config.node_id;
        Vec::from_iter((!self.by_id.is_empty()).then_some(Record::LeaderEpochsRaised { leader }))
    }

    /// A record about a topic that does not exist changes nothing.
    pub fn apply(&mut self, record: &Record) {
        match record {
            Record::TopicCreated {
                id,
                name,
                partitions,
                overrides,
            } => {
                let name: Arc<str> = name.as_str().into();
                if let Some(metric_name) = metric_name(&name) {
                    self.by_metric_name.insert_mut(metric_name, name.clone());
                }
                self.put(Topic {
                    id: *id,
                    name,
                    partitions: partitions.clone(),
                    overrides: overrides.clone(),
                    config: self.resolve(overrides),
                    has_implied_min_isr: self.implies_min_isr(overrides),
                    spread: self.partitions_ever_created,
                });
                self.count_new_partitions(partitions.len());
            }
            Record::TopicDeleted { id } => self.remove(*id),
            Record::PartitionsAdded { id, partitions } => {
                if self.edit(*id, |topic| topic.partitions.extend_from_slice(partitions)) {
                    self.count_new_partitions(partitions.len());
                }
            }
            Record::TopicSettingsReplaced { id, overrides } => {
                let resolved = (self.resolve(overrides), self.implies_min_isr(overrides));
                self.edit(*id, |topic| {
                    topic.overrides = overrides.clone();
                    (topic.config, topic.has_implied_min_isr) = resolved;
                });
            }
            Record::BrokerSettingsReplaced { node, settings } => {
                Arc::make_mut(&mut self.dynamic_settings).insert(*node, settings.clone());
                self.resolve_again();
            }
            Record::GroupSettingsReplaced { group, settings } => {
                Arc::make_mut(&mut self.groups).replace(group, settings, &self.broker_settings);
            }
            Record::DefaultsAgreed(defaults) => {
                self.defaults = Some(Arc::new(defaults.clone()));
                self.resolve_again();
            }
            Record::FeaturesFinalized(features) => self.features = Arc::new(features.clone()),
            Record::AclCreated { acl } => Arc::make_mut(&mut self.acls).insert(acl),
            Record::AclDeleted { acl } => Arc::make_mut(&mut self.acls).remove(acl),
            Record::QuotasReplaced { entity, rates } => {
                Arc::make_mut(&mut self.quotas).replace(entity, rates)
            }
            Record::CredentialSet { .. }
            | Record::CredentialRemoved { .. }
            | Record::DecoySeedChosen { .. } => Arc::make_mut(&mut self.users).apply(record),
            Record::ProducerIdsReserved { end } => {
                self.producer_ids_end = self.producer_ids_end.max(*end)
            }
            Record::LeaderEpochsRaised { leader } => {
                let raise = |topic: &mut Topic| {
                    let states = topic.partitions.iter_mut();
                    for state in states.filter(|state| state.leader == *leader) {
                        state.leader_epoch = state.leader_epoch.saturating_add(1);
                        state.partition_epoch = state.partition_epoch.saturating_add(1);
                    }
                };
                for id in self.by_id.clone().keys() {
                    self.edit(*id, raise);
                }
            }
            Record::PartitionsChanged { id, partitions } => {
                self.edit(*id, |topic| {
                    for (index, state) in partitions {
                        if let Some(slot) = topic.partitions.get_mut(*index as usize) {
                            slot.clone_from(state);
                        }
                    }
                });
            }
            Record::BrokerChanged(broker) => match self.position_of(broker.id) {
                Ok(at) => Arc::make_mut(&mut self.brokers)[at] = broker.clone(),
                Err(at) => Arc::make_mut(&mut self.brokers).insert(at, broker.clone()),
            },
            Record::CordonChanged { id, cordon } => {
                let cordons = Arc::make_mut(&mut self.cordons);
                cordons.remove(id);
                cordons.extend(cordon.map(|cordon| (*id, cordon)));
            }
            Record::BrokerRemoved { id } => {
                Arc::make_mut(&mut self.brokers).retain(|broker| broker.id != *id)
            }
        }
    }

    /// The fewest records that rebuild this image, but for its memory of deleted topics.
    pub fn snapshot(&self) -> Vec<Record> {
        let end = self.producer_ids_end;
        let mut records = vec![Record::ProducerIdsReserved { end }];
        for (node, settings) in BTreeMap::clone(&self.dynamic_settings) {
            records.push(Record::BrokerSettingsReplaced { node, settings });
        }
        if self.config.is_clustered() {
            records.extend(self.brokers.iter().cloned().map(Record::BrokerChanged));
        }
        records.extend(
            self.cordons
                .iter()
                .map(|(&id, &cordon)| Record::CordonChanged {
                    id,
                    cordon: Some(cordon),
                }),
        );
        let defaults = self.defaults.as_deref().cloned();
        records.extend(defaults.map(Record::DefaultsAgreed));
        if self.features.epoch > 0 {
            records.push(Record::FeaturesFinalized((*self.features).clone()));
        }
        records.extend(self.group_settings_snapshot());
        records.extend(self.users.snapshot());
        for (entity, rates) in self.quotas.iter() {
            let (entity, rates) = (entity.clone(), rates.clone());
            records.push(Record::QuotasReplaced { entity, rates });
        }
        let acls = self.acls.iter().cloned();
        records.extend(acls.map(|acl| Record::AclCreated { acl }));
        let mut topics: Vec<_> = self.topics().collect();
        topics.sort_by_key(|topic| topic.spread);
        records.extend(topics.into_iter().map(|topic| Record::TopicCreated {
            id: topic.id,
            name: topic.name.to_string(),
            partitions: topic.partitions.clone(),
            overrides: topic.overrides.clone(),
        }));
        records
    }

    /// The image that a snapshot stands for, with the topics of this one on the same cores.
    pub fn restored(&self, snapshot: &[Record]) -> Self {
        let mut image = Self::new(&self.cluster_id, &self.own_config);
        snapshot.iter().for_each(|record| image.apply(record));
        for known in self.topics() {
            image.edit(known.id, |topic| topic.spread = known.spread);
        }
        image
    }

    /// Says whether the topic exists.
    pub(super) fn edit(&mut self, id: Uuid, edit: impl FnOnce(&mut Topic)) -> bool {
        let Some(mut topic) = self.topic_by_id(id).map(|topic| Topic::clone(topic)) else {
            return false;
        };
        edit(&mut topic);
        self.put(topic);
        true
    }

    fn count_new_partitions(&mut self, count: usize) {
        self.partition_count += count;
        self.partitions_ever_created += count;
    }

    fn put(&mut self, topic: Topic) {
        let topic = Arc::new(topic);
        self.changed_topics.note(topic.id);
        self.by_name.insert_mut(topic.name.clone(), topic.clone());
        self.by_id.insert_mut(topic.id, topic);
    }

    fn remove(&mut self, id: Uuid) {
        let Some(topic) = self.topic_by_id(id).cloned() else {
            return;
        };
        self.changed_topics.note(id);
        self.by_id.remove_mut(&id);
        self.by_name.remove_mut(&topic.name);
        if let Some(metric_name) = metric_name(&topic.name) {
            self.by_metric_name.remove_mut(&metric_name);
        }
        if !self.config.is_clustered() {
            self.deleted.insert_mut(id);
        }
        self.partition_count -= topic.partitions.len();
    }
}
