//! What becomes of one batch in a pass. No I/O.

use std::borrow::Cow;

use super::offset_map::OffsetMap;
use super::transactions::{Aborts, Ongoing};
use crate::batch::{self, Record, Records, Rewriter};
use crate::ids::{Offset, Timestamp};
use crate::storage::producers::Producers;
use crate::storage::scan::Scanned;

/// Gives the same answer for a batch every time that it is asked.
pub struct Filter {
    pub map: OffsetMap,
    pub aborts: Aborts,
    pub producers: Producers,
    pub now_ms: Timestamp,
    pub delete_retention_ms: i64,
    /// Some replica may lack the tombstones and markers from this offset on.
    pub tombstone_limit: Offset,
    pub max_expanded_bytes: usize,
}

pub struct FilterResult<'a> {
    /// The batch that takes the original's place, borrowed if it is the same. Empty if none does.
    pub replacement: Cow<'a, [u8]>,
    /// Whether the replacement would stay even if it did not end a segment.
    pub is_needed: bool,
    /// When the replacement's tombstones may go.
    pub horizon: Option<Timestamp>,
}

impl Filter {
    /// The batch that reaches `end` stays, if only as a header. It tells a consumer where to go
    /// on, and recovery which old segments a new one replaces. `ongoing` must have seen the
    /// batches before.
    pub fn apply<'a>(
        &self,
        batch: &Scanned<'a>,
        end: Offset,
        ongoing: &mut Ongoing,
    ) -> Result<FilterResult<'a>, batch::Error> {
        let header = batch.header;
        let mut result = FilterResult {
            replacement: Cow::Borrowed(batch.bytes),
            is_needed: true,
            horizon: None,
        };
        // A marker stays while any of its transaction does, and then goes as a tombstone would.
        let (producer, is_marker) = (header.producer_id(), header.is_control());
        if header.base_offset() >= self.map.end()
            || is_marker
                && (header.record_count() > 0 && ongoing.remove(&producer)
                    || (self.producers).has_only_markers(producer, header.producer_epoch()))
        {
            return Ok(result);
        }
        let is_aborted = self.aborts.of(header).is_some();
        // Only for such a batch do we know that this pass removes all that its tombstones hide.
        let is_mapped = header.last_offset() < self.map.end();
        let old_horizon = header.delete_horizon().filter(|_| is_mapped);
        let drops_tombstones = old_horizon.is_some_and(|horizon| horizon <= self.now_ms)
            && header.next_offset() <= self.tombstone_limit;

        let records = Records::decode_within(batch.bytes, self.max_expanded_bytes)?;
        let mut keeps = Vec::new();
        let mut keeps_tombstone = false;
        for record in records.iter() {
            let record = record?;
            let keep = match is_marker {
                true => !drops_tombstones,
                false => !is_aborted && self.keeps(&record, drops_tombstones),
            };
            keeps_tombstone |= keep && (is_marker || record.value.is_none());
            keeps.push(keep);
        }
        result.horizon = (is_mapped && keeps_tombstone)
            .then(|| old_horizon.unwrap_or(self.now_ms.saturating_add(self.delete_retention_ms)));
        let new_horizon = result.horizon.filter(|_| old_horizon.is_none());

        // A producer's sequence must outlive its records, for whoever rebuilds state from the log.
        result.is_needed = keeps.contains(&true) || self.producers.needs(header);
        if !result.is_needed && header.next_offset() != end {
            result.replacement = Cow::Owned(Vec::new());
            return Ok(result);
        }
        if header.is_transactional() && !is_marker {
            ongoing.insert(producer);
        }
        if !keeps.contains(&false) && new_horizon.is_none() {
            return Ok(result);
        }
        let mut rewriter = Rewriter::new(header, new_horizon);
        for (record, keep) in records.iter().zip(keeps) {
            if keep {
                rewriter.push(&record?);
            }
        }
        result.replacement = Cow::Owned(rewriter.finish());
        Ok(result)
    }

    fn keeps(&self, record: &Record, drops_tombstones: bool) -> bool {
        if record.offset >= self.map.end() {
            return true;
        }
        let is_expired = drops_tombstones && record.value.is_none();
        let is_latest = |key| !self.map.supersedes(key, record.offset);
        !is_expired && record.key.is_some_and(is_latest)
    }
}
