//! What consumers put in the opaque bytes of JoinGroup and SyncGroup.

use bytes::Bytes;

use crate::protocol::{DecodeError, Reader, Version, Wire, message, write_versioned};

message! {
    pub struct ConsumerProtocolSubscription {
        topics: Vec<String>,
        user_data: Option<Bytes>,
        owned_partitions: Vec<ConsumerProtocolTopic> [1..],
        generation_id: i32 [2..] = -1,
        rack_id: Option<String> [3..],
    }

    pub struct ConsumerProtocolTopic {
        topic: String,
        partitions: Vec<i32>,
    }

    pub struct ConsumerProtocolAssignment {
        assigned_partitions: Vec<ConsumerProtocolTopic>,
        user_data: Option<Bytes>,
    }
}

const CONSUMER_PROTOCOL_VERSION_MAX: i16 = 3;

/// Reads a subscription or an assignment. Newer versions only add fields at the end.
pub fn read_consumer_protocol<T: Wire>(bytes: &Bytes) -> Result<T, DecodeError> {
    let mut reader = Reader::new(bytes);
    match reader.i16()? {
        version @ ..0 => Err(DecodeError::UnsupportedVersion(version)),
        version => reader.read(Version::classic(version)),
    }
}

/// Writes a subscription or an assignment, behind its version.
pub fn write_consumer_protocol<T: Wire>(message: &T) -> Bytes {
    write_versioned(message, Version::classic(CONSUMER_PROTOCOL_VERSION_MAX))
}
