//! Offsets that are committed in transactions.

use kafka_protocol::messages::join_group_request::JoinGroupRequestProtocol;

use super::*;

#[test]
fn offsets_count_once_their_transaction_commits() {
    let broker = start();
    let (router, partition, producer) = stage(&broker, &[]);
    let group = &Topic::unknown().name;
    router.find(GROUP, group);
    let early = producer.offset_request(group, &partition, 1);
    assert_eq!(producer.commit_offset(&early), Err(InvalidTxnState));

    producer.send_offset(group, &partition, 5);
    assert_eq!(router.group_offset(group, &partition, false), Ok(-1));
    assert_eq!(
        router.group_offset(group, &partition, true),
        Err(UnstableOffsetCommit)
    );
    producer.commit();
    assert_eq!(router.group_offset(group, &partition, true), Ok(5));
    producer.send_offset(group, &partition, 9).abort();
    assert_eq!(router.group_offset(group, &partition, true), Ok(5));

    // The later commit counts, whichever transaction ends last.
    let other = Producer::new(router);
    producer.send_offset(group, &partition, 11);
    other.send_offset(group, &partition, 12).commit();
    producer.commit();
    assert_eq!(router.group_offset(group, &partition, true), Ok(12));

    producer.send_offset(group, &partition, 13);
    Producer::named(router, &producer.name, 60_000).unwrap();
    assert_eq!(producer.commit_offset(&early), Err(InvalidProducerEpoch));
    assert_eq!(router.stable_group_offset(group, &partition), 12);
}

#[test]
fn a_member_of_either_protocol_commits_only_in_its_generation() {
    let broker = start();
    let (router, partition, producer) = stage(&broker, &[]);
    let (classic, modern) = (Topic::unknown().name, Topic::unknown().name);
    let join = JoinGroupRequest::default()
        .with_group_id(text(&classic))
        .with_session_timeout_ms(60_000)
        .with_rebalance_timeout_ms(60_000)
        .with_protocol_type(text("consumer"))
        .with_protocols(vec![
            JoinGroupRequestProtocol::default().with_name(text("range")),
        ]);
    let heartbeat = ConsumerGroupHeartbeatRequest::default()
        .with_group_id(text(&modern))
        .with_member_id(text("member"))
        .with_rebalance_timeout_ms(60_000)
        .with_subscribed_topic_names(Some(vec![text(&partition.topic.name)]))
        .with_topic_partitions(Some(Vec::new()));
    let members = [
        router.coordinator(GROUP, &classic, |client| {
            let joined = client.call(2, &join);
            outcome(joined.error_code).map(|()| (&classic, joined.member_id, joined.generation_id))
        }),
        router.coordinator(GROUP, &modern, |client| {
            let joined = client.call(1, &heartbeat);
            outcome(joined.error_code).map(|()| (&modern, text("member"), joined.member_epoch))
        }),
    ];
    for (group, member, generation) in members.map(Result::unwrap) {
        producer.add_group(group).unwrap();
        for (member, generation, expected) in [
            (text(""), -1, Ok(())),
            (member.clone(), generation, Ok(())),
            (member, generation + 1, Err(IllegalGeneration)),
            (text("stranger"), generation, Err(UnknownMemberId)),
        ] {
            let request = producer.offset_request(group, &partition, 3);
            let request = request
                .with_member_id(member)
                .with_generation_id(generation);
            assert_eq!(producer.commit_offset(&request), expected);
        }
    }
}
