//! What becomes of a producer's batches: each is acknowledged, or held to be sent again.

use anyhow::Result;
use bytes::Bytes;

use super::Seat;
use super::holds::Holds;
use crate::ids::Offset;
use crate::protocol::ErrorCode;
use crate::protocol::messages::PartitionProduceResponse;
use crate::tools::client::check_reason;
use crate::tools::loadgen::outage::{Service, Trouble};
use crate::tools::loadgen::recorder::Volume;
use crate::tools::loadgen::shared::Shared;
use crate::tools::loadgen::stamp::Stamp;

pub struct Batch {
    pub position: u32,
    /// Those of its first stamp.
    pub sequence: u32,
    pub due: u64,
    /// A fixed batch is made from its stamp each time that it is sent.
    pub built: Option<Box<Built>>,
}

pub struct Built {
    pub bytes: Bytes,
    pub tally: Tally,
}

/// What is known of a batch's records.
#[derive(Default)]
pub struct Tally {
    pub dues: Vec<u64>,
    pub value_bytes: u64,
    /// What they take of the producer's buffer.
    pub buffered: usize,
    pub key_hashes: u64,
    pub is_aborted: bool,
}

pub struct Outbox {
    pub seat: Seat,
    pub holds: Holds,
    /// Submitted and not yet acknowledged.
    pub batches: u64,
    /// The bytes of records that have been taken and are not yet acknowledged.
    pub buffered: usize,
    /// When the fixed batches that were just acknowledged were due, and how many they are.
    uncounted: (u64, u64),
}

impl Batch {
    pub fn stamp(&self, seat: Seat) -> Stamp {
        Stamp {
            producer: seat.index,
            sequence: self.sequence,
            due: self.due,
        }
    }
}

impl Outbox {
    pub fn new(seat: Seat) -> Self {
        Self {
            seat,
            holds: Holds::default(),
            batches: 0,
            buffered: 0,
            uncounted: (0, 0),
        }
    }

    /// Takes the broker that answered, and since when it has owed the answer. [`Self::count`] must follow.
    pub fn settle(
        &mut self,
        batch: Batch,
        answer: &PartitionProduceResponse,
        (broker, since): (usize, u64),
        now: u64,
        shared: &mut Shared,
    ) -> Result<()> {
        let code = answer.error_code;
        if code == ErrorCode::DUPLICATE_SEQUENCE_NUMBER {
            shared.portions[self.seat.portion].ledgers[batch.position as usize].forget_offsets();
        } else if code.is_error() {
            // Batches behind one that failed are refused for the gap.
            let follows_a_failure =
                code == ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER && self.holds.has_before(&batch);
            if !follows_a_failure && (!code.is_retriable() || code == ErrorCode::CORRUPT_MESSAGE) {
                let (topic, index) = (&shared.portions[self.seat.portion].topic, answer.index);
                check_reason!(answer, "the broker refused a batch for {topic}-{index}")?;
            }
            let trouble = shared.network.trouble(Some(broker), since, code);
            self.send_again(batch, &trouble, shared);
            return Ok(());
        }
        self.acknowledge(batch, answer.base_offset, now, shared);
        Ok(())
    }

    /// [`Self::count`] must follow.
    pub fn acknowledge(&mut self, batch: Batch, offset: Offset, now: u64, shared: &mut Shared) {
        self.batches -= 1;
        if let Some(trouble) = self.holds.acknowledged(batch.position) {
            shared.note_outage(
                Service::Writes,
                trouble,
                (self.seat.portion, batch.position),
                true,
            );
        }
        let ledger = &mut shared.portions[self.seat.portion].ledgers[batch.position as usize];
        let mut stamp = batch.stamp(self.seat);
        let Some(built) = batch.built else {
            ledger.acknowledge(stamp, offset);
            if self.uncounted.0 != batch.due {
                self.count(now, shared);
            }
            self.uncounted = (batch.due, self.uncounted.1 + 1);
            return;
        };
        let Tally {
            dues,
            value_bytes: bytes,
            buffered,
            key_hashes,
            is_aborted,
        } = built.tally;
        let records = dues.len() as u64;
        for (due, index) in dues.into_iter().zip(0..) {
            shared.recorder.waited(due, now, 1);
            if !is_aborted {
                ledger.acknowledge(Stamp { due, ..stamp }, offset.saturating_add(index));
                stamp.sequence = stamp.sequence.wrapping_add(1);
            }
        }
        match is_aborted {
            true => shared.aborted += records,
            false => ledger.acknowledge_keys(key_hashes),
        }
        self.buffered -= buffered;
        shared.unfinished -= records;
        shared.written += records;
        shared.recorder.produced(
            now,
            Volume {
                records,
                batches: 1,
                bytes,
            },
        );
    }

    /// Records the fixed batches of a request together, which costs less.
    pub fn count(&mut self, now: u64, shared: &mut Shared) {
        if let (due, batches @ 1..) = std::mem::take(&mut self.uncounted) {
            let volume = shared.fixed_volume(batches);
            shared.unfinished -= batches;
            shared.written += volume.records;
            shared.recorder.produced(now, volume);
            shared.recorder.waited(due, now, volume.records);
        }
    }

    /// For a batch that the broker may or may not have stored.
    pub fn send_again(&mut self, batch: Batch, trouble: &Trouble, shared: &mut Shared) {
        if !shared.workload.is_idempotent() {
            let stamps = batch
                .built
                .as_ref()
                .map_or(1, |it| it.tally.dues.len() as u64);
            let first = u64::from(batch.sequence);
            let ledger = &mut shared.portions[self.seat.portion].ledgers[batch.position as usize];
            ledger.resend(self.seat.index, first..first + stamps);
        }
        self.holds.fail(batch, trouble);
    }
}
