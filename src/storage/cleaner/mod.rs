//! Compaction: keeps the latest record of each key, and never changes an offset.
//!
//! A pass maps the keys of the sealed segments that are new since the last one, then rewrites the
//! log from its start, a group of neighbouring segments at a time. The reading and writing happen
//! on a background thread; the core only plans, and exchanges segments in the live log.

mod filter;
mod offset_map;
mod output;
mod pass;
mod plan;
mod progress;
mod swap;
#[cfg(test)]
mod tests;
mod throttle;
mod transactions;

use std::io;
use std::path::Path;
use std::rc::{Rc, Weak};
use std::sync::atomic::{AtomicBool, Ordering};

use futures_lite::future;

use super::log::Log;
use super::names::PartitionId;
use super::reader::Isolation;
use super::scan::Fault;
use super::segment::{Segment, Summary};
use crate::config::TopicConfig;
use crate::host::disk::{Fs, Priority, is_shortage};
use crate::host::hash::HashMap;
use crate::ids::{Offset, Timestamp};
use filter::Filter;
use offset_map::OffsetMap;
pub use output::Output;
use pass::{Limits, Pass};
use plan::{Plan, Source};
pub use progress::{FILE_NAME as PROGRESS_FILE, Progress};
pub use swap::{Stage, commit, finish_swaps, set_segment_aside, summarise};
pub use throttle::Rate;
use transactions::Aborts;

/// A log whose pass failed is left alone this long, since the cause is likely to last.
const RETRY_AFTER_MS: i64 = 60_000;

/// Compacts one core's logs, one at a time.
pub struct Cleaner {
    pub map_bytes: usize,
    /// Limits what its passes read and write, together.
    pub rate: Rate,
    known: HashMap<PartitionId, Known>,
}

#[derive(Default)]
struct Known {
    /// A log may be replaced by one with other records.
    log: Weak<Log>,
    /// Read from the log's directory when first needed.
    progress: Option<Progress>,
    rests_until_ms: Timestamp,
    /// The time and the tombstone limit of the last pass.
    last_pass: (Timestamp, Offset),
}

impl Cleaner {
    /// `map_bytes` bounds the memory for keys. A log with more keys takes more passes.
    pub fn new(map_bytes: usize) -> Self {
        Self {
            map_bytes,
            rate: Rate::default(),
            known: HashMap::default(),
        }
    }

    /// Gives one pass to each of `logs` that needs it, and logs what fails. Says whether one of
    /// them could use another at once.
    ///
    /// Closing a log ends its pass. Do not drop this future while a log is still in service.
    pub async fn clean(&mut self, logs: &[Rc<Log>], now_ms: impl Fn() -> Timestamp) -> bool {
        let mut earlier = std::mem::take(&mut self.known);
        let mut has_more = false;
        for log in logs.iter().filter(|log| log.config().compact) {
            let is_same = |known: &Known| known.log.as_ptr() == Rc::as_ptr(log);
            let mut known = earlier.remove(&log.id).filter(is_same).unwrap_or_default();
            known.log = Rc::downgrade(log);
            if known.rests_until_ms <= now_ms() && log.check_writable().is_ok() {
                match compact(log, &mut known, self, now_ms()).await {
                    Ok(is_unfinished) => has_more |= is_unfinished,
                    Err(_) if log.check_readable().is_err() => {}
                    Err(fault) => {
                        tracing::error!("cannot compact {}: {fault}", log.directory.display());
                        if fault.is_damage() {
                            log.suspect_for(&fault);
                        }
                        known.rests_until_ms = now_ms() + RETRY_AFTER_MS;
                    }
                }
            }
            self.known.insert(log.id, known);
        }
        has_more
    }
}

/// Runs a pass if one is due. Says whether it left work that is due too.
async fn compact(
    log: &Rc<Log>,
    known: &mut Known,
    cleaner: &Cleaner,
    now_ms: Timestamp,
) -> Result<bool, Fault> {
    seal_if_overdue(log, now_ms).await;
    let mut segments = committed_segments(log);
    let Some(end_offset) = segments.last().map(|last| last.end_offset()) else {
        return Ok(false);
    };
    let progress = match &mut known.progress {
        Some(progress) => progress,
        unread => unread.insert(log.blocking(Priority::Normal, Progress::load).await?),
    };
    if progress.first_dirty > end_offset {
        // The log has been cut back, so what is there now was never cleaned.
        *progress = Progress::default();
    }
    if progress.next_horizon.is_some() {
        log.tombstones_before.set(progress.first_dirty);
    }
    let (config, tombstone_limit) = (log.config(), log.tombstone_limit.get());
    let tombstone_limit = tombstone_limit.min(end_offset);
    // Tombstones that the last pass kept for a replica's sake are no reason for another.
    let (last_ms, last_limit) = known.last_pass;
    let has_news = |horizon: &Timestamp| *horizon >= last_ms || tombstone_limit > last_limit;
    let due = Progress {
        next_horizon: progress.next_horizon.filter(has_news),
        ..*progress
    };
    let sources = segments.iter().map(|it| Source::of(&it.summary.borrow()));
    let Some(plan) = Plan::choose(sources.collect(), &due, &config, now_ms) else {
        return Ok(false);
    };
    let planned_end = (plan.sources.last()).map_or(Offset::ZERO, |last| last.end_offset);
    let reader = log.reader(Isolation::Stable);
    let aborted = reader.aborted_in(Offset::ZERO..planned_end);
    let filter = Filter {
        aborts: Aborts::new(aborted.await.map_err(io::Error::from)?),
        map: OffsetMap::new(cleaner.map_bytes, progress.first_dirty),
        producers: log.producers().clone(),
        now_ms,
        delete_retention_ms: config.delete_retention_ms,
        tombstone_limit,
        max_expanded_bytes: log.max_expanded_bytes(),
    };
    let limits = Limits {
        epochs: log.epochs().clone(),
        // Compaction frees space, so it may borrow from the reserve; but not all of it.
        reserve_bytes: log.store.settings.reserve_bytes / 2,
        rate: cleaner.rate.clone(),
        stop: false.into(),
    };
    let config = TopicConfig {
        segment_bytes: log.segment_bytes(&config),
        ..TopicConfig::clone(&config)
    };
    let pass = Pass::new(plan, filter, config.into(), limits);
    match run_pass(log, pass, &mut segments, tombstone_limit).await {
        Ok(reached) => (*progress, known.last_pass) = (reached, (now_ms, tombstone_limit)),
        Err(_) if log.tombstone_limit.get() < tombstone_limit => return Ok(true),
        // Retention took a segment from under the pass.
        Err(_) if segments.first().is_some_and(|first| first.is_retired()) => return Ok(true),
        Err(fault) => return Err(fault),
    }
    Ok(progress.is_unfinished)
}

/// No append may come to roll an idle log, whose records `max.compaction.lag.ms` covers too.
async fn seal_if_overdue(log: &Rc<Log>, now_ms: Timestamp) {
    let end = {
        let state = &mut *log.state.borrow_mut();
        let active = Source::of(&state.active().summary.borrow());
        if active.size == 0 || !active.is_overdue(&state.config, now_ms) {
            return;
        }
        log.roll_now(state, now_ms);
        active.end_offset
    };
    log.await_sealing(end).await;
}

/// A record may supersede another only once nothing can take it back.
fn committed_segments(log: &Rc<Log>) -> Vec<Rc<Segment>> {
    let state = log.state.borrow();
    let stable_offset = log.stable_offset();
    let sealed = state.segments.range(..state.sealed_count());
    sealed
        .take_while(|segment| segment.end_offset() <= stable_offset)
        .cloned()
        .collect()
}

/// Removes from `segments` those that the pass is done with.
async fn run_pass(
    log: &Rc<Log>,
    mut pass: Pass,
    segments: &mut Vec<Rc<Segment>>,
    tombstone_limit: Offset,
) -> Result<Progress, Fault> {
    let _event = log.during(crate::metrics::EventKind::Cleaning);
    let limits = pass.limits.clone();
    loop {
        let step =
            move |fs: &dyn Fs, directory: &Path| Ok((pass.write_next_group(fs, directory), pass));
        let (written, returned) = in_background(log, &limits.stop, step).await?;
        pass = returned;
        let Some(cleaned) = written? else { break };
        segments.retain(|segment| segment.base_offset >= cleaned.base_offset);
        let count = segments.partition_point(|segment| segment.base_offset < cleaned.end_offset);
        let replaced = if log.tombstone_limit.get() < tombstone_limit {
            Err(io::Error::other("a new replica needs the tombstones"))
        } else {
            replace_segments(log, &segments[..count], cleaned, pass.filter.now_ms).await
        };
        let sweep = if log.delays_deletion() {
            let retired = segments[..count].iter().filter(|it| it.is_retired());
            retired.for_each(|segment| log.delete_later(segment.base_offset));
            swap::remove_unfinished
        } else {
            swap::remove_temporary
        };
        let swept = log.blocking(Priority::Background, sweep).await;
        replaced?;
        segments.drain(..count);
        swept?;
    }
    let finish = move |fs: &dyn Fs, directory: &Path| pass.finish(fs, directory);
    Ok(log.blocking(Priority::Background, finish).await?)
}

/// Runs a long job, and raises `stop` if the log closes meanwhile.
async fn in_background<T: Send + 'static>(
    log: &Rc<Log>,
    stop: &AtomicBool,
    job: impl FnOnce(&dyn Fs, &Path) -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    let stop_when_closed = async {
        let is_closed = || log.check_readable().is_err();
        log.changed.until_true(is_closed).await;
        stop.store(true, Ordering::Relaxed);
        future::pending().await
    };
    future::or(log.blocking(Priority::Background, job), stop_when_closed).await
}

/// Puts the written segment in the place of `old`, on disk and then in memory.
async fn replace_segments(
    log: &Rc<Log>,
    old: &[Rc<Segment>],
    cleaned: Summary,
    now_ms: Timestamp,
) -> io::Result<()> {
    // This keeps retention out, and makes readers of the old segments wait for the new one.
    let _maintenance = log.maintenance.lock().await;
    if old.iter().any(|segment| segment.is_retired()) {
        return Err(io::Error::other("the segments are gone"));
    }
    let base_offset = cleaned.base_offset;
    let commit = log.blocking(Priority::Normal, move |fs, directory| {
        swap::commit(fs, directory, base_offset)
    });
    // A rename that lacked space did not happen. Of any other failure we cannot be sure.
    commit.await.map_err(|error| match is_shortage(&error) {
        true => error,
        false => log.fail(error).into(),
    })?;

    old.iter().for_each(|segment| segment.retire());
    let bases: Vec<Offset> = old.iter().map(|segment| segment.base_offset).collect();
    let listed = cleaned.clone();
    let install = log.blocking(Priority::Normal, move |fs, directory| {
        swap::install(fs, directory, &listed, &bases)
    });
    // The files are between two states, and only the next start can tell which they reached.
    install.await.map_err(|error| log.fail(error))?;

    let new = Segment::new(cleaned, now_ms);
    // Its gaps were counted as it was written.
    let _ = new.gaps_checked.set(Ok(())).await;
    exchange(log, old, new.clone());
    new.store_aborts(log).await
}

fn exchange(log: &Rc<Log>, old: &[Rc<Segment>], new: Rc<Segment>) {
    let state = &mut *log.state.borrow_mut();
    if old.iter().any(|it| !it.summary.borrow().aborts.is_empty()) {
        state.flusher.outdate_snapshot();
        log.schedule_tick(state);
    }
    log.evict_before(state, new.end_offset());
    let first = state.index_holding(new.base_offset);
    state.segments.drain(first + 1..first + old.len());
    state.segments[first] = new;
}
