//! What sets the consumer, share and streams protocols apart.

use std::collections::BTreeSet;
use std::fmt::Debug;

use super::{CurrentAssignment, Modern, Stored};
use crate::config::{GroupConfig, Timing};
use crate::group::record::Format;
use crate::group::{Settings, Topic};

/// What is assigned: a partition, or a task in some role.
pub trait Item: Ord + Clone + Debug + Default + 'static {
    const PLURAL: &str;

    /// The length of the text in it.
    fn text_bytes(&self) -> usize;
    /// The largest record of a member that holds these sorted items, and is revoking some.
    fn record_bytes_max(items: &[Self]) -> usize;
}

/// A member as it is stored. A negative timeout means that it has none of its own.
pub trait Member {
    /// An estimate of the memory behind it and its indexes.
    fn bytes(&self, id: &str) -> usize;

    fn instance_id(&self) -> Option<&String> {
        None
    }

    fn session_timeout_ms(&self) -> i32 {
        -1
    }

    fn rebalance_timeout_ms(&self) -> i32 {
        -1
    }

    /// Whether it speaks the classic protocol, in a group that is between the two.
    fn is_classic(&self) -> bool {
        false
    }

    /// Puts its lists in order, which Kafka's records may not have them in.
    fn sort(&mut self);
}

pub trait Protocol: Format<Member: Member> {
    /// The group's type, as in ListGroups.
    const TYPE: &str;
    /// Whether its groups commit offsets, and expire once they have neither those nor members.
    const COMMITS_OFFSETS: bool;
    type Item: Item;
    /// What its own records say, and its indexes of the members.
    type Extra: Debug + Default + PartialEq;
    /// What it keeps in memory only.
    type Live: Default;

    fn timing(config: &GroupConfig) -> &Timing;
    fn size_max(settings: &Settings) -> usize;

    fn read_target(value: &Self::Target) -> BTreeSet<Self::Item>;
    fn write_target(sorted: &[Self::Item]) -> Self::Target;
    fn read_current(value: &Self::Current) -> CurrentAssignment<Self::Item>;
    fn write_current(current: &CurrentAssignment<Self::Item>) -> Self::Current;

    fn apply_own(extra: &mut Self::Extra, record: Self::Own);
    fn own_tombstones(extra: &Self::Extra) -> Vec<Self::Own>;
    /// Counts a member into the indexes, or out of them.
    fn index_member(_: &mut Self::Extra, _: &Self::Member, _is_added: bool) {}
    /// An estimate of the memory behind [`Self::Extra`] and [`Self::Live`].
    fn own_bytes(group: &Modern<Self>) -> usize;
    /// Drops what was kept for a member that has gone, or with `None`, for any such.
    fn tidy(_: &mut Modern<Self>, _gone: Option<(&str, &Self::Member)>) {}

    /// The topics that the group reads, whether they exist or not.
    fn subscribed_topics(stored: &Stored<Self>) -> BTreeSet<&str>;
    /// What a member must hold to commit an offset of this partition.
    fn item_for(stored: &Stored<Self>, topic: Topic, partition: i32) -> Option<Self::Item>;
    /// Whether a member that says it owns `item` can have it from this assignment or the last.
    fn covers(current: &CurrentAssignment<Self::Item>, item: &Self::Item) -> bool {
        current.assigned_at(item).is_some()
    }
    fn state(group: &Modern<Self>) -> &'static str;
}
