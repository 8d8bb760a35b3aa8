//! Consumer groups and committed offsets.

mod consumer_protocol;
mod faults;
mod membership;
mod offsets;
mod restart;
mod settings;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_groups_response::DescribedGroup;
use kafka_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use kafka_protocol::messages::leave_group_request::MemberIdentity;
use kafka_protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use kafka_protocol::messages::offset_fetch_request::OffsetFetchRequestTopic;
use kafka_protocol::messages::sync_group_request::SyncGroupRequestAssignment;
use kafka_protocol::messages::*;

use crate::support::client::text;
use crate::support::requests::outcome;
use crate::support::{Broker, Client, Topic, broker, wait_for, wait_until};

const OFFSETS_TOPIC: &str = "__consumer_offsets";

/// A subscription to the topic `subscribed`, in version 0.
const SUBSCRIPTION: &[u8] = b"\0\0\0\0\0\x01\0\x0asubscribed\xff\xff\xff\xff";

/// With few offsets partitions and no initial delay, unless the broker is a Kafka.
fn start() -> Broker {
    if broker::peer().is_some() {
        Broker::start()
    } else {
        start_with(&[])
    }
}

fn start_with(overrides: &[(&str, &str)]) -> Broker {
    let quick = [
        ("group.initial.rebalance.delay.ms", "0"),
        ("offsets.topic.num.partitions", "4"),
    ];
    Broker::start_with(&[&quick, overrides].concat())
}

/// One connection's dealings with one group.
struct Group {
    client: Client,
    id: String,
    instance_id: Option<&'static str>,
    member_id: String,
    generation: i32,
}

impl Group {
    fn new(broker: &Broker) -> Self {
        Self::named(broker, &Topic::unknown().name)
    }

    /// Finds the coordinator and waits until it has loaded the group.
    fn named(broker: &Broker, id: &str) -> Self {
        let mut group = Self {
            client: broker.client(),
            id: id.into(),
            instance_id: None,
            member_id: String::new(),
            generation: -1,
        };
        group.reconnect(broker);
        group
    }

    fn reconnect(&mut self, broker: &Broker) {
        self.client = broker.client();
        let found = self.client.call(
            3,
            &FindCoordinatorRequest::default().with_key(text(&self.id)),
        );
        assert_eq!(outcome(found.error_code), Ok(()));
        wait_until("the group is loaded", || {
            outcome(self.describe().error_code).is_ok()
        });
    }

    fn join_request(&self) -> JoinGroupRequest {
        let protocol = JoinGroupRequestProtocol::default()
            .with_name(text("range"))
            .with_metadata(SUBSCRIPTION.into());
        JoinGroupRequest::default()
            .with_group_id(text(&self.id))
            .with_session_timeout_ms(60_000)
            .with_rebalance_timeout_ms(60_000)
            .with_member_id(text(&self.member_id))
            .with_group_instance_id(self.instance_id.map(text))
            .with_protocol_type(text("consumer"))
            .with_protocols(vec![protocol])
    }

    /// Takes on the id and generation of an answer.
    fn adopt(&mut self, joined: JoinGroupResponse) -> JoinGroupResponse {
        (self.member_id, self.generation) = (joined.member_id.to_string(), joined.generation_id);
        joined
    }

    fn join(&mut self, version: i16) -> JoinGroupResponse {
        let joined = self.client.call(version, &self.join_request());
        self.adopt(joined)
    }

    /// A leader gives each member its own id as its assignment.
    fn sync_request(&self, joined: &JoinGroupResponse) -> SyncGroupRequest {
        let assignments = joined.members.iter().map(|member| {
            SyncGroupRequestAssignment::default()
                .with_member_id(member.member_id.clone())
                .with_assignment(member.member_id.to_string().into())
        });
        SyncGroupRequest::default()
            .with_group_id(text(&self.id))
            .with_generation_id(self.generation)
            .with_member_id(text(&self.member_id))
            .with_protocol_type(Some(text("consumer")))
            .with_protocol_name(Some(text("range")))
            .with_assignments(assignments.collect())
    }

    /// Becomes the only member of a stable group.
    fn form(&mut self) {
        let joined = self.join(if self.instance_id.is_some() { 9 } else { 3 });
        let synced = self.client.call(3, &self.sync_request(&joined));
        assert_eq!(
            (outcome(synced.error_code), &*synced.assignment),
            (Ok(()), self.member_id.as_bytes())
        );
    }

    fn heartbeat(&mut self, version: i16) -> Result<(), ResponseError> {
        let request = HeartbeatRequest::default()
            .with_group_id(text(&self.id))
            .with_generation_id(self.generation)
            .with_member_id(text(&self.member_id))
            .with_group_instance_id(self.instance_id.map(text));
        outcome(self.client.call(version, &request).error_code)
    }

    fn leave(&mut self, version: i16) -> Result<(), ResponseError> {
        let request = LeaveGroupRequest::default().with_group_id(text(&self.id));
        if version < 3 {
            return outcome(
                self.client
                    .call(version, &request.with_member_id(text(&self.member_id)))
                    .error_code,
            );
        }
        let leaver = MemberIdentity::default().with_member_id(text(&self.member_id));
        let left = self
            .client
            .call(version, &request.with_members(vec![leaver]));
        assert_eq!(outcome(left.error_code), Ok(()));
        outcome(left.members[0].error_code)
    }

    /// Commits to partition 0.
    fn commit_request(&self, topic: &Topic, offset: i64) -> OffsetCommitRequest {
        let partition = OffsetCommitRequestPartition::default().with_committed_offset(offset);
        let topic = OffsetCommitRequestTopic::default()
            .with_name(text(&topic.name))
            .with_partitions(vec![partition]);
        OffsetCommitRequest::default()
            .with_group_id(text(&self.id))
            .with_generation_id_or_member_epoch(self.generation)
            .with_member_id(text(&self.member_id))
            .with_topics(vec![topic])
    }

    fn commit(&mut self, topic: &Topic, offset: i64) -> Result<(), ResponseError> {
        outcome(
            self.client
                .call(8, &self.commit_request(topic, offset))
                .topics[0]
                .partitions[0]
                .error_code,
        )
    }

    fn fetch_request(&self, topic: &Topic) -> OffsetFetchRequest {
        let topic = OffsetFetchRequestTopic::default()
            .with_name(text(&topic.name))
            .with_partition_indexes(vec![0]);
        OffsetFetchRequest::default()
            .with_group_id(text(&self.id))
            .with_topics(Some(vec![topic]))
    }

    fn committed(&mut self, topic: &Topic) -> i64 {
        let fetched = self.client.call(7, &self.fetch_request(topic));
        assert_eq!(outcome(fetched.error_code), Ok(()));
        fetched.topics[0].partitions[0].committed_offset
    }

    fn describe(&mut self) -> DescribedGroup {
        let request = DescribeGroupsRequest::default().with_groups(vec![text(&self.id)]);
        self.client.call(5, &request).groups.remove(0)
    }

    fn state(&mut self) -> String {
        self.describe().group_state.to_string()
    }

    fn delete(&mut self, version: i16) -> Result<(), ResponseError> {
        let request = DeleteGroupsRequest::default().with_groups_names(vec![text(&self.id)]);
        outcome(self.client.call(version, &request).results[0].error_code)
    }
}
