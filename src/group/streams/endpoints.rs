//! Which instance of the application has the state of which partitions, for interactive queries.

use std::hash::Hasher;

use siphasher::sip::SipHasher13;

use super::Streams;
use super::task::by_role;
use crate::group::Topics;
use crate::protocol::messages::{EndpointPartitions, EndpointToPartitions, TaskIds};
use crate::protocol::{Version, write_versioned};

impl Streams {
    /// A member is sent the endpoints whenever its epoch of them differs. This is a hash and not a
    /// count, so that a new coordinator cannot give an old epoch to other endpoints.
    pub(super) fn endpoints_epoch(&mut self, topics: &impl Topics) -> i32 {
        let basis = (self.revision, topics.version());
        if let Some((_, epoch)) = self.live.endpoints.filter(|it| it.0 == basis) {
            return epoch;
        }
        let (endpoints, mut hasher) = (self.endpoints(topics), SipHasher13::new());
        hasher.write(&write_versioned(&endpoints, Version::new(0, 0)));
        // A client starts at 0 or -1, with none.
        let epoch = match endpoints.is_empty() {
            true => 0,
            false => (hasher.finish() as i32 & i32::MAX).max(1),
        };
        self.live.endpoints = Some((basis, epoch));
        epoch
    }

    pub(super) fn endpoints(&self, topics: &impl Topics) -> Vec<EndpointToPartitions> {
        let endpoints = self.stored.members().iter().filter_map(|(id, member)| {
            let user_endpoint = member.user_endpoint.clone()?;
            let tasks = by_role(self.stored.current(id).assigned.keys());
            let copies = [tasks.standby_tasks, tasks.warmup_tasks].concat();
            Some(EndpointToPartitions {
                user_endpoint,
                active_partitions: self.inputs_of(&tasks.active_tasks, topics),
                standby_partitions: self.inputs_of(&copies, topics),
            })
        });
        endpoints.collect()
    }

    /// A topic may have fewer partitions than its subtopology has tasks.
    fn inputs_of(&self, tasks: &[TaskIds], topics: &impl Topics) -> Vec<EndpointPartitions> {
        let mut all = Vec::new();
        for TaskIds {
            subtopology_id,
            partitions,
        } in tasks
        {
            let part = (self.topology())
                .and_then(|it| it.sorted.subtopologies.get(it.place_of(subtopology_id)?));
            let names = part.into_iter().flat_map(|it| it.inputs());
            for topic in names.filter_map(|name| topics.by_name(name)) {
                let end = partitions.partition_point(|&it| it < topic.partition_count as i32);
                all.extend((end > 0).then(|| EndpointPartitions {
                    topic: topic.name.to_owned(),
                    partitions: partitions[..end].to_vec(),
                }));
            }
        }
        all
    }
}
