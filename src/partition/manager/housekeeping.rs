//! A core's periodic work.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use futures_lite::future;

use super::ReplicaManager;
use crate::config::MemoryUse;
use crate::host::{self, now_ms};
use crate::storage;

const PRODUCER_CHECK_INTERVAL: Duration = Duration::from_secs(30);
const RETENTION_INTERVAL_WHEN_FULL: Duration = Duration::from_secs(1);
/// The files of this many segments are looked at in a second, so that a wide broker does not feel it.
const SEGMENTS_CHECKED_PER_SECOND: usize = 64;

impl ReplicaManager {
    pub(super) fn start_housekeeping(self: &Rc<Self>) {
        let all = || self.clone();
        host::spawn(all().every(storage::TICK, async |all| all.store.tick()));
        host::spawn_background(all().keep_retention());
        host::spawn_background(all().every(PRODUCER_CHECK_INTERVAL, Self::expire_producers));
        host::spawn_background(all().every(Duration::from_secs(1), Self::check_files));
        if self.config.log_cleaner_enable {
            host::spawn_background(self.clone().compact());
        }
    }

    async fn compact(self: Rc<Self>) {
        let mut cleaner = storage::Cleaner::new(0);
        let rate = cleaner.rate.clone();
        // It would otherwise find nothing to do, and back off.
        self.unopened.wait_for_all().await;
        while !self.is_stopping.get() {
            cleaner.map_bytes =
                (self.applied().config().memory_budget(self.cores)).bytes(MemoryUse::Cleaner);
            let follow_rate = async {
                let setting = || self.applied().config().log_cleaner_bytes_per_second;
                loop {
                    let all = setting();
                    rate.set(all.map(|all| all / self.cores as f64));
                    self.settings_changed.until_true(|| setting() != all).await;
                }
            };
            let clean = async { self.may_delete() && cleaner.clean(&self.logs(), now_ms).await };
            if !future::or(follow_rate, clean).await {
                self.back_off().await;
            }
        }
    }

    /// A change of the setting ends the rest.
    async fn back_off(&self) {
        let setting = || self.applied().config().log_cleaner_backoff_ms;
        let backoff_ms = setting();
        let changed = self.settings_changed.until_true(|| setting() != backoff_ms);
        future::or(
            host::sleep(Duration::from_millis(backoff_ms as u64)),
            changed,
        )
        .await;
    }

    async fn every(self: Rc<Self>, interval: Duration, work: impl AsyncFn(&Self)) {
        loop {
            host::sleep(interval).await;
            if self.is_stopping.get() {
                return;
            }
            work(&self).await;
        }
    }

    /// A small volume fills long before the next check is due.
    async fn keep_retention(self: Rc<Self>) {
        let interval = Duration::from_millis(self.config.log_retention_check_interval_ms as u64);
        let (step, waited) = (
            interval.min(RETENTION_INTERVAL_WHEN_FULL),
            Cell::new(Duration::ZERO),
        );
        let check = async |all: &Self| {
            waited.set(waited.get() + step);
            if waited.get() >= interval || !all.store.has_room() {
                waited.take();
                all.enforce_retention().await;
            }
        };
        self.every(step, check).await;
    }

    async fn enforce_retention(&self) {
        let may_go_on = || !self.is_stopping.get() && self.may_delete();
        for log in self.logs().iter().take_while(|_| may_go_on()) {
            if let Err(error) = log.enforce_retention(now_ms()).await
                && log.check_readable().is_ok()
            {
                tracing::error!("cannot delete old segments: {error}");
            }
            host::yield_if_needed().await;
        }
    }

    async fn check_files(&self) {
        let mut checked = 0;
        for log in self.logs().iter().take_while(|_| !self.is_stopping.get()) {
            checked += log.check_files().await.max(1);
            let seconds = checked / SEGMENTS_CHECKED_PER_SECOND;
            checked %= SEGMENTS_CHECKED_PER_SECOND;
            if seconds > 0 {
                host::sleep(Duration::from_secs(seconds as u64)).await;
            }
        }
    }

    async fn expire_producers(&self) {
        let expiration_ms = self.applied().config().producer_id_expiration_ms;
        // A producer that is forgotten too early has its retries stored twice.
        for partition in self.partitions().iter().take_while(|_| self.may_delete()) {
            partition.expire_producers(now_ms(), expiration_ms);
            host::yield_if_needed().await;
        }
    }
}
