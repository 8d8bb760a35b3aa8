//! What becomes of one batch in a pass. No I/O.

use super::offset_map::OffsetMap;
use super::transactions::{Aborts, Unended};
use crate::batch::{self, Header, Record, Records, Rewriter};
use crate::ids::{Offset, Timestamp};
use crate::storage::producers::Producers;

/// Gives the same answer for a batch every time that it is asked.
pub struct Filter {
    pub map: OffsetMap,
    pub aborts: Aborts,
    pub producers: Producers,
    pub now_ms: Timestamp,
    pub delete_retention_ms: i64,
    /// Some replica may lack the tombstones and markers from this offset on.
    pub tombstone_limit: Offset,
}

pub struct Verdict<'a> {
    /// The batch that takes the original's place. Empty if none does.
    pub replacement: &'a [u8],
    pub is_changed: bool,
    /// Whether the replacement would stay even if it did not end a segment.
    pub is_needed: bool,
    /// When the replacement's tombstones may go.
    pub horizon: Option<Timestamp>,
}

impl Filter {
    /// A batch that `ends_segment` stays, if only as a header. It tells a consumer where to go
    /// on, and recovery which old segments a new one replaces. `unended` must have seen the
    /// batches before.
    pub fn apply<'a>(
        &self,
        header: &Header,
        batch: &'a [u8],
        ends_segment: bool,
        unended: &mut Unended,
        scratch: &'a mut Vec<u8>,
    ) -> Result<Verdict<'a>, batch::Error> {
        let unchanged = Verdict {
            replacement: batch,
            is_changed: false,
            is_needed: true,
            horizon: None,
        };
        // A marker stays while any of its transaction does, and then goes as a tombstone would.
        let (producer, is_marker) = (header.producer_id(), header.is_control());
        if header.base_offset() >= self.map.end()
            || is_marker
                && (header.record_count() > 0 && unended.remove(&producer)
                    || (self.producers).has_only_markers(producer, header.producer_epoch()))
        {
            return Ok(unchanged);
        }
        let is_aborted = self.aborts.of(header).is_some();
        // Only for such a batch do we know that this pass removes all that its tombstones hide.
        let is_mapped = header.last_offset() < self.map.end();
        let old_horizon = header.delete_horizon().filter(|_| is_mapped);
        let drops_tombstones = old_horizon.is_some_and(|horizon| horizon <= self.now_ms)
            && header.next_offset() <= self.tombstone_limit;

        let records = Records::decode(batch)?;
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
        let horizon = (is_mapped && keeps_tombstone)
            .then(|| old_horizon.unwrap_or(self.now_ms.saturating_add(self.delete_retention_ms)));
        let new_horizon = horizon.filter(|_| old_horizon.is_none());

        // A producer's sequence must outlive its records, for whoever rebuilds state from the log.
        let is_needed = keeps.contains(&true)
            || self.producers.last_offset_of(header.producer_id()) == Some(header.last_offset());
        if !is_needed && !ends_segment {
            return Ok(Verdict {
                replacement: &[],
                is_changed: true,
                is_needed,
                horizon,
            });
        }
        if header.is_transactional() && !is_marker {
            unended.insert(producer);
        }
        if !keeps.contains(&false) && new_horizon.is_none() {
            return Ok(Verdict {
                is_needed,
                horizon,
                ..unchanged
            });
        }
        let mut rewriter = Rewriter::new(header, new_horizon);
        for (record, keep) in records.iter().zip(keeps) {
            if keep {
                rewriter.push(&record?);
            }
        }
        scratch.clear();
        rewriter.finish_into(scratch);
        Ok(Verdict {
            replacement: scratch,
            is_changed: true,
            is_needed,
            horizon,
        })
    }

    fn keeps(&self, record: &Record, drops_tombstones: bool) -> bool {
        if record.offset >= self.map.end() {
            return true;
        }
        let is_expired = drops_tombstones && record.value.is_none();
        !is_expired
            && record
                .key
                .is_some_and(|key| !self.map.supersedes(key, record.offset))
    }
}
