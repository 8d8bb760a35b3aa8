//! The steady clock, and the time of day in milliseconds since the Unix epoch, as Kafka counts it.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

#[cfg(any(test, simulation))]
use super::simulated;

use crate::ids::Timestamp;

/// For deadlines and ages.
#[inline]
pub fn now() -> Instant {
    if_simulated!(simulated::now());
    Instant::now()
}

#[inline]
pub fn since(earlier: Instant) -> Duration {
    now().saturating_duration_since(earlier)
}

/// Settings can ask for longer than an `Instant` can count.
#[inline]
pub(super) fn after(duration: Duration) -> Instant {
    const FOREVER: Duration = Duration::from_secs(100 * 365 * 24 * 3600);
    now() + duration.min(FOREVER)
}

/// What the machine's clock says.
pub fn system_ms() -> Timestamp {
    if_simulated!(Timestamp(simulated::system_ms()));
    let elapsed = SystemTime::now().duration_since(UNIX_EPOCH);
    Timestamp(elapsed.map_or(0, |elapsed| elapsed.as_millis() as i64))
}

/// A process's time of day, once a cluster has agreed on one.
pub(super) struct AgreedTime {
    origin: Instant,
    origin_ms: AtomicI64,
    is_doubted: AtomicBool,
}

impl AgreedTime {
    const UNSET: i64 = i64::MIN;

    pub fn unset(origin: Instant) -> Self {
        Self {
            origin,
            origin_ms: Self::UNSET.into(),
            is_doubted: false.into(),
        }
    }

    fn with<T>(work: impl FnOnce(&Self) -> T) -> T {
        static OWN: LazyLock<AgreedTime> = LazyLock::new(|| AgreedTime::unset(Instant::now()));
        if_simulated!(work(&simulated::agreed_time()));
        work(&OWN)
    }

    fn elapsed_ms(&self) -> i64 {
        since(self.origin).as_millis() as i64
    }
}

/// From here on the time runs steadily from `now_ms`, whatever the machine's clock jumps to.
pub fn set(now_ms: Timestamp) {
    AgreedTime::with(|time| {
        let origin_ms = now_ms.0.saturating_sub(time.elapsed_ms());
        // Rounding alone must not step the time back.
        if time.origin_ms.load(Ordering::Relaxed).abs_diff(origin_ms) > 2 {
            time.origin_ms.store(origin_ms, Ordering::Relaxed);
        }
        time.is_doubted.store(false, Ordering::Release);
    });
}

/// Until [`set`] is called, the time may be wrong.
pub fn doubt() {
    AgreedTime::with(|time| time.is_doubted.store(true, Ordering::Release));
}

/// Nothing may expire while this is true.
pub fn is_doubted() -> bool {
    AgreedTime::with(|time| time.is_doubted.load(Ordering::Acquire))
}

pub fn now_ms() -> Timestamp {
    AgreedTime::with(|time| match time.origin_ms.load(Ordering::Relaxed) {
        AgreedTime::UNSET => system_ms(),
        origin_ms => Timestamp(origin_ms).saturating_add(time.elapsed_ms()),
    })
}
