//! Limits the bytes that one kind of I/O has in the disk's queue, where later I/O waits for them.

use std::cell::Cell;

use async_lock::Mutex;

use crate::host::Notify;

#[derive(Default)]
pub(super) struct InFlight {
    bytes: Cell<u64>,
    /// Operations take turns in the order of their arrival.
    line: Mutex<()>,
    finished: Notify,
}

/// An operation in flight.
pub(super) struct Permit<'a>(&'a InFlight, u64);

impl InFlight {
    /// Waits until fewer bytes than `limit` gives are in flight, if it gives any.
    pub async fn admit(&self, size: u64, limit: impl Fn() -> Option<u64>) -> Permit<'_> {
        let _first = self.line.lock().await;
        let has_room = || limit().is_none_or(|limit| self.bytes.get() < limit);
        self.finished.until_true(has_room).await;
        self.bytes.update(|bytes| bytes + size);
        Permit(self, size)
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        self.0.bytes.update(|bytes| bytes - self.1);
        self.0.finished.notify();
    }
}
