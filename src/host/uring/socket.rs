//! A TCP connection on this core: plain system calls, with io_uring saying when to make them.

use std::io::{self, ErrorKind, IoSlice, Write};
use std::mem::MaybeUninit;
use std::net::TcpStream;
use std::task::{Context, Poll, ready};

use bytes::BytesMut;
use glommio::io::{PollState, PollableFd};
use rustix::net::RecvFlags;

pub struct Socket {
    // The pending polls come first, so that they are cancelled before the descriptor closes.
    readable: PollState,
    writable: PollState,
    stream: PollableFd<TcpStream>,
    /// The last read or write showed that another would block.
    drained: bool,
    congested: bool,
}

impl Socket {
    pub fn new(stream: TcpStream) -> io::Result<Self> {
        stream.set_nonblocking(true)?;
        stream.set_nodelay(true)?;
        Ok(Self {
            readable: PollState::new(),
            writable: PollState::new(),
            stream: PollableFd::new(stream)?,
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
        self.drained = true;
    }

    fn poll_receive(
        &mut self,
        context: &mut Context<'_>,
        space: &mut [MaybeUninit<u8>],
    ) -> Poll<io::Result<usize>> {
        let wanted = space.len();
        loop {
            if self.drained {
                ready!(self.stream.poll_readable(context, &mut self.readable))?;
            }
            let received =
                rustix::net::recv(self.stream.get_ref(), &mut *space, RecvFlags::empty());
            match received {
                Ok((_, count)) => {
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
        loop {
            if self.congested {
                ready!(self.stream.poll_writable(context, &mut self.writable))?;
            }
            let mut stream = self.stream.get_ref();
            let written = match slices {
                [only] => stream.write(only),
                _ => stream.write_vectored(slices),
            };
            let kind = written.as_ref().err().map(io::Error::kind);
            self.congested = matches!(kind, Some(ErrorKind::WouldBlock | ErrorKind::Interrupted));
            if !self.congested {
                return Poll::Ready(written);
            }
        }
    }
}
