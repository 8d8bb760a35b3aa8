//! A core's bounded cache of open segment files.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::io;
use std::ops::Deref;
use std::path::Path;
use std::rc::{Rc, Weak};

use async_lock::{Semaphore, SemaphoreGuard};

use super::names::Kind;
use super::segment::Segment;
use crate::host::disk::{DirectFile, Disk, Writes};

const MAX_IN_USE: usize = 128;

pub struct Handles {
    /// Segments whose files are open, oldest first.
    cached: RefCell<VecDeque<Weak<Segment>>>,
    max_cached: usize,
    /// A file in use outlives its eviction, so users are counted too.
    users: Semaphore,
}

pub struct Handle<'a> {
    file: Rc<dyn DirectFile>,
    _turn: SemaphoreGuard<'a>,
}

impl Deref for Handle<'_> {
    type Target = dyn DirectFile;

    fn deref(&self) -> &Self::Target {
        &*self.file
    }
}

impl Handles {
    pub fn new(max_descriptors: usize) -> Self {
        // A file is closed beside the core, a moment after its last use.
        let users = (max_descriptors / 4).clamp(1, MAX_IN_USE);
        Self {
            cached: RefCell::default(),
            max_cached: max_descriptors.saturating_sub(2 * users).max(1),
            users: Semaphore::new(users),
        }
    }

    pub async fn get(
        &self,
        disk: &dyn Disk,
        directory: &Path,
        segment: &Rc<Segment>,
    ) -> io::Result<Handle<'_>> {
        let _turn = self.users.acquire().await;
        if let Some(file) = segment.file.borrow().clone() {
            return Ok(Handle { file, _turn });
        }
        let file = disk
            .open_direct(
                Kind::Log.path(directory, segment.base_offset),
                Writes::Direct,
            )
            .await?;
        if !segment.is_retired() && segment.file.borrow().is_none() {
            segment.file.replace(Some(file.clone()));
            let mut cached = self.cached.borrow_mut();
            cached.push_back(Rc::downgrade(segment));
            if cached.len() > self.max_cached
                && let Some(oldest) = cached.pop_front().and_then(|oldest| oldest.upgrade())
            {
                oldest.file.take();
            }
        }
        Ok(Handle { file, _turn })
    }
}
