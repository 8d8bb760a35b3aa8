use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use uuid::Uuid;

use super::{Assignor, Candidate, Partition, Subscription};

/// Each topic's partition count, and each member's topics by their place.
struct Case {
    counts: Vec<usize>,
    wants: Vec<BTreeSet<usize>>,
}

fn id(topic: usize) -> Uuid {
    Uuid::from_u128(topic as u128)
}

impl Case {
    fn random(rng: &mut Rng, is_alike: bool) -> Self {
        let counts: Vec<_> = (0..rng.usize(1..6)).map(|_| rng.usize(1..30)).collect();
        let wants = (0..rng.usize(1..12))
            .map(|_| {
                (0..counts.len())
                    .filter(|_| is_alike || rng.bool())
                    .collect()
            })
            .collect();
        Self { counts, wants }
    }

    /// Also checks that each wanted partition goes to exactly one member that wants it.
    fn assign(&self, assignor: Assignor, previous: &[Vec<Partition>]) -> Vec<Vec<Partition>> {
        let mut alike = BTreeMap::<_, Vec<_>>::new();
        for (member, wants) in self.wants.iter().enumerate() {
            alike.entry(wants).or_default().push(member);
        }
        let subscriptions = alike.into_iter().map(|(wants, members)| Subscription {
            topics: wants.iter().map(|&it| (id(it), self.counts[it])).collect(),
            members,
        });
        let members = (0..self.wants.len()).map(|member| Candidate {
            instance_id: None,
            previous: previous.get(member).map_or(&[], Vec::as_slice),
        });
        let targets = assignor.assign(&Vec::from_iter(subscriptions), &Vec::from_iter(members));
        let mut given = targets.concat();
        given.sort_unstable();
        let wanted: BTreeSet<_> = self.wants.iter().flatten().collect();
        let all = (wanted.into_iter())
            .flat_map(|&topic| (0..self.counts[topic] as i32).map(move |it| (id(topic), it)));
        assert_eq!(given, Vec::from_iter(all));
        for (target, wants) in targets.iter().zip(&self.wants) {
            assert!((target.iter()).all(|it| wants.contains(&(it.0.as_u128() as usize))));
        }
        targets
    }
}

fn moved(before: &[Vec<Partition>], after: &[Vec<Partition>]) -> usize {
    let pairs = before.iter().zip(after);
    let lost = pairs.map(|(old, new)| old.iter().filter(|it| !new.contains(it)).count());
    lost.sum()
}

#[test]
fn uniform_leaves_no_move_that_would_improve_the_balance() {
    for seed in 0..500 {
        let rng = &mut Rng::with_seed(seed);
        // What the members had may be of other topics, too large an index, or another's too.
        let mut previous = Case::random(rng, false).assign(Assignor::Uniform, &[]);
        previous.push(previous[0].clone());
        let case = Case::random(rng, seed % 3 == 0);
        let targets = case.assign(Assignor::Uniform, &previous);
        for target in &targets {
            for (other, wants) in targets.iter().zip(&case.wants) {
                let could_take = (target.iter()).any(|it| wants.contains(&(it.0.as_u128() as _)));
                assert!(!could_take || target.len() <= other.len() + 1, "{seed}");
            }
        }
        assert_eq!(case.assign(Assignor::Uniform, &targets), targets, "{seed}");
    }
}

#[test]
fn uniform_moves_only_what_a_change_of_members_requires() {
    for seed in 0..200 {
        let mut case = Case::random(&mut Rng::with_seed(seed), true);
        let before = case.assign(Assignor::Uniform, &[]);
        case.wants.push(case.wants[0].clone());
        let joined = case.assign(Assignor::Uniform, &before);
        let share = case.counts.iter().sum::<usize>() / case.wants.len();
        assert_eq!(moved(&before, &joined), share, "{seed}");
        case.wants.remove(0);
        let left = case.assign(Assignor::Uniform, &joined[1..]);
        assert_eq!(moved(&joined[1..], &left), 0, "{seed}");
    }
}

#[test]
fn uniform_balances_a_large_group() {
    let mut case = Case {
        counts: vec![500; 100],
        wants: vec![(0..100).collect(); 1000],
    };
    let before = case.assign(Assignor::Uniform, &[]);
    case.wants.extend((0..1000).map(|it| [it % 100].into()));
    let after = case.assign(Assignor::Uniform, &before);
    assert!(after.iter().all(|target| (20..=30).contains(&target.len())));
}

#[test]
fn range_gives_even_runs_and_the_same_ones_for_topics_of_one_size() {
    for seed in 0..200 {
        let rng = &mut Rng::with_seed(seed);
        Case::random(rng, false).assign(Assignor::Range, &[]);
        let mut case = Case::random(rng, true);
        let count = case.counts[0];
        case.counts.fill(count);
        let share = count / case.wants.len();
        for target in case.assign(Assignor::Range, &[]) {
            let runs = target.chunk_by(|a, b| a.0 == b.0 && a.1 + 1 == b.1);
            let runs: Vec<_> = runs.map(|run| (run[0].1, run.len())).collect();
            assert!(runs.is_empty() || runs == vec![runs[0]; case.counts.len()]);
            assert!((share..=share + 1).contains(&runs.first().map_or(0, |run| run.1)));
        }
    }
}

#[test]
fn range_orders_static_members_by_instance_id() {
    let members = [None, Some("b"), Some("a")].map(|instance_id| Candidate {
        instance_id,
        previous: &[],
    });
    let subscription = Subscription {
        topics: [(id(0), 3)].into(),
        members: vec![0, 1, 2],
    };
    let targets = Assignor::Range.assign(&[subscription], &members);
    assert_eq!(targets, [[(id(0), 2)], [(id(0), 1)], [(id(0), 0)]]);
}
