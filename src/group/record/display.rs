//! The records of `__consumer_offsets`, for people.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

use super::{CommittedOffset, Record, StoredGroup, StoredMember};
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
            let topics = topics.map(|topic| format!("{:?}:{:?}", topic.topic, topic.partitions));
            format!("{{{}}}", topics.collect::<Vec<_>>().join(", "))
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

fn quoted_or_null(text: &Option<String>) -> String {
    text.as_ref()
        .map_or_else(|| "null".to_owned(), |text| format!("{text:?}"))
}
