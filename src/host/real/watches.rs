//! Tells when a socket is worth another read, or another write, on either host.

use std::io;
use std::os::fd::BorrowedFd;
use std::task::{Context, Poll};

use tokio::io::Interest;

use super::{IoKind, portable, uring};

pub enum Watches {
    Uring {
        reads: uring::Watch,
        writes: uring::Watch,
    },
    Portable(portable::Watch),
}

impl Watches {
    /// # Safety
    ///
    /// The socket must stay open until they are dropped.
    pub unsafe fn new(io: IoKind, socket: BorrowedFd<'_>) -> io::Result<Self> {
        match io {
            IoKind::Uring => Ok(Self::Uring {
                reads: uring::Watch::reads(),
                writes: uring::Watch::writes(),
            }),
            IoKind::Portable => {
                let interest = Interest::READABLE | Interest::WRITABLE;
                // SAFETY: the caller vouches for the socket.
                unsafe { portable::Watch::new(socket, interest) }.map(Self::Portable)
            }
        }
    }

    /// Ready if there has been an event since it last was.
    #[inline]
    pub fn poll_readable(
        &self,
        context: &mut Context<'_>,
        socket: BorrowedFd<'_>,
    ) -> Poll<io::Result<()>> {
        match self {
            Self::Uring { reads, .. } => reads.poll(context, socket).map(Ok),
            Self::Portable(watch) => watch.poll_readable(context),
        }
    }

    pub fn poll_writable(
        &self,
        context: &mut Context<'_>,
        socket: BorrowedFd<'_>,
    ) -> Poll<io::Result<()>> {
        match self {
            Self::Uring { writes, .. } => writes.poll(context, socket).map(Ok),
            Self::Portable(watch) => watch.poll_writable(context),
        }
    }

    /// The ring's poll for room ends at once on a half-closed socket.
    pub fn is_blind_to_room(&self) -> bool {
        matches!(self, Self::Uring { writes, .. } if writes.has_seen_close())
    }
}
