//! A coordinator on a fake clock, with a vector for its log.

mod consumer;
mod histories;
mod limits;
mod membership;
mod offsets;
mod records;
mod share;
mod streams;

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_channel::oneshot::Receiver;
use uuid::Uuid;

use super::Coordinator;
use super::*;
use crate::batch::{BatchBuilder, Codec, Records};
use crate::ids::Offset;
use crate::protocol::ErrorCode;
use crate::protocol::messages::*;

const GROUP: &str = "g";
const SESSION: u64 = 10_000;
const REBALANCE: u64 = 30_000;
const DELAY: u64 = 3_000;
const RETENTION: u64 = 600_000;
const CHECK: u64 = 60_000;

const SETTINGS: Settings = Settings {
    session_timeout_min: Duration::from_secs(6),
    session_timeout_max: Duration::from_secs(1800),
    initial_rebalance_delay: Duration::from_millis(DELAY),
    group_size_max: usize::MAX,
    offset_metadata_bytes_max: 4096,
    offsets_retention: Duration::from_millis(RETENTION),
    expiry_check_interval: Duration::from_millis(CHECK),
    batch_bytes_max: 1 << 20,
    consumer: ConsumerSettings {
        group_size_max: usize::MAX,
        pattern_refresh_interval: Duration::from_secs(600),
        default_assignor: Assignor::Uniform,
        may_upgrade: true,
        may_downgrade: true,
    },
    share_group_size_max: 200,
    streams_group_size_max: usize::MAX,
};

/// The same timing for all three protocols.
fn configs(assignment_interval_ms: u64, own: &[(&str, &str)]) -> Arc<GroupConfigs> {
    let mut broker = crate::config::Settings::new();
    for protocol in ["consumer", "share", "streams"] {
        for (name, value) in [
            ("session.timeout.ms", SESSION),
            ("heartbeat.interval.ms", 1000),
            ("assignment.interval.ms", assignment_interval_ms),
        ] {
            broker.insert(format!("group.{protocol}.{name}"), value.to_string());
        }
    }
    broker.insert(
        "group.streams.initial.rebalance.delay.ms".into(),
        "0".into(),
    );
    let mut all = GroupConfigs::new(&broker);
    all.replace(GROUP, &crate::config::settings(own), &broker);
    all.into()
}

fn sender(version: i16) -> RequestContext {
    RequestContext {
        version,
        client_id: "client".into(),
        client_host: "/127.0.0.1".into(),
    }
}

/// Each topic's id, and its partition count where that is not 1000.
struct Catalog(BTreeMap<&'static str, Uuid>, BTreeMap<Uuid, usize>);

impl Topics for Catalog {
    fn by_name(&self, name: &str) -> Option<Topic<'_>> {
        let (name, &id) = self.0.get_key_value(name)?;
        Some(Topic {
            name,
            id,
            partition_count: self.1.get(&id).copied().unwrap_or(1000),
        })
    }

    fn by_id(&self, id: Uuid) -> Option<Topic<'_>> {
        self.by_name(self.0.iter().find(|(_, known)| **known == id)?.0)
    }

    fn version(&self) -> TopicsVersion {
        let ids = self.0.values().map(|id| id.as_u128() as usize);
        (ids.sum(), self.1.values().sum())
    }
}

struct World {
    coordinator: Coordinator,
    settings: Settings,
    budget: Rc<Budget>,
    topics: Catalog,
    log: Vec<Bytes>,
    now: Now,
}

impl World {
    fn new() -> Self {
        Self::changing(|_| {})
    }

    fn changing(change: impl FnOnce(&mut Settings)) -> Self {
        let mut settings = SETTINGS;
        change(&mut settings);
        Self::with(settings, Budget::new(usize::MAX, usize::MAX / 2))
    }

    fn with(settings: Settings, budget: Rc<Budget>) -> Self {
        let now = Now {
            instant: Instant::now(),
            timestamp: Timestamp(1_700_000_000_000),
        };
        let topics = Catalog(
            [("a", Uuid::from_u128(1)), ("b", Uuid::from_u128(2))].into(),
            BTreeMap::new(),
        );
        let coordinator =
            Replay::new(settings, configs(0, &[]), budget.clone(), 0, now).finish(&topics, now);
        Self {
            coordinator,
            settings,
            budget,
            topics,
            log: Vec::new(),
            now,
        }
    }

    fn flush(&mut self) {
        self.log.extend(self.coordinator.take_batches());
    }

    fn replay(&self, log: &[Bytes], budget: &Rc<Budget>, seed: u64) -> Coordinator {
        let configs = self.coordinator.configs.clone();
        let mut replay = Replay::new(self.settings, configs, budget.clone(), seed, self.now);
        for batch in log {
            assert_eq!(replay.batch(batch), Ok(Vec::new()));
        }
        replay.finish(&self.topics, self.now)
    }

    fn restart(&mut self) {
        self.flush();
        self.coordinator = self.replay(&self.log, &self.budget, 1 + self.log.len() as u64);
    }

    /// Compacts the log up to a random point, and checks that it still gives the same group.
    fn restart_compacted<P: modern::Protocol>(&mut self, random: &mut fastrand::Rng) {
        self.flush();
        let end = random.usize(..=self.log.len());
        let compacted = compact(&self.log[..end], random.bool());
        self.log.splice(..end, compacted);
        let budget = Budget::new(usize::MAX, usize::MAX / 2);
        let replayed = self.replay(&self.log, &budget, random.u64(..));
        let stored = self.coordinator.modern::<P>(GROUP).map(|it| &it.stored);
        assert_eq!(replayed.modern::<P>(GROUP).map(|it| &it.stored), stored);
        if stored.is_some() {
            assert_eq!(budget.used(), self.budget.used());
        }
        (self.coordinator, self.budget) = (replayed, budget);
    }

    /// Stops at each deadline on the way, as a driver would.
    fn pass(&mut self, milliseconds: u64) {
        let end = self.now.instant + Duration::from_millis(milliseconds);
        loop {
            let deadline = self
                .coordinator
                .next_deadline()
                .filter(|deadline| *deadline <= end);
            let stop = deadline.unwrap_or(end).max(self.now.instant);
            self.now.timestamp += (stop - self.now.instant).as_millis() as i64;
            self.now.instant = stop;
            if deadline.is_none() {
                return;
            }
            self.coordinator.tick(self.now);
        }
    }

    /// Lets time pass while these members send heartbeats.
    fn pass_beating(&mut self, milliseconds: u64, members: &[&JoinGroupResponse]) {
        for _ in 0..milliseconds / 1000 {
            members.iter().for_each(|member| _ = self.heartbeat(member));
            self.pass(1000);
        }
    }

    fn join(&mut self, version: i16, request: &JoinGroupRequest) -> Receiver<JoinGroupResponse> {
        self.coordinator
            .join(request, &sender(version), &self.topics, self.now)
    }

    /// For a join that is answered at once.
    fn join_code(&mut self, version: i16, id: &str, instance_id: Option<&str>) -> ErrorCode {
        answer(self.join(version, &join_request(id, instance_id))).error_code
    }

    /// Commits partition 0 from outside any generation.
    fn commit_to(&mut self, group: &str, topic: &str) -> ErrorCode {
        self.commit(&commit_request(group, topic, 0..1, 1))[0]
    }

    /// A leader gives each member its own id as its assignment.
    fn sync(&mut self, member: &JoinGroupResponse) -> Receiver<SyncGroupResponse> {
        self.coordinator
            .sync(&sync_request(member), &self.topics, self.now)
    }

    fn heartbeat(&mut self, member: &JoinGroupResponse) -> ErrorCode {
        self.heartbeat_as(member, None)
    }

    fn heartbeat_as(&mut self, member: &JoinGroupResponse, instance_id: Option<&str>) -> ErrorCode {
        let request = HeartbeatRequest {
            group_id: GROUP.into(),
            generation_id: member.generation_id,
            member_id: member.member_id.clone(),
            group_instance_id: instance_id.map(Into::into),
        };
        let outcome = self.coordinator.heartbeat(&request, &self.topics, self.now);
        outcome.err().unwrap_or_default()
    }

    fn leave(&mut self, member_id: &str, instance_id: Option<&str>) -> ErrorCode {
        let leaver = MemberIdentity {
            member_id: member_id.into(),
            group_instance_id: instance_id.map(Into::into),
            reason: None,
        };
        self.coordinator.leave(GROUP, &[leaver], self.now)[0]
    }

    /// A stable group with one member for each entry, which is its instance id. The first leads.
    fn form<const N: usize>(&mut self, instances: [Option<&str>; N]) -> [JoinGroupResponse; N] {
        let joins = instances.map(|instance| self.join(3, &join_request("", instance)));
        self.pass(2 * DELAY);
        let members = joins.map(answer);
        for member in &members {
            assert_eq!(answer(self.sync(member)).assignment, member.member_id);
        }
        members
    }

    fn commit(&mut self, request: &OffsetCommitRequest) -> Vec<ErrorCode> {
        self.coordinator.commit(request, 8, &self.topics, self.now)
    }

    fn commit_as(&mut self, member: &JoinGroupResponse, topic: &str, offset: i64) -> ErrorCode {
        self.commit(&OffsetCommitRequest {
            generation_id_or_member_epoch: member.generation_id,
            member_id: member.member_id.clone(),
            ..commit_request(GROUP, topic, 0..1, offset)
        })[0]
    }

    fn fetch(&self, topic: &str, partition_indexes: Vec<i32>) -> Vec<OffsetFetchResponsePartition> {
        let wanted = [OffsetFetchRequestTopic {
            name: topic.into(),
            partition_indexes,
            ..Default::default()
        }];
        let mut found = self.coordinator.fetch(GROUP, Some(&wanted), &self.topics);
        found.remove(0).partitions
    }

    /// The group's offset for partition 0.
    fn committed(&self, topic: &str) -> i64 {
        self.fetch(topic, vec![0])[0].committed_offset.0
    }

    /// The group's type and state, as in "consumer Stable".
    fn listed(&self) -> String {
        let listed = self.coordinator.list().pop();
        listed.map_or("Dead".into(), |it| {
            format!("{} {}", it.group_type, it.group_state)
        })
    }

    /// The group's state and its number of members, as in "Stable 2".
    fn state(&self) -> String {
        let described = self.coordinator.describe(GROUP);
        described.map_or("Dead".into(), |group| {
            format!("{} {}", group.group_state, group.members.len())
        })
    }
}

/// A consumer of topic `a`.
fn join_request(member_id: &str, instance_id: Option<&str>) -> JoinGroupRequest {
    JoinGroupRequest {
        group_id: GROUP.into(),
        session_timeout_ms: SESSION as i32,
        rebalance_timeout_ms: REBALANCE as i32,
        member_id: member_id.into(),
        group_instance_id: instance_id.map(Into::into),
        protocol_type: "consumer".into(),
        protocols: protocols(&["range"], ""),
        reason: None,
    }
}

fn join_offering(member_id: &str, names: &[&str], user_data: &str) -> JoinGroupRequest {
    JoinGroupRequest {
        protocols: protocols(names, user_data),
        ..join_request(member_id, None)
    }
}

fn protocols(names: &[&str], user_data: &str) -> Vec<JoinGroupRequestProtocol> {
    let metadata = write_consumer_protocol(&ConsumerProtocolSubscription {
        topics: vec!["a".into()],
        user_data: Some(user_data.to_owned().into()),
        ..Default::default()
    });
    names
        .iter()
        .map(|&name| JoinGroupRequestProtocol {
            name: name.into(),
            metadata: metadata.clone(),
        })
        .collect()
}

fn sync_request(member: &JoinGroupResponse) -> SyncGroupRequest {
    let assignments = member
        .members
        .iter()
        .map(|other| SyncGroupRequestAssignment {
            member_id: other.member_id.clone(),
            assignment: other.member_id.clone().into(),
        });
    SyncGroupRequest {
        group_id: GROUP.into(),
        generation_id: member.generation_id,
        member_id: member.member_id.clone(),
        assignments: assignments.collect(),
        ..Default::default()
    }
}

/// A commit from outside any generation.
fn commit_request(
    group: &str,
    topic: &str,
    partitions: std::ops::Range<i32>,
    offset: i64,
) -> OffsetCommitRequest {
    let partitions = partitions.map(|partition_index| OffsetCommitRequestPartition {
        partition_index,
        committed_offset: Offset(offset),
        ..Default::default()
    });
    OffsetCommitRequest {
        group_id: group.into(),
        topics: vec![OffsetCommitRequestTopic {
            name: topic.into(),
            partitions: partitions.collect(),
            ..Default::default()
        }],
        ..Default::default()
    }
}

#[track_caller]
fn answer<T>(mut receiver: Receiver<T>) -> T {
    receiver.try_recv().unwrap().expect("no answer yet")
}

fn is_waiting<T>(receiver: &mut Receiver<T>) -> bool {
    receiver.try_recv().unwrap().is_none()
}

/// Keeps each key's last record, and not even that if it is a tombstone that has had its time.
fn compact(log: &[Bytes], drops_tombstones: bool) -> Vec<Bytes> {
    let mut records = Vec::new();
    for batch in log {
        for record in Records::decode(batch).unwrap().iter().map(Result::unwrap) {
            records.push((
                record.key.unwrap().to_vec(),
                record.value.map(<[u8]>::to_vec),
            ));
        }
    }
    let last: HashMap<_, _> = records.iter().map(|it| &it.0).zip(0..).collect();
    let kept = (records.iter().zip(0..)).filter(|((key, value), place)| {
        last[key] == *place && (value.is_some() || !drops_tombstones)
    });
    let batches = kept.map(|((key, value), _)| {
        let mut builder = BatchBuilder::new(Codec::None);
        builder.push(Timestamp(0), Some(key), value.as_deref());
        builder.finish()
    });
    batches.collect()
}
