//! The coordinators of transactions, on the partitions of `__transaction_state`.

use std::rc::Rc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_lite::FutureExt;

use super::coordinated::{Coordinated, StateMachine};
use super::runtime::Runtime;
use super::{Error, prepared};
use crate::config::BrokerConfig;
use crate::group::Now;
use crate::ids::{Offset, Timestamp};
use crate::metadata::{Image, TRANSACTIONS_TOPIC};
use crate::protocol::ErrorCode;
use crate::txn::{self, Coordinator};
use crate::{batch, host};

/// Deadlines are on the wall clock, which may be set forward meanwhile.
const LONGEST_SLEEP_MS: i64 = 10_000;
/// Deadlines that a doubted clock has passed are looked at again this often.
const DOUBTED_SLEEP_MS: i64 = 100;
/// For how long after a transaction's end its id's requests wait for the markers. A client that is
/// told to try again backs off for much longer than those take. Later ones are answered at once,
/// since other ids' questions may share their request.
const COMPLETION_WAIT_MS: i64 = 1000;

pub struct Shared {
    pub(super) budget: Rc<txn::Budget>,
    pub(super) decided: Rc<prepared::Queue>,
}

impl Coordinated<Coordinator> {
    /// Runs `step` with the id and the time, and waits until its verdict is durable. If it meets a
    /// transaction that is ending, it runs again when that is complete.
    pub async fn step_on_id<R>(
        &self,
        index: i32,
        id: &str,
        step: impl Fn(&mut Coordinator, &str, Timestamp) -> Result<R, ErrorCode>,
    ) -> Result<Result<R, ErrorCode>, Error> {
        let (runtime, mut first_deadline) = (self.runtime(index)?, None);
        loop {
            let (verdict, ending_for_ms) = runtime.decide(|coordinator, now| {
                let verdict = step(coordinator, id, now.timestamp);
                let since = coordinator.prepared_at(id);
                (verdict, since.map_or(0, |it| now.timestamp.since(it)))
            })?;
            let left_ms = COMPLETION_WAIT_MS - ending_for_ms.clamp(0, COMPLETION_WAIT_MS);
            let deadline =
                *first_deadline.get_or_insert(host::now() + Duration::from_millis(left_ms as u64));
            if !matches!(verdict, Err(ErrorCode::CONCURRENT_TRANSACTIONS))
                || host::now() >= deadline
            {
                return runtime.durable().await.map(|()| verdict);
            }
            let completed = async {
                (runtime.until(|coordinator| (!coordinator.is_prepared(id)).then_some(()))).await;
            };
            completed.or(host::sleep_until(deadline)).await;
        }
    }

    /// How many transactional ids this core coordinates, and how many have an open transaction.
    pub async fn counts(&self) -> (usize, usize) {
        let mut total = (0, 0);
        let add = |coordinator: &Coordinator| {
            let (ids, open) = coordinator.counts();
            total = (total.0 + ids, total.1 + open);
        };
        self.inspect(add).await;
        total
    }
}

impl StateMachine for Coordinator {
    const TOPIC: &str = TRANSACTIONS_TOPIC;
    const SUBJECT: &str = "transactions";
    type Shared = Shared;
    type Replay = Self;

    fn start_replay(shared: &Shared, image: &Image, batch_bytes_max: usize) -> Self {
        let settings = txn::Settings {
            timeout_max_ms: image.config().transaction_max_timeout_ms,
            id_expiration_ms: image.config().transactional_id_expiration_ms,
            batch_bytes_max,
        };
        Self::new(settings, shared.budget.clone())
    }

    fn replay(replay: &mut Self, batch: &[u8]) -> Result<Vec<Offset>, batch::Error> {
        replay.replay(batch)
    }

    fn finish_replay(mut replay: Self, image: &Image) -> Self {
        replay.follow(image.config());
        replay.resume();
        replay
    }

    fn follow(&mut self, config: &BrokerConfig) {
        self.set_id_expiration_ms(config.transactional_id_expiration_ms);
    }

    fn on_loaded(shared: &Shared, runtime: &Rc<Runtime<Self>>) {
        host::spawn(prepared::collect(shared.decided.clone(), runtime.clone()));
    }

    fn set_batch_bytes_max(&mut self, bytes: usize) {
        self.settings.batch_bytes_max = bytes;
    }

    fn take_batches(&mut self) -> Vec<Bytes> {
        self.take_batches()
    }

    fn next_deadline(&self, now: Now) -> Option<Instant> {
        let left_ms = self.next_deadline_ms()?.since(now.timestamp);
        let least_ms = DOUBTED_SLEEP_MS * i64::from(host::clock::is_doubted());
        Some(now.instant + Duration::from_millis(left_ms.clamp(least_ms, LONGEST_SLEEP_MS) as u64))
    }

    fn tick(&mut self, now: Now) {
        if !host::clock::is_doubted() {
            self.tick(now.timestamp);
        }
    }
}
