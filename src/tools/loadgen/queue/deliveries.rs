//! What a share group has been given of one partition, and what it has accepted.

use std::ops::Range;

use super::offset_set::OffsetSet;
use crate::batch::{self, Header};
use crate::ids::Offset;

#[derive(Default)]
pub struct Deliveries {
    delivered: OffsetSet,
    /// Those whose acceptance the broker has confirmed.
    accepted: OffsetSet,
    /// Records that came again before that, as they may after an outage.
    pub repeated: u64,
    /// Records that came again after that, or that two members were both told they had accepted.
    pub returned: u64,
}

impl Deliveries {
    /// Takes in what one fetch has acquired. Returns the batches of which the group has now had
    /// every record, and had not before. A broker may give the parts of a batch to several members.
    pub fn deliver<'a>(
        &mut self,
        acquired: &[Range<Offset>],
        records: &'a [u8],
    ) -> Vec<(&'a Header, &'a [u8])> {
        let span = |header: &Header| header.base_offset()..header.next_offset();
        let open =
            batch::batches(records).filter(|(header, _)| !self.delivered.has_all(&span(header)));
        let mut open = Vec::from_iter(open);
        for range in acquired {
            let (known, accepted) = (
                self.delivered.insert(range.clone()),
                self.accepted.count(range),
            );
            self.returned += accepted;
            self.repeated += known - accepted;
        }
        open.retain(|(header, _)| self.delivered.has_all(&span(header)));
        open
    }

    /// Takes the broker's word that they are accepted.
    pub fn accept(&mut self, ranges: &[Range<Offset>]) {
        for range in ranges {
            self.returned += self.accepted.insert(range.clone());
        }
    }
}

#[test]
fn a_batch_counts_once_it_is_whole_and_an_accepted_record_must_not_return() {
    use crate::batch::{BatchBuilder, Codec};
    let mut builder = BatchBuilder::new(Codec::None);
    (0..4).for_each(|_| builder.push(crate::ids::Timestamp::ZERO, None, Some(b"job")));
    let batch = builder.finish();
    let range = |start, end| {
        [Range {
            start: Offset(start),
            end: Offset(end),
        }]
    };
    let mut it = Deliveries::default();
    assert!(it.deliver(&range(0, 3), &batch).is_empty());
    assert_eq!(it.deliver(&range(2, 4), &batch).len(), 1);
    it.accept(&range(0, 3));
    assert_eq!((it.repeated, it.returned), (1, 0));
    it.accept(&range(2, 4));
    assert_eq!((it.repeated, it.returned), (1, 1));
    assert!(it.deliver(&range(0, 2), &batch).is_empty());
    assert_eq!((it.repeated, it.returned), (1, 3));
}
