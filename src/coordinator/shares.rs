//! The share coordinators, on the partitions of `__share_group_state`.

use std::rc::Rc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_lite::FutureExt;

use super::Error;
use super::coordinated::StateMachine;
use super::runtime::Runtime;
use crate::config::BrokerConfig;
use crate::group::{Budget, Now};
use crate::ids::Offset;
use crate::metadata::{Image, SHARE_STATE_TOPIC};
use crate::share::{Coordinator, Settings};
use crate::{batch, host};

/// After a trimming that failed, since each begins by writing every snapshot.
const TRIM_RETRY_DELAY: Duration = Duration::from_secs(1);

pub struct Shared {
    pub(super) budget: Rc<Budget>,
    pub(super) trim_interval: Duration,
}

impl StateMachine for Coordinator {
    const TOPIC: &str = SHARE_STATE_TOPIC;
    const SUBJECT: &str = "share partitions";
    type Shared = Shared;
    type Replay = Self;

    fn start_replay(shared: &Shared, image: &Image, batch_bytes_max: usize) -> Self {
        let settings = Settings {
            updates_per_snapshot: image.config().share_updates_per_snapshot,
            batch_bytes_max,
        };
        Self::new(settings, shared.budget.clone(), host::random::u64())
    }

    fn replay(replay: &mut Self, batch: &[u8]) -> Result<Vec<Offset>, batch::Error> {
        replay.replay(batch)
    }

    fn finish_replay(mut replay: Self, image: &Image) -> Self {
        replay.remove_topics(|id| image.topic_by_id(id).is_none(), host::now_ms());
        replay
    }

    fn on_loaded(shared: &Shared, runtime: &Rc<Runtime<Self>>) {
        host::spawn_background(keep_trimmed(runtime.clone(), shared.trim_interval));
    }

    fn follow(&mut self, config: &BrokerConfig) {
        self.settings.updates_per_snapshot = config.share_updates_per_snapshot;
    }

    fn set_batch_bytes_max(&mut self, bytes: usize) {
        self.settings.batch_bytes_max = bytes;
    }

    fn take_batches(&mut self) -> Vec<Bytes> {
        self.take_batches()
    }

    fn next_deadline(&self, _: Now) -> Option<Instant> {
        None
    }

    fn tick(&mut self, _: Now) {}
}

/// Updates add to each other, so the topic cannot be compacted.
async fn keep_trimmed(runtime: Rc<Runtime<Coordinator>>, interval: Duration) {
    while !runtime.has_ended() {
        let urgent = async {
            (runtime.until(|it| it.is_trimming_urgent().then_some(()))).await;
        };
        urgent.or(host::sleep(interval)).await;
        if trim(&runtime).await.is_err() {
            host::sleep(TRIM_RETRY_DELAY).or(runtime.ended()).await;
        }
    }
}

async fn trim(runtime: &Rc<Runtime<Coordinator>>) -> Result<(), Error> {
    runtime.check_replicas()?;
    if runtime.decide(|coordinator, _| coordinator.spare_records())? == 0 {
        return Ok(());
    }
    let (log, mut last) = (&runtime.partition().log, None);
    let new_start = log.offsets().end;
    loop {
        last = runtime.decide(|it, now| it.snapshot_after(last, now.timestamp))?;
        runtime.durable().await?;
        if last.is_none() {
            break;
        }
    }
    if let Err(error) = log.delete_before(new_start).await {
        tracing::debug!("cannot trim {SHARE_STATE_TOPIC}-{}: {error}", log.id.index);
    }
    Ok(())
}
