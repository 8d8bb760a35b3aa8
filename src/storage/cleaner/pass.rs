//! The blocking side of a pass: it reads old segments and writes new ones beside them.
//!
//! Each segment is first run through the filter to learn what would remain. So one that would not
//! change is never written, and one of which nothing would remain is never read again.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::VecDeque;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::filter::{Filter, FilterResult};
use super::output::Output;
use super::plan::{Group, Plan, Retained, Source};
use super::progress::Progress;
use super::swap;
use super::throttle::{Rate, Throttle};
use super::transactions::Ongoing;
use crate::batch::{self, Marker};
use crate::config::TopicConfig;
use crate::host::disk::Fs;
use crate::ids::Timestamp;
use crate::storage::epochs::Epochs;
use crate::storage::index::record_time;
use crate::storage::names::Kind;
use crate::storage::scan::{
    Damage, ENDS_OFF_SUCCESSOR, Fault, Scanned, Scanner, UNDECODABLE, WRONG_EPOCH,
};
use crate::storage::segment::{Gaps, Summary};

/// What a pass's reads and writes are held to.
pub struct Limits {
    /// The batches must agree with these.
    pub epochs: Epochs,
    /// Free space that the pass leaves alone.
    pub reserve_bytes: u64,
    pub rate: Rate,
    /// Once raised, the work in hand fails at its next batch.
    pub stop: AtomicBool,
}

pub struct Pass {
    pub limits: Arc<Limits>,
    pub filter: Filter,
    config: Arc<TopicConfig>,
    /// Until the map is built.
    plan: Option<Plan>,
    unmeasured: VecDeque<Source>,
    /// The group that the next segment may join.
    open_group: Option<Group>,
    /// As of the start of the open group, and of the end of what has been measured.
    ongoing_before_group: Ongoing,
    ongoing: Ongoing,
    next_horizon: Option<Timestamp>,
}

impl Pass {
    pub fn new(plan: Plan, filter: Filter, config: Arc<TopicConfig>, limits: Limits) -> Self {
        Self {
            limits: limits.into(),
            filter,
            config,
            plan: Some(plan),
            unmeasured: VecDeque::new(),
            open_group: None,
            ongoing_before_group: Ongoing::default(),
            ongoing: Ongoing::default(),
            next_horizon: None,
        }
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
            limits: self.limits.clone(),
            throttle: Throttle::new(self.limits.rate.clone()).into(),
        };
        let written = self.write_next_with(&reader);
        reader.throttle.into_inner().repay(&self.limits.stop);
        written
    }

    fn write_next_with(&mut self, reader: &Reader) -> Result<Option<Summary>, Fault> {
        if let Some(plan) = self.plan.take() {
            self.build_map(reader, plan)?;
        }
        while let Some((group, ongoing)) = self.next_group(reader)? {
            if group.needs_rewriting() {
                let written = self.write(reader, &group, ongoing);
                // What cannot be removed now goes after the next group, or at the next start.
                return written
                    .map(Some)
                    .inspect_err(|_| drop(swap::remove_unfinished(reader.fs, reader.directory)));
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
        let (directory, end) = (directory.display(), progress.first_dirty);
        tracing::debug!("{directory}: compacted up to offset {end}");
        Ok(progress)
    }

    fn build_map(&mut self, reader: &Reader, plan: Plan) -> Result<(), Fault> {
        let limit = self.filter.max_expanded_bytes;
        let Filter { map, aborts, .. } = &mut self.filter;
        for source in &plan.sources {
            if !map.is_full() && map.end() < source.end_offset.min(plan.map_end) {
                reader.scan(source, |batch| {
                    let is_aborted = aborts.of(batch.header).is_some();
                    Ok(map.add(batch.header, batch.bytes, is_aborted, limit)?)
                })?;
            }
        }
        self.unmeasured = plan.sources.into();
        self.unmeasured
            .retain(|source| source.base_offset < map.end());
        Ok(())
    }

    fn next_group(&mut self, reader: &Reader) -> Result<Option<(Group, Ongoing)>, Fault> {
        while let Some(source) = self.unmeasured.pop_front() {
            let before = self.ongoing.clone();
            let retained = self.measure(reader, &source)?;
            let open = self.open_group.as_mut();
            if !open.is_some_and(|group| group.try_add(source, retained, &self.config)) {
                let before = std::mem::replace(&mut self.ongoing_before_group, before);
                if let Some(full) = self.open_group.replace(Group::new(source, retained)) {
                    return Ok(Some((full, before)));
                }
            }
        }
        let before = std::mem::take(&mut self.ongoing_before_group);
        Ok(self.open_group.take().map(|last| (last, before)))
    }

    fn measure(&mut self, reader: &Reader, source: &Source) -> Result<Retained, Fault> {
        let mut retained = Retained::NOTHING;
        reader.scan(source, |batch| {
            let result = (self.filter).apply(batch, source.end_offset, &mut self.ongoing)?;
            self.next_horizon = self.next_horizon.into_iter().chain(result.horizon).min();
            retained = retained.and(retained_of(&result));
            Ok(())
        })?;
        Ok(retained)
    }

    fn write(
        &self,
        reader: &Reader,
        group: &Group,
        mut ongoing: Ongoing,
    ) -> Result<Summary, Fault> {
        let Reader { fs, directory, .. } = *reader;
        let size = group.total.size;
        if size > i32::MAX as u64 {
            return Err(io::Error::other("a rewritten segment would pass 2 GiB").into());
        } else if fs.space(directory)?.available < size + self.limits.reserve_bytes {
            let text = format!("the disk has no room for a new segment of {size} bytes");
            return Err(io::Error::other(text).into());
        }
        let (last, _) = group.members[group.members.len() - 1];
        let empty = Summary::empty(group.base_offset, last.newest_ms);
        let mut output = Output::create(fs, directory, empty, self.config.index_interval_bytes)?;
        for (source, retained) in &group.members {
            if retained.is_needed || source.end_offset == last.end_offset {
                reader.scan(source, |batch| {
                    let result = self.filter.apply(batch, last.end_offset, &mut ongoing)?;
                    if Marker::read(&result.replacement).is_some()
                        && let Some(aborted) = self.filter.aborts.of(batch.header)
                    {
                        output.note_abort(aborted);
                    }
                    reader.charge(result.replacement.len());
                    Ok(output.append(&result.replacement)?)
                })?;
            }
        }
        Ok(output.finish(fs, directory)?)
    }
}

fn retained_of(result: &FilterResult) -> Retained {
    let header = batch::Header::read(&result.replacement);
    let time = header.map(record_time).filter(|time| time.is_some());
    Retained {
        size: result.replacement.len() as u64,
        batches: header.is_some().into(),
        oldest_ms: time.unwrap_or(Retained::NOTHING.oldest_ms),
        newest_ms: time.unwrap_or(Retained::NOTHING.newest_ms),
        is_changed: matches!(result.replacement, Cow::Owned(_)),
        is_needed: result.is_needed,
    }
}

fn beyond_memory(header: &batch::Header, limit: usize) -> io::Error {
    io::Error::other(format!(
        "the batch at offset {} expands to more than the {limit} bytes that the memory allows; \
         give the broker more memory, or raise skidway.max.decompressed.bytes",
        header.base_offset()
    ))
}

struct Reader<'a> {
    fs: &'a dyn Fs,
    directory: &'a Path,
    limits: Arc<Limits>,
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
        self.throttle.borrow_mut().charge(bytes, &self.limits.stop);
    }

    /// Shows `visit` every batch of a segment. Damage ends the pass, so that it is never hidden
    /// under a fresh checksum or dropped as if it had been superseded.
    fn scan(
        &self,
        source: &Source,
        mut visit: impl FnMut(&Scanned) -> Result<(), VisitError>,
    ) -> Result<(), Fault> {
        let file = Kind::Log.path(self.directory, source.base_offset);
        let damage = |position, reason| Fault::Damage(Damage::new(&file, position, reason));
        let mut scanner = Scanner::open(self.fs, self.directory, source.base_offset)?;
        let (mut end_offset, mut gaps) = (source.base_offset, Gaps::NONE);
        while let Some(batch) = scanner.next()? {
            self.charge(batch.bytes.len());
            if self.limits.stop.load(Ordering::Relaxed) {
                return Err(io::Error::other("the partition is closed").into());
            } else if !self.limits.epochs.agrees_with(batch.header) {
                return Err(damage(batch.position, WRONG_EPOCH));
            }
            gaps = gaps.and(end_offset, batch.header.base_offset());
            end_offset = batch.header.next_offset();
            visit(&batch).map_err(|error| match error {
                // Passing over it could bring back a key whose tombstone then goes.
                VisitError::Records(batch::Error::TooLarge { limit })
                    if limit < batch::MAX_DECOMPRESSED_BYTES =>
                {
                    beyond_memory(batch.header, limit).into()
                }
                VisitError::Records(_) => damage(batch.position, UNDECODABLE),
                VisitError::Io(error) => error.into(),
            })?;
        }
        if end_offset != source.end_offset {
            return Err(damage(scanner.size(), ENDS_OFF_SUCCESSOR));
        }
        let objection = source.listed.objection(scanner.size(), Some(gaps));
        objection.map_or(Ok(()), |reason| Err(damage(0, reason)))
    }
}
