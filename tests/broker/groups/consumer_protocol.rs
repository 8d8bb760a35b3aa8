//! Groups of the consumer protocol, in which the broker assigns.

use std::collections::BTreeSet;

use kafka_protocol::messages::consumer_group_describe_response::DescribedGroup;
use kafka_protocol::messages::offset_delete_request::OffsetDeleteRequestTopic;
use kafka_protocol::messages::offset_fetch_request::OffsetFetchRequestGroup;

use super::*;
use crate::cli::Cli;
use crate::support::cluster::Cluster;
use crate::support::consumer::Consumer;

fn describe(client: &mut Client, group: &str) -> DescribedGroup {
    let request = ConsumerGroupDescribeRequest::default().with_group_ids(vec![text(group)]);
    client.call(1, &request).groups.remove(0)
}

fn commit(
    member: &mut Consumer,
    version: i16,
    topic: &Topic,
    offset: i64,
) -> Result<(), ResponseError> {
    let partition = OffsetCommitRequestPartition::default().with_committed_offset(offset);
    let topic = OffsetCommitRequestTopic::default()
        .with_name(text(&topic.name))
        .with_partitions(vec![partition]);
    let request = OffsetCommitRequest::default()
        .with_group_id(member.request.group_id.clone())
        .with_member_id(member.request.member_id.clone())
        .with_generation_id_or_member_epoch(member.request.member_epoch)
        .with_topics(vec![topic]);
    outcome(member.client.call(version, &request).topics[0].partitions[0].error_code)
}

/// The group's only offset.
fn committed(member: &mut Consumer) -> Result<i64, ResponseError> {
    let group = OffsetFetchRequestGroup::default()
        .with_group_id(member.request.group_id.clone())
        .with_member_id(Some(member.request.member_id.clone()))
        .with_member_epoch(member.request.member_epoch)
        .with_topics(None);
    let request = OffsetFetchRequest::default().with_groups(vec![group]);
    let fetched = member.client.call(9, &request).groups.remove(0);
    outcome(fetched.error_code).map(|()| fetched.topics[0].partitions[0].committed_offset)
}

fn await_shares(members: &mut [Consumer], share: usize) {
    wait_until("the members have their shares", || {
        members.iter_mut().for_each(|member| _ = member.beat());
        let all: BTreeSet<_> = members.iter().flat_map(Consumer::owned).collect();
        all.len() == share * members.len() && members.iter().all(|it| it.owned().len() == share)
    });
}

#[test]
fn members_share_a_topic_and_commit_with_their_epochs() {
    let broker = start();
    let mut group = Group::new(&broker);
    let topic = group.client.new_topic(4, &[]);
    let mut members =
        ["one", "two"].map(|id| Consumer::new(broker.client(), &group.id, id, &topic));
    await_shares(&mut members, 2);
    let [one, two] = &mut members;
    let described = describe(&mut group.client, &group.id);
    assert_eq!(
        (&*described.group_state, &*described.assignor_name),
        ("Stable", "uniform")
    );
    let epochs = [
        described.group_epoch,
        described.assignment_epoch,
        one.request.member_epoch,
    ];
    assert_eq!(epochs, [3; 3]);
    for member in &described.members {
        assert_eq!(
            (member.member_type, &member.assignment),
            (1, &member.target_assignment)
        );
        assert_eq!(
            *member.assignment.topic_partitions[0].topic_name.0,
            *topic.name
        );
    }
    let by_type = ListGroupsRequest::default().with_types_filter(vec![text("Consumer")]);
    let listed = group.client.call(5, &by_type).groups;
    assert!((listed.iter()).any(|it| *it.group_id.0 == *group.id && &*it.group_state == "Stable"));
    assert_eq!(group.state(), "Dead");

    assert_eq!(
        commit(one, 8, &topic, 4),
        Err(ResponseError::UnsupportedVersion)
    );
    assert_eq!((commit(one, 9, &topic, 5), committed(one)), (Ok(()), Ok(5)));
    one.request.member_epoch += 1;
    assert_eq!(
        commit(one, 9, &topic, 6),
        Err(ResponseError::StaleMemberEpoch)
    );
    assert_eq!(committed(one), Err(ResponseError::StaleMemberEpoch));
    assert_eq!(one.beat(), Err(ResponseError::FencedMemberEpoch));
    assert_eq!(group.commit(&topic, 7), Err(ResponseError::UnknownMemberId));
    assert_eq!(group.delete(2), Err(ResponseError::NonEmptyGroup));
    let subscribed = OffsetDeleteRequestTopic::default()
        .with_name(text(&topic.name))
        .with_partitions(vec![Default::default()]);
    let request = OffsetDeleteRequest::default()
        .with_group_id(text(&group.id))
        .with_topics(vec![subscribed]);
    let refused = outcome(group.client.call(0, &request).topics[0].partitions[0].error_code);
    assert_eq!(refused, Err(ResponseError::GroupSubscribedToTopic));

    one.leave();
    two.leave();
    assert_eq!(
        &*describe(&mut group.client, &group.id).group_state,
        "Empty"
    );
    assert_eq!(group.committed(&topic), 5);
    assert_eq!(group.delete(2), Ok(()));
    let gone = outcome(describe(&mut group.client, &group.id).error_code);
    assert_eq!(
        (gone, group.committed(&topic)),
        (Err(ResponseError::GroupIdNotFound), -1)
    );
}

#[test]
fn a_bad_heartbeat_is_told_its_fault_and_makes_no_group() {
    use ResponseError::*;
    let broker = start();
    let mut group = Group::new(&broker);
    let good = Consumer::new(broker.client(), &group.id, "one", &Topic::unknown()).request;
    let bad = || good.clone();
    #[rustfmt::skip]
    let cases = [
        (bad().with_member_id(text("")), InvalidRequest, "MemberId can't be empty"),
        (bad().with_group_id(text("")), InvalidRequest, "GroupId can't be empty"),
        (bad().with_rebalance_timeout_ms(-1), InvalidRequest, "RebalanceTimeoutMs"),
        (bad().with_topic_partitions(None), InvalidRequest, "TopicPartitions"),
        (bad().with_subscribed_topic_names(None), InvalidRequest, "SubscribedTopicNames"),
        (bad().with_member_epoch(-2), InvalidRequest, "InstanceId can't be null"),
        (bad().with_member_epoch(-3), InvalidRequest, "MemberEpoch is invalid"),
        (bad().with_member_epoch(5), GroupIdNotFound, "not found"),
        (bad().with_server_assignor(Some(text("sticky"))), UnsupportedAssignor, "uniform"),
        (bad().with_subscribed_topic_regex(Some(text("["))), InvalidRegularExpression, "`[`"),
    ];
    for (request, error, words) in cases {
        let answer = group.client.call(1, &request);
        assert_eq!(outcome(answer.error_code), Err(error), "{words}");
        let message = answer.error_message.unwrap();
        assert!(message.contains(words), "{message}");
    }
    assert_eq!(group.delete(2), Err(GroupIdNotFound));
    // In version 0 the broker makes the id.
    let joined = group.client.call(0, &good.with_member_id(text("")));
    assert!(joined.member_epoch > 0 && !joined.member_id.unwrap().is_empty());
}

#[test]
fn the_settings_choose_the_assignor_the_timeouts_and_whether_the_protocol_is_served() {
    let mut broker = start_with(&[
        ("group.consumer.assignors", "range"),
        ("group.consumer.heartbeat.interval.ms", "50"),
        ("group.consumer.session.timeout.ms", "200"),
        ("group.consumer.migration.policy", "DISABLED"),
    ]);
    let mut group = Group::new(&broker);
    let mut member = Consumer::new(broker.client(), &group.id, "one", &Topic::unknown());
    assert_eq!(
        member.client.call(1, &member.request).heartbeat_interval_ms,
        50
    );
    assert_eq!(
        &*describe(&mut group.client, &group.id).assignor_name,
        "range"
    );
    wait_until("the silent member is removed", || {
        describe(&mut group.client, &group.id).members.is_empty()
    });
    group.form();
    let refusal = member
        .client
        .call(1, &member.request)
        .error_message
        .unwrap();
    assert!(refusal.contains("online upgrade is disabled"), "{refusal}");
    member.request.server_assignor = Some(text("uniform"));
    assert_eq!(member.beat(), Err(ResponseError::UnsupportedAssignor));

    broker.set("group.coordinator.rebalance.protocols", "classic");
    broker.restart();
    member.client = broker.client();
    assert_eq!(member.beat(), Err(ResponseError::UnsupportedVersion));
}

#[test]
fn a_kill_in_mid_rebalance_gives_no_partition_a_second_owner() {
    let mut broker = start_with(&[("group.consumer.assignment.interval.ms", "0")]);
    let mut group = Group::new(&broker);
    let topic = group.client.new_topic(4, &[]);
    let mut members =
        ["one", "two"].map(|id| Consumer::new(broker.client(), &group.id, id, &topic));
    members.iter_mut().for_each(|it| it.beat().unwrap());
    members[0].beat().unwrap();
    commit(&mut members[0], 9, &topic, 5).unwrap();

    broker.kill_and_restart();
    group.reconnect(&broker);
    members
        .iter_mut()
        .for_each(|it| it.client = broker.client());
    members[1].beat().unwrap();
    assert!(members[1].owned().is_empty());
    members.iter_mut().for_each(|it| it.beat().unwrap());
    assert_eq!(members.each_ref().map(|it| it.owned().len()), [2, 2]);
    assert_eq!(committed(&mut members[1]), Ok(5));
}

#[test]
fn members_keep_their_epochs_and_partitions_when_their_coordinator_dies() {
    let mut cluster = Cluster::start(3, &[("offsets.topic.num.partitions", "1")]);
    let topic = cluster.new_placed_topic(4, 3);
    let coordinator = |cluster: &Cluster, not: i32| {
        let request = FindCoordinatorRequest::default().with_key(text("g"));
        wait_for("a coordinator", || {
            let found = cluster.any_node().client().call(3, &request);
            (found.error_code == 0 && found.node_id.0 != not).then_some(found.node_id.0)
        })
    };
    let first = coordinator(&cluster, -1);
    let mut members =
        ["one", "two"].map(|id| Consumer::new(cluster.client(first), "g", id, &topic));
    await_shares(&mut members, 2);
    commit(&mut members[0], 9, &topic, 5).unwrap();
    let mut astray = Consumer::new(cluster.client((first + 1) % 3), "g", "astray", &topic);
    assert_eq!(astray.beat(), Err(ResponseError::NotCoordinator));

    cluster.kill(first);
    let second = coordinator(&cluster, first);
    for member in &mut members {
        let before = member.request.clone();
        member.client = cluster.client(second);
        wait_until("the group is loaded", || member.beat().is_ok());
        assert_eq!(member.request, before);
    }
    assert_eq!(committed(&mut members[1]), Ok(5));
    members[0].leave();
    await_shares(&mut members[1..], 4);
}

#[test]
fn the_command_line_lists_describes_and_resets_the_group() {
    let broker = start_with(&[]);
    let (cli, mut group) = (Cli(&broker), Group::named(&broker, "g"));
    let topic = group.client.create_topic("t", 2, &[]);
    let mut member = Consumer::new(broker.client(), "g", "one", &topic);
    member.beat().unwrap();
    commit(&mut member, 9, &topic, 5).unwrap();
    let shows = |line: &str, expected: &str| {
        let printed = cli.ok(line);
        let words = Vec::from_iter(printed.split_whitespace()).join(" ");
        assert!(words.contains(expected), "{printed}");
    };
    shows("groups --list --type consumer --state", "g Consumer Stable");
    shows("groups --describe --group g", "g t 0 5 0 -5 one /127.");
    shows(
        "groups --describe --group g --members --verbose",
        " 2 2 t:0,1 2 t:0,1",
    );
    shows(
        "groups --describe --group g --state --verbose",
        "uniform Stable 2 2 1 ",
    );
    let reset = "groups --reset-offsets --group g --topic t --to-earliest --execute";
    cli.fails(reset, "stop its members");
    member.leave();
    cli.ok(reset);
    assert_eq!(group.committed(&topic), 0);
    shows(
        "consume --topic __consumer_offsets --from-beginning --exit-at-end",
        r#"group="g" assignment_of="one" epoch=2 previous_epoch=0 state=stable"#,
    );
}
