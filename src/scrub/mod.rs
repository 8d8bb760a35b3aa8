//! Finds damage before a client does, and mends it.
//!
//! One task of the node has each segment read in turn by the core that owns it, and a leader compares
//! what it reads with its followers. Damage raises an alarm on its core, whoever finds it. That core's
//! mender then asks the other replicas for the lost batches. `schedule` and `case` decide, and do no I/O.

mod case;
mod compare;
mod examination;
mod mender;
mod messages;
mod schedule;
mod scrubber;
mod verification;

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use async_lock::Mutex;
use futures_channel::oneshot;

use crate::host;
use crate::ids::Timestamp;
use crate::shard::{Location, Shard};
pub use compare::answer_digest;
pub use mender::answer_copy;
pub use messages::*;
pub use verification::{follow_verifying, start_verifying};

/// The scrubber and `skidway verify` are run from this core.
const FIRST_CORE: usize = 0;

/// One core's part.
#[derive(Default)]
pub struct Scrubbing {
    /// On the first core, while the scrubber is on.
    pub progress: Cell<Option<Progress>>,
    verification: RefCell<Option<Arc<verification::Verification>>>,
    /// Held while a partition is mended or repaired.
    mending: Mutex<()>,
}

#[derive(Clone, Copy)]
pub struct Progress {
    /// Everything that the node held at this time has been read since.
    pub scrubbed_since_ms: Timestamp,
    /// Of the pass that is under way, or 1 between two.
    pub ratio: f64,
}

pub fn start(shard: Rc<Shard>) {
    if shard.core == FIRST_CORE {
        host::spawn_background(scrubber::run(shard.clone()));
    }
    host::spawn_background(mender::run(shard));
}

/// Runs `work` on a core, behind all that clients wait for.
async fn in_background<F: Future<Output: Send> + 'static>(
    shard: &Rc<Shard>,
    core: usize,
    work: impl FnOnce(Rc<Shard>) -> F + Send + 'static,
) -> F::Output {
    let answer = shard.call(core, |owner| async {
        let (reply, answer) = oneshot::channel();
        let task = work(owner);
        host::spawn_background(async move { drop(reply.send(task.await)) });
        answer.await
    });
    answer.await.expect("a core runs every task to its end")
}

/// Every replica of the node in the order of their ids, with what scrubbing it costs in bytes.
async fn list_replicas(shard: &Rc<Shard>) -> Vec<(Location, u64)> {
    let mut all = Vec::new();
    for core in 0..shard.cores() {
        let list = move |owner: Rc<Shard>| async move {
            owner.replicas.open_first(owner.replicas.unopened()).await;
            let mut listed = Vec::new();
            for (id, partition) in owner.replicas.held() {
                let cost = partition.map_or(0, |it| it.log.scrub_cost(it.offsets().start));
                listed.push((Location { core, id }, cost));
                host::yield_if_needed().await;
            }
            listed
        };
        all.extend(in_background(shard, core, list).await);
    }
    all.sort_unstable_by_key(|(at, _)| at.id);
    all
}
