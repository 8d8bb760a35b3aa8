//! A fetch's wait for `min_bytes`. The cores pool their counts of bytes, so that whichever of them
//! completes it ends the wait for all.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::task::Poll;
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
            wakers,
        })
    }

    pub fn end(&self) {
        if !self.is_over.swap(true, Ordering::AcqRel) {
            self.wakers.iter().for_each(AtomicWaker::wake);
        }
    }

    pub async fn wait(&self, core: usize, readers: &[Reader]) {
        let mut timeout = pin!(host::sleep_until(self.deadline));
        let mut listeners = Vec::new();
        let mut counted = 0;
        poll_fn(|context| {
            let readable =
                |sum: usize, reader: &Reader| Some(sum + reader.readable_bytes(self.min_bytes)?);
            let is_enough = readers.iter().try_fold(0, readable).is_none_or(|bytes| {
                let more = bytes.saturating_sub(counted);
                counted += more;
                self.found.fetch_add(more, Ordering::AcqRel) + more >= self.min_bytes
            });
            if is_enough || timeout.as_mut().poll(context).is_ready() {
                self.wakers[core].take();
                self.end();
                return Poll::Ready(());
            }
            if listeners.is_empty() {
                listeners.extend(readers.iter().flat_map(|it| it.listen(context.waker())));
            }
            self.wakers[core].register(context.waker());
            if self.is_over.load(Ordering::Acquire) {
                Poll::Ready(())
            } else {
                Poll::Pending
            }
        })
        .await;
    }
}
