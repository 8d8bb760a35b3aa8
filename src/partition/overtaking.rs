//! Keeps a producer's batch from overtaking an earlier one that was refused a moment ago.
//!
//! A producer has several batches in flight. If the first meets a partition that is not ready and
//! the second one that is, the second leaves a gap. Told of that, librdkafka takes a new epoch and
//! sends again what may be stored already. And if the gap is not noticed, because the producer is
//! new here, it counts the first batch as stored. So for a while a gap gets the refusal's own
//! error, which every client just retries.

use std::time::{Duration, Instant};

use super::{Error, Partition, Role};
use crate::batch::Header;
use crate::host;
use crate::ids::ProducerId;

/// By then a client has read its refusals, and sends in order again.
const WINDOW: Duration = Duration::from_secs(5);
const MAX_HELD: usize = 64;

#[derive(Default)]
pub(super) struct Overtaking(Option<Box<Window>>);

struct Window {
    refusal: Error,
    /// It opens with the first append after the refusal.
    end: Option<Instant>,
    /// Each producer whose gap was refused, with its lowest such sequence. One that the log has
    /// forgotten really starts there, and the window may end between that batch and its next.
    held: Vec<(ProducerId, i32)>,
    /// A producer that is not in `held` may then have been refused too.
    has_overflowed: bool,
}

impl Overtaking {
    /// Batches may have been refused with this retriable error, for no fault of their own.
    fn expect(&mut self, refusal: Error) {
        self.0 = Some(Box::new(Window {
            refusal,
            end: None,
            held: Vec::new(),
            has_overflowed: false,
        }));
    }

    fn check(&mut self, header: &Header, leaves_a_gap: bool, now: Instant) -> Result<(), Error> {
        let Some(window) = &mut self.0 else {
            return Ok(());
        };
        let end = *window.end.get_or_insert(now + WINDOW);
        let holds_none = window.held.is_empty() && !window.has_overflowed;
        if now >= end + WINDOW || now >= end && holds_none {
            self.0 = None;
            return Ok(());
        }
        let (id, sequence) = (header.producer_id(), header.base_sequence());
        let held = &mut window.held;
        let slot = held.iter().position(|&(other, _)| other == id);
        let earlier = slot.map(|slot| held.swap_remove(slot).1);
        let lowest = sequence.min(earlier.unwrap_or(sequence));
        let is_first = lowest == sequence && (earlier.is_some() || !window.has_overflowed);
        if !leaves_a_gap || now >= end && is_first {
            return Ok(());
        }
        match held.len() < MAX_HELD {
            true => held.push((id, lowest)),
            false => window.has_overflowed = true,
        }
        Err(window.refusal.clone())
    }
}

impl Partition {
    /// Comes before a cluster's node gives it a role, in which it may begin to take appends.
    pub fn expect_overtaking_if_unready(&self) {
        let is_ready = self.check_leads().and(self.check_enough_replicas()).is_ok();
        if !is_ready || matches!(*self.role.borrow(), Role::Unassigned) {
            self.refuse(Error::NotEnoughReplicas);
        }
    }

    /// Notes that a batch is refused for no fault of its own, and gives the error back.
    pub(super) fn refuse(&self, error: Error) -> Error {
        self.overtaking.borrow_mut().expect(error.clone());
        error
    }

    /// Comes before a client's append.
    pub fn check_not_overtaking(&self, batch: &[u8]) -> Result<(), Error> {
        let overtaking = &mut self.overtaking.borrow_mut();
        let Some(header) = overtaking.0.as_ref().and(Header::read(batch)) else {
            return Ok(());
        };
        let leaves_a_gap = header.producer_id().is_some()
            && header.base_sequence() > 0
            && (self.log.producers().get(header.producer_id()).is_none()
                || self.check_sequence(header) == Err(Error::OutOfOrderSequence));
        overtaking.check(header, leaves_a_gap, host::now())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::batch::{BatchBuilder, Codec};
    use crate::ids::{ProducerEpoch, Timestamp};

    const FULL: Error = Error::Storage(crate::storage::Error::DiskFull);

    /// Takes a time in seconds, and the id and sequence of a producer that the log does not know.
    fn after_a_refusal() -> impl FnMut(u64, i64, i32) -> Result<(), Error> {
        let (mut overtaking, start) = (Overtaking::default(), Instant::now());
        overtaking.expect(FULL);
        move |seconds, id, sequence| {
            let mut builder = BatchBuilder::new(Codec::None);
            builder.set_producer(ProducerId(id), ProducerEpoch(0), sequence);
            builder.push(Timestamp(0), None, None);
            let header = *Header::read(&builder.finish()).unwrap();
            let now = start + Duration::from_secs(seconds);
            overtaking.check(&header, sequence > 0, now)
        }
    }

    /// Each step is a time and a sequence of one producer.
    fn outcomes<const N: usize>(steps: [(u64, i32); N]) -> [Result<(), Error>; N] {
        let mut send = after_a_refusal();
        steps.map(|(seconds, sequence)| send(seconds, 7, sequence))
    }

    #[test]
    fn the_window_opens_with_the_first_append_however_late() {
        assert_eq!(outcomes([(60, 1), (60, 0)]), [Err(FULL), Ok(())]);
    }

    #[test]
    fn a_forgotten_producer_goes_on_in_order_though_the_window_ends_between_its_batches() {
        assert_eq!(
            outcomes([(0, 8), (4, 8), (5, 9), (5, 10), (6, 8)]),
            [Err(FULL), Err(FULL), Err(FULL), Err(FULL), Ok(())]
        );
    }

    #[test]
    fn so_does_one_that_found_no_room_among_the_held() {
        let mut send = after_a_refusal();
        let late = MAX_HELD as i64;
        assert!((0..=late).all(|id| send(0, id, 8) == Err(FULL)));
        assert!((0..late).all(|id| send(5, id, 8).is_ok()));
        assert_eq!([send(5, late, 9), send(6, late, 8)], [Err(FULL), Ok(())]);
    }

    #[test]
    fn a_batch_that_is_never_sent_again_does_not_hold_its_producer_for_ever() {
        assert_eq!(outcomes([(0, 8), (10, 9)]), [Err(FULL), Ok(())]);
    }
}
