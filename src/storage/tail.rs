//! A partition's newest batches, in memory: what the writer has yet to store, and what
//! consumers at the tail read.

use std::collections::VecDeque;
use std::ops::Range;

use bytes::Bytes;

use super::append::Append;
use crate::batch::{self, Header};
use crate::ids::{LeaderEpoch, Offset};
use crate::protocol::Records;

/// Small batches are packed into chunks of up to this size.
pub const CHUNK_BYTES: usize = 64 << 10;

enum Content {
    Growing(Vec<u8>),
    Final(Bytes),
}

/// Whole batches that lie end to end in one segment.
pub struct Chunk {
    /// The segment's base offset, and the position in it.
    place: (Offset, u64),
    offsets: Range<Offset>,
    content: Content,
    /// The memory that it holds.
    pub cost: usize,
}

impl Chunk {
    fn bytes(&self) -> &[u8] {
        match &self.content {
            Content::Growing(bytes) => bytes,
            Content::Final(bytes) => bytes,
        }
    }

    fn end(&self) -> (Offset, u64) {
        (self.place.0, self.place.1 + self.bytes().len() as u64)
    }

    fn share(&self, range: Range<usize>) -> Bytes {
        match &self.content {
            Content::Growing(bytes) => Bytes::copy_from_slice(&bytes[range]),
            Content::Final(bytes) => bytes.slice(range),
        }
    }
}

/// Which batches a reader wants.
#[derive(Clone, Copy)]
pub struct Wanted {
    /// From the batch that holds this offset.
    pub offset: Offset,
    /// Up to the last batch that ends before this one.
    pub end_offset: Offset,
    pub max_bytes: usize,
    /// Whether the first batch is taken even if it exceeds `max_bytes`.
    pub at_least_one: bool,
}

impl Wanted {
    /// The wanted part of `batches`. What is left to want is `self` afterwards.
    pub fn select(&mut self, batches: &[u8]) -> Range<usize> {
        let mut range = 0..0;
        for (header, batch) in batch::batches(batches) {
            if header.next_offset() <= self.offset {
                range = range.end + batch.len()..range.end + batch.len();
                continue;
            }
            let fits = batch.len() <= self.max_bytes || self.at_least_one;
            if !fits || header.next_offset() > self.end_offset {
                break;
            }
            range.end += batch.len();
            self.took(batch.len(), header.next_offset());
        }
        range
    }

    fn took(&mut self, size: usize, next_offset: Offset) {
        self.offset = next_offset;
        self.max_bytes = self.max_bytes.saturating_sub(size);
        self.at_least_one = false;
    }
}

#[derive(Default)]
pub struct Tail {
    chunks: VecDeque<Chunk>,
}

impl Tail {
    /// Adds a batch, stamped with its offset and epoch. Gives the cost of a chunk that it opened.
    /// A large batch that `owns_allocation` is kept where it is rather than copied.
    pub fn push(
        &mut self,
        append: Append,
        place: (Offset, u64),
        offsets: Range<Offset>,
        leader_epoch: LeaderEpoch,
    ) -> Option<usize> {
        let (batch, mut previous_size) = (append.batch, 0);
        if let Some(last) = self.chunks.back_mut() {
            let adjoins = last.end() == place;
            if let Content::Growing(bytes) = &mut last.content {
                previous_size = bytes.len();
                if adjoins && batch.len() <= bytes.capacity() - bytes.len() {
                    bytes.extend_from_slice(&batch);
                    batch::stamp(&mut bytes[previous_size..], offsets.start, leader_epoch);
                    last.offsets.end = offsets.end;
                    return None;
                }
                last.content = Content::Final(std::mem::take(bytes).into());
            }
        }
        let is_kept = append.owns_allocation && batch.len() >= CHUNK_BYTES;
        let is_stamped = |header: &Header| {
            (header.base_offset(), header.leader_epoch()) == (offsets.start, leader_epoch)
        };
        let (content, capacity) = if is_kept && Header::read(&batch).is_some_and(is_stamped) {
            // A follower's batches share their allocation, so stamping would copy them.
            let size = batch.len();
            (Content::Final(batch), size)
        } else if is_kept {
            let mut bytes = bytes::BytesMut::from(batch);
            batch::stamp(&mut bytes, offsets.start, leader_epoch);
            let size = bytes.len();
            (Content::Final(bytes.freeze()), size)
        } else {
            // Chunks grow with the traffic, so that a quiet partition holds little.
            let room = (2 * previous_size).min(CHUNK_BYTES);
            let capacity = (room / batch.len()).max(1) * batch.len();
            let mut bytes = Vec::with_capacity(capacity);
            bytes.extend_from_slice(&batch);
            batch::stamp(&mut bytes, offsets.start, leader_epoch);
            if capacity >= CHUNK_BYTES && bytes.len() == capacity {
                (Content::Final(bytes.into()), capacity)
            } else {
                (Content::Growing(bytes), capacity)
            }
        };
        let cost = capacity + 2 * size_of::<Chunk>();
        self.chunks.push_back(Chunk {
            place,
            offsets,
            content,
            cost,
        });
        Some(cost)
    }

    /// Removes the oldest chunk if it ends at or before `offset`.
    pub fn pop_before(&mut self, offset: Offset) -> Option<Chunk> {
        let popped = self.chunks.pop_front_if(|it| it.offsets.end <= offset);
        if self.chunks.is_empty() {
            self.chunks = VecDeque::new();
        }
        popped
    }

    pub fn is_empty(&self) -> bool {
        self.chunks.is_empty()
    }

    pub fn holds(&self, offset: Offset) -> bool {
        (self.chunks.front()).is_some_and(|first| first.offsets.start <= offset)
    }

    fn chunks_from(&self, offset: Offset) -> impl Iterator<Item = &Chunk> {
        let first = self.chunks.partition_point(|it| it.offsets.end <= offset);
        self.chunks.range(first..)
    }

    pub fn read(&self, mut wanted: Wanted) -> Records {
        let mut records = Records::default();
        for chunk in self.chunks_from(wanted.offset) {
            let size = chunk.bytes().len();
            let whole = wanted.offset <= chunk.offsets.start
                && chunk.offsets.end <= wanted.end_offset
                && size <= wanted.max_bytes;
            let range = if whole {
                wanted.took(size, chunk.offsets.end);
                0..size
            } else {
                wanted.select(chunk.bytes())
            };
            let stopped = range.end < size;
            if !range.is_empty() {
                records.push(chunk.share(range));
            }
            if stopped {
                break;
            }
        }
        records
    }

    /// The size of the batches that hold `offsets`, counted only until it reaches `enough`.
    pub fn size_of(&self, offsets: Range<Offset>, enough: usize) -> usize {
        let overlaps = |header: &Header| header.next_offset() > offsets.start;
        let mut size = 0;
        let all = self
            .chunks_from(offsets.start)
            .flat_map(|chunk| batch::batches(chunk.bytes()));
        for (header, batch) in all.filter(|(header, _)| overlaps(header)) {
            if header.next_offset() > offsets.end || size >= enough {
                break;
            }
            size += batch.len();
        }
        size
    }

    fn segment_from(&self, segment: Offset, position: u64) -> impl Iterator<Item = &Chunk> {
        let first = self
            .chunks
            .partition_point(|chunk| chunk.end() <= (segment, position));
        self.chunks
            .range(first..)
            .take_while(move |chunk| chunk.place.0 == segment)
    }

    /// Where a write from `position` of about `size` bytes ends: a position and an offset.
    pub fn write_end(&self, segment: Offset, position: u64, size: u64) -> Option<(u64, Offset)> {
        let chunks = self.segment_from(segment, position);
        let last = chunks
            .take_while(|chunk| chunk.place.1 < position + size)
            .last()?;
        Some((last.end().1, last.offsets.end))
    }

    pub fn holds_position(&self, segment: Offset, position: u64) -> bool {
        (self.chunks.front()).is_some_and(|first| first.place <= (segment, position))
    }

    /// Fills `target` with the segment's bytes from `position`, which must all be here.
    pub fn copy_to(&self, segment: Offset, position: u64, target: &mut [u8]) {
        let mut filled = 0;
        for chunk in self.segment_from(segment, position) {
            if filled == target.len() {
                break;
            }
            let source = &chunk.bytes()[(position + filled as u64 - chunk.place.1) as usize..];
            let count = source.len().min(target.len() - filled);
            target[filled..filled + count].copy_from_slice(&source[..count]);
            filled += count;
        }
        assert_eq!(filled, target.len(), "unwritten batches stay in the tail");
    }
}
