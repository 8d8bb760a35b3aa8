//! What the commands plan and begin, and what cordons and pins do.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use super::*;
use crate::ids::Offset;

fn only(topic: &str, unpins: bool) -> Goal {
    let topics = BTreeSet::from([topic.into()]);
    Goal::Even { topics, unpins }
}

fn resize(topic: &str, factor: usize) -> Goal {
    let topic = topic.into();
    Goal::Resize { topic, factor }
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(outcome: Result<T, Refusal>, cause: &str) {
    let message = outcome.unwrap_err().message;
    assert!(message.contains(cause), "{message}");
}

#[test]
fn a_small_topic_is_not_piled_onto_a_new_node() {
    let mut world = World::new(3);
    world.create("a-small", 3, 1);
    world.create("large", 12, 3);
    world.start(3);
    world.reach(&only("a-small", false));
    assert_eq!(world.held("large"), [12, 12, 12, 0]);
    world.reach(&Goal::EVEN);
    assert_eq!(world.held("large"), [9; 4]);
    assert!(world.held("a-small").iter().all(|held| *held <= 1));
    let states = world.states("large");
    assert!((0..4).all(|id| states.iter().filter(|it| it.replicas[0] == id).count() == 3));
}

#[test]
fn a_new_topic_is_placed_so_that_nothing_of_it_needs_moving() {
    for (nodes, count, factor) in [(3, 2, 2), (5, 7, 3), (7, 10, 3), (9, 4, 2), (6, 50, 3)] {
        let mut world = World::new(nodes);
        for name in ["a", "b", "c"] {
            world.create(name, count, factor);
            if name == "c" {
                world.create("between", 1, 1);
                (world.change.create_partitions(name, 2 * count, None)).unwrap();
            }
            let held = world.held(name);
            assert!(
                held.iter().max().unwrap() - held.iter().min().unwrap() <= 1,
                "{held:?}"
            );
        }
    }
}

#[test]
fn what_an_operator_has_placed_stays_until_it_is_unpinned_or_its_node_leaves() {
    let mut world = World::new(3);
    world.try_assign("given", &[&[0], &[0], &[0]]).unwrap();
    world.create("moved", 2, 1);
    (0..2).for_each(|index| world.reassign("moved", index, Some(&[1])).unwrap());
    world.catch_up();
    assert_eq!(world.reach(&Goal::EVEN).pinned_partitions, 5);
    assert_eq!(
        [world.held("given"), world.held("moved")],
        [[3, 0, 0], [0, 2, 0]]
    );

    assert_eq!(world.plan(&only("given", true)).unwrap().moves.len(), 2);
    world.change.unpin(&BTreeSet::from(["given".into()]));
    assert_eq!(world.reach(&Goal::EVEN).pinned_partitions, 2);
    assert_eq!(world.held("given"), [1; 3]);
    world.reach(&Goal::Drain(ids(&[1])));
    assert_eq!(world.held("moved"), [1, 0, 1]);
    assert!(world.states("moved").iter().all(|it| it.is_pinned));
}

#[test]
fn a_move_that_the_cluster_has_overtaken_does_not_begin() {
    let overtakings: [fn(&mut World); 4] = [
        |world| world.stop(&[3]),
        |world| world.stop(&[0]),
        |world| drop(world.change.cordon(NodeId(3), false)),
        |world| world.reassign("t", 0, Some(&[1])).unwrap(),
    ];
    for overtake in overtakings {
        let mut world = World::new(4);
        world.try_assign("t", &[&[0]]).unwrap();
        let mut moves = world.plan(&Goal::Drain(ids(&[0]))).unwrap().moves;
        moves[0].to = ids(&[3]);
        overtake(&mut world);
        assert_eq!(world.change.begin_moves(&moves, None), Ok(vec![false]));
    }
}

#[test]
fn a_drain_names_what_cannot_move() {
    let mut world = World::new(3);
    for (name, replicas) in [
        ("everywhere", &[0, 1, 2][..]),
        ("large", &[0, 1]),
        ("only", &[0]),
    ] {
        world.try_assign(name, &[replicas]).unwrap();
    }
    (world.bytes, world.available) = (100 * GIB, [(2, 120 * GIB)].into());
    world.stop(&[0]);
    let plan = world.plan(&Goal::Drain(ids(&[0]))).unwrap();
    let expected = [
        ("everywhere-0", Obstacle::NoOtherNode),
        ("large-0", Obstacle::NoRoom),
        ("only-0", Obstacle::Leaderless),
    ];
    assert_eq!(
        plan.obstacles,
        expected.map(|(name, why)| (name.into(), why))
    );
    assert_eq!(plan.moves, []);
    assert_refused(world.plan(&Goal::Drain(ids(&[9]))), "has no node 9");
}

#[test]
fn the_replication_factor_rises_evenly_and_falls_by_what_is_out_of_sync() {
    let mut world = World::new(4);
    world.create("t", 8, 1);
    let leaders = |world: &World| Vec::from_iter(world.states("t").iter().map(|it| it.replicas[0]));
    let before = leaders(&world);
    world.reach(&resize("t", 3));
    assert_eq!((world.held("t"), leaders(&world)), (vec![6; 4], before));
    world.stop(&[2]);
    world.reach(&resize("t", 2));
    assert_eq!(world.held("t")[2], 0);
    assert!(
        world
            .states("t")
            .iter()
            .all(|it| it.isr.len() == 2 && it.replicas.len() == 2)
    );

    assert_refused(
        world.plan(&resize("t", 5)),
        "cannot have 5 replicas on the 4 node(s)",
    );
    assert_eq!(
        world.plan(&resize("t", 4)).unwrap().obstacles[0].1,
        Obstacle::NoOtherNode
    );
    world.set(Resource::Topic("t"), "min.insync.replicas", "2");
    assert_refused(world.plan(&resize("t", 1)), "min.insync.replicas=2");
    world.create(OFFSETS_TOPIC, -1, -1);
    assert_refused(world.plan(&resize(OFFSETS_TOPIC, 2)), "would grow again");
    assert_refused(world.plan(&resize("absent", 2)), "does not exist");
}

#[test]
fn a_retired_node_takes_nothing_even_when_it_comes_back_on_its_old_disk() {
    let (mut world, node) = (World::new(3), NodeId(2));
    world.create(OFFSETS_TOPIC, -1, -1);
    assert_eq!(world.change.cordon(node, true), Ok(true));
    world.create("t", 6, -1);
    assert_eq!(world.held("t")[2], 0);
    assert_refused(world.try_create("three", 1, 3), "drained or retired");
    assert_refused(world.try_assign("given", &[&[2]]), "takes no replica");
    assert_refused(world.reassign("t", 0, Some(&[2])), "takes no replica");
    world.reach(&Goal::Retire(vec![node]));
    world.change.grow_internal_topics();
    assert_eq!(world.held(OFFSETS_TOPIC), [50, 50, 0]);

    let restored = world.image().restored(&world.image().snapshot());
    assert!(restored.is_retired(node));
    for (directory, is_retired) in [(uuid::Uuid::nil(), true), (id::random(), false)] {
        world.stop(&[2]);
        (0..2).for_each(|_| world.change.unregister(node).unwrap());
        world.start_on(2, directory);
        assert_eq!(world.image().is_retired(node), is_retired);
    }
    (0..2).for_each(|id| assert_eq!(world.change.cordon(NodeId(id), false), Ok(true)));
    assert_refused(world.change.cordon(node, false), "is the last");
    assert_eq!(
        [(); 2].map(|()| world.change.uncordon(NodeId(0))),
        [Ok(true), Ok(false)]
    );
}

#[test]
fn below_level_two_replicas_move_and_nothing_new_is_stored() {
    let mut world = World::at_level(3, 1);
    world.try_assign("t", &[&[0], &[0]]).unwrap();
    assert_eq!(world.change.cordon(NodeId(0), false), Ok(false));
    assert_refused(
        world.change.cordon(NodeId(0), true),
        "needs skidway.version 2",
    );
    assert_refused(
        world.change.begin_moves(&[], Some(1024)),
        "needs skidway.version 2",
    );
    world.reach(&Goal::Drain(ids(&[0])));
    world.reassign("t", 0, Some(&[0])).unwrap();
    assert_eq!(world.held("t").iter().sum::<usize>(), 3);
    let stored = serde_json::to_string(&world.change.into_records()).unwrap();
    assert!(
        ["cordon", "pinned", "planned"]
            .iter()
            .all(|word| !stored.contains(word))
    );
}

#[test]
fn load_is_a_mean_that_a_burst_hardly_moves() {
    let (start, mut end) = (Instant::now(), 0);
    let mut meter = LoadMeter::new(start, Offset(0));
    for minute in 1..=180 {
        end += if minute == 180 { 60_000 } else { 6000 };
        meter.note(start + Duration::from_secs(60 * minute), Offset(end), 10.0);
        let load = meter.usage(0, 0).load;
        assert!(
            (999..if minute == 180 { 1200 } else { 1001 }).contains(&load),
            "{load}"
        );
    }
}
