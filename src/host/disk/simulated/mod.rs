//! A disk in memory that does the worst that a real one may, as a seed decides.
//!
//! [`SimulatedFs`] is the machine's storage and outlives crashes. A [`Process`] is one run of
//! the broker on it. Blocking code needs no process:
//!
//! ```text
//! let fs = SimulatedFs::new(seed);
//! fs.crash_after(operations);
//! let _ = work(&fs); // Every call fails from the crash on.
//! fs.lose_power(); // Or `fs.kill()`.
//! recover(&fs);
//! ```

mod content;
pub mod core;
mod directory;
mod machine;
mod process;
#[cfg(test)]
mod tests;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::{DirectoryEntry, File, Fs, Space};
use crate::ids::Timestamp;
use machine::{Inode, Machine};
pub use process::Process;

/// Clones share one disk. It starts with an empty, durable `/`.
#[derive(Clone)]
pub struct SimulatedFs(Arc<Mutex<Machine>>);

impl SimulatedFs {
    pub fn new(seed: u64) -> Self {
        Self(Arc::new(Mutex::new(Machine::new(seed))))
    }

    /// What a reader sees now, all of it durable. A copy that is made file by file gives each file
    /// a new birth, where a snapshot of the device does not.
    pub fn copy(&self, is_by_file: bool) -> Self {
        Self(Arc::new(Mutex::new(self.machine().copy(is_by_file))))
    }

    /// How many operations have changed or synced something.
    pub fn operations(&self) -> u64 {
        self.machine().operations
    }

    /// Lets that many more operations succeed. The next write may be partly done, and it and
    /// every later call fail, until [`Self::kill`] or [`Self::lose_power`].
    pub fn crash_after(&self, operations: u64) {
        let mut machine = self.machine();
        machine.crash_at = Some(machine.operations + operations);
    }

    pub fn has_crashed(&self) -> bool {
        self.machine().crashed
    }

    /// Ends the process. What it did stays, and what it did not sync is still unsynced.
    pub fn kill(&self) {
        self.machine().kill();
    }

    /// Ends the process, and keeps only a random part of what is unsynced.
    pub fn lose_power(&self) {
        self.machine().lose_power();
    }

    /// Lets that many more writes and syncs succeed, and gives the next an I/O error. A failed
    /// write may be partly done. A failed sync loses unsynced bytes, and a retry does not say so.
    pub fn fail_after(&self, writes_and_syncs: u64) {
        self.machine().fail_after = Some(writes_and_syncs);
    }

    /// The files that were given an I/O error since the last call.
    pub fn take_failures(&self) -> Vec<PathBuf> {
        std::mem::take(&mut self.machine().failures)
    }

    /// Gives every read of this file an I/O error.
    pub fn make_unreadable(&self, path: Option<PathBuf>) {
        self.machine().unreadable = path;
    }

    /// Resizes the disk so that this many bytes are free.
    pub fn set_available(&self, bytes: u64) {
        let mut machine = self.machine();
        machine.capacity = Some(machine.used() + bytes);
    }

    /// Inverts these bits of one byte, on the medium and in what is read.
    pub fn flip(&self, path: &Path, position: u64, bits: u8) {
        let node = self.handle(path, false, false).unwrap().node;
        self.machine().file(node).flip(position, bits);
    }

    /// Leaves bytes as a failed buffered write does: they can be read, and no sync stores them.
    #[cfg(test)]
    pub fn cache_refused(&self, path: &Path, bytes: &[u8], position: u64) {
        let node = self.handle(path, false, false).unwrap().node;
        self.machine().file(node).cache_refused(bytes, position);
    }

    pub fn make_unlimited(&self) {
        self.machine().capacity = None;
    }

    /// Makes the syncs and write-through writes of some paths lie.
    pub fn ignore_syncs(&self, of: fn(&Path) -> bool) {
        self.machine().ignores_sync = of;
    }

    /// Prints each operation.
    pub fn trace(&self) {
        self.machine().traces = true;
    }

    fn machine(&self) -> MutexGuard<'_, Machine> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn handle(&self, path: &Path, create: bool, writable: bool) -> io::Result<Handle> {
        let mut machine = self.machine();
        Ok(Handle {
            node: machine.open(path, create)?,
            run: machine.run,
            fs: self.clone(),
            path: path.to_owned(),
            writable,
        })
    }
}

impl Fs for SimulatedFs {
    fn open(&self, path: &Path) -> io::Result<Box<dyn File>> {
        Ok(Box::new(self.handle(path, false, false)?))
    }

    fn open_or_create(&self, path: &Path) -> io::Result<Box<dyn File>> {
        Ok(Box::new(self.handle(path, true, true)?))
    }

    fn list(&self, directory: &Path) -> io::Result<Vec<DirectoryEntry>> {
        self.machine().list(directory)
    }

    fn create_directory(&self, path: &Path) -> io::Result<()> {
        self.machine().create_directory(path)
    }

    fn remove_directory(&self, path: &Path) -> io::Result<()> {
        for entry in self.list(path)? {
            match entry.is_directory {
                true => self.remove_directory(&path.join(entry.name))?,
                false => self.remove(&path.join(entry.name))?,
            }
        }
        self.machine().remove(path, true)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.machine().remove(path, false)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.machine().rename(from, to)
    }

    fn sync_directory(&self, path: &Path) -> io::Result<()> {
        self.machine().sync_directory(path)
    }

    fn space(&self, _: &Path) -> io::Result<Space> {
        let machine = self.machine();
        let total = machine.capacity.unwrap_or(1 << 40);
        let available = total.saturating_sub(machine.used());
        Ok(Space { total, available })
    }
}

/// An open file. It dies with the run of the process that opened it.
struct Handle {
    fs: SimulatedFs,
    node: Inode,
    run: u64,
    path: PathBuf,
    writable: bool,
}

impl Handle {
    fn machine(&self) -> io::Result<MutexGuard<'_, Machine>> {
        let machine = self.fs.machine();
        machine.check_running(self.run)?;
        Ok(machine)
    }

    fn machine_to_write(&self) -> io::Result<MutexGuard<'_, Machine>> {
        assert!(self.writable, "{:?} is open for reading only", self.path);
        self.machine()
    }
}

impl File for Handle {
    fn read_at(&self, buffer: &mut [u8], position: u64) -> io::Result<usize> {
        let mut machine = self.machine()?;
        match machine.unreadable.as_ref() == Some(&self.path) {
            true => Err(io::Error::from_raw_os_error(libc::EIO)),
            false => Ok(machine.file(self.node).now.read(buffer, position)),
        }
    }

    fn write_at(&self, bytes: &[u8], position: u64) -> io::Result<()> {
        self.machine_to_write()?
            .write(self.node, &self.path, bytes, position, false)
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.machine()?.file(self.node).now.size)
    }

    fn set_size(&self, size: u64) -> io::Result<()> {
        self.machine_to_write()?
            .set_size(self.node, &self.path, size)
    }

    fn allocate(&self, size: u64) -> io::Result<()> {
        self.machine_to_write()?
            .allocate(self.node, &self.path, size)
    }

    fn sync(&self) -> io::Result<()> {
        self.machine()?.sync(self.node, &self.path, u64::MAX)
    }

    fn forget_cached(&self) {
        if let Ok(mut machine) = self.machine() {
            let file = machine.file(self.node);
            if let Some(stored) = file.without_refused.take() {
                file.now = stored;
            }
        }
    }

    fn modified_ms(&self) -> io::Result<Timestamp> {
        self.machine().map(|_| Timestamp::ZERO)
    }

    fn birth(&self) -> io::Result<u64> {
        Ok(self.machine()?.birth.wrapping_add(self.node as u64))
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        if let Ok(mut machine) = self.machine() {
            machine.file(self.node).handles -= 1;
        }
    }
}
