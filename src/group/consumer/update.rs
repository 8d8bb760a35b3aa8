//! What a heartbeat and a classic member's join share: record the member, bring the target up to
//! date, and move the member a step towards it.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::assignment::{CurrentAssignment, MemberState, by_topic};
use super::stored::names_bytes;
use super::{Consumer, Matches, Partition, Refusal};
use crate::group::budget::Growth;
use crate::group::record::{ConsumerRecord, StoredConsumer, StoredMatches};
use crate::group::{Step, Topics};
use crate::protocol::ErrorCode;

pub struct Update<'a> {
    pub id: &'a str,
    /// The id under which this static member was known until now.
    pub replaces: Option<Rc<str>>,
    /// `None` if the member is known under `id` and nothing about it has changed.
    pub member: Option<StoredConsumer>,
    pub matches: Option<Matches>,
    pub owned: Option<BTreeSet<Partition>>,
}

impl Consumer {
    /// Returns whether the member's assigned partitions have changed.
    pub(super) fn update(
        &mut self,
        mut update: Update,
        topics: &impl Topics,
        step: &Step,
    ) -> Result<bool, Refusal> {
        let id = update.id;
        let members = self.stored.members();
        let old = members.get(update.replaces.as_deref().unwrap_or(id));
        let pattern = (update.member.as_ref().or(old)).and_then(StoredConsumer::pattern);
        (update.matches).take_if(|matches| Some(&matches.pattern) != pattern);
        self.admit(&update, old, step)?;

        let mut has_resubscribed = update.member.as_ref().is_some_and(|new| {
            old.is_none_or(|old| {
                (&old.topic_names, old.pattern(), &old.assignor)
                    != (&new.topic_names, new.pattern(), &new.assignor)
            })
        });
        if let Some(member) = update.member {
            self.write_member(id, member, update.replaces.as_deref());
        }
        if let Some(matches) = update.matches {
            has_resubscribed |= self.write_matches(matches, topics, step);
        }
        if has_resubscribed {
            self.forget_unused_patterns();
        }
        // The others carry on with the old target. One who asks for too much is turned away.
        if let Err(refusal) = self.refresh_target(has_resubscribed, topics, step)
            && has_resubscribed
        {
            self.remove_member(id, "there is no room for its partitions", step);
            return Err(refusal);
        }
        self.renew_session(id, step);
        Ok(self.reconcile(id, update.owned.as_ref(), has_resubscribed, topics, step))
    }

    fn admit(
        &self,
        update: &Update,
        old: Option<&StoredConsumer>,
        step: &Step,
    ) -> Result<(), Refusal> {
        let size_max = step.settings.consumer.group_size_max;
        if old.is_none() && self.stored.members().len() >= size_max {
            return Err(Refusal::new(
                ErrorCode::GROUP_MAX_SIZE_REACHED,
                format!(
                    "The consumer group has reached its maximum capacity of {size_max} members; see group.consumer.max.size."
                ),
            ));
        }
        if update.replaces.is_some() && self.stored.members().contains_key(update.id) {
            return Err(Refusal::new(
                ErrorCode::FENCED_INSTANCE_ID,
                "The member id and the instance id belong to different members.",
            ));
        }
        let mut bytes = 0;
        if let Some(member) = &update.member {
            let record = ConsumerRecord::Member(update.id.to_owned(), Some(member.clone()));
            check_fits(record.size(step.group_id), "subscription", step)?;
            let old_id = update.replaces.as_deref().unwrap_or(update.id);
            bytes += match old {
                Some(old) => member.bytes(update.id).saturating_sub(old.bytes(old_id)),
                None => member.bytes(update.id) + 3 * step.group_id.len(),
            };
        }
        if let Some(matches) = &update.matches {
            let size = matches_record(matches.clone(), step).size(step.group_id);
            check_fits(size, "pattern's list of topics", step)?;
            let known = self.stored.matches(&matches.pattern).unwrap_or_default();
            bytes += names_bytes(&matches.topics).saturating_sub(names_bytes(known));
        }
        let growth = old.map_or(Growth::NewMemberOrOffset, |_| Growth::Existing);
        check_room(growth, bytes, step)
    }

    /// A static member takes over the target and the partitions of its old self.
    fn write_member(&mut self, id: &str, member: StoredConsumer, replaces: Option<&str>) {
        let inherited = replaces.map(|old_id| {
            let mut current = self.stored.current(old_id).clone();
            (current.epoch, current.previous_epoch) = (0, 0);
            // The new id has held them since before any epoch that it will be given.
            current.assigned.values_mut().for_each(|since| *since = 0);
            let target = by_topic(self.stored.target(old_id));
            self.forget(old_id);
            (target, current)
        });
        self.write(ConsumerRecord::Member(id.to_owned(), Some(member)));
        if let Some((target, current)) = inherited {
            self.write(ConsumerRecord::Target(id.to_owned(), Some(target)));
            self.write_current(id, &current);
        }
    }

    pub(super) fn write_current(&mut self, id: &str, current: &CurrentAssignment) {
        let stored = current.to_stored();
        self.write(ConsumerRecord::Current(id.to_owned(), Some(stored)));
    }

    /// Returns whether the pattern's topics have changed.
    fn write_matches(&mut self, matches: Matches, topics: &impl Topics, step: &Step) -> bool {
        let is_current = |version| version == topics.version();
        let known = self.matched.get(&matches.pattern);
        // Two members may have been matching at once, and the slower against older topics.
        if known.is_some_and(|known| is_current(known.0)) && !is_current(matches.version) {
            return false;
        }
        (self.matched).insert(matches.pattern.clone(), (matches.version, step.now.instant));
        let has_changed = self.stored.matches(&matches.pattern) != Some(&matches.topics);
        if has_changed {
            self.write(matches_record(matches, step));
        }
        has_changed
    }

    fn reconcile(
        &mut self,
        id: &str,
        owned: Option<&BTreeSet<Partition>>,
        has_resubscribed: bool,
        topics: &impl Topics,
        step: &Step,
    ) -> bool {
        let stored = &self.stored;
        if self.is_reconciled(id) && !has_resubscribed {
            return false;
        }
        let mut target = stored.target(id).to_vec();
        let lists = (stored.members().get(id)).map(|member| stored.subscription(member));
        let wants = |(topic_id, _): &Partition| {
            topics.by_id(*topic_id).is_some_and(|topic| {
                let has =
                    |list: &&[String]| (list.binary_search_by(|it| (**it).cmp(topic.name))).is_ok();
                lists.iter().flatten().any(has)
            })
        };
        // Until the assignor has run, the target may have topics that the member has given up.
        if stored.is_target_stale() {
            target.retain(wants);
        }
        let old = stored.current(id);
        let next = old.advance(&target, stored.target_epoch(), owned, |it| {
            stored.is_held(it)
        });
        let next = next.or_else(|| has_resubscribed.then(|| old.revoking_all_but(wants)));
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

    pub(super) fn is_reconciled(&self, id: &str) -> bool {
        let current = self.stored.current(id);
        current.state == MemberState::Stable && current.epoch == self.stored.target_epoch()
    }
}

fn matches_record(matches: Matches, step: &Step) -> ConsumerRecord {
    let stored = StoredMatches {
        topics: matches.topics,
        version: 0,
        timestamp: step.now.timestamp,
    };
    ConsumerRecord::Pattern(matches.pattern, Some(stored))
}

pub fn check_fits(record_bytes: usize, what: &str, step: &Step) -> Result<(), Refusal> {
    if step.settings.fits_a_batch(record_bytes) {
        return Ok(());
    }
    Err(Refusal::new(
        ErrorCode::UNKNOWN_SERVER_ERROR,
        format!("The {what} exceeds max.message.bytes of __consumer_offsets."),
    ))
}

pub fn check_room(growth: Growth, bytes: usize, step: &Step) -> Result<(), Refusal> {
    step.budget.admit(growth, bytes).map_err(|code| {
        let message = "The broker has no room for more group state: raise skidway.max.groups or skidway.memory.bytes, as its log says.";
        Refusal::new(code, message)
    })
}
