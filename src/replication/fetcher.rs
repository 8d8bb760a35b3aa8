//! Copies a core's partitions from their leaders, over one connection to each.
//!
//! A round fetches from the end of every log, appends what comes, and waits for the disk. So the
//! next fetch is also the acknowledgement, and all partitions of a round share their syncs. Under
//! bulk traffic it waits only for the round before, so that the network and the disk work at once.
//! The [`Session`] keeps idle partitions out of all this.

use std::cell::RefCell;
use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_lite::FutureExt;
use futures_util::{StreamExt, stream};

use super::backoff::Backoff;
use super::partition::{Partition, Step};
use super::report;
use super::session::{Session, is_ahead_of_its_disk};
use super::throttle::FollowerThrottles;
use crate::batch;
use crate::config::MemoryUse;
use crate::controller::Controller;
use crate::host;
use crate::host::hash::{HashMap, HashSet};
use crate::ids::{NodeId, Offset};
use crate::partition::{CopyError, Followed, ReplicaManager};
use crate::peer::{BrokerLink, Peers};
use crate::protocol::messages::{FetchRequest, FetchResponse, ReplicaState};
use crate::storage::{self, Durability, PartitionId};

/// The first with the high watermark that the follower knows.
const FETCH_VERSION: i16 = 18;
/// Beyond the time for which the leader may hold a fetch.
const PATIENCE: Duration = Duration::from_secs(5);
/// When a new partition waits, a fetch that is not answered this soon is abandoned.
const GRACE: Duration = Duration::from_millis(20);
const CORRECTED_AT_ONCE: usize = 16;
/// After an answer this large, an extra fetch costs little beside the wait for the disk.
const BULK_BYTES: usize = 1 << 20;

/// Keeps a fetcher running for each node that leads one of the core's partitions.
pub async fn supervise(
    replicas: Rc<ReplicaManager>,
    controller: Controller,
    peers: Rc<Peers>,
    throttle: Arc<FollowerThrottles>,
) {
    let running = Rc::new(RefCell::new(HashSet::default()));
    while !replicas.is_stopping() {
        let version = replicas.version();
        for Followed { leader, .. } in replicas.followed() {
            if running.borrow_mut().insert(leader) {
                let fetcher = Fetcher {
                    replicas: replicas.clone(),
                    controller: controller.clone(),
                    peers: peers.clone(),
                    throttle: throttle.clone(),
                    running: running.clone(),
                    leader,
                    version: 0,
                    session: Session::new(Vec::new()),
                    were_bulk: [false; 2],
                    knows_watermarks: false,
                };
                let running = running.clone();
                host::spawn(async move {
                    fetcher.run().await;
                    running.borrow_mut().remove(&leader);
                });
            }
        }
        replicas.changed_since(version).await;
    }
}

struct Fetcher {
    replicas: Rc<ReplicaManager>,
    controller: Controller,
    peers: Rc<Peers>,
    throttle: Arc<FollowerThrottles>,
    /// The leaders that this core has a fetcher for.
    running: Rc<RefCell<HashSet<NodeId>>>,
    leader: NodeId,
    /// Of the replicas, when `session` was made.
    version: u64,
    session: Session,
    /// Of the last two answers.
    were_bulk: [bool; 2],
    /// The leader has answered since `session` was made.
    knows_watermarks: bool,
}

impl Fetcher {
    async fn run(mut self) {
        let (mut link, mut backoff) = (None, Backoff::default());
        while self.refresh() {
            let Err(error) = self.round(&mut link).await else {
                backoff = Backoff::default();
                continue;
            };
            link = None;
            let leader = self.leader;
            let rest = backoff
                .fail(|| tracing::warn!("cannot fetch from node {leader}: {error}; retrying"));
            (host::sleep(rest).or(self.replicas.changed_since(self.version))).await;
        }
    }

    fn wanted(&self) -> impl Iterator<Item = Followed> {
        let followed = self.replicas.followed().into_iter();
        followed.filter(|followed| followed.leader == self.leader)
    }

    /// Brings the session up to date, and says whether it has any partition.
    fn refresh(&mut self) -> bool {
        if self.version != self.replicas.version() {
            self.version = self.replicas.version();
            let planned = (self.session.partitions()).filter(|it| it.followed.planned.is_some());
            let fillings: HashMap<_, _> = planned.map(|it| (it.followed.id, it.filling)).collect();
            let partition = |followed: Followed| Partition {
                filling: fillings.get(&followed.id).copied().unwrap_or_default(),
                durability: match self.replicas.config.acks_all_sync || followed.is_internal {
                    true => Durability::Synced,
                    false => Durability::Written,
                },
                followed,
                backoff: Backoff::default(),
                fetched_from: Offset::MAX,
            };
            self.session = Session::new(self.wanted().map(partition).collect());
            self.knows_watermarks = false;
        }
        self.session.partitions().next().is_some()
    }

    async fn round(&mut self, slot: &mut Option<BrokerLink>) -> io::Result<()> {
        let max_wait = Duration::from_millis(self.replicas.config.replica_fetch_wait_max_ms);
        let link = match slot {
            Some(link) => link,
            None => {
                self.session.restart();
                slot.insert(self.connect(max_wait + PATIENCE).await?)
            }
        };
        let now = host::now();
        self.flush(now).await;
        if self.version != self.replicas.version() {
            return Ok(());
        }
        self.session.review();
        let image = || self.replicas.applied();
        let first_retry = (self.throttle).rest_those_ahead(&mut self.session, image, now);
        let max_wait = first_retry.map_or(max_wait, |first| max_wait.min(first - now));
        let Some(request) = self.request(max_wait) else {
            let changed = self.replicas.changed_since(self.version);
            host::sleep(max_wait).or(changed).await;
            return Ok(());
        };
        let answered = async { Some(link.call(FETCH_VERSION, &request).await) };
        let abandoned = async {
            self.new_partition().await;
            host::sleep(GRACE).await;
            None
        };
        match answered.or(abandoned).await.transpose()? {
            // The leader has closed the session, for want of memory.
            Some((response, _)) if response.error_code.is_error() && request.session_epoch > 0 => {
                self.session.restart();
                Ok(())
            }
            Some((response, size)) => self.take_in(response, size).await,
            None => {
                *slot = None;
                Ok(())
            }
        }
    }

    async fn connect(&self, patience: Duration) -> io::Result<BrokerLink> {
        let image = self.replicas.applied();
        let mut link = (self.peers.connect(&image, self.leader, patience)).await?;
        // Small enough to be read when clients have spent the leader's memory. Later fetches
        // then draw on the followers' own.
        let introduction = FetchRequest {
            replica_state: self.identity(),
            ..Default::default()
        };
        link.call(FETCH_VERSION, &introduction).await?;
        Ok(link)
    }

    fn identity(&self) -> ReplicaState {
        ReplicaState {
            replica_id: self.replicas.config.node_id,
            replica_epoch: self.controller.lease().broker_epoch(),
        }
    }

    /// Waits until each log that will be fetched is safe: to its end, or under bulk traffic, but
    /// for the last answer.
    async fn flush(&mut self, now: Instant) {
        let runs_ahead = self.were_bulk.contains(&true);
        let mut pending = Vec::new();
        self.session.for_each_active(|place, partition| {
            partition.backoff.until.take_if(|until| *until <= now);
            if partition.is_due() {
                let offset = match runs_ahead {
                    true => partition.fetched_from,
                    false => Offset::MAX,
                };
                let flushed =
                    (partition.followed.partition.log).flush(offset, partition.durability);
                pending.push((place, flushed));
            }
        });
        for (place, flushed) in pending {
            if let Err(error) = flushed.await {
                (self.session.partition(place)).fail(CopyError::Unwritable(error));
            }
        }
    }

    /// `None` if every partition rests.
    fn request(&mut self, mut max_wait: Duration) -> Option<FetchRequest> {
        let config = &self.replicas.config;
        let as_limit = |bytes: u64| i32::try_from(bytes).unwrap_or(i32::MAX);
        let memory = config.memory_budget(self.replicas.cores);
        let share = memory.bytes(MemoryUse::ReplicaFetches) / self.running.borrow().len().max(1);
        let request = self.session.request(|partition| {
            let most = match partition.is_throttled() {
                true => as_limit(FollowerThrottles::fetch_bytes(
                    partition,
                    &self.replicas.applied(),
                )),
                false => i32::MAX,
            };
            config.replica_fetch_max_bytes.min(most)
        })?;
        let mut named = request.topics.iter().flat_map(|topic| &topic.partitions);
        // The leader must hear of the rest as soon as that is safe. And the first fetch may bring a
        // replica into the in-sync set, from where it may be elected with the watermark that it has.
        if named.any(is_ahead_of_its_disk) || !self.knows_watermarks {
            max_wait = Duration::ZERO;
        }
        Some(FetchRequest {
            replica_state: self.identity(),
            max_wait_ms: max_wait.as_micros().div_ceil(1000) as i32,
            min_bytes: 1,
            max_bytes: (config.replica_fetch_response_max_bytes).min(as_limit(share as u64)),
            ..request
        })
    }

    /// Waits until there is something to fetch that the request under way does not name.
    async fn new_partition(&self) {
        let mut version = self.version;
        loop {
            self.replicas.changed_since(version).await;
            version = self.replicas.version();
            let current = self
                .session
                .partitions()
                .map(|partition| &partition.followed);
            let epochs: HashMap<_, _> = (current.filter(|followed| followed.is_current()))
                .map(|followed| (followed.id, followed.leader_epoch))
                .collect();
            let is_new = |wanted: Followed| epochs.get(&wanted.id) != Some(&wanted.leader_epoch);
            if self.wanted().any(is_new) {
                return;
            }
        }
    }

    async fn take_in(&mut self, response: FetchResponse, size: usize) -> io::Result<()> {
        if response.error_code.is_error() {
            return Err(io::Error::other(response.error_code.to_string()));
        }
        self.were_bulk = [self.were_bulk[1], size >= BULK_BYTES];
        self.knows_watermarks = true;
        let owns_allocation = large_batch_bytes(&response) >= size / 8 * 7;
        let answers = response.responses.into_iter().flat_map(|topic| {
            let topic_id = topic.topic_id;
            (topic.partitions.into_iter()).map(move |data| (topic_id, data))
        });
        let (mut corrections, mut reports) = (Vec::new(), Vec::new());
        for (topic, data) in answers {
            let index = data.partition_index;
            let id = PartitionId { topic, index };
            let place = (self.session.answered(id, !data.records.is_empty()))
                .ok_or_else(|| io::Error::other("it answered for other partitions"))?;
            let partition = self.session.partition(place);
            if !partition.followed.is_current() {
                continue;
            } else if !data.records.is_empty() {
                host::note_activity();
            }
            let brought = (data.records.len(), data.high_watermark);
            match partition.take_in(data, owns_allocation) {
                Ok(step) => {
                    partition.backoff = Backoff::default();
                    match step {
                        Some(Step::Correct(how)) => {
                            corrections.push((partition.followed.clone(), how))
                        }
                        Some(Step::Report(finding)) => reports.push(report(id, finding)),
                        None if partition.is_throttled() => {
                            let image = self.replicas.applied();
                            (self.throttle).charge(partition, &image, brought, host::now());
                        }
                        None => {}
                    }
                }
                Err(cause) => partition.fail(cause),
            }
            host::yield_if_needed().await;
        }
        self.session.advance(response.session_id);
        let correct = async |(followed, how)| self.replicas.correct(&followed, how).await;
        (stream::iter(corrections).for_each_concurrent(CORRECTED_AT_ONCE, correct)).await;
        // It fails only when the node is stopping.
        let _ = self.controller.report(reports).await;
        Ok(())
    }
}

/// The bytes that the cache would keep where they are, and with them the whole answer.
fn large_batch_bytes(response: &FetchResponse) -> usize {
    let partitions = response.responses.iter().flat_map(|it| &it.partitions);
    let chunks = partitions.flat_map(|data| data.records.chunks());
    let sizes = chunks.flat_map(|chunk| batch::batches(chunk).map(|(_, batch)| batch.len()));
    sizes.filter(|&size| size >= storage::CHUNK_BYTES).sum()
}
