//! What a node does while it leads the quorum: it answers the others, fences those that fall
//! silent, and keeps house. The decisions themselves are in `metadata`.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use openraft::{Instant as _, ReadPolicy};
use serde::Serialize;
use tokio::sync::OwnedMutexGuard;
use uuid::Uuid;

use super::machine::Applied;
use super::messages::{
    ControllerError, ControllerRequest, ControllerResponse, Heartbeat, HeartbeatResponse, Proposal,
    RaftId, Registration, Run, node_of,
};
use super::node::RaftNode;
use crate::host;
use crate::host::side::{self, lock, sleep, timeout};
use crate::ids::NodeId;
use crate::metadata::{Broker, Change, Clocks, Image, Record, Refusal, Sessions};
use crate::metrics::{EventKind, event};
use crate::protocol::ErrorCode;

/// A leader that has lost its followers waits for them, and must not keep others waiting for ever.
pub const COMMIT_TIMEOUT: Duration = Duration::from_secs(10);
pub const HOUSEKEEPING_INTERVAL: Duration = Duration::from_millis(500);
/// How long all other changes wait for one that came too late to be decided again.
const TURN_KEPT_FOR: Duration = Duration::from_millis(500);
/// Less than a try at a request may take.
const REPAIR_BEFORE_LEAVING: Duration = Duration::from_secs(2);

type Turn = OwnedMutexGuard<()>;

#[derive(Default)]
pub struct Leadership {
    /// Held from a decision until its records are applied.
    deciding: Arc<tokio::sync::Mutex<()>>,
    /// With the id of the change that it is kept for.
    kept_turn: Mutex<Option<(Uuid, Turn)>>,
    pub changing_members: tokio::sync::Mutex<()>,
    term: Mutex<LeaderTerm>,
    clocks: Mutex<Clocks>,
}

impl Leadership {
    fn take_kept_turn(&self, change: Uuid) -> Option<Turn> {
        let kept = lock(&self.kept_turn).take_if(|(id, _)| *id == change);
        kept.map(|(_, turn)| turn)
    }
}

#[derive(Default)]
struct LeaderTerm {
    /// The node that was last seen to lead.
    leader: Option<RaftId>,
    /// With the term that they belong to.
    sessions: Option<(u64, Sessions)>,
}

type Decision<R> = Result<(Vec<Record>, R), Refusal>;
pub type Answer = Result<ControllerResponse, ControllerError>;

impl From<Refusal> for ControllerError {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

fn for_the_wire<R: Serialize>(answer: ControllerResponse<R>) -> ControllerResponse {
    ControllerResponse {
        version: answer.version,
        value: serde_json::json!(answer.value),
    }
}

impl RaftNode {
    pub fn try_again(&self) -> ControllerError {
        ControllerError::TryAgain(self.leader_address())
    }

    /// `None` unless this node leads.
    pub fn with_sessions<R>(&self, work: impl FnOnce(&mut Sessions) -> R) -> Option<R> {
        let (leader, term) = self.metrics(|metrics| (metrics.current_leader, metrics.current_term));
        let mut known_term = lock(&self.leadership.term);
        let previous = known_term.leader.replace(leader?);
        if previous != leader {
            let node = node_of(leader?);
            tracing::info!("node {node} leads the quorum");
            event(
                EventKind::Election,
                format_args!("node {node} leads the quorum"),
            );
        }
        if leader != Some(self.id()) {
            return None;
        }
        known_term.sessions.take_if(|(known, _)| *known != term);
        let (_, sessions) = known_term.sessions.get_or_insert_with(|| {
            let mut sessions = Sessions::new(self.session_timeout(), host::now());
            if let Some(previous) = previous.filter(|id| *id != self.id()) {
                let election = Duration::from_millis(self.config.quorum_election_timeout_ms);
                sessions.backdate(node_of(previous), election * 19 / 10);
            }
            (term, sessions)
        });
        Some(work(sessions))
    }

    /// Succeeds if this node leads, and has applied everything that was committed.
    pub async fn confirm_leadership(&self) -> Result<(), ControllerError> {
        let confirmed = self.raft.ensure_linearizable(ReadPolicy::ReadIndex).await;
        confirmed.map(drop).map_err(|_| self.try_again())
    }

    pub async fn commit<R: Send + 'static>(
        &self,
        decide: impl FnOnce(&Applied) -> Decision<R> + Send + 'static,
    ) -> Result<ControllerResponse<R>, ControllerError> {
        let committed = self.commit_and_hold(host::random::uuid(), decide).await;
        committed.map(|(answer, _)| answer)
    }

    /// No other change is decided until the turn is dropped.
    async fn commit_and_hold<R: Send + 'static>(
        &self,
        id: Uuid,
        decide: impl FnOnce(&Applied) -> Decision<R> + Send + 'static,
    ) -> Result<(ControllerResponse<R>, Turn), ControllerError> {
        let commit = async {
            let turn = match self.leadership.take_kept_turn(id) {
                Some(turn) => turn,
                None => self.leadership.deciding.clone().lock_owned().await,
            };
            self.confirm_leadership().await?;
            let applied = self.current();
            let mut version = applied.version;
            let decision = side::compute(move || decide(&applied)).await;
            let (records, value) = decision.map_err(|_| self.try_again())??;
            if !records.is_empty() {
                let proposal = Proposal {
                    id,
                    base_version: version,
                    records: records.into(),
                };
                let written = self.raft.client_write(proposal).await;
                if !written.is_ok_and(|written| written.data) {
                    return Err(self.try_again());
                }
                version += 1;
            }
            Ok((ControllerResponse { version, value }, turn))
        };
        let outcome = timeout(COMMIT_TIMEOUT, commit).await;
        outcome.unwrap_or_else(|_| Err(self.try_again()))
    }

    /// A change on behalf of one run of a node, which is refused once there is a later run.
    async fn commit_for<R: Serialize + Send + 'static>(
        &self,
        run: Run,
        decide: impl FnOnce(&mut Change) -> R + Send + 'static,
    ) -> Answer {
        let committed = self.commit(move |applied| {
            applied.image.registered(run.node, run.epoch)?;
            Ok(Change::on(&applied.image, decide))
        });
        committed.await.map(for_the_wire)
    }

    pub async fn answer(self: Arc<Self>, ask: ControllerRequest) -> Answer {
        if self.leader() != Some(self.id()) {
            return Err(self.try_again());
        }
        match ask {
            ControllerRequest::Recall(node) => {
                self.confirm_leadership().await?;
                self.with_version(self.current().image.broker(node))
            }
            ControllerRequest::Register(registration) => self.register(*registration).await,
            ControllerRequest::Heartbeat(heartbeat) => self.heartbeat(heartbeat).await,
            ControllerRequest::Leave(run) => {
                let leave = move |change: &mut Change| change.shut_down(run.node);
                let left = self.commit_for(run, leave).await?;
                self.with_sessions(|sessions| sessions.close(run.node));
                // A node that has just been refilled may need this one's vote to get its own back.
                let _ = timeout(REPAIR_BEFORE_LEAVING, self.repair_membership()).await;
                Ok(left)
            }
            ControllerRequest::Propose(proposal) => self.propose(proposal).await,
            ControllerRequest::AlterIsr(run, changes) => {
                let alter = move |change: &mut Change| change.alter_isr(run.node, &changes);
                self.commit_for(run, alter).await
            }
            ControllerRequest::Report(run, reports) => {
                let report = move |change: &mut Change| change.take_reports(run.node, &reports);
                self.commit_for(run, report).await
            }
            ControllerRequest::Describe => self.with_version(self.describe().await?),
            ControllerRequest::SetVoter { node, is_voter } => {
                self.set_voter(node, is_voter).await?;
                self.with_version(())
            }
            ControllerRequest::ReportUsage(run, usage) => {
                self.balancing.take_report(run, usage);
                self.with_version(())
            }
            ControllerRequest::Usage => self.with_version(self.balancing.reports()),
        }
    }

    fn with_version(&self, value: impl Serialize) -> Answer {
        let version = self.applied.borrow().version;
        Ok(for_the_wire(ControllerResponse { version, value }))
    }

    /// A proposal that another change came before keeps the turn. In a stream of changes it would
    /// otherwise be too late every time.
    async fn propose(self: &Arc<Self>, proposal: Proposal) -> Answer {
        let id = proposal.id;
        let proposed = self.commit_and_hold(id, move |applied| {
            if proposal.base_version != applied.version {
                return Ok((Vec::new(), applied.includes(proposal.id)));
            }
            proposal.records.iter().try_for_each(Record::check)?;
            Ok((proposal.records.to_vec(), true))
        });
        let (answer, turn) = proposed.await?;
        if !answer.value {
            *lock(&self.leadership.kept_turn) = Some((id, turn));
            let node = self.clone();
            side::spawn(async move {
                sleep(TURN_KEPT_FOR).await;
                drop(node.leadership.take_kept_turn(id));
            });
        }
        Ok(for_the_wire(answer))
    }

    async fn register(self: &Arc<Self>, registration: Registration) -> Answer {
        let (broker, startup) = (registration.broker, registration.startup);
        let (id, raft_id, node) = (broker.id, broker.raft_id, self.clone());
        let registered = self.commit(move |applied| {
            let earlier = applied.image.broker(id);
            if let Some(same) = earlier.filter(|earlier| earlier.incarnation == broker.incarnation)
            {
                return Ok((Vec::new(), same.epoch));
            }
            let may_be_running = node.with_sessions(|sessions| sessions.is_open(id, host::now()));
            (applied.image).check_newcomer(&broker, may_be_running != Some(false))?;
            let epoch = applied.version as i64 + 1;
            let register = |change: &mut Change| {
                change.register(Broker { epoch, ..broker }, startup);
                change.agree_on_defaults();
            };
            Ok((Change::on(&applied.image, register).0, epoch))
        });
        let registered = registered.await.map_err(|error| match error {
            // The earlier run is no twin until it has been heard from.
            ControllerError::Refused(refusal)
                if refusal.code == ErrorCode::DUPLICATE_BROKER_REGISTRATION
                    && self.with_sessions(|sessions| sessions.is_presumed(id)) != Some(false) =>
            {
                self.try_again()
            }
            error => error,
        })?;
        self.with_sessions(|sessions| sessions.renew(id, host::now()));
        self.admit(raft_id, registration.address).await?;
        Ok(for_the_wire(registered))
    }

    /// Usually touches neither the disk nor the other voters.
    async fn heartbeat(&self, heartbeat: Heartbeat) -> Answer {
        let run = heartbeat.run;
        self.with_sessions(|sessions| sessions.note_space(run.node, heartbeat.is_full));
        let is_active_in =
            |image: &Image| image.registered(run.node, run.epoch).map(Broker::is_active);
        if is_active_in(&self.current().image).is_err() {
            self.commit_for(run, |_| {}).await?;
        }
        let was_open = self.with_sessions(|sessions| sessions.renew(run.node, host::now()));
        let was_open = was_open.ok_or_else(|| self.try_again())?;
        if heartbeat.is_ready && !(was_open && is_active_in(&self.current().image)?) {
            self.commit_for(run, move |change| change.unfence(run.node))
                .await?;
        }
        // A successor's sessions cannot have begun before a majority last followed this node.
        let followed = self.metrics(|metrics| {
            let is_only_voter = metrics.membership_config.voter_ids().eq([self.id()]);
            let acked = metrics.last_quorum_acked.map(|at| at.elapsed());
            is_only_voter.then_some(Duration::ZERO).or(acked)
        });
        let lease = followed.and_then(|ago| self.session_timeout().checked_sub(ago));
        let lease = lease.ok_or_else(|| self.try_again())?.as_millis() as u64;
        let is_active = is_active_in(&self.current().image)?;
        let voters = self.metrics(|metrics| metrics.membership_config.voter_ids().count());
        let clocks = &mut lock(&self.leadership.clocks);
        self.with_version(HeartbeatResponse {
            lease_ms: if is_active { lease } else { 0 },
            time_ms: clocks.compare(run.node, heartbeat.clock_ms, voters, host::now()),
        })
    }

    fn absent_nodes(&self, image: &Image) -> Vec<NodeId> {
        let ids = image.brokers().iter().map(|broker| broker.id);
        let absent =
            self.with_sessions(|sessions| ids.filter(|id| sessions.is_closed(*id)).collect());
        absent.unwrap_or_default()
    }

    fn silent_nodes(&self, image: &Image) -> Vec<NodeId> {
        let mut absent = self.absent_nodes(image);
        absent.retain(|id| image.broker(*id).is_some_and(|broker| !broker.is_fenced));
        absent
    }

    pub async fn watch_sessions(self: Arc<Self>) {
        let mut fencing = None;
        loop {
            sleep(Sessions::LOOK_INTERVAL).await;
            let image = self.current().image;
            let ids = image.brokers().iter().map(|broker| broker.id);
            self.with_sessions(|sessions| sessions.expire(ids, host::now()));
            // In a task of its own, or a slow commit would pass for a stall of this node.
            if fencing.as_ref().is_none_or(side::Task::is_finished)
                && !self.silent_nodes(&image).is_empty()
            {
                fencing = Some(side::spawn(self.clone().fence_the_silent()));
            }
        }
    }

    async fn fence_the_silent(self: Arc<Self>) {
        let node = self.clone();
        let fenced = self.commit(move |applied| {
            let silent = node.silent_nodes(&applied.image);
            let (records, ()) = Change::on(&applied.image, |change| change.fence(&silent));
            Ok((records, silent))
        });
        for id in fenced.await.map_or(Vec::new(), |fenced| fenced.value) {
            tracing::warn!("node {id} has died or fallen silent, and is fenced");
            event(EventKind::Fencing, format_args!("node {id} fell silent"));
        }
    }

    pub async fn maintain_partitions(self: Arc<Self>) {
        let interval = Duration::from_secs(self.config.leader_imbalance_check_interval_seconds);
        let mut last_rebalance = host::now();
        loop {
            sleep(HOUSEKEEPING_INTERVAL).await;
            let rebalances =
                self.config.auto_leader_rebalance_enable && host::since(last_rebalance) >= interval;
            if rebalances {
                last_rebalance = host::now();
            }
            let node = self.clone();
            let tidy = move |applied: &Applied| {
                Change::on(&applied.image, |change| {
                    change.elect_without(node.absent_nodes(&applied.image));
                    change.agree_on_defaults();
                    change.grow_internal_topics();
                    let full = node.with_sessions(|sessions| sessions.full_nodes());
                    let full = full.unwrap_or_default();
                    change.move_leaders_from(&full);
                    if rebalances {
                        change.restore_preferred_leaders(&full);
                    }
                })
            };
            if self.leader() == Some(self.id()) && !tidy(&self.current()).0.is_empty() {
                // The next round tries again.
                let _ = self.commit(move |applied| Ok(tidy(applied))).await;
            }
        }
    }
}
