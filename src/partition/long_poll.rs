//! A fetch's wait for `min_bytes`. The cores pool their counts of bytes, so that whichever of them
//! completes it ends the wait for all.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::task::{Poll, Waker};
use std::time::Instant;

use futures_lite::future::poll_fn;
use futures_util::task::AtomicWaker;

use super::Reader;
use crate::host;

pub struct LongPoll {
    min_bytes: usize,
    deadline: Instant,
    found: AtomicUsize,
    is_over: AtomicBool,
    /// Its client has hung up.
    is_abandoned: AtomicBool,
    /// Some core had no room for its records in time.
    is_turned_away: AtomicBool,
    /// One for each core.
    wakers: Box<[AtomicWaker]>,
}

impl LongPoll {
    pub fn new(cores: usize, min_bytes: usize, deadline: Instant) -> Arc<Self> {
        let wakers = (0..cores).map(|_| AtomicWaker::new()).collect();
        Arc::new(Self {
            min_bytes,
            deadline,
            found: 0.into(),
            is_over: false.into(),
            is_abandoned: false.into(),
            is_turned_away: false.into(),
            wakers,
        })
    }

    pub fn end(&self) {
        if !self.is_over.swap(true, Ordering::AcqRel) {
            self.wakers.iter().for_each(AtomicWaker::wake);
        }
    }

    pub fn is_over(&self) -> bool {
        self.is_over.load(Ordering::Acquire)
    }

    /// Ends the wait for records, and any wait for room that follows it.
    pub fn abandon(&self) {
        self.is_over.store(true, Ordering::Release);
        self.is_abandoned.store(true, Ordering::Release);
        self.wakers.iter().for_each(AtomicWaker::wake);
    }

    pub fn is_abandoned(&self) -> bool {
        self.is_abandoned.load(Ordering::Acquire)
    }

    pub async fn abandoned(&self, core: usize) {
        poll_fn(|context| {
            self.wakers[core].register(context.waker());
            match self.is_abandoned.load(Ordering::Acquire) {
                true => Poll::Ready(()),
                false => Poll::Pending,
            }
        })
        .await;
    }

    pub fn turn_away(&self) {
        self.is_turned_away.store(true, Ordering::Release);
    }

    pub fn is_turned_away(&self) -> bool {
        self.is_turned_away.load(Ordering::Acquire)
    }

    pub(super) fn min_bytes(&self) -> usize {
        self.min_bytes
    }

    pub async fn wait(&self, core: usize, readers: &[Reader]) {
        let add = |sum: usize, reader: &Reader| Some(sum + reader.readable_bytes(self.min_bytes)?);
        let mut listeners = Vec::new();
        let listen = |waker: &Waker| {
            if listeners.is_empty() {
                listeners.extend(readers.iter().flat_map(|it| it.listen(waker)));
            }
        };
        (self.wait_for(core, || readers.iter().try_fold(0, add), listen)).await;
    }

    /// `readable` counts the core's bytes, or gives `None` to end the wait. `listen` sees to it that
    /// the task is woken when that may have changed.
    pub async fn wait_for(
        &self,
        core: usize,
        mut readable: impl FnMut() -> Option<usize>,
        mut listen: impl FnMut(&Waker),
    ) {
        let mut timeout = pin!(host::sleep_until(self.deadline));
        let mut counted = 0;
        poll_fn(|context| {
            let is_enough = readable().is_none_or(|bytes| {
                let more = bytes.saturating_sub(counted);
                counted += more;
                self.found.fetch_add(more, Ordering::AcqRel) + more >= self.min_bytes
            });
            if is_enough || timeout.as_mut().poll(context).is_ready() {
                self.wakers[core].take();
                self.end();
                return Poll::Ready(());
            }
            listen(context.waker());
            self.wakers[core].register(context.waker());
            if self.is_over() {
                Poll::Ready(())
            } else {
                Poll::Pending
            }
        })
        .await;
    }
}
