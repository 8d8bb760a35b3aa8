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
use super::index::Size;
use super::log::{Log, State};
use super::names::{self, LEADER_EPOCHS, PartitionId, UNREPLAYED};
use super::progress::Progress;
use super::recovery;
use super::recovery_state::RecoveryState;
use super::scan::Fault;
use super::segment::Segment;
use super::store::Store;
use super::tail::Tail;
use super::{files, flusher, manifest};
use crate::batch::Header;
use crate::config::TopicConfig;
use crate::host::Notify;
use crate::host::disk::{Fs, Priority, is_shortage};
use crate::ids::{LeaderEpoch, Offset, Timestamp};
use crate::metadata;

/// A partition, as the metadata describes it.
#[derive(Clone)]
pub struct Description {
    pub id: PartitionId,
    pub topic_name: Arc<str>,
    pub config: Arc<TopicConfig>,
    pub leader_epoch: LeaderEpoch,
}

impl Description {
    /// Also that of its directory.
    pub fn name(&self) -> String {
        names::directory_name(&self.topic_name, self.id.index)
    }
}

impl Store {
    pub(super) fn directory_of(&self, partition: &Description) -> Arc<Path> {
        self.settings.data_dir.join(partition.name()).into()
    }

    /// Creates or recovers a partition. `None` if it is damaged or unwritable, which is logged.
    ///
    /// An error means that records from a journal have nowhere to go, so no journal may be reused.
    pub async fn open_log(
        self: &Rc<Self>,
        partition: &Description,
        mut recorded: RecoveryState,
        now_ms: Timestamp,
    ) -> io::Result<Option<Rc<Log>>> {
        self.lacked_room.borrow_mut().remove(&partition.id);
        let fault = match self.recover(partition, recorded.clone(), now_ms).await {
            Ok(log) => {
                self.closed.borrow_mut().remove(&partition.id);
                return Ok(Some(log));
            }
            Err(fault) => fault,
        };
        if let Fault::Io(error) = &fault {
            self.note_failure(partition.id, error);
        }
        let directory = self.directory_of(partition);
        tracing::error!("{} is offline: {fault}", directory.display());
        // A start has stored the doubt in the directory, where a repair removes it.
        let (journaled, _) = (
            std::mem::take(&mut recorded.journaled),
            recorded.doubt.take(),
        );
        if !journaled.is_empty() {
            let keep = move |fs: &dyn Fs| Directory::keep_unreplayed(fs, &directory, journaled);
            self.disk.blocking(Priority::Normal, keep).await?;
        }
        self.note_closed(partition, recorded, Some(fault));
        Ok(None)
    }

    /// For a partition that `error` has taken offline.
    pub fn note_failure(&self, id: PartitionId, error: &io::Error) {
        if is_shortage(error) {
            self.lacked_room.borrow_mut().insert(id);
        }
    }

    /// Whether it is offline for want of space or descriptors, which casts no doubt on its records.
    pub fn has_lacked_room(&self, id: PartitionId) -> bool {
        self.lacked_room.borrow().contains(&id)
    }

    async fn recover(
        self: &Rc<Self>,
        partition: &Description,
        recorded: RecoveryState,
        now_ms: Timestamp,
    ) -> Result<Rc<Log>, Fault> {
        let directory = self.directory_of(partition);
        let (id, config, path) = (partition.id, partition.config.clone(), directory.clone());
        let recorded_watermark = recorded.checkpoint.high_watermark;
        let recovery = self.disk.blocking(Priority::Normal, move |fs| {
            Ok(recovery::recover(fs, &path, id, &config, recorded))
        });
        let found = recovery.await??;
        self.count_producers(0, found.producers.len());
        let progress = Progress::at(found.segments[found.segments.len() - 1].end_offset);
        let segments = found.segments.into_iter();
        let state = State {
            config: partition.config.clone(),
            start_offset: found.start_offset,
            progress,
            segments: segments.map(|it| Segment::new(it, now_ms)).collect(),
            tail: Tail::default(),
            cache_use: Default::default(),
            producers: found.producers,
            epochs: found.epochs,
            writer: found.writer,
            flusher: found.flusher,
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
            is_internal: metadata::is_internal(&partition.topic_name),
            state: state.into(),
            recorded_watermark,
            tombstone_limit: Offset::MAX.into(),
            tombstones_before: Offset::ZERO.into(),
            health: Ok(()).into(),
            is_damaged: false.into(),
            damage: Default::default(),
            is_superseded: false.into(),
            changed: Notify::default(),
            maintenance: Default::default(),
            directory_users: Default::default(),
        });
        let finishing = async {
            if found.is_manifest_outdated {
                // Before the log grows, which may overwrite index entries that the old one names.
                manifest::save_durably(&log).await?;
            }
            let stored_epochs = store_epochs_of(&log, &found.replay).await?;
            let stored_epochs = stored_epochs.or(found.stored_epochs);
            replay(&log, found.replay, found.has_unreplayed_file, now_ms).await?;
            begin_epoch(&log, partition.leader_epoch, stored_epochs).await
        };
        if let Err(error) = finishing.await {
            log.quiesce().await;
            return Err(error.into());
        }
        log.take_in(&found.damage);
        if log.offsets().end > Offset::ZERO {
            log.schedule_tick(&mut log.state.borrow_mut());
        }
        Ok(log)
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
        let (append, state) = (Append::synced(batch), &mut *log.state.borrow_mut());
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
    let mut epochs = log.epochs().clone();
    for header in batches.iter().filter_map(|batch| Header::read(batch)) {
        epochs.observe(header.leader_epoch(), header.base_offset());
    }
    if epochs == *log.epochs() {
        return Ok(None);
    }
    log.state.borrow_mut().epochs = epochs.clone();
    // The writer syncs the directory before its first write.
    log.blocking(Priority::Normal, move |fs, directory| {
        epochs.save(fs, directory).map(|()| Some(epochs))
    })
    .await
}

async fn begin_epoch(log: &Log, epoch: LeaderEpoch, stored: Option<Epochs>) -> io::Result<()> {
    let end = log.offsets().end;
    log.state.borrow_mut().epochs.observe(epoch, end);
    let (epochs, is_prepared) = (log.epochs().clone(), log.state.borrow().writer.prepared);
    if stored.as_ref() == Some(&epochs) {
        return Ok(());
    }
    log.blocking(Priority::Normal, move |fs, directory| {
        if end == Offset::ZERO {
            // An empty log's file costs nothing to rebuild, and the first write syncs it.
            let path = directory.join(LEADER_EPOCHS);
            return fs.write(&path, epochs.to_text().as_bytes()).map(drop);
        }
        epochs.save(fs, directory)?;
        // Otherwise the writer does it, before any batch of the new epoch is stored.
        match is_prepared {
            true => files::sync_directory(fs, directory),
            false => Ok(()),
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
            files::trim_segment(fs, directory, summary.base_offset, summary.size)?;
        }
        summary.index.write(fs, directory, Size::Trimmed)
    })
    .await?;
    log.stop(Error::Closed);
    Ok(())
}
