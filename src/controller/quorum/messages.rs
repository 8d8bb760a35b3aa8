//! What the quorum stores, and what its nodes say to each other. All of it is JSON under these
//! names, so nothing here may be renamed.

use std::fmt;
use std::sync::Arc;

use openraft::raft::{AppendEntriesRequest, TransferLeaderRequest, VoteRequest};
use openraft::type_config::alias::{SnapshotMetaOf, VoteOf};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::lineage::Lineage;
use crate::config::{Address, Voters};
use crate::host;
use crate::ids::{NodeId, Timestamp};
use crate::metadata::balance::NodeUsage;
use crate::metadata::{Broker, IsrChange, Record, Refusal, ReplicaReport, Startup};

openraft::declare_raft_types!(
    /// A proposal's outcome is whether it took effect.
    pub Types: D = Proposal, R = bool, Node = Address, AsyncRuntime = super::runtime::HostRuntime,
);

pub type Raft = openraft::Raft<Types, super::machine::Machine>;

/// A node's id in the low half, and in the high half a random number that it draws whenever it
/// starts without the quorum's file. So a node that has forgotten its votes is a stranger.
pub type RaftId = u64;

pub fn new_raft_id(node: NodeId) -> RaftId {
    (host::random::uuid().as_u64_pair().0 >> 32 << 32) | node.0 as u64
}

pub fn node_of(id: RaftId) -> NodeId {
    NodeId(id as i32)
}

/// Records that take effect only on the image that they were decided on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Proposal {
    /// Recognises a change that is sent again: after its answer was lost, or decided anew.
    pub id: Uuid,
    pub base_version: u64,
    pub records: Arc<[Record]>,
}

impl fmt::Display for Proposal {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "a change to version {}", self.base_version)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SnapshotData {
    pub version: u64,
    pub records: Arc<[Record]>,
}

/// What a node tells of itself as a connection opens.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NodeInfo {
    pub raft_id: RaftId,
    pub address: Address,
    /// `None` until it has joined one.
    pub cluster_id: Option<String>,
    /// What it holds from running alone.
    pub history: History,
    pub voters: Voters,
    /// It has led the quorum until a moment ago, at least.
    #[serde(default)]
    pub leads: bool,
    /// For the founder to record, until the node has joined a cluster.
    pub broker: Option<Broker>,
    #[serde(default, skip_serializing_if = "Lineage::is_empty")]
    pub lineage: Lineage,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum History {
    Nothing,
    Settings,
    Topics,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum QuorumRequest {
    Append(AppendEntriesRequest<Types>),
    Vote(VoteRequest<Types>),
    PreVote(VoteRequest<Types>),
    Snapshot(VoteOf<Types>, SnapshotMetaOf<Types>, SnapshotData),
    TransferLeader(TransferLeaderRequest<Types>),
    #[serde(rename = "ask")]
    Controller(ControllerRequest),
    /// What does the callee's log hold of the caller? It answers even before it has started Raft.
    Inquire {
        seeks_leader: bool,
    },
    /// What does the callee have to rebuild a quorum from? It too is answered without Raft.
    Survey,
}

/// One run of a node's process.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Run {
    pub node: NodeId,
    pub epoch: i64,
}

/// A request to the quorum's leader. Each can be repeated without harm.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ControllerRequest {
    /// Answered with the node's present registration, if it has one.
    Recall(NodeId),
    /// Answered with the broker epoch.
    Register(Box<Registration>),
    /// Answered with a [`HeartbeatResponse`].
    Heartbeat(Heartbeat),
    Leave(Run),
    /// Answered with whether it took effect.
    Propose(Proposal),
    /// Answered with a code for each change.
    AlterIsr(Run, Vec<IsrChange>),
    Report(Run, Vec<ReplicaReport>),
    /// Answered with a [`QuorumStatus`].
    Describe,
    SetVoter {
        node: NodeId,
        is_voter: bool,
    },
    /// From `skidway.version` 2 on, as is the next.
    ReportUsage(Run, Arc<NodeUsage>),
    /// Answered with every node's last report.
    Usage,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Registration {
    pub broker: Broker,
    pub address: Address,
    pub startup: Startup,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Heartbeat {
    pub run: Run,
    pub is_ready: bool,
    /// Its disk has no room for producers.
    pub is_full: bool,
    pub clock_ms: Timestamp,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct HeartbeatResponse {
    /// For how long the node will not be fenced.
    pub lease_ms: u64,
    /// The time, if most nodes agree on one.
    pub time_ms: Option<Timestamp>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ControllerResponse<T = serde_json::Value> {
    /// The image of this version shows the outcome.
    pub version: u64,
    pub value: T,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ControllerError {
    /// With the address of the node that may lead instead.
    TryAgain(Option<Address>),
    Refused(Refusal),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct QuorumStatus {
    pub leader: NodeId,
    pub term: u64,
    /// How many entries are committed.
    pub committed: u64,
    pub members: Vec<MemberStatus>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct MemberStatus {
    pub node: NodeId,
    pub is_voter: bool,
    /// Nil for a voter that has been away since the start, or has lost its state.
    pub directory: Uuid,
    pub address: Option<Address>,
    pub log_end: Option<u64>,
    pub silence_ms: Option<u64>,
}

impl QuorumStatus {
    pub fn of_a_node_alone(node: NodeId) -> Self {
        let member = MemberStatus {
            node,
            is_voter: true,
            log_end: Some(0),
            silence_ms: Some(0),
            ..MemberStatus::default()
        };
        Self {
            leader: node,
            term: 0,
            committed: 0,
            members: vec![member],
        }
    }
}
