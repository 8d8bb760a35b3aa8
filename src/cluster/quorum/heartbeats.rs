//! Keeps this node's session open, and its lease with it.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use tokio::sync::watch;
use tokio::time::timeout;

use super::messages::{Ask, Run};
use super::node::Node;
use crate::metadata::Lease;

/// A node that cannot follow the quorum's log for this many sessions lets itself be fenced.
const SESSIONS_BEHIND_MAX: u32 = 5;

/// This run of the node, as its threads share it.
pub struct Standing {
    pub run: Run,
    pub lease: Arc<Lease>,
    /// Its logs are recovered.
    pub is_ready: watch::Sender<bool>,
    /// The version of the image that every core has applied.
    pub published: watch::Sender<u64>,
    pub expulsion: OnceLock<String>,
}

impl Standing {
    pub async fn see_published(&self, version: u64) {
        let mut published = self.published.subscribe();
        // It cannot fail, since the sender is held here.
        drop(published.wait_for(|published| *published >= version).await);
    }

    /// Stops the process as SIGTERM would, but with an error.
    fn expel(&self, reason: String) {
        tracing::error!("stopping: {reason}");
        self.expulsion.get_or_init(|| reason);
        if signal_hook::low_level::raise(signal_hook::consts::SIGTERM).is_err() {
            std::process::abort();
        }
    }
}

pub async fn beat(node: Arc<Node>, standing: Arc<Standing>) {
    let interval = Duration::from_millis(node.config.broker_heartbeat_interval_ms);
    let session = node.session_timeout();
    let mut readiness = standing.is_ready.subscribe();
    // The version to catch up with, and since when.
    let mut goal = (0, Instant::now());
    // The version that the cores must have seen before a lease that has lapsed is good again.
    let mut needed = None;
    loop {
        let (leader, is_ready) = (node.leader(), *readiness.borrow_and_update());
        let sent = Instant::now();
        let ask = Ask::Heartbeat {
            run: standing.run,
            is_ready,
        };
        let answer = tokio::select! {
            // Bounded, so that the lease is not counted from long ago.
            answer = timeout(session, node.ask::<u64>(ask, session / 2)) => answer,
            reason = failure(&node) => return standing.expel(reason),
        };
        let answer = match answer {
            Ok(Ok(answer)) => answer,
            Ok(Err(refusal)) => return standing.expel(refusal.message),
            Err(_) => continue,
        };
        if answer.value > 0 {
            if !standing.lease.is_good(Instant::now()) {
                let version = *needed.get_or_insert(answer.version);
                if timeout(interval, standing.see_published(version))
                    .await
                    .is_ok()
                {
                    needed = None;
                }
            }
            if needed.is_none() {
                let granted = Duration::from_millis(answer.value).min(session);
                standing.lease.extend_to(sent + granted);
            }
        }
        if node.current().version >= goal.0 {
            goal = (answer.version, Instant::now());
        } else if goal.1.elapsed() > SESSIONS_BEHIND_MAX * session {
            tracing::error!(
                "this node cannot follow the quorum's log, so it gives up its partitions"
            );
            node.reach(goal.0).await;
        }
        tokio::select! {
            () = tokio::time::sleep_until((sent + interval).into()) => {}
            () = node.new_leader(leader) => {}
            _ = readiness.changed() => {}
        }
    }
}

/// Returns if Raft has stopped for good.
async fn failure(node: &Node) -> String {
    match node.metrics(|metrics| metrics.running_state.clone()) {
        Ok(()) => std::future::pending().await,
        Err(fatal) => format!("the quorum has failed on this node: {fatal}"),
    }
}
