//! A member of a group that uses the consumer protocol.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::ConsumerGroupHeartbeatRequest;
use kafka_protocol::messages::consumer_group_heartbeat_request::TopicPartitions;
use uuid::Uuid;

use super::client::text;
use super::requests::outcome;
use super::{Client, Topic};

pub struct Consumer {
    pub client: Client,
    /// Its next heartbeat, which reports whatever it was last assigned.
    pub request: ConsumerGroupHeartbeatRequest,
}

impl Consumer {
    pub fn new(client: Client, group: &str, id: &str, topic: &Topic) -> Self {
        let request = ConsumerGroupHeartbeatRequest::default()
            .with_group_id(text(group))
            .with_member_id(text(id))
            .with_rebalance_timeout_ms(60_000)
            .with_subscribed_topic_names(Some(vec![text(&topic.name)]))
            .with_topic_partitions(Some(Vec::new()));
        Self { client, request }
    }

    pub fn beat(&mut self) -> Result<(), ResponseError> {
        let answer = self.client.call(1, &self.request);
        outcome(answer.error_code)?;
        self.request.member_epoch = answer.member_epoch;
        if let Some(assignment) = answer.assignment {
            let owned = assignment.topic_partitions.into_iter().map(|topic| {
                TopicPartitions::default()
                    .with_topic_id(topic.topic_id)
                    .with_partitions(topic.partitions)
            });
            self.request.topic_partitions = Some(owned.collect());
        }
        Ok(())
    }

    #[track_caller]
    pub fn leave(&mut self) {
        self.request.member_epoch = -1;
        self.beat().unwrap();
    }

    pub fn owned(&self) -> Vec<(Uuid, i32)> {
        let topics = self.request.topic_partitions.iter().flatten();
        let owned = topics.flat_map(|it| it.partitions.iter().map(|&index| (it.topic_id, index)));
        owned.collect()
    }
}
