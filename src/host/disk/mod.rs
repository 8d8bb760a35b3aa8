//! Files, on the machine's disk or on a faulty one in memory.
//!
//! Records move through [`DirectFile`]s on the core. Everything else (indexes, small files,
//! recovery, compaction) is plain blocking code on [`Fs`], run on threads beside the core.

mod lock;
mod real;
#[cfg(any(test, fuzzing, simulation))]
#[cfg_attr(
    not(test),
    allow(dead_code, reason = "the fuzz targets inject no faults")
)]
pub mod simulated;

use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::LocalBoxFuture;

use crate::ids::Timestamp;

pub use crate::host::{AlignedBuffer, BLOCK};
pub use lock::{Lock, LockError, Sharing};
pub use real::RealFs;

pub type Pending<'a, T> = LocalBoxFuture<'a, io::Result<T>>;

pub fn fs() -> Arc<dyn Fs> {
    if_simulated!(super::simulated::fs());
    Arc::new(RealFs)
}

pub fn of_this_core() -> Rc<dyn Disk> {
    if_simulated!(super::simulated::disk());
    Rc::new(real::RealDisk)
}

/// Blocking file operations. No name is durable before its directory is synced.
pub trait Fs: Send + Sync {
    fn open(&self, path: &Path) -> io::Result<Box<dyn File>>;
    /// Opens for reading and writing. A missing file is created; an existing one is kept.
    fn open_or_create(&self, path: &Path) -> io::Result<Box<dyn File>>;
    fn list(&self, directory: &Path) -> io::Result<Vec<DirectoryEntry>>;
    fn create_directory(&self, path: &Path) -> io::Result<()>;
    /// Removes a directory with everything in it.
    fn remove_directory(&self, path: &Path) -> io::Result<()>;
    fn remove(&self, path: &Path) -> io::Result<()>;
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    fn sync_directory(&self, path: &Path) -> io::Result<()>;
    fn space(&self, path: &Path) -> io::Result<Space>;

    fn exists(&self, path: &Path) -> bool {
        self.open(path).is_ok() || self.list(path).is_ok()
    }

    /// A file without a name, which goes when it is closed.
    fn temporary(&self, directory: &Path) -> io::Result<Box<dyn File>> {
        let path = directory.join("unnamed.tmp");
        let file = self.open_or_create(&path)?;
        self.remove(&path).map(|()| file)
    }
}

pub struct DirectoryEntry {
    pub name: String,
    pub is_directory: bool,
}

#[derive(Clone, Copy)]
pub struct Space {
    pub total: u64,
    pub available: u64,
}

/// An open file. No content or size is durable before `sync`.
pub trait File: Send + Sync {
    /// Fills `buffer` unless the file ends first, and says how much it filled.
    fn read_at(&self, buffer: &mut [u8], position: u64) -> io::Result<usize>;
    fn write_at(&self, bytes: &[u8], position: u64) -> io::Result<()>;
    fn size(&self) -> io::Result<u64>;
    fn set_size(&self, size: u64) -> io::Result<()>;
    /// Extends the file with zeros to `size`, and reserves their blocks.
    fn allocate(&self, size: u64) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
    /// Makes later reads come from the disk, but for bytes that a sync would still write. After a
    /// failed write-back, Linux keeps pages that the disk never got, and no later sync writes them.
    fn forget_cached(&self) {}
    fn modified_ms(&self) -> io::Result<Timestamp>;
    /// What no copy of the file shares with it.
    fn birth(&self) -> io::Result<u64> {
        Err(io::ErrorKind::Unsupported.into())
    }
    /// Lets only its owner read it.
    fn make_private(&self) -> io::Result<()> {
        Ok(())
    }
    /// Closes a file whose removal is durable, leaving the disk time for other work meanwhile.
    fn free_in_steps(self: Box<Self>) {}
}

/// How far a write has got when it completes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Writes {
    /// To the page cache. None may be in flight together with a direct write to the same file.
    Cached,
    /// To the disk, past the page cache if the file system allows.
    Direct,
    /// As `Direct`, and it is durable.
    Synced,
}

/// A file that a core reads and writes itself. Positions and sizes are multiples of [`BLOCK`].
pub trait DirectFile {
    /// The result is shorter than `size` only at the end of the file.
    fn read_at(&self, position: u64, size: usize) -> Pending<'_, Bytes>;
    /// Once complete, the bytes survive a killed process, but not yet a power loss.
    fn write_at(&self, buffer: AlignedBuffer, position: u64) -> Pending<'_, ()>;
    /// Makes every completed write to the file durable, through whichever handle it was made.
    fn sync(&self) -> Pending<'_, ()>;
    /// Extends the file with zeros to `size`, and reserves their blocks.
    fn allocate(&self, size: u64) -> Pending<'_, ()>;
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Priority {
    /// Short, and a client may be waiting.
    Normal,
    /// Possibly long, and behind everything else.
    Background,
}

/// A core's access to its disk, and to the tasks and threads that wait for it.
pub trait Disk {
    fn fs(&self) -> Arc<dyn Fs>;
    /// Opens an existing file.
    fn open_direct(&self, path: PathBuf, writes: Writes) -> Pending<'_, Rc<dyn DirectFile>>;
    /// Starts a task on this core. It does not run before the caller next waits.
    fn spawn(&self, priority: Priority, task: LocalBoxFuture<'static, ()>);
    /// Runs a job on a thread that may block.
    fn run(&self, priority: Priority, job: Box<dyn FnOnce() + Send>) -> Pending<'_, ()>;
}

impl dyn Disk {
    /// Runs blocking file operations beside the core, and waits for their result.
    pub async fn blocking<T: Send + 'static>(
        &self,
        priority: Priority,
        job: impl FnOnce(&dyn Fs) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let (send, result) = futures_channel::oneshot::channel();
        let fs = self.fs();
        self.run(priority, Box::new(move || drop(send.send(job(&*fs)))))
            .await?;
        result.await.map_err(io::Error::other)?
    }
}

impl dyn File {
    pub fn read_whole(&self) -> io::Result<Vec<u8>> {
        let mut content = vec![0; self.size()? as usize];
        let filled = self.read_at(&mut content, 0)?;
        content.truncate(filled);
        Ok(content)
    }
}

impl dyn Fs + '_ {
    /// A small file's content, or `None` if it is missing. One above `limit` reads as empty,
    /// which every caller treats as wrong content.
    pub fn read(&self, path: &Path, limit: u64) -> io::Result<Option<Vec<u8>>> {
        let Some(file) = if_found(self.open(path))? else {
            return Ok(None);
        };
        match file.size()? <= limit {
            true => file.read_whole().map(Some),
            false => Ok(Some(Vec::new())),
        }
    }

    pub fn read_whole(&self, path: &Path) -> io::Result<Vec<u8>> {
        self.open(path)?.read_whole()
    }

    /// Gives a file exactly this content, in place and unsynced.
    pub fn write(&self, path: &Path, content: &[u8]) -> io::Result<Box<dyn File>> {
        let file = self.open_or_create(path)?;
        file.write_at(content, 0)?;
        file.set_size(content.len() as u64)?;
        Ok(file)
    }

    /// Replaces a file so that a crash leaves the old or the new content.
    pub fn replace(&self, path: &Path, content: &[u8]) -> io::Result<()> {
        let temporary = path.with_added_extension("tmp");
        self.write(&temporary, content)?.sync()?;
        self.rename(&temporary, path)
    }

    pub fn remove_if_present(&self, path: &Path) -> io::Result<()> {
        if_found(self.remove(path)).map(drop)
    }
}

/// Turns "no such file" into `None`.
pub fn if_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// Whether an operation may succeed later, once there is space or a file descriptor again.
pub fn is_shortage(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded
    ) || matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE))
}
