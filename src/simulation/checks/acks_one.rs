//! A record with `acks=1` may be lost only where its promise ends. It is never altered, stored
//! twice, or stored out of order.

use std::cell::Cell;
use std::collections::BTreeMap;

use super::RecordId;
use crate::host::Notify;
use crate::ids::Offset;

/// A stretch of time in which a partition may lose nothing that it has acknowledged or served.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Period(pub u64);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Promise {
    /// The period in which the request was sent. If it was served in a later one, that asks less.
    During(Period),
    /// As for `acks=all`.
    Always,
}

struct Sent {
    value: Vec<u8>,
    /// Records of the same pipeline were sent in order on one connection.
    pipeline: usize,
    /// Otherwise its request may still arrive, after later ones.
    is_answered: bool,
    offset: Option<Offset>,
}

/// One partition, as its only producer knows it. No record is ever sent again.
#[derive(Default)]
pub struct AcksOneLog {
    sent: Vec<Sent>,
    /// After a loss, an offset has several records until it is read.
    promises: BTreeMap<(Offset, RecordId), Promise>,
    /// What one leader has served in one epoch, from offset 0.
    read: Vec<RecordId>,
}

impl AcksOneLog {
    pub fn next_id(&self) -> RecordId {
        self.sent.len()
    }

    pub fn add(&mut self, value: Vec<u8>, pipeline: usize) {
        self.sent.push(Sent {
            value,
            pipeline,
            is_answered: false,
            offset: None,
        });
    }

    /// With any code.
    pub fn note_answer(&mut self, id: RecordId) {
        self.sent[id].is_answered = true;
    }

    /// The record was acknowledged or read at this offset.
    pub fn learn(&mut self, id: RecordId, offset: Offset, promise: Promise) {
        let first = *self.sent[id].offset.get_or_insert(offset);
        assert_eq!(first, offset, "record {id} has two offsets");
        let known = self.promises.entry((offset, id)).or_insert(promise);
        if *known != Promise::Always {
            *known = promise;
        }
    }

    pub fn read_end(&self) -> Offset {
        Offset(self.read.len() as i64)
    }

    pub fn read_again(&mut self) {
        self.read.clear();
    }

    /// The next record of a fetch, which was sent in the first period and answered in the second.
    pub fn check_read(&mut self, offset: Offset, id: RecordId, value: &[u8], periods: [Period; 2]) {
        assert_eq!(offset, self.read_end(), "a fetch leaves records out");
        let sent = &self.sent[id];
        assert!(sent.value == value, "record {id} is altered");
        let may_follow = |earlier: &RecordId| {
            *earlier <= id || !sent.is_answered && self.sent[*earlier].pipeline != sent.pipeline
        };
        assert!(
            self.read.iter().all(may_follow),
            "record {id} is out of order at offset {offset}"
        );
        self.read.push(id);
        self.learn(id, offset, Promise::During(periods[0]));
        let at_offset = (offset, 0)..(offset.next(), 0);
        for lost in self.promises.extract_if(at_offset, |it, _| it.1 != id) {
            check_loss(lost, periods[1]);
        }
    }

    /// All that the partition has ever acknowledged, and still holds, has been read.
    pub fn check_end(&mut self, period: Period) {
        for lost in self.promises.split_off(&(self.read_end(), 0)) {
            check_loss(lost, period);
        }
    }
}

fn check_loss(((offset, id), promise): ((Offset, RecordId), Promise), now: Period) {
    assert!(
        promise != Promise::Always && promise != Promise::During(now),
        "record {id} is lost from offset {offset}, although its promise is {promise:?}"
    );
    tracing::debug!("record {id} is gone from offset {offset}, as acks=1 allows");
}

/// Lets a fault come at the moment of one.
#[derive(Default)]
pub struct Acknowledgements {
    count: Cell<u64>,
    arrived: Notify,
}

impl Acknowledgements {
    pub fn note(&self) {
        self.count.update(|count| count + 1);
        self.arrived.notify();
    }

    pub async fn next(&self) {
        let count = self.count.get();
        self.arrived.until_true(|| self.count.get() > count).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Records 0 and 1 were acknowledged in period 0. Records 2 and 3 share a pipeline and got no
    /// answer, and neither did 4. Each one's value is its id.
    fn written(promise: Promise) -> AcksOneLog {
        let mut log = AcksOneLog::default();
        for (id, pipeline) in (0..).zip([0, 1, 2, 2, 3]) {
            log.add(vec![id], pipeline);
        }
        for id in [0, 1] {
            log.note_answer(id);
            log.learn(id, Offset(id as i64), promise);
        }
        log
    }

    const ACKS_ONE: Promise = Promise::During(Period(0));

    fn read(log: &mut AcksOneLog, ids: &[RecordId], period: u64) {
        log.read_again();
        for (&id, offset) in ids.iter().zip(0..) {
            log.check_read(Offset(offset), id, &[id as u8], [Period(period); 2]);
        }
        log.check_end(Period(period));
    }

    #[test]
    fn unanswered_records_may_be_missing_or_late_and_a_later_period_may_lack_any() {
        for (ids, period) in [
            (&[0, 1][..], 0),
            (&[0, 1, 4, 2, 3], 0),
            (&[0, 4], 1),
            (&[], 1),
        ] {
            let mut log = written(ACKS_ONE);
            read(&mut log, ids, period);
            assert_eq!(Vec::from_iter(log.promises.keys().map(|it| it.1)), ids);
        }
    }

    #[test]
    #[should_panic(expected = "record 1 is lost")]
    fn another_record_may_not_take_an_offset_within_a_period() {
        read(&mut written(ACKS_ONE), &[0, 4], 0);
    }

    #[test]
    #[should_panic(expected = "record 1 is lost")]
    fn a_record_that_has_outlived_a_period_is_promised_for_the_next() {
        let mut log = written(ACKS_ONE);
        read(&mut log, &[0, 1], 1);
        read(&mut log, &[0], 1);
    }

    #[test]
    #[should_panic(expected = "record 1 is lost")]
    fn acks_all_outlives_every_period() {
        let mut log = written(Promise::Always);
        read(&mut log, &[0, 1], 0);
        read(&mut log, &[0], 1);
    }

    #[test]
    #[should_panic(expected = "record 2 has two offsets")]
    fn no_record_is_stored_twice() {
        read(&mut written(ACKS_ONE), &[0, 1, 2, 2], 0);
    }

    #[test]
    #[should_panic(expected = "record 2 is out of order")]
    fn a_connection_keeps_its_order_even_without_answers() {
        read(&mut written(ACKS_ONE), &[0, 1, 3, 2], 0);
    }

    #[test]
    #[should_panic(expected = "record 0 is altered")]
    fn no_value_changes() {
        written(ACKS_ONE).check_read(Offset::ZERO, 0, &[9], [Period(0); 2]);
    }
}
