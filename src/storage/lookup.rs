//! Searching a segment's indexes, and rebuilding them when they prove wrong.

use std::io;
use std::rc::Rc;

use super::error::{Cause, Error};
use super::index::{self, Entry, IndexFile, OffsetEntry, Size, TimeEntry, record_time};
use super::reader::Reader;
use super::scan::{Fault, Scanner};
use super::segment::Segment;
use crate::batch;
use crate::host::disk::Priority;
use crate::ids::{Offset, Timestamp};

const SEARCH_STEP_BYTES: usize = 16 << 10;

/// A record, found by its time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Found {
    pub offset: Offset,
    pub timestamp: Timestamp,
}

/// The last entry that is before some point, and the first that is not.
type Neighbours<E> = (Option<E>, Option<E>);

impl Reader<'_> {
    /// `None` if the index file is missing or short.
    pub(super) async fn search<E: Entry>(
        self,
        segment: &Segment,
        is_before: impl Fn(&E) -> bool + Send + 'static,
    ) -> io::Result<Option<Neighbours<E>>> {
        let (stored, first_pending) = {
            let summary = segment.summary.borrow();
            let column = E::column(&summary.index);
            let point = column.pending.partition_point(&is_before);
            let after = column.pending.get(point).copied();
            if point > 0 || column.stored == 0 {
                return Ok(Some((column.pending[..point].last().copied(), after)));
            }
            (column.stored, after)
        };
        let base_offset = segment.base_offset;
        let search = self.log.blocking(Priority::Normal, move |fs, directory| {
            let file = match IndexFile::<E>::open(fs, directory, base_offset)? {
                Some(file) if file.slots()? >= stored => file,
                _ => return Ok(None),
            };
            let (point, before) = file.partition_point(stored, is_before)?;
            let after = (point < stored).then(|| file.get(point)).transpose()?;
            Ok(Some((before, after.or(first_pending))))
        });
        search.await
    }

    /// Runs a lookup that gives `None` when it finds an index wrong, rebuilding them if it does.
    pub(super) async fn with_sound_index<T>(
        self,
        segment: &Rc<Segment>,
        lookup: impl AsyncFn() -> Result<Option<T>, Fault>,
    ) -> Result<T, Fault> {
        if let Some(found) = lookup().await? {
            return Ok(found);
        }
        // Another reader may be rebuilding them.
        drop(self.log.maintenance.lock().await);
        if let Some(found) = lookup().await? {
            return Ok(found);
        }
        self.rebuild_indexes(segment).await?;
        lookup()
            .await?
            .ok_or_else(|| io::Error::other("a rebuilt index is still wrong").into())
    }

    /// Rewrites the stored entries. Those still in memory follow them as before.
    async fn rebuild_indexes(self, segment: &Rc<Segment>) -> Result<(), Fault> {
        let _maintenance = self.log.maintenance.lock().await;
        if let Some(damage) = segment.unindexable.borrow().clone() {
            return Err(Fault::Damage(damage));
        } else if segment.is_retired() {
            return Err(io::Error::other("the segment is gone").into());
        }
        let config = self.log.config();
        let is_sealed = !self.log.state.borrow().is_being_written(segment);
        let (end, time_limit) = {
            let index = &segment.summary.borrow().index;
            let (offset, time) = (index.offsets.pending.first(), index.times.pending.first());
            let end = offset.map_or(u64::MAX, |entry| entry.position);
            // Entries that are added meanwhile name later batches, and later times than this.
            let time_limit = time.map_or(Timestamp::MAX, |entry| entry.timestamp);
            (end.min(segment.stored.get()), time_limit)
        };
        let base_offset = segment.base_offset;
        let rebuild = self.log.blocking(Priority::Normal, move |fs, directory| {
            let mut scanner = Scanner::open(fs, directory, base_offset)?;
            let mut index = match scanner.summarise(end, config.index_interval_bytes) {
                Ok(summary) => summary.index,
                Err(fault) => return fault.into_damage().map(Err),
            };
            index.times.pending.retain(|it| it.timestamp < time_limit);
            let mut size = Size::Preallocated(config.segment_index_bytes);
            if is_sealed {
                index.index_largest_timestamp();
                size = Size::Trimmed;
            }
            index::discard(fs, directory, base_offset)?;
            index.write(fs, directory, size)?;
            index.mark_all_stored();
            Ok(Ok((index.offsets.stored, index.times)))
        });
        let (offsets, times) = rebuild.await?.map_err(|damage| {
            segment.unindexable.replace(Some(damage.clone()));
            Fault::Damage(damage)
        })?;
        let index = &mut segment.summary.borrow_mut().index;
        (index.offsets.stored, index.times.stored) = (offsets, times.stored);
        index.times.last_stored = times.last_stored;
        let directory = self.log.directory.display();
        tracing::warn!("{directory}: rebuilt the wrong indexes of segment {base_offset}");
        Ok(())
    }

    /// The first readable record whose timestamp is `target` or later.
    pub async fn find_timestamp(self, target: Timestamp) -> Result<Option<Found>, Error> {
        let mut from = Offset::ZERO;
        loop {
            self.log.check_readable()?;
            from = from.max(self.log.offsets().start);
            let may_hold =
                |it: &&Rc<Segment>| it.end_offset() > from && it.largest_timestamp() >= target;
            let Some(segment) = (self.log.state.borrow().segments.iter().find(may_hold)).cloned()
            else {
                return Ok(None);
            };
            let lookup = || self.scan_start(&segment, target);
            let result = self.with_sound_index(&segment, lookup).await;
            let Some(start) = self.settle(&segment, result).await? else {
                continue;
            };
            let offsets = from.max(start)..segment.end_offset();
            match self.scan_for_timestamp(offsets, target).await {
                Ok(None) => from = segment.end_offset(),
                Err(Error::OffsetOutOfRange) => {}
                other => return other,
            }
        }
    }

    /// The earliest readable record with the largest timestamp.
    pub async fn find_largest_timestamp(self) -> Result<Option<Found>, Error> {
        self.log.check_readable()?;
        let largest = {
            let state = self.log.state.borrow();
            let live = (state.segments.iter()).filter(|it| it.end_offset() > state.start_offset);
            live.map(|segment| segment.largest_timestamp()).max()
        };
        match largest {
            Some(timestamp @ Timestamp(0..)) => self.find_timestamp(timestamp).await,
            _ => Ok(None),
        }
    }

    /// An offset before which the segment has nothing as late as `target`, or `None` if the
    /// indexes are wrong.
    ///
    /// Each offset entry comes with a time entry if time has advanced. So the answer lies between
    /// the first time entry that reaches `target`, and the offset entry before that.
    async fn scan_start(
        self,
        segment: &Rc<Segment>,
        target: Timestamp,
    ) -> Result<Option<Offset>, Fault> {
        let largest = segment.summary.borrow().index.largest;
        let is_earlier = move |entry: &TimeEntry| entry.timestamp < target;
        let Some((earlier, reaching)) = self.search(segment, is_earlier).await? else {
            return Ok(None);
        };
        let reaching = reaching.unwrap_or(largest);
        let is_before = move |entry: &OffsetEntry| entry.offset < reaching.offset;
        let Some((before, _)) = self.search(segment, is_before).await? else {
            return Ok(None);
        };
        let is_inside = |offset| (segment.base_offset..segment.end_offset()).contains(&offset);
        let agrees = async |entry: TimeEntry| {
            self.batch_time(entry.offset)
                .await
                .is_none_or(|it| it == entry)
        };
        let mut is_sound = is_inside(reaching.offset)
            && before.is_none_or(|entry| is_inside(entry.offset))
            && agrees(reaching).await;
        // An entry whose time is spoiled could have led the search past itself.
        if is_sound && let Some(earlier) = earlier {
            is_sound = is_inside(earlier.offset)
                && earlier.offset < reaching.offset
                && agrees(earlier).await;
        }
        if is_sound && let Some(before) = before {
            let found = self.batch_time(before.offset).await;
            is_sound = found.is_none_or(|it| it.offset == before.offset && it.timestamp < target);
        }
        Ok(is_sound.then(|| before.map_or(segment.base_offset, |entry| entry.offset)))
    }

    /// The last offset and the time of the batch that holds `offset`, if it can be read.
    async fn batch_time(self, offset: Offset) -> Option<TimeEntry> {
        let bytes = self.read(offset, 0, true).await.ok()?.into_bytes();
        let (header, _) = batch::first(&bytes)?;
        let (timestamp, offset) = (record_time(header), header.last_offset());
        Some(TimeEntry { timestamp, offset })
    }

    async fn scan_for_timestamp(
        self,
        offsets: std::ops::Range<Offset>,
        target: Timestamp,
    ) -> Result<Option<Found>, Error> {
        let (mut next, limit) = (offsets.start, self.log.max_expanded_bytes());
        while next < offsets.end {
            let bytes = self.read(next, SEARCH_STEP_BYTES, true).await?.into_bytes();
            if bytes.is_empty() {
                break;
            }
            for (header, bytes) in batch::batches(&bytes) {
                next = header.next_offset();
                if record_time(header) >= target
                    && let Some((offset, timestamp)) =
                        batch::find_timestamp(bytes, target, offsets.start, limit)
                            .map_err(|it| Error::Undecodable(Cause::new(io::Error::other(it))))?
                {
                    return Ok(Some(Found { offset, timestamp }));
                }
            }
        }
        Ok(None)
    }
}
