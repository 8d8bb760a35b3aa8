use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;

use uuid::Uuid;

use super::history::Writer;
use super::*;
use crate::ids::{NodeId, Timestamp};
use crate::metrics::{Histogram, Meter, RequestSnapshot, SlowRequest, Stage, now};
use crate::protocol::{ApiKey, ClientId};

/// On a whole minute.
const START: i64 = 1_800_000_000;

fn second(second: i64) -> Frame {
    let total = Histogram::of([1_000_000]);
    Frame {
        start_ms: Timestamp(second * 1000),
        end_ms: Timestamp(second * 1000 + 1000),
        covered_ms: 1000,
        requests: [(
            "Produce".into(),
            RequestSnapshot {
                total,
                ..Default::default()
            },
        )]
        .into(),
        ..Frame::default()
    }
}

/// One run of a broker.
struct Run(Arc<History>, Writer);

impl Run {
    fn start(directory: &Path, node: i32, reserve_bytes: u64) -> Self {
        let history = History::new(NodeId(node), 2);
        let settings = Settings {
            data_dir: directory.into(),
            cluster_id: "c".into(),
            node_id: NodeId(node),
            cores: 2,
            reserve_bytes,
            slow: None,
        };
        Self(history.clone(), Writer::new(history, settings))
    }

    fn record(&mut self, seconds: impl IntoIterator<Item = i64>) {
        for frame in seconds.into_iter().map(|it| second(START + it)) {
            self.1.write(&frame, &self.0.remember(&frame).unwrap());
        }
    }

    /// Each frame's first second, and how many requests it has.
    fn read(&self, now: i64) -> Vec<(i64, u64)> {
        let (mut from, mut found) = (Some(Timestamp::MIN), Vec::new());
        while let Some(start) = from {
            let page = self
                .0
                .page(start..Timestamp::MAX, Timestamp((START + now) * 1000));
            let summary = |it: &Frame| {
                (
                    it.start_ms.0 / 1000 - START,
                    it.requests["Produce"].total.count(),
                )
            };
            found.extend(page.frames.iter().map(summary));
            from = page.next_ms;
        }
        found
    }
}

fn each_second(seconds: std::ops::Range<i64>) -> Vec<(i64, u64)> {
    seconds.map(|second| (second, 1)).collect()
}

#[test]
fn seconds_become_minutes_after_an_hour_and_go_after_a_day() {
    let directory = tempfile::tempdir().unwrap();
    Run::start(directory.path(), 0, 0).record(0..71);
    let mut run = Run::start(directory.path(), 0, 0);
    run.record(80..126);
    let all = [each_second(0..71), each_second(80..126)].concat();
    assert_eq!(run.read(3600), all);
    assert_eq!(run.read(3660), [&[(0, 60)], &all[60..]].concat());
    // The minute of the crash has both runs' seconds.
    assert_eq!(run.read(86_400), [(0, 60), (60, 51), (120, 6)]);
    assert_eq!(run.read(86_400 + 180), [(120, 6)]);
}

#[test]
fn a_day_takes_a_fixed_size_and_comes_back_in_pages() {
    let directory = tempfile::tempdir().unwrap();
    let mut run = Run::start(directory.path(), 0, 0);
    run.record((0..3000).map(|it| it * 60).chain(180_000..181_200));
    let found = Run::start(directory.path(), 0, 0).read(181_200);
    assert_eq!(found.len(), 1441 - 20 + 1200);
    assert!(found.is_sorted());
    let file = std::fs::metadata(directory.path().join(FILE_NAME)).unwrap();
    assert!(file.len() <= 40 << 20);
    assert_eq!(file.permissions().mode() & 0o777, 0o600);
    assert_eq!(file::slot_bytes(256 << 20, 4), 2048);
}

#[test]
fn damage_costs_only_its_slots_and_a_foreign_file_is_replaced() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join(FILE_NAME);
    // These seconds have the first slots.
    let first = (-START).rem_euclid(file::SECONDS_KEPT);
    Run::start(directory.path(), 0, 0).record(first..first + 4);
    let read = |node| Run::start(directory.path(), node, 0).read(first + 10);
    let mut whole = std::fs::read(&path).unwrap();
    whole.truncate(4096 + 4 * 8192);
    let mut random = fastrand::Rng::with_seed(1);
    for place in 0..60 {
        let mut damaged = whole.clone();
        damaged[4096 + place] ^= random.u8(1..);
        std::fs::write(&path, &damaged).unwrap();
        assert_eq!(read(0), each_second(first + 1..first + 4));
        damaged[place % 40] ^= random.u8(1..);
        std::fs::write(&path, &damaged[..random.usize(..damaged.len())]).unwrap();
        assert_eq!(read(0), []);
    }
    std::fs::write(&path, &whole).unwrap();
    assert_eq!(read(1), []);

    let precious = directory.path().join("precious");
    std::fs::write(&precious, "kept").unwrap();
    std::fs::remove_file(&path).unwrap();
    std::os::unix::fs::symlink(&precious, &path).unwrap();
    Run::start(directory.path(), 0, 0).record([first]);
    assert_eq!(read(0), [(first, 1)]);
    assert_eq!(std::fs::read(&precious).unwrap(), b"kept");
}

#[test]
fn without_room_or_a_file_the_latest_seconds_are_in_memory() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join(FILE_NAME);
    let mut run = Run::start(directory.path(), 0, u64::MAX);
    run.record(0..310);
    assert_eq!(run.read(310), each_second(10..310));
    assert!(!path.exists());

    // Slots that are there are still reused.
    Run::start(directory.path(), 0, 0).record([1]);
    let lap = file::SECONDS_KEPT;
    Run::start(directory.path(), 0, u64::MAX).record([lap + 1, lap + 2]);
    assert_eq!(
        Run::start(directory.path(), 0, 0).read(lap + 9),
        [(lap + 1, 1)]
    );

    std::fs::remove_file(&path).unwrap();
    std::fs::create_dir(&path).unwrap();
    let mut run = Run::start(directory.path(), 0, 0);
    // The clock is put back.
    run.record([5, 6, 7, 6]);
    assert_eq!(run.read(9), each_second(5..7));
}

#[test]
fn the_busiest_frame_fits_the_smallest_slot_with_its_totals() {
    let mut random = fastrand::Rng::with_seed(2);
    let mut name = |length| String::from_iter((0..length).map(|_| random.alphanumeric()));
    let mut random = fastrand::Rng::with_seed(3);
    let mut spread = || Histogram::of((0..2000).map(|_| random.u64(..1 << 32) >> random.u32(..20)));
    let mut frame = second(START);
    for request in [
        "Produce",
        "Fetch",
        "FollowerFetch",
        "OffsetCommit",
        "Metadata",
    ] {
        let stages = Stage::ALL.map(|stage| (stage, spread())).into();
        frame.requests.insert(
            request.into(),
            RequestSnapshot {
                total: spread(),
                stages,
                ..Default::default()
            },
        );
    }
    for place in 0..32 {
        let usage = Usage {
            requests: place + 1,
            ..Usage::default()
        };
        frame.clients.rows.insert(name(100), usage);
        frame.partitions.rows.insert(name(249), usage);
        frame.slowest.push(SlowRequest {
            client_id: name(100),
            client_address: name(20),
            ..Default::default()
        });
    }
    for room in [2032, 4080, 32_752] {
        let packed = frame.clone().encode(room).unwrap();
        let (kept, _) = Frame::decode(&packed).unwrap();
        assert!(packed.len() <= room);
        assert_eq!(
            kept.requests["Produce"].total,
            frame.requests["Produce"].total
        );
        assert_eq!(kept.clients.total().requests, 32 * 33 / 2);
    }
}

#[test]
fn a_breakdown_keeps_who_stands_out_and_says_when_a_row_is_a_lower_bound() {
    let usage = |requests, bytes_in, slowest| Usage {
        requests,
        bytes_in,
        slowest,
        ..Usage::default()
    };
    let crowd = (0..1000).map(|it| (format!("c{it}"), usage(2, 2, 2000)));
    let odd = [
        ("large", usage(1, 9, 0)),
        ("slow", usage(1, 0, 9000)),
        ("chatty", usage(9, 0, 0)),
    ];
    let first = Breakdown::of(
        crowd.chain(odd.map(|(name, it)| (name.to_owned(), it))),
        4,
        Some,
    );
    assert_eq!(
        Vec::from_iter(first.rows.keys()),
        ["c0", "chatty", "large", "slow"]
    );
    assert_eq!(first.total().requests, 2011);

    let mut sum = Breakdown::of(
        [("large", usage(1, 9, 0)), ("c7", usage(2, 2, 0))],
        4,
        |it| Some(it.into()),
    );
    sum.add(&first);
    let is_partial = |name: &str| sum.rows[name].is_partial;
    assert_eq!(
        ["large", "slow", "c7"].map(is_partial),
        [false, false, true]
    );
}

#[test]
fn a_core_counts_each_request_once_and_lists_each_connections_slowest() {
    begin_on_this_core(3);
    let meters = ["ann", "bob"].map(|user| Meter::new(([127, 0, 0, 1], 1).into(), user));
    let topic = Uuid::from_u128(1);
    for (meter, sequence) in [(0, 0), (0, 1), (1, 0), (0, 2)].map(|(it, n)| (&meters[it], n)) {
        now();
        meter.received(100, true, false);
        meter.begin(sequence, ApiKey::Produce, &ClientId::default());
        (0..2).for_each(|index| meter.moved(sequence, (topic, index), 30));
        meter.answered(10);
        meter.sent(10, false);
    }
    let part = take_part(|_| Some("t".into())).unwrap();
    let figures = |it: &Usage| (it.requests, it.bytes_in, it.bytes_out);
    assert_eq!(figures(&part.users.rows["ann"]), (3, 300, 30));
    assert_eq!(figures(&part.clients.rows[""]), (4, 400, 40));
    assert_eq!(figures(&part.partitions.rows["t-1"]), (4, 120, 0));
    assert_eq!(figures(&part.topics.rows["t"]), (8, 240, 0));
    assert_eq!((part.cores[&3].requests, part.slowest.len()), (4, 2));
    let next = take_part(|_| None).unwrap();
    assert!(next.requests.is_empty() && next.slowest.is_empty());
    assert_eq!(next.clients, Breakdown::default());
}

#[test]
fn slower_requests_of_other_kinds_do_not_hide_an_append() {
    begin_on_this_core(0);
    let keys = [[ApiKey::CreateTopics; 20], [ApiKey::Produce; 20]].concat();
    let begin = |(port, key)| {
        let meter = Meter::new(([127, 0, 0, 1], port).into(), "ann");
        now();
        meter.received(100, true, false);
        meter.begin(0, key, &ClientId::default());
        let seconds = if key == ApiKey::Produce { 1000 } else { 2000 };
        meter.with(0, |it| {
            it.lap(Stage::Handle, now() + seconds * 1_000_000_000);
        });
        meter.answered(10);
        meter.sent(10, false);
    };
    (1..).zip(keys).for_each(begin);
    let frame = Frame::sum([&take_part(|_| None).unwrap()], 0);
    assert_eq!(
        Vec::from_iter(frame.slowest.iter().map(|it| &*it.request)),
        [["CreateTopics"; 10].as_slice(), &["Produce"; 3]].concat()
    );
}

#[test]
fn a_flood_of_events_is_counted() {
    let mut frame = Frame::default();
    for kind in [[EventKind::Roll; 100].as_slice(), &[EventKind::Election]].concat() {
        let (start_ms, end_ms, what) = Default::default();
        frame.events.push(Event {
            kind,
            start_ms,
            end_ms,
            what,
            more: 1,
        });
    }
    frame.trim(0);
    assert_eq!(
        Vec::from_iter(frame.events.iter().map(|it| it.more)),
        [1, 1, 195, 1]
    );
}
