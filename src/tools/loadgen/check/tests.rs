use super::*;

fn stamp(sequence: u32) -> Stamp {
    Stamp {
        producer: 7,
        sequence,
        due: 1,
    }
}

/// Four batches were acknowledged at offsets 0 to 3; these arrive, from `first_offset` on.
fn verdict(mut ledger: Ledger, sequences: &[u32], first_offset: i64) -> (Option<String>, u64) {
    (0..4).for_each(|sequence| ledger.acknowledge(stamp(sequence), Offset(sequence.into())));
    let mut arrivals = Arrivals::default();
    for (sequence, offset) in sequences.iter().zip(first_offset..) {
        arrivals.intact(stamp(*sequence), Offset(offset), None);
    }
    let (faults, excused) = arrivals.verdict(&ledger, true);
    (faults.describe("batches"), excused)
}

#[test]
fn each_fault_is_told_apart() {
    let faults_of = |sequences, first| verdict(Ledger::default(), sequences, first).0;
    assert_eq!(faults_of(&[0, 1, 2, 3], 0), None);
    for (sequences, expected) in [
        (&[0, 1, 3][..], "batches lost: 1"),
        (&[0, 1], "batches lost: 2"),
        (&[0, 1, 1, 2, 3], "batches duplicated: 1"),
        (&[0, 1, 1, 3], "batches lost: 1, batches duplicated: 1"),
        (&[3, 1, 0, 2], "batches out of order: 3"),
        (
            &[0, 2, 1, 1, 3],
            "batches duplicated: 1, batches out of order: 1",
        ),
        (&[0, 1, 2, 3, 4], "batches altered: 1"),
    ] {
        assert_eq!(faults_of(sequences, 0).as_deref(), Some(expected));
    }
    assert!(
        faults_of(&[0, 1, 2, 3], 5)
            .unwrap()
            .contains("other offsets")
    );
}

#[test]
fn a_retry_excuses_its_own_batch_and_no_loss() {
    let mut ledger = Ledger::default();
    ledger.resend(7, 1..2);
    for (sequences, faults, excused) in [
        (&[0, 1, 2, 1, 3][..], None, 1),
        (&[0, 2, 1, 3], None, 1),
        (&[0, 1, 2, 2, 3], Some("batches duplicated: 1"), 0),
        (&[0, 2, 3], Some("batches lost: 1"), 0),
    ] {
        let expected = (faults.map(String::from), excused);
        assert_eq!(verdict(ledger.clone(), sequences, 0), expected);
    }
}

#[test]
fn a_record_of_an_aborted_transaction_is_a_fault() {
    let mut arrivals = Arrivals::default();
    let aborted = Stamp {
        producer: Stamp::ABORTED,
        ..stamp(0)
    };
    assert!(!arrivals.intact(aborted, Offset(0), None));
    assert_eq!(arrivals.verdict(&Ledger::default(), true).0.aborted_read, 1);
}

#[test]
fn sequences_go_on_where_a_stamp_wraps() {
    let (mut ledger, mut arrivals) = (Ledger::default(), Arrivals::default());
    let sequences = [0, 1 << 30, 2 << 30, 3 << 30, u32::MAX, 0, 1];
    for (sequence, offset) in sequences.into_iter().zip(0..) {
        ledger.acknowledge(stamp(sequence), Offset(offset));
        assert!(arrivals.intact(stamp(sequence), Offset(offset), None));
    }
    assert_eq!(arrivals.verdict(&ledger, true), (Faults::default(), 0));
    ledger.resend(7, u32::MAX.into()..(1 << 32) + 1);
    for sequence in [u32::MAX, 0, 1] {
        assert!(!arrivals.intact(stamp(sequence), Offset(9), None));
    }
    let (faults, excused) = arrivals.verdict(&ledger, true);
    assert_eq!((faults.duplicated, excused), (1, 2));
}
