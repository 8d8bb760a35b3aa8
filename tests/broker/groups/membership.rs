use ResponseError::*;

use super::*;

#[test]
fn every_version_finds_the_coordinator() {
    let broker = start();
    let mut client = broker.client();
    let port = i32::from(broker.address.port());
    for version in client.versions::<FindCoordinatorRequest>() {
        if version < 4 {
            let found = client.call(
                version,
                &FindCoordinatorRequest::default().with_key(text("g")),
            );
            assert_eq!((outcome(found.error_code), found.port), (Ok(()), port));
        } else {
            let request =
                FindCoordinatorRequest::default().with_coordinator_keys(vec![text("g"), text("")]);
            let found = client.call(version, &request).coordinators;
            let found: Vec<_> = found
                .iter()
                .map(|found| (&*found.key, found.error_code, found.port))
                .collect();
            assert_eq!(found, [("g", 0, port), ("", 0, port)]);
        }
    }
    assert!(client.describe_topic(OFFSETS_TOPIC).is_internal);
}

#[test]
fn other_coordinators_are_refused_for_good() {
    let broker = start_with(&[]);
    let request = FindCoordinatorRequest::default()
        .with_key(text("t"))
        .with_key_type(2);
    let found = broker.client().call(3, &request);
    assert!(!outcome(found.error_code).unwrap_err().is_retriable());
    assert!(found.error_message.unwrap().contains("transactions"));
}

#[test]
fn every_version_joins_syncs_beats_and_leaves() {
    let broker = start();
    for version in broker.client().versions::<JoinGroupRequest>() {
        let mut group = Group::new(&broker);
        let mut joined = group.join(version);
        if version >= 4 {
            assert_eq!(outcome(joined.error_code), Err(MemberIdRequired));
            joined = group.join(version);
        }
        assert_eq!(
            (outcome(joined.error_code), joined.generation_id),
            (Ok(()), 1)
        );
        assert_eq!(
            (&joined.leader, &*joined.members[0].metadata),
            (&joined.member_id, SUBSCRIPTION)
        );
        assert_eq!(joined.protocol_name.as_deref(), Some("range"));
        assert_eq!(group.state(), "CompletingRebalance");
        let synced = group
            .client
            .call(version.min(5), &group.sync_request(&joined));
        assert_eq!(synced.assignment, group.member_id);
        assert_eq!(
            synced.protocol_type.as_deref(),
            (version >= 5).then_some("consumer")
        );
        assert_eq!(group.heartbeat(version.min(4)), Ok(()));
        assert_eq!(group.delete(version.min(2)), Err(NonEmptyGroup));
        assert_eq!(group.leave(version.min(5)), Ok(()));
        assert_eq!(group.leave(version.min(5)), Err(UnknownMemberId));
        assert_eq!(group.state(), "Empty");
        assert_eq!(group.delete(version.min(2)), Ok(()));
        assert_eq!(group.delete(version.min(2)), Err(GroupIdNotFound));
        assert_eq!(group.leave(version.min(5)), Err(UnknownMemberId));
    }
}

#[test]
fn a_second_member_shares_the_next_generation() {
    let broker = start();
    let topic = broker.client().new_topic(1, &[]);
    let mut first = Group::new(&broker);
    first.form();
    let mut second = Group::named(&broker, &first.id);
    let joining = second.client.send(3, &second.join_request());
    wait_until("the first member is told", || {
        first.heartbeat(4) == Err(RebalanceInProgress)
    });
    assert_eq!(first.commit(&topic, 1), Ok(()));

    let leader = first.join(3);
    let follower = second.client.receive(joining);
    let follower = second.adopt(follower);
    assert_eq!(
        (
            leader.members.len(),
            follower.members.len(),
            second.generation
        ),
        (2, 0, 2)
    );
    assert_eq!(first.commit(&topic, 2), Err(RebalanceInProgress));
    let syncing = second.client.send(5, &second.sync_request(&follower));
    first.client.call(5, &first.sync_request(&leader));
    assert_eq!(second.client.receive(syncing).assignment, second.member_id);
    first.generation = 1;
    assert_eq!(
        (first.commit(&topic, 3), first.committed(&topic)),
        (Err(IllegalGeneration), 1)
    );
}

#[test]
fn a_member_that_falls_silent_is_removed() {
    let broker = start_with(&[("group.min.session.timeout.ms", "1")]);
    let mut group = Group::new(&broker);
    let joined = group
        .client
        .call(3, &group.join_request().with_session_timeout_ms(100));
    assert_eq!(outcome(group.adopt(joined).error_code), Ok(()));
    wait_until("its session ends", || group.state() == "Empty");
    assert_eq!(group.heartbeat(4), Err(UnknownMemberId));
}

#[test]
fn a_static_member_fences_its_old_self_without_a_rebalance() {
    let broker = start();
    let mut old = Group {
        instance_id: Some("instance"),
        ..Group::new(&broker)
    };
    old.form();
    let mut new = Group {
        instance_id: old.instance_id,
        ..Group::named(&broker, &old.id)
    };
    let joined = new.join(9);
    assert_eq!(
        (joined.generation_id, joined.skip_assignment, &joined.leader),
        (1, true, &joined.member_id)
    );
    assert_eq!(
        new.client.call(5, &new.sync_request(&joined)).assignment,
        old.member_id
    );
    assert_eq!(
        (old.heartbeat(4), new.heartbeat(4)),
        (Err(FencedInstanceId), Ok(()))
    );
}

#[test]
fn bad_joins_are_refused() {
    let broker = start();
    let mut group = Group::new(&broker);
    let good = group.join_request();
    for (request, error) in [
        (good.clone().with_group_id(text("")), InvalidGroupId),
        (
            good.clone().with_session_timeout_ms(1),
            InvalidSessionTimeout,
        ),
        (good.clone().with_member_id(text("nobody")), UnknownMemberId),
        (
            good.clone().with_protocols(Vec::new()),
            InconsistentGroupProtocol,
        ),
        (good.with_protocol_type(text("")), InconsistentGroupProtocol),
    ] {
        let refused = group.client.call(9, &request);
        assert_eq!(
            (outcome(refused.error_code), refused.generation_id),
            (Err(error), -1)
        );
    }
    group.id.clear();
    assert_eq!(
        (group.heartbeat(4), group.leave(2)),
        (Err(InvalidGroupId), Err(InvalidGroupId))
    );
    for (version, error) in [(4, InvalidGroupId), (5, InconsistentGroupProtocol)] {
        let synced = group.client.call(version, &SyncGroupRequest::default());
        assert_eq!(outcome(synced.error_code), Err(error));
    }
}

#[test]
fn every_version_describes_and_lists() {
    let broker = start();
    let mut group = Group::new(&broker);
    group.form();
    for version in group.client.versions::<DescribeGroupsRequest>() {
        let request = DescribeGroupsRequest::default()
            .with_groups(vec![text(&group.id), text("no-such-group")])
            .with_include_authorized_operations(version >= 3);
        let answers = group.client.call(version, &request).groups;
        let (known, unknown): (Vec<_>, Vec<_>) = answers
            .iter()
            .partition(|found| **found.group_id == *group.id);
        let (known, unknown, member) = (known[0], unknown[0], &known[0].members[0]);
        assert_eq!(
            [
                &*known.group_state,
                &*known.protocol_type,
                &*known.protocol_data
            ],
            ["Stable", "consumer", "range"]
        );
        assert_eq!(
            known.authorized_operations,
            if version >= 3 {
                0b1101_0100_1000
            } else {
                i32::MIN
            }
        );
        assert_eq!(
            (&*member.client_id, &*member.member_metadata),
            ("test", SUBSCRIPTION)
        );
        assert!(member.client_host.starts_with("/127."), "{member:?}");
        assert_eq!(
            (&*unknown.group_state, outcome(unknown.error_code).err()),
            ("Dead", (version >= 6).then_some(GroupIdNotFound))
        );
    }
    let mut is_listed = |version, request: ListGroupsRequest| {
        let listed = wait_for("all groups are loaded", || {
            Some(group.client.call(version, &request)).filter(|listed| listed.error_code == 0)
        });
        listed
            .groups
            .iter()
            .any(|listed| **listed.group_id == *group.id && &*listed.protocol_type == "consumer")
    };
    let all = ListGroupsRequest::default;
    assert!((0..=5).all(|version| is_listed(version, all())));
    assert!(is_listed(4, all().with_states_filter(vec![text("STABLE")])));
    assert!(!is_listed(4, all().with_states_filter(vec![text("Empty")])));
    assert!(is_listed(5, all().with_types_filter(vec![text("Classic")])));
    assert!(!is_listed(
        5,
        all().with_types_filter(vec![text("consumer")])
    ));
}
