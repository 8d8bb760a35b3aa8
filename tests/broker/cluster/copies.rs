//! What the tests of replicated partitions share.

use std::fs;

use kafka_protocol::ResponseError;

use crate::support::cluster::Cluster;
use crate::support::requests::{LATEST, PRODUCE_VERSION, SolePartition, outcome};
use crate::support::{Batch, Client, Partition, wait_for, wait_until};

pub const TWO_IN_SYNC: (&str, &str) = ("min.insync.replicas", "2");

/// A client of the partition's leader, once that can tell where the log ends.
#[track_caller]
pub fn leader(cluster: &Cluster, partition: &Partition) -> Client {
    wait_for("a leader serves", || {
        let leader = cluster.any_node().client().state(partition)?.leader;
        let mut client = cluster.awake_client(leader)?;
        (client.list_offset(partition, LATEST).error_code == 0).then_some(client)
    })
}

/// Appends through whichever node leads, and retries while none is ready. The leader must not
/// change meanwhile, or the batch may be stored twice.
#[track_caller]
pub fn append(cluster: &Cluster, partition: &Partition, acks: i16, batch: &Batch) -> i64 {
    wait_for("the batch is taken", || {
        let leader = cluster.any_node().client().state(partition)?.leader;
        let request = partition.produce_request(acks, batch);
        let answer = (cluster
            .awake_client(leader)?
            .call(PRODUCE_VERSION, &request))
        .sole();
        match outcome(answer.error_code) {
            Ok(()) => Some(answer.base_offset),
            Err(ResponseError::NotLeaderOrFollower | ResponseError::NotEnoughReplicas) => None,
            Err(error) => panic!("the batch is refused with {error}"),
        }
    })
}

/// Waits until the segments of each node hold the very bytes that the leader serves.
#[track_caller]
pub fn wait_for_copies(cluster: &mut Cluster, partition: &Partition, nodes: &[i32]) {
    let batches = leader(cluster, partition).read_batches(partition);
    let expected = Vec::from_iter(batches.iter().flat_map(|batch| batch.0.clone()));
    assert!(!expected.is_empty());
    for &id in nodes {
        let node = cluster.node(id);
        wait_until(&format!("node {id} has the leader's bytes"), || {
            let files = node.segments(partition).into_iter();
            let read = |base| fs::read(node.segment_file(partition, base, "log")).ok();
            let stored = Vec::from_iter(files.filter_map(read)).concat();
            let rest = stored.strip_prefix(&expected[..]);
            rest.is_some_and(|rest| rest.iter().all(|&byte| byte == 0))
        });
    }
}
