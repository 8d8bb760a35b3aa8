//! Opens every partition of a node, on the core that owns it.

use std::io;
use std::path::Path;

use futures_util::future::try_join_all;

use crate::host;
use crate::metadata::Image;
use crate::partition::{hosted, owner};
use crate::shard::Shards;
use crate::storage::startup;

/// No journal is emptied before every partition has taken its records from all of them, and
/// nothing is appended before every journal is emptied.
pub async fn recover(shards: &Shards, data_dir: &Path, image: &Image) -> io::Result<()> {
    let (fs, node) = (host::fs(), image.config().node_id);
    let partitions = Vec::from_iter(image.topics().flat_map(|topic| hosted(topic, node)));
    let mut recorded = startup::gather_states(&*fs, data_dir, &partitions, |id| {
        // The replica of a known topic was taken away while this node was down.
        image.was_deleted(id) || image.topic_by_id(id).is_some() && image.brokers().len() > 1
    })?;
    let mut by_core = vec![Vec::new(); shards.count()];
    for topic in image.topics() {
        for partition in hosted(topic, node) {
            let recorded = recorded.remove(&partition.id).unwrap_or_default();
            by_core[owner(topic, partition.id.index, shards.count())].push((partition, recorded));
        }
    }
    let opening = by_core.into_iter().enumerate().map(|(core, partitions)| {
        shards.call(core, |shard| {
            shard.replicas.clone().open_partitions(partitions)
        })
    });
    try_join_all(opening).await?;
    startup::remove_spare_journals(&*fs, data_dir, shards.count())?;
    let started = shards.on_each(|shard| shard.replicas.clone().start());
    started.await.into_iter().collect()
}
