//! Carries a member's fetches and acknowledgements to the cores that own their partitions.

use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::Waker;
use std::time::{Duration, Instant};

use futures_util::future::join_all;

use super::partition::{SharePartition, Ticket};
use super::{Acquired, key};
use crate::host;
use crate::partition::LongPoll;
use crate::protocol::{ErrorCode, Refusal};
use crate::shard::scatter::{Items, Scatter};
use crate::shard::{Claim, Location, Shard};
use crate::share::{Acknowledgements, Holder, Rules, Taking};

/// It outlasts the failover of a coordinator, and is well within the patience of clients.
const ACKNOWLEDGE_PATIENCE: Duration = Duration::from_secs(15);
/// Records that cannot go out soon are better given back, since their locks are running.
const CONFIRM_PATIENCE: Duration = Duration::from_secs(3);

/// What one fetch wants of all its partitions together.
pub struct Demand {
    pub group: Arc<str>,
    pub holder: Holder,
    /// When its session last gained a partition.
    pub since: Instant,
    /// A core takes all of these while it acquires, and puts back the rest.
    pub records_left: AtomicUsize,
    pub bytes_taken: AtomicUsize,
    pub min_bytes: usize,
    pub max_bytes: usize,
    pub is_exact: bool,
    pub range_size: usize,
    pub claim: Claim,
}

#[derive(Clone)]
pub enum Wait {
    /// Takes nothing unless the core has this many bytes.
    Never(usize),
    For(Arc<LongPoll>),
}

/// A partition's place in the fetch, and what it has to say.
type Outcomes = Vec<(usize, Result<Acquired, Refusal>)>;

impl Shard {
    /// Partitions that have nothing to say are left out. Each core takes from its own in the order given.
    pub async fn share_fetch(
        self: &Rc<Self>,
        partitions: impl Iterator<Item = (usize, Location)>,
        demand: &Arc<Demand>,
        wait: Wait,
    ) -> Outcomes {
        let (mut scatter, demand) = (Scatter::default(), demand.clone());
        partitions.for_each(|(slot, at)| scatter.push(slot, at, ()));
        let calls = scatter.send(self, |owner, items, _| {
            owner.share_fetch_own(items, demand, wait)
        });
        join_all(calls).await.into_iter().flatten().collect()
    }

    async fn share_fetch_own(
        self: Rc<Self>,
        items: Items<usize, ()>,
        demand: Arc<Demand>,
        wait: Wait,
    ) -> Outcomes {
        let (mut shares, mut outcomes, now) = (Vec::new(), Vec::new(), host::now());
        for (slot, id, ()) in items {
            match self.share_or_new(key(&demand.group, id)) {
                Ok(share) => {
                    share.note_use(demand.since, now);
                    shares.push((slot, share));
                }
                Err(refusal) => outcomes.push((slot, Err(refusal))),
            }
        }
        if let (Wait::For(long_poll), false) = (&wait, outcomes.is_empty()) {
            long_poll.end();
        }
        let Some((_, any)) = shares.first() else {
            return outcomes;
        };
        let (rules, reads_committed) = (any.rules(), any.reads_committed());
        for (_, share) in &shares {
            share.started().await;
            share.follow_log_start(&rules);
        }
        let readable = || {
            let each = shares
                .iter()
                .map(|(_, it)| it.readable_bytes(&rules, reads_committed, demand.min_bytes));
            each.sum::<Result<usize, _>>().ok()
        };
        match &wait {
            Wait::Never(least) if *least > 1 && readable().is_some_and(|bytes| bytes < *least) => {
                return outcomes;
            }
            Wait::Never(_) => {}
            Wait::For(long_poll) => {
                let mut listeners = Vec::new();
                let listen = |waker: &Waker| {
                    if listeners.is_empty() {
                        let sources = shares
                            .iter()
                            .flat_map(|(_, it)| [&it.offering, &it.partition.log.changed]);
                        listeners.extend(sources.map(|source| source.listen(waker)));
                    }
                };
                long_poll.wait_for(self.core, readable, listen).await;
                if long_poll.is_abandoned() {
                    return outcomes;
                }
            }
        }

        // The settings may have changed during the wait.
        let (rules, mut taken) = (any.rules(), Vec::new());
        for (slot, share) in &shares {
            match demand.take_from(share, &rules).await {
                Ok(None) | Err(ErrorCode::NONE) => {}
                Ok(Some((acquired, ticket))) => taken.push((*slot, share, acquired, ticket)),
                Err(code) => outcomes.push((*slot, Err(code.into()))),
            }
        }
        let deadline = host::now() + CONFIRM_PATIENCE;
        for (slot, share, acquired, ticket) in taken {
            let patience = deadline.saturating_duration_since(host::now());
            if let Some(ticket) = ticket
                && share.await_stored(ticket, patience).await.is_err()
            {
                if ticket.generation == share.generation.get() {
                    share.change(&rules, |window, _| {
                        window.undo(demand.holder, &acquired.ranges)
                    });
                }
                outcomes.push((slot, Err(ErrorCode::NOT_LEADER_OR_FOLLOWER.into())));
            } else {
                outcomes.push((slot, Ok(acquired)));
            }
        }
        outcomes
    }

    /// Applies them now, ahead of any fetch that follows. Each outcome comes once it is stored.
    pub fn share_acknowledge(
        self: &Rc<Self>,
        group: &Arc<str>,
        holder: Holder,
        partitions: Vec<(usize, Location, Acknowledgements)>,
    ) -> impl Future<Output = Vec<(usize, Result<(), Refusal>)>> + use<> {
        let (mut scatter, group) = (Scatter::default(), group.clone());
        (partitions.into_iter()).for_each(|(slot, at, given)| scatter.push(slot, at, given));
        let calls = scatter.send(self, move |owner, items: Items<_, Acknowledgements>, _| {
            let now = host::now();
            let apply = |(slot, id, given)| {
                let applied = owner.replicas.partition(id).map_err(|it| ErrorCode::from(it).into());
                let applied = applied.and_then(|_| {
                    let unheld = "The member holds no records here. The partition's leader may have changed.";
                    let unheld = || Refusal::new(ErrorCode::INVALID_RECORD_STATE, unheld);
                    let share = owner.known_share(&key(&group, id)).ok_or_else(unheld)?;
                    let rules = share.rules();
                    let changed = share.change(&rules, |window, tally| window.acknowledge(holder, &given, &rules, now, tally));
                    let (verdict, ticket) = changed.ok_or_else(unheld)?;
                    verdict.map(|()| (share, ticket))
                });
                (slot, applied)
            };
            let applied = Vec::from_iter(items.into_iter().map(apply));
            async move {
                let mut outcomes = Vec::with_capacity(applied.len());
                for (slot, applied) in applied {
                    let stored = async {
                        let (share, ticket) = applied?;
                        let patience = ACKNOWLEDGE_PATIENCE.saturating_sub(host::since(now));
                        Ok(share.await_stored(ticket, patience).await?)
                    };
                    outcomes.push((slot, stored.await));
                }
                outcomes
            }
        });
        let calls = join_all(calls);
        async { calls.await.into_iter().flatten().collect() }
    }

    /// Gives back all that a member holds there, whether or not the future is awaited.
    pub fn share_release(
        self: &Rc<Self>,
        group: &Arc<str>,
        holder: Holder,
        partitions: &[Location],
    ) -> impl Future<Output = Vec<()>> + use<> {
        let (mut scatter, group) = (Scatter::default(), group.clone());
        partitions.iter().for_each(|&at| scatter.push((), at, ()));
        let release = move |owner: Rc<Self>, items: Items<(), ()>, _| {
            for share in items
                .iter()
                .filter_map(|(_, id, _)| owner.known_share(&key(&group, *id)))
            {
                let rules = share.rules();
                share.change(&rules, |window, tally| {
                    window.release(holder, &rules, tally)
                });
            }
            std::future::ready(())
        };
        join_all(scatter.send(self, release))
    }
}

impl Demand {
    pub fn is_met(&self) -> bool {
        self.records_left.load(Ordering::Acquire) == 0
            || self.bytes_taken.load(Ordering::Acquire) >= self.max_bytes
    }

    async fn take_from(
        &self,
        share: &Rc<SharePartition>,
        rules: &Rules,
    ) -> Result<Option<(Acquired, Option<Ticket>)>, ErrorCode> {
        if self.is_met() || share.readable_bytes(rules, share.reads_committed(), 1)? == 0 {
            return Ok(None);
        }
        let records_left = self.records_left.swap(0, Ordering::AcqRel);
        let bytes_taken = self.bytes_taken.load(Ordering::Acquire);
        let (until, bytes) = (
            host::now() + rules.lock_duration,
            self.max_bytes.saturating_sub(bytes_taken),
        );
        let taking = Taking {
            is_first: bytes_taken == 0,
            is_exact: self.is_exact,
            range_size: self.range_size,
            ..Taking::new(self.holder, until, records_left, bytes)
        };
        let (outcome, taking) = share.acquire(taking, rules, self.claim).await;
        let bytes = outcome.as_ref().map_or(0, |(records, _)| records.len());
        self.bytes_taken.fetch_add(bytes, Ordering::AcqRel);
        self.records_left
            .fetch_add(taking.records_left, Ordering::AcqRel);
        let ((records, ticket), ranges) = (outcome?, taking.ranges);
        Ok((!ranges.is_empty()).then_some((Acquired { records, ranges }, ticket)))
    }
}
