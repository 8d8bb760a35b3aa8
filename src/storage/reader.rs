//! Reading: from the tail in memory if it is there, and otherwise from a segment, checked.

use std::io;
use std::path::Path;
use std::rc::Rc;

use bytes::Bytes;

use super::epochs::Epochs;
use super::error::{Cause, Error};
use super::index::OffsetEntry;
use super::log::Log;
use super::manifest::Listed;
use super::names::Kind;
use super::prefetch::Prefetch;
use super::scan::{
    Damage, ENDS_EARLY, Fault, OUT_OF_SEQUENCE, TOO_LARGE, WRONG_EPOCH, check_content, check_header,
};
use super::segment::{Gaps, Segment};
use super::tail::Wanted;
use crate::batch::{HEADER_SIZE, Header};
use crate::host::disk::{BLOCK, Fs, Priority};
use crate::ids::Offset;
use crate::protocol::Records;

/// One read from a segment takes no more than this, beyond a single batch.
const MAX_READ_BYTES: usize = 8 << 20;

/// How far a reader may see.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Isolation {
    HighWatermark,
    /// For `read_committed`: up to the oldest transaction that is undecided.
    Stable,
    /// For other replicas, whose disks then work while this one does.
    End,
}

/// Where a batch starts.
#[derive(Clone)]
pub(super) struct Place {
    pub segment: Rc<Segment>,
    pub position: u64,
    /// The batch's base offset, or less after compaction.
    pub offset: Offset,
    /// The batch's size, if its header has been seen.
    pub size: Option<usize>,
}

/// Checked batches, and where the one after them starts.
pub(super) struct Run {
    pub batches: Bytes,
    pub next: Place,
}

/// A view of a log, as far as one isolation level sees it.
#[derive(Clone, Copy)]
pub struct Reader<'a> {
    pub(super) log: &'a Rc<Log>,
    isolation: Isolation,
}

impl Log {
    pub fn reader(self: &Rc<Self>, isolation: Isolation) -> Reader<'_> {
        Reader {
            log: self,
            isolation,
        }
    }

    /// Batches from the disk, from the one that holds `offset`, which no cache or cursor learns of.
    /// `place` is where the last such read ended.
    pub(super) async fn read_stored(
        self: &Rc<Self>,
        offset: Offset,
        place: Option<Place>,
        size: usize,
    ) -> Option<Run> {
        self.check_readable().ok()?;
        let segment = {
            let state = self.state.borrow();
            let stored = state.segments[0].base_offset..state.progress.in_segments;
            (stored.contains(&offset)).then(|| state.segment_holding(offset).clone())?
        };
        let reader = self.reader(Isolation::End);
        let run = match place.filter(|it| Rc::ptr_eq(&it.segment, &segment)) {
            Some(place) => (reader.read_run(place, offset, size, &Prefetch::default())).await,
            None => reader.read_by_index(&segment, offset, size).await,
        };
        reader.settle(&segment, run).await.ok()?
    }
}

impl Reader<'_> {
    fn wanted(self, offset: Offset, max_bytes: usize, at_least_one: bool) -> Result<Wanted, Error> {
        self.log.check_readable()?;
        (self.log.store.cache).note_read(&self.log.state.borrow().cache_use);
        let offsets = self.log.offsets();
        // Another replica copies whole batches, and the log may start in the middle of one.
        let start = match self.isolation {
            Isolation::HighWatermark | Isolation::Stable => offsets.start,
            Isolation::End => self.log.state.borrow().segments[0].base_offset,
        };
        if !(start..=offsets.end).contains(&offset) {
            return Err(Error::OffsetOutOfRange);
        }
        Ok(Wanted {
            offset,
            end_offset: match self.isolation {
                Isolation::HighWatermark => offsets.high_watermark,
                Isolation::Stable => self.log.stable_offset(),
                Isolation::End => offsets.end,
            },
            max_bytes,
            at_least_one,
        })
    }

    /// How many bytes a read from `offset` would find, counted only until it reaches `enough`.
    pub fn readable_bytes(self, offset: Offset, enough: usize) -> Result<usize, Error> {
        let wanted = self.wanted(offset, enough, true)?;
        let tail = &self.log.state.borrow().tail;
        Ok(if offset >= wanted.end_offset {
            0
        } else if enough > 1 && tail.holds(offset) {
            tail.size_of(offset..wanted.end_offset, enough)
        } else {
            enough
        })
    }

    /// As [`Self::read`], but `None` where that would need the disk.
    pub fn read_cached(
        self,
        offset: Offset,
        max_bytes: usize,
        at_least_one: bool,
    ) -> Result<Option<Records>, Error> {
        let wanted = self.wanted(offset, max_bytes, at_least_one)?;
        if offset >= wanted.end_offset || (max_bytes < HEADER_SIZE && !at_least_one) {
            return Ok(Some(Records::default()));
        }
        let tail = &self.log.state.borrow().tail;
        Ok(tail.holds(offset).then(|| tail.read(wanted)))
    }

    /// Whole batches, from the one that holds `offset`. With `at_least_one`, the first is returned
    /// even if it exceeds `max_bytes`.
    pub async fn read(
        self,
        offset: Offset,
        max_bytes: usize,
        at_least_one: bool,
    ) -> Result<Records, Error> {
        loop {
            if let Some(records) = self.read_cached(offset, max_bytes, at_least_one)? {
                return Ok(records);
            }
            let wanted = self.wanted(offset, max_bytes, at_least_one)?;
            let segment = self.log.state.borrow().segment_holding(offset).clone();
            let result = self.read_ahead(&segment, wanted).await;
            if let Some(records) = self.settle(&segment, result).await? {
                return Ok(records);
            }
        }
    }

    /// `None` if the segment was deleted or replaced during the read, which must then start again.
    pub(super) async fn settle<T>(
        self,
        segment: &Segment,
        result: Result<T, Fault>,
    ) -> Result<Option<T>, Error> {
        if segment.is_retired() {
            drop(self.log.maintenance.lock().await);
            return self.log.check_readable().map(|()| None);
        }
        result.map(Some).map_err(|fault| {
            tracing::error!("cannot read {}: {fault}", self.log.directory.display());
            if fault.is_damage() {
                self.log.suspect(segment);
            }
            Error::Unreadable(Cause::new(fault))
        })
    }

    /// Reads from the batch that holds `offset`, which the index helps to find.
    pub(super) async fn read_by_index(
        self,
        segment: &Rc<Segment>,
        offset: Offset,
        size: usize,
    ) -> Result<Run, Fault> {
        self.check_gaps(segment).await?;
        let attempt = async || {
            let is_before = move |entry: &OffsetEntry| entry.offset <= offset;
            let Some((entry, _)) = self.search(segment, is_before).await? else {
                return Ok(None);
            };
            let position = entry.map_or(0, |entry| entry.position);
            let mut place = Place {
                segment: segment.clone(),
                position,
                offset: segment.base_offset,
                size: None,
            };
            if let Some(entry) = entry {
                let bytes = self.read_span(segment, position, HEADER_SIZE).await?;
                let header = Header::read(&bytes).filter(|header| header.is_plausible());
                match header {
                    Some(header) if position > 0 && header.last_offset() == entry.offset => {
                        place.offset = header.base_offset()
                    }
                    _ => return Ok(None),
                }
            }
            self.read_run(place, offset, size, &Prefetch::default())
                .await
                .map(Some)
        };
        self.with_sound_index(segment, attempt).await
    }

    /// In a segment that compaction has left gaps in, only all of them together show whether one
    /// is damage. So its first reader in a run waits for a walk through it.
    async fn check_gaps(self, segment: &Segment) -> Result<(), Fault> {
        let (listed, is_disputed) = {
            let summary = segment.summary.borrow();
            (Listed::of(&summary), summary.disputed.is_some())
        };
        let is_needed = match listed.gaps {
            Some(gaps) => gaps != Gaps::NONE,
            None if is_disputed => true,
            None => self.log.config().compact && !self.log.state.borrow().is_being_written(segment),
        };
        if !is_needed {
            return Ok(());
        }
        // Not under the maintenance lock, since a roll would then wait for the walk too.
        let walk = async || {
            let check = move |fs: &dyn Fs, directory: &Path| listed.check_gaps(fs, directory);
            let found = self.log.blocking(Priority::Normal, check).await?;
            if let Ok(Some(gaps)) = found {
                segment.summary.borrow_mut().gaps = Some(gaps);
            }
            io::Result::Ok(found.map(drop))
        };
        let checked = segment.gaps_checked.get_or_try_init(walk).await?;
        checked.clone().map_err(Fault::Damage)
    }

    /// Reads about `size` bytes of whole batches, at least one, skipping those before `offset`.
    pub(super) async fn read_run(
        self,
        mut place: Place,
        offset: Offset,
        size: usize,
        prefetch: &Prefetch,
    ) -> Result<Run, Fault> {
        let size = self.read_size(size);
        loop {
            // Neighbouring batches are often alike, so whole multiples waste the least.
            let span = place
                .size
                .map_or(size, |batch| batch * (size / batch).max(1));
            let bytes = match prefetch.span(&place).await {
                Some(bytes) => bytes,
                None => {
                    self.read_span(&place.segment, place.position, span + HEADER_SIZE)
                        .await?
                }
            };
            let (origin, mut start, mut end) = (place.position, 0, 0);
            let stopped = loop {
                match step(&mut place, &bytes[end..], &self.log.state.borrow().epochs) {
                    Ok(true) => end = (place.position - origin) as usize,
                    other => break other,
                }
                if place.offset <= offset {
                    start = end;
                }
            };
            // Damage is reported by the read that starts at it.
            if end > start {
                return Ok(Run {
                    batches: bytes.slice(start..end),
                    next: place,
                });
            }
            if let Err(reason) = stopped {
                let file = Kind::Log.path(&self.log.directory, place.segment.base_offset);
                return Err(Fault::Damage(Damage::new(file, place.position, reason)));
            }
        }
    }

    /// How much to read at once for a reader that wants `size` bytes.
    pub(super) fn read_size(self, size: usize) -> usize {
        let limit = self.log.store.cold_reads.limit().unwrap_or(u64::MAX);
        (size.min(limit as usize)).clamp(2 * BLOCK, MAX_READ_BYTES)
    }

    /// Up to `size` of the segment's stored bytes.
    pub(super) async fn read_span(
        self,
        segment: &Rc<Segment>,
        position: u64,
        size: usize,
    ) -> io::Result<Bytes> {
        let end = (position + size as u64).min(segment.stored.get());
        if end <= position {
            return Ok(Bytes::new());
        }
        let start = position - position % BLOCK as u64;
        let _permit = self.log.store.cold_reads.admit(end - start).await;
        let file = self.log.file(segment).await?;
        let blocks = file
            .read_at(start, ((end - start) as usize).next_multiple_of(BLOCK))
            .await?;
        if (blocks.len() as u64) < end - start {
            let fault = format!("segment {} has been shortened", segment.base_offset);
            return Err(io::Error::new(io::ErrorKind::UnexpectedEof, fault));
        }
        Ok(blocks.slice((position - start) as usize..(end - start) as usize))
    }
}

/// Moves past the batch at the front of `bytes` if it is sound. False if more must be read first.
fn step(place: &mut Place, bytes: &[u8], epochs: &Epochs) -> Result<bool, &'static str> {
    let remaining = place.segment.stored.get().saturating_sub(place.position);
    if remaining == 0 {
        return Err(ENDS_EARLY);
    } else if bytes.len() < HEADER_SIZE && remaining >= HEADER_SIZE as u64 {
        return Ok(false);
    }
    let header = check_header(bytes, remaining, place.offset)?;
    place.size = Some(header.size());
    let Some(after) = bytes.get(header.size()..) else {
        return Ok(false);
    };
    check_content(bytes)?;
    // The checksum leaves out the base offset. A jump is real only if what follows agrees.
    let mut limit = place.segment.end_offset();
    if header.base_offset() > place.offset && remaining >= (header.size() + HEADER_SIZE) as u64 {
        let Some(following) = Header::read(after) else {
            return Ok(false);
        };
        limit = limit.min(following.base_offset());
    }
    if header.next_offset() > limit {
        return Err(TOO_LARGE);
    }
    if header.base_offset() > place.offset && !place.segment.may_have_gaps() {
        return Err(OUT_OF_SEQUENCE);
    } else if !epochs.agrees_with(header) {
        return Err(WRONG_EPOCH);
    }
    place.position += header.size() as u64;
    place.offset = header.next_offset();
    place.size = None;
    Ok(true)
}
