//! How the rest of the broker reads and changes metadata, whether it is alone or in a cluster.

use std::ops::Range;
use std::sync::Arc;

use futures_util::lock::Mutex;

use super::quorum::{Quorum, QuorumGauges, QuorumStatus};
use super::writer::{Publisher, Writer};
use super::{DiskWatch, Store};
use crate::host;
use crate::ids::{NodeId, ProducerId, Timestamp};
use crate::metadata::{Change, Image, IsrChange, Lease, NewTopic, Record, Refusal, ReplicaReport};
use crate::protocol::ErrorCode;

const START_OF_2026_MS: Timestamp = Timestamp(1_767_225_600_000);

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
            Self::Shared(quorum) => quorum.first_image(),
        }
    }
}

impl From<Store> for Metadata {
    fn from(store: Store) -> Self {
        Self::Alone(store)
    }
}

#[derive(Clone)]
pub struct Controller(Arc<Shared>);

struct Shared {
    writer: Arc<Writer>,
    node_id: NodeId,
    /// Reserved on disk and not yet issued.
    producer_ids: Mutex<Range<ProducerId>>,
    lease: Arc<Lease>,
}

impl Controller {
    pub fn start(metadata: impl Into<Metadata>, publish: Publisher) -> std::io::Result<Self> {
        let metadata = metadata.into();
        let node_id = metadata.image().config().node_id;
        let writer = Writer::start(metadata, publish)?;
        let endless = || Arc::new(Lease::endless(host::now()));
        let lease = writer.quorum().map_or_else(endless, Quorum::lease);
        Ok(Self(Arc::new(Shared {
            writer,
            node_id,
            producer_ids: Mutex::new(ProducerId::ZERO..ProducerId::ZERO),
            lease,
        })))
    }

    pub fn quorum(&self) -> Option<&Quorum> {
        self.0.writer.quorum()
    }

    async fn ask<R: Send + 'static, F>(
        &self,
        request: impl FnOnce(&Quorum) -> F,
    ) -> Result<R, Refusal>
    where
        F: Future<Output = Result<R, Refusal>> + Send + 'static,
    {
        let alone = "this node is not in a cluster; start it with --voters";
        let quorum = self.quorum();
        let quorum = quorum.ok_or_else(|| Refusal::new(ErrorCode::INVALID_REQUEST, alone))?;
        self.0.writer.run(request(quorum)).await
    }

    /// Runs `decide` on the latest image, and returns its answer once its records have taken
    /// effect on this node. If another node's change comes between, `decide` runs again.
    pub async fn change<R: Send + 'static>(
        &self,
        decide: impl Fn(&Image) -> (Vec<Record>, R) + Send + 'static,
    ) -> Result<R, Refusal> {
        self.0.writer.change(decide).await
    }

    /// Creates a topic with the broker's defaults, unless it exists.
    pub async fn ensure_topic(&self, name: &'static str) -> Result<(), Refusal> {
        let create =
            move |change: &mut Change| match change.create_topic(NewTopic::with_defaults(name)) {
                Err(refusal) if refusal.code != ErrorCode::TOPIC_ALREADY_EXISTS => Err(refusal),
                _ => Ok(()),
            };
        self.change(move |image| Change::on(image, create)).await?
    }

    /// An id that has never been issued, and never will be again.
    pub async fn new_producer_id(&self) -> Result<ProducerId, ErrorCode> {
        let mut ids = self.0.producer_ids.lock().await;
        if ids.is_empty() {
            // Metadata from a backup has forgotten the later blocks, but the clock has passed them.
            let floor = ProducerId(crate::host::now_ms().since(START_OF_2026_MS));
            let reserve = move |image: &Image| image.reserve_producer_ids_from(floor);
            *ids = match self.change(reserve).await.map_err(|refusal| refusal.code) {
                // Every client tries again after this code.
                Err(ErrorCode::REQUEST_TIMED_OUT | ErrorCode::NOT_CONTROLLER) => {
                    Err(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS)
                }
                other => other,
            }?;
        }
        let id = (!ids.is_empty()).then_some(ids.start);
        ids.start += 1;
        id.ok_or(ErrorCode::UNKNOWN_SERVER_ERROR)
    }

    pub fn lease(&self) -> &Arc<Lease> {
        &self.0.lease
    }

    /// Proposes in-sync sets for partitions that this node leads, and gives a code for each. By
    /// then every core has applied an image that shows the outcome. It retries for as long as it
    /// takes, and fails only when the node is stopping, with the outcome unknown.
    pub async fn alter_isr(&self, changes: Vec<IsrChange>) -> Result<Vec<ErrorCode>, Refusal> {
        self.ask(|quorum| quorum.alter_isr(changes)).await
    }

    /// Says what this node has found about its copies. It retries and fails as `alter_isr` does.
    pub async fn report(&self, reports: Vec<ReplicaReport>) -> Result<(), Refusal> {
        match reports.is_empty() {
            true => Ok(()),
            false => self.ask(|quorum| quorum.report(reports)).await,
        }
    }

    /// `None` for a node alone.
    pub fn disk(&self) -> Option<&DiskWatch> {
        self.quorum().map(Quorum::disk)
    }

    /// `None` for a node alone.
    pub fn quorum_gauges(&self) -> Option<QuorumGauges> {
        self.quorum().map(Quorum::gauges)
    }

    /// As the quorum's leader sees it.
    pub async fn describe_quorum(&self) -> Result<QuorumStatus, Refusal> {
        match self.quorum() {
            Some(quorum) => self.0.writer.run(quorum.describe()).await,
            None => Ok(QuorumStatus::of_a_node_alone(self.0.node_id)),
        }
    }

    /// Gives a node a vote in the quorum, or takes it away.
    pub async fn set_voter(&self, node: NodeId, is_voter: bool) -> Result<(), Refusal> {
        self.ask(|quorum| quorum.set_voter(node, is_voter)).await
    }

    /// Says that the logs are recovered, and waits until this node may lead and follow.
    pub async fn begin_serving(&self) {
        if let Some(quorum) = self.quorum() {
            quorum.begin_serving().await;
        }
    }

    /// Waits, for a bounded time, until other nodes lead what this one led.
    pub async fn hand_over(&self) {
        if let Some(quorum) = self.quorum() {
            quorum.hand_over().await;
        }
    }

    /// Refuses new changes, and waits until the publisher has run for the last time.
    pub async fn stop(&self) {
        self.0.writer.stop().await;
    }

    /// Returns, with the reason, if the cluster will no longer have this node.
    pub async fn expulsion(&self) -> String {
        match self.quorum() {
            Some(quorum) => quorum.expulsion().await,
            None => std::future::pending().await,
        }
    }
}
