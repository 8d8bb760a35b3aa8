//! Internal topics, and what keeps a topology from running.

use super::*;

fn counts<const N: usize>(world: &World, names: [&str; N]) -> [usize; N] {
    names.map(|name| world.topics.by_name(name).unwrap().partition_count)
}

fn joining(source_topics: &[i16], repartition_source_topics: &[i16]) -> Vec<CopartitionGroup> {
    vec![CopartitionGroup {
        source_topics: source_topics.into(),
        repartition_source_topics: repartition_source_topics.into(),
        ..Default::default()
    }]
}

#[test]
fn internal_topics_follow_their_widest_input_their_own_count_or_what_they_are_joined_to() {
    let mut parts = vec![
        part(0, &["late"], &["last"]),
        part(1, &["a"], &["joined", "fixed", "late"]),
        part(2, &["b", "joined"], &[]),
        part(3, &["fixed", "last"], &["log"]),
    ];
    parts[2].copartition_groups = joining(&[0], &[0]);
    parts[3].repartition_source_topics[0].partitions = 7;
    let (world, mut thread) = (&mut world_with(&[]), Thread::running("m", "p", parts));
    thread.beat(world).unwrap();
    assert_eq!(thread.statuses, [Status::MissingInternalTopics as i8]);
    assert_eq!(world.listed(), "streams NotReady");
    assert_eq!(
        counts(world, ["late", "last", "joined", "fixed", "log"]),
        [4, 4, 2, 7, 7]
    );
    world.settle_threads([&mut thread]);
    assert_eq!(
        (thread.assigned.len(), thread.statuses),
        (4 + 4 + 2 + 7, vec![])
    );
}

#[test]
fn tasks_are_taken_away_while_the_topics_are_not_as_they_must_be() {
    let (world, mut thread) = (&mut world_with(&[]), Thread::new("m", "p"));
    world.settle_threads([&mut thread]);
    world.topics.1.insert(A, 5);
    thread.beat(world).unwrap();
    assert_eq!(thread.statuses, [Status::WronglyPartitionedTopics as i8]);
    assert!(thread.assigned.is_empty());
    world.topics.0.remove("a");
    thread.beat(world).unwrap();
    assert_eq!(thread.statuses, [Status::MissingSourceTopics as i8]);
    world.topics.0.insert("a", B);
    world.topics.1.insert(B, 4);
    world.settle_threads([&mut thread]);
    assert_eq!(thread.assigned.len(), 8);
}

#[test]
fn joined_sources_must_have_the_same_count() {
    let mut parts = vec![part(0, &["a", "b"], &[])];
    parts[0].copartition_groups = joining(&[0, 1], &[]);
    let mut thread = Thread::running("m", "p", parts);
    thread.beat(&mut world_with(&[])).unwrap();
    assert_eq!(thread.statuses, [Status::WronglyPartitionedTopics as i8]);
}

#[test]
fn a_topology_that_could_never_run_is_refused_and_leaves_nothing() {
    let changed = |change: fn(&mut Subtopology)| {
        let mut only = part(0, &["a"], &["log"]);
        change(&mut only);
        vec![only]
    };
    for parts in [
        vec![part(0, &["a"], &[]), part(0, &["b"], &[])],
        vec![part(0, &["a"], &[]), part(1, &["a"], &[])],
        vec![part(0, &[], &["log"])],
        vec![part(0, &["never-written"], &[])],
        vec![part(0, &["x"], &["y"]), part(1, &["y"], &["x"])],
        changed(|it| it.state_changelog_topics[0].partitions = 4),
        changed(|it| it.repartition_source_topics = vec![internal("r", -1)]),
        changed(|it| it.copartition_groups = joining(&[-1], &[])),
        changed(|it| it.copartition_groups = joining(&[0], &[0])),
    ] {
        let world = &mut world_with(&[]);
        let refused = Thread::running("m", "p", parts.clone()).beat(world);
        assert_eq!(
            refused,
            Err(ErrorCode::STREAMS_INVALID_TOPOLOGY),
            "{parts:?}"
        );
        assert_eq!(world.listed(), "Dead");
    }
}

#[test]
fn another_topology_is_refused_unless_it_is_older() {
    let (world, mut first) = (&mut world_with(&[]), Thread::new("1", "p"));
    first.topology.epoch = 1;
    world.settle_threads([&mut first]);
    let mut same = Thread {
        id: "2".into(),
        topology: first.topology.clone(),
        ..Thread::default()
    };
    same.topology.subtopologies.reverse();
    same.beat(world).unwrap();
    let mut other = Thread::running("3", "q", vec![part(0, &["b"], &[])]);
    other.topology.epoch = 1;
    assert_eq!(other.beat(world), Err(ErrorCode::INVALID_REQUEST));
    other.topology.epoch = 0;
    other.beat(world).unwrap();
    assert_eq!(other.statuses, [Status::StaleTopology as i8]);
}

#[test]
fn tasks_beyond_the_budget_are_refused_before_they_are_made() {
    let world = &mut World::with(SETTINGS, Budget::new(10, 1 << 20));
    world.topics.1.insert(A, i32::MAX as usize);
    let refused = Thread::running("m", "p", vec![part(0, &["a"], &[])]).beat(world);
    assert_eq!(
        (refused, world.budget.used()),
        (Err(ErrorCode::POLICY_VIOLATION), (0, 0))
    );
}
