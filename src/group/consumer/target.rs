//! The target assignment: noticing that it is out of date, and making the next.

use std::collections::BTreeMap;
use std::hash::Hasher;

use siphasher::sip::SipHasher13;

use super::assignment::by_topic;
use super::assignor::{Candidate, Subscription};
use super::stored::{HELD_BYTES, TARGET_BYTES};
use super::update::{check_fits, check_room};
use super::{Assignor, Consumer, Partition, Refusal};
use crate::group::budget::Growth;
use crate::group::record::{ConsumerRecord, FIXED_BYTES_MAX, StoredTargetEpoch};
use crate::group::{Settings, Step, Topics};
use crate::metrics::{EventKind, event};

impl Consumer {
    /// Costs nothing unless something has changed. If it fails, the old target stays.
    pub(super) fn refresh_target(
        &mut self,
        has_resubscribed: bool,
        topics: &impl Topics,
        step: &Step,
    ) -> Result<(), Refusal> {
        let version = Some(topics.version());
        let seen = std::mem::replace(&mut self.topics_seen, version);
        if seen != version || has_resubscribed {
            let hash = self.hash_topics(topics);
            let has_changed = hash != self.stored.topics_hash();
            // A member's removal has raised the epoch already, and left the hash to us.
            let is_raised = seen.is_none() && self.stored.is_target_stale();
            if has_resubscribed || has_changed && !is_raised {
                self.raise_epoch(hash);
            } else if has_changed {
                self.write_epoch(self.stored.epoch(), hash);
            }
        }
        // Members that arrive in a crowd share a run, so that a large group cannot hold the core.
        let interval = step.settings.consumer.assignment_interval;
        if !self.stored.is_target_stale()
            || (self.assigned_at).is_some_and(|at| step.now.instant < at + interval)
        {
            return Ok(());
        }
        self.assigned_at = Some(step.now.instant);
        self.assign(topics, step).inspect_err(|refusal| {
            tracing::error!(group = ?step.group_id, "cannot assign: {}", refusal.message);
        })
    }

    /// Zero if none of the subscribed topics exists.
    pub(super) fn hash_topics(&self, topics: &impl Topics) -> i64 {
        let names = self.stored.subscribed_topics().into_iter();
        let hashes = names.filter_map(|name| topics.by_name(name)).map(|topic| {
            let mut hasher = SipHasher13::new();
            hasher.write(topic.id.as_bytes());
            hasher.write(&(topic.partition_count as u64).to_be_bytes());
            hasher.finish() as i64
        });
        hashes.fold(0, i64::wrapping_add)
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

    fn assign(&mut self, topics: &impl Topics, step: &Step) -> Result<(), Refusal> {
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
        let assignor = self.assignor(step.settings);
        let targets = assignor.assign(&subscriptions.collect::<Vec<_>>(), &candidates);

        let before: usize = candidates.iter().map(|it| it.previous.len()).sum();
        let after: usize = targets.iter().map(Vec::len).sum();
        let bytes = after.saturating_sub(before) * (TARGET_BYTES + HELD_BYTES);
        check_room(Growth::Existing, bytes, step)?;
        let mut records = Vec::new();
        for (id, target) in stored.members().keys().zip(&targets) {
            if !stored.has_target(id) || stored.target(id) != target {
                let bytes = step.group_id.len() + id.len() + current_bytes_max(target);
                check_fits(bytes, "assignment of one member", step)?;
                let target = Some(by_topic(target));
                records.push(ConsumerRecord::Target(id.to_string(), target));
            }
        }
        // The epoch goes last: after a crash in between, the assignor runs again.
        records.push(ConsumerRecord::TargetEpoch(Some(StoredTargetEpoch {
            epoch: stored.epoch(),
            timestamp: step.now.timestamp,
        })));
        tracing::info!(
            group = ?step.group_id,
            epoch = stored.epoch(),
            members = targets.len(),
            "assigned {after} partitions with the {} assignor",
            assignor.name()
        );
        event(
            EventKind::Rebalance,
            format_args!("group {}: {} members", step.group_id, targets.len()),
        );
        records.into_iter().for_each(|record| self.write(record));
        Ok(())
    }
}

/// The largest record of a member that holds these, with a part of each topic being revoked.
fn current_bytes_max(partitions: &[Partition]) -> usize {
    let topics = partitions.chunk_by(|a, b| a.0 == b.0).count();
    FIXED_BYTES_MAX + 64 * topics + 8 * partitions.len()
}
