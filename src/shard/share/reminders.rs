//! Gets dead letters written when no member fetches. A new leader does not know which groups read
//! its partitions, so the share coordinators tell it where letters wait.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use futures_util::future::join_all;

use crate::host;
use crate::ids::NodeId;
use crate::protocol::messages::{ShareAcknowledgeRequest, SharePartitionName};
use crate::shard::Shard;
use crate::share::{Coordinator, Key};

const INTERVAL: Duration = Duration::from_secs(2);
const VERSION: i16 = 2;
/// So that a request stays well inside what any node takes, even with the longest ids.
const NAMES_PER_REQUEST: usize = 128;

/// A reminder that is lost, or that comes too early, is made up for by the next.
pub async fn keep_reminding(shard: Rc<Shard>) {
    loop {
        host::sleep(INTERVAL).await;
        let mut keys = Vec::new();
        let gather = |it: &Coordinator| keys.extend(it.with_dead_letters().iter().cloned());
        shard.coordinators.shares.inspect(gather).await;
        let leaders = by_leader(&shard, keys).into_iter();
        join_all(leaders.map(|(leader, names)| remind(&shard, leader, names))).await;
    }
}

fn by_leader(shard: &Shard, keys: Vec<Key>) -> BTreeMap<NodeId, Vec<SharePartitionName>> {
    let (image, mut leaders) = (shard.image(), BTreeMap::<_, Vec<_>>::new());
    for key in keys.into_iter().filter(|_| image.serves_share_groups()) {
        let partition = (image.topic_by_id(key.topic)).and_then(|it| it.partition(key.index));
        let leader = partition.map_or(NodeId::NONE, |it| it.leader);
        leaders.entry(leader).or_default().push(SharePartitionName {
            group_id: key.group.to_string(),
            topic_id: key.topic,
            partition_index: key.index,
        });
    }
    leaders.remove(&NodeId::NONE);
    leaders
}

async fn remind(shard: &Rc<Shard>, leader: NodeId, names: Vec<SharePartitionName>) {
    if leader == shard.config.node_id {
        return shard.resume_dead_letters(names).await;
    }
    for part in names.chunks(NAMES_PER_REQUEST) {
        let request = ShareAcknowledgeRequest {
            with_dead_letters: part.to_vec(),
            ..Default::default()
        };
        let image = shard.image();
        if let Err(error) = shard.peers.call(&image, leader, VERSION, &request).await {
            tracing::debug!("cannot remind node {leader} of dead letters: {error}");
            return;
        }
    }
}

impl Shard {
    /// Opens those share partitions. Each then reads its state, and stays until its letters are stored.
    pub async fn resume_dead_letters(self: &Rc<Self>, names: Vec<SharePartitionName>) {
        for name in names {
            let key = Key {
                group: name.group_id.into(),
                topic: name.topic_id,
                index: name.partition_index,
            };
            let topic = self.image().topic_by_id(key.topic).cloned();
            if let Some(at) = topic.and_then(|it| self.locate(&it, key.index).ok()) {
                let open =
                    move |owner: Rc<Self>| std::future::ready(owner.share_or_new(key).is_ok());
                self.call(at.core, open).await;
            }
            host::yield_if_needed().await;
        }
    }
}
