//! One rule at a time, on logs small enough to read.

use super::*;
use crate::ids::{ProducerEpoch, ProducerId};
use crate::storage::cleaner::progress::FILE_NAME;

fn config_with(change: impl FnOnce(&mut TopicConfig)) -> TopicConfig {
    let mut config = config();
    change(&mut config);
    config
}

/// Each item is a sealed segment, whose batches are separated by spaces.
fn broker_with(config: TopicConfig, segments: &[&str]) -> (SimulatedFs, Broker) {
    let fs = new_disk(0);
    let broker = Broker::start(&fs, config);
    for segment in segments {
        for keys in segment.split(' ') {
            broker.append(keys, START_MS);
        }
        broker.seal();
    }
    (fs, broker)
}

#[test]
fn the_latest_sealed_record_of_each_key_stays_and_segments_merge() {
    let (fs, mut broker) = broker_with(config(), &["ab c", "a", "db a"]);
    broker.append("cc", START_MS);
    broker.clean(START_MS);
    assert_eq!(broker.contents(), "c2 d4 b5 a6 c7 c8");
    assert_eq!(segment_bases(&fs), [0, 7]);
    assert_eq!(temporary_files(&fs), [""; 0]);
}

#[test]
fn one_pass_shrinks_many_full_segments_to_the_size_of_their_keys() {
    let (fs, mut broker) = broker_with(config(), &[&["abc"; 300].join(" ")]);
    assert!(segment_bases(&fs).len() > 25);
    assert_eq!(broker.clean(START_MS), 1);
    assert_eq!(broker.contents(), "a897 b898 c899");
    assert_eq!(segment_bases(&fs), [0, 900]);
}

#[test]
fn a_tombstone_goes_at_its_horizon_even_from_an_idle_log_after_a_restart() {
    let (fs, mut broker) = broker_with(config(), &["ab", "A"]);
    let cleaned_at = START_MS + 50_000;
    broker.clean(cleaned_at);
    let last = *Header::read(&broker.batches()[1]).unwrap();
    let horizon = cleaned_at + DELETE_RETENTION_MS;
    assert_eq!(last.delete_horizon(), Some(horizon));
    assert_eq!(broker.records()[1].timestamp, START_MS);

    drop(broker);
    let mut broker = Broker::start(&fs, config());
    broker.clean(horizon - 1);
    assert_eq!(broker.contents(), "b1 A2");
    broker.clean(horizon);
    assert_eq!(broker.contents(), "b1");
    let last = *Header::read(&broker.batches()[1]).unwrap();
    assert_eq!((last.record_count(), last.last_offset()), (0, Offset(2)));
}

#[test]
fn a_batch_with_more_keys_than_the_map_holds_takes_several_passes() {
    let config = config_with(|it| it.min_cleanable_dirty_ratio = 0.9);
    let (_, mut broker) = broker_with(config, &["abcd", "abcdabC"]);
    broker.cleaner = Cleaner::new(0);
    assert_eq!(broker.clean(START_MS), 11);
    assert_eq!(broker.contents(), "d7 a8 b9 C10");
}

#[test]
fn a_tombstone_beyond_a_full_map_gets_no_horizon() {
    let (_, mut broker) = broker_with(config(), &["a", "bcA"]);
    broker.cleaner = Cleaner::new(0);
    // Were it dropped before its key is mapped, the old value would stay for ever.
    for round in 1..=4 {
        broker.try_clean(START_MS + round * 10 * DELETE_RETENTION_MS);
    }
    assert_eq!(broker.contents(), "b1 c2 A3");
}

#[test]
fn a_log_waits_for_its_dirty_ratio_and_remembers_what_is_clean() {
    let config = config_with(|it| it.min_cleanable_dirty_ratio = 0.5);
    let (fs, mut broker) = broker_with(config.clone(), &["a b"]);
    broker.clean(START_MS);
    broker.append("a", START_MS);
    broker.append("b", START_MS);
    broker.seal();
    drop(broker);
    let mut broker = Broker::start(&fs, config);
    broker.clean(START_MS);
    assert_eq!(broker.contents(), "a0 b1 a2 b3");
    broker.append("c", START_MS);
    broker.seal();
    broker.clean(START_MS);
    assert_eq!(broker.contents(), "a2 b3 c4");
}

#[test]
fn a_wrong_progress_file_makes_the_whole_log_dirty() {
    let (fs, mut broker) = broker_with(config(), &["a"]);
    broker.clean(START_MS);
    broker.append("a", START_MS);
    broker.seal();
    // Its first dirty offset becomes 2, which would hide the second record from the map.
    let file = fs.open_or_create(&Path::new(DIRECTORY).join(FILE_NAME));
    file.unwrap().write_at(&[2], 11).unwrap();
    broker.cleaner = Cleaner::new(LARGE_MAP);
    broker.clean(START_MS);
    assert_eq!(broker.contents(), "a1");
}

#[test]
fn young_records_are_left_alone_and_supersede_nothing() {
    let config = config_with(|it| it.min_compaction_lag_ms = 100);
    let (_, mut broker) = broker_with(config, &["aa"]);
    broker.append("aa", START_MS + 50);
    broker.seal();
    for (elapsed, expected) in [(99, "a0 a1 a2 a3"), (149, "a1 a2 a3"), (150, "a3")] {
        broker.clean(START_MS + elapsed);
        assert_eq!(broker.contents(), expected);
    }
}

#[test]
fn the_longest_lag_overrides_the_ratio_and_rolls_an_idle_log() {
    let config = TopicConfig {
        max_compaction_lag_ms: 100,
        min_cleanable_dirty_ratio: 1.0,
        ..config()
    };
    let (_, mut broker) = broker_with(config, &[]);
    broker.append("aa", START_MS);
    for (elapsed, expected) in [(100, "a0 a1"), (101, "a1")] {
        broker.clean(START_MS + elapsed);
        assert_eq!(broker.contents(), expected);
    }
}

#[test]
fn a_topic_that_is_not_compacted_is_not_touched() {
    let config = config_with(|it| it.compact = false);
    let (fs, mut broker) = broker_with(config, &["aa"]);
    let before = fs.operations();
    broker.clean(START_MS);
    assert_eq!(broker.contents(), "a0 a1");
    assert_eq!(fs.operations(), before);
}

#[test]
fn a_segment_that_would_not_change_is_not_rewritten() {
    let (_, mut broker) = broker_with(config(), &["a b c"]);
    let segment = broker.log.state.borrow().segments[0].clone();
    broker.clean(START_MS);
    assert!(!segment.is_retired());
}

#[test]
fn the_batches_that_a_producer_may_retry_stay_as_headers_until_it_expires() {
    let (_, mut broker) = broker_with(config(), &[]);
    let mut builder = BatchBuilder::new(Codec::Zstd);
    for sequence in [0, 2, 4, 6, 8, 10] {
        builder.set_producer(ProducerId(7), ProducerEpoch(0), sequence);
        broker.append_batch(batch_of(&mut builder, "ab", START_MS), START_MS);
    }
    let shapes_after_cleaning = |broker: &mut Broker| {
        broker.append("ab", START_MS);
        broker.seal();
        broker.clean(START_MS);
        let shape = |it: &Header| (it.producer_id().0, it.last_sequence(), it.record_count());
        let batches = broker.batches();
        Vec::from_iter(batches.iter().map(|it| shape(Header::read(it).unwrap())))
    };
    let mut expected = Vec::from([3, 5, 7, 9, 11].map(|sequence| (7, sequence, 0)));
    expected.push((-1, -1, 2));
    assert_eq!(shapes_after_cleaning(&mut broker), expected);
    broker.partition.expire_producers(START_MS, 0);
    assert_eq!(shapes_after_cleaning(&mut broker), [(-1, -1, 2)]);
}

#[test]
fn records_without_a_key_go() {
    let (_, mut broker) = broker_with(config(), &["a"]);
    let mut builder = BatchBuilder::new(Codec::None);
    builder.push(START_MS, None, Some(b"from before the topic was compacted"));
    broker.append_batch(builder.finish(), START_MS);
    broker.append("b", START_MS);
    broker.seal();
    broker.clean(START_MS);
    assert_eq!(broker.contents(), "a0 b2");
}

#[test]
fn merging_does_not_carry_old_records_past_retention() {
    let config = TopicConfig {
        delete: true,
        retention_ms: 500,
        segment_ms: 100,
        ..config()
    };
    let (_, mut broker) = broker_with(config, &["aa"]);
    broker.append("b", START_MS + 400);
    broker.seal();
    broker.clean(START_MS + 400);
    assert_eq!(broker.contents(), "a1 b2");
    broker.run(broker.log.enforce_retention(START_MS + 501));
    assert_eq!(broker.contents(), "b2");
}
