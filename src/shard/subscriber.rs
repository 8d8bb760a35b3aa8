//! A fetch session across cores. Each owner keeps its [`SessionSlots`], and a fetch goes only to
//! those that have something to do.

use std::mem;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Poll;

use futures_lite::future::poll_fn;

use super::fetch::{Outcome, ReadLimit};
use super::{Location, Shard};
use crate::metrics::{Laps, Stage};
use crate::partition::{DirtySignal, Interest, LongPoll, SessionSlots, SlotChanges, Wanted};

/// Names a session's slots on their core, by the address of the signal that they keep alive.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct SessionKey(usize);

impl SessionKey {
    fn of(signal: &Arc<DirtySignal>) -> Self {
        Self(Arc::as_ptr(signal).addr())
    }
}

/// One core's slots, as the connection's core sees it.
struct Owner {
    core: usize,
    signal: Arc<DirtySignal>,
    changes: SlotChanges,
    /// The next fetch goes there without waiting for the signal.
    is_due: bool,
    /// The fetch under way has gone there.
    is_called: bool,
}

struct Reply {
    outcomes: Vec<(usize, Outcome)>,
    has_active_slots: bool,
    laps: Laps,
}

/// It lives on the connection's core, and removes every core's slots when it is dropped.
pub struct Subscriber {
    shard: Rc<Shard>,
    owners: Vec<Owner>,
}

impl Subscriber {
    pub fn new(shard: Rc<Shard>) -> Self {
        let owners = Vec::new();
        Self { shard, owners }
    }

    pub fn set(&mut self, slot: usize, Location { core, id }: Location, wanted: Wanted, turn: u64) {
        self.changes(core).set.push(Interest {
            slot,
            id,
            wanted,
            turn,
        });
    }

    pub fn remove(&mut self, slot: usize, location: Location) {
        self.changes(location.core).removed.push(slot);
    }

    fn changes(&mut self, core: usize) -> &mut SlotChanges {
        let known = self.owners.iter().position(|owner| owner.core == core);
        let place = known.unwrap_or_else(|| {
            self.owners.push(Owner {
                core,
                signal: DirtySignal::new(),
                changes: SlotChanges::default(),
                is_due: true,
                is_called: false,
            });
            self.owners.len() - 1
        });
        self.owners[place].is_due = true;
        &mut self.owners[place].changes
    }

    /// Makes the next fetch go to every core.
    pub fn call_all(&mut self) {
        (self.owners.iter_mut()).for_each(|owner| owner.is_due = true);
    }

    /// The outcome of each slot that is not idle, in no order. The laps are those of the core that
    /// finished last.
    pub async fn fetch(
        &mut self,
        limit: ReadLimit,
        long_poll: &Arc<LongPoll>,
    ) -> (Vec<(usize, Outcome)>, Laps) {
        let Self { shard, owners } = self;
        for owner in owners.iter_mut() {
            owner.is_called = false;
            owner.is_due |= owner.signal.is_raised();
        }
        let due = owners.iter().filter(|owner| owner.is_due).count();
        // Some core must watch the deadline.
        if let Some(any) = (owners.iter_mut()).min_by_key(|owner| owner.core != shard.core) {
            any.is_due |= due == 0;
        }
        let limit = limit.shared_by(due);
        let (mut calls, mut outcomes, mut last_laps) = (Vec::new(), Vec::new(), Laps::default());
        poll_fn(|context| {
            for (place, owner) in owners.iter_mut().enumerate() {
                if owner.is_called || !owner.is_due && long_poll.is_over() {
                    continue;
                } else if !owner.is_due {
                    owner.signal.watcher.register(context.waker());
                    if !owner.signal.is_raised() {
                        continue;
                    }
                    owner.signal.watcher.take();
                }
                owner.is_called = true;
                calls.push((place, Box::pin(owner.call(shard, limit, long_poll))));
            }
            calls.retain_mut(|(place, call)| {
                let Poll::Ready(mut reply) = call.as_mut().poll(context) else {
                    return true;
                };
                owners[*place].is_due = reply.has_active_slots;
                outcomes.append(&mut reply.outcomes);
                if reply.laps.end() >= last_laps.end() {
                    last_laps = reply.laps;
                }
                false
            });
            match calls.is_empty() {
                true => Poll::Ready(()),
                false => Poll::Pending,
            }
        })
        .await;
        for owner in owners.iter().filter(|owner| !owner.is_called) {
            owner.signal.watcher.take();
        }
        (outcomes, last_laps)
    }
}

impl Owner {
    fn call(
        &mut self,
        shard: &Rc<Shard>,
        limit: ReadLimit,
        long_poll: &Arc<LongPoll>,
    ) -> impl Future<Output = Reply> + use<> {
        let journey = match self.core == shard.core {
            true => Stage::Handle,
            false => Stage::Hop,
        };
        let (signal, changes) = (self.signal.clone(), mem::take(&mut self.changes));
        let (long_poll, mut laps) = (long_poll.clone(), Laps::default());
        if !self.is_due {
            // Until now the fetch has waited for this core's records, and not for the core.
            laps.take(Stage::Wait);
        }
        let call = shard.call(self.core, move |owner| {
            laps.take(journey);
            owner.fetch_subscribed(signal, changes, limit, long_poll, laps)
        });
        async move {
            let mut reply = call.await;
            reply.laps.take(journey);
            reply
        }
    }
}

impl Drop for Subscriber {
    fn drop(&mut self) {
        for Owner { core, signal, .. } in self.owners.drain(..) {
            self.shard.shards.send(core, move |owner| {
                (owner.session_slots.borrow_mut()).remove(&SessionKey::of(&signal));
            });
        }
    }
}

impl Shard {
    async fn fetch_subscribed(
        self: Rc<Self>,
        signal: Arc<DirtySignal>,
        changes: SlotChanges,
        limit: ReadLimit,
        long_poll: Arc<LongPoll>,
        mut laps: Laps,
    ) -> Reply {
        let key = SessionKey::of(&signal);
        let known = self.session_slots.borrow_mut().remove(&key);
        let mut slots = known.unwrap_or_else(|| SessionSlots::new(signal));
        slots.begin(&self.replicas, changes);
        slots.wait(self.core, &long_poll).await;
        laps.take(Stage::Wait);
        let outcomes = (self.read_all(slots.readers(), limit, &long_poll, &mut laps)).await;
        let has_active_slots = slots.end();
        self.session_slots.borrow_mut().insert(key, slots);
        Reply {
            outcomes,
            has_active_slots,
            laps,
        }
    }
}
