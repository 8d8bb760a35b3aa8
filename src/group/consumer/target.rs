//! A consumer group's target assignment.

use std::collections::BTreeMap;

use super::assignor::Candidate;
use super::{Assignor, Consumer, Partition, Refusal};
use crate::group::budget::Growth;
use crate::group::modern::partitions::Subscription;
use crate::group::modern::{TARGET_BYTES, check_room};
use crate::group::{Settings, Step, Topics};

impl Consumer {
    /// Costs nothing unless something has changed. If it fails, the old target stays.
    pub(super) fn refresh_target(
        &mut self,
        has_resubscribed: bool,
        topics: &impl Topics,
        step: &Step,
    ) -> Result<(), Refusal> {
        self.refresh_epoch(has_resubscribed, topics);
        self.assign_if_due(step, |group| {
            let assignor = group.assignor(step.settings);
            Ok((assignor.name(), group.assign(assignor, topics, step)?))
        })
    }

    /// The one that most members ask for.
    pub(super) fn assignor(&self, settings: &Settings) -> Assignor {
        let default = settings.consumer.default_assignor;
        let mut votes = BTreeMap::<Assignor, usize>::new();
        for member in self.stored.members().values() {
            if let Some(assignor) = member.assignor.as_deref().and_then(Assignor::named) {
                *votes.entry(assignor).or_default() += 1;
            }
        }
        let winner = (votes.into_iter()).max_by_key(|&(it, count)| (count, it == default));
        winner.map_or(default, |(assignor, _)| assignor)
    }

    fn assign(
        &self,
        assignor: Assignor,
        topics: &impl Topics,
        step: &Step,
    ) -> Result<Vec<Vec<Partition>>, Refusal> {
        let stored = &self.stored;
        let mut alike = BTreeMap::<_, (_, Vec<usize>)>::new();
        let mut candidates = Vec::new();
        for (slot, (id, member)) in stored.members().iter().enumerate() {
            let entry = alike.entry((member.pattern(), &member.topic_names));
            entry.or_insert((member, Vec::new())).1.push(slot);
            candidates.push(Candidate {
                instance_id: member.instance_id.as_deref(),
                previous: stored.target(id),
            });
        }
        // The stored state holds a pattern's topics once, but each subscription below gets a copy.
        let matched = (alike.values()).map(|it| stored.subscription(it.0)[1].len());
        let copies = (matched.sum::<usize>()).saturating_sub(stored.subscribed_topics().len());
        check_room(Growth::Existing, copies * TARGET_BYTES, step)?;
        let subscriptions = alike.into_values().map(|(member, members)| {
            let names = stored.subscription(member).into_iter().flatten();
            let found = names.filter_map(|name| topics.by_name(name));
            Subscription {
                topics: found.map(|it| (it.id, it.partition_count)).collect(),
                members,
            }
        });
        Ok(assignor.assign(&subscriptions.collect::<Vec<_>>(), &candidates))
    }
}
