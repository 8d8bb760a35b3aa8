//! Random clusters to even out and to drain.

use fastrand::Rng;

use super::super::evening::even_out;
use super::super::layout::{Cluster, Freedom, Node, Partition, Standing};
use super::super::replacing::replace;
use super::{Disk, GIB};

const MIB: u64 = 1 << 20;

fn node(rack: Option<usize>) -> Node {
    Node {
        rack,
        standing: Standing::Open,
        disk: None,
        incoming: 0,
    }
}

fn add_topic(cluster: &mut Cluster, partitions: impl Iterator<Item = (Vec<usize>, u64, u64)>) {
    let first = cluster.partitions.len();
    cluster
        .partitions
        .extend(partitions.map(|(replicas, bytes, load)| Partition {
            replicas,
            out_of_sync: Vec::new(),
            damaged: Vec::new(),
            bytes,
            load,
            freedom: Freedom::Free,
        }));
    cluster.topics.push(first..cluster.partitions.len());
}

/// Topics of very different weights, placed by chance on some of the nodes.
fn any_cluster(rng: &mut Rng, rack_count: usize) -> Cluster {
    let (old, mut cluster) = (rng.usize(3..7), Cluster::default());
    let racks = (0..old + rng.usize(0..3)).map(|at| at.checked_rem(rack_count));
    cluster.nodes = racks.map(node).collect();
    for _ in 0..rng.usize(1..6) {
        let (factor, scale, skew) = (rng.usize(1..4), 1 << rng.u32(0..7), rng.u64(2..10));
        let partitions = (0..rng.usize(1..25)).map(|_| {
            let mut replicas = Vec::from_iter(0..old);
            rng.shuffle(&mut replicas);
            replicas.truncate(factor);
            let size = scale * rng.u64(1..skew);
            (replicas, size * GIB / 8, size * MIB / 8)
        });
        add_topic(&mut cluster, partitions);
    }
    cluster
}

/// Gives how many replicas had to be copied.
fn apply(cluster: &mut Cluster, layout: Vec<Vec<usize>>) -> usize {
    let mut copied = 0;
    for (partition, replicas) in cluster.partitions.iter_mut().zip(layout) {
        assert_eq!(replicas.len(), partition.replicas.len());
        assert!((1..replicas.len()).all(|at| !replicas[..at].contains(&replicas[at])));
        copied += replicas
            .iter()
            .filter(|it| !partition.replicas.contains(it))
            .count();
        partition.replicas = replicas;
    }
    copied
}

fn is_settled(cluster: &Cluster) -> bool {
    (even_out(cluster).iter()).eq(cluster.partitions.iter().map(|it| &it.replicas))
}

fn balance(cluster: &mut Cluster) -> usize {
    apply(cluster, even_out(cluster))
}

fn per_node(
    cluster: &Cluster,
    partitions: &[Partition],
    of: impl Fn(&Partition) -> u64,
) -> Vec<u64> {
    let mut sums = vec![0; cluster.nodes.len()];
    for partition in partitions {
        (partition.replicas.iter()).for_each(|at| sums[*at] += of(partition));
    }
    sums
}

fn range(numbers: &[u64]) -> u64 {
    numbers.iter().max().unwrap() - numbers.iter().min().unwrap()
}

#[test]
fn one_plan_spreads_every_topic_and_leaves_nothing_to_move() {
    for seed in 0..200 {
        let cluster = &mut any_cluster(&mut Rng::with_seed(seed), 0);
        balance(cluster);
        for topic in cluster.topics.clone() {
            let held = per_node(cluster, &cluster.partitions[topic], |_| 1);
            assert!(range(&held) <= 1, "seed {seed}: {held:?}");
        }
        assert!(is_settled(cluster), "seed {seed}");
    }
}

#[test]
fn racks_come_first_and_what_is_pinned_or_on_a_closed_node_stays() {
    for seed in 0..200 {
        let rng = &mut Rng::with_seed(seed);
        let rack_count = rng.usize(2..4);
        let cluster = &mut any_cluster(rng, rack_count);
        if seed % 2 == 0 {
            balance(cluster);
            for Partition { replicas, .. } in &cluster.partitions {
                let racks = (0..rack_count)
                    .filter(|rack| replicas.iter().any(|at| at % rack_count == *rack));
                assert_eq!(racks.count(), replicas.len().min(rack_count), "seed {seed}");
            }
        } else {
            cluster.nodes[0].standing = Standing::Closed;
            (cluster.partitions.iter_mut().step_by(3)).for_each(|it| it.freedom = Freedom::Pinned);
            let before = cluster.partitions.clone();
            balance(cluster);
            for (before, after) in before.iter().zip(&cluster.partitions) {
                assert!(before.freedom == Freedom::Free || before.replicas == after.replicas);
                assert_eq!(before.replicas.contains(&0), after.replicas.contains(&0));
            }
        }
        assert!(is_settled(cluster), "seed {seed}");
    }
}

/// These clusters are as lumpy as any, so noise may reveal a gain that the first plan had no way
/// to. That must be rare, and it must not be undone and done again.
#[test]
fn noise_of_a_fifth_in_each_partitions_load_sets_off_no_to_and_fro() {
    let mut disturbed = 0;
    for seed in 0..100 {
        let rng = &mut Rng::with_seed(seed);
        let cluster = &mut any_cluster(rng, seed as usize % 4);
        balance(cluster);
        let (usual, mut plans) = (cluster.partitions.clone(), 0);
        for _ in 0..10 {
            add_noise(cluster, &usual, rng);
            if !is_settled(cluster) {
                balance(cluster);
                plans += 1;
            }
        }
        assert!(plans <= 1, "seed {seed}");
        disturbed += plans;
    }
    assert!(disturbed <= 2, "{disturbed}");
}

fn add_noise(cluster: &mut Cluster, usual: &[Partition], rng: &mut Rng) {
    for (partition, usual) in cluster.partitions.iter_mut().zip(usual) {
        partition.load = usual.load * rng.u64(80..=120) / 100;
        partition.bytes = usual.bytes * rng.u64(95..=105) / 100;
    }
}

#[test]
fn noise_moves_nothing_where_each_node_has_many_partitions() {
    for seed in 0..20 {
        let (rng, cluster) = (&mut Rng::with_seed(seed), &mut Cluster::default());
        cluster.nodes = vec![node(None); rng.usize(4..10)];
        for _ in 0..5 {
            let size = rng.u64(1..50);
            add_topic(
                cluster,
                (0..rng.usize(12..30)).map(|_| (vec![0, 1, 2], size * GIB, size * MIB)),
            );
        }
        balance(cluster);
        let usual = cluster.partitions.clone();
        for _ in 0..10 {
            add_noise(cluster, &usual, rng);
            assert!(is_settled(cluster), "seed {seed}");
        }
    }
}

#[test]
fn heavy_partitions_part_although_the_counts_are_even() {
    for (bytes, load) in [(100 * GIB, 0), (0, 50 * MIB)] {
        for is_one_topic in [true, false] {
            let cluster = &mut Cluster {
                nodes: vec![node(None); 3],
                ..Cluster::default()
            };
            let partition = |index: usize| {
                let is_heavy = u64::from(index.is_multiple_of(3));
                (vec![index % 3], bytes * is_heavy, load * is_heavy)
            };
            match is_one_topic {
                true => add_topic(cluster, (0..9).map(partition)),
                false => {
                    (0..9).for_each(|index| add_topic(cluster, [partition(index)].into_iter()))
                }
            }
            assert_eq!(balance(cluster), 4);
            let heavy = per_node(cluster, &cluster.partitions, |it| {
                u64::from(it.bytes + it.load > 0)
            });
            assert_eq!(heavy, [1; 3]);
            assert_eq!(per_node(cluster, &cluster.partitions, |_| 1), [3; 3]);
        }
    }
}

#[test]
fn no_disk_is_filled_beyond_its_margin() {
    let mut refused = 0;
    for seed in 0..200 {
        let rng = &mut Rng::with_seed(seed);
        let cluster = &mut any_cluster(rng, 0);
        for node in &mut cluster.nodes {
            let (total, available) = (200 * GIB, rng.u64(0..80) * GIB);
            (node.disk, node.incoming) = (Some(Disk { total, available }), rng.u64(0..5) * GIB);
        }
        let (layout, margin) = if seed % 2 == 0 {
            (even_out(cluster), 30 * GIB)
        } else {
            cluster.nodes[0].standing = Standing::Leaving;
            let layout = replace(cluster, |place| cluster.partitions[place].replicas.len());
            refused += layout.iter().filter(|it| it.contains(&0)).count();
            (layout, 10 * GIB)
        };
        for (at, node) in cluster.nodes.iter().enumerate() {
            let both = cluster.partitions.iter().zip(&layout);
            let new = both.filter(|(it, after)| after.contains(&at) && !it.replicas.contains(&at));
            let bytes: u64 = new.map(|(it, _)| it.bytes).sum();
            let available = node.disk.unwrap().available;
            assert!(
                bytes == 0 || bytes + node.incoming + margin <= available,
                "seed {seed}"
            );
        }
    }
    assert!(refused > 100, "{refused}");
}

#[test]
fn a_drain_copies_only_what_the_node_held_and_keeps_the_racks() {
    for seed in 0..100 {
        let cluster = &mut any_cluster(&mut Rng::with_seed(seed), 3);
        cluster.nodes.push(node(Some(0)));
        balance(cluster);
        cluster.nodes[0].standing = Standing::Leaving;
        let held = per_node(cluster, &cluster.partitions, |_| 1)[0];
        let layout = replace(cluster, |place| cluster.partitions[place].replicas.len());
        assert_eq!(apply(cluster, layout) as u64, held, "seed {seed}");
        for Partition { replicas, .. } in &cluster.partitions {
            let racks = std::collections::BTreeSet::from_iter(
                replicas.iter().map(|at| cluster.nodes[*at].rack),
            );
            assert!(
                racks.len() == replicas.len() && !replicas.contains(&0),
                "seed {seed}"
            );
        }
    }
}

/// A planner whose time grew with the square of the partitions would not get through this.
#[test]
fn a_new_node_gets_its_share_of_ten_thousand_partitions_and_little_else_moves() {
    let (rng, cluster) = (&mut Rng::with_seed(1), &mut Cluster::default());
    cluster.nodes = vec![node(None); 12];
    for count in [[4000].as_slice(), &[100; 40], &[1; 2000]].concat() {
        let (first, size) = (cluster.partitions.len(), rng.u64(1..100));
        let replicas = |turn: usize| Vec::from_iter((turn..turn + 3).map(|at| at % 12));
        add_topic(
            cluster,
            (first..first + count).map(|turn| (replicas(turn), size * GIB / 50, size << 10)),
        );
    }
    cluster.nodes.push(node(None));
    let start = std::time::Instant::now();
    let copied = balance(cluster);
    println!(
        "{copied} replicas to copy, planned in {:?}",
        start.elapsed()
    );
    assert!(copied < 30_000 / 13 * 11 / 10, "{copied}");
    for sums in [|_: &Partition| 1, |it: &Partition| it.bytes]
        .map(|of| per_node(cluster, &cluster.partitions, of))
    {
        assert!(range(&sums) < sums[12] / 10, "{sums:?}");
    }
    let led = (0..13).map(|at| {
        cluster
            .partitions
            .iter()
            .filter(|it| it.replicas[0] == at)
            .count() as u64
    });
    let led = Vec::from_iter(led);
    assert!(range(&led) < led[12] / 10, "{led:?}");
    assert!(is_settled(cluster));
}
