//! The simulated disk as a core sees it: operations that complete when a scheduler says so.

use std::io;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use bytes::Bytes;
use futures_channel::oneshot;
use futures_util::future::LocalBoxFuture;

use super::{Handle, SimulatedFs};
use crate::host::disk::{
    AlignedBuffer, BLOCK, DirectFile, Disk, File, Fs, Pending, Priority, Writes,
};

pub trait Schedule {
    fn submit(&self, operation: Operation);
    fn spawn(&self, task: LocalBoxFuture<'static, ()>);
}

pub struct Operation(Kind);

enum Kind {
    Write(Write, oneshot::Sender<io::Result<()>>),
    Run(Box<dyn FnOnce()>),
}

struct Write {
    handle: Rc<Handle>,
    buffer: AlignedBuffer,
    position: u64,
    writes: Writes,
}

impl Operation {
    pub fn new(job: Box<dyn FnOnce()>) -> Self {
        Self(Kind::Run(job))
    }

    pub fn complete(self) {
        match self.0 {
            Kind::Run(job) => job(),
            Kind::Write(write, send) => {
                let Handle { node, path, .. } = &*write.handle;
                let outcome = write.handle.machine().and_then(|mut machine| {
                    machine.file(*node).end_write(write.writes);
                    let through = write.writes == Writes::Synced;
                    machine.write(*node, path, &write.buffer, write.position, through)
                });
                drop(send.send(outcome));
            }
        }
    }

    /// Its process has died, and a write may still partly land.
    pub fn abandon(&self) {
        if let Kind::Write(write, _) = &self.0 {
            let mut machine = write.handle.fs.machine();
            machine.land_partly(write.handle.node, &write.buffer, write.position);
        }
    }
}

#[derive(Clone)]
pub struct SimulatedDisk {
    pub fs: SimulatedFs,
    pub scheduler: Rc<dyn Schedule>,
}

impl SimulatedDisk {
    /// Like the kernel, does the operation even if its caller stops waiting.
    fn submit<T: 'static>(
        &self,
        operation: impl FnOnce() -> io::Result<T> + 'static,
    ) -> Pending<'_, T> {
        Box::pin(async move {
            let (send, result) = oneshot::channel();
            let job = Box::new(|| drop(send.send(operation())));
            self.scheduler.submit(Operation::new(job));
            result.await.map_err(io::Error::other)?
        })
    }
}

impl Disk for SimulatedDisk {
    fn fs(&self) -> Arc<dyn Fs> {
        Arc::new(self.fs.clone())
    }

    fn open_direct(&self, path: PathBuf, writes: Writes) -> Pending<'_, Rc<dyn DirectFile>> {
        let disk = self.clone();
        self.submit(move || {
            Ok(Rc::new(SimulatedDirectFile {
                handle: Rc::new(disk.fs.handle(&path, false, true)?),
                disk,
                writes,
            }) as Rc<dyn DirectFile>)
        })
    }

    fn spawn(&self, _: Priority, task: LocalBoxFuture<'static, ()>) {
        self.scheduler.spawn(task);
    }

    fn run(&self, _: Priority, job: Box<dyn FnOnce() + Send>) -> Pending<'_, ()> {
        self.submit(|| {
            job();
            Ok(())
        })
    }
}

struct SimulatedDirectFile {
    disk: SimulatedDisk,
    handle: Rc<Handle>,
    writes: Writes,
}

fn assert_aligned(position: u64, size: usize) {
    let aligned = position.is_multiple_of(BLOCK as u64) && size.is_multiple_of(BLOCK);
    assert!(aligned, "unaligned direct I/O: {size} bytes at {position}");
}

impl DirectFile for SimulatedDirectFile {
    fn read_at(&self, position: u64, size: usize) -> Pending<'_, Bytes> {
        assert_aligned(position, size);
        let handle = self.handle.clone();
        self.disk.submit(move || {
            let mut bytes = vec![0; size];
            let filled = handle.read_at(&mut bytes, position)?;
            bytes.truncate(filled);
            Ok(bytes.into())
        })
    }

    fn write_at(&self, buffer: AlignedBuffer, position: u64) -> Pending<'_, ()> {
        assert_aligned(position, buffer.len());
        Box::pin(async move {
            (self.handle.machine()?.file(self.handle.node)).begin_write(self.writes);
            let write = Write {
                handle: self.handle.clone(),
                buffer,
                position,
                writes: self.writes,
            };
            let (send, result) = oneshot::channel();
            self.disk
                .scheduler
                .submit(Operation(Kind::Write(write, send)));
            result.await.map_err(io::Error::other)?
        })
    }

    fn sync(&self) -> Pending<'_, ()> {
        Box::pin(async move {
            // A sync owes nothing to a write that completes after it starts.
            let (handle, started) = (self.handle.clone(), self.disk.fs.operations());
            let sync = move || handle.machine()?.sync(handle.node, &handle.path, started);
            self.disk.submit(sync).await
        })
    }

    fn allocate(&self, size: u64) -> Pending<'_, ()> {
        let handle = self.handle.clone();
        self.disk.submit(move || handle.allocate(size))
    }
}
