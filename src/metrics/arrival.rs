//! When the bytes of each read of a connection reached the machine.

use std::cell::Cell;
use std::time::Duration;

use super::{Moment, clock};
use crate::host::arrival;

/// A read is stamped with its newest packet, and a client may have gone on sending all through a
/// stall. So after a stall this long, reads start small and double, which dates the oldest requests.
pub(super) const LONG_STALL: Duration = Duration::from_millis(100);
const FIRST_READ_BYTES: usize = 64;
/// While a connection's reads come closer than this, and its bytes wait less, some go without a stamp
/// and are taken to have waited as long as the last that had one.
const BRISK_NANOSECONDS: u64 = 500_000;
const UNSTAMPED_READS: u8 = 7;

thread_local! {
    static LONG_STALLS: Cell<u32> = const { Cell::new(0) };
}

pub(super) fn note_long_stall() {
    LONG_STALLS.set(LONG_STALLS.get().wrapping_add(1));
}

pub(super) struct Arrivals {
    long_stalls: u32,
    limit: usize,
    /// When the latest read began, and how long the bytes of the latest with a stamp had waited.
    read: Moment,
    waited: u64,
    /// How many more may go without a stamp, and whether the current one does.
    unstamped_left: u8,
    is_unstamped: bool,
    /// When the bytes of the latest read from the socket itself arrived, if that is known.
    latest: Option<Moment>,
}

impl Default for Arrivals {
    fn default() -> Self {
        Self {
            // It may have waited to be accepted all through the last one.
            long_stalls: 0,
            limit: usize::MAX,
            read: 0,
            waited: 0,
            unstamped_left: 0,
            is_unstamped: false,
            latest: None,
        }
    }
}

impl Arrivals {
    /// How many bytes a read that begins `now` may take.
    #[inline]
    pub fn begin_read(&mut self, now: Moment) -> usize {
        if std::mem::replace(&mut self.long_stalls, LONG_STALLS.get()) != self.long_stalls {
            self.limit = FIRST_READ_BYTES;
        }
        let is_brisk = now.wrapping_sub(self.read).max(self.waited) < BRISK_NANOSECONDS;
        self.is_unstamped = is_brisk && self.unstamped_left > 0;
        arrival::want(!self.is_unstamped);
        self.limit
    }

    /// When the bytes arrived of a read between these two moments, or else when it `began`.
    #[inline]
    pub fn end_read(&mut self, bytes: usize, began: Moment, ended: Moment) -> Moment {
        self.limit = match bytes < self.limit {
            true => usize::MAX,
            false => self.limit.saturating_mul(2),
        };
        let previous = std::mem::replace(&mut self.read, began);
        if self.is_unstamped {
            self.unstamped_left -= 1;
            let arrived = began.saturating_sub(self.waited).max(previous);
            return *self.latest.insert(arrived);
        }
        match arrival::take() {
            Some(0) => self.latest = None,
            // Bytes arrive in order, whatever is done to the time of day meanwhile.
            Some(stamp) => self.latest = self.latest.max(Some(clock::moment_of(stamp, ended))),
            // TLS had them from an earlier read.
            None => {}
        }
        let arrived = self.latest.map_or(began, |latest| latest.min(began));
        (self.waited, self.unstamped_left) = (began - arrived, UNSTAMPED_READS);
        arrived
    }
}
