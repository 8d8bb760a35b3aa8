//! The threads that wait for the disk on a core's behalf, and their share of its CPU.

use std::cell::Cell;
use std::io;
use std::time::{Duration, Instant};

use crate::host::real::pool::Pool;

/// As many writes as the journal has in flight, and its sync.
const JOURNAL_THREADS: usize = 5;
/// For each other kind of work. It is how deep the disk's queue gets.
const MOST_THREADS: usize = 32;
/// How often a busy core lets the threads whose calls have ended say so.
const PATIENCE: Duration = Duration::from_micros(100);

thread_local! {
    static CURRENT: Cell<Option<&'static DiskThreads>> = const { Cell::new(None) };
}

/// Each kind has threads of its own, so that a crowd of slow syncs holds up no producer or reader.
#[derive(Clone, Copy)]
pub enum Work {
    Journal,
    Transfer,
    Sync,
}

pub struct DiskThreads([Pool; 3]);

impl DiskThreads {
    pub fn start() -> io::Result<Self> {
        Ok(Self([
            Pool::start("disk-journal", 1..=JOURNAL_THREADS)?,
            Pool::start("disk-transfer", 1..=MOST_THREADS)?,
            Pool::start("disk-sync", 1..=MOST_THREADS)?,
        ]))
    }

    pub fn make_current(self) -> &'static Self {
        let threads = &*Box::leak(Box::new(self));
        CURRENT.set(Some(threads));
        threads
    }

    pub fn current() -> &'static Self {
        CURRENT.get().expect("only a core has disk threads")
    }

    pub fn of(&self, work: Work) -> &Pool {
        &self.0[work as usize]
    }

    /// Whether there is a job that no thread has begun.
    pub fn have_queued(&self) -> bool {
        self.0.iter().any(Pool::has_queued)
    }

    fn are_working(&self) -> bool {
        self.0.iter().any(Pool::is_working)
    }
}

/// Gives the CPU to the disk threads between two turns of a busy core.
///
/// They run at once when the core sleeps, but otherwise only when its time slice ends, which takes
/// milliseconds. They need the CPU twice for each call: to begin it, and to report its end.
pub struct Handoff {
    /// When they last had the chance to run.
    last_chance: Instant,
    not_before: Instant,
}

impl Handoff {
    pub fn new() -> Self {
        let now = Instant::now();
        Self {
            last_chance: now,
            not_before: now,
        }
    }

    pub fn note_sleep(&mut self, ended: Instant) {
        self.last_chance = ended;
    }

    pub fn is_due(&self, threads: &DiskThreads, now: Instant) -> bool {
        let is_overdue = || now >= self.last_chance + PATIENCE && threads.are_working();
        now >= self.not_before && (threads.have_queued() || is_overdue())
    }

    pub fn run(&mut self, now: Instant) {
        std::thread::yield_now();
        self.last_chance = Instant::now();
        // Another program on this CPU takes a whole slice each time. The core keeps as much for itself.
        let given = self.last_chance - now;
        if given > 10 * PATIENCE {
            self.not_before = self.last_chance + given;
        }
    }
}
