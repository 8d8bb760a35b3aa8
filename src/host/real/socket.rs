//! A TCP connection on this core: plain system calls, with the ring or epoll saying when to make them.

use std::io::{self, ErrorKind, IoSlice, Write};
use std::mem::MaybeUninit;
use std::net::TcpStream;
use std::os::fd::AsFd;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use bytes::BytesMut;
use smallvec::SmallVec;

use super::IoKind;
use super::deadlines::{Sleep, sleep_until};
use super::senders::Sender;
use super::tasks::Tasks;
use super::watches::Watches;

/// How often a socket is tried if nothing tells when it has room.
const HALF_CLOSED_RETRY: Duration = Duration::from_millis(10);

pub struct Socket {
    /// It is dropped before the stream.
    watches: Watches,
    stream: TcpStream,
    /// The last read or write showed that another would block.
    drained: bool,
    congested: bool,
    retry: Option<Sleep>,
    is_paused: bool,
    sender: Sender,
}

impl Socket {
    pub fn new(stream: TcpStream) -> io::Result<Self> {
        Self::on(Tasks::current().io(), stream)
    }

    pub(super) fn on(io: IoKind, stream: TcpStream) -> io::Result<Self> {
        stream.set_nonblocking(true)?;
        stream.set_nodelay(true)?;
        Ok(Self {
            // SAFETY: the stream's field is dropped after this one.
            watches: unsafe { Watches::new(io, stream.as_fd()) }?,
            stream,
            retry: None,
            is_paused: false,
            sender: Sender::default(),
            drained: false,
            congested: false,
        })
    }

    pub fn poll_read(
        &mut self,
        context: &mut Context<'_>,
        buffer: &mut BytesMut,
        limit: usize,
    ) -> Poll<io::Result<usize>> {
        let spare = buffer.spare_capacity_mut();
        let limit = limit.min(spare.len());
        let count = ready!(self.poll_receive(context, &mut spare[..limit]))?;
        // SAFETY: the kernel has just written the first `count` bytes of the spare capacity.
        unsafe { buffer.set_len(buffer.len() + count) };
        Poll::Ready(Ok(count))
    }

    pub fn pause_reading(&mut self) {
        self.is_paused = true;
    }

    fn poll_receive(
        &mut self,
        context: &mut Context<'_>,
        space: &mut [MaybeUninit<u8>],
    ) -> Poll<io::Result<usize>> {
        let wanted = space.len();
        let is_paused = std::mem::take(&mut self.is_paused);
        loop {
            if self.drained {
                ready!(self.watches.poll_readable(context, self.stream.as_fd()))?;
                self.drained = false;
            }
            if is_paused {
                context.waker().wake_by_ref();
                return Poll::Pending;
            }
            match crate::host::arrival::receive(&self.stream, space) {
                Ok(count) => {
                    self.drained = count < wanted;
                    return Poll::Ready(Ok(count));
                }
                Err(rustix::io::Errno::AGAIN | rustix::io::Errno::INTR) => self.drained = true,
                Err(error) => return Poll::Ready(Err(error.into())),
            }
        }
    }

    pub fn poll_write(
        &mut self,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let size = slices.iter().map(|slice| slice.len()).sum();
        let allowed = ready!(self.sender.poll_allowance(context, size));
        let parts = slices.iter().scan(allowed, |room, slice| {
            let part = (*room > 0).then(|| &slice[..slice.len().min(*room)])?;
            *room -= part.len();
            Some(IoSlice::new(part))
        });
        let parts: SmallVec<[_; 8]> = parts.collect();
        let sent = ready!(self.poll_send(context, &parts))?;
        self.sender.note(size, sent);
        Poll::Ready(Ok(sent))
    }

    fn poll_send(
        &mut self,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        loop {
            if let Some(retry) = &mut self.retry {
                ready!(Pin::new(retry).poll(context));
                self.retry = None;
            } else if self.congested {
                ready!(self.watches.poll_writable(context, self.stream.as_fd()))?;
            }
            let mut stream = &self.stream;
            let written = match slices {
                [only] => stream.write(only),
                _ => stream.write_vectored(slices),
            };
            let kind = written.as_ref().err().map(io::Error::kind);
            self.congested = matches!(kind, Some(ErrorKind::WouldBlock | ErrorKind::Interrupted));
            if !self.congested {
                return Poll::Ready(written);
            } else if self.watches.is_blind_to_room() {
                self.retry = Some(sleep_until(Instant::now() + HALF_CLOSED_RETRY));
            }
        }
    }
}
