//! What producers ask of the coordinator before they end a transaction.
//!
//! `CONCURRENT_TRANSACTIONS` means that the id's last transaction is still ending. The same call
//! may succeed once it is complete.

use super::coordinator::{Coordinator, memory_for};
use super::record::{State, Stored};
use super::{LAST_EPOCH, Producer, TransactionVersion};
use crate::ids::{ProducerEpoch, ProducerId, Timestamp};
use crate::protocol::ErrorCode;
use crate::protocol::messages::TransactionTopic;

impl Coordinator {
    /// Gives the id to a new producer, or a new epoch to the `current` one. `None` if that takes
    /// a producer id that was never issued, and `unused_id` is not one.
    pub fn init(
        &mut self,
        id: &str,
        timeout_ms: i32,
        current: Option<Producer>,
        unused_id: Option<ProducerId>,
        now_ms: Timestamp,
    ) -> Result<Option<Producer>, ErrorCode> {
        if !(1..=self.settings.timeout_max_ms).contains(&timeout_ms) {
            return Err(ErrorCode::INVALID_TRANSACTION_TIMEOUT);
        }
        let mut next = Stored {
            producer_id: unused_id.unwrap_or(ProducerId::NONE),
            timeout_ms,
            ..Stored::default()
        };
        let Some(entry) = self.ids.get(id) else {
            self.admit(id, &next)?;
            return Ok(unused_id.map(|_| self.issue(id, next, None, now_ms)));
        };
        let (stored, claimed_epoch) = (&entry.stored, current.map(|current| current.epoch));
        let is_retry = current.is_some_and(|current| {
            Some(current.epoch) == entry.last_epoch
                && [stored.producer_id, stored.previous_producer_id].contains(&current.id)
                || stored.has_bumped(current)
        });
        if !is_retry && current.is_some_and(|current| current != stored.successor()) {
            return Err(ErrorCode::PRODUCER_FENCED);
        } else if stored.state.is_prepared() {
            return Err(ErrorCode::CONCURRENT_TRANSACTIONS);
        } else if stored.state == State::Ongoing {
            self.fence(id, now_ms);
            self.set_last_epoch(id, claimed_epoch);
            return Err(ErrorCode::CONCURRENT_TRANSACTIONS);
        }
        let step = i16::from(!is_retry);
        if stored.producer_epoch > LAST_EPOCH - step {
            next.previous_producer_id = stored.producer_id;
            return Ok(unused_id.map(|_| self.issue(id, next, claimed_epoch, now_ms)));
        }
        next.producer_id = stored.producer_id;
        next.producer_epoch = stored.producer_epoch + step;
        if is_retry {
            next.previous_producer_id = stored.previous_producer_id;
        }
        Ok(Some(self.issue(id, next, claimed_epoch, now_ms)))
    }

    fn issue(
        &mut self,
        id: &str,
        next: Stored,
        last_epoch: Option<ProducerEpoch>,
        now_ms: Timestamp,
    ) -> Producer {
        let producer = next.producer();
        self.write(id, Some(next), now_ms);
        self.set_last_epoch(id, last_epoch);
        producer
    }

    /// Begins a transaction, unless one is open.
    pub fn add_partitions(
        &mut self,
        id: &str,
        producer: Producer,
        topics: &[TransactionTopic],
        version: TransactionVersion,
        now_ms: Timestamp,
    ) -> Result<(), ErrorCode> {
        let stored = self.held_by(id, producer)?;
        let mut next = match stored.state {
            State::PrepareCommit | State::PrepareAbort => {
                return Err(ErrorCode::CONCURRENT_TRANSACTIONS);
            }
            State::Ongoing => stored.clone(),
            _ => Stored {
                producer_id: producer.id,
                producer_epoch: producer.epoch,
                timeout_ms: stored.timeout_ms,
                state: State::Ongoing,
                start_timestamp: now_ms,
                ..Stored::default()
            },
        };
        next.add(topics.to_vec());
        if next != *stored {
            next.set_version(version);
            self.admit(id, &next)?;
            self.write(id, Some(next), now_ms);
        }
        Ok(())
    }

    /// Whether each partition is in the producer's open transaction, in the order given.
    pub fn verify(
        &self,
        id: &str,
        producer: Producer,
        topics: &[TransactionTopic],
    ) -> Result<Vec<bool>, ErrorCode> {
        let stored = self.held_by(id, producer)?;
        if stored.state.is_prepared() {
            return Err(ErrorCode::CONCURRENT_TRANSACTIONS);
        }
        let is_open = stored.state == State::Ongoing;
        let answers = topics.iter().flat_map(|topic| {
            (topic.partitions.iter()).map(move |&index| is_open && stored.has(&topic.name, index))
        });
        Ok(answers.collect())
    }

    pub fn is_prepared(&self, id: &str) -> bool {
        self.prepared_at(id).is_some()
    }

    /// When the id's transaction was decided, while its markers are being written.
    pub fn prepared_at(&self, id: &str) -> Option<Timestamp> {
        let stored = &self.ids.get(id)?.stored;
        (stored.state.is_prepared()).then_some(stored.update_timestamp)
    }

    pub(super) fn held_by(&self, id: &str, producer: Producer) -> Result<&Stored, ErrorCode> {
        if id.is_empty() {
            return Err(ErrorCode::INVALID_REQUEST);
        }
        let stored = self.ids.get(id).map(|entry| &entry.stored);
        // A new producer id is told before the markers of the old one are written.
        if stored.is_some_and(|it| it.next_producer_id.is_some() && it.successor() == producer) {
            return Err(ErrorCode::CONCURRENT_TRANSACTIONS);
        }
        let stored = stored.filter(|stored| stored.producer_id == producer.id);
        let stored = stored.ok_or(ErrorCode::INVALID_PRODUCER_ID_MAPPING)?;
        if stored.producer_epoch != producer.epoch || producer.epoch > LAST_EPOCH {
            return Err(ErrorCode::PRODUCER_FENCED);
        }
        Ok(stored)
    }

    fn admit(&self, id: &str, next: &Stored) -> Result<(), ErrorCode> {
        if next.size(id) > self.settings.batch_bytes_max {
            tracing::warn!(
                "a transaction's partitions exceed max.message.bytes of __transaction_state"
            );
            return Err(ErrorCode::POLICY_VIOLATION);
        }
        let held = self.ids.get(id).map(|entry| memory_for(id, &entry.stored));
        let growth = memory_for(id, next).saturating_sub(held.unwrap_or(0));
        self.budget.admit(held.is_none(), growth)
    }
}
