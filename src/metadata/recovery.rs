//! Going on from a survivor's metadata, which may lack the last changes that a lost quorum made.

use serde::Serialize;

use super::election::{Draft, insert};
use super::{Change, Record};
use crate::ids::{NodeId, ProducerId};

/// More than the lost changes can have used up, even if the old voters run on somewhere.
const SKIPPED_EPOCHS: i32 = 1 << 20;
/// Producer ids keep up with the clock's milliseconds, and these are over a century's.
const SKIPPED_PRODUCER_IDS: i64 = 1 << 42;

/// The partitions, by name, that a recovery leaves short of something.
#[derive(Debug, Default, PartialEq, Eq, Serialize)]
pub struct Prospects {
    pub partition_count: usize,
    /// No survivor has a replica.
    pub without_copy: Vec<String>,
    /// Survivors have replicas, but none that is known to hold every committed record.
    pub without_whole_copy: Vec<String>,
    /// They get a leader, but have too few replicas on survivors for `acks=all`.
    pub below_minimum: Vec<String>,
}

impl Draft<'_> {
    fn go_on_with(&mut self, survivors: &[NodeId]) {
        let state = &mut self.state;
        state.leader_epoch = state.leader_epoch.saturating_add(SKIPPED_EPOCHS);
        state.log_ends.clear();
        // Otherwise the partition waits, and a lost node that does return brings its records back.
        if state.elr.iter().any(|id| survivors.contains(id)) {
            state.recovered_epoch = Some(state.leader_epoch);
            for id in state.replicas.clone() {
                if !survivors.contains(&id) {
                    self.distrust(id);
                    insert(&mut self.state.emptied, id);
                }
            }
        }
        // A lost change may have taken any of them out of the in-sync set, so all are compared.
        let state = &mut self.state;
        (state.restarted, state.copied) = (state.elr.clone(), state.elr.clone());
    }
}

impl Change {
    /// Fences every node, and counts on the survivors' replicas wherever one of them is eligible.
    pub fn go_on_with(&mut self, survivors: &[NodeId]) -> Prospects {
        let all = Vec::from_iter(self.image.brokers().iter().map(|broker| broker.id));
        self.fence(&all);
        self.revise_all(|_| true, |draft| draft.go_on_with(survivors));
        let (_, unused) = self.image.reserve_producer_ids_from(ProducerId::ZERO);
        let end = unused.start.saturating_add(SKIPPED_PRODUCER_IDS);
        self.push(Record::ProducerIdsReserved { end });
        let mut features = (*self.image.features).clone();
        if features.epoch > 0 {
            features.epoch = features.epoch.saturating_add(SKIPPED_EPOCHS.into());
            self.push(Record::FeaturesFinalized(features));
        }
        self.prospects(survivors)
    }

    fn prospects(&self, survivors: &[NodeId]) -> Prospects {
        let left = |ids: &[NodeId]| ids.iter().filter(|id| survivors.contains(id)).count();
        let mut topics = Vec::from_iter(self.image.topics());
        topics.sort_by_key(|topic| &topic.name);
        let mut prospects = Prospects::default();
        for topic in topics {
            prospects.partition_count += topic.partitions.len();
            for (index, state) in topic.partitions.iter().enumerate() {
                let list = match left(&state.replicas) {
                    0 => &mut prospects.without_copy,
                    _ if left(&state.elr) == 0 => &mut prospects.without_whole_copy,
                    count if count < topic.min_isr(state) => &mut prospects.below_minimum,
                    _ => continue,
                };
                list.push(format!("{}-{index}", topic.name));
            }
        }
        prospects
    }
}
