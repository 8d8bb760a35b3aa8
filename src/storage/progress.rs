//! How far a partition's records have got on their way to the disk.
//!
//! A record becomes safe through its segment or through the journal, whichever is first, and only
//! together with every record before it. All offsets here are exclusive ends.

use std::collections::VecDeque;
use std::ops::Range;

use crate::ids::Offset;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Durability {
    /// Survives a killed process.
    Written,
    /// Survives a power loss.
    Synced,
}

/// Records that share a journal frame.
struct Journaled {
    offsets: Range<Offset>,
    /// 0 once the frame is known to be safe, whatever those before it are.
    frame: u64,
}

/// The end of the records that have one kind of durability.
struct Frontier {
    reached: Offset,
    ahead: VecDeque<Journaled>,
}

impl Frontier {
    fn push(&mut self, offsets: Range<Offset>, frame: u64) {
        match self.ahead.back_mut() {
            Some(last) if last.frame == frame && last.offsets.end == offsets.start => {
                last.offsets.end = offsets.end;
            }
            _ => self.ahead.push_back(Journaled { offsets, frame }),
        }
    }

    fn advance(&mut self, in_segments: Offset, last_safe_frame: u64) {
        self.reached = self.reached.max(in_segments);
        while let Some(Journaled { offsets, frame }) = self.ahead.front()
            && (offsets.end <= self.reached
                || offsets.start <= self.reached && *frame <= last_safe_frame)
        {
            self.reached = self.reached.max(offsets.end);
            self.ahead.pop_front();
        }
    }
}

pub struct Progress {
    pub end: Offset,
    /// Written to the segments, and synced there.
    pub in_segments: Offset,
    pub synced_in_segments: Offset,
    /// The end of the last batch that has no copy in the journal.
    pub last_direct: Offset,
    /// The last journal frame with records of this partition.
    pub last_frame: u64,
    /// The last of those that went to the page cache.
    pub last_cached_frame: u64,
    /// How far the log's owner lets the high watermark go.
    pub watermark_limit: Offset,
    written: Frontier,
    synced: Frontier,
    /// Records that consumers must not see before they are synced.
    promised: VecDeque<Range<Offset>>,
}

impl Progress {
    pub fn at(end: Offset) -> Self {
        let frontier = || Frontier {
            reached: end,
            ahead: VecDeque::new(),
        };
        Self {
            end,
            in_segments: end,
            synced_in_segments: end,
            last_direct: end,
            last_frame: 0,
            last_cached_frame: 0,
            watermark_limit: Offset::MAX,
            written: frontier(),
            synced: frontier(),
            promised: VecDeque::new(),
        }
    }

    /// Accounts for a batch that ends before `next_offset`, with a copy in `frame` if any.
    pub fn append(&mut self, next_offset: Offset, frame: Option<u64>, promise: Durability) {
        let offsets = std::mem::replace(&mut self.end, next_offset)..next_offset;
        if let Some(frame) = frame {
            self.written.push(offsets.clone(), frame);
            self.synced.push(offsets.clone(), frame);
            self.last_frame = frame;
        } else {
            self.last_direct = next_offset;
        }
        if promise == Durability::Synced {
            match self.promised.back_mut() {
                Some(last) if last.end == offsets.start => last.end = offsets.end,
                _ => self.promised.push_back(offsets),
            }
        }
    }

    /// A frame has been written through, which says nothing of earlier ones.
    pub fn frame_synced(&mut self, frame: u64) {
        let newest = self.synced.ahead.iter_mut().rev();
        for journaled in newest.take_while(|it| it.frame >= frame || it.frame == 0) {
            if journaled.frame == frame {
                journaled.frame = 0;
            }
        }
    }

    /// The last frame in the page cache, if any there has records that are not yet synced.
    pub fn frame_to_sync(&self) -> Option<u64> {
        let oldest = self.synced.ahead.iter().find(|it| it.frame > 0)?;
        (oldest.frame <= self.last_cached_frame).then_some(self.last_cached_frame)
    }

    pub fn advance(&mut self, last_written_frame: u64, last_synced_frame: u64) {
        self.written.advance(self.in_segments, last_written_frame);
        self.synced
            .advance(self.synced_in_segments, last_synced_frame);
        let synced = self.synced.reached;
        while self.promised.pop_front_if(|it| it.end <= synced).is_some() {}
    }

    /// Whether a record before `offset` waits for a sync that it was promised.
    pub fn has_promise_before(&self, offset: Offset) -> bool {
        (self.promised.front()).is_some_and(|first| first.start < offset)
    }

    pub fn reached(&self, durability: Durability) -> Offset {
        match durability {
            Durability::Written => self.written.reached,
            Durability::Synced => self.synced.reached,
        }
    }

    /// The end of the records that are as safe as `durability`, and as they were promised to be.
    pub fn safe_end(&self, durability: Durability) -> Offset {
        let unmet = self.promised.front().map_or(Offset::MAX, |it| it.start);
        self.reached(durability).min(unmet.max(self.synced.reached))
    }

    /// The end of the records whose promises are all met.
    pub fn high_watermark(&self) -> Offset {
        self.safe_end(Durability::Written).min(self.watermark_limit)
    }
}

#[cfg(test)]
mod tests {
    use super::Durability::{Synced, Written};
    use super::*;

    #[test]
    fn a_frame_that_is_written_through_waits_for_the_cached_one_before_it() {
        let mut progress = Progress::at(Offset(0));
        progress.append(Offset(1), Some(3), Written);
        progress.last_cached_frame = 3;
        progress.append(Offset(2), Some(5), Synced);
        progress.frame_synced(5);
        progress.advance(5, 2);
        assert_eq!(progress.reached(Synced), Offset(0));
        assert_eq!(progress.frame_to_sync(), Some(3));
        // Frame 4 is another partition's, and need not be synced.
        progress.advance(5, 3);
        assert_eq!(progress.reached(Synced), Offset(2));
        assert_eq!(progress.frame_to_sync(), None);
    }

    #[test]
    fn a_journaled_batch_waits_for_the_direct_one_before_it() {
        let mut progress = Progress::at(Offset(10));
        progress.append(Offset(20), None, Written);
        progress.append(Offset(21), Some(1), Synced);
        let mut with_segments_at = |written, synced| {
            (progress.in_segments, progress.synced_in_segments) = (Offset(written), Offset(synced));
            progress.advance(1, 1);
            let reached = [Written, Synced].map(|durability| progress.reached(durability).0);
            (reached, progress.high_watermark().0)
        };
        assert_eq!(with_segments_at(10, 10), ([10, 10], 10));
        assert_eq!(with_segments_at(20, 10), ([21, 10], 20));
        assert_eq!(with_segments_at(20, 20), ([21, 21], 21));
    }
}
