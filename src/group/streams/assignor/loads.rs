//! How many tasks each member has, and which members have the fewest.

use std::collections::{BTreeMap, BTreeSet};

use super::Candidate;

/// A member's load, its rank and its place. Ranks interleave the processes, so that of equally
/// loaded members, each process's get their turns in proportion to their number.
type Key = (usize, usize, usize);

pub struct Loads {
    keys: Vec<Key>,
    process_of: Vec<usize>,
    by_process: Vec<BTreeSet<Key>>,
    /// The first of each process.
    lightest: BTreeSet<Key>,
}

impl Loads {
    pub fn new(members: &[Candidate]) -> Self {
        let mut processes = BTreeMap::<_, Vec<usize>>::new();
        for (place, member) in members.iter().enumerate() {
            processes.entry(member.process).or_default().push(place);
        }
        let mut keys = vec![Key::default(); members.len()];
        let (mut process_of, mut by_process) = (vec![0; members.len()], Vec::new());
        for threads in processes.into_values() {
            for (index, &place) in threads.iter().enumerate() {
                let rank = (2 * index + 1) * members.len() / threads.len();
                (keys[place], process_of[place]) = ((0, rank, place), by_process.len());
            }
            by_process.push(BTreeSet::from_iter(threads.iter().map(|&it| keys[it])));
        }
        Self {
            lightest: by_process
                .iter()
                .flat_map(|it| it.first())
                .copied()
                .collect(),
            keys,
            process_of,
            by_process,
        }
    }

    pub fn of(&self, member: usize) -> usize {
        self.keys[member].0
    }

    pub fn share_a_process(&self, one: usize, other: usize) -> bool {
        self.process_of[one] == self.process_of[other]
    }

    pub fn add(&mut self, member: usize) {
        self.set(member, self.of(member) + 1);
    }

    pub fn remove(&mut self, member: usize) {
        self.set(member, self.of(member) - 1);
    }

    fn set(&mut self, member: usize, load: usize) {
        let (key, threads) = (
            &mut self.keys[member],
            &mut self.by_process[self.process_of[member]],
        );
        threads.first().map(|first| self.lightest.remove(first));
        threads.remove(key);
        key.0 = load;
        threads.insert(*key);
        self.lightest.extend(threads.first());
    }

    /// The lightest member of each process, lightest first.
    pub fn lightest(&self) -> impl Iterator<Item = usize> {
        self.lightest.iter().map(|key| key.2)
    }

    /// The lightest member of this one's process.
    pub fn lightest_beside(&self, member: usize) -> usize {
        let threads = &self.by_process[self.process_of[member]];
        threads.first().map_or(member, |key| key.2)
    }
}
