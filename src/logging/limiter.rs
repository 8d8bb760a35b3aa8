//! Lets each place in the source write only so many lines, and counts the rest.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use foldhash::HashMap;

pub const WINDOW: Duration = Duration::from_secs(10);
const LINES_PER_WINDOW: u64 = 20;

/// A source file and a line in it.
type Site = (&'static str, u32);

#[derive(Default)]
pub struct Limiter {
    has_begun: AtomicBool,
    windows: Mutex<HashMap<Site, Window>>,
}

struct Window {
    end: Instant,
    lines: u64,
}

impl Limiter {
    pub fn begin(&self) {
        self.has_begun.store(true, Relaxed);
    }

    pub fn admit(&self, site: Site, now: Instant) -> bool {
        if !self.has_begun.load(Relaxed) {
            return true;
        }
        let mut windows = self.windows();
        let end = now + WINDOW;
        let window = windows.entry(site).or_insert(Window { end, lines: 0 });
        window.lines += 1;
        window.lines <= LINES_PER_WINDOW
    }

    /// Closes the windows that have ended, and says how many lines each of them dropped.
    pub fn take_dropped(&self, now: Instant) -> Vec<(Site, u64)> {
        self.windows()
            .extract_if(|_, window| window.end <= now)
            .filter(|(_, window)| window.lines > LINES_PER_WINDOW)
            .map(|(site, window)| (site, window.lines - LINES_PER_WINDOW))
            .collect()
    }

    fn windows(&self) -> MutexGuard<'_, HashMap<Site, Window>> {
        self.windows.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_noisy_site_is_limited_alone_and_only_for_its_window() {
        let (limiter, start) = (Limiter::default(), Instant::now());
        let admitted = |site, now| (0..100).filter(|_| limiter.admit(site, now)).count();
        assert_eq!(admitted(("a", 1), start), 100);
        limiter.begin();
        assert_eq!(admitted(("a", 1), start), 20);
        assert!(limiter.admit(("a", 2), start));
        assert_eq!(limiter.take_dropped(start + WINDOW / 2), []);
        assert_eq!(limiter.take_dropped(start + WINDOW), [(("a", 1), 80)]);
        assert_eq!(admitted(("a", 1), start + WINDOW), 20);
    }
}
