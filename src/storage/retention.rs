//! Deleting a log's oldest records: by age, by size, and on request.

use std::io;
use std::path::Path;
use std::rc::Rc;

use super::directory::Directory;
use super::error::{Cause, Error};
use super::log::{Log, State};
use super::names::Kind;
use super::{cleaner, files, manifest};
use crate::host::disk::{Fs, Priority};
use crate::ids::{Offset, Timestamp};

impl State {
    /// The offset before which whole segments may go, by Kafka's rules.
    fn retention_point(&self, now_ms: Timestamp) -> Offset {
        let config = &self.config;
        let mut remaining: u64 = self.segments.iter().map(|segment| segment.size()).sum();
        let mut point = self.segments[0].base_offset;
        for segment in &self.segments {
            let summary = segment.summary.borrow();
            remaining -= summary.size;
            let is_too_much =
                u64::try_from(config.retention_bytes).is_ok_and(|limit| remaining >= limit);
            let is_too_old =
                config.retention_ms >= 0 && now_ms.since(summary.newest_ms()) > config.retention_ms;
            let may_go = summary.end_offset <= self.start_offset
                || config.delete && (is_too_much || is_too_old);
            if !may_go || summary.end_offset > self.progress.high_watermark() {
                break;
            }
            point = summary.end_offset;
        }
        point
    }
}

impl Log {
    /// Deletes the segments that retention has passed. If that is all of them, an empty one follows.
    pub async fn enforce_retention(self: &Rc<Self>, now_ms: Timestamp) -> io::Result<()> {
        if self.check_readable().is_err() {
            return Ok(());
        }
        let point = self.state.borrow().retention_point(now_ms);
        // Sealed segments go first: sealing another may need the space that they free.
        self.delete_segments_before(point).await?;
        // Appends may have given the active segment a reason to stay, or taken it past the point.
        let point = {
            let state = self.state.borrow();
            match point.min(state.retention_point(now_ms)) {
                point if point == state.progress.end => point,
                point => state.segment_holding(point).base_offset,
            }
        };
        {
            let state = &mut *self.state.borrow_mut();
            if point <= state.segments[0].base_offset {
                return Ok(());
            } else if point == state.progress.end && state.active().size() > 0 {
                self.roll_now(state, now_ms);
            }
        }
        self.await_sealing(point).await;
        self.delete_segments_before(point).await
    }

    async fn delete_segments_before(self: &Rc<Self>, point: Offset) -> io::Result<()> {
        let maintenance = self.maintenance.lock().await;
        let first_kept = {
            let state = &mut *self.state.borrow_mut();
            let sealed = state.segments.range(..state.sealed_count());
            let count = sealed
                .take_while(|segment| segment.end_offset() <= point)
                .count();
            if count == 0 {
                return Ok(());
            }
            state.start_offset = state.start_offset.max(state.segments[count].base_offset);
            state.cursors.clear();
            self.schedule_tick(state);
            (state.segments.drain(..count)).for_each(|segment| segment.retire());
            state.segments[0].base_offset
        };
        self.changed.notify();
        let _event = self.during(crate::metrics::EventKind::Retention);
        // Segments that it still listed would be missed.
        manifest::save_durably(self).await?;
        drop(maintenance);
        // With the new start on record, a crash brings back no deleted record. On a full disk the
        // deletion matters more.
        let _ = self.store.save_checkpoint_of(self).await;
        // With any that an earlier pass failed to remove, and one at a time, so that no hole is left.
        let list = self.blocking(Priority::Normal, |fs, directory| {
            Ok(Directory::list(fs, directory)?.offsets_of(Kind::Log))
        });
        let bases = list.await?;
        for base_offset in bases.into_iter().take_while(|&base| base < first_kept) {
            if self.delays_deletion() {
                let rename = move |fs: &dyn Fs, directory: &Path| {
                    cleaner::set_segment_aside(fs, directory, base_offset)?;
                    fs.sync_directory(directory)
                };
                let renamed = self.blocking(Priority::Normal, rename).await;
                self.delete_later(base_offset);
                renamed?;
                continue;
            }
            let remove = move |fs: &dyn Fs, directory: &Path| {
                let path = Kind::Log.path(directory, base_offset);
                let file = (fs.open(&path).map(drop)).and_then(|()| fs.open_or_create(&path));
                files::remove_segment(fs, directory, base_offset)?;
                fs.sync_directory(directory).map(|()| file.ok())
            };
            if let Some(file) = self.blocking(Priority::Normal, remove).await? {
                let free = Box::new(|| file.free_in_steps());
                self.store.disk.run(Priority::Normal, free).await?;
            }
        }
        manifest::restore(self).await;
        Ok(())
    }

    /// Hides the records before `offset`. A later tick records that.
    pub fn raise_start(self: &Rc<Self>, offset: Offset) {
        let state = &mut *self.state.borrow_mut();
        if offset > state.start_offset {
            state.start_offset = offset;
            state.progress.watermark_limit = state.progress.watermark_limit.max(offset);
            self.schedule_tick(state);
        }
    }

    /// As [`Self::raise_start`], but durably.
    pub async fn delete_before(self: &Rc<Self>, offset: Offset) -> Result<(), Error> {
        // A power loss must not leave the log's end below its start.
        self.sync_segments(offset).await?;
        self.raise_start(offset);
        self.changed.notify();
        let saved = self.store.save_checkpoint_of(self).await;
        saved.map_err(|error| Error::Stalled(Cause::new(error)))
    }
}
