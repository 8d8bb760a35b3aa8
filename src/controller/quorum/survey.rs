//! Finding out which members of a quorum are left, and what their logs hold.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures_util::future::join_all;
use openraft::type_config::alias::LogIdOf;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::messages::{
    ControllerRequest, QuorumRequest, QuorumStatus, RaftId, SnapshotData, Types, node_of,
};
use super::network::SNAPSHOT_TIMEOUT;
use super::service::Service;
use super::storage::{Members, Storage};
use super::transport::{Transport, is_misunderstood, within};
use crate::config::Address;
use crate::host::side::{lock, timeout};
use crate::ids::NodeId;

const LEADER_TIMEOUT: Duration = Duration::from_secs(1);

/// A node's answer to [`QuorumRequest::Survey`].
#[derive(Serialize, Deserialize)]
pub struct Testimony {
    pub raft_id: RaftId,
    pub address: Address,
    /// `None` if its data directory is known to be an old copy.
    pub directory: Option<Uuid>,
    /// It has forgotten no vote and no entry.
    pub is_sound: bool,
    /// The node that has just shown it that most voters follow.
    pub leader: Option<NodeId>,
    pub last_log_id: Option<LogIdOf<Types>>,
    pub members: Members,
    /// As if its whole log were committed.
    pub metadata: SnapshotData,
}

impl Testimony {
    pub fn of(
        transport: &Transport,
        storage: &Storage,
        directory: Option<Uuid>,
        is_sound: bool,
    ) -> Self {
        let own = transport.info.borrow();
        Self {
            raft_id: own.raft_id,
            address: own.address.clone(),
            directory,
            is_sound,
            leader: None,
            last_log_id: storage.last_log_id(),
            members: storage.members(),
            metadata: storage.whole_log(),
        }
    }
}

impl Service {
    pub async fn testify(&self) -> Testimony {
        let mut leader = None;
        if let Some(node) = self.node.get() {
            let asked = node.ask::<QuorumStatus>(ControllerRequest::Describe, LEADER_TIMEOUT);
            let answer = timeout(LEADER_TIMEOUT, asked).await;
            leader = answer.ok().and_then(|it| Some(it.ok()?.value.leader));
        }
        let directory = *lock(&self.directory);
        let is_sound = !self.is_in_doubt.load(Ordering::Relaxed);
        Testimony {
            leader,
            ..Testimony::of(&self.transport, &self.storage, directory, is_sound)
        }
    }
}

pub struct Survey {
    pub heard: BTreeMap<NodeId, Testimony>,
    /// Each address at which no member answers, with the reason.
    pub silent: Vec<(Address, String)>,
}

impl Survey {
    /// Asks at the listed addresses, and at those of all members that any answer names.
    pub async fn take(transport: &Transport, own: Testimony) -> Result<Self> {
        let listed = transport.info.borrow().voters.0.clone();
        let mut leads = Vec::from_iter(listed.into_iter().map(|(_, address)| address));
        leads.extend(own.members.addresses.values().cloned());
        let (node, mut asked) = (node_of(own.raft_id), vec![own.address.clone()]);
        let mut survey = Self {
            heard: BTreeMap::from([(node, own)]),
            silent: Vec::new(),
        };
        while !leads.is_empty() {
            let first = asked.len();
            for address in leads.drain(..) {
                if !asked.contains(&address) {
                    asked.push(address);
                }
            }
            let answers = join_all(asked[first..].iter().map(|at| ask(transport, at))).await;
            for (address, answer) in asked[first..].iter().zip(answers) {
                match answer? {
                    Ok(testimony) if node_of(testimony.raft_id) == node => {
                        bail!("node {node} runs at {address}; stop it first")
                    }
                    Ok(testimony) => {
                        leads.extend(testimony.members.addresses.values().cloned());
                        survey.heard.insert(node_of(testimony.raft_id), testimony);
                    }
                    Err(why) => survey.silent.push((address.clone(), why)),
                }
            }
        }
        Ok(survey)
    }
}

/// A node that runs but cannot be understood is an error, since it must not pass for lost.
async fn ask(transport: &Transport, address: &Address) -> Result<Result<Testimony, String>> {
    let mut connection = match transport.connect(address).await {
        Ok(connection) if connection.peer.cluster_id.is_some() => connection,
        Ok(_) => return Ok(Err("it has an empty disk".into())),
        Err(error) if is_misunderstood(&error) => bail!(
            "a node runs at {address}, but refuses this one: {error}; check this node's settings, \
             or stop that node"
        ),
        Err(error) => return Ok(Err(error.to_string())),
    };
    let testimony = within(SNAPSHOT_TIMEOUT, connection.call(&QuorumRequest::Survey)).await;
    let node = node_of(connection.peer.raft_id);
    let failed = || format!("node {node} runs at {address}, but has not answered; try again");
    testimony.map(Ok).with_context(failed)
}
