//! The threads beside a core, for work that may block. They inherit its pinning.

use std::cell::OnceCell;
use std::io;
use std::sync::{Arc, Mutex, mpsc};
use std::thread;

use futures_channel::oneshot;

/// Enough that one partition's slow sync does not hold up another's index lookup.
const BLOCKING_THREADS: usize = 4;
/// Linux weighs it 215 against 1024, as glommio does background tasks. The lowest priority would
/// leave compaction a seventieth of a busy core, and its logs would outgrow it.
const BACKGROUND_NICENESS: i32 = 7;

type Job = Box<dyn FnOnce() + Send>;

thread_local! {
    static JOBS: OnceCell<mpsc::Sender<Job>> = const { OnceCell::new() };
}

pub(super) fn start_blocking_threads() -> io::Result<()> {
    let (send, jobs) = mpsc::channel::<Job>();
    let jobs = Arc::new(Mutex::new(jobs));
    for _ in 0..BLOCKING_THREADS {
        let jobs = jobs.clone();
        let next = move || jobs.lock().ok()?.recv().ok();
        let work = move || std::iter::from_fn(next).for_each(|job| job());
        thread::Builder::new().name("blocking".into()).spawn(work)?;
    }
    JOBS.with(|own| drop(own.set(send)));
    Ok(())
}

/// Queues a short job for one of this core's blocking threads.
pub(super) fn send(job: impl FnOnce() + Send + 'static) {
    let _ = JOBS.try_with(|jobs| jobs.get().map(|jobs| jobs.send(Box::new(job))));
}

pub async fn on_blocking_thread<T: Send + 'static>(
    job: impl FnOnce() -> T + Send + 'static,
) -> io::Result<T> {
    let (done, finished) = oneshot::channel();
    send(move || drop(done.send(job())));
    finished.await.map_err(io::Error::other)
}

/// Runs a long job on a thread of its own, which gets about a sixth of a saturated core.
pub async fn on_background_thread(job: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let (done, finished) = oneshot::channel::<()>();
    thread::Builder::new()
        .name("background".into())
        .spawn(move || {
            // On Linux a priority belongs to the calling thread. Keeping the old one is harmless.
            let _ = rustix::process::nice(BACKGROUND_NICENESS);
            job();
            drop(done);
        })?;
    let _ = finished.await;
    Ok(())
}
