//! Fetches, and holds each answer to the ledger.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::client::{Client, is_retriable};
use super::groups::committed_offset;
use super::{AGING, COMPACTED, RETENTION_MS, Shift};
use crate::batch::{self, Marker};
use crate::host::clock::system_ms;
use crate::ids::{NodeId, Offset, Timestamp};
use crate::protocol::ErrorCode;
use crate::protocol::messages::{FetchPartition, FetchRequest, FetchTopic, PartitionData};
use crate::simulation::checks::{Ledger, Place, RecordId};
use crate::simulation::cluster::{Cluster, rack_of};
use crate::simulation::{any, between, one_in, rest};

/// How far a clock may be off without counting as wrong.
const CLOCK_ERROR_MS: i64 = 1000;

pub struct Fetched {
    /// What an application would be given.
    pub shown: Vec<RecordId>,
    pub next: Offset,
    pub high_watermark: Offset,
}

/// Reads from anywhere, so that old segments are read as well as the tail. It moves from rack to
/// rack, and so it reads from leaders and followers.
pub async fn run(shift: &mut Shift) {
    while shift.goes_on() {
        if one_in(10) {
            let rack = (!one_in(3)).then(|| rack_of(any(&shift.client.node_ids())));
            shift.client.rack = rack.unwrap_or_default();
        }
        let place = shift.any_place();
        let known = shift
            .ledger
            .records
            .borrow()
            .partitions
            .get(&place)
            .and_then(|it| it.known.keys().next_back().copied());
        let last = known.unwrap_or_default().0 as u64;
        // A follower is most likely to be wrong at its end.
        let offset = Offset(between(any(&[0, 0, last])..=last) as i64);
        if fetch(shift, place, offset, one_in(2)).await.is_some() {
            shift.note_round();
        }
        rest(0..=300).await;
    }
}

/// One try.
pub async fn fetch(
    shift: &mut Shift,
    place: Place,
    offset: Offset,
    is_read_committed: bool,
) -> Option<Fetched> {
    let node = match shift.client.preferred.get(&place) {
        Some(&preferred) => preferred,
        None => shift.client.leader(place).await,
    };
    let sessions = shift.client.fetch_sessions.as_mut();
    let mut session = sessions.map(|all| all.remove(&node).unwrap_or_default());
    let max_bytes = any(&[500, 8000]);
    let partitions = match &mut session {
        Some(session) => session.request(place, offset, max_bytes),
        None => request_for(place, offset, max_bytes),
    };
    let request = FetchRequest {
        max_wait_ms: any(&[0, 100]),
        min_bytes: 1,
        max_bytes: any(&[1000, i32::MAX]),
        isolation_level: is_read_committed.into(),
        rack_id: shift.client.rack.clone(),
        ..partitions
    };
    let Some(mut answer) = shift.client.call(node, 12, request).await else {
        shift.client.forget_leader(place);
        return None;
    };
    assert_eq!(answer.error_code, ErrorCode::NONE);
    let parts = match &mut session {
        Some(session) => session.take_in(answer, is_read_committed),
        None => vec![(
            place,
            offset,
            answer.responses.remove(0).partitions.remove(0),
        )],
    };
    let mut own = None;
    for (read, from, data) in parts {
        let is_follower = shift.client.preferred.get(&read) == Some(&node);
        if is_follower && !data.records.is_empty() {
            tracing::debug!("a consumer reads from the replica that it was sent to");
        }
        if data.preferred_read_replica.is_some() {
            assert!(data.records.is_empty() && data.preferred_read_replica != node);
            (shift.client.preferred).insert(read, data.preferred_read_replica);
            if read == place {
                own = Some(Err(ErrorCode::NONE));
            }
            continue;
        }
        let outcome = match data.error_code {
            ErrorCode::NONE => Ok(check(&shift.ledger, read, from, is_read_committed, data)),
            code if code == ErrorCode::OFFSET_OUT_OF_RANGE || is_retriable(code) => Err(code),
            code => panic!("{} gets {code} for {read:?}", shift.name),
        };
        if let (Some(session), Ok(fetched)) = (&mut session, &outcome) {
            session.go_on(read, fetched.next);
        }
        if read == place {
            own = Some(outcome);
        }
    }
    // A session leaves out a partition that has no news.
    let own = own.unwrap_or_else(|| {
        Ok(Fetched {
            shown: Vec::new(),
            next: offset,
            high_watermark: session.as_ref().unwrap().high_watermark(place),
        })
    });
    if let Some((all, session)) = shift.client.fetch_sessions.as_mut().zip(session) {
        all.insert(node, session);
    }
    match own {
        Ok(fetched) => Some(fetched),
        Err(ErrorCode::NONE) => None,
        Err(ErrorCode::OFFSET_OUT_OF_RANGE) => restart(shift, node, place, offset).await,
        Err(_) => {
            shift.client.forget_leader(place);
            None
        }
    }
}

pub fn request_for(place: Place, offset: Offset, max_bytes: i32) -> FetchRequest {
    FetchRequest {
        topics: vec![FetchTopic {
            topic: place.0.into(),
            partitions: vec![FetchPartition {
                partition: place.1,
                fetch_offset: offset,
                partition_max_bytes: max_bytes,
                ..Default::default()
            }],
            ..Default::default()
        }],
        ..Default::default()
    }
}

async fn restart(
    shift: &mut Shift,
    leader: NodeId,
    place: Place,
    offset: Offset,
) -> Option<Fetched> {
    use crate::protocol::messages::{ListOffsetsPartition, ListOffsetsRequest, ListOffsetsTopic};
    let request = ListOffsetsRequest {
        replica_id: NodeId::NONE,
        topics: vec![ListOffsetsTopic {
            name: place.0.into(),
            partitions: vec![ListOffsetsPartition {
                partition_index: place.1,
                timestamp: Timestamp(-2),
                ..Default::default()
            }],
        }],
        ..Default::default()
    };
    let answer = shift
        .client
        .call(leader, 7, request)
        .await?
        .topics
        .remove(0)
        .partitions
        .remove(0);
    // A leader that has been deposed without knowing it may end before the offset.
    if answer.error_code != ErrorCode::NONE || answer.offset <= offset {
        shift.client.forget_leader(place);
        return None;
    }
    check_start(&shift.ledger, place, answer.offset);
    Some(Fetched {
        shown: Vec::new(),
        next: answer.offset,
        high_watermark: Offset::MAX,
    })
}

fn check_start(ledger: &Ledger, place: Place, start: Offset) {
    let expired_before = match place.0 {
        AGING => {
            system_ms() - RETENTION_MS + CLOCK_ERROR_MS * i64::from(ledger.has_wrong_clock.get())
        }
        _ => Timestamp::MIN,
    };
    ledger
        .records
        .borrow_mut()
        .check_start(place, start, expired_before);
}

fn check(
    ledger: &Ledger,
    place: Place,
    offset: Offset,
    is_read_committed: bool,
    answer: PartitionData,
) -> Fetched {
    check_start(ledger, place, answer.log_start_offset);
    let mut records = ledger.records.borrow_mut();
    let mut aborts = answer.aborted_transactions.unwrap_or_default();
    let (mut aborting, mut shown, mut next, mut count) = (BTreeSet::new(), Vec::new(), offset, 0);
    for (header, bytes) in batch::batches(&answer.records.into_bytes()) {
        assert!(
            batch::crc_matches(bytes),
            "{place:?} serves a damaged batch"
        );
        assert!(
            header.next_offset() > next,
            "{place:?} serves a batch out of order"
        );
        next = header.next_offset();
        let begun = aborts.extract_if(.., |abort| abort.first_offset < next);
        aborting.extend(begun.map(|abort| abort.producer_id));
        if header.is_control() {
            if Marker::read(bytes).is_some_and(|marker| !marker.is_commit) {
                aborting.remove(&header.producer_id());
            }
            continue;
        }
        let is_shown = !(header.is_transactional() && aborting.contains(&header.producer_id()));
        let decoded = batch::Records::decode(bytes).unwrap();
        for mut record in decoded
            .iter()
            .map(Result::unwrap)
            .filter(|record| record.offset >= offset)
        {
            let id = record.headers.next().and_then(|(_, id)| id).unwrap();
            let id = RecordId::from_be_bytes(id.try_into().unwrap());
            records.learn(place, record.offset, id);
            if is_read_committed {
                records.read_committed(id, is_shown);
            }
            shown.extend(is_shown.then_some(id));
            count += 1;
        }
    }
    assert!(
        next <= answer.high_watermark.max(offset),
        "{place:?} serves above its high watermark"
    );
    if place.0 != COMPACTED {
        records.check_none_missing(place, offset..next, count);
    }
    let high_watermark = answer.high_watermark;
    Fetched {
        shown,
        next,
        high_watermark,
    }
}

/// For when the cluster is whole and the clients have stopped.
pub async fn read_everything(cluster: &Cluster, ledger: &Rc<Ledger>) {
    let mut shift = Shift {
        name: "the last reader".into(),
        client: Client::new(cluster),
        ledger: ledger.clone(),
        clients: Rc::default(),
    };
    let topics = loop {
        if let Some(answer) = shift.client.refresh().await {
            break BTreeSet::from_iter(answer.topics.into_iter().filter_map(|topic| topic.name));
        }
    };
    assert!(
        ledger.created.borrow().is_subset(&topics),
        "a topic is lost: {topics:?}"
    );
    assert!(
        ledger.deleted.borrow().is_disjoint(&topics),
        "a topic is back: {topics:?}"
    );
    let places = Vec::from_iter(ledger.records.borrow().partitions.keys().copied());
    for place in places {
        read_partition(&mut shift, place).await;
    }
    let commits = ledger.commits.borrow().all();
    for (group, place) in commits {
        while committed_offset(&mut shift, &group, place).await.is_none() {}
    }
}

async fn read_partition(shift: &mut Shift, place: Place) {
    let (mut shown, mut next, mut start) = (Vec::new(), Offset::ZERO, Offset::ZERO);
    let end = shift.ledger.records.borrow().partitions[&place]
        .known
        .keys()
        .next_back()
        .map_or(Offset::ZERO, |last| last.next());
    loop {
        let Some(fetched) = fetch(shift, place, next, true).await else {
            continue;
        };
        if fetched.high_watermark == Offset::MAX {
            start = fetched.next;
        } else if fetched.next == next {
            rest(20..=100).await;
        }
        next = fetched.next;
        shown.extend(fetched.shown);
        // A watermark that stays below the last known record shows as a recovery that never ends.
        if next >= fetched.high_watermark.max(end) {
            break;
        }
    }
    let records = shift.ledger.records.borrow();
    let partition = &records.partitions[&place];
    assert!(
        start >= partition.deletion_acknowledged,
        "deleted records of {place:?} are back"
    );
    match place.0 {
        COMPACTED => {
            records.check_keys(place, &shown);
            if 2 * shown.len() < partition.known.len() {
                tracing::debug!("compaction has removed most of {place:?}");
            }
        }
        AGING if start > Offset::ZERO => {
            tracing::debug!("retention has deleted {place:?} up to {start}")
        }
        _ => {}
    }
}
