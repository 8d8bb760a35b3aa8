//! A core's tasks on glommio's queues.

use std::cell::{Cell, RefCell};
use std::pin::pin;
use std::task::{Context, Poll, Waker};

use futures_lite::future::poll_fn;
use glommio::{Latency, Shares, TaskQueueHandle};
use slab::Slab;

use crate::host::disk::Priority;
use crate::host::real::tasks::Running;

/// Against the default queue's 1000.
const BACKGROUND_SHARES: usize = 200;

pub struct Queues {
    /// glommio's waker of each task that has begun.
    wakers: RefCell<Slab<Waker>>,
    /// By priority.
    handles: [TaskQueueHandle; 2],
    /// Present while the driver stands back for a background task.
    driver: Cell<Option<Waker>>,
}

impl Queues {
    /// Inside the executor.
    pub fn new() -> Self {
        let background = glommio::executor().create_task_queue(
            Shares::Static(BACKGROUND_SHARES),
            Latency::NotImportant,
            "background",
        );
        Self {
            wakers: RefCell::default(),
            handles: [TaskQueueHandle::default(), background],
            driver: None.into(),
        }
    }

    /// The task is detached, because glommio leaks those that are cancelled.
    pub fn spawn(&'static self, priority: Priority, future: impl Future<Output = ()> + 'static) {
        glommio::spawn_local_into(self.run(future, priority), self.handles[priority as usize])
            .expect("both task queues live as long as the executor")
            .detach();
    }

    pub fn wake(&self, key: usize) {
        self.wakers.borrow()[key].wake_by_ref();
    }

    /// Ends once a background task has been polled. One must be runnable.
    pub async fn stand_back(&self) {
        let mut has_begun = false;
        poll_fn(|context| match std::mem::replace(&mut has_begun, true) {
            true => Poll::Ready(()),
            false => {
                self.driver.set(Some(context.waker().clone()));
                Poll::Pending
            }
        })
        .await;
    }

    async fn run(&self, future: impl Future<Output = ()>, priority: Priority) {
        let register = |context: &mut Context<'_>| {
            Poll::Ready(self.wakers.borrow_mut().insert(context.waker().clone()))
        };
        let key = poll_fn(register).await;
        let (mut future, running) = (pin!(future), Running::new(key, priority));
        poll_fn(|_| {
            let polled = running.poll(future.as_mut());
            if priority == Priority::Background {
                self.end_background_turn();
            }
            polled
        })
        .await;
        self.wakers.borrow_mut().remove(key);
    }

    /// glommio would otherwise stay with the background queue until that is empty.
    fn end_background_turn(&self) {
        let executor = glommio::executor();
        let _ = pin!(executor.yield_task_queue_now()).poll(&mut Context::from_waker(Waker::noop()));
        if let Some(driver) = self.driver.take() {
            driver.wake();
        }
    }
}
