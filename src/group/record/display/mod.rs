//! The records of `__consumer_offsets`, for people.

mod partitions;
mod tasks;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

use super::{CommittedOffset, EpochValue, Format, ModernRecord, Record, StoredGroup, StoredMember};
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
        Record::Consumer(id, record) => display_modern(&id, record),
        Record::Share(id, record) => display_modern(&id, record),
        Record::Streams(id, record) => display_modern(&id, record),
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

/// How the values of one protocol are shown.
trait Shown: Format {
    fn member(member: &Self::Member) -> String;
    fn target(target: &Self::Target) -> String;
    fn current(current: &Self::Current) -> String;
    /// The rest of the key, and the value.
    fn own(record: Self::Own) -> (String, Option<String>);
}

fn display_modern<F: Shown>(group: &str, record: ModernRecord<F>) -> (String, Option<String>) {
    let (part, value) = match record {
        ModernRecord::Epoch(value) => (
            "epoch".to_owned(),
            (value.map(|it| it.get())).map(|it| format!("epoch={} topics_hash={}", it.0, it.1)),
        ),
        ModernRecord::Member(id, it) => (format!("member={id:?}"), it.as_ref().map(F::member)),
        ModernRecord::TargetEpoch(value) => (
            "target_epoch".to_owned(),
            value.map(|it| format!("epoch={} timestamp={}", it.epoch, it.timestamp)),
        ),
        ModernRecord::Target(id, it) => (format!("target_of={id:?}"), it.as_ref().map(F::target)),
        ModernRecord::Current(id, it) => {
            (format!("assignment_of={id:?}"), it.as_ref().map(F::current))
        }
        ModernRecord::Own(record) => F::own(record),
    };
    (format!("group={group:?} {part}"), value)
}

fn braced(items: impl Iterator<Item = String>) -> String {
    format!("{{{}}}", items.collect::<Vec<_>>().join(", "))
}

fn quoted_or_null(text: &Option<String>) -> String {
    text.as_ref()
        .map_or_else(|| "null".to_owned(), |text| format!("{text:?}"))
}
