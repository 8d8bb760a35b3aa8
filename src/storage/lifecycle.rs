//! Opening, closing and deleting a partition's log.

use std::io;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use bytes::Bytes;

use super::append::Append;
use super::directory::Directory;
use super::epochs::Epochs;
use super::error::Error;
use super::flusher::Flusher;
use super::index::Size;
use super::leftovers::Leftovers;
use super::log::{Log, State};
use super::names::{self, LEADER_EPOCHS, PartitionId, UNREPLAYED};
use super::progress::{Durability, Progress};
use super::recovery::{self, Recovered};
use super::scan::Fault;
use super::segment::Segment;
use super::store::Store;
use super::tail::Tail;
use super::writer::Writer;
use super::{files, flusher, manifest};
use crate::batch::Header;
use crate::config::TopicConfig;
use crate::host::Notify;
use crate::host::disk::{Priority, if_found};
use crate::ids::{LeaderEpoch, Offset, Timestamp};

/// A partition, as the metadata describes it.
#[derive(Clone)]
pub struct Description {
    pub id: PartitionId,
    pub topic_name: Arc<str>,
    pub config: Arc<TopicConfig>,
    pub leader_epoch: LeaderEpoch,
}

impl Store {
    pub(super) fn directory_of(&self, partition: &Description) -> Arc<Path> {
        self.settings
            .data_dir
            .join(names::directory_name(
                &partition.topic_name,
                partition.id.index,
            ))
            .into()
    }

    /// Creates or recovers a partition. `None` if it is damaged or unwritable, which is logged.
    ///
    /// An error means that records from a journal have nowhere to go, so no journal may be reused.
    pub async fn open_log(
        self: &Rc<Self>,
        partition: &Description,
        leftovers: Leftovers,
        now_ms: Timestamp,
    ) -> io::Result<Option<Rc<Log>>> {
        let directory = self.directory_of(partition);
        let journaled = leftovers.journaled.clone();
        match self
            .recover(directory.clone(), partition, leftovers, now_ms)
            .await
        {
            Ok(log) => Ok(Some(log)),
            Err(fault) => {
                tracing::error!("{} is offline: {fault}", directory.display());
                self.keep_unreplayed(directory, journaled)
                    .await
                    .map(|()| None)
            }
        }
    }

    async fn recover(
        self: &Rc<Self>,
        directory: Arc<Path>,
        partition: &Description,
        leftovers: Leftovers,
        now_ms: Timestamp,
    ) -> Result<Rc<Log>, Fault> {
        let (id, config, path) = (partition.id, partition.config.clone(), directory.clone());
        let recorded_watermark = leftovers.marks.high_watermark;
        let recovery = self.disk.blocking(Priority::Normal, move |fs| {
            Ok(recovery::recover(fs, &path, id, &config, leftovers))
        });
        let Recovered {
            segments,
            start_offset,
            producers,
            snapshots,
            unsnapshotted_bytes,
            epochs,
            stored_epochs,
            has_identity,
            replay: journaled,
            has_unreplayed_file,
            has_stale_seals,
            has_manifest,
            is_manifest_outdated,
            is_damaged,
        } = recovery.await??;
        self.count_producers(0, producers.len());
        let mut flusher = Flusher::new(snapshots, unsnapshotted_bytes);
        if has_stale_seals {
            flusher.outdate_seals();
        }
        let state = State {
            config: partition.config.clone(),
            start_offset,
            progress: Progress::at(segments[segments.len() - 1].end_offset),
            segments: segments
                .into_iter()
                .map(|summary| Segment::new(summary, now_ms))
                .collect(),
            tail: Tail::default(),
            producers,
            epochs,
            writer: Writer::new(has_identity, has_manifest),
            flusher,
            has_unsaved_epochs: false,
            cursors: Vec::new(),
            pins_journal: false,
            awaits_journal_sync: false,
            disk_history: Default::default(),
        };
        let log = Rc::new(Log {
            id,
            directory,
            store: self.clone(),
            state: state.into(),
            recorded_watermark,
            tombstone_limit: Offset::MAX.into(),
            tombstones_before: Offset::ZERO.into(),
            health: Ok(()).into(),
            is_damaged: is_damaged.into(),
            is_superseded: false.into(),
            changed: Notify::default(),
            maintenance: Default::default(),
            directory_users: Default::default(),
        });
        let finishing = async {
            if is_manifest_outdated {
                // Before the log grows, which may overwrite index entries that the old one names.
                manifest::save_durably(&log).await?;
            }
            let stored_epochs = store_epochs_of(&log, &journaled).await?.or(stored_epochs);
            replay(&log, journaled, has_unreplayed_file, now_ms).await?;
            begin_epoch(&log, partition.leader_epoch, stored_epochs).await
        };
        if let Err(error) = finishing.await {
            log.quiesce().await;
            return Err(error.into());
        }
        if log.offsets().end > Offset::ZERO {
            log.schedule_tick(&mut log.state.borrow_mut());
        }
        Ok(log)
    }

    async fn keep_unreplayed(&self, directory: Arc<Path>, batches: Vec<Bytes>) -> io::Result<()> {
        if batches.is_empty() {
            return Ok(());
        }
        let keep = move |fs: &dyn crate::host::disk::Fs| {
            Directory::keep_unreplayed(fs, &directory, batches)
        };
        self.disk.blocking(Priority::Normal, keep).await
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
        self.forget_marks(partition.id);
        let directory = self.directory_of(partition);
        let remove = move |fs: &dyn crate::host::disk::Fs| {
            let renamed = if_found(files::set_aside(fs, &directory, files::DELETED_SUFFIX))?;
            renamed.map_or(Ok(()), |renamed| fs.remove_directory(&renamed))
        };
        self.disk.blocking(Priority::Normal, remove).await
    }
}

/// Puts back the batches that only a journal had. They follow the log's last one.
async fn replay(
    log: &Rc<Log>,
    batches: Vec<Bytes>,
    has_unreplayed_file: bool,
    now_ms: Timestamp,
) -> io::Result<()> {
    for batch in batches {
        let Some(&header) = Header::read(&batch) else {
            continue;
        };
        let append = Append {
            batch,
            durability: Durability::Synced,
            is_internal: true,
            owns_allocation: false,
        };
        let state = &mut *log.state.borrow_mut();
        log.add(state, append, &header, header.leader_epoch(), None, now_ms);
    }
    log.sync_segments(log.offsets().end).await?;
    log.store.cache.shrink_to_budget();
    if has_unreplayed_file {
        // What is left in it follows a gap, and must not join records that are yet to come.
        log.blocking(Priority::Normal, |fs, directory| {
            fs.remove(&directory.join(UNREPLAYED))?;
            fs.sync_directory(directory)
        })
        .await?;
    }
    Ok(())
}

/// A batch in a segment whose epoch the file lacks would pass for damaged. Gives what it wrote.
async fn store_epochs_of(log: &Log, batches: &[Bytes]) -> io::Result<Option<Epochs>> {
    let changed = {
        let epochs = &mut log.state.borrow_mut().epochs;
        let before = epochs.clone();
        for header in batches.iter().filter_map(|batch| Header::read(batch)) {
            epochs.observe(header.leader_epoch(), header.base_offset());
        }
        (*epochs != before).then(|| epochs.clone())
    };
    let Some(epochs) = changed else {
        return Ok(None);
    };
    // The writer syncs the directory before its first write.
    log.blocking(Priority::Normal, move |fs, directory| {
        fs.replace(&directory.join(LEADER_EPOCHS), epochs.to_text().as_bytes())?;
        Ok(Some(epochs))
    })
    .await
}

async fn begin_epoch(log: &Log, epoch: LeaderEpoch, stored: Option<Epochs>) -> io::Result<()> {
    let (text, is_empty, is_prepared) = {
        let state = &mut *log.state.borrow_mut();
        state.epochs.observe(epoch, state.progress.end);
        if stored.as_ref() == Some(&state.epochs) {
            return Ok(());
        }
        (
            state.epochs.to_text(),
            state.progress.end == Offset::ZERO,
            state.writer.prepared,
        )
    };
    // An empty log's file costs nothing to rebuild, and the first write syncs it.
    log.blocking(Priority::Normal, move |fs, directory| match is_empty {
        true => fs
            .write(&directory.join(LEADER_EPOCHS), text.as_bytes())
            .map(drop),
        false => {
            fs.replace(&directory.join(LEADER_EPOCHS), text.as_bytes())?;
            // Otherwise the writer does it, before any batch of the new epoch is stored.
            match is_prepared {
                true => files::sync_directory(fs, directory),
                false => Ok(()),
            }
        }
    })
    .await
}

/// Leaves the segments whole, trimmed and synced. No append may follow.
pub async fn close(log: &Rc<Log>) -> io::Result<()> {
    log.restart_writer(&mut log.state.borrow_mut());
    log.writer_idle().await;
    log.sync_segments(log.offsets().end).await?;
    log.reach(|state| state.writer.unsealed.is_empty()).await?;
    flusher::save_recovery_point(log).await?;

    let _maintenance = log.maintenance.lock().await;
    let mut summary = log.state.borrow().active().summary.borrow().clone();
    summary.index.index_largest_timestamp();
    log.blocking(Priority::Normal, move |fs, directory| {
        if summary.size > 0 {
            files::trim_segment(fs, directory, &summary)?;
        }
        summary
            .index
            .write(fs, directory, summary.base_offset, Size::Trimmed)
    })
    .await?;
    log.stop(Error::Closed);
    Ok(())
}
