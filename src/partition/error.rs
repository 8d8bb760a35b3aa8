//! Why a partition refuses a request, and the code that Kafka has for each reason.

use crate::protocol::ErrorCode;
use crate::storage;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Storage(#[from] storage::Error),
    #[error("the partition does not exist")]
    Unknown,
    #[error("the partition is offline; see the broker's log")]
    Offline,
    #[error("this node does not lead the partition")]
    NotLeader,
    #[error("the request's leader epoch is older than the partition's")]
    FencedLeaderEpoch,
    #[error("the request's leader epoch is newer than the partition's")]
    UnknownLeaderEpoch,
    #[error("fewer replicas than min.insync.replicas are in sync")]
    NotEnoughReplicas,
    #[error("fewer replicas than min.insync.replicas stayed in sync after the append")]
    NotEnoughReplicasAfterAppend,
    #[error("the in-sync replicas did not copy the batch in time")]
    TimedOut,
    #[error("the bytes are not one whole batch")]
    Malformed,
    #[error("no batch may exceed 128 MiB, whatever max.message.bytes is")]
    TooLarge,
    #[error("the core remembers as many producers as skidway.max.producers allows")]
    TooManyProducers,
    #[error("the producer has a newer epoch")]
    ProducerFenced,
    #[error("the batch's sequence does not follow the producer's last")]
    OutOfOrderSequence,
    #[error("the write does not fit the state of the producer's transaction")]
    InvalidTransactionState,
    #[error("a transaction of the producer has ended while the write was being added to one")]
    TransactionEnded,
    #[error("a newer coordinator has written a marker for the producer")]
    CoordinatorFenced,
    #[error("the topic's cleanup.policy does not include delete")]
    NotDeletable,
}

/// What Produce, Fetch and most other requests answer. One that must differ matches on the error.
impl From<Error> for ErrorCode {
    fn from(error: Error) -> Self {
        match error {
            Error::Storage(error) => error.into(),
            Error::Unknown => Self::UNKNOWN_TOPIC_OR_PARTITION,
            Error::Offline => Self::KAFKA_STORAGE_ERROR,
            Error::NotLeader => Self::NOT_LEADER_OR_FOLLOWER,
            Error::FencedLeaderEpoch => Self::FENCED_LEADER_EPOCH,
            Error::UnknownLeaderEpoch => Self::UNKNOWN_LEADER_EPOCH,
            Error::NotEnoughReplicas => Self::NOT_ENOUGH_REPLICAS,
            Error::NotEnoughReplicasAfterAppend => Self::NOT_ENOUGH_REPLICAS_AFTER_APPEND,
            Error::TimedOut => Self::REQUEST_TIMED_OUT,
            Error::Malformed => Self::CORRUPT_MESSAGE,
            Error::TooLarge => Self::MESSAGE_TOO_LARGE,
            Error::TooManyProducers => Self::THROTTLING_QUOTA_EXCEEDED,
            Error::ProducerFenced => Self::INVALID_PRODUCER_EPOCH,
            Error::OutOfOrderSequence => Self::OUT_OF_ORDER_SEQUENCE_NUMBER,
            Error::InvalidTransactionState => Self::INVALID_TXN_STATE,
            Error::TransactionEnded => Self::CONCURRENT_TRANSACTIONS,
            Error::CoordinatorFenced => Self::TRANSACTION_COORDINATOR_FENCED,
            Error::NotDeletable => Self::POLICY_VIOLATION,
        }
    }
}

impl From<storage::Error> for ErrorCode {
    fn from(error: storage::Error) -> Self {
        use storage::Error::*;
        match error {
            Closed => Self::UNKNOWN_TOPIC_OR_PARTITION,
            ShuttingDown => Self::NOT_LEADER_OR_FOLLOWER,
            DiskFull | Stalled(_) | Failed(_) | Unreadable(_) => Self::KAFKA_STORAGE_ERROR,
            Undecodable(_) => Self::CORRUPT_MESSAGE,
            OffsetOutOfRange => Self::OFFSET_OUT_OF_RANGE,
        }
    }
}
