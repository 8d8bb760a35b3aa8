//! Puts a passing fault in terms that the request's clients recover from.
//!
//! Clients list the codes that they retry for each request, and take any other as final, even one
//! that is retriable elsewhere. The lists here are what librdkafka and Java's client, from 2.1 on,
//! have in common.

use super::{ApiKey, ErrorCode};

impl ErrorCode {
    /// The code that stands for this one in the answer to a request.
    #[cold]
    pub fn for_client(self, key: ApiKey, version: i16) -> Self {
        use ApiKey::*;
        match key {
            Produce => self.for_producer(version),
            Fetch => self.for_consumer(version),
            ListOffsets if self == Self::OFFSET_NOT_AVAILABLE && version < 5 => {
                Self::LEADER_NOT_AVAILABLE
            }
            // A topic that could not be created just now.
            Metadata if self.is_outage() => Self::LEADER_NOT_AVAILABLE,
            FindCoordinator if self.is_outage() => Self::COORDINATOR_NOT_AVAILABLE,
            // Without a transactional id there is no coordinator for Java to look for.
            InitProducerId if self.is_outage() => Self::COORDINATOR_LOAD_IN_PROGRESS,
            // These ask one node for all that it has, so there is no other node to turn to.
            ListGroups | ListTransactions if self.is_outage() || self.is_about_coordinator() => {
                Self::COORDINATOR_LOAD_IN_PROGRESS
            }
            OffsetCommit
            | OffsetFetch
            | OffsetDelete
            | AlterShareGroupOffsets
            | DeleteShareGroupOffsets
            | JoinGroup
            | SyncGroup
            | Heartbeat
            | LeaveGroup
            | DescribeGroups
            | DeleteGroups
            | ConsumerGroupHeartbeat
            | ConsumerGroupDescribe
            | ShareGroupHeartbeat
            | ShareGroupDescribe
            | StreamsGroupHeartbeat
            | StreamsGroupDescribe
            | InitProducerId
            | AddPartitionsToTxn
            | AddOffsetsToTxn
            | EndTxn
            | TxnOffsetCommit
            | DescribeTransactions => self.for_coordinated(key, version),
            _ => self,
        }
    }

    /// A fault of a disk, of replicas or of the quorum, which says nothing about the request.
    fn is_outage(self) -> bool {
        matches!(
            self,
            Self::KAFKA_STORAGE_ERROR
                | Self::NOT_LEADER_OR_FOLLOWER
                | Self::LEADER_NOT_AVAILABLE
                | Self::NOT_ENOUGH_REPLICAS
                | Self::NOT_ENOUGH_REPLICAS_AFTER_APPEND
                | Self::REQUEST_TIMED_OUT
                | Self::NOT_CONTROLLER
                | Self::NETWORK_EXCEPTION
                | Self::THROTTLING_QUOTA_EXCEEDED
        )
    }

    fn is_about_coordinator(self) -> bool {
        matches!(
            self,
            Self::NOT_COORDINATOR
                | Self::COORDINATOR_NOT_AVAILABLE
                | Self::COORDINATOR_LOAD_IN_PROGRESS
        )
    }

    fn for_producer(self, version: i16) -> Self {
        match self {
            Self::KAFKA_STORAGE_ERROR if version < 4 => Self::NOT_LEADER_OR_FOLLOWER,
            Self::TRANSACTION_ABORTABLE if version < 11 => Self::INVALID_TXN_STATE,
            Self::PRODUCER_FENCED => Self::INVALID_PRODUCER_EPOCH,
            Self::CONCURRENT_TRANSACTIONS if version < 12 => Self::NOT_ENOUGH_REPLICAS,
            // librdkafka would fail the delivery.
            Self::THROTTLING_QUOTA_EXCEEDED | Self::NOT_CONTROLLER | Self::NETWORK_EXCEPTION => {
                Self::NOT_ENOUGH_REPLICAS
            }
            _ if self.is_about_coordinator() => Self::NOT_ENOUGH_REPLICAS,
            _ => self,
        }
    }

    /// Java's consumer throws `IllegalStateException` at a code that it does not expect.
    fn for_consumer(self, version: i16) -> Self {
        match self {
            Self::KAFKA_STORAGE_ERROR if version >= 6 => self,
            Self::OFFSET_NOT_AVAILABLE if version < 11 => Self::NOT_LEADER_OR_FOLLOWER,
            _ if self.is_outage() => Self::NOT_LEADER_OR_FOLLOWER,
            _ => self,
        }
    }

    fn for_coordinated(self, key: ApiKey, version: i16) -> Self {
        use ApiKey::*;
        let code = match self {
            Self::NOT_LEADER_OR_FOLLOWER | Self::KAFKA_STORAGE_ERROR => Self::NOT_COORDINATOR,
            _ if self.is_outage() => Self::COORDINATOR_NOT_AVAILABLE,
            _ => self,
        };
        match (key, version, code) {
            // Final to Java before 3.9.
            (OffsetFetch, _, Self::COORDINATOR_NOT_AVAILABLE) => Self::NOT_COORDINATOR,
            // This one makes the member join again.
            (SyncGroup, _, Self::COORDINATOR_LOAD_IN_PROGRESS) => Self::REBALANCE_IN_PROGRESS,
            // Sessions begin anew after the replay, so the member may carry on meanwhile.
            (Heartbeat, _, Self::COORDINATOR_LOAD_IN_PROGRESS) => Self::NONE,
            (TxnOffsetCommit, ..5, Self::CONCURRENT_TRANSACTIONS)
            | (TxnOffsetCommit, ..2, Self::COORDINATOR_LOAD_IN_PROGRESS) => {
                Self::COORDINATOR_NOT_AVAILABLE
            }
            (TxnOffsetCommit, ..4, Self::TRANSACTION_ABORTABLE) => Self::INVALID_TXN_STATE,
            (TxnOffsetCommit, ..6, Self::GROUP_ID_NOT_FOUND | Self::STALE_MEMBER_EPOCH) => {
                Self::ILLEGAL_GENERATION
            }
            (TxnOffsetCommit, _, Self::PRODUCER_FENCED)
            | (InitProducerId, ..4, Self::PRODUCER_FENCED)
            | (AddPartitionsToTxn | AddOffsetsToTxn | EndTxn, ..2, Self::PRODUCER_FENCED) => {
                Self::INVALID_PRODUCER_EPOCH
            }
            _ => code,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::ApiKey::*;
    use super::ErrorCode as Code;

    const MOVED: Code = Code::NOT_COORDINATOR;
    const ABSENT: Code = Code::COORDINATOR_NOT_AVAILABLE;
    const LOADING: Code = Code::COORDINATOR_LOAD_IN_PROGRESS;
    const OUTAGES: [Code; 9] = [
        Code::KAFKA_STORAGE_ERROR,
        Code::NOT_LEADER_OR_FOLLOWER,
        Code::LEADER_NOT_AVAILABLE,
        Code::NOT_ENOUGH_REPLICAS,
        Code::NOT_ENOUGH_REPLICAS_AFTER_APPEND,
        Code::REQUEST_TIMED_OUT,
        Code::NOT_CONTROLLER,
        Code::NETWORK_EXCEPTION,
        Code::THROTTLING_QUOTA_EXCEEDED,
    ];

    /// Each list is what librdkafka and Java's clients 2.1, 2.8, 3.6 and 4.1 all get over.
    #[test]
    fn a_passing_fault_is_one_that_every_client_of_the_request_gets_over() {
        let usual = &[MOVED, ABSENT, LOADING][..];
        let coordinated = [
            (OffsetFetch, &[MOVED, LOADING][..]),
            (SyncGroup, &[MOVED, ABSENT, Code::REBALANCE_IN_PROGRESS]),
            (Heartbeat, &[MOVED, ABSENT, Code::NONE]),
            (ListGroups, &[LOADING]),
            (ListTransactions, &[LOADING]),
            (OffsetCommit, usual),
            (OffsetDelete, usual),
            (JoinGroup, usual),
            (DescribeGroups, usual),
            (DeleteGroups, usual),
            (ConsumerGroupHeartbeat, usual),
            (InitProducerId, usual),
            (AddPartitionsToTxn, usual),
            (AddOffsetsToTxn, usual),
            (EndTxn, usual),
            (TxnOffsetCommit, usual),
        ];
        let others = [
            (Metadata, &[Code::LEADER_NOT_AVAILABLE][..]),
            (FindCoordinator, &[ABSENT]),
            (InitProducerId, &[LOADING]),
            (Fetch, &OUTAGES[..2]),
            (Produce, &OUTAGES[..6]),
        ];
        for (rows, more) in [(&coordinated[..], usual), (&others[..], &[][..])] {
            for (key, retried) in rows {
                for (version, fault) in key.versions().flat_map(|version| {
                    OUTAGES
                        .iter()
                        .chain(more)
                        .map(move |fault| (version, fault))
                }) {
                    let code = fault.for_client(*key, version);
                    assert!(
                        retried.contains(&code),
                        "{key:?} {version}: {fault} as {code}"
                    );
                }
            }
        }
    }

    #[test]
    fn a_code_reaches_only_the_versions_that_know_it() {
        for (key, first, code) in [
            (Produce, 4, Code::KAFKA_STORAGE_ERROR),
            (Produce, 11, Code::TRANSACTION_ABORTABLE),
            (Fetch, 6, Code::KAFKA_STORAGE_ERROR),
            (ListOffsets, 5, Code::OFFSET_NOT_AVAILABLE),
            (InitProducerId, 4, Code::PRODUCER_FENCED),
            (EndTxn, 2, Code::PRODUCER_FENCED),
            (TxnOffsetCommit, 2, LOADING),
            (TxnOffsetCommit, 4, Code::TRANSACTION_ABORTABLE),
            (Produce, 12, Code::CONCURRENT_TRANSACTIONS),
            (TxnOffsetCommit, 5, Code::CONCURRENT_TRANSACTIONS),
            (TxnOffsetCommit, 6, Code::GROUP_ID_NOT_FOUND),
            (TxnOffsetCommit, 6, Code::STALE_MEMBER_EPOCH),
        ] {
            assert_eq!(code.for_client(key, first), code, "{key:?}");
            assert_ne!(code.for_client(key, first - 1), code, "{key:?}");
        }
    }
}
