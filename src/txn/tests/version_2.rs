use super::*;

const INVALID: ErrorCode = ErrorCode::INVALID_TXN_STATE;
const LAST: i16 = i16::MAX - 1;

fn write(coordinator: &mut Coordinator, producer: Producer) -> Result<(), ErrorCode> {
    coordinator.add_partitions("t", producer, &topics([0]), TWO, NOW)
}

/// 99 is the unused producer id.
fn end(ids: &mut Coordinator, producer: Producer, is_commit: bool) -> Result<Producer, ErrorCode> {
    let next = ids.end_and_bump("t", producer, is_commit, Some(ProducerId(99)), NOW);
    next.map(Option::unwrap)
}

/// Completes the transaction, and gives the coordinator that then takes over.
fn after_failover(mut coordinator: Coordinator) -> Coordinator {
    coordinator.complete("t", NOW);
    loaded(&coordinator.take_batches())
}

#[test]
fn an_end_takes_the_next_epoch_and_a_retry_is_told_the_same() {
    for (old, new) in [(3, producer(7, 4)), (LAST, producer(99, 0))] {
        for is_commit in [true, false] {
            let (mut coordinator, old) = (finding_epoch(old), producer(7, old));
            write(&mut coordinator, old).unwrap();
            assert_eq!(end(&mut coordinator, old, is_commit), Ok(new));
            let marker = coordinator.take_prepared().remove(0);
            let bumped = producer(7, old.epoch.0 + 1);
            assert_eq!((marker.producer, marker.version), (bumped, TWO));
            assert_eq!(end(&mut coordinator, old, is_commit), Err(CONCURRENT));
            assert_eq!(write(&mut coordinator, new), Err(CONCURRENT));
            assert_eq!(end(&mut coordinator, new, false), Err(CONCURRENT));
            assert_eq!(init(&mut coordinator, Some(new)), Err(CONCURRENT));

            let coordinator = &mut after_failover(coordinator);
            assert_eq!(end(coordinator, old, is_commit), Ok(new));
            let other = if is_commit { INVALID } else { FENCED };
            assert_eq!(end(coordinator, old, !is_commit), Err(other));
            assert_eq!(end(coordinator, new, true), Err(INVALID));
            assert!(write(coordinator, old).is_err() && !coordinator.has_batches());

            // A delayed copy does not end the next transaction.
            write(coordinator, new).unwrap();
            assert!(end(coordinator, old, is_commit).is_err());
            assert_eq!(coordinator.take_prepared(), []);
        }
    }
}

#[test]
fn the_last_epoch_ends_only_when_a_new_id_is_at_hand() {
    let (mut coordinator, last) = (finding_epoch(LAST), producer(7, LAST));
    write(&mut coordinator, last).unwrap();
    let ended = coordinator.end_and_bump("t", last, true, None, NOW);
    assert_eq!((ended, coordinator.is_prepared("t")), (Ok(None), false));
}

#[test]
fn an_abort_without_partitions_fences_the_writes_that_are_still_on_their_way() {
    let (mut coordinator, old) = (finding_epoch(3), producer(7, 3));
    assert_eq!(end(&mut coordinator, old, true), Err(INVALID));
    assert_eq!(end(&mut coordinator, old, false), Ok(producer(7, 4)));
    assert_eq!(coordinator.take_prepared()[0].topics, []);
    assert_eq!(write(&mut after_failover(coordinator), old), Err(FENCED));
}

#[test]
fn a_producer_gets_over_a_timeout_by_an_abort_or_a_new_start() {
    for (old, new) in [(3, producer(7, 4)), (LAST, producer(99, 0))] {
        for aborts in [true, false] {
            let (mut coordinator, old) = (finding_epoch(old), producer(7, old));
            write(&mut coordinator, old).unwrap();
            coordinator.tick(Timestamp(TIMEOUT_MS.into()));
            let coordinator = &mut after_failover(coordinator);
            assert_eq!(end(coordinator, old, true), Err(FENCED));
            for _ in 0..2 {
                let next = match aborts {
                    true => end(coordinator, old, false),
                    false => init(coordinator, Some(old)),
                };
                assert_eq!(next, Ok(new));
            }
            assert_eq!(write(coordinator, new), Ok(()));
        }
    }
}

#[test]
fn a_successors_commit_in_version_1_is_not_taken_for_a_zombies() {
    let (mut coordinator, zombie) = (finding_epoch(3), producer(7, 3));
    let successor = init(&mut coordinator, None).unwrap();
    // Its writes may be of a version that adds partitions, though its end is not.
    write(&mut coordinator, successor).unwrap();
    coordinator.end("t", successor, true, NOW).unwrap();
    let marker = coordinator.take_prepared().remove(0);
    assert_eq!((marker.producer, marker.version), (successor, ONE));
    let coordinator = &mut after_failover(coordinator);
    assert_eq!(end(coordinator, zombie, true), Err(FENCED));
    assert_eq!(init(coordinator, Some(zombie)), Err(FENCED));
}

#[test]
fn a_prepared_record_names_the_next_producer_in_kafkas_tags() {
    let (mut coordinator, last) = (finding_epoch(LAST), producer(7, LAST));
    write(&mut coordinator, last).unwrap();
    end(&mut coordinator, last, true).unwrap();
    let (_, value) = Record("t".into(), Some(coordinator.ids["t"].stored.clone())).encode();
    let expected: [&[u8]; 10] = [
        &[0, 1],
        &7_i64.to_be_bytes(),
        &i16::MAX.to_be_bytes(),
        &TIMEOUT_MS.to_be_bytes(),
        b"\x02\x02\x02a\x02\0\0\0\0\0",
        &[0; 16],
        &[3, 1, 8],
        &99_i64.to_be_bytes(),
        &[2, 2, 0, 2],
        &[3, 2, 0, 0],
    ];
    assert_eq!(value.unwrap(), expected.concat());
}
