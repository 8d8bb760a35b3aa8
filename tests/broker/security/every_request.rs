//! Every served request, from a stranger, from a user who lacks one right, and from one who has them.

use std::collections::BTreeSet;

use kafka_protocol::messages::*;
use kafka_protocol::protocol::Request;

use super::{guarded_broker, log_in};
use crate::support::client::text;
use crate::support::{Batch, Client, Topic, streams, wait_until};

const READ: i8 = 3;
const WRITE: i8 = 4;
const CREATE: i8 = 5;
const DELETE: i8 = 6;
const ALTER: i8 = 7;
const DESCRIBE: i8 = 8;
const CLUSTER_ACTION: i8 = 9;
const DESCRIBE_CONFIGS: i8 = 10;
const ALTER_CONFIGS: i8 = 11;
const IDEMPOTENT_WRITE: i8 = 12;

#[derive(Clone, Copy, Debug, PartialEq)]
struct Right {
    resource_type: i8,
    name: &'static str,
    operation: i8,
    /// The error without it.
    refusal: i16,
}

fn topic(operation: i8) -> Right {
    Right {
        resource_type: 2,
        name: "orders",
        operation,
        refusal: 29,
    }
}

fn new_topic(operation: i8) -> Right {
    Right {
        name: "new",
        ..topic(operation)
    }
}

fn group(operation: i8) -> Right {
    Right {
        resource_type: 3,
        name: "billing",
        operation,
        refusal: 30,
    }
}

fn application(operation: i8) -> Right {
    Right {
        name: "counter",
        ..group(operation)
    }
}

fn transaction(operation: i8) -> Right {
    Right {
        resource_type: 5,
        name: "payments",
        operation,
        refusal: 53,
    }
}

fn cluster(operation: i8) -> Right {
    Right {
        resource_type: 4,
        name: "kafka-cluster",
        operation,
        refusal: 31,
    }
}

/// Gives every error code in the answer, or nothing if the broker hangs up.
type Send = Box<dyn Fn(&mut Client) -> Option<Vec<i16>>>;

struct Row {
    key: i16,
    needs: Vec<Right>,
    send: Send,
}

fn row<R: Request + 'static>(version: i16, needs: &[Right], request: R) -> Row
where
    R::Response: std::fmt::Debug,
{
    let send = move |client: &mut Client| {
        let answer = format!("{:?}", client.try_call(version, &request).ok()?);
        let answer = answer.replace("partition_error_code", "error_code");
        let codes = answer.split(" error_code: ").skip(1);
        Some(
            codes
                .map(|rest| rest.split([',', ' ']).next().unwrap().parse().unwrap())
                .collect(),
        )
    };
    Row {
        key: R::KEY,
        needs: needs.into(),
        send: Box::new(send),
    }
}

/// A message with defaults, but for the given fields.
macro_rules! with {
    ($type:ty $(, $field:ident: $value:expr)*) => {{
        let mut message = <$type>::default();
        $(message.$field = $value;)*
        message
    }};
}

fn commit() -> OffsetCommitRequest {
    let partitions = vec![Default::default()];
    let topic = with!(offset_commit_request::OffsetCommitRequestTopic, name: text("orders"), partitions: partitions);
    with!(OffsetCommitRequest, group_id: text("billing"), topics: vec![topic])
}

#[rustfmt::skip]
fn rows(orders: &Topic) -> Vec<Row> {
    let partition = orders.partition(0);
    let produce = partition.produce_request(1, &Batch::of(["x"]));
    let fetch = partition.fetch_request(0);
    let follower = Right { refusal: 29, ..cluster(CLUSTER_ACTION) };
    let metadata = |topic| with!(MetadataRequest, topics: Some(vec![topic]));
    let by_name = |name| metadata(with!(metadata_request::MetadataRequestTopic, name: Some(text(name))));
    let describe_configs = |kind, name| with!(DescribeConfigsRequest, resources: vec![
        with!(describe_configs_request::DescribeConfigsResource, resource_type: kind, resource_name: text(name))]);
    let alter_configs = |kind, name| with!(AlterConfigsRequest, resources: vec![
        with!(alter_configs_request::AlterConfigsResource, resource_type: kind, resource_name: text(name))]);
    let edit_configs = |kind, name| with!(IncrementalAlterConfigsRequest, resources: vec![
        with!(incremental_alter_configs_request::AlterConfigsResource, resource_type: kind, resource_name: text(name))]);
    let create = with!(CreateTopicsRequest, topics: vec![
        with!(create_topics_request::CreatableTopic, name: text("new"), num_partitions: 1, replication_factor: 1)]);
    let idempotent = with!(InitProducerIdRequest, transactional_id: None);
    let in_transaction = Batch::of(["x"]).sequenced(7, 0, 0).with_header(|header| header.attributes = 0x10.into());
    vec![
        row(0, &[], ApiVersionsRequest::default()),
        row(1, &[], SaslHandshakeRequest::default()),
        row(2, &[], SaslAuthenticateRequest::default()),
        row(0, &[], DescribeClusterRequest::default()),
        // It leaves out what the user may not see; see `lists_show_only_what_may_be_described`.
        row(4, &[], ListGroupsRequest::default()),

        row(11, &[topic(WRITE)], produce.clone()),
        row(13, &[topic(WRITE)], produce),
        row(4, &[cluster(IDEMPOTENT_WRITE)], idempotent.clone()),
        row(4, &[Right { refusal: 31, ..topic(WRITE) }], idempotent),
        row(12, &[topic(READ)], fetch.clone()),
        row(13, &[topic(READ)], fetch.clone()),
        row(12, &[follower], fetch.with_replica_id(BrokerId(7))),
        row(7, &[topic(DESCRIBE)], partition.list_offsets_request(-1)),
        row(4, &[topic(DESCRIBE)], with!(OffsetForLeaderEpochRequest, topics: vec![
            with!(offset_for_leader_epoch_request::OffsetForLeaderTopic, topic: text("orders"), partitions: vec![Default::default()])])),
        row(2, &[topic(DELETE)], with!(DeleteRecordsRequest, topics: vec![
            with!(delete_records_request::DeleteRecordsTopic, name: text("orders"), partitions: vec![Default::default()])])),

        row(12, &[topic(DESCRIBE)], by_name("orders")),
        row(12, &[topic(DESCRIBE)], metadata(with!(metadata_request::MetadataRequestTopic, name: None, topic_id: orders.id))),
        row(12, &[new_topic(DESCRIBE), new_topic(CREATE)], by_name("new")),
        row(5, &[new_topic(DELETE)], with!(DeleteTopicsRequest, topic_names: vec![text("new")])),
        row(7, &[new_topic(CREATE)], create.clone()),
        row(7, &[Right { refusal: 29, ..cluster(CREATE) }], create),
        row(0, &[topic(DESCRIBE)], with!(DescribeTopicPartitionsRequest, topics: vec![
            with!(describe_topic_partitions_request::TopicRequest, name: text("orders"))])),
        row(3, &[topic(ALTER)], with!(CreatePartitionsRequest, topics: vec![
            with!(create_partitions_request::CreatePartitionsTopic, name: text("orders"), count: 2, assignments: None)])),
        row(4, &[topic(DESCRIBE_CONFIGS)], describe_configs(2, "orders")),
        row(4, &[cluster(DESCRIBE_CONFIGS)], describe_configs(4, "0")),
        row(2, &[topic(ALTER_CONFIGS)], alter_configs(2, "orders")),
        row(2, &[cluster(ALTER_CONFIGS)], alter_configs(4, "")),
        row(1, &[topic(ALTER_CONFIGS)], edit_configs(2, "orders")),
        row(1, &[cluster(ALTER_CONFIGS)], edit_configs(4, "")),
        row(4, &[group(DESCRIBE_CONFIGS)], describe_configs(32, "billing")),
        row(2, &[group(ALTER_CONFIGS)], alter_configs(32, "billing")),
        row(1, &[group(ALTER_CONFIGS)], edit_configs(32, "billing")),
        row(1, &[cluster(DESCRIBE_CONFIGS)], ListConfigResourcesRequest::default()),
        row(4, &[cluster(DESCRIBE_CONFIGS)], describe_configs(8, "0")),
        row(1, &[cluster(ALTER_CONFIGS)], edit_configs(8, "0")),
        row(2, &[cluster(ALTER)], crate::log_dirs::move_to("/data", "orders", 0)),
        row(4, &[cluster(DESCRIBE)], DescribeLogDirsRequest::default()),
        row(0, &[cluster(DESCRIBE)], ListPartitionReassignmentsRequest::default()),
        row(0, &[cluster(ALTER)], AlterPartitionReassignmentsRequest::default()),
        row(2, &[cluster(ALTER)], ElectLeadersRequest::default()),
        row(2, &[cluster(DESCRIBE)], DescribeQuorumRequest::default()),
        row(0, &[cluster(ALTER)], AddRaftVoterRequest::default()),
        row(0, &[cluster(ALTER)], RemoveRaftVoterRequest::default()),
        row(0, &[cluster(ALTER)], UnregisterBrokerRequest::default()),
        row(2, &[cluster(ALTER)], UpdateFeaturesRequest::default()),

        row(3, &[group(DESCRIBE)], with!(FindCoordinatorRequest, key: text("billing"))),
        row(4, &[group(DESCRIBE)], with!(FindCoordinatorRequest, coordinator_keys: vec![text("billing")])),
        row(5, &[group(READ)], with!(JoinGroupRequest, group_id: text("billing"))),
        row(3, &[group(READ)], with!(SyncGroupRequest, group_id: text("billing"))),
        row(3, &[group(READ)], with!(HeartbeatRequest, group_id: text("billing"))),
        row(3, &[group(READ)], with!(LeaveGroupRequest, group_id: text("billing"))),
        row(8, &[group(READ), topic(READ)], commit()),
        row(7, &[group(DESCRIBE), topic(DESCRIBE)], with!(OffsetFetchRequest, group_id: text("billing"), topics: Some(vec![
            with!(offset_fetch_request::OffsetFetchRequestTopic, name: text("orders"), partition_indexes: vec![0])]))),
        row(5, &[group(DESCRIBE)], with!(DescribeGroupsRequest, groups: vec![text("billing")])),
        row(1, &[group(READ), topic(DESCRIBE)], with!(ConsumerGroupHeartbeatRequest, group_id: text("billing"),
            subscribed_topic_names: Some(vec![text("orders")]))),
        row(1, &[group(DESCRIBE)], with!(ConsumerGroupDescribeRequest, group_ids: vec![text("billing")])),
        row(1, &[group(READ), topic(DESCRIBE)], with!(ShareGroupHeartbeatRequest, group_id: text("billing"),
            subscribed_topic_names: Some(vec![text("orders")]))),
        row(1, &[group(DESCRIBE)], with!(ShareGroupDescribeRequest, group_ids: vec![text("billing")])),
        row(1, &[application(READ), topic(DESCRIBE), new_topic(DESCRIBE)], streams::join("counter", "orders", "new")),
        row(1, &[application(DESCRIBE), topic(DESCRIBE), new_topic(DESCRIBE)], streams::describe("counter")),
        row(0, &[group(DELETE), topic(READ)], with!(OffsetDeleteRequest, group_id: text("billing"), topics: vec![
            with!(offset_delete_request::OffsetDeleteRequestTopic, name: text("orders"), partitions: vec![Default::default()])])),
        row(1, &[group(READ), topic(READ)], with!(ShareFetchRequest, group_id: Some(text("billing")), member_id: Some(text("m")), max_records: 1,
            topics: vec![with!(share_fetch_request::FetchTopic, topic_id: orders.id, partitions: vec![Default::default()])])),
        row(1, &[group(READ)], with!(ShareAcknowledgeRequest, group_id: Some(text("billing")))),
        row(0, &[group(DESCRIBE), topic(DESCRIBE)], with!(DescribeShareGroupOffsetsRequest, groups: vec![
            with!(describe_share_group_offsets_request::DescribeShareGroupOffsetsRequestGroup, group_id: text("billing"), topics: Some(vec![
                with!(describe_share_group_offsets_request::DescribeShareGroupOffsetsRequestTopic, topic_name: text("orders"), partitions: vec![0])]))])),
        row(0, &[Right { name: "jobs", ..group(READ) }, topic(READ)], with!(AlterShareGroupOffsetsRequest, group_id: text("jobs"), topics: vec![
            with!(alter_share_group_offsets_request::AlterShareGroupOffsetsRequestTopic, topic_name: text("orders"), partitions: vec![Default::default()])])),
        row(0, &[Right { name: "jobs", ..group(DELETE) }, topic(READ)], with!(DeleteShareGroupOffsetsRequest, group_id: text("jobs"), topics: vec![
            with!(delete_share_group_offsets_request::DeleteShareGroupOffsetsRequestTopic, topic_name: text("orders"))])),
        row(6, &[cluster(CLUSTER_ACTION)], with!(FindCoordinatorRequest, key_type: 2, coordinator_keys: vec![text("jobs")])),
        row(0, &[cluster(CLUSTER_ACTION)], with!(InitializeShareGroupStateRequest, topics: vec![
            with!(initialize_share_group_state_request::InitializeStateData, partitions: vec![Default::default()])])),
        row(0, &[cluster(CLUSTER_ACTION)], with!(ReadShareGroupStateRequest, topics: vec![
            with!(read_share_group_state_request::ReadStateData, partitions: vec![Default::default()])])),
        row(0, &[cluster(CLUSTER_ACTION)], with!(WriteShareGroupStateRequest, topics: vec![
            with!(write_share_group_state_request::WriteStateData, partitions: vec![Default::default()])])),
        row(0, &[cluster(CLUSTER_ACTION)], with!(DeleteShareGroupStateRequest, topics: vec![
            with!(delete_share_group_state_request::DeleteStateData, partitions: vec![Default::default()])])),
        row(0, &[cluster(CLUSTER_ACTION)], with!(ReadShareGroupStateSummaryRequest, topics: vec![
            with!(read_share_group_state_summary_request::ReadStateSummaryData, partitions: vec![Default::default()])])),
        row(2, &[group(DELETE)], with!(DeleteGroupsRequest, groups_names: vec![text("billing")])),

        row(3, &[transaction(DESCRIBE)], with!(FindCoordinatorRequest, key: text("payments"), key_type: 1)),
        row(4, &[transaction(WRITE)], with!(InitProducerIdRequest, transactional_id: Some(text("payments")))),
        row(3, &[transaction(WRITE), topic(WRITE)], with!(AddPartitionsToTxnRequest, v3_and_below_transactional_id: text("payments"),
            v3_and_below_topics: vec![with!(add_partitions_to_txn_request::AddPartitionsToTxnTopic, name: text("orders"), partitions: vec![0])])),
        row(4, &[cluster(CLUSTER_ACTION)], AddPartitionsToTxnRequest::default()),
        row(11, &[transaction(WRITE), topic(WRITE)], partition.produce_request(-1, &in_transaction).with_transactional_id(Some(text("payments")))),
        row(3, &[transaction(WRITE), group(READ)], with!(AddOffsetsToTxnRequest, transactional_id: text("payments"), group_id: text("billing"))),
        row(3, &[transaction(WRITE), group(READ), topic(READ)], with!(TxnOffsetCommitRequest, transactional_id: text("payments"), group_id: text("billing"),
            topics: vec![with!(txn_offset_commit_request::TxnOffsetCommitRequestTopic, name: text("orders"), partitions: vec![Default::default()])])),
        row(3, &[transaction(WRITE)], with!(EndTxnRequest, transactional_id: text("payments"))),
        row(1, &[cluster(ALTER)], with!(WriteTxnMarkersRequest, markers: vec![with!(write_txn_markers_request::WritableTxnMarker,
            topics: vec![with!(write_txn_markers_request::WritableTxnMarkerTopic, name: text("orders"), partition_indexes: vec![0])])])),
        row(0, &[topic(READ)], with!(DescribeProducersRequest, topics: vec![
            with!(describe_producers_request::TopicRequest, name: text("orders"), partition_indexes: vec![0])])),
        row(0, &[transaction(DESCRIBE)], with!(DescribeTransactionsRequest, transactional_ids: vec![text("payments")])),
        row(0, &[], ListTransactionsRequest::default()),

        row(3, &[cluster(DESCRIBE)], DescribeAclsRequest::default()),
        row(3, &[cluster(ALTER)], with!(CreateAclsRequest, creations: vec![Default::default()])),
        row(3, &[cluster(ALTER)], with!(DeleteAclsRequest, filters: vec![Default::default()])),
        row(1, &[cluster(DESCRIBE_CONFIGS)], DescribeClientQuotasRequest::default()),
        row(1, &[cluster(ALTER_CONFIGS)], with!(AlterClientQuotasRequest, entries: vec![Default::default()])),
        row(0, &[cluster(DESCRIBE)], DescribeUserScramCredentialsRequest::default()),
        row(0, &[cluster(ALTER)], with!(AlterUserScramCredentialsRequest, deletions: vec![Default::default()])),

        row(6, &[topic(DELETE)], with!(DeleteTopicsRequest, topics: vec![
            with!(delete_topics_request::DeleteTopicState, name: None, topic_id: orders.id)])),
    ]
}

/// Afterwards `app` has these rights and no others.
fn grant_only<'a>(admin: &mut Client, rights: impl IntoIterator<Item = &'a Right>) {
    let all = with!(delete_acls_request::DeleteAclsFilter, resource_type_filter: 1, resource_name_filter: None,
        pattern_type_filter: 1, principal_filter: None, host_filter: None, operation: 1, permission_type: 1);
    assert_eq!(
        admin
            .call(3, &with!(DeleteAclsRequest, filters: vec![all]))
            .filter_results[0]
            .error_code,
        0
    );
    let allow = |right: &Right| {
        with!(create_acls_request::AclCreation, resource_type: right.resource_type, resource_name: text(right.name),
            principal: text("User:app"), host: text("*"), operation: right.operation, permission_type: 3)
    };
    let created = admin.call(
        3,
        &with!(CreateAclsRequest, creations: rights.into_iter().map(allow).collect()),
    );
    assert!(created.results.iter().all(|result| result.error_code == 0));
}

fn create_topic_and_group(admin: &mut Client) -> Topic {
    let orders = admin.create_topic("orders", 1, &[]);
    admin.call(3, &with!(FindCoordinatorRequest, key: text("billing")));
    wait_until("the group has an offset", || {
        admin.call(8, &commit()).topics[0].partitions[0].error_code == 0
    });
    wait_until("the application's coordinator has loaded", || {
        admin.call(1, &streams::describe("counter")).error_code == 69
    });
    orders
}

#[test]
fn every_request_needs_a_login_and_exactly_its_rights() {
    let broker = guarded_broker();
    let (mut admin, mut app) = (log_in(&broker, "admin"), log_in(&broker, "app"));
    let rows = rows(&create_topic_and_group(&mut admin));
    let served = admin.call(0, &ApiVersionsRequest::default()).api_keys;
    assert_eq!(
        BTreeSet::from_iter(rows.iter().map(|row| row.key)),
        BTreeSet::from_iter(served.iter().map(|api| api.api_key)),
        "each served request has a row"
    );
    for Row { key, needs, send } in rows {
        let key = ApiKey::try_from(key).map_err(|()| key);
        let is_for_strangers = matches!(key, Ok(ApiKey::ApiVersions | ApiKey::SaslHandshake));
        assert_eq!(
            send(&mut broker.client()).is_some(),
            is_for_strangers,
            "{key:?} without a login"
        );
        for missing in &needs {
            grant_only(&mut admin, needs.iter().filter(|right| *right != missing));
            let codes = send(&mut app).unwrap();
            assert!(
                codes.contains(&missing.refusal),
                "{key:?} without {missing:?}: {codes:?}"
            );
        }
        grant_only(&mut admin, &needs);
        let codes = send(&mut app).unwrap();
        assert!(
            !codes.iter().any(|code| matches!(code, 29..=31 | 53)),
            "{key:?} with {needs:?}: {codes:?}"
        );
    }
}

#[test]
fn lists_show_only_what_may_be_described() {
    let broker = guarded_broker();
    let (mut admin, mut app) = (log_in(&broker, "admin"), log_in(&broker, "app"));
    create_topic_and_group(&mut admin);
    for (rights, topics, groups, offsets) in [
        (vec![], 0, 0, 0),
        (vec![cluster(DESCRIBE)], 0, 1, 0),
        (vec![group(READ)], 0, 1, 0),
        (vec![group(READ), topic(WRITE)], 1, 1, 1),
    ] {
        grant_only(&mut admin, &rights);
        let seen = [
            app.call(12, &with!(MetadataRequest, topics: None))
                .topics
                .len(),
            app.call(0, &DescribeTopicPartitionsRequest::default())
                .topics
                .len(),
            app.call(4, &ListGroupsRequest::default()).groups.len(),
            app.call(
                7,
                &with!(OffsetFetchRequest, group_id: text("billing"), topics: None),
            )
            .topics
            .len(),
        ];
        assert_eq!(seen, [topics, topics, groups, offsets], "{rights:?}");
    }
    let hidden = app.describe_topic("__consumer_offsets");
    assert_eq!((hidden.error_code, hidden.topic_id.is_nil()), (29, true));
    assert_eq!(app.describe_topic("absent").error_code, 29);
}

#[test]
fn only_transactional_ids_that_may_be_described_are_listed() {
    let broker = guarded_broker();
    let (mut admin, mut app) = (log_in(&broker, "admin"), log_in(&broker, "app"));
    admin.call(
        3,
        &with!(FindCoordinatorRequest, key: text("payments"), key_type: 1),
    );
    let init = with!(InitProducerIdRequest, transactional_id: Some(text("payments")), transaction_timeout_ms: 1000);
    wait_until("the id exists", || admin.call(4, &init).error_code == 0);
    for (rights, count) in [(vec![cluster(DESCRIBE)], 0), (vec![transaction(WRITE)], 1)] {
        grant_only(&mut admin, &rights);
        let listed = crate::support::wait_for("all ids are loaded", || {
            Some(app.call(0, &ListTransactionsRequest::default())).filter(|it| it.error_code == 0)
        });
        assert_eq!(listed.transaction_states.len(), count);
    }
}

#[test]
fn a_change_of_rights_reaches_the_idle_partitions_of_a_fetch_session() {
    let broker = guarded_broker();
    let (mut admin, mut app) = (log_in(&broker, "admin"), log_in(&broker, "app"));
    let orders = admin.create_topic("orders", 1, &[]);
    grant_only(&mut admin, &[topic(READ)]);
    let opening = orders.fetch_request(&[(0, 0)]).with_session_epoch(0);
    let id = app.call(12, &opening).session_id;
    let next = |epoch| with!(FetchRequest, session_id: id, session_epoch: epoch);
    let codes = |answer: FetchResponse| {
        let partitions = answer.responses.into_iter().flat_map(|it| it.partitions);
        Vec::from_iter(partitions.map(|it| it.error_code))
    };
    assert!(codes(app.call(12, &next(1))).is_empty());
    grant_only(&mut admin, &[topic(DESCRIBE)]);
    assert_eq!(codes(app.call(12, &next(2))), [29]);
    grant_only(&mut admin, &[topic(READ)]);
    assert_eq!(codes(app.call(12, &next(3))), [0]);

    let waiting = app.send(12, &next(4).with_min_bytes(1).with_max_wait_ms(i32::MAX));
    grant_only(&mut admin, &[topic(DESCRIBE)]);
    admin.produce(&orders.partition(0), &Batch::of(["secret"]));
    assert_eq!(codes(app.receive(waiting)), [29]);
}

#[test]
fn a_streams_groups_topics_are_created_with_its_members_rights() {
    let broker = guarded_broker();
    let (mut admin, mut app) = (log_in(&broker, "admin"), log_in(&broker, "app"));
    create_topic_and_group(&mut admin);
    let rights = [
        application(READ),
        topic(DESCRIBE),
        new_topic(DESCRIBE),
        new_topic(CREATE),
    ];
    for (count, is_created) in [(3, false), (4, true)] {
        grant_only(&mut admin, &rights[..count]);
        let answer = format!(
            "{:?}",
            app.call(1, &streams::join("counter", "orders", "new"))
        );
        assert_eq!(
            answer.contains("Unauthorized to CREATE topic new"),
            !is_created,
            "{answer}"
        );
        let topics = admin.call(12, &with!(MetadataRequest, topics: None)).topics;
        assert_eq!(
            topics.iter().any(|it| it.name == Some(text("new"))),
            is_created
        );
    }
}
