//! Opens every partition of a node, on the core that owns it.

use std::io;
use std::path::Path;

use futures_util::future::try_join_all;

use crate::coordinator::Coordinators;
use crate::host;
use crate::metadata::Image;
use crate::partition::{hosted, owner};
use crate::shard::Shards;
use crate::storage::startup::{self, ReplayMemory};

/// An open partition takes more than this, even if it is empty.
const LEAST_BYTES_PER_PARTITION: u64 = 2 << 10;

/// Opens the partitions that must be open before the node serves. [`open_deferred`] follows it.
///
/// No journal is emptied before every partition has taken its records from all of them, and
/// nothing is appended before every journal is emptied.
pub async fn recover(
    shards: &Shards,
    data_dir: &Path,
    image: &Image,
    memory: u64,
) -> io::Result<()> {
    let (fs, node) = (host::fs(), image.config().node_id);
    let partitions = Vec::from_iter(image.topics().flat_map(|topic| hosted(topic, node)));
    if partitions.len() as u64 > memory / LEAST_BYTES_PER_PARTITION {
        return Err(io::Error::other(format!(
            "{} partitions do not fit in {} MiB of memory; give the broker more",
            partitions.len(),
            memory >> 20
        )));
    }
    let replay = ReplayMemory::within(memory);
    let mut recorded = startup::gather_states(&*fs, data_dir, &partitions, replay, |id| {
        // The replica of a known topic was taken away while this node was down.
        image.was_deleted(id) || image.topic_by_id(id).is_some() && image.brokers().len() > 1
    })?;
    let mut now = vec![Vec::new(); shards.count()];
    let mut deferred = now.clone();
    for topic in image.topics() {
        // In a cluster, the controller must know of every unusable copy before it may elect one.
        // Coordinators read their partitions at once.
        let is_needed =
            image.config().is_clustered() || Coordinators::TOPICS.contains(&&*topic.name);
        for partition in hosted(topic, node) {
            let recorded = recorded.remove(&partition.id).unwrap_or_default();
            let by_core = match is_needed || !recorded.may_defer() {
                true => &mut now,
                false => &mut deferred,
            };
            by_core[owner(topic, partition.id.index, shards.count())].push((partition, recorded));
        }
    }
    if deferred.iter().any(|partitions| !partitions.is_empty()) {
        for (core, partitions) in deferred.into_iter().enumerate() {
            shards.send(core, |shard| shard.replicas.defer(partitions));
        }
    }
    let opening = now.into_iter().enumerate().map(|(core, partitions)| {
        shards.call(core, |shard| {
            shard.replicas.clone().open_partitions(partitions)
        })
    });
    try_join_all(opening).await?;
    startup::remove_spare_journals(&*fs, data_dir, shards.count())?;
    let started = shards.on_each(|shard| shard.replicas.clone().start());
    started.await.into_iter().collect()
}

/// Has the cores open the others in the background.
pub fn open_deferred(shards: &Shards) {
    let all = shards.clone();
    shards.send(0, |_| {
        host::spawn(async move {
            (all.on_each(|shard| shard.replicas.clone().open_deferred())).await;
            (all.on_each(|shard| async move { shard.replicas.note_node_opened() })).await;
        });
    });
}
