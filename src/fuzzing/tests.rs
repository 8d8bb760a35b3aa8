//! A quick seeded run of each fuzz target.

use fastrand::Rng;

/// How many of `count` random inputs `target` takes for good. Small bytes are the common ones,
/// since they make counts and lengths that fit.
fn count_accepted(count: u64, size_max: usize, target: fn(&[u8]) -> bool) -> usize {
    let accepts = |&seed: &u64| {
        let mut random = Rng::with_seed(seed);
        let (size, small_in_ten) = (random.usize(..size_max), random.u8(..10));
        let byte = |index| match index >= 2 && random.u8(..10) <= small_in_ten {
            true => random.u8(..8).saturating_sub(5),
            false => random.u8(..),
        };
        let input: Vec<u8> = (0..size).map(byte).collect();
        std::panic::catch_unwind(|| target(&input))
            .unwrap_or_else(|_| panic!("seed {seed} gives the input {input:?}"))
    };
    target(&[]);
    (0..count).filter(accepts).count()
}

#[test]
fn random_requests_decode_or_are_refused() {
    assert!(count_accepted(20_000, 80, super::request) > 20);
}

#[test]
fn random_batches_are_stored_fit_or_refused() {
    assert!(count_accepted(2_000, 60, super::batch) > 100);
}

#[test]
fn random_damage_to_segments_is_never_served() {
    assert!(count_accepted(200, 30, super::segment) > 20);
}

#[test]
fn random_damage_to_derived_files_hides_no_record() {
    let accepted = count_accepted(200, 30, super::index);
    assert_eq!(accepted, 200);
}

#[test]
fn random_damage_to_a_journal_replays_only_sound_batches() {
    assert!(count_accepted(300, 30, super::journal) > 100);
}
