//! Members, their tasks and their offsets.

use super::*;
use crate::ids::{ProducerEpoch, ProducerId};

const STANDBY: (&str, &str) = ("streams.num.standby.replicas", "1");

#[test]
fn a_task_changes_its_role_without_leaving_its_member() {
    let world = &mut world_with(&[STANDBY]);
    let [mut first, mut second] = ["1", "2"].map(|id| Thread::new(id, id));
    world.settle_threads([&mut first]);
    assert_eq!(
        [Role::Active, Role::Standby].map(|it| first.count(it)),
        [8, 0]
    );
    second.beat(world).unwrap();
    first.beat(world).unwrap();
    assert_eq!(
        [Role::Active, Role::Standby].map(|it| first.count(it)),
        [4, 2]
    );
    second.beat(world).unwrap();
    assert_eq!(
        [Role::Active, Role::Standby].map(|it| second.count(it)),
        [0, 2]
    );
    world.settle_threads([&mut first, &mut second]);
    first.leave(world, -1).unwrap();
    second.beat(world).unwrap();
    assert_eq!(
        [Role::Active, Role::Standby].map(|it| second.count(it)),
        [8, 0]
    );
}

#[test]
fn members_that_come_within_the_initial_delay_share_the_first_assignment() {
    let world = &mut world_with(&[("streams.initial.rebalance.delay.ms", "3000")]);
    let mut threads = ["1", "2"].map(|id| Thread::running(id, id, vec![part(0, &["a"], &[])]));
    for thread in &mut threads {
        thread.beat(world).unwrap();
        assert_eq!(thread.statuses, [Status::AssignmentDelayed as i8]);
        world.pass(1500);
    }
    threads.iter_mut().for_each(|it| it.beat(world).unwrap());
    assert_eq!(threads.map(|it| it.assigned.len()), [2, 2]);
}

#[test]
fn a_change_of_settings_assigns_anew() {
    let (world, mut threads) = (
        &mut world_with(&[]),
        ["1", "2"].map(|id| Thread::new(id, id)),
    );
    world.settle_threads(&mut threads);
    world.coordinator.configs = configs(
        0,
        &[STANDBY, ("streams.rack.aware.assignment.tags", "zone")],
    );
    world.settle_threads(&mut threads);
    assert_eq!(threads[0].statuses, [Status::MissingClientTags as i8]);
    assert_eq!(threads.map(|it| it.count(Role::Standby)), [2, 2]);
}

#[test]
fn endpoints_are_sent_only_when_they_have_changed_even_across_a_restart() {
    let (world, mut threads) = (
        &mut world_with(&[STANDBY]),
        ["1", "2"].map(|id| Thread::new(id, id)),
    );
    world.settle_threads(&mut threads);
    world.restart();
    let answer = world.streams_beat(threads[0].request()).unwrap();
    assert_eq!(answer.partitions_by_user_endpoint, None);
    let shown = |topics: &[EndpointPartitions]| {
        Vec::from_iter(
            topics
                .iter()
                .map(|it| format!("{}{:?}", it.topic, it.partitions)),
        )
    };
    let of_first = &threads[1].endpoints.1[0];
    assert_eq!(shown(&of_first.active_partitions), ["a[0, 2]", "r[0, 2]"]);
    assert_eq!(shown(&of_first.standby_partitions), ["r[1, 3]"]);
    threads[0].leave(world, -1).unwrap();
    threads[1].beat(world).unwrap();
    assert_eq!(threads[1].endpoints.1.len(), 1);
}

#[test]
fn a_shutdown_reaches_every_member_and_ends_with_the_last() {
    let (world, mut threads) = (
        &mut world_with(&[]),
        ["1", "2"].map(|id| Thread::new(id, id)),
    );
    world.settle_threads(&mut threads);
    let mut request = threads[0].request();
    (request.member_epoch, request.shutdown_application) = (-1, true);
    world.streams_beat(request).unwrap();
    threads[1].beat(world).unwrap();
    assert_eq!(threads[1].statuses, [Status::ShutDown as i8]);
    threads[1].leave(world, -1).unwrap();
    threads[1].beat(world).unwrap();
    assert!(threads[1].statuses.is_empty());
}

#[test]
fn a_static_member_returns_to_its_tasks() {
    let (world, mut threads) = (
        &mut world_with(&[]),
        ["1", "2"].map(|id| Thread::new(id, id)),
    );
    threads[0].instance_id = Some("i".into());
    world.settle_threads(&mut threads);
    let before = threads[0].clone();
    let mut successor = Thread {
        instance_id: Some("i".into()),
        ..Thread::new("3", "1")
    };
    assert_eq!(
        successor.beat(world),
        Err(ErrorCode::UNRELEASED_INSTANCE_ID)
    );
    threads[0].leave(world, -2).unwrap();
    successor.beat(world).unwrap();
    assert_eq!(
        (successor.epoch, successor.assigned),
        (before.epoch, before.assigned)
    );
}

#[test]
fn an_old_epoch_may_commit_only_what_it_has_held_ever_since() {
    let (world, mut threads) = (
        &mut world_with(&[]),
        ["1", "2"].map(|id| Thread::new(id, id)),
    );
    world.settle_threads([&mut threads[0]]);
    let old = threads[0].epoch;
    world.settle_threads(&mut threads);
    world.restart();
    let mut commit = |member: &str, topic, partition| {
        let request = OffsetCommitRequest {
            generation_id_or_member_epoch: old,
            member_id: member.into(),
            ..commit_request(GROUP, topic, partition..partition + 1, 7)
        };
        let (coordinator, producer) = (&mut world.coordinator, (ProducerId(1), ProducerEpoch(0)));
        let plain = coordinator.commit(&request, 9, &world.topics, world.now)[0];
        let other = coordinator.commit_in_transaction(&request, producer, &world.topics, world.now);
        assert_eq!(plain.is_error(), other[0].is_error());
        plain
    };
    assert_eq!(
        [commit("1", "a", 0), commit("1", "r", 0)],
        [ErrorCode::NONE; 2]
    );
    let stale = [
        commit("1", "r", 3),
        commit("2", "r", 3),
        commit("1", "b", 0),
    ];
    assert_eq!(stale, [ErrorCode::STALE_MEMBER_EPOCH; 3]);
    assert_eq!(commit("3", "a", 0), ErrorCode::UNKNOWN_MEMBER_ID);
}

#[test]
fn only_an_empty_group_changes_its_protocol_and_it_keeps_its_offsets() {
    let (world, mut thread) = (&mut world_with(&[]), Thread::new("m", "p"));
    let [classic] = world.form([None]);
    world.commit_as(&classic, "a", 5);
    assert_eq!(thread.beat(world), Err(ErrorCode::GROUP_ID_NOT_FOUND));
    world.leave(&classic.member_id, None);
    world.settle_threads([&mut thread]);
    assert_eq!(
        world.join_code(3, "", None),
        ErrorCode::INCONSISTENT_GROUP_PROTOCOL
    );
    world.restart();
    assert_eq!(
        (world.listed(), world.committed("a")),
        ("streams Stable".into(), 5)
    );
    thread.leave(world, -1).unwrap();
    world.form([None]);
    world.restart();
    assert_eq!(
        (world.listed(), world.committed("a")),
        ("classic Stable".into(), 5)
    );
}

#[test]
fn offsets_stay_while_their_topic_is_read_and_then_go_with_the_group() {
    let (world, mut thread) = (&mut world_with(&[]), Thread::new("m", "p"));
    world.commit_to(GROUP, "a");
    for _ in 0..2 * RETENTION / 5000 {
        thread.beat(world).unwrap();
        world.pass(5000);
    }
    assert_eq!(world.committed("a"), 1);
    world.pass(SESSION + CHECK);
    world.flush();
    assert_eq!(
        (compact(&world.log, true).len(), world.budget.used()),
        (0, (0, 0))
    );
}
