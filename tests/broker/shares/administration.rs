//! Resetting and deleting a share group's progress.

use kafka_protocol::messages::alter_share_group_offsets_request::*;
use kafka_protocol::messages::delete_share_group_offsets_request::*;
use kafka_protocol::messages::*;

use super::member::{ACCEPT, GROUP, Member, configure, progress};
use super::{EARLIEST, SETTINGS};
use crate::support::client::text;
use crate::support::{Batch, Broker, Client, Topic, wait_until};

const NON_EMPTY_GROUP: i16 = 68;

fn alter(client: &mut Client, topic: &Topic, offset: i64) -> i16 {
    let partition = AlterShareGroupOffsetsRequestPartition::default().with_start_offset(offset);
    let topic = AlterShareGroupOffsetsRequestTopic::default()
        .with_topic_name(text(&topic.name))
        .with_partitions(vec![partition]);
    let request = AlterShareGroupOffsetsRequest::default().with_group_id(text(GROUP));
    client.call(0, &request.with_topics(vec![topic])).error_code
}

#[test]
fn the_next_member_starts_where_the_operator_has_left_the_group() {
    let broker = Broker::start_with(&SETTINGS);
    let mut client = broker.client();
    configure(&mut client, &[EARLIEST]);
    let topic = client.new_topic(1, &[]);
    client.produce(&topic.partition(0), &Batch::of(["a", "b", "c"]));
    let consume_from = |first: i64| {
        let mut member = Member::join(broker.client(), &topic);
        assert_eq!(
            member.receive(),
            Vec::from_iter((first..3).map(|offset| (0, offset, 1)))
        );
        assert_eq!(
            member.answer(0, first, &vec![ACCEPT; 3 - first as usize]),
            Ok(())
        );
        assert_eq!(alter(&mut broker.client(), &topic, 0), NON_EMPTY_GROUP);
        assert_eq!(member.beat(-1), 0);
    };
    consume_from(0);
    assert_eq!(alter(&mut client, &topic, 2), 0);
    consume_from(2);

    let named = DeleteShareGroupOffsetsRequestTopic::default().with_topic_name(text(&topic.name));
    let request = DeleteShareGroupOffsetsRequest::default().with_group_id(text(GROUP));
    assert_eq!(
        client.call(0, &request.with_topics(vec![named])).responses[0].error_code,
        0
    );
    assert_eq!(progress(&mut client, &topic), [-1]);
    consume_from(0);

    let request = DeleteGroupsRequest::default().with_groups_names(vec![text(GROUP)]);
    assert_eq!(client.call(2, &request).results[0].error_code, 0);
    assert_eq!(progress(&mut client, &topic), [-1]);
    consume_from(0);

    // A start beyond the log's end would hide the records that are yet to come.
    assert_eq!(alter(&mut client, &topic, 100), 0);
    let mut member = Member::join(broker.client(), &topic);
    wait_until("it is back at the end", || {
        member.poll(0).is_empty() && progress(&mut client, &topic) == [3]
    });

    client.delete_topic(&topic);
    let state = Topic {
        name: "__share_group_state".into(),
        id: client.describe_topic("__share_group_state").topic_id,
    };
    wait_until("no state is left", || {
        (0..2).all(|index| client.offsets(&state.partition(index)).is_empty())
    });
}
