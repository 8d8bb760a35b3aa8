use super::*;
use crate::batch::Marker;
use crate::ids::{LeaderEpoch, ProducerEpoch, ProducerId};

fn delete_offset(world: &mut World, topic: &str) -> Result<ErrorCode, ErrorCode> {
    let topics = vec![OffsetDeleteRequestTopic {
        name: topic.into(),
        partitions: vec![Default::default()],
    }];
    let request = OffsetDeleteRequest {
        group_id: GROUP.into(),
        topics,
    };
    let answers = world
        .coordinator
        .delete_offsets(&request, &world.topics, world.now)?;
    Ok(answers[0].partitions[0].error_code)
}

#[test]
fn a_bad_partition_spares_the_rest_of_its_commit() {
    let mut world = World::new();
    let mut request = commit_request(GROUP, "a", -1..2, 7);
    request.topics[0].partitions[2].committed_metadata = Some("x".repeat(4097));
    request
        .topics
        .extend(commit_request(GROUP, "missing", 0..1, 7).topics);
    let unknown = ErrorCode::UNKNOWN_TOPIC_OR_PARTITION;
    assert_eq!(
        world.commit(&request),
        [
            unknown,
            ErrorCode::NONE,
            ErrorCode::OFFSET_METADATA_TOO_LARGE,
            unknown
        ]
    );
    world.restart();
    let all = world.coordinator.fetch(GROUP, None, &world.topics);
    assert_eq!(
        (all.len(), all[0].partitions.len(), world.committed("a")),
        (1, 1, 7)
    );
}

#[test]
fn outsiders_commit_only_while_the_group_is_empty() {
    let mut world = World::new();
    let [member] = world.form([None]);
    let outsider = commit_request(GROUP, "a", 0..1, 1);
    assert_eq!(world.commit(&outsider), [ErrorCode::UNKNOWN_MEMBER_ID]);
    assert_eq!(
        world.coordinator.delete(GROUP, world.now),
        Err(ErrorCode::NON_EMPTY_GROUP)
    );
    world.leave(&member.member_id, None);
    assert_eq!(world.commit(&outsider), [ErrorCode::NONE]);
    assert_eq!(world.coordinator.delete(GROUP, world.now), Ok(()));
    assert_eq!(
        world.commit_as(&member, "a", 2),
        ErrorCode::ILLEGAL_GENERATION
    );
    world.restart();
    assert_eq!((world.state(), world.committed("a")), ("Dead".into(), -1));
}

#[test]
fn only_offsets_of_unsubscribed_topics_can_be_deleted() {
    let mut world = World::new();
    assert_eq!(
        delete_offset(&mut world, "a"),
        Err(ErrorCode::GROUP_ID_NOT_FOUND)
    );
    let [member] = world.form([None]);
    world.commit_as(&member, "a", 1);
    world.commit_as(&member, "b", 1);
    assert_eq!(
        delete_offset(&mut world, "a"),
        Ok(ErrorCode::GROUP_SUBSCRIBED_TO_TOPIC)
    );
    assert_eq!(delete_offset(&mut world, "b"), Ok(ErrorCode::NONE));
    assert_eq!((world.committed("a"), world.committed("b")), (1, -1));
}

#[test]
fn subscribed_offsets_expire_only_after_the_group_has_been_empty_for_the_period() {
    let mut world = World::new();
    let [member] = world.form([None]);
    world.commit_as(&member, "a", 1);
    world.commit_as(&member, "b", 1);
    world.pass_beating(RETENTION + CHECK, &[&member]);
    assert_eq!((world.committed("a"), world.committed("b")), (1, -1));
    world.leave(&member.member_id, None);
    world.pass(RETENTION / 2);
    world.restart();
    world.pass(RETENTION / 2 - 1);
    assert_eq!(world.committed("a"), 1);
    world.pass(CHECK);
    assert_eq!(world.state(), "Dead");
    world.restart();
    assert_eq!(world.state(), "Dead");
}

#[test]
fn offsets_without_members_expire_from_their_commit_or_when_they_asked() {
    let mut world = World::new();
    world.commit_to(GROUP, "a");
    world.commit(&OffsetCommitRequest {
        retention_time_ms: 2 * RETENTION as i64,
        ..commit_request(GROUP, "b", 0..1, 1)
    });
    world.restart();
    world.pass(RETENTION - 1);
    assert_eq!(world.committed("a"), 1);
    world.pass(RETENTION);
    assert_eq!((world.committed("a"), world.committed("b")), (-1, 1));
    world.pass(1);
    assert_eq!(world.state(), "Dead");
}

#[test]
fn a_recreated_topic_inherits_no_offsets_even_across_a_crash() {
    let mut world = World::new();
    world.commit(&OffsetCommitRequest {
        retention_time_ms: 1 << 40,
        ..commit_request(GROUP, "a", 0..1, 1)
    });
    world.commit_to(GROUP, "b");
    world.topics.0.insert("a", Uuid::from_u128(3));
    world.restart();
    assert_eq!((world.committed("a"), world.committed("b")), (-1, 1));
    assert!(!world.coordinator.take_batches().is_empty());
}

fn groups_of(world: &World, topic: &str) -> String {
    world.coordinator.by_topic().groups_of(topic).join(" ")
}

#[test]
fn a_deleted_topic_concerns_only_the_groups_that_have_offsets_in_it() {
    let mut world = World::new();
    for (group, topic) in [(GROUP, "a"), (GROUP, "b"), ("", "a"), ("other", "b")] {
        assert_eq!(world.commit_to(group, topic), ErrorCode::NONE);
    }
    world.restart();
    assert_eq!(
        [groups_of(&world, "a"), groups_of(&world, "b")],
        [" g", "g other"]
    );

    world.topics.0.remove("a");
    (world.coordinator).remove_deleted_topic("a", &world.topics, world.now);
    world.topics.0.insert("a", Uuid::from_u128(1));
    assert_eq!((world.committed("a"), world.committed("b")), (-1, 1));
    assert!(!world.coordinator.has_group(""));
    assert_eq!(world.coordinator.by_topic().topics(), ["b"]);
    assert_eq!(world.coordinator.delete("other", world.now), Ok(()));
    assert_eq!(groups_of(&world, "b"), GROUP);
}

#[test]
fn offsets_in_an_open_transaction_go_with_their_topic_or_with_an_abort() {
    for is_commit in [true, false] {
        let mut world = World::new();
        let (producer_id, producer_epoch) = (ProducerId(7), ProducerEpoch::ZERO);
        for topic in ["a", "b"] {
            let (request, producer) = (
                commit_request(GROUP, topic, 0..1, 5),
                (producer_id, producer_epoch),
            );
            let codes = (world.coordinator).commit_in_transaction(
                &request,
                producer,
                &world.topics,
                world.now,
            );
            assert_eq!(codes, [ErrorCode::NONE]);
        }
        world.topics.0.insert("a", Uuid::from_u128(3));
        (world.coordinator).remove_deleted_topic("a", &world.topics, world.now);
        assert_eq!(world.coordinator.by_topic().topics(), ["b"]);
        world.coordinator.end_transaction(Marker {
            producer_id,
            producer_epoch,
            is_commit,
            coordinator_epoch: LeaderEpoch::ZERO,
        });
        let (offset, groups) = if is_commit { (5, GROUP) } else { (-1, "") };
        assert_eq!((world.committed("a"), world.committed("b")), (-1, offset));
        assert_eq!(groups_of(&world, "b"), groups);
    }
}

#[test]
fn replay_skips_foreign_records_and_reports_unreadable_ones() {
    let mut world = World::new();
    world.commit(&commit_request(GROUP, "a", 0..1, 5));
    world.flush();
    let mut builder = BatchBuilder::new(Codec::None);
    builder.push(Timestamp(0), Some(b"\0\x63of a later release"), Some(b"?"));
    builder.push(Timestamp(0), Some(b"\0\x01\xff"), Some(b"?"));
    let mut replay = Replay::new(
        SETTINGS,
        configs(0, &[]),
        world.budget.clone(),
        1,
        world.now,
    );
    assert_eq!(replay.batch(&builder.finish()), Ok(vec![Offset(1)]));
    assert_eq!(replay.batch(&world.log[0]), Ok(vec![]));
    world.coordinator = replay.finish(&world.topics, world.now);
    assert_eq!(world.committed("a"), 5);
}
