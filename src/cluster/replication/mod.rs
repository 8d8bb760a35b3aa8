//! The tasks on each core that keep its partitions' copies in step: fetchers for those that it
//! follows, in-sync proposals for those that it leads, and reports of those that are unusable.
//!
//! They sleep until the core holds a replicated partition, so a node alone pays nothing.

mod backoff;
mod faults;
mod fetcher;
mod in_sync;
mod link;
mod partition;
mod throttle;

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Controller;
use crate::runtime;
use crate::shard::Shards;
pub(super) use link::Link;

/// How often a core looks for followers that lag, and for copies that have failed.
const REVIEW_INTERVAL: Duration = Duration::from_millis(250);

/// Blocks until the controller knows of every copy that could not be opened, so that none of
/// them is elected.
pub fn start(shards: &Shards, controller: &Controller) {
    let controller = controller.clone();
    let throttle = Arc::new(throttle::Throttle::new(Instant::now()));
    shards.on_each(move |shard| async move {
        let mut faults = faults::Faults::new(shard.clone(), controller.clone());
        faults.report().await;
        runtime::spawn(async move {
            shard.replicas.changed_since(0).await;
            runtime::spawn(faults.watch());
            runtime::spawn(in_sync::maintain(shard.clone(), controller.clone()));
            fetcher::supervise(shard, controller, throttle).await;
        });
    });
}
