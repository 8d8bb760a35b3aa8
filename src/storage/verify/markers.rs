//! Works out which transaction markers a repair must put in the place of lost offsets. No I/O.
//!
//! Without its marker, a transaction would share the outcome of its producer's next one.

use std::collections::BTreeMap;
use std::ops::Range;

use super::patch::Remains;
use crate::batch::{Header, Marker};
use crate::host::hash::HashMap;
use crate::ids::{LeaderEpoch, Offset, ProducerEpoch, ProducerId};
use crate::storage::aborts::Aborted;

/// What the abort indexes and the newest snapshot say.
#[derive(Default)]
pub struct Outcomes {
    /// By the offsets of their markers.
    aborted: BTreeMap<Offset, Aborted>,
    /// Their first offsets, by producer and marker.
    starts: BTreeMap<(ProducerId, Offset), Offset>,
    /// A transaction before this offset was committed, unless it was aborted or is in `open`.
    pub complete_end: Offset,
    /// By producer, the first offset of each that was open there.
    pub open: HashMap<ProducerId, Offset>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Outcome {
    Committed,
    /// By the marker at this offset.
    Aborted(Offset),
    Unknown,
}

impl Outcomes {
    pub fn add(&mut self, aborted: Aborted) {
        let before = Offset::ZERO..aborted.marker_offset;
        if aborted.producer_id.is_some() && before.contains(&aborted.first_offset) {
            self.aborted.insert(aborted.marker_offset, aborted);
            let key = (aborted.producer_id, aborted.marker_offset);
            self.starts.insert(key, aborted.first_offset);
        }
    }

    fn of(&self, producer: ProducerId, offset: Offset) -> Outcome {
        let mut later = (self.starts).range((producer, offset)..=(producer, Offset::MAX));
        let was_open = self
            .open
            .get(&producer)
            .is_some_and(|&start| start <= offset);
        match later.next() {
            Some((&(_, marker), &first)) if first <= offset => Outcome::Aborted(marker),
            _ if offset < self.complete_end && !was_open => Outcome::Committed,
            _ => Outcome::Unknown,
        }
    }
}

/// A producer's batches since its last marker.
struct Transaction {
    offsets: Range<Offset>,
    producer_epoch: ProducerEpoch,
    outcome: Outcome,
}

#[derive(Default)]
pub struct Plan {
    pub markers: BTreeMap<Offset, Marker>,
    /// Those that follow the log's last batch.
    pub appended: Vec<Marker>,
    /// The producer and the offsets of each transaction whose outcome is lost.
    pub undecided: Vec<(ProducerId, Range<Offset>)>,
    /// Of each whose marker has no offset to go to.
    pub unmendable: Vec<(ProducerId, Range<Offset>)>,
}

/// Is shown a log's transactional batches and its lost offsets, in order.
pub struct Planner<'a> {
    outcomes: &'a Outcomes,
    /// Whether a transaction whose outcome is lost is committed.
    commits_undecided: bool,
    unended: BTreeMap<ProducerId, Transaction>,
    /// Lost offsets that may have held markers, as the start of each run by its end.
    free: BTreeMap<Offset, Offset>,
    /// Where the last of them ended, taken or not.
    last_lost_end: Offset,
    plan: Plan,
}

impl<'a> Planner<'a> {
    pub fn new(outcomes: &'a Outcomes, commits_undecided: bool) -> Self {
        Self {
            outcomes,
            commits_undecided,
            unended: BTreeMap::new(),
            free: BTreeMap::new(),
            last_lost_end: Offset::ZERO,
            plan: Plan::default(),
        }
    }

    /// `marker` is what a control batch holds, unless compaction has emptied it.
    pub fn see(&mut self, header: &Header, marker: Option<Marker>) {
        let (producer, offset) = (header.producer_id(), header.base_offset());
        if !header.is_transactional() || producer.is_none() {
            return;
        } else if let Some(marker) = marker {
            return self.see_marker(marker, offset);
        } else if header.is_control() || header.record_count() == 0 {
            return;
        }
        let outcome = self.outcomes.of(producer, offset);
        self.end_unless(producer, outcome);
        let transaction = self.unended.entry(producer).or_insert(Transaction {
            offsets: offset..offset,
            producer_epoch: ProducerEpoch::ZERO,
            outcome,
        });
        transaction.offsets.end = header.next_offset();
        transaction.producer_epoch = header.producer_epoch();
    }

    fn see_marker(&mut self, marker: Marker, offset: Offset) {
        let outcome = match marker.is_commit {
            true => Outcome::Committed,
            false => Outcome::Aborted(offset),
        };
        self.end_unless(marker.producer_id, outcome);
        self.unended.remove(&marker.producer_id);
    }

    pub fn see_lost(&mut self, mut offsets: Range<Offset>, remains: Remains) {
        match remains {
            Remains::Records => return,
            Remains::Marker(marker) => {
                self.restore(marker, offsets.start);
                offsets.start += 1;
            }
            Remains::Nothing => {}
        }
        for (&offset, aborted) in self.outcomes.aborted.range(offsets.clone()) {
            self.add_free(offsets.start..offset);
            let transaction = self.unended.get(&aborted.producer_id);
            let producer_epoch = transaction.map_or(ProducerEpoch::ZERO, |it| it.producer_epoch);
            self.restore(marker(aborted.producer_id, producer_epoch, false), offset);
            offsets.start = offset + 1;
        }
        self.add_free(offsets);
    }

    fn restore(&mut self, marker: Marker, offset: Offset) {
        self.see_marker(marker, offset);
        self.plan.markers.insert(offset, marker);
    }

    fn add_free(&mut self, offsets: Range<Offset>) {
        if !offsets.is_empty() {
            self.free.insert(offsets.end, offsets.start);
            self.last_lost_end = offsets.end;
        }
    }

    /// The first lost offset from `least` on that no marker has taken.
    fn take_free(&mut self, least: Offset) -> Option<Offset> {
        let (&end, start) = self.free.range_mut(least + 1..).next()?;
        let taken = std::mem::replace(start, *start + 1);
        if taken + 1 == end {
            self.free.remove(&end);
        }
        Some(taken)
    }

    /// Whether the transaction's own marker may be among the offsets lost since its last batch.
    fn is_in_doubt(&self, producer: ProducerId, transaction: &Transaction) -> bool {
        let open = self.outcomes.open.get(&producer);
        let known_open_until = open.map_or(Offset::ZERO, |_| self.outcomes.complete_end);
        self.last_lost_end > transaction.offsets.end.max(known_open_until)
    }

    /// Gives the producer's transaction a marker, unless it may run on into one of outcome `next`.
    fn end_unless(&mut self, producer: ProducerId, next: Outcome) {
        let Some(transaction) = self.unended.get(&producer) else {
            return;
        };
        let runs_on = match transaction.outcome {
            Outcome::Unknown => !self.is_in_doubt(producer, transaction),
            known => known == next,
        };
        if !runs_on && let Some((marker, offsets)) = self.end(producer) {
            match self.take_free(offsets.end) {
                Some(offset) => drop(self.plan.markers.insert(offset, marker)),
                None => self.plan.unmendable.push((producer, offsets)),
            }
        }
    }

    fn end(&mut self, producer: ProducerId) -> Option<(Marker, Range<Offset>)> {
        let transaction = self.unended.remove(&producer)?;
        let is_commit = match transaction.outcome {
            Outcome::Committed => true,
            Outcome::Aborted(_) => false,
            Outcome::Unknown => {
                (self.plan.undecided).push((producer, transaction.offsets.clone()));
                self.commits_undecided
            }
        };
        let marker = marker(producer, transaction.producer_epoch, is_commit);
        Some((marker, transaction.offsets))
    }

    /// With `may_lack_end`, batches may be gone after the last that was shown.
    pub fn finish(mut self, may_lack_end: bool) -> Plan {
        let is_ended = |&(&producer, transaction): &(&ProducerId, &Transaction)| {
            transaction.outcome != Outcome::Unknown
                || may_lack_end
                || self.is_in_doubt(producer, transaction)
        };
        let ended = Vec::from_iter(self.unended.iter().filter(is_ended).map(|(&id, _)| id));
        for producer in ended {
            if let Some((marker, offsets)) = self.end(producer) {
                match self.take_free(offsets.end) {
                    Some(offset) => drop(self.plan.markers.insert(offset, marker)),
                    None => self.plan.appended.push(marker),
                }
            }
        }
        self.plan
    }
}

fn marker(producer_id: ProducerId, producer_epoch: ProducerEpoch, is_commit: bool) -> Marker {
    Marker {
        producer_id,
        producer_epoch,
        is_commit,
        coordinator_epoch: LeaderEpoch::ZERO,
    }
}
