//! The partitions that a core has yet to open, and the order in which it takes them.

use std::cell::{Cell, RefCell};

use crate::host::Notify;
use crate::host::hash::HashMap;
use crate::storage::{Description, PartitionId, RecoveryState};

#[derive(Default)]
pub(super) struct Unopened {
    entries: RefCell<HashMap<PartitionId, Entry>>,
    /// The last comes next. A partition may be here several times, or be open by now.
    order: RefCell<Vec<PartitionId>>,
    under_way: Cell<usize>,
    /// No more are begun.
    is_stopped: Cell<bool>,
    finished_one: Notify,
}

struct Entry {
    /// `None` while it is being opened.
    state: Option<(Description, RecoveryState)>,
    /// Its own, so that a crowd of requests is not woken for every partition.
    opened: Option<Notify>,
}

impl Unopened {
    pub fn add(&self, partition: Description, recorded: RecoveryState) {
        let id = partition.id;
        let entry = Entry {
            state: Some((partition, recorded)),
            opened: None,
        };
        self.entries.borrow_mut().insert(id, entry);
        self.order.borrow_mut().push(id);
    }

    pub fn is_empty(&self) -> bool {
        self.entries.borrow().is_empty()
    }

    pub fn contains(&self, id: PartitionId) -> bool {
        self.entries.borrow().contains_key(&id)
    }

    pub fn ids(&self) -> Vec<PartitionId> {
        self.entries.borrow().keys().copied().collect()
    }

    /// [`Self::finish`] must follow it.
    pub fn begin_next(&self) -> Option<(Description, RecoveryState)> {
        let (mut entries, mut order) = (self.entries.borrow_mut(), self.order.borrow_mut());
        while !self.is_stopped.get() {
            if let Some(state) = (entries.get_mut(&order.pop()?)).and_then(|it| it.state.take()) {
                self.under_way.update(|count| count + 1);
                return Some(state);
            }
        }
        None
    }

    pub fn finish(&self, id: PartitionId) {
        let mut entries = self.entries.borrow_mut();
        if let Some(opened) = entries.remove(&id).and_then(|entry| entry.opened) {
            opened.notify();
        }
        if entries.is_empty() {
            entries.shrink_to_fit();
            self.order.take();
        }
        self.under_way.update(|count| count - 1);
        self.finished_one.notify();
    }

    /// Puts these before all others, so that a request for one does not wait behind an earlier
    /// request for thousands. Then waits for them, or for a stop.
    pub async fn wait_for(&self, ids: impl IntoIterator<Item = PartitionId>) {
        let mut awaited = Vec::new();
        for id in ids {
            if let Some(entry) = self.entries.borrow_mut().get_mut(&id) {
                awaited.push((id, entry.opened.get_or_insert_default().clone()));
                self.order.borrow_mut().push(id);
            }
        }
        if !awaited.is_empty() {
            tracing::debug!("a request waits for partitions to open");
        }
        for (id, opened) in awaited {
            let is_over = || self.is_stopped.get() || !self.contains(id);
            opened.until_true(is_over).await;
        }
    }

    pub async fn wait_for_all(&self) {
        let is_over = || self.is_stopped.get() || self.is_empty();
        self.finished_one.until_true(is_over).await;
    }

    /// Ends every wait, lets those that are being opened finish, and gives the others.
    pub async fn stop(&self) -> Vec<(Description, RecoveryState)> {
        self.is_stopped.set(true);
        for opened in self.entries.borrow().values().flat_map(|it| &it.opened) {
            opened.notify();
        }
        self.finished_one.notify();
        let is_idle = || self.under_way.get() == 0;
        self.finished_one.until_true(is_idle).await;
        let entries = self.entries.take().into_values();
        entries.filter_map(|entry| entry.state).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use futures_util::FutureExt;
    use uuid::Uuid;

    use super::*;
    use crate::config::TopicConfig;
    use crate::ids::LeaderEpoch;

    fn id(index: i32) -> PartitionId {
        let topic = Uuid::max();
        PartitionId { topic, index }
    }

    fn five() -> Unopened {
        let unopened = Unopened::default();
        for index in 0..5 {
            let partition = Description {
                id: id(index),
                topic_name: "t".into(),
                config: TopicConfig::default().into(),
                leader_epoch: LeaderEpoch::ZERO,
            };
            unopened.add(partition, RecoveryState::default());
        }
        unopened
    }

    fn next(unopened: &Unopened) -> Option<i32> {
        Some(unopened.begin_next()?.0.id.index)
    }

    #[test]
    fn the_newest_request_is_served_first_and_each_partition_is_opened_once() {
        let unopened = five();
        let mut wide = pin!(unopened.wait_for([0, 1, 2].map(id)));
        let mut narrow = pin!(unopened.wait_for([0, 9].map(id)));
        assert_eq!(wide.as_mut().now_or_never(), None);
        assert_eq!(narrow.as_mut().now_or_never(), None);
        let order = Vec::from_iter(std::iter::from_fn(|| next(&unopened)));
        assert_eq!(order, [0, 2, 1, 4, 3]);

        assert_eq!(narrow.as_mut().now_or_never(), None);
        unopened.finish(id(0));
        assert_eq!(narrow.now_or_never(), Some(()));
        unopened.finish(id(1));
        assert_eq!(wide.as_mut().now_or_never(), None);
        unopened.finish(id(2));
        assert_eq!(wide.now_or_never(), Some(()));

        assert_eq!(unopened.wait_for_all().now_or_never(), None);
        unopened.finish(id(3));
        unopened.finish(id(4));
        assert_eq!(unopened.wait_for_all().now_or_never(), Some(()));
    }

    #[test]
    fn a_stop_ends_the_waits_and_outlasts_what_is_being_opened() {
        let unopened = five();
        assert_eq!(next(&unopened), Some(4));
        let mut waiting = pin!(unopened.wait_for([id(0)]));
        assert_eq!(waiting.as_mut().now_or_never(), None);

        let mut stopping = pin!(unopened.stop());
        assert!(stopping.as_mut().now_or_never().is_none());
        assert_eq!((waiting.now_or_never(), next(&unopened)), (Some(()), None));
        unopened.finish(id(4));
        let left = stopping.now_or_never().unwrap();
        let mut indexes = Vec::from_iter(left.iter().map(|(partition, _)| partition.id.index));
        indexes.sort_unstable();
        assert_eq!(indexes, [0, 1, 2, 3]);
    }
}
