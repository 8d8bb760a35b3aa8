//! The files that a core reads and writes itself, with direct I/O where the file system has it.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Once};

use async_lock::Mutex;
use bytes::Bytes;
use rustix::fs::{AtFlags, OFlags, StatxFlags, fcntl_getfl, fcntl_setfl, fstatfs, statx};
use rustix::io::Errno;

use super::tasks::Tasks;
use super::{AlignedBuffer, BLOCK, IoKind, portable, threads, uring};
use crate::host::disk::{self, DirectFile, Pending, Writes};

const TMPFS: u32 = 0x0102_1994;

/// Runs an operation on this core's host.
macro_rules! on_host {
    ($file:expr, $operation:ident($($argument:expr),*)) => {{
        let file = $file.descriptor.clone();
        match Tasks::current().io() {
            IoKind::Uring => uring::file::$operation(file, $($argument),*).await,
            IoKind::Portable => portable::file::$operation(file, $($argument),*).await,
        }
    }};
}

pub struct DmaFile {
    descriptor: Arc<Descriptor>,
    /// Present if it is buffered for lack of direct I/O. The kernel reports a failed write-back
    /// once, to whichever write or sync looks first, so they take turns.
    turns: Option<Mutex<()>>,
}

/// Each operation holds it open.
pub struct Descriptor {
    file: Option<File>,
    pub writes: Writes,
}

impl Descriptor {
    pub fn file(&self) -> &File {
        self.file.as_ref().expect("only a drop takes it")
    }
}

impl Drop for Descriptor {
    /// Closing a file that has been removed frees its blocks, which can take long.
    fn drop(&mut self) {
        let file = self.file.take();
        threads::send(move || drop(file));
    }
}

impl DmaFile {
    /// Opens an existing file.
    pub async fn open(path: PathBuf, writes: Writes) -> io::Result<Self> {
        let (file, takes_turns) =
            threads::on_blocking_thread(move || open(&path, writes)).await??;
        let file = Some(file);
        Ok(Self {
            descriptor: Descriptor { file, writes }.into(),
            turns: takes_turns.then(Mutex::default),
        })
    }

    /// Runs a write or a sync.
    async fn store<T>(&self, operation: impl Future<Output = io::Result<T>>) -> io::Result<T> {
        let _turn = match &self.turns {
            Some(turns) => Some(turns.lock().await),
            None => None,
        };
        let outcome = operation.await;
        // A journal's pages stay, since more frames than the disk has can only help the next start.
        if outcome.is_err() && self.descriptor.writes == Writes::Direct {
            let descriptor = self.descriptor.clone();
            let forget = move || disk::File::forget_cached(descriptor.file());
            let _ = threads::on_blocking_thread(forget).await;
        }
        outcome
    }
}

/// Also says whether the file is buffered although it should not be.
fn open(path: &Path, writes: Writes) -> io::Result<(File, bool)> {
    let open = |is_synced: bool| {
        let flags = if is_synced { libc::O_DSYNC } else { 0 };
        (OpenOptions::new().read(true).write(true))
            .custom_flags(flags)
            .open(path)
    };
    let file = open(writes == Writes::Synced)?;
    if writes == Writes::Cached || use_direct_io(&file)? {
        return Ok((file, false));
    }
    static SAID: Once = Once::new();
    SAID.call_once(|| tracing::info!("the file system has no direct I/O, so files are buffered"));
    // Each write is synced, so that it ends as a direct one does. A page that stayed dirty could be
    // torn by the next write, or fail to reach the disk once the file is closed and nobody is told.
    drop(file);
    Ok((open(true)?, true))
}

/// Turns direct I/O on for a file. False if its file system has none that suits our blocks.
pub fn use_direct_io(file: &File) -> io::Result<bool> {
    // A file in memory has no disk behind the page cache.
    if fstatfs(file)?.f_type as u32 == TMPFS {
        return Ok(false);
    }
    // From Linux 6.1 this shows a file system that would take the flag and not honour it.
    if let Ok(status) = statx(file, "", AtFlags::EMPTY_PATH, StatxFlags::DIOALIGN)
        && status.stx_mask & StatxFlags::DIOALIGN.bits() != 0
        && !(1..=BLOCK as u32).contains(&status.stx_dio_offset_align)
    {
        return Ok(false);
    }
    match fcntl_setfl(file, fcntl_getfl(file)? | OFlags::DIRECT) {
        Ok(()) => Ok(true),
        Err(Errno::INVAL | Errno::OPNOTSUPP) => Ok(false),
        Err(error) => Err(error.into()),
    }
}

impl DirectFile for DmaFile {
    fn read_at(&self, position: u64, size: usize) -> Pending<'_, Bytes> {
        Box::pin(async move {
            let mut buffer = Vec::<u8>::with_capacity(size + BLOCK);
            let start = buffer.as_ptr().addr().wrapping_neg() % BLOCK;
            buffer.resize(start, 0);
            let buffer = on_host!(self, read(buffer, size, position))?;
            Ok(Bytes::from(buffer).slice(start..))
        })
    }

    fn write_at(&self, buffer: AlignedBuffer, position: u64) -> Pending<'_, ()> {
        Box::pin(self.store(async move {
            let size = buffer.len();
            let (count, buffer) = on_host!(self, write(buffer, position))?;
            if self.descriptor.writes != Writes::Cached {
                buffer.retire();
            }
            match count == size {
                true => Ok(()),
                // A write stops short only when the space runs out.
                false => Err(io::ErrorKind::StorageFull.into()),
            }
        }))
    }

    fn sync(&self) -> Pending<'_, ()> {
        Box::pin(self.store(async { on_host!(self, sync()) }))
    }

    fn allocate(&self, size: u64) -> Pending<'_, ()> {
        Box::pin(async move { on_host!(self, allocate(size)) })
    }
}
