//! The simulated file system's operations, and the faults that strike them.

use std::fmt::Arguments;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use fastrand::Rng;

use super::content::{Edit, FileNode, SECTOR};
use super::directory::{DirectoryNode, NameChange};
use crate::host::disk::DirectoryEntry;

pub type Inode = usize;
const ROOT: Inode = 0;

enum Node {
    File(FileNode),
    Directory(DirectoryNode),
}

pub struct Machine {
    nodes: Vec<Node>,
    pub random: Rng,
    /// Of its first file.
    pub birth: u64,
    /// Counts the kills and power losses.
    pub run: u64,
    pub operations: u64,
    pub crash_at: Option<u64>,
    pub crashed: bool,
    pub fail_after: Option<u64>,
    pub failures: Vec<PathBuf>,
    pub unreadable: Option<PathBuf>,
    pub capacity: Option<u64>,
    pub ignores_sync: fn(&Path) -> bool,
    pub traces: bool,
}

impl Machine {
    pub fn new(seed: u64) -> Self {
        Self {
            nodes: vec![Node::Directory(DirectoryNode::default())],
            random: Rng::with_seed(seed),
            birth: seed,
            run: 0,
            operations: 0,
            crash_at: None,
            crashed: false,
            fail_after: None,
            failures: Vec::new(),
            unreadable: None,
            capacity: None,
            ignores_sync: |_| false,
            traces: false,
        }
    }

    pub fn copy(&mut self, is_by_file: bool) -> Self {
        let mut copy = Self::new(self.random.u64(..));
        let settled = |node: &Node| match node {
            Node::File(file) => Node::File(file.settled()),
            Node::Directory(directory) => Node::Directory(directory.settled()),
        };
        copy.nodes = self.nodes.iter().map(settled).collect();
        if !is_by_file {
            copy.birth = self.birth;
        }
        copy
    }

    pub fn kill(&mut self) {
        self.log(format_args!("kill"));
        self.run += 1;
        (self.crashed, self.crash_at, self.fail_after) = (false, None, None);
        for node in &mut self.nodes {
            if let Node::File(file) = node {
                (file.handles, file.in_flight) = (0, [0; 2]);
            }
        }
    }

    pub fn lose_power(&mut self) {
        self.kill();
        self.log(format_args!("power loss"));
        let random = &mut self.random;
        let mut chance = || [0.0, 0.5, 0.9, 1.0][random.usize(..4)];
        let (sectors, sizes, names) = (chance(), chance(), chance());
        for node in &mut self.nodes {
            match node {
                Node::File(file) => {
                    file.lose_unsynced(random, sectors, sizes);
                    file.is_linked = false;
                }
                Node::Directory(directory) => directory.lose_unsynced(random, names),
            }
        }
        let mut reachable = vec![ROOT];
        while let Some(node) = reachable.pop() {
            match &mut self.nodes[node] {
                Node::File(file) => file.is_linked = true,
                Node::Directory(directory) => reachable.extend(directory.now.values()),
            }
        }
    }

    pub fn check_running(&self, run: u64) -> io::Result<()> {
        match self.crashed || run != self.run {
            true => Err(io::Error::other("the simulated process has crashed")),
            false => Ok(()),
        }
    }

    /// As on a real file system, a removed file takes space for as long as it is open.
    pub fn used(&self) -> u64 {
        let used = |node: &Node| match node {
            Node::File(file) if file.is_linked || file.handles > 0 => file.now.used(),
            _ => 0,
        };
        self.nodes.iter().map(used).sum()
    }

    pub fn file(&mut self, node: Inode) -> &mut FileNode {
        match &mut self.nodes[node] {
            Node::File(file) => file,
            Node::Directory(_) => unreachable!("only files are opened"),
        }
    }

    pub fn open(&mut self, path: &Path, create: bool) -> io::Result<Inode> {
        let node = match self.find(path) {
            Err(error) if create && error.kind() == ErrorKind::NotFound => {
                self.create(path, Node::File(FileNode::default()))?
            }
            found => found?,
        };
        let Node::File(file) = &mut self.nodes[node] else {
            return Err(ErrorKind::IsADirectory.into());
        };
        file.is_linked = true;
        file.handles += 1;
        Ok(node)
    }

    pub fn list(&mut self, path: &Path) -> io::Result<Vec<DirectoryEntry>> {
        let names = self.directory(path)?.now.clone();
        let describe = |(name, node): (String, Inode)| DirectoryEntry {
            name,
            is_directory: matches!(self.nodes[node], Node::Directory(_)),
        };
        let mut entries: Vec<_> = names.into_iter().map(describe).collect();
        self.random.shuffle(&mut entries);
        Ok(entries)
    }

    pub fn create_directory(&mut self, path: &Path) -> io::Result<()> {
        if self.find(path).is_ok() {
            return Err(ErrorKind::AlreadyExists.into());
        }
        self.create(path, Node::Directory(DirectoryNode::default()))?;
        Ok(())
    }

    pub fn remove(&mut self, path: &Path, is_directory: bool) -> io::Result<()> {
        let node = self.find(path)?;
        if matches!(self.nodes[node], Node::Directory(_)) && !is_directory {
            return Err(ErrorKind::IsADirectory.into());
        }
        self.begin(format_args!("remove {path:?}"))?;
        self.parent(path)?.0.change(NameChange::Remove(node));
        if let Node::File(file) = &mut self.nodes[node] {
            file.is_linked = false;
        }
        Ok(())
    }

    pub fn rename(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        let node = self.find(from)?;
        self.parent(to)?;
        let replaced = self.find(to).ok().filter(|replaced| *replaced != node);
        self.begin(format_args!("rename {from:?} to {to:?}"))?;
        match replaced.map(|replaced| &mut self.nodes[replaced]) {
            Some(Node::File(file)) => file.is_linked = false,
            Some(Node::Directory(directory)) if !directory.now.is_empty() => {
                return Err(ErrorKind::DirectoryNotEmpty.into());
            }
            _ => {}
        }
        if from.parent() != to.parent() {
            self.parent(from)?.0.change(NameChange::Remove(node));
        }
        let (directory, name) = self.parent(to)?;
        directory.change(NameChange::Name(name, node));
        Ok(())
    }

    pub fn sync_directory(&mut self, path: &Path) -> io::Result<()> {
        self.directory(path)?;
        self.begin(format_args!("sync {path:?}"))?;
        self.strike(path)?;
        if !(self.ignores_sync)(path) {
            self.directory(path)?.sync();
        }
        Ok(())
    }

    pub fn write(
        &mut self,
        node: Inode,
        path: &Path,
        bytes: &[u8],
        position: u64,
        through: bool,
    ) -> io::Result<()> {
        let size = bytes.len();
        let mut outcome = self
            .begin(format_args!("write {path:?} {position}+{size}"))
            .and_then(|()| self.strike(path));
        let mut end = position + self.fitting(node, position, size as u64);
        if outcome.is_err() {
            let cut = self.random.u64(position..=end + SECTOR as u64);
            end = (cut - cut % SECTOR as u64).clamp(position, end);
        } else if end < position + size as u64 {
            outcome = Err(self.full());
        }
        let through = through && outcome.is_ok() && !(self.ignores_sync)(path);
        let (done, operation) = (&bytes[..(end - position) as usize], self.operations);
        self.file(node).write(done, position, operation, through);
        outcome
    }

    /// A direct write was in flight when its process died. Any of its sectors may still land.
    pub fn land_partly(&mut self, node: Inode, bytes: &[u8], position: u64) {
        let chance = [0.0, 0.5, 1.0][self.random.usize(..3)];
        let fitting = self.fitting(node, position, bytes.len() as u64) as usize;
        self.log(format_args!("in flight {position}+{fitting}: {chance}"));
        for (index, sector) in bytes[..fitting].chunks(SECTOR).enumerate() {
            if self.random.f32() < chance {
                let (position, operation) = (position + (index * SECTOR) as u64, self.operations);
                self.file(node).write(sector, position, operation, false);
            }
        }
    }

    pub fn set_size(&mut self, node: Inode, path: &Path, size: u64) -> io::Result<()> {
        self.begin(format_args!("resize {path:?} {size}"))?;
        let operation = self.operations;
        self.file(node).edit(Edit::Resize(size), operation);
        Ok(())
    }

    pub fn allocate(&mut self, node: Inode, path: &Path, size: u64) -> io::Result<()> {
        self.begin(format_args!("allocate {path:?} {size}"))?;
        // Like ext4, keep what was reserved before the space ran out.
        let (fitting, operation) = (self.fitting(node, 0, size), self.operations);
        self.file(node).edit(Edit::Reserve(fitting), operation);
        match fitting < size {
            true => Err(self.full()),
            false => Ok(()),
        }
    }

    pub fn sync(&mut self, node: Inode, path: &Path, through_operation: u64) -> io::Result<()> {
        self.begin(format_args!("sync {path:?}"))?;
        if let Err(error) = self.strike(path) {
            let mut random = self.random.fork();
            self.file(node).lose_unsynced(&mut random, 0.5, 1.0);
            return Err(error);
        }
        if !(self.ignores_sync)(path) {
            self.file(node).sync(through_operation);
        }
        Ok(())
    }

    /// Counts an operation, unless this is where the process crashes.
    fn begin(&mut self, operation: Arguments) -> io::Result<()> {
        self.crashed |= self.crash_at == Some(self.operations);
        let note = if self.crashed { "crash in " } else { "" };
        self.log(format_args!("{note}{operation}"));
        self.check_running(self.run)?;
        self.operations += 1;
        Ok(())
    }

    /// Gives the injected I/O error, if its turn has come.
    fn strike(&mut self, path: &Path) -> io::Result<()> {
        let left = self.fail_after;
        self.fail_after = left.and_then(|left| left.checked_sub(1));
        if left != Some(0) {
            return Ok(());
        }
        self.log(format_args!("I/O error"));
        self.failures.push(path.to_owned());
        Err(io::Error::from_raw_os_error(libc::EIO))
    }

    fn full(&self) -> io::Error {
        self.log(format_args!("no space"));
        io::Error::from_raw_os_error(libc::ENOSPC)
    }

    fn fitting(&mut self, node: Inode, position: u64, size: u64) -> u64 {
        let Some(capacity) = self.capacity else {
            return size;
        };
        let available = capacity.saturating_sub(self.used());
        self.file(node).now.fitting(position, size, available)
    }

    fn log(&self, text: Arguments) {
        if self.traces {
            eprintln!("  disk {}: {text}", self.operations);
        }
    }

    fn create(&mut self, path: &Path, node: Node) -> io::Result<Inode> {
        self.parent(path)?;
        self.begin(format_args!("create {path:?}"))?;
        let id = self.nodes.len();
        self.nodes.push(node);
        let (directory, name) = self.parent(path)?;
        directory.change(NameChange::Name(name, id));
        Ok(id)
    }

    fn find(&self, path: &Path) -> io::Result<Inode> {
        self.check_running(self.run)?;
        let mut node = ROOT;
        for name in path.to_string_lossy().split('/') {
            node = match &self.nodes[node] {
                _ if name.is_empty() => node,
                Node::Directory(directory) => {
                    *directory.now.get(name).ok_or(ErrorKind::NotFound)?
                }
                Node::File(_) => return Err(ErrorKind::NotADirectory.into()),
            };
        }
        Ok(node)
    }

    fn directory(&mut self, path: &Path) -> io::Result<&mut DirectoryNode> {
        let node = self.find(path)?;
        match &mut self.nodes[node] {
            Node::Directory(directory) => Ok(directory),
            Node::File(_) => Err(ErrorKind::NotADirectory.into()),
        }
    }

    fn parent(&mut self, path: &Path) -> io::Result<(&mut DirectoryNode, String)> {
        let (parent, name) =
            (path.parent().zip(path.file_name())).ok_or(ErrorKind::InvalidInput)?;
        Ok((self.directory(parent)?, name.to_string_lossy().into_owned()))
    }
}
