use super::*;

fn pair(world: &mut World) -> [Native; 2] {
    let mut members = ["one", "two"].map(Native::new);
    world.converge(&mut members);
    members
}

#[test]
fn a_partition_changes_hands_only_after_its_holder_has_let_go() {
    let world = &mut world_with(|_| {});
    let [mut one, mut two] = ["one", "two"].map(Native::new);
    one.beat(world).unwrap();
    assert_eq!((one.epoch, one.assigned.len()), (2, 6));
    two.beat(world).unwrap();
    for _ in 0..2 {
        one.beat(world).unwrap();
        two.beat(world).unwrap();
        assert_eq!((one.epoch, one.assigned.len()), (2, 3));
        assert_eq!((two.epoch, two.assigned.len()), (3, 0));
        assert_eq!(world.listed(), "consumer Reconciling");
        world.restart();
    }
    one.let_go();
    one.beat(world).unwrap();
    two.beat(world).unwrap();
    assert_eq!((one.epoch, two.epoch, two.assigned.len()), (3, 3, 3));
    assert!(one.owned.is_disjoint(&two.owned));

    world.flush();
    let bare = ConsumerGroupHeartbeatRequest {
        group_id: GROUP.into(),
        member_id: one.id,
        member_epoch: 3,
        ..Default::default()
    };
    assert_eq!(world.beat(bare).unwrap().assignment, None);
    assert!(world.coordinator.take_batches().is_empty());
}

#[test]
fn a_wrong_epoch_is_fenced_unless_only_our_answer_was_lost() {
    let world = &mut world_with(|_| {});
    let [one, two] = pair(world);
    let at = |epoch| Native {
        epoch,
        ..one.clone()
    };
    assert_eq!(at(4).beat(world), Err(ErrorCode::FENCED_MEMBER_EPOCH));
    assert_eq!(at(1).beat(world), Err(ErrorCode::FENCED_MEMBER_EPOCH));
    assert_eq!(at(2).beat(world), Ok(()));
    let mut greedy = at(2);
    greedy.owned.extend(two.owned);
    assert_eq!(greedy.beat(world), Err(ErrorCode::FENCED_MEMBER_EPOCH));
    greedy.id = "stranger".into();
    assert_eq!(greedy.beat(world), Err(ErrorCode::UNKNOWN_MEMBER_ID));
}

#[test]
fn members_that_are_silent_or_will_not_let_go_are_removed() {
    let world = &mut world_with(|_| {});
    let [mut one, mut two] = pair(world);
    world.pass(SESSION - 1);
    one.beat(world).unwrap();
    world.pass(1);
    assert_eq!(two.beat(world), Err(ErrorCode::UNKNOWN_MEMBER_ID));
    world.converge([&mut one]);

    two.start_over();
    for _ in 0..REBALANCE / 1000 {
        two.beat(world).unwrap();
        one.beat(world).unwrap();
        assert!(two.assigned.is_empty());
        world.pass(1000);
    }
    assert_eq!(one.beat(world), Err(ErrorCode::UNKNOWN_MEMBER_ID));
    two.beat(world).unwrap();
    assert_eq!(two.assigned.len(), 6);
}

#[test]
fn a_static_member_comes_back_to_its_partitions_without_a_rebalance() {
    let world = &mut world_with(|settings| settings.consumer.group_size_max = 2);
    let [mut old, mut new] = ["old", "new"].map(|id| Native::fixed(id, "i"));
    let mut other = Native::new("other");
    world.converge([&mut old, &mut other]);
    let (before, other_before) = (old.clone(), other.clone());
    assert_eq!(new.beat(world), Err(ErrorCode::UNRELEASED_INSTANCE_ID));
    let third = Native::new("third").beat(world);
    assert_eq!(third, Err(ErrorCode::GROUP_MAX_SIZE_REACHED));
    old.leave(world, -2).unwrap();
    world.restart();
    world.converge([&mut new, &mut other]);
    assert_eq!((new.epoch, &new.owned), (before.epoch, &before.owned));
    assert_eq!(other.epoch, other_before.epoch);
    assert_eq!(
        before.clone().beat(world),
        Err(ErrorCode::FENCED_INSTANCE_ID)
    );

    assert_eq!(world.leave("", Some("i")), ErrorCode::NONE);
    world.converge([&mut other]);
    assert_eq!(other.owned.len(), 6);
}

#[test]
fn the_target_follows_topics_that_come_grow_and_go() {
    let world = &mut world_with(|_| {});
    let mut member = Native {
        pattern: "b.*".into(),
        ..Native::new("one")
    };
    let mut count = |world: &mut World, topic| {
        world.converge([&mut member]);
        member.owned.iter().filter(|it| it.0 == topic).count()
    };
    assert_eq!([count(world, A), count(world, B)], [6, 2]);
    world.topics.1.insert(A, 9);
    assert_eq!(count(world, A), 9);
    let (fresh, namesake) = (Uuid::from_u128(10), Uuid::from_u128(20));
    world.topics.0.extend([("bb", fresh), ("a", namesake)]);
    world.topics.0.remove("b");
    let counts = [fresh, namesake, A, B].map(|topic| count(world, topic));
    assert_eq!(counts, [1000, 1000, 0, 0]);
}

#[test]
fn patterns_are_re2_and_match_whole_names() {
    for (pattern, yes, no) in [
        ("orders", "orders", "orders-eu"),
        ("a|ab", "ab", "abc"),
        (r"(^a.*)|(b\d{2})", "b12", "b1"),
        (r"\Qa.b\E-.", "a.b-1", "axb-1"),
        (r"(?i)(?P<word>LOG)[[:digit:](]", "log7", "log"),
        (r"\pL[\p{Lu}\pN]\PL", "aB-", "ab-"),
        (r"[]a[]+", "aa", "b"),
        (r"[\w-.]+[\d-]", "a-b.c-", "a-b.c"),
        ("(a*)*b", "aab", &"a".repeat(249)),
    ] {
        let compiled = Pattern::compile(pattern).unwrap();
        assert!(compiled.matches(yes) && !compiled.matches(no), "{pattern}");
    }
    for pattern in [
        "[",
        "a)(b",
        r"(a)\1",
        "(?=a)",
        "*",
        r"\p",
        "(a{1000}){1000}",
    ] {
        let code = Pattern::compile(pattern).err().map(|it| it.code);
        assert_eq!(
            code,
            Some(ErrorCode::INVALID_REGULAR_EXPRESSION),
            "{pattern}"
        );
    }
}

#[test]
fn a_crowd_shares_one_assignment_and_nobody_keeps_a_topic_that_it_gave_up() {
    let world = &mut world_with(|_| {});
    world.coordinator.configs = configs(0, &[("consumer.assignment.interval.ms", "1000")]);
    let mut members = ["1", "2", "3", "4"].map(Native::new);
    members.iter_mut().for_each(|it| it.beat(world).unwrap());
    assert_eq!(world.listed(), "consumer Assigning");
    assert_eq!(members.each_ref().map(|it| it.owned.len()), [6, 0, 0, 0]);
    members[0].topics.clear();
    members[0].beat(world).unwrap();
    assert!(members[0].assigned.is_empty());
    world.pass(1000);
    world.converge(&mut members);
    assert_eq!(members.map(|it| it.owned.len()), [0, 2, 2, 2]);
}

#[test]
fn an_old_epoch_commits_only_what_has_been_held_since() {
    let world = &mut world_with(|_| {});
    let [mut one, mut two] = pair(world);
    let (epoch, kept, gained) = (one.epoch, one.owned.first(), two.owned.first());
    let (kept, gained) = (*kept.unwrap(), *gained.unwrap());
    let stale = ErrorCode::STALE_MEMBER_EPOCH;
    assert_eq!(one.commit(world, epoch - 1, gained), stale);
    two.leave(world, -1).unwrap();
    one.beat(world).unwrap();
    world.restart();
    assert_eq!(one.commit(world, epoch, kept), ErrorCode::NONE);
    assert_eq!(one.commit(world, epoch, gained), stale);
    assert_eq!(one.commit(world, epoch + 1, gained), ErrorCode::NONE);
    assert_eq!(one.commit(world, epoch + 2, kept), stale);
    assert_eq!(two.commit(world, epoch, kept), ErrorCode::UNKNOWN_MEMBER_ID);
    assert_eq!(two.commit(world, -1, kept), ErrorCode::UNKNOWN_MEMBER_ID);
    one.leave(world, -1).unwrap();
    assert_eq!(two.commit(world, -1, kept), ErrorCode::NONE);
}

#[test]
fn offsets_expire_unless_subscribed_and_then_the_group_goes() {
    let world = &mut world_with(|_| {});
    world.commit(&commit_request(GROUP, "a", 0..1, 5));
    world.commit(&commit_request(GROUP, "b", 0..1, 5));
    let mut member = Native {
        topics: Vec::new(),
        pattern: "a".into(),
        ..Native::new("one")
    };
    for _ in 0..(RETENTION + CHECK) / 5000 {
        member.beat(world).unwrap();
        world.pass(5000);
    }
    assert_eq!([world.committed("a"), world.committed("b")], [5, -1]);
    let deleted = world.coordinator.delete(GROUP, world.now);
    assert_eq!(deleted, Err(ErrorCode::NON_EMPTY_GROUP));
    world.pass(SESSION + CHECK);
    assert_eq!(
        (world.listed().as_str(), world.budget.used()),
        ("Dead", (0, 0))
    );
    world.restart();
    assert_eq!(world.listed(), "Dead");
}

#[test]
fn the_assignors_copies_of_a_patterns_topics_stay_within_the_budget() {
    for (differ, expected) in [(false, Ok(())), (true, Err(ErrorCode::POLICY_VIOLATION))] {
        let world = &mut World::with(SETTINGS, Budget::new(10, 256 << 10));
        for number in 100..300 {
            let id = Uuid::from_u128(number);
            world.topics.0.insert(format!("t{number}").leak(), id);
            world.topics.1.insert(id, 1);
        }
        let outcome = (0..40).try_for_each(|number: u32| {
            let id = number.to_string();
            let mut member = Native {
                topics: Vec::from_iter(differ.then(|| id.clone())),
                pattern: "t.*".into(),
                ..Native::new(&id)
            };
            member.beat(world)
        });
        assert_eq!(outcome, expected);
    }
}

#[test]
fn one_who_asks_for_too_much_is_turned_away_and_the_others_carry_on() {
    let tight = Settings {
        batch_bytes_max: 4000,
        ..SETTINGS
    };
    for (settings, bytes, code) in [
        (SETTINGS, 64 << 10, ErrorCode::POLICY_VIOLATION),
        (tight, 1 << 30, ErrorCode::UNKNOWN_SERVER_ERROR),
    ] {
        let world = &mut World::with(settings, Budget::new(10, bytes));
        world.topics.1.insert(A, 6);
        let mut members = pair(world);
        for topics in [vec!["b".into()], (0..2000).map(|n| n.to_string()).collect()] {
            let mut greedy = Native {
                topics,
                ..Native::new("greedy")
            };
            assert_eq!(greedy.beat(world), Err(code));
            world.converge(&mut members);
            assert_eq!(members.each_ref().map(|it| it.owned.len()), [3, 3]);
        }
        world.flush();
        assert!((world.log.iter()).all(|it| it.len() <= settings.batch_bytes_max));
    }
}
