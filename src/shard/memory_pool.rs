//! A share of a core's memory budget, which connections draw on and wait for.

use std::cell::Cell;
use std::rc::Rc;
use std::task::{Context, Poll};

use crate::host::{Listener, Notify};

/// Large takers stop at three quarters, so that small requests are served whatever they hold.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Class {
    Small,
    Large,
}

pub struct MemoryPool {
    limit: usize,
    used: Cell<usize>,
    room: [Notify; 2],
}

impl MemoryPool {
    pub fn new(limit: usize) -> Rc<Self> {
        Rc::new(Self {
            limit,
            used: 0.into(),
            room: Default::default(),
        })
    }

    pub fn limit(&self, class: Class) -> usize {
        match class {
            Class::Small => self.limit,
            Class::Large => self.limit / 4 * 3,
        }
    }

    pub fn used(&self) -> usize {
        self.used.get()
    }

    pub fn has_room(&self, class: Class) -> bool {
        self.used.get() < self.limit(class)
    }

    pub fn left(&self, class: Class) -> usize {
        self.limit(class).saturating_sub(self.used.get())
    }

    pub async fn room(&self, class: Class) {
        self.room[class as usize]
            .until_true(|| self.has_room(class))
            .await;
    }

    /// As [`Self::room`], for a task that polls by hand.
    pub fn poll_room(
        &self,
        context: &Context<'_>,
        class: Class,
        waiting: &mut Waiting,
    ) -> Poll<()> {
        if self.has_room(class) {
            waiting.0 = None;
            return Poll::Ready(());
        }
        waiting.0 = Some(self.room[class as usize].listen(context.waker()));
        Poll::Pending
    }

    /// Never waits: callers wait for room first, and may overshoot by one step.
    pub fn charge(self: &Rc<Self>, bytes: usize) -> Charge {
        self.used.set(self.used.get() + bytes);
        Charge {
            pool: self.clone(),
            bytes,
        }
    }
}

#[derive(Default)]
pub struct Waiting(Option<Listener>);

/// Memory that counts against a pool until this is dropped.
pub struct Charge {
    pool: Rc<MemoryPool>,
    bytes: usize,
}

impl Charge {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn pool(&self) -> &MemoryPool {
        &self.pool
    }

    pub fn resize(&mut self, bytes: usize) {
        let pool = &self.pool;
        let before = pool.used.replace(pool.used.get() + bytes - self.bytes);
        self.bytes = bytes;
        for class in [Class::Small, Class::Large] {
            if before >= pool.limit(class) && pool.has_room(class) {
                pool.room[class as usize].notify();
            }
        }
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.resize(0);
    }
}
