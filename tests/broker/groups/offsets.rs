use std::io::Write;

use ResponseError::*;
use kafka_protocol::messages::offset_delete_request::{
    OffsetDeleteRequestPartition, OffsetDeleteRequestTopic,
};
use kafka_protocol::messages::offset_fetch_request::OffsetFetchRequestGroup;

use super::*;
use crate::support::client::frame;

/// For versions that the tests' codec lacks. Returns the answer after its correlation id.
fn call_raw(client: &mut Client, key: u8, version: u8, body: &[&[u8]]) -> Vec<u8> {
    let header = [0, key, 0, version, 0, 0, 0, 0, 0, 0];
    client
        .stream
        .write_all(&frame(&[&header[..], &body.concat()].concat()))
        .unwrap();
    client.read_frame().unwrap()[4..].to_vec()
}

#[test]
fn every_version_commits_and_fetches() {
    let broker = start();
    let mut group = Group::new(&broker);
    let topic = group.client.new_topic(1, &[]);
    assert_eq!(group.committed(&topic), -1);
    assert_eq!(group.committed(&Topic::unknown()), -1);
    for commit_version in group.client.versions::<OffsetCommitRequest>() {
        let mut request = group.commit_request(&topic, commit_version.into());
        request.topics[0].partitions[0].committed_metadata = Some(text("note"));
        request.topics[0].partitions[0].committed_leader_epoch = 0;
        assert_eq!(
            group.client.call(commit_version, &request).topics[0].partitions[0].error_code,
            0
        );
        for version in group.client.versions::<OffsetFetchRequest>() {
            let found = if version < 8 {
                let found = &group
                    .client
                    .call(version, &group.fetch_request(&topic))
                    .topics[0]
                    .partitions[0];
                (
                    found.committed_offset,
                    found.committed_leader_epoch,
                    found.metadata.clone(),
                )
            } else {
                let all = OffsetFetchRequestGroup::default()
                    .with_group_id(text(&group.id))
                    .with_topics(None);
                let fetched = group.client.call(
                    version,
                    &OffsetFetchRequest::default().with_groups(vec![all]),
                );
                let found = &fetched.groups[0].topics[0].partitions[0];
                (
                    found.committed_offset,
                    found.committed_leader_epoch,
                    found.metadata.clone(),
                )
            };
            let epoch = if commit_version >= 6 && version >= 5 {
                0
            } else {
                -1
            };
            assert_eq!(found, (commit_version.into(), epoch, Some(text("note"))));
        }
    }
}

#[test]
fn the_oldest_versions_commit_and_fetch() {
    let broker = start_with(&[]);
    let mut group = Group::named(&broker, "g");
    group.client.create_topic("t", 1, &[]);
    let partition = b"\0\0\0\x01\0\x01t\0\0\0\x01\0\0\0\0";
    let (five, six, none) = (5_i64.to_be_bytes(), 6_i64.to_be_bytes(), [0xff; 8]);
    let version_0: &[&[u8]] = &[b"\0\x01g", partition, &five, b"\0\0"];
    let version_1: &[&[u8]] = &[
        b"\0\x01g\xff\xff\xff\xff\0\0",
        partition,
        &six,
        &none,
        b"\0\0",
    ];
    for (version, request, offset) in [(0, version_0, five), (1, version_1, six)] {
        assert_eq!(
            call_raw(&mut group.client, 8, version, request),
            [&partition[..], b"\0\0"].concat()
        );
        let fetched = call_raw(&mut group.client, 9, 0, &[b"\0\x01g", partition]);
        assert_eq!(fetched, [&partition[..], &offset, b"\0\0\0\0"].concat());
    }
}

#[test]
fn the_newest_version_names_topics_by_id() {
    let broker = start();
    let mut group = Group::new(&broker);
    let id = [&[group.id.len() as u8 + 1], group.id.as_bytes()].concat();
    let (known, unknown) = (group.client.new_topic(1, &[]), Topic::unknown());
    for (topic, error, offset) in [
        (&known, 0, 7_i64),
        (&unknown, UnknownTopicId.code() as u8, -1),
    ] {
        let partition = [b"\x02", &topic.id.as_bytes()[..], b"\x02\0\0\0\0"].concat();
        let (no_epoch, offset) = ([0xff; 4], offset.to_be_bytes());
        let request: &[&[u8]] = &[
            b"\0",
            &id,
            &no_epoch,
            b"\x01\0",
            &partition,
            &offset,
            &no_epoch,
            b"\x01\0\0\0",
        ];
        let committed = call_raw(&mut group.client, 8, 10, request);
        assert_eq!(
            committed,
            [&[0; 5][..], &partition, &[0, error, 0, 0, 0]].concat()
        );
        let fetched = call_raw(
            &mut group.client,
            9,
            10,
            &[b"\0\x02", &id, b"\0", &no_epoch, &partition, &[0; 4]],
        );
        let expected: &[&[u8]] = &[
            b"\0\0\0\0\0\x02",
            &id,
            &partition,
            &offset,
            &no_epoch,
            &[1, 0, error],
            &[0; 6],
        ];
        assert_eq!(fetched, expected.concat());
    }
    assert_eq!(group.committed(&known), 7);
}

#[test]
fn bad_commits_are_refused() {
    let broker = start();
    let mut group = Group::new(&broker);
    let topic = group.client.new_topic(1, &[]);
    assert_eq!(
        group.commit(&Topic::unknown(), 1),
        Err(UnknownTopicOrPartition)
    );
    let mut long = group.commit_request(&topic, 1);
    long.topics[0].partitions[0].committed_metadata = Some(text(&"x".repeat(4097)));
    let stale = group
        .commit_request(&topic, 1)
        .with_generation_id_or_member_epoch(3);
    for (version, request, error) in [
        (8, &stale, IllegalGeneration),
        (9, &stale, GroupIdNotFound),
        (9, &long, OffsetMetadataTooLarge),
    ] {
        assert_eq!(
            outcome(group.client.call(version, request).topics[0].partitions[0].error_code),
            Err(error)
        );
    }
    // The limit counts characters, not bytes.
    let mut wide = Group::named(&broker, &format!("{}-wide", group.id)).commit_request(&topic, 1);
    wide.topics[0].partitions[0].committed_metadata = Some(text(&"é".repeat(4096)));
    assert_eq!(
        group.client.call(9, &wide).topics[0].partitions[0].error_code,
        0
    );
    group.form();
    assert_eq!(
        Group::named(&broker, &group.id).commit(&topic, 1),
        Err(UnknownMemberId)
    );
    assert_eq!(group.committed(&topic), -1);
}

#[test]
fn pipelined_commits_and_fetches_keep_their_order() {
    let broker = start();
    let topic = broker.client().new_topic(1, &[]);
    // One of these lives on another core than its connection.
    for id in ["group-order-a", "group-order-b", "group-order-c"] {
        let mut group = Group::named(&broker, id);
        let mut send = |offset| {
            let commit = group.client.send(8, &group.commit_request(&topic, offset));
            (
                offset,
                commit,
                group.client.send(7, &group.fetch_request(&topic)),
            )
        };
        for (offset, commit, fetch) in (0..50).map(&mut send).collect::<Vec<_>>() {
            assert_eq!(
                group.client.receive(commit).topics[0].partitions[0].error_code,
                0
            );
            assert_eq!(
                group.client.receive(fetch).topics[0].partitions[0].committed_offset,
                offset
            );
        }
    }
}

#[test]
fn offsets_are_deleted_singly_with_their_topic_or_with_their_group() {
    let broker = start();
    let mut group = Group::new(&broker);
    let topics = [(); 3].map(|()| group.client.new_topic(1, &[]));
    let topic = OffsetDeleteRequestTopic::default()
        .with_name(text(&topics[0].name))
        .with_partitions(
            [0, 1]
                .map(|index| OffsetDeleteRequestPartition::default().with_partition_index(index))
                .into(),
        );
    let request = OffsetDeleteRequest::default()
        .with_group_id(text(&group.id))
        .with_topics(vec![topic]);
    assert_eq!(
        outcome(group.client.call(0, &request).error_code),
        Err(GroupIdNotFound)
    );
    for topic in &topics {
        group.commit(topic, 5).unwrap();
    }
    let deleted = group.client.call(0, &request).topics.remove(0).partitions;
    let error = |index| {
        outcome(
            deleted
                .iter()
                .find(|found| found.partition_index == index)
                .unwrap()
                .error_code,
        )
    };
    assert_eq!((error(0), error(1)), (Ok(()), Err(UnknownTopicOrPartition)));
    group.client.delete_topic(&topics[1]);
    group.client.create_topic(&topics[1].name, 1, &[]);
    assert_eq!(
        topics.each_ref().map(|topic| group.committed(topic)),
        [-1, -1, 5]
    );
    assert_eq!((group.delete(2), group.committed(&topics[2])), (Ok(()), -1));
}

#[test]
fn a_commit_is_a_record_in_kafkas_partition_and_format() {
    let broker = Broker::start_with(&[]);
    let mut group = Group::named(&broker, "my-group");
    let topic = group.client.create_topic("t", 1, &[]);
    group.commit(&topic, 9).unwrap();
    let described = group.client.describe_topic(OFFSETS_TOPIC);
    assert_eq!(described.partitions.len(), 50);
    let offsets = Topic {
        name: OFFSETS_TOPIC.into(),
        id: described.topic_id,
    };
    let [(_, record)] = &group.client.read_records(&offsets.partition(12))[..] else {
        panic!("not one record")
    };
    assert_eq!(
        record.key.as_deref().unwrap(),
        b"\0\x01\0\x08my-group\0\x01t\0\0\0\0"
    );
    let (offset, time) = (9_i64.to_be_bytes(), record.timestamp.to_be_bytes());
    let value: [&[u8]; 6] = [
        b"\0\x04",
        &offset,
        b"\xff\xff\xff\xff\x01",
        &time,
        b"\x01\0\x10",
        topic.id.as_bytes(),
    ];
    assert_eq!(record.value.as_deref().unwrap(), value.concat());
}

#[test]
fn offsets_expire() {
    let broker = start_with(&[("offsets.retention.check.interval.ms", "20")]);
    let mut group = Group::new(&broker);
    let [brief, lasting] = [(); 2].map(|()| group.client.new_topic(1, &[]));
    group.commit(&lasting, 1).unwrap();
    let request = group.commit_request(&brief, 1).with_retention_time_ms(50);
    assert_eq!(
        group.client.call(4, &request).topics[0].partitions[0].error_code,
        0
    );
    wait_until("the offset expires", || group.committed(&brief) == -1);
    assert_eq!(group.committed(&lasting), 1);
}

#[test]
fn a_flood_of_groups_is_refused_and_the_rest_carry_on() {
    let broker = start_with(&[("skidway.max.groups", "3")]);
    let mut first = Group::new(&broker);
    let topic = first.client.new_topic(1, &[]);
    first.commit(&topic, 1).unwrap();
    let outcomes: Vec<_> = (0..40)
        .map(|n| Group::named(&broker, &n.to_string()).commit(&topic, 1))
        .collect();
    let refused = outcomes
        .iter()
        .filter(|outcome| **outcome == Err(PolicyViolation))
        .count();
    assert_eq!(40 - refused + 1, 3 * broker.cores.len());
    wait_until("the log names the cause", || {
        broker.stderr().contains("skidway.max.groups")
    });
    assert_eq!(first.commit(&topic, 2), Ok(()));
}
