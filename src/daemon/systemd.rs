//! Tells systemd how the broker is doing. Without `NOTIFY_SOCKET`, this does nothing.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use sd_notify::NotifyState;

const EXTEND_EVERY: Duration = Duration::from_secs(5);
const EXTEND_BY_MICROSECONDS: u32 = 30_000_000;

/// Runs a step of the start, and keeps systemd from timing it out: it would only begin again.
pub fn without_timeout<T>(status: &str, step: impl FnOnce() -> T) -> T {
    if std::env::var_os("NOTIFY_SOCKET").is_none() {
        return step();
    }
    let (done, finished) = mpsc::channel::<()>();
    thread::scope(|scope| {
        scope.spawn(move || {
            loop {
                notify(&[
                    NotifyState::Status(status),
                    NotifyState::ExtendTimeoutUsec(EXTEND_BY_MICROSECONDS),
                ]);
                if finished.recv_timeout(EXTEND_EVERY) != Err(RecvTimeoutError::Timeout) {
                    break;
                }
            }
        });
        let result = step();
        drop(done);
        result
    })
}

pub fn ready() {
    notify(&[NotifyState::Ready, NotifyState::Status("Serving")]);
}

pub fn stopping() {
    notify(&[NotifyState::Stopping, NotifyState::Status("Shutting down")]);
}

fn notify(states: &[NotifyState<'_>]) {
    if let Err(error) = sd_notify::notify(states) {
        tracing::warn!("cannot reach systemd through NOTIFY_SOCKET: {error}");
    }
}
