//! Shares out the memory for sockets' buffers, which the kernel charges to the control group.
//!
//! Left alone, a socket may grow to several MiB each way. Here each gets a little, and more from a
//! pool while that lasts.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::host::net::Connection;

/// With less, one large segment would fill it.
const LEAST_UNREAD: usize = 64 << 10;
const LEAST_UNSENT: usize = 16 << 10;
/// A connection takes this fraction of what is left.
const SHARES: usize = 32;
/// The kernel grants little more on request.
const LARGEST_SHARE: usize = 512 << 10;
/// A connection that can have this much is left to the kernel's own tuning.
const UNLIMITED_SHARE: usize = 8 << 20;

pub struct BufferPool(Arc<AtomicUsize>);

/// It returns to the pool when it is dropped.
pub struct BufferShare {
    left: Arc<AtomicUsize>,
    bytes: usize,
}

impl BufferPool {
    pub fn new(bytes: usize) -> Self {
        Self(Arc::new(bytes.into()))
    }

    /// Only the acceptor takes, so what is left cannot shrink meanwhile.
    pub fn take(&self) -> BufferShare {
        let bytes = match self.0.load(Relaxed) / SHARES {
            UNLIMITED_SHARE.. => UNLIMITED_SHARE,
            share => share.min(LARGEST_SHARE),
        };
        self.0.fetch_sub(bytes, Relaxed);
        let left = self.0.clone();
        BufferShare { left, bytes }
    }
}

impl BufferShare {
    pub fn apply(&self, connection: &Connection) {
        if self.bytes < UNLIMITED_SHARE {
            let (unread, unsent) = (self.bytes / 4 * 3, self.bytes / 4);
            connection.limit_buffers(LEAST_UNREAD + unread, LEAST_UNSENT + unsent);
        }
    }
}

impl Drop for BufferShare {
    fn drop(&mut self) {
        self.left.fetch_add(self.bytes, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::net::{TcpListener, TcpStream};

    use super::*;

    #[test]
    fn shares_stay_inside_the_pool_and_come_back() {
        for (size, first) in [(8 << 20, 256 << 10), (1 << 30, UNLIMITED_SHARE)] {
            let pool = BufferPool::new(size);
            let shares = Vec::from_iter((0..10_000).map(|_| pool.take()));
            assert!(shares.iter().map(|it| it.bytes).sum::<usize>() <= size);
            assert_eq!((shares[0].bytes, shares[9_999].bytes), (first, 0));
            drop(shares);
            assert_eq!(pool.take().bytes, first);
        }
    }

    #[test]
    fn the_kernel_holds_little_for_a_client_that_does_not_read() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let _client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let mut stream = listener.accept().unwrap().0;
        let connection = Connection::Real(stream.try_clone().unwrap());
        BufferPool::new(0).take().apply(&connection);
        stream.set_nonblocking(true).unwrap();
        let written: usize = std::iter::from_fn(|| stream.write(&[0; 1 << 16]).ok()).sum();
        // The client's own buffer has taken some of it.
        assert!(written < 512 << 10, "{written}");
        let unread = socket2::SockRef::from(&stream).recv_buffer_size();
        assert_eq!(unread.unwrap(), LEAST_UNREAD);
    }
}
