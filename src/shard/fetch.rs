//! A fetch across cores. Each core gets one message, waits in place, reads and replies.
//!
//! The cores pool their byte counts in a shared [`LongPoll`], so that whichever of them completes
//! `min_bytes` ends the wait for all.

use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::task::Poll;
use std::time::Instant;

use futures_lite::future::poll_fn;
use futures_util::future::join_all;
use futures_util::task::AtomicWaker;

use super::followers::check_follower;
use super::scatter::Gather;
use super::{Class, Location, Shard};
use crate::host;
use crate::ids::{LeaderEpoch, Offset};
use crate::metrics::{self, Counter, Laps, Stage};
use crate::partition::{FollowerState, Partition};
use crate::protocol::{ErrorCode, Records};
use crate::storage::{self, Aborted, Isolation, PartitionId};

/// A core's part of `max_bytes` is never cut below this.
const LEAST_SHARE: usize = 1 << 20;

#[derive(Clone, Copy)]
pub struct Wanted {
    pub offset: Offset,
    pub max_bytes: usize,
    pub current_leader_epoch: LeaderEpoch,
    pub last_fetched_epoch: LeaderEpoch,
    pub follower: Option<FollowerState>,
    pub reads_committed: bool,
    /// A throttle allows it no records now.
    pub is_held_back: bool,
}

pub struct Fetched {
    /// An error that comes with the offsets.
    pub error_code: ErrorCode,
    pub records: Records,
    /// For `read_committed`, the aborted transactions that overlap the records.
    pub aborted: Vec<Aborted>,
    pub high_watermark: Offset,
    pub stable_offset: Offset,
    pub log_start_offset: Offset,
    /// The epoch and offset at which the reader's history leaves the log's.
    pub diverging: Option<(LeaderEpoch, Offset)>,
}

pub struct LongPoll {
    min_bytes: usize,
    deadline: Instant,
    found: AtomicUsize,
    is_over: AtomicBool,
    /// One for each core.
    wakers: Box<[AtomicWaker]>,
}

impl LongPoll {
    pub fn new(shard: &Shard, min_bytes: usize, deadline: Instant) -> Arc<Self> {
        let wakers = (0..shard.cores()).map(|_| AtomicWaker::new()).collect();
        Arc::new(Self {
            min_bytes,
            deadline,
            found: 0.into(),
            is_over: false.into(),
            wakers,
        })
    }

    pub fn end(&self) {
        if !self.is_over.swap(true, Ordering::AcqRel) {
            self.wakers.iter().for_each(AtomicWaker::wake);
        }
    }

    async fn wait(&self, core: usize, readers: &[Reader]) {
        let mut timeout = pin!(host::sleep_until(self.deadline));
        let mut listeners = Vec::new();
        let mut counted = 0;
        poll_fn(|context| {
            let readable =
                |sum: usize, reader: &Reader| Some(sum + reader.readable_bytes(self.min_bytes)?);
            let is_enough = readers.iter().try_fold(0, readable).is_none_or(|bytes| {
                let more = bytes.saturating_sub(counted);
                counted += more;
                self.found.fetch_add(more, Ordering::AcqRel) + more >= self.min_bytes
            });
            if is_enough || timeout.as_mut().poll(context).is_ready() {
                self.wakers[core].take();
                self.end();
                return Poll::Ready(());
            }
            if listeners.is_empty() {
                let partitions = readers
                    .iter()
                    .filter_map(|reader| reader.partition.as_ref().ok());
                listeners.extend(
                    partitions.map(|partition| partition.log.changed.listen(context.waker())),
                );
                let following = readers.iter().filter(|one| one.wanted.follower.is_some());
                let partitions = following.filter_map(|reader| reader.partition.as_ref().ok());
                listeners.extend(
                    partitions
                        .filter_map(|partition| partition.listen_for_appends(context.waker())),
                );
            }
            self.wakers[core].register(context.waker());
            if self.is_over.load(Ordering::Acquire) {
                Poll::Ready(())
            } else {
                Poll::Pending
            }
        })
        .await;
    }
}

/// One partition of a fetch, on its own core.
struct Reader {
    slot: usize,
    partition: Result<Rc<Partition>, ErrorCode>,
    wanted: Wanted,
}

impl Reader {
    /// `None` if it has something to say at once.
    fn readable_bytes(&self, enough: usize) -> Option<usize> {
        let partition = self
            .partition
            .as_ref()
            .ok()
            .filter(|partition| self.divergence(partition) == Ok(None))?;
        partition
            .log
            .reader(self.wanted.isolation())
            .readable_bytes(self.wanted.offset, enough)
            .ok()
            .map(|bytes| if self.wanted.is_held_back { 0 } else { bytes })
    }

    fn divergence(
        &self,
        partition: &Partition,
    ) -> Result<Option<(LeaderEpoch, Offset)>, ErrorCode> {
        let Wanted {
            offset,
            last_fetched_epoch,
            ..
        } = self.wanted;
        // The leader may have changed while the fetch waited.
        partition.check_leader_epoch(self.wanted.current_leader_epoch)?;
        partition.check_leads()?;
        if last_fetched_epoch.is_none() {
            return Ok(None);
        }
        let known = partition
            .end_of_epoch(last_fetched_epoch)
            .filter(|_| offset >= partition.offsets().start);
        let (epoch, end) = known.ok_or(ErrorCode::OFFSET_OUT_OF_RANGE)?;
        Ok((epoch < last_fetched_epoch || end < offset).then_some((epoch, end)))
    }

    async fn read(
        &self,
        max_bytes: usize,
        at_least_one: bool,
        stage: &mut Stage,
    ) -> Result<Fetched, ErrorCode> {
        let partition = self.partition.as_ref().map_err(|&code| code)?;
        let (diverging, isolation) = (self.divergence(partition)?, self.wanted.isolation());
        let (offset, max_bytes) = (self.wanted.offset, max_bytes.min(self.wanted.max_bytes));
        let reader = partition.log.reader(isolation);
        let mut aborted = Vec::new();
        let records = match diverging {
            Some(_) => Records::default(),
            None if self.wanted.is_held_back => Records::default(),
            None if isolation == Isolation::Stable => {
                let records;
                (records, aborted) =
                    read_committed(partition, offset, max_bytes, at_least_one, stage).await?;
                records
            }
            None => match reader.read_cached(offset, max_bytes, at_least_one)? {
                Some(records) => {
                    metrics::count(Counter::CacheHits, (!records.is_empty()).into());
                    records
                }
                None => {
                    metrics::count(Counter::CacheMisses, 1);
                    *stage = Stage::DiskRead;
                    // Boxed, so that fetches at the tail do not carry the disk path's large future.
                    Box::pin(reader.read(offset, max_bytes, at_least_one)).await?
                }
            },
        };
        let offsets = partition.offsets();
        Ok(Fetched {
            error_code: ErrorCode::NONE,
            records,
            aborted,
            high_watermark: offsets.high_watermark,
            stable_offset: partition.log.stable_offset(),
            log_start_offset: offsets.start,
            diverging,
        })
    }
}

async fn read_committed(
    partition: &Partition,
    offset: Offset,
    max_bytes: usize,
    at_least_one: bool,
    stage: &mut Stage,
) -> Result<(Records, Vec<Aborted>), storage::Error> {
    let reader = partition.log.reader(Isolation::Stable);
    if let Some(records) = reader.read_cached(offset, max_bytes, at_least_one)? {
        metrics::count(Counter::CacheHits, (!records.is_empty()).into());
        if records.is_empty() || !reader.has_aborts_from(offset) {
            return Ok((records, Vec::new()));
        }
    } else {
        metrics::count(Counter::CacheMisses, 1);
        *stage = Stage::DiskRead;
    }
    Box::pin(reader.read_with_aborts(offset, max_bytes, at_least_one)).await
}

/// Followers draw on the part of the budget that consumers cannot use up.
pub fn memory_class(is_follower: bool) -> Class {
    if is_follower {
        Class::Small
    } else {
        Class::Large
    }
}

impl Shard {
    /// Results keep the order of `partitions`, and are filled in that order up to `max_bytes`.
    /// The laps are those of the core that finished last.
    pub async fn fetch(
        self: &Rc<Self>,
        partitions: &[(Result<Location, ErrorCode>, Wanted)],
        max_bytes: usize,
        long_poll: &Arc<LongPoll>,
    ) -> (Vec<Result<Fetched, ErrorCode>>, Laps) {
        let (scatter, mut gather) = Gather::of(partitions.iter().copied());
        if partitions.iter().any(|(location, _)| location.is_err()) {
            long_poll.end();
        }
        let share = (max_bytes / scatter.cores().max(1))
            .max(LEAST_SHARE)
            .min(max_bytes);
        let long_poll = long_poll.clone();
        let calls = scatter.send(self, move |owner, wanted, hops| async move {
            let journey = if hops { Stage::Hop } else { Stage::Handle };
            (
                owner.fetch_own(wanted, share, long_poll, journey).await,
                journey,
            )
        });
        let calls = calls.map(|call| async {
            let ((results, mut laps), journey) = call.await;
            laps.take(journey);
            (results, laps)
        });
        let mut last_laps = Laps::default();
        for (results, laps) in join_all(calls).await {
            last_laps = std::cmp::max_by_key(last_laps, laps, Laps::end);
            gather.add(results);
        }
        let mut results = gather.into_results();

        // Every core let its first batch exceed the limits. Only the first of them all may.
        let mut total = 0;
        for (result, (_, wanted)) in results.iter_mut().zip(partitions) {
            let Ok(Fetched { records, .. }) = result else {
                continue;
            };
            let room = wanted.max_bytes.min(max_bytes.saturating_sub(total));
            if total > 0 && records.len() > room {
                records.keep_batches_within(room);
            }
            total += records.len();
        }
        (results, last_laps)
    }

    async fn fetch_own(
        self: Rc<Self>,
        partitions: Vec<(usize, PartitionId, Wanted)>,
        max_bytes: usize,
        long_poll: Arc<LongPoll>,
        journey: Stage,
    ) -> (Vec<(usize, Result<Fetched, ErrorCode>)>, Laps) {
        let mut laps = Laps::default();
        laps.take(journey);
        let open = |(slot, id, wanted): (usize, PartitionId, Wanted)| {
            let partition =
                self.replicas
                    .replica(id)
                    .map_err(ErrorCode::from)
                    .and_then(|partition| {
                        partition.check_leader_epoch(wanted.current_leader_epoch)?;
                        check_follower(&partition, &wanted).map(|()| partition)
                    });
            let reader = Reader {
                slot,
                partition,
                wanted,
            };
            if let (Ok(partition), Some(follower)) = (&reader.partition, wanted.follower)
                && reader.divergence(partition) == Ok(None)
                && partition.note_follower(follower, host::now())
            {
                self.replicas.note_expandable();
            }
            reader
        };
        let readers: Vec<Reader> = partitions.into_iter().map(open).collect();
        long_poll.wait(self.core, &readers).await;
        laps.take(Stage::Wait);

        let follower = readers.first().and_then(|first| first.wanted.follower);
        self.responses.room(memory_class(follower.is_some())).await;
        laps.take(Stage::Queue);
        let mut stage = Stage::Handle;
        let max_bytes = max_bytes.min(self.responses.limit(Class::Large) / 4);
        let most = readers
            .iter()
            .map(|reader| reader.wanted.max_bytes)
            .sum::<usize>();
        let _charge = self.responses.charge(most.min(max_bytes));
        let mut results = Vec::with_capacity(readers.len());
        let mut total = 0;
        for reader in &readers {
            let result = reader
                .read(max_bytes.saturating_sub(total), total == 0, &mut stage)
                .await;
            let result = result.or_else(|code| match &reader.partition {
                Ok(partition) => reader.wanted.explain(partition, code),
                Err(_) => Err(code),
            });
            total += result.as_ref().map_or(0, |fetched| fetched.records.len());
            results.push((reader.slot, result));
        }
        laps.take(stage);
        (results, laps)
    }
}
