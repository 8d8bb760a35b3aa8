use super::*;

const REFUSED: ErrorCode = ErrorCode::POLICY_VIOLATION;

#[test]
fn a_full_group_refuses_newcomers_but_not_a_static_member_that_returns() {
    let mut world = World::changing(|settings| settings.group_size_max = 2);
    world.form([Some("one"), None]);
    let refused = world.join_code(9, "", None);
    assert_eq!(refused, ErrorCode::GROUP_MAX_SIZE_REACHED);
    assert_eq!(world.join_code(9, "", Some("one")), ErrorCode::NONE);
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
        assert_eq!(first.commit_to(group, "a"), ErrorCode::NONE);
    }
    assert_eq!(second.commit_to(GROUP, "a"), REFUSED);
    assert_eq!(second.join_code(9, "", None), REFUSED);
    first.flush();
    assert_eq!(
        first.replay(&first.log, &Budget::new(1, 1), 1).list().len(),
        2
    );
    first.coordinator.delete("x", first.now).unwrap();
    assert_eq!(second.commit_to(GROUP, "a"), ErrorCode::NONE);
}

#[test]
fn floods_stay_inside_the_budget_and_spare_what_exists() {
    const BYTES: usize = 200_000;
    let mut world = World::with(SETTINGS, Budget::new(usize::MAX, BYTES));
    let [member] = world.form([None]);
    world.commit_as(&member, "a", 1);
    let groups = (0..1000).position(|n| world.commit_to(&n.to_string(), "a") == REFUSED);
    let offsets =
        (1..1000).position(|n| world.commit(&commit_request("0", "a", n..n + 1, 1)) == [REFUSED]);
    assert!(
        groups > Some(20) && offsets > Some(20),
        "{groups:?} {offsets:?}"
    );
    assert_eq!(world.join_code(9, "", None), REFUSED);
    assert!(world.budget.used().1 <= BYTES);

    assert_eq!(world.commit_as(&member, "a", 2), ErrorCode::NONE);
    let request = join_offering(&member.member_id, &["range"], "a little more");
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
    let mut world = World::changing(|settings| settings.batch_bytes_max = 2000);
    let too_many = world.commit(&commit_request(GROUP, "a", 0..100, 1));
    assert_eq!(too_many, [ErrorCode::INVALID_COMMIT_OFFSET_SIZE; 100]);
    for start in (0..1000).step_by(10) {
        assert_eq!(
            world.commit(&commit_request(GROUP, "a", start..start + 10, 1)),
            [ErrorCode::NONE; 10]
        );
    }
    world.flush();
    for batch in &world.log {
        let count = crate::batch::Header::read(batch).unwrap().record_count();
        assert_eq!(count % 10, 0, "a commit was split");
    }
    world.coordinator.delete(GROUP, world.now).unwrap();

    let request = join_offering("", &["range"], &"x".repeat(2000));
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
    assert_eq!(world.fetch("a", vec![0; 1000]).len(), 1);
}
