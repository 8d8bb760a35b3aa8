//! Records that fall due one by one, and gather into batches as in the Java producer.
//!
//! A broker's batches are ready when one is full or has lingered. A request then takes the first
//! batch of each of its partitions, as soon as there is room in flight. Until then batches grow.

use std::collections::VecDeque;

use anyhow::Result;

use super::Seat;
use super::outbox::{Batch, Built, Tally};
use super::sender::Sender;
use super::transaction::Transaction;
use crate::batch::{BatchBuilder, HEADER_SIZE};
use crate::tools::loadgen::check::key_hash;
use crate::tools::loadgen::pacing;
use crate::tools::loadgen::shared::{Demand, Material, Shared};
use crate::tools::loadgen::stamp::Stamp;

/// Java's `buffer.memory`. With many producers each has less, to bound the thread's memory.
const BUFFER: usize = 32 << 20;
const THREAD_BUFFER: usize = 256 << 20;
const LEAST_BUFFER: usize = 64 << 10;
/// After appending this much, the thread sees to its other clients.
const LONGEST_TURN: usize = 256 << 10;

pub struct Accumulator {
    /// How many of its turns in the timetable it has taken.
    pub paced: u64,
    pub quota: u64,
    transaction: Option<Transaction>,
    seat: Seat,
    partitions: Vec<Partition>,
    /// For each set of partitions that began with one leader.
    sets: Vec<Set>,
    /// Records without a key go to this position until it has had a batch's worth of bytes.
    sticky: (u32, usize),
    records: u64,
    random: fastrand::Rng,
    buffer: usize,
    batch_size: usize,
    linger: u64,
}

#[derive(Default)]
struct Partition {
    set: usize,
    batches: VecDeque<Open>,
    /// Records so far, and of those the ones that consumers are to see.
    written: u32,
    visible: u32,
    /// How many were written in earlier epochs.
    before_epoch: u32,
}

#[derive(Default)]
struct Set {
    /// The positions that have batches.
    waiting: VecDeque<u32>,
    /// When their batches are ready. 0 if one is full.
    ready_at: u64,
}

struct Open {
    builder: BatchBuilder,
    /// That of the first stamp, and the one that the broker checks.
    sequence: u32,
    base_sequence: i32,
    tally: Tally,
}

impl Accumulator {
    pub fn new(seat: Seat, transaction: Option<Transaction>, shared: &Shared) -> Self {
        let portion = &shared.portions[seat.portion];
        let mut partitions = Vec::from_iter(portion.leaders.iter().map(|_| Partition::default()));
        for (set, positions) in portion.sets.iter().enumerate() {
            positions
                .iter()
                .for_each(|&position| partitions[position as usize].set = set);
        }
        let producers = shared.portions.len() * seat.count as usize;
        let first = seat.index as usize * partitions.len() / seat.count as usize;
        Self {
            paced: 0,
            quota: 0,
            transaction,
            seat,
            partitions,
            sets: portion.sets.iter().map(|_| Set::default()).collect(),
            sticky: (first as u32, 0),
            records: 0,
            random: fastrand::Rng::with_seed(seat.client as u64),
            buffer: (THREAD_BUFFER / producers).clamp(LEAST_BUFFER, BUFFER),
            batch_size: shared.workload.batch_size().0 as usize,
            linger: shared.workload.linger().nanoseconds(),
        }
    }

    /// Takes in the records that are due and sends what is ready. Returns when to come back.
    pub fn feed(&mut self, sender: &mut Sender, shared: &mut Shared) -> Result<Option<u64>> {
        let now = pacing::now();
        let mut is_ending = self
            .transaction
            .as_ref()
            .is_some_and(|it| it.is_ending(now));
        let turn_end = sender.outbox.buffered + LONGEST_TURN;
        while !is_ending && sender.outbox.buffered < self.buffer.min(turn_end) {
            match self.take_turn(now, shared) {
                Some(due) => {
                    sender.outbox.buffered += self.append(due, now, shared);
                    is_ending = self.transaction.as_ref().is_some_and(Transaction::is_full);
                }
                None if shared.is_closing => is_ending = true,
                None => break,
            }
        }
        let mut alarm = (sender.outbox.buffered >= turn_end).then_some(0);
        let mut wake_at = |time: u64| alarm = Some(alarm.map_or(time, |it| it.min(time)));

        let cannot_wait = is_ending || sender.outbox.buffered >= self.buffer;
        for set in 0..self.sets.len() {
            while let Some(&first) = self.sets[set].waiting.front() {
                if !cannot_wait && self.sets[set].ready_at > now {
                    wake_at(self.sets[set].ready_at);
                    break;
                }
                if !sender.has_room(first, shared) || !self.drain(set, sender, shared) {
                    break;
                }
                sender.dispatch(shared)?;
            }
        }
        let may_end = is_ending && sender.outbox.buffered == 0;
        if let Some(end) = self
            .transaction
            .as_mut()
            .and_then(|it| it.advance(may_end, now))
        {
            wake_at(end);
        }
        Ok(alarm)
    }

    pub fn transaction_answered(&mut self, shared: &mut Shared) {
        let restart = |position: u32| {
            let partition = &mut self.partitions[position as usize];
            partition.before_epoch = partition.written;
        };
        if let Some(transaction) = &mut self.transaction {
            transaction.answered(shared, restart);
        }
    }

    /// When the next record was due, if the demand allows one.
    fn take_turn(&mut self, now: u64, shared: &mut Shared) -> Option<u64> {
        if shared.holds_back_producer() {
            return None;
        }
        let client = self.seat.client;
        match &mut shared.demand {
            Demand::Fill { left } if self.quota > 0 => {
                self.quota -= 1;
                *left -= 1;
                Some(now)
            }
            Demand::FlatOut { until } => (now < *until).then_some(now),
            Demand::Paced {
                timetable,
                released,
                taken,
            } if self.paced < timetable.released_to(client, *released) => {
                self.paced += 1;
                *taken += 1;
                Some(timetable.due_for(client, self.paced - 1))
            }
            _ => None,
        }
    }

    /// Returns what the record takes of the buffer.
    fn append(&mut self, due: u64, now: u64, shared: &mut Shared) -> usize {
        let Material::Records(contents) = &mut shared.material else {
            unreachable!("fixed batches have no accumulator");
        };
        let keyed = (shared.keys.as_ref()).map(|keys| keys.choose(self.records, &mut self.random));
        let key = keyed.map(|(key, _)| &key[..]);
        let position = keyed.map_or(self.sticky.0, |(_, position)| *position);
        let unfinished = &mut shared.unfinished;
        let is_aborted =
            (self.transaction.as_mut()).is_some_and(|it| it.include(position, now, unfinished));
        let count = self.partitions.len() as u32;
        let partition = &mut self.partitions[position as usize];
        let (producer, sequence) = match is_aborted {
            true => (self.seat.index | Stamp::ABORTED, partition.written),
            false => (self.seat.index, partition.visible),
        };
        let stamp = Stamp {
            producer,
            sequence,
            due,
        };
        let value = contents.choose(stamp);
        let (value_size, size) = contents.sizes(value);
        let size = size + key.map_or(0, <[u8]>::len);

        let set = &mut self.sets[partition.set];
        if partition.batches.is_empty() {
            if set.waiting.is_empty() {
                set.ready_at = due + self.linger;
            }
            set.waiting.push_back(position);
        }
        if (partition.batches.back())
            .is_none_or(|open| open.builder.size() + size > self.batch_size)
        {
            partition.batches.push_back(Open {
                builder: BatchBuilder::new(shared.workload.compression),
                sequence,
                base_sequence: partition.written.wrapping_sub(partition.before_epoch) as i32
                    & i32::MAX,
                tally: Tally {
                    is_aborted,
                    ..Tally::default()
                },
            });
        }
        let open = partition.batches.back_mut().expect("a batch is open");
        let size_before = open.builder.size();
        contents.append(&mut open.builder, stamp, key, value);
        open.tally.dues.push(due);
        open.tally.value_bytes += value_size as u64;
        open.tally.buffered += size;
        open.tally.key_hashes = open.tally.key_hashes.wrapping_add(key_hash(stamp, key));
        self.sticky.1 += open.builder.size() - size_before;
        partition.written = partition.written.wrapping_add(1);
        partition.visible = partition.visible.wrapping_add(u32::from(!is_aborted));
        if partition.is_full(self.batch_size) {
            set.ready_at = 0;
        }
        if HEADER_SIZE + self.sticky.1 + size > self.batch_size {
            self.sticky = ((self.sticky.0 + 1) % count, 0);
        }
        self.records += 1;
        shared.unfinished += 1;
        size
    }

    /// Submits one request's worth. Returns whether there was any.
    fn drain(&mut self, set: usize, sender: &mut Sender, shared: &Shared) -> bool {
        let Set { waiting, ready_at } = &mut self.sets[set];
        let mut bytes = 0;
        for _ in 0..waiting.len() {
            let position = waiting[0];
            let partition = &mut self.partitions[position as usize];
            let size = partition.batches[0].builder.size() as u64;
            if bytes > 0 && bytes + size > shared.workload.max_request_size.0 {
                break;
            }
            waiting.pop_front();
            if (self.transaction.as_ref()).is_none_or(|it| it.has_added(position))
                && let Some(open) = partition.batches.pop_front()
            {
                bytes += size;
                sender.submit(open.close(position, sender), shared);
            }
            if !partition.batches.is_empty() {
                waiting.push_back(position);
            }
        }
        let ready = |&position: &u32| match &self.partitions[position as usize] {
            partition if partition.is_full(self.batch_size) => 0,
            partition => partition.batches[0].tally.dues[0] + self.linger,
        };
        *ready_at = waiting.iter().map(ready).min().unwrap_or(0);
        bytes > 0
    }
}

impl Partition {
    /// Whether its first batch has no room for another record like those in it. It must have one.
    fn is_full(&self, batch_size: usize) -> bool {
        let first = &self.batches[0];
        let usual_record = first.tally.buffered / first.tally.dues.len();
        self.batches.len() > 1 || first.builder.size() + usual_record > batch_size
    }
}

impl Open {
    fn close(mut self, position: u32, sender: &Sender) -> Batch {
        if let Some((id, epoch)) = sender.identity {
            self.builder.set_producer(id, epoch, self.base_sequence);
        }
        if sender.transactional_id.is_some() {
            self.builder.set_transactional();
        }
        let (bytes, tally) = (self.builder.finish(), self.tally);
        Batch {
            position,
            sequence: self.sequence,
            due: tally.dues[0],
            built: Some(Box::new(Built { bytes, tally })),
        }
    }
}
