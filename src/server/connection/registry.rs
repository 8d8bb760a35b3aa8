//! The node's open connections, for an operator to list and to close.
//!
//! The lock is taken only when a connection opens or closes, and by an operator's request. Each
//! connection alone writes its figures, with plain stores.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::ops::Bound;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, OnceLock};
use std::task::Waker;
use std::time::Instant;

use futures_util::task::AtomicWaker;
use serde::{Deserialize, Serialize};

use crate::config::BrokerConfig;
use crate::host::{self, side::lock};
use crate::security::secret::NodeLogin;
use crate::server::context::Channel;

#[derive(Default)]
pub struct Registry {
    open: Mutex<BTreeMap<u64, Arc<Entry>>>,
    opened: AtomicU64,
}

struct Entry {
    address: SocketAddr,
    listener: usize,
    user: String,
    /// As the first request gave it.
    client_id: OnceLock<String>,
    is_node: AtomicBool,
    opened: Instant,
    /// Since it was opened.
    active_ms: AtomicU64,
    requests: AtomicU64,
    bytes_in: AtomicU64,
    bytes_out: AtomicU64,
    must_close: AtomicBool,
    waker: AtomicWaker,
}

/// A connection as it was at one moment. The counts are since its login.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OpenConnection {
    /// It is not used again while the node runs.
    pub id: u64,
    pub address: SocketAddr,
    pub listener: String,
    pub user: String,
    pub client_id: String,
    /// It has proved to be another node's, or has fetched as a replica.
    pub is_node: bool,
    pub age_ms: u64,
    pub idle_ms: u64,
    pub requests: u64,
    pub bytes_in: u64,
    pub bytes_out: u64,
}

/// Keeps a connection listed until it is dropped.
pub struct Registration {
    registry: Arc<Registry>,
    id: u64,
    entry: Arc<Entry>,
    has_waker: bool,
}

impl Registry {
    pub fn add(self: &Arc<Self>, address: SocketAddr, listener: usize, user: &str) -> Registration {
        let entry = Arc::new(Entry {
            address,
            listener,
            user: user.into(),
            client_id: OnceLock::new(),
            is_node: false.into(),
            opened: host::now(),
            active_ms: 0.into(),
            requests: 0.into(),
            bytes_in: 0.into(),
            bytes_out: 0.into(),
            must_close: false.into(),
            waker: AtomicWaker::new(),
        });
        let id = self.opened.fetch_add(1, Relaxed) + 1;
        lock(&self.open).insert(id, entry.clone());
        Registration {
            registry: self.clone(),
            id,
            entry,
            has_waker: false,
        }
    }

    /// The first `count` whose ids are above `after`.
    pub fn list(&self, after: u64, count: usize, config: &BrokerConfig) -> Vec<OpenConnection> {
        let entries = {
            let open = lock(&self.open);
            let later = open.range((Bound::Excluded(after), Bound::Unbounded));
            Vec::from_iter(later.take(count).map(|(&id, entry)| (id, entry.clone())))
        };
        let describe = |(id, entry): (u64, Arc<Entry>)| {
            let age_ms = host::since(entry.opened).as_millis() as u64;
            OpenConnection {
                id,
                address: entry.address,
                listener: config.listeners[entry.listener].name.clone(),
                user: entry.user.clone(),
                client_id: entry.client_id.get().cloned().unwrap_or_default(),
                is_node: entry.is_node.load(Relaxed),
                age_ms,
                idle_ms: age_ms.saturating_sub(entry.active_ms.load(Relaxed)),
                requests: entry.requests.load(Relaxed),
                bytes_in: entry.bytes_in.load(Relaxed),
                bytes_out: entry.bytes_out.load(Relaxed),
            }
        };
        entries.into_iter().map(describe).collect()
    }

    /// Says whether it was open. It is no longer listed, and its core closes it at its next turn.
    pub fn close(&self, id: u64, address: SocketAddr) -> bool {
        let mut open = lock(&self.open);
        // After a restart the id may be another connection's.
        let Some(entry) = open.get(&id).filter(|entry| entry.address == address) else {
            return false;
        };
        entry.must_close.store(true, Release);
        entry.waker.wake();
        open.remove(&id).is_some()
    }
}

impl Registration {
    #[inline]
    pub fn must_close(&mut self, waker: &Waker) -> bool {
        if !std::mem::replace(&mut self.has_waker, true) {
            self.entry.waker.register(waker);
        }
        self.entry.must_close.load(Acquire)
    }

    /// After a turn in which something happened, and `read` bytes came.
    #[inline]
    pub fn note_activity(&self, channel: &Channel, read: usize, now: Instant) {
        let entry = &*self.entry;
        let active = now.saturating_duration_since(entry.opened);
        (entry.active_ms).store(active.as_millis() as u64, Relaxed);
        (entry.bytes_in).store(entry.bytes_in.load(Relaxed) + read as u64, Relaxed);
        entry.bytes_out.store(channel.meter.bytes_sent(), Relaxed);
        entry.requests.store(channel.answered.get(), Relaxed);
        let is_node = channel.is_follower.get() || channel.node_login.get() == NodeLogin::Proven;
        entry.is_node.store(is_node, Relaxed);
        if entry.client_id.get().is_none()
            && let Some(client_id) = channel.meter.client_id()
        {
            entry.client_id.get_or_init(|| client_id);
        }
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        lock(&self.registry.open).remove(&self.id);
    }
}
