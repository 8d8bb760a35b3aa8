//! What a partition's records and groups go through when its leader changes.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use kafka_protocol::messages::{FindCoordinatorRequest, OffsetCommitRequest, OffsetFetchRequest};

use super::copies::{TWO_IN_SYNC, append, leader, wait_for_copies};
use crate::support::client::text;
use crate::support::cluster::Cluster;
use crate::support::requests::{LATEST, PRODUCE_VERSION, SolePartition, outcome};
use crate::support::{Batch, Client, Topic, wait_for, wait_until};

#[test]
fn the_set_shrinks_to_the_leader_which_dies_and_later_gives_up_its_own_tail() {
    let mut cluster = Cluster::start(3, &[]);
    let partition = cluster.new_topic(&[&[0, 1]], &[TWO_IN_SYNC]).partition(0);
    append(&cluster, &partition, -1, &Batch::of(["kept"]));
    cluster.kill(1);
    cluster.wait_for_isr(&partition, &[0]);
    for value in ["lost 1", "lost 2", "lost 3"] {
        append(&cluster, &partition, 1, &Batch::of([value]));
    }
    cluster.kill(0);
    cluster.start_nodes(&[1]);
    assert_eq!(append(&cluster, &partition, 1, &Batch::of(["new"])), 1);

    cluster.start_nodes(&[0]);
    cluster.wait_for_isr(&partition, &[0, 1]);
    append(&cluster, &partition, -1, &Batch::of(["last"]));
    cluster.kill(0);
    cluster.start_nodes(&[0]);
    let values = leader(&cluster, &partition).read_values(&partition);
    assert_eq!(values, ["kept", "new", "last"]);
    wait_for_copies(&mut cluster, &partition, &[0, 1]);
}

#[test]
fn a_paused_leader_that_wakes_after_its_successor_wrote_acknowledges_nothing() {
    let mut cluster = Cluster::start(3, &[]);
    let partition = cluster.new_topic(&[&[0, 1, 2]], &[]).partition(0);
    append(&cluster, &partition, -1, &Batch::of(["before"]));
    let mut client = cluster.client(0);
    assert_eq!(client.offsets(&partition), 0..1);

    cluster.pause(0);
    append(&cluster, &partition, -1, &Batch::of(["successor"]));
    let pending = [-1, 1].map(|acks| {
        let request = partition.produce_request(acks, &Batch::of(["stale"]));
        client.send(PRODUCE_VERSION, &request)
    });
    cluster.resume(0);
    for one in pending {
        let code = client.receive(one).sole().error_code;
        assert_eq!(outcome(code), Err(ResponseError::NotLeaderOrFollower));
    }
    cluster.wait_for_isr(&partition, &[0, 1, 2]);
    let values = leader(&cluster, &partition).read_values(&partition);
    assert_eq!(values, ["before", "successor"]);
    wait_for_copies(&mut cluster, &partition, &[0, 1, 2]);
}

#[test]
fn a_leader_that_cannot_know_the_watermark_gives_no_end_offset() {
    let mut cluster = Cluster::start(3, &[]);
    let partition = cluster.new_topic(&[&[0, 1]], &[TWO_IN_SYNC]).partition(0);
    append(&cluster, &partition, -1, &Batch::of(["committed"]));
    cluster.kill(1);
    cluster.wait_for_isr(&partition, &[0]);
    append(&cluster, &partition, 1, &Batch::of(["uncommitted"]));
    cluster.node(0).restart();
    cluster.wait_for_state("node 0 leads", &partition, |state| state.leader == 0);

    let mut client = cluster.client(0);
    let code = client.list_offset(&partition, LATEST).error_code;
    assert_eq!(outcome(code), Err(ResponseError::OffsetNotAvailable));
    assert_eq!(client.fetch(&partition, 0).unwrap().len(), 1);
    cluster.start_all();
    assert_eq!(leader(&cluster, &partition).offsets(&partition), 0..2);
}

/// Tries `request` on the group's coordinator until it succeeds. Also gives that node.
fn on_coordinator<T>(cluster: &Cluster, request: impl Fn(&mut Client) -> Option<T>) -> (i32, T) {
    wait_for("the coordinator answers", || {
        let find = FindCoordinatorRequest::default().with_key(text("group"));
        let node = cluster.any_node().client().call(3, &find).node_id.0;
        Some((node, request(&mut cluster.awake_client(node)?)?))
    })
}

/// Gives the node that took it.
fn commit(cluster: &Cluster, topic: &Topic, offset: i64) -> i32 {
    let partition = OffsetCommitRequestPartition::default().with_committed_offset(offset);
    let committed = OffsetCommitRequestTopic::default()
        .with_name(text(&topic.name))
        .with_partitions(vec![partition]);
    let commit = OffsetCommitRequest::default()
        .with_group_id(text("group"))
        .with_topics(vec![committed]);
    let (coordinator, ()) = on_coordinator(cluster, |client| {
        outcome(client.call(8, &commit).topics[0].partitions[0].error_code).ok()
    });
    coordinator
}

#[test]
fn a_topic_that_is_deleted_while_its_groups_lack_replicas_leaves_no_offsets() {
    let mut cluster = Cluster::start(3, &[("min.insync.replicas", "3")]);
    let topic = cluster.new_topic(&[&[0, 1, 2]], &[]);
    let coordinator = commit(&cluster, &topic, 10);
    let fetch = OffsetFetchRequest::default()
        .with_group_id(text("group"))
        .with_topics(None);
    cluster.node((coordinator + 1) % 3).terminate();
    let mut client = cluster.client(coordinator);
    wait_until("the group is not served", || {
        outcome(client.call(7, &fetch).error_code) == Err(ResponseError::NotCoordinator)
    });
    client.delete_topic(&topic);

    cluster.start_all();
    client.create_topic(&topic.name, 1, &[]);
    let (_, found) = on_coordinator(&cluster, |client| {
        Some(client.call(7, &fetch)).filter(|answer| answer.error_code == 0)
    });
    assert_eq!(found.topics, []);
}

#[test]
fn committed_offsets_follow_the_coordinator() {
    let mut cluster = Cluster::start(3, &[]);
    let topic = cluster.new_topic(&[&[0, 1, 2]], &[]);
    for offset in [10, 20] {
        let coordinator = commit(&cluster, &topic, offset);
        let fetch = OffsetFetchRequest::default()
            .with_group_id(text("group"))
            .with_topics(None);
        let elsewhere = cluster.client((coordinator + 1) % 3).call(7, &fetch);
        let not_coordinator = Err(ResponseError::NotCoordinator);
        assert_eq!(outcome(elsewhere.error_code), not_coordinator);

        cluster.kill(coordinator);
        let (_, found) = on_coordinator(&cluster, |client| {
            let answer = client.call(7, &fetch);
            outcome(answer.error_code).ok()?;
            Some(answer.topics[0].partitions[0].committed_offset)
        });
        assert_eq!(found, offset);
        cluster.start_all();
    }
}

#[test]
fn a_coordinator_that_may_have_been_replaced_gives_no_offsets() {
    let mut cluster = Cluster::start(3, &[("broker.session.timeout.ms", "1500")]);
    let fetch = OffsetFetchRequest::default()
        .with_group_id(text("group"))
        .with_topics(None);
    let ask = |client: &mut Client| outcome(client.call(7, &fetch).error_code);
    let (coordinator, ()) = on_coordinator(&cluster, |client| ask(client).ok());
    let others = [1, 2].map(|step| (coordinator + step) % 3);
    others.iter().for_each(|&id| cluster.pause(id));
    let mut client = cluster.client(coordinator);
    wait_until("its lease ends", || {
        ask(&mut client) == Err(ResponseError::NotCoordinator)
    });
    others.iter().for_each(|&id| cluster.resume(id));
    on_coordinator(&cluster, |client| ask(client).ok());
}

#[test]
fn a_batch_does_not_overtake_one_that_was_refused_before_the_partition_was_ready() {
    let mut cluster = Cluster::start(3, &[]);
    let topic = cluster.new_topic(&[&[0, 1], &[0, 1]], &[TWO_IN_SYNC]);
    let (known, unknown) = (topic.partition(0), topic.partition(1));
    let mut client = cluster.client(0);
    let producer = client.new_producer_id();
    let batch = |sequence: i32| Batch::of([sequence.to_string()]).sequenced(producer, 0, sequence);
    append(&cluster, &known, -1, &batch(0));
    let retry = Err(ResponseError::NotEnoughReplicas);

    cluster.kill(1);
    for (partition, next) in [(&known, 1), (&unknown, 0)] {
        cluster.wait_for_isr(partition, &[0]);
        assert_eq!(client.try_produce(partition, &batch(next)), retry);
    }
    cluster.start_all();
    for (partition, next) in [(&known, 1), (&unknown, 0)] {
        cluster.wait_for_isr(partition, &[0, 1]);
        assert_eq!(client.try_produce(partition, &batch(next + 1)), retry);
        for sequence in [next, next + 1] {
            assert_eq!(
                client.produce(partition, &batch(sequence)),
                i64::from(sequence)
            );
        }
    }
    wait_until("a gap that lasts is called one", || {
        client.try_produce(&known, &batch(9)) == Err(ResponseError::OutOfOrderSequenceNumber)
    });
}
