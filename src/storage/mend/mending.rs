//! Fills one segment's holes with what the donors offer.

use std::cell::Cell;
use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use bytes::Bytes;

use super::target::Target;
use super::{Donor, Unmended, fit};
use crate::batch;
use crate::host::disk::{Fs, Priority, if_found, is_shortage};
use crate::ids::Timestamp;
use crate::storage::closed::Closed;
use crate::storage::files;
use crate::storage::log::Log;
use crate::storage::names::Kind;
use crate::storage::segment::Segment;
use crate::storage::verify::{Hole, Salvaging, describe};

pub enum Site<'a> {
    Open(&'a Rc<Log>, &'a Rc<Segment>),
    Closed(&'a Closed),
}

/// The mending of one segment, and of any that are missing behind it.
pub struct Mending<'a, D> {
    site: Site<'a>,
    donors: &'a [D],
    now_ms: Timestamp,
    pub has_written: Cell<bool>,
}

impl<'a, D: Donor> Mending<'a, D> {
    pub fn new(site: Site<'a>, donors: &'a [D], now_ms: Timestamp) -> Self {
        Self {
            site,
            donors,
            now_ms,
            has_written: false.into(),
        }
    }

    pub async fn run(&self, mut target: Target) -> Result<(), Unmended> {
        loop {
            let (mut holes, mut reason) = (self.holes(&target).await?, Unmended::Unfit);
            let successor = holes.pop_if(|it| target.is_behind_end(it));
            if !holes.is_empty() {
                for hole in holes {
                    reason = reason.max(self.fill(&target, hole).await?);
                }
                let left = self.holes(&target).await?;
                if left.iter().any(|it| !target.is_behind_end(it)) {
                    return Err(reason);
                }
            }
            match successor {
                Some(hole) => target = target.missing(hole.offsets),
                None => return Ok(()),
            }
        }
    }

    async fn holes(&self, target: &Target) -> Result<Vec<Hole>, Unmended> {
        let target = target.clone();
        let survey = move |fs: &dyn Fs, directory: &Path| target.holes(fs, directory);
        self.blocking(Priority::Background, survey).await
    }

    /// Goes round the donors while any has the next part. Says why some may be left.
    async fn fill(&self, target: &Target, mut hole: Hole) -> Result<Unmended, Unmended> {
        loop {
            let (before, mut reason) = (hole.offsets.start, Unmended::Unfit);
            for donor in self.donors {
                let mut from = hole.offsets.start;
                while from < hole.offsets.end && !hole.bytes.is_empty() {
                    let Some(offered) = donor.batches(from..hole.offsets.end).await else {
                        reason = Unmended::Unanswered;
                        break;
                    };
                    let last = batch::batches(&offered).last();
                    let Some(end) = last.map(|it| it.0.next_offset()).filter(|&it| it > from)
                    else {
                        break;
                    };
                    from = end;
                    // Without gaps, nothing further on can come next.
                    if !self.take(target, &mut hole, offered, donor).await? && target.is_gapless() {
                        break;
                    }
                }
            }
            if hole.offsets.start == before {
                return Ok(reason);
            }
        }
    }

    /// Writes those of the batches that belong at the hole's start. Says whether any did.
    async fn take(
        &self,
        target: &Target,
        hole: &mut Hole,
        offered: Bytes,
        donor: &D,
    ) -> Result<bool, Unmended> {
        let (own, place) = (target.clone(), hole.clone());
        let choose = move |fs: &dyn Fs, directory: &Path| {
            let path = Kind::Log.path(directory, own.base_offset);
            let size = (offered.len() as u64).min(place.bytes.end - place.bytes.start);
            let mut remains = vec![0; size as usize];
            if let Some(file) = if_found(Salvaging::new(fs).open(&path))? {
                file.read_at(&mut remains, place.bytes.start)?;
            }
            let (batches, end) = fit::choose(&own, &place, &remains, &offered);
            remains.truncate(batches.len());
            Ok((path, batches, end, remains))
        };
        let (path, batches, end, remains) = self.blocking(Priority::Normal, choose).await?;
        if batches.is_empty() {
            return Ok(false);
        }
        let _maintenance = match self.site {
            Site::Open(log, segment) => Some(self.seal(log, segment).await?),
            Site::Closed(_) => None,
        };
        let (position, size, file) = (hole.bytes.start, batches.len() as u64, path.clone());
        let write = move |fs: &dyn Fs, _: &Path| patch(fs, &file, position, &batches, &remains);
        let aside = self.blocking(Priority::Normal, write).await?;
        if let Site::Open(_, segment) = self.site {
            // The file may be a new one.
            segment.file.take();
        }
        self.has_written.set(true);
        let (path, offsets) = (path.display(), describe(&(hole.offsets.start..end)));
        let kept = aside.map(|aside| format!("; the bad bytes are in {}", aside.display()));
        let kept = kept.unwrap_or_default();
        tracing::warn!("{path}: mended {offsets} from {donor}{kept}");
        (hole.bytes.start, hole.offsets.start) = (position + size, end);
        Ok(true)
    }

    /// Gives the lock that keeps retention and compaction from the segment, once nothing writes to it.
    async fn seal(
        &self,
        log: &'a Rc<Log>,
        segment: &Rc<Segment>,
    ) -> Result<async_lock::MutexGuard<'a, ()>, Unmended> {
        if log.check_writable().is_ok() && !log.store.is_closing.get() {
            let state = &mut *log.state.borrow_mut();
            if Rc::ptr_eq(segment, state.active()) {
                log.roll_now(state, self.now_ms);
            }
        }
        if !Rc::ptr_eq(segment, log.state.borrow().active()) {
            log.await_sealing(segment.end_offset()).await;
        }
        let maintenance = log.maintenance.lock().await;
        match log.state.borrow().is_being_written(segment) {
            _ if segment.is_retired() => Err(Unmended::Unfit),
            true => Err(Unmended::NoRoom),
            false => Ok(maintenance),
        }
    }

    pub async fn blocking<T: Send + 'static>(
        &self,
        priority: Priority,
        job: impl FnOnce(&dyn Fs, &Path) -> io::Result<T> + Send + 'static,
    ) -> Result<T, Unmended> {
        let outcome = match self.site {
            Site::Open(log, _) => log.blocking(priority, job).await,
            Site::Closed(closed) => closed.blocking(priority, job).await,
        };
        outcome.map_err(|error| self.failure(&error))
    }

    pub fn failure(&self, error: &io::Error) -> Unmended {
        let directory = match self.site {
            Site::Open(log, _) => &log.directory,
            Site::Closed(closed) => &closed.directory,
        };
        tracing::warn!("cannot mend {}: {error}", directory.display());
        match is_shortage(error) {
            true => Unmended::NoRoom,
            false => Unmended::Unfit,
        }
    }
}

/// Gives the file that keeps what was there, unless that was blank.
fn patch(
    fs: &dyn Fs,
    path: &Path,
    position: u64,
    batches: &[u8],
    remains: &[u8],
) -> io::Result<Option<PathBuf>> {
    let (directory, mut aside) = (path.with_file_name(""), None);
    if remains.iter().any(|&byte| byte != 0) {
        let name = |n| path.with_extension(format!("{position}-{n}.damaged"));
        let name = aside.insert(files::unused_name(fs, name)?);
        // An attempt that is repeated on a full disk must not leave a file each time.
        (fs.write(name, remains).and_then(|file| file.sync()))
            .inspect_err(|_| drop(fs.remove(name)))?;
        fs.sync_directory(&directory)?;
    }
    let file = fs.open_or_create(path)?;
    file.write_at(batches, position)?;
    file.sync()?;
    file.forget_cached();
    fs.sync_directory(&directory).map(|()| aside)
}
