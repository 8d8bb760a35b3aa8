//! The one way that a node changes metadata: decide on the latest image, make the records durable,
//! take the new image to the cores, and only then answer.
//!
//! A node alone differs only in where the records go. It is no quorum of one, because each start
//! would then wait for a vote and a registration to be synced, and its file would need converting.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use futures_lite::future;
use futures_util::future::BoxFuture;
use tokio::sync::{Mutex, SetOnce, watch};

use super::Store;
use super::quorum::{Applied, Proposal, Quorum, in_time};
use crate::host::{self, side};
use crate::ids::{NodeId, ProducerId};
use crate::metadata::{Image, Lease, Record, Refusal};
use crate::protocol::ErrorCode;

/// Takes each new image to the cores. It runs after a change is durable and before it is answered,
/// so it must not wait for another change. It may see several changes at once. When it ends, the
/// directories of deleted topics must be out of the way: the image may forget those topics.
pub type Publisher = Box<dyn FnMut(Arc<Image>) -> BoxFuture<'static, ()> + Send>;

/// The version of the image that every core has applied.
#[derive(Clone, Default)]
pub struct Published(pub(super) watch::Sender<u64>);

impl Published {
    pub async fn reach(&self, version: u64) {
        // It cannot fail, since the sender is held here.
        drop(self.0.subscribe().wait_for(|it| *it >= version).await);
    }
}

/// Where the metadata is kept.
pub enum Metadata {
    Alone(Store),
    Shared(Quorum),
}

impl Metadata {
    /// The image to start from. The controller's publisher sees every later one.
    pub fn image(&self) -> Arc<Image> {
        match self {
            Self::Alone(store) => store.image(),
            Self::Shared(quorum) => quorum.first_image.clone(),
        }
    }
}

enum Log {
    Local(Mutex<Store>, watch::Sender<Applied>),
    Quorum(Quorum),
}

#[derive(Clone)]
pub struct Controller(pub(super) Arc<Shared>);

pub(super) struct Shared {
    pub node_id: NodeId,
    /// Reserved on disk and not yet issued.
    pub producer_ids: Mutex<Range<ProducerId>>,
    pub lease: Arc<Lease>,
    thread: Arc<side::Thread>,
    log: Log,
    pub applied: watch::Receiver<Applied>,
    published: Published,
    /// This node's changes take turns, so that they do not undo each other's decisions.
    turn: Mutex<()>,
    stop: Arc<SetOnce<()>>,
    publisher: Mutex<Option<side::Task<()>>>,
}

impl Controller {
    pub fn start(metadata: Metadata, publish: Publisher) -> std::io::Result<Self> {
        let node_id = metadata.image().config().node_id;
        let (thread, applied, published, lease, log) = match metadata {
            Metadata::Alone(store) => {
                let thread = Arc::new(side::Thread::start_without_sockets("controller")?);
                let (sender, applied) = watch::channel(Applied::new(store.image(), 0));
                let log = Log::Local(store.into(), sender);
                let lease = Arc::new(Lease::endless(host::now()));
                (thread, applied, Published::default(), lease, log)
            }
            Metadata::Shared(quorum) => (
                quorum.thread.clone(),
                quorum.node.applied.clone(),
                quorum.lifecycle.published.clone(),
                quorum.lifecycle.lease.clone(),
                Log::Quorum(quorum),
            ),
        };
        let stop = Arc::new(SetOnce::new());
        let publishing = keep_publishing(applied.clone(), published.clone(), stop.clone(), publish);
        Ok(Self(Arc::new(Shared {
            node_id,
            producer_ids: Mutex::default(),
            lease,
            publisher: Some(thread.spawn(publishing)).into(),
            thread,
            log,
            applied,
            published,
            turn: Mutex::default(),
            stop,
        })))
    }

    /// `None` for a node alone.
    pub fn quorum(&self) -> Option<&Quorum> {
        match &self.0.log {
            Log::Local(..) => None,
            Log::Quorum(quorum) => Some(quorum),
        }
    }

    /// The metadata that this node has applied, and its version. Alone, that counts from its start.
    #[cfg(any(test, simulation))]
    pub fn applied(&self) -> (u64, Arc<Image>) {
        let applied = self.0.applied.borrow();
        (applied.version, applied.image.clone())
    }

    pub(super) fn latest_image(&self) -> Arc<Image> {
        self.0.applied.borrow().image.clone()
    }

    /// Runs `work` on the controller's thread, unless the node stops first.
    pub(super) async fn run<R: Send + 'static>(
        &self,
        work: impl Future<Output = Result<R, Refusal>> + Send + 'static,
    ) -> Result<R, Refusal> {
        let stopping = || Refusal::new(ErrorCode::NOT_CONTROLLER, "This node is stopping.");
        let stop = self.0.stop.clone();
        let stopped = async move {
            stop.wait().await;
            Err(stopping())
        };
        let task = self.0.thread.spawn(future::or(stopped, work));
        task.await.unwrap_or_else(|_| Err(stopping()))
    }

    /// Runs `decide` on the latest image, and returns its answer once its records have taken
    /// effect on this node. If another node's change comes between, `decide` runs again.
    pub async fn change<R: Send + 'static>(
        &self,
        decide: impl Fn(&Image) -> (Vec<Record>, R) + Send + 'static,
    ) -> Result<R, Refusal> {
        let shared = self.0.clone();
        self.run(async move {
            let (version, outcome) = match shared.log {
                Log::Local(..) => shared.commit(decide).await?,
                Log::Quorum(_) => in_time(shared.commit(decide)).await?,
            };
            shared.published.reach(version).await;
            Ok(outcome)
        })
        .await
    }

    /// Refuses new changes, and waits until the publisher has run for the last time.
    pub async fn stop(&self) {
        let _ = self.0.stop.set(());
        if let Some(publisher) = self.0.publisher.lock().await.take() {
            drop(publisher.await);
        }
    }
}

impl Shared {
    /// Decides again for as long as another node's change comes first.
    async fn commit<R: Send + 'static>(
        &self,
        mut decide: impl Fn(&Image) -> (Vec<Record>, R) + Send + 'static,
    ) -> Result<(u64, R), Refusal> {
        let _turn = self.turn.lock().await;
        let id = host::random::uuid();
        loop {
            let Applied { image, version, .. } = self.applied.borrow().clone();
            let decision = side::compute(move || (decide(&image), decide)).await;
            let Ok(((records, outcome), again)) = decision else {
                return std::future::pending().await;
            };
            let proposal = Proposal {
                id,
                base_version: version,
                records: records.into(),
            };
            let took_effect = match &self.log {
                Log::Local(store, applied) => Some(self.append(store, applied, &proposal).await?),
                Log::Quorum(quorum) => quorum.propose(proposal.clone()).await?,
            };
            if let Some(version) = took_effect {
                warn_of_settings_without_effect(&proposal.records);
                return Ok((version, outcome));
            }
            decide = again;
        }
    }

    async fn append(
        &self,
        store: &Mutex<Store>,
        applied: &watch::Sender<Applied>,
        proposal: &Proposal,
    ) -> Result<u64, Refusal> {
        if proposal.records.is_empty() {
            return Ok(proposal.base_version);
        }
        let (mut store, version) = (store.lock().await, proposal.base_version + 1);
        store.commit(proposal.records.to_vec()).map_err(|error| {
            tracing::error!("a metadata change was refused: {error:#}");
            Refusal::new(ErrorCode::KAFKA_STORAGE_ERROR, format!("{error:#}"))
        })?;
        applied.send_replace(Applied::new(store.image(), version));
        self.published.reach(version).await;
        store.snapshot_if_due();
        Ok(version)
    }
}

async fn keep_publishing(
    mut applied: watch::Receiver<Applied>,
    published: Published,
    stop: Arc<SetOnce<()>>,
    mut publish: Publisher,
) {
    loop {
        let last = *published.0.borrow();
        let stopped = async {
            stop.wait().await;
            None
        };
        let news = async { Some(applied.wait_for(|it| it.version > last).await.ok()?.clone()) };
        let Some(Applied { image, version, .. }) = future::or(stopped, news).await else {
            return;
        };
        publish(image).await;
        published.0.send_replace(version);
    }
}

fn warn_of_settings_without_effect(records: &[Record]) {
    let names = BTreeSet::from_iter(records.iter().flat_map(Record::settings_without_effect));
    if !names.is_empty() {
        let names = Vec::from_iter(names).join(", ");
        tracing::warn!("these settings are stored but have no effect in Skidway: {names}");
    }
}
