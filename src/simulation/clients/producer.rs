//! An idempotent producer with `acks=all`, which has several batches in flight and never gives up.

use std::collections::{BTreeMap, VecDeque};

use bytes::Bytes;

use super::client::is_retriable;
use super::{COMPACTED, Shift};
use crate::batch::{BatchBuilder, Codec};
use crate::host::clock::system_ms;
use crate::ids::{ProducerEpoch, ProducerId};
use crate::protocol::ErrorCode;
use crate::protocol::messages::{
    InitProducerIdRequest, PartitionProduceData, ProduceRequest, TopicProduceData,
};
use crate::simulation::checks::{Place, RecordId, Sent};
use crate::simulation::{any, between, one_in, rest};

pub struct Producer {
    pub id: ProducerId,
    pub epoch: ProducerEpoch,
    /// Its transactional writes add their partitions.
    pub adds_partitions: bool,
    sequences: BTreeMap<Place, i32>,
}

struct Batch {
    bytes: Bytes,
    ids: Vec<RecordId>,
}

pub async fn run(shift: &mut Shift) {
    let mut producer = loop {
        let request = InitProducerIdRequest::default();
        match shift.client.call_any(4, request).await {
            Some(answer) if answer.error_code == ErrorCode::NONE => {
                break Producer::new(answer.producer_id, answer.producer_epoch);
            }
            _ => rest(50..=200).await,
        }
    };
    let longest_rest = any(&[40, 150, 400]);
    while shift.goes_on() {
        let place = shift.any_place();
        let sent = producer.send(shift, place, None).await;
        assert_eq!(sent, Ok(()), "{} cannot write to {place:?}", shift.name);
        shift.note_round();
        rest(0..=longest_rest).await;
    }
}

impl Producer {
    pub fn new(id: ProducerId, epoch: ProducerEpoch) -> Self {
        let sequences = BTreeMap::new();
        Self {
            id,
            epoch,
            adds_partitions: false,
            sequences,
        }
    }

    fn next_batch(&mut self, shift: &Shift, place: Place, transaction: Option<usize>) -> Batch {
        let mut builder = BatchBuilder::new(Codec::None);
        let sequence = self.sequences.entry(place).or_default();
        builder.set_producer(self.id, self.epoch, *sequence);
        if transaction.is_some() {
            builder.set_transactional();
        }
        let mut add = |number| {
            let (key, timestamp) = (between(0..=15) as u8, system_ms());
            let is_tombstone = place.0 == COMPACTED && one_in(4);
            let id = shift.ledger.records.borrow_mut().add(Sent {
                place,
                producer: (self.id, self.epoch),
                key,
                is_tombstone,
                transaction,
                timestamp,
            });
            // A large batch skips the journal.
            let size = if one_in(200) && number == 0 {
                70_000
            } else {
                between(0..=300)
            };
            let value = (!is_tombstone).then(|| vec![id as u8; size as usize]);
            let headers = [(&b"id"[..], Some(&id.to_be_bytes()[..]))];
            builder.push_with_headers(timestamp, Some(&[key]), value.as_deref(), &headers);
            id
        };
        let ids = Vec::from_iter((0..between(1..=3)).map(&mut add));
        *sequence += ids.len() as i32;
        let bytes = builder.finish();
        Batch { bytes, ids }
    }

    /// Writes a few batches, and fails with a code after which no client would go on.
    pub async fn send(
        &mut self,
        shift: &mut Shift,
        place: Place,
        transaction: Option<usize>,
    ) -> Result<(), ErrorCode> {
        let batches = (0..any(&[1, 1, 2, 4])).map(|_| self.next_batch(shift, place, transaction));
        let mut batches = VecDeque::from_iter(batches);
        while !batches.is_empty() {
            let request = |batch: &Batch| ProduceRequest {
                transactional_id: transaction.map(|_| shift.name.clone()),
                acks: -1,
                timeout_ms: 2000,
                topic_data: vec![TopicProduceData {
                    name: place.0.into(),
                    partition_data: vec![PartitionProduceData {
                        index: place.1,
                        records: batch.bytes.clone().into(),
                    }],
                    ..Default::default()
                }],
            };
            let requests = Vec::from_iter(batches.iter().map(request));
            let leader = shift.client.leader(place).await;
            let was_read = shift
                .ledger
                .records
                .borrow()
                .offset_of(batches[0].ids[0])
                .is_some();
            let version = 11 + i16::from(self.adds_partitions);
            let answers = shift.client.pipeline(leader, version, &requests).await;
            let answers = answers
                .iter()
                .map(|answer| &answer.responses[0].partition_responses[0]);
            let (mut records, mut acknowledged) = (shift.ledger.records.borrow_mut(), 0);
            for (number, (batch, answer)) in batches.iter().zip(answers).enumerate() {
                let (code, base) = (answer.error_code, answer.base_offset);
                tracing::debug!(
                    "{}: records {:?} for {place:?}: {code} at {base}",
                    shift.name,
                    batch.ids
                );
                if code == ErrorCode::NONE {
                    records.note_start(place, answer.log_start_offset);
                    (batch.ids.iter().zip(base.onwards()))
                        .for_each(|(id, offset)| records.learn(place, offset, *id));
                    acknowledged += usize::from(acknowledged == number);
                } else if code == ErrorCode::INVALID_TIMESTAMP && shift.ledger.has_wrong_clock.get()
                {
                    // A node that has just started has only its own clock to go by.
                } else if acknowledged == number && !is_retriable(code) {
                    return Err(code);
                }
            }
            if was_read && acknowledged > 0 {
                tracing::debug!("a retry got the offset of its original");
            }
            batches.drain(..acknowledged);
            if !batches.is_empty() {
                shift.client.forget_leader(place);
            }
        }
        Ok(())
    }
}
