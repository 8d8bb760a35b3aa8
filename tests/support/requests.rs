//! The everyday requests, ready made. A test that needs an odd one changes what these build.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use kafka_protocol::messages::delete_records_request::{
    DeleteRecordsPartition, DeleteRecordsTopic,
};
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::fetch_response::PartitionData;
use kafka_protocol::messages::incremental_alter_configs_request::{
    AlterConfigsResource, AlterableConfig,
};
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::list_offsets_response::ListOffsetsPartitionResponse;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::metadata_response::MetadataResponseTopic;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::produce_response::PartitionProduceResponse;
use kafka_protocol::messages::*;
use kafka_protocol::protocol::{Message, Request};
use uuid::Uuid;

use super::client::text;
use super::{Batch, Client, Record, broker, wait_until};

/// The newest versions that name a topic by its name.
pub const PRODUCE_VERSION: i16 = 11;
pub const FETCH_VERSION: i16 = 12;
pub const LIST_OFFSETS_VERSION: i16 = 7;

pub const LATEST: i64 = -1;
pub const EARLIEST: i64 = -2;
pub const LARGEST_TIMESTAMP: i64 = -3;

const TIMEOUT_MS: i32 = 30_000;
const TOPIC_RESOURCE: i8 = 2;

/// An error code as a value that prints its name.
pub fn outcome(error_code: i16) -> Result<(), ResponseError> {
    ResponseError::try_from_code(error_code).map_or(Ok(()), Err)
}

#[derive(Clone, Debug)]
pub struct Topic {
    pub name: String,
    pub id: Uuid,
}

#[derive(Clone, Debug)]
pub struct Partition {
    pub topic: Topic,
    pub index: i32,
}

impl Topic {
    /// A topic that does not exist.
    pub fn unknown() -> Self {
        Self {
            name: format!("test-{}", Uuid::new_v4().simple()),
            id: Uuid::new_v4(),
        }
    }

    pub fn partition(&self, index: i32) -> Partition {
        Partition {
            topic: self.clone(),
            index,
        }
    }

    pub fn produce_request(&self, acks: i16, batches: &[(i32, &Batch)]) -> ProduceRequest {
        let partitions = batches.iter().map(|(index, batch)| {
            PartitionProduceData::default()
                .with_index(*index)
                .with_records(Some(batch.0.clone()))
        });
        let topic = TopicProduceData::default()
            .with_name(text(&self.name))
            .with_topic_id(self.id)
            .with_partition_data(partitions.collect());
        ProduceRequest::default()
            .with_acks(acks)
            .with_timeout_ms(TIMEOUT_MS)
            .with_topic_data(vec![topic])
    }

    /// Asks for up to 1 MiB from each partition and offset, without waiting.
    pub fn fetch_request(&self, offsets: &[(i32, i64)]) -> FetchRequest {
        let partitions = offsets.iter().map(|&(index, offset)| {
            FetchPartition::default()
                .with_partition(index)
                .with_fetch_offset(offset)
                .with_partition_max_bytes(1 << 20)
        });
        let topic = FetchTopic::default()
            .with_topic(text(&self.name))
            .with_topic_id(self.id)
            .with_partitions(partitions.collect());
        FetchRequest::default()
            .with_max_bytes(50 << 20)
            .with_topics(vec![topic])
    }
}

impl Partition {
    pub fn produce_request(&self, acks: i16, batch: &Batch) -> ProduceRequest {
        self.topic.produce_request(acks, &[(self.index, batch)])
    }

    pub fn fetch_request(&self, offset: i64) -> FetchRequest {
        self.topic.fetch_request(&[(self.index, offset)])
    }

    pub fn list_offsets_request(&self, timestamp: i64) -> ListOffsetsRequest {
        let partition = ListOffsetsPartition::default()
            .with_partition_index(self.index)
            .with_timestamp(timestamp);
        let topic = ListOffsetsTopic::default()
            .with_name(text(&self.topic.name))
            .with_partitions(vec![partition]);
        ListOffsetsRequest::default()
            .with_replica_id(BrokerId(-1))
            .with_topics(vec![topic])
    }
}

/// The answer for the one partition that a request named.
pub trait SolePartition {
    type Answer;
    fn sole(self) -> Self::Answer;
}

fn sole<T>(items: Vec<T>) -> T {
    assert_eq!(items.len(), 1, "one item was asked about");
    items.into_iter().next().unwrap()
}

impl SolePartition for ProduceResponse {
    type Answer = PartitionProduceResponse;
    fn sole(self) -> Self::Answer {
        sole(sole(self.responses).partition_responses)
    }
}

impl SolePartition for FetchResponse {
    type Answer = PartitionData;
    fn sole(self) -> Self::Answer {
        assert_eq!(outcome(self.error_code), Ok(()));
        sole(sole(self.responses).partitions)
    }
}

impl SolePartition for ListOffsetsResponse {
    type Answer = ListOffsetsPartitionResponse;
    fn sole(self) -> Self::Answer {
        sole(sole(self.topics).partitions)
    }
}

pub fn fetched_batches(answer: &PartitionData) -> Result<Vec<Batch>, ResponseError> {
    outcome(answer.error_code)?;
    Ok(Batch::split(
        answer.records.clone().expect("records are never null"),
    ))
}

impl Client {
    /// The versions of a request that both the broker and this client speak.
    pub fn versions<R: Request>(&mut self) -> std::ops::RangeInclusive<i16> {
        let served = self.call(0, &ApiVersionsRequest::default()).api_keys;
        let served = served
            .iter()
            .find(|api| api.api_key == R::KEY)
            .expect("the request is advertised");
        let known = <R as Message>::VERSIONS;
        served.min_version.max(known.min)..=served.max_version.min(known.max)
    }

    #[track_caller]
    pub fn create_topic(&mut self, name: &str, partitions: i32, configs: &[(&str, &str)]) -> Topic {
        let configs = configs.iter().map(|(key, value)| {
            CreatableTopicConfig::default()
                .with_name(text(key))
                .with_value(Some(text(value)))
        });
        let topic = CreatableTopic::default()
            .with_name(text(name))
            .with_num_partitions(partitions)
            .with_replication_factor(1)
            .with_configs(configs.collect());
        let request = CreateTopicsRequest::default()
            .with_timeout_ms(TIMEOUT_MS)
            .with_topics(vec![topic]);
        let created = sole(self.call(7, &request).topics);
        assert_eq!(
            outcome(created.error_code),
            Ok(()),
            "{:?}",
            created.error_message
        );
        let topic = Topic {
            name: name.to_owned(),
            id: created.topic_id,
        };
        // Kafka answers before the partitions exist. Skidway must not, so it gets no such grace.
        if broker::peer().is_some() {
            for partition in (0..partitions).map(|index| topic.partition(index)) {
                wait_until("the partition exists", || {
                    self.list_offset(&partition, LATEST).error_code == 0
                });
            }
        }
        topic
    }

    /// A topic with a name of its own.
    #[track_caller]
    pub fn new_topic(&mut self, partitions: i32, configs: &[(&str, &str)]) -> Topic {
        self.create_topic(&Topic::unknown().name, partitions, configs)
    }

    /// The only partition of a new topic.
    #[track_caller]
    pub fn new_partition(&mut self, configs: &[(&str, &str)]) -> Partition {
        self.new_topic(1, configs).partition(0)
    }

    #[track_caller]
    pub fn delete_topic(&mut self, topic: &Topic) {
        let request = DeleteTopicsRequest::default()
            .with_timeout_ms(TIMEOUT_MS)
            .with_topic_names(vec![text(&topic.name)]);
        assert_eq!(
            outcome(sole(self.call(5, &request).responses).error_code),
            Ok(())
        );
    }

    #[track_caller]
    pub fn set_topic_config(&mut self, topic: &Topic, key: &str, value: &str) {
        let config = AlterableConfig::default()
            .with_name(text(key))
            .with_value(Some(text(value)));
        let resource = AlterConfigsResource::default()
            .with_resource_type(TOPIC_RESOURCE)
            .with_resource_name(text(&topic.name))
            .with_configs(vec![config]);
        let request = IncrementalAlterConfigsRequest::default().with_resources(vec![resource]);
        let altered = sole(self.call(1, &request).responses);
        assert_eq!(
            outcome(altered.error_code),
            Ok(()),
            "{:?}",
            altered.error_message
        );
    }

    /// The topic's metadata, without creating it.
    pub fn describe_topic(&mut self, name: &str) -> MetadataResponseTopic {
        let topics = vec![MetadataRequestTopic::default().with_name(Some(text(name)))];
        let request = MetadataRequest::default()
            .with_topics(Some(topics))
            .with_allow_auto_topic_creation(false);
        sole(self.call(12, &request).topics)
    }

    pub fn new_producer_id(&mut self) -> i64 {
        let answer = self.call(
            4,
            &InitProducerIdRequest::default().with_transactional_id(None),
        );
        assert_eq!(
            (outcome(answer.error_code), answer.producer_epoch),
            (Ok(()), 0)
        );
        answer.producer_id.0
    }

    /// Appends with `acks=all`, and gives the batch's first offset.
    #[track_caller]
    pub fn produce(&mut self, partition: &Partition, batch: &Batch) -> i64 {
        self.try_produce(partition, batch)
            .expect("the batch is accepted")
    }

    #[track_caller]
    pub fn try_produce(
        &mut self,
        partition: &Partition,
        batch: &Batch,
    ) -> Result<i64, ResponseError> {
        let answer = self
            .call(PRODUCE_VERSION, &partition.produce_request(-1, batch))
            .sole();
        let result = outcome(answer.error_code).map(|()| answer.base_offset);
        assert!(
            result.is_ok() || answer.base_offset == -1,
            "a refused batch has an offset: {answer:?}"
        );
        result
    }

    /// The whole batches of one Fetch.
    #[track_caller]
    pub fn fetch(
        &mut self,
        partition: &Partition,
        offset: i64,
    ) -> Result<Vec<Batch>, ResponseError> {
        fetched_batches(
            &self
                .call(FETCH_VERSION, &partition.fetch_request(offset))
                .sole(),
        )
    }

    /// Every batch from the start of the log to its end.
    #[track_caller]
    pub fn read_batches(&mut self, partition: &Partition) -> Vec<Batch> {
        let mut remaining = self.offsets(partition);
        let mut batches = Vec::new();
        while !remaining.is_empty() {
            let fetched = self.fetch(partition, remaining.start).unwrap();
            let next = fetched
                .last()
                .expect("there is data below the end")
                .next_offset();
            assert!(
                next > remaining.start,
                "the fetch at {} makes no progress",
                remaining.start
            );
            remaining.start = next;
            batches.extend(fetched);
        }
        batches
    }

    /// Every record of those batches, with its offset.
    #[track_caller]
    pub fn read_records(&mut self, partition: &Partition) -> Vec<(i64, Record)> {
        self.read_batches(partition)
            .iter()
            .flat_map(Batch::records)
            .collect()
    }

    #[track_caller]
    pub fn read_values(&mut self, partition: &Partition) -> Vec<String> {
        let values = self
            .read_records(partition)
            .into_iter()
            .map(|(_, record)| record.value.unwrap());
        values
            .map(|value| String::from_utf8(value.to_vec()).unwrap())
            .collect()
    }

    #[track_caller]
    pub fn list_offset(
        &mut self,
        partition: &Partition,
        timestamp: i64,
    ) -> ListOffsetsPartitionResponse {
        self.call(
            LIST_OFFSETS_VERSION,
            &partition.list_offsets_request(timestamp),
        )
        .sole()
    }

    /// From the log start offset to the high watermark.
    #[track_caller]
    pub fn offsets(&mut self, partition: &Partition) -> std::ops::Range<i64> {
        let [start, end] = [EARLIEST, LATEST].map(|which| self.list_offset(partition, which));
        assert_eq!(
            (outcome(start.error_code), outcome(end.error_code)),
            (Ok(()), Ok(()))
        );
        start.offset..end.offset
    }

    /// Gives the new log start offset.
    pub fn delete_records(
        &mut self,
        partition: &Partition,
        below: i64,
    ) -> Result<i64, ResponseError> {
        let target = DeleteRecordsPartition::default()
            .with_partition_index(partition.index)
            .with_offset(below);
        let topic = DeleteRecordsTopic::default()
            .with_name(text(&partition.topic.name))
            .with_partitions(vec![target]);
        let request = DeleteRecordsRequest::default()
            .with_timeout_ms(TIMEOUT_MS)
            .with_topics(vec![topic]);
        let answer = sole(sole(self.call(2, &request).topics).partitions);
        outcome(answer.error_code).map(|()| answer.low_watermark)
    }
}
