//! Members of a group in each protocol, which read their partitions and commit.

use std::collections::BTreeMap;

use bytes::Bytes;

use super::client::Role;
use super::reader::fetch;
use super::{COMPACTED, FIRST_PLACES, KEPT, Shift};
use crate::host::simulated::elapsed;
use crate::ids::Offset;
use crate::protocol::ErrorCode;
use crate::protocol::messages::{
    ConsumerGroupHeartbeatRequest, HeartbeatRequest, JoinGroupRequest, JoinGroupRequestProtocol,
    OffsetCommitRequest, OffsetCommitRequestPartition, OffsetCommitRequestTopic,
    OffsetCommitResponse, OffsetFetchRequest, OffsetFetchRequestTopic, OffsetFetchResponse,
    SyncGroupRequest, SyncGroupRequestAssignment,
};
use crate::simulation::checks::{Fate, Place};
use crate::simulation::{any, rest};

const SESSION_MS: i32 = 4000;
const REBALANCE_MS: i32 = 3000;

pub struct Member {
    group: &'static str,
    id: String,
    /// Or its member epoch.
    pub generation: i32,
    /// Where it reads each of its partitions, once it has asked.
    positions: BTreeMap<Place, Option<Offset>>,
}

/// One try. It gives 0 if nothing is committed.
pub async fn committed_offset(shift: &mut Shift, group: &str, place: Place) -> Option<Offset> {
    let request = OffsetFetchRequest {
        group_id: group.into(),
        topics: Some(vec![OffsetFetchRequestTopic {
            name: place.0.into(),
            partition_indexes: vec![place.1],
            ..Default::default()
        }]),
        require_stable: true,
        ..Default::default()
    };
    let code = |answer: &OffsetFetchResponse| match answer.error_code {
        ErrorCode::NONE => answer.topics[0].partitions[0].error_code,
        code => code,
    };
    let asked = elapsed();
    let answer = shift
        .client
        .ask_coordinator((Role::Group, group), 7, request, code)
        .await?;
    assert_eq!(
        code(&answer),
        ErrorCode::NONE,
        "{group} has no offset for {place:?}"
    );
    let answer = &answer.topics[0].partitions[0];
    let number = answer
        .metadata
        .as_ref()
        .and_then(|number| number.parse().ok());
    let found = number.map(|number| (number, answer.committed_offset));
    shift
        .ledger
        .commits
        .borrow_mut()
        .check(group, place, asked, found);
    Some(answer.committed_offset.max(Offset::ZERO))
}

impl Member {
    pub fn new(group: &'static str, id: String) -> Self {
        Self {
            group,
            id,
            generation: 0,
            positions: BTreeMap::new(),
        }
    }

    pub fn assign(&mut self, places: impl Iterator<Item = Place>) {
        self.positions = places.map(|place| (place, None)).collect();
        tracing::debug!(
            "{}: {} in generation {} has {:?}",
            self.group,
            self.id,
            self.generation,
            self.positions.keys()
        );
    }

    pub async fn read_and_commit(&mut self, shift: &mut Shift) -> Option<()> {
        rest(50..=400).await;
        let place = any(&Vec::from_iter(
            self.positions.keys().map(Some).chain([None]),
        ))
        .copied()?;
        let position = match self.positions[&place] {
            Some(position) => position,
            None => committed_offset(shift, self.group, place).await?,
        };
        let next = fetch(shift, place, position, true).await?.next;
        self.positions.insert(place, Some(next));
        let number = shift
            .ledger
            .commits
            .borrow_mut()
            .begin(self.group, place, next);
        let request = OffsetCommitRequest {
            group_id: self.group.into(),
            generation_id_or_member_epoch: self.generation,
            member_id: self.id.clone(),
            topics: vec![OffsetCommitRequestTopic {
                name: place.0.into(),
                partitions: vec![OffsetCommitRequestPartition {
                    partition_index: place.1,
                    committed_offset: next,
                    committed_metadata: Some(number.to_string()),
                    ..Default::default()
                }],
                ..Default::default()
            }],
            ..Default::default()
        };
        let code = |answer: &OffsetCommitResponse| answer.topics[0].partitions[0].error_code;
        let answer = shift
            .client
            .ask_coordinator((Role::Group, self.group), 9, request, code)
            .await?;
        tracing::debug!(
            "{}: commit {number} of {place:?} at {next}: {}",
            shift.name,
            code(&answer)
        );
        if code(&answer) == ErrorCode::NONE {
            let fate = Fate::Acknowledged(elapsed());
            shift
                .ledger
                .commits
                .borrow_mut()
                .settle(self.group, place, number, fate);
            shift.note_round();
            committed_offset(shift, self.group, place).await;
        }
        Some(())
    }

    /// Its leader deals out the partitions in turn. An assignment is their places in the list.
    async fn join(&mut self, shift: &mut Shift) -> Option<()> {
        let coordinator = (Role::Group, self.group);
        let request = JoinGroupRequest {
            group_id: self.group.into(),
            session_timeout_ms: SESSION_MS,
            rebalance_timeout_ms: REBALANCE_MS,
            member_id: self.id.clone(),
            protocol_type: "simulation".into(),
            protocols: vec![JoinGroupRequestProtocol {
                name: "in-turn".into(),
                metadata: Bytes::new(),
            }],
            ..Default::default()
        };
        let joined = shift
            .client
            .ask_coordinator(coordinator, 5, request, |answer| answer.error_code)
            .await?;
        match joined.error_code {
            ErrorCode::NONE | ErrorCode::MEMBER_ID_REQUIRED => self.id = joined.member_id,
            ErrorCode::UNKNOWN_MEMBER_ID => self.id.clear(),
            code => assert_eq!(code, ErrorCode::REBALANCE_IN_PROGRESS),
        }
        self.generation = (joined.error_code == ErrorCode::NONE).then_some(joined.generation_id)?;
        let count = joined.members.len();
        let assignments =
            joined
                .members
                .into_iter()
                .zip(0..)
                .map(|(member, first)| SyncGroupRequestAssignment {
                    member_id: member.member_id,
                    assignment: (first..FIRST_PLACES.len() as u8).step_by(count).collect(),
                });
        let request = SyncGroupRequest {
            group_id: self.group.into(),
            generation_id: self.generation,
            member_id: self.id.clone(),
            assignments: assignments.collect(),
            ..Default::default()
        };
        let synced = shift
            .client
            .ask_coordinator(coordinator, 3, request, |answer| answer.error_code)
            .await?;
        let places = synced
            .assignment
            .iter()
            .map(|number| FIRST_PLACES[*number as usize]);
        (synced.error_code == ErrorCode::NONE).then(|| self.assign(places))
    }
}

pub async fn run_classic(shift: &mut Shift) {
    let (mut member, mut has_joined) = (Member::new("classic", String::new()), false);
    while shift.goes_on() {
        if !has_joined {
            has_joined = member.join(shift).await.is_some();
            continue;
        }
        member.read_and_commit(shift).await;
        let request = HeartbeatRequest {
            group_id: member.group.into(),
            generation_id: member.generation,
            member_id: member.id.clone(),
            group_instance_id: None,
        };
        let answer =
            shift
                .client
                .ask_coordinator((Role::Group, member.group), 3, request, |answer| {
                    answer.error_code
                });
        has_joined = answer
            .await
            .is_none_or(|answer| answer.error_code == ErrorCode::NONE);
    }
}

pub async fn run_consumer(shift: &mut Shift) {
    let mut member = Member::new("consumer", shift.name.clone());
    let mut owned = Vec::new();
    while shift.client.topic_ids.len() < 3 {
        rest(10..=100).await;
        shift.client.refresh().await;
    }
    while shift.goes_on() {
        let request = ConsumerGroupHeartbeatRequest {
            group_id: member.group.into(),
            member_id: member.id.clone(),
            member_epoch: member.generation,
            rebalance_timeout_ms: REBALANCE_MS,
            subscribed_topic_names: Some(vec![KEPT.into(), COMPACTED.into()]),
            topic_partitions: Some(owned.clone()),
            ..Default::default()
        };
        let answer =
            shift
                .client
                .ask_coordinator((Role::Group, member.group), 1, request, |answer| {
                    answer.error_code
                });
        let Some(answer) = answer.await else { continue };
        let assignment = match answer.error_code {
            ErrorCode::NONE => answer.assignment.map(|it| it.topic_partitions),
            ErrorCode::FENCED_MEMBER_EPOCH
            | ErrorCode::UNKNOWN_MEMBER_ID
            | ErrorCode::GROUP_ID_NOT_FOUND => Some(Vec::new()),
            code => panic!("{} gets {code}: {:?}", shift.name, answer.error_message),
        };
        member.generation = if answer.error_code == ErrorCode::NONE {
            answer.member_epoch
        } else {
            0
        };
        if let Some(assignment) = assignment.filter(|assignment| *assignment != owned) {
            owned = assignment;
            let names = &shift.client.topic_ids;
            member.assign(owned.iter().flat_map(|topic| {
                topic
                    .partitions
                    .iter()
                    .map(|index| (names[&topic.topic_id], *index))
            }));
        }
        member.read_and_commit(shift).await;
    }
}
