//! Tasks and deadlines on a core.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use super::clock;
use super::disk::Priority;
use super::real::{deadlines, start, tasks};
#[cfg(any(test, simulation))]
use super::simulated;

/// Starts the executor of `cpu`, which runs until `main` ends.
pub fn start_core<F: Future<Output = ()> + 'static>(
    cpu: usize,
    main: impl FnOnce() -> F + Send + 'static,
) -> anyhow::Result<()> {
    if_simulated!({
        simulated::spawn(main());
        Ok(())
    });
    start::start_core(cpu, main)
}

/// Runs a task on this core. It does not run before the caller next waits, and must end by itself.
#[inline]
pub fn spawn(task: impl Future<Output = ()> + 'static) {
    if_simulated!(simulated::spawn(task));
    tasks::spawn(Priority::Normal, task);
}

/// As [`spawn`], behind the work that clients are waiting for.
pub fn spawn_background(task: impl Future<Output = ()> + 'static) {
    if_simulated!(simulated::spawn(task));
    tasks::spawn(Priority::Background, task);
}

/// Lets other tasks run if this one has had its turn. Long loops call it.
#[inline]
pub async fn yield_if_needed() {
    if_simulated!(simulated::yield_sometimes().await);
    tasks::yield_if_needed().await;
}

/// Ends at the first tick after its deadline: within 1 ms on a busy core, 20 ms on an idle one.
pub enum Sleep {
    Real(deadlines::Sleep),
    #[cfg(any(test, simulation))]
    Simulated(simulated::Sleep),
}

#[inline]
pub fn sleep_until(deadline: Instant) -> Sleep {
    if_simulated!(Sleep::Simulated(simulated::sleep_until(deadline)));
    Sleep::Real(deadlines::sleep_until(deadline))
}

#[inline]
pub fn sleep(duration: Duration) -> Sleep {
    sleep_until(clock::after(duration))
}

impl Future for Sleep {
    type Output = ();

    #[inline]
    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        match self.get_mut() {
            Self::Real(sleep) => Pin::new(sleep).poll(context),
            #[cfg(any(test, simulation))]
            Self::Simulated(sleep) => Pin::new(sleep).poll(context),
        }
    }
}
