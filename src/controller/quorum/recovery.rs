//! Rebuilding a quorum from a minority, on a survivor that is stopped.
//!
//! It writes a new quorum's first snapshot in place of the node's log, in one step. So an
//! interrupted recovery has either changed nothing or is complete.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use futures_util::future::join_all;
use serde::Serialize;

use super::formation::founding_snapshot;
use super::lineage::Recovery;
use super::messages::{History, NodeInfo, RaftId, SnapshotData, new_raft_id, node_of};
use super::runs::Runs;
use super::storage::Storage;
use super::survey::{Survey, Testimony};
use super::transport::Transport;
use crate::config::{Address, BrokerConfig};
use crate::controller::DataDir;
use crate::host;
use crate::ids::NodeId;
use crate::metadata::{Change, Image, Prospects};
use crate::peer::Credentials;

/// What a recovery would do.
#[derive(Debug, PartialEq, Serialize)]
pub struct RecoveryPlan {
    pub cluster_id: String,
    pub node: NodeId,
    pub former_voters: Vec<NodeId>,
    /// Once they have joined.
    pub voters: Vec<NodeId>,
    pub survivors: Vec<Survivor>,
    pub lost: Vec<LostNode>,
    /// The survivor whose metadata is the newest.
    pub metadata_from: NodeId,
    /// The lost voters were enough to make a change that no survivor has.
    pub may_lack_changes: bool,
    #[serde(flatten)]
    pub partitions: Prospects,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Survivor {
    pub node: NodeId,
    pub metadata_version: u64,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct LostNode {
    pub node: NodeId,
    pub reason: String,
}

/// A stopped node, whose directory is locked.
pub struct Recoverer {
    data_dir: DataDir,
    config: BrokerConfig,
    storage: Storage,
    runs: Runs,
    transport: Transport,
}

impl Recoverer {
    pub async fn open(config: BrokerConfig) -> Result<Self> {
        ensure!(
            config.is_clustered(),
            "these settings name no voters; give the arguments that this node is started with"
        );
        // This one creates no directory.
        DataDir::open_stopped(&config.data_dir)
            .context("run it on a survivor that is stopped, while the other survivors run")?;
        let data_dir = DataDir::open(&config)?;
        ensure!(
            data_dir.identity.is_member && !data_dir.has_earlier_format()?,
            "the data directory {:?} has not been in a cluster of this release; run it on a node \
             that has kept its disk",
            config.data_dir
        );
        let credentials = Arc::new(Credentials::load(&config)?);
        let storage = Storage::open(data_dir.path(), config.node_id)?;
        let mut address = config.quorum_listener()?.advertised;
        if address.port == 0 {
            let last = storage.members().addresses.remove(&storage.raft_id);
            address = last.context("this node has no port for the quorum; list it in --voters")?;
        }
        let info = NodeInfo {
            raft_id: storage.raft_id,
            address,
            cluster_id: Some(data_dir.identity.cluster_id.clone()),
            history: History::Nothing,
            voters: config.voters.clone(),
            leads: false,
            broker: None,
            lineage: storage.lineage(),
        };
        Ok(Self {
            runs: Runs::open(data_dir.path(), &storage)?,
            transport: Transport::new(credentials, info),
            data_dir,
            config,
            storage,
        })
    }

    /// Fails if the quorum works, or would once this node runs.
    pub async fn plan(&self) -> Result<RecoveryPlan> {
        Ok(self.examine().await?.0)
    }

    async fn examine(&self) -> Result<(RecoveryPlan, Image, Survey)> {
        let directory = (!self.runs.is_old()).then_some(self.data_dir.identity.directory_id);
        let is_sound = self.runs.doubt().is_none();
        let own = Testimony::of(&self.transport, &self.storage, directory, is_sound);
        let survey = Survey::take(&self.transport, own).await?;
        let later = self.storage.successor().or(self.transport.successor());
        if let Some(recovery) = later.as_ref().and_then(|it| it.last()) {
            bail!(
                "the quorum has already been rebuilt on node {}; start this node, and it joins",
                recovery.founder
            );
        }
        let empty = Image::new(&self.data_dir.identity.cluster_id, &self.config);
        let (plan, image) = decide(&survey, &empty)?;
        Ok((plan, image, survey))
    }

    /// Asks the nodes again, since the operator may have taken long to agree.
    pub async fn carry_out(mut self, agreed: &RecoveryPlan) -> Result<()> {
        let (plan, image, survey) = self.examine().await?;
        ensure!(
            plan.survivors == agreed.survivors && plan.partitions == agreed.partitions,
            "the cluster has changed since the plan was made, so nothing was done; run it again"
        );
        let (id, address) = (
            new_raft_id(plan.node),
            survey.heard[&plan.node].address.clone(),
        );
        let lineage = self.storage.lineage().then(Recovery {
            id: host::random::uuid(),
            founder: plan.node,
            address: address.clone(),
            survivors: plan.survivors.iter().map(|it| it.node).collect(),
            voters: plan.voters,
        });
        // The others stay as learners. So the new leader keeps calling them, and a lost node hears
        // of the recovery as soon as it can be reached.
        let mut members = survey.heard[&plan.metadata_from].members.addresses.clone();
        members.extend((survey.heard.values()).map(|it| (it.raft_id, it.address.clone())));
        members.retain(|other, _| node_of(*other) != plan.node);
        let others = Vec::from_iter(members.values().cloned());
        members.insert(id, address);
        let metadata = SnapshotData {
            version: lineage.first_version(),
            records: image.snapshot().into(),
        };
        let snapshot = founding_snapshot(id, BTreeSet::from([id]), members, metadata)?;
        self.storage.keep_former_log(self.data_dir.path()).await?;
        let founded = (self.storage).begin_afresh(lineage.clone(), Some((id, snapshot)));
        founded.await?;

        // A greeting takes a running survivor out of the old quorum, before any voter can return.
        (self.transport.info).send_modify(|info| (info.raft_id, info.lineage) = (id, lineage));
        join_all(others.iter().map(|other| self.transport.connect(other))).await;
        Ok(())
    }
}

/// Gives the plan, and the metadata that the new quorum would begin with.
fn decide(survey: &Survey, empty: &Image) -> Result<(RecoveryPlan, Image)> {
    let (node, heard) = (empty.config().node_id, &survey.heard);
    if let Some(leader) = heard.values().find_map(|it| it.leader) {
        bail!("the quorum works, and node {leader} leads it; just start this node");
    }
    let newest = heard.iter().max_by_key(|(_, it)| it.last_log_id);
    let (&metadata_from, newest) = (newest.filter(|(_, it)| !it.members.voter_sets.is_empty()))
        .context("no survivor has the quorum's log; restore a backup of any node's directory")?;
    let present = |id: &RaftId| heard.get(&node_of(*id)).filter(|it| it.raft_id == *id);
    let is_sound = |id: &&RaftId| present(id).is_some_and(|it| it.is_sound);
    let sound = |voters: &BTreeSet<RaftId>| voters.iter().filter(is_sound).count();
    let sets = &newest.members.voter_sets;
    // Voters that have started from copies go on by themselves, once all of them run.
    let can_elect = |voters: &BTreeSet<RaftId>| {
        2 * sound(voters) > voters.len() || voters.iter().all(|id| present(id).is_some())
    };
    ensure!(
        !sets.iter().all(can_elect),
        "most voters still have their logs, so the quorum works once they run; just start this node"
    );

    let image = empty.restored(&newest.metadata.records);
    let has_its_disk = |id: &NodeId| {
        let directory = heard.get(id).and_then(|it| it.directory);
        directory.is_some() && directory == image.broker(*id).map(|broker| broker.directory)
    };
    let registered = image.brokers().iter().map(|broker| broker.id);
    let (survivors, lost): (Vec<_>, Vec<_>) = registered.partition(has_its_disk);
    let mut change = Change::new(&image);
    let partitions = change.go_on_with(&survivors);

    let former = BTreeSet::from_iter(sets.last().into_iter().flatten().map(|id| node_of(*id)));
    let mut voters = Vec::from_iter(&BTreeSet::from_iter(survivors.clone()) | &former);
    voters.retain(|id| *id != node);
    voters.sort_by_key(|id| (!survivors.contains(id), !former.contains(id)));
    voters.insert(0, node);
    voters.truncate(former.len());
    voters.sort();
    let addresses = newest.members.addresses.iter();
    let addresses = BTreeMap::from_iter(addresses.map(|(id, at)| (node_of(*id), at)));
    let plan = RecoveryPlan {
        cluster_id: image.cluster_id.to_string(),
        node,
        former_voters: former.into_iter().collect(),
        voters,
        survivors: Vec::from_iter(survivors.into_iter().map(|node| Survivor {
            node,
            metadata_version: heard[&node].metadata.version,
        })),
        lost: Vec::from_iter(lost.into_iter().map(|node| LostNode {
            node,
            reason: why_lost(survey, node, addresses.get(&node).copied()),
        })),
        metadata_from,
        may_lack_changes: sets.iter().any(|voters| 2 * sound(voters) < voters.len()),
        partitions,
    };
    Ok((plan, change.image().clone()))
}

fn why_lost(survey: &Survey, node: NodeId, address: Option<&Address>) -> String {
    match survey.silent.iter().find(|(at, _)| Some(at) == address) {
        _ if survey.heard.contains_key(&node) => "it has a new disk, or an old copy".into(),
        Some((address, why)) => format!("{address}: {why}"),
        None => "it does not answer".into(),
    }
}

#[cfg(test)]
mod tests;
