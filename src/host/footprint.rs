//! Bounds on the memory that the allocator and the kernel hold on the process's behalf.

use mimalloc::sys::{mi_option_arena_purge_immediate_size, mi_option_arena_purge_min_size};
use socket2::SockRef;

use super::net::Connection;

/// Has the allocator give each freed page back at once, and round nothing up to huge pages. Large
/// batches then pay for fresh pages.
pub fn keep_heap_small() {
    const ONE_PAGE_KIB: libc::c_long = 4;
    let _ = rustix::thread::disable_transparent_huge_pages(true);
    mimalloc::option_set(mi_option_arena_purge_min_size, ONE_PAGE_KIB);
    mimalloc::option_set(mi_option_arena_purge_immediate_size, ONE_PAGE_KIB);
}

impl Connection {
    /// Limits what the kernel queues for it: bytes that are not yet read, and bytes not yet sent.
    /// Those in flight stay free, so that sending is as fast as before.
    pub fn limit_buffers(&self, unread: usize, unsent: usize) {
        match self {
            // A connection that refuses these has ended, which its first read shows.
            Self::Real(stream) => {
                let socket = SockRef::from(stream);
                // The kernel doubles it.
                let _ = socket.set_recv_buffer_size(unread / 2);
                let _ = socket.set_tcp_notsent_lowat(unsent as u32);
            }
            #[cfg(any(test, simulation))]
            Self::Simulated(_) => {}
        }
    }
}
