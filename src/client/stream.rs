//! The byte stream under a connection. Every socket of the client is opened here.

use std::io::{self, IoSlice, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::os::fd::{AsRawFd, RawFd};
use std::time::Duration;

use super::Options;

#[derive(Debug)]
pub struct Stream {
    socket: TcpStream,
}

impl Stream {
    /// Tries every address of the host: `localhost` may be `::1` while the broker is on IPv4.
    pub(super) fn connect(address: &str, options: &Options) -> io::Result<Self> {
        let mut failure = None;
        for resolved in address.to_socket_addrs()? {
            match TcpStream::connect_timeout(&resolved, options.connect_timeout) {
                Ok(socket) => {
                    socket.set_nodelay(true)?;
                    return Ok(Self { socket });
                }
                // An IPv6 failure often says only that this machine has no IPv6.
                Err(error) if failure.is_none() || resolved.is_ipv4() => failure = Some(error),
                Err(_) => {}
            }
        }
        Err(failure.unwrap_or_else(|| io::Error::other("the host has no address")))
    }

    pub(super) fn set_timeout(&self, timeout: Duration) -> io::Result<()> {
        self.socket.set_read_timeout(Some(timeout))?;
        self.socket.set_write_timeout(Some(timeout))
    }

    /// For an event loop, which polls the stream through its file descriptor.
    pub fn set_nonblocking(&self, nonblocking: bool) -> io::Result<()> {
        self.socket.set_nonblocking(nonblocking)
    }
}

impl AsRawFd for Stream {
    fn as_raw_fd(&self) -> RawFd {
        self.socket.as_raw_fd()
    }
}

impl Read for Stream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.socket.read(buffer)
    }
}

impl Write for Stream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.socket.write(bytes)
    }

    fn write_vectored(&mut self, slices: &[IoSlice]) -> io::Result<usize> {
        self.socket.write_vectored(slices)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.socket.flush()
    }
}
