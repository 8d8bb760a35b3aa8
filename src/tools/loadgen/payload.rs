//! The fixed batches that producers send, and how consumers know them again.
//!
//! Every batch holds the same values but for its stamp. So one is built and compressed in
//! advance, and sending it means patching a few bytes at its front and sharing the rest.

use std::ops::Range;

use bytes::{Bytes, BytesMut};

use super::check::Arrivals;
use super::pacing::WallClock;
use super::stamp::Stamp;
use super::workload::Workload;
use crate::batch::{self, BatchBuilder, Header};
use crate::checksum::{crc32c, crc32c_combine};
use crate::ids::{Offset, ProducerEpoch, ProducerId, Timestamp};
use crate::protocol::Records;

// Where a batch's header keeps the fields that differ from batch to batch.
const CRC: Range<usize> = 17..21;
const TIMESTAMPS: [Range<usize>; 2] = [27..35, 35..43];
const PRODUCER_ID: Range<usize> = 43..51;
const PRODUCER_EPOCH: Range<usize> = 51..53;
const BASE_SEQUENCE: Range<usize> = 53..57;

/// Copying a batch this small costs less than sharing its tail.
const LARGEST_COPY: usize = 2048;
const ARENA_SIZE: usize = 64 << 10;

/// What the broker gave an idempotent producer.
pub type Identity = (ProducerId, ProducerEpoch);

pub struct Payload {
    /// The values of a batch's records, end to end.
    values: Vec<u8>,
    record_size: usize,
    batch_records: u32,
    keys: u32,
    template: Option<Template>,
    builder: BatchBuilder,
    arena: BytesMut,
    clock: WallClock,
}

struct Template {
    /// Up to the end of the stamp.
    head: Bytes,
    tail: Bytes,
    tail_crc: u32,
    /// A checksum is linear: this is what each bit of the head's becomes after the tail.
    shift: [u32; 32],
}

/// A batch of ours that has begun to arrive. A broker may cut or join batches as it likes.
#[derive(Clone, Copy)]
pub struct Partial {
    stamp: Stamp,
    base_offset: Offset,
    records: u32,
}

impl Payload {
    pub fn new(workload: &Workload) -> Self {
        let record_size = workload.record_size.0 as usize;
        let random_size = (record_size as f64 * (1.0 - workload.compressibility)) as usize;
        let mut random = fastrand::Rng::with_seed(1);
        // A run of one byte would make zstd entropy-code the stamp along with it.
        let filler: [u8; 32] = std::array::from_fn(|_| random.u8(..));
        let value: Vec<_> = filler.into_iter().cycle().take(record_size).collect();
        let mut values = value.repeat(workload.batch_records as usize);
        values
            .chunks_mut(record_size)
            .for_each(|value| random.fill(&mut value[..random_size]));
        let mut payload = Self {
            values,
            record_size,
            batch_records: workload.batch_records,
            keys: workload.keys,
            template: None,
            builder: BatchBuilder::new(workload.compression),
            arena: BytesMut::new(),
            clock: WallClock::new(),
        };
        if workload.keys == 0 {
            payload.find_template(random.u128(..));
        }
        payload
    }

    /// Compressors leave a random stamp as it is, mostly. A trial shows whether this one did.
    fn find_template(&mut self, random: u128) {
        let stamp = |bits: u128| Stamp::read(&bits.to_be_bytes()).expect("a stamp is 128 bits");
        let model = self.build(0, stamp(random), None);
        let found = model
            .windows(Stamp::SIZE)
            .position(|bytes| bytes == random.to_be_bytes());
        self.template = found.map(|position| Template::new(model, position + Stamp::SIZE));

        let trial = self.batch(0, stamp(!random), None).into_bytes();
        let mut arrived = None;
        let intact = self.read_records(0, &trial, &mut None, |stamp, _| arrived = Some(stamp));
        if intact.is_none() || arrived != Some(stamp(!random)) {
            self.template = None;
        }
    }

    pub fn batch(&mut self, partition: i32, stamp: Stamp, identity: Option<Identity>) -> Records {
        let (timestamp, base_sequence) = (self.timestamp(stamp), self.base_sequence(stamp));
        let Some(template) = &self.template else {
            return self.build(partition, stamp, identity).into();
        };
        if self.arena.capacity() < template.head.len() + LARGEST_COPY {
            self.arena.reserve(ARENA_SIZE);
        }
        let head = &mut self.arena;
        head.extend_from_slice(&template.head);
        for field in TIMESTAMPS {
            head[field].copy_from_slice(&timestamp.to_be_bytes());
        }
        if let Some((id, epoch)) = identity {
            head[PRODUCER_ID].copy_from_slice(&id.to_be_bytes());
            head[PRODUCER_EPOCH].copy_from_slice(&epoch.to_be_bytes());
            head[BASE_SEQUENCE].copy_from_slice(&base_sequence.to_be_bytes());
        }
        head[template.stamp_position()..].copy_from_slice(&stamp.to_bytes());
        let crc = template.crc(head);
        head[CRC].copy_from_slice(&crc.to_be_bytes());

        if template.tail.len() <= LARGEST_COPY {
            head.extend_from_slice(&template.tail);
            return head.split().freeze().into();
        }
        let mut records = Records::from(head.split().freeze());
        records.push(template.tail.clone());
        records
    }

    /// The slow way, for batches that cannot be patched.
    fn build(&mut self, partition: i32, stamp: Stamp, identity: Option<Identity>) -> Bytes {
        if let Some((id, epoch)) = identity {
            self.builder
                .set_producer(id, epoch, self.base_sequence(stamp));
        }
        self.values[..Stamp::SIZE].copy_from_slice(&stamp.to_bytes());
        let timestamp = self.timestamp(stamp);
        for (value, index) in self.values.chunks(self.record_size).zip(0..) {
            let key = self.key(partition, stamp, index);
            self.builder
                .push(timestamp, key.as_ref().map(|key| &key[..]), Some(value));
        }
        self.builder.finish()
    }

    /// Tells `arrivals` what a fetched batch holds, and `arrived` when each of ours in it was due.
    pub fn read(
        &self,
        partition: i32,
        (header, batch): (&Header, &[u8]),
        partial: &mut Option<Partial>,
        arrivals: &mut Arrivals,
        mut arrived: impl FnMut(u64),
    ) {
        let mut complete = |stamp: Stamp, base_offset| {
            if arrivals.intact(stamp, base_offset, None) {
                arrived(stamp.due);
            }
        };
        let template = self.template.as_ref().filter(|_| partial.is_none());
        if let Some(stamp) = template.and_then(|template| template.recognise(header, batch)) {
            complete(stamp, header.base_offset());
        } else if self
            .read_records(partition, batch, partial, complete)
            .is_none()
        {
            arrivals.altered();
        }
    }

    /// `None` when a record is not as it was sent.
    fn read_records(
        &self,
        partition: i32,
        batch: &[u8],
        partial: &mut Option<Partial>,
        mut complete: impl FnMut(Stamp, Offset),
    ) -> Option<()> {
        let mut begun = partial.take();
        let records = batch::crc_matches(batch)
            .then(|| batch::Records::decode(batch))?
            .ok()?;
        for record in records.iter() {
            let record = record.ok()?;
            let value = record.value?;
            let mut ours = match begun {
                Some(ours) => ours,
                None => Partial {
                    stamp: Stamp::read(value)?,
                    base_offset: record.offset,
                    records: 0,
                },
            };
            let sent = &self.values[ours.records as usize * self.record_size..][..self.record_size];
            let fixed = if ours.records == 0 { Stamp::SIZE } else { 0 };
            let key = self.key(partition, ours.stamp, ours.records);
            if value[fixed..] != sent[fixed..] || record.key != key.as_ref().map(|key| &key[..]) {
                return None;
            }
            ours.records += 1;
            begun = Some(ours).filter(|ours| ours.records < self.batch_records);
            if begun.is_none() {
                complete(ours.stamp, ours.base_offset);
            }
        }
        *partial = begun;
        Some(())
    }

    fn key(&self, partition: i32, stamp: Stamp, index: u32) -> Option<[u8; 8]> {
        let record = self.records_before(stamp) + u64::from(index);
        let number = record.checked_rem(self.keys.into())?;
        Some(((partition as u64) << 32 | number).to_be_bytes())
    }

    fn records_before(&self, stamp: Stamp) -> u64 {
        u64::from(stamp.sequence) * u64::from(self.batch_records)
    }

    fn base_sequence(&self, stamp: Stamp) -> i32 {
        self.records_before(stamp) as i32 & i32::MAX
    }

    fn timestamp(&self, stamp: Stamp) -> Timestamp {
        self.clock.at(stamp.due)
    }
}

impl Template {
    fn new(mut model: Bytes, stamp_end: usize) -> Self {
        let tail = model.split_off(stamp_end);
        let shift = std::array::from_fn(|bit| crc32c_combine(1 << bit, 0, tail.len()));
        Self {
            head: model,
            tail_crc: crc32c(&tail),
            tail,
            shift,
        }
    }

    fn stamp_position(&self) -> usize {
        self.head.len() - Stamp::SIZE
    }

    /// The checksum of a batch with this head, without reading the tail.
    fn crc(&self, head: &[u8]) -> u32 {
        let head_crc = crc32c(&head[CRC.end..]);
        (0..32).fold(self.tail_crc, |crc, bit| {
            crc ^ (self.shift[bit] * (head_crc >> bit & 1))
        })
    }

    /// The stamp, if every byte of the batch's records is as it was sent.
    fn recognise(&self, header: &Header, batch: &[u8]) -> Option<Stamp> {
        let (head, tail) = batch.split_at_checked(self.head.len())?;
        let fixed = [
            CRC.end..TIMESTAMPS[0].start,
            BASE_SEQUENCE.end..self.stamp_position(),
        ];
        let same = fixed
            .into_iter()
            .all(|part| head[part.clone()] == self.head[part])
            && tail == self.tail
            && header.crc() == self.crc(head);
        Stamp::read(&head[self.stamp_position()..]).filter(|_| same)
    }
}

#[cfg(test)]
mod tests;
