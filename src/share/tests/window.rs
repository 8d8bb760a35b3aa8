use super::acknowledge_type::*;
use super::*;

const UNHELD: Result<(), ErrorCode> = Err(ErrorCode::INVALID_RECORD_STATE);

fn fresh() -> (Window, Instant) {
    (Window::new(Offset::ZERO, &[], &RULES), Instant::now())
}

#[test]
fn a_fetch_finishes_its_last_batch_unless_it_is_exact() {
    let ((mut window, now), log) = (fresh(), log_of([10; 20]));
    let mut take = |taking| take(&mut window, &log, taking, &RULES);
    assert_eq!(take(taking(1, 15, now)), [(0, 19, 1)]);
    let exact = |records| Taking {
        is_exact: true,
        ..taking(1, records, now)
    };
    assert_eq!(take(exact(3)), [(20, 22, 1)]);
    assert_eq!(
        take(Taking {
            range_size: 15,
            ..taking(1, 30, now)
        }),
        [(23, 39, 1), (40, 59, 1)]
    );
    assert_eq!(
        take(Taking {
            bytes_left: 1,
            ..taking(1, 30, now)
        }),
        [(60, 69, 1)]
    );
    assert_eq!(take(exact(500)), [(70, 99, 1)]);
    assert_eq!(take(taking(2, 500, now)), []);
}

#[test]
fn a_full_window_redelivers_and_moves_only_with_its_first_record() {
    let ((mut window, now), log) = (fresh(), log_of([60, 60, 60]));
    assert_eq!(
        take(&mut window, &log, taking(1, 500, now), &RULES),
        [(0, 119, 1)]
    );
    let answers = [batch(1, 2, &[RELEASE]), batch(3, 119, &[ACCEPT])];
    assert_eq!(acknowledge(&mut window, 1, &answers, &RULES, now), Ok(()));
    assert_eq!(
        take(&mut window, &log, taking(2, 500, now), &RULES),
        [(1, 2, 2)]
    );
    assert_eq!(
        acknowledge(&mut window, 2, &[batch(1, 2, &[REJECT, GAP])], &RULES, now),
        Ok(())
    );
    assert_eq!(
        (window.start(), window.next_offset(&RULES)),
        (Offset(0), None)
    );
    assert_eq!(
        acknowledge(&mut window, 1, &[batch(0, 0, &[ACCEPT])], &RULES, now),
        Ok(())
    );
    assert_eq!(window.next_offset(&RULES), Some(Offset(120)));
    assert_eq!((window.start(), window.unstored()), (Offset(120), vec![]));
}

#[test]
fn a_huge_batch_goes_out_in_parts() {
    let ((mut window, now), log) = (fresh(), log_of([100_000]));
    assert_eq!(
        take(&mut window, &log, taking(1, 1, now), &RULES),
        [(0, WINDOW_OFFSETS_MAX - 1, 1)]
    );
}

#[test]
fn acknowledgements_count_all_or_none_and_only_from_the_holder() {
    let ((mut window, now), log) = (fresh(), log_of([5, 5]));
    take(&mut window, &log, taking(1, 1, now), &RULES);
    take(&mut window, &log, taking(2, 1, now), &RULES);
    let mut answer = |member, batches: &[_]| acknowledge(&mut window, member, batches, &RULES, now);
    assert_eq!(
        answer(1, &[batch(0, 4, &[ACCEPT]), batch(5, 5, &[ACCEPT])]),
        UNHELD
    );
    for odd in [
        vec![batch(1, 0, &[ACCEPT])],
        vec![batch(0, 1, &[])],
        vec![batch(0, 2, &[ACCEPT, ACCEPT])],
        vec![batch(0, 0, &[5])],
        vec![batch(0, 1, &[ACCEPT]), batch(1, 2, &[ACCEPT])],
        vec![batch(0, 10, &[ACCEPT])],
        vec![batch(i64::MIN, i64::MAX, &[ACCEPT])],
    ] {
        assert_eq!(answer(1, &odd), Err(ErrorCode::INVALID_REQUEST), "{odd:?}");
    }
    assert_eq!(answer(1, &[batch(i64::MIN, 4, &[ACCEPT])]), UNHELD);
    assert_eq!(answer(1, &[batch(0, 4, &[ACCEPT])]), Ok(()));
    assert_eq!(answer(1, &[batch(0, 4, &[ACCEPT])]), UNHELD);
    assert!(Acknowledgements::check(vec![batch(5, 5, &[RENEW])], false).is_err());
}

#[test]
fn a_lock_expires_unless_it_is_renewed() {
    let ((mut window, now), log, mut tally) = (fresh(), log_of([4]), Tally::default());
    let after = |seconds| now + Duration::from_secs(seconds);
    take(&mut window, &log, taking(1, 4, now), &RULES);
    let (renewal, fixed) = (
        [batch(0, 1, &[RENEW])],
        Rules {
            may_renew: false,
            ..RULES
        },
    );
    assert_eq!(
        acknowledge(&mut window, 1, &renewal, &fixed, after(20)),
        UNHELD
    );
    assert_eq!(
        acknowledge(&mut window, 1, &renewal, &RULES, after(20)),
        Ok(())
    );
    window.expire(after(29), &RULES, &mut tally);
    assert_eq!(tally.expired, 0);
    window.expire(after(30), &RULES, &mut tally);
    assert_eq!((tally.expired, window.next_expiry()), (2, Some(after(50))));
    assert_eq!(
        take(&mut window, &log, taking(2, 4, now), &RULES),
        [(2, 3, 2)]
    );
}

#[test]
fn records_that_keep_failing_go_out_in_ever_smaller_groups() {
    let ((mut window, now), log, mut tally) = (fresh(), log_of([8]), Tally::default());
    let mut rounds = Vec::new();
    while let [range] = take(&mut window, &log, taking(1, 500, now), &RULES)[..] {
        rounds.push(range);
        window.release(Holder(1), &RULES, &mut tally);
    }
    let first = [
        (0, 7, 1),
        (0, 7, 2),
        (0, 7, 3),
        (0, 3, 4),
        (0, 0, 5),
        (1, 1, 5),
    ];
    assert_eq!(rounds[..6], first);
    assert_eq!((tally.exhausted, window.start()), (8, Offset(8)));
}

#[test]
fn what_has_no_record_to_deliver_is_passed_over() {
    let ((mut window, now), mut log) = (fresh(), log_of([1 << 40, 2, 1, 2, 2]));
    log[2].is_deliverable = false;
    log.remove(0);
    let base = 1 << 40;
    let taken = take(&mut window, &log, taking(1, 4, now), &RULES);
    assert_eq!(taken, [(base, base + 1, 1), (base + 3, base + 4, 1)]);
    // Retention spares nothing but what a member holds.
    window.skip_to(Offset(base + 6));
    let held = [
        batch(base, base + 1, &[ACCEPT]),
        batch(base + 3, base + 4, &[RELEASE]),
    ];
    assert_eq!(acknowledge(&mut window, 1, &held, &RULES, now), Ok(()));
    window.skip_to(Offset(base + 6));
    assert_eq!(window.start(), base + 6);
}

#[test]
fn a_record_is_kept_until_its_dead_letter_is_stored() {
    let rules = Rules {
        has_dead_letters: true,
        ..RULES
    };
    let ((mut window, now), log) = (fresh(), log_of([3]));
    take(&mut window, &log, taking(1, 3, now), &rules);
    let answers = [batch(0, 2, &[REJECT, GAP, ACCEPT])];
    assert_eq!(acknowledge(&mut window, 1, &answers, &rules, now), Ok(()));
    let mut successor = Window::new(window.start(), &window.unstored(), &rules);
    let letters = successor.dead_letters(10);
    assert_eq!((letters.len(), successor.start()), (1, Offset(0)));
    assert_eq!(letters, window.dead_letters(10));
    successor.archive(&letters);
    assert_eq!(
        (successor.start(), successor.dead_letters(10)),
        (Offset(3), vec![])
    );
}
