//! A core's tasks. Their wakers are our own, so that the driver knows when it may sleep, and so
//! that another thread can end that sleep.

use std::cell::{Cell, RefCell};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::pin::Pin;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};

use futures_lite::future::yield_now;
use rustix::event::{EventfdFlags, eventfd};

use super::{IoKind, portable, uring};
use crate::host::disk::Priority;

const TIME_SLICE: Duration = Duration::from_micros(300);

thread_local! {
    static CURRENT: Cell<Option<&'static Tasks>> = const { Cell::new(None) };
}

/// Where other threads leave the tasks that they wake.
pub(super) struct Inbox {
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
    pub fn new() -> io::Result<Self> {
        Ok(Self {
            state: Mutex::default(),
            event: eventfd(0, EventfdFlags::CLOEXEC)?,
        })
    }

    /// What another thread writes to when it ends the driver's sleep.
    pub fn event(&self) -> BorrowedFd<'_> {
        self.event.as_fd()
    }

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

/// Where runnable tasks wait for their turn.
pub(super) enum Queues {
    Uring(&'static uring::Queues),
    Portable(&'static portable::Queues),
}

pub(super) struct Tasks {
    inbox: &'static Inbox,
    queues: Queues,
    /// By priority.
    runnable: [Cell<usize>; 2],
    cores_to_wake: RefCell<Vec<&'static Inbox>>,
    /// When the running task first asked whether it should yield.
    slice_began: Cell<Option<Instant>>,
}

impl Tasks {
    /// Wakers may outlive the thread, so it is never freed.
    pub fn install(inbox: Inbox, queues: Queues) -> &'static Self {
        let tasks = &*Box::leak(Box::new(Self {
            inbox: Box::leak(Box::new(inbox)),
            queues,
            runnable: Default::default(),
            cores_to_wake: RefCell::default(),
            slice_began: None.into(),
        }));
        CURRENT.set(Some(tasks));
        tasks
    }

    pub fn current() -> &'static Self {
        CURRENT.get().expect("only a core runs tasks")
    }

    pub fn io(&self) -> IoKind {
        match self.queues {
            Queues::Uring(_) => IoKind::Uring,
            Queues::Portable(_) => IoKind::Portable,
        }
    }

    pub fn event(&self) -> BorrowedFd<'_> {
        self.inbox.event()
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

    /// Spares other threads the write to the event.
    pub fn note_awake(&self) {
        self.inbox.lock().is_asleep = false;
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

    fn schedule(&self, task: &Task) {
        if !task.is_runnable.load(Relaxed) {
            task.is_runnable.store(true, Relaxed);
            self.runnable[task.priority as usize].update(|count| count + 1);
            match self.queues {
                Queues::Uring(queues) => queues.wake(task.key),
                Queues::Portable(queues) => queues.wake(task.key, task.priority),
            }
        }
    }

    fn unschedule(&self, task: &Task, has_ended: bool) {
        let was_runnable = usize::from(task.is_runnable.load(Relaxed));
        self.runnable[task.priority as usize].update(|count| count - was_runnable);
        task.is_runnable.store(has_ended, Relaxed);
    }
}

/// A task that has begun, as its queues hold it.
pub(super) struct Running {
    tasks: &'static Tasks,
    task: Arc<Task>,
    waker: Waker,
}

impl Running {
    /// `key` is what its queues know it by.
    pub fn new(key: usize, priority: Priority) -> Self {
        let tasks = Tasks::current();
        let task = Arc::new(Task {
            inbox: tasks.inbox,
            key,
            priority,
            is_runnable: true.into(),
        });
        let waker = Waker::from(task.clone());
        Self { tasks, task, waker }
    }

    #[inline]
    pub fn poll(&self, future: Pin<&mut (impl Future<Output = ()> + ?Sized)>) -> Poll<()> {
        self.tasks.unschedule(&self.task, false);
        self.tasks.slice_began.set(None);
        let polled = future.poll(&mut Context::from_waker(&self.waker));
        if polled.is_ready() {
            self.tasks.unschedule(&self.task, true);
        }
        polled
    }
}

#[derive(Default)]
pub(super) struct Spare(Vec<Arc<Task>>);

pub fn spawn(priority: Priority, task: impl Future<Output = ()> + 'static) {
    let tasks = Tasks::current();
    tasks.runnable[priority as usize].update(|count| count + 1);
    match tasks.queues {
        Queues::Uring(queues) => queues.spawn(priority, task),
        Queues::Portable(queues) => queues.spawn(priority, Box::pin(task)),
    }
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
