//! The blocking side of a pass: it reads old segments and writes new ones beside them.
//!
//! Each segment is first run through the filter to learn what would remain. So one that would not
//! change is never written, and one of which nothing would remain is never read again.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::filter::{Filter, Verdict};
use super::output::Output;
use super::plan::{Group, Plan, Remains, Source};
use super::progress::Progress;
use super::swap;
use super::throttle::Throttle;
use super::transactions::Unended;
use crate::batch::{self, Marker};
use crate::config::TopicConfig;
use crate::host::disk::Fs;
use crate::host::hash::HashMap;
use crate::ids::{Offset, Timestamp};
use crate::storage::epochs::Epochs;
use crate::storage::index::record_time;
use crate::storage::manifest::Listed;
use crate::storage::names::Kind;
use crate::storage::scan::{Damage, Fault, Scanned, Scanner, WRONG_EPOCH};
use crate::storage::segment::{Gaps, Summary};

/// What the segments must agree with, besides their checksums.
pub struct Expected {
    pub epochs: Epochs,
    pub segments: HashMap<Offset, Listed>,
}

pub struct Pass {
    /// Once raised, the work in hand fails at its next batch.
    pub stop: Arc<AtomicBool>,
    config: Arc<TopicConfig>,
    expected: Arc<Expected>,
    filter: Filter,
    /// Free space that the pass leaves alone.
    reserve_bytes: u64,
    bytes_per_second: Option<f64>,
    /// Until the map is built.
    plan: Option<Plan>,
    unmeasured: VecDeque<Source>,
    /// The group that the next segment may join.
    open_group: Option<Group>,
    /// As of the start of the open group, and of the end of what has been measured.
    unended_before_group: Unended,
    unended: Unended,
    next_horizon: Option<Timestamp>,
}

impl Pass {
    pub fn new(
        plan: Plan,
        filter: Filter,
        config: Arc<TopicConfig>,
        expected: Expected,
        reserve_bytes: u64,
        bytes_per_second: Option<f64>,
    ) -> Self {
        Self {
            stop: Arc::default(),
            config,
            expected: expected.into(),
            filter,
            reserve_bytes,
            bytes_per_second,
            plan: Some(plan),
            unmeasured: VecDeque::new(),
            open_group: None,
            unended_before_group: Unended::default(),
            unended: Unended::default(),
            next_horizon: None,
        }
    }

    pub fn now_ms(&self) -> Timestamp {
        self.filter.now_ms
    }

    /// Writes the `.cleaned` files of the next group that changes. `None` when no group is left.
    pub fn write_next_group(
        &mut self,
        fs: &dyn Fs,
        directory: &Path,
    ) -> Result<Option<Summary>, Fault> {
        let reader = Reader {
            fs,
            directory,
            stop: self.stop.clone(),
            expected: self.expected.clone(),
            throttle: Throttle::new(self.bytes_per_second).into(),
        };
        let written = self.write_next_with(&reader);
        reader.throttle.into_inner().repay(&self.stop);
        written
    }

    fn write_next_with(&mut self, reader: &Reader) -> Result<Option<Summary>, Fault> {
        if let Some(plan) = self.plan.take() {
            self.build_map(reader, plan)?;
        }
        while let Some((group, unended)) = self.next_group(reader)? {
            if group.needs_rewriting() {
                let written = self.write(reader, &group, unended);
                // What cannot be removed now goes after the next group, or at the next start.
                return written
                    .map(Some)
                    .inspect_err(|_| drop(swap::remove_leftovers(reader.fs, reader.directory)));
            }
        }
        Ok(None)
    }

    /// Records how far the pass got. Every group must have been swapped in.
    pub fn finish(self, fs: &dyn Fs, directory: &Path) -> io::Result<Progress> {
        let progress = Progress {
            first_dirty: self.filter.map.end(),
            next_horizon: self.next_horizon,
            is_unfinished: self.filter.map.is_full(),
        };
        progress.save(fs, directory)?;
        tracing::debug!(
            "{}: compacted up to offset {}",
            directory.display(),
            progress.first_dirty
        );
        Ok(progress)
    }

    fn build_map(&mut self, reader: &Reader, plan: Plan) -> Result<(), Fault> {
        let Filter { map, aborts, .. } = &mut self.filter;
        for source in &plan.sources {
            if !map.is_full() && map.end() < source.end_offset.min(plan.map_end) {
                reader.scan(source, |batch| {
                    let is_aborted = aborts.of(batch.header).is_some();
                    Ok(map.add(batch.header, batch.bytes, is_aborted)?)
                })?;
            }
        }
        self.unmeasured = plan.sources.into();
        self.unmeasured
            .retain(|source| source.base_offset < map.end());
        Ok(())
    }

    fn next_group(&mut self, reader: &Reader) -> Result<Option<(Group, Unended)>, Fault> {
        while let Some(source) = self.unmeasured.pop_front() {
            let before = self.unended.clone();
            let remains = self.measure(reader, &source)?;
            let joined = self
                .open_group
                .as_mut()
                .is_some_and(|group| group.try_add(source, remains, &self.config));
            if !joined {
                let before = std::mem::replace(&mut self.unended_before_group, before);
                if let Some(full) = self.open_group.replace(Group::new(source, remains)) {
                    return Ok(Some((full, before)));
                }
            }
        }
        let before = std::mem::take(&mut self.unended_before_group);
        Ok(self.open_group.take().map(|last| (last, before)))
    }

    fn measure(&mut self, reader: &Reader, source: &Source) -> Result<Remains, Fault> {
        let mut remains = Remains::NOTHING;
        let mut scratch = Vec::new();
        reader.scan(source, |batch| {
            let is_last = batch.header.next_offset() == source.end_offset;
            let verdict = self.filter.apply(
                batch.header,
                batch.bytes,
                is_last,
                &mut self.unended,
                &mut scratch,
            )?;
            self.next_horizon = self.next_horizon.into_iter().chain(verdict.horizon).min();
            remains = remains.and(remains_of(&verdict));
            Ok(())
        })?;
        Ok(remains)
    }

    fn write(
        &self,
        reader: &Reader,
        group: &Group,
        mut unended: Unended,
    ) -> Result<Summary, Fault> {
        let Reader { fs, directory, .. } = *reader;
        let size = group.total.size;
        if size > i32::MAX as u64 {
            return Err(io::Error::other("a rewritten segment would pass 2 GiB").into());
        } else if fs.space(directory)?.available < size + self.reserve_bytes {
            return Err(io::Error::other(format!(
                "the disk has no room for a new segment of {size} bytes"
            ))
            .into());
        }
        let (last, _) = group.members[group.members.len() - 1];
        let empty = Summary::empty(group.base_offset, last.newest_ms);
        let mut output = Output::create(fs, directory, empty, self.config.index_interval_bytes)?;
        let mut scratch = Vec::new();
        for (source, remains) in &group.members {
            if remains.is_needed || source.end_offset == last.end_offset {
                reader.scan(source, |batch| {
                    let is_last = batch.header.next_offset() == last.end_offset;
                    let verdict = self.filter.apply(
                        batch.header,
                        batch.bytes,
                        is_last,
                        &mut unended,
                        &mut scratch,
                    )?;
                    if Marker::read(verdict.replacement).is_some()
                        && let Some(aborted) = self.filter.aborts.of(batch.header)
                    {
                        output.note_abort(aborted);
                    }
                    reader.charge(verdict.replacement.len());
                    Ok(output.append(verdict.replacement)?)
                })?;
            }
        }
        Ok(output.finish(fs, directory)?)
    }
}

fn remains_of(verdict: &Verdict) -> Remains {
    let header = batch::Header::read(verdict.replacement);
    let time = header.map(record_time).filter(|time| time.is_some());
    Remains {
        size: verdict.replacement.len() as u64,
        batches: header.is_some().into(),
        oldest_ms: time.unwrap_or(Remains::NOTHING.oldest_ms),
        newest_ms: time.unwrap_or(Remains::NOTHING.newest_ms),
        is_changed: verdict.is_changed,
        is_needed: verdict.is_needed,
    }
}

struct Reader<'a> {
    fs: &'a dyn Fs,
    directory: &'a Path,
    stop: Arc<AtomicBool>,
    expected: Arc<Expected>,
    throttle: RefCell<Throttle>,
}

#[derive(Debug, thiserror::Error)]
#[error(transparent)]
enum VisitError {
    Records(#[from] batch::Error),
    Io(#[from] io::Error),
}

impl Reader<'_> {
    fn charge(&self, bytes: usize) {
        self.throttle.borrow_mut().charge(bytes, &self.stop);
    }

    /// Shows `visit` every batch of a segment. Damage ends the pass, so that it is never hidden
    /// under a fresh checksum or dropped as if it had been superseded.
    fn scan(
        &self,
        source: &Source,
        mut visit: impl FnMut(&Scanned) -> Result<(), VisitError>,
    ) -> Result<(), Fault> {
        let damage = |position, reason| {
            let file = Kind::Log.path(self.directory, source.base_offset);
            Fault::Damage(Damage {
                file,
                position,
                reason,
            })
        };
        let mut scanner = Scanner::open(self.fs, self.directory, source.base_offset)?;
        let (mut end_offset, mut gaps) = (source.base_offset, Gaps::NONE);
        while let Some(batch) = scanner.next()? {
            self.charge(batch.bytes.len());
            if self.stop.load(Ordering::Relaxed) {
                return Err(io::Error::other("the partition is closed").into());
            } else if !self.expected.epochs.agrees_with(batch.header) {
                return Err(damage(batch.position, WRONG_EPOCH));
            }
            gaps = gaps.and(end_offset, batch.header.base_offset());
            end_offset = batch.header.next_offset();
            visit(&batch).map_err(|error| match error {
                VisitError::Records(_) => {
                    damage(batch.position, "the batch's records cannot be read")
                }
                VisitError::Io(error) => error.into(),
            })?;
        }
        if end_offset != source.end_offset {
            return Err(damage(
                scanner.size(),
                "its records do not end where the next segment starts",
            ));
        }
        let listed = self.expected.segments.get(&source.base_offset);
        match listed.and_then(|listed| listed.objection(scanner.size(), Some(gaps))) {
            Some(reason) => Err(damage(0, reason)),
            None => Ok(()),
        }
    }
}
