//! The records of Kafka's metadata log. A value is three varints (1, the type and the version), and
//! then a flexible message.

use bytes::Bytes;
use uuid::Uuid;

use crate::ids::{LeaderEpoch, NodeId, ProducerId, Timestamp};
pub use crate::protocol::messages::QuotaEntity;
use crate::protocol::{Version, Wire, Writer, message};

pub const FRAME_VERSION: u8 = 1;
/// For records that have no other.
pub const FIRST_VERSION: Version = Version::new(0, 0);

pub mod kind {
    pub const REGISTER_BROKER: u8 = 0;
    pub const UNREGISTER_BROKER: u8 = 1;
    pub const TOPIC: u8 = 2;
    pub const PARTITION: u8 = 3;
    pub const CONFIG: u8 = 4;
    pub const PARTITION_CHANGE: u8 = 5;
    pub const REMOVE_TOPIC: u8 = 9;
    pub const DELEGATION_TOKEN: u8 = 10;
    pub const SCRAM: u8 = 11;
    pub const FEATURE: u8 = 12;
    pub const QUOTA: u8 = 14;
    pub const PRODUCER_IDS: u8 = 15;
    pub const ACL: u8 = 18;
    pub const REMOVE_ACL: u8 = 19;
    pub const NO_OP: u8 = 20;
    pub const ZOOKEEPER_MIGRATION: u8 = 21;
    pub const REMOVE_SCRAM: u8 = 22;
    pub const BEGIN: u8 = 23;
    pub const END: u8 = 24;
    pub const ABORT: u8 = 25;
    pub const REMOVE_DELEGATION_TOKEN: u8 = 26;
    /// Fencing, changes of a broker's registration, controllers' registrations, and eligible leaders.
    pub const OF_NO_CONCERN: [u8; 7] = [7, 8, 17, NO_OP, 27, 28, 29];
}

pub const TOPIC_RESOURCE: i8 = 2;
pub const BROKER_RESOURCE: i8 = 4;
pub const GROUP_RESOURCE: i8 = 32;
pub const NO_LEADER_CHANGE: NodeId = NodeId(-2);

message! {
    pub struct TopicRecord {
        name: String,
        id: Uuid,
    }

    pub struct PartitionRecord {
        index: i32,
        topic: Uuid,
        replicas: Vec<NodeId>,
        isr: Vec<NodeId>,
        removing: Vec<NodeId>,
        adding: Vec<NodeId>,
        leader: NodeId,
        leader_epoch: LeaderEpoch,
        partition_epoch: i32,
        directories: Vec<Uuid> [1..],
    }

    pub struct PartitionChangeRecord {
        index: i32,
        topic: Uuid,
        leader: NodeId [0.., tag 1] = NO_LEADER_CHANGE,
        replicas: Option<Vec<NodeId>> [0.., tag 2],
        directories: Option<Vec<Uuid>> [1.., tag 8],
    }

    pub struct ConfigRecord {
        resource_type: i8,
        resource: String,
        name: String,
        value: Option<String>,
    }

    pub struct ScramRecord {
        user: String,
        mechanism: i8,
        salt: Bytes,
        stored_key: Bytes,
        server_key: Bytes,
        iterations: i32,
    }

    pub struct RemoveScramRecord {
        user: String,
        mechanism: i8,
    }

    pub struct FeatureRecord {
        name: String,
        level: i16,
    }

    pub struct QuotaRecord {
        entity: Vec<QuotaEntity>,
        key: String,
        value_bits: i64,
        remove: bool,
    }

    pub struct DelegationTokenRecord {
        owner: String,
        requester: String,
        renewers: Vec<String>,
        issued_ms: Timestamp,
        latest_ms: Timestamp,
        expires_ms: Timestamp,
        id: String,
    }

    pub struct ProducerIdsRecord {
        broker: NodeId,
        broker_epoch: i64,
        next: ProducerId,
    }

    pub struct AclRecord {
        id: Uuid,
        resource_type: i8,
        name: String,
        pattern_type: i8,
        principal: String,
        host: String,
        operation: i8,
        permission: i8,
    }
}

// Control records, whose values have no frame.
message! {
    pub struct SnapshotHeader {
        version: i16,
        last_timestamp: Timestamp,
    }

    pub struct SnapshotFooter {
        version: i16,
    }

    pub struct KraftVersion {
        version: i16,
        level: i16,
    }

    pub struct Voters {
        version: i16,
        voters: Vec<Voter>,
    }

    pub struct Voter {
        id: NodeId,
        directory: Uuid,
        endpoints: Vec<Endpoint>,
        kraft_levels: LevelRange,
    }

    pub struct Endpoint {
        listener: String,
        host: String,
        port: u16,
    }

    pub struct LevelRange {
        lowest: i16,
        highest: i16,
    }
}

pub fn unframed(message: &impl Wire, version: Version) -> Bytes {
    let mut writer = Writer::new();
    writer.write(message, version);
    writer.into_bytes()
}

/// In version 0, which every Kafka reads.
pub fn framed(kind: u8, message: &impl Wire) -> Vec<u8> {
    let body = unframed(message, FIRST_VERSION);
    [&[FRAME_VERSION, kind, 0], &body[..]].concat()
}
