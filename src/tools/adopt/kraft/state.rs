//! What Kafka's metadata records add up to. No I/O.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use uuid::Uuid;

use super::records::{
    AclRecord, ConfigRecord, DelegationTokenRecord, FRAME_VERSION, FeatureRecord, NO_LEADER_CHANGE,
    PartitionChangeRecord, PartitionRecord, ProducerIdsRecord, QuotaRecord, RemoveScramRecord,
    ScramRecord, TOPIC_RESOURCE, TopicRecord, kind,
};
use crate::config::Settings;
use crate::ids::{LeaderEpoch, NodeId, ProducerId};
use crate::protocol::{Reader, Version};

#[derive(Debug, Default)]
pub struct Metadata {
    pub brokers: BTreeSet<NodeId>,
    pub topics: BTreeMap<Uuid, Topic>,
    /// Those since the snapshot.
    pub deleted_topics: BTreeSet<Uuid>,
    /// By resource type and name.
    pub settings: BTreeMap<(i8, String), Settings>,
    pub credentials: BTreeMap<(String, i8), ScramRecord>,
    pub acls: BTreeMap<Uuid, AclRecord>,
    pub features: BTreeMap<String, i16>,
    pub next_producer_id: ProducerId,
    /// By their entity and key, in words.
    pub quotas: BTreeMap<String, QuotaRecord>,
    pub delegation_tokens: BTreeSet<String>,
    pub is_leaving_zookeeper: bool,
    /// The records of a transaction that has not ended. If it never does, they do not count.
    transaction: Option<Vec<Bytes>>,
}

#[derive(Debug)]
pub struct Topic {
    pub name: String,
    pub partitions: BTreeMap<i32, Partition>,
}

#[derive(Debug, Default)]
pub struct Partition {
    pub replicas: Vec<NodeId>,
    /// One for each replica, or none before Kafka 3.7.
    pub directories: Vec<Uuid>,
    pub leader_epoch: LeaderEpoch,
}

/// Of the types whose later versions could change what we read.
fn newest_version(kind: u8) -> u8 {
    match kind {
        kind::PARTITION | kind::PARTITION_CHANGE => 2,
        kind::REGISTER_BROKER => 0x7f,
        _ if kind::OF_NO_CONCERN.contains(&kind) => 0x7f,
        _ => 0,
    }
}

impl Metadata {
    pub fn settings_of(&self, resource_type: i8, name: &str) -> Settings {
        let found = self.settings.get(&(resource_type, name.into()));
        found.cloned().unwrap_or_default()
    }

    pub fn apply(&mut self, value: Bytes) -> Result<()> {
        let [FRAME_VERSION, kind, version, ..] = value[..] else {
            bail!("it is not a metadata record");
        };
        ensure!(
            version <= newest_version(kind),
            "version {version} of record type {kind} needs a newer Skidway"
        );
        match (kind, &mut self.transaction) {
            (kind::BEGIN, _) => self.transaction = Some(Vec::new()),
            (kind::ABORT, _) => self.transaction = None,
            (kind::END, transaction) => {
                let records = transaction.take().unwrap_or_default();
                records.into_iter().try_for_each(|held| self.apply(held))?;
            }
            (_, Some(records)) => records.push(value),
            (_, None) => self.change(kind, Version::new(version.into(), 0), &value.slice(3..))?,
        }
        Ok(())
    }

    fn change(&mut self, kind: u8, version: Version, body: &Bytes) -> Result<()> {
        let mut reader = Reader::new(body);
        match kind {
            kind::REGISTER_BROKER => drop(self.brokers.insert(reader.read(version)?)),
            kind::UNREGISTER_BROKER => drop(self.brokers.remove(&reader.read(version)?)),
            kind::TOPIC => {
                let TopicRecord { name, id } = reader.read(version)?;
                let partitions = BTreeMap::new();
                self.topics.insert(id, Topic { name, partitions });
            }
            kind::REMOVE_TOPIC => {
                let id = reader.read(version)?;
                let topic = self.topics.remove(&id).context(UNKNOWN_TOPIC)?;
                self.settings.remove(&(TOPIC_RESOURCE, topic.name));
                self.deleted_topics.insert(id);
            }
            kind::PARTITION => {
                let record: PartitionRecord = reader.read(version)?;
                let topic = self.topics.get_mut(&record.topic).context(UNKNOWN_TOPIC)?;
                let partition = Partition {
                    replicas: record.replicas,
                    directories: record.directories,
                    leader_epoch: record.leader_epoch,
                };
                topic.partitions.insert(record.index, partition);
            }
            kind::PARTITION_CHANGE => self.change_partition(reader.read(version)?)?,
            kind::CONFIG => {
                let record: ConfigRecord = reader.read(version)?;
                let resource = (record.resource_type, record.resource);
                let settings = self.settings.entry(resource).or_default();
                match record.value {
                    Some(value) => settings.insert(record.name, value),
                    None => settings.remove(&record.name),
                };
            }
            kind::SCRAM => {
                let record: ScramRecord = reader.read(version)?;
                (self.credentials).insert((record.user.clone(), record.mechanism), record);
            }
            kind::REMOVE_SCRAM => {
                let RemoveScramRecord { user, mechanism } = reader.read(version)?;
                self.credentials.remove(&(user, mechanism));
            }
            kind::ACL => {
                let record: AclRecord = reader.read(version)?;
                self.acls.insert(record.id, record);
            }
            kind::REMOVE_ACL => drop(self.acls.remove(&reader.read::<Uuid>(version)?)),
            kind::FEATURE => {
                let FeatureRecord { name, level } = reader.read(version)?;
                self.features.insert(name, level);
            }
            kind::PRODUCER_IDS => {
                let ProducerIdsRecord { next, .. } = reader.read(version)?;
                self.next_producer_id = self.next_producer_id.max(next);
            }
            kind::QUOTA => self.change_quota(reader.read(version)?),
            kind::DELEGATION_TOKEN => {
                let DelegationTokenRecord { id, .. } = reader.read(version)?;
                self.delegation_tokens.insert(id);
            }
            kind::REMOVE_DELEGATION_TOKEN => {
                (self.delegation_tokens).remove(&reader.read::<String>(version)?);
            }
            kind::ZOOKEEPER_MIGRATION => {
                // 0 is no migration, and 3 one that is over.
                self.is_leaving_zookeeper = matches!(reader.read::<i8>(version)?, 1 | 2);
            }
            _ if kind::OF_NO_CONCERN.contains(&kind) => {}
            _ => bail!("record type {kind} needs a newer Skidway"),
        }
        Ok(())
    }

    fn change_partition(&mut self, change: PartitionChangeRecord) -> Result<()> {
        let topic = self.topics.get_mut(&change.topic).context(UNKNOWN_TOPIC)?;
        let partition = topic.partitions.get_mut(&change.index);
        let partition = partition.context("it changes a partition that does not exist")?;
        if change.leader != NO_LEADER_CHANGE {
            partition.leader_epoch = partition.leader_epoch.saturating_add(1);
        }
        if let Some(replicas) = change.replicas {
            partition.replicas = replicas;
        }
        if let Some(directories) = change.directories {
            partition.directories = directories;
        }
        Ok(())
    }

    fn change_quota(&mut self, record: QuotaRecord) {
        let parts = record.entity.iter().map(|entity| {
            let name = entity.entity_name.as_ref().map(|name| format!("{name:?}"));
            format!(
                "{}={}",
                entity.entity_type,
                name.as_deref().unwrap_or("<default>")
            )
        });
        let parts = Vec::from_iter(BTreeSet::from_iter(parts)).join(" ");
        let quota = format!("{} for {parts}", record.key);
        match record.remove {
            true => self.quotas.remove(&quota),
            false => self.quotas.insert(quota, record),
        };
    }
}

const UNKNOWN_TOPIC: &str = "it is about a topic that does not exist";
