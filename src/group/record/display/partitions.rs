//! The values of consumer and share groups, whose members are assigned partitions.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use uuid::Uuid;

use super::{Shown, braced, quoted_or_null};
use crate::group::record::*;
use crate::protocol::messages::{ConsumerAssignment, DescribedPartitions, PartitionsOfTopic};

impl Shown for ConsumerProtocol {
    fn member(member: &StoredConsumer) -> String {
        format!(
            "protocol={} instance_id={} rack={} client_id={:?} host={:?} topics={:?} pattern={} \
         assignor={} rebalance_timeout_ms={}",
            member.classic.as_ref().map_or("consumer", |_| "classic"),
            quoted_or_null(&member.instance_id),
            quoted_or_null(&member.rack_id),
            member.client_id,
            member.client_host,
            member.topic_names,
            quoted_or_null(&member.pattern),
            quoted_or_null(&member.assignor),
            member.rebalance_timeout_ms,
        )
    }

    fn target(target: &ConsumerAssignment) -> String {
        display_topics(&target.topic_partitions)
    }

    fn current(current: &StoredAssignment) -> String {
        let display = |topics: &[AssignedPartitions]| {
            braced((topics.iter()).map(|it| display_partitions(it.topic_id, &it.partitions)))
        };
        let state = match current.state {
            0 => "stable",
            1 => "revoking",
            2 => "waiting",
            _ => "unknown",
        };
        format!(
            "epoch={} previous_epoch={} state={state} assigned={} revoking={}",
            current.epoch,
            current.previous_epoch,
            display(&current.assigned),
            display(&current.revoking),
        )
    }

    fn own(record: SubscriptionRecord) -> (String, Option<String>) {
        match record {
            SubscriptionRecord::Topics(value) => (
                "topics".to_owned(),
                value.map(|value| {
                    let topics = value.topics.iter();
                    braced(topics.map(|it| format!("{:?}:{}", it.name, it.partition_count)))
                }),
            ),
            SubscriptionRecord::Pattern(pattern, value) => (
                format!("pattern={pattern:?}"),
                value.map(|it| format!("topics={:?} timestamp={}", it.topics, it.timestamp)),
            ),
        }
    }
}

impl Shown for ShareProtocol {
    fn member(member: &StoredShareMember) -> String {
        format!(
            "protocol=share rack={} client_id={:?} host={:?} topics={:?}",
            quoted_or_null(&member.rack_id),
            member.client_id,
            member.client_host,
            member.topic_names,
        )
    }

    fn target(target: &ConsumerAssignment) -> String {
        display_topics(&target.topic_partitions)
    }

    fn current(current: &StoredShareAssignment) -> String {
        let (epoch, previous) = (current.epoch, current.previous_epoch);
        let assigned = display_topics(&current.assigned);
        format!("epoch={epoch} previous_epoch={previous} assigned={assigned}")
    }

    fn own(record: Option<StoredSharePartitions>) -> (String, Option<String>) {
        let named = |topics: &[DescribedPartitions]| {
            braced((topics.iter()).map(|it| format!("{:?}:{:?}", it.topic_name, it.partitions)))
        };
        let value = record.map(|it| {
            format!(
                "initializing={} initialized={} deleting={:?}",
                named(&it.initializing),
                named(&it.initialized),
                Vec::from_iter(it.deleting.iter().map(|topic| &topic.topic_name)),
            )
        });
        ("share_partitions".to_owned(), value)
    }
}

fn display_topics(topics: &[PartitionsOfTopic]) -> String {
    braced((topics.iter()).map(|it| display_partitions(it.topic_id, &it.partitions)))
}

fn display_partitions(topic_id: Uuid, partitions: &[i32]) -> String {
    format!("{}:{partitions:?}", URL_SAFE_NO_PAD.encode(topic_id))
}
