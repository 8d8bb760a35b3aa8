//! Moves a partition's batches from memory into its segments, and syncs them.
//!
//! A writing task and a syncing task run side by side while there is work, so that a slow sync
//! holds up no write. Whatever arrives during one write or sync shares the next.

use std::collections::VecDeque;
use std::io;
use std::path::Path;
use std::rc::Rc;

use bytes::Bytes;
use futures_lite::FutureExt;
use futures_util::future::join_all;

use super::error::Error;
use super::in_flight::Permit;
use super::index::Size;
use super::log::{Log, State};
use super::segment::Segment;
use super::timing::Span;
use super::{files, flusher, manifest};
use crate::host::disk::{AlignedBuffer, BLOCK, DirectFile, Fs, Priority};
use crate::ids::Offset;
use crate::metrics;

/// Journaled batches go to their segment once there are this many bytes of them.
const WORTH_A_WRITE: u64 = 512 << 10;
/// Beyond this many bytes in flight, they wait while producers need the disk for the journal.
const WRITE_BACK_BYTES: u64 = 256 << 10;
/// One round of writes is cut into pieces that are all in flight together.
const ROUND_BYTES: u64 = 4 << 20;
const PIECE_BYTES: u64 = 1 << 20;
/// Writes that extend a file run one at a time on a kernel thread, so a busy segment is
/// extended ahead of them: by its own size, up to this much.
const MAX_ALLOCATION_STEP: u64 = 64 << 20;

#[derive(Default)]
pub(super) struct Writer {
    /// For each segment that has rolled but is not sealed, the producers' state at its end.
    pub unsealed: VecDeque<Vec<u8>>,
    pub unstored_bytes: u64,
    /// Whether `partition.metadata` exists, or a write that creates it is under way.
    pub has_identity: bool,
    has_manifest: bool,
    /// Whether this process has made the directory and its small files durable.
    pub prepared: bool,
    /// Whether its next write waits for the write-back of other partitions.
    pub is_held_back: bool,
    write_target: Offset,
    sync_target: Offset,
    bytes_since_target: u64,
    writing: bool,
    syncing: bool,
    sealing: bool,
}

impl Writer {
    pub fn new(has_identity: bool, has_manifest: bool) -> Self {
        Self {
            has_identity,
            has_manifest,
            ..Self::default()
        }
    }

    pub fn appended(&mut self, size: u64, next_offset: Offset, is_direct: bool) {
        self.unstored_bytes += size;
        self.bytes_since_target += size;
        if is_direct || self.bytes_since_target >= WORTH_A_WRITE {
            self.write_target = next_offset;
            self.bytes_since_target = 0;
        }
    }
}

impl State {
    fn needs_writer(&self) -> bool {
        self.progress.in_segments < self.writer.write_target || !self.writer.unsealed.is_empty()
    }

    fn needs_syncer(&self) -> bool {
        let reachable = self.writer.sync_target.min(self.progress.in_segments);
        self.progress.synced_in_segments < reachable && !self.writer.sealing
    }
}

impl Log {
    /// Asks for everything appended so far to be written to the segments.
    pub(super) fn request_write(self: &Rc<Self>, state: &mut State) {
        state.writer.write_target = state.progress.end;
        state.writer.bytes_since_target = 0;
        self.start_writer(state);
    }

    pub(super) fn request_segment_sync(self: &Rc<Self>, state: &mut State, offset: Offset) {
        state.writer.write_target = state.writer.write_target.max(offset);
        state.writer.sync_target = state.writer.sync_target.max(offset);
        self.start_writer(state);
        self.start_syncer(state);
    }

    /// Asks at once for the segments to hold every record below `offset` durably.
    pub(super) fn sync_segments(
        self: &Rc<Self>,
        offset: Offset,
    ) -> impl Future<Output = Result<(), Error>> + use<> {
        self.request_segment_sync(&mut self.state.borrow_mut(), offset);
        let log = self.clone();
        async move {
            log.reach(|state| state.progress.synced_in_segments >= offset)
                .await
        }
    }

    /// Waits for the writer to make `condition` true.
    pub(super) async fn reach(&self, condition: impl Fn(&State) -> bool) -> Result<(), Error> {
        let outcome = || match condition(&self.state.borrow()) {
            true => Some(Ok(())),
            false => self.check_writable().err().map(Err),
        };
        self.changed.until(outcome).await
    }

    /// Waits until the segments before `offset` are sealed. The writer reports its own failures.
    pub(super) async fn await_sealing(&self, offset: Offset) {
        let _ = self
            .reach(|state| state.being_written().base_offset >= offset)
            .await;
    }

    pub(super) async fn writer_idle(&self) {
        let is_idle = |writer: &Writer| !writer.writing && !writer.syncing;
        self.changed
            .until_true(|| is_idle(&self.state.borrow().writer))
            .await;
    }

    pub(super) fn start_writer(self: &Rc<Self>, state: &mut State) {
        if self.check_writable().is_ok() {
            self.restart_writer(state);
        }
    }

    /// Also when stalled, to see whether the shortage is over.
    pub(super) fn restart_writer(self: &Rc<Self>, state: &mut State) {
        if !state.writer.writing && (state.needs_writer() || self.is_stalled()) {
            state.writer.writing = true;
            let task = Box::pin(run_writer(self.clone()));
            self.store.disk.spawn(Priority::Normal, task);
        }
    }

    fn start_syncer(self: &Rc<Self>, state: &mut State) {
        if !state.writer.syncing && state.needs_syncer() {
            state.writer.syncing = true;
            let task = Box::pin(run_syncer(self.clone()));
            self.store.disk.spawn(Priority::Normal, task);
        }
    }
}

async fn run_writer(log: Rc<Log>) {
    let result = write_while_needed(&log).await;
    let mut state = log.state.borrow_mut();
    state.writer.writing = false;
    state.writer.sealing = false;
    if result.is_ok() && log.is_stalled() {
        tracing::info!("{}: writing again", log.directory.display());
        *log.health.borrow_mut() = Ok(());
    }
    log.start_syncer(&mut state);
    drop(state);
    if let Err(error) = result {
        log.stall_or_fail(error);
    }
    log.changed.notify();
}

async fn write_while_needed(log: &Rc<Log>) -> io::Result<()> {
    while log.check_readable().is_ok() && log.state.borrow().needs_writer() {
        let began = metrics::now();
        prepare(log).await?;
        save_epochs(log).await?;
        let segment = log.state.borrow().being_written().clone();
        if segment.stored.get() < segment.size() {
            write_round(log, &segment).await?;
        } else {
            seal(log, &segment).await?;
        }
        log.start_syncer(&mut log.state.borrow_mut());
        log.advance_after(Span::since(began));
    }
    Ok(())
}

async fn prepare(log: &Rc<Log>) -> io::Result<()> {
    if !log.state.borrow().writer.prepared {
        let topic = log.id.topic;
        let prepare =
            move |fs: &dyn Fs, directory: &Path| files::make_durable(fs, directory, topic);
        log.blocking(Priority::Normal, prepare).await?;
        if !log.state.borrow().writer.has_manifest {
            let _maintenance = log.maintenance.lock().await;
            manifest::begin(log).await?;
        }
        log.state.borrow_mut().writer.prepared = true;
    }
    Ok(())
}

async fn save_epochs(log: &Rc<Log>) -> io::Result<()> {
    while log.state.borrow().has_unsaved_epochs {
        let epochs = log.state.borrow().epochs.clone();
        let save = log.blocking(Priority::Normal, move |fs, directory| {
            epochs.save(fs, directory)?;
            files::sync_directory(fs, directory).map(|()| epochs)
        });
        let saved = save.await?;
        let state = &mut *log.state.borrow_mut();
        state.has_unsaved_epochs = state.epochs != saved;
    }
    Ok(())
}

async fn write_round(log: &Rc<Log>, segment: &Rc<Segment>) -> io::Result<()> {
    let _permit = yield_to_journal(log, segment).await;
    let file = log.file(segment).await?;
    allocate_ahead(log, segment, &*file).await;

    // The last block is written again whole. Each of its sectors holds the same earlier
    // bytes before and after, so a torn write cannot harm them.
    let (base, from) = (segment.base_offset, segment.stored.get());
    let start = from - from % BLOCK as u64;
    let mut earlier = Bytes::new();
    if start < from && !log.state.borrow().tail.holds_position(base, start) {
        earlier = file.read_at(start, BLOCK).await?;
        earlier.truncate((from - start) as usize);
        if earlier.len() as u64 != from - start {
            return Err(io::Error::other("the active segment has been shortened"));
        }
    }

    let (pieces, (end, end_offset)) = {
        let tail = &log.state.borrow().tail;
        // Only a log that has stopped meanwhile has lost its tail.
        let Some(end) = tail.write_end(base, from, ROUND_BYTES) else {
            return match log.check_readable() {
                Ok(()) => Err(io::Error::other("unwritten batches are missing")),
                Err(_) => Ok(()),
            };
        };
        let fill = |position: u64| {
            let size = (end.0 - position).min(PIECE_BYTES) as usize;
            let mut buffer = AlignedBuffer::new(size);
            let known = if position == start { &earlier[..] } else { &[] };
            let (front, rest) = buffer[..size].split_at_mut(known.len());
            front.copy_from_slice(known);
            tail.copy_to(base, position + known.len() as u64, rest);
            file.write_at(buffer, position)
        };
        let positions = (start..end.0).step_by(PIECE_BYTES as usize);
        (Vec::from_iter(positions.map(fill)), end)
    };
    // All pieces end before an error is acted on, so that no retry overlaps one.
    for written in join_all(pieces).await {
        written?;
    }

    segment.stored.set(end);
    segment.allocated.set(segment.allocated.get().max(end));
    let mut state = log.state.borrow_mut();
    state.progress.in_segments = end_offset;
    let stored = state.writer.unstored_bytes.min(end - from);
    state.writer.unstored_bytes -= stored;
    log.store.space.stored(stored);
    log.store.cache.drop_unwanted(&mut state);
    Ok(())
}

/// Waits for a turn at the disk, unless a producer waits for this write.
async fn yield_to_journal<'a>(log: &'a Log, segment: &Segment) -> Option<Permit<'a>> {
    let is_awaited = || log.progress().last_direct > log.progress().in_segments;
    if is_awaited() {
        return None;
    }
    let size = (segment.size() - segment.stored.get()).min(ROUND_BYTES);
    let limit = || (log.store.journal.needs_the_disk()).then_some(WRITE_BACK_BYTES);
    let admitted = async { Some(log.store.write_back.admit(size, limit).await) };
    let awaited = async {
        log.changed.until_true(is_awaited).await;
        None
    };
    log.state.borrow_mut().writer.is_held_back = true;
    let permit = admitted.or(awaited).await;
    log.state.borrow_mut().writer.is_held_back = false;
    permit
}

async fn allocate_ahead(log: &Rc<Log>, segment: &Segment, file: &dyn DirectFile) {
    let size = segment.size();
    let (config, allocated) = (log.config(), segment.allocated.get());
    let whole = u64::from(log.segment_bytes(&config)).next_multiple_of(BLOCK as u64);
    let mut wanted = (size + size.min(MAX_ALLOCATION_STEP)).next_multiple_of(BLOCK as u64);
    wanted = wanted.min(whole);
    let is_due = size >= WORTH_A_WRITE && size > allocated && wanted > size;
    let space = &log.store.space;
    let takes_whole =
        config.preallocate && whole > allocated && space.take_whole(whole - allocated);
    if takes_whole {
        wanted = whole;
    }
    if takes_whole || is_due && space.take_spare(wanted - size) {
        // It is only an optimisation, and not every file system has it.
        let _ = file.allocate(wanted).await;
        segment.allocated.set(wanted);
    }
}

/// Trims and syncs a fully written segment, and only then creates its successor.
async fn seal(log: &Rc<Log>, segment: &Rc<Segment>) -> io::Result<()> {
    let _event = log.during(metrics::EventKind::Roll);
    // A failed sync is reported once, so two must not overlap.
    log.state.borrow_mut().writer.sealing = true;
    let is_sync_over = || !log.state.borrow().writer.syncing;
    log.changed.until_true(is_sync_over).await;
    let _maintenance = log.maintenance.lock().await;

    segment.store_aborts(log).await?;
    let summary = segment.summary.borrow().clone();
    let end_offset = summary.end_offset;
    let producers = log.state.borrow().writer.unsealed[0].clone();
    let index_bytes = log.config().segment_index_bytes;
    log.blocking(Priority::Normal, move |fs, directory| {
        files::trim_segment(fs, directory, summary.base_offset, summary.size)?;
        summary.index.write(fs, directory, Size::Trimmed)?;
        files::write_snapshot(fs, directory, end_offset, &producers)?;
        files::create_segment(fs, directory, end_offset, index_bytes)?;
        files::sync_directory(fs, directory)
    })
    .await?;

    segment.summary.borrow_mut().index.mark_all_stored();
    {
        let mut state = log.state.borrow_mut();
        state.writer.unsealed.pop_front();
        state.writer.sealing = false;
        state.progress.synced_in_segments = end_offset;
    }
    flusher::after_snapshot(log, end_offset).await;
    Ok(())
}

fn note_synced(log: &Rc<Log>, offset: Offset) {
    let progress = &mut log.state.borrow_mut().progress;
    let before = std::mem::replace(&mut progress.synced_in_segments, offset);
    // It has the other batches, and nobody was told that an `acks=1` one is synced.
    if before < progress.last_direct
        && progress.has_promise_before(offset)
        && !log.store.is_closing.get()
    {
        log.store.journal.note_synced(log.id, offset);
    }
}

async fn run_syncer(log: Rc<Log>) {
    while log.check_readable().is_ok() && log.state.borrow().needs_syncer() {
        let (segment, offset) = {
            let state = log.state.borrow();
            (state.being_written().clone(), state.progress.in_segments)
        };
        let began = metrics::now();
        let synced = match log.file(&segment).await {
            Ok(file) => file.sync().await,
            Err(error) => {
                log.stall_or_fail(error);
                break;
            }
        };
        // The kernel forgets a failed sync, so a retry could succeed without the data.
        match synced {
            Ok(()) => note_synced(&log, offset),
            Err(error) => drop(log.fail(error)),
        }
        log.advance_after(Span::since(began));
    }
    log.state.borrow_mut().writer.syncing = false;
    log.changed.notify();
}
