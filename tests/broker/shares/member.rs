//! A member of the one group, with a session for all of one topic.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::*;

use crate::support::client::{Pending, text};
use crate::support::requests::outcome;
use crate::support::{Batch, Client, Topic, wait_for, wait_until};

pub const GROUP: &str = "jobs";
pub const ACCEPT: i8 = 1;
pub const RELEASE: i8 = 2;
pub const REJECT: i8 = 3;

/// A record's partition, its offset and its count of deliveries.
type Delivery = (i32, i64, i16);

pub struct Member {
    client: Client,
    id: String,
    topic: Topic,
    partition_count: i32,
    epoch: i32,
}

pub fn configure(client: &mut Client, settings: &[(&str, &str)]) {
    use alter_configs_request::*;
    let config = |(name, value): &(&str, &str)| {
        AlterableConfig::default()
            .with_name(text(name))
            .with_value(Some(text(value)))
    };
    let resource = AlterConfigsResource::default()
        .with_resource_type(32)
        .with_resource_name(text(GROUP))
        .with_configs(settings.iter().map(config).collect());
    let answer = client.call(
        2,
        &AlterConfigsRequest::default().with_resources(vec![resource]),
    );
    assert_eq!(answer.responses[0].error_code, 0, "{answer:?}");
}

/// The start offset in each partition.
pub fn progress(client: &mut Client, topic: &Topic) -> Vec<i64> {
    use describe_share_group_offsets_request::*;
    let count = client.describe_topic(&topic.name).partitions.len() as i32;
    let topic = DescribeShareGroupOffsetsRequestTopic::default()
        .with_topic_name(text(&topic.name))
        .with_partitions((0..count).collect());
    let group = DescribeShareGroupOffsetsRequestGroup::default()
        .with_group_id(text(GROUP))
        .with_topics(Some(vec![topic]));
    let request = DescribeShareGroupOffsetsRequest::default().with_groups(vec![group]);
    wait_for("the offsets are described", || {
        let topic = client.call(0, &request).groups.remove(0).topics.pop()?;
        Some(topic.partitions.iter().map(|it| it.start_offset).collect())
    })
}

impl Member {
    /// A leader does not ask whether it has joined.
    pub fn new(mut client: Client, topic: &Topic) -> Self {
        Self {
            partition_count: client.describe_topic(&topic.name).partitions.len() as i32,
            id: format!("member-{}", client.stream.local_addr().unwrap().port()),
            topic: Topic {
                name: topic.name.clone(),
                id: topic.id,
            },
            client,
            epoch: 0,
        }
    }

    pub fn join(client: Client, topic: &Topic) -> Self {
        let mut member = Self::new(client, topic);
        wait_until("every partition has been assigned", || {
            let topics = member
                .heartbeat(0)
                .assignment
                .unwrap_or_default()
                .topic_partitions;
            topics
                .iter()
                .any(|it| it.partitions.len() == member.partition_count as usize)
        });
        member
    }

    pub fn beat(&mut self, epoch: i32) -> i16 {
        self.heartbeat(epoch).error_code
    }

    fn heartbeat(&mut self, epoch: i32) -> ShareGroupHeartbeatResponse {
        self.client
            .call(3, &FindCoordinatorRequest::default().with_key(text(GROUP)));
        let request = ShareGroupHeartbeatRequest::default()
            .with_group_id(text(GROUP))
            .with_member_id(text(&self.id))
            .with_member_epoch(epoch)
            .with_subscribed_topic_names(Some(vec![text(&self.topic.name)]));
        self.client.call(1, &request)
    }

    pub fn begin_poll(&mut self, wait_ms: i32) -> Pending<ShareFetchRequest> {
        use share_fetch_request::*;
        let partitions =
            (0..self.partition_count).map(|it| FetchPartition::default().with_partition_index(it));
        let topic = FetchTopic::default()
            .with_topic_id(self.topic.id)
            .with_partitions(partitions.collect());
        let request = ShareFetchRequest::default()
            .with_group_id(Some(text(GROUP)))
            .with_member_id(Some(text(&self.id)))
            .with_share_session_epoch(self.epoch)
            .with_max_wait_ms(wait_ms)
            .with_min_bytes(1)
            .with_max_records(20)
            .with_batch_size(20)
            .with_topics(vec![topic]);
        self.epoch += 1;
        self.client.send(1, &request)
    }

    pub fn end_poll(&mut self, pending: Pending<ShareFetchRequest>) -> Vec<Delivery> {
        let (answer, mut all) = (self.client.receive(pending), Vec::new());
        assert_eq!(answer.error_code, 0, "{answer:?}");
        for data in answer.responses.into_iter().flat_map(|it| it.partitions) {
            let batches = Batch::split(data.records.unwrap());
            for range in data.acquired_records {
                for offset in range.first_offset..=range.last_offset {
                    assert!(
                        batches
                            .iter()
                            .any(|it| (it.base_offset()..it.next_offset()).contains(&offset))
                    );
                    all.push((data.partition_index, offset, range.delivery_count));
                }
            }
        }
        all
    }

    pub fn poll(&mut self, wait_ms: i32) -> Vec<Delivery> {
        let pending = self.begin_poll(wait_ms);
        self.end_poll(pending)
    }

    pub fn receive(&mut self) -> Vec<Delivery> {
        wait_for("records come", || {
            Some(self.poll(100)).filter(|got| !got.is_empty())
        })
    }

    /// Opens its session anew, and gives the error code.
    pub fn open(&mut self) -> i16 {
        self.epoch = 0;
        let pending = self.begin_poll(0);
        self.client.receive(pending).error_code
    }

    pub fn answer(&mut self, index: i32, first: i64, types: &[i8]) -> Result<(), ResponseError> {
        use share_acknowledge_request::*;
        let batch = AcknowledgementBatch::default()
            .with_first_offset(first)
            .with_last_offset(first + types.len() as i64 - 1)
            .with_acknowledge_types(types.into());
        let partition = AcknowledgePartition::default()
            .with_partition_index(index)
            .with_acknowledgement_batches(vec![batch]);
        let topic = AcknowledgeTopic::default()
            .with_topic_id(self.topic.id)
            .with_partitions(vec![partition]);
        let request = ShareAcknowledgeRequest::default()
            .with_group_id(Some(text(GROUP)))
            .with_member_id(Some(text(&self.id)))
            .with_share_session_epoch(self.epoch)
            .with_topics(vec![topic]);
        self.epoch += 1;
        outcome(self.client.call(1, &request).responses[0].partitions[0].error_code)
    }
}
