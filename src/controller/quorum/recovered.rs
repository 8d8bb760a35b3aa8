//! What a node does on hearing that its quorum has been replaced by a recovered one.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::future::join_all;

use super::lineage::{Lineage, Recovery};
use super::messages::{ControllerRequest, node_of};
use super::node::{ATTEMPT_TIMEOUT, RaftNode};
use super::storage::{self, FORMER_FILE, Storage};
use super::transport::Transport;
use crate::host::side::{self, sleep, timeout};
use crate::ids::NodeId;
use crate::metadata::Image;
use crate::storage::startup;

/// It outlasts a run that ends between the node's registration and its vote.
const AWAITS_VOTE: &str = "skidway-awaits-vote";
const RETRY_PAUSE: Duration = Duration::from_millis(200);
/// A disk that hangs must not keep the node in the old quorum.
const NOTING_TIMEOUT: Duration = Duration::from_secs(2);

fn news(lineage: &Lineage) -> String {
    let founder = lineage.last().map_or(NodeId::NONE, |it| it.founder);
    format!("the quorum has been rebuilt by `skidway cluster recover` on node {founder}")
}

/// A voter asks the other voters before it takes part. But the survivors may all be learners.
pub async fn greet_learners(transport: &Transport, storage: &Storage) {
    let (voters, mut learners) = (storage.voters(), storage.members().addresses);
    learners.retain(|id, _| !voters.contains_key(id) && node_of(*id) != node_of(storage.raft_id));
    if voters.contains_key(&storage.raft_id) {
        join_all(learners.values().map(|at| transport.connect(at))).await;
    }
}

/// For a node that runs Raft, which cannot begin afresh in this process. Returns why it must stop.
pub async fn until_replaced(transport: &Transport, storage: &Storage) -> String {
    let later = transport.until_replaced().await;
    // So that the next start does not go back to the old voters, even if it reaches only them.
    let _ = timeout(NOTING_TIMEOUT, storage.note_successor(later.clone())).await;
    let news = news(&later);
    format!("{news}, and this node still follows the old one; start it again, and it joins the new")
}

/// Gives up the old quorum's log and this node's vote in it. Raft must not be running.
pub async fn leave_old_quorum(
    storage: &mut Storage,
    directory: &Path,
    later: Lineage,
) -> Result<()> {
    if storage.last_log_id().is_some() {
        let (news, node) = (news(&later), node_of(storage.raft_id));
        match later.last().is_some_and(|it| it.survivors.contains(&node)) {
            true => tracing::info!("{news}, and this node joins it"),
            false => tracing::warn!(
                "{news}, which counted this node as lost, so it joins as a copy: its vote is void, \
                 its partitions follow the survivors', and those that they do not know of are set aside"
            ),
        }
        storage.keep_former_log(directory).await?;
    }
    Ok(storage.begin_afresh(later, None).await?)
}

/// Comes before a node's first registration with a recovered quorum. If the recovery counted the
/// node as lost, it gives the metadata that its partitions last followed.
pub async fn prepare_first_run(
    lineage: &Lineage,
    directory: PathBuf,
    empty: Image,
) -> Result<Option<Image>> {
    let node = empty.config().node_id;
    let was_lost = lineage
        .last()
        .is_some_and(|it| !it.survivors.contains(&node));
    let prepared = side::on_disk(move |fs| {
        startup::keep_unknown_partitions(fs, &directory)
            .with_context(|| format!("cannot write in {directory:?}"))?;
        let is_kept = was_lost && fs.exists(&directory.join(FORMER_FILE));
        let read = || storage::read_former_image(&directory, &empty);
        is_kept.then(read).transpose()
    });
    prepared.await?
}

/// The recovery whose vote the node has yet to take. It comes before the registration, after which
/// nothing else tells a first run from one of a node that an operator has made a learner.
pub async fn awaited_vote(
    node: &RaftNode,
    lineage: &Lineage,
    is_first_run: bool,
) -> Result<Option<Recovery>> {
    let id = node.config.node_id;
    let Some(recovery) = lineage.last().filter(|it| it.voters.contains(&id)) else {
        return Ok(None);
    };
    let directory = node.config.data_dir.clone();
    let noted = side::on_disk(move |fs| {
        let marker = directory.join(AWAITS_VOTE);
        if is_first_run {
            (fs.open_or_create(&marker).map(drop))
                .and_then(|()| fs.sync_directory(&directory))
                .with_context(|| format!("cannot write in {directory:?}"))?;
        }
        anyhow::Ok(fs.exists(&marker))
    });
    Ok(noted.await??.then(|| recovery.clone()))
}

/// Takes the vote that the recovery meant for this node, unless the quorum has its size again.
pub async fn take_vote(node: Arc<RaftNode>, recovery: Recovery) {
    let ask = ControllerRequest::SetVoter {
        node: node.config.node_id,
        is_voter: true,
    };
    // It is refused until the node is serving and has caught up.
    while node.metrics(|it| it.committed_membership_config.voter_ids().count())
        < recovery.voters.len()
        && node.ask::<()>(ask.clone(), ATTEMPT_TIMEOUT).await.is_err()
    {
        sleep(RETRY_PAUSE).await;
    }
    let directory = node.config.data_dir.clone();
    let removed = side::on_disk(move |fs| {
        fs.remove_if_present(&directory.join(AWAITS_VOTE))?;
        fs.sync_directory(&directory)
    });
    if let Ok(Err(error)) = removed.await {
        tracing::warn!("cannot remove {AWAITS_VOTE}: {error}");
    }
}
