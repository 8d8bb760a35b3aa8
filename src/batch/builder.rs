//! Writing batches: new ones, and copies of old ones with fewer records.

use bytes::Bytes;
use zerocopy::IntoBytes;

use super::header::{CONTROL, DELETE_HORIZON, TRANSACTIONAL};
use super::{Codec, HEADER_SIZE, Header, Levels, Record, codec, seal, varint};
use crate::ids::{LeaderEpoch, Offset, ProducerEpoch, ProducerId, Timestamp};

/// Builds batches one after another, keeping its buffer between them.
///
/// A finished batch has base offset 0, as a producer's must; see [`super::stamp`].
#[derive(Debug)]
pub struct BatchBuilder {
    header: Header,
    codec: Codec,
    body: Vec<u8>,
}

impl BatchBuilder {
    pub fn new(codec: Codec) -> Self {
        Self {
            header: Header::empty(codec),
            codec,
            body: Vec::new(),
        }
    }

    /// Makes the batch idempotent. This holds for later batches too, so set it before each.
    pub fn set_producer(&mut self, id: ProducerId, epoch: ProducerEpoch, base_sequence: i32) {
        self.header.set_producer(id, epoch, base_sequence);
    }

    /// Makes this and all later batches part of their producer's transaction.
    pub fn set_transactional(&mut self) {
        self.header.set(TRANSACTIONAL, true);
    }

    /// Says whether this and later batches hold the broker's own records.
    pub fn set_control(&mut self, is_control: bool) {
        self.header.set(CONTROL, is_control);
    }

    #[inline]
    pub fn push(&mut self, timestamp: Timestamp, key: Option<&[u8]>, value: Option<&[u8]>) {
        self.push_with_headers(timestamp, key, value, &[]);
    }

    #[inline]
    pub fn push_with_headers(
        &mut self,
        timestamp: Timestamp,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
        headers: &[(&[u8], Option<&[u8]>)],
    ) {
        if self.is_empty() {
            self.header.base_timestamp.set(timestamp.0);
            self.header.max_timestamp.set(Timestamp::NONE.0);
        }
        let offset_delta = self.header.record_count();
        let front = RecordFront {
            timestamp_delta: timestamp.0.wrapping_sub(self.header.base_timestamp.get()),
            offset_delta: offset_delta.into(),
            key,
            value,
            header_count: headers.len() as i64,
        };
        let sizes = headers
            .iter()
            .map(|&(key, value)| nullable_size(Some(key)) + nullable_size(value));
        front.write(&mut self.body, sizes.sum());
        for &(key, value) in headers {
            write_nullable(&mut self.body, Some(key));
            write_nullable(&mut self.body, value);
        }
        self.header.last_offset_delta.set(offset_delta);
        count_record(&mut self.header, timestamp);
    }

    pub fn record_count(&self) -> usize {
        self.header.record_count() as usize
    }

    pub fn is_empty(&self) -> bool {
        self.body.is_empty()
    }

    /// The size of the batch so far, before compression.
    pub fn size(&self) -> usize {
        HEADER_SIZE + self.body.len()
    }

    /// Returns the batch and starts the next.
    pub fn finish(&mut self) -> Bytes {
        let mut batch = Vec::new();
        self.finish_into(&mut batch);
        batch.into()
    }

    /// Appends the batch to `out` and starts the next.
    pub fn finish_into(&mut self, out: &mut Vec<u8>) {
        assemble(self.header, self.codec, Levels::DEFAULT, &self.body, out);
        self.body.clear();
        self.header.record_count.set(0);
    }
}

/// Copies chosen records of a batch into one that takes its place: the same offsets, producer,
/// sequence, leader epoch and codec.
pub struct Rewriter {
    header: Header,
    body: Vec<u8>,
}

impl Rewriter {
    /// A `delete_horizon` replaces the one that the batch has, if any.
    pub fn new(original: &Header, delete_horizon: Option<Timestamp>) -> Self {
        let mut header = *original;
        header.record_count.set(0);
        if let Some(horizon) = delete_horizon {
            header.set(DELETE_HORIZON, true);
            header.base_timestamp.set(horizon.0);
        }
        Self {
            header,
            body: Vec::new(),
        }
    }

    pub fn push(&mut self, record: &Record) {
        if self.body.is_empty() {
            self.header.max_timestamp.set(Timestamp::NONE.0);
            if self.header.delete_horizon().is_none() {
                self.header.base_timestamp.set(record.timestamp.0);
            }
        }
        let front = RecordFront {
            timestamp_delta: (record.timestamp.0).wrapping_sub(self.header.base_timestamp.get()),
            offset_delta: record.offset.0.wrapping_sub(self.header.base_offset().0),
            key: record.key,
            value: record.value,
            header_count: record.headers.count.into(),
        };
        front.write(&mut self.body, record.headers.encoded.len());
        self.body.extend_from_slice(record.headers.encoded);
        count_record(&mut self.header, record.timestamp);
    }

    /// With no records it is a bare header, as Kafka leaves one.
    pub fn finish(self) -> Vec<u8> {
        self.finish_at(Levels::DEFAULT)
    }

    pub(super) fn finish_at(mut self, levels: Levels) -> Vec<u8> {
        let (mut codec, mut batch) = (self.header.codec().unwrap_or_default(), Vec::new());
        if self.body.is_empty() {
            codec = Codec::None;
            self.header.set(DELETE_HORIZON, false);
            self.header.base_timestamp.set(Timestamp::NONE.0);
        }
        assemble(self.header, codec, levels, &self.body, &mut batch);
        batch
    }
}

/// A batch with no records that stands for `offsets`, of which there are at most 2^31.
pub fn placeholder(offsets: &std::ops::Range<Offset>, leader_epoch: LeaderEpoch) -> Vec<u8> {
    let (mut header, mut batch) = (Header::empty(Codec::None), Vec::new());
    let last_offset_delta = offsets.end.since(offsets.start) - 1;
    header.last_offset_delta.set(last_offset_delta as i32);
    assemble(header, Codec::None, Levels::DEFAULT, &[], &mut batch);
    super::stamp(&mut batch, offsets.start, leader_epoch);
    batch
}

/// Appends to `out` a sealed batch of the encoded records in `body`, compressed with `codec`.
pub(super) fn assemble(
    mut header: Header,
    codec: Codec,
    levels: Levels,
    body: &[u8],
    out: &mut Vec<u8>,
) {
    let start = out.len();
    header.set_codec(codec);
    out.reserve(HEADER_SIZE + if codec == Codec::None { body.len() } else { 0 });
    out.extend_from_slice(header.as_bytes());
    codec::compress(codec, levels, body, out);
    seal(&mut out[start..]);
}

#[inline]
fn count_record(header: &mut Header, timestamp: Timestamp) {
    header.record_count += 1;
    header.max_timestamp = header.max_timestamp().max(timestamp).0.into();
}

/// All of a record that comes before its headers.
struct RecordFront<'a> {
    timestamp_delta: i64,
    offset_delta: i64,
    key: Option<&'a [u8]>,
    value: Option<&'a [u8]>,
    header_count: i64,
}

impl RecordFront<'_> {
    #[inline]
    fn write(&self, out: &mut Vec<u8>, headers_size: usize) {
        let length = 1
            + varint::size(self.timestamp_delta)
            + varint::size(self.offset_delta)
            + nullable_size(self.key)
            + nullable_size(self.value)
            + varint::size(self.header_count)
            + headers_size;
        varint::write(out, length as i64);
        out.push(0); // Attributes, of which none is defined.
        varint::write(out, self.timestamp_delta);
        varint::write(out, self.offset_delta);
        write_nullable(out, self.key);
        write_nullable(out, self.value);
        varint::write(out, self.header_count);
    }
}

#[inline]
fn nullable_size(bytes: Option<&[u8]>) -> usize {
    bytes.map_or(1, |bytes| varint::size(bytes.len() as i64) + bytes.len())
}

#[inline]
fn write_nullable(out: &mut Vec<u8>, bytes: Option<&[u8]>) {
    varint::write(out, bytes.map_or(-1, |bytes| bytes.len() as i64));
    out.extend_from_slice(bytes.unwrap_or_default());
}
