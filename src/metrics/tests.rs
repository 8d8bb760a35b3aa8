use std::rc::Rc;

use uuid::Uuid;

use super::histogram::Recording;
use super::slowest::{Client, LISTED};
use super::*;
use crate::ids::{NodeId, Offset, Timestamp};
use crate::protocol::{ApiKey, ClientId, ErrorCode};

const FETCH: Kind = Kind::of(ApiKey::Fetch, false);

fn snapshot() -> Snapshot {
    Snapshot {
        cluster_id: String::new(),
        node_id: NodeId(0),
        started_ms: Timestamp(1),
        taken_ms: Timestamp(2),
        cores: vec![CoreSnapshot::take(0, |_| None)],
    }
}

/// Records a request that ends now.
fn record(stages: &[(Stage, u64)]) {
    let mut timeline = Timeline::starting_at(now());
    for &(stage, nanoseconds) in stages {
        timeline.stages[stage as usize] = nanoseconds;
    }
    let client = Rc::new(Client::new(([127, 0, 0, 1], 1).into(), String::new()));
    recorder::with(|recorder| recorder.record(FETCH, &timeline, &client));
}

#[test]
fn a_quantile_is_within_a_sixteenth_of_the_truth() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..2000 {
        let value = 128 + (random.u64(..1 << 40) >> random.u32(..40));
        let mut recording = Recording::default();
        recording.record(value);
        let histogram = recording.read();
        let found = histogram.quantile(0.5, 1);
        assert!(found.abs_diff(value) <= value / 16, "{value}: {found}");
        assert_eq!(histogram.count_below(1 << value.ilog2()), 0);
        assert_eq!(histogram.count_below(2 << value.ilog2()), 1);
    }
    let mut recording = Recording::default();
    recording.record(0);
    recording.record(u64::MAX);
    assert_eq!(recording.read().count(), 2);
}

#[test]
fn a_profile_holds_only_its_window_and_keeps_waiting_apart() {
    record(&[(Stage::Read, 9_000_000)]);
    count_error(FETCH, ErrorCode::CORRUPT_MESSAGE);
    let earlier = snapshot();
    for _ in 0..98 {
        record(&[(Stage::Read, 1000), (Stage::Wait, 500_000_000)]);
    }
    for _ in 0..2 {
        record(&[(Stage::Read, 1000), (Stage::DiskRead, 100_000)]);
    }
    count_error(FETCH, ErrorCode::OFFSET_OUT_OF_RANGE);
    let mut later = snapshot();
    let profile = Profile::between(&earlier, &later).unwrap();

    let fetch = &profile.requests[0];
    assert_eq!((fetch.count, fetch.total.mean_us), (100, 3.0));
    assert_eq!(fetch.errors, [("OFFSET_OUT_OF_RANGE".into(), 1)].into());
    let disk = &fetch.stages[&Stage::DiskRead];
    assert_eq!((disk.mean_us, disk.p50_us), (2.0, 0.0));
    assert!((94.0..106.0).contains(&disk.p99_us));
    assert_eq!(fetch.stages[&Stage::Wait].mean_us, 490_000.0);
    assert_eq!(profile.slowest[0].total_us, 101.0);

    later.started_ms += 1;
    assert!(Profile::between(&earlier, &later).is_err());
}

#[test]
fn the_slowest_are_exact_between_any_two_snapshots() {
    let mut random = fastrand::Rng::with_seed(2);
    let mut snapshots = vec![snapshot()];
    let mut totals = Vec::new();
    for _ in 0..30 {
        let some = Vec::from_iter((0..random.u32(..40)).map(|_| random.u64(1..100_000)));
        for &total in &some {
            record(&[(Stage::Handle, total * 1000)]);
        }
        totals.push(some);
        snapshots.push(snapshot());
    }
    for to in 1..snapshots.len() {
        for from in 0..to {
            let mut expected = totals[from..to].concat();
            expected.sort_by(|left, right| right.cmp(left));
            expected.truncate(LISTED);
            let profile = Profile::between(&snapshots[from], &snapshots[to]).unwrap();
            let found = profile.slowest.iter().map(|slow| slow.total_us as u64);
            assert_eq!(Vec::from_iter(found), expected);
        }
    }
}

#[test]
fn an_append_is_charged_the_write_and_sync_that_covered_it() {
    let mut history = DiskHistory::default();
    history.note(Offset(10), Offset(0), 100, 130);
    history.note(Offset(20), Offset(0), 130, 170);
    history.note(Offset(20), Offset(10), 131, 200);
    history.note(Offset(30), Offset(30), 300, 380);
    let stages = |start, end, awaits_sync| {
        let mut timeline = Timeline::starting_at(start);
        let times = AppendTimes {
            partition: (Uuid::nil(), 0),
            visit: None,
            disk: history.times(end, awaits_sync),
            replicated: 0,
            follower: None,
        };
        timeline.lap_append(&times, 0);
        [Stage::Queue, Stage::DiskWrite, Stage::Sync].map(|stage| timeline.stages[stage as usize])
    };
    assert_eq!(stages(90, Offset(10), true), [10, 30, 70]);
    assert_eq!(stages(110, Offset(15), false), [20, 40, 0]);
    // One operation wrote and synced these.
    assert_eq!(stages(295, Offset(30), true), [5, 0, 80]);
    assert_eq!(stages(295, Offset(30), false), [5, 80, 0]);
    // A retry of what was safe long ago waits for nothing.
    assert_eq!(stages(500, Offset(10), true), [0, 0, 0]);
}

#[test]
fn a_request_is_recorded_when_the_last_byte_of_its_answer_is_out() {
    let recorded = || snapshot().cores[0].requests["Metadata"].total.count();
    let meter = Meter::new(([127, 0, 0, 1], 1).into(), "");
    now();
    meter.received(100, true, false);
    for sequence in [0, 1, 1, 2] {
        meter.begin(sequence, ApiKey::Metadata, &ClientId::default());
    }
    meter.answered(10);
    meter.answered(30);
    meter.sent(29, false);
    assert_eq!(recorded(), 1);
    meter.answered(1 + 5);
    meter.sent(1, false);
    assert_eq!(recorded(), 2);
    meter.sent(5, false);
    assert_eq!(recorded(), 3);
    assert_eq!(snapshot().cores[0].connections(), 1);
    drop(meter);
    assert_eq!(snapshot().cores[0].connections(), 0);
}

#[test]
fn time_behind_the_connections_own_long_poll_is_waiting_too() {
    let meter = Meter::new(([127, 0, 0, 1], 1).into(), "");
    let earlier = snapshot();
    now();
    meter.received(100, true, false);
    meter.begin(0, ApiKey::Fetch, &ClientId::default());
    let began = recent();
    std::thread::sleep(std::time::Duration::from_millis(5));
    meter.with(0, |timeline| assert!(timeline.lap(Stage::Wait, now())));
    let waited_us = (recent() - began) as f64 / 1e3;
    meter.answered(1);
    meter.begin(1, ApiKey::Metadata, &ClientId::default());
    meter.answered(2);
    meter.sent(2, true);
    let profile = Profile::between(&earlier, &snapshot()).unwrap();
    let names = Vec::from_iter(profile.requests.iter().map(|it| &*it.request));
    assert_eq!(names, ["FollowerFetch", "Metadata"]);
    assert_eq!(profile.requests[1].stages[&Stage::Wait].mean_us, waited_us);
}

#[test]
fn a_coarser_histogram_keeps_its_count_its_sum_and_its_largest_value() {
    let mut random = fastrand::Rng::with_seed(3);
    let fine = Histogram::of((0..1000).map(|_| random.u64(1000..10_000_000)));
    assert_eq!(Histogram::from(Vec::from(fine.clone())), fine);
    for width in [1, 4, 8, 512] {
        let mut coarse = fine.clone();
        coarse.coarsen(width);
        let figures = |it: &Histogram| (it.count(), it.sum, it.max());
        assert_eq!(figures(&coarse), figures(&fine));
        assert_eq!(coarse == fine, width == 1);
        let ratio = coarse.quantile(0.5, 1000) as f64 / fine.quantile(0.5, 1000) as f64;
        assert!((0.5..2.0).contains(&ratio), "{width}: {ratio}");
    }
}
