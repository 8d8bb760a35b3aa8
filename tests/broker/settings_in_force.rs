//! What a setting that changes while the broker runs does to it.

use std::time::{Duration, Instant};

use kafka_protocol::ResponseError::*;
use kafka_protocol::messages::ApiVersionsRequest;

use crate::settings::{
    APPEND, BROKER, DELETE, FROM_CLUSTER, FROM_NODE, FROM_START_UP, Resource, SET, TOPIC,
    assert_setting, edit, edit_request, send,
};
use crate::support::{Batch, Broker, Client, Partition, Record, wait_until};

const ALL: Resource = (BROKER, "");
const NODE: Resource = (BROKER, "0");
const LOGGERS: Resource = (8, "0");
const FROM_LOGGER: i8 = 6;

fn is_served(client: &mut Client) -> bool {
    client.try_call(0, &ApiVersionsRequest::default()).is_ok()
}

/// The connections that the broker takes beside those that it has, up to five.
fn free_seats(broker: &Broker) -> Vec<Client> {
    let seat = |_| Some(broker.client()).and_then(|mut it| is_served(&mut it).then_some(it));
    (0..5).map_while(seat).collect()
}

#[test]
fn a_limit_on_connections_goes_by_the_node_then_the_cluster_then_the_file() {
    const LIMIT: &str = "max.connections";
    let mut broker = Broker::start_with(&[(LIMIT, "3")]);
    let admin = &mut broker.client();
    let mut seated = free_seats(&broker);
    assert_eq!(seated.len(), 2);
    edit(admin, ALL, LIMIT, SET, "4");
    seated.extend(free_seats(&broker));
    assert_eq!(seated.len(), 3);
    edit(admin, NODE, LIMIT, SET, "6");
    edit(admin, ALL, LIMIT, SET, "1");
    seated.extend(free_seats(&broker));
    assert_eq!(seated.len(), 5);
    edit(admin, NODE, LIMIT, SET, "2");
    assert!(free_seats(&broker).is_empty() && seated.iter_mut().all(is_served));

    broker.kill_and_restart();
    let mut seated = free_seats(&broker);
    assert_eq!(seated.len(), 2);
    let admin = &mut seated[0];
    assert_setting(admin, NODE, LIMIT, ("2", FROM_NODE));
    edit(admin, NODE, LIMIT, DELETE, "");
    assert_setting(admin, NODE, LIMIT, ("1", FROM_CLUSTER));
    edit(admin, ALL, LIMIT, DELETE, "");
    assert_setting(admin, NODE, LIMIT, ("3", FROM_START_UP));
    assert_eq!(free_seats(&broker).len(), 1);
}

#[test]
fn the_limits_of_an_address_and_a_listener_and_the_rate_change() {
    let broker = Broker::start_with(&[]);
    let admin = &mut broker.client();
    let own = format!("{}:1", admin.stream.local_addr().unwrap().ip());
    for (name, value) in [
        ("max.connections.per.ip", "1"),
        ("max.connections.per.ip.overrides", &own),
        ("listener.name.plaintext.max.connections", "1"),
    ] {
        edit(admin, ALL, name, SET, value);
        assert_setting(admin, NODE, name, (value, FROM_CLUSTER));
        assert!(free_seats(&broker).is_empty(), "{name}");
        edit(admin, ALL, name, DELETE, "");
        assert_eq!(free_seats(&broker).len(), 5, "{name}");
    }
    let lockout = edit_request(ALL, &[("max.connections", SET, Some("0"))]);
    assert_eq!(send(admin, lockout), Err(InvalidRequest));

    edit(admin, NODE, "max.connection.creation.rate", SET, "20");
    let began = Instant::now();
    assert!((0..25).all(|_| is_served(&mut broker.client())));
    assert!(began.elapsed() >= Duration::from_millis(200));
}

#[test]
fn a_loggers_level_decides_what_is_logged_until_a_restart() {
    const ACCEPTED: &str = "accepted a connection";
    let mut broker = Broker::start_with(&[]);
    let admin = &mut broker.client();
    let good = ("skidway.server", SET, Some("DEBUG"));
    for (resource, bad, expected) in [
        (LOGGERS, ("kafka.server", SET, Some("INFO")), InvalidConfig),
        (LOGGERS, ("root", SET, Some("debug")), InvalidConfig),
        (LOGGERS, ("root", DELETE, None), InvalidRequest),
        (LOGGERS, ("root", APPEND, Some("INFO")), InvalidRequest),
        (LOGGERS, good, InvalidRequest),
        ((8, "1"), ("root", SET, Some("INFO")), InvalidRequest),
    ] {
        let request = edit_request(resource, &[good, bad]);
        assert_eq!(send(admin, request), Err(expected), "{bad:?}");
    }
    let trial = edit_request(LOGGERS, &[good]).with_validate_only(true);
    assert_eq!(send(admin, trial), Ok(()));
    assert!(is_served(&mut broker.client()));

    edit(admin, LOGGERS, good.0, SET, "DEBUG");
    let inner = "skidway.server.connection";
    assert_setting(admin, LOGGERS, inner, ("DEBUG", FROM_LOGGER));
    assert!(is_served(&mut broker.client()));
    edit(admin, LOGGERS, good.0, DELETE, "");
    assert!(is_served(&mut broker.client()));
    edit(admin, LOGGERS, "root", SET, "FATAL");
    broker.restart();
    let log = broker.stderr();
    assert_eq!(log.matches(ACCEPTED).count(), 1, "{log}");
    assert!(log.contains("root is now FATAL") && !log.contains("shut down cleanly"));
    assert_setting(&mut broker.client(), LOGGERS, "root", ("INFO", FROM_LOGGER));
}

#[test]
fn a_resting_cleaner_and_a_throttled_pass_follow_their_settings() {
    const RATE: &str = "log.cleaner.io.max.bytes.per.second";
    let broker = Broker::start_with(&[("log.cleaner.backoff.ms", "3600000"), (RATE, "2")]);
    let client = &mut broker.client();
    let partition = client.new_partition(&[
        ("internal.segment.bytes", "2048"),
        ("cleanup.policy", "compact"),
        // The first pass may begin before the last record has come.
        ("min.cleanable.dirty.ratio", "0.01"),
        ("file.delete.delay.ms", "3600000"),
    ]);
    for _ in 0..20 {
        let record = Record::keyed("key", "x".repeat(1_000));
        client.produce(&partition, &Batch::new(&[record]));
    }
    edit(client, NODE, "log.cleaner.backoff.ms", SET, "10");
    edit(client, ALL, RATE, SET, "1e9");
    wait_until("it is compacted", || broker.segments(&partition).len() <= 2);
    wait_until("the old segments wait", || {
        deleted(&broker, &partition) >= 18
    });
}

fn deleted(broker: &Broker, partition: &Partition) -> usize {
    let names = broker.files(partition).into_keys();
    names.filter(|it| it.ends_with(".log.deleted")).count()
}

#[test]
fn a_deleted_segment_stays_for_its_delay_or_until_a_start() {
    let mut broker = Broker::start_with(&[("log.retention.check.interval.ms", "20")]);
    let client = &mut broker.client();
    let [long, short, usual] = ["3600000", "300", "0"].map(|delay| {
        let partition = client.new_partition(&[("file.delete.delay.ms", delay)]);
        client.produce(&partition, &Batch::new(&[Record::new("old").at(1)]));
        wait_until("it has expired", || broker.segments(&partition) == [1]);
        partition
    });
    assert_eq!(deleted(&broker, &usual), 0);
    wait_until("the short delay ends", || deleted(&broker, &short) == 0);
    assert_eq!((deleted(&broker, &long), client.offsets(&long)), (1, 1..1));
    broker.kill_and_restart();
    assert_eq!(broker.client().offsets(&long), 1..1);
    assert_eq!(deleted(&broker, &long), 0);
}

#[test]
fn a_preallocated_segment_is_whole_after_a_kill_and_trimmed_at_a_stop() {
    const SEGMENT_BYTES: u64 = 2 << 20;
    let mut broker = Broker::start_with(&[("log.segment.bytes", &SEGMENT_BYTES.to_string())]);
    let client = &mut broker.client();
    let [whole, usual] = ["true", "false"].map(|it| client.new_partition(&[("preallocate", it)]));
    let batch = Batch::filler(100_000);
    let size = |broker: &Broker, partition| broker.files(partition)["00000000000000000000.log"];
    for partition in [&whole, &usual] {
        client.produce(partition, &batch);
    }
    assert_eq!(size(&broker, &whole), SEGMENT_BYTES);
    assert!(size(&broker, &usual) < 200_000);
    broker.kill_and_restart();
    assert_eq!(broker.client().produce(&whole, &batch), 1);
    assert_eq!(broker.client().read_batches(&whole).len(), 2);
    broker.terminate();
    assert_eq!(size(&broker, &whole), 2 * batch.size() as u64);
}

#[test]
fn a_topics_level_decides_how_tightly_its_codec_packs() {
    let broker = Broker::start_with(&[]);
    let (client, mut random) = (&mut broker.client(), fastrand::Rng::with_seed(1));
    let words = ["order ", "paid ", "shipped ", "lost ", "by ", "till "];
    let value = String::from_iter((0..10_000).map(|_| words[random.usize(..6)]));
    let batch = Batch::new(&[Record::new(&value)]);
    for (codec, levels) in [
        ("gzip", ["1", "9"]),
        ("lz4", ["9", "12"]),
        ("zstd", ["-5", "19"]),
    ] {
        let partition = client.new_partition(&[("compression.type", codec)]);
        let (topic, name) = (
            (TOPIC, &*partition.topic.name),
            format!("compression.{codec}.level"),
        );
        for level in levels {
            edit(client, topic, &name, SET, level);
            client.produce(&partition, &batch);
        }
        let stored = client.read_batches(&partition);
        assert!(stored[0].size() > stored[1].size(), "{codec}");
        assert!(client.read_values(&partition) == [&*value; 2]);
    }
}
