//! The rules for idempotent and transactional producers: a retried batch is stored once, a lost
//! one is noticed, and no write opens a transaction that nobody ends.

#[cfg(test)]
mod tests;

use super::{Error, Partition};
use crate::batch::{Header, Marker};
use crate::host::hash::HashMap;
use crate::ids::{LeaderEpoch, Offset, ProducerEpoch, ProducerId, Timestamp};
use crate::storage::{Append, Appended, Durability, ProducerView, Producers};

/// A batch that waits for its coordinator's word is given up on much sooner than this.
const AWAITED_MS: i64 = 15 * 60 * 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Admission {
    New,
    /// Already in the log, at these offsets and with this largest timestamp.
    Duplicate {
        base_offset: Offset,
        last_offset: Offset,
        timestamp: Timestamp,
    },
}

pub fn admit(producers: &Producers, header: &Header) -> Result<Admission, Error> {
    // A producer that we do not know may have been forgotten, so it may start anywhere.
    let Some(producer) = producers.get(header.producer_id()) else {
        return Ok(Admission::New);
    };
    if header.producer_epoch() < producer.epoch {
        return Err(Error::ProducerFenced);
    }
    let mut expected_sequence = 0;
    if header.producer_epoch() == producer.epoch {
        let sent = (header.last_sequence(), header.last_offset_delta());
        let mut batches = producer.remembered().iter();
        if let Some(stored) = batches.find(|it| (it.last_sequence, it.offset_delta) == sent) {
            return Ok(Admission::Duplicate {
                base_offset: stored.last_offset - i64::from(stored.offset_delta),
                last_offset: stored.last_offset,
                timestamp: stored.timestamp,
            });
        }
        expected_sequence = producer.newest().last_sequence.checked_add(1).unwrap_or(0);
    }
    if header.base_sequence() != expected_sequence {
        return Err(Error::OutOfOrderSequence);
    } else if producer.transaction_start.is_some() && !header.is_transactional() {
        return Err(Error::InvalidTransactionState);
    }
    Ok(Admission::New)
}

/// Taken before the coordinator is asked whether a partition is in a transaction, and shown with
/// the write. A marker in between makes it void, since the write would open a transaction that
/// nobody ends.
#[derive(Clone, Copy, Debug)]
pub struct VerificationGuard {
    /// The transaction has written here before, so the coordinator need not be asked.
    pub is_open: bool,
    /// The write adds its partition to the transaction, as in `transaction.version` 2.
    pub adds_partition: bool,
    /// That of the producer's last marker here. An earlier coordinator may not know of that end.
    pub coordinator_epoch: LeaderEpoch,
    sequence: i32,
    producer_id: ProducerId,
    producer_epoch: ProducerEpoch,
    leader_epoch: LeaderEpoch,
    end: Offset,
}

/// What a coordinator says of a marker, beyond what the log stores.
#[derive(Clone, Copy, Debug)]
pub struct MarkerOrigin {
    /// Rises from one of a producer's transactions to the next, or is -1. It keeps a copy that was
    /// delayed on its way from ending a later transaction.
    pub serial: i64,
    /// The marker has the epoch of the producer's next transaction, and ends only an earlier one.
    pub is_bumped: bool,
}

/// Unknown producers whose first batch waits for its coordinator's word.
#[derive(Default)]
pub struct Awaited(HashMap<ProducerId, FirstBatch>);

#[derive(Clone, Copy)]
struct FirstBatch {
    epoch: ProducerEpoch,
    sequence: i32,
    quiet_since_ms: Timestamp,
}

impl Awaited {
    fn announce(&mut self, id: ProducerId, epoch: ProducerEpoch, sequence: i32) {
        let this = FirstBatch {
            epoch,
            sequence,
            quiet_since_ms: Timestamp::MAX,
        };
        let first = self.0.entry(id).or_insert(this);
        if epoch != first.epoch || sequence <= first.sequence {
            *first = this;
        }
    }

    pub fn arrive(&mut self, id: ProducerId) {
        self.0.remove(&id);
    }

    /// A first batch that was refused for now must not be overtaken by the second.
    pub fn check_order(&self, header: &Header) -> Result<(), Error> {
        match self.0.get(&header.producer_id()) {
            Some(first)
                if first.epoch == header.producer_epoch()
                    && first.sequence < header.base_sequence() =>
            {
                Err(Error::OutOfOrderSequence)
            }
            _ => Ok(()),
        }
    }

    fn expire(&mut self, now_ms: Timestamp, expiration_ms: i64) {
        self.0.retain(|_, first| {
            first.quiet_since_ms = first.quiet_since_ms.min(now_ms);
            now_ms.since(first.quiet_since_ms) < expiration_ms.min(AWAITED_MS)
        });
        self.0.shrink_to(2 * self.0.len());
    }
}

impl Partition {
    pub fn producers(&self) -> Vec<ProducerView> {
        self.log.producers().views()
    }

    /// Forgets the producers that have not been heard of for `expiration_ms`.
    pub fn expire_producers(&self, now_ms: Timestamp, expiration_ms: i64) {
        (self.log).change_producers(|producers| producers.expire(now_ms, expiration_ms));
        self.change_awaited(|awaited| awaited.expire(now_ms, expiration_ms));
    }

    /// They count toward the core's limit.
    pub(super) fn change_awaited(&self, change: impl FnOnce(&mut Awaited)) {
        let awaited = &mut self.awaited.borrow_mut();
        let before = awaited.0.len();
        change(awaited);
        self.log.store.count_producers(before, awaited.0.len());
    }

    /// Forgetting a live producer to make room would let its retries be stored twice.
    pub(super) fn check_room_for_producer(&self, id: ProducerId) -> Result<(), Error> {
        let is_refused = id.is_some()
            && self.log.store.has_too_many_producers()
            && self.log.producers().get(id).is_none()
            && !self.awaited.borrow().0.contains_key(&id);
        match is_refused {
            true => Err(self.refuse(Error::TooManyProducers)),
            false => Ok(()),
        }
    }

    /// `sequence` is that of the batch that the producer wants to write.
    pub fn start_verification(
        &self,
        id: ProducerId,
        epoch: ProducerEpoch,
        sequence: i32,
    ) -> Result<VerificationGuard, Error> {
        self.log.check_readable()?;
        self.check_room_for_producer(id)?;
        if (self.log.producers().get(id)).is_some_and(|producer| epoch < producer.epoch) {
            return Err(Error::ProducerFenced);
        }
        let known = self.log.producers().get(id).map(|producer| {
            let is_open = producer.epoch == epoch && producer.transaction_start.is_some();
            (is_open, producer.ended.coordinator_epoch)
        });
        if known.is_none() {
            self.change_awaited(|awaited| awaited.announce(id, epoch, sequence));
        }
        let (is_open, coordinator_epoch) = known.unwrap_or((false, LeaderEpoch::NONE));
        Ok(VerificationGuard {
            is_open,
            adds_partition: false,
            coordinator_epoch,
            sequence,
            producer_id: id,
            producer_epoch: epoch,
            leader_epoch: self.leader_epoch(),
            end: self.offsets().end,
        })
    }

    /// The append must follow without a wait in between.
    pub fn check_guard(&self, guard: &VerificationGuard) -> Result<(), Error> {
        match self.log.producers().get(guard.producer_id) {
            _ if self.leader_epoch() != guard.leader_epoch => Err(Error::NotLeader),
            Some(producer) if guard.producer_epoch < producer.epoch => Err(Error::ProducerFenced),
            Some(producer) if producer.ended.may_end(guard.producer_epoch, guard.end) => {
                match guard.adds_partition {
                    true => Err(Error::TransactionEnded),
                    false => Err(Error::InvalidTransactionState),
                }
            }
            _ => Ok(()),
        }
    }

    /// Such a producer's sequences start anew in each transaction, and it is not forgotten within
    /// one. So if it is unknown, a later sequence shows a gap.
    pub(super) fn check_first_sequence(&self, guard: &VerificationGuard) -> Result<(), Error> {
        let is_unknown = || self.log.producers().get(guard.producer_id).is_none();
        match guard.adds_partition && guard.sequence != 0 && is_unknown() {
            true => Err(Error::OutOfOrderSequence),
            false => Ok(()),
        }
    }

    /// Queues a marker, and says whether it is new.
    pub fn append_marker(
        &self,
        marker: Marker,
        MarkerOrigin { serial, is_bumped }: MarkerOrigin,
        now_ms: Timestamp,
    ) -> Result<(Appended, bool), Error> {
        let ends_epoch = marker.producer_epoch.saturating_sub(is_bumped.into());
        if let Some(producer) = self.log.producers().get(marker.producer_id) {
            let ended = producer.ended;
            if marker.coordinator_epoch == ended.coordinator_epoch
                && (0..=ended.serial).contains(&serial)
            {
                let earlier = Appended {
                    base_offset: ended.offset,
                    next_offset: ended.offset + 1,
                    max_timestamp: now_ms,
                    durability: Durability::Synced,
                };
                return Ok((earlier, false));
            } else if marker.producer_epoch < producer.epoch
                || ends_epoch < producer.epoch && producer.transaction_start.is_some()
            {
                return Err(Error::ProducerFenced);
            } else if marker.coordinator_epoch < ended.coordinator_epoch {
                return Err(Error::CoordinatorFenced);
            }
        }
        let append = Append {
            batch: marker.to_batch(now_ms),
            durability: Durability::Synced,
            is_internal: true,
            owns_allocation: false,
        };
        let appended = self.append(append, now_ms)?;
        (self.log)
            .change_producers(|all| all.describe_marker(marker.producer_id, serial, ends_epoch));
        Ok((appended, true))
    }
}

impl Drop for Partition {
    fn drop(&mut self) {
        self.change_awaited(|awaited| awaited.0.clear());
    }
}
