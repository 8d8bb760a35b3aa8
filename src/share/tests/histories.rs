//! Members, a leader and a coordinator, with writes that are lost, late and repeated.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use super::acknowledge_type::*;
use super::*;

struct World {
    rng: Rng,
    rules: Rules,
    now: Instant,
    log: Vec<Extent>,
    store: Store,
    leader_epoch: i32,
    incarnation: i64,
    window: Window,
    /// With the version of each.
    writes: Vec<(WriteState, u64)>,
    /// The holder of each offset, until when, and its count.
    locks: BTreeMap<i64, (u64, Instant, i16)>,
    /// Acceptances that wait for a version to be stored, and those that were answered.
    unanswered: Vec<(u64, i64)>,
    answered: BTreeSet<i64>,
    /// Accepted at some time, or with a stored dead letter.
    handled: BTreeSet<i64>,
}

impl World {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let mut log = log_of(Vec::from_iter((0..40).map(|_| rng.i64(1..8))));
        log.iter_mut()
            .for_each(|it| it.is_deliverable = rng.u8(..8) > 0);
        log.retain(|_| rng.u8(..8) > 0);
        let rules = Rules {
            count_limit: rng.i16(2..=6),
            locks_max: rng.usize(5..50),
            has_dead_letters: true,
            ..RULES
        };
        let mut store = Store::replaying(Vec::new());
        store.initialize(0, 1).unwrap();
        Self {
            incarnation: store.read(0).unwrap().incarnation,
            window: Window::new(Offset::ZERO, &[], &rules),
            now: Instant::now(),
            leader_epoch: 0,
            writes: Vec::new(),
            locks: BTreeMap::new(),
            unanswered: Vec::new(),
            answered: BTreeSet::new(),
            handled: BTreeSet::new(),
            rng,
            rules,
            log,
            store,
        }
    }

    fn fetch(&mut self, member: u64) {
        let (records, is_exact) = (self.rng.usize(1..12), self.rng.bool());
        let taking = Taking {
            is_exact,
            ..taking(member, records, self.now)
        };
        let (until, mut taken) = (taking.until, 0);
        for (first, last, count) in take(&mut self.window, &self.log, taking, &self.rules) {
            for offset in first..=last {
                let batch = self
                    .log
                    .iter()
                    .find(|it| it.offsets.contains(&Offset(offset)));
                assert!(
                    batch.is_some_and(|it| it.is_deliverable) && count <= self.rules.count_limit
                );
                assert!(!self.answered.contains(&offset), "{offset} has come back");
                assert_eq!(
                    self.locks.insert(offset, (member, until, count)),
                    None,
                    "{offset} is held"
                );
                taken += 1;
            }
        }
        assert!(!is_exact || taken <= records);
        assert_eq!(self.window.pending().0, self.locks.len() as u64);
    }

    fn answer(&mut self, member: u64, offset: i64, kind: u8) {
        let given = [batch(offset, offset, &[kind])];
        let outcome = acknowledge(&mut self.window, member, &given, &self.rules, self.now);
        let lock = self.locks.get_mut(&offset).filter(|lock| lock.0 == member);
        assert_eq!(outcome.is_ok(), lock.is_some());
        match (lock, kind) {
            (None, _) => {}
            (Some(lock), RENEW) => lock.1 = self.now + self.rules.lock_duration,
            (Some(_), _) => {
                self.locks.remove(&offset);
                self.handled.extend((kind == ACCEPT).then_some(offset));
                self.unanswered
                    .extend((kind != RELEASE).then_some((self.window.version(), offset)));
            }
        }
    }

    fn send(&mut self) {
        let write = WriteState {
            leader_epoch: LeaderEpoch(self.leader_epoch),
            start_offset: self.window.start(),
            state_batches: self.window.unstored(),
            incarnation: self.incarnation,
            ..Default::default()
        };
        self.writes.push((write, self.window.version()));
    }

    fn deliver(&mut self, place: usize, is_heard: bool) {
        let (write, version) = self.writes[place].clone();
        let is_current = write.leader_epoch == self.leader_epoch;
        assert_eq!(self.store.run(write).is_ok(), is_current);
        if is_current && is_heard {
            self.window.note_stored(version);
            let stored = self
                .unanswered
                .extract_if(.., |(needed, _)| *needed <= version);
            self.answered.extend(stored.map(|(_, offset)| offset));
        }
    }

    fn forward_dead_letters(&mut self) {
        let letters = self.window.dead_letters(self.rng.usize(1..5));
        self.handled
            .extend(letters.iter().map(|letter| letter.offset.0));
        self.window.archive(&letters);
    }

    fn change_leader(&mut self) {
        self.leader_epoch += 1;
        let state = self.store.read(self.leader_epoch).unwrap();
        self.window = Window::new(state.start_offset, &state.state_batches, &self.rules);
        self.locks.clear();
        self.unanswered.clear();
    }

    fn trim_and_replay(&mut self) {
        let (start, mut last) = (self.store.log.len(), None);
        while let Some(next) = self.store.coordinator.snapshot_after(last, NOW) {
            last = Some(next);
        }
        self.store.log.extend(self.store.coordinator.take_batches());
        let kept = self.store.log.split_off(self.rng.usize(..=start));
        let mut successor = Store::replaying(kept);
        assert_eq!(
            successor.read(self.leader_epoch),
            self.store.read(self.leader_epoch)
        );
        self.store = successor;
    }

    fn step(&mut self) {
        let (member, tally) = (self.rng.u64(..3), &mut Tally::default());
        match self.rng.u8(..40) {
            0..6 => self.fetch(member),
            6..24 => {
                let lock = self
                    .rng
                    .choice(&self.locks)
                    .map(|(offset, lock)| (lock.0, *offset));
                let (holder, offset) = lock.unwrap_or((member, 0));
                let kind = [ACCEPT, ACCEPT, ACCEPT, RELEASE, REJECT, RENEW][self.rng.usize(..6)];
                let sender = if self.rng.u8(..8) == 0 {
                    member
                } else {
                    holder
                };
                self.answer(sender, offset, kind);
            }
            24..28 => self.send(),
            28..34 if !self.writes.is_empty() => {
                let count = self.writes.len();
                let (place, is_heard) = (
                    self.rng.usize(count.saturating_sub(4)..count),
                    self.rng.bool(),
                );
                self.deliver(place, is_heard);
            }
            34 => {
                self.now += Duration::from_secs(self.rng.u64(..25));
                self.window.expire(self.now, &self.rules, tally);
                self.locks.retain(|_, lock| lock.1 > self.now);
            }
            35 => {
                self.window.release(Holder(member), &self.rules, tally);
                self.locks.retain(|_, lock| lock.0 != member);
            }
            36 => self.change_leader(),
            37 => self.trim_and_replay(),
            _ => self.forward_dead_letters(),
        }
    }

    fn finish(&mut self) {
        self.change_leader();
        let end = self.log.last().unwrap().offsets.end;
        for _ in 0..end.0 {
            self.fetch(0);
            for offset in Vec::from_iter(self.locks.keys().copied()) {
                self.answer(0, offset, ACCEPT);
            }
            self.forward_dead_letters();
        }
        self.send();
        self.deliver(self.writes.len() - 1, true);
        assert_eq!(self.store.summary().start_offset, end);
        let records = self.log.iter().filter(|it| it.is_deliverable);
        let offsets = records.flat_map(|it| it.offsets.start.0..it.offsets.end.0);
        assert_eq!(self.handled, offsets.collect());
    }
}

#[test]
fn no_record_is_lost_held_twice_or_delivered_after_its_answer() {
    for seed in 0..60 {
        let mut world = World::new(seed);
        (0..800).for_each(|_| world.step());
        assert!(!world.answered.is_empty(), "seed {seed}");
        world.finish();
    }
}
