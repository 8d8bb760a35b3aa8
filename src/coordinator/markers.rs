//! Gets a decided transaction's marker into each of its partitions, however long that takes.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use futures_util::future::join_all;

use super::coordinated::Coordinated;
use super::prepared::Decided;
use crate::batch::Marker;
use crate::ids::{LeaderEpoch, NodeId};
use crate::metadata::Image;
use crate::protocol::ErrorCode;
use crate::protocol::messages::{WritableTxnMarker, WritableTxnMarkerTopic};
use crate::{host, txn};

const FIRST_RETRY_DELAY: Duration = Duration::from_millis(5);
const LONGEST_RETRY_DELAY: Duration = Duration::from_millis(250);
const WARNING_INTERVAL: Duration = Duration::from_secs(30);
/// A wider transaction takes several rounds.
const PARTITIONS_PER_ROUND: usize = 4096;

/// A partition that lacks the marker.
#[derive(Clone, Copy)]
struct Target<'a> {
    topic: &'a str,
    index: i32,
    leader_epoch: LeaderEpoch,
}

/// Has a node write a marker, and gives a code for each of its partitions.
pub trait WriteMarker: AsyncFn(NodeId, WritableTxnMarker) -> Vec<ErrorCode> + 'static {}

impl<F: AsyncFn(NodeId, WritableTxnMarker) -> Vec<ErrorCode> + 'static> WriteMarker for F {}

type Transactions = Coordinated<txn::Coordinator>;

impl Transactions {
    /// Never ends.
    pub async fn deliver_markers(self: Rc<Self>, write: impl WriteMarker) {
        let write = Rc::new(write);
        loop {
            let decided = self.shared.decided.next().await;
            host::spawn(deliver(self.clone(), write.clone(), decided));
            host::yield_if_needed().await;
        }
    }
}

async fn deliver(all: Rc<Transactions>, write: Rc<impl WriteMarker>, decided: Decided) {
    let targets = decided.transaction.topics.iter().flat_map(|topic| {
        topic.partitions.iter().map(|&index| Target {
            topic: &topic.name,
            index,
            leader_epoch: LeaderEpoch::NONE,
        })
    });
    let mut targets = Vec::from_iter(targets);
    let (mut delay, mut warned_at) = (FIRST_RETRY_DELAY, host::now());
    while let Some(marker) = decided.marker() {
        if targets.is_empty() {
            return decided.complete().await;
        }
        let round = targets.drain(..targets.len().min(PARTITIONS_PER_ROUND));
        let writes = (by_leader(&all.image(), round).into_iter())
            .map(|(node, led)| write_at(&*write, node, marker, &decided, led));
        let mut failure = None;
        for (target, code) in join_all(writes).await.into_iter().flatten() {
            // A partition that knows a later epoch of the producer has nothing open for this one.
            if !matches!(code, ErrorCode::NONE | ErrorCode::INVALID_PRODUCER_EPOCH) {
                targets.push(target);
                failure = Some((target, code));
            }
        }
        if let Some((Target { topic, index, .. }, code)) = failure {
            if host::since(warned_at) >= WARNING_INTERVAL {
                let id = &decided.transaction.transactional_id;
                tracing::warn!(
                    "the transaction of {id:?} cannot end in {topic}-{index} ({code}); retrying"
                );
                warned_at = host::now();
            }
            host::sleep(delay).await;
            delay = LONGEST_RETRY_DELAY.min(2 * delay);
        }
    }
}

/// Leaves out the partitions of deleted topics.
fn by_leader<'a>(
    image: &Image,
    targets: impl Iterator<Item = Target<'a>>,
) -> BTreeMap<NodeId, Vec<Target<'a>>> {
    let mut by_leader = BTreeMap::<_, Vec<_>>::new();
    for target in targets {
        if let Some(state) = (image.topic(target.topic)).and_then(|it| it.partition(target.index)) {
            by_leader.entry(state.leader).or_default().push(Target {
                leader_epoch: state.leader_epoch,
                ..target
            });
        }
    }
    by_leader
}

async fn write_at<'a>(
    write: &impl WriteMarker,
    node: NodeId,
    marker: Marker,
    decided: &Decided,
    targets: Vec<Target<'a>>,
) -> Vec<(Target<'a>, ErrorCode)> {
    let topics = targets.chunk_by(|left, right| left.topic == right.topic);
    let topics = topics.map(|same| WritableTxnMarkerTopic {
        name: same[0].topic.into(),
        partition_indexes: same.iter().map(|target| target.index).collect(),
        leader_epochs: same.iter().map(|target| target.leader_epoch).collect(),
    });
    let marker = WritableTxnMarker {
        producer_id: marker.producer_id,
        producer_epoch: marker.producer_epoch,
        transaction_result: marker.is_commit,
        topics: topics.collect(),
        coordinator_epoch: marker.coordinator_epoch,
        transaction_version: decided.transaction.version.number(),
        serial: decided.serial,
    };
    let codes = match node {
        NodeId::NONE => vec![ErrorCode::LEADER_NOT_AVAILABLE; targets.len()],
        _ => write(node, marker).await,
    };
    targets.into_iter().zip(codes).collect()
}
