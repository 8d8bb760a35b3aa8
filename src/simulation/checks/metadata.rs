//! Every node has the same metadata at the same version, and an epoch has one leader.

use std::collections::BTreeMap;

use uuid::Uuid;

use crate::ids::{LeaderEpoch, NodeId};
use crate::metadata::Image;

#[derive(Default)]
pub struct MetadataHistory {
    /// With the first node that had it.
    by_version: BTreeMap<u64, (NodeId, Vec<String>)>,
    leaders: BTreeMap<(Uuid, usize, LeaderEpoch), NodeId>,
}

impl MetadataHistory {
    pub fn check(&mut self, node: NodeId, version: u64, image: &Image) {
        let text = |record| serde_json::to_string(&record).unwrap();
        let mut records = Vec::from_iter(image.snapshot().into_iter().map(text));
        records.sort();
        let (first, known) = self
            .by_version
            .entry(version)
            .or_insert_with(|| (node, records.clone()));
        let differing = known.iter().zip(&records).find(|(a, b)| a != b);
        assert!(
            *known == records,
            "nodes {first} and {node} have different metadata at version {version}: {differing:?}"
        );
        super::balance::check_moves(image);
        for topic in image.topics() {
            let partitions = topic.partitions.iter().enumerate();
            for (index, state) in partitions.filter(|(_, state)| state.leader != NodeId::NONE) {
                let (name, epoch) = (&topic.name, state.leader_epoch);
                let leader = self
                    .leaders
                    .entry((topic.id, index, epoch))
                    .or_insert(state.leader);
                assert_eq!(
                    *leader, state.leader,
                    "{name}-{index} has two leaders in epoch {epoch}"
                );
            }
        }
    }
}
