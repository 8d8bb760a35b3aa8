//! ShareFetch (key 78). Its acknowledgements take effect first, and are stored while it acquires.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_lite::FutureExt;

use super::admin;
use super::share::{self, CLOSE, OPEN, Session};
use crate::host;
use crate::metrics::Stage;
use crate::partition::LongPoll;
use crate::protocol::messages::{
    RECORD_LIMIT_MODE, ShareFetchRequest, ShareFetchResponse, ShareFetchableTopicResponse,
    SharePartitionData,
};
use crate::protocol::{ErrorCode, Refusal};
use crate::server::Context;
use crate::server::access::{Operation, Target};
use crate::shard::share::{Acquired, Demand, Wait};
use crate::shard::{Claim, Location, Need};
use crate::storage::PartitionId;

/// How long a fetch waits for memory beyond its own deadline, so that one without a wait does not spin.
const ROOM_WAIT: Duration = Duration::from_secs(1);

type Outcomes = BTreeMap<PartitionId, Result<Acquired, Refusal>>;

pub async fn handle(
    context: &Context,
    mut request: ShareFetchRequest,
) -> Result<ShareFetchResponse, Refusal> {
    let ids = share::check_member(context, &request.group_id, &request.member_id)?;
    check(&request)?;
    let (sessions, epoch) = (&context.channel.share_sessions, request.share_session_epoch);
    let opened = sessions.take(context, ids, epoch);
    let mut session = match opened.and_then(|mut it| it.update(&request).map(|()| it)) {
        Ok(session) => session,
        Err(refusal) => {
            // Clients try again at once.
            if refusal.code == ErrorCode::SHARE_SESSION_LIMIT_REACHED {
                host::sleep(max_wait(&request)).or(context.hangup()).await;
                context.lap(Stage::Wait);
            }
            return Err(refusal);
        }
    };
    let acquisition_lock_timeout_ms = share::lock_timeout_ms(context, ids.0);
    let mut topics = std::mem::take(&mut request.topics);
    for topic in &mut topics {
        (topic.partitions).retain(|it| !it.acknowledgement_batches.is_empty());
    }
    let stored = share::acknowledge(context, &session, topics, request.is_renew_ack).await;
    let fetches = epoch != CLOSE && request.max_records > 0 && request.max_bytes > 0;
    let fetched = match fetches && !context.must_wait_to_fetch() {
        true => fetch(context, &mut session, &request).await,
        false => Outcomes::new(),
    };
    // As in Kafka, only a session's first answer has the partitions with nothing to say.
    let listed = session.partitions.iter().take_while(|_| epoch == OPEN);
    let mut answers = BTreeMap::from_iter(listed.map(|&id| (id, SharePartitionData::default())));
    sessions.put_back(session, epoch).await;

    for (id, outcome) in stored.await {
        let answer = answers.entry(id).or_default();
        (
            answer.acknowledge_error_code,
            answer.acknowledge_error_message,
        ) = admin::code_and_message(outcome);
    }
    for (id, outcome) in fetched {
        let answer = answers.entry(id).or_default();
        match outcome {
            Ok(it) => (answer.records, answer.acquired_records) = (it.records, it.ranges),
            Err(refusal) => (answer.error_code, answer.error_message) = refusal.into_parts(),
        }
    }
    let mut node_endpoints = Vec::new();
    let partitions = answers.into_iter().map(|(id, mut answer)| {
        answer.partition_index = id.index;
        answer.current_leader =
            share::current_leader(context, answer.error_code, id, &mut node_endpoints);
        (id.topic, answer)
    });
    let topics = share::by_topic(partitions).into_iter();
    let topics = topics.map(|(topic_id, partitions)| ShareFetchableTopicResponse {
        topic_id,
        partitions,
    });
    Ok(ShareFetchResponse {
        acquisition_lock_timeout_ms,
        responses: topics.collect(),
        node_endpoints,
        ..Default::default()
    })
}

fn max_wait(request: &ShareFetchRequest) -> Duration {
    Duration::from_millis(request.max_wait_ms.max(0) as u64)
}

fn check(request: &ShareFetchRequest) -> Result<(), Refusal> {
    let mut partitions = request.topics.iter().flat_map(|topic| &topic.partitions);
    let limits = [
        request.max_wait_ms,
        request.min_bytes,
        request.max_bytes,
        request.max_records,
    ];
    let reason = if request.is_renew_ack && limits != [0; 4] {
        "A ShareFetch that renews must have no wait, and no bytes or records to fetch."
    } else if !(0..=RECORD_LIMIT_MODE).contains(&request.share_acquire_mode) {
        "The acquire mode is unknown."
    } else if request.share_session_epoch == OPEN
        && partitions.any(|partition| !partition.acknowledgement_batches.is_empty())
    {
        "The ShareFetch that opens a session cannot acknowledge."
    } else {
        return Ok(());
    };
    Err(Refusal::new(ErrorCode::INVALID_REQUEST, reason))
}

async fn fetch(context: &Context, session: &mut Session, request: &ShareFetchRequest) -> Outcomes {
    let (shard, image, access) = (context.shard(), context.image(), context.access());
    let (mut outcomes, mut partitions) = (Outcomes::new(), Vec::new());
    for &id in &session.partitions {
        match share::locate(context, &access, &image, id) {
            Ok(at) => partitions.push(at),
            Err(code) => drop(outcomes.insert(id, Err(code.into()))),
        }
    }
    drop(image);
    if partitions.is_empty() {
        return outcomes;
    }
    // Each partition is the first in turn, so that a backlog in one starves no other.
    session.turn += 1;
    let first = session.turn % partitions.len();
    partitions.rotate_left(first);
    shard.open_first(partitions.iter().copied()).await;
    let may_wait = outcomes.is_empty();
    for (slot, outcome) in acquire(context, session, request, &partitions, may_wait).await {
        let at = partitions[slot];
        if let Ok(acquired) = &outcome {
            session.note_source(at);
            context.note_moved(at, acquired.records.len());
        }
        outcomes.insert(at.id, outcome);
    }
    // A fetch must not bring what was written after its right had ended.
    let (image, now) = (context.image(), context.access());
    if now.differs_from(&access) {
        let is_member = now.may(Operation::Read, Target::Group(&session.group));
        for (&id, outcome) in &mut outcomes {
            if !is_member || share::locate(context, &now, &image, id).is_err() {
                *outcome = Err(ErrorCode::TOPIC_AUTHORIZATION_FAILED.into());
            }
        }
    }
    outcomes
}

async fn acquire(
    context: &Context,
    session: &Session,
    request: &ShareFetchRequest,
    partitions: &[Location],
    may_wait: bool,
) -> Vec<(usize, Result<Acquired, Refusal>)> {
    let (shard, now) = (context.shard(), host::now());
    let (memory, recipient) = (&shard.responses, context.channel.drain.recipient(now));
    let deadline = now + max_wait(request) * u32::from(may_wait);
    let claim = Claim {
        recipient,
        since: now,
        deadline: deadline + ROOM_WAIT,
    };
    // Acquired records cannot be thrown away and read again, so the room comes first.
    memory.pace(recipient).await;
    if !memory.is_next(claim, Need::Answer) {
        let hung_up = async {
            context.hangup().await;
            false
        };
        let is_admitted = Box::pin(hung_up.or(memory.room(claim, Need::Answer))).await;
        context.lap(Stage::Queue);
        if !is_admitted {
            return Vec::new();
        }
    }
    let max_bytes = (request.max_bytes as usize).min(context.config().fetch_max_bytes);
    let max_bytes = max_bytes.min(context.most_to_fetch());
    let max_bytes = max_bytes.min(memory.max_bytes(recipient)).max(1);
    let demand = Arc::new(Demand {
        group: session.group.clone(),
        holder: session.holder,
        since: session.since,
        records_left: (request.max_records as usize).into(),
        bytes_taken: 0.into(),
        min_bytes: (request.min_bytes.max(0) as usize).min(max_bytes),
        max_bytes,
        is_exact: request.share_acquire_mode == RECORD_LIMIT_MODE,
        range_size: request.batch_size.max(1) as usize,
        claim,
    });
    let all = || partitions.iter().copied().enumerate();
    let is_first = |(_, at): &(usize, Location)| at.core == partitions[0].core;
    // The core whose turn it is goes ahead, or the nearest would always win. Under load it is enough.
    if !all().all(|partition| is_first(&partition)) {
        let ahead = shard.share_fetch(
            all().filter(is_first),
            &demand,
            Wait::Never(demand.min_bytes),
        );
        let mut outcomes = ahead.await;
        if !outcomes.is_empty() {
            if !demand.is_met() {
                let rest = all().filter(|partition| !is_first(partition));
                outcomes.extend(shard.share_fetch(rest, &demand, Wait::Never(0)).await);
            }
            return outcomes;
        }
    }
    let long_poll = LongPoll::new(shard.cores(), demand.min_bytes, deadline);
    let end_on_hangup = async {
        context.hangup().await;
        long_poll.abandon();
        std::future::pending().await
    };
    let waiting = shard.share_fetch(all(), &demand, Wait::For(long_poll.clone()));
    let outcomes = end_on_hangup.or(waiting).await;
    context.lap(Stage::Wait);
    outcomes
}
