//! Reading the records of a batch.

use super::codec::{self, Decompressed};
use super::{Codec, Error, HEADER_SIZE, Header, MAX_DECOMPRESSED_BYTES, varint};
use crate::ids::{Offset, Timestamp};

/// One record, borrowed from its batch's [`Records`].
#[derive(Clone, Copy, Debug)]
pub struct Record<'a> {
    pub offset: Offset,
    pub timestamp: Timestamp,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    /// Iterates over (key, value) pairs.
    pub headers: Headers<'a>,
}

/// A record's headers, still encoded but known to be well formed.
#[derive(Clone, Copy, Debug)]
pub struct Headers<'a> {
    pub(super) count: i32,
    pub(super) encoded: &'a [u8],
}

impl<'a> Iterator for Headers<'a> {
    type Item = (&'a [u8], Option<&'a [u8]>);

    fn next(&mut self) -> Option<Self::Item> {
        let header = read_header(&mut self.encoded)?;
        self.count -= 1;
        Some(header)
    }
}

/// The records of one batch, decompressed if they need it.
pub struct Records<'a> {
    header: Header,
    body: Body<'a>,
}

enum Body<'a> {
    Plain(&'a [u8]),
    Decompressed(Decompressed),
}

impl<'a> Records<'a> {
    /// Opens the batch at the front of `bytes`. Does not verify its checksum.
    pub fn decode(bytes: &'a [u8]) -> Result<Self, Error> {
        Self::decode_within(bytes, MAX_DECOMPRESSED_BYTES)
    }

    /// As [`Self::decode`], unless it would expand to more than `limit` bytes.
    pub fn decode_within(bytes: &'a [u8], limit: usize) -> Result<Self, Error> {
        let (header, batch) = super::first(bytes).ok_or(Error::NotABatch)?;
        Self::new(*header, &batch[HEADER_SIZE..], limit)
    }

    #[inline]
    pub(super) fn new(header: Header, body: &'a [u8], limit: usize) -> Result<Self, Error> {
        let body = match header.codec().ok_or(Error::UnknownCodec)? {
            Codec::None => Body::Plain(body),
            codec => Body::Decompressed(codec::decompress(codec, body, limit)?),
        };
        Ok(Self { header, body })
    }

    pub fn header(&self) -> &Header {
        &self.header
    }

    /// Whether the compressed form is one that Kafka takes, but that some consumers cannot read.
    #[inline]
    pub(super) fn is_irregular(&self) -> bool {
        matches!(&self.body, Body::Decompressed(body) if body.is_irregular)
    }

    /// The encoded records, end to end.
    #[inline]
    pub(super) fn body(&self) -> &[u8] {
        match &self.body {
            Body::Plain(body) => body,
            Body::Decompressed(body) => body.bytes(),
        }
    }

    /// Yields each record in turn, and stops after the first error.
    #[inline]
    pub fn iter(&self) -> Iter<'_> {
        let header = &self.header;
        Iter {
            rest: self.body(),
            index: 0,
            count: header.record_count().max(0),
            base_offset: header.base_offset(),
            base_timestamp: header.base_timestamp(),
            append_time: header.is_log_append_time().then(|| header.max_timestamp()),
        }
    }
}

pub struct Iter<'a> {
    rest: &'a [u8],
    index: i32,
    count: i32,
    base_offset: Offset,
    base_timestamp: Timestamp,
    append_time: Option<Timestamp>,
}

impl<'a> Iterator for Iter<'a> {
    type Item = Result<Record<'a>, Error>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let (index, count) = (self.index, self.count);
        if index == count {
            let rest = std::mem::take(&mut self.rest);
            return (!rest.is_empty()).then_some(Err(Error::TrailingBytes { count }));
        }
        let Some(mut record) = read(&mut self.rest, self.base_offset, self.base_timestamp) else {
            (self.index, self.rest) = (count, &[]);
            return Some(Err(Error::MalformedRecord { index }));
        };
        self.index += 1;
        record.timestamp = self.append_time.unwrap_or(record.timestamp);
        Some(Ok(record))
    }
}

/// Takes one record from the front of `input`; `None` if it is malformed.
#[inline(always)]
pub(super) fn read<'a>(
    input: &mut &'a [u8],
    base_offset: Offset,
    base_timestamp: Timestamp,
) -> Option<Record<'a>> {
    let length = usize::try_from(varint::read_i32(input)?).ok()?;
    let (_attributes, mut fields) = input.split_off(..length)?.split_first()?;
    // The sums wrap as they do in Java, so that we see the values that its clients will.
    let timestamp_delta = varint::read_i64(&mut fields)?;
    let timestamp = Timestamp(base_timestamp.0.wrapping_add(timestamp_delta));
    let offset_delta = varint::read_i32(&mut fields)?;
    let offset = Offset(base_offset.0.wrapping_add(offset_delta.into()));
    let key = read_nullable(&mut fields)?;
    let value = read_nullable(&mut fields)?;
    let count = varint::read_i32(&mut fields)?;
    let headers = Headers {
        count,
        encoded: fields,
    };
    for _ in 0..u32::try_from(count).ok()? {
        read_header(&mut fields)?;
    }
    fields.is_empty().then_some(Record {
        offset,
        timestamp,
        key,
        value,
        headers,
    })
}

#[inline(always)]
fn read_header<'a>(input: &mut &'a [u8]) -> Option<(&'a [u8], Option<&'a [u8]>)> {
    Some((read_nullable(input)??, read_nullable(input)?))
}

/// `None` if the bytes are malformed, `Some(None)` if they say null.
#[inline(always)]
fn read_nullable<'a>(input: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    match varint::read_i32(input)? {
        -1 => Some(None),
        length => input.split_off(..usize::try_from(length).ok()?).map(Some),
    }
}

/// The offset and timestamp of the first record of `batch` that is at or after both `target`
/// and `min_offset`. It may expand to `limit` bytes.
pub fn find_timestamp(
    batch: &[u8],
    target: Timestamp,
    min_offset: Offset,
    limit: usize,
) -> Result<Option<(Offset, Timestamp)>, Error> {
    let header = Header::read(batch).ok_or(Error::NotABatch)?;
    if header.max_timestamp() < target || header.last_offset() < min_offset {
        return Ok(None);
    }
    for record in Records::decode_within(batch, limit)?.iter() {
        let record = record?;
        if record.timestamp >= target && record.offset >= min_offset {
            return Ok(Some((record.offset, record.timestamp)));
        }
    }
    Ok(None)
}
