//! The records that a member holds in one partition, and what it has to say of each.

use std::ops::RangeInclusive;

use bytes::Bytes;

use super::SharePartition;
use crate::batch::{self, Header, Record, Records};
use crate::ids::Offset;
use crate::protocol::messages::AcquiredRecords;
use crate::protocol::messages::acknowledge_type::{GAP, RELEASE};
use crate::tools::client::{Error, TopicPartition};

pub struct Acquired {
    pub(super) id: SharePartition,
    pub partition: TopicPartition,
    /// Whole batches, which may also hold records of other members.
    batches: Bytes,
    pub(super) ranges: Vec<AcquiredRecords>,
    answers: Vec<(Offset, u8)>,
    /// An offset below this that has no answer has no record.
    visited_to: Offset,
}

impl Acquired {
    pub(super) fn new(
        id: SharePartition,
        partition: TopicPartition,
        batches: Bytes,
        mut ranges: Vec<AcquiredRecords>,
    ) -> Self {
        ranges.sort_by_key(|range| range.first_offset);
        Self {
            id,
            partition,
            batches,
            ranges,
            answers: Vec::new(),
            visited_to: Offset::ZERO,
        }
    }

    /// Hands each record to `visit` with its delivery count, until that gives no acknowledgement type.
    pub fn visit<E: From<Error>>(
        &mut self,
        mut visit: impl FnMut(&TopicPartition, &Header, &Record, i16) -> Result<Option<u8>, E>,
    ) -> Result<(), E> {
        let mut ranges = self.ranges.iter().peekable();
        for (header, batch) in batch::batches(&self.batches) {
            let damaged = |cause: &dyn std::fmt::Display| Error::Damaged {
                partition: self.partition.clone(),
                offset: header.base_offset(),
                cause: cause.to_string(),
            };
            if !batch::crc_matches(batch) {
                return Err(damaged(&"the batch's checksum is wrong").into());
            }
            let records = Records::decode(batch).map_err(|error| damaged(&error))?;
            for record in records.iter().filter(|_| !header.is_control()) {
                let record = record.map_err(|error| damaged(&error))?;
                while ranges
                    .next_if(|it| it.last_offset < record.offset)
                    .is_some()
                {}
                let Some(range) = ranges.peek().filter(|it| it.first_offset <= record.offset)
                else {
                    continue;
                };
                let Some(kind) = visit(&self.partition, header, &record, range.delivery_count)?
                else {
                    return Ok(());
                };
                self.answers.push((record.offset, kind));
                self.visited_to = record.offset.saturating_add(1);
            }
            self.visited_to = self.visited_to.max(header.next_offset());
        }
        Ok(())
    }

    /// Takes back every answer.
    pub fn forget_answers(&mut self) {
        self.answers.clear();
        self.visited_to = Offset::ZERO;
    }

    /// A type for every acquired offset. Those that were not visited are released.
    pub(super) fn acknowledgements(&self) -> Vec<(RangeInclusive<Offset>, u8)> {
        let (mut runs, mut answers) = (Vec::new(), self.answers.iter().peekable());
        for range in &self.ranges {
            let mut next = range.first_offset;
            let mut run_to = |end: Offset, kind| {
                if next < end {
                    runs.push((next..=end - 1, kind));
                    next = end;
                }
            };
            while let Some(&(offset, kind)) = answers.next_if(|it| it.0 <= range.last_offset) {
                run_to(offset, GAP);
                run_to(offset.saturating_add(1), kind);
            }
            let end = range.last_offset.saturating_add(1);
            run_to(self.visited_to.min(end), GAP);
            run_to(end, RELEASE);
        }
        runs
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::batch::{BatchBuilder, Codec};
    use crate::ids::{LeaderEpoch, Timestamp};
    use crate::protocol::messages::acknowledge_type::ACCEPT;

    /// Records at 0 to 2 and at 5 to 7. Gives a letter for each offset up to 9, and what was visited.
    fn answer(ranges: &[(i64, i64, i16)], most: usize) -> (String, Vec<(i64, i16)>) {
        let mut builder = BatchBuilder::new(Codec::None);
        (0..3).for_each(|_| builder.push(Timestamp::ZERO, None, Some(b"job")));
        let batch = builder.finish();
        let batches = [0, 5].map(|base| batch::stamped(&batch, Offset(base), LeaderEpoch::ZERO));
        let ranges = ranges
            .iter()
            .map(|&(first, last, delivery_count)| AcquiredRecords {
                first_offset: Offset(first),
                last_offset: Offset(last),
                delivery_count,
            });
        let partition = TopicPartition::new("t", 0);
        let mut acquired = Acquired::new(
            Default::default(),
            partition,
            batches.concat().into(),
            ranges.collect(),
        );
        let mut visited = Vec::new();
        let outcome = acquired.visit(|_, _, record, count| {
            let has_room = visited.len() < most;
            visited.extend(has_room.then_some((record.offset.0, count)));
            Ok::<_, Error>(has_room.then_some(ACCEPT))
        });
        outcome.unwrap();
        let mut letters = ['.'; 10];
        for (run, kind) in acquired.acknowledgements() {
            letters[run.start().0 as usize..=run.end().0 as usize]
                .fill(['g', 'a', 'r'][usize::from(kind)]);
        }
        (String::from_iter(letters), visited)
    }

    #[test]
    fn only_acquired_records_are_visited_and_every_acquired_offset_is_answered() {
        let expected = ("..aggaa...".into(), vec![(2, 3), (5, 1), (6, 1)]);
        assert_eq!(answer(&[(4, 6, 1), (2, 3, 3)], 9), expected);
        assert_eq!(answer(&[(0, 7, 1)], 2).0, "aarrrrrr..");
        assert_eq!(answer(&[(0, 7, 1)], 0).0, "rrrrrrrr..");
        // What lies beyond the last batch may be a record.
        assert_eq!(answer(&[(1, 1, 1), (7, 9, 1)], 9).0, ".a.....arr");
    }
}
