//! Sends what transactions need from other nodes. Items that wait together share a request.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;
use std::sync::Arc;

use futures_channel::oneshot;

use crate::host;
use crate::ids::NodeId;
use crate::metadata::Image;
use crate::peer::Peers;
use crate::protocol::messages::{
    AddPartitionsToTxnRequest, AddPartitionsToTxnResponse, AddPartitionsToTxnTransaction,
    TransactionTopicResult, WritableTxnMarker, WriteTxnMarkersRequest, WriteTxnMarkersResponse,
};
use crate::protocol::{ErrorCode, Request};

/// So that one slow request does not hold up all items.
const REQUESTS_PER_NODE: usize = 4;
/// Well inside what any node takes in one request.
const PARTITIONS_PER_REQUEST: usize = 2048;

/// It may reach its node twice.
pub trait Batchable: Default + 'static {
    type Request: Request;

    fn version(image: &Image) -> i16;
    fn partition_count(&self) -> usize;
    fn pack(items: Vec<Self>) -> Self::Request;
    /// In the order of the items.
    fn unpack(
        response: <Self::Request as Request>::Response,
    ) -> impl Iterator<Item = Vec<TransactionTopicResult>>;
}

#[derive(Default)]
pub struct RequestBatcher<T>(RefCell<BTreeMap<NodeId, Rc<Queue<T>>>>);

/// With the newest image that the item's sender had, for the node's address.
type Reply = (Arc<Image>, oneshot::Sender<Vec<ErrorCode>>);

#[derive(Default)]
struct Queue<T> {
    waiting: RefCell<VecDeque<(T, Reply)>>,
    senders: Cell<usize>,
}

impl<T: Batchable> RequestBatcher<T> {
    /// Gives a code for each of the item's partitions: `NETWORK_EXCEPTION` without an answer.
    pub async fn send(
        &self,
        peers: &Rc<Peers>,
        image: Arc<Image>,
        node: NodeId,
        item: T,
    ) -> Vec<ErrorCode> {
        let queue = self.0.borrow_mut().entry(node).or_default().clone();
        let ((reply, answer), count) = (oneshot::channel(), item.partition_count());
        queue.waiting.borrow_mut().push_back((item, (image, reply)));
        if queue.senders.get() < REQUESTS_PER_NODE {
            queue.senders.update(|senders| senders + 1);
            host::spawn(queue.drain(peers.clone(), node));
        }
        let codes = answer.await.ok().filter(|codes| codes.len() == count);
        codes.unwrap_or_else(|| vec![ErrorCode::NETWORK_EXCEPTION; count])
    }
}

impl<T: Batchable> Queue<T> {
    async fn drain(self: Rc<Self>, peers: Rc<Peers>, node: NodeId) {
        while let count @ 1.. = self.fitting() {
            let (items, replies): (_, Vec<_>) = self.waiting.borrow_mut().drain(..count).unzip();
            let (request, (image, _)) = (T::pack(items), &replies[count - 1]);
            match peers.call(image, node, T::version(image), &request).await {
                Ok(response) => {
                    for ((_, reply), topics) in replies.into_iter().zip(T::unpack(response)) {
                        let partitions = topics.iter().flat_map(|topic| &topic.partitions);
                        let _ = reply.send(partitions.map(|it| it.error_code).collect());
                    }
                }
                Err(error) => {
                    tracing::debug!("cannot send {:?} to node {node}: {error}", T::Request::KEY)
                }
            }
        }
        self.senders.update(|senders| senders - 1);
    }

    /// How many of the waiting items go in the next request.
    fn fitting(&self) -> usize {
        let (waiting, mut partitions) = (self.waiting.borrow(), 0);
        let fitting = waiting.iter().take_while(|(item, _)| {
            let has_room = partitions < PARTITIONS_PER_REQUEST;
            partitions += item.partition_count();
            has_room
        });
        fitting.count()
    }
}

impl Batchable for WritableTxnMarker {
    type Request = WriteTxnMarkersRequest;

    fn version(image: &Image) -> i16 {
        1 + i16::from(image.knows_transaction_version_2())
    }

    fn partition_count(&self) -> usize {
        let topics = self.topics.iter();
        topics.map(|topic| topic.partition_indexes.len()).sum()
    }

    fn pack(markers: Vec<Self>) -> WriteTxnMarkersRequest {
        WriteTxnMarkersRequest { markers }
    }

    fn unpack(
        response: WriteTxnMarkersResponse,
    ) -> impl Iterator<Item = Vec<TransactionTopicResult>> {
        response.markers.into_iter().map(|result| result.topics)
    }
}

impl Batchable for AddPartitionsToTxnTransaction {
    type Request = AddPartitionsToTxnRequest;

    fn version(_: &Image) -> i16 {
        5
    }

    fn partition_count(&self) -> usize {
        self.topics.iter().map(|topic| topic.partitions.len()).sum()
    }

    fn pack(transactions: Vec<Self>) -> AddPartitionsToTxnRequest {
        AddPartitionsToTxnRequest {
            transactions,
            ..Default::default()
        }
    }

    fn unpack(
        response: AddPartitionsToTxnResponse,
    ) -> impl Iterator<Item = Vec<TransactionTopicResult>> {
        (response.results_by_transaction.into_iter()).map(|result| result.topic_results)
    }
}
