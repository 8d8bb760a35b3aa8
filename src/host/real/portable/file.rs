//! Operations on files, as plain system calls on the core's disk threads.

use std::io;
use std::sync::Arc;

use rustix::io::{pread, pwrite, retry_on_intr};

use super::disk_threads::{DiskThreads, Work};
use crate::host::disk::{self, AlignedBuffer, Writes};
use crate::host::real::file::Descriptor;

/// Runs `job` on a thread for this kind of work, or on one of the journal's if the file is that.
async fn run<T: Send + 'static>(
    file: Arc<Descriptor>,
    work: Work,
    job: impl FnOnce(&std::fs::File) -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    let work = match file.writes {
        Writes::Direct => work,
        Writes::Cached | Writes::Synced => Work::Journal,
    };
    let threads = DiskThreads::current().of(work);
    threads.run(move || job(file.file())).await?
}

/// Appends up to `size` bytes to `buffer`, which has room for them.
pub async fn read(
    file: Arc<Descriptor>,
    mut buffer: Vec<u8>,
    size: usize,
    position: u64,
) -> io::Result<Vec<u8>> {
    let read = move |file: &std::fs::File| {
        let space = &mut buffer.spare_capacity_mut()[..size];
        let count = retry_on_intr(|| Ok(pread(file, &mut *space, position)?.0.len()))?;
        // SAFETY: the kernel has written the first `count` bytes of the spare capacity.
        unsafe { buffer.set_len(buffer.len() + count) };
        Ok(buffer)
    };
    run(file, Work::Transfer, read).await
}

/// Says how much it wrote, and gives the buffer back.
pub async fn write(
    file: Arc<Descriptor>,
    buffer: AlignedBuffer,
    position: u64,
) -> io::Result<(usize, AlignedBuffer)> {
    let write = move |file: &std::fs::File| {
        let count = retry_on_intr(|| pwrite(file, &buffer, position))?;
        Ok((count, buffer))
    };
    run(file, Work::Transfer, write).await
}

pub async fn sync(file: Arc<Descriptor>) -> io::Result<()> {
    run(file, Work::Sync, std::fs::File::sync_data).await
}

pub async fn allocate(file: Arc<Descriptor>, size: u64) -> io::Result<()> {
    let allocate = move |file: &std::fs::File| disk::File::allocate(file, size);
    run(file, Work::Transfer, allocate).await
}
