//! Connections between the quorum's nodes.
//!
//! A frame is a length, a CRC-32C and that much JSON. A connection opens with each side proving
//! that it knows the cluster's secret, and saying who it is.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Buf;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use uuid::Uuid;

use super::lineage::Lineage;
use super::messages::{NodeInfo, QuorumRequest, RaftId, node_of};
use crate::checksum::crc32c;
use crate::config::Address;
use crate::host::net::{self, SideSocket};
use crate::host::{self, side};
use crate::ids::NodeId;
use crate::peer::{Credentials, Link, malformed};
use crate::security::secret::{Port, Proof, Secret};

/// Nodes of version 1 cannot share a cluster with later ones. It never rises again: what changes
/// from here on waits for a feature level.
const VERSION: u32 = 2;
const GREETING_BYTES_MAX: usize = 16 << 10;
/// Longer frames are parsed off the quorum's thread.
const SHORT_FRAME_BYTES: usize = 64 << 10;
const GREETING_TIMEOUT: Duration = Duration::from_secs(2);
pub const IDLE_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Serialize, Deserialize)]
struct Challenge {
    skidway_quorum_version: u32,
    challenge: Uuid,
}

#[derive(Serialize, Deserialize)]
struct Greeting {
    #[serde(flatten)]
    proof: Proof,
    #[serde(rename = "profile")]
    info: NodeInfo,
}

struct Frames(Link<SideSocket>);

/// The other side is a node, but not one of ours.
fn stranger(why: String) -> io::Error {
    io::Error::new(ErrorKind::PermissionDenied, why)
}

pub fn is_stranger(error: &io::Error) -> bool {
    error.kind() == ErrorKind::PermissionDenied && error.raw_os_error().is_none()
}

/// Something answers, but with another secret, release, cluster, certificate or protocol.
pub fn is_misunderstood(error: &io::Error) -> bool {
    is_stranger(error) || error.kind() == ErrorKind::InvalidData
}

impl Frames {
    async fn send(&mut self, value: &impl Serialize) -> io::Result<()> {
        let mut frame = vec![0; 8];
        serde_json::to_writer(&mut frame, value)?;
        let (head, json) = frame.split_at_mut(8);
        let length = u32::try_from(json.len()).map_err(malformed)?;
        head[..4].copy_from_slice(&length.to_be_bytes());
        head[4..].copy_from_slice(&crc32c(json).to_be_bytes());
        self.0.write(frame.into()).await
    }

    async fn receive<T: DeserializeOwned + Send + 'static>(
        &mut self,
        most: usize,
    ) -> io::Result<T> {
        let mut json = self.0.read_frame(most, size_of::<u32>()).await?;
        if json.get_u32() != crc32c(&json) {
            return Err(malformed("a frame with a wrong checksum"));
        }
        let is_short = json.len() <= SHORT_FRAME_BYTES;
        let parse = move || {
            serde_json::from_slice(&json)
                .map_err(|it| malformed(format!("a frame that is wrong at byte {}", it.column())))
        };
        match is_short {
            true => parse(),
            false => side::compute(parse).await?,
        }
    }
}

pub struct Connection {
    frames: Frames,
    pub peer: NodeInfo,
}

impl Connection {
    pub async fn call<R: DeserializeOwned + Send + 'static>(
        &mut self,
        call: &QuorumRequest,
    ) -> io::Result<R> {
        self.frames.send(call).await?;
        self.frames.receive(usize::MAX).await
    }

    pub async fn next_call(&mut self) -> io::Result<QuorumRequest> {
        self.frames.receive(usize::MAX).await
    }

    pub async fn reply(&mut self, reply: &impl Serialize) -> io::Result<()> {
        self.frames.send(reply).await
    }
}

pub struct Transport {
    credentials: Arc<Credentials>,
    secret: Secret,
    pub info: watch::Sender<NodeInfo>,
    /// As the log had them at the start. A listed node that is not among them may be long gone.
    pub stored_voters: Vec<NodeId>,
    /// Where each node was when it last called here. openraft goes on calling a member at the
    /// address that it first knew, and a node that `--voters` does not list may have a new port after
    /// a start. If the quorum needs its vote, no leader could record that.
    pub last_seen: Mutex<BTreeMap<NodeId, (RaftId, Address)>>,
    /// The last node to greet this one from a quorum that a recovery made later than its own.
    successor: watch::Sender<Option<NodeInfo>>,
}

pub async fn within<T>(
    limit: Duration,
    work: impl Future<Output = io::Result<T>>,
) -> io::Result<T> {
    side::timeout(limit, work).await?
}

impl Transport {
    pub fn new(credentials: Arc<Credentials>, info: NodeInfo) -> Self {
        Self {
            secret: credentials.secret.clone().unwrap_or_else(Secret::empty),
            credentials,
            info: watch::Sender::new(info),
            stored_voters: Vec::new(),
            last_seen: Mutex::default(),
            successor: watch::Sender::new(None),
        }
    }

    /// The lineage of the quorum that has replaced this node's, if it has heard of one.
    pub fn successor(&self) -> Option<Lineage> {
        let (own, peer) = (self.info.borrow(), self.successor.borrow());
        let is_later = |it: &&NodeInfo| it.cluster_id == own.cluster_id && it.lineage > own.lineage;
        Some(peer.as_ref().filter(is_later)?.lineage.clone())
    }

    pub async fn until_replaced(&self) -> Lineage {
        let mut news = self.successor.subscribe();
        loop {
            if let Some(later) = self.successor() {
                return later;
            }
            // It cannot fail, since the sender is held here.
            let _ = news.changed().await;
        }
    }

    pub fn forget_successor(&self) {
        self.successor.send_replace(None);
    }

    fn greeting(&self, proof: Proof) -> Greeting {
        let info = self.info.borrow().clone();
        Greeting { proof, info }
    }

    pub async fn connect(&self, address: &Address) -> io::Result<Connection> {
        within(GREETING_TIMEOUT, self.greet(address)).await
    }

    pub async fn accept(&self, connection: net::Connection) -> io::Result<Connection> {
        within(GREETING_TIMEOUT, self.be_greeted(connection)).await
    }

    async fn greet(&self, address: &Address) -> io::Result<Connection> {
        let mut frames = Frames(Link::connect(address, &self.credentials, IDLE_TIMEOUT).await?);
        let opening: Challenge = frames.receive(GREETING_BYTES_MAX).await?;
        if opening.skidway_quorum_version != VERSION {
            return Err(stranger(format!(
                "it speaks version {} of the quorum's protocol, and this node version {VERSION}; \
                 these releases of Skidway cannot share a cluster, so stop every node before \
                 starting any with the newer one",
                opening.skidway_quorum_version
            )));
        }
        let challenge = opening.challenge;
        let hello = self.greeting(self.secret.answer(Port::Quorum, challenge));
        frames.send(&hello).await?;
        let welcome: Option<Greeting> = frames.receive(GREETING_BYTES_MAX).await?;
        let is_proven = |it: &Greeting| {
            (self.secret).trusts(Port::Quorum, challenge, &hello.proof, it.proof.as_slice())
        };
        self.admit(frames, welcome.filter(is_proven))
    }

    async fn be_greeted(&self, connection: net::Connection) -> io::Result<Connection> {
        let mut frames = Frames(Link::accept(connection, &self.credentials, IDLE_TIMEOUT).await?);
        let opening = Challenge {
            skidway_quorum_version: VERSION,
            challenge: host::random::uuid(),
        };
        frames.send(&opening).await?;
        let hello: Greeting = frames.receive(GREETING_BYTES_MAX).await?;
        let proof = (self.secret).admit(Port::Quorum, opening.challenge, &hello.proof);
        let welcome = proof.map(|proof| self.greeting(proof));
        frames.send(&welcome).await?;
        self.admit(frames, welcome.and(Some(hello)))
    }

    /// `greeting` is `None` if the other side has not proven itself.
    fn admit(&self, frames: Frames, greeting: Option<Greeting>) -> io::Result<Connection> {
        let Some(Greeting { info: peer, .. }) = greeting else {
            let why =
                "its skidway.cluster.secret.file does not hold the same secret as this node's";
            return Err(stranger(why.into()));
        };
        let is_printable =
            |id: &String| id.len() <= 255 && id.bytes().all(|byte| byte.is_ascii_graphic());
        if !peer.cluster_id.iter().all(is_printable) {
            return Err(malformed("a cluster id that is not printable"));
        }
        self.check_kinship(&peer)?;
        Ok(Connection { frames, peer })
    }

    fn check_kinship(&self, peer: &NodeInfo) -> io::Result<()> {
        let (own, node) = (self.info.borrow(), node_of(peer.raft_id));
        let is_in_a_cluster = match (&own.cluster_id, &peer.cluster_id) {
            (Some(ours), Some(theirs)) if ours != theirs => {
                return Err(stranger(format!(
                    "node {node} belongs to cluster {theirs}, and this node's data directory to cluster {ours}"
                )));
            }
            (_, None) => return Ok(()),
            (ours, _) => ours.is_some(),
        };
        let order = own.lineage.partial_cmp(&peer.lineage);
        if order == Some(Ordering::Less) {
            self.successor.send_replace(Some(peer.clone()));
        }
        match order.filter(|_| is_in_a_cluster) {
            Some(Ordering::Equal) => Ok(()),
            Some(Ordering::Less) => Err(io::Error::other("it is in the recovered quorum")),
            Some(Ordering::Greater) => Err(io::Error::other("it is still in the old quorum")),
            None if is_in_a_cluster => Err(stranger(format!(
                "node {node} and this node come from separate runs of `skidway cluster recover`, and \
                 cannot be one cluster; keep one side, and start the other's nodes with empty disks"
            ))),
            None => Ok(()),
        }
    }
}
