use super::*;

const REFUSED: ErrorCode = ErrorCode::POLICY_VIOLATION;

#[test]
fn a_full_group_refuses_newcomers_but_not_a_static_member_that_returns() {
    let mut world = World::with(
        Settings {
            group_size_max: 2,
            ..SETTINGS
        },
        Budget::new(9, 1 << 20),
    );
    world.form([Some("one"), None]);
    let refused = answer(world.join(9, &join_request("", None)));
    assert_eq!(refused.error_code, ErrorCode::GROUP_MAX_SIZE_REACHED);
    assert_eq!(
        answer(world.join(9, &join_request("", Some("one")))).error_code,
        ErrorCode::NONE
    );
    assert_eq!(world.state(), "Stable 2");
    world.settings.group_size_max = 1;
    world.restart();
    assert_eq!(world.state(), "PreparingRebalance 2");
}

#[test]
fn coordinators_share_the_limit_on_groups_and_replay_ignores_it() {
    let budget = Budget::new(2, 1 << 20);
    let [mut first, mut second] = [(); 2].map(|()| World::with(SETTINGS, budget.clone()));
    for group in ["x", "y"] {
        assert_eq!(
            first.commit(&commit_request(group, "a", 0..1, 1)),
            [ErrorCode::NONE]
        );
    }
    assert_eq!(
        second.commit(&commit_request(GROUP, "a", 0..1, 1)),
        [REFUSED]
    );
    assert_eq!(
        answer(second.join(9, &join_request("", None))).error_code,
        REFUSED
    );
    first.flush();
    assert_eq!(
        first.replay(&first.log, &Budget::new(1, 1), 1).list().len(),
        2
    );
    first.coordinator.delete("x", first.now).unwrap();
    assert_eq!(
        second.commit(&commit_request(GROUP, "a", 0..1, 1)),
        [ErrorCode::NONE]
    );
}

#[test]
fn floods_stay_inside_the_budget_and_spare_what_exists() {
    const BYTES: usize = 200_000;
    let mut world = World::with(SETTINGS, Budget::new(usize::MAX, BYTES));
    let [member] = world.form([None]);
    world.commit_as(&member, "a", 1);
    let groups = (0..1000)
        .position(|n| world.commit(&commit_request(&n.to_string(), "a", 0..1, 1)) == [REFUSED]);
    let offsets =
        (1..1000).position(|n| world.commit(&commit_request("0", "a", n..n + 1, 1)) == [REFUSED]);
    assert!(
        groups > Some(20) && offsets > Some(20),
        "{groups:?} {offsets:?}"
    );
    assert_eq!(
        answer(world.join(9, &join_request("", None))).error_code,
        REFUSED
    );
    assert!(world.budget.used().1 <= BYTES);

    assert_eq!(world.commit_as(&member, "a", 2), ErrorCode::NONE);
    let request = JoinGroupRequest {
        protocols: protocols(&["range"], "a little more"),
        ..join_request(&member.member_id, None)
    };
    let member = answer(world.join(9, &request));
    let mut greedy = sync_request(&member);
    greedy.assignments[0].assignment = vec![0; BYTES].into();
    assert_eq!(
        answer(world.coordinator.sync(&greedy, &world.topics, world.now)).error_code,
        REFUSED
    );
    let member = answer(world.join(9, &request));
    assert_eq!(answer(world.sync(&member)).error_code, ErrorCode::NONE);
}

#[test]
fn no_batch_is_larger_than_the_topic_takes() {
    let mut world = World::with(
        Settings {
            batch_bytes_max: 2000,
            ..SETTINGS
        },
        Budget::new(9, 1 << 20),
    );
    let too_many = world.commit(&commit_request(GROUP, "a", 0..100, 1));
    assert_eq!(too_many, [ErrorCode::INVALID_COMMIT_OFFSET_SIZE; 100]);
    for start in (0..1000).step_by(10) {
        assert_eq!(
            world.commit(&commit_request(GROUP, "a", start..start + 10, 1)),
            [ErrorCode::NONE; 10]
        );
    }
    world.flush();
    let counts = world
        .log
        .iter()
        .map(|batch| crate::batch::Header::read(batch).unwrap().record_count());
    assert!(
        counts.into_iter().all(|count| count % 10 == 0),
        "a commit was split"
    );
    world.coordinator.delete(GROUP, world.now).unwrap();

    let request = JoinGroupRequest {
        protocols: protocols(&["range"], &"x".repeat(2000)),
        ..join_request("", None)
    };
    let join = world.join(3, &request);
    world.pass(DELAY);
    assert_eq!(
        answer(world.sync(&answer(join))).error_code,
        ErrorCode::UNKNOWN_SERVER_ERROR
    );
    world.restart();
    assert_eq!(world.state(), "Dead");
    assert!(world.log.iter().all(|batch| batch.len() <= 2000));
}

#[test]
fn repeating_a_partition_does_not_multiply_its_metadata() {
    let mut world = World::new();
    let mut request = commit_request(GROUP, "a", 0..1, 1);
    request.topics[0].partitions[0].committed_metadata = Some("x".repeat(4096));
    world.commit(&request);
    let wanted = [OffsetFetchRequestTopic {
        name: "a".into(),
        partition_indexes: vec![0; 1000],
        ..Default::default()
    }];
    assert_eq!(
        world.coordinator.fetch(GROUP, Some(&wanted), &world.topics)[0]
            .partitions
            .len(),
        1
    );
}
