//! Reads what can be read of files that give I/O errors.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::host::disk::{BLOCK, DirectoryEntry, File, Fs, Space};
use crate::ids::Timestamp;
use crate::storage::scan::is_of_the_medium;

/// A file system on which an unreadable block reads as bad bytes, like any other damage.
pub struct Salvaging<'a> {
    fs: &'a dyn Fs,
    unreadable: Arc<Mutex<BTreeSet<PathBuf>>>,
    /// Once raised, every read fails.
    pub stop: Arc<AtomicBool>,
}

struct SalvagedFile {
    file: Box<dyn File>,
    path: PathBuf,
    unreadable: Arc<Mutex<BTreeSet<PathBuf>>>,
    stop: Arc<AtomicBool>,
}

fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

impl<'a> Salvaging<'a> {
    pub fn new(fs: &'a dyn Fs) -> Self {
        Self {
            fs,
            unreadable: Arc::default(),
            stop: Arc::default(),
        }
    }

    /// The files in `directory` that have given an error so far.
    pub fn unreadable_in(&self, directory: &Path) -> Vec<PathBuf> {
        let all = lock(&self.unreadable);
        let own = all.iter().filter(|path| path.parent() == Some(directory));
        own.cloned().collect()
    }
}

impl Fs for Salvaging<'_> {
    fn open(&self, path: &Path) -> io::Result<Box<dyn File>> {
        let file = self.fs.open(path)?;
        // The page cache could hide what the disk holds.
        file.forget_cached();
        Ok(Box::new(SalvagedFile {
            file,
            stop: self.stop.clone(),
            path: path.into(),
            unreadable: self.unreadable.clone(),
        }))
    }

    fn open_or_create(&self, path: &Path) -> io::Result<Box<dyn File>> {
        self.fs.open_or_create(path)
    }

    fn list(&self, directory: &Path) -> io::Result<Vec<DirectoryEntry>> {
        self.fs.list(directory)
    }

    fn create_directory(&self, path: &Path) -> io::Result<()> {
        self.fs.create_directory(path)
    }

    fn remove_directory(&self, path: &Path) -> io::Result<()> {
        self.fs.remove_directory(path)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.fs.remove(path)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.fs.rename(from, to)
    }

    fn sync_directory(&self, path: &Path) -> io::Result<()> {
        self.fs.sync_directory(path)
    }

    fn space(&self, path: &Path) -> io::Result<Space> {
        self.fs.space(path)
    }
}

impl File for SalvagedFile {
    fn read_at(&self, buffer: &mut [u8], position: u64) -> io::Result<usize> {
        if self.stop.load(Ordering::Relaxed) {
            return Err(io::Error::other("the partition has been removed"));
        }
        match self.file.read_at(buffer, position) {
            Err(error) if is_of_the_medium(&error) => {}
            other => return other,
        }
        let size = (self.size()?.saturating_sub(position)).min(buffer.len() as u64) as usize;
        let mut done = 0;
        while done < size {
            let start = position + done as u64;
            let length = (BLOCK - start as usize % BLOCK).min(size - done);
            let block = &mut buffer[done..][..length];
            match self.file.read_at(block, start) {
                Err(error) if is_of_the_medium(&error) => {
                    // Zeros could pass for space that was never written.
                    block.fill(u8::MAX);
                    lock(&self.unreadable).insert(self.path.clone());
                }
                other => drop(other?),
            }
            done += length;
        }
        Ok(size)
    }

    fn write_at(&self, bytes: &[u8], position: u64) -> io::Result<()> {
        self.file.write_at(bytes, position)
    }

    fn size(&self) -> io::Result<u64> {
        self.file.size()
    }

    fn set_size(&self, size: u64) -> io::Result<()> {
        self.file.set_size(size)
    }

    fn allocate(&self, size: u64) -> io::Result<()> {
        self.file.allocate(size)
    }

    fn sync(&self) -> io::Result<()> {
        self.file.sync()
    }

    fn forget_cached(&self) {
        self.file.forget_cached();
    }

    fn modified_ms(&self) -> io::Result<Timestamp> {
        self.file.modified_ms()
    }
}
