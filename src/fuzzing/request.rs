//! The request decoder.

use std::fmt::Debug;

use bytes::Bytes;

use super::Input;
use crate::protocol::messages::*;
use crate::protocol::{
    ApiKey, Reader, Request, RequestHeader, Writer, read_request, write_request,
};

/// Decodes a frame. Whatever is accepted must survive being written and read again.
pub fn request(input: &[u8]) -> bool {
    // A byte each for the key and the version, or nearly every input would end at them.
    let mut input = Input(input);
    let front = [0, input.byte() % 96, 0, input.byte() % 20, 0, 0, 0, 0];
    let frame = Bytes::from([&front, input.0].concat());
    let mut reader = Reader::new(&frame);
    let Ok(header) = RequestHeader::read(&mut reader) else {
        return false;
    };
    macro_rules! dispatch {
        ($($key:ident $request:ident)*) => {
            match header.api_key {
                $(ApiKey::$key => round_trip::<$request>(&mut reader, &header),)*
            }
        };
    }
    dispatch! {
        SkidwayAdmin SkidwayAdminRequest
        Produce ProduceRequest
        Fetch FetchRequest
        ListOffsets ListOffsetsRequest
        Metadata MetadataRequest
        OffsetCommit OffsetCommitRequest
        OffsetFetch OffsetFetchRequest
        FindCoordinator FindCoordinatorRequest
        JoinGroup JoinGroupRequest
        Heartbeat HeartbeatRequest
        LeaveGroup LeaveGroupRequest
        SyncGroup SyncGroupRequest
        DescribeGroups DescribeGroupsRequest
        ListGroups ListGroupsRequest
        ConsumerGroupHeartbeat ConsumerGroupHeartbeatRequest
        ConsumerGroupDescribe ConsumerGroupDescribeRequest
        ShareGroupHeartbeat ShareGroupHeartbeatRequest
        ShareGroupDescribe ShareGroupDescribeRequest
        ListConfigResources ListConfigResourcesRequest
        StreamsGroupHeartbeat StreamsGroupHeartbeatRequest
        StreamsGroupDescribe StreamsGroupDescribeRequest
        SaslHandshake SaslHandshakeRequest
        ApiVersions ApiVersionsRequest
        CreateTopics CreateTopicsRequest
        DeleteTopics DeleteTopicsRequest
        DeleteRecords DeleteRecordsRequest
        InitProducerId InitProducerIdRequest
        OffsetForLeaderEpoch OffsetForLeaderEpochRequest
        AddPartitionsToTxn AddPartitionsToTxnRequest
        AddOffsetsToTxn AddOffsetsToTxnRequest
        EndTxn EndTxnRequest
        WriteTxnMarkers WriteTxnMarkersRequest
        TxnOffsetCommit TxnOffsetCommitRequest
        DescribeProducers DescribeProducersRequest
        DescribeTransactions DescribeTransactionsRequest
        ListTransactions ListTransactionsRequest
        DescribeAcls DescribeAclsRequest
        CreateAcls CreateAclsRequest
        DeleteAcls DeleteAclsRequest
        DescribeConfigs DescribeConfigsRequest
        AlterConfigs AlterConfigsRequest
        AlterReplicaLogDirs AlterReplicaLogDirsRequest
        DescribeLogDirs DescribeLogDirsRequest
        SaslAuthenticate SaslAuthenticateRequest
        CreatePartitions CreatePartitionsRequest
        DeleteGroups DeleteGroupsRequest
        IncrementalAlterConfigs IncrementalAlterConfigsRequest
        ListPartitionReassignments ListPartitionReassignmentsRequest
        OffsetDelete OffsetDeleteRequest
        ShareFetch ShareFetchRequest
        ShareAcknowledge ShareAcknowledgeRequest
        InitializeShareGroupState InitializeShareGroupStateRequest
        ReadShareGroupState ReadShareGroupStateRequest
        WriteShareGroupState WriteShareGroupStateRequest
        DeleteShareGroupState DeleteShareGroupStateRequest
        ReadShareGroupStateSummary ReadShareGroupStateSummaryRequest
        DescribeShareGroupOffsets DescribeShareGroupOffsetsRequest
        AlterShareGroupOffsets AlterShareGroupOffsetsRequest
        DeleteShareGroupOffsets DeleteShareGroupOffsetsRequest
        DescribeUserScramCredentials DescribeUserScramCredentialsRequest
        AlterUserScramCredentials AlterUserScramCredentialsRequest
        ElectLeaders ElectLeadersRequest
        AlterPartitionReassignments AlterPartitionReassignmentsRequest
        DescribeQuorum DescribeQuorumRequest
        UnregisterBroker UnregisterBrokerRequest
        AddRaftVoter AddRaftVoterRequest
        RemoveRaftVoter RemoveRaftVoterRequest
        AlterClientQuotas AlterClientQuotasRequest
        DescribeClientQuotas DescribeClientQuotasRequest
        DescribeCluster DescribeClusterRequest
        DescribeTopicPartitions DescribeTopicPartitionsRequest
        UpdateFeatures UpdateFeaturesRequest
    }
}

fn round_trip<R: Request + Debug + PartialEq>(reader: &mut Reader, header: &RequestHeader) -> bool {
    let version = header.api_version;
    let Ok(request) = read_request::<R>(reader, version) else {
        return false;
    };
    let mut writer = Writer::new();
    write_request(&mut writer, version, 0, "", &request);
    let frame = writer.into_bytes().slice(4..);
    let mut reader = Reader::new(&frame);
    assert_eq!(RequestHeader::read(&mut reader).unwrap().api_key, R::KEY);
    assert_eq!(read_request::<R>(&mut reader, version), Ok(request));
    true
}
