//! Operations on files, through the core's ring.

use std::io;
use std::os::fd::AsRawFd;
use std::sync::Arc;

use io_uring::opcode;
use io_uring::types::{Fd, FsyncFlags};

use super::handoff::Handoff;
use super::ring::Ring;
use crate::host::disk::{AlignedBuffer, Writes};
use crate::host::real::file::Descriptor;

fn number(file: &Descriptor) -> Fd {
    Fd(file.file().as_raw_fd())
}

/// Appends up to `size` bytes to `buffer`, which has room for them.
pub async fn read(
    file: Arc<Descriptor>,
    mut buffer: Vec<u8>,
    size: usize,
    position: u64,
) -> io::Result<Vec<u8>> {
    let space = buffer.spare_capacity_mut()[..size].as_mut_ptr().cast();
    let read = opcode::Read::new(number(&file), space, size as u32).offset(position);
    // SAFETY: the operation holds the file and the buffer, which has room for `size` bytes.
    let reading = unsafe { Ring::current().run(read.build(), (buffer, file)) };
    let (count, (mut buffer, _)) = reading.await?;
    // SAFETY: the kernel has written the first `count` bytes of the spare capacity.
    unsafe { buffer.set_len(buffer.len() + count) };
    Ok(buffer)
}

/// Says how much it wrote, and gives the buffer back.
pub async fn write(
    file: Arc<Descriptor>,
    buffer: AlignedBuffer,
    position: u64,
) -> io::Result<(usize, AlignedBuffer)> {
    let _handoff = (file.writes == Writes::Cached).then(Handoff::begin);
    let write = opcode::Write::new(number(&file), buffer.as_ptr(), buffer.len() as u32);
    let write = write.offset(position).build();
    // SAFETY: the operation holds the file and the buffer, whose bytes are on the heap.
    let (count, (buffer, _)) = unsafe { Ring::current().run(write, (buffer, file)) }.await?;
    Ok((count, buffer))
}

pub async fn sync(file: Arc<Descriptor>) -> io::Result<()> {
    let sync = opcode::Fsync::new(number(&file)).flags(FsyncFlags::DATASYNC);
    // SAFETY: the operation holds the file, and refers to no memory.
    let syncing = unsafe { Ring::current().run(sync.build(), file) };
    syncing.await.map(drop)
}

pub async fn allocate(file: Arc<Descriptor>, size: u64) -> io::Result<()> {
    let allocate = opcode::Fallocate::new(number(&file), size);
    // SAFETY: the operation holds the file, and refers to no memory.
    let allocating = unsafe { Ring::current().run(allocate.build(), file) };
    allocating.await.map(drop)
}
