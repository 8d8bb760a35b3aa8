//! One core. It holds the core's replicas, coordinators and memory, and carries each request to the
//! core that owns its subject. Other cores reach it only by message.

mod coordinators;
mod error;
pub mod fetch;
mod mailbox;
mod markers;
mod memory_pool;
pub mod produce;
mod response_memory;
mod routing;
mod scatter;
pub mod share;
mod subscriber;
mod throttled;
mod user_changes;

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use crate::config::{BrokerConfig, MemoryUse};
use crate::coordinator::Coordinators;
use crate::host::hash::HashMap;
use crate::metadata::Image;
use crate::metrics::TopicRecords;
use crate::partition::{ReplicaManager, SessionSlots};
use crate::peer::Peers;
use crate::{host, metrics};
pub use error::Error;
pub use mailbox::Shards;
pub use memory_pool::{Charge, Class, MemoryPool, Waiting};
pub use response_memory::{Claim, Need, Recipient, ResponseCharge, ResponseMemory};
pub use routing::Location;
use subscriber::SessionKey;
pub use subscriber::Subscriber;

pub struct Shard {
    /// This core's number among the broker's, from 0.
    pub core: usize,
    pub config: Arc<BrokerConfig>,
    /// Memory for requests that are being read or served, and for answers not yet sent.
    pub requests: Rc<MemoryPool>,
    pub responses: ResponseMemory,
    /// Memory for the decoded form of requests that have many items, and for fetch sessions.
    pub wide_requests: Rc<MemoryPool>,
    /// Memory for followers' requests. Appends that wait for those may hold all the rest.
    pub follower_requests: Rc<MemoryPool>,
    /// The parts of those two that fetch sessions hold. They leave half to the requests.
    pub consumer_sessions: Rc<MemoryPool>,
    pub follower_sessions: Rc<MemoryPool>,
    pub replicas: Rc<ReplicaManager>,
    pub user_changes: user_changes::UserChanges,
    pub topic_records: TopicRecords,
    pub throttled: throttled::Throttled,
    pub follower_reads: fetch::FollowerReads,
    pub peers: Rc<Peers>,
    pub scrub: crate::scrub::Scrubbing,
    pub coordinators: Coordinators,
    pub shares: share::SharePartitions,
    pub shards: Shards,
    /// This core's part of each fetch session, between its fetches.
    session_slots: RefCell<HashMap<SessionKey, SessionSlots>>,
    /// What clients are told.
    announced: RefCell<Arc<Image>>,
}

impl Shard {
    fn new(
        core: usize,
        shards: Shards,
        config: Arc<BrokerConfig>,
        image: Arc<Image>,
        peers: Peers,
        max_open_files: usize,
    ) -> Rc<Self> {
        host::report_lateness_to(metrics::note_lateness);
        let cores = shards.count();
        let memory = config.memory_budget(cores);
        let pool = |name| MemoryPool::new(memory.bytes(name));
        let half = |name| MemoryPool::new(memory.bytes(name) / 2);
        Rc::new(Self {
            core,
            coordinators: Coordinators::new(&image, memory),
            replicas: ReplicaManager::new(core, cores, &config, &image, max_open_files),
            requests: pool(MemoryUse::Requests),
            responses: ResponseMemory::new(memory.bytes(MemoryUse::Responses)),
            wide_requests: pool(MemoryUse::WideRequests),
            follower_requests: pool(MemoryUse::FollowerRequests),
            consumer_sessions: half(MemoryUse::WideRequests),
            follower_sessions: half(MemoryUse::FollowerRequests),
            config,
            user_changes: Default::default(),
            topic_records: Default::default(),
            shares: Default::default(),
            throttled: Default::default(),
            follower_reads: Default::default(),
            peers: peers.into(),
            scrub: Default::default(),
            shards,
            session_slots: RefCell::default(),
            announced: image.into(),
        })
    }

    pub fn cores(&self) -> usize {
        self.shards.count()
    }

    /// Whether what stalled connections hold of requests is needed for others.
    pub fn is_short_for_requests(&self) -> bool {
        !self.requests.has_room(Class::Large) || !self.wide_requests.has_room(Class::Small)
    }

    pub fn image(&self) -> Arc<Image> {
        self.announced.borrow().clone()
    }

    /// Whether any user or client id has a quota.
    #[inline]
    pub fn limits_clients(&self) -> bool {
        self.announced.borrow().quotas.limits_clients()
    }

    /// Makes the core's partitions and coordinators match `image`.
    pub async fn apply(self: Rc<Self>, image: Arc<Image>) {
        let on_new_roles = || self.coordinators.apply(&image);
        self.replicas.apply(&image, on_new_roles).await;
        self.load_coordinators();
    }

    /// Lets clients see an image that every core has applied.
    pub fn announce(&self, image: Arc<Image>) {
        let earlier = self.announced.replace(image.clone());
        if !Arc::ptr_eq(&earlier.users, &image.users) {
            self.user_changes.note();
        }
    }

    pub async fn stop(self: Rc<Self>) -> std::io::Result<()> {
        self.coordinators.stop();
        self.replicas.stop().await
    }
}
