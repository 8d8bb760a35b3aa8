//! The table of served requests, which both routes them and tells clients what is served.

use std::rc::Rc;

use bytes::Bytes;
use futures_util::future::LocalBoxFuture;

use super::connection::session::SessionError;
use super::connection::throttle::NoTurn;
use super::context::{Channel, Context};
use super::handlers::{self, api_versions, limits, produce};
use crate::metrics::{self, Kind, Stage};
use crate::protocol::messages::{ApiVersionsRequest, ProduceRequest};
use crate::protocol::{
    ApiKey, DecodeError, Reader, Request, RequestHeader, read_request, write_response,
};

/// Why a request ends its connection.
#[derive(Debug, thiserror::Error)]
pub enum RequestError {
    #[error("malformed request: {0}")]
    Malformed(#[from] DecodeError),
    #[error("its {0:?} request has more array items than skidway.max.request.items, which is {1}")]
    TooManyItems(ApiKey, usize),
    #[error(transparent)]
    Session(#[from] SessionError),
    #[error(transparent)]
    OverQuota(#[from] NoTurn),
    #[error("{0:?} version {1} is not served")]
    NotServed(ApiKey, i16),
    #[error("an append with acks=0 failed with {0}, and there is no other way to say so")]
    UnacknowledgedFailure(crate::protocol::ErrorCode),
    #[error("this node's disk hangs, so its metadata may be out of date")]
    DiskHangs,
}

/// Serves one request, and writes its answer to the connection's output when its turn comes.
pub type Serving = LocalBoxFuture<'static, Result<(), RequestError>>;

macro_rules! served {
    ($($order:ident $key:ident => $handler:ident,)*) => {
        /// What ApiVersions advertises.
        pub const SERVED: &[ApiKey] = &[ApiKey::Produce, $(ApiKey::$key,)*];

        fn route(key: ApiKey, reader: &mut Reader, context: Context, correlation_id: i32) -> Result<Serving, RequestError> {
            let version = context.version;
            let is_known = key.versions().contains(&version);
            match key {
                ApiKey::Produce if is_known => serve_produce(reader, context, correlation_id),
                $(ApiKey::$key if is_known => {
                    serve(Order::$order, reader, context, correlation_id, handlers::$handler::handle)
                })*
                ApiKey::SkidwayAdmin if is_known => {
                    serve(Order::Alone, reader, context, correlation_id, handlers::skidway_admin::handle)
                }
                ApiKey::ApiVersions => Ok(Box::pin(async move {
                    context.turn().await;
                    answer::<ApiVersionsRequest>(&context, 0, correlation_id, &mut api_versions::unsupported());
                    Ok(())
                })),
                _ => Err(RequestError::NotServed(key, version)),
            }
        }
    };
}

served! {
    Alone Fetch => fetch,
    Alone ListOffsets => list_offsets,
    Alone Metadata => metadata,
    Pipelined OffsetCommit => offset_commit,
    Alone OffsetFetch => offset_fetch,
    Alone FindCoordinator => find_coordinator,
    Alone JoinGroup => join_group,
    Alone Heartbeat => heartbeat,
    Alone LeaveGroup => leave_group,
    Alone SyncGroup => sync_group,
    Alone DescribeGroups => describe_groups,
    Alone ListGroups => list_groups,
    Alone ConsumerGroupHeartbeat => consumer_group_heartbeat,
    Alone ConsumerGroupDescribe => consumer_group_describe,
    Alone ShareGroupHeartbeat => share_group_heartbeat,
    Alone ShareGroupDescribe => share_group_describe,
    Alone StreamsGroupHeartbeat => streams_group_heartbeat,
    Alone StreamsGroupDescribe => streams_group_describe,
    Alone ApiVersions => api_versions,
    Alone CreateTopics => create_topics,
    Alone DeleteTopics => delete_topics,
    Alone DeleteRecords => delete_records,
    Alone InitProducerId => init_producer_id,
    Alone AddPartitionsToTxn => add_partitions_to_txn,
    Alone AddOffsetsToTxn => add_offsets_to_txn,
    Alone EndTxn => end_txn,
    Alone WriteTxnMarkers => write_txn_markers,
    Alone TxnOffsetCommit => txn_offset_commit,
    Alone DescribeProducers => describe_producers,
    Alone DescribeTransactions => describe_transactions,
    Alone ListTransactions => list_transactions,
    Alone OffsetForLeaderEpoch => offset_for_leader_epoch,
    Alone DescribeConfigs => describe_configs,
    Alone AlterConfigs => alter_configs,
    Alone ListConfigResources => list_config_resources,
    Alone AlterReplicaLogDirs => alter_replica_log_dirs,
    Alone DescribeLogDirs => describe_log_dirs,
    Alone CreatePartitions => create_partitions,
    Alone DeleteGroups => delete_groups,
    Alone IncrementalAlterConfigs => incremental_alter_configs,
    Alone ListPartitionReassignments => list_partition_reassignments,
    Alone OffsetDelete => offset_delete,
    Alone ShareFetch => share_fetch,
    Alone ShareAcknowledge => share_acknowledge,
    Alone InitializeShareGroupState => initialize_share_group_state,
    Alone ReadShareGroupState => read_share_group_state,
    Alone WriteShareGroupState => write_share_group_state,
    Alone DeleteShareGroupState => delete_share_group_state,
    Alone ReadShareGroupStateSummary => read_share_group_state_summary,
    Alone DescribeShareGroupOffsets => describe_share_group_offsets,
    Alone AlterShareGroupOffsets => alter_share_group_offsets,
    Alone DeleteShareGroupOffsets => delete_share_group_offsets,
    Alone ElectLeaders => elect_leaders,
    Alone AlterPartitionReassignments => alter_partition_reassignments,
    Alone DescribeQuorum => describe_quorum,
    Alone UnregisterBroker => unregister_broker,
    Alone UpdateFeatures => update_features,
    Alone AddRaftVoter => add_raft_voter,
    Alone RemoveRaftVoter => remove_raft_voter,
    Alone CreateAcls => create_acls,
    Alone DeleteAcls => delete_acls,
    Alone DescribeAcls => describe_acls,
    Alone AlterClientQuotas => alter_client_quotas,
    Alone DescribeClientQuotas => describe_client_quotas,
    Alone DescribeUserScramCredentials => describe_user_scram_credentials,
    Alone AlterUserScramCredentials => alter_user_scram_credentials,
    Alone SaslHandshake => sasl_handshake,
    Alone SaslAuthenticate => sasl_authenticate,
    Alone DescribeCluster => describe_cluster,
    Alone DescribeTopicPartitions => describe_topic_partitions,
}

#[derive(PartialEq, Eq)]
enum Order {
    /// Begins when the earlier requests are answered, and holds back later ones, as in Kafka.
    Alone,
    /// Begins at once, and calls [`Context::pass`] as soon as later requests may follow it.
    Pipelined,
}

/// Also gives the number of array items in the request. Nothing is done until it is polled.
pub fn dispatch(
    channel: &Rc<Channel>,
    sequence: u64,
    frame: &Bytes,
) -> Result<(Serving, usize), RequestError> {
    let max_items = channel.shard.config.max_request_items;
    let mut reader = Reader::new(frame);
    reader.limit_elements(max_items);
    let RequestHeader {
        api_key,
        api_version,
        correlation_id,
        client_id,
    } = RequestHeader::read(&mut reader)?;
    // Clients then ask another node who leads.
    if matches!(api_key, ApiKey::Metadata | ApiKey::FindCoordinator)
        && (channel.server.controller.disk()).is_some_and(|disk| disk.hangs())
    {
        return Err(RequestError::DiskHangs);
    }
    if let Some(session) = &channel.session {
        session.admit(channel.sasl_server(), api_key)?;
    }
    channel.meter.begin(sequence, api_key, &client_id);
    let mut context = Context {
        version: api_version,
        client_id,
        frame_size: frame.len(),
        sequence,
        allowance: None,
        channel: channel.clone(),
    };
    context.meet_quotas();
    let serving = match route(api_key, &mut reader, context, correlation_id) {
        Err(RequestError::Malformed(DecodeError::TooManyElements)) => {
            Err(RequestError::TooManyItems(api_key, max_items))
        }
        routed => routed,
    }?;
    Ok((serving, max_items - reader.elements_left()))
}

fn serve<R: Request + 'static, A: Into<R::Response>>(
    order: Order,
    reader: &mut Reader,
    context: Context,
    correlation_id: i32,
    handle: impl AsyncFnOnce(&Context, R) -> A + 'static,
) -> Result<Serving, RequestError> {
    let request = read_request::<R>(reader, context.version)?;
    context.lap(Stage::Check);
    Ok(Box::pin(async move {
        if order == Order::Alone {
            context.turn().await;
            context.lap(Stage::Queue);
        }
        check_session(&context).await?;
        let mut response = handle(&context, request).await.into();
        context.lap(match R::KEY {
            // These wait for the group's other members.
            ApiKey::JoinGroup | ApiKey::SyncGroup => Stage::Wait,
            _ => Stage::Handle,
        });
        context.pass().await;
        answer::<R>(&context, context.version, correlation_id, &mut response);
        Ok(())
    }))
}

/// A request may have waited for its turn since before its user was removed.
async fn check_session(context: &Context) -> Result<(), SessionError> {
    let checked = context.channel.check_session();
    if checked.is_err() {
        context.turn().await;
    }
    checked
}

/// Produce alone may have no answer.
fn serve_produce(
    reader: &mut Reader,
    context: Context,
    correlation_id: i32,
) -> Result<Serving, RequestError> {
    let request = read_request::<ProduceRequest>(reader, context.version)?;
    let is_first = context.is_first_produce_under_quota();
    if !is_first {
        context.charge_produce();
    }
    Ok(Box::pin(async move {
        if is_first {
            // Boxed, so that other requests do not carry its future.
            Box::pin(context.admit_first_produce()).await?;
        }
        check_session(&context).await?;
        let wants_answer = request.acks != 0;
        let mut response = produce::handle(&context, request).await;
        if wants_answer {
            answer::<ProduceRequest>(&context, context.version, correlation_id, &mut response);
            return Ok(());
        }
        let partitions = (response.responses.iter()).flat_map(|topic| &topic.partition_responses);
        if let Some(code) = (partitions.map(|it| it.error_code)).find(|code| code.is_error()) {
            metrics::count_error(Kind::PRODUCE, code);
            return Err(RequestError::UnacknowledgedFailure(code));
        }
        Ok(())
    }))
}

fn answer<R: Request>(
    context: &Context,
    version: i16,
    correlation_id: i32,
    response: &mut R::Response,
) {
    context.settle::<R>(response);
    let output = &mut *context.channel.output.borrow_mut();
    output.answering = Some((R::KEY, version));
    write_response::<R>(output, version, correlation_id, response);
    if let Some(code) = output.first_error.take() {
        metrics::count_error(Kind::of(R::KEY, context.channel.is_follower.get()), code);
        limits::log_refusal(context, R::KEY, code);
    }
}
