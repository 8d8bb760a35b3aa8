//! Connections to the nodes, and what a client knows of leaders and coordinators.

use std::collections::BTreeMap;
use std::io;
use std::net::Ipv4Addr;
use std::time::Duration;

use bytes::Bytes;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use uuid::Uuid;

use super::fetch_session::FetchSession;
use super::{AGING, COMPACTED, FIRST_PLACES, KEPT};
use crate::host::net::{Connection, Stream};
use crate::host::side::timeout;
use crate::ids::NodeId;
use crate::protocol::messages::{FindCoordinatorRequest, MetadataRequest, MetadataResponse};
use crate::protocol::{ErrorCode, Request, Writer, read_response, write_request};
use crate::simulation::checks::Place;
use crate::simulation::cluster::{Cluster, PORT};
use crate::simulation::{any, one_in, rest};

/// Above what any request asks a node to wait.
const PATIENCE: Duration = Duration::from_secs(4);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Group,
    Transaction,
}

pub struct Client {
    pub id: String,
    nodes: Vec<Ipv4Addr>,
    connections: BTreeMap<NodeId, Box<dyn Stream>>,
    /// Each partition's leader, if it has one.
    leaders: BTreeMap<Place, Option<NodeId>>,
    pub topic_ids: BTreeMap<Uuid, &'static str>,
    coordinators: BTreeMap<(Role, String), NodeId>,
    /// `None` if it fetches without them.
    pub fetch_sessions: Option<BTreeMap<NodeId, FetchSession>>,
    /// Empty if only leaders serve it.
    pub rack: String,
    /// The replicas that it was told to read from.
    pub preferred: BTreeMap<Place, NodeId>,
    /// A request got no answer, and may yet arrive.
    pub has_request_astray: bool,
}

impl Client {
    pub fn new(cluster: &Cluster) -> Self {
        Self {
            id: "simulation".into(),
            nodes: cluster
                .members
                .iter()
                .map(|it| it.machine.address())
                .collect(),
            connections: BTreeMap::new(),
            leaders: FIRST_PLACES
                .into_iter()
                .map(|place| (place, None))
                .collect(),
            topic_ids: BTreeMap::new(),
            coordinators: BTreeMap::new(),
            fetch_sessions: one_in(2).then(BTreeMap::new),
            rack: String::new(),
            preferred: BTreeMap::new(),
            has_request_astray: false,
        }
    }

    pub fn node_ids(&self) -> Vec<NodeId> {
        (0..self.nodes.len() as i32).map(NodeId).collect()
    }

    pub fn places(&self) -> Vec<Place> {
        self.leaders.keys().copied().collect()
    }

    /// Sends the requests without waiting, and gives the answers that came, in order.
    pub async fn pipeline<R: Request>(
        &mut self,
        node: NodeId,
        version: i16,
        requests: &[R],
    ) -> Vec<R::Response> {
        let mut writer = Writer::new();
        for (number, request) in requests.iter().enumerate() {
            write_request(&mut writer, version, number as i32, &self.id, request);
        }
        let (mut answers, idle) = (Vec::new(), self.connections.remove(&node));
        let host = self.nodes[node.0 as usize].to_string();
        let exchange = async {
            let mut stream = match idle {
                Some(stream) => stream,
                None => Connection::open(&host, PORT, PATIENCE)
                    .await?
                    .into_stream()?,
            };
            stream.write_all(&writer.into_bytes()).await?;
            for number in 0..requests.len() as i32 {
                let mut frame = vec![0; stream.read_u32().await? as usize];
                stream.read_exact(&mut frame).await?;
                let (answered, answer) = read_response::<R>(&Bytes::from(frame), version).unwrap();
                assert_eq!(answered, number, "answers come in the order of requests");
                answers.push(answer);
            }
            io::Result::Ok(stream)
        };
        match timeout(PATIENCE, exchange).await.flatten() {
            Ok(stream) => drop(self.connections.insert(node, stream)),
            Err(_) => {
                self.has_request_astray = true;
                // A session ends with its connection.
                if let Some(sessions) = &mut self.fetch_sessions {
                    sessions.remove(&node);
                }
            }
        }
        answers
    }

    pub async fn call<R: Request>(
        &mut self,
        node: NodeId,
        version: i16,
        request: R,
    ) -> Option<R::Response> {
        self.pipeline(node, version, &[request]).await.pop()
    }

    pub async fn call_any<R: Request>(&mut self, version: i16, request: R) -> Option<R::Response> {
        self.call(any(&self.node_ids()), version, request).await
    }

    pub async fn refresh(&mut self) -> Option<MetadataResponse> {
        let answer = self.call_any(12, MetadataRequest::default()).await?;
        for topic in &answer.topics {
            let is_it = |name: &&str| Some(*name) == topic.name.as_deref();
            let Some(name) = [KEPT, COMPACTED, AGING].into_iter().find(is_it) else {
                continue;
            };
            self.topic_ids.insert(topic.topic_id, name);
            for partition in &topic.partitions {
                let leader = Some(partition.leader_id).filter(|id| id.is_some());
                self.leaders
                    .insert((name, partition.partition_index), leader);
            }
        }
        Some(answer)
    }

    pub async fn leader(&mut self, place: Place) -> NodeId {
        loop {
            if let Some(Some(leader)) = self.leaders.get(&place) {
                return *leader;
            }
            rest(10..=200).await;
            self.refresh().await;
        }
    }

    pub fn forget_leader(&mut self, place: Place) {
        self.leaders.insert(place, None);
        self.preferred.remove(&place);
    }

    /// One try. It gives nothing if the client should find the coordinator anew, or wait.
    pub async fn ask_coordinator<R: Request>(
        &mut self,
        (role, key): (Role, &str),
        version: i16,
        request: R,
        code: impl Fn(&R::Response) -> ErrorCode,
    ) -> Option<R::Response> {
        let node = match self.coordinators.remove(&(role, key.into())) {
            Some(node) => node,
            None => {
                rest(10..=200).await;
                let find = FindCoordinatorRequest {
                    key: key.into(),
                    key_type: role as i8,
                    ..Default::default()
                };
                let found = self.call_any(3, find).await?;
                (found.error_code == ErrorCode::NONE).then_some(found.node_id)?
            }
        };
        let answer = self.call(node, version, request).await?;
        match code(&answer) {
            ErrorCode::NOT_COORDINATOR
            | ErrorCode::COORDINATOR_NOT_AVAILABLE
            | ErrorCode::REQUEST_TIMED_OUT => None,
            ErrorCode::COORDINATOR_LOAD_IN_PROGRESS
            | ErrorCode::CONCURRENT_TRANSACTIONS
            | ErrorCode::UNSTABLE_OFFSET_COMMIT => {
                self.coordinators.insert((role, key.into()), node);
                rest(5..=100).await;
                None
            }
            _ => {
                self.coordinators.insert((role, key.into()), node);
                Some(answer)
            }
        }
    }

    pub async fn insist<R: Request + Clone>(
        &mut self,
        coordinator: (Role, &str),
        version: i16,
        request: R,
        code: impl Fn(&R::Response) -> ErrorCode,
    ) -> R::Response {
        loop {
            if let Some(answer) = self
                .ask_coordinator(coordinator, version, request.clone(), &code)
                .await
            {
                return answer;
            }
        }
    }
}

/// Whether a client tries a partition's request again after this code.
pub fn is_retriable(code: ErrorCode) -> bool {
    [
        ErrorCode::NOT_LEADER_OR_FOLLOWER,
        ErrorCode::LEADER_NOT_AVAILABLE,
        ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
        ErrorCode::REQUEST_TIMED_OUT,
        ErrorCode::NOT_ENOUGH_REPLICAS,
        ErrorCode::NOT_ENOUGH_REPLICAS_AFTER_APPEND,
        ErrorCode::KAFKA_STORAGE_ERROR,
        ErrorCode::OFFSET_NOT_AVAILABLE,
        ErrorCode::CONCURRENT_TRANSACTIONS,
    ]
    .contains(&code)
}
