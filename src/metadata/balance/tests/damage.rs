//! No move leaves a partition with only damaged replicas.

use super::*;

fn with_damage(damaged: &[i32]) -> World {
    let mut world = World::new(5);
    world.try_assign("t", &[&[0, 1, 2]]).unwrap();
    for node in ids(damaged) {
        world.report("t", 0, node, Finding::Unsound);
    }
    world
}

fn resize(factor: usize) -> Goal {
    let topic = "t".into();
    Goal::Resize { topic, factor }
}

#[test]
fn a_lower_factor_keeps_the_sound_replica() {
    for (damaged, sound) in [([0, 1], 2), ([0, 2], 1), ([1, 2], 0)] {
        let mut world = with_damage(&damaged);
        world.reach(&resize(1));
        let state = world.states("t").remove(0);
        assert_eq!((state.replicas, state.damaged), (ids(&[sound]), ids(&[])));
    }
    let plan = with_damage(&[0, 1, 2]).plan(&resize(1)).unwrap();
    assert!(plan.moves.is_empty());
    assert_eq!(plan.obstacles, [("t-0".to_owned(), Obstacle::Damaged)]);
}

#[test]
fn a_reassignment_to_a_damaged_replica_ends_only_once_it_is_mended() {
    let mut world = with_damage(&[0]);
    let partition_epoch = world.states("t")[0].partition_epoch;
    world.reassign("t", 0, Some(&[0])).unwrap();
    world.report("t", 0, NodeId(0), Finding::Sound { partition_epoch });
    world.catch_up();
    assert_eq!(world.states("t")[0].replicas, [0, 1, 2]);
    world.mend("t", 0, NodeId(0));
    assert_eq!(world.states("t")[0].replicas, [0]);
}

#[test]
fn a_move_is_not_cancelled_while_only_its_new_replica_is_sound() {
    let mut world = with_damage(&[]);
    world.reassign("t", 0, Some(&[0, 3, 4])).unwrap();
    world.stop(&[4]);
    world.catch_up();
    for node in ids(&[0, 1, 2]) {
        world.report("t", 0, node, Finding::Unsound);
    }
    assert!(world.reassign("t", 0, None).is_err());
    world.mend("t", 0, NodeId(1));
    world.reassign("t", 0, None).unwrap();
    assert_eq!(world.states("t")[0].replicas, [0, 1, 2]);
}
