//! When the bytes of each read of a connection reached the machine.

use std::cell::Cell;
use std::time::Duration;

use super::{Moment, clock};
use crate::host::arrival;

/// A read is stamped with its newest packet, and a client may have gone on sending all through a
/// stall. So after a stall this long, reads start small and double, which dates the oldest requests.
pub(super) const LONG_STALL: Duration = Duration::from_millis(100);
const FIRST_READ_BYTES: usize = 64;

thread_local! {
    static LONG_STALLS: Cell<u32> = const { Cell::new(0) };
}

pub(super) fn note_long_stall() {
    LONG_STALLS.set(LONG_STALLS.get().wrapping_add(1));
}

pub(super) struct Arrivals {
    long_stalls: u32,
    limit: usize,
    /// Of the latest read from the socket itself, if that had a stamp.
    latest: Option<Moment>,
}

impl Default for Arrivals {
    fn default() -> Self {
        Self {
            // It may have waited to be accepted all through the last one.
            long_stalls: 0,
            limit: usize::MAX,
            latest: None,
        }
    }
}

impl Arrivals {
    /// How many bytes the read may take.
    #[inline]
    pub fn begin_read(&mut self) -> usize {
        // That would be another socket's.
        arrival::take();
        if std::mem::replace(&mut self.long_stalls, LONG_STALLS.get()) != self.long_stalls {
            self.limit = FIRST_READ_BYTES;
        }
        self.limit
    }

    /// When the bytes of a read that ended `now` arrived, or else `now`.
    #[inline]
    pub fn end_read(&mut self, bytes: usize, now: Moment) -> Moment {
        self.limit = match bytes < self.limit {
            true => usize::MAX,
            false => self.limit.saturating_mul(2),
        };
        match arrival::take() {
            Some(0) => self.latest = None,
            // Bytes arrive in order, whatever is done to the time of day meanwhile.
            Some(stamp) => self.latest = self.latest.max(Some(clock::moment_of(stamp, now))),
            // TLS had them from an earlier read.
            None => {}
        }
        self.latest.unwrap_or(now)
    }
}
