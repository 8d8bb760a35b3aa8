//! A core's io_uring. Tasks queue operations on it, and the driver submits them together.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use futures_channel::oneshot;
use io_uring::squeue::Entry;
use io_uring::types::Fd;
use io_uring::{EnterFlags, IoUring, cqueue, opcode};
use slab::Slab;

const SUBMISSIONS: u32 = 256;
const COMPLETIONS: u32 = 2048;
/// More than a core has syncs in flight, so that a cached write never waits for a worker.
const WORKERS: u32 = 256;
/// The tag of an operation whose outcome nobody needs.
const UNHEEDED: u64 = u64::MAX;
const CLOSED: i32 = (libc::POLLRDHUP | libc::POLLHUP | libc::POLLERR) as i32;

thread_local! {
    static CURRENT: Cell<Option<&'static Ring>> = const { Cell::new(None) };
}

enum Waiter {
    /// It owns all that the kernel uses for the operation.
    Once(Box<dyn FnOnce(i32)>),
    Poll(Rc<Readiness>),
}

pub struct Ring {
    uring: RefCell<IoUring>,
    unsubmitted: RefCell<VecDeque<Entry>>,
    waiters: RefCell<Slab<Waiter>>,
    /// From Linux 6.1 a poll may report many events, and completions interrupt no task.
    is_modern: bool,
}

impl Ring {
    fn new(is_modern: bool) -> io::Result<Self> {
        let mut builder = IoUring::builder();
        builder.setup_cqsize(COMPLETIONS);
        if is_modern {
            builder.setup_single_issuer().setup_defer_taskrun();
        }
        let uring = builder.build(SUBMISSIONS)?;
        // A seccomp profile may allow a ring to be made, and not to be used.
        uring.submit()?;
        Ok(Self {
            uring: uring.into(),
            unsubmitted: RefCell::default(),
            waiters: RefCell::default(),
            is_modern,
        })
    }

    /// A ring whose workers run where this thread may.
    pub fn for_this_thread() -> io::Result<Self> {
        let ring = Self::new(true).or_else(|_| Self::new(false))?;
        let cpus = rustix::thread::sched_getaffinity(None)?;
        // SAFETY: both types are the kernel's bit mask of CPUs, and `transmute` checks their sizes.
        let cpus = unsafe { std::mem::transmute::<rustix::thread::CpuSet, libc::cpu_set_t>(cpus) };
        // Kernels before 5.15 may refuse these, which costs only speed.
        let uring = ring.uring.borrow();
        let _ = uring.submitter().register_iowq_aff(&cpus);
        let _ = (uring.submitter()).register_iowq_max_workers(&mut [WORKERS, 0]);
        drop(uring);
        Ok(ring)
    }

    /// It is never freed, since the kernel may be using the memory of its operations.
    pub fn make_current(self) -> &'static Self {
        let ring = &*Box::leak(Box::new(self));
        CURRENT.set(Some(ring));
        ring
    }

    pub fn current() -> &'static Self {
        CURRENT.get().expect("only a core does I/O on a ring")
    }

    /// Queues an operation. `done` is called with its result.
    ///
    /// # Safety
    ///
    /// `done` must own the memory and the descriptor that `entry` uses, unless they live for ever.
    pub unsafe fn start(&self, entry: Entry, done: impl FnOnce(i32) + 'static) {
        self.push(entry, Waiter::Once(Box::new(done)));
    }

    /// Runs an operation, which goes on if the future is dropped, and gives `held` back.
    ///
    /// # Safety
    ///
    /// `held` must own the memory and the descriptor that `entry` refers to, even when it is moved.
    pub async unsafe fn run<T: 'static>(&self, entry: Entry, held: T) -> io::Result<(usize, T)> {
        let (send, outcome) = oneshot::channel();
        // SAFETY: the closure owns `held`, for which the caller vouches.
        unsafe { self.start(entry, move |result| drop(send.send((result, held)))) };
        let (result, held) = outcome.await.map_err(io::Error::other)?;
        let count = usize::try_from(result).map_err(|_| io::Error::from_raw_os_error(-result))?;
        Ok((count, held))
    }

    fn push(&self, entry: Entry, waiter: Waiter) -> usize {
        let key = self.waiters.borrow_mut().insert(waiter);
        (self.unsubmitted.borrow_mut()).push_back(entry.user_data(key as u64));
        key
    }

    pub fn has_unsubmitted(&self) -> bool {
        !self.unsubmitted.borrow().is_empty()
    }

    /// Submits what is queued and, if it `sleeps`, waits for a completion.
    pub fn enter(&self, sleeps: bool) {
        let (mut uring, mut unsubmitted) = (self.uring.borrow_mut(), self.unsubmitted.borrow_mut());
        let (submitter, mut queue, _) = uring.split();
        // SAFETY: what an entry refers to is owned by its waiter, which stays until its completion.
        while (unsubmitted.front()).is_some_and(|entry| unsafe { queue.push(entry) }.is_ok()) {
            unsubmitted.pop_front();
        }
        queue.sync();
        let (count, wanted) = (queue.len() as u32, sleeps && unsubmitted.is_empty());
        let flags = EnterFlags::GETEVENTS.bits();
        // SAFETY: no argument is passed, and the flags say so.
        let entered =
            unsafe { submitter.enter::<libc::sigset_t>(count, wanted.into(), flags, None) };
        if let Err(error) = entered {
            // Entries that were not taken stay in the queue for the next turn.
            let passing = [libc::EINTR, libc::EAGAIN, libc::EBUSY, libc::ENOMEM].map(Some);
            assert!(passing.contains(&error.raw_os_error()), "io_uring: {error}");
        }
    }

    /// Tells the waiters of all that has completed.
    pub fn complete(&self) {
        for completion in self.uring.borrow_mut().completion() {
            if completion.user_data() == UNHEEDED {
                continue;
            }
            let (key, result) = (completion.user_data() as usize, completion.result());
            if cqueue::more(completion.flags()) {
                if let Waiter::Poll(readiness) = &self.waiters.borrow()[key] {
                    readiness.report(result);
                }
                continue;
            }
            let waiter = self.waiters.borrow_mut().remove(key);
            match waiter {
                Waiter::Once(done) => done(result),
                Waiter::Poll(readiness) => {
                    readiness.key.set(None);
                    readiness.report(result);
                }
            }
        }
    }
}

#[derive(Default)]
struct Readiness {
    has_event: Cell<bool>,
    /// The end of a stream is reported once, perhaps together with the last bytes before it.
    is_closed: Cell<bool>,
    waker: Cell<Option<Waker>>,
    /// Of its poll, while the kernel has one.
    key: Cell<Option<usize>>,
}

impl Readiness {
    fn report(&self, events: i32) {
        self.has_event.set(true);
        if events > 0 && events & CLOSED != 0 {
            self.is_closed.set(true);
        }
        if let Some(waker) = self.waker.take() {
            waker.wake();
        }
    }
}

/// Tells when a socket is worth another read, or another write.
pub struct Watch {
    readiness: Rc<Readiness>,
    events: libc::c_short,
}

impl Watch {
    pub fn reads() -> Self {
        Self::of(libc::POLLIN | libc::POLLRDHUP)
    }

    pub fn writes() -> Self {
        Self::of(libc::POLLOUT)
    }

    fn of(events: libc::c_short) -> Self {
        let readiness = Rc::default();
        Self { readiness, events }
    }

    /// Whether the other side has stopped sending.
    pub fn has_seen_close(&self) -> bool {
        self.readiness.is_closed.get()
    }

    /// Ready if there has been an event since it last was.
    pub fn poll(&self, context: &Context<'_>, socket: BorrowedFd<'_>) -> Poll<()> {
        let (readiness, is_for_reads) = (&self.readiness, self.events != libc::POLLOUT);
        if readiness.has_event.take() || is_for_reads && readiness.is_closed.get() {
            return Poll::Ready(());
        }
        let known = (readiness.waker.take()).filter(|it| it.will_wake(context.waker()));
        (readiness.waker).set(known.or_else(|| Some(context.waker().clone())));
        if readiness.key.get().is_none() {
            let ring = Ring::current();
            let poll = opcode::PollAdd::new(Fd(socket.as_raw_fd()), self.events as u32);
            let poll = poll.multi(ring.is_modern && is_for_reads).build();
            let key = ring.push(poll, Waiter::Poll(readiness.clone()));
            readiness.key.set(Some(key));
        }
        Poll::Pending
    }
}

impl Drop for Watch {
    /// The kernel's poll would keep the socket open, so it is cancelled.
    fn drop(&mut self) {
        self.readiness.waker.take();
        if let Some(key) = self.readiness.key.get() {
            let cancel = opcode::AsyncCancel::new(key as u64).build();
            (Ring::current().unsubmitted.borrow_mut()).push_back(cancel.user_data(UNHEEDED));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::net::{Shutdown, TcpListener, TcpStream};

    use bytes::BytesMut;

    use super::*;
    use crate::host::real::{IoKind, Socket};

    #[test]
    fn a_socket_sees_its_bytes_and_its_end_with_either_kind_of_poll() {
        for ring in [Ring::for_this_thread(), Ring::new(false)] {
            let ring = ring.unwrap().make_current();
            let listener = TcpListener::bind("127.0.0.1:0").unwrap();
            let mut client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
            let mut socket = Socket::on(IoKind::Uring, listener.accept().unwrap().0).unwrap();
            let mut context = Context::from_waker(Waker::noop());
            let mut received = BytesMut::with_capacity(100);
            let mut read = |after: &mut dyn FnMut()| {
                let mut poll = || socket.poll_read(&mut context, &mut received, 100);
                if let Poll::Ready(count) = poll() {
                    return count.unwrap();
                }
                ring.enter(false);
                after();
                loop {
                    ring.enter(true);
                    ring.complete();
                    if let Poll::Ready(count) = poll() {
                        return count.unwrap();
                    }
                }
            };
            assert_eq!(read(&mut || client.write_all(b"a").unwrap()), 1);
            let mut finish = || {
                client.write_all(b"bc").unwrap();
                client.shutdown(Shutdown::Write).unwrap();
            };
            assert_eq!(read(&mut finish), 2);
            assert_eq!(read(&mut || {}), 0);
            assert_eq!(&received[..], b"abc");

            drop(socket);
            while !ring.waiters.borrow().is_empty() {
                ring.enter(true);
                ring.complete();
            }
            assert_eq!(client.read(&mut [0]).unwrap(), 0);
        }
    }
}
