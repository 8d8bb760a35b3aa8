//! The threads beside a core, for work that may block. They inherit its pinning.

use std::cell::OnceCell;
use std::io;
use std::thread;

use futures_channel::oneshot;

use super::pool::Pool;

/// Enough that one partition's slow sync does not hold up another's index lookup.
const BLOCKING_THREADS: usize = 4;
/// Linux weighs it 215 against 1024, as glommio does background tasks. The lowest priority would
/// leave compaction a seventieth of a busy core, and its logs would outgrow it.
const BACKGROUND_NICENESS: i32 = 7;

thread_local! {
    static BLOCKING: OnceCell<Pool> = const { OnceCell::new() };
}

pub(super) fn start_blocking_threads() -> io::Result<()> {
    let pool = Pool::start("blocking", BLOCKING_THREADS..=BLOCKING_THREADS)?;
    BLOCKING.with(|own| drop(own.set(pool)));
    Ok(())
}

/// Queues a short job for one of this core's blocking threads. Elsewhere the job is dropped.
pub(super) fn send(job: impl FnOnce() + Send + 'static) {
    let _ = BLOCKING.try_with(|pool| pool.get().map(|pool| pool.send(job)));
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
