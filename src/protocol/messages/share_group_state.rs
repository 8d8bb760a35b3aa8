//! The requests to a share coordinator (keys 83 to 87). They differ only in what they say of a partition.
//!
//! Fields with tags from 10,000 are Skidway's own. `src/share/operations.rs` says what they guard against.

use uuid::Uuid;

use crate::ids::{LeaderEpoch, Offset};
use crate::protocol::{DecodeError, ErrorCode, Reader, Version, Wire, Writer, message};

/// As [`message!`], for flexible structs that are generic in a partition.
macro_rules! envelopes {
    ($($name:ident { $($field:ident: $type:ty),* })*) => {$(
        #[derive(Clone, Debug, Default, PartialEq)]
        pub struct $name<P> {
            $(pub $field: $type,)*
        }

        impl<P: Wire> Wire for $name<P> {
            fn read(reader: &mut Reader, version: Version) -> Result<Self, DecodeError> {
                let message = Self { $($field: reader.read(version)?,)* };
                reader.tagged_fields(|_, _| Ok(())).map(|()| message)
            }

            fn write(&self, writer: &mut Writer, version: Version) {
                $(writer.write(&self.$field, version);)*
                writer.varint(0);
            }
        }

        #[cfg(test)]
        impl<P: crate::protocol::tests::Random> crate::protocol::tests::Random for $name<P> {
            fn random(rng: &mut fastrand::Rng) -> Self {
                Self { $($field: crate::protocol::tests::Random::random(rng),)* }
            }
        }
    )*};
}

envelopes! {
    ShareStateRequest { group_id: String, topics: Vec<ShareStateTopic<P>> }
    ShareStateResponse { results: Vec<ShareStateTopic<P>> }
    ShareStateTopic { topic_id: Uuid, partitions: Vec<P> }
}

pub type InitializeShareGroupStateRequest = ShareStateRequest<InitializeState>;
pub type ReadShareGroupStateRequest = ShareStateRequest<ReadState>;
pub type WriteShareGroupStateRequest = ShareStateRequest<WriteState>;
pub type DeleteShareGroupStateRequest = ShareStateRequest<DeleteState>;
pub type ReadShareGroupStateSummaryRequest = ShareStateRequest<ReadStateSummary>;
pub type ChangeShareGroupStateResponse = ShareStateResponse<ChangeStateResult>;
pub type ReadShareGroupStateResponse = ShareStateResponse<ReadStateResult>;
pub type ReadShareGroupStateSummaryResponse = ShareStateResponse<ReadStateSummaryResult>;

message! {
    pub struct InitializeState {
        partition: i32,
        state_epoch: i32,
        start_offset: Offset,
        serial: i64 [0.., tag 10_000],
        keeps_existing: bool [0.., tag 10_001],
    }

    pub struct ReadState {
        partition: i32,
        leader_epoch: LeaderEpoch,
    }

    pub struct WriteState {
        partition: i32,
        state_epoch: i32,
        leader_epoch: LeaderEpoch,
        start_offset: Offset,
        delivery_complete_count: i32 [1..] = -1,
        state_batches: Vec<StateBatch>,
        incarnation: i64 [0.., tag 10_000],
        /// Forgets all from this offset on, since the log has lost those records.
        truncate_at: Offset [0.., tag 10_001] = Offset::NONE,
    }

    pub struct DeleteState {
        partition: i32,
        serial: i64 [0.., tag 10_000],
    }

    pub struct ReadStateSummary {
        partition: i32,
        leader_epoch: LeaderEpoch,
    }

    pub struct StateBatch {
        first_offset: Offset,
        last_offset: Offset,
        delivery_state: i8,
        delivery_count: i16,
    }

    pub struct ChangeStateResult {
        partition: i32,
        error_code: ErrorCode,
        error_message: Option<String>,
    }

    pub struct ReadStateResult {
        partition: i32,
        error_code: ErrorCode,
        error_message: Option<String>,
        state_epoch: i32,
        start_offset: Offset,
        state_batches: Vec<StateBatch>,
        incarnation: i64 [0.., tag 10_000],
        /// The leader epoch of the last write.
        written_in: LeaderEpoch [0.., tag 10_001] = LeaderEpoch::NONE,
    }

    pub struct ReadStateSummaryResult {
        partition: i32,
        error_code: ErrorCode,
        error_message: Option<String>,
        state_epoch: i32,
        leader_epoch: LeaderEpoch,
        start_offset: Offset,
        delivery_complete_count: i32 [1..] = -1,
        incarnation: i64 [0.., tag 10_000],
    }
}
