//! Taking records back: cutting a log, emptying it, and giving it up.
//!
//! A [`Log`] only ever grows. These close it, change its files, and open a new one by recovery,
//! so no reader or waiter sees an offset change its meaning. Before the files change, the journal
//! disowns the partition's batches and the recorded synced end is lowered. A crash on the way
//! leaves a longer part of the old log, which is then cut again.

use std::io;
use std::path::Path;
use std::rc::Rc;

use super::checkpoint::Checkpoint;
use super::directory::Directory;
use super::error::{Cause, Error};
use super::lifecycle::Description;
use super::log::Log;
use super::manifest::{Listed, Manifest};
use super::names::Kind;
use super::recovery::inspect;
use super::scan::Scanned;
use super::segment::Summary;
use super::{Store, files};
use crate::host::disk::{Fs, Priority, if_found};
use crate::ids::{Offset, Timestamp};

impl Store {
    /// Removes the batches that reach `offset` or beyond. After an error, or `None`, the partition
    /// is offline.
    pub async fn truncate_log(
        self: &Rc<Self>,
        partition: &Description,
        log: Rc<Log>,
        offset: Offset,
        now_ms: Timestamp,
    ) -> io::Result<Option<Rc<Log>>> {
        let offsets = log.offsets();
        let cleanable_end = (offsets.high_watermark).min(log.state.borrow().active().base_offset);
        if offset <= offsets.start {
            return self.restart_log(partition, log, offset, now_ms).await;
        } else if offset < cleanable_end && partition.config.compact {
            // It must be refilled, and first leave the replicas that may be elected.
            let cause = "compaction may have dropped records in favour of ones that are taken back";
            log.check_readable()?;
            log.stop(Error::Failed(Cause::new(io::Error::other(cause))));
            return Err(io::Error::other(cause));
        }
        if let Err(error) = log.sync_segments(offsets.end).await {
            return Err(log.fail(io::Error::from(error)).into());
        }
        log.quiesce().await;
        self.journal.void(partition.id).await?;

        let directory = log.directory.clone();
        let finding = move |fs: &dyn Fs| find_cut(fs, &directory, offset);
        let Some(kept) = self.disk.blocking(Priority::Normal, finding).await? else {
            return self.restart_log(partition, log, offset, now_ms).await;
        };
        let offsets = log.offsets();
        let checkpoint = Checkpoint {
            start_offset: offsets.start.min(kept.end_offset),
            synced_end: kept.end_offset,
            high_watermark: offsets.high_watermark.min(kept.end_offset),
        };
        self.replace_checkpoint(partition.id, checkpoint).await?;
        let directory = log.directory.clone();
        let cutting = move |fs: &dyn Fs| cut(fs, &directory, &kept);
        self.disk.blocking(Priority::Normal, cutting).await?;
        self.open_log(partition, checkpoint.into(), now_ms).await
    }

    /// Replaces the log with an empty one that starts at `offset`.
    pub async fn restart_log(
        self: &Rc<Self>,
        partition: &Description,
        log: Rc<Log>,
        offset: Offset,
        now_ms: Timestamp,
    ) -> io::Result<Option<Rc<Log>>> {
        self.remove_replica(partition, Some(log)).await?;
        let checkpoint = Checkpoint {
            start_offset: offset,
            ..Checkpoint::default()
        };
        self.open_log(partition, checkpoint.into(), now_ms).await
    }

    /// Removes a partition for good. `log` is absent if it was offline.
    pub async fn delete_log(
        &self,
        partition: &Description,
        log: Option<Rc<Log>>,
    ) -> io::Result<()> {
        if let Some(log) = log {
            log.quiesce().await;
        }
        self.forget_checkpoint(partition.id);
        self.move_away(partition, files::DELETED_SUFFIX).await
    }

    /// As [`Self::delete_log`], for a partition that may come back to this node.
    pub async fn remove_replica(
        &self,
        partition: &Description,
        log: Option<Rc<Log>>,
    ) -> io::Result<()> {
        self.disown(partition, log).await?;
        self.move_away(partition, files::DELETED_SUFFIX).await
    }

    /// As [`Self::remove_replica`], but the files are kept under another name.
    pub async fn set_replica_aside(
        &self,
        partition: &Description,
        log: Option<Rc<Log>>,
    ) -> io::Result<()> {
        if let Some(log) = &log {
            // The journal is about to disown its newest records. A log that has failed stays as it is.
            let _ = log.sync_segments(log.offsets().end).await;
        }
        self.disown(partition, log).await?;
        self.move_away(partition, files::STRAY_SUFFIX).await
    }

    async fn disown(&self, partition: &Description, log: Option<Rc<Log>>) -> io::Result<()> {
        if let Some(log) = log {
            log.quiesce().await;
        }
        self.replace_checkpoint(partition.id, Checkpoint::default())
            .await?;
        self.journal.void(partition.id).await
    }

    async fn move_away(&self, partition: &Description, suffix: &'static str) -> io::Result<()> {
        self.forget_closed(partition.id).await;
        let directory = self.directory_of(partition);
        let job = move |fs: &dyn Fs| match if_found(files::set_aside(fs, &directory, suffix))? {
            Some(renamed) if suffix == files::DELETED_SUFFIX => fs.remove_directory(&renamed),
            Some(renamed) => {
                tracing::warn!("{} is now {}", directory.display(), renamed.display());
                Ok(())
            }
            None => Ok(()),
        };
        self.disk.blocking(Priority::Normal, job).await
    }
}

/// The extent of what will be the last segment. `None` if retention has taken it meanwhile.
fn find_cut(fs: &dyn Fs, directory: &Path, offset: Offset) -> io::Result<Option<Summary>> {
    let found = Directory::list(fs, directory)?;
    let bases = found.offsets_of(Kind::Log);
    let Some(&base) = bases.iter().rfind(|&&base| base <= offset) else {
        return Ok(None);
    };
    let (mut kept, mut cut_bytes) = (Summary::empty(base, Timestamp::ZERO), 0);
    let visit = |batch: &Scanned| match batch.header.next_offset() {
        end if end <= offset => kept.end_offset = end,
        _ => cut_bytes += batch.bytes.len() as u64,
    };
    let listed = Listed::unknown(base);
    let whole = inspect(&found, listed, offset, (u32::MAX, false), visit)?;
    if let Some(damage) = whole.stopped.filter(|_| whole.summary.end_offset < offset) {
        return Err(io::Error::other(damage.to_string()));
    }
    kept.size = whole.summary.size - cut_bytes;
    Ok(Some(kept))
}

/// Works from the end, one durable step at a time, so that a power loss leaves no hole.
fn cut(fs: &dyn Fs, directory: &Path, kept: &Summary) -> io::Result<()> {
    Manifest::amend(fs, directory, |manifest| {
        manifest.cut(kept.base_offset, kept.end_offset);
    })?;
    let found = Directory::list(fs, directory)?;
    for offset in found.offsets_of(Kind::Snapshot).into_iter().rev() {
        if offset > kept.end_offset {
            fs.remove(&Kind::Snapshot.path(directory, offset))?;
        }
    }
    files::sync_directory(fs, directory)?;
    for base in found.offsets_of(Kind::Log).into_iter().rev() {
        if base > kept.base_offset {
            files::remove_segment(fs, directory, base)?;
            files::sync_directory(fs, directory)?;
        }
    }
    files::trim_segment(fs, directory, kept.base_offset, kept.size)
}
