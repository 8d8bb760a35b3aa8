//! A log's periodic work: syncing, writing out journaled batches, and saving recovery points.

use std::io;
use std::rc::Rc;

use super::checkpoint::Checkpoint;
use super::index::Size;
use super::log::{Log, State};
use super::names::Kind;
use super::progress::Durability;
use super::{files, manifest};
use crate::host::disk::Priority;
use crate::ids::Offset;

/// Recovery rereads a partition from its last recovery point. A point costs several syncs, so one
/// is due only after so many bytes and ticks: sooner when much would be reread, or when the
/// partition has paused.
const POINT_DUE: [(u64, u64); 3] = [(128 << 20, 4), (4 << 20, 40), (LEAST_FOR_A_POINT, 120)];
const POINT_DUE_IN_A_PAUSE: (u64, u64) = (4 << 20, 4);
const LEAST_FOR_A_POINT: u64 = 64 << 10;
/// The older one serves if the newer is damaged.
const KEPT_SNAPSHOTS: usize = 2;
/// Journaled batches reach their segment after this many ticks, where people can see them.
const TICKS_UNTIL_STORED: u64 = 2;

#[derive(Default)]
pub(super) struct Flusher {
    pub bytes_since_recovery_point: u64,
    pub bytes_last_tick: u64,
    bytes_this_tick: u64,
    /// The offsets of the snapshot files, rising.
    snapshots: Vec<Offset>,
    /// The newest snapshot has the checksums of abort indexes that have changed since.
    has_stale_snapshot: bool,
    is_listed: bool,
    is_saving: bool,
    ticks_since_point: u64,
    ticks_unstored: u64,
}

impl Flusher {
    pub fn new(snapshots: Vec<Offset>, bytes_since_recovery_point: u64) -> Self {
        Self {
            snapshots,
            bytes_since_recovery_point,
            ..Self::default()
        }
    }

    pub fn appended(&mut self, size: u64) {
        self.bytes_since_recovery_point += size;
        self.bytes_this_tick += size;
    }

    /// Asks for a new snapshot soon. Until then, a start would rebuild the abort indexes.
    pub fn outdate_snapshot(&mut self) {
        self.has_stale_snapshot = true;
        self.bytes_since_recovery_point += POINT_DUE_IN_A_PAUSE.0;
    }

    fn has_snapshot_at(&self, offset: Offset) -> bool {
        self.snapshots.last() == Some(&offset)
    }

    /// Gives the snapshots that are no longer needed. The newest up to `replicated` stays, since a
    /// truncation may take all later ones.
    fn snapshot_written(&mut self, offset: Offset, replicated: Offset) -> Vec<Offset> {
        if !self.has_snapshot_at(offset) {
            self.snapshots.push(offset);
        }
        let safe = self.snapshots.iter().copied().rfind(|&at| at <= replicated);
        let older = ..self.snapshots.len().saturating_sub(KEPT_SNAPSHOTS);
        (self.snapshots.extract_if(older, |at| Some(*at) != safe)).collect()
    }
}

/// How much optional disk work may still start in this tick, so that thousands of partitions
/// cannot crowd out the writes that producers wait for.
pub(super) struct TickBudget {
    pub writes: u32,
    pub recovery_points: u32,
}

impl Log {
    pub(super) fn schedule_tick(self: &Rc<Self>, state: &mut State) {
        if !std::mem::replace(&mut state.flusher.is_listed, true) {
            let waiting = &self.store.awaiting_tick;
            waiting.borrow_mut().push_back(Rc::downgrade(self));
        }
    }

    pub(super) fn checkpoint(&self) -> Checkpoint {
        let state = self.state.borrow();
        let synced_end = state.progress.reached(Durability::Synced);
        Checkpoint {
            start_offset: state.start_offset,
            synced_end,
            high_watermark: synced_end.min(state.progress.watermark_limit),
        }
    }

    /// Says whether the log needs another tick.
    pub(super) fn tick(self: &Rc<Self>, budget: &mut TickBudget) -> bool {
        if self.check_readable().is_err() {
            return false;
        }
        let state = &mut *self.state.borrow_mut();
        self.restart_writer(state);
        self.request_late_sync(state);
        state.cursors.retain(|cursor| cursor.survives_tick());

        let is_stored = state.progress.in_segments == state.progress.end;
        state.flusher.ticks_unstored += 1;
        if is_stored {
            state.flusher.ticks_unstored = 0;
        }
        if state.flusher.ticks_unstored >= TICKS_UNTIL_STORED && budget.writes > 0 {
            budget.writes -= 1;
            state.flusher.ticks_unstored = 0;
            self.request_write(state);
        }

        let flusher = &mut state.flusher;
        flusher.ticks_since_point += 1;
        flusher.bytes_last_tick = std::mem::take(&mut flusher.bytes_this_tick);
        let is_due = |(bytes, ticks)| {
            flusher.bytes_since_recovery_point >= bytes && flusher.ticks_since_point >= ticks
        };
        let has_paused = flusher.bytes_last_tick == 0;
        if (POINT_DUE.into_iter().any(is_due) || has_paused && is_due(POINT_DUE_IN_A_PAUSE))
            && !flusher.is_saving
            && budget.recovery_points > 0
        {
            budget.recovery_points -= 1;
            flusher.ticks_since_point = 0;
            flusher.is_saving = true;
            let task = Box::pin(save_in_background(self.clone()));
            self.store.disk.spawn(Priority::Background, task);
        }

        flusher.is_listed = !is_stored
            || state.progress.reached(Durability::Synced) < state.progress.end
            || flusher.bytes_since_recovery_point >= LEAST_FOR_A_POINT
            || !has_paused
            || !state.cursors.is_empty()
            || !state.writer.unsealed.is_empty()
            || self.is_stalled();
        flusher.is_listed
    }
}

async fn save_in_background(log: Rc<Log>) {
    if let Err(error) = save_recovery_point(&log).await
        && log.check_writable().is_ok()
    {
        let directory = log.directory.display();
        tracing::warn!("{directory}: cannot save a recovery point: {error}");
    }
    log.state.borrow_mut().flusher.is_saving = false;
}

/// Stores the indexes and the producers' state as of now, so that recovery can start here.
pub async fn save_recovery_point(log: &Rc<Log>) -> io::Result<()> {
    let (segment, offset, producers, bytes) = {
        let mut state = log.state.borrow_mut();
        let (offset, bytes) = (state.progress.end, state.flusher.bytes_since_recovery_point);
        let is_empty = state.active().size() == 0;
        let must_renew = (!is_empty || state.writer.unsealed.is_empty())
            && std::mem::take(&mut state.flusher.has_stale_snapshot);
        if !must_renew && (is_empty || state.flusher.has_snapshot_at(offset)) {
            state.flusher.bytes_since_recovery_point = 0;
            return Ok(());
        }
        (state.active().clone(), offset, state.snapshot(), bytes)
    };
    log.sync_segments(offset).await?;

    let _maintenance = log.maintenance.lock().await;
    // A roll makes a later recovery point.
    if !Rc::ptr_eq(&segment, log.state.borrow().active()) {
        return Ok(());
    }
    // Entries past `offset` do no harm: recovery drops them.
    segment.store_aborts(log).await?;
    let index = segment.summary.borrow().index.clone();
    let counts = (index.offsets.pending.len(), index.times.pending.len());
    log.blocking(Priority::Normal, move |fs, directory| {
        index.write(fs, directory, Size::Unchanged)?;
        files::write_snapshot(fs, directory, offset, &producers)?;
        fs.sync_directory(directory)
    })
    .await?;

    {
        let index = &mut segment.summary.borrow_mut().index;
        index.offsets.mark_stored(counts.0);
        index.times.mark_stored(counts.1);
        let since_point = &mut log.state.borrow_mut().flusher.bytes_since_recovery_point;
        *since_point = since_point.saturating_sub(bytes);
    }
    after_snapshot(log, offset).await;
    Ok(())
}

/// Follows a snapshot at `offset` whose directory is synced. The caller holds the maintenance lock.
pub async fn after_snapshot(log: &Log, offset: Offset) {
    let replicated = log.progress().watermark_limit;
    let obsolete = (log.state.borrow_mut().flusher).snapshot_written(offset, replicated);
    manifest::extend(log).await;
    for offset in obsolete {
        let removal = log.blocking(Priority::Normal, move |fs, directory| {
            fs.remove(&Kind::Snapshot.path(directory, offset))
        });
        // One that stays is only clutter, and the next start finds it.
        let _ = removal.await;
    }
}
