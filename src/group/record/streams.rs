//! The records of a streams group.

use bytes::Bytes;

use super::modern::{KeyTypes, decode_value, encode_value, epoch_value};
use super::{Format, ModernRecord, Record};
use crate::protocol::messages::{KeyValue, TaskAssignment, Topology, UserEndpoint};
use crate::protocol::{DecodeError, Reader, message};

const TOPOLOGY_KEY: i16 = 23;

message! {
    pub struct StoredStreamsEpoch {
        epoch: i32,
        topics_hash: i64,
        /// The epoch of the topology, while all its topics are as they must be.
        ready_topology_epoch: i32 [0.., tag 0] = -1,
        /// The settings that the epoch was raised for.
        assignment_settings: Option<Vec<KeyValue>> [0.., tag 1],
        /// These two are only kept, for a plug-in of Kafka's.
        stored_description_epoch: i32 [0.., tag 2] = -1,
        failed_description_epoch: i32 [0.., tag 3] = -1,
    }

    pub struct StoredStreamsMember {
        instance_id: Option<String>,
        rack_id: Option<String>,
        client_id: String,
        client_host: String,
        rebalance_timeout_ms: i32 = -1,
        topology_epoch: i32,
        /// The same for all threads of one instance of the application.
        process_id: String,
        user_endpoint: Option<UserEndpoint>,
        client_tags: Vec<KeyValue>,
    }

    pub struct StoredTasks {
        epoch: i32,
        previous_epoch: i32,
        /// One more than a consumer's.
        state: i8,
        active: Vec<HeldTasks>,
        standby: Vec<HeldTasks>,
        warmup: Vec<HeldTasks>,
        revoking_active: Vec<HeldTasks>,
        revoking_standby: Vec<HeldTasks>,
        revoking_warmup: Vec<HeldTasks>,
    }

    pub struct HeldTasks {
        subtopology_id: String,
        partitions: Vec<i32>,
        /// The epoch at which each was assigned. Only active tasks have it.
        epochs: Option<Vec<i32>> [0.., tag 0],
    }
}

epoch_value!(StoredStreamsEpoch);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct StreamsProtocol;

pub type StreamsRecord = ModernRecord<StreamsProtocol>;

impl Format for StreamsProtocol {
    const KEYS: KeyTypes = KeyTypes {
        epoch: 17,
        member: 19,
        target_epoch: 20,
        target: 21,
        current: 22,
        own: &[TOPOLOGY_KEY],
    };
    type Epoch = StoredStreamsEpoch;
    type Member = StoredStreamsMember;
    type Target = TaskAssignment;
    type Current = StoredTasks;
    type Own = Option<Topology>;

    fn decode_own(_: i16, _: &mut Reader, value: Option<&[u8]>) -> Result<Self::Own, DecodeError> {
        decode_value(value)
    }

    fn encode_own(record: &Self::Own) -> (i16, Option<&String>, Option<Bytes>) {
        (TOPOLOGY_KEY, None, encode_value(record))
    }

    fn implies_group(record: &Self::Own) -> bool {
        record.is_some()
    }

    fn of_group(id: String, record: StreamsRecord) -> Record {
        Record::Streams(id, record)
    }
}
