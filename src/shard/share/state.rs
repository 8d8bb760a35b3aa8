//! Carries a request about a share partition's state to its coordinator, on this node or another.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use futures_channel::oneshot;

use crate::host;
use crate::ids::NodeId;
use crate::metadata::{Image, SHARE_STATE_TOPIC};
use crate::protocol::messages::{ShareStateRequest, ShareStateTopic};
use crate::protocol::{ApiKey, ErrorCode, Refusal, Request};
use crate::shard::{Error, Location, Shard};
use crate::share::{Answer, Coordinator, Key, Operation};

/// A request is for one group, so many groups need many under way.
const REQUESTS_PER_NODE: usize = 16;
/// So that a request stays well inside what any node takes, even with the largest windows.
const PARTITIONS_PER_REQUEST: usize = 64;

/// What waits for other nodes. Each value is the [`Queue`] of its kind of request.
#[derive(Default)]
pub struct Outbox(RefCell<BTreeMap<(NodeId, ApiKey), Rc<dyn Any>>>);

type Reply<O> = oneshot::Sender<<O as Operation>::Answer>;

struct Queue<O: Operation> {
    waiting: RefCell<VecDeque<(Key, O, Reply<O>)>>,
    senders: Cell<usize>,
}

impl Shard {
    /// The node and the core that coordinate a share partition.
    fn locate_share_state(&self, key: &Key) -> Result<(NodeId, Location), Refusal> {
        let image = self.announced.borrow();
        let topic = (image.topic(SHARE_STATE_TOPIC)).ok_or(ErrorCode::NOT_COORDINATOR)?;
        let index = key.partition(topic.partitions.len());
        let at = self.locate(topic, index)?;
        Ok((topic.partitions[index as usize].leader, at))
    }

    /// Decides now if this node is the coordinator, and answers once that is durable.
    pub fn serve_share_state<O: Operation>(
        self: &Rc<Self>,
        key: Key,
        operation: O,
    ) -> impl Future<Output = Result<O::Answer, Refusal>> + use<O> {
        let at = self.locate_share_state(&key);
        let call = at.map(|(_, at)| self.run_share_operation(at, key, operation));
        async { call?.await }
    }

    fn run_share_operation<O: Operation>(
        self: &Rc<Self>,
        at: Location,
        key: Key,
        operation: O,
    ) -> impl Future<Output = Result<O::Answer, Refusal>> + use<O> {
        let step = move |coordinator: &mut Coordinator, image: &Image, now: crate::group::Now| {
            if key.index < 0 {
                let reason = "The partition id cannot be a negative number.";
                return Err(Refusal::new(ErrorCode::INVALID_REQUEST, reason));
            }
            let known = image
                .topic_by_id(key.topic)
                .and_then(|it| it.partition(key.index));
            known.ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)?;
            operation.run(coordinator, key, now.timestamp)
        };
        let call = self.call(at.core, move |owner| {
            owner.coordinators.shares.step(at.id.index, step)
        });
        async { call.await.map_err(Error::from)? }
    }

    /// One try, which may reach the coordinator twice.
    pub async fn ask_share_coordinator<O: Operation>(
        self: &Rc<Self>,
        key: &Key,
        operation: O,
    ) -> Result<O::Answer, Refusal> {
        let (node, at) = self.locate_share_state(key)?;
        if node == self.config.node_id {
            return self.run_share_operation(at, key.clone(), operation).await;
        }
        let unreachable = || {
            let reason = "The share coordinator cannot be reached.";
            Refusal::new(ErrorCode::COORDINATOR_NOT_AVAILABLE, reason)
        };
        if node.is_none() {
            return Err(unreachable());
        }
        let queue = self.shares.outbox.queue::<O>(node);
        let (reply, answer) = oneshot::channel();
        (queue.waiting.borrow_mut()).push_back((key.clone(), operation, reply));
        if queue.senders.get() < REQUESTS_PER_NODE {
            queue.senders.update(|senders| senders + 1);
            host::spawn(queue.drain(self.clone(), node));
        }
        answer.await.map_err(|_| unreachable())?.into_outcome()
    }
}

impl Outbox {
    fn queue<O: Operation>(&self, node: NodeId) -> Rc<Queue<O>> {
        let mut queues = self.0.borrow_mut();
        let queue = queues.entry((node, O::Request::KEY)).or_insert_with(|| {
            Rc::new(Queue::<O> {
                waiting: RefCell::default(),
                senders: Cell::default(),
            })
        });
        (queue.clone().downcast())
            .unwrap_or_else(|_| unreachable!("each operation has its own key"))
    }
}

impl<O: Operation> Queue<O> {
    async fn drain(self: Rc<Self>, shard: Rc<Shard>, node: NodeId) {
        while let Some((request, replies)) = self.next_request() {
            let (image, version) = (shard.image(), *O::Request::VERSIONS.end());
            match shard
                .peers
                .call(&image, node, version, &O::Request::from(request))
                .await
            {
                Ok(response) => {
                    let answers = response
                        .results
                        .into_iter()
                        .flat_map(|topic| topic.partitions);
                    for (reply, answer) in replies.into_iter().zip(answers) {
                        let _ = reply.send(answer);
                    }
                }
                Err(error) => {
                    tracing::debug!("cannot send {:?} to node {node}: {error}", O::Request::KEY);
                    // The rest would each wait as long in vain, and their coordinators may have moved.
                    self.waiting.take();
                }
            }
        }
        self.senders.update(|senders| senders - 1);
    }

    /// The oldest item, with others of its group.
    fn next_request(&self) -> Option<(ShareStateRequest<O>, Vec<Reply<O>>)> {
        let mut waiting = self.waiting.borrow_mut();
        let group = waiting.front()?.0.group.clone();
        let (mut topics, mut replies, mut place) = (Vec::new(), Vec::new(), 0);
        while place < waiting.len() && replies.len() < PARTITIONS_PER_REQUEST {
            if waiting[place].0.group != group {
                place += 1;
            } else if let Some((key, operation, reply)) = waiting.remove(place) {
                topics.push(ShareStateTopic {
                    topic_id: key.topic,
                    partitions: vec![operation],
                });
                replies.push(reply);
            }
        }
        let group_id = group.to_string();
        Some((ShareStateRequest { group_id, topics }, replies))
    }
}
