//! A descriptor's events, from tokio's epoll. They are edges, so nothing is armed twice.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::task::{Context, Poll, ready};

use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

pub struct Watch(AsyncFd<RawFd>);

impl Watch {
    /// # Safety
    ///
    /// The descriptor must stay open until the watch is dropped.
    pub unsafe fn new(descriptor: BorrowedFd<'_>, interest: Interest) -> io::Result<Self> {
        // SAFETY: the caller vouches for the descriptor.
        let watch = unsafe { AsyncFd::register_with_interest(descriptor.as_raw_fd(), interest) };
        Ok(Self(watch?))
    }

    /// Ready if there has been an event since it last was, and always once the other side has closed.
    pub fn poll_readable(&self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.0.poll_read_ready(context))?.clear_ready();
        Poll::Ready(Ok(()))
    }

    pub fn poll_writable(&self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.0.poll_write_ready(context))?.clear_ready();
        Poll::Ready(Ok(()))
    }
}
