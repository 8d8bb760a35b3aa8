//! A core's tasks. Their wakers are our own, so that the driver knows when it may sleep, and so
//! that another thread can end that sleep.

use std::cell::{Cell, RefCell};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::pin::pin;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};

use futures_lite::future::{poll_fn, yield_now};
use glommio::{Latency, Shares, TaskQueueHandle};
use rustix::event::{EventfdFlags, eventfd};
use slab::Slab;

use crate::host::disk::Priority;

/// Against the default queue's 1000.
const BACKGROUND_SHARES: usize = 200;
const TIME_SLICE: Duration = Duration::from_micros(300);

thread_local! {
    static CURRENT: Cell<Option<&'static Tasks>> = const { Cell::new(None) };
}

/// Where other threads leave the tasks that they wake.
struct Inbox {
    state: Mutex<Woken>,
    event: OwnedFd,
}

#[derive(Default)]
struct Woken {
    tasks: Vec<Arc<Task>>,
    /// The core sleeps, and nobody has yet taken on waking it.
    is_asleep: bool,
}

impl Inbox {
    fn lock(&self) -> MutexGuard<'_, Woken> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn wake_core(&self) {
        rustix::io::write(&self.event, &1u64.to_ne_bytes()).expect("an event's count has room");
    }
}

struct Task {
    inbox: &'static Inbox,
    key: usize,
    priority: Priority,
    /// Only its own core uses it. It stays set once the task has ended.
    is_runnable: AtomicBool,
}

impl Wake for Task {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        let current = CURRENT.get();
        if let Some(own) = current.filter(|it| std::ptr::eq(it.inbox, self.inbox)) {
            return own.schedule(self);
        }
        let mut woken = self.inbox.lock();
        woken.tasks.push(self.clone());
        let was_asleep = std::mem::take(&mut woken.is_asleep);
        drop(woken);
        match current {
            _ if !was_asleep => {}
            // At the end of this core's turn, so that the other finds all its messages at once.
            Some(current) => current.cores_to_wake.borrow_mut().push(self.inbox),
            None => self.inbox.wake_core(),
        }
    }
}

pub(super) struct Tasks {
    inbox: &'static Inbox,
    /// glommio's waker of each task that has begun.
    wakers: RefCell<Slab<Waker>>,
    /// By priority.
    queues: [TaskQueueHandle; 2],
    runnable: [Cell<usize>; 2],
    /// Present while the driver stands back for a background task.
    driver: Cell<Option<Waker>>,
    cores_to_wake: RefCell<Vec<&'static Inbox>>,
    /// When the running task first asked whether it should yield.
    slice_began: Cell<Option<Instant>>,
}

impl Tasks {
    /// Inside the executor. Wakers may outlive the thread, so it is never freed.
    pub fn install() -> io::Result<&'static Self> {
        let inbox = Inbox {
            state: Mutex::default(),
            event: eventfd(0, EventfdFlags::CLOEXEC)?,
        };
        let background = glommio::executor().create_task_queue(
            Shares::Static(BACKGROUND_SHARES),
            Latency::NotImportant,
            "background",
        );
        let tasks = &*Box::leak(Box::new(Self {
            inbox: Box::leak(Box::new(inbox)),
            wakers: RefCell::default(),
            queues: [TaskQueueHandle::default(), background],
            runnable: Default::default(),
            driver: None.into(),
            cores_to_wake: RefCell::default(),
            slice_began: None.into(),
        }));
        CURRENT.set(Some(tasks));
        Ok(tasks)
    }

    fn current() -> &'static Self {
        CURRENT.get().expect("only a core runs tasks")
    }

    /// The descriptor that another thread writes to when it ends the driver's sleep.
    pub fn event(&self) -> RawFd {
        self.inbox.event.as_raw_fd()
    }

    pub fn has_runnable(&self, priority: Priority) -> bool {
        self.runnable[priority as usize].get() > 0
    }

    /// Whether no task can run. If so, the next wake from another thread writes to the event.
    pub fn prepare_to_sleep(&self) -> bool {
        if self.has_runnable(Priority::Normal) || self.has_runnable(Priority::Background) {
            return false;
        }
        let mut woken = self.inbox.lock();
        woken.is_asleep = woken.tasks.is_empty();
        woken.is_asleep
    }

    pub fn wake_other_cores(&self) {
        (self.cores_to_wake.borrow_mut().drain(..)).for_each(Inbox::wake_core);
    }

    /// `spare` is an empty list, kept for its capacity.
    pub fn schedule_woken(&self, spare: &mut Spare) {
        let mut woken = self.inbox.lock();
        woken.is_asleep = false;
        std::mem::swap(&mut woken.tasks, &mut spare.0);
        drop(woken);
        spare.0.drain(..).for_each(|task| self.schedule(&task));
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

    fn schedule(&self, task: &Task) {
        if !task.is_runnable.load(Relaxed) {
            task.is_runnable.store(true, Relaxed);
            self.runnable[task.priority as usize].update(|count| count + 1);
            self.wakers.borrow()[task.key].wake_by_ref();
        }
    }

    fn unschedule(&self, task: &Task, has_ended: bool) {
        let was_runnable = usize::from(task.is_runnable.load(Relaxed));
        self.runnable[task.priority as usize].update(|count| count - was_runnable);
        task.is_runnable.store(has_ended, Relaxed);
    }

    async fn run(&self, future: impl Future<Output = ()>, priority: Priority) {
        let register = |context: &mut Context<'_>| {
            Poll::Ready(self.wakers.borrow_mut().insert(context.waker().clone()))
        };
        let task = Arc::new(Task {
            inbox: self.inbox,
            key: poll_fn(register).await,
            priority,
            is_runnable: true.into(),
        });
        let (mut future, waker) = (pin!(future), Waker::from(task.clone()));
        poll_fn(|_| {
            self.unschedule(&task, false);
            self.slice_began.set(None);
            let polled = future.as_mut().poll(&mut Context::from_waker(&waker));
            if priority == Priority::Background {
                self.end_background_turn();
            }
            polled
        })
        .await;
        self.unschedule(&task, true);
        self.wakers.borrow_mut().remove(task.key);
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

#[derive(Default)]
pub(super) struct Spare(Vec<Arc<Task>>);

/// The task is detached, because glommio leaks those that are cancelled.
pub fn spawn(priority: Priority, task: impl Future<Output = ()> + 'static) {
    let tasks = Tasks::current();
    tasks.runnable[priority as usize].update(|count| count + 1);
    glommio::spawn_local_into(tasks.run(task, priority), tasks.queues[priority as usize])
        .expect("both task queues live as long as the executor")
        .detach();
}

pub async fn yield_if_needed() {
    let is_due = CURRENT.get().is_some_and(|tasks| {
        let now = Instant::now();
        let began = tasks.slice_began.get().unwrap_or(now);
        tasks.slice_began.set(Some(began));
        now - began > TIME_SLICE
    });
    if is_due {
        yield_now().await;
    }
}
