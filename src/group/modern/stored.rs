//! What the log says of a group, with indexes.
//!
//! A record replaces what its key held and needs no other record before it, so the state comes
//! out the same from whatever compaction has left.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::{CurrentAssignment, Item, Member, Protocol};
use crate::group::record::{EpochValue, ModernRecord};

/// Estimates of the memory behind an entry and its indexes. Its text comes on top.
const NAME_BYTES: usize = 128;
pub const TARGET_BYTES: usize = 64;
pub const HELD_BYTES: usize = 128;

/// As in Kafka. Epoch 0 means "joining", so no member may be given it.
pub const FIRST_EPOCH: i32 = 1;

#[derive(Debug, Default, PartialEq)]
pub struct Stored<P: Protocol> {
    epoch: P::Epoch,
    target_epoch: i32,
    members: BTreeMap<Rc<str>, P::Member>,
    targets: BTreeMap<String, Vec<P::Item>>,
    assignments: BTreeMap<String, CurrentAssignment<P::Item>>,
    extra: P::Extra,

    instances: BTreeMap<String, Rc<str>>,
    /// Counts, since a compacted log may show a partition's new holder before its old one lets go.
    holders: Tally<P::Item>,
    bytes: usize,
}

/// How often each key occurs. None is there with a count of zero.
#[derive(Debug, PartialEq)]
pub struct Tally<K>(pub BTreeMap<K, usize>);

impl<K> Default for Tally<K> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<K: Ord + Clone> Tally<K> {
    pub fn count(&mut self, key: &K, is_added: bool) {
        match (self.0.get_mut(key), is_added) {
            (Some(count), true) => *count += 1,
            (None, true) => _ = self.0.insert(key.clone(), 1),
            (Some(count @ 2..), false) => *count -= 1,
            (_, false) => _ = self.0.remove(key),
        }
    }
}

impl<P: Protocol> Stored<P> {
    pub fn apply(&mut self, record: ModernRecord<P>) {
        match record {
            ModernRecord::Epoch(value) => self.epoch = value.unwrap_or_default(),
            ModernRecord::TargetEpoch(value) => self.target_epoch = value.unwrap_or_default().epoch,
            ModernRecord::Member(id, member) => {
                self.remove_member(&id);
                if let Some(member) = member {
                    self.insert_member(id.into(), member);
                }
            }
            ModernRecord::Target(id, target) => {
                let bytes = |it: &P::Item| TARGET_BYTES + it.text_bytes();
                let old = self.targets.remove(&id).unwrap_or_default();
                self.bytes -= old.iter().map(bytes).sum::<usize>();
                if let Some(target) = target.as_ref().map(P::read_target) {
                    self.bytes += target.iter().map(bytes).sum::<usize>();
                    self.targets.insert(id, Vec::from_iter(target));
                }
            }
            ModernRecord::Current(id, current) => {
                let old = self.assignments.remove(&id);
                for item in old.iter().flat_map(CurrentAssignment::held) {
                    self.holders.count(item, false);
                    self.bytes -= HELD_BYTES + item.text_bytes();
                }
                if let Some(current) = current.as_ref().map(P::read_current) {
                    for item in current.held() {
                        self.holders.count(item, true);
                        self.bytes += HELD_BYTES + item.text_bytes();
                    }
                    self.assignments.insert(id, current);
                }
            }
            ModernRecord::Own(record) => P::apply_own(&mut self.extra, record),
        }
    }

    fn insert_member(&mut self, id: Rc<str>, mut member: P::Member) {
        member.sort();
        self.bytes += member.bytes(&id);
        if let Some(instance_id) = member.instance_id() {
            self.instances.insert(instance_id.clone(), id.clone());
        }
        P::index_member(&mut self.extra, &member, true);
        self.members.insert(id, member);
    }

    fn remove_member(&mut self, id: &str) {
        let Some(member) = self.members.remove(id) else {
            return;
        };
        self.bytes -= member.bytes(id);
        if let Some(instance_id) = member.instance_id()
            && (self.id_of_instance(instance_id)).is_some_and(|known| **known == *id)
        {
            self.instances.remove(instance_id);
        }
        P::index_member(&mut self.extra, &member, false);
    }

    pub fn epoch_value(&self) -> &P::Epoch {
        &self.epoch
    }

    pub fn epoch(&self) -> i32 {
        self.epoch.get().0.max(FIRST_EPOCH)
    }

    pub fn target_epoch(&self) -> i32 {
        self.target_epoch.max(FIRST_EPOCH)
    }

    pub fn is_target_stale(&self) -> bool {
        self.epoch() > self.target_epoch()
    }

    pub fn topics_hash(&self) -> i64 {
        self.epoch.get().1
    }

    pub fn members(&self) -> &BTreeMap<Rc<str>, P::Member> {
        &self.members
    }

    pub fn extra(&self) -> &P::Extra {
        &self.extra
    }

    pub fn id_of_instance(&self, instance_id: &str) -> Option<&Rc<str>> {
        self.instances.get(instance_id)
    }

    /// Sorted.
    pub fn target(&self, id: &str) -> &[P::Item] {
        self.targets.get(id).map_or(&[], Vec::as_slice)
    }

    pub fn has_target(&self, id: &str) -> bool {
        self.targets.contains_key(id)
    }

    pub fn current(&self, id: &str) -> &CurrentAssignment<P::Item> {
        (self.assignments.get(id)).unwrap_or(CurrentAssignment::NOTHING)
    }

    pub fn is_held(&self, item: &P::Item) -> bool {
        self.holders.0.contains_key(item)
    }

    pub fn subscribed_topics(&self) -> BTreeSet<&str> {
        P::subscribed_topics(self)
    }

    pub fn ids_without_member(&self) -> BTreeSet<String> {
        let ids = self.targets.keys().chain(self.assignments.keys());
        let strays = ids.filter(|id| !self.members.contains_key(id.as_str()));
        strays.cloned().collect()
    }

    /// What deletes the group, in an order that Kafka accepts when it loads them.
    pub fn tombstones(&self) -> Vec<ModernRecord<P>> {
        let members = self.members.keys().flat_map(|id| member_tombstones(id));
        let own = P::own_tombstones(&self.extra).into_iter();
        let last = [ModernRecord::TargetEpoch(None), ModernRecord::Epoch(None)];
        (members.chain(own.map(ModernRecord::Own)).chain(last)).collect()
    }

    /// The group's id is held once, but a rebalance builds every member's keys at once.
    pub fn bytes(&self, group_id: &str) -> usize {
        self.bytes + 3 * group_id.len() * self.members.len()
    }
}

/// In the order that Kafka insists on.
pub fn member_tombstones<P: Protocol>(id: &str) -> [ModernRecord<P>; 3] {
    [
        ModernRecord::Current(id.to_owned(), None),
        ModernRecord::Target(id.to_owned(), None),
        ModernRecord::Member(id.to_owned(), None),
    ]
}

pub fn names_bytes<'a>(names: impl IntoIterator<Item = &'a String>) -> usize {
    let each = names.into_iter().map(|name| NAME_BYTES + 2 * name.len());
    each.sum()
}
