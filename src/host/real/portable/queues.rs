//! A core's runnable tasks, which its driver polls itself. tokio's own queue has no priorities.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::task::Waker;

use futures_util::future::LocalBoxFuture;
use slab::Slab;

use crate::host::disk::Priority;
use crate::host::real::tasks::Running;

type Task = (Running, LocalBoxFuture<'static, ()>);

#[derive(Default)]
pub struct Queues {
    /// One is taken out while it is polled, since it may spawn others.
    tasks: RefCell<Slab<Option<Task>>>,
    /// By priority. A task that woke itself as it ended leaves a key that costs one needless poll.
    runnable: [RefCell<VecDeque<usize>>; 2],
    /// Present while the driver sleeps.
    pub driver: Cell<Option<Waker>>,
}

impl Queues {
    pub fn spawn(&self, priority: Priority, future: LocalBoxFuture<'static, ()>) {
        let mut tasks = self.tasks.borrow_mut();
        let key = tasks.vacant_key();
        tasks.insert(Some((Running::new(key, priority), future)));
        self.wake(key, priority);
    }

    pub fn wake(&self, key: usize, priority: Priority) {
        self.runnable[priority as usize].borrow_mut().push_back(key);
        if let Some(driver) = self.driver.take() {
            driver.wake();
        }
    }

    /// Polls each task that is runnable now, and none that those wake.
    pub fn run_all(&self, priority: Priority) {
        let count = self.runnable[priority as usize].borrow().len();
        (0..count).for_each(|_| self.run_first(priority));
    }

    pub fn run_first(&self, priority: Priority) {
        let take = |key| Some((key, self.tasks.borrow_mut().get_mut(key)?.take()?));
        let first = self.runnable[priority as usize].borrow_mut().pop_front();
        let Some((key, (running, mut future))) = first.and_then(take) else {
            return;
        };
        if running.poll(future.as_mut()).is_ready() {
            self.tasks.borrow_mut().remove(key);
        } else {
            self.tasks.borrow_mut()[key] = Some((running, future));
        }
    }
}
