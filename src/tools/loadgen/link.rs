//! A non-blocking connection that pipelines one kind of request.

use std::collections::VecDeque;
use std::io::{ErrorKind, IoSlice, Read, Write};
use std::marker::PhantomData;

use anyhow::{Context, Result, bail, ensure};
use bytes::{Bytes, BytesMut};
use mio::event::Event;

use super::renewal::{Renewal, Watch};
use crate::protocol::{Request, Writer, read_response, write_request};
use crate::tools::client::{Connection, Options};

const CLIENT_ID: &str = "skidway-bench";
const FIRST_BUFFER_SIZE: usize = 4096;
/// Longer reads would keep the thread from requests that fall due meanwhile.
const LONGEST_READ: usize = 256 << 10;
const LONGEST_RESPONSE: usize = 256 << 20;
const MOST_SLICES: usize = 128;

/// A connection is gone, or cannot be made. Another may do.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Lost(pub String);

impl Lost {
    pub fn silence(options: &Options) -> anyhow::Error {
        Self(format!("no answer within {:?}", options.request_timeout)).into()
    }
}

fn lost(error: std::io::Error) -> anyhow::Error {
    Lost(format!("lost the connection: {error}")).into()
}

pub struct Link<R> {
    /// `None` while `renewal` has it.
    connection: Option<Connection>,
    renewal: Option<Renewal>,
    watch: Watch,
    client_id: String,
    version: i16,
    sent: i32,
    /// How many requests have left `writer`. The others wait there while a login is due.
    released: i32,
    answered: i32,
    gets_answers: bool,
    writer: Writer,
    outgoing: VecDeque<Bytes>,
    /// Always at its full length, so that a read needs no zeroing first.
    incoming: BytesMut,
    filled: usize,
    readable: bool,
    writable: bool,
    hung_up: bool,
    request: PhantomData<R>,
}

impl<R: Request> Link<R> {
    pub fn new(mut connection: Connection, watch: Watch) -> Result<Self> {
        let version = connection.version::<R>()?;
        let client_id = connection.chosen_client_id().unwrap_or(CLIENT_ID).into();
        watch.start(&mut connection)?;
        Ok(Self {
            connection: Some(connection),
            renewal: None,
            watch,
            client_id,
            version,
            sent: 0,
            released: 0,
            answered: 0,
            gets_answers: true,
            writer: Writer::new(),
            outgoing: VecDeque::new(),
            incoming: BytesMut::zeroed(FIRST_BUFFER_SIZE),
            filled: 0,
            readable: false,
            writable: true,
            hung_up: false,
            request: PhantomData,
        })
    }

    pub fn speak_at_most(&mut self, version: i16) {
        self.version = self.version.min(version);
    }

    pub fn expect_no_answers(&mut self) {
        self.gets_answers = false;
    }

    pub fn notice(&mut self, event: &Event) {
        self.hung_up |= event.is_read_closed() || event.is_error();
        self.readable |= event.is_readable() || self.hung_up;
        self.writable |= event.is_writable();
    }

    /// Whether there is more to do without waiting for another event.
    pub fn is_ready(&self) -> bool {
        self.connection.is_some() && (self.readable || self.writable && !self.outgoing.is_empty())
    }

    pub fn is_flushed(&self) -> bool {
        self.outgoing.is_empty() && self.released == self.sent
    }

    pub fn enqueue(&mut self, request: &R) {
        write_request(
            &mut self.writer,
            self.version,
            self.sent,
            &self.client_id,
            request,
        );
        self.sent = self.sent.wrapping_add(1);
    }

    /// Sends what is queued, in at most one system call.
    pub fn write(&mut self) -> Result<()> {
        self.finish_renewal()?;
        let is_due = (self.connection.as_ref()).is_none_or(Connection::is_renewal_due);
        if !is_due {
            self.release();
        }
        self.write_outgoing()?;
        let is_quiet =
            self.outgoing.is_empty() && (!self.gets_answers || self.answered == self.released);
        let must_renew = is_due && is_quiet && self.released != self.sent;
        if let Some(connection) = self.connection.take_if(|_| must_renew) {
            self.renewal = Some(Renewal::begin(connection, self.watch.clone())?);
        }
        Ok(())
    }

    fn release(&mut self) {
        self.writer.drain_into(&mut self.outgoing);
        self.released = self.sent;
    }

    /// What has waited goes even if the new login is so short that another is due.
    fn finish_renewal(&mut self) -> Result<()> {
        if let Some(renewal) = &self.renewal
            && let Some(connection) = renewal.finish()?
        {
            (self.connection, self.renewal) = (Some(connection), None);
            self.release();
        }
        Ok(())
    }

    fn write_outgoing(&mut self) -> Result<()> {
        let may_write = self.writable && !self.outgoing.is_empty();
        let Some(connection) = self.connection.as_mut().filter(|_| may_write) else {
            return Ok(());
        };
        let stream = connection.stream();
        let outcome = match self.outgoing.len() {
            1 => stream.write(&self.outgoing[0]),
            count => {
                let mut slices = [IoSlice::new(&[]); MOST_SLICES];
                slices
                    .iter_mut()
                    .zip(&self.outgoing)
                    .for_each(|(slice, chunk)| *slice = IoSlice::new(chunk));
                stream.write_vectored(&slices[..count.min(MOST_SLICES)])
            }
        };
        match outcome {
            Ok(written) => self.discard(written),
            Err(error) if error.kind() == ErrorKind::WouldBlock => self.writable = false,
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(lost(error)),
        }
        Ok(())
    }

    fn discard(&mut self, mut written: usize) {
        while let Some(chunk) = self.outgoing.pop_front_if(|chunk| chunk.len() <= written) {
            written -= chunk.len();
        }
        if let Some(chunk) = self.outgoing.front_mut() {
            bytes::Buf::advance(chunk, written);
        }
    }

    /// Reads in at most one system call, and hands over each whole response with when it was read.
    pub fn read(&mut self, mut handle: impl FnMut(R::Response, u64) -> Result<()>) -> Result<()> {
        let Some(connection) = self.connection.as_mut().filter(|_| self.readable) else {
            return Ok(());
        };
        let end = self.incoming.len().min(self.filled + LONGEST_READ);
        match connection
            .stream()
            .read(&mut self.incoming[self.filled..end])
        {
            Ok(0) => bail!(Lost("the broker closed the connection".into())),
            Ok(count) => self.filled += count,
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            Err(error) if error.kind() == ErrorKind::Interrupted => return Ok(()),
            Err(error) => return Err(lost(error)),
        }
        // A short read has emptied the socket, which saves the call that would say so.
        self.readable = self.filled == end || self.hung_up;

        let now = super::pacing::now();
        let buffer = std::mem::take(&mut self.incoming).freeze();
        let mut start = 0;
        let mut needed = 0;
        while let Some(prefix) = buffer[start..self.filled].first_chunk() {
            needed = 4 + u32::from_be_bytes(*prefix) as usize;
            ensure!(
                needed <= LONGEST_RESPONSE,
                "the broker announced an answer of {needed} bytes"
            );
            if start + needed > self.filled {
                break;
            }
            let (id, response) =
                read_response::<R>(&buffer.slice(start + 4..start + needed), self.version)
                    .with_context(|| format!("cannot read the broker's {:?} answer", R::KEY))?;
            ensure!(
                id == self.answered && id != self.sent,
                "the broker answered out of turn"
            );
            self.answered = id.wrapping_add(1);
            handle(response, now)?;
            start += needed;
        }
        // The responses are gone, so this takes the buffer back without copying it.
        self.incoming = buffer.into();
        if start > 0 {
            self.incoming.copy_within(start..self.filled, 0);
            self.filled -= start;
        }
        if needed > self.incoming.len() {
            self.incoming.resize(needed.next_power_of_two(), 0);
        }
        Ok(())
    }
}
