//! Builds record batches, good and bad, and reads them back.

use bytes::{Bytes, BytesMut};
use kafka_protocol::records::{
    self, Compression, RecordBatchDecoder, RecordBatchEncoder, RecordEncodeOptions, TimestampType,
};
use zerocopy::big_endian::{I16, I32, I64, U32};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::client::text;
use super::now;

pub const CODECS: [Compression; 4] = [
    Compression::Gzip,
    Compression::Snappy,
    Compression::Lz4,
    Compression::Zstd,
];

#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub key: Option<Bytes>,
    pub value: Option<Bytes>,
    pub timestamp: i64,
    pub headers: Vec<(String, Option<Bytes>)>,
}

impl Record {
    pub fn new(value: impl AsRef<[u8]>) -> Self {
        let value = Some(Bytes::copy_from_slice(value.as_ref()));
        Self {
            key: None,
            value,
            timestamp: now(),
            headers: Vec::new(),
        }
    }

    pub fn keyed(key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Self {
        Self {
            key: Some(Bytes::copy_from_slice(key.as_ref())),
            ..Self::new(value)
        }
    }

    pub fn tombstone(key: impl AsRef<[u8]>) -> Self {
        Self {
            value: None,
            ..Self::keyed(key, "")
        }
    }

    pub fn at(self, timestamp: i64) -> Self {
        Self { timestamp, ..self }
    }
}

/// One encoded v2 batch.
#[derive(Clone, Debug, PartialEq)]
pub struct Batch(pub Bytes);

#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
pub struct Header {
    pub base_offset: I64,
    pub length: I32,
    pub leader_epoch: I32,
    pub magic: i8,
    pub crc: U32,
    pub attributes: I16,
    pub last_offset_delta: I32,
    pub base_timestamp: I64,
    pub max_timestamp: I64,
    pub producer_id: I64,
    pub producer_epoch: I16,
    pub base_sequence: I32,
    pub count: I32,
}

pub const HEADER_SIZE: usize = size_of::<Header>();
/// The length field counts what follows it, and the checksum covers what follows it.
const LENGTH_END: usize = 12;
const CRC_END: usize = 21;

impl Batch {
    /// A record for each value, stamped with the present time.
    pub fn of<V: AsRef<[u8]>>(values: impl IntoIterator<Item = V>) -> Self {
        Self::new(&values.into_iter().map(Record::new).collect::<Vec<_>>())
    }

    /// One record with a value of `size` bytes.
    pub fn filler(size: usize) -> Self {
        Self::of([vec![b'x'; size]])
    }

    pub fn new(records: &[Record]) -> Self {
        Self::compressed(Compression::None, records)
    }

    pub fn compressed(compression: Compression, records: &[Record]) -> Self {
        let numbered = records
            .iter()
            .zip(0..)
            .map(|(record, index)| records::Record {
                transactional: false,
                control: false,
                delete_horizon: false,
                partition_leader_epoch: -1,
                producer_id: -1,
                producer_epoch: -1,
                timestamp_type: TimestampType::Creation,
                offset: index.into(),
                // The encoder splits the batch unless sequences rise with offsets; the first is "none".
                sequence: index - 1,
                timestamp: record.timestamp,
                key: record.key.clone(),
                value: record.value.clone(),
                headers: record
                    .headers
                    .iter()
                    .map(|(key, value)| (text(key), value.clone()))
                    .collect(),
            });
        let mut bytes = BytesMut::new();
        let options = RecordEncodeOptions {
            version: 2,
            compression,
        };
        RecordBatchEncoder::encode(&mut bytes, &numbered.collect::<Vec<_>>(), &options).unwrap();
        Self(bytes.freeze())
    }

    /// The same records from an idempotent producer.
    pub fn sequenced(&self, producer_id: i64, epoch: i16, sequence: i32) -> Self {
        self.with_header(|header| {
            header.producer_id = producer_id.into();
            header.producer_epoch = epoch.into();
            header.base_sequence = sequence.into();
        })
    }

    /// Changes the header and then makes the checksum right again.
    pub fn with_header(&self, change: impl FnOnce(&mut Header)) -> Self {
        let mut bytes = self.0.to_vec();
        change(Header::mut_from_prefix(&mut bytes).unwrap().0);
        let crc = crc32c::crc32c(&bytes[CRC_END..]);
        Header::mut_from_prefix(&mut bytes).unwrap().0.crc = crc.into();
        Self(bytes.into())
    }

    /// The same header over other bytes, which it claims are compressed with `compression`.
    pub fn with_payload(&self, compression: Compression, payload: &[u8]) -> Self {
        let bytes = [&self.0[..HEADER_SIZE], payload].concat();
        let length = (bytes.len() - LENGTH_END) as i32;
        Self(bytes.into()).with_header(|header| {
            header.length = length.into();
            header.attributes = (compression as i16).into();
        })
    }

    pub fn header(&self) -> Header {
        Header::read_from_prefix(&self.0).unwrap().0
    }

    pub fn payload(&self) -> &[u8] {
        &self.0[HEADER_SIZE..]
    }

    /// What the checksum covers, which a broker has no cause to change.
    pub fn content(&self) -> &[u8] {
        &self.0[CRC_END..]
    }

    pub fn size(&self) -> usize {
        self.0.len()
    }

    pub fn base_offset(&self) -> i64 {
        self.header().base_offset.get()
    }

    pub fn next_offset(&self) -> i64 {
        self.base_offset() + i64::from(self.header().last_offset_delta.get()) + 1
    }

    pub fn compression(&self) -> Compression {
        RecordBatchDecoder::decode_batch_info(&mut self.0.clone()).unwrap()[0].compression
    }

    /// Checks the checksum, and gives each record with its offset.
    pub fn records(&self) -> Vec<(i64, Record)> {
        let decoded = RecordBatchDecoder::decode(&mut self.0.clone())
            .unwrap()
            .records;
        let plain = |record: records::Record| Record {
            key: record.key,
            value: record.value,
            timestamp: record.timestamp,
            headers: record
                .headers
                .into_iter()
                .map(|(key, value)| (key.to_string(), value))
                .collect(),
        };
        decoded
            .into_iter()
            .map(|record| (record.offset, plain(record)))
            .collect()
    }

    /// The whole batches at the front of `bytes`, up to a cut-off one or zero padding.
    pub fn split(mut bytes: Bytes) -> Vec<Self> {
        let mut batches = Vec::new();
        while let Ok((header, _)) = Header::read_from_prefix(&bytes) {
            let size = LENGTH_END + header.length.get() as usize;
            if size < HEADER_SIZE || size > bytes.len() {
                break;
            }
            batches.push(Self(bytes.split_to(size)));
        }
        batches
    }
}
