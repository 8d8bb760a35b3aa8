//! TCP. A connection is made or accepted anywhere, and then put to use on one thread.

use std::io::{self, ErrorKind, IoSlice};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::{BufMut, BytesMut};
use socket2::{Domain, Type};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};
use tokio::sync::Semaphore;

#[cfg(any(test, simulation))]
use super::simulated::network as simulated;
use super::{cores, real, side};

/// The kernel lowers it to `net.core.somaxconn`.
const BACKLOG: i32 = 65535;
pub const RETRY_AFTER_ERROR: Duration = Duration::from_millis(100);

/// A port that is bound. The kernel queues connections to it until they are accepted.
pub enum Port {
    Real(TcpListener),
    #[cfg(any(test, simulation))]
    Simulated(simulated::Port),
}

impl Port {
    /// An empty host means every interface. A name without an address gives [`ErrorKind::NotFound`].
    pub fn bind(host: &str, port: u16) -> io::Result<Self> {
        if_simulated!(simulated::Port::bind(port).map(Self::Simulated));
        bind(host, port).map(Self::Real)
    }

    pub fn address(&self) -> io::Result<SocketAddr> {
        match self {
            Self::Real(listener) => listener.local_addr(),
            #[cfg(any(test, simulation))]
            Self::Simulated(port) => Ok(port.address()),
        }
    }

    /// For the thread beside the cores that calls it.
    pub fn incoming(self) -> io::Result<Incoming> {
        match self {
            Self::Real(listener) => {
                listener.set_nonblocking(true)?;
                tokio::net::TcpListener::from_std(listener).map(Incoming::Real)
            }
            #[cfg(any(test, simulation))]
            Self::Simulated(port) => Ok(Incoming::Simulated(port)),
        }
    }
}

/// Without SO_REUSEPORT, so that a second broker on the port is refused.
fn bind(host: &str, port: u16) -> io::Result<TcpListener> {
    let bind = |address: SocketAddr| {
        let socket = socket2::Socket::new(Domain::for_address(address), Type::STREAM, None)?;
        socket.set_reuse_address(true)?;
        if address.is_ipv6() {
            socket.set_only_v6(false)?;
        }
        socket.bind(&address.into())?;
        socket.listen(BACKLOG)?;
        Ok(socket.into())
    };
    if host.is_empty() {
        return bind((Ipv6Addr::UNSPECIFIED, port).into())
            .or_else(|_| bind((Ipv4Addr::UNSPECIFIED, port).into()));
    }
    let resolved = (host, port).to_socket_addrs();
    let resolved = resolved.map_err(|error| io::Error::new(ErrorKind::NotFound, error))?;
    bind((resolved.min_by_key(SocketAddr::is_ipv6)).ok_or(ErrorKind::NotFound)?)
}

pub enum Incoming {
    Real(tokio::net::TcpListener),
    #[cfg(any(test, simulation))]
    Simulated(simulated::Port),
}

impl Incoming {
    /// Runs a task for each connection. Beyond `most`, they wait in the kernel's queue.
    pub async fn serve<F>(self, most: usize, serve: impl Fn(Connection, SocketAddr) -> F)
    where
        F: Future<Output: Send> + Send + 'static,
    {
        let places = Arc::new(Semaphore::new(most));
        while let Ok(place) = places.clone().acquire_owned().await {
            let Ok((connection, address)) = self.accept().await else {
                side::sleep(RETRY_AFTER_ERROR).await;
                continue;
            };
            let serving = serve(connection, address);
            side::spawn(async move { drop((serving.await, place)) });
        }
    }

    pub async fn accept(&self) -> io::Result<(Connection, SocketAddr)> {
        match self {
            Self::Real(listener) => {
                let (stream, address) = listener.accept().await?;
                Ok((Connection::Real(stream.into_std()?), address))
            }
            #[cfg(any(test, simulation))]
            Self::Simulated(port) => {
                let (end, address) = port.accept().await;
                Ok((Connection::Simulated(end), address))
            }
        }
    }
}

/// One that no thread uses yet. It becomes a [`Socket`] on a core, or a [`Stream`] beside them.
pub enum Connection {
    Real(TcpStream),
    #[cfg(any(test, simulation))]
    Simulated(simulated::End),
}

pub trait Stream: AsyncRead + AsyncWrite + Send + Sync + Unpin {}
impl<S: AsyncRead + AsyncWrite + Send + Sync + Unpin> Stream for S {}

impl Connection {
    /// Any thread may call it. Each address of the name is tried for `patience`.
    pub async fn open(host: &str, port: u16, patience: Duration) -> io::Result<Self> {
        if_simulated!((simulated::connect(host, port, patience).await).map(Self::Simulated));
        let host = host.to_owned();
        let connect = move || {
            let mut failure = io::Error::other("its name has no address");
            for candidate in (host, port).to_socket_addrs()? {
                match TcpStream::connect_timeout(&candidate, patience) {
                    Ok(stream) => return Ok(Self::Real(stream)),
                    Err(error) => failure = error,
                }
            }
            Err(failure)
        };
        // Resolving and connecting block, and must not hold up the threads that serve the disk.
        let (send, connected) = futures_channel::oneshot::channel();
        let thread = std::thread::Builder::new().name("connect".into());
        thread.spawn(move || drop(send.send(connect())))?;
        connected.await.map_err(io::Error::other)?
    }

    pub fn into_stream(self) -> io::Result<Box<dyn Stream>> {
        match self {
            Self::Real(stream) => {
                stream.set_nonblocking(true)?;
                stream.set_nodelay(true)?;
                Ok(Box::new(tokio::net::TcpStream::from_std(stream)?))
            }
            #[cfg(any(test, simulation))]
            Self::Simulated(end) => Ok(Box::new(end)),
        }
    }
}

/// A connection on this core.
pub enum Socket {
    Real(real::Socket),
    #[cfg(any(test, simulation))]
    Simulated(simulated::End),
}

impl Socket {
    /// Makes the next read wait for the core's next turn, which first submits the queued disk work.
    #[inline]
    pub fn pause_reading(&mut self) {
        match self {
            Self::Real(socket) => socket.pause_reading(),
            #[cfg(any(test, simulation))]
            Self::Simulated(_) => {}
        }
    }
}

impl ByteStream for Socket {
    type Sleep = cores::Sleep;

    fn sleep(duration: Duration) -> Self::Sleep {
        cores::sleep(duration)
    }

    fn new(connection: Connection) -> io::Result<Self> {
        match connection {
            Connection::Real(stream) => real::Socket::new(stream).map(Self::Real),
            #[cfg(any(test, simulation))]
            Connection::Simulated(end) => Ok(Self::Simulated(end)),
        }
    }

    #[inline]
    fn poll_read(
        &mut self,
        context: &mut Context<'_>,
        buffer: &mut BytesMut,
        limit: usize,
    ) -> Poll<io::Result<usize>> {
        match self {
            Self::Real(socket) => socket.poll_read(context, buffer, limit),
            #[cfg(any(test, simulation))]
            Self::Simulated(end) => {
                let limit = limit.min(buffer.capacity() - buffer.len());
                end.poll_receive(context, limit, |bytes| buffer.extend_from_slice(bytes))
            }
        }
    }

    #[inline]
    fn poll_write(
        &mut self,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        match self {
            Self::Real(socket) => socket.poll_write(context, slices),
            #[cfg(any(test, simulation))]
            Self::Simulated(end) => end.poll_send(context, slices),
        }
    }
}

/// A connection that is in use: a [`Socket`] on a core, or a [`SideSocket`] beside them.
pub trait ByteStream: Sized {
    /// A timer of the same kind of thread.
    type Sleep: Future<Output = ()>;

    fn sleep(duration: Duration) -> Self::Sleep;

    fn new(connection: Connection) -> io::Result<Self>;

    /// Appends up to `limit` bytes to `buffer`, within its capacity. Zero means end of stream.
    fn poll_read(
        &mut self,
        context: &mut Context<'_>,
        buffer: &mut BytesMut,
        limit: usize,
    ) -> Poll<io::Result<usize>>;

    fn poll_write(
        &mut self,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>>;
}

/// A connection on a thread beside the cores.
pub struct SideSocket(Box<dyn Stream>);

impl ByteStream for SideSocket {
    type Sleep = side::Sleep;

    fn sleep(duration: Duration) -> Self::Sleep {
        side::sleep(duration)
    }

    fn new(connection: Connection) -> io::Result<Self> {
        connection.into_stream().map(Self)
    }

    fn poll_read(
        &mut self,
        context: &mut Context<'_>,
        buffer: &mut BytesMut,
        limit: usize,
    ) -> Poll<io::Result<usize>> {
        let room = limit.min(buffer.capacity() - buffer.len());
        pin!(self.0.read_buf(&mut buffer.limit(room))).poll(context)
    }

    fn poll_write(
        &mut self,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write_vectored(context, slices)
    }
}
