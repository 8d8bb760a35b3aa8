//! Who is in the quorum. Every node follows its log, and some of them vote.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use openraft::{ChangeMembers, Instant as _, LogIdOptionExt};

use super::leader::{COMMIT_TIMEOUT, HOUSEKEEPING_INTERVAL};
use super::messages::{ControllerError, MemberStatus, QuorumStatus, RaftId, node_of};
use super::node::RaftNode;
use crate::config::Address;
use crate::host::side::{sleep, timeout};
use crate::ids::NodeId;
use crate::metadata::{Image, Refusal};
use crate::protocol::ErrorCode;

type Edit = ChangeMembers<RaftId, Address>;

/// A learner this close to the leader can vote without holding commits up.
const LAG_MAX: u64 = 10;

fn current_id(image: &Image, node: NodeId) -> Option<RaftId> {
    image.broker(node).map(|broker| broker.raft_id)
}

impl RaftNode {
    fn voters(&self) -> BTreeSet<RaftId> {
        self.metrics(|metrics| {
            let configs = metrics.membership_config.get_joint_config();
            configs.last().cloned().unwrap_or_default()
        })
    }

    /// Whether the member is running, under the id that it registered, and has kept up.
    fn is_fit_to_vote(&self, id: RaftId) -> bool {
        let image = self.current().image;
        let has_kept_up = self.metrics(|metrics| {
            let matched = metrics.replication.as_ref().and_then(|all| *all.get(&id)?);
            matched.is_some() && matched.next_index() + LAG_MAX >= metrics.last_applied.next_index()
        });
        has_kept_up && image.is_active(node_of(id)) && current_id(&image, node_of(id)) == Some(id)
    }

    /// Makes the change that `decide` asks for, one at a time. A voter that is removed stays a learner.
    async fn edit_members(
        &self,
        decide: impl FnOnce() -> Result<Option<Edit>, Refusal>,
    ) -> Result<(), ControllerError> {
        let edit = async {
            let _turn = self.leadership.changing_members.lock().await;
            self.confirm_leadership().await?;
            if let Some(edit) = decide()? {
                let changed = self.raft.change_membership(edit, true).await;
                changed.map_err(|_| self.try_again())?;
            }
            Ok(())
        };
        let outcome = timeout(COMMIT_TIMEOUT, edit).await;
        outcome.unwrap_or_else(|_| Err(self.try_again()))
    }

    /// Makes a node a learner, unless it is a member already, and records its address.
    pub async fn admit(&self, id: RaftId, address: Address) -> Result<(), ControllerError> {
        self.edit_members(|| {
            let known = self.metrics(|metrics| metrics.membership_config.get_node(&id).cloned());
            let is_news = known.as_ref() != Some(&address);
            Ok(is_news.then(|| Edit::SetNodes(BTreeMap::from([(id, address)]))))
        })
        .await
    }

    pub async fn set_voter(&self, node: NodeId, is_voter: bool) -> Result<(), ControllerError> {
        let refuse = |code, reason: &str| Err(Refusal::new(code, format!("node {node} {reason}")));
        self.edit_members(|| {
            let before = self.voters();
            let mut voters = before.clone();
            voters.retain(|id| node_of(*id) != node);
            let was_voter = voters != before;
            match current_id(&self.current().image, node) {
                Some(_) if is_voter && was_voter => return Ok(None),
                Some(_) if is_voter && self.current().image.is_retired(node) => {
                    return refuse(ErrorCode::INVALID_REQUEST, "is retired");
                }
                Some(id) if is_voter && self.is_fit_to_vote(id) => voters.insert(id),
                Some(_) if is_voter => {
                    return refuse(ErrorCode::INVALID_REQUEST, "is down, or has not caught up");
                }
                None if !was_voter || is_voter => {
                    return refuse(ErrorCode::VOTER_NOT_FOUND, "is not in the cluster");
                }
                _ if !was_voter => return Ok(None),
                _ => true,
            };
            if 2 * voters.iter().filter(|id| self.is_fit_to_vote(**id)).count() <= voters.len() {
                let reason =
                    "cannot change its role: most of the voters that result must be running";
                return refuse(ErrorCode::INVALID_REQUEST, reason);
            }
            Ok(Some(Edit::ReplaceAllVoters(voters)))
        })
        .await
    }

    /// The next step towards every member being a registered node under its present Raft id.
    fn next_repair(&self) -> Option<Edit> {
        let image = self.current().image;
        let members = self.metrics(|metrics| metrics.membership_config.clone());
        let voters = self.voters();
        let successor = |voter: &RaftId| {
            let present = current_id(&image, node_of(*voter)).filter(|id| self.is_fit_to_vote(*id));
            present.unwrap_or(*voter)
        };
        let wanted = voters.iter().map(successor).collect();
        // A leader that fell halfway through a change leaves two sets of voters behind.
        if members.get_joint_config().len() > 1 {
            return Some(Edit::ReplaceAllVoters(voters));
        } else if wanted != voters {
            return Some(Edit::ReplaceAllVoters(wanted));
        }
        let learners = members.membership().learner_ids();
        let is_gone = |id: &RaftId| current_id(&image, node_of(*id)) != Some(*id);
        let gone = BTreeSet::from_iter(learners.filter(is_gone));
        (!gone.is_empty()).then_some(Edit::RemoveNodes(gone))
    }

    pub async fn maintain_membership(self: Arc<Self>) {
        loop {
            sleep(HOUSEKEEPING_INTERVAL).await;
            let members = self.metrics(|metrics| metrics.committed_membership_config.clone());
            let leads = self.leader() == Some(self.id());
            self.transport.info.send_modify(|info| info.leads = leads);
            if !leads {
                continue;
            } else if !members.voter_ids().any(|id| id == self.id()) {
                // Raft lets a leader that has lost its vote go on leading.
                let _ = timeout(HOUSEKEEPING_INTERVAL, self.resign()).await;
            } else {
                self.repair_membership().await;
            }
        }
    }

    pub async fn repair_membership(&self) {
        let before = self.voters();
        if self.next_repair().is_some()
            && self.edit_members(|| Ok(self.next_repair())).await.is_ok()
        {
            for id in self.voters().difference(&before) {
                tracing::info!("node {} has caught up, and votes again", node_of(*id));
            }
        }
    }

    pub async fn describe(&self) -> Result<QuorumStatus, ControllerError> {
        self.confirm_leadership().await?;
        let (image, voters) = (self.current().image, self.voters());
        Ok(self.metrics(|metrics| {
            let member = |(id, address): (&RaftId, &Address)| {
                let broker = image.broker(node_of(*id)).filter(|it| it.raft_id == *id);
                let matched = metrics.replication.as_ref().and_then(|all| *all.get(id)?);
                let heard = metrics.heartbeat.as_ref().and_then(|all| *all.get(id)?);
                let silence_ms = heard.map(|at| at.elapsed().as_millis() as u64);
                MemberStatus {
                    node: node_of(*id),
                    is_voter: voters.contains(id),
                    directory: broker.map(|broker| broker.directory).unwrap_or_default(),
                    address: Some(address.clone()),
                    log_end: matched.map(|last| last.index + 1),
                    silence_ms: (*id == self.id()).then_some(0).or(silence_ms),
                }
            };
            let mut members = Vec::from_iter(metrics.membership_config.nodes().map(member));
            members.sort_by_key(|member| member.node);
            QuorumStatus {
                leader: node_of(self.id()),
                term: metrics.current_term,
                committed: metrics.last_applied.next_index(),
                members,
            }
        }))
    }
}
