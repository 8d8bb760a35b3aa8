//! Tasks and deadlines on the threads beside the cores, such as the main thread and the quorum's.
//! They run on tokio, and nothing on the produce or fetch path waits for them.

use std::io::{self, ErrorKind};
use std::pin::Pin;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use futures_lite::FutureExt;
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::sync::oneshot;

use super::clock;
use super::disk::Fs;
#[cfg(any(test, simulation))]
use super::simulated;

/// A panic ends the process, so no lock is found poisoned.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Makes the calling thread one of these, for as long as it waits for a future.
pub struct ThisThread(Runtime);

impl ThisThread {
    pub fn new() -> io::Result<Self> {
        Builder::new_current_thread().enable_all().build().map(Self)
    }

    pub fn block_on<T>(&self, work: impl Future<Output = T>) -> T {
        self.0.block_on(work)
    }
}

/// A thread of its own, which ends with its tasks when this is dropped. Any thread may use it.
pub struct Thread(Option<(Handle, oneshot::Sender<()>)>);

impl Thread {
    pub fn start(name: &str) -> io::Result<Self> {
        Self::build(name, Builder::new_current_thread().enable_all())
    }

    /// Its tasks use no sockets, so it takes no file descriptors.
    pub fn start_without_sockets(name: &str) -> io::Result<Self> {
        Self::build(name, Builder::new_current_thread().enable_time())
    }

    fn build(name: &str, builder: &mut Builder) -> io::Result<Self> {
        if_simulated!(Ok(Self(None)));
        let runtime = builder.thread_name(format!("{name}-work")).build()?;
        let (handle, (keep, dropped)) = (runtime.handle().clone(), oneshot::channel());
        let thread = std::thread::Builder::new().name(name.into());
        thread.spawn(move || drop(runtime.block_on(dropped)))?;
        Ok(Self(Some((handle, keep))))
    }

    pub fn spawn<F: Future<Output: Send> + Send + 'static>(&self, work: F) -> Task<F::Output> {
        let _entered = self.0.as_ref().map(|(handle, _)| handle.enter());
        spawn(work)
    }
}

/// Its work goes on if this is dropped. Waiting fails if the work's thread has ended.
pub struct Task<T>(oneshot::Receiver<T>);

impl<T> Task<T> {
    fn start(start: impl FnOnce(oneshot::Sender<T>)) -> Self {
        let (send, outcome) = oneshot::channel();
        start(send);
        Self(outcome)
    }

    pub fn is_finished(&self) -> bool {
        !self.0.is_empty()
    }
}

impl<T> Future for Task<T> {
    type Output = io::Result<T>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<T>> {
        self.0.poll(context).map_err(io::Error::other)
    }
}

/// Runs a task on this thread.
pub fn spawn<F: Future<Output: Send> + Send + 'static>(work: F) -> Task<F::Output> {
    Task::start(|send| {
        let task = async move { drop(send.send(work.await)) };
        if_simulated!(simulated::spawn(task));
        tokio::spawn(task);
    })
}

/// Runs a long computation where it holds up no task.
pub fn compute<T: Send + 'static>(job: impl FnOnce() -> T + Send + 'static) -> Task<T> {
    Task::start(|send| {
        let job = move || drop(send.send(job()));
        if_simulated!(simulated::spawn(async move { job() }));
        tokio::task::spawn_blocking(job);
    })
}

/// Runs file operations where they hold up no task.
pub fn on_disk<T: Send + 'static>(job: impl FnOnce(&dyn Fs) -> T + Send + 'static) -> Task<T> {
    Task::start(|send| {
        let job = move || drop(send.send(job(&*super::fs())));
        if_simulated!(simulated::on_disk(Box::new(job)));
        tokio::task::spawn_blocking(job);
    })
}

pub struct Sleep(Pin<Box<dyn Future<Output = ()> + Send + Sync>>);

pub fn sleep_until(deadline: Instant) -> Sleep {
    if_simulated!(Sleep(Box::pin(simulated::sleep_until(deadline))));
    Sleep(Box::pin(tokio::time::sleep_until(deadline.into())))
}

pub fn sleep(duration: Duration) -> Sleep {
    sleep_until(clock::after(duration))
}

impl Future for Sleep {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        self.0.as_mut().poll(context)
    }
}

/// Fails with [`ErrorKind::TimedOut`].
pub struct Timeout<F> {
    work: Pin<Box<F>>,
    deadline: Sleep,
}

pub fn timeout_at<F: Future>(deadline: Instant, work: F) -> Timeout<F> {
    Timeout {
        work: Box::pin(work),
        deadline: sleep_until(deadline),
    }
}

pub fn timeout<F: Future>(limit: Duration, work: F) -> Timeout<F> {
    timeout_at(clock::after(limit), work)
}

impl<F: Future> Future for Timeout<F> {
    type Output = io::Result<F::Output>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        if let Poll::Ready(outcome) = self.work.as_mut().poll(context) {
            return Poll::Ready(Ok(outcome));
        }
        (self.deadline.poll(context)).map(|()| Err(ErrorKind::TimedOut.into()))
    }
}
