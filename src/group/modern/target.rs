//! The target assignment: noticing that it is out of date, storing the next, and moving towards it.

use std::hash::Hasher;

use siphasher::sip::SipHasher13;

use super::{
    CurrentAssignment, HELD_BYTES, Item, MemberState, Modern, Protocol, TARGET_BYTES, check_fits,
    check_room,
};
use crate::group::budget::Growth;
use crate::group::record::{ModernRecord, StoredTargetEpoch};
use crate::group::{Step, Topics};
use crate::metrics::{EventKind, event};
use crate::protocol::Refusal;

impl<P: Protocol> Modern<P> {
    /// Raises the epoch if a subscription or a subscribed topic has changed. Otherwise it is free.
    pub fn refresh_epoch(&mut self, has_resubscribed: bool, topics: &impl Topics) {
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
    }

    pub fn hash_topics(&self, topics: &impl Topics) -> i64 {
        hash_topics(self.stored.subscribed_topics(), topics)
    }

    /// Runs the assignor if the target is stale and it is time to. If it fails, the old target
    /// stays. `assign` gives its own name, and each member's sorted target in the order of their ids.
    pub fn assign_if_due(
        &mut self,
        step: &Step,
        assign: impl FnOnce(&Self) -> Result<(&'static str, Vec<Vec<P::Item>>), Refusal>,
    ) -> Result<(), Refusal> {
        // Members that arrive in a crowd share a run, so that a large group cannot hold the core.
        let interval = P::timing(step.config()).assignment_interval;
        if !self.stored.is_target_stale()
            || (self.assigned_at).is_some_and(|at| step.now.instant < at + interval)
        {
            return Ok(());
        }
        self.assigned_at = Some(step.now.instant);
        let written = assign(self).and_then(|(name, it)| self.write_targets(name, it, step));
        written.inspect_err(|refusal| {
            tracing::error!(group = ?step.group_id, "cannot assign: {}", refusal.message);
        })
    }

    /// Whether there is room for targets of `count` items in all, each with this much text.
    pub fn check_room_for(&self, count: usize, text: usize, step: &Step) -> Result<(), Refusal> {
        let ids = self.stored.members().keys();
        let before: usize = ids.map(|id| self.stored.target(id).len()).sum();
        let each = TARGET_BYTES + HELD_BYTES + 2 * text;
        check_room(Growth::Existing, count.saturating_sub(before) * each, step)
    }

    fn write_targets(
        &mut self,
        assignor: &str,
        targets: Vec<Vec<P::Item>>,
        step: &Step,
    ) -> Result<(), Refusal> {
        let stored = &self.stored;
        let count: usize = targets.iter().map(Vec::len).sum();
        self.check_room_for(count, 0, step)?;
        let mut records = Vec::new();
        for (id, target) in stored.members().keys().zip(&targets) {
            if !stored.has_target(id) || stored.target(id) != target {
                let bytes = step.group_id.len() + id.len() + Item::record_bytes_max(target);
                check_fits(bytes, "assignment of one member", step)?;
                let target = Some(P::write_target(target));
                records.push(ModernRecord::Target(id.to_string(), target));
            }
        }
        // The epoch goes last: after a crash in between, the assignor runs again.
        records.push(ModernRecord::TargetEpoch(Some(StoredTargetEpoch {
            epoch: stored.epoch(),
            timestamp: step.now.timestamp,
        })));
        tracing::info!(
            group = ?step.group_id,
            epoch = stored.epoch(),
            members = targets.len(),
            "assigned {count} {} with the {assignor} assignor",
            P::Item::PLURAL
        );
        event(
            EventKind::Rebalance,
            format_args!("group {}: {} members", step.group_id, targets.len()),
        );
        records.into_iter().for_each(|record| self.write(record));
        Ok(())
    }

    /// Stores a member's next assignment, if it is one. Returns whether it is assigned other items.
    pub fn move_member(
        &mut self,
        id: &str,
        next: Option<CurrentAssignment<P::Item>>,
        step: &Step,
    ) -> bool {
        let old = self.stored.current(id);
        let Some(next) = next.filter(|next| next != old) else {
            return false;
        };
        let has_changed = !next.assigned.keys().eq(old.assigned.keys());
        self.write_current(id, &next);
        self.rebalances.remove(id);
        if next.state == MemberState::Revoking {
            self.start_rebalance_timer(id, step);
        }
        has_changed
    }
}

/// Zero if none of them exists.
pub fn hash_topics<'a>(names: impl IntoIterator<Item = &'a str>, topics: &impl Topics) -> i64 {
    let found = names.into_iter().filter_map(|name| topics.by_name(name));
    let hashes = found.map(|topic| {
        let mut hasher = SipHasher13::new();
        hasher.write(topic.id.as_bytes());
        hasher.write(&(topic.partition_count as u64).to_be_bytes());
        hasher.finish() as i64
    });
    hashes.fold(0, i64::wrapping_add)
}
