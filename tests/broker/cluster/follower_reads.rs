//! Consumers that name their rack read from the replica that is there.

use kafka_protocol::ResponseError::{
    NotLeaderOrFollower, OffsetOutOfRange, TopicAuthorizationFailed,
};
use kafka_protocol::messages::FetchRequest;
use kafka_protocol::messages::fetch_response::PartitionData;

use crate::cli::Cli;
use crate::support::client::text;
use crate::support::cluster::Cluster;
use crate::support::requests::{
    FETCH_VERSION, PRODUCE_VERSION, SolePartition, fetched_batches, outcome,
};
use crate::support::{Batch, Client, Partition, scratch_directory, wait_for, wait_until};

/// Node N is in the rack `rN`, and node 0 leads the partition.
fn start(overrides: &[(&str, &str)]) -> (Cluster, Partition) {
    let mut cluster = Cluster::stopped(3, overrides);
    for id in 0..3 {
        cluster.node(id).set("broker.rack", &format!("r{id}"));
    }
    cluster.start_all();
    let partition = cluster.new_topic(&[&[0, 1, 2]], &[]).partition(0);
    cluster
        .client(0)
        .produce(&partition, &Batch::of(["a", "b"]));
    (cluster, partition)
}

fn request(partition: &Partition, offset: i64, rack: &str) -> FetchRequest {
    partition.fetch_request(offset).with_rack_id(text(rack))
}

fn fetch(client: &mut Client, partition: &Partition, offset: i64, rack: &str) -> PartitionData {
    (client.call(FETCH_VERSION, &request(partition, offset, rack))).sole()
}

/// The replica that the answer names, and how many batches it has.
fn summary(answer: PartitionData) -> (i32, usize) {
    let batches = fetched_batches(&answer).unwrap();
    (answer.preferred_read_replica.0, batches.len())
}

/// A node's lease may lapse for a moment on a busy machine, and it then refers no consumer.
#[track_caller]
fn await_answer(client: &mut Client, at: (&Partition, i64), rack: &str, expected: (i32, usize)) {
    wait_until("the answer is as expected", || {
        summary(fetch(client, at.0, at.1, rack)) == expected
    });
}

#[test]
fn a_follower_serves_what_is_committed_and_leaves_the_rest_to_its_leader() {
    // Longer than any test waits, so only a prompt high watermark shows a new record.
    let (mut cluster, partition) = start(&[
        ("replica.fetch.wait.max.ms", "600000"),
        ("replica.lag.time.max.ms", "1200000"),
        ("broker.session.timeout.ms", "60000"),
    ]);
    let (leader, follower) = (&mut cluster.client(0), &mut cluster.client(1));
    await_answer(leader, (&partition, 0), "r1", (1, 0));
    for rack in ["r0", "elsewhere", ""] {
        assert_eq!(summary(fetch(leader, &partition, 0, rack)), (-1, 1));
    }
    let rackless = fetch(follower, &partition, 0, "");
    assert_eq!(outcome(rackless.error_code), Err(NotLeaderOrFollower));
    await_answer(follower, (&partition, 9), "r1", (0, 0));
    let beyond = fetch(leader, &partition, 9, "r1");
    assert_eq!(outcome(beyond.error_code), Err(OffsetOutOfRange));

    // In a session, whose slot is idle between the records.
    let opening = request(&partition, 2, "r1").with_session_epoch(0);
    let session_id = follower.call(FETCH_VERSION, &opening).session_id;
    let waiting = FetchRequest::default()
        .with_rack_id(text("r1"))
        .with_session_id(session_id)
        .with_session_epoch(1)
        .with_min_bytes(1)
        .with_max_wait_ms(600_000);
    let pending = follower.send(FETCH_VERSION, &waiting);
    leader.produce(&partition, &Batch::of(["c"]));
    assert_eq!(summary(follower.receive(pending).sole()), (-1, 1));

    // The third replica keeps the next record from being committed.
    cluster.pause(2);
    let unreplicated = partition.produce_request(1, &Batch::of(["d"]));
    assert_eq!(
        leader
            .call(PRODUCE_VERSION, &unreplicated)
            .sole()
            .error_code,
        0
    );
    for _ in 0..20 {
        let answer = fetch(follower, &partition, 3, "r1");
        assert_eq!((answer.high_watermark, summary(answer)), (3, (-1, 0)));
    }
    cluster.resume(2);
    await_answer(follower, (&partition, 3), "r1", (-1, 1));

    leader.delete_records(&partition, 2).unwrap();
    await_answer(follower, (&partition, 0), "r1", (0, 0));
}

#[test]
fn a_consumer_leaves_a_follower_that_is_cut_off_and_comes_back_when_it_is_in_sync() {
    let (mut cluster, partition) = start(&[("broker.session.timeout.ms", "1500")]);
    let follower = &mut cluster.client(1);
    await_answer(follower, (&partition, 0), "r1", (-1, 1));
    [0, 2].into_iter().for_each(|id| cluster.pause(id));
    wait_until("it refers the consumer", || {
        let answer = fetch(follower, &partition, 0, "r1");
        answer.error_code != 0 || answer.preferred_read_replica.0 >= 0
    });
    [0, 2].into_iter().for_each(|id| cluster.resume(id));

    let state = cluster.wait_for_isr(&partition, &[0, 1, 2]);
    let absent = (state.leader + 1) % 3;
    let rack = &format!("r{absent}");
    let ask_each = |cluster: &Cluster, nodes: &[i32], expected| {
        wait_for("the leader answers so", || {
            let ask = |&id: &i32| fetch(&mut cluster.client(id), &partition, 0, rack);
            (nodes.iter().map(ask)).find(|it| it.error_code == 0 && summary(it.clone()) == expected)
        });
    };
    cluster.kill(absent);
    ask_each(&cluster, &[state.leader], (-1, 1));
    cluster.start_nodes(&[absent]);
    ask_each(&cluster, &[absent], (-1, 1));
}

#[test]
fn without_a_selector_the_leader_serves_every_rack() {
    let (cluster, partition) = start(&[("replica.selector.class", "")]);
    await_answer(&mut cluster.client(1), (&partition, 0), "r1", (-1, 1));
    let answer = fetch(&mut cluster.client(0), &partition, 0, "r1");
    assert_eq!(summary(answer), (-1, 1));
}

#[test]
fn a_follower_serves_nobody_whom_the_acls_keep_out() {
    let directory = scratch_directory();
    let secret = directory.path().join("secret");
    std::fs::write(&secret, "0123456789abcdef").unwrap();
    let authorizer = "org.apache.kafka.metadata.authorizer.StandardAuthorizer";
    let (mut cluster, partition) = start(&[
        ("skidway.cluster.secret.file", secret.to_str().unwrap()),
        ("authorizer.class.name", authorizer),
        ("allow.everyone.if.no.acl.found", "true"),
        ("broker.session.timeout.ms", "60000"),
    ]);
    let [mut leader, mut follower, mut waiter] = [0, 1, 1].map(|id| cluster.client(id));
    await_answer(&mut follower, (&partition, 0), "r1", (-1, 1));
    let opening = request(&partition, 2, "r1").with_session_epoch(0);
    let in_session = FetchRequest::default()
        .with_rack_id(text("r1"))
        .with_session_id(follower.call(FETCH_VERSION, &opening).session_id)
        .with_session_epoch(1);
    let at_the_end = request(&partition, 2, "r1").with_min_bytes(1);
    let waiting = waiter.send(FETCH_VERSION, &at_the_end.with_max_wait_ms(600_000));

    // Any entry ends the right of everyone, and this one leaves only that to write.
    let entry = "--allow-principal User:* --operation Write --topic";
    Cli(cluster.node(0)).ok(&format!("acls --add {entry} {}", partition.topic.name));
    let is_refused = |answer: PartitionData| {
        outcome(answer.error_code) == Err(TopicAuthorizationFailed)
            && answer.preferred_read_replica.0 < 0
            && answer.records.unwrap_or_default().is_empty()
    };
    for id in [0, 1] {
        wait_until("the node refuses the consumer", || {
            is_refused(fetch(&mut cluster.client(id), &partition, 0, "r1"))
        });
    }
    leader.produce(&partition, &Batch::of(["secret"]));
    assert!(is_refused(waiter.receive(waiting).sole()));
    assert!(is_refused(follower.call(FETCH_VERSION, &in_session).sole()));
}
