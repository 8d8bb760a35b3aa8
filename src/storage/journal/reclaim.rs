//! Frees the journal's oldest space, by syncing the segments of the partitions that need it.

use std::collections::VecDeque;
use std::rc::Rc;

use super::Journal;
use crate::host::disk::Priority;
use crate::storage::Error;

const PARTITIONS_AT_ONCE: usize = 32;

impl Journal {
    /// Late, so that each partition's write is large; and early enough that the ring rarely fills.
    fn is_old(&self, position: u64) -> bool {
        let ring = self.ring.borrow();
        ring.as_ref()
            .is_some_and(|ring| self.head.get() - position > ring.capacity / 8 * 5)
    }

    pub fn start_reclaiming(self: &Rc<Self>) {
        if self.is_old(self.tail.get()) && !self.is_reclaiming.replace(true) {
            self.disk
                .spawn(Priority::Normal, Box::pin(self.clone().reclaim()));
        }
    }

    async fn reclaim(self: Rc<Self>) {
        let mut syncing = VecDeque::new();
        loop {
            while syncing.len() < PARTITIONS_AT_ONCE
                && let Some((position, log)) =
                    self.pins.borrow_mut().pop_front_if(|it| self.is_old(it.0))
            {
                let Some(log) = log.upgrade() else { continue };
                // What it appends from now on pins the journal afresh.
                log.state.borrow_mut().pins_journal = false;
                let synced = log.sync_segments(log.offsets().end);
                syncing.push_back((position, Rc::downgrade(&log), synced));
            }
            let waiting = self.pins.borrow().front().map(|pin| pin.0);
            let oldest = syncing.front().map(|sync| sync.0).or(waiting);
            self.tail.set(oldest.unwrap_or(self.head.get()));
            self.reclaimed.notify();

            let Some((position, log, synced)) = syncing.pop_front() else {
                self.is_stuck.set(false);
                break;
            };
            if synced.await.is_err_and(|error| error != Error::Closed) {
                // The journal has the only copy of its records. The next tick tries again.
                for (position, log, _) in syncing.into_iter().rev() {
                    self.pins.borrow_mut().push_front((position, log));
                }
                self.pins.borrow_mut().push_front((position, log));
                self.is_stuck.set(true);
                self.reclaimed.notify();
                self.sync_all_segments();
                break;
            }
        }
        self.is_reclaiming.set(false);
    }

    /// Sends the appends that wait for the journal to their segments instead.
    pub(super) fn sync_all_segments(&self) {
        for log in self.pins.borrow().iter().filter_map(|pin| pin.1.upgrade()) {
            let state = &mut *log.state.borrow_mut();
            log.request_segment_sync(state, state.progress.end);
        }
    }
}
