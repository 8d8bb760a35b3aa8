//! What a produced batch must pass before it is appended, in Kafka's order and with its codes.

use std::ops::RangeInclusive;

use bytes::Bytes;
use zerocopy::IntoBytes;

use super::builder::assemble;
use super::expansion;
use super::header::{DELETE_HORIZON, LENGTH_END, LOG_APPEND_TIME, MAGIC, MAGIC_POSITION};
use super::{
    Codec, Error, HEADER_SIZE, Header, Levels, Record, Records, Rewriter, crc_matches, record, seal,
};
use crate::ids::{Offset, Timestamp};
use crate::protocol::ErrorCode;

/// A rejection names no more records than this, so that its size does not follow the batch's.
pub(super) const MAX_RECORD_ERRORS: usize = 100;
/// The length field of the smallest message in any of Kafka's formats.
const MIN_LENGTH: i32 = 14;

/// The settings of the topic and the request that bear on a batch.
#[derive(Clone, Copy, Debug)]
pub struct Rules {
    pub max_batch_bytes: usize,
    pub segment_bytes: usize,
    /// `None` keeps the producer's.
    pub codec: Option<Codec>,
    pub levels: Levels,
    pub log_append_time: bool,
    pub timestamp_before_max_ms: i64,
    pub timestamp_after_max_ms: i64,
    /// True for a compacted topic.
    pub requires_keys: bool,
    /// False below Produce v7.
    pub allows_zstd: bool,
    pub max_decompressed_bytes: usize,
    /// The same, for a batch whose first record says that it alone is larger.
    pub max_lone_record_bytes: usize,
    /// For each record of a compressed batch.
    pub max_record_bytes: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rejection {
    pub code: ErrorCode,
    pub message: String,
    /// The first records at fault, when the fault lies in records.
    pub record_errors: Vec<RecordError>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RecordError {
    /// The record's place in its batch.
    pub index: i32,
    pub message: String,
}

impl From<Error> for Rejection {
    #[cold]
    fn from(error: Error) -> Self {
        let code = match error {
            Error::TooLarge { .. } => ErrorCode::MESSAGE_TOO_LARGE,
            Error::UnknownCodec => ErrorCode::UNSUPPORTED_COMPRESSION_TYPE,
            _ => ErrorCode::INVALID_RECORD,
        };
        Self {
            code,
            message: error.to_string(),
            record_errors: Vec::new(),
        }
    }
}

#[cold]
fn reject<T>(code: ErrorCode, message: impl Into<String>) -> Result<T, Rejection> {
    Err(Rejection {
        code,
        message: message.into(),
        record_errors: Vec::new(),
    })
}

#[cold]
fn invalid<T>(message: impl Into<String>) -> Result<T, Rejection> {
    reject(ErrorCode::INVALID_RECORD, message)
}

#[cold]
fn corrupt<T>(message: impl Into<String>) -> Result<T, Rejection> {
    reject(ErrorCode::CORRUPT_MESSAGE, message)
}

/// Checks the records of one partition in a Produce request, and returns the one batch to append.
///
/// That is `records` itself, unless the batch has to change: for the broker's timestamp, a wrong
/// largest timestamp, misnumbered records, the topic's own codec, or compressed data that not
/// every consumer could read.
pub fn check(mut records: Bytes, rules: &Rules, now_ms: Timestamp) -> Result<Bytes, Rejection> {
    records.truncate(size_of_only_batch(&records)?);
    let Some(sent) = Header::read(&records) else {
        return corrupt("the batch is shorter than a batch header");
    };
    let codec = sent.codec().ok_or(Error::UnknownCodec)?;
    if codec == Codec::Zstd && !rules.allows_zstd {
        return reject(
            ErrorCode::UNSUPPORTED_COMPRESSION_TYPE,
            "zstd needs Produce v7 or later",
        );
    }
    check_envelope(sent, &records, rules)?;

    // Only a broker may set these two attributes.
    let mut header = *sent;
    header.set(LOG_APPEND_TIME | DELETE_HORIZON, false);
    let decoded = expansion::expand(header, &records[HEADER_SIZE..], rules)?;
    let record_rules = RecordRules::new(rules, now_ms);
    let survey = survey(&decoded, &record_rules)?;
    if survey.breaks_rules {
        return Err(record_rules.blame(&decoded));
    }
    header.set(LOG_APPEND_TIME, rules.log_append_time);
    header.max_timestamp.set(if rules.log_append_time {
        now_ms.0
    } else {
        survey.max_timestamp.0
    });

    let stored_codec = rules.codec.unwrap_or(codec);
    let mut changed = Vec::new();
    if survey.is_misnumbered {
        header.set_codec(stored_codec);
        changed = renumber(&header, &decoded, rules.levels);
    } else if stored_codec != codec || decoded.is_irregular() {
        assemble(
            header,
            stored_codec,
            rules.levels,
            decoded.body(),
            &mut changed,
        );
    } else if header.attributes != sent.attributes || header.max_timestamp != sent.max_timestamp {
        changed = [header.as_bytes(), &records[HEADER_SIZE..]].concat();
        seal(&mut changed);
    }
    drop(decoded);
    let batch = if changed.is_empty() {
        records
    } else {
        changed.into()
    };
    check_size(batch.len(), rules)?;
    if batch.len() > rules.segment_bytes {
        let (size, limit) = (batch.len(), rules.segment_bytes);
        let message = format!("the batch takes {size} bytes, and segment.bytes is {limit}");
        return reject(ErrorCode::RECORD_LIST_TOO_LARGE, message);
    }
    Ok(batch)
}

/// A cut-off batch after the first is ignored, as Kafka ignores it.
fn size_of_only_batch(records: &[u8]) -> Result<usize, Rejection> {
    let Some((size, magic)) = size_and_magic(records)? else {
        return invalid("the request holds no complete batch");
    };
    if magic != MAGIC {
        let message = format!("the batch has format v{magic}, and only v2 is accepted");
        return invalid(message);
    }
    if size_and_magic(&records[size..])?.is_some() {
        return invalid("the request holds more than one batch for the partition");
    }
    Ok(size)
}

/// Reads the two fields that all of Kafka's formats share. `None` if the batch is incomplete.
#[inline]
fn size_and_magic(bytes: &[u8]) -> Result<Option<(usize, i8)>, Rejection> {
    let Some(length) = bytes.get(..LENGTH_END).and_then(<[u8]>::last_chunk) else {
        return Ok(None);
    };
    let length = i32::from_be_bytes(*length);
    if length < MIN_LENGTH {
        return corrupt(format!("the batch's length field is {length}"));
    }
    let size = LENGTH_END + length as usize;
    match bytes.get(MAGIC_POSITION).map(|&magic| magic as i8) {
        None => Ok(None),
        Some(magic @ 0..=MAGIC) => Ok((size <= bytes.len()).then_some((size, magic))),
        Some(magic) => corrupt(format!("the batch's magic byte is {magic}")),
    }
}

/// Everything that can be checked without reading a record.
fn check_envelope(header: &Header, batch: &[u8], rules: &Rules) -> Result<(), Rejection> {
    if header.base_offset() != Offset::ZERO {
        return invalid(format!(
            "the batch's base offset is {}, not 0",
            header.base_offset()
        ));
    }
    check_size(batch.len(), rules)?;
    if !crc_matches(batch) {
        return corrupt("the batch's checksum does not match its bytes");
    }
    let (count, delta) = (header.record_count(), header.last_offset_delta());
    if count <= 0 || delta != count - 1 {
        return invalid(format!(
            "the batch declares {count} records and a last offset delta of {delta}"
        ));
    }
    if header.is_control() {
        return invalid("clients may not write control batches");
    }
    if header.producer_id().is_some() && header.base_sequence() < 0 {
        return invalid("the batch has a producer id and a negative sequence");
    }
    if header.is_log_append_time() && rules.log_append_time {
        return reject(
            ErrorCode::INVALID_TIMESTAMP,
            "only the broker may mark a batch as LogAppendTime",
        );
    }
    Ok(())
}

fn check_size(size: usize, rules: &Rules) -> Result<(), Rejection> {
    let limit = rules.max_batch_bytes;
    if size > limit {
        let message = format!("the batch takes {size} bytes, and max.message.bytes is {limit}");
        return reject(ErrorCode::MESSAGE_TOO_LARGE, message);
    }
    Ok(())
}

/// What one pass over well-formed records found.
struct Survey {
    max_timestamp: Timestamp,
    breaks_rules: bool,
    is_misnumbered: bool,
}

/// The hottest loop of the broker. It only notes that a rule is broken, and leaves it to
/// [`RecordRules::blame`] to say where.
#[inline]
fn survey(records: &Records, rules: &RecordRules) -> Result<Survey, Error> {
    let header = records.header();
    let (count, base_timestamp) = (header.record_count(), header.base_timestamp());
    let mut rest = records.body();
    let mut survey = Survey {
        max_timestamp: Timestamp::NONE,
        breaks_rules: false,
        is_misnumbered: false,
    };
    for index in 0..count {
        let Some(record) = record::read(&mut rest, Offset::ZERO, base_timestamp) else {
            return Err(Error::MalformedRecord { index });
        };
        survey.max_timestamp = survey.max_timestamp.max(record.timestamp);
        survey.breaks_rules |= rules.lacks_key(&record) | rules.is_out_of_time(&record);
        survey.is_misnumbered |= record.offset != Offset(i64::from(index));
    }
    if !rest.is_empty() {
        return Err(Error::TrailingBytes { count });
    }
    Ok(survey)
}

/// Kafka does this only for compressed batches. We do it for all, because consumers and
/// compaction rely on a record's offset lying inside its batch.
#[cold]
fn renumber(header: &Header, records: &Records, levels: Levels) -> Vec<u8> {
    let mut rewriter = Rewriter::new(header, None);
    for (offset, record) in Offset::ZERO.onwards().zip(records.iter().flatten()) {
        let timestamp = if header.is_log_append_time() {
            header.max_timestamp()
        } else {
            record.timestamp
        };
        rewriter.push(&Record {
            offset,
            timestamp,
            ..record
        });
    }
    rewriter.finish_at(levels)
}

struct RecordRules {
    requires_keys: bool,
    timestamps: RangeInclusive<Timestamp>,
}

impl RecordRules {
    fn new(rules: &Rules, now_ms: Timestamp) -> Self {
        let timestamps = if rules.log_append_time {
            Timestamp::MIN..=Timestamp::MAX
        } else {
            now_ms.saturating_sub(rules.timestamp_before_max_ms)
                ..=now_ms.saturating_add(rules.timestamp_after_max_ms)
        };
        Self {
            requires_keys: rules.requires_keys,
            timestamps,
        }
    }

    #[inline]
    fn lacks_key(&self, record: &Record) -> bool {
        self.requires_keys & record.key.is_none()
    }

    #[inline]
    fn is_out_of_time(&self, record: &Record) -> bool {
        let (earliest, latest) = (*self.timestamps.start(), *self.timestamps.end());
        let timestamp = record.timestamp;
        ((timestamp < earliest) | (timestamp > latest)) & (timestamp != Timestamp::NONE)
    }

    #[cold]
    fn blame(&self, records: &Records) -> Rejection {
        let mut code = ErrorCode::INVALID_RECORD;
        let mut record_errors = Vec::new();
        let mut total = 0;
        for (index, record) in (0..).zip(records.iter().flatten()) {
            if !self.lacks_key(&record) {
                if !self.is_out_of_time(&record) {
                    continue;
                }
                code = ErrorCode::INVALID_TIMESTAMP;
            }
            total += 1;
            if record_errors.len() < MAX_RECORD_ERRORS {
                record_errors.push(RecordError {
                    index,
                    message: self.describe_fault(&record),
                });
            }
        }
        let first = record_errors.first().map_or("", |error| &error.message);
        let message =
            format!("{total} of the batch's records cannot be accepted; the first: {first}");
        Rejection {
            code,
            message,
            record_errors,
        }
    }

    fn describe_fault(&self, record: &Record) -> String {
        let timestamp = record.timestamp;
        let (earliest, latest) = (self.timestamps.start(), self.timestamps.end());
        if self.lacks_key(record) {
            "a compacted topic takes no record without a key".to_owned()
        } else if timestamp < *earliest {
            format!(
                "timestamp {timestamp} is before {earliest}, the earliest that message.timestamp.before.max.ms allows"
            )
        } else {
            format!(
                "timestamp {timestamp} is after {latest}, the latest that message.timestamp.after.max.ms allows"
            )
        }
    }
}
