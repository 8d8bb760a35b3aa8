//! Fixed batches, for each partition in turn.
//!
//! A producer's turns go round its partitions, so each gets the same load. A request can go to
//! only one broker, so the partitions that began with one leader form a rotation, which takes the
//! turns of all of them.

use std::sync::Arc;

use anyhow::{Result, ensure};

use super::Seat;
use super::outbox::Batch;
use super::sender::Sender;
use crate::tools::loadgen::pacing;
use crate::tools::loadgen::shared::{Demand, Shared};

/// A backlog is written in requests of about this size, whatever the workload's are.
const FILL_REQUEST_SIZE: u64 = 512 << 10;
/// Flat out, a rotation may be ahead of the slowest by this many times `in_flight` requests, and by
/// a hundredth of what it has sent. So a broker's short stall does not idle the others.
const LEAD: u64 = 4;

pub struct Rotations {
    seat: Seat,
    all: Vec<Rotation>,
}

struct Rotation {
    /// In ascending order.
    positions: Arc<[u32]>,
    /// Of the whole portion.
    partitions: u64,
    /// The position of the producer's first turn, and how many of `positions` are below it.
    first: u64,
    skipped: u64,
    /// A batch's number gives its partition and its sequence there.
    batches: u64,
    paced: u64,
    quota: u64,
}

impl Rotations {
    pub fn new(seat: Seat, shared: &Shared) -> Result<Self> {
        let portion = &shared.portions[seat.portion];
        let partitions = portion.leaders.len() as u64;
        let first = u64::from(seat.index) * partitions / u64::from(seat.count);
        let batches = shared.workload.batches_per_request as usize;
        let rotation = |positions: &Arc<[u32]>| {
            ensure!(
                batches <= positions.len(),
                "a request of {batches} batches needs as many partitions on each broker for each generator core, not {}",
                positions.len()
            );
            Ok(Rotation::new(positions.clone(), partitions, first))
        };
        let all = portion.sets.iter().map(rotation).collect::<Result<_>>()?;
        Ok(Self { seat, all })
    }

    pub fn set_quota(&mut self, batches: u64) {
        (self.all.iter_mut()).for_each(|rotation| rotation.quota = rotation.turns_among(batches));
    }

    /// Tells of each rotation how many of the `released` turns it owes, and which they are.
    pub fn owed(&self, released: u64, mut tell: impl FnMut(u64, &dyn Fn(u64) -> u64)) {
        for it in &self.all {
            tell(it.turns_among(released) - it.paced, &|index| {
                it.turn(it.paced + index)
            });
        }
    }

    /// Sends as many requests as the demand and the room in flight allow.
    pub fn feed(&mut self, sender: &mut Sender, shared: &mut Shared) -> Result<()> {
        let (mut now, are_several) = (None, self.all.len() > 1);
        loop {
            let slowest = (self.all.iter().filter(|_| are_several))
                .map(|rotation| rotation.batches / rotation.positions.len() as u64)
                .min();
            let mut has_sent = false;
            for rotation in &mut self.all {
                while rotation.has_room(sender, shared)
                    && let Some((due, batches)) =
                        rotation.take_turn(self.seat, slowest, &mut now, shared)
                {
                    shared.unfinished += batches;
                    for _ in 0..batches {
                        let (position, sequence) = rotation.place();
                        rotation.batches += 1;
                        sender.submit(
                            Batch {
                                position,
                                sequence,
                                due,
                                built: None,
                            },
                            shared,
                        );
                    }
                    sender.dispatch(shared)?;
                    has_sent = true;
                }
            }
            if !(has_sent && are_several) {
                return Ok(());
            }
        }
    }
}

impl Rotation {
    fn new(positions: Arc<[u32]>, partitions: u64, first: u64) -> Self {
        Self {
            skipped: positions.partition_point(|it| u64::from(*it) < first) as u64,
            positions,
            partitions,
            first,
            batches: 0,
            paced: 0,
            quota: 0,
        }
    }

    /// The position and the sequence of the next batch.
    fn place(&self) -> (u32, u32) {
        let count = self.positions.len() as u64;
        let position = self.positions[((self.skipped + self.batches) % count) as usize];
        (position, (self.batches / count) as u32)
    }

    /// Which of the producer's turns is this rotation's `index`th.
    fn turn(&self, index: u64) -> u64 {
        let (index, count) = (self.skipped + index, self.positions.len() as u64);
        index / count * self.partitions + u64::from(self.positions[(index % count) as usize])
            - self.first
    }

    /// How many of the producer's first `turns` are this rotation's.
    fn turns_among(&self, turns: u64) -> u64 {
        let end = self.first + turns;
        let rest = (self.positions).partition_point(|it| u64::from(*it) < end % self.partitions);
        end / self.partitions * self.positions.len() as u64 + rest as u64 - self.skipped
    }

    fn has_room(&self, sender: &Sender, shared: &Shared) -> bool {
        // Once leaders have moved, a request's later batches may queue for other brokers.
        sender.outbox.batches < 2 * u64::from(shared.workload.in_flight) * self.partitions
            && sender.has_room(self.place().0, shared)
    }

    /// When the next request was due and how many batches it has, if the demand allows one.
    fn take_turn(
        &mut self,
        seat: Seat,
        slowest: Option<u64>,
        now: &mut Option<u64>,
        shared: &mut Shared,
    ) -> Option<(u64, u64)> {
        if shared.holds_back_producer() {
            return None;
        }
        let (workload, count) = (&shared.workload, self.positions.len() as u64);
        let batches = u64::from(workload.batches_per_request);
        let mut now = || *now.get_or_insert_with(pacing::now);
        match &mut shared.demand {
            Demand::Fill { left } if self.quota > 0 => {
                let fitting = FILL_REQUEST_SIZE
                    / (workload.record_size.0 * u64::from(workload.batch_records));
                let batches = fitting.clamp(1, count).min(self.quota);
                self.quota -= batches;
                *left -= batches;
                Some((now(), batches))
            }
            Demand::FlatOut { until } => {
                let lead = LEAD * u64::from(workload.in_flight) * batches + self.batches / 100;
                let is_ahead =
                    slowest.is_some_and(|rounds| self.batches >= (rounds + 1) * count + lead);
                (!is_ahead && now() < *until).then(|| (now(), batches))
            }
            Demand::Paced {
                timetable,
                released,
                taken,
            } => {
                let turn = self.turn(self.paced);
                (turn < timetable.released_to(seat.client, *released)).then(|| {
                    self.paced += 1;
                    *taken += 1;
                    (timetable.due_for(seat.client, turn), batches)
                })
            }
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rotations_together_take_each_partition_in_turn() {
        for first in 0..6 {
            let sets = [&[0, 4][..], &[1, 2, 5], &[3]];
            let mut rotations = sets.map(|set| Rotation::new(set.into(), 6, first));
            for turn in 0..20 {
                assert!(
                    rotations
                        .iter()
                        .all(|it| it.turns_among(turn) == it.batches)
                );
                let owner = rotations
                    .iter_mut()
                    .find(|it| it.turn(it.batches) == turn)
                    .unwrap();
                assert_eq!(owner.place(), ((first + turn) as u32 % 6, turn as u32 / 6));
                owner.batches += 1;
            }
        }
    }
}
