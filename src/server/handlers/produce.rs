//! Produce (key 0). A failure is reported for its partition and spares the others.

use bytes::Bytes;

use super::leader_hint::leader_hint;
use super::verification;
use crate::batch::{self, Header, Rejection};
use crate::host;
use crate::ids::{Offset, Timestamp};
use crate::metadata::{self, Image, Topic};
use crate::metrics::{self, Stage};
use crate::partition;
use crate::partition::Error::{NotEnoughReplicasAfterAppend, TimedOut};
use crate::protocol::ErrorCode;
use crate::protocol::messages::{
    BatchIndexAndErrorMessage, PartitionProduceResponse, ProduceRequest, ProduceResponse,
    TopicProduceResponse,
};
use crate::server::Context;
use crate::server::access::Operation;
use crate::server::pipeline::TopicKey;
use crate::shard::Location;
use crate::shard::produce::{Appends, Slot};
use crate::storage::{Append, Durability};
use crate::txn::{Producer, TransactionVersion};

/// As in Kafka, versions 0 to 2 are advertised and refused: without them librdkafka does not compress.
const FIRST_WITH_BATCHES: i16 = 3;
const FIRST_WITH_ZSTD: i16 = 7;
const FIRST_THAT_ADDS_PARTITIONS: i16 = 12;
const FIRST_WITH_TOPIC_IDS: i16 = 13;

pub async fn handle(context: &Context, request: ProduceRequest) -> ProduceResponse {
    let image = context.image();
    let (access, is_by_id) = (context.access(), context.version >= FIRST_WITH_TOPIC_IDS);
    let now_ms = host::now_ms();
    let mut appends = Appends::default();
    // A transaction must not commit without records that a change of leader has taken.
    let awaits_replicas = request.acks == -1 || request.transactional_id.is_some();
    let deadline_ms = awaits_replicas.then(|| now_ms + i64::from(request.timeout_ms));
    let mut transactional = Vec::new();
    let mut responses = Vec::with_capacity(request.topic_data.len());
    for (data, topic_slot) in request.topic_data.into_iter().zip(0..) {
        let key = TopicKey::new(is_by_id, &data.name, data.topic_id);
        let topic = match context.version {
            ..FIRST_WITH_BATCHES => Err(ErrorCode::UNSUPPORTED_VERSION),
            _ => key.authorize(&access, Operation::Write, &image),
        };
        // A successful append replaces this with the time that the batch was given.
        let is_stamped = topic.is_ok_and(|topic| topic.config.log_append_time);
        let time_marker = if is_stamped { now_ms } else { Timestamp::NONE };
        let mut partition_responses = Vec::with_capacity(data.partition_data.len());
        for (partition, slot) in data.partition_data.into_iter().zip(0..) {
            let mut response = PartitionProduceResponse {
                index: partition.index,
                base_offset: Offset::NONE,
                ..Default::default()
            };
            let (index, records) = (partition.index, partition.records.into_bytes());
            let admitted = (topic.map_err(plain))
                .and_then(|topic| admit(context, topic, index, records, request.acks, now_ms));
            match admitted {
                Ok((location, append)) => {
                    response.log_append_time_ms = time_marker;
                    context.note_moved(location, append.batch.len());
                    match Header::read(&append.batch) {
                        Some(&header) if header.is_transactional() => {
                            transactional.push(((topic_slot, slot), location, append, header));
                        }
                        _ => appends.push((topic_slot, slot), location, append, None),
                    }
                }
                Err(rejection) => reject(&mut response, rejection),
            }
            partition_responses.push(response);
            // Checking a compressed batch can take long.
            host::yield_if_needed().await;
        }
        responses.push(TopicProduceResponse {
            name: data.name,
            topic_id: data.topic_id,
            partition_responses,
        });
    }

    if !transactional.is_empty() {
        // Later requests wait for this, so that a producer's batches keep their order.
        let id = request.transactional_id.as_deref();
        let verifying = verify(context, &image, id, transactional, &mut appends);
        for ((topic_slot, slot), rejection) in Box::pin(verifying).await {
            let response = &mut responses[topic_slot as usize].partition_responses[slot as usize];
            response.log_append_time_ms = Timestamp::NONE;
            reject(response, rejection);
        }
    }
    // Later requests wait for this too.
    context.shard().open_first(appends.locations()).await;
    let cores = appends.submit(context.shard(), now_ms, deadline_ms);
    context.lap(Stage::Check);
    context.pass().await;
    let turn = metrics::recent();
    for core in cores {
        for ((topic_slot, slot), outcome) in core.await {
            let response = &mut responses[topic_slot as usize].partition_responses[slot as usize];
            match outcome {
                Ok(receipt) => {
                    context.timeline(|timeline| timeline.lap_append(&receipt.times, turn));
                    response.base_offset = receipt.appended.base_offset;
                    response.log_start_offset = receipt.log_start_offset;
                    if response.log_append_time_ms.is_some() {
                        response.log_append_time_ms = receipt.appended.max_timestamp;
                    }
                }
                Err(error) => {
                    if matches!(error, TimedOut | NotEnoughReplicasAfterAppend) {
                        context.lap(Stage::Replicas);
                    }
                    reject(response, refused_by_partition(error));
                    response.log_append_time_ms = Timestamp::NONE;
                }
            }
        }
    }
    let mut node_endpoints = Vec::new();
    for topic in &mut responses {
        let key = TopicKey::new(is_by_id, &topic.name, topic.topic_id);
        let partitions = topic.partition_responses.iter_mut();
        for response in partitions.filter(|it| it.error_code.is_error()) {
            let name = key.find(&image).map_or(&*topic.name, |it| &it.name);
            log_limit(context, name, response);
            let (code, index) = (response.error_code, response.index);
            response.current_leader = leader_hint(context, code, key, index, &mut node_endpoints);
        }
    }
    ProduceResponse {
        responses,
        node_endpoints,
        ..Default::default()
    }
}

fn admit(
    context: &Context,
    topic: &Topic,
    index: i32,
    records: Bytes,
    acks: i16,
    now_ms: Timestamp,
) -> Result<(Location, Append), Rejection> {
    let location = context.shard().locate(topic, index).map_err(plain)?;
    let durability = match acks {
        -1 if context.config().acks_all_sync => Durability::Synced,
        -1..=1 => Durability::Written,
        _ => return Err(plain(ErrorCode::INVALID_REQUIRED_ACKS)),
    };
    // No follower vouches for such an append, so a leader that may have been replaced takes none.
    let is_replicated = (topic.partition(index)).is_some_and(|state| state.replicas.len() > 1);
    if acks == 1 && is_replicated && !context.controller().lease().is_good(host::now()) {
        return Err(plain(ErrorCode::NOT_LEADER_OR_FOLLOWER));
    }
    if metadata::is_internal(&topic.name) {
        let message = "Clients cannot append to an internal topic";
        return Err(explained(ErrorCode::INVALID_TOPIC_EXCEPTION, message));
    }
    let (cores, allows_zstd) = (context.shard().cores(), context.version >= FIRST_WITH_ZSTD);
    let rules = (context.config()).batch_rules(&topic.config, cores, allows_zstd);
    let batch = batch::check(records, &rules, now_ms)?;
    let append = Append {
        owns_allocation: batch.len() >= context.frame_size / 8 * 7,
        batch,
        durability,
        is_internal: false,
    };
    Ok((location, append))
}

/// Adds to `appends` the batches whose partitions are in their transaction, and gives the others.
async fn verify(
    context: &Context,
    image: &Image,
    id: Option<&str>,
    batches: Vec<(Slot, Location, Append, Header)>,
    appends: &mut Appends,
) -> Vec<(Slot, Rejection)> {
    let producer_of = |header: &Header| Producer {
        id: header.producer_id(),
        epoch: header.producer_epoch(),
    };
    let producer = producer_of(&batches[0].3);
    let id = id
        .ok_or(ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED)
        .and_then(|id| {
            context.permit_transaction(Operation::Write, id)?;
            match producer.id.is_some() && batches.iter().all(|it| producer_of(&it.3) == producer) {
                true => Ok(id),
                false => Err(ErrorCode::INVALID_PRODUCER_ID_MAPPING),
            }
        });
    let writes = (batches.iter()).map(|&(_, location, _, header)| verification::Write {
        topic: (image.topic_by_id(location.id.topic)).map_or("", |topic| &topic.name),
        location,
        sequence: header.base_sequence(),
    });
    let writes = Vec::from_iter(writes);
    let version = TransactionVersion::of_request(context.version, FIRST_THAT_ADDS_PARTITIONS);
    let guards = match id {
        Ok(id) => verification::guards(context, id, producer, version, &writes).await,
        Err(code) => vec![Err(code); batches.len()],
    };
    let mut refused = Vec::new();
    for ((slot, location, append, _), guard) in batches.into_iter().zip(guards) {
        match guard {
            Ok(guard) => appends.push(slot, location, append, Some(guard.into())),
            Err(code) => refused.push((slot, unverified(code))),
        }
    }
    refused
}

fn plain(code: ErrorCode) -> Rejection {
    explained(code, "")
}

fn explained(code: ErrorCode, message: &str) -> Rejection {
    Rejection {
        code,
        message: message.into(),
        record_errors: Vec::new(),
    }
}

fn reject(response: &mut PartitionProduceResponse, rejection: Rejection) {
    response.error_code = rejection.code;
    response.error_message = Some(rejection.message).filter(|message| !message.is_empty());
    for error in rejection.record_errors {
        response.record_errors.push(BatchIndexAndErrorMessage {
            batch_index: error.index,
            batch_index_error_message: Some(error.message),
        });
    }
}

#[cold]
fn refused_by_partition(error: partition::Error) -> Rejection {
    use crate::storage::Error::{Failed, Stalled, Unreadable};
    let message = match &error {
        // Their causes name files, which are not a client's to know.
        partition::Error::Storage(Failed(_) | Stalled(_) | Unreadable(_)) => {
            "the partition's files cannot be used; see the broker's log".into()
        }
        error => error.to_string(),
    };
    explained(error.into(), &message)
}

#[cold]
fn unverified(code: ErrorCode) -> Rejection {
    let message = match code {
        ErrorCode::TRANSACTION_ABORTABLE => "The partition was not added to the transaction",
        ErrorCode::COORDINATOR_NOT_AVAILABLE => {
            "The transaction's coordinator cannot be asked about this partition now"
        }
        ErrorCode::CONCURRENT_TRANSACTIONS => "The producer's last transaction is still ending",
        ErrorCode::THROTTLING_QUOTA_EXCEEDED => "The broker has reached skidway.max.producers",
        _ => "",
    };
    explained(code, message)
}

#[cold]
fn log_limit(context: &Context, topic: &str, response: &PartitionProduceResponse) {
    let (ErrorCode::MESSAGE_TOO_LARGE
    | ErrorCode::RECORD_LIST_TOO_LARGE
    | ErrorCode::THROTTLING_QUOTA_EXCEEDED
    | ErrorCode::INVALID_TIMESTAMP
    | ErrorCode::INVALID_RECORD) = response.error_code
    else {
        return;
    };
    let (address, index) = (context.channel.address, response.index);
    let reason = response.error_message.as_deref().unwrap_or_default();
    tracing::warn!("refused a batch for {topic}-{index} from {address}: {reason}");
}
