//! Membership of a consumer group, by the classic protocol with eager rebalancing.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use bytes::Bytes;

use super::groups::{Generation, assigned_partitions};
use super::options::milliseconds;
use super::{Cluster, Error, Offsets, Result, Share, TopicPartition, assignor, check};
use crate::protocol::messages::*;
use crate::protocol::{ErrorCode, Request};

const PROTOCOL_TYPE: &str = "consumer";
const HEARTBEAT_INTERVAL_MAX: Duration = Duration::from_secs(1);
const REBALANCE_TIMEOUT: Duration = Duration::from_secs(300);

pub struct Member {
    group: String,
    session_timeout: Duration,
    generation: Generation,
    /// Only in a group whose members all have one.
    share: Option<Share>,
    group_size: Option<u32>,
    /// Present while the member belongs to a generation.
    heartbeat: Option<Heartbeat>,
}

impl Member {
    pub fn new(group: &str, session_timeout: Duration) -> Self {
        Self {
            group: group.into(),
            session_timeout,
            generation: Generation::NONE,
            share: None,
            group_size: None,
            heartbeat: None,
        }
    }

    /// For a group of such members alone. Each is given only partitions of its share, and is
    /// told the size of the group.
    pub fn within(mut self, share: Share) -> Self {
        self.share = Some(share);
        self
    }

    pub fn generation(&self) -> i32 {
        self.generation.id
    }

    /// At the last rebalance, for a member [`Self::within`] a share.
    pub fn group_size(&self) -> Option<u32> {
        self.group_size
    }

    pub fn group(&self) -> &str {
        &self.group
    }

    /// Whether the member should commit, give up its partitions and [`Self::join`].
    pub fn must_join(&self) -> bool {
        self.heartbeat
            .as_ref()
            .is_none_or(|heartbeat| heartbeat.refused.load(Ordering::Relaxed))
    }

    /// Waits for the group to rebalance, and returns this member's partitions.
    pub fn join(
        &mut self,
        cluster: &mut Cluster,
        topics: &[String],
    ) -> Result<Vec<TopicPartition>> {
        self.heartbeat = None;
        let assignment = loop {
            match cluster.retry(|cluster| self.join_once(cluster, topics)) {
                Err(error) if error.code() == Some(ErrorCode::UNKNOWN_MEMBER_ID) => {
                    self.generation = Generation::NONE;
                }
                Err(error) if error.code().is_some_and(asks_to_join) => {}
                result => break result?,
            }
        };
        let request = HeartbeatRequest {
            group_id: self.group.clone(),
            generation_id: self.generation.id,
            member_id: self.generation.member_id.clone(),
            group_instance_id: None,
        };
        let interval = HEARTBEAT_INTERVAL_MAX.min(self.session_timeout / 3);
        self.heartbeat = Some(Heartbeat::start(cluster, request, interval));
        self.group_size = read_consumer_protocol::<ConsumerProtocolAssignment>(&assignment)
            .ok()
            .and_then(|assignment| assignment.user_data?[..].try_into().ok())
            .map(u32::from_be_bytes);
        assigned_partitions(&assignment).map_err(Error::BadAssignment)
    }

    /// Returns false if the group has moved on, so that these partitions are no longer ours.
    pub fn commit(&mut self, cluster: &mut Cluster, offsets: &Offsets) -> Result<bool> {
        match cluster.commit_offsets(&self.group, &self.generation, offsets) {
            Err(error) if error.code().is_some_and(asks_to_join) => {
                self.heartbeat = None;
                Ok(false)
            }
            result => result.map(|()| true),
        }
    }

    /// Spares the others the wait for our session to time out, which is what a failure costs.
    pub fn leave(self, cluster: &mut Cluster) {
        let member_id = self.generation.member_id;
        if member_id.is_empty() {
            return;
        }
        let request = LeaveGroupRequest {
            group_id: self.group.clone(),
            members: vec![MemberIdentity {
                member_id: member_id.clone(),
                ..Default::default()
            }],
            member_id,
        };
        let _ = cluster.call_coordinator(&self.group, &request);
    }

    fn join_once(&mut self, cluster: &mut Cluster, topics: &[String]) -> Result<Bytes> {
        let strategy = match self.share {
            None | Some(Share::ALL) => assignor::NAME,
            Some(_) => assignor::NAME_WITH_SHARES,
        };
        let subscription = ConsumerProtocolSubscription {
            topics: topics.to_vec(),
            user_data: self.share.map(|it| Bytes::copy_from_slice(&it.to_bytes())),
            ..Default::default()
        };
        let request = JoinGroupRequest {
            group_id: self.group.clone(),
            session_timeout_ms: milliseconds(self.session_timeout),
            rebalance_timeout_ms: milliseconds(REBALANCE_TIMEOUT),
            member_id: self.generation.member_id.clone(),
            protocol_type: PROTOCOL_TYPE.into(),
            protocols: vec![JoinGroupRequestProtocol {
                name: strategy.into(),
                metadata: write_consumer_protocol(&subscription),
            }],
            ..Default::default()
        };
        let joined = self.call_during_rebalance(cluster, &request)?;
        if matches!(
            joined.error_code,
            ErrorCode::NONE | ErrorCode::MEMBER_ID_REQUIRED
        ) {
            self.generation = Generation {
                id: joined.generation_id,
                member_id: joined.member_id,
            };
        }
        let failure = || format!("cannot join group '{}'", self.group);
        check(joined.error_code, failure).map_err(|error| error.needing("Read"))?;
        let request = SyncGroupRequest {
            group_id: self.group.clone(),
            generation_id: self.generation.id,
            member_id: self.generation.member_id.clone(),
            group_instance_id: None,
            protocol_type: Some(PROTOCOL_TYPE.into()),
            protocol_name: Some(strategy.into()),
            assignments: assign(cluster, joined.members, self.share.is_some())?,
        };
        let synced = self.call_during_rebalance(cluster, &request)?;
        check(synced.error_code, failure)?;
        Ok(synced.assignment)
    }

    /// For a request that is answered only once the other members have done their part.
    fn call_during_rebalance<R: Request>(
        &self,
        cluster: &mut Cluster,
        request: &R,
    ) -> Result<R::Response> {
        let usual = cluster.options().request_timeout;
        let coordinator = cluster.coordinator(&self.group)?;
        cluster.with_broker(coordinator, |connection| {
            connection.set_timeout(REBALANCE_TIMEOUT + usual)?;
            let response = connection.call(request)?;
            connection.set_timeout(usual)?;
            Ok(response)
        })
    }
}

fn asks_to_join(code: ErrorCode) -> bool {
    matches!(
        code,
        ErrorCode::REBALANCE_IN_PROGRESS
            | ErrorCode::ILLEGAL_GENERATION
            | ErrorCode::UNKNOWN_MEMBER_ID
            | ErrorCode::MEMBER_ID_REQUIRED
    )
}

/// The leader's work. The others are told of no members, and so assign nothing.
fn assign(
    cluster: &mut Cluster,
    mut members: Vec<JoinGroupResponseMember>,
    has_shares: bool,
) -> Result<Vec<SyncGroupRequestAssignment>> {
    // Static members go first, by their stable name, so that a restart does not move partitions.
    members.sort_by_cached_key(|member| {
        let instance = member.group_instance_id.clone();
        (instance.is_none(), instance, member.member_id.clone())
    });
    let read = |member: &JoinGroupResponseMember| {
        let subscription: ConsumerProtocolSubscription =
            read_consumer_protocol(&member.metadata).unwrap_or_default();
        let share = (subscription.user_data.filter(|_| has_shares)).and_then(|it| Share::read(&it));
        (subscription.topics, share.unwrap_or(Share::ALL))
    };
    let (subscriptions, shares): (Vec<_>, Vec<_>) = members.iter().map(read).unzip();
    let names: BTreeSet<_> = subscriptions.iter().flatten().map(String::as_str).collect();
    let mut counts = BTreeMap::new();
    for topic in cluster
        .metadata(Some(&Vec::from_iter(names)), false)?
        .topics
    {
        counts.insert(topic.name.unwrap_or_default(), topic.partitions.len());
    }
    let size = has_shares.then(|| Bytes::copy_from_slice(&(members.len() as u32).to_be_bytes()));
    let assigned = assignor::assign_shares(&subscriptions, &shares, &counts);
    let assignments = members.into_iter().zip(assigned).map(|(member, mut its)| {
        its.user_data = size.clone();
        SyncGroupRequestAssignment {
            member_id: member.member_id,
            assignment: write_consumer_protocol(&its),
        }
    });
    Ok(assignments.collect())
}

/// A thread that keeps the session alive while the consumer waits for a slow reader of its
/// output. It ends when this is dropped.
struct Heartbeat {
    refused: Arc<AtomicBool>,
    _stop: mpsc::Sender<()>,
}

impl Heartbeat {
    fn start(cluster: &Cluster, request: HeartbeatRequest, interval: Duration) -> Self {
        let options = cluster.options().clone();
        let refused = Arc::new(AtomicBool::new(false));
        let (stop, stopped) = mpsc::channel();
        let heartbeat = Self {
            refused: refused.clone(),
            _stop: stop,
        };
        thread::spawn(move || {
            let mut connected = None;
            while stopped.recv_timeout(interval) == Err(RecvTimeoutError::Timeout) {
                let cluster = connected
                    .take()
                    .map_or_else(|| Cluster::connect(&options), Ok);
                let Ok(mut cluster) = cluster else {
                    continue;
                };
                // After a failure the next beat starts afresh, and so finds a coordinator that moved.
                match cluster.call_coordinator(&request.group_id, &request) {
                    Ok(response) if !response.error_code.is_retriable() => {
                        refused.fetch_or(response.error_code.is_error(), Ordering::Relaxed);
                        connected = Some(cluster);
                    }
                    _ => {}
                }
            }
        });
        heartbeat
    }
}
