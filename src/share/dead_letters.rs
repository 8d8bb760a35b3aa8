//! The records that a group's dead-letter topic gets, in Kafka's form.

use bytes::Bytes;

use crate::batch::{self, BatchBuilder, Codec, HEADER_SIZE};
use crate::ids::{Offset, Timestamp};

/// More than the framing of a record, and its headers but for the names of the topic and the group.
const FIXED_BYTES_MAX: usize = 320;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Rejected,
    /// It has reached the limit of deliveries.
    Exhausted,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct DeadLetter {
    pub offset: Offset,
    pub delivery_count: i16,
    pub cause: Cause,
}

pub struct Origin<'a> {
    pub group: &'a str,
    pub topic: &'a str,
    pub index: i32,
    /// The log's batches from the first letter's on, if keys and values are to be copied.
    pub batches: &'a [u8],
    /// What one of those may expand to.
    pub expansion_limit: usize,
}

struct Composer<'a> {
    origin: &'a Origin<'a>,
    builder: BatchBuilder,
    bytes_max: usize,
    now: Timestamp,
}

/// A batch of at most `bytes_max` for the first of `letters`, and how many it has, which is at
/// least one. A record that is gone, or that no batch has room for, gets only the headers.
pub fn compose(
    origin: &Origin,
    letters: &[DeadLetter],
    bytes_max: usize,
    now: Timestamp,
) -> (Bytes, usize) {
    let mut composer = Composer {
        origin,
        builder: BatchBuilder::new(Codec::None),
        bytes_max,
        now,
    };
    composer.fill(letters);
    let count = composer.builder.record_count();
    (composer.builder.finish(), count)
}

impl Composer<'_> {
    /// `None` if the batch became full.
    fn fill(&mut self, letters: &[DeadLetter]) -> Option<()> {
        let mut letters = letters.iter().peekable();
        for (header, bytes) in batch::batches(self.origin.batches) {
            let is_reached = |letter: &&DeadLetter| letter.offset < header.next_offset();
            if !letters.peek().is_some_and(is_reached) {
                continue;
            }
            let records = batch::Records::decode_within(bytes, self.origin.expansion_limit);
            for record in records.iter().flat_map(|it| it.iter()).flatten() {
                while let Some(letter) = letters.next_if(|it| it.offset <= record.offset) {
                    match letter.offset == record.offset {
                        true => self.push(letter, record.key, record.value)?,
                        false => self.push(letter, None, None)?,
                    }
                }
            }
            while let Some(letter) = letters.next_if(is_reached) {
                self.push(letter, None, None)?;
            }
        }
        // Otherwise the rest have their records in batches that are yet to be read.
        if self.origin.batches.is_empty() {
            letters.try_for_each(|letter| self.push(letter, None, None))?;
        }
        Some(())
    }

    fn push(
        &mut self,
        letter: &DeadLetter,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
    ) -> Option<()> {
        let Origin { group, topic, .. } = self.origin;
        let bare = FIXED_BYTES_MAX + group.len() + topic.len();
        let whole = bare + key.map_or(0, <[u8]>::len) + value.map_or(0, <[u8]>::len);
        let (size, key, value) = match HEADER_SIZE + whole <= self.bytes_max {
            true => (whole, key, value),
            false => (bare, None, None),
        };
        if !self.builder.is_empty() && self.builder.size() + size > self.bytes_max {
            return None;
        }
        let message = match letter.cause {
            Cause::Rejected => "Offset rejected by client.",
            Cause::Exhausted => "Offset delivery count exceeded the threshold.",
        };
        let (index, offset) = (self.origin.index.to_string(), letter.offset.to_string());
        let count = letter.delivery_count.to_string();
        let headers = [
            ("__dlq.errors.topic", *topic),
            ("__dlq.errors.partition", &index),
            ("__dlq.errors.offset", &offset),
            ("__dlq.errors.group", group),
            ("__dlq.errors.delivery.count", &count),
            ("__dlq.errors.message", message),
        ];
        let headers = headers.map(|(name, text)| (name.as_bytes(), Some(text.as_bytes())));
        (self.builder).push_with_headers(self.now, key, value, &headers);
        Some(())
    }
}
