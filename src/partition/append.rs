//! A leader's append: a batch gets its offset at once, and is acknowledged later.

use std::time::Duration;

use futures_lite::FutureExt;

use super::leader::Leader;
use super::producers::{Admission, admit};
use super::{Error, Partition, Role, VerificationGuard};
use crate::batch::{self, Header};
use crate::host;
use crate::ids::{Offset, Timestamp};
use crate::metrics::{self, AppendTimes, Counter, Moment};
use crate::storage::{Append, Appended, MAX_BATCH_BYTES};

/// What a producer is told of its batch.
pub struct Receipt {
    pub appended: Appended,
    pub log_start_offset: Offset,
    pub times: AppendTimes,
}

impl Partition {
    /// As [`Self::append`], for a client's batch. [`Self::receipt`] follows it.
    pub fn produce(
        &self,
        append: Append,
        guard: Option<Box<VerificationGuard>>,
        awaits_replicas: bool,
        now_ms: Timestamp,
    ) -> Result<Appended, Error> {
        if awaits_replicas {
            self.check_enough_replicas()?;
        }
        (guard.as_ref()).map_or(Ok(()), |guard| self.check_guard(guard))?;
        self.check_not_overtaking(&append.batch)?;
        guard.map_or(Ok(()), |guard| self.check_first_sequence(&guard))?;
        self.append(append, now_ms)
    }

    /// Waits for the disk, and with a deadline for the replicas too.
    pub async fn receipt(
        &self,
        appended: Result<Appended, Error>,
        deadline_ms: Option<Timestamp>,
        arrived: Option<Moment>,
    ) -> Result<Receipt, Error> {
        if matches!(appended, Err(Error::OutOfOrderSequence)) {
            // The batches that seem to be missing may have gone to a successor.
            Box::pin(self.confirm_leadership()).await?;
        }
        let appended = appended?;
        let records = appended.next_offset.since(appended.base_offset);
        metrics::count(Counter::RecordsAppended, records as u64);
        self.acknowledged(appended).await?;
        // The log soon forgets which of its writes this was.
        let mut times = self.log.append_times(appended, arrived);
        if let Some(deadline_ms) = deadline_ms.filter(|_| !self.is_alone()) {
            self.replicated(appended, deadline_ms).await?;
            times.note_replicated(self.last_awaited.get());
        }
        Ok(Receipt {
            appended,
            log_start_offset: self.offsets().start,
            times,
        })
    }

    /// Queues a batch, or recognises it as a retry. Appends take effect in the order of calls.
    pub fn append(&self, mut append: Append, now_ms: Timestamp) -> Result<Appended, Error> {
        let log = &self.log;
        log.store.check_open()?;
        (log.check_writable()).map_err(|error| self.refuse(error.into()))?;
        let header = *batch::first(&append.batch).ok_or(Error::Malformed)?.0;
        if header.size() != append.batch.len() {
            return Err(Error::Malformed);
        } else if header.size() > MAX_BATCH_BYTES {
            return Err(Error::TooLarge);
        }
        self.check_leads()?;
        let durability = log.durability_for(&header, append.durability);
        // A coordinator's markers and offsets have no sequences, and were checked before.
        let is_coordinators = header.is_transactional() && append.is_internal;
        let admission = match is_coordinators {
            true => Admission::New,
            false => self.check_sequence(&header)?,
        };
        let (base_offset, next_offset, max_timestamp) = match admission {
            Admission::Duplicate {
                base_offset,
                last_offset,
                timestamp,
            } => {
                log.change_producers(|producers| producers.hear_of(header.producer_id()));
                (base_offset, last_offset + 1, timestamp)
            }
            Admission::New => {
                (log.store.check_room(append.is_internal)).map_err(|it| self.refuse(it.into()))?;
                if !is_coordinators {
                    self.check_room_for_producer(header.producer_id())?;
                }
                if header.is_transactional() {
                    self.change_awaited(|awaited| awaited.arrive(header.producer_id()));
                }
                append.durability = durability;
                let base_offset = log.progress().end;
                let may_journal = log.suits_journal(&header, durability);
                let next_offset = log.append(append, &header, may_journal, now_ms);
                if let Role::Leader(_, appended) = &*self.role.borrow() {
                    appended.notify();
                }
                (base_offset, next_offset, header.max_timestamp())
            }
        };
        log.submit(durability);
        Ok(Appended {
            base_offset,
            next_offset,
            max_timestamp,
            durability,
        })
    }

    pub(super) fn check_sequence(&self, header: &Header) -> Result<Admission, Error> {
        let producers = self.log.producers();
        if header.is_transactional() && producers.get(header.producer_id()).is_none() {
            self.awaited.borrow().check_order(header)?;
        }
        admit(&producers, header)
    }

    /// Waits until the batch and all before it are as safe on this node as was asked.
    pub async fn acknowledged(&self, appended: Appended) -> Result<(), Error> {
        let outcome = || {
            if let Err(error) = self.check_leads() {
                Some(Err(error))
            } else if self.log.progress().reached(appended.durability) >= appended.next_offset {
                Some(Ok(()))
            } else {
                self.log.check_writable().err().map(|it| Err(it.into()))
            }
        };
        self.log.changed.until(outcome).await
    }

    /// Waits until every in-sync replica has a batch that is [`Self::acknowledged`]. Only a batch
    /// that must wait costs a timer.
    pub async fn replicated(
        &self,
        appended: Appended,
        deadline_ms: Timestamp,
    ) -> Result<(), Error> {
        let outcome = || match self.ask_leader(Leader::is_below_minimum) {
            None => Some(self.check_leads()),
            Some(_) if self.offsets().high_watermark >= appended.next_offset => Some(Ok(())),
            Some(true) => Some(Err(Error::NotEnoughReplicasAfterAppend)),
            Some(false) => self.log.check_readable().err().map(|it| Err(it.into())),
        };
        let time_out = async {
            let left = deadline_ms.since(host::now_ms()).max(0);
            host::sleep(Duration::from_millis(left as u64)).await;
            Err(Error::TimedOut)
        };
        self.log.changed.until(outcome).or(time_out).await
    }
}
