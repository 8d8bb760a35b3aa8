//! What a heartbeat and a classic member's join share: record the member, bring the target up to
//! date, and move the member a step towards it.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::{Consumer, Matches, Partition, Refusal};
use crate::group::modern::{check_fits, names_bytes};
use crate::group::record::{ConsumerRecord, StoredConsumer, StoredMatches, SubscriptionRecord};
use crate::group::{Step, Topics};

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
        self.admit_update(&update, step)?;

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

    fn admit_update(&self, update: &Update, step: &Step) -> Result<(), Refusal> {
        let mut bytes = 0;
        if let Some(matches) = &update.matches {
            let size = matches_record(matches.clone(), step).size(step.group_id);
            check_fits(size, "pattern's list of topics", step)?;
            let known = self.stored.matches(&matches.pattern).unwrap_or_default();
            bytes = names_bytes(&matches.topics).saturating_sub(names_bytes(known));
        }
        let (replaces, member) = (update.replaces.as_deref(), update.member.as_ref());
        self.admit(update.id, replaces, member, bytes, step)
    }

    /// Returns whether the pattern's topics have changed.
    fn write_matches(&mut self, matches: Matches, topics: &impl Topics, step: &Step) -> bool {
        let is_current = |version| version == topics.version();
        let known = self.live.get(&matches.pattern);
        // Two members may have been matching at once, and the slower against older topics.
        if known.is_some_and(|known| is_current(known.0)) && !is_current(matches.version) {
            return false;
        }
        (self.live).insert(matches.pattern.clone(), (matches.version, step.now.instant));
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
        self.move_member(id, next, step)
    }
}

fn matches_record(matches: Matches, step: &Step) -> ConsumerRecord {
    let stored = StoredMatches {
        topics: matches.topics,
        version: 0,
        timestamp: step.now.timestamp,
    };
    ConsumerRecord::Own(SubscriptionRecord::Pattern(matches.pattern, Some(stored)))
}
