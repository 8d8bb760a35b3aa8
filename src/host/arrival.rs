//! When the bytes that a socket read has brought reached this machine, by the kernel's own stamps.

use std::cell::Cell;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd};

use rustix::io::Errno;
use rustix::net::RecvFlags;

use super::net::Port;

thread_local! {
    static IS_WANTED: Cell<bool> = const { Cell::new(false) };
    static LATEST: Cell<Option<u64>> = const { Cell::new(None) };
}

impl Port {
    /// Its connections inherit the option. Set on each of them instead, it would have the kernel
    /// patch its own code whenever the first opens or the last closes.
    pub fn stamp_arrivals(&self) -> io::Result<()> {
        let descriptor = match self {
            Self::Real(listener) => listener.as_raw_fd(),
            #[cfg(any(test, simulation))]
            Self::Simulated(_) => return Ok(()),
        };
        let on: libc::c_int = 1;
        let (value, size) = ((&raw const on).cast(), size_of_val(&on) as libc::socklen_t);
        // SAFETY: the descriptor is open, and the value is an integer of the size that is given.
        let result = unsafe {
            libc::setsockopt(
                descriptor,
                libc::SOL_SOCKET,
                libc::SO_TIMESTAMPNS,
                value,
                size,
            )
        };
        if result != 0 {
            return Err(io::Error::last_os_error());
        }
        Ok(())
    }
}

/// Says whether this thread's next reads are to fetch their stamps, which makes them dearer.
#[inline]
pub fn want(is_wanted: bool) {
    IS_WANTED.set(is_wanted);
    LATEST.set(None);
}

/// The stamp of the latest of those reads, in nanoseconds since 1970, or 0 if it had none. `None` if
/// there was no read. It is that of the newest packet that the read took from.
#[inline]
pub fn take() -> Option<u64> {
    IS_WANTED.set(false);
    LATEST.take()
}

/// The one control message that a stamped TCP socket gives.
#[repr(C)]
struct Stamp {
    header: libc::cmsghdr,
    time: libc::timespec,
}

/// Reads once, and says how many bytes at the start of `space` it has written.
#[inline]
pub(super) fn receive(socket: impl AsFd, space: &mut [MaybeUninit<u8>]) -> Result<usize, Errno> {
    if !IS_WANTED.get() {
        return rustix::net::recv(socket, space, RecvFlags::empty()).map(|(_, count)| count);
    }
    let mut slice = libc::iovec {
        iov_base: space.as_mut_ptr().cast(),
        iov_len: space.len(),
    };
    // SAFETY: both are integers and pointers only, for which zero is a value.
    let (mut message, mut stamp): (libc::msghdr, Stamp) = unsafe { std::mem::zeroed() };
    (message.msg_iov, message.msg_iovlen) = (&raw mut slice, 1);
    message.msg_control = (&raw mut stamp).cast();
    message.msg_controllen = size_of::<Stamp>() as _;
    // SAFETY: the descriptor is open, and the message points to memory of the sizes that it gives.
    let count = unsafe { libc::recvmsg(socket.as_fd().as_raw_fd(), &raw mut message, 0) };
    let count = usize::try_from(count)
        .map_err(|_| Errno::from_io_error(&io::Error::last_os_error()).unwrap_or(Errno::IO))?;
    // Without a stamp the kernel leaves the zeros.
    let seconds = (stamp.time.tv_sec as u64).wrapping_mul(1_000_000_000);
    LATEST.set(Some(seconds.wrapping_add(stamp.time.tv_nsec as u64)));
    Ok(count)
}
