//! One producer: a source of batches for one topic, and a sender that sees them acknowledged.

mod accumulator;
mod holds;
mod outbox;
mod rotation;
mod sender;
mod transaction;

use anyhow::{Context, Result};

use self::accumulator::Accumulator;
use self::rotation::Rotations;
use self::sender::Sender;
use self::transaction::Transaction;
use super::network::token;
use super::pacing;
use super::payload::Identity;
use super::shared::{Demand, Shared};
use crate::tools::client::Cluster;

pub struct Producer {
    pub sender: Sender,
    source: Source,
    /// When the worker has been asked to come back.
    pub alarm: Option<u64>,
}

enum Source {
    Fixed(Rotations),
    Records(Box<Accumulator>),
}

/// Where a producer stands among those of its thread, and among those of its portion.
#[derive(Clone, Copy)]
pub struct Seat {
    pub client: usize,
    pub portion: usize,
    pub index: u32,
    pub count: u32,
}

impl Producer {
    /// Connects to each leader.
    pub fn connect(
        seat: Seat,
        id_prefix: &str,
        cluster: &mut Cluster,
        shared: &mut Shared,
    ) -> Result<Self> {
        let mut sender = Sender::new(seat, shared);
        let source = if shared.workload.accumulates() {
            let mut transaction = None;
            if shared.workload.has_transactions() {
                let id = format!("{id_prefix}-{}", seat.client);
                let (begun, identity) = Transaction::new(seat, &id, shared)?;
                sender.adds_partitions = begun.is_version_2;
                (transaction, sender.identity, sender.transactional_id) =
                    (Some(begun), Some(identity), Some(id));
            }
            Source::Records(Accumulator::new(seat, transaction, shared).into())
        } else {
            Source::Fixed(Rotations::new(seat, shared)?)
        };
        if shared.workload.idempotent && sender.identity.is_none() {
            sender.identity = Some(cluster.init_producer_id()?);
        }
        let portion = &shared.portions[seat.portion];
        let leaders = portion
            .sets
            .iter()
            .filter_map(|set| portion.leaders[set[0] as usize]);
        for broker in Vec::from_iter(leaders) {
            let failure = || format!("cannot connect producer {}", seat.client + 1);
            let connection = cluster
                .open(shared.network.id(broker))
                .with_context(failure)?;
            sender.dialed(token(seat.client, broker), Ok(connection), shared)?;
        }
        Ok(Self {
            sender,
            source,
            alarm: None,
        })
    }

    /// Returns when there is more to do, other than for an event. 0 is at once.
    pub fn advance(&mut self, shared: &mut Shared) -> Result<Option<u64>> {
        self.sender.read(shared)?;
        let alarm = match &mut self.source {
            Source::Fixed(rotations) => rotations.feed(&mut self.sender, shared).map(|()| None)?,
            Source::Records(accumulator) => accumulator.feed(&mut self.sender, shared)?,
        };
        Ok(if self.sender.write(shared)? {
            Some(0)
        } else {
            alarm
        })
    }

    /// How many stamps it is to write of a backlog.
    pub fn set_quota(&mut self, stamps: u64) {
        match &mut self.source {
            Source::Fixed(rotations) => rotations.set_quota(stamps),
            Source::Records(accumulator) => accumulator.quota = stamps,
        }
    }

    pub fn transaction_answered(&mut self, identity: Identity, shared: &mut Shared) {
        self.sender.identity = Some(identity);
        if let Source::Records(accumulator) = &mut self.source {
            accumulator.transaction_answered(shared);
        }
    }

    /// Records how long the turns that are still unsent have waited, and how many records they hold.
    pub fn give_up(&self, shared: &mut Shared) {
        let Demand::Paced {
            timetable,
            released,
            ..
        } = shared.demand
        else {
            return;
        };
        let client = self.sender.outbox.seat.client;
        let (released, now) = (timetable.released_to(client, released), pacing::now());
        let records = shared.workload.request_records();
        let mut record = |owed: u64, turn: &dyn Fn(u64) -> u64| {
            // There can be billions, so a thousand stand for them all.
            let step = owed.div_ceil(1000).max(1);
            for index in (0..owed).step_by(step as usize) {
                let due = timetable.due_for(client, turn(index));
                shared
                    .recorder
                    .waited(due, now, step.min(owed - index) * records);
            }
            shared.recorder.unsent += owed * records;
        };
        match &self.source {
            Source::Fixed(rotations) => rotations.owed(released, record),
            Source::Records(accumulator) => {
                record(released - accumulator.paced, &|index| {
                    accumulator.paced + index
                });
            }
        }
    }
}
