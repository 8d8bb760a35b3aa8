//! Keeps this node's session open, and its lease with it.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{SetOnce, watch};

use super::messages::{ControllerRequest, Heartbeat, HeartbeatResponse, Run};
use super::node::RaftNode;
use super::recovered::until_replaced;
use super::storage::Storage;
use crate::controller::DiskWatch;
use crate::controller::writer::Published;
use crate::host::side::{self, timeout};
use crate::host::{self, clock};
use crate::ids::Timestamp;
use crate::metadata::{Clocks, Lease};

/// A node that cannot follow the quorum's log for this many sessions lets itself be fenced.
const SESSIONS_BEHIND_MAX: u32 = 5;
const BEATS_UNTIL_LOGGED: u64 = 120;

/// This run of the node, as its threads share it.
pub struct Lifecycle {
    pub run: Run,
    pub lease: Arc<Lease>,
    pub disk: Arc<DiskWatch>,
    /// Its logs are recovered.
    pub is_ready: watch::Sender<bool>,
    pub published: Published,
    /// Why the cluster will no longer have this node.
    pub expulsion: SetOnce<String>,
    pub leaving: SetOnce<()>,
}

pub async fn beat_until_leaving(node: Arc<RaftNode>, storage: Storage, lifecycle: Arc<Lifecycle>) {
    let reason = tokio::select! {
        biased;
        _ = lifecycle.leaving.wait() => return,
        reason = until_replaced(&node.transport, &storage) => reason,
        reason = beat(node.clone(), &lifecycle) => reason,
    };
    tracing::error!("stopping: {reason}");
    let _ = lifecycle.expulsion.set(reason);
}

/// Returns only if the node is expelled, with the reason.
async fn beat(node: Arc<RaftNode>, lifecycle: &Lifecycle) -> String {
    let interval = Duration::from_millis(node.config.broker_heartbeat_interval_ms);
    let session = node.session_timeout();
    let mut readiness = lifecycle.is_ready.subscribe();
    // The version to catch up with, and since when.
    let mut goal = (0, host::now());
    // The version that the cores must have seen before a lease that has lapsed is good again.
    let mut needed = None;
    let (mut is_clock_wrong, mut beats_without_time) = (false, 0);
    loop {
        if lifecycle.disk.hangs() {
            wait_for_the_disk(&node, &lifecycle.disk, interval).await;
        }
        let (leader, is_ready) = (node.leader(), *readiness.borrow_and_update());
        let sent = host::now();
        let ask = ControllerRequest::Heartbeat(Heartbeat {
            run: lifecycle.run,
            is_ready,
            is_full: lifecycle.disk.is_full(),
            clock_ms: clock::system_ms(),
        });
        let answer = tokio::select! {
            biased;
            // Bounded, so that the lease is not counted from long ago.
            answer = timeout(session, node.ask::<HeartbeatResponse>(ask, session / 2)) => answer,
            reason = failure(&node) => return reason,
        };
        let answer = match answer {
            Ok(Ok(answer)) => answer,
            Ok(Err(refusal)) => return refusal.message,
            Err(_) => continue,
        };
        let HeartbeatResponse { lease_ms, time_ms } = answer.value;
        if let Some(agreed_ms) = time_ms.filter(|_| host::since(sent) < session) {
            keep_time(agreed_ms, &mut is_clock_wrong);
        } else if clock::is_doubted() {
            beats_without_time += 1;
            if beats_without_time % BEATS_UNTIL_LOGGED == 0 {
                tracing::error!(
                    "most nodes' clocks are more than a minute apart, so retention, compaction, \
                     transaction timeouts and expiry wait until they are set right"
                );
            }
        }
        if lease_ms > 0 {
            if !lifecycle.lease.is_good(host::now()) {
                let version = *needed.get_or_insert(answer.version);
                let seen = timeout(interval, lifecycle.published.reach(version)).await;
                needed.take_if(|_| seen.is_ok());
            }
            if needed.is_none() {
                let granted = Duration::from_millis(lease_ms).min(session);
                lifecycle.lease.extend_to(sent + granted);
            }
        }
        if node.current().version >= goal.0 {
            goal = (answer.version, host::now());
        } else if host::since(goal.1) > SESSIONS_BEHIND_MAX * session {
            tracing::error!(
                "this node cannot follow the quorum's log, so it gives up its partitions"
            );
            node.reach(goal.0).await;
        }
        tokio::select! {
            biased;
            () = side::sleep_until(sent + interval) => {}
            () = node.new_leader(leader) => {}
            _ = readiness.changed() => {}
        }
    }
}

/// Without heartbeats the node is fenced, and others lead its partitions.
async fn wait_for_the_disk(node: &RaftNode, disk: &DiskWatch, interval: Duration) {
    tracing::error!(
        "the disk has not finished a write within replica.lag.time.max.ms, so this node gives up \
         its partitions until it does"
    );
    while disk.hangs() {
        let _ = timeout(node.session_timeout(), node.resign()).await;
        side::sleep(interval).await;
    }
    tracing::info!("the disk works again");
}

fn keep_time(agreed_ms: Timestamp, is_clock_wrong: &mut bool) {
    let own_ms = clock::system_ms();
    let was_wrong = std::mem::replace(is_clock_wrong, !Clocks::agree(own_ms, agreed_ms));
    clock::set(if *is_clock_wrong { agreed_ms } else { own_ms });
    if *is_clock_wrong && !was_wrong {
        let seconds = own_ms.since(agreed_ms) / 1000;
        tracing::error!(
            "this machine's clock is off by {seconds:+} s from most nodes', so the node goes by theirs"
        );
    }
}

/// Returns if Raft has stopped for good.
async fn failure(node: &RaftNode) -> String {
    match node.metrics(|metrics| metrics.running_state.clone()) {
        Ok(()) => std::future::pending().await,
        Err(fatal) => format!("the quorum has failed on this node: {fatal}"),
    }
}
