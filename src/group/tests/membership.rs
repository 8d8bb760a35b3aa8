use super::*;

#[test]
fn a_new_member_is_given_an_id_that_expires() {
    let mut world = World::new();
    let first = answer(world.join(4, &join_request("", None)));
    assert_eq!(first.error_code, ErrorCode::MEMBER_ID_REQUIRED);
    assert!(first.member_id.starts_with("client-"));
    world.pass(SESSION);
    assert_eq!(world.state(), "Dead");
    let late = answer(world.join(4, &join_request(&first.member_id, None)));
    assert_eq!(late.error_code, ErrorCode::UNKNOWN_MEMBER_ID);

    let id = answer(world.join(4, &join_request("", None))).member_id;
    let join = world.join(4, &join_request(&id, None));
    world.pass(DELAY);
    let joined = answer(join);
    assert_eq!(
        (joined.generation_id, &joined.leader, &joined.member_id),
        (1, &id, &id)
    );
}

#[test]
fn the_first_rebalance_waits_while_members_arrive_but_not_past_its_timeout() {
    let mut world = World::new();
    let mut first = world.join(3, &join_request("", None));
    for _ in 0..REBALANCE / 2000 {
        assert!(is_waiting(&mut first));
        _ = world.join(3, &join_request("", None));
        world.pass(2000);
    }
    assert_eq!(answer(first).members.len(), 16);
}

#[test]
fn members_vote_among_the_protocols_that_all_support() {
    let mut world = World::new();
    let mut join = |names: &[&str], protocol_type: &str| {
        let mut request = join_offering("", names, "");
        request.protocol_type = protocol_type.into();
        world.join(3, &request)
    };
    let leader = join(&["own", "range", "sticky"], "consumer");
    let follower = join(&["sticky", "sticky", "range"], "consumer");
    _ = join(&["sticky", "range"], "consumer");
    for refused in [
        join(&["own"], "consumer"),
        join(&[], "consumer"),
        join(&["range"], "connect"),
    ] {
        assert_eq!(
            answer(refused).error_code,
            ErrorCode::INCONSISTENT_GROUP_PROTOCOL
        );
    }
    world.pass(2 * DELAY);
    let (leader, follower) = (answer(leader), answer(follower));
    assert_eq!(leader.protocol_name.as_deref(), Some("sticky"));
    assert_eq!((leader.members.len(), follower.members.len()), (3, 0));
}

#[test]
fn a_rebalance_lets_members_commit_and_then_fences_the_old_generation() {
    let mut world = World::new();
    let [old] = world.form([None]);
    let newcomer = world.join(3, &join_request("", None));
    assert_eq!(world.heartbeat(&old), ErrorCode::REBALANCE_IN_PROGRESS);
    assert_eq!(
        answer(world.sync(&old)).error_code,
        ErrorCode::REBALANCE_IN_PROGRESS
    );
    assert_eq!(world.commit_as(&old, "a", 1), ErrorCode::NONE);

    let leader = answer(world.join(3, &join_request(&old.member_id, None)));
    let newcomer = answer(newcomer);
    assert_eq!(world.heartbeat(&leader), ErrorCode::NONE);
    assert_eq!(
        world.commit_as(&leader, "a", 2),
        ErrorCode::REBALANCE_IN_PROGRESS
    );
    let mut waiting = world.sync(&newcomer);
    assert!(is_waiting(&mut waiting));
    _ = world.sync(&leader);
    assert_eq!(answer(waiting).assignment, newcomer.member_id);
    assert_eq!(world.heartbeat(&old), ErrorCode::ILLEGAL_GENERATION);
    assert_eq!(world.commit_as(&old, "a", 3), ErrorCode::ILLEGAL_GENERATION);
    assert_eq!(world.committed("a"), 1);
}

#[test]
fn a_follower_starts_a_rebalance_only_by_changing_its_metadata() {
    let mut world = World::new();
    let [leader, follower] = world.form([None, None]);
    let mut request = join_request(&follower.member_id, None);
    assert_eq!(answer(world.join(3, &request)), follower);
    assert_eq!(world.state(), "Stable 2");
    // This is how a cooperative member reports the partitions that it gave up.
    request.protocols = protocols(&["range"], "revoked");
    _ = world.join(3, &request);
    let leader = answer(world.join(3, &join_request(&leader.member_id, None)));
    assert!((leader.members.iter()).any(|it| it.metadata == request.protocols[0].metadata));
}

#[test]
fn each_timeout_removes_the_member_that_missed_it() {
    let mut world = World::new();
    let [first, second, third, _silent] = world.form([None; 4]);
    world.pass_beating(SESSION - 1000, &[&first, &second, &third]);
    assert_eq!(world.state(), "Stable 4");
    world.pass(1000);
    assert_eq!(world.state(), "PreparingRebalance 3");

    // The third is alive but never joins. The others wait for far longer than a session.
    let joins =
        [&first, &second].map(|member| world.join(3, &join_request(&member.member_id, None)));
    world.pass_beating(REBALANCE, &[&third]);
    assert_eq!(world.heartbeat(&third), ErrorCode::UNKNOWN_MEMBER_ID);

    // The leader is alive but never assigns.
    let [leader, follower] = joins.map(answer);
    let sync = world.sync(&follower);
    world.pass_beating(REBALANCE, &[&leader]);
    assert_eq!(answer(sync).error_code, ErrorCode::REBALANCE_IN_PROGRESS);
    assert_eq!(world.heartbeat(&leader), ErrorCode::UNKNOWN_MEMBER_ID);
    assert_eq!(world.state(), "PreparingRebalance 1");
}

#[test]
fn a_static_member_returns_without_a_rebalance_and_fences_its_old_self() {
    for version in [5, 9] {
        let mut world = World::new();
        let [old, other] = world.form([Some("one"), Some("two")]);
        let new = answer(world.join(version, &join_request("", Some("one"))));
        assert_eq!((new.generation_id, new.skip_assignment), (1, version == 9));
        let leader = if version == 9 { &new } else { &old };
        assert_eq!(new.leader, leader.member_id);
        world.restart();
        assert_eq!(answer(world.sync(&new)).assignment, old.member_id);
        assert_eq!(
            world.heartbeat_as(&old, Some("one")),
            ErrorCode::FENCED_INSTANCE_ID
        );
        assert_eq!(world.heartbeat_as(&other, Some("two")), ErrorCode::NONE);

        assert_eq!(
            world.leave(&old.member_id, Some("one")),
            ErrorCode::FENCED_INSTANCE_ID
        );
        assert_eq!(world.leave("", Some("one")), ErrorCode::NONE);
        assert_eq!(world.state(), "PreparingRebalance 1");
    }
}

#[test]
fn a_static_member_keeps_its_place_when_it_misses_a_rebalance() {
    let mut world = World::new();
    let [absent, present] = world.form([Some("one"), None]);
    let join = world.join(3, &join_offering(&present.member_id, &["range"], "new"));
    world.pass_beating(REBALANCE, &[&absent]);
    let joined = answer(join);
    assert_eq!(
        (&joined.leader, joined.members.len()),
        (&present.member_id, 2)
    );
}

#[test]
fn a_restart_in_mid_rebalance_does_not_fence_a_static_member() {
    let mut world = World::new();
    let [_, other] = world.form([Some("one"), None]);
    world.leave(&other.member_id, None);
    let new = answer(world.join(5, &join_request("", Some("one"))));
    world.restart();
    assert_eq!(
        world.heartbeat_as(&new, Some("one")),
        ErrorCode::ILLEGAL_GENERATION
    );
}

#[test]
fn a_restart_forces_no_rebalance_and_restarts_the_sessions() {
    let mut world = World::new();
    let [first, second] = world.form([None, None]);
    let before = world.coordinator.describe(GROUP);
    world.pass(SESSION - 1);
    world.restart();
    world.pass(SESSION - 1);
    assert_eq!(world.coordinator.describe(GROUP), before);
    assert_eq!(world.commit_as(&first, "a", 1), ErrorCode::NONE);
    world.pass(1);
    assert_eq!(world.heartbeat(&second), ErrorCode::UNKNOWN_MEMBER_ID);
    assert_eq!(world.heartbeat(&first), ErrorCode::REBALANCE_IN_PROGRESS);
}

#[test]
fn session_timeouts_are_bounded() {
    for session_timeout_ms in [-1, 5999, 1_800_001] {
        let request = JoinGroupRequest {
            session_timeout_ms,
            ..join_request("", None)
        };
        assert_eq!(
            answer(World::new().join(9, &request)).error_code,
            ErrorCode::INVALID_SESSION_TIMEOUT
        );
    }
}
