//! How a node finds its cluster, or founds it.
//!
//! A cluster is founded only when every listed voter answers and none has ever been in one. So a
//! voter that has lost its disk can only wait for the others, and never starts afresh with some.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use futures_util::future::join_all;
use openraft::type_config::alias::LeaderIdOf;
use openraft::vote::RaftLeaderId;
use openraft::{LogId, Membership, SnapshotMeta, StoredMembership};

use super::messages::{History, NodeInfo, RaftId, SnapshotData, Types, node_of};
use super::service::Service;
use super::storage::StoredSnapshot;
use super::transport::{Transport, is_stranger};
use crate::config::{Address, BrokerConfig};
use crate::host;
use crate::host::side;
use crate::ids::NodeId;
use crate::metadata::{Change, Image};
use crate::peer::Credentials;

const PROBE_INTERVAL: Duration = Duration::from_millis(100);
const REMINDER_INTERVAL: Duration = Duration::from_secs(5);
/// How long the only listed voter listens for a cluster that it has forgotten.
const LISTENING_TIME: Duration = Duration::from_secs(1);
/// Several voters listen for less: they have all lost their disks far more seldom than they are new.
const SHORT_LISTENING_TIME: Duration = Duration::from_millis(400);

pub enum Outcome {
    /// With the cluster's id, and the address of a member.
    Join(String, Address),
    /// With every voter, this node among them.
    Found(Vec<NodeInfo>),
}

/// What each of the other listed voters says of itself.
pub struct VoterProbe {
    others: Vec<(Option<NodeId>, Address, io::Result<NodeInfo>)>,
    /// Whether this node is one of the listed voters.
    is_listed: bool,
}

fn place(id: Option<NodeId>, address: &Address) -> String {
    id.map_or_else(
        || address.to_string(),
        |id| format!("node {id} at {address}"),
    )
}

impl VoterProbe {
    /// Fails if most of them say that this node is a stranger.
    pub async fn take(transport: &Transport) -> Result<Self> {
        let own = transport.info.borrow().clone();
        let listed = own.voters.0.iter().cloned();
        let ask = async |(id, address): (Option<NodeId>, Address)| {
            let info = transport.connect(&address).await;
            (id, address, info.map(|connection| connection.peer))
        };
        let is_own =
            |id: Option<NodeId>, address: &Address| id.is_some() && *address == own.address;
        let asked = listed.filter(|(id, address)| !is_own(*id, address));
        let mut others = join_all(asked.map(ask)).await;
        // A list without ids may know this node by any of its names, so the answer decides.
        others.retain(|(_, _, peer)| !peer.as_ref().is_ok_and(|peer| peer.raft_id == own.raft_id));
        let probe = Self {
            is_listed: own.voters.address_of(node_of(own.raft_id)).is_some()
                || (others.len() < own.voters.0.len() && own.voters.0[0].0.is_none()),
            others,
        };
        // Another cluster may have the address of a retired voter by now.
        let stored = &transport.stored_voters;
        let counts = |id: NodeId| stored.is_empty() || stored.contains(&id);
        let judges = (probe.others.iter()).filter(|(id, _, _)| id.is_none_or(counts));
        let refusals = judges.clone().filter_map(|(_, address, info)| {
            let error = info.as_ref().err().filter(|error| is_stranger(error))?;
            Some(format!("{address} refuses this node: {error}"))
        });
        let refusals = Vec::from_iter(refusals);
        if 2 * refusals.len() > judges.count() {
            bail!("{}", refusals[0]);
        }
        Ok(probe)
    }

    fn infos(&self) -> impl Iterator<Item = &NodeInfo> {
        self.others.iter().flat_map(|(_, _, info)| info)
    }

    /// What keeps a cluster from being founded.
    fn obstacles(&self, own: &NodeInfo) -> Vec<String> {
        let obstacle = |(id, address, info): &(_, Address, io::Result<NodeInfo>)| match info {
            Err(error) => Some(format!("{}: {error}", place(*id, address))),
            Ok(info) if let Some(id) = id.filter(|id| *id != node_of(info.raft_id)) => Some(
                format!("{address} is node {}, not node {id}", node_of(info.raft_id)),
            ),
            Ok(info) if info.voters != own.voters => Some(format!(
                "node {} was started with other --voters",
                node_of(info.raft_id)
            )),
            Ok(_) => None,
        };
        self.others.iter().filter_map(obstacle).collect()
    }

    pub fn failures(&self) -> String {
        let failed = self.others.iter().filter_map(|(id, address, info)| {
            let error = info.as_ref().err()?;
            Some(format!("; {}: {error}", place(*id, address)))
        });
        failed.collect()
    }
}

/// Refuses to upgrade a node beside voters of the earlier release, while that can still open its files.
pub async fn check_release_of_voters(
    config: &BrokerConfig,
    credentials: Arc<Credentials>,
) -> Result<()> {
    let transport = Transport::of_nobody(config, credentials);
    let own = config.voters.address_of(config.node_id);
    let others = (config.voters.0.iter()).filter(|(_, address)| Some(address) != own);
    let ask = async |(_, address): &(_, Address)| match transport.connect(address).await {
        Err(error) if is_stranger(&error) => {
            bail!("{address} refuses this node, whose data directory is unchanged: {error}")
        }
        _ => Ok(()),
    };
    join_all(others.map(ask)).await.into_iter().collect()
}

/// Tells the operator now and then what the node is waiting for.
pub struct WaitLog(Instant);

impl WaitLog {
    pub fn new() -> Self {
        Self(host::now() + Duration::from_secs(1))
    }

    pub fn say(&mut self, what: &str) {
        if host::now() >= self.0 {
            tracing::info!("waiting for {what}");
            self.0 = host::now() + REMINDER_INTERVAL;
        }
    }
}

/// For a node that has never been in a cluster, or has forgotten that it was.
pub async fn find_or_found(service: &Service) -> Result<Outcome> {
    let own = service.transport.info.borrow().clone();
    let (mut quiet_since, mut wait_log) = (host::now(), WaitLog::new());
    loop {
        let probe = VoterProbe::take(&service.transport).await?;
        let is_listed = probe.is_listed;
        let is_only_voter = is_listed && own.voters.0.len() == 1;
        let member = service.caller.send_replace(None);
        let member = member.filter(|_| own.history != History::Topics);
        // The listed voters may have been retired, and a leader shows that the cluster lives on.
        let caller = member.clone().filter(|it| is_only_voter || it.leads);
        let known = Vec::from_iter(probe.infos().chain(&caller));
        let members = (known.iter()).filter_map(|it| Some((it.cluster_id.as_ref()?, &it.address)));
        let support = |id: &String| members.clone().filter(|(other, _)| *other == id).count();
        if let Some((cluster_id, through)) = members.clone().max_by_key(|(id, _)| support(id)) {
            if own.history == History::Topics {
                bail!(
                    "the data directory holds topics of another cluster than {cluster_id}, which \
                     {through} belongs to; it is untouched, so join with an empty --data-dir"
                );
            }
            return Ok(Outcome::Join(cluster_id.clone(), through.clone()));
        }
        let obstacles = probe.obstacles(&own);
        let voters = Vec::from_iter(probe.infos().chain([&own]).cloned());
        let listening_time = match is_only_voter {
            true => LISTENING_TIME,
            false => SHORT_LISTENING_TIME,
        };
        let has_listened =
            own.history == History::Topics || host::since(quiet_since) >= listening_time;
        if let Some(member) = member {
            // It may be busy with a voter that does not answer before it calls again.
            quiet_since = host::now() + REMINDER_INTERVAL;
            wait_log.say(&format!(
                "a voter that has kept its disk: node {} belongs to a cluster with these voters; \
                 to found a new, empty cluster in its place, stop that node",
                node_of(member.raft_id)
            ));
        } else if !obstacles.is_empty() {
            let hint = match own.voters.0.len() {
                1 => {
                    "; a node that names only itself runs alone, unless it has skidway.quorum.of.one=true"
                }
                _ => "",
            };
            wait_log.say(&format!("the voters: {}{hint}", obstacles.join("; ")));
        } else if is_listed && has_listened && is_founder(&own, &voters)? {
            return Ok(Outcome::Found(voters));
        } else if quiet_since <= host::now() {
            wait_log.say("the voters to form the cluster");
        }
        side::sleep(PROBE_INTERVAL).await;
    }
}

/// The voter with the most to keep founds the cluster, and its metadata becomes the cluster's.
fn is_founder(own: &NodeInfo, voters: &[NodeInfo]) -> Result<bool> {
    let rank = |info: &NodeInfo| (info.history, Reverse(node_of(info.raft_id)));
    let mut others = voters.iter().filter(|info| info.raft_id != own.raft_id);
    let node = node_of(own.raft_id);
    if let Some(twin) = others.clone().find(|other| node_of(other.raft_id) == node) {
        bail!(
            "this node and the one at {} are both node {node}; give each a node.id of its own, \
             and an empty --data-dir if that changes its id",
            twin.address
        );
    }
    if own.history == History::Topics
        && let Some(rival) = others.clone().find(|it| it.history == History::Topics)
    {
        bail!(
            "this node and node {} each hold topics from running alone, and two clusters cannot \
             merge; start all but one of them with an empty --data-dir",
            node_of(rival.raft_id)
        );
    }
    Ok(others.all(|other| rank(other) < rank(own)))
}

/// A cluster begins with a snapshot, so that its voters and its first metadata come as one.
pub fn first_snapshot(
    own: &NodeInfo,
    voters: &[NodeInfo],
    alone: &Image,
) -> Result<StoredSnapshot> {
    let others = voters.iter().filter(|voter| voter.raft_id != own.raft_id);
    let (mut records, mut change) = (alone.snapshot(), Change::new(alone));
    let founder = (own.broker.clone()).context("the founder is a member already")?;
    change.found_cluster(founder, others.filter_map(|voter| voter.broker.clone()));
    records.extend(change.into_records());
    let nodes = BTreeMap::from_iter(voters.iter().map(|it| (it.raft_id, it.address.clone())));
    let ids = BTreeSet::from_iter(nodes.keys().copied());
    let snapshot = SnapshotData {
        version: 0,
        records: Arc::from(records),
    };
    founding_snapshot(own.raft_id, ids, nodes, snapshot)
}

pub fn founding_snapshot(
    founder: RaftId,
    voters: BTreeSet<RaftId>,
    members: BTreeMap<RaftId, Address>,
    snapshot: SnapshotData,
) -> Result<StoredSnapshot> {
    let leader = <LeaderIdOf<Types> as RaftLeaderId>::new(0, founder);
    let first = Some(LogId::new(leader.to_committed(), 0));
    let meta = SnapshotMeta {
        last_log_id: first,
        last_membership: StoredMembership::new(first, Membership::new(vec![voters], members)?),
    };
    Ok((meta, snapshot))
}
