//! The partitions' directories, and whether they are all that Kafka's metadata knows of.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, Result};
use uuid::Uuid;

use super::super::files::METADATA_LOG;
use super::super::kraft::{Metadata, Partition, Topic};
use super::super::{Identity, Report};
use crate::host::disk::Fs;
use crate::ids::NodeId;
use crate::metadata::{check_topic_name, id};
use crate::storage::handover::{self, DELETED_SUFFIX, directory_name};

const FUTURE_SUFFIX: &str = "-future";
const TIERED_STORAGE_TOPIC: &str = "__remote_log_metadata";
/// Lower ids of a directory mean that it is unassigned, lost or not yet known.
const FIRST_DIRECTORY_ID: u128 = 100;

/// The topic id in each partition's directory, by topic name and partition.
pub struct Layout(BTreeMap<(String, i32), Option<Uuid>>);

impl Layout {
    pub fn read(fs: &dyn Fs, directory: &Path, report: &mut Report) -> Result<Self> {
        let (mut found, mut deleted) = (BTreeMap::new(), BTreeSet::new());
        for entry in fs.list(directory)? {
            let name = entry.name;
            if !entry.is_directory || name == METADATA_LOG {
                continue;
            } else if name.ends_with(FUTURE_SUFFIX) {
                report.refuse(format!(
                    "{name} is being moved between log directories; let Kafka finish that"
                ));
            } else if name.ends_with(DELETED_SUFFIX) {
                deleted.insert(name);
            } else if let Some((topic, index)) = handover::parse_directory_name(&name) {
                let path = directory.join(&name);
                let id = handover::read_identity(fs, &path);
                let id = id.with_context(|| format!("cannot read {path:?}"))?;
                found.insert((topic.into(), index), id);
            }
        }
        report.note_names("deleted by Kafka, and removed at the first start", deleted);
        Ok(Self(found))
    }

    /// A topic has the partitions up to its highest, so those that are not here count as missing.
    pub fn guess_metadata(&self, node: NodeId, report: &mut Report) -> Metadata {
        report.note(
            "without the metadata there are no users or ACLs, and nothing shows whether \
             other brokers held further partitions",
        );
        let mut by_name = BTreeMap::<&str, Vec<(i32, Option<Uuid>)>>::new();
        for ((topic, index), id) in &self.0 {
            by_name.entry(topic).or_default().push((*index, *id));
        }
        if by_name.contains_key(TIERED_STORAGE_TOPIC) {
            report.refuse("tiered storage was in use, so some records may not be on this disk");
        }
        let mut metadata = Metadata::default();
        for (name, found) in by_name {
            let here = |&(index, _): &(i32, _)| {
                let mut partition = Partition::default();
                partition.replicas.push(node);
                (index, partition)
            };
            let topic = Topic {
                name: name.into(),
                partitions: found.iter().map(here).collect(),
            };
            let id = found.iter().find_map(|(_, id)| *id);
            metadata.topics.insert(id.unwrap_or_else(id::random), topic);
        }
        metadata
    }

    pub fn check_against(mut self, metadata: &Metadata, identity: &Identity, report: &mut Report) {
        let node = identity.node_id;
        for other in metadata.brokers.iter().filter(|&&broker| broker != node) {
            report.refuse(format!(
                "broker {other} is in the cluster too; move its partitions to broker {node}, \
                 stop it, and unregister it with kafka-cluster.sh"
            ));
        }
        if metadata.is_leaving_zookeeper {
            report.refuse("Kafka's migration from ZooKeeper is unfinished");
        }
        let mut names = BTreeSet::new();
        for (id, topic) in &metadata.topics {
            let (name, count) = (&topic.name, topic.partitions.len());
            if let Err(invalid) = check_topic_name(name) {
                report.refuse(invalid.message);
            } else if !names.insert(name) {
                report.refuse(format!("two topics are called {name}"));
            } else if count == 0 || !topic.partitions.keys().copied().eq(0..count as i32) {
                report.refuse(format!("topic {name} lacks some of its partitions"));
            }
            for (&index, partition) in &topic.partitions {
                let found = self.0.remove(&(name.clone(), index));
                if let Some(fault) = fault(partition, *id, found, identity) {
                    report.refuse(format!("{} {fault}", directory_name(name, index)));
                }
            }
        }
        for ((topic, index), id) in self.0 {
            let name = directory_name(&topic, index);
            match id.is_some_and(|id| metadata.deleted_topics.contains(&id)) {
                true => report.note(format!("{name} is a deleted topic's, and is not served")),
                false => report.refuse(format!(
                    "{name} is in no topic that Kafka's metadata has; move it out of the directory"
                )),
            }
        }
    }
}

/// `found` is the topic id in the partition's directory, if there is a directory.
fn fault(
    partition: &Partition,
    topic: Uuid,
    found: Option<Option<Uuid>>,
    identity: &Identity,
) -> Option<String> {
    let is_elsewhere = |directory: &Uuid| {
        directory.as_u128() >= FIRST_DIRECTORY_ID && *directory != identity.directory_id
    };
    Some(match found {
        _ if partition.replicas != [identity.node_id] => format!(
            "has its replicas on brokers {:?}, and not on broker {} alone",
            partition.replicas, identity.node_id
        ),
        None if partition.directories.iter().any(is_elsewhere) => {
            "is in another log directory; move it here with kafka-reassign-partitions.sh".into()
        }
        None => "has no directory here; it is in another log directory, or lost, \
                 or so new that Kafka must be started once more"
            .into(),
        Some(Some(other)) if other != topic => format!(
            "holds topic {}, where the metadata has {}",
            id::to_text(other),
            id::to_text(topic)
        ),
        Some(_) => return None,
    })
}
