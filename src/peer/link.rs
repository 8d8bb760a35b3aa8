//! A connection between two nodes, with the TLS of their credentials.

use std::io::{self, ErrorKind, IoSlice};
use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use futures_lite::FutureExt;
use futures_lite::future::poll_fn;
use rustls::pki_types::ServerName;
use rustls::{ClientConnection, ServerConnection};

use super::Credentials;
use crate::config::Address;
use crate::host::net::{ByteStream, Connection};
use crate::security::tls::Transport;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);
/// Above the largest batch with the most that may follow it, and a snapshot of the metadata.
const FRAME_BYTES_MAX: usize = 256 << 20;

/// After an error, or if a read or a write is dropped, it is of no further use.
pub struct Link<S: ByteStream> {
    socket: Transport<S>,
    /// How long the other side may stay silent.
    patience: Duration,
}

pub fn malformed(what: impl ToString) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, what.to_string())
}

impl<S: ByteStream> Link<S> {
    pub async fn connect(
        address: &Address,
        credentials: &Credentials,
        patience: Duration,
    ) -> io::Result<Self> {
        let connection = Connection::open(&address.host, address.port, CONNECT_TIMEOUT).await?;
        let tls = credentials.tls().map(|tls| {
            let name = ServerName::try_from(address.host.clone()).map_err(malformed)?;
            ClientConnection::new(tls.client, name).map_err(io::Error::other)
        });
        Self::secure(connection, tls.transpose()?, patience).await
    }

    pub async fn accept(
        connection: Connection,
        credentials: &Credentials,
        patience: Duration,
    ) -> io::Result<Self> {
        let tls = credentials.tls().map(|it| ServerConnection::new(it.server));
        let tls = tls.transpose().map_err(io::Error::other)?;
        Self::secure(connection, tls, patience).await
    }

    async fn secure(
        connection: Connection,
        tls: Option<impl Into<rustls::Connection>>,
        patience: Duration,
    ) -> io::Result<Self> {
        let mut socket = Transport::new(S::new(connection)?);
        if let Some(tls) = tls {
            socket.start_tls(tls).or(Self::silence(patience)).await?;
        }
        Ok(Self { socket, patience })
    }

    pub async fn write(&mut self, mut bytes: Bytes) -> io::Result<()> {
        while !bytes.is_empty() {
            let write = poll_fn(|context| self.socket.poll_write(context, &[IoSlice::new(&bytes)]));
            let count = write.or(Self::silence(self.patience)).await?;
            bytes.advance(count);
        }
        Ok(())
    }

    /// Reads a length of at most `most`. Gives that many bytes and `extra` more, in one allocation.
    pub async fn read_frame(&mut self, most: usize, extra: usize) -> io::Result<Bytes> {
        let size = self.read(4).await?.get_u32() as usize;
        let most = most.min(FRAME_BYTES_MAX);
        if size > most {
            let what = format!("a frame of {size} bytes, where {most} is the most");
            return Err(malformed(what));
        }
        self.read(size + extra).await
    }

    async fn read(&mut self, size: usize) -> io::Result<Bytes> {
        let mut bytes = BytesMut::with_capacity(size);
        while bytes.len() < size {
            let missing = size - bytes.len();
            let read = poll_fn(|context| self.socket.poll_read(context, &mut bytes, missing));
            if read.or(Self::silence(self.patience)).await? == 0 {
                return Err(io::Error::other("it closed the connection"));
            }
        }
        Ok(bytes.freeze())
    }

    async fn silence<T>(patience: Duration) -> io::Result<T> {
        S::sleep(patience).await;
        Err(io::Error::other(format!("no answer within {patience:?}")))
    }
}
