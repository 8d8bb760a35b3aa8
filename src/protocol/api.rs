//! The table of APIs: each one's key, versions and messages.

use std::ops::RangeInclusive;

use super::{Wire, messages};

/// The first flexible version of an API that has none.
const NEVER: i16 = i16::MAX;

pub trait Request: Wire {
    const KEY: ApiKey;
    /// The versions that the codec knows, and the broker serves.
    const VERSIONS: RangeInclusive<i16>;
    const FIRST_FLEXIBLE: i16;
    type Response: Wire;
}

/// The other codec lacks the first two. The differential test reads them by Kafka's own schemas.
#[cfg(test)]
macro_rules! compare {
    (StreamsGroupHeartbeatRequest) => {};
    (StreamsGroupDescribeRequest) => {};
    ($request:ident) => {
        super::tests::compare_api::<messages::$request, kafka_protocol::messages::$request>()
    };
}

macro_rules! apis {
    ($($name:ident = $code:literal, $versions:expr, flexible $flexible:tt: $request:ident => $response:ident;)*) => {
        /// `key as i16` is the number on the wire, and `Debug` prints Kafka's name.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[repr(i16)]
        pub enum ApiKey {
            $($name = $code,)*
            SkidwayAdmin = 32_000,
        }

        impl ApiKey {
            #[inline]
            pub fn from_code(code: i16) -> Option<Self> {
                match code {
                    $($code => Some(Self::$name),)*
                    32_000 => Some(Self::SkidwayAdmin),
                    _ => None,
                }
            }

            #[inline]
            pub const fn versions(self) -> RangeInclusive<i16> {
                match self {
                    $(Self::$name => messages::$request::VERSIONS,)*
                    Self::SkidwayAdmin => messages::SkidwayAdminRequest::VERSIONS,
                }
            }

            #[inline]
            pub const fn first_flexible(self) -> i16 {
                match self {
                    $(Self::$name => messages::$request::FIRST_FLEXIBLE,)*
                    Self::SkidwayAdmin => messages::SkidwayAdminRequest::FIRST_FLEXIBLE,
                }
            }
        }

        $(impl Request for messages::$request {
            const KEY: ApiKey = ApiKey::$name;
            const VERSIONS: RangeInclusive<i16> = $versions;
            const FIRST_FLEXIBLE: i16 = $flexible;
            type Response = messages::$response;
        })*

        #[test]
        fn every_message_agrees_with_another_codec() {
            $(compare!($request);)*
        }

        #[test]
        fn every_message_survives_damage() {
            $(super::tests::damage_api::<messages::$request>();)*
        }
    };
}

apis! {
    Produce = 0, 0..=13, flexible 9: ProduceRequest => ProduceResponse;
    Fetch = 1, 4..=18, flexible 12: FetchRequest => FetchResponse;
    ListOffsets = 2, 0..=11, flexible 6: ListOffsetsRequest => ListOffsetsResponse;
    Metadata = 3, 0..=13, flexible 9: MetadataRequest => MetadataResponse;
    OffsetCommit = 8, 0..=10, flexible 8: OffsetCommitRequest => OffsetCommitResponse;
    OffsetFetch = 9, 0..=10, flexible 6: OffsetFetchRequest => OffsetFetchResponse;
    FindCoordinator = 10, 0..=6, flexible 3: FindCoordinatorRequest => FindCoordinatorResponse;
    JoinGroup = 11, 0..=9, flexible 6: JoinGroupRequest => JoinGroupResponse;
    Heartbeat = 12, 0..=4, flexible 4: HeartbeatRequest => HeartbeatResponse;
    LeaveGroup = 13, 0..=5, flexible 4: LeaveGroupRequest => LeaveGroupResponse;
    SyncGroup = 14, 0..=5, flexible 4: SyncGroupRequest => SyncGroupResponse;
    DescribeGroups = 15, 0..=6, flexible 5: DescribeGroupsRequest => DescribeGroupsResponse;
    ListGroups = 16, 0..=5, flexible 3: ListGroupsRequest => ListGroupsResponse;
    SaslHandshake = 17, 0..=1, flexible NEVER: SaslHandshakeRequest => SaslHandshakeResponse;
    ApiVersions = 18, 0..=5, flexible 3: ApiVersionsRequest => ApiVersionsResponse;
    CreateTopics = 19, 0..=7, flexible 5: CreateTopicsRequest => CreateTopicsResponse;
    DeleteTopics = 20, 0..=6, flexible 4: DeleteTopicsRequest => DeleteTopicsResponse;
    DeleteRecords = 21, 0..=2, flexible 2: DeleteRecordsRequest => DeleteRecordsResponse;
    InitProducerId = 22, 0..=5, flexible 2: InitProducerIdRequest => InitProducerIdResponse;
    OffsetForLeaderEpoch = 23, 0..=4, flexible 4: OffsetForLeaderEpochRequest => OffsetForLeaderEpochResponse;
    AddPartitionsToTxn = 24, 0..=5, flexible 3: AddPartitionsToTxnRequest => AddPartitionsToTxnResponse;
    AddOffsetsToTxn = 25, 0..=4, flexible 3: AddOffsetsToTxnRequest => AddOffsetsToTxnResponse;
    EndTxn = 26, 0..=5, flexible 3: EndTxnRequest => EndTxnResponse;
    WriteTxnMarkers = 27, 0..=2, flexible 1: WriteTxnMarkersRequest => WriteTxnMarkersResponse;
    TxnOffsetCommit = 28, 0..=6, flexible 3: TxnOffsetCommitRequest => TxnOffsetCommitResponse;
    DescribeAcls = 29, 0..=3, flexible 2: DescribeAclsRequest => DescribeAclsResponse;
    CreateAcls = 30, 0..=3, flexible 2: CreateAclsRequest => CreateAclsResponse;
    DeleteAcls = 31, 0..=3, flexible 2: DeleteAclsRequest => DeleteAclsResponse;
    DescribeConfigs = 32, 0..=4, flexible 4: DescribeConfigsRequest => DescribeConfigsResponse;
    AlterConfigs = 33, 0..=2, flexible 2: AlterConfigsRequest => AlterConfigsResponse;
    AlterReplicaLogDirs = 34, 0..=2, flexible 2: AlterReplicaLogDirsRequest => AlterReplicaLogDirsResponse;
    DescribeLogDirs = 35, 0..=5, flexible 2: DescribeLogDirsRequest => DescribeLogDirsResponse;
    SaslAuthenticate = 36, 0..=2, flexible 2: SaslAuthenticateRequest => SaslAuthenticateResponse;
    CreatePartitions = 37, 0..=3, flexible 2: CreatePartitionsRequest => CreatePartitionsResponse;
    DeleteGroups = 42, 0..=3, flexible 2: DeleteGroupsRequest => DeleteGroupsResponse;
    ElectLeaders = 43, 0..=2, flexible 2: ElectLeadersRequest => ElectLeadersResponse;
    IncrementalAlterConfigs = 44, 0..=1, flexible 1: IncrementalAlterConfigsRequest => AlterConfigsResponse;
    AlterPartitionReassignments = 45, 0..=1, flexible 0: AlterPartitionReassignmentsRequest => AlterPartitionReassignmentsResponse;
    ListPartitionReassignments = 46, 0..=0, flexible 0: ListPartitionReassignmentsRequest => ListPartitionReassignmentsResponse;
    OffsetDelete = 47, 0..=0, flexible NEVER: OffsetDeleteRequest => OffsetDeleteResponse;
    DescribeClientQuotas = 48, 0..=1, flexible 1: DescribeClientQuotasRequest => DescribeClientQuotasResponse;
    AlterClientQuotas = 49, 0..=1, flexible 1: AlterClientQuotasRequest => AlterClientQuotasResponse;
    DescribeUserScramCredentials = 50, 0..=0, flexible 0: DescribeUserScramCredentialsRequest => DescribeUserScramCredentialsResponse;
    AlterUserScramCredentials = 51, 0..=0, flexible 0: AlterUserScramCredentialsRequest => AlterUserScramCredentialsResponse;
    DescribeQuorum = 55, 0..=2, flexible 0: DescribeQuorumRequest => DescribeQuorumResponse;
    UpdateFeatures = 57, 0..=2, flexible 0: UpdateFeaturesRequest => UpdateFeaturesResponse;
    DescribeCluster = 60, 0..=2, flexible 0: DescribeClusterRequest => DescribeClusterResponse;
    DescribeProducers = 61, 0..=0, flexible 0: DescribeProducersRequest => DescribeProducersResponse;
    UnregisterBroker = 64, 0..=0, flexible 0: UnregisterBrokerRequest => UnregisterBrokerResponse;
    DescribeTransactions = 65, 0..=0, flexible 0: DescribeTransactionsRequest => DescribeTransactionsResponse;
    ListTransactions = 66, 0..=2, flexible 0: ListTransactionsRequest => ListTransactionsResponse;
    ConsumerGroupHeartbeat = 68, 0..=1, flexible 0: ConsumerGroupHeartbeatRequest => ConsumerGroupHeartbeatResponse;
    ConsumerGroupDescribe = 69, 0..=1, flexible 0: ConsumerGroupDescribeRequest => ConsumerGroupDescribeResponse;
    ListConfigResources = 74, 0..=1, flexible 0: ListConfigResourcesRequest => ListConfigResourcesResponse;
    DescribeTopicPartitions = 75, 0..=0, flexible 0: DescribeTopicPartitionsRequest => DescribeTopicPartitionsResponse;
    ShareGroupHeartbeat = 76, 1..=1, flexible 0: ShareGroupHeartbeatRequest => ShareGroupHeartbeatResponse;
    ShareGroupDescribe = 77, 1..=1, flexible 0: ShareGroupDescribeRequest => ShareGroupDescribeResponse;
    ShareFetch = 78, 1..=2, flexible 0: ShareFetchRequest => ShareFetchResponse;
    ShareAcknowledge = 79, 1..=2, flexible 0: ShareAcknowledgeRequest => ShareAcknowledgeResponse;
    AddRaftVoter = 80, 0..=1, flexible 0: AddRaftVoterRequest => AddRaftVoterResponse;
    RemoveRaftVoter = 81, 0..=0, flexible 0: RemoveRaftVoterRequest => RemoveRaftVoterResponse;
    InitializeShareGroupState = 83, 0..=0, flexible 0: InitializeShareGroupStateRequest => ChangeShareGroupStateResponse;
    ReadShareGroupState = 84, 0..=0, flexible 0: ReadShareGroupStateRequest => ReadShareGroupStateResponse;
    WriteShareGroupState = 85, 0..=1, flexible 0: WriteShareGroupStateRequest => ChangeShareGroupStateResponse;
    DeleteShareGroupState = 86, 0..=0, flexible 0: DeleteShareGroupStateRequest => ChangeShareGroupStateResponse;
    ReadShareGroupStateSummary = 87, 0..=1, flexible 0: ReadShareGroupStateSummaryRequest => ReadShareGroupStateSummaryResponse;
    StreamsGroupHeartbeat = 88, 0..=1, flexible 0: StreamsGroupHeartbeatRequest => StreamsGroupHeartbeatResponse;
    StreamsGroupDescribe = 89, 0..=1, flexible 0: StreamsGroupDescribeRequest => StreamsGroupDescribeResponse;
    DescribeShareGroupOffsets = 90, 0..=1, flexible 0: DescribeShareGroupOffsetsRequest => DescribeShareGroupOffsetsResponse;
    AlterShareGroupOffsets = 91, 0..=0, flexible 0: AlterShareGroupOffsetsRequest => AlterShareGroupOffsetsResponse;
    DeleteShareGroupOffsets = 92, 0..=0, flexible 0: DeleteShareGroupOffsetsRequest => DeleteShareGroupOffsetsResponse;
}
