//! Creating, growing, describing and deleting topics.

use kafka_protocol::ResponseError::{self, *};
use kafka_protocol::messages::create_partitions_request::{
    CreatePartitionsAssignment, CreatePartitionsTopic,
};
use kafka_protocol::messages::create_topics_request::{
    CreatableReplicaAssignment, CreatableTopic, CreatableTopicConfig,
};
use kafka_protocol::messages::delete_topics_request::DeleteTopicState;
use kafka_protocol::messages::describe_topic_partitions_request::{Cursor, TopicRequest};
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::*;
use uuid::Uuid;

use crate::support::client::text;
use crate::support::requests::outcome;
use crate::support::{Batch, Broker, Client, Topic};

type Outcome = Result<(), ResponseError>;

fn creatable(name: &str) -> CreatableTopic {
    CreatableTopic::default()
        .with_name(text(name))
        .with_num_partitions(-1)
        .with_replication_factor(-1)
}

fn create(client: &mut Client, topics: Vec<CreatableTopic>, validate_only: bool) -> Vec<Outcome> {
    let request = CreateTopicsRequest::default()
        .with_topics(topics)
        .with_validate_only(validate_only);
    client
        .call(7, &request)
        .topics
        .iter()
        .map(|topic| outcome(topic.error_code))
        .collect()
}

fn grow(client: &mut Client, name: &str, count: i32, replicas: Option<&[i32]>) -> Outcome {
    let assignment =
        |&id: &i32| CreatePartitionsAssignment::default().with_broker_ids(vec![BrokerId(id)]);
    let topic = CreatePartitionsTopic::default()
        .with_name(text(name))
        .with_count(count)
        .with_assignments(replicas.map(|ids| ids.iter().map(assignment).collect()));
    let request = CreatePartitionsRequest::default()
        .with_topics(vec![topic])
        .with_timeout_ms(30_000);
    outcome(client.call(3, &request).results[0].error_code)
}

fn delete(client: &mut Client, name: Option<&str>, id: Uuid) -> Outcome {
    let topic = DeleteTopicState::default()
        .with_name(name.map(text))
        .with_topic_id(id);
    let request = DeleteTopicsRequest::default()
        .with_topics(vec![topic])
        .with_timeout_ms(30_000);
    outcome(client.call(6, &request).responses[0].error_code)
}

fn ask_for(names: &[&str]) -> MetadataRequest {
    let topic = |name: &&str| MetadataRequestTopic::default().with_name(Some(text(name)));
    MetadataRequest::default().with_topics(Some(names.iter().map(topic).collect()))
}

fn node_id(client: &mut Client) -> i32 {
    client.call(12, &ask_for(&[])).brokers[0].node_id.0
}

#[test]
fn each_bad_topic_gets_kafkas_error_and_is_not_created() {
    let broker = Broker::start();
    let mut client = broker.client();
    let node = node_id(&mut client);
    let name = Topic::unknown().name;
    let existing = client.create_topic(&format!("{name}.a"), 1, &[]);
    let good = || creatable(&name);
    let assigned = |lists: &[(i32, &[i32])]| {
        let assignment = |&(index, ids): &(i32, &[i32])| {
            let ids = ids.iter().copied().map(BrokerId).collect();
            CreatableReplicaAssignment::default()
                .with_partition_index(index)
                .with_broker_ids(ids)
        };
        good().with_assignments(lists.iter().map(assignment).collect())
    };
    let with = |key: &str, value: Option<&str>| {
        good().with_configs(vec![
            CreatableTopicConfig::default()
                .with_name(text(key))
                .with_value(value.map(text)),
        ])
    };
    for (topic, expected) in [
        (creatable(""), InvalidTopicException),
        (creatable(".."), InvalidTopicException),
        (creatable("../a"), InvalidTopicException),
        (creatable("é"), InvalidTopicException),
        (creatable(&"a".repeat(250)), InvalidTopicException),
        (creatable(&format!("{name}_a")), InvalidTopicException),
        (creatable(&existing.name), TopicAlreadyExists),
        (creatable("__cluster_metadata"), InvalidRequest),
        (good().with_num_partitions(0), InvalidPartitions),
        (good().with_num_partitions(-2), InvalidPartitions),
        (good().with_num_partitions(1_000_000), PolicyViolation),
        (good().with_replication_factor(0), InvalidReplicationFactor),
        (good().with_replication_factor(2), InvalidReplicationFactor),
        (assigned(&[(1, &[node])]), InvalidReplicaAssignment),
        (
            assigned(&[(0, &[node]), (0, &[node])]),
            InvalidReplicaAssignment,
        ),
        (assigned(&[(0, &[])]), InvalidReplicaAssignment),
        (assigned(&[(0, &[node, node])]), InvalidReplicaAssignment),
        (assigned(&[(0, &[node + 1])]), InvalidReplicaAssignment),
        (
            assigned(&[(0, &[node])]).with_num_partitions(1),
            InvalidRequest,
        ),
        (with("retension.ms", Some("1")), InvalidConfig),
        (with("retention.ms", None), InvalidConfig),
        (with("retention.ms", Some("soon")), InvalidConfig),
        (with("segment.bytes", Some("100000")), InvalidConfig),
        (with("remote.storage.enable", Some("true")), InvalidConfig),
    ] {
        assert_eq!(
            create(&mut client, vec![topic.clone()], false),
            [Err(expected)],
            "{topic:?}"
        );
    }
    assert_eq!(
        create(&mut client, vec![good(), good()], false),
        [Err(InvalidRequest)]
    );
    assert_eq!(
        create(
            &mut client,
            vec![assigned(&[(1, &[node]), (0, &[node])])],
            true
        ),
        [Ok(())]
    );
    assert_eq!(
        outcome(client.describe_topic(&name).error_code),
        Err(UnknownTopicOrPartition)
    );
    client.delete_topic(&existing);
}

#[test]
fn bad_growth_and_deletion_get_kafkas_errors() {
    let broker = Broker::start();
    let mut client = broker.client();
    let node = node_id(&mut client);
    let (topic, unknown) = (client.new_topic(2, &[]), Topic::unknown());
    for count in [i32::MIN, 1, 2] {
        assert_eq!(
            grow(&mut client, &topic.name, count, None),
            Err(InvalidPartitions)
        );
    }
    assert_eq!(
        grow(&mut client, &unknown.name, 3, None),
        Err(UnknownTopicOrPartition)
    );
    assert_eq!(
        grow(&mut client, &topic.name, 4, Some(&[node])),
        Err(InvalidReplicaAssignment)
    );
    assert_eq!(
        grow(&mut client, &topic.name, 3, Some(&[node + 1])),
        Err(InvalidReplicaAssignment)
    );
    assert_eq!(grow(&mut client, &topic.name, 3, Some(&[node])), Ok(()));

    assert_eq!(
        delete(&mut client, Some(&unknown.name), Uuid::nil()),
        Err(UnknownTopicOrPartition)
    );
    assert_eq!(delete(&mut client, None, unknown.id), Err(UnknownTopicId));
    assert_eq!(delete(&mut client, None, Uuid::nil()), Err(InvalidRequest));
    assert_eq!(
        delete(&mut client, Some(&topic.name), topic.id),
        Err(InvalidRequest)
    );
    assert_eq!(delete(&mut client, None, topic.id), Ok(()));
}

#[test]
fn every_answered_change_survives_a_kill() {
    let mut broker = Broker::start_with(&[]);
    let mut client = broker.client();
    let cluster_id = client.call(12, &ask_for(&[])).cluster_id;
    let longest = "a".repeat(249);
    let grown = client.create_topic("grown", 1, &[]);
    assert_eq!(grow(&mut client, "grown", 3, None), Ok(()));
    client.produce(&grown.partition(2), &Batch::of(["kept"]));
    let deleted = client.create_topic(&longest, 1, &[]);
    client.produce(&deleted.partition(0), &Batch::of(["gone"]));
    client.delete_topic(&deleted);
    let reborn = client.create_topic(&longest, 2, &[]);
    let producer_id = client.new_producer_id();

    broker.kill_and_restart();
    let mut client = broker.client();
    assert_eq!(client.call(12, &ask_for(&[])).cluster_id, cluster_id);
    assert_eq!(client.read_values(&grown.partition(2)), ["kept"]);
    assert_eq!(client.describe_topic(&longest).topic_id, reborn.id);
    assert_eq!(client.offsets(&reborn.partition(0)), 0..0);
    assert!(client.new_producer_id() > producer_id);
}

#[test]
fn asking_for_a_topic_creates_it_only_where_both_sides_allow() {
    let mut broker = Broker::start_with(&[
        ("num.partitions", "3"),
        ("offsets.topic.num.partitions", "4"),
    ]);
    let ask = |client: &mut Client, request: MetadataRequest| -> Vec<_> {
        let topics = client.call(12, &request).topics.into_iter();
        topics
            .map(|topic| {
                outcome(topic.error_code).map(|()| (topic.partitions.len(), topic.is_internal))
            })
            .collect()
    };
    let mut client = broker.client();
    assert_eq!(
        ask(
            &mut client,
            ask_for(&["a"]).with_allow_auto_topic_creation(false)
        ),
        [Err(UnknownTopicOrPartition)]
    );
    assert_eq!(
        ask(
            &mut client,
            ask_for(&["a", "a b", "__consumer_offsets", "__share_group_state"])
        ),
        [
            Ok((3, false)),
            Err(InvalidTopicException),
            Ok((4, true)),
            Ok((50, true))
        ]
    );
    assert_eq!(
        grow(&mut client, "__consumer_offsets", 5, None),
        Err(InvalidRequest)
    );
    assert_eq!(
        delete(&mut client, Some("__consumer_offsets"), Uuid::nil()),
        Err(InvalidRequest)
    );

    broker.set("auto.create.topics.enable", "false");
    broker.set("delete.topic.enable", "false");
    broker.kill_and_restart();
    let mut client = broker.client();
    assert_eq!(
        delete(&mut client, Some("a"), Uuid::nil()),
        Err(TopicDeletionDisabled)
    );
    assert_eq!(
        ask(&mut client, ask_for(&["a", "b"])),
        [Ok((3, false)), Err(UnknownTopicOrPartition)]
    );
}

#[test]
fn clients_that_race_to_create_a_topic_all_get_the_same_one() {
    let broker = Broker::start_with(&[]);
    let mut clients: Vec<_> = (0..100).map(|_| broker.client()).collect();
    let pending: Vec<_> = clients
        .iter_mut()
        .map(|client| client.send(12, &ask_for(&["raced"])))
        .collect();
    let answers = clients
        .iter_mut()
        .zip(pending)
        .map(|(client, pending)| client.receive(pending));
    let ids: Vec<_> = answers.map(|answer| answer.topics[0].topic_id).collect();
    assert!(
        ids.iter().all(|id| *id == ids[0] && !id.is_nil()),
        "{ids:?}"
    );
}

#[test]
fn metadata_finds_a_topic_by_its_id() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.new_topic(1, &[]);
    let mut by_id = |id| {
        let wanted = MetadataRequestTopic::default()
            .with_name(None)
            .with_topic_id(id);
        let request = MetadataRequest::default().with_topics(Some(vec![wanted]));
        client
            .call(12, &request.with_include_topic_authorized_operations(true))
            .topics
            .remove(0)
    };
    let (found, missing) = (by_id(topic.id), by_id(Uuid::new_v4()));
    assert_eq!(
        (found.name, found.topic_authorized_operations),
        (Some(text(&topic.name)), 3576)
    );
    assert_eq!(
        (missing.name, outcome(missing.error_code)),
        (None, Err(UnknownTopicId))
    );
    client.delete_topic(&topic);
}

#[test]
fn repeating_a_name_does_not_multiply_an_answer() {
    let broker = Broker::start_with(&[]);
    let mut client = broker.client();
    client.create_topic("a", 4, &[]);
    const REPEATS: usize = 100_000;
    assert_eq!(
        client.call(12, &ask_for(&vec!["a"; REPEATS])).topics.len(),
        1
    );
    let topics = vec![TopicRequest::default().with_name(text("a")); REPEATS];
    assert_eq!(
        client
            .call(
                0,
                &DescribeTopicPartitionsRequest::default().with_topics(topics)
            )
            .topics
            .len(),
        1
    );
    let resource = describe_configs_request::DescribeConfigsResource::default()
        .with_resource_type(2)
        .with_resource_name(text("a"));
    let request = DescribeConfigsRequest::default().with_resources(vec![resource; REPEATS]);
    assert_eq!(client.call(4, &request).results.len(), 1);

    let too_many = (0..10_001)
        .map(|number| creatable(&number.to_string()))
        .collect();
    assert_eq!(
        create(&mut client, too_many, false),
        [Err(PolicyViolation); 10_001]
    );
}

#[test]
fn pages_of_any_size_list_each_partition_once_and_in_order() {
    let broker = Broker::start();
    let mut client = broker.client();
    let prefix = Topic::unknown().name;
    let topics = [("c", 1), ("a", 3), ("b", 2)]
        .map(|(name, count)| client.create_topic(&format!("{prefix}{name}"), count, &[]));
    let wanted = topics
        .iter()
        .map(|topic| TopicRequest::default().with_name(text(&topic.name)));
    let first_request = DescribeTopicPartitionsRequest::default().with_topics(wanted.collect());
    for limit in 1..=7 {
        let mut request = first_request.clone().with_response_partition_limit(limit);
        let mut listed = Vec::new();
        loop {
            let page = client.call(0, &request);
            let before = listed.len();
            for topic in page.topics {
                let name = topic.name.unwrap()[prefix.len()..].to_owned();
                listed.extend(
                    topic
                        .partitions
                        .iter()
                        .map(|partition| format!("{name}{}", partition.partition_index)),
                );
            }
            assert!((1..=limit as usize).contains(&(listed.len() - before)));
            let Some(next) = page.next_cursor else { break };
            request.cursor = Some(
                Cursor::default()
                    .with_topic_name(next.topic_name)
                    .with_partition_index(next.partition_index),
            );
        }
        assert_eq!(
            listed,
            ["a0", "a1", "a2", "b0", "b1", "c0"],
            "limit {limit}"
        );
    }
    let negative = Cursor::default()
        .with_topic_name(text(&topics[0].name))
        .with_partition_index(-1);
    let refused = client.call(0, &first_request.with_cursor(Some(negative)));
    assert_eq!(outcome(refused.topics[0].error_code), Err(InvalidRequest));
    topics.iter().for_each(|topic| client.delete_topic(topic));
}

#[test]
fn the_cluster_is_described_as_metadata_does() {
    let broker = Broker::start();
    let mut client = broker.client();
    let metadata = client.call(12, &ask_for(&[]));
    let request =
        DescribeClusterRequest::default().with_include_cluster_authorized_operations(true);
    let cluster = client.call(2, &request);
    assert_eq!(
        (Some(cluster.cluster_id), cluster.controller_id),
        (metadata.cluster_id, metadata.controller_id)
    );
    assert_eq!(
        (&cluster.brokers[0].host, cluster.brokers[0].port),
        (&metadata.brokers[0].host, metadata.brokers[0].port)
    );
    assert_eq!(cluster.cluster_authorized_operations, 8096);
    assert_eq!(
        outcome(client.call(2, &request.with_endpoint_type(2)).error_code),
        Err(MismatchedEndpointType)
    );
}

#[test]
fn a_refused_election_says_why() {
    use kafka_protocol::messages::{ElectLeadersRequest, elect_leaders_request::TopicPartitions};
    let broker = Broker::start();
    let named = TopicPartitions::default().with_partitions(vec![0]);
    let request = ElectLeadersRequest::default()
        .with_election_type(9)
        .with_topic_partitions(Some(vec![named]));
    let results = broker.client().call(2, &request).replica_election_results;
    let message = results[0].partition_result[0].error_message.as_ref();
    assert!(message.unwrap().contains("election type"));
}
