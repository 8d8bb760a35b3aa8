//! Offsets that go by themselves: the expired, and those of deleted topics.

use std::rc::Rc;

use super::{Coordinator, Group};
use crate::group::classic::State;
use crate::group::record::{CommittedOffset, OffsetKey};
use crate::group::{Now, Topics};

impl Coordinator {
    /// Call whenever a topic has been deleted. It goes by topic id, so it is as good after the
    /// name has been taken again, or after a restart.
    pub fn remove_deleted_topic(&mut self, name: &str, topics: &impl Topics, now: Now) {
        let namesake = topics.by_name(name);
        let is_gone = |committed: &CommittedOffset| match namesake {
            Some(topic) => !committed.topic_id.is_nil() && committed.topic_id != topic.id,
            None => true,
        };
        let ids = self.by_topic.groups_of(name);
        self.remove_offsets(ids, now, |id, group| {
            group.offsets.keys_in(id, name, is_gone)
        });
    }

    /// Removes expired offsets, and then the groups that have neither offsets nor members.
    pub(super) fn expire(&mut self, now: Now) {
        let retention =
            i64::try_from(self.settings.offsets_retention.as_millis()).unwrap_or(i64::MAX);
        let ids = self.groups.keys().cloned().collect();
        self.remove_offsets(ids, now, |id, group| {
            expired_keys(id, group, retention, now)
        });
        let groups = self.groups.iter();
        let unused = groups.filter(|(id, group)| {
            group.offsets.is_empty() && group.is_idle() && self.check_commits_offsets(id).is_ok()
        });
        for id in unused.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            self.write_group_tombstones(&id, now);
            self.settle(&id);
        }
    }

    fn remove_offsets(
        &mut self,
        ids: Vec<Rc<str>>,
        now: Now,
        choose: impl Fn(&str, &Group) -> Vec<OffsetKey>,
    ) {
        for id in ids {
            let keys = self.groups.get(&id).map(|group| choose(&id, group));
            if let Some(keys) = keys.filter(|keys| !keys.is_empty()) {
                self.write_tombstones(keys, now);
                self.settle(&id);
            }
        }
    }
}

fn expired_keys(id: &str, group: &Group, retention: i64, now: Now) -> Vec<OffsetKey> {
    let settled = matches!(group.live.state(), State::Empty | State::Stable);
    let Some(subscribed) = settled.then(|| group.subscribed_topics()).flatten() else {
        return Vec::new();
    };
    let empty_since = group.live.empty_since();
    let mut keys = group.offsets.keys_where(id, |topic, committed| {
        let since = empty_since.unwrap_or(committed.commit_timestamp);
        let expires_at = committed
            .expires_at()
            .unwrap_or(since.saturating_add(retention));
        expires_at <= now.timestamp && !subscribed.contains(topic)
    });
    keys.retain(|key| !group.offsets.pending.has(&key.topic, key.partition));
    keys
}
