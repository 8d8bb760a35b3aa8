//! Every committed offset, for measuring lag.

use std::sync::Arc;

use super::Coordinator;
use crate::ids::Offset;

/// Where a group is in a topic.
pub struct Positions {
    pub group: Arc<str>,
    pub topic: String,
    /// Each partition with its committed offset.
    pub offsets: Vec<(i32, Offset)>,
}

impl Coordinator {
    pub fn positions(&self) -> impl Iterator<Item = Positions> {
        self.groups.iter().flat_map(|(id, group)| {
            let id = Arc::<str>::from(&**id);
            let topics = group.offsets.topics().iter();
            topics.map(move |(topic, partitions)| Positions {
                group: id.clone(),
                topic: topic.clone(),
                offsets: (partitions.iter())
                    .map(|(&index, committed)| (index, committed.offset))
                    .collect(),
            })
        })
    }
}
