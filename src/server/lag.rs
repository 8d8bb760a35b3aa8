//! What a group's coordinator asks the partitions' leaders, to tell how far its groups are behind.
//! Only a leader knows the high watermark, and the coordinator's node may hold no replica at all.

use std::io;
use std::rc::Rc;
use std::time::{Duration, Instant};

use futures_lite::FutureExt;

use crate::batch;
use crate::controller::Controller;
use crate::host;
use crate::ids::{NodeId, Offset, Timestamp};
use crate::partition::Partition;
use crate::protocol::ErrorCode;
use crate::protocol::messages::{LagAnswer, LagQuestion, ListOffsetsRequest};
use crate::shard::Shard;
use crate::storage::Isolation;

/// An answer's timestamp when there was no time to read it, or the read failed.
pub const NOT_READ: Timestamp = Timestamp::MIN;
/// An answer's timestamp when all that is unread is transactions' markers, which no consumer gets.
pub const NO_RECORD: Timestamp = Timestamp::MAX;

const VERSION: i16 = 10;
/// Well inside what any node takes in one request.
const QUESTIONS_PER_REQUEST: usize = 2048;
/// A record's time may have to come from the disk, and clients need that more.
const TIME_FOR_READS: Duration = Duration::from_millis(250);
/// For all the questions to one leader.
const PATIENCE: Duration = Duration::from_secs(2);

/// Answers in the order of the questions. There are fewer if the leader or the time gives out.
pub async fn ask(
    shard: &Rc<Shard>,
    controller: &Controller,
    leader: NodeId,
    questions: &[LagQuestion],
) -> Vec<LagAnswer> {
    let mut answers = Vec::new();
    let reads_end = host::now() + TIME_FOR_READS;
    let ask_all = async {
        for part in questions.chunks(QUESTIONS_PER_REQUEST) {
            let left = reads_end.saturating_duration_since(host::now());
            if left.is_zero() && part.iter().all(|question| question.offset != Offset::NONE) {
                break;
            }
            let time_ms = left.as_millis() as i32;
            let more = match leader == shard.config.node_id {
                true => ask_here(shard, controller, part, time_ms).await,
                false => ask_other(shard, leader, part, time_ms).await,
            };
            match more {
                Ok(more) if more.len() == part.len() => answers.extend(more),
                Ok(_) => break,
                Err(error) => {
                    tracing::debug!("cannot ask node {leader} for the groups' lag: {error}");
                    break;
                }
            }
        }
    };
    ask_all.or(host::sleep(PATIENCE)).await;
    answers
}

/// In a task of its own, since a disk may hang, and work on a log must not be cancelled.
async fn ask_here(
    shard: &Rc<Shard>,
    controller: &Controller,
    questions: &[LagQuestion],
    time_ms: i32,
) -> io::Result<Vec<LagAnswer>> {
    let (shard, controller, questions) = (shard.clone(), controller.clone(), questions.to_vec());
    let (reply, answers) = futures_channel::oneshot::channel();
    host::spawn(async move {
        let _ = reply.send(answer(&shard, &controller, &questions, time_ms).await);
    });
    answers.await.map_err(io::Error::other)
}

async fn ask_other(
    shard: &Shard,
    leader: NodeId,
    questions: &[LagQuestion],
    timeout_ms: i32,
) -> io::Result<Vec<LagAnswer>> {
    let request = ListOffsetsRequest {
        replica_id: shard.config.node_id,
        timeout_ms,
        lag_questions: questions.to_vec(),
        ..Default::default()
    };
    let image = shard.image();
    let call = shard.peers.call(&image, leader, VERSION, &request);
    Ok(call.await?.lag_answers)
}

/// The leader's side. It reads timestamps for at most `time_ms`.
pub async fn answer(
    shard: &Rc<Shard>,
    controller: &Controller,
    questions: &[LagQuestion],
    time_ms: i32,
) -> Vec<LagAnswer> {
    let now = host::now();
    // Another node may lead by now, and have more records.
    if !controller.lease().is_good(now) {
        return Vec::new();
    }
    let reads_end = now + TIME_FOR_READS.min(Duration::from_millis(time_ms.max(0) as u64));
    let image = shard.image();
    let items = questions.iter().map(|question| {
        let topic = image.topic_by_id(question.topic_id);
        let location = (topic.ok_or(ErrorCode::UNKNOWN_TOPIC_ID))
            .and_then(|topic| shard.locate(topic, question.partition_index));
        (location, (question.offset, reads_end))
    });
    let results = shard.on_partitions(items, look).await.into_iter();
    results.map(Result::unwrap_or_default).collect()
}

async fn look(
    partition: Rc<Partition>,
    (offset, reads_end): (Offset, Instant),
) -> Result<LagAnswer, ErrorCode> {
    partition.log.check_readable()?;
    // A new leader's may be lower than what its predecessor told consumers.
    if !partition.is_watermark_current() {
        return Err(ErrorCode::OFFSET_NOT_AVAILABLE);
    }
    let offsets = partition.offsets();
    let timestamp = match offset {
        Offset(..0) => None,
        _ => timestamp(&partition, offset..offsets.high_watermark, reads_end).await,
    };
    Ok(LagAnswer {
        log_start_offset: offsets.start,
        high_watermark: offsets.high_watermark,
        timestamp: timestamp.unwrap_or(NOT_READ),
    })
}

/// That of the first record among `offsets` that consumers get.
async fn timestamp(
    partition: &Rc<Partition>,
    mut offsets: std::ops::Range<Offset>,
    reads_end: Instant,
) -> Option<Timestamp> {
    while !offsets.is_empty() {
        if host::now() >= reads_end {
            return None;
        }
        let reader = partition.log.reader(Isolation::HighWatermark);
        let bytes = reader.read(offsets.start, 0, true).await.ok()?.into_bytes();
        let (header, _) = batch::first(&bytes)?;
        if !header.is_control() && header.record_count() > 0 {
            // A batch's records may lie hours apart, as when old events are loaded.
            let limit = partition.log.max_expanded_bytes();
            let records = batch::Records::decode_within(&bytes, limit).ok()?;
            for record in records.iter() {
                let record = record.ok()?;
                if record.offset >= offsets.start {
                    return Some(record.timestamp);
                }
            }
        }
        offsets.start = header.next_offset();
        host::yield_if_needed().await;
    }
    Some(NO_RECORD)
}
