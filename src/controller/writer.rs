//! The one way that a node changes metadata: decide on the latest image, make the records durable,
//! take the new image to the cores, and only then answer.
//!
//! A node alone differs only in where the records go. It is no quorum of one, because each start
//! would then wait for a vote and a registration to be synced, and its file would need converting.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures_lite::future;
use futures_util::future::BoxFuture;
use tokio::sync::{Mutex, watch};

use super::quorum::{Applied, Proposal, Quorum, in_time};
use super::{Metadata, Store};
use crate::host::{self, side};
use crate::metadata::{Image, Record, Refusal};
use crate::protocol::ErrorCode;

/// Takes each new image to the cores. It runs after a change is durable and before it is answered,
/// so it must not wait for another change. It may see several changes at once. When it ends, the
/// directories of deleted topics must be out of the way: the image may forget those topics.
pub type Publisher = Box<dyn FnMut(Arc<Image>) -> BoxFuture<'static, ()> + Send>;

/// The version of the image that every core has applied.
#[derive(Clone)]
pub struct Published(watch::Sender<u64>);

impl Published {
    pub fn new(version: u64) -> Self {
        Self(watch::Sender::new(version))
    }

    pub async fn reach(&self, version: u64) {
        // It cannot fail, since the sender is held here.
        drop(self.0.subscribe().wait_for(|it| *it >= version).await);
    }
}

enum Log {
    Local(Mutex<Store>, watch::Sender<Applied>),
    Quorum(Quorum),
}

pub struct Writer {
    thread: Arc<side::Thread>,
    log: Log,
    applied: watch::Receiver<Applied>,
    published: Published,
    /// This node's changes take turns, so that they do not undo each other's decisions.
    turn: Mutex<()>,
    is_stopping: watch::Sender<bool>,
    publisher: Mutex<Option<side::Task<()>>>,
}

impl Writer {
    pub fn start(metadata: Metadata, publish: Publisher) -> std::io::Result<Arc<Self>> {
        let (thread, applied, published, log) = match metadata {
            Metadata::Alone(store) => {
                let thread = side::Thread::start_without_sockets("controller")?;
                let (sender, applied) = watch::channel(Applied::new(store.image(), 0));
                let log = Log::Local(store.into(), sender);
                (Arc::new(thread), applied, Published::new(0), log)
            }
            Metadata::Shared(quorum) => (
                quorum.thread.clone(),
                quorum.watch(),
                quorum.published(),
                Log::Quorum(quorum),
            ),
        };
        let is_stopping = watch::Sender::new(false);
        let publishing = keep_publishing(
            applied.clone(),
            published.clone(),
            is_stopping.subscribe(),
            publish,
        );
        Ok(Arc::new(Self {
            publisher: Some(thread.spawn(publishing)).into(),
            thread,
            log,
            applied,
            published,
            turn: Mutex::default(),
            is_stopping,
        }))
    }

    pub fn quorum(&self) -> Option<&Quorum> {
        match &self.log {
            Log::Local(..) => None,
            Log::Quorum(quorum) => Some(quorum),
        }
    }

    /// Runs `work` on the controller's thread, unless the node stops first.
    pub async fn run<R: Send + 'static>(
        &self,
        work: impl Future<Output = Result<R, Refusal>> + Send + 'static,
    ) -> Result<R, Refusal> {
        let stopping = || Refusal::new(ErrorCode::NOT_CONTROLLER, "This node is stopping.");
        let mut is_stopping = self.is_stopping.subscribe();
        let stop = async move {
            drop(is_stopping.wait_for(|is_stopping| *is_stopping).await);
            Err(stopping())
        };
        let task = self.thread.spawn(future::or(stop, work));
        task.await.unwrap_or_else(|_| Err(stopping()))
    }

    pub async fn change<R: Send + 'static>(
        self: &Arc<Self>,
        decide: impl Fn(&Image) -> (Vec<Record>, R) + Send + 'static,
    ) -> Result<R, Refusal> {
        let writer = self.clone();
        self.run(async move {
            let (version, outcome) = match writer.log {
                Log::Local(..) => writer.commit(decide).await?,
                Log::Quorum(_) => in_time(writer.commit(decide)).await?,
            };
            writer.published.reach(version).await;
            Ok(outcome)
        })
        .await
    }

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

    pub async fn stop(&self) {
        self.is_stopping.send_replace(true);
        if let Some(publisher) = self.publisher.lock().await.take() {
            drop(publisher.await);
        }
    }
}

async fn keep_publishing(
    mut applied: watch::Receiver<Applied>,
    published: Published,
    mut is_stopping: watch::Receiver<bool>,
    mut publish: Publisher,
) {
    loop {
        let last = *published.0.borrow();
        let stop = async {
            drop(is_stopping.wait_for(|is_stopping| *is_stopping).await);
            None
        };
        let news = async { Some(applied.wait_for(|it| it.version > last).await.ok()?.clone()) };
        let Some(Applied { image, version, .. }) = future::or(stop, news).await else {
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
