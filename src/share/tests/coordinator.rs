use super::super::deliveries::{ACKNOWLEDGED, ARCHIVING, AVAILABLE, state_batch};
use super::*;

const FENCED: ErrorCode = ErrorCode::FENCED_STATE_EPOCH;

fn write(read: &ReadStateResult, leader_epoch: i32, start: i64) -> WriteState {
    WriteState {
        leader_epoch: LeaderEpoch(leader_epoch),
        start_offset: Offset(start),
        incarnation: read.incarnation,
        ..Default::default()
    }
}

fn delete(serial: i64) -> DeleteState {
    DeleteState {
        partition: 0,
        serial,
    }
}

#[test]
fn a_read_fences_earlier_leaders_even_after_a_replay() {
    let mut store = Store::replaying(Vec::new());
    assert_eq!(store.read(0), Err(UNINITIALIZED));
    store.initialize(-1, 2).unwrap();
    let old = store.read(3).unwrap();
    store.run(write(&old, 3, 10)).unwrap();
    let new = store.read(4).unwrap();
    assert_eq!(
        (new.start_offset, new.written_in),
        (Offset(10), LeaderEpoch(3))
    );
    let mut store = Store::replaying(store.log);
    assert_eq!(
        store.run(write(&old, 3, 20)),
        Err(ErrorCode::FENCED_LEADER_EPOCH)
    );
    assert_eq!(store.read(3), Err(ErrorCode::FENCED_LEADER_EPOCH));
    // A coordinator shows that it is still one by writing.
    let batches = store.log.len();
    store.read(4).and(store.run(write(&new, 4, 10))).unwrap();
    assert_eq!(store.log.len(), batches + 2);
}

#[test]
fn nothing_late_from_a_deleted_group_touches_its_namesake() {
    let mut store = Store::replaying(Vec::new());
    store.initialize(-1, 2).unwrap();
    let old = store.read(0).unwrap();
    store.initialize(50, 5).unwrap();
    assert_eq!(store.run(write(&old, 0, 99)), Err(FENCED));
    store.run(delete(6)).unwrap();
    assert_eq!(store.initialize(50, 5), Err(FENCED));
    store.initialize(-1, 8).unwrap();
    let new = store.read(0).unwrap();
    store.run(write(&new, 0, 7)).unwrap();

    let mut store = Store::replaying(store.log);
    assert_eq!(store.run(write(&old, 0, 99)), Err(FENCED));
    assert_eq!(store.run(delete(6)), Err(FENCED));
    assert_eq!(store.initialize(50, 5), Err(FENCED));
    for serial in [2, 8, 10] {
        store.initialize(-1, serial).unwrap();
    }
    store.run(write(&new, 0, 8)).unwrap();
    assert_eq!(store.summary().start_offset, 8);
}

#[test]
fn a_share_partition_is_listed_for_as_long_as_dead_letters_wait() {
    let is_listed = |store: &Store| {
        let replayed = Store::replaying(store.log.clone());
        let listed = store.coordinator.with_dead_letters();
        assert_eq!(listed, replayed.coordinator.with_dead_letters());
        listed.contains(&key(0))
    };
    let mut store = Store::replaying(Vec::new());
    store.initialize(0, 3).unwrap();
    let state = store.read(0).unwrap();
    let reject = |offset| WriteState {
        state_batches: vec![state_batch(
            Offset(offset)..Offset(offset + 1),
            ARCHIVING,
            1,
        )],
        ..write(&state, 0, offset)
    };
    // Enough for both updates and snapshots.
    for offset in 0..8 {
        store.run(reject(offset)).unwrap();
        assert!(is_listed(&store));
        store.run(write(&state, 0, offset + 1)).unwrap();
        assert!(!is_listed(&store));
    }
    store.run(reject(8)).unwrap();
    store.run(delete(4)).unwrap();
    assert!(!is_listed(&store));
}

#[test]
fn a_reset_that_arrives_twice_counts_once() {
    let mut store = Store::replaying(Vec::new());
    store.initialize(50, 5).unwrap();
    let state = store.read(0).unwrap();
    store.run(write(&state, 0, 60)).unwrap();
    store.initialize(50, 5).unwrap();
    assert_eq!(store.summary().start_offset, 60);
}

#[test]
fn a_truncation_forgets_what_the_log_has_lost_and_counts_once() {
    let mut store = Store::replaying(Vec::new());
    store.initialize(0, 3).unwrap();
    let state = store.read(0).unwrap();
    let state_batches = vec![
        state_batch(Offset(5)..Offset(8), AVAILABLE, 2),
        state_batch(Offset(8)..Offset(20), ACKNOWLEDGED, 1),
    ];
    store
        .run(WriteState {
            state_batches,
            ..write(&state, 0, 5)
        })
        .unwrap();
    let cut = |state, end| WriteState {
        truncate_at: Offset(end),
        ..write(state, 0, 5)
    };
    store.run(cut(&state, 10)).unwrap();
    assert_eq!(store.summary().delivery_complete_count, 2);
    assert_eq!(store.run(cut(&state, 10)), Err(FENCED));
    let state = store.read(0).unwrap();
    store.run(cut(&state, 3)).unwrap();
    let state = store.read(0).unwrap();
    assert_eq!(
        (state.start_offset, state.state_batches),
        (Offset(3), vec![])
    );
}

#[test]
fn progress_that_kafka_has_added_is_of_no_known_epoch() {
    let mut store = Store::replaying(Vec::new());
    store.initialize(0, 3).unwrap();
    let state = store.read(1).unwrap();
    store.run(write(&state, 1, 5)).unwrap();
    let update = record::Update {
        leader_epoch: LeaderEpoch(2),
        start_offset: Offset(9),
        ..Default::default()
    };
    let (key, value) = record::Record::Update(key(0), update).encode();
    let mut builder = crate::batch::BatchBuilder::new(crate::batch::Codec::None);
    builder.push(NOW, Some(&key), value.as_deref());
    store.log.push(builder.finish());
    let state = Store::replaying(store.log).read(3).unwrap();
    assert_eq!(
        (state.start_offset, state.written_in),
        (Offset(9), LeaderEpoch::NONE)
    );
}

#[test]
fn state_is_refused_without_memory_and_goes_with_its_topic() {
    let mut store = Store::replaying(Vec::new());
    let mut initialize = |partition| {
        store.run(InitializeState {
            partition,
            ..Default::default()
        })
    };
    let refusal = (0..2000).find_map(|partition| initialize(partition).err());
    assert_eq!(refusal, Some(ErrorCode::POLICY_VIOLATION));
    store
        .coordinator
        .remove_topics(|id| id == key(0).topic, NOW);
    store.initialize(4, 3).unwrap();
    assert_eq!(
        Store::replaying(store.log).coordinator.positions().count(),
        1
    );
}

#[test]
fn keys_and_records_have_kafkas_forms() {
    let text = "a:b:AAAAAAAAAAAAAAAAAAAABw:3";
    assert_eq!(Key::parse(text).unwrap().to_string(), text);
    assert_eq!(
        ["a", "a:AAAA:3", ":AAAAAAAAAAAAAAAAAAAABw:3"].map(Key::parse),
        [None, None, None]
    );

    let update = record::Update {
        snapshot_epoch: 1,
        leader_epoch: LeaderEpoch(2),
        start_offset: Offset(3),
        state_batches: vec![state_batch(Offset(4)..Offset(6), ACKNOWLEDGED, 1)],
        delivery_complete_count: 2,
    };
    let (key, value) = record::Record::Update(key(9), update).encode();
    let long = |number: i64| number.to_be_bytes();
    assert_eq!(
        key,
        [&b"\0\x01\0\x04jobs"[..], &long(0), &long(7), b"\0\0\0\x09"].concat()
    );
    let front = b"\0\0\0\0\0\x01\0\0\0\x02";
    let expected = [
        &front[..],
        &long(3),
        b"\x02",
        &long(4),
        &long(5),
        b"\x02\0\x01\0\x01\0\x04\0\0\0\x02",
    ];
    assert_eq!(value.as_deref(), Some(&expected.concat()[..]));
    let (_, shown) = display_record(&key, value.as_deref()).unwrap();
    assert_eq!(
        shown,
        "leader_epoch=2 start_offset=3 batches=[4-5:accepted:1]"
    );
}
