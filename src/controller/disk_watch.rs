//! Tells whether this node's disk hangs or is full. Heartbeats touch no disk, so they would not show it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crate::config::BrokerConfig;
use crate::host;
use crate::host::disk::File;
use crate::host::side::{self, lock};

const NOT_PROBING: u64 = u64::MAX;
const PROBES_PER_TIMEOUT: u32 = 4;

pub struct DiskWatch {
    pub timeout: Duration,
    origin: Instant,
    /// When the probe under way began, in milliseconds after `origin`.
    probe_began: AtomicU64,
    cores: Mutex<BTreeMap<usize, DiskStatus>>,
}

/// What one core has found.
pub struct DiskStatus {
    /// Some log's sync has not finished in time.
    pub is_stuck: bool,
    pub is_full: bool,
}

impl DiskWatch {
    /// A task writes and syncs now and then, since a node that only reads or creates topics
    /// would hang without any log waiting for a sync.
    pub fn start(thread: &side::Thread, data_dir: &Path, config: &BrokerConfig) -> Arc<Self> {
        // A leader gets as long as its followers do.
        let timeout_ms = (config.replica_lag_time_max_ms).max(config.broker_session_timeout_ms);
        let watch = Arc::new(Self {
            timeout: Duration::from_millis(timeout_ms),
            origin: host::now(),
            probe_began: NOT_PROBING.into(),
            cores: Mutex::default(),
        });
        thread.spawn(watch.clone().keep_probing(data_dir.into()));
        watch
    }

    async fn keep_probing(self: Arc<Self>, data_dir: PathBuf) {
        let mut file: Option<Box<dyn File>> = None;
        loop {
            side::sleep(self.timeout / PROBES_PER_TIMEOUT).await;
            self.probe_began.store(self.millis(), Ordering::Relaxed);
            let data_dir = data_dir.clone();
            // An error is an answer too. The logs deal with their own.
            let probe = side::on_disk(move |fs| {
                (file.or_else(|| fs.temporary(&data_dir).ok()))
                    .filter(|file| file.write_at(&[1], 0).is_ok() && file.sync().is_ok())
            });
            file = probe.await.ok().flatten();
            self.probe_began.store(NOT_PROBING, Ordering::Relaxed);
        }
    }

    fn millis(&self) -> u64 {
        host::since(self.origin).as_millis() as u64
    }

    pub fn note_core(&self, core: usize, status: DiskStatus) {
        lock(&self.cores).insert(core, status);
    }

    pub fn is_full(&self) -> bool {
        lock(&self.cores).values().any(|core| core.is_full)
    }

    pub fn hangs(&self) -> bool {
        let probing_ms = (self.millis()).saturating_sub(self.probe_began.load(Ordering::Relaxed));
        Duration::from_millis(probing_ms) > self.timeout
            || lock(&self.cores).values().any(|core| core.is_stuck)
    }
}
