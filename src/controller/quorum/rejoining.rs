//! Before a member takes part in Raft, it asks the other voters what they know of it.
//!
//! Raft is safe only if no node forgets a vote or an entry, and a node that starts from a copy of
//! its directory may have. It must not help a voter that is behind to a majority.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::Result;
use futures_util::future::join_all;
use openraft::type_config::alias::LogIdOf;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::formation::WaitLog;
use super::messages::{QuorumRequest, RaftId, Types, node_of};
use super::runs::{self, Runs};
use super::service::Service;
use super::transport::within;
use crate::config::Address;
use crate::host::side::{sleep, timeout};
use crate::ids::NodeId;
use crate::metadata::Broker;

const ROUND_INTERVAL: Duration = Duration::from_millis(50);
const CONFIRMATION_TIMEOUT: Duration = Duration::from_secs(1);

/// A node's answer to [`QuorumRequest::Inquire`].
#[derive(Serialize, Deserialize)]
pub struct Report {
    /// The latest in its log, committed or not.
    registration: Option<Broker>,
    last_log_id: Option<LogIdOf<Types>>,
    /// How far the node that asks has acknowledged the log, if this one leads.
    acknowledged: Option<LogIdOf<Types>>,
    /// Those of the last membership in its log.
    voters: Vec<(RaftId, Address)>,
    /// Its Raft id, unless it may have forgotten something.
    sound_as: Option<RaftId>,
    /// Most voters follow it, without the node that asks.
    leads: bool,
    leader: Option<Address>,
}

pub enum Rejoin {
    /// The node goes on under its Raft id. It may campaign unless another voter's log is better.
    Resume { may_campaign: bool },
    /// The others have a leader, so the node gives up its Raft id and joins as a stranger.
    JoinAsLearner { leader: Address },
}

impl Service {
    pub async fn report_on(&self, peer: RaftId, seeks_leader: bool) -> Report {
        let own = self.transport.info.borrow().raft_id;
        let running = self.node.get();
        let leads = match running.filter(|it| seeks_leader && it.leader() == Some(own)) {
            Some(it) => (timeout(CONFIRMATION_TIMEOUT, it.confirm_leadership()).await)
                .is_ok_and(|confirmed| confirmed.is_ok()),
            None => false,
        };
        Report {
            registration: self.storage.registration_of(node_of(peer)),
            acknowledged: running
                .and_then(|it| it.metrics(|metrics| *metrics.replication.as_ref()?.get(&peer)?)),
            last_log_id: self.storage.last_log_id(),
            voters: Vec::from_iter(self.storage.voters()),
            sound_as: (!self.is_in_doubt.load(Ordering::Relaxed)).then_some(own),
            leads,
            leader: running.and_then(|it| it.leader_address()),
        }
    }

    /// The reports of the other nodes that answer at these addresses, by node.
    async fn inquire(
        &self,
        addresses: &[Address],
        seeks_leader: bool,
    ) -> BTreeMap<NodeId, (Address, Report)> {
        let node = node_of(self.storage.raft_id);
        let ask = async |address: &Address| {
            let mut connection = self.transport.connect(address).await?;
            let call = QuorumRequest::Inquire { seeks_leader };
            let report = within(2 * CONFIRMATION_TIMEOUT, connection.call(&call)).await?;
            io::Result::Ok((node_of(connection.peer.raft_id), (address.clone(), report)))
        };
        let answers = join_all(addresses.iter().map(ask)).await;
        let answers = answers.into_iter().flatten();
        answers.filter(|(other, _)| *other != node).collect()
    }
}

/// The other voters' reports, if they have all answered and too few are sound to elect a leader.
/// The voters may have changed since a copy was made, so the longest log says who they are.
fn if_indispensable<'a>(
    own: &'a Report,
    node: NodeId,
    reports: &'a BTreeMap<NodeId, (Address, Report)>,
) -> Option<Vec<&'a Report>> {
    let all = reports.values().map(|(_, report)| report).chain([own]);
    let voters = &all.max_by_key(|report| report.last_log_id)?.voters;
    let (mut heard, mut sound) = (Vec::new(), 0);
    for (id, _) in voters.iter().filter(|(id, _)| node_of(*id) != node) {
        let (_, report) = reports.get(&node_of(*id))?;
        sound += usize::from(report.sound_as == Some(*id));
        heard.push(report);
    }
    let nodes = BTreeSet::from_iter(voters.iter().map(|(id, _)| node_of(*id)));
    (2 * sound <= nodes.len()).then_some(heard)
}

pub async fn decide_rejoin(service: &Service, runs: &mut Runs, directory: Uuid) -> Result<Rejoin> {
    let own = service.transport.info.borrow().clone();
    let stored = service.storage.voters();
    let voters = BTreeSet::from_iter(stored.keys().copied().map(node_of));
    let others = &voters - &BTreeSet::from([node_of(own.raft_id)]);
    let listed = own.voters.0.iter().map(|(_, address)| address.clone());
    let mut leads = Vec::from_iter(stored.into_values().chain(listed));
    let (mut addresses, mut wait_log) = (vec![own.address], WaitLog::new());
    let mut seeks_leader = runs.doubt().is_some();
    loop {
        leads.extend(service.caller.borrow().iter().map(|it| it.address.clone()));
        for address in leads.drain(..) {
            if !addresses.contains(&address) {
                addresses.push(address);
            }
        }
        let reports = service.inquire(&addresses[1..], seeks_leader).await;
        for (_, report) in reports.values() {
            leads.extend(report.leader.clone());
            leads.extend(report.voters.iter().map(|(_, address)| address.clone()));
            if let Some(registered) = &report.registration {
                runs.compare(registered, directory).await?;
            }
            if runs.is_copy() && report.acknowledged > service.storage.last_log_id() {
                let evidence = "it lacks changes that this node has stored";
                runs.note_age(evidence).await?;
            }
        }
        let leader = reports.values().find(|(_, report)| report.leads);
        let mine = service.report_on(own.raft_id, false).await;
        let heard = if_indispensable(&mine, node_of(own.raft_id), &reports);
        let doubt = runs.doubt();
        (service.is_in_doubt).store(doubt.is_some(), Ordering::Relaxed);
        match (doubt, leader) {
            (None, None) if 2 * (reports.len() + voters.len() - others.len()) <= voters.len() => {}
            (None, _) => return Ok(Rejoin::Resume { may_campaign: true }),
            (Some(doubt), Some((leader, _))) => {
                tracing::warn!("{doubt}, so this node rejoins the quorum as a learner");
                let leader = leader.clone();
                return Ok(Rejoin::JoinAsLearner { leader });
            }
            // No voter is left that could know better, and the others cannot do without this one.
            (Some(doubt), None) if let Some(heard) = heard => {
                tracing::warn!(
                    "{doubt}, and too few other voters have their own; the quorum goes on from \
                     the longest log that a voter has"
                );
                let may_campaign = heard.iter().all(|it| it.last_log_id <= mine.last_log_id);
                return Ok(Rejoin::Resume { may_campaign });
            }
            (Some(doubt), None) => {
                let way_out = match runs.is_old() {
                    true => String::new(),
                    false => format!(
                        "; if it lacks nothing, stop the node and delete {}",
                        runs::FILE
                    ),
                };
                wait_log.say(&format!(
                    "the other voters to elect a leader, or for all of them to run, because {doubt}{way_out}"
                ));
            }
        }
        // Every voter that this node knows may have been retired while it was away.
        leads.extend(service.storage.members().addresses.into_values());
        seeks_leader = true;
        sleep(ROUND_INTERVAL).await;
    }
}
