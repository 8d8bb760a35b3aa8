//! A record that was acknowledged or read stays at its offset, once, in its producer's order. A
//! transaction is seen whole or not at all.

use std::collections::BTreeMap;
use std::ops::Range;

use super::Place;
use crate::ids::{Offset, ProducerEpoch, ProducerId, Timestamp};

/// Records are numbered as they are made, and carry the number in a header.
pub type RecordId = usize;

#[derive(Debug)]
pub struct Sent {
    pub place: Place,
    /// Its producer's id and epoch.
    pub producer: (ProducerId, ProducerEpoch),
    pub key: u8,
    pub is_tombstone: bool,
    pub transaction: Option<usize>,
    pub timestamp: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    /// No commit has been asked for.
    Open,
    /// A commit was asked for, and nobody has seen what came of it.
    InDoubt,
    Committed,
    Aborted,
}

#[derive(Default)]
pub struct Partition {
    pub known: BTreeMap<Offset, RecordId>,
    /// The highest log start offset that a client has been told.
    start: Offset,
    /// The highest offsets that DeleteRecords was asked for, and acknowledged.
    pub deletion_asked: Offset,
    pub deletion_acknowledged: Offset,
}

#[derive(Default)]
pub struct Records {
    sent: Vec<Sent>,
    offsets: BTreeMap<RecordId, Offset>,
    pub partitions: BTreeMap<Place, Partition>,
    pub transactions: Vec<Outcome>,
}

impl Records {
    pub fn add(&mut self, sent: Sent) -> RecordId {
        self.sent.push(sent);
        self.sent.len() - 1
    }

    pub fn offset_of(&self, id: RecordId) -> Option<Offset> {
        self.offsets.get(&id).copied()
    }

    pub fn note_start(&mut self, place: Place, start: Offset) {
        let partition = self.partitions.entry(place).or_default();
        partition.start = partition.start.max(start);
    }

    /// A client was told that the record is at this offset.
    pub fn learn(&mut self, place: Place, offset: Offset, id: RecordId) {
        let sent = &self.sent[id];
        assert_eq!(sent.place, place, "record {id} is in the wrong partition");
        let earlier = *self.offsets.entry(id).or_insert(offset);
        let Partition { known, start, .. } = self.partitions.entry(place).or_default();
        let other = *known.entry(offset).or_insert(id);
        assert_eq!(other, id, "two records have offset {offset} in {place:?}");
        if earlier != offset {
            // A replica that was filled after the original had been deleted cannot know its retry.
            let is_gone = earlier.min(offset) < *start;
            assert!(is_gone, "record {id} has two offsets in {place:?}");
            return;
        }
        let is_sibling = |other: &&RecordId| self.sent[**other].producer == sent.producer;
        let before = known
            .range(..offset)
            .map(|(_, id)| id)
            .rev()
            .take(50)
            .find(is_sibling);
        let after = known
            .range(offset + 1..)
            .map(|(_, id)| id)
            .take(50)
            .find(is_sibling);
        assert!(
            before.is_none_or(|before| *before < id) && after.is_none_or(|after| id < *after),
            "record {id} is out of its producer's order at offset {offset} of {place:?}"
        );
    }

    /// A client was told of the transaction's end, or a `read_committed` consumer has seen it.
    pub fn settle(&mut self, transaction: usize, is_committed: bool) {
        let known = &mut self.transactions[transaction];
        *known = match (*known, is_committed) {
            (Outcome::InDoubt | Outcome::Committed, true) => Outcome::Committed,
            (Outcome::Open | Outcome::InDoubt | Outcome::Aborted, false) => Outcome::Aborted,
            _ => panic!(
                "transaction {transaction} is {known:?}, and is seen with committed={is_committed}"
            ),
        };
    }

    pub fn read_committed(&mut self, id: RecordId, is_shown: bool) {
        match self.sent[id].transaction {
            Some(transaction) => self.settle(transaction, is_shown),
            None => assert!(is_shown, "record {id} is hidden, and is in no transaction"),
        }
    }

    /// The offsets of the records that are known to be committed, and that nobody asked to delete.
    pub fn committed(&self, place: Place) -> Vec<Offset> {
        let is_committed = |id: RecordId| {
            (self.sent[id].transaction).is_none_or(|it| self.transactions[it] == Outcome::Committed)
        };
        let known = self
            .partitions
            .get(&place)
            .into_iter()
            .flat_map(|it| it.known.range(it.deletion_asked..));
        known
            .filter(|(_, id)| is_committed(**id))
            .map(|(offset, _)| *offset)
            .collect()
    }

    /// In a partition that is not compacted, a fetch of `offsets` gave `count` records.
    pub fn check_none_missing(&mut self, place: Place, offsets: Range<Offset>, count: usize) {
        let known = self
            .partitions
            .entry(place)
            .or_default()
            .known
            .range(offsets.clone());
        assert_eq!(
            known.count(),
            count,
            "records are missing from {offsets:?} of {place:?}"
        );
    }

    /// Only DeleteRecords, and retention for what is older than `expired_before`, move the start.
    pub fn check_start(&mut self, place: Place, start: Offset, expired_before: Timestamp) {
        self.note_start(place, start);
        let partition = &self.partitions[&place];
        let gone = partition
            .known
            .range(partition.deletion_asked.min(start)..start);
        if let Some((offset, id)) = gone.last() {
            let sent = &self.sent[*id];
            assert!(
                sent.timestamp < expired_before,
                "{place:?} has lost offset {offset}, {sent:?}"
            );
        }
    }

    /// Each key's last value in a compacted partition, of which `shown` is all that is left.
    pub fn check_keys(&self, place: Place, shown: &[RecordId]) {
        let outcome = |id: RecordId| self.sent[id].transaction.map(|it| self.transactions[it]);
        let by_key = |id: &RecordId| (self.sent[*id].key, *id);
        let known = self.partitions[&place].known.values();
        let committed = known.filter(|id| matches!(outcome(**id), None | Some(Outcome::Committed)));
        let left = BTreeMap::from_iter(shown.iter().map(by_key));
        for (key, newest) in BTreeMap::from_iter(committed.map(by_key)) {
            let may_have_deleted = |(id, sent): (RecordId, &Sent)| {
                (sent.place, sent.key, sent.is_tombstone) == (place, key, true)
                    && !matches!(outcome(id), Some(Outcome::Open | Outcome::Aborted))
                    && self
                        .offset_of(id)
                        .is_none_or(|offset| offset >= self.offsets[&newest])
            };
            let is_right = match left.get(&key) {
                Some(last) => self.offsets[last] >= self.offsets[&newest],
                None => self.sent.iter().enumerate().any(may_have_deleted),
            };
            assert!(
                is_right,
                "key {key} of {place:?} ends with record {:?}, and not with {newest} at offset {}",
                left.get(&key),
                self.offsets[&newest]
            );
        }
    }
}
