//! The records of `__consumer_offsets`, for people.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

use uuid::Uuid;

use super::{
    AssignedPartitions, CommittedOffset, ConsumerRecord, Record, StoredAssignment, StoredConsumer,
    StoredGroup, StoredMember,
};
use crate::protocol::messages::{ConsumerProtocolAssignment, read_consumer_protocol};

/// A record's key and value, each as one line with control characters escaped. A tombstone's
/// value is `null`. `None` if the record is of another type, or unreadable.
pub fn display_record(key: &[u8], value: Option<&[u8]>) -> Option<(String, String)> {
    let (key, value) = match Record::decode(key, value).ok()?? {
        Record::Offset(key, value) => (
            format!(
                "group={:?} topic={:?} partition={}",
                key.group, key.topic, key.partition
            ),
            value.as_ref().map(display_offset),
        ),
        Record::Group(id, value) => (format!("group={id:?}"), value.as_ref().map(display_group)),
        Record::Consumer(id, record) => {
            let (part, value) = display_consumer_record(record);
            (format!("group={id:?} {part}"), value)
        }
    };
    Some((key, value.unwrap_or_else(|| "null".to_owned())))
}

fn display_offset(committed: &CommittedOffset) -> String {
    let mut text = format!(
        "offset={} leader_epoch={} metadata={:?} commit_timestamp={}",
        committed.offset, committed.leader_epoch, committed.metadata, committed.commit_timestamp
    );
    if let Some(timestamp) = committed.expires_at() {
        text += &format!(" expire_timestamp={timestamp}");
    }
    if !committed.topic_id.is_nil() {
        text += &format!(" topic_id={}", URL_SAFE_NO_PAD.encode(committed.topic_id));
    }
    text
}

fn display_group(group: &StoredGroup) -> String {
    let members = group
        .members
        .iter()
        .map(|member| display_member(group, member));
    format!(
        "protocol_type={:?} generation={} protocol={} leader={} state_timestamp={} members=[{}]",
        group.protocol_type,
        group.generation,
        quoted_or_null(&group.protocol),
        quoted_or_null(&group.leader),
        group.state_timestamp,
        members.collect::<Vec<_>>().join(", "),
    )
}

fn display_member(group: &StoredGroup, member: &StoredMember) -> String {
    let assignment = match read_consumer_protocol::<ConsumerProtocolAssignment>(&member.assignment)
    {
        Ok(assignment) if group.protocol_type == "consumer" => {
            let topics = assignment.assigned_partitions.iter();
            braced(topics.map(|topic| format!("{:?}:{:?}", topic.topic, topic.partitions)))
        }
        _ => format!("({} bytes)", member.assignment.len()),
    };
    format!(
        "{{id={:?} instance_id={} client_id={:?} host={:?} session_timeout_ms={} \
         rebalance_timeout_ms={} assignment={assignment}}}",
        member.member_id,
        quoted_or_null(&member.instance_id),
        member.client_id,
        member.client_host,
        member.session_timeout_ms,
        member.rebalance_timeout_ms,
    )
}

/// The rest of the key, and the value.
fn display_consumer_record(record: ConsumerRecord) -> (String, Option<String>) {
    match record {
        ConsumerRecord::Epoch(value) => (
            "epoch".to_owned(),
            value.map(|it| format!("epoch={} topics_hash={}", it.epoch, it.topics_hash)),
        ),
        ConsumerRecord::Topics(value) => (
            "topics".to_owned(),
            value.map(|value| {
                let topics = value.topics.iter();
                braced(topics.map(|it| format!("{:?}:{}", it.name, it.partition_count)))
            }),
        ),
        ConsumerRecord::Member(id, value) => (
            format!("member={id:?}"),
            value.as_ref().map(display_consumer),
        ),
        ConsumerRecord::TargetEpoch(value) => (
            "target_epoch".to_owned(),
            value.map(|it| format!("epoch={} timestamp={}", it.epoch, it.timestamp)),
        ),
        ConsumerRecord::Target(id, value) => (
            format!("target_of={id:?}"),
            value.map(|value| {
                let topics = value.topic_partitions.iter();
                braced(topics.map(|it| display_partitions(it.topic_id, &it.partitions)))
            }),
        ),
        ConsumerRecord::Current(id, value) => (
            format!("assignment_of={id:?}"),
            value.as_ref().map(display_current),
        ),
        ConsumerRecord::Pattern(pattern, value) => (
            format!("pattern={pattern:?}"),
            value.map(|it| format!("topics={:?} timestamp={}", it.topics, it.timestamp)),
        ),
    }
}

fn display_consumer(member: &StoredConsumer) -> String {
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

fn display_current(current: &StoredAssignment) -> String {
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

fn display_partitions(topic_id: Uuid, partitions: &[i32]) -> String {
    format!("{}:{partitions:?}", URL_SAFE_NO_PAD.encode(topic_id))
}

fn braced(items: impl Iterator<Item = String>) -> String {
    format!("{{{}}}", items.collect::<Vec<_>>().join(", "))
}

fn quoted_or_null(text: &Option<String>) -> String {
    text.as_ref()
        .map_or_else(|| "null".to_owned(), |text| format!("{text:?}"))
}
