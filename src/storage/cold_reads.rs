//! Keeps reads of old records from filling the disk's queue ahead of the writes that producers
//! wait for. While none waits for the disk, a core reads without limit.

use super::in_flight::{InFlight, Permit};
use super::recent::Recent;

/// Under this many bytes in flight, a further read may always begin.
const LEAST_LIMIT: u64 = 256 << 10;
/// The limit grows to this part of a tick's appends, so that heavy writing cannot starve readers.
const APPENDED_PER_BYTE: u64 = 128;

#[derive(Default)]
pub(super) struct ColdReads {
    in_flight: InFlight,
    /// The bytes of the appends that wait for the disk.
    appended: Recent,
}

impl ColdReads {
    pub fn appended(&self, size: u64) {
        self.appended.add(size);
    }

    pub fn tick(&self) {
        self.appended.tick();
    }

    /// How many bytes may be in flight, if that is limited now.
    pub fn limit(&self) -> Option<u64> {
        let appended = self.appended.per_tick();
        (appended > 0).then(|| (appended / APPENDED_PER_BYTE).max(LEAST_LIMIT))
    }

    pub async fn admit(&self, size: u64) -> Permit<'_> {
        self.in_flight.admit(size, || self.limit()).await
    }
}
