//! Threads that run blocking jobs in the order of their arrival. They inherit their core's pinning.

use std::collections::VecDeque;
use std::io;
use std::ops::RangeInclusive;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread;
use std::time::Duration;

use futures_channel::oneshot;

use crate::host::side::lock;

/// A thread beyond the pool's least ends after this long without a job.
const LONGEST_IDLE: Duration = Duration::from_secs(10);

type Job = Box<dyn FnOnce() + Send>;

/// Its threads end when it is dropped and its jobs are done.
pub struct Pool(Arc<Shared>);

struct Shared {
    name: &'static str,
    size: RangeInclusive<usize>,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    jobs: VecDeque<Job>,
    threads: usize,
    working: usize,
    is_closed: bool,
}

impl Pool {
    /// It has the least threads of `size` at once, and gains one whenever a job finds all busy.
    pub fn start(name: &'static str, size: RangeInclusive<usize>) -> io::Result<Self> {
        let pool = Self(Arc::new(Shared {
            name,
            size: size.clone(),
            state: Mutex::default(),
            changed: Condvar::new(),
        }));
        (0..*size.start()).try_for_each(|_| pool.grow())?;
        Ok(pool)
    }

    fn grow(&self) -> io::Result<()> {
        let (shared, builder) = (self.0.clone(), thread::Builder::new());
        lock(&shared.state).threads += 1;
        let started = (builder.name(shared.name.into())).spawn(move || shared.work());
        (started.map(drop)).inspect_err(|_| lock(&self.0.state).threads -= 1)
    }

    pub fn send(&self, job: impl FnOnce() + Send + 'static) {
        let mut state = lock(&self.0.state);
        state.jobs.push_back(Box::new(job));
        let has_idle = state.jobs.len() + state.working <= state.threads;
        let may_grow = state.threads < *self.0.size.end();
        // The woken thread may take this CPU at once, and must not find the lock held.
        drop(state);
        if has_idle {
            self.0.changed.notify_one();
        } else if may_grow {
            // At a limit on threads, the job waits for one of those that there are.
            let _ = self.grow();
        }
    }

    /// Sends the job at once. It runs even if the future is dropped.
    pub fn run<T: Send + 'static, J: FnOnce() -> T + Send + 'static>(
        &self,
        job: J,
    ) -> impl Future<Output = io::Result<T>> + use<T, J> {
        let (done, finished) = oneshot::channel();
        self.send(move || drop(done.send(job())));
        async { finished.await.map_err(io::Error::other) }
    }

    /// Whether a job waits although a thread is free for it.
    pub fn has_queued(&self) -> bool {
        let state = lock(&self.0.state);
        !state.jobs.is_empty() && state.working < state.threads
    }

    pub fn is_working(&self) -> bool {
        lock(&self.0.state).working > 0
    }
}

impl Shared {
    fn work(&self) {
        let (mut state, mut has_idled) = (lock(&self.state), false);
        loop {
            let is_spare = state.threads > *self.size.start();
            if let Some(job) = state.jobs.pop_front() {
                state.working += 1;
                drop(state);
                job();
                (state, has_idled) = (lock(&self.state), false);
                state.working -= 1;
            } else if state.is_closed || is_spare && has_idled {
                state.threads -= 1;
                return;
            } else if is_spare {
                let waited = self.changed.wait_timeout(state, LONGEST_IDLE);
                let (woken, wait) = waited.unwrap_or_else(PoisonError::into_inner);
                (state, has_idled) = (woken, wait.timed_out());
            } else {
                state = (self.changed.wait(state)).unwrap_or_else(PoisonError::into_inner);
                has_idled = false;
            }
        }
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        lock(&self.0.state).is_closed = true;
        self.0.changed.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use futures_lite::future::block_on;

    use super::*;

    #[test]
    fn it_grows_until_its_jobs_run_side_by_side_and_no_further() {
        let (pool, all) = (Pool::start("test", 1..=3).unwrap(), Barrier::new(3));
        let all = Arc::new(all);
        let meet = |number: usize| {
            let all = all.clone();
            pool.run(move || (all.wait(), number).1)
        };
        for (number, job) in Vec::from_iter((0..30).map(meet)).into_iter().enumerate() {
            assert_eq!(block_on(job).unwrap(), number);
        }
        assert_eq!(lock(&pool.0.state).threads, 3);
    }
}
