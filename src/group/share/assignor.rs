//! The `simple` assignor. Every partition gets the same number of members, and the fewest with which
//! every member gets a partition. Members keep those that they had unless the balance needs them.

use std::collections::BTreeSet;

use crate::group::modern::partitions::Partition;

pub const NAME: &str = "simple";

/// Sorted partitions, with all the members that want them.
pub struct Pool {
    pub partitions: Vec<Partition>,
    pub members: Vec<usize>,
}

impl Pool {
    fn members_per_partition(&self) -> usize {
        self.members.len().div_ceil(self.partitions.len().max(1))
    }

    /// How many pairs of a member and a partition it makes.
    pub fn places(&self) -> usize {
        self.partitions.len() * self.members_per_partition()
    }

    fn assign(&self, previous: &[&[Partition]], targets: &mut [Vec<Partition>]) {
        let (sharing, count) = (self.members_per_partition(), self.members.len());
        let (fair, mut spare) = (self.places() / count, self.places() % count);
        // The members of each partition, by their places in this pool.
        let mut holders = vec![Vec::new(); self.partitions.len()];
        let mut by_load = BTreeSet::new();
        for (place, &member) in self.members.iter().enumerate() {
            let (mut load, most) = (0, fair + usize::from(spare > 0));
            for at in self.places_of(previous[member]) {
                if load < most && holders[at].len() < sharing {
                    holders[at].push(place);
                    load += 1;
                }
            }
            spare -= usize::from(load > fair);
            by_load.insert((load, place));
        }
        for (holders, &partition) in holders.iter_mut().zip(&self.partitions) {
            let others = by_load
                .iter()
                .filter(|it| holders.binary_search(&it.1).is_err());
            for (load, place) in Vec::from_iter(others.take(sharing - holders.len()).copied()) {
                by_load.remove(&(load, place));
                by_load.insert((load + 1, place));
                holders.push(place);
            }
            for &place in holders.iter() {
                targets[self.members[place]].push(partition);
            }
        }
    }

    /// Where those of the sorted `held` are in this pool. It walks the shorter of the two lists.
    fn places_of(&self, held: &[Partition]) -> Vec<usize> {
        let own = &self.partitions;
        match held.len() < own.len() {
            true => Vec::from_iter(held.iter().filter_map(|it| own.binary_search(it).ok())),
            false => {
                Vec::from_iter((0..own.len()).filter(|&at| held.binary_search(&own[at]).is_ok()))
            }
        }
    }
}

/// Each member's sorted partitions, given those that it had.
pub fn assign(pools: &[Pool], previous: &[&[Partition]]) -> Vec<Vec<Partition>> {
    let mut targets = vec![Vec::new(); previous.len()];
    (pools.iter()).for_each(|pool| pool.assign(previous, &mut targets));
    targets.iter_mut().for_each(|target| target.sort_unstable());
    targets
}

#[test]
fn partitions_are_shared_evenly_nobody_idles_and_nothing_moves_without_need() {
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut targets: Vec<Vec<Partition>> = Vec::new();
        for _ in 0..6 {
            random.shuffle(&mut targets);
            targets.resize(random.usize(1..12), Vec::new());
            let pools = [Pool {
                partitions: Vec::from_iter(
                    (0..random.i32(1..12)).map(|it| (uuid::Uuid::nil(), it)),
                ),
                members: Vec::from_iter(0..targets.len()),
            }];
            let next =
                |old: &[Vec<_>]| assign(&pools, &Vec::from_iter(old.iter().map(|it| &it[..])));
            targets = next(&targets);
            let sharing = targets.len().div_ceil(pools[0].partitions.len());
            for partition in &pools[0].partitions {
                let holders = targets.iter().filter(|it| it.contains(partition));
                assert_eq!(holders.count(), sharing, "seed {seed}");
            }
            let loads = BTreeSet::from_iter(targets.iter().map(Vec::len));
            let (least, most) = (*loads.first().unwrap(), *loads.last().unwrap());
            assert!(least > 0 && most <= least + 1, "seed {seed}: {targets:?}");
            assert_eq!(next(&targets), targets, "seed {seed}");
        }
    }
}
