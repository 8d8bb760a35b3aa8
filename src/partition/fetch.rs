//! One partition of a fetch, on its own core. A follower's fetch is also its acknowledgement.

use std::rc::Rc;
use std::task::Waker;

use super::follower_reads::Presence;
use super::leader::SessionClock;
use super::{Error, FollowerState, Partition, ReplicaManager, Source};
use crate::batch::HEADER_SIZE;
use crate::host::{self, Listener};
use crate::ids::{LeaderEpoch, NodeId, Offset};
use crate::metrics::{self, Counter, Stage};
use crate::protocol::Records;
use crate::storage::Error::OffsetOutOfRange;
use crate::storage::{Aborted, Isolation, PartitionId};

#[derive(Clone, Copy)]
pub struct Wanted {
    pub offset: Offset,
    pub max_bytes: usize,
    pub current_leader_epoch: LeaderEpoch,
    pub last_fetched_epoch: LeaderEpoch,
    pub follower: Option<FollowerState>,
    /// A follower's fetch waits no longer once the high watermark is above this.
    pub known_watermark: Offset,
    pub source: Source,
    pub reads_committed: bool,
    /// A throttle allows it no records now.
    pub is_held_back: bool,
}

pub struct Fetched {
    /// A follower gets the offsets even then, since it must learn where the log starts.
    pub is_out_of_range: bool,
    pub records: Records,
    /// For `read_committed`, the aborted transactions that overlap the records.
    pub aborted: Vec<Aborted>,
    pub high_watermark: Offset,
    pub stable_offset: Offset,
    pub log_start_offset: Offset,
    /// The epoch and offset at which the reader's history leaves the log's.
    pub diverging: Option<(LeaderEpoch, Offset)>,
    /// The replica that a consumer is to ask instead.
    pub referral: Option<NodeId>,
    pub is_from_follower: bool,
}

impl Fetched {
    /// From a replica whose offsets are not to be trusted.
    fn referral(node: NodeId) -> Self {
        Self {
            is_out_of_range: false,
            records: Records::default(),
            aborted: Vec::new(),
            high_watermark: Offset::NONE,
            stable_offset: Offset::NONE,
            log_start_offset: Offset::NONE,
            diverging: None,
            referral: Some(node),
            is_from_follower: false,
        }
    }
}

pub struct Reader {
    partition: Result<Rc<Partition>, Error>,
    pub wanted: Wanted,
    /// The partition's count of them when this was opened.
    confirmations: u64,
    /// The follower that this leader sends the consumer to.
    referral: Option<NodeId>,
    _presence: Option<Presence>,
}

impl Reader {
    /// In a session, [`Self::leave`] must follow before the next fetch that finds the log changed.
    pub fn open(
        replicas: &ReplicaManager,
        id: PartitionId,
        wanted: Wanted,
        session: Option<&SessionClock>,
    ) -> Self {
        let partition = replicas.replica(id).and_then(|partition| {
            partition.check_leader_epoch(wanted.current_leader_epoch)?;
            let Some(follower) = wanted.follower else {
                return Ok(partition);
            };
            // Only its replicas may read beyond the high watermark, and they must name the epoch.
            if wanted.current_leader_epoch.is_none() || !partition.has_follower(follower.node) {
                return Err(Error::NotLeader);
            } else if matches!(wanted.divergence(&partition), Ok(None))
                && partition.note_follower(follower, session, host::now())
            {
                replicas.note_expandable();
            }
            Ok(partition)
        });
        let (referral, _presence) = match (wanted.source, &partition) {
            (Source::Nearer(node), Ok(it)) if it.may_refer(node, wanted.offset) => {
                (Some(node), None)
            }
            (Source::Follower(_), Ok(it)) => (None, Some(it.consumers.join(host::now()))),
            _ => (None, None),
        };
        Self {
            referral,
            _presence,
            confirmations: partition.as_ref().map_or(0, |it| it.confirmations.get()),
            partition,
            wanted,
        }
    }

    pub(super) fn leave(&self, session: &SessionClock) {
        if let (Ok(partition), Some(_)) = (&self.partition, self.wanted.follower) {
            partition.leave_session(session);
        }
    }

    pub fn needs_disk(&self) -> bool {
        let wanted = &self.wanted;
        let read = self
            .partition
            .as_ref()
            .ok()
            .filter(|_| self.referral.is_none());
        read.is_some_and(|partition| {
            let reader = partition.log.reader(wanted.isolation());
            let cached = reader.read_cached(wanted.offset, HEADER_SIZE, false);
            matches!(cached, Ok(None))
        })
    }

    /// `None` if it has something to say at once.
    pub(super) fn readable_bytes(&self, enough: usize) -> Option<usize> {
        let (wanted, partition) = (&self.wanted, self.partition.as_ref().ok()?);
        let has_news = || {
            partition.confirmations.get() != self.confirmations
                || wanted.known_watermark < wanted.offset
                    && wanted.known_watermark < partition.offsets().high_watermark
        };
        if self.referral.is_some() || wanted.follower.is_some() && has_news() {
            return None;
        }
        matches!(wanted.divergence(partition), Ok(None)).then_some(())?;
        let reader = partition.log.reader(wanted.isolation());
        let bytes = reader.readable_bytes(wanted.offset, enough).ok()?;
        Some(if wanted.is_held_back { 0 } else { bytes })
    }

    pub(super) fn listen(&self, waker: &Waker) -> impl Iterator<Item = Listener> + use<> {
        let partition = self.partition.as_ref().ok();
        let changes = partition.map(|it| it.log.changed.listen(waker));
        let followed = partition.filter(|_| self.wanted.follower.is_some());
        let appends = followed.and_then(|it| it.listen_for_appends(waker));
        changes.into_iter().chain(appends)
    }

    pub async fn read(
        &self,
        max_bytes: usize,
        at_least_one: bool,
        stage: &mut Stage,
    ) -> Result<Fetched, Error> {
        let wanted = &self.wanted;
        let partition = match &self.partition {
            Ok(partition) => partition,
            Err(error) => return wanted.fail(error.clone()),
        };
        let divergence = wanted.divergence(partition);
        let diverging = divergence.as_ref().ok().copied().flatten();
        let read = match divergence {
            Ok(None) if !wanted.is_held_back && self.referral.is_none() => {
                (wanted.read(partition, max_bytes, at_least_one, stage)).await
            }
            other => other.map(|_| Default::default()),
        };
        let is_out_of_range =
            wanted.follower.is_some() && matches!(read, Err(Error::Storage(OffsetOutOfRange)));
        let (records, aborted) = match read {
            Ok(read) => read,
            Err(_) if is_out_of_range => Default::default(),
            Err(error) => return wanted.fail(error),
        };
        let offsets = partition.offsets();
        Ok(Fetched {
            is_out_of_range,
            records,
            aborted,
            high_watermark: offsets.high_watermark,
            stable_offset: partition.log.stable_offset(),
            log_start_offset: offsets.start,
            diverging,
            referral: self.referral,
            is_from_follower: matches!(wanted.source, Source::Follower(_)),
        })
    }
}

impl Wanted {
    /// Not every client leaves a follower that answers with an error, and some reset their position.
    fn fail(&self, error: Error) -> Result<Fetched, Error> {
        match (self.source, error) {
            (_, error @ (Error::FencedLeaderEpoch | Error::UnknownLeaderEpoch)) => Err(error),
            (Source::Follower(leader) | Source::Elsewhere(leader), _) => {
                Ok(Fetched::referral(leader))
            }
            (_, error) => Err(error),
        }
    }

    fn isolation(&self) -> Isolation {
        match self.follower {
            Some(_) => Isolation::End,
            None if self.reads_committed => Isolation::Stable,
            None => Isolation::HighWatermark,
        }
    }

    fn divergence(&self, partition: &Partition) -> Result<Option<(LeaderEpoch, Offset)>, Error> {
        // The leader may have changed while the fetch waited.
        partition.check_leader_epoch(self.current_leader_epoch)?;
        let is_follower = matches!(self.source, Source::Follower(_));
        match self.source {
            Source::Elsewhere(_) => Err(Error::NotLeader),
            _ if is_follower && !partition.is_suspended.get() => Ok(()),
            _ => partition.check_leads(),
        }?;
        let (offset, last_epoch) = (self.offset, self.last_fetched_epoch);
        if last_epoch.is_none() {
            return Ok(None);
        }
        let known = partition.end_of_epoch(last_epoch);
        let known = known.filter(|_| offset >= partition.offsets().start);
        let (epoch, end) = known.ok_or(OffsetOutOfRange)?;
        match epoch < last_epoch || end < offset {
            true if is_follower => Err(Error::NotLeader),
            diverges => Ok(diverges.then_some((epoch, end))),
        }
    }

    async fn read(
        &self,
        partition: &Partition,
        max_bytes: usize,
        at_least_one: bool,
        stage: &mut Stage,
    ) -> Result<(Records, Vec<Aborted>), Error> {
        let (offset, max_bytes) = (self.offset, max_bytes.min(self.max_bytes));
        let names_aborts = self.isolation() == Isolation::Stable;
        let reader = partition.log.reader(self.isolation());
        if let Some(records) = reader.read_cached(offset, max_bytes, at_least_one)? {
            metrics::count(Counter::CacheHits, (!records.is_empty()).into());
            if !names_aborts || records.is_empty() || !reader.has_aborts_from(offset) {
                return Ok((records, Vec::new()));
            }
        } else {
            metrics::count(Counter::CacheMisses, 1);
            *stage = Stage::DiskRead;
        }
        // Boxed, so that fetches at the tail do not carry the disk path's large futures.
        if names_aborts {
            return Ok(Box::pin(reader.read_with_aborts(offset, max_bytes, at_least_one)).await?);
        }
        let records = Box::pin(reader.read(offset, max_bytes, at_least_one)).await?;
        Ok((records, Vec::new()))
    }
}
