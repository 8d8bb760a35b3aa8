//! Settings: from files, variables and flags at start-up, and from clients while running.

use std::fs;
use std::process::Command;

use kafka_protocol::ResponseError::{self, *};
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::describe_configs_response::DescribeConfigsResourceResult;
use kafka_protocol::messages::{
    AlterConfigsRequest, DescribeConfigsRequest, IncrementalAlterConfigsRequest, MetadataRequest,
    alter_configs_request as legacy, incremental_alter_configs_request as incremental,
};

use crate::support::client::text;
use crate::support::cluster::quorum_address;
use crate::support::requests::outcome;
use crate::support::{Batch, Broker, Client, Topic, scratch_directory};

pub const TOPIC: i8 = 2;
pub const BROKER: i8 = 4;

pub const SET: i8 = 0;
pub const DELETE: i8 = 1;
pub const APPEND: i8 = 2;
const SUBTRACT: i8 = 3;

const FROM_TOPIC: i8 = 1;
pub const FROM_NODE: i8 = 2;
pub const FROM_CLUSTER: i8 = 3;
pub const FROM_START_UP: i8 = 4;
const FROM_DEFAULT: i8 = 5;

pub type Resource<'a> = (i8, &'a str);

pub fn describe(
    client: &mut Client,
    (kind, name): Resource,
    key: &str,
) -> DescribeConfigsResourceResult {
    let resource = DescribeConfigsResource::default()
        .with_resource_type(kind)
        .with_resource_name(text(name))
        .with_configuration_keys(Some(vec![text(key)]));
    let request = DescribeConfigsRequest::default()
        .with_resources(vec![resource])
        .with_include_synonyms(true)
        .with_include_documentation(true);
    let mut result = client.call(4, &request).results.remove(0);
    assert_eq!(
        (outcome(result.error_code), result.configs.len()),
        (Ok(()), 1),
        "{key}"
    );
    result.configs.remove(0)
}

#[track_caller]
pub fn assert_setting(client: &mut Client, resource: Resource, key: &str, expected: (&str, i8)) {
    let found = describe(client, resource, key);
    assert_eq!(
        (found.value.unwrap().as_str(), found.config_source),
        expected,
        "{key}"
    );
}

pub fn edit_request(
    (kind, name): Resource,
    edits: &[(&str, i8, Option<&str>)],
) -> IncrementalAlterConfigsRequest {
    let edits = edits.iter().map(|&(key, operation, value)| {
        incremental::AlterableConfig::default()
            .with_name(text(key))
            .with_config_operation(operation)
            .with_value(value.map(text))
    });
    let resource = incremental::AlterConfigsResource::default()
        .with_resource_type(kind)
        .with_resource_name(text(name))
        .with_configs(edits.collect());
    IncrementalAlterConfigsRequest::default().with_resources(vec![resource])
}

pub fn send(
    client: &mut Client,
    request: IncrementalAlterConfigsRequest,
) -> Result<(), ResponseError> {
    outcome(client.call(1, &request).responses[0].error_code)
}

#[track_caller]
pub fn edit(client: &mut Client, resource: Resource, key: &str, operation: i8, value: &str) {
    assert_eq!(
        send(
            client,
            edit_request(resource, &[(key, operation, Some(value))])
        ),
        Ok(())
    );
}

#[test]
fn each_bad_edit_gets_kafkas_error() {
    let broker = Broker::start();
    let mut client = broker.client();
    let (created, unknown) = (
        client.new_topic(1, &[("max.compaction.lag.ms", "5")]),
        Topic::unknown(),
    );
    let topic = (TOPIC, &*created.name);
    let good = ("retention.ms", SET, Some("1"));
    for (resource, edits, expected) in [
        (topic, &[good][..], Ok(())),
        (topic, &[("never.heard.of", DELETE, None)], Ok(())),
        (topic, &[good, good], Err(InvalidRequest)),
        (topic, &[("retention.ms", SET, None)], Err(InvalidRequest)),
        (
            topic,
            &[good, ("retension.ms", SET, Some("1"))],
            Err(InvalidConfig),
        ),
        (
            topic,
            &[("retention.ms", SET, Some("-2"))],
            Err(InvalidConfig),
        ),
        (
            topic,
            &[("retention.ms", APPEND, Some("1"))],
            Err(InvalidConfig),
        ),
        (
            topic,
            &[("cleanup.policy", APPEND, Some("shred"))],
            Err(InvalidConfig),
        ),
        (
            topic,
            &[("min.compaction.lag.ms", SET, Some("6"))],
            Err(InvalidConfig),
        ),
        (
            (TOPIC, &unknown.name),
            &[good],
            Err(UnknownTopicOrPartition),
        ),
        (
            (BROKER, ""),
            &[("log.retention.ms", SET, Some("1"))],
            Ok(()),
        ),
        (
            (BROKER, ""),
            &[("log.segment.bytes", SET, Some("1"))],
            Err(InvalidRequest),
        ),
        (
            (BROKER, ""),
            &[("log.retention.hours", SET, Some("1"))],
            Err(InvalidRequest),
        ),
        (
            (BROKER, "77"),
            &[("log.retention.ms", SET, Some("1"))],
            Err(InvalidRequest),
        ),
        ((99, "a"), &[good], Err(InvalidRequest)),
        ((TOPIC, "a/b"), &[good], Err(InvalidTopicException)),
        (
            topic,
            &[("compression.gzip.level", SET, Some("0"))],
            Err(InvalidConfig),
        ),
        (
            topic,
            &[(
                "follower.replication.throttled.replicas",
                SET,
                Some("0:1, 1:1"),
            )],
            Ok(()),
        ),
        (
            topic,
            &[("follower.replication.throttled.replicas", SET, Some("0-1"))],
            Err(InvalidConfig),
        ),
    ] {
        let request = edit_request(resource, edits).with_validate_only(true);
        assert_eq!(
            send(&mut client, request),
            expected,
            "{resource:?} {edits:?}"
        );
    }
    assert_setting(
        &mut client,
        topic,
        "retention.ms",
        ("604800000", FROM_DEFAULT),
    );
    client.delete_topic(&created);
}

#[test]
fn edits_keep_other_settings_and_the_older_request_resets_them() {
    let broker = Broker::start_with(&[]);
    let mut client = broker.client();
    client.create_topic("a", 1, &[("segment.ms", " 1000 ")]);
    let topic = (TOPIC, "a");
    edit(
        &mut client,
        topic,
        "cleanup.policy",
        APPEND,
        "compact,delete",
    );
    assert_setting(
        &mut client,
        topic,
        "cleanup.policy",
        ("delete,compact", FROM_TOPIC),
    );
    edit(&mut client, topic, "cleanup.policy", SUBTRACT, "delete");
    assert_setting(
        &mut client,
        topic,
        "cleanup.policy",
        ("compact", FROM_TOPIC),
    );
    edit(&mut client, topic, "cleanup.policy", DELETE, "");
    assert_setting(
        &mut client,
        topic,
        "cleanup.policy",
        ("delete", FROM_DEFAULT),
    );
    assert_setting(&mut client, topic, "segment.ms", ("1000", FROM_TOPIC));

    let only = legacy::AlterableConfig::default()
        .with_name(text("remote.log.copy.disable"))
        .with_value(Some(text("true")));
    let resource = legacy::AlterConfigsResource::default()
        .with_resource_type(TOPIC)
        .with_resource_name(text("a"))
        .with_configs(vec![only]);
    let answer = client.call(
        2,
        &AlterConfigsRequest::default().with_resources(vec![resource]),
    );
    assert_eq!(outcome(answer.responses[0].error_code), Ok(()));
    assert_setting(
        &mut client,
        topic,
        "segment.ms",
        ("604800000", FROM_DEFAULT),
    );
    assert_setting(
        &mut client,
        topic,
        "remote.log.copy.disable",
        ("true", FROM_TOPIC),
    );
    assert!(
        describe(&mut client, topic, "remote.log.copy.disable")
            .documentation
            .unwrap()
            .contains("no effect")
    );
    broker.wait_for_log("no effect in Skidway: remote.log.copy.disable");
}

#[test]
fn a_broker_default_takes_effect_at_once_and_outlives_a_kill() {
    let mut broker = Broker::start_with(&[("message.max.bytes", "5000")]);
    let mut client = broker.client();
    let partition = client.create_topic("a", 1, &[]).partition(0);
    let batch = Batch::of(["x".repeat(1000).as_str()]);
    assert_eq!(client.try_produce(&partition, &batch), Ok(0));
    edit(&mut client, (BROKER, "0"), "message.max.bytes", SET, "500");
    edit(&mut client, (BROKER, ""), "message.max.bytes", SET, "2000");
    assert_eq!(client.try_produce(&partition, &batch), Err(MessageTooLarge));

    broker.kill_and_restart();
    let mut client = broker.client();
    assert_eq!(client.try_produce(&partition, &batch), Err(MessageTooLarge));
    let synonyms = describe(&mut client, (TOPIC, "a"), "max.message.bytes").synonyms;
    let synonyms: Vec<_> = synonyms
        .iter()
        .map(|synonym| (synonym.value.as_deref().unwrap(), synonym.source))
        .collect();
    assert_eq!(
        synonyms,
        [
            ("500", FROM_NODE),
            ("2000", FROM_CLUSTER),
            ("5000", FROM_START_UP),
            ("1048588", FROM_DEFAULT)
        ]
    );
    assert_setting(
        &mut client,
        (BROKER, ""),
        "message.max.bytes",
        ("2000", FROM_CLUSTER),
    );
    edit(&mut client, (BROKER, "0"), "message.max.bytes", DELETE, "");
    assert_eq!(client.try_produce(&partition, &batch), Ok(1));
}

/// The keys and values that Kafka 4 ships in `config/server.properties`.
const STOCK: &str = "\
process.roles=broker,controller
node.id=1
controller.quorum.bootstrap.servers=localhost:9093
listeners=PLAINTEXT://:9092,CONTROLLER://:9093
inter.broker.listener.name=PLAINTEXT
advertised.listeners=PLAINTEXT://localhost:9092,CONTROLLER://localhost:9093
controller.listener.names=CONTROLLER
listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_PLAINTEXT:SASL_PLAINTEXT,SASL_SSL:SASL_SSL
num.network.threads=3
num.io.threads=8
socket.send.buffer.bytes=102400
socket.receive.buffer.bytes=102400
socket.request.max.bytes=104857600
log.dirs=/tmp/kraft-combined-logs
num.partitions=1
num.recovery.threads.per.data.dir=1
offsets.topic.replication.factor=1
share.coordinator.state.topic.replication.factor=1
share.coordinator.state.topic.min.isr=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
log.retention.hours=168
log.segment.bytes=1073741824
log.retention.check.interval.ms=300000
";

#[test]
fn kafkas_stock_file_starts_the_broker_under_variables_and_flags() {
    let directory = scratch_directory();
    let file = directory.path().join("server.properties");
    fs::write(&file, format!("\u{feff}{}", STOCK.replace('\n', " \r\n"))).unwrap();
    let mut broker = Broker::stopped();
    broker.arguments = vec!["--config".into(), file.to_str().unwrap().into()];
    broker.environment = [
        ("SKIDWAY_NUM_PARTITIONS", "2"),
        ("SKIDWAY_LOG_RETENTION_HOURS", "3"),
        ("SKIDWAY_LOG_FORMAT", "json"),
        ("SKIDWAY_PORT", "not a setting"),
    ]
    .map(|(name, value)| (name.into(), value.into()))
    .into();
    broker.set("log.retention.hours", "4");
    broker.set("advertised.listeners", "");
    broker.run();

    let mut client = broker.client();
    for (key, value) in [
        ("log.segment.bytes", "1073741824"),
        ("num.partitions", "2"),
        ("log.retention.hours", "4"),
    ] {
        assert_setting(&mut client, (BROKER, "1"), key, (value, FROM_START_UP));
    }
    let log = broker.stderr();
    let lines = log
        .lines()
        .map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
    let notices: Vec<_> = lines
        .map(|line| line["message"].to_string())
        .filter(|line| line.contains("no effect"))
        .collect();
    assert_eq!(notices.len(), 1, "{log}");
    assert!(
        notices[0].contains("num.io.threads") && notices[0].contains("process.roles"),
        "{log}"
    );
}

#[test]
fn a_client_is_told_the_address_of_the_listener_that_it_came_in_on() {
    let mut broker = Broker::stopped();
    let outside = quorum_address(&broker);
    broker.set(
        "listeners",
        &format!("INSIDE://{},OUTSIDE://{outside}", broker.address),
    );
    broker.set("advertised.listeners", "OUTSIDE://broker.invalid:19092");
    broker.set(
        "listener.security.protocol.map",
        "INSIDE:PLAINTEXT,OUTSIDE:PLAINTEXT",
    );
    broker.set("broker.rack", "east");
    broker.run();
    let told = |address| {
        let answer = Client::connect(address).call(12, &MetadataRequest::default());
        assert_eq!(
            (answer.brokers.len(), &answer.brokers[0].rack),
            (1, &Some(text("east")))
        );
        format!("{}:{}", answer.brokers[0].host, answer.brokers[0].port)
    };
    assert_eq!(told(broker.address), broker.address.to_string());
    assert_eq!(told(outside), "broker.invalid:19092");
}

#[test]
fn a_bad_setting_stops_start_up_before_anything_is_written() {
    let broker = Broker::stopped();
    let refusal = |command: &mut Command| {
        let output = command.output().unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        assert_eq!(
            (output.status.code(), message.lines().count()),
            (Some(1), 1),
            "{message}"
        );
        message
    };
    for (arguments, cause) in [
        (
            ["--override", "num.partition=3"],
            "did you mean num.partitions?",
        ),
        (
            ["--override", "ssl.engine.factory.class=secret"],
            "security setting",
        ),
        (["--memory", "lots"], "Not a size"),
        (["--node-id", "-1"], "at least 0"),
        (["--advertise", "0.0.0.0:9092"], "wildcard"),
        (["--config", "absent.properties"], "absent.properties"),
    ] {
        let message = refusal(broker.command().args(arguments));
        assert!(message.contains(cause), "{message}");
    }
    assert!(
        refusal(broker.command().env("SKIDWAY_NUM_PARTITION", "3"))
            .contains("SKIDWAY_NUM_PARTITIONS")
    );
    assert!(!broker.data_dir().exists());
}

#[test]
fn a_default_that_was_lowered_is_described_as_it_is_in_force() {
    let settings = [
        ("skidway.memory.bytes", "64M"),
        ("skidway.max.producers", "70000"),
    ];
    let broker = Broker::start_with(&settings);
    let (client, node) = (&mut broker.client(), (BROKER, "0"));
    let lowered = "skidway.max.decompressed.bytes";
    assert_setting(client, node, lowered, ("4194304", FROM_DEFAULT));
    let synonym = describe(client, node, lowered).synonyms.remove(0);
    assert_eq!(synonym.value.as_deref(), Some("4194304"));
    let set = "skidway.max.producers";
    assert_setting(client, node, set, ("70000", FROM_START_UP));
}
