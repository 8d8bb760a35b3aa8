//! Carries one request's batches to the cores that own their partitions.

use std::rc::Rc;

use smallvec::SmallVec;

use super::scatter::{Items, Scatter};
use super::{Location, Shard};
use crate::ids::Timestamp;
use crate::metrics;
use crate::partition::{Error, Receipt, VerificationGuard};
use crate::storage::Append;

/// The position of a partition in its request: the topic's, then its own.
pub type Slot = (u32, u32);

type Outcomes = SmallVec<[(Slot, Result<Receipt, Error>); 1]>;

type Guard = Box<VerificationGuard>;
type Item = (Append, Option<Guard>);

#[derive(Default)]
pub struct Appends(Scatter<Slot, Item>);

impl Appends {
    pub fn push(&mut self, slot: Slot, at: Location, append: Append, guard: Option<Guard>) {
        self.0.push(slot, at, (append, guard));
    }

    pub fn locations(&self) -> impl Iterator<Item = Location> {
        self.0.locations()
    }

    /// Queues the appends now, which fixes their order. Each future waits for one core's disk,
    /// and with a deadline for every in-sync replica too.
    pub fn submit(
        self,
        shard: &Rc<Shard>,
        now_ms: Timestamp,
        deadline_ms: Option<Timestamp>,
    ) -> SmallVec<[impl Future<Output = Outcomes> + use<>; 1]> {
        let append = move |owner: Rc<Shard>, appends, hops| {
            owner.append_all(appends, now_ms, deadline_ms, hops)
        };
        self.0.send(shard, append).collect()
    }
}

impl Shard {
    fn append_all(
        &self,
        appends: Items<Slot, Item>,
        now_ms: Timestamp,
        deadline_ms: Option<Timestamp>,
        hops: bool,
    ) -> impl Future<Output = Outcomes> + use<> {
        let arrived = hops.then(metrics::now);
        let queue = |(slot, id, (append, guard)): (_, _, Item)| {
            let queued = self.replicas.partition(id).map(|partition| {
                let end = partition.offsets().end;
                let appended = partition.produce(append, guard, deadline_ms.is_some(), now_ms);
                if let Ok(appended) = &appended {
                    // A retry ends at or before `end`.
                    let records = appended.next_offset.since(end).max(0);
                    self.topic_records.count(id.topic, records as u64);
                }
                (appended, partition)
            });
            (slot, queued)
        };
        let queued: SmallVec<[_; 1]> = appends.into_iter().map(queue).collect();
        async move {
            let mut outcomes = Outcomes::with_capacity(queued.len());
            for (slot, queued) in queued {
                let outcome = match queued {
                    Ok((appended, it)) => it.receipt(appended, deadline_ms, arrived).await,
                    Err(error) => Err(error),
                };
                outcomes.push((slot, outcome));
            }
            outcomes
        }
    }
}
