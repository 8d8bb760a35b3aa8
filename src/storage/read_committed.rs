//! Reading for `read_committed`, which also needs the transactions that were aborted.

use std::ops::Range;
use std::rc::Rc;

use super::aborts::{self, Aborted};
use super::error::Error;
use super::log::State;
use super::names::Kind;
use super::reader::Reader;
use super::segment::Segment;
use crate::batch::{HEADER_SIZE, Header};
use crate::host::disk::Priority;
use crate::ids::Offset;
use crate::protocol::Records;

impl State {
    fn segments_with_aborts_from(&self, offset: Offset) -> Vec<Rc<Segment>> {
        let segments = self.segments.range(self.index_holding(offset)..);
        let found = segments.filter(|one| one.summary.borrow().aborts.has_marker_from(offset));
        found.cloned().collect()
    }
}

impl Reader<'_> {
    /// Whether a read from `offset` could meet an aborted transaction.
    pub fn has_aborts_from(self, offset: Offset) -> bool {
        !(self.log.state.borrow().segments_with_aborts_from(offset)).is_empty()
    }

    /// Batches, and the aborted transactions that overlap them.
    pub async fn read_with_aborts(
        self,
        offset: Offset,
        max_bytes: usize,
        at_least_one: bool,
    ) -> Result<(Records, Vec<Aborted>), Error> {
        loop {
            let segment = self.log.state.borrow().segment_holding(offset).clone();
            let records = self.read(offset, max_bytes, at_least_one).await?;
            let aborted = match end_of(&records) {
                Some(end) => self.aborted_in(offset..end).await?,
                None => Vec::new(),
            };
            // Retention or compaction may have taken the entries of records that we hold.
            if self.settle(&segment, Ok(())).await?.is_some() {
                return Ok((records, aborted));
            }
        }
    }

    /// In the order of their markers.
    pub(super) async fn aborted_in(self, offsets: Range<Offset>) -> Result<Vec<Aborted>, Error> {
        'anew: loop {
            let mut found = Vec::new();
            let segments = (self.log.state.borrow()).segments_with_aborts_from(offsets.start);
            for segment in segments {
                let (runs, pending) = segment.summary.borrow().aborts.find(&offsets);
                if !runs.is_empty() {
                    let (base_offset, offsets) = (segment.base_offset, offsets.clone());
                    let read = self.log.blocking(Priority::Normal, move |fs, directory| {
                        let path = Kind::TxnIndex.path(directory, base_offset);
                        aborts::read_runs(fs, &path, &runs, &offsets)
                    });
                    let read = read.await.map_err(Into::into);
                    match self.settle(&segment, read).await? {
                        Some(stored) => found.extend(stored),
                        None => continue 'anew,
                    }
                }
                found.extend(pending);
            }
            return Ok(found);
        }
    }
}

/// The offset after the last batch. A batch may span chunks.
fn end_of(records: &Records) -> Option<Offset> {
    let (mut bytes, mut end) = (records.chunks().iter().flatten(), None);
    loop {
        let mut front = [0; HEADER_SIZE];
        for byte in &mut front {
            let Some(next) = bytes.next() else { return end };
            *byte = *next;
        }
        let header = Header::read(&front)?;
        end = Some(header.next_offset());
        if let Some(last) = header.size().checked_sub(HEADER_SIZE + 1) {
            bytes.nth(last);
        }
    }
}
