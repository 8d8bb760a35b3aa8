//! Files on a core's ring, and the aligned memory that direct I/O needs.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::fs::{File, OpenOptions};
use std::io;
use std::ops::{Deref, DerefMut};
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use bytes::Bytes;
use io_uring::opcode;
use io_uring::types::{Fd, FsyncFlags};
use rustix::fs::{FsWord, OFlags, fcntl_setfl, fstatfs};

use super::handoff::Handoff;
use super::ring::Ring;
use super::threads;
use crate::host::disk::{DirectFile, Pending, Writes};

/// The unit of direct I/O. Devices often report 512, but write 4096 at a time.
pub const BLOCK: usize = 4096;
const TMPFS: FsWord = 0x0102_1994;
const RETIRED_BUFFERS: usize = 12;
const RETIRED_BYTES: usize = 2 << 20;

thread_local! {
    static RETIRED: RefCell<VecDeque<AlignedBuffer>> = RefCell::default();
}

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

    /// Frees it a few writes later. The allocator would hand it out again at once, while the CPU
    /// that serves a virtual disk still has it cached, and filling it would take three times as long.
    fn retire(self) {
        if self.len() <= RETIRED_BYTES / 2 {
            RETIRED.with_borrow_mut(|retired| {
                retired.push_back(self);
                let bytes =
                    |retired: &VecDeque<Self>| retired.iter().map(|it| it.len()).sum::<usize>();
                while retired.len() > RETIRED_BUFFERS || bytes(retired) > RETIRED_BYTES {
                    retired.pop_front();
                }
            });
        }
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

/// A file that is read and written through the core's ring.
pub struct DmaFile {
    file: Rc<Descriptor>,
    writes: Writes,
}

/// Each operation holds it open.
struct Descriptor(Option<File>);

impl Drop for Descriptor {
    /// Closing a file that has been removed frees its blocks, which can take long.
    fn drop(&mut self) {
        let file = self.0.take();
        threads::send(move || drop(file));
    }
}

impl DmaFile {
    /// Opens an existing file.
    pub async fn open(path: PathBuf, writes: Writes) -> io::Result<Self> {
        let file = threads::on_blocking_thread(move || open(&path, writes)).await??;
        let file = Descriptor(Some(file)).into();
        Ok(Self { file, writes })
    }

    fn descriptor(&self) -> Fd {
        Fd(self.file.0.as_ref().map_or(-1, File::as_raw_fd))
    }
}

fn open(path: &Path, writes: Writes) -> io::Result<File> {
    let flags = if writes == Writes::Synced {
        libc::O_DSYNC
    } else {
        0
    };
    let file = (OpenOptions::new()
        .read(true)
        .write(true)
        .custom_flags(flags))
    .open(path)?;
    // A file in memory has no disk behind the page cache.
    if writes != Writes::Cached && fstatfs(&file)?.f_type != TMPFS {
        fcntl_setfl(&file, OFlags::DIRECT)?;
    }
    Ok(file)
}

impl DirectFile for DmaFile {
    fn read_at(&self, position: u64, size: usize) -> Pending<'_, Bytes> {
        Box::pin(async move {
            let mut buffer = Vec::<u8>::with_capacity(size + BLOCK);
            let start = buffer.as_ptr().addr().wrapping_neg() % BLOCK;
            buffer.resize(start, 0);
            let space = buffer.spare_capacity_mut().as_mut_ptr().cast();
            let read = opcode::Read::new(self.descriptor(), space, size as u32).offset(position);
            // SAFETY: the operation holds the file and the buffer, which has room for `size` bytes.
            let reading = unsafe { Ring::current().run(read.build(), (buffer, self.file.clone())) };
            let (count, (mut buffer, _)) = reading.await?;
            // SAFETY: the kernel has written the first `count` bytes of the spare capacity.
            unsafe { buffer.set_len(start + count) };
            Ok(Bytes::from(buffer).slice(start..))
        })
    }

    fn write_at(&self, buffer: AlignedBuffer, position: u64) -> Pending<'_, ()> {
        Box::pin(async move {
            let _handoff = (self.writes == Writes::Cached).then(Handoff::begin);
            let size = buffer.len();
            let write = opcode::Write::new(self.descriptor(), buffer.as_ptr(), size as u32);
            let write = write.offset(position).build();
            // SAFETY: the operation holds the file and the buffer, whose bytes are on the heap.
            let (count, (buffer, _)) =
                unsafe { Ring::current().run(write, (buffer, self.file.clone())) }.await?;
            if self.writes != Writes::Cached {
                buffer.retire();
            }
            match count == size {
                true => Ok(()),
                // A write stops short only when the space runs out.
                false => Err(io::ErrorKind::StorageFull.into()),
            }
        })
    }

    fn sync(&self) -> Pending<'_, ()> {
        let sync = opcode::Fsync::new(self.descriptor()).flags(FsyncFlags::DATASYNC);
        // SAFETY: the operation holds the file, and refers to no memory.
        let syncing = unsafe { Ring::current().run(sync.build(), self.file.clone()) };
        Box::pin(async { syncing.await.map(drop) })
    }

    fn allocate(&self, size: u64) -> Pending<'_, ()> {
        let allocate = opcode::Fallocate::new(self.descriptor(), size);
        // SAFETY: the operation holds the file, and refers to no memory.
        let allocating = unsafe { Ring::current().run(allocate.build(), self.file.clone()) };
        Box::pin(async { allocating.await.map(drop) })
    }
}
