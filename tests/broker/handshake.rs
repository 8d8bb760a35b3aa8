//! How clients find out what the broker speaks. Most of these have broken a real client elsewhere.

use std::collections::BTreeMap;
use std::io::Write;

use bytes::{Buf, BufMut};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::*;
use kafka_protocol::protocol::{Decodable, Request};

use crate::support::client::{frame, text};
use crate::support::requests::{PRODUCE_VERSION, SolePartition, outcome};
use crate::support::{Batch, Broker, Client, streams};

fn advertised(client: &mut Client) -> BTreeMap<i16, std::ops::RangeInclusive<i16>> {
    let apis = client.call(0, &ApiVersionsRequest::default()).api_keys;
    apis.iter()
        .map(|api| (api.api_key, api.min_version..=api.max_version))
        .collect()
}

fn introduction() -> ApiVersionsRequest {
    ApiVersionsRequest::default()
        .with_client_software_name(text("test"))
        .with_client_software_version(text("1.0"))
}

/// librdkafka picks features by exact old versions, and sarama sends the versions of a configured
/// release without asking. Each range runs from the older of those to what Kafka 3.6 speaks.
#[test]
fn the_versions_that_clients_assume_are_advertised() {
    let broker = Broker::start();
    let advertised = advertised(&mut broker.client());
    let assumed = [
        (ApiKey::Produce, 0, 9),
        (ApiKey::Fetch, 4, 15),
        (ApiKey::ListOffsets, 1, 8),
        (ApiKey::Metadata, 0, 12),
        (ApiKey::OffsetCommit, 2, 8),
        (ApiKey::OffsetFetch, 1, 8),
        (ApiKey::FindCoordinator, 0, 4),
        (ApiKey::JoinGroup, 0, 9),
        (ApiKey::Heartbeat, 0, 4),
        (ApiKey::LeaveGroup, 0, 5),
        (ApiKey::SyncGroup, 0, 5),
        (ApiKey::DescribeGroups, 0, 5),
        (ApiKey::ListGroups, 0, 4),
        (ApiKey::ApiVersions, 0, 3),
        (ApiKey::CreateTopics, 2, 7),
        (ApiKey::DeleteTopics, 1, 6),
        (ApiKey::DeleteRecords, 0, 2),
        (ApiKey::InitProducerId, 0, 4),
        (ApiKey::OffsetForLeaderEpoch, 2, 4),
        (ApiKey::DescribeConfigs, 1, 4),
        (ApiKey::AlterConfigs, 0, 2),
        (ApiKey::AlterReplicaLogDirs, 1, 2),
        (ApiKey::DescribeLogDirs, 1, 4),
        (ApiKey::CreatePartitions, 0, 3),
        (ApiKey::DeleteGroups, 0, 2),
        (ApiKey::IncrementalAlterConfigs, 0, 1),
    ];
    let served = |key: ApiKey, version| {
        advertised
            .get(&(key as i16))
            .is_some_and(|range| range.contains(&version))
    };
    let missing = assumed
        .iter()
        .filter(|&&(key, oldest, newest)| !served(key, oldest) || !served(key, newest));
    let missing: Vec<_> = missing.collect();
    assert!(missing.is_empty(), "not advertised: {missing:?}");
}

/// Sends the request at every advertised version. The client checks that each answer decodes.
fn answers_every_version<R: Request>(client: &mut Client, request: R) -> i16 {
    if advertised(client).contains_key(&R::KEY) {
        for version in client.versions::<R>() {
            let answer = client.try_call(version, &request);
            assert!(answer.is_ok(), "{:?} v{version}", ApiKey::try_from(R::KEY));
        }
    }
    R::KEY
}

#[test]
fn every_advertised_version_is_answered() {
    let broker = Broker::start_with(&[]);
    let client = &mut broker.client();
    macro_rules! blank {
        ($($request:ident),* $(,)?) => { vec![$(answers_every_version(client, $request::default())),*] };
    }
    let mut tried = blank![
        FetchRequest,
        ListOffsetsRequest,
        MetadataRequest,
        OffsetCommitRequest,
        OffsetFetchRequest,
        FindCoordinatorRequest,
        JoinGroupRequest,
        HeartbeatRequest,
        LeaveGroupRequest,
        SyncGroupRequest,
        DescribeGroupsRequest,
        ListGroupsRequest,
        ConsumerGroupHeartbeatRequest,
        ConsumerGroupDescribeRequest,
        ShareGroupHeartbeatRequest,
        ShareGroupDescribeRequest,
        ShareFetchRequest,
        ShareAcknowledgeRequest,
        DescribeShareGroupOffsetsRequest,
        AlterShareGroupOffsetsRequest,
        DeleteShareGroupOffsetsRequest,
        InitializeShareGroupStateRequest,
        ReadShareGroupStateRequest,
        WriteShareGroupStateRequest,
        DeleteShareGroupStateRequest,
        ReadShareGroupStateSummaryRequest,
        ListConfigResourcesRequest,
        CreateTopicsRequest,
        DeleteTopicsRequest,
        DeleteRecordsRequest,
        InitProducerIdRequest,
        AddPartitionsToTxnRequest,
        AddOffsetsToTxnRequest,
        EndTxnRequest,
        WriteTxnMarkersRequest,
        TxnOffsetCommitRequest,
        DescribeProducersRequest,
        DescribeTransactionsRequest,
        ListTransactionsRequest,
        OffsetForLeaderEpochRequest,
        DescribeConfigsRequest,
        AlterConfigsRequest,
        AlterReplicaLogDirsRequest,
        DescribeLogDirsRequest,
        CreatePartitionsRequest,
        DeleteGroupsRequest,
        IncrementalAlterConfigsRequest,
        AlterPartitionReassignmentsRequest,
        ListPartitionReassignmentsRequest,
        ElectLeadersRequest,
        DescribeQuorumRequest,
        AddRaftVoterRequest,
        RemoveRaftVoterRequest,
        UnregisterBrokerRequest,
        UpdateFeaturesRequest,
        OffsetDeleteRequest,
        DescribeClusterRequest,
        DescribeTopicPartitionsRequest,
        DescribeClientQuotasRequest,
        AlterClientQuotasRequest,
        DescribeAclsRequest,
        CreateAclsRequest,
        DeleteAclsRequest,
        DescribeUserScramCredentialsRequest,
        AlterUserScramCredentialsRequest,
        SaslHandshakeRequest,
        SaslAuthenticateRequest,
    ];
    tried.push(answers_every_version(client, introduction()));
    tried.push(answers_every_version(
        client,
        streams::join("g", "t", "log"),
    ));
    tried.push(answers_every_version(client, streams::describe("g")));
    tried.push(answers_every_version(
        client,
        ProduceRequest::default().with_acks(1),
    ));
    let untried: Vec<_> = advertised(client)
        .into_keys()
        .filter(|key| !tried.contains(key))
        .collect();
    assert!(
        untried.is_empty(),
        "add the requests with keys {untried:?} to this test"
    );
}

/// Clients switch to newer protocols when they see these features, so each needs its request.
#[test]
fn no_feature_is_advertised_without_its_requests() {
    let broker = Broker::start();
    let mut client = broker.client();
    let advertised = advertised(&mut client);
    let features = client.call(3, &introduction()).finalized_features;
    for (feature, key) in [
        ("group.version", ApiKey::ConsumerGroupHeartbeat),
        ("share.version", ApiKey::ShareFetch),
        ("transaction.version", ApiKey::EndTxn),
    ] {
        let enabled = features
            .iter()
            .any(|known| known.name == *feature && known.max_version_level > 0);
        assert!(
            !enabled || advertised.contains_key(&(key as i16)),
            "{feature}"
        );
    }
}

#[test]
fn api_versions_from_the_future_gets_our_range_in_the_oldest_form() {
    let broker = Broker::start();
    let mut client = broker.client();
    let ours = advertised(&mut client)[&ApiVersionsRequest::KEY].clone();
    let (mut message, _) = client.encode(3, &introduction());
    message[2..4].copy_from_slice(&99_i16.to_be_bytes());
    message.put_slice(b"\xff fields that nobody has thought of yet");
    client.stream.write_all(&frame(&message)).unwrap();

    let mut answer = client.read_frame().unwrap();
    assert_eq!(answer.get_i32().to_be_bytes(), message[4..8]);
    let refusal = ApiVersionsResponse::decode(&mut answer, 0).unwrap();
    assert!(answer.is_empty());
    assert_eq!(
        outcome(refusal.error_code),
        Err(ResponseError::UnsupportedVersion)
    );
    let own = refusal
        .api_keys
        .iter()
        .find(|api| api.api_key == ApiVersionsRequest::KEY)
        .unwrap();
    assert_eq!(own.min_version..=own.max_version, ours);
    assert_eq!(outcome(client.call(3, &introduction()).error_code), Ok(()));
}

#[test]
fn a_client_that_expects_another_broker_is_told_to_start_over() {
    let broker = Broker::start();
    let mut client = broker.client();
    let metadata = client.call(12, &MetadataRequest::default());
    let (cluster_id, node_id) = (metadata.cluster_id.unwrap(), metadata.brokers[0].node_id.0);
    // The test's codec lacks version 5, which adds two fields at the end.
    let mut greet = |cluster_id: &str, node_id: i32| {
        let (mut message, _) = client.encode(4, &introduction());
        message[2..4].copy_from_slice(&5_i16.to_be_bytes());
        message.truncate(message.len() - 1);
        message.put_u8(cluster_id.len() as u8 + 1);
        message.put_slice(cluster_id.as_bytes());
        message.put_i32(node_id);
        message.put_u8(0);
        client.stream.write_all(&frame(&message)).unwrap();
        client.read_frame().unwrap().split_off(4).get_i16()
    };
    const REBOOTSTRAP_REQUIRED: i16 = 129;
    assert_eq!(greet(&cluster_id, node_id), 0);
    assert_eq!(greet(&cluster_id, node_id + 1), REBOOTSTRAP_REQUIRED);
    assert_eq!(greet("another", node_id), REBOOTSTRAP_REQUIRED);
    assert_eq!(greet(&cluster_id, -1), ResponseError::InvalidRequest.code());
}

#[test]
fn a_malformed_software_name_is_refused() {
    let broker = Broker::start();
    let request = introduction().with_client_software_name(text("-no spaces"));
    assert_eq!(
        outcome(broker.client().call(3, &request).error_code),
        Err(ResponseError::InvalidRequest)
    );
}

#[test]
fn a_client_may_begin_with_the_oldest_metadata_versions() {
    let broker = Broker::start();
    let topic = broker.client().new_topic(2, &[]);
    let named = vec![MetadataRequestTopic::default().with_name(Some(text(&topic.name)))];
    // All topics are asked for with an empty list in v0, and with null from v1.
    for (version, topics) in [
        (0, Some(vec![])),
        (1, None),
        (0, Some(named.clone())),
        (1, Some(named)),
    ] {
        let answer = broker
            .client()
            .call(version, &MetadataRequest::default().with_topics(topics));
        let node = &answer.brokers[0];
        assert_eq!(
            format!("{}:{}", node.host, node.port),
            broker.address.to_string()
        );
        let listed = answer
            .topics
            .iter()
            .find(|listed| listed.name == Some(text(&topic.name)))
            .unwrap();
        let leaders: Vec<_> = listed
            .partitions
            .iter()
            .map(|partition| partition.leader_id)
            .collect();
        assert_eq!(leaders, [node.node_id; 2]);
    }
}

#[test]
fn bytes_after_a_well_formed_request_are_ignored() {
    let broker = Broker::start();
    let mut client = broker.client();
    let partition = client.new_partition(&[]);
    for (version, offset) in [(3, 0), (PRODUCE_VERSION, 1)] {
        let (mut message, pending) =
            client.encode(version, &partition.produce_request(1, &Batch::of(["a"])));
        message.put_slice(&[0, 0, 7]);
        client.stream.write_all(&frame(&message)).unwrap();
        assert_eq!(client.receive(pending).sole().base_offset, offset);
    }
    assert_eq!(client.read_values(&partition), ["a", "a"]);
}
