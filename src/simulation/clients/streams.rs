//! Members of a streams group with a standby, which read their active tasks' partitions and commit.

use super::client::Role;
use super::groups::Member;
use super::{COMPACTED, KEPT, Shift};
use crate::protocol::ErrorCode;
use crate::protocol::messages::{
    IncrementalAlterConfigsRequest, IncrementalAlterConfigsResource, IncrementalAlterableConfig,
    InternalTopic, StreamsGroupHeartbeatRequest, Subtopology, TaskIds, Topology,
};
use crate::simulation::rest;

const GROUP: &str = "streams";

/// Each subtopology is named after its source. The one that never grows has state.
fn topology() -> Topology {
    let changelog = InternalTopic {
        name: "changelog".into(),
        ..Default::default()
    };
    let parts = [(KEPT, vec![]), (COMPACTED, vec![changelog])].map(|(source, state)| Subtopology {
        subtopology_id: source.into(),
        source_topics: vec![source.into()],
        state_changelog_topics: state,
        ..Default::default()
    });
    Topology {
        epoch: 0,
        subtopologies: parts.into(),
    }
}

async fn ask_for_a_standby(shift: &mut Shift) {
    let request = IncrementalAlterConfigsRequest {
        resources: vec![IncrementalAlterConfigsResource {
            resource_type: 32,
            resource_name: GROUP.into(),
            configs: vec![IncrementalAlterableConfig {
                name: "streams.num.standby.replicas".into(),
                value: Some("1".into()),
                ..Default::default()
            }],
        }],
        validate_only: false,
    };
    while (shift.client.call_any(1, request.clone()).await)
        .is_none_or(|answer| answer.responses[0].error_code.is_error())
    {
        rest(10..=200).await;
    }
}

pub async fn run(shift: &mut Shift) {
    ask_for_a_standby(shift).await;
    let mut member = Member::new(GROUP, shift.name.clone());
    let (mut active, mut standby) = (Vec::<TaskIds>::new(), Vec::new());
    while shift.goes_on() {
        let request = StreamsGroupHeartbeatRequest {
            group_id: GROUP.into(),
            member_id: shift.name.clone(),
            member_epoch: member.generation,
            rebalance_timeout_ms: 3000,
            topology: (member.generation == 0).then(topology),
            active_tasks: Some(active.clone()),
            standby_tasks: Some(standby.clone()),
            warmup_tasks: Some(Vec::new()),
            process_id: Some(shift.name.clone()),
            ..Default::default()
        };
        let answer =
            (shift.client).ask_coordinator((Role::Group, GROUP), 1, request, |it| it.error_code);
        let Some(answer) = answer.await else { continue };
        let tasks = match answer.error_code {
            ErrorCode::NONE => {
                assert!(
                    answer.member_epoch >= member.generation,
                    "{} goes back an epoch",
                    shift.name
                );
                answer.active_tasks.zip(answer.standby_tasks)
            }
            ErrorCode::FENCED_MEMBER_EPOCH
            | ErrorCode::UNKNOWN_MEMBER_ID
            | ErrorCode::GROUP_ID_NOT_FOUND => Some(Default::default()),
            code => panic!("{} gets {code}: {:?}", shift.name, answer.error_message),
        };
        member.generation = answer.member_epoch;
        if let Some(tasks) = tasks {
            (active, standby) = tasks;
            assert!(
                !standby.iter().any(|it| active.contains(it)),
                "{} is its own standby",
                shift.name
            );
            member.assign(active.iter().flat_map(|tasks| {
                let topic = if tasks.subtopology_id == KEPT {
                    KEPT
                } else {
                    COMPACTED
                };
                tasks.partitions.iter().map(move |&index| (topic, index))
            }));
        }
        member.read_and_commit(shift).await;
    }
}
