//! Hands decided transactions to whoever writes their markers, once the decision is durable.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Duration;

use super::runtime::Runtime;
use crate::batch::Marker;
use crate::group::Now;
use crate::host::{self, Notify};
use crate::txn::{Coordinator, Prepared};

const REPLICAS_RETRY_DELAY: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Queue {
    waiting: RefCell<VecDeque<Decided>>,
    changed: Notify,
}

/// A transaction whose outcome no crash or failover can change.
pub struct Decided {
    pub transaction: Prepared,
    /// Above that of the id's earlier transactions, whichever coordinator ended those.
    pub serial: i64,
    runtime: Rc<Runtime<Coordinator>>,
}

impl Decided {
    /// `None` once this core no longer coordinates the transaction.
    pub fn marker(&self) -> Option<Marker> {
        (!self.runtime.has_ended()).then(|| Marker {
            producer_id: self.transaction.producer.id,
            producer_epoch: self.transaction.producer.epoch,
            is_commit: self.transaction.is_commit,
            coordinator_epoch: self.runtime.partition().leader_epoch(),
        })
    }

    /// Every marker must be durable.
    pub async fn complete(&self) {
        let id = &self.transaction.transactional_id;
        let complete = |ids: &mut Coordinator, now: Now| ids.complete(id, now.timestamp);
        self.runtime.decide_ahead(complete).await;
    }
}

impl Queue {
    pub async fn next(&self) -> Decided {
        self.changed
            .until(|| self.waiting.borrow_mut().pop_front())
            .await
    }
}

pub async fn collect(queue: Rc<Queue>, runtime: Rc<Runtime<Coordinator>>) {
    let take = |coordinator: &mut Coordinator| {
        Some(coordinator.take_prepared()).filter(|prepared| !prepared.is_empty())
    };
    while let Some(prepared) = runtime.until(take).await {
        host::spawn(release(queue.clone(), runtime.clone(), prepared));
    }
}

async fn release(queue: Rc<Queue>, runtime: Rc<Runtime<Coordinator>>, prepared: Vec<Prepared>) {
    let serial = runtime.partition().offsets().end.0;
    while runtime.durable().await.is_err() {
        if runtime.has_ended() {
            return;
        }
        host::sleep(REPLICAS_RETRY_DELAY).await;
    }
    let Queue { waiting, changed } = &*queue;
    waiting
        .borrow_mut()
        .extend(prepared.into_iter().map(|transaction| Decided {
            transaction,
            serial,
            runtime: runtime.clone(),
        }));
    changed.notify();
}
