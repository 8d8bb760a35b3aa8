//! The records of workloads that stamp each one, and how consumers know them again.
//!
//! Values are made in advance, and a record's stamp says which of them it has.

mod values;

use std::hash::BuildHasher;

use super::check::Arrivals;
use super::pacing::WallClock;
use super::samples::Samples;
use super::stamp::Stamp;
use super::workload::{PayloadKind, Workload};
use crate::batch::{self, BatchBuilder, Record};

pub use values::SHORTEST_JSON;

pub const STAMP_HEADER: &str = "skidway";

/// About the most that a record adds to its key, value and headers.
const RECORD_OVERHEAD: usize = 16;
const HEADER_OVERHEAD: usize = 4;

/// Where a record has its stamp.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Front,
    /// As hexadecimal digits, in the first field.
    Json,
    /// So that a user's value stays as it is.
    Header,
}

pub struct Contents {
    values: Vec<Vec<u8>>,
    place: Place,
    headers: Vec<(String, String)>,
    overhead: usize,
    clock: WallClock,
}

impl Contents {
    pub fn new(workload: &Workload, samples: &Samples) -> Self {
        let place = match workload.payload {
            _ if workload.payload_lines.is_some() => Place::Header,
            PayloadKind::Json => Place::Json,
            PayloadKind::Pattern => Place::Front,
        };
        let headers = Vec::from_iter(workload.headers.clone());
        let own = (place == Place::Header).then_some(STAMP_HEADER.len() + Stamp::SIZE);
        let sizes = (headers.iter().map(|(name, value)| name.len() + value.len())).chain(own);
        Self {
            values: match samples.0.is_empty() {
                true => values::generate(workload),
                false => samples.0.clone(),
            },
            place,
            overhead: RECORD_OVERHEAD + sizes.map(|size| size + HEADER_OVERHEAD).sum::<usize>(),
            headers,
            clock: WallClock::new(),
        }
    }

    /// Which value goes with a stamp.
    pub fn choose(&self, stamp: Stamp) -> usize {
        let hash = foldhash::quality::FixedState::default().hash_one(stamp.to_bytes());
        ((u128::from(hash) * self.values.len() as u128) >> 64) as usize
    }

    /// The size of a value, and about that of its record without a key.
    pub fn sizes(&self, value: usize) -> (usize, usize) {
        let size = self.values[value].len();
        (size, size + self.overhead)
    }

    pub fn append(
        &mut self,
        batch: &mut BatchBuilder,
        stamp: Stamp,
        key: Option<&[u8]>,
        value: usize,
    ) {
        let (value, bytes) = (&mut self.values[value], stamp.to_bytes());
        let mut headers = smallvec::SmallVec::<[_; 8]>::new();
        match self.place {
            Place::Front => value[..Stamp::SIZE].copy_from_slice(&bytes),
            Place::Json => {
                let digits = value[values::JSON_STAMP].as_chunks_mut().0;
                for (pair, byte) in digits.iter_mut().zip(bytes) {
                    *pair =
                        [byte >> 4, byte & 15].map(|digit| b"0123456789abcdef"[usize::from(digit)]);
                }
            }
            Place::Header => headers.push((STAMP_HEADER.as_bytes(), Some(&bytes[..]))),
        }
        headers.extend(
            (self.headers.iter()).map(|(name, value)| (name.as_bytes(), Some(value.as_bytes()))),
        );
        batch.push_with_headers(self.clock.at(stamp.due), key, Some(value), &headers);
    }

    /// Tells `arrivals` what a fetched batch holds, and `arrived` when each new record of ours in it
    /// was due, with its value's size.
    pub fn read(&self, batch: &[u8], arrivals: &mut Arrivals, mut arrived: impl FnMut(u64, usize)) {
        let records = batch::crc_matches(batch).then(|| batch::Records::decode(batch));
        let Some(Ok(records)) = records else {
            return arrivals.altered();
        };
        for record in records.iter() {
            let Some((stamp, record)) = record.ok().and_then(|it| Some((self.recognise(it)?, it)))
            else {
                arrivals.altered();
                continue;
            };
            if arrivals.intact(stamp, record.offset, record.key) {
                arrived(stamp.due, record.value.map_or(0, <[u8]>::len));
            }
        }
    }

    /// The stamp, if the value and the headers are as they were sent.
    fn recognise(&self, record: Record) -> Option<Stamp> {
        let (value, mut headers) = (record.value?, record.headers);
        let (stamp, skipped) = match self.place {
            Place::Front => (Stamp::read(value)?, 0..Stamp::SIZE),
            Place::Json => {
                let digits = str::from_utf8(value.get(values::JSON_STAMP)?).ok()?;
                let bits = u128::from_str_radix(digits, 16).ok()?;
                (Stamp::read(&bits.to_be_bytes())?, values::JSON_STAMP)
            }
            Place::Header => {
                let own = headers
                    .next()
                    .filter(|(name, _)| *name == STAMP_HEADER.as_bytes())?;
                (
                    Stamp::read(own.1.filter(|it| it.len() == Stamp::SIZE)?)?,
                    0..0,
                )
            }
        };
        let sent = &self.values[self.choose(stamp)];
        let ours =
            (self.headers.iter()).map(|(name, value)| (name.as_bytes(), Some(value.as_bytes())));
        (value[..skipped.start] == sent[..skipped.start]
            && value[skipped.end..] == sent[skipped.end..]
            && headers.eq(ours))
        .then_some(stamp)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::batch::{Codec, HEADER_SIZE};
    use crate::ids::Offset;
    use crate::tools::loadgen::check::{Faults, Ledger, key_hash};

    #[test]
    fn any_changed_byte_of_a_key_value_or_header_is_noticed() {
        let plain = Workload {
            record_size: crate::tools::loadgen::Size(70),
            distinct_values: Some(3),
            headers: [("a".into(), "b".into())].into(),
            ..Workload::default()
        };
        let json = Workload {
            payload: PayloadKind::Json,
            ..plain.clone()
        };
        let lines = Workload {
            payload_lines: Some("any".into()),
            ..plain.clone()
        };
        let stamp = Stamp {
            producer: 3,
            sequence: 0,
            due: 123_456_789,
        };
        let mut ledger = Ledger::default();
        ledger.acknowledge(stamp, Offset(0));
        ledger.acknowledge_keys(key_hash(stamp, Some(b"key")));
        for (workload, samples) in [
            (plain, vec![]),
            (json, vec![]),
            (lines, vec![b"line".into()]),
        ] {
            let mut contents = Contents::new(&workload, &Samples(samples));
            let mut builder = BatchBuilder::new(Codec::None);
            contents.append(&mut builder, stamp, Some(b"key"), contents.choose(stamp));
            let sent = builder.finish();
            let is_sound = |batch: &[u8]| {
                let mut arrivals = Arrivals::default();
                contents.read(batch, &mut arrivals, |_, _| {});
                arrivals.verdict(&ledger, true).0 == Faults::default()
            };
            assert!(is_sound(&sent));
            // The record's length, attributes and time come first.
            for position in HEADER_SIZE + 4..sent.len() {
                let mut changed = sent.to_vec();
                changed[position] ^= 2;
                batch::seal(&mut changed);
                assert!(!is_sound(&changed), "{workload}: {position}");
            }
        }
    }
}
