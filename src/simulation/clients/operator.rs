//! An operator who creates, grows, reassigns, truncates and deletes topics, and changes the voters.

use std::collections::BTreeSet;

use super::client::Client;
use super::{AGING, COMPACTED, KEPT, REPLICATED, RETENTION_MS, Shift, TRUNCATED, UNREPLICATED};
use crate::host::simulated::random;
use crate::ids::{NodeId, Offset};
use crate::protocol::ErrorCode;
use crate::protocol::messages::{
    AddRaftVoterRequest, AlterPartitionReassignmentsRequest, CreatableReplicaAssignment,
    CreatableTopic, CreatableTopicConfig, CreatePartitionsRequest, CreatePartitionsTopic,
    CreateTopicsRequest, DeleteRecordsPartition, DeleteRecordsRequest, DeleteRecordsTopic,
    DeleteTopicsRequest, IncrementalAlterConfigsRequest, IncrementalAlterConfigsResource,
    IncrementalAlterableConfig, ReassignablePartition, ReassignableTopic, RemoveRaftVoterRequest,
};
use crate::simulation::cluster::Cluster;
use crate::simulation::{any, between, one_in, rest};

const TIMEOUT_MS: i32 = 2000;
const PARTITIONS_MAX: usize = 4;

pub async fn create(
    client: &mut Client,
    name: &str,
    partitions: i32,
    settings: &str,
) -> Option<ErrorCode> {
    let topic = describe(client, name, partitions, settings);
    try_to_create(client, topic).await
}

fn describe(client: &Client, name: &str, partitions: i32, settings: &str) -> CreatableTopic {
    let setting = |pair: &str| {
        let (name, value) = pair.split_once('=').unwrap();
        CreatableTopicConfig {
            name: name.into(),
            value: Some(value.into()),
        }
    };
    CreatableTopic {
        name: name.into(),
        num_partitions: partitions,
        replication_factor: client.node_ids().len().min(3) as i16,
        configs: settings.split_whitespace().map(setting).collect(),
        ..Default::default()
    }
}

async fn try_to_create(client: &mut Client, topic: CreatableTopic) -> Option<ErrorCode> {
    let request = CreateTopicsRequest {
        topics: vec![topic],
        ..Default::default()
    };
    Some(client.call_any(7, request).await?.topics[0].error_code)
}

pub async fn create_topics(cluster: &Cluster) {
    let mut client = Client::new(cluster);
    let small = format!(
        "internal.segment.bytes={} segment.ms=1000 preallocate={} file.delete.delay.ms={}",
        any(&[100_000, 1_000_000]),
        one_in(8),
        any(&[0, 0, 0, 700])
    );
    let compacts = "cleanup.policy=compact delete.retention.ms=500 min.cleanable.dirty.ratio=0.01";
    let topic = |name, partitions, settings: &str| {
        describe(&client, name, partitions, &format!("{small} {settings}"))
    };
    let mut topics = vec![
        topic(KEPT, 2, "retention.ms=-1"),
        topic(COMPACTED, 1, compacts),
        topic(AGING, 1, &format!("retention.ms={RETENTION_MS}")),
    ];
    if cluster.layout.has_acks_one {
        topics.push(CreatableTopic {
            replication_factor: -1,
            assignments: vec![CreatableReplicaAssignment {
                partition_index: 0,
                broker_ids: vec![cluster.first().id],
            }],
            ..topic(UNREPLICATED, -1, "retention.ms=-1")
        });
    }
    if cluster.layout.is_alone {
        // So that a start takes a while to open every partition.
        topics.push(topic("idle", 24, ""));
    } else if cluster.layout.has_acks_one {
        topics.push(topic(REPLICATED, 1, "retention.ms=-1"));
    }
    if cluster.layout.has_queue {
        topics.push(topic(
            super::queue::DEAD_LETTERS,
            1,
            "retention.ms=-1 errors.deadletterqueue.group.enable=true",
        ));
        super::queue::configure(&mut client).await;
    }
    for topic in topics {
        let is_there = |code| {
            matches!(
                code,
                Some(ErrorCode::NONE | ErrorCode::TOPIC_ALREADY_EXISTS)
            )
        };
        while !is_there(try_to_create(&mut client, topic.clone()).await) {
            rest(50..=100).await;
        }
    }
    cluster.become_whole().await;
}

pub async fn run(shift: &mut Shift) {
    let longest_rest = any(&[300, 1500]);
    for number in (0..).take_while({
        let clients = shift.clients.clone();
        move |_| !clients.is_stopping.get()
    }) {
        rest(0..=longest_rest).await;
        let done = match between(0..=7) {
            0 | 1 => create_one(shift, number).await,
            2 | 3 => delete_one(shift).await,
            4 => grow(shift).await,
            5 => reassign(shift).await,
            6 if one_in(4) => change_a_setting(shift).await,
            6 => truncate(shift).await,
            _ => change_a_vote(shift).await,
        };
        if let Some((what, code)) = done {
            match code {
                ErrorCode::NONE => {
                    tracing::debug!("operator: {what}");
                    shift.note_round();
                }
                _ => tracing::debug!("operator gets {code}, and has not {what}"),
            }
        }
    }
}

type Done = Option<(String, ErrorCode)>;

async fn create_one(shift: &mut Shift, number: u32) -> Done {
    let name = format!("passing-{number}");
    let code = create(&mut shift.client, &name, 1, "").await?;
    if code == ErrorCode::NONE {
        shift.ledger.created.borrow_mut().insert(name.clone());
    }
    Some((format!("created {name}"), code))
}

async fn delete_one(shift: &mut Shift) -> Done {
    let name = shift.ledger.created.borrow_mut().pop_first()?;
    let request = DeleteTopicsRequest {
        topic_names: vec![name.clone()],
        timeout_ms: TIMEOUT_MS,
        ..Default::default()
    };
    let code = shift.client.call_any(5, request).await?.responses[0].error_code;
    assert_ne!(
        code,
        ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
        "{name} is lost"
    );
    if code == ErrorCode::NONE {
        shift.ledger.deleted.borrow_mut().insert(name.clone());
    }
    Some((format!("deleted {name}"), code))
}

async fn grow(shift: &mut Shift) -> Done {
    shift.client.refresh().await?;
    let count = shift
        .client
        .places()
        .iter()
        .filter(|place| place.0 == KEPT)
        .count()
        + 1;
    let request = CreatePartitionsRequest {
        topics: vec![CreatePartitionsTopic {
            name: KEPT.into(),
            count: count.min(PARTITIONS_MAX) as i32,
            assignments: None,
        }],
        timeout_ms: TIMEOUT_MS,
        validate_only: false,
    };
    let code = shift.client.call_any(3, request).await?.results[0].error_code;
    Some((format!("grown {KEPT} to {count}"), code))
}

async fn reassign(shift: &mut Shift) -> Done {
    let (place, mut replicas) = (shift.any_place(), shift.client.node_ids());
    random(|random| random.shuffle(&mut replicas));
    replicas.truncate(if one_in(4) { 4 } else { 3 });
    let request = AlterPartitionReassignmentsRequest {
        topics: vec![ReassignableTopic {
            name: place.0.into(),
            partitions: vec![ReassignablePartition {
                partition_index: place.1,
                replicas: Some(replicas.clone()),
            }],
        }],
        ..Default::default()
    };
    let answer = shift.client.call_any(0, request).await?;
    let code = answer
        .responses
        .first()
        .map_or(answer.error_code, |topic| topic.partitions[0].error_code);
    Some((format!("reassigned {place:?} to {replicas:?}"), code))
}

async fn truncate(shift: &mut Shift) -> Done {
    let place = TRUNCATED;
    let leader = shift.client.leader(place).await;
    let offset = {
        let mut records = shift.ledger.records.borrow_mut();
        let partition = records.partitions.get_mut(&place)?;
        let offset = Offset(between(0..=partition.known.keys().next_back()?.0 as u64) as i64);
        partition.deletion_asked = partition.deletion_asked.max(offset);
        offset
    };
    let request = DeleteRecordsRequest {
        topics: vec![DeleteRecordsTopic {
            name: place.0.into(),
            partitions: vec![DeleteRecordsPartition {
                partition_index: place.1,
                offset,
            }],
        }],
        timeout_ms: TIMEOUT_MS,
    };
    shift.client.forget_leader(place);
    let code = shift.client.call(leader, 2, request).await?.topics[0].partitions[0].error_code;
    if code == ErrorCode::NONE {
        let mut records = shift.ledger.records.borrow_mut();
        let partition = records.partitions.get_mut(&place)?;
        partition.deletion_acknowledged = partition.deletion_acknowledged.max(offset);
    }
    Some((
        format!("deleted the records of {place:?} before {offset}"),
        code,
    ))
}

/// For one node, or for all.
async fn change_a_setting(shift: &mut Shift) -> Done {
    const BROKER: i8 = 4;
    let (node, value) = (any(&shift.client.node_ids()), between(50..=500).to_string());
    let name = "log.cleaner.backoff.ms".to_owned();
    let request = IncrementalAlterConfigsRequest {
        resources: vec![IncrementalAlterConfigsResource {
            resource_type: BROKER,
            resource_name: any(&[node.to_string(), String::new()].each_ref()).clone(),
            configs: vec![IncrementalAlterableConfig {
                name: name.clone(),
                config_operation: 0,
                value: Some(value.clone()),
            }],
        }],
        validate_only: false,
    };
    let code = shift.client.call(node, 1, request).await?.responses[0].error_code;
    Some((format!("set {name} to {value} at node {node}"), code))
}

/// Three nodes keep their votes, since a quorum of fewer cannot outlive a lost disk.
async fn change_a_vote(shift: &mut Shift) -> Done {
    let voter_id = *BTreeSet::from_iter(shift.client.node_ids())
        .range(NodeId(between(3..=4) as i32)..)
        .next()?;
    let code = set_vote(&mut shift.client, voter_id, one_in(2)).await?;
    Some((format!("changed the vote of node {voter_id}"), code))
}

pub async fn set_vote(client: &mut Client, voter_id: NodeId, votes: bool) -> Option<ErrorCode> {
    if votes {
        let request = AddRaftVoterRequest {
            timeout_ms: TIMEOUT_MS,
            voter_id,
            ..Default::default()
        };
        Some(client.call_any(0, request).await?.error_code)
    } else {
        let request = RemoveRaftVoterRequest {
            voter_id,
            ..Default::default()
        };
        Some(client.call_any(0, request).await?.error_code)
    }
}
