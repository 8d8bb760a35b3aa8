use bytes::Bytes;

use super::*;
use crate::ids::LeaderEpoch;
use crate::partition::Fetched;
use crate::protocol::messages::{FetchTopic, ForgottenTopic};
use crate::storage::PartitionId;

const ID: i32 = 7;

fn request(named: &[i32], forgotten: &[i32]) -> FetchRequest {
    let partition = |&partition: &i32| FetchPartition {
        partition,
        ..Default::default()
    };
    FetchRequest {
        topics: vec![FetchTopic {
            topic: "orders".into(),
            partitions: named.iter().map(partition).collect(),
            ..Default::default()
        }],
        forgotten_topics_data: vec![ForgottenTopic {
            topic: "orders".into(),
            partitions: forgotten.to_vec(),
            ..Default::default()
        }],
        ..Default::default()
    }
}

/// At its first incremental request. Slots 0 to 2 hold partitions 0 to 2.
fn session() -> FetchSession {
    let mut session = FetchSession::new(ID, false);
    session.update(&request(&[0, 1, 2], &[]), false);
    assert_eq!(Vec::from_iter(session.take_changed()), [0, 1, 2]);
    session.advance(ID, 1, false).unwrap();
    session
}

fn found(change: impl FnOnce(&mut Fetched)) -> Outcome {
    let mut fetched = Fetched {
        is_out_of_range: false,
        records: Default::default(),
        aborted: Vec::new(),
        high_watermark: Offset(9),
        stable_offset: Offset(5),
        log_start_offset: Offset(1),
        diverging: None,
        referral: None,
        is_from_follower: false,
    };
    change(&mut fetched);
    Ok(fetched)
}

fn quiet() -> Outcome {
    found(|_| ())
}

fn records() -> Outcome {
    found(|it| it.records.push(Bytes::from_static(b"a batch")))
}

#[test]
fn a_request_needs_the_id_the_next_epoch_and_the_same_way_to_name_topics() {
    let mut session = session();
    for (id, epoch, is_by_id, code) in [
        (ID + 1, 2, false, ErrorCode::FETCH_SESSION_ID_NOT_FOUND),
        (ID, 1, false, ErrorCode::INVALID_FETCH_SESSION_EPOCH),
        (ID, 3, false, ErrorCode::INVALID_FETCH_SESSION_EPOCH),
        (ID, 2, true, ErrorCode::FETCH_SESSION_TOPIC_ID_ERROR),
    ] {
        assert_eq!(session.advance(id, epoch, is_by_id), Err(code));
    }
    assert_eq!(session.advance(ID, 2, false), Ok(()));
    session.epoch = i32::MAX;
    assert_eq!(session.advance(ID, 1, false), Ok(()));
}

#[test]
fn each_new_offset_is_told_once() {
    let mut session = session();
    for moved in [
        found(|it| it.high_watermark += 1),
        found(|it| it.stable_offset += 1),
        found(|it| it.log_start_offset += 1),
    ] {
        assert!(session.tell(0, &quiet()) && !session.tell(0, &quiet()));
        assert!(session.tell(0, &moved) && !session.tell(0, &moved));
    }
}

#[test]
fn a_fault_is_told_every_time_and_so_is_its_end() {
    let mut session = session();
    for fault in [
        Err(ErrorCode::NOT_LEADER_OR_FOLLOWER),
        found(|it| it.is_out_of_range = true),
        found(|it| it.diverging = Some((LeaderEpoch(1), Offset(3)))),
    ] {
        assert!(session.tell(0, &fault) && session.tell(0, &fault));
        assert!(session.tell(0, &quiet()) && !session.tell(0, &quiet()));
    }
}

#[test]
fn a_partition_that_gave_records_goes_to_the_back() {
    let mut session = session();
    assert!(session.tell(0, &records()) && session.tell(0, &records()));
    session.tell(1, &quiet());
    let mut order = [0, 1, 2];
    order.sort_by_key(|&slot| session.slot(slot).turn);
    assert_eq!(order, [1, 2, 0]);
    assert_eq!(Vec::from_iter(session.take_changed()), [0]);
}

#[test]
fn a_partition_that_is_named_again_is_answered_only_on_demand() {
    let mut session = session();
    session.tell(1, &quiet());
    for must_answer in [false, true] {
        session.update(&request(&[1], &[]), must_answer);
        assert_eq!(Vec::from_iter(session.take_changed()), [1]);
        assert_eq!(session.tell(1, &quiet()), must_answer);
    }
}

#[test]
fn a_forgotten_partition_leaves_nothing_behind() {
    let mut session = session();
    assert_eq!(
        session.bytes(),
        FetchSession::bytes_for(&request(&[0, 1, 2], &[]))
    );
    let (topic, index) = (Uuid::nil(), 2);
    let id = PartitionId { topic, index };
    session.relocate(2, Some(Location { core: 5, id }));
    session.change_all();
    let mut unsubscribed = Vec::new();
    session.forget(&request(&[], &[2, 2, 0, 1, 8]), |slot, location| {
        unsubscribed.push((slot, location.core));
    });
    assert_eq!(unsubscribed, [(2, 5)]);
    assert!(session.is_empty() && session.take_changed().is_empty());
    assert_eq!(session.bytes(), 0);
}
