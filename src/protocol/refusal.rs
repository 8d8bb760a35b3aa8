//! An error code with its message, for the answers that have room for both.

use serde::{Deserialize, Serialize};

use super::{ErrorCode, messages};

/// Why one item of a request was refused, for the client.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Refusal {
    pub code: ErrorCode,
    pub message: String,
}

impl Refusal {
    /// The message is cut short, so that one with a client's ids fits in a protocol string.
    pub fn new(code: ErrorCode, message: impl ToString) -> Self {
        let mut message = message.to_string();
        message.truncate(message.floor_char_boundary(1000));
        Self { code, message }
    }

    pub fn into_parts(self) -> (ErrorCode, Option<String>) {
        let has_message = !self.message.is_empty();
        (self.code, has_message.then_some(self.message))
    }
}

impl From<ErrorCode> for Refusal {
    fn from(code: ErrorCode) -> Self {
        Self::new(code, "")
    }
}

/// Lets a handler give a `Result`, where its answer has a code for the whole request.
macro_rules! fallible {
    (with a code: $($plain:ident),*; with a message too: $($explained:ident),*;) => {
        $(impl From<Result<Self, ErrorCode>> for messages::$plain {
            fn from(outcome: Result<Self, ErrorCode>) -> Self {
                outcome.unwrap_or_else(|error_code| Self { error_code, ..Self::default() })
            }
        })*

        $(impl From<Result<Self, Refusal>> for messages::$explained {
            fn from(outcome: Result<Self, Refusal>) -> Self {
                outcome.unwrap_or_else(|refusal| {
                    let (error_code, error_message) = refusal.into_parts();
                    Self { error_code, error_message, ..Self::default() }
                })
            }
        })*
    };
}

fallible! {
    with a code:
        AddOffsetsToTxnResponse, AddPartitionsToTxnResponse, DescribeLogDirsResponse,
        EndTxnResponse, HeartbeatResponse, InitProducerIdResponse, LeaveGroupResponse,
        ListConfigResourcesResponse,
        ListGroupsResponse, ListTransactionsResponse, OffsetDeleteResponse, SyncGroupResponse;
    with a message too:
        AlterShareGroupOffsetsResponse, DeleteShareGroupOffsetsResponse, ShareAcknowledgeResponse,
        ShareFetchResponse,
        AddRaftVoterResponse, ConsumerGroupHeartbeatResponse, DescribeAclsResponse,
        DescribeClientQuotasResponse, DescribeClusterResponse, DescribeQuorumResponse,
        DescribeUserScramCredentialsResponse, ListPartitionReassignmentsResponse,
        RemoveRaftVoterResponse, ShareGroupHeartbeatResponse,
        StreamsGroupHeartbeatResponse, UnregisterBrokerResponse,
        UpdateFeaturesResponse;
}
