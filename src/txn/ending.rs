//! EndTxn decides a transaction's outcome, which nothing changes once its record is durable.

use super::coordinator::Coordinator;
use super::record::State;
use super::{LAST_EPOCH, Producer, TransactionVersion};
use crate::ids::{ProducerEpoch, ProducerId, Timestamp};
use crate::protocol::ErrorCode;

impl Coordinator {
    /// In [`TransactionVersion::One`], where a retry looks like the end of the next transaction.
    pub fn end(
        &mut self,
        id: &str,
        producer: Producer,
        is_commit: bool,
        now_ms: Timestamp,
    ) -> Result<(), ErrorCode> {
        let stored = self.held_by(id, producer)?;
        if stored.state == State::Ongoing {
            let mut next = stored.clone();
            next.state = State::prepared(is_commit);
            next.set_version(TransactionVersion::One);
            self.write(id, Some(next), now_ms);
            Ok(())
        } else if stored.state.is_commit() != Some(is_commit) {
            Err(ErrorCode::INVALID_TXN_STATE)
        } else if stored.state.is_prepared() {
            Err(ErrorCode::CONCURRENT_TRANSACTIONS)
        } else {
            Ok(())
        }
    }

    /// In [`TransactionVersion::Two`]. Gives the producer of the next transaction, or `None` if that
    /// takes a producer id that was never issued, and `unused_id` is not one.
    pub fn end_and_bump(
        &mut self,
        id: &str,
        producer: Producer,
        is_commit: bool,
        unused_id: Option<ProducerId>,
        now_ms: Timestamp,
    ) -> Result<Option<Producer>, ErrorCode> {
        let stored = self.ids.get(id).map(|entry| &entry.stored);
        let ended = stored.filter(|stored| stored.has_bumped(producer));
        let is_retry = ended.is_some();
        let mut next = ended
            .map_or_else(|| self.held_by(id, producer), Ok)?
            .clone();
        match (next.state, is_retry, is_commit) {
            (State::PrepareCommit | State::PrepareAbort, ..) => {
                return Err(ErrorCode::CONCURRENT_TRANSACTIONS);
            }
            // Its transaction has timed out, or a successor has aborted it.
            (State::CompleteAbort, true, true) => return Err(ErrorCode::PRODUCER_FENCED),
            (State::CompleteCommit, true, false) => return Err(ErrorCode::INVALID_TXN_STATE),
            (_, true, _) if next.producer_epoch <= LAST_EPOCH => return Ok(Some(next.producer())),
            // The coordinator's own abort has taken the last epoch, and chosen no successor.
            (_, true, _) => {}
            (State::Ongoing, false, _) => {}
            (_, false, true) => return Err(ErrorCode::INVALID_TXN_STATE),
            // A write that seemed to fail may yet arrive, and only a new epoch keeps it out.
            (_, false, false) => (next.topics, next.start_timestamp) = (Some(Vec::new()), now_ms),
        }
        if producer.epoch == LAST_EPOCH {
            let Some(unused_id) = unused_id else {
                return Ok(None);
            };
            (next.next_producer_id, next.next_producer_epoch) = (unused_id, ProducerEpoch::ZERO);
        }
        if is_retry {
            next.change_producer();
        } else {
            next.state = State::prepared(is_commit);
            next.producer_epoch += 1;
            next.set_version(TransactionVersion::Two);
        }
        let successor = next.successor();
        self.write(id, Some(next), now_ms);
        Ok(Some(successor))
    }
}
