//! Copies, acknowledgements and the high watermark, while the leader stays.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::BrokerId;
use kafka_protocol::messages::fetch_request::ReplicaState;

use super::copies::{TWO_IN_SYNC, append, leader, wait_for_copies};
use crate::monitoring::{admin_of, metric};
use crate::support::cluster::Cluster;
use crate::support::requests::{PRODUCE_VERSION, SolePartition, outcome};
use crate::support::{Batch, wait_until};

const NO_FENCING: (&str, &str) = ("broker.session.timeout.ms", "60000");

#[test]
fn every_replica_holds_the_leaders_bytes_and_only_the_leader_serves() {
    let mut cluster = Cluster::start(3, &[NO_FENCING]);
    let replicas: [&[i32]; 4] = [&[0, 1, 2], &[1, 2, 0], &[2, 0, 1], &[0, 2, 1]];
    let topic = cluster.new_topic(&replicas, &[TWO_IN_SYNC, ("segment.bytes", "1048576")]);
    for (index, nodes) in (0..).zip(replicas) {
        let partition = topic.partition(index);
        for (size, acks) in [(200, -1), (400_000, 1), (200, 1), (900_000, 1), (300, -1)] {
            append(&cluster, &partition, acks, &Batch::filler(size));
        }
        assert_eq!(leader(&cluster, &partition).offsets(&partition), 0..5);
        wait_for_copies(&mut cluster, &partition, nodes);
    }

    let partition = cluster.new_topic(&[&[0, 1]], &[]).partition(0);
    assert!(!cluster.node(2).partition_dir(&partition).exists());
    let not_leader = ResponseError::NotLeaderOrFollower;
    for node in [1, 2] {
        let mut client = cluster.client(node);
        assert_eq!(client.fetch(&partition, 0).err(), Some(not_leader));
        let request = partition.produce_request(-1, &Batch::of(["x"]));
        let answer = client.call(PRODUCE_VERSION, &request);
        assert_eq!(answer.node_endpoints[0].node_id.0, 0);
        let answer = answer.sole();
        assert_eq!(outcome(answer.error_code), Err(not_leader));
        assert_eq!(answer.current_leader.leader_id.0, 0);
    }

    let stranger = ReplicaState::default().with_replica_id(BrokerId(2));
    let mut request = partition.fetch_request(0).with_replica_state(stranger);
    let epoch = cluster.client(0).state(&partition).unwrap().leader_epoch;
    request.topics[0].partitions[0].current_leader_epoch = epoch;
    let answer = cluster.client(0).call(15, &request).sole();
    assert_eq!(outcome(answer.error_code), Err(not_leader));
}

#[test]
fn a_leaders_throttle_slows_only_a_follower_that_is_out_of_sync() {
    let rate = ("leader.replication.throttled.rate", "100000");
    let mut cluster = Cluster::start(3, &[rate, ("replica.lag.time.max.ms", "600000")]);
    let throttled = ("leader.replication.throttled.replicas", "*");
    let partition = cluster.new_topic(&[&[0, 1, 2]], &[throttled]).partition(0);
    // At that rate it would outlast the request.
    for _ in 0..8 {
        append(&cluster, &partition, -1, &Batch::filler(900_000));
    }
    let partition = cluster.new_topic(&[&[0, 1, 2]], &[throttled]).partition(0);
    cluster.node(2).terminate();
    cluster.wait_for_isr(&partition, &[0, 1]);
    for _ in 0..4 {
        append(&cluster, &partition, -1, &Batch::filler(100_000));
    }
    let start = std::time::Instant::now();
    cluster.start_nodes(&[2]);
    cluster.wait_for_isr(&partition, &[0, 1, 2]);
    assert!(start.elapsed().as_secs() >= 3, "{:?}", start.elapsed());
    wait_for_copies(&mut cluster, &partition, &[2]);
}

#[test]
fn a_follower_that_fetches_ahead_of_its_disk_still_acknowledges_the_last_batch() {
    let settings = [
        NO_FENCING,
        ("replica.fetch.max.bytes", "2000000"),
        ("replica.fetch.wait.max.ms", "600000"),
        ("replica.lag.time.max.ms", "1200000"),
    ];
    let mut cluster = Cluster::start(3, &settings);
    let partition = cluster.new_topic(&[&[0, 1]], &[TWO_IN_SYNC]).partition(0);
    append(&cluster, &partition, -1, &Batch::of(["first"]));
    cluster.pause(1);
    let batch = Batch::filler(900_000);
    for _ in 0..7 {
        append(&cluster, &partition, 1, &batch);
    }
    let mut client = cluster.client(0);
    let last = client.send(PRODUCE_VERSION, &partition.produce_request(-1, &batch));
    cluster.resume(1);
    assert_eq!(outcome(client.receive(last).sole().error_code), Ok(()));
    wait_for_copies(&mut cluster, &partition, &[1]);
}

#[test]
fn neither_a_batch_nor_its_retry_is_acknowledged_or_read_before_it_is_replicated() {
    let mut cluster = Cluster::start(3, &[NO_FENCING, ("replica.lag.time.max.ms", "60000")]);
    let partition = cluster.new_topic(&[&[0, 1, 2]], &[]).partition(0);
    append(&cluster, &partition, -1, &Batch::of(["first"]));
    let mut client = cluster.client(0);
    let batch = Batch::of(["second"]).sequenced(client.new_producer_id(), 0, 0);

    cluster.pause(2);
    for _ in 0..2 {
        let request = partition.produce_request(-1, &batch).with_timeout_ms(200);
        let answer = client.call(PRODUCE_VERSION, &request).sole();
        let timed_out = Err(ResponseError::RequestTimedOut);
        assert_eq!(outcome(answer.error_code), timed_out);
    }
    assert_eq!(client.read_values(&partition), ["first"]);
    let admin = admin_of(cluster.node(0));
    assert_eq!(metric(admin, "skidway_follower_lag_records", &[]), 1.0);
    assert!(client.fetch(&partition, 1).unwrap().is_empty());
    let out_of_range = Err(ResponseError::OffsetOutOfRange);
    assert_eq!(client.delete_records(&partition, 2), out_of_range);

    cluster.resume(2);
    assert_eq!(client.produce(&partition, &batch), 1);
    assert_eq!(client.read_values(&partition), ["first", "second"]);
}

#[test]
fn a_lagging_follower_leaves_and_below_the_minimum_the_watermark_stands_still() {
    let lag = [
        NO_FENCING,
        ("replica.lag.time.max.ms", "4000"),
        ("replica.fetch.wait.max.ms", "50"),
    ];
    let mut cluster = Cluster::start(3, &lag);
    let pair = cluster.new_topic(&[&[0, 1]], &[TWO_IN_SYNC]).partition(0);
    let triple = cluster
        .new_topic(&[&[0, 1, 2]], &[TWO_IN_SYNC])
        .partition(0);
    for partition in [&pair, &triple] {
        append(&cluster, partition, -1, &Batch::of(["a"]));
    }

    cluster.pause(1);
    let mut client = cluster.client(0);
    let after_append = Err(ResponseError::NotEnoughReplicasAfterAppend);
    assert_eq!(client.try_produce(&pair, &Batch::of(["b"])), after_append);
    let refused = client.try_produce(&pair, &Batch::of(["never"]));
    assert_eq!(refused, Err(ResponseError::NotEnoughReplicas));
    assert_eq!(append(&cluster, &pair, 1, &Batch::of(["c"])), 2);
    assert_eq!(client.offsets(&pair), 0..1);
    assert_eq!(client.produce(&triple, &Batch::of(["b"])), 1);
    cluster.wait_for_isr(&triple, &[0, 2]);
    let admin = admin_of(cluster.node(0));
    let value = |name: &str| metric(admin, &format!("skidway_{name}"), &[]);
    assert_eq!(value("under_replicated_partitions"), 2.0);
    assert_eq!(value("under_min_isr_partitions"), 1.0);
    assert_eq!(value("isr_shrinks_total"), 2.0);
    let waited = metric(admin, "skidway_stage_seconds_count", &["replicas"]);
    assert!(waited > 0.0);

    cluster.resume(1);
    cluster.wait_for_isr(&pair, &[0, 1]);
    cluster.wait_for_isr(&triple, &[0, 1, 2]);
    wait_until("the watermark moves", || client.offsets(&pair).end == 3);
    assert_eq!(client.read_values(&pair), ["a", "b", "c"]);
    assert_eq!(value("isr_expansions_total"), 2.0);
    assert_eq!(value("under_min_isr_partitions"), 0.0);
}

#[test]
fn appends_that_fill_the_memory_do_not_shut_out_the_follower_that_they_wait_for() {
    let tight = [
        NO_FENCING,
        ("replica.lag.time.max.ms", "60000"),
        ("skidway.memory.bytes", "16777216"),
    ];
    let mut cluster = Cluster::start(3, &tight);
    // The follower must connect the first time, and replace its connection the second.
    for _ in 0..2 {
        cluster.pause(2);
        let partition = cluster.new_topic(&[&[1, 2]], &[]).partition(0);
        let request = partition.produce_request(-1, &Batch::filler(500));
        let mut clients = Vec::from_iter((0..60).map(|_| (cluster.client(1), Vec::new())));
        for (client, pending) in &mut clients {
            pending.extend((0..60).map(|_| client.send(PRODUCE_VERSION, &request)));
        }
        cluster.resume(2);
        for (mut client, pending) in clients {
            for one in pending {
                assert_eq!(outcome(client.receive(one).sole().error_code), Ok(()));
            }
        }
    }
}

/// No follower's fetch ends by itself within the test's patience.
const ENDLESS_FETCHES: [(&str, &str); 2] = [
    ("replica.fetch.wait.max.ms", "600000"),
    ("replica.lag.time.max.ms", "1200000"),
];

#[test]
fn a_followers_session_copies_from_each_idle_partition_and_begins_anew_after_a_restart() {
    let mut cluster = Cluster::start(3, &ENDLESS_FETCHES);
    let topic = cluster.new_topic(&[&[0, 1][..]; 12], &[TWO_IN_SYNC]);
    for round in 0..2 {
        for partition in (0..12).map(|index| topic.partition(index)) {
            cluster.wait_for_isr(&partition, &[0, 1]);
            for turn in 0..3 {
                let offset = append(&cluster, &partition, -1, &Batch::of(["a"]));
                assert_eq!(offset, 3 * round + turn);
            }
        }
        if round == 0 {
            cluster.node(1).terminate();
            cluster.wait_for_isr(&topic.partition(0), &[0]);
            cluster.start_nodes(&[1]);
        }
    }
    for index in 0..12 {
        wait_for_copies(&mut cluster, &topic.partition(index), &[1]);
    }
}

#[test]
fn a_leader_is_confirmed_without_waiting_for_its_followers_fetches_to_time_out() {
    let cluster = Cluster::start(3, &[&ENDLESS_FETCHES[..], &[NO_FENCING]].concat());
    let partition = cluster.new_topic(&[&[0, 1, 2]], &[]).partition(0);
    let mut client = leader(&cluster, &partition);
    let producer = client.new_producer_id();
    let batch = |sequence| Batch::of(["a"]).sequenced(producer, 0, sequence);
    append(&cluster, &partition, -1, &batch(0));
    // A new leader takes a gap for a batch that overtakes a refused one.
    let mut outcomes = std::iter::repeat_with(|| client.try_produce(&partition, &batch(5)));
    let gap = Err(ResponseError::OutOfOrderSequenceNumber);
    wait_until("the gap is reported", || outcomes.next() == Some(gap));
    // By now the partition is idle in both sessions.
    assert!(outcomes.take(5).all(|outcome| outcome == gap));
}
