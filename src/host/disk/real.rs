//! The machine's own disk.

use std::fs::{self, OpenOptions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Instant, UNIX_EPOCH};

use futures_util::future::LocalBoxFuture;

use super::{DirectFile, DirectoryEntry, Disk, File, Fs, Pending, Priority, Space, Writes};
use crate::host::real::{DmaFile, tasks, threads};
use crate::ids::Timestamp;

/// Where the file system discards freed blocks, freeing a gibibyte can hold up the disk for a second.
const FREED_AT_ONCE: u64 = 4 << 20;

/// For a file system that tells no size, as ramfs and some on FUSE do. Only a failed write shows it full.
const UNMEASURED: Space = Space {
    total: 1 << 50,
    available: 1 << 50,
};

pub struct RealFs;

impl Fs for RealFs {
    fn open(&self, path: &Path) -> io::Result<Box<dyn File>> {
        Ok(without_read_ahead(fs::File::open(path)?))
    }

    fn open_or_create(&self, path: &Path) -> io::Result<Box<dyn File>> {
        let mut options = OpenOptions::new();
        options.read(true).write(true).create(true).truncate(false);
        Ok(without_read_ahead(options.open(path)?))
    }

    fn list(&self, directory: &Path) -> io::Result<Vec<DirectoryEntry>> {
        let describe = |entry: io::Result<fs::DirEntry>| {
            let entry = entry?;
            let kind = entry.file_type()?;
            Ok(DirectoryEntry {
                name: entry.file_name().to_string_lossy().into_owned(),
                is_directory: kind.is_dir() || kind.is_symlink() && entry.path().is_dir(),
            })
        };
        fs::read_dir(directory)?.map(describe).collect()
    }

    fn create_directory(&self, path: &Path) -> io::Result<()> {
        fs::create_dir(path)
    }

    fn remove_directory(&self, path: &Path) -> io::Result<()> {
        fs::remove_dir_all(path)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn sync_directory(&self, path: &Path) -> io::Result<()> {
        fs::File::open(path)?.sync_all()
    }

    fn space(&self, path: &Path) -> io::Result<Space> {
        let status = rustix::fs::statvfs(path)?;
        if status.f_blocks == 0 {
            return Ok(UNMEASURED);
        }
        Ok(Space {
            total: status.f_blocks.saturating_mul(status.f_frsize),
            available: status.f_bavail.saturating_mul(status.f_frsize),
        })
    }

    fn exists(&self, path: &Path) -> bool {
        path.exists()
    }

    fn temporary(&self, directory: &Path) -> io::Result<Box<dyn File>> {
        Ok(Box::new(tempfile::tempfile_in(directory)?))
    }
}

/// Callers ask for what they need. Read-ahead would fill the page cache with the zeros of
/// sparse indexes, and with segment pages that direct writes must then evict.
fn without_read_ahead(file: fs::File) -> Box<dyn File> {
    let _ = rustix::fs::fadvise(&file, 0, None, rustix::fs::Advice::Random);
    Box::new(file)
}

/// Whether nothing else has the file open or mapped, which is when Linux grants a write lease.
/// False also where the file system has no leases.
fn is_sole_opener(file: &fs::File) -> bool {
    const F_SETSIG: libc::c_int = 10;
    // SAFETY: the descriptor is open, and each of these commands takes an integer and no pointer.
    let set =
        |command, value: libc::c_int| unsafe { libc::fcntl(file.as_raw_fd(), command, value) == 0 };
    // An open through /proc during the lease sends a signal. SIGIO would end the process.
    set(F_SETSIG, libc::SIGURG)
        && set(libc::F_SETLEASE, libc::F_WRLCK)
        && set(libc::F_SETLEASE, libc::F_UNLCK)
}

impl File for fs::File {
    fn read_at(&self, buffer: &mut [u8], position: u64) -> io::Result<usize> {
        let mut filled = 0;
        while filled < buffer.len() {
            match FileExt::read_at(self, &mut buffer[filled..], position + filled as u64) {
                Ok(0) => break,
                Ok(count) => filled += count,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(filled)
    }

    fn write_at(&self, bytes: &[u8], position: u64) -> io::Result<()> {
        self.write_all_at(bytes, position)
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn set_size(&self, size: u64) -> io::Result<()> {
        self.set_len(size)
    }

    fn allocate(&self, size: u64) -> io::Result<()> {
        let flags = rustix::fs::FallocateFlags::empty();
        Ok(rustix::fs::fallocate(self, flags, 0, size)?)
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_data().inspect_err(|_| self.forget_cached())
    }

    fn forget_cached(&self) {
        let _ = rustix::fs::fadvise(self, 0, None, rustix::fs::Advice::DontNeed);
    }

    /// Its time of creation, or else its inode.
    fn birth(&self) -> io::Result<u64> {
        let status = self.metadata()?;
        let created = status.created().ok();
        let age = created.and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        Ok(age.map_or(status.ino(), |age| age.as_nanos() as u64))
    }

    fn make_private(&self) -> io::Result<()> {
        self.set_permissions(fs::Permissions::from_mode(0o600))
    }

    fn free_in_steps(self: Box<Self>) {
        // With a hard link or a descriptor elsewhere, the bytes are still somebody's.
        let is_ours = |status: &fs::Metadata| status.nlink() == 0 && is_sole_opener(&self);
        let status = self.metadata().ok().filter(is_ours);
        let mut size = status.map_or(0, |status| status.len());
        while size > FREED_AT_ONCE {
            size -= FREED_AT_ONCE;
            let began = Instant::now();
            if self.set_len(size).is_err() {
                break;
            }
            std::thread::sleep(began.elapsed());
        }
    }

    fn modified_ms(&self) -> io::Result<Timestamp> {
        let status = self.metadata()?;
        let whole_ms = status.mtime().saturating_mul(1000);
        Ok(Timestamp(whole_ms).saturating_add(status.mtime_nsec() / 1_000_000))
    }
}

/// The disk as the executor of the current core sees it.
pub struct RealDisk;

impl Disk for RealDisk {
    fn fs(&self) -> Arc<dyn Fs> {
        Arc::new(RealFs)
    }

    fn open_direct(&self, path: PathBuf, writes: Writes) -> Pending<'_, Rc<dyn DirectFile>> {
        Box::pin(async move {
            let file = DmaFile::open(path, writes).await?;
            Ok(Rc::new(file) as Rc<dyn DirectFile>)
        })
    }

    fn spawn(&self, priority: Priority, task: LocalBoxFuture<'static, ()>) {
        tasks::spawn(priority, task);
    }

    fn run(&self, priority: Priority, job: Box<dyn FnOnce() + Send>) -> Pending<'_, ()> {
        Box::pin(async move {
            match priority {
                Priority::Normal => threads::on_blocking_thread(job).await,
                Priority::Background => threads::on_background_thread(job).await,
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_system_that_tells_no_size_is_not_full() {
        assert_eq!(rustix::fs::statvfs("/proc").unwrap().f_blocks, 0);
        assert!(RealFs.space(Path::new("/proc")).unwrap().available > 1 << 40);
    }
}
