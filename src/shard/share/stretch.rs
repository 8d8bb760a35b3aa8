//! A stretch of the log that has been read, and that a share partition hands out piece by piece.

use std::collections::BTreeMap;
use std::ops::Range;

use bytes::Bytes;

use crate::batch::{self, Header};
use crate::ids::Offset;
use crate::protocol::Records;
use crate::share::Extent;
use crate::storage::{Aborted, ReadAheadCharge};

pub struct Stretch {
    /// The offset that was asked for.
    from: Offset,
    pub reads_committed: bool,
    /// Each with whole batches.
    records: Records,
    batches: Vec<Placed>,
    /// Without one it is not kept between fetches.
    pub charge: Option<ReadAheadCharge>,
}

pub struct Placed {
    pub extent: Extent,
    chunk: usize,
    start: usize,
}

/// Gathers batches as slices of what was read, and joins those that are neighbours there.
pub struct Picker<'a> {
    stretch: &'a Stretch,
    output: &'a mut Records,
    open: Option<(usize, Range<usize>)>,
}

impl Stretch {
    /// `aborted` is empty unless the group reads only what is committed.
    pub fn new(from: Offset, records: Records, aborted: &[Aborted], reads_committed: bool) -> Self {
        let ends = |it: &Aborted| ((it.producer_id, it.marker_offset), it.first_offset);
        let aborted = BTreeMap::from_iter(aborted.iter().map(ends));
        let is_aborted = |header: &Header| {
            let (id, offset) = (header.producer_id(), header.base_offset());
            let next = aborted.range((id, offset)..=(id, Offset::MAX)).next();
            next.is_some_and(|(_, first)| *first <= offset)
        };
        let mut batches = Vec::new();
        for (chunk, bytes) in records.chunks().iter().enumerate() {
            let mut start = 0;
            for (header, batch) in batch::batches(bytes) {
                let is_void = header.is_control()
                    || header.record_count() == 0
                    || header.is_transactional() && is_aborted(header);
                let extent = Extent {
                    offsets: header.base_offset()..header.next_offset(),
                    bytes: batch.len(),
                    is_deliverable: !is_void,
                };
                batches.push(Placed {
                    extent,
                    chunk,
                    start,
                });
                start += batch.len();
            }
            // Otherwise the rest would pass for a gap, and its records would be lost.
            assert_eq!(start, bytes.len(), "a log is read in whole batches");
        }
        Self {
            from,
            reads_committed,
            records,
            batches,
            charge: None,
        }
    }

    pub fn bytes(&self) -> usize {
        self.records.len() + self.batches.capacity() * size_of::<Placed>()
    }

    pub fn bytes_per_record(&self) -> usize {
        let offsets = self.batches.iter().map(|it| &it.extent.offsets);
        let count: i64 = offsets.map(|it| it.end.since(it.start)).sum();
        self.records.len() / count.max(1) as usize
    }

    /// The first batch that ends after `offset`, if it is here.
    pub fn find(&self, offset: Offset) -> Option<&Placed> {
        let place = (self.batches).partition_point(|it| it.extent.offsets.end <= offset);
        self.batches.get(place).filter(|_| offset >= self.from)
    }

    pub fn picker<'a>(&'a self, output: &'a mut Records) -> Picker<'a> {
        Picker {
            stretch: self,
            output,
            open: None,
        }
    }
}

impl Picker<'_> {
    pub fn pick(&mut self, batch: &Placed) {
        let end = batch.start + batch.extent.bytes;
        match &mut self.open {
            Some((chunk, range)) if (*chunk, range.end) == (batch.chunk, batch.start) => {
                range.end = end
            }
            _ => {
                self.close();
                self.open = Some((batch.chunk, batch.start..end));
            }
        }
    }

    pub fn close(&mut self) {
        if let Some((chunk, range)) = self.open.take() {
            let chunk: &Bytes = &self.stretch.records.chunks()[chunk];
            self.output.push(chunk.slice(range));
        }
    }
}
