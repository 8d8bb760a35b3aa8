//! Direct-I/O files and the aligned memory that they need.

use std::fs::OpenOptions;
use std::io;
use std::ops::{Deref, DerefMut};
use std::os::fd::AsRawFd;
use std::path::PathBuf;

use bytes::Bytes;
use futures_channel::oneshot;

use super::executor::on_blocking_thread;
use crate::host::disk::{DirectFile, Pending};

/// The unit of direct I/O. Devices often report 512, but write 4096 at a time.
pub const BLOCK: usize = 4096;

/// Block-aligned memory. It starts with arbitrary content, so every byte must be written.
pub struct AlignedBuffer(glommio::io::DmaBuffer);

impl AlignedBuffer {
    /// A buffer of `size` bytes, rounded up to whole blocks. The padding is zeroed.
    pub fn new(size: usize) -> Self {
        let padded = size.max(1).next_multiple_of(BLOCK);
        let mut buffer = Self(glommio::allocate_dma_buffer_global(padded));
        buffer[size..].fill(0);
        buffer
    }
}

impl Deref for AlignedBuffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.0.as_bytes()
    }
}

impl DerefMut for AlignedBuffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        self.0.as_bytes_mut()
    }
}

/// A file opened with O_DIRECT, read and written through io_uring.
pub struct DmaFile(glommio::io::DmaFile);

impl DmaFile {
    /// Opens an existing file. With `write_through`, each write is durable when it completes.
    pub async fn open(path: PathBuf, write_through: bool) -> io::Result<Self> {
        // glommio panics if a path vanishes while it opens it. A descriptor's path cannot.
        let (send, opened) = oneshot::channel();
        on_blocking_thread(move || drop(send.send(OpenOptions::new().read(true).open(path)))).await;
        let anchor = opened.await.map_err(io::Error::other)??;
        let file = glommio::io::OpenOptions::new()
            .read(true)
            .write(true)
            .custom_flags(if write_through { libc::O_DSYNC } else { 0 })
            .dma_open(format!("/proc/self/fd/{}", anchor.as_raw_fd()))
            .await;
        file.map(Self).map_err(plain_error)
    }
}

impl DirectFile for DmaFile {
    fn read_at(&self, position: u64, size: usize) -> Pending<'_, Bytes> {
        Box::pin(async move {
            let read = self.0.read_at_aligned(position, size).await;
            // glommio's buffer cannot leave this core.
            Ok(Bytes::copy_from_slice(&read.map_err(plain_error)?))
        })
    }

    fn write_at(&self, buffer: AlignedBuffer, position: u64) -> Pending<'_, ()> {
        Box::pin(async move {
            let size = buffer.len();
            let written = self.0.write_at(buffer.0, position).await;
            match written.map_err(plain_error)? == size {
                true => Ok(()),
                // A direct write stops short only when the space runs out.
                false => Err(io::ErrorKind::StorageFull.into()),
            }
        })
    }

    fn sync(&self) -> Pending<'_, ()> {
        Box::pin(async move { self.0.fdatasync().await.map_err(plain_error) })
    }

    fn allocate(&self, size: u64) -> Pending<'_, ()> {
        Box::pin(async move { self.0.pre_allocate(size, false).await.map_err(plain_error) })
    }
}

/// The operating system's error, without the descriptor's path that glommio adds.
fn plain_error(error: glommio::GlommioError<()>) -> io::Error {
    match error {
        glommio::GlommioError::EnhancedIoError { source, .. } => source,
        other => other.into(),
    }
}
