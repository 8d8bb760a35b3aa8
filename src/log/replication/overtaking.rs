//! Keeps a producer's batch from overtaking an earlier one that was refused a moment ago.
//!
//! A producer has several batches in flight. If the first meets a partition that is not ready and
//! the second one that is, the second leaves a gap. Told of that, librdkafka takes a new epoch and
//! sends again what may be stored already. And if the gap is not noticed, because the producer is
//! new here, it counts the first batch as stored. So for a while a gap gets an error that every
//! client just retries.

use std::time::{Duration, Instant};

use crate::batch::Header;
use crate::log::partition::Log;
use crate::protocol::ErrorCode;

/// By then a client has read its refusals, and sends in order again.
const WINDOW: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Default)]
pub(super) enum Overtaking {
    #[default]
    Impossible,
    /// The log has just begun to take appends. The window opens with the first.
    Possible,
    Until(Instant),
}

impl Log {
    /// Comes before a client's append, on a node of a cluster.
    pub fn check_not_overtaking(&self, batch: &[u8]) -> Result<(), ErrorCode> {
        let state = &mut *self.state.borrow_mut();
        let overtaking = &mut state.replication.overtaking;
        match *overtaking {
            Overtaking::Impossible => return Ok(()),
            Overtaking::Possible => *overtaking = Overtaking::Until(Instant::now() + WINDOW),
            Overtaking::Until(end) if Instant::now() < end => {}
            Overtaking::Until(_) => {
                *overtaking = Overtaking::Impossible;
                return Ok(());
            }
        }
        let leaves_a_gap = |header: &Header| {
            let is_known = state
                .producers
                .last_offset_of(header.producer_id())
                .is_some();
            let is_out_of_order =
                || state.producers.check(header) == Err(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER);
            header.producer_id() >= 0
                && header.base_sequence() > 0
                && (!is_known || is_out_of_order())
        };
        match Header::read(batch).is_some_and(leaves_a_gap) {
            true => Err(ErrorCode::NOT_ENOUGH_REPLICAS),
            false => Ok(()),
        }
    }
}
