//! How the rest of the broker reads and changes metadata, whether it is alone or in a cluster.

use std::sync::Arc;

use super::quorum::{ControllerRequest, Quorum, QuorumStatus, in_time};
use super::{Controller, DiskWatch};
use crate::ids::{NodeId, ProducerId, Timestamp};
use crate::metadata::{Change, Image, IsrChange, Lease, NewTopic, Refusal, ReplicaReport};
use crate::protocol::ErrorCode;

const START_OF_2026_MS: Timestamp = Timestamp(1_767_225_600_000);

impl Controller {
    fn require_quorum(&self) -> Result<&Quorum, Refusal> {
        let alone = "this node is not in a cluster; start it with --voters";
        (self.quorum()).ok_or_else(|| Refusal::new(ErrorCode::INVALID_REQUEST, alone))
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

    pub fn node_id(&self) -> NodeId {
        self.0.node_id
    }

    pub fn lease(&self) -> &Arc<Lease> {
        &self.0.lease
    }

    /// Proposes in-sync sets for partitions that this node leads, and gives a code for each. By
    /// then every core has applied an image that shows the outcome. It retries for as long as it
    /// takes, and fails only when the node is stopping, with the outcome unknown.
    pub async fn alter_isr(&self, changes: Vec<IsrChange>) -> Result<Vec<ErrorCode>, Refusal> {
        let quorum = self.require_quorum()?;
        let request = ControllerRequest::AlterIsr(quorum.lifecycle.run, changes);
        self.run(quorum.ask(request)).await
    }

    /// Says what this node has found about its copies. It retries and fails as `alter_isr` does.
    pub async fn report(&self, reports: Vec<ReplicaReport>) -> Result<(), Refusal> {
        if reports.is_empty() {
            return Ok(());
        }
        let quorum = self.require_quorum()?;
        let request = ControllerRequest::Report(quorum.lifecycle.run, reports);
        self.run(quorum.ask(request)).await
    }

    /// `None` for a node alone.
    pub fn disk(&self) -> Option<&DiskWatch> {
        Some(&self.quorum()?.lifecycle.disk)
    }

    /// As the quorum's leader sees it.
    pub async fn describe_quorum(&self) -> Result<QuorumStatus, Refusal> {
        let Some(quorum) = self.quorum() else {
            return Ok(QuorumStatus::of_a_node_alone(self.0.node_id));
        };
        let answer = quorum.ask(ControllerRequest::Describe);
        self.run(in_time(answer)).await
    }

    /// Gives a node a vote in the quorum, or takes it away.
    pub async fn set_voter(&self, node: NodeId, is_voter: bool) -> Result<(), Refusal> {
        let request = ControllerRequest::SetVoter { node, is_voter };
        self.run(in_time(self.require_quorum()?.ask(request))).await
    }
}
