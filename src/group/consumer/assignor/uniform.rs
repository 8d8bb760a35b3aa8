//! Members get as nearly the same number of partitions as their subscriptions allow, and keep
//! those that they had unless the balance needs them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use super::{Candidate, Partition, Pool, Subscription};

/// Long chains of differing subscriptions even out slowly. After this many looks at a member and
/// moves of a partition, no more rounds begin: every partition has its member by then.
const WORK_MAX: usize = 1 << 20;

/// One pool's partitions, by member. Those that a member had before come first in its list.
type Shares = BTreeMap<usize, Vec<Partition>>;

struct Table<'a> {
    subscriptions: &'a [Subscription],
    /// Each member's number of partitions.
    loads: Vec<usize>,
    work: usize,
}

pub fn assign(
    mut pools: Vec<Pool>,
    subscriptions: &[Subscription],
    members: &[Candidate],
) -> Vec<Vec<Partition>> {
    // The partitions with the least choice are placed first.
    pools.sort_by_cached_key(|pool| pool.members(subscriptions).count());
    let mut table = Table {
        subscriptions,
        loads: vec![0; members.len()],
        work: 0,
    };
    let mut shares = vec![Shares::new(); pools.len()];
    let free = table.keep_previous(&pools, members, &mut shares);
    for ((pool, shares), free) in pools.iter().zip(&mut shares).zip(free) {
        table.deal(pool, free, shares);
    }
    loop {
        let rounds = pools.iter().zip(&mut shares);
        let moves: usize = rounds.map(|(pool, shares)| table.even(pool, shares)).sum();
        if moves == 0 || table.work > WORK_MAX {
            break;
        }
    }
    let mut targets = vec![Vec::new(); members.len()];
    for (member, mut share) in shares.into_iter().flatten() {
        targets[member].append(&mut share);
    }
    targets
}

impl Table<'_> {
    /// Returns each pool's partitions that nobody keeps.
    fn keep_previous(
        &mut self,
        pools: &[Pool],
        members: &[Candidate],
        shares: &mut [Shares],
    ) -> Vec<Vec<Partition>> {
        let mut topics = BTreeMap::new();
        for (place, pool) in pools.iter().enumerate() {
            topics
                .extend((pool.topics.iter()).map(|&(id, count)| (id, (place, vec![true; count]))));
        }
        for subscription in self.subscriptions {
            for &member in &subscription.members {
                for run in members[member].previous.chunk_by(|a, b| a.0 == b.0) {
                    let wanted = subscription.topics.contains_key(&run[0].0);
                    let Some((pool, is_free)) = topics.get_mut(&run[0].0).filter(|_| wanted) else {
                        continue;
                    };
                    let share = shares[*pool].entry(member).or_default();
                    for partition in run {
                        if (is_free.get_mut(partition.1 as usize)).is_some_and(std::mem::take) {
                            share.push(*partition);
                            self.loads[member] += 1;
                        }
                    }
                }
            }
        }
        let mut free = vec![Vec::new(); pools.len()];
        for (id, (pool, is_free)) in topics {
            let indexes = (0..).zip(is_free).filter(|(_, is_free)| *is_free);
            free[pool].extend(indexes.map(|(index, _)| (id, index)));
        }
        free
    }

    fn lightest_first(&mut self, pool: &Pool) -> BinaryHeap<Reverse<(usize, usize)>> {
        let members = pool.members(self.subscriptions);
        let heap: BinaryHeap<_> = members.map(|it| Reverse((self.loads[it], it))).collect();
        self.work += heap.len();
        heap
    }

    fn deal(&mut self, pool: &Pool, free: Vec<Partition>, shares: &mut Shares) {
        let mut takers = self.lightest_first(pool);
        for partition in free {
            if let Some(mut lightest) = takers.peek_mut() {
                let Reverse((load, member)) = &mut *lightest;
                shares.entry(*member).or_default().push(partition);
                self.loads[*member] += 1;
                *load += 1;
            }
        }
    }

    /// Moves partitions from the heaviest holder to the lightest subscriber while that narrows the
    /// gap, and counts the moves. Neither heap hears of the other's changes, since a member that has
    /// given never becomes light enough to take, nor one that has taken heavy enough to give.
    fn even(&mut self, pool: &Pool, shares: &mut Shares) -> usize {
        let mut takers = self.lightest_first(pool);
        let mut givers: BinaryHeap<_> = shares.keys().map(|&it| (self.loads[it], it)).collect();
        let mut moves = 0;
        while let Some((heavy, giver)) = givers.pop()
            && let Some(Reverse((light, taker))) = takers.peek().copied()
            && heavy > light + 1
        {
            let Some(partition) = shares.get_mut(&giver).and_then(Vec::pop) else {
                continue;
            };
            shares.entry(taker).or_default().push(partition);
            (self.loads[giver], self.loads[taker]) = (heavy - 1, light + 1);
            givers.push((heavy - 1, giver));
            takers.pop();
            takers.push(Reverse((light + 1, taker)));
            moves += 1;
        }
        self.work += moves;
        moves
    }
}
