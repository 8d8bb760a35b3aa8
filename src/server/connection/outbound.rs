//! A connection's unsent answers, which go out in vectored writes.

use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::task::{Context, Poll, ready};
use std::time::Instant;

use bytes::{Buf, Bytes};
use smallvec::SmallVec;

use crate::host;
use crate::protocol::Writer;
use crate::security::tls::Transport;
use crate::shard::ResponseCharge;

const SLICES_PER_WRITE: usize = 256;
/// A writer's buffer is kept for reuse only while it is this small.
const KEPT_BUFFER_BYTES: usize = 16 << 10;

pub struct Outbound {
    chunks: VecDeque<Bytes>,
    /// As large as the unsent bytes.
    charge: ResponseCharge,
    /// The client has shown that it reads, which decides what they are charged to.
    pub is_proven: bool,
    /// Since when the socket has taken none of them.
    pub stalled_since: Option<Instant>,
}

impl Outbound {
    pub fn new(charge: ResponseCharge) -> Self {
        Self {
            chunks: VecDeque::new(),
            charge,
            is_proven: false,
            stalled_since: None,
        }
    }

    pub fn len(&self) -> usize {
        self.charge.bytes()
    }

    pub fn collect(&mut self, output: &mut Writer) {
        let size = output.len();
        if !output.is_empty() {
            self.charge.resize(self.len() + size, self.is_proven);
            output.drain_into(&mut self.chunks);
        }
        if size > KEPT_BUFFER_BYTES {
            *output = Writer::new();
        }
    }

    /// Writes once, if there is anything to write.
    pub fn poll_write(
        &mut self,
        context: &mut Context<'_>,
        socket: &mut Transport,
    ) -> Poll<io::Result<()>> {
        if self.chunks.is_empty() {
            return Poll::Pending;
        }
        let written = {
            let chunks = self.chunks.iter().take(SLICES_PER_WRITE);
            let slices: SmallVec<[IoSlice<'_>; 8]> =
                chunks.map(|chunk| IoSlice::new(chunk)).collect();
            socket.poll_write(context, &slices)
        };
        if written.is_pending() {
            self.stalled_since.get_or_insert_with(host::now);
        }
        let mut written = ready!(written)?;
        self.stalled_since = None;
        self.charge.resize(self.len() - written, self.is_proven);
        while let Some(sent) = self.chunks.pop_front_if(|first| first.len() <= written) {
            written -= sent.len();
        }
        if let Some(first) = self.chunks.front_mut() {
            first.advance(written);
        }
        Poll::Ready(Ok(()))
    }
}
