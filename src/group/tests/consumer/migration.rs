use super::classic_client::{ClassicClient, play};
use super::*;

#[test]
fn a_group_changes_protocol_and_back_while_its_members_keep_their_place() {
    for is_eager in [false, true] {
        let world = &mut world_with(|_| {});
        world.commit(&commit_request(GROUP, "a", 0..1, 5));
        let mut classics = [is_eager; 2].map(ClassicClient::new);
        let shares = |classics: &[ClassicClient; 2]| classics.each_ref().map(|it| it.owned.len());
        play(world, 10, &mut [], &mut classics);
        assert_eq!(world.listed(), "classic Stable");
        assert_eq!(shares(&classics), [3, 3]);

        let mut natives = [Native::new("new")];
        play(world, 10, &mut natives, &mut classics);
        world.restart();
        assert_eq!(world.listed(), "consumer Stable");
        assert_eq!(shares(&classics), [2, 2]);
        assert_eq!(natives[0].owned.len(), 2);

        natives[0].leave(world, -1).unwrap();
        play(world, 10, &mut [], &mut classics);
        world.restart();
        assert_eq!(world.listed(), "classic Stable");
        assert_eq!(shares(&classics), [3, 3]);
        assert_eq!(classics.map(|it| it.losses), [0, 0]);
        assert_eq!(world.committed("a"), 5);
    }
}

#[test]
fn a_static_member_changes_protocol_with_its_partitions() {
    let world = &mut world_with(|_| {});
    let fixed = || {
        let mut classic = ClassicClient::new(false);
        classic.instance_id = Some("i".into());
        classic
    };
    let mut classics = [fixed(), ClassicClient::new(false)];
    play(world, 10, &mut [], &mut classics);
    let share = classics[0].owned.clone();
    let mut native = Native::fixed("new", "i");
    native.beat(world).unwrap();
    assert_eq!(
        BTreeSet::from_iter(native.owned.iter().map(|it| it.1)),
        share
    );
    assert_eq!(world.listed(), "consumer Stable");

    native.leave(world, -2).unwrap();
    classics[0] = fixed();
    play(world, 10, &mut [], &mut classics);
    assert_eq!(world.listed(), "classic Stable");
    assert_eq!(classics.map(|it| (it.owned.len(), it.losses)), [(3, 0); 2]);
}

#[test]
fn partitions_that_the_classic_leader_had_yet_to_assign_find_an_owner() {
    let world = &mut world_with(|_| {});
    let mut classics = [false; 2].map(ClassicClient::new);
    classics[0].instance_id = Some("i".into());
    play(world, 10, &mut [], &mut classics);
    assert_eq!(world.listed(), "classic Stable");
    world.topics.1.insert(A, 8);
    let mut natives = [Native::fixed("new", "i")];
    play(world, 10, &mut natives, &mut classics[1..]);
    assert_eq!([natives[0].owned.len(), classics[1].owned.len()], [4, 4]);
}

#[test]
fn with_migration_disabled_only_an_empty_group_changes_protocol() {
    let world = &mut world_with(|settings| {
        settings.consumer.may_upgrade = false;
        settings.consumer.may_downgrade = false;
    });
    let mut classics = [ClassicClient::new(true)];
    play(world, 10, &mut [], &mut classics);
    let mut native = Native::new("new");
    assert_eq!(native.beat(world), Err(ErrorCode::GROUP_ID_NOT_FOUND));
    assert_eq!(world.leave(&classics[0].id, None), ErrorCode::NONE);
    world.converge([&mut native]);
    assert_eq!(native.commit(world, native.epoch, (A, 0)), ErrorCode::NONE);

    let refused = answer(world.join(9, &join_request("", None)));
    assert_eq!(refused.error_code, ErrorCode::INCONSISTENT_GROUP_PROTOCOL);
    native.leave(world, -1).unwrap();
    play(world, 10, &mut [], &mut classics);
    world.restart();
    assert_eq!(world.listed(), "classic Stable");
    assert_eq!(world.committed("a"), 7);
}

#[test]
fn classic_members_of_a_consumer_group_need_a_protocol_in_common() {
    let world = &mut world_with(|_| {});
    world.converge([&mut Native::new("new")]);
    let refusal = ErrorCode::INCONSISTENT_GROUP_PROTOCOL;
    for (names, expected) in [
        (&["x", "y"][..], ErrorCode::NONE),
        (&["z", "y"], ErrorCode::NONE),
        (&["x", "z"], refusal),
        (&[], refusal),
    ] {
        let request = join_offering("", names, "");
        assert_eq!(answer(world.join(3, &request)).error_code, expected);
    }
}

#[test]
fn only_a_custom_assignors_user_data_keeps_a_group_classic() {
    let refused = Err(ErrorCode::GROUP_ID_NOT_FOUND);
    for (assignor, expected) in [("cooperative-sticky", Ok(())), ("stream", refused)] {
        let world = &mut world_with(|it| it.initial_rebalance_delay = Duration::ZERO);
        let request = join_offering("", &[assignor], "");
        let mut sync = sync_request(&answer(world.join(3, &request)));
        sync.assignments[0].assignment = write_consumer_protocol(&ConsumerProtocolAssignment {
            assigned_partitions: Vec::new(),
            user_data: Some("state".into()),
        });
        answer(world.coordinator.sync(&sync, &world.topics, world.now));
        assert_eq!(Native::new("new").beat(world), expected);
    }
}

#[test]
fn a_group_whose_assignments_we_cannot_read_stays_classic() {
    let world = &mut world_with(|_| {});
    let [member] = world.form([None]);
    let refused = Native::new("new").beat(world);
    assert_eq!(refused, Err(ErrorCode::GROUP_ID_NOT_FOUND));
    assert_eq!(world.heartbeat(&member), ErrorCode::NONE);
    assert_eq!(world.listed(), "classic Stable");
}
