//! Whether a log is due for a pass, how far that goes, and which segments merge. No I/O.

use super::progress::Progress;
use crate::config::TopicConfig;
use crate::ids::{Offset, Timestamp};
use crate::storage::index::{Entry, TimeEntry};
use crate::storage::manifest::Listed;
use crate::storage::segment::Summary;

/// Readers of a group wait while its files are renamed, so it cannot have very many.
const MAX_GROUP_SEGMENTS: usize = 1024;

/// A segment as it is before the pass.
#[derive(Clone, Copy, Debug)]
pub struct Source {
    pub base_offset: Offset,
    pub end_offset: Offset,
    pub size: u64,
    pub first_ms: Timestamp,
    pub newest_ms: Timestamp,
    pub listed: Listed,
}

impl Source {
    pub fn of(summary: &Summary) -> Self {
        Self {
            base_offset: summary.base_offset,
            end_offset: summary.end_offset,
            size: summary.size,
            first_ms: match summary.first_timestamp {
                Timestamp(..0) => summary.modified_ms,
                timestamp => timestamp,
            },
            newest_ms: summary.newest_ms(),
            listed: Listed::of(summary),
        }
    }

    pub fn is_overdue(&self, config: &TopicConfig, now_ms: Timestamp) -> bool {
        now_ms.since(self.first_ms) > config.max_compaction_lag_ms
    }

    fn is_too_young(&self, config: &TopicConfig, now_ms: Timestamp) -> bool {
        let lag_ms = config.min_compaction_lag_ms;
        lag_ms > 0 && now_ms.since(self.newest_ms) < lag_ms
    }
}

pub struct Plan {
    /// From the start of the log.
    pub sources: Vec<Source>,
    /// The keys from the first dirty offset up to here are to be mapped.
    pub map_end: Offset,
}

impl Plan {
    /// `sources` are the log's sealed segments below the last stable offset.
    pub fn choose(
        mut sources: Vec<Source>,
        progress: &Progress,
        config: &TopicConfig,
        now_ms: Timestamp,
    ) -> Option<Self> {
        let clean_count =
            sources.partition_point(|source| source.end_offset <= progress.first_dirty);
        let (clean, dirty) = sources.split_at(clean_count);
        let young = dirty.iter().position(|it| it.is_too_young(config, now_ms));
        let dirty = &dirty[..young.unwrap_or(dirty.len())];

        let bytes =
            |sources: &[Source]| sources.iter().map(|source| source.size).sum::<u64>() as f64;
        let is_due = progress.is_unfinished
            || bytes(dirty) / (bytes(clean) + bytes(dirty)) > config.min_cleanable_dirty_ratio
            || dirty.iter().any(|source| source.is_overdue(config, now_ms));
        let map_end = match dirty.last() {
            Some(last) if is_due => last.end_offset,
            // Such a pass maps nothing, so it sets no horizon that would call for yet another.
            _ if progress.next_horizon.is_some_and(|at| at <= now_ms) => progress.first_dirty,
            _ => return None,
        };
        sources.retain(|source| source.base_offset < map_end);
        Some(Self { sources, map_end })
    }
}

/// What the filter would leave of a segment, or of several.
#[derive(Clone, Copy, Debug)]
pub struct Retained {
    pub size: u64,
    pub batches: u64,
    /// The range of the batches' times. Empty, with the bounds crossed, when no record has one.
    pub oldest_ms: Timestamp,
    pub newest_ms: Timestamp,
    pub is_changed: bool,
    /// False if all that is left is the header that marks the end.
    pub is_needed: bool,
}

impl Retained {
    pub const NOTHING: Self = Self {
        size: 0,
        batches: 0,
        oldest_ms: Timestamp::MAX,
        newest_ms: Timestamp::MIN,
        is_changed: false,
        is_needed: false,
    };

    pub fn and(self, other: Self) -> Self {
        Self {
            size: self.size + other.size,
            batches: self.batches + other.batches,
            oldest_ms: self.oldest_ms.min(other.oldest_ms),
            newest_ms: self.newest_ms.max(other.newest_ms),
            is_changed: self.is_changed || other.is_changed,
            is_needed: self.is_needed || other.is_needed,
        }
    }
}

/// Neighbouring segments that become one.
///
/// Kafka groups by the sizes before cleaning, and so needs a second pass to merge what the first
/// one emptied. We group by the sizes after.
pub struct Group {
    pub members: Vec<(Source, Retained)>,
    pub base_offset: Offset,
    pub total: Retained,
    /// Without the members that a further one would make needless.
    needed: Retained,
}

impl Group {
    pub fn new(source: Source, retained: Retained) -> Self {
        let mut group = Self {
            members: Vec::new(),
            base_offset: source.base_offset,
            total: Retained::NOTHING,
            needed: Retained::NOTHING,
        };
        group.add(source, retained);
        group
    }

    fn add(&mut self, source: Source, retained: Retained) {
        self.members.push((source, retained));
        self.total = self.needed.and(retained);
        if retained.is_needed {
            self.needed = self.total;
        }
    }

    /// Takes the next segment, unless the result would break a limit on segments.
    pub fn try_add(&mut self, source: Source, retained: Retained, config: &TopicConfig) -> bool {
        let total = self.needed.and(retained);
        let index_entries = total
            .batches
            .min(total.size / u64::from(config.index_interval_bytes.max(1)));
        // Retention goes by a segment's newest record, so endless merging would keep old ones for ever.
        let delays_retention = config.delete
            && config.retention_ms >= 0
            && total.newest_ms.since(total.oldest_ms) > config.segment_ms;
        let fits = total.size <= config.segment_bytes.into()
            && index_entries < u64::from(config.segment_index_bytes) / TimeEntry::SIZE as u64
            && source.end_offset.since(self.base_offset) <= i32::MAX.into()
            && self.members.len() < MAX_GROUP_SEGMENTS
            && !delays_retention;
        if fits {
            self.add(source, retained);
        }
        fits
    }

    pub fn needs_rewriting(&self) -> bool {
        self.total.is_changed || self.members.len() > 1
    }
}
