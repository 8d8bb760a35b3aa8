//! Makes a snapshot from which Kafka starts as if it had fetched it from another controller. No I/O.

use std::collections::BTreeMap;

use bytes::Bytes;

use super::records::{
    AclRecord, BROKER_RESOURCE, ConfigRecord, FIRST_VERSION, FeatureRecord, GROUP_RESOURCE,
    KraftVersion, PartitionRecord, ProducerIdsRecord, QuotaRecord, ScramRecord, SnapshotFooter,
    SnapshotHeader, TOPIC_RESOURCE, TopicRecord, Voter, Voters, framed, kind, unframed,
};
use super::{SNAPSHOT_EXTENSION, control};
use crate::batch::{self, BatchBuilder, Codec};
use crate::config::Settings;
use crate::ids::{LeaderEpoch, NodeId, Offset, ProducerId, Timestamp};
use crate::metadata::{Record, id};
use crate::protocol::Wire;

pub const METADATA_VERSION: &str = "metadata.version";
const EPOCH: LeaderEpoch = LeaderEpoch(1);
/// Kafka reads batches of up to 8 MiB.
const BATCH_BYTES: usize = 256 << 10;

/// Kafka's records for the records of a Skidway snapshot.
pub fn translate(
    features: &BTreeMap<String, i16>,
    records: &[Record],
    node: NodeId,
) -> Vec<Vec<u8>> {
    let mut features = Vec::from_iter(features);
    features.sort_by_key(|(name, _)| *name != METADATA_VERSION);
    let feature = |(name, &level): (&String, &i16)| {
        let name = name.clone();
        framed(kind::FEATURE, &FeatureRecord { name, level })
    };
    let mut values = Vec::from_iter(features.into_iter().map(feature));
    for record in records {
        match record {
            Record::TopicCreated {
                id,
                name,
                partitions,
                overrides,
            } => {
                let topic = TopicRecord {
                    name: name.clone(),
                    id: *id,
                };
                values.push(framed(kind::TOPIC, &topic));
                for (state, index) in partitions.iter().zip(0..) {
                    let partition = PartitionRecord {
                        index,
                        topic: *id,
                        replicas: vec![node],
                        isr: vec![node],
                        leader: node,
                        leader_epoch: state.leader_epoch,
                        ..PartitionRecord::default()
                    };
                    values.push(framed(kind::PARTITION, &partition));
                }
                values.extend(settings(TOPIC_RESOURCE, name, overrides));
            }
            Record::BrokerSettingsReplaced {
                node,
                settings: given,
            } => {
                let resource = node.map_or(String::new(), |node| node.to_string());
                values.extend(settings(BROKER_RESOURCE, &resource, given));
            }
            Record::GroupSettingsReplaced {
                group,
                settings: given,
            } => values.extend(settings(GROUP_RESOURCE, group, given)),
            Record::AclCreated { acl } => {
                let acl = AclRecord {
                    id: id::random(),
                    resource_type: acl.resource_type as i8,
                    name: acl.name.clone(),
                    pattern_type: acl.pattern_type as i8,
                    principal: acl.principal.clone(),
                    host: acl.host.clone(),
                    operation: acl.operation as i8,
                    permission: acl.permission as i8,
                };
                values.push(framed(kind::ACL, &acl));
            }
            Record::QuotasReplaced { entity, rates } => {
                for (quota, rate) in rates {
                    let record = QuotaRecord {
                        entity: entity.to_wire(),
                        key: quota.name().into(),
                        value_bits: rate.to_bits(),
                        remove: false,
                    };
                    values.push(framed(kind::QUOTA, &record));
                }
            }
            Record::CredentialSet { user, credential } => {
                let [salt, stored_key, server_key] =
                    credential.stored().map(Bytes::copy_from_slice);
                let credential = ScramRecord {
                    user: user.clone(),
                    mechanism: credential.hash as i8,
                    salt,
                    stored_key,
                    server_key,
                    iterations: credential.iterations as i32,
                };
                values.push(framed(kind::SCRAM, &credential));
            }
            // Kafka refuses a record that does not raise the next id.
            Record::ProducerIdsReserved {
                end: next @ ProducerId(1..),
            } => {
                let ids = ProducerIdsRecord {
                    broker: node,
                    broker_epoch: -1,
                    next: *next,
                };
                values.push(framed(kind::PRODUCER_IDS, &ids));
            }
            _ => {}
        }
    }
    values
}

fn settings(resource_type: i8, resource: &str, settings: &Settings) -> Vec<Vec<u8>> {
    let record = |(name, value): (&String, &String)| ConfigRecord {
        resource_type,
        resource: resource.into(),
        name: name.clone(),
        value: Some(value.clone()),
    };
    let records = settings.iter().map(record);
    Vec::from_iter(records.map(|record| framed(kind::CONFIG, &record)))
}

pub fn snapshot_name(end_offset: Offset) -> String {
    format!("{end_offset:020}-{EPOCH:010}{SNAPSHOT_EXTENSION}")
}

/// A `voter` makes the quorum a dynamic one. Without, Kafka goes by `controller.quorum.voters`.
pub fn snapshot(values: &[Vec<u8>], voter: Option<Voter>, now_ms: Timestamp) -> Vec<u8> {
    let mut file = Batches::new(Offset::ZERO, now_ms);
    let header = SnapshotHeader {
        version: 0,
        last_timestamp: now_ms,
    };
    file.push_control(control::SNAPSHOT_HEADER, &header);
    if let Some(voter) = voter {
        let (version, voters) = (0, vec![voter]);
        file.push_control(control::KRAFT_VERSION, &KraftVersion { version, level: 1 });
        file.push_control(control::VOTERS, &Voters { version, voters });
    }
    file.end_batch(true);
    file.push_all(values);
    file.push_control(control::SNAPSHOT_FOOTER, &SnapshotFooter::default());
    file.end_batch(true);
    file.bytes
}

/// The content of a snapshot or of a segment.
pub struct Batches {
    pub bytes: Vec<u8>,
    builder: BatchBuilder,
    next_offset: Offset,
    now_ms: Timestamp,
}

impl Batches {
    pub fn new(next_offset: Offset, now_ms: Timestamp) -> Self {
        Self {
            bytes: Vec::new(),
            builder: BatchBuilder::new(Codec::None),
            next_offset,
            now_ms,
        }
    }

    pub fn push_all(&mut self, values: &[Vec<u8>]) {
        for value in values {
            self.builder.push(self.now_ms, None, Some(value));
            if self.builder.size() >= BATCH_BYTES {
                self.end_batch(false);
            }
        }
        self.end_batch(false);
    }

    fn push_control(&mut self, kind: i16, message: &impl Wire) {
        let (key, value) = (control::key(kind), unframed(message, FIRST_VERSION));
        self.builder.push(self.now_ms, Some(&key), Some(&value));
    }

    fn end_batch(&mut self, is_control: bool) {
        let (start, count) = (self.bytes.len(), self.builder.record_count());
        if count > 0 {
            self.builder.set_control(is_control);
            self.builder.finish_into(&mut self.bytes);
            batch::stamp(&mut self.bytes[start..], self.next_offset, EPOCH);
            self.next_offset += count as i64;
        }
    }
}
