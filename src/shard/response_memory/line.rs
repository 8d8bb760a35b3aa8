//! Fetches that wait for the same room, and get it oldest first.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::pin::pin;
use std::task::{Poll, Waker};
use std::time::Instant;

use futures_lite::future::poll_fn;

use super::Need;

/// Since when it has waited, and a number that breaks ties.
type Key = (Instant, u64);

#[derive(Default)]
pub struct Line {
    waiters: RefCell<BTreeMap<Key, (Need, Waker)>>,
    joined: Cell<u64>,
}

impl Line {
    /// Whether one that came at `since` must give way. An answer does not give way to a read, since
    /// its own would then have been in vain.
    pub fn has_any_before(&self, since: Instant, need: Need) -> bool {
        let waiters = self.waiters.borrow();
        let mut older = waiters.range(..=(since, u64::MAX));
        older.any(|(_, (other, _))| need == Need::Read || *other == Need::Answer)
    }

    /// Only the oldest waiter polls its `room`. It must take its share before it next waits.
    pub async fn wait(&self, since: Instant, need: Need, room: impl Future<Output = ()>) {
        let key = (since, self.joined.replace(self.joined.get() + 1));
        let _place = Place { line: self, key };
        let mut room = pin!(room);
        poll_fn(|context| {
            let mut waiters = self.waiters.borrow_mut();
            waiters.insert(key, (need, context.waker().clone()));
            let is_first = waiters.keys().next() == Some(&key);
            drop(waiters);
            match is_first {
                true => room.as_mut().poll(context),
                false => Poll::Pending,
            }
        })
        .await;
    }
}

struct Place<'a> {
    line: &'a Line,
    key: Key,
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        let mut waiters = self.line.waiters.borrow_mut();
        waiters.remove(&self.key);
        if let Some((first, (_, waker))) = waiters.first_key_value()
            && *first > self.key
        {
            waker.wake_by_ref();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::task::Context;
    use std::time::Duration;

    use super::*;

    #[test]
    fn the_oldest_goes_first_and_one_that_leaves_holds_up_nobody() {
        let (line, has_room, start) = (Line::default(), Cell::new(false), Instant::now());
        let [mut last, mut first, mut second] = [2, 0, 1].map(|seconds| {
            let room = poll_fn(|_| match has_room.get() {
                true => Poll::Ready(()),
                false => Poll::Pending,
            });
            Box::pin(line.wait(start + Duration::from_secs(seconds), Need::Read, room))
        });
        let context = &mut Context::from_waker(Waker::noop());
        for waiter in [&mut last, &mut first, &mut second] {
            assert!(waiter.as_mut().poll(context).is_pending());
        }
        let later = start + Duration::from_secs(3);
        assert!(line.has_any_before(later, Need::Read));
        assert!(!line.has_any_before(later, Need::Answer));

        has_room.set(true);
        assert!(second.as_mut().poll(context).is_pending());
        assert!(first.as_mut().poll(context).is_ready());
        assert!(last.as_mut().poll(context).is_pending());
        drop(second);
        assert!(last.as_mut().poll(context).is_ready());
        assert!(!line.has_any_before(later, Need::Read));
    }
}
