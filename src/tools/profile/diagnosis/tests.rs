//! `recorded/` has histories of real brokers, as `scripts/soak.sh causes --keep` writes them, compressed
//! with zstd. The machine was busy, so they have other spikes beside the planted one, and `quiet` is
//! only the calm part of its run.

use super::*;
use crate::host::kernel::Measure;
use crate::metrics::flight::{CoreActivity, Event, Page, Stall, Usage};
use crate::metrics::{EventKind, Histogram, RequestSnapshot, Stage};

const MS: u64 = 1_000_000;

fn recorded(name: &str) -> Vec<Spike> {
    let root = env!("CARGO_MANIFEST_DIR");
    let packed = std::fs::read(format!(
        "{root}/src/tools/profile/diagnosis/recorded/{name}.json.zst"
    ));
    let json = zstd::decode_all(&*packed.unwrap()).unwrap();
    let pages: Vec<Page> = serde_json::from_slice(&json).unwrap();
    diagnose(
        &pages.iter().map(|it| (it.node_id, &*it.frames)).collect(),
        None,
    )
}

#[test]
fn each_planted_cause_is_named_in_its_recording() {
    for (name, cause, culprit, hit) in [
        ("disk-writer", Cause::OtherDiskUser, None, "rdkafka"),
        ("frozen", Cause::Frozen, None, "rdkafka"),
        ("stolen-core", Cause::StolenCore, None, "rdkafka"),
        ("throttled", Cause::Throttled, None, "rdkafka"),
        ("slow-follower", Cause::SlowFollower, Some("2"), "rdkafka"),
        ("noisy-client", Cause::NoisyClient, Some("noisy"), "rdkafka"),
        (
            "backlog-reader",
            Cause::BacklogReader,
            Some("replay"),
            "replay",
        ),
        ("slow-reader", Cause::SlowReader, Some("sleepy"), "sleepy"),
    ] {
        let spikes = recorded(name);
        let hits = spikes.iter().filter(|it| it.request.is_some());
        let worst = hits.max_by_key(|it| it.worst_us as u64).unwrap();
        assert_eq!(
            (worst.cause, worst.culprit.as_deref()),
            (cause, culprit),
            "{spikes:#?}"
        );
        assert!(
            worst.clients.contains(hit) && worst.evidence.len() >= 2,
            "{worst:#?}"
        );
    }
}

#[test]
fn a_quiet_recording_has_no_spike() {
    let spikes = recorded("quiet");
    assert!(spikes.is_empty(), "{spikes:#?}");
}

/// Twenty seconds of two cores, with a hundred appends of a millisecond in each.
fn calm() -> Vec<Frame> {
    let core = CoreActivity {
        elapsed_us: 1_000_000,
        ran_us: 50_000,
        ..Default::default()
    };
    let usage = Usage {
        requests: 100,
        bytes_in: 10_000,
        slowest: MS,
        check: MS,
        ..Default::default()
    };
    let rows = |name: &str| Breakdown {
        rows: [(name.into(), usage)].into(),
        ..Default::default()
    };
    let produce = RequestSnapshot {
        total: Histogram::of([MS; 100]),
        ..Default::default()
    };
    let measures = [
        Measure::DiskReadBytes,
        Measure::DiskWrittenBytes,
        Measure::OwnReadBytes,
        Measure::OwnWrittenBytes,
    ];
    let frame = |second: i64| Frame {
        start_ms: Timestamp(second * 1000),
        end_ms: Timestamp(second * 1000 + 1000),
        covered_ms: 1000,
        requests: [("Produce".into(), produce.clone())].into(),
        cores: [(0, core.clone()), (1, core.clone())].into(),
        disk: Histogram::of([MS; 100]),
        kernel: measures.map(|it| (it, 0)).into(),
        clients: rows("shop"),
        topics: rows("orders"),
        ..Frame::default()
    };
    (0..20).map(frame).collect()
}

/// It ends 600 ms into the frame.
fn add_slow(frame: &mut Frame, request: &str, stage: Stage, ms: u64) {
    let (all, one) = (
        frame.requests.entry(request.into()).or_default(),
        Histogram::of([ms * MS]),
    );
    all.total.add(&one);
    all.stages.entry(stage).or_default().add(&one);
    frame.slowest.push(SlowRequest {
        request: request.into(),
        end_ms: frame.start_ms + 600,
        total_us: ms as f64 * 1e3,
        stages_us: [(stage, ms as f64 * 1e3)].into(),
        client_id: "shop".into(),
        ..Default::default()
    });
}

fn add_stall(frame: &mut Frame, core: usize, ms: u64, ran_ms: u64) {
    let (end_ms, waited_us) = (frame.start_ms + 600, Some(0));
    frame.stalls.push(Stall {
        core,
        end_ms,
        length_us: ms * 1000,
        ran_us: ran_ms * 1000,
        waited_us,
    });
}

fn spikes(frames: &[Frame]) -> Vec<Spike> {
    diagnose(&[(NodeId(0), frames)].into(), None)
}

/// Of one Produce that spent 200 ms in a stage, in a frame that is then changed.
fn cause(stage: Stage, change: impl FnOnce(&mut Frame)) -> (Cause, Option<String>) {
    let mut frames = calm();
    add_slow(&mut frames[10], "Produce", stage, 200);
    change(&mut frames[10]);
    let [spike] = <[Spike; 1]>::try_from(spikes(&frames)).unwrap();
    assert_eq!((spike.start_ms.0, spike.end_ms.0), (10_400, 10_600));
    (spike.cause, spike.culprit)
}

#[test]
fn a_stall_is_explained_by_what_its_thread_did() {
    let stalled = |ran_ms, change: fn(&mut Frame)| {
        cause(Stage::Sync, |frame| {
            add_stall(frame, 0, 200, ran_ms);
            change(frame);
        })
        .0
    };
    assert_eq!(stalled(190, |_| {}), Cause::BusyCore);
    assert_eq!(stalled(0, |it| add_stall(it, 1, 200, 0)), Cause::Frozen);
    assert_eq!(
        stalled(0, |it| it.cores.get_mut(&0).unwrap().stolen_us = 190_000),
        Cause::StolenCore
    );
    assert_eq!(
        stalled(0, |it| it
            .kernel
            .extend([(Measure::MemoryPressureUs, 190_000)])),
        Cause::Memory
    );
    let among_the_throttled = |frame: &mut Frame| {
        add_stall(frame, 1, 200, 0);
        frame.kernel.insert(Measure::ThrottledUs, 900_000);
    };
    assert_eq!(stalled(0, among_the_throttled), Cause::Frozen);
    // The other core ran, so the process was not frozen.
    assert_eq!(stalled(0, |_| {}), Cause::Unknown);
    // The request never met that core.
    assert_eq!(
        cause(Stage::Read, |it| add_stall(it, 1, 200, 190)).0,
        Cause::SlowSender
    );
}

#[test]
fn a_slow_disk_is_blamed_on_whoever_used_it_or_on_nobody() {
    const MUCH: u64 = 200 << 20;
    let slow_disk = |change: fn(&mut Frame)| {
        // The request was behind the one that waited for the disk.
        cause(Stage::Queue, |frame| {
            frame.disk.add(&Histogram::of([190 * MS]));
            change(frame);
        })
    };
    assert_eq!(slow_disk(|_| {}).0, Cause::SlowDisk);
    assert_eq!(
        slow_disk(|it| it.kernel.extend([(Measure::DiskWrittenBytes, MUCH)])).0,
        Cause::OtherDiskUser
    );
    let own_reads = |frame: &mut Frame| {
        frame.kernel.extend([
            (Measure::DiskReadBytes, MUCH),
            (Measure::OwnReadBytes, MUCH),
        ]);
        let usage = Usage {
            requests: 50,
            bytes_out: MUCH,
            time: 900 * MS,
            disk_read: 800 * MS,
            ..Default::default()
        };
        frame.clients.rows.insert("replay".into(), usage);
    };
    assert_eq!(
        slow_disk(own_reads),
        (Cause::BacklogReader, Some("replay".into()))
    );
    let own_writes = |frame: &mut Frame| {
        frame.kernel.extend([
            (Measure::DiskWrittenBytes, MUCH),
            (Measure::OwnWrittenBytes, MUCH),
        ]);
        frame.clients.rows.insert(
            "bulk".into(),
            Usage {
                requests: 50,
                bytes_in: MUCH,
                ..Default::default()
            },
        );
    };
    assert_eq!(
        slow_disk(own_writes),
        (Cause::NoisyClient, Some("bulk".into()))
    );
    fn roll(frame: &mut Frame, start: i64) {
        let (start_ms, end_ms, what) = (
            frame.start_ms + start,
            frame.start_ms + 600,
            "orders-0".into(),
        );
        frame.events.push(Event {
            kind: EventKind::Roll,
            start_ms,
            end_ms,
            what,
            more: 0,
        });
    }
    assert_eq!(slow_disk(|it| roll(it, 410)).0, Cause::Housekeeping);
    assert_eq!(slow_disk(|it| roll(it, 590)).0, Cause::SlowDisk);
}

#[test]
fn a_delay_that_nothing_accounts_for_is_not_explained() {
    for stage in [
        Stage::Socket,
        Stage::Queue,
        Stage::Hop,
        Stage::Handle,
        Stage::Sync,
    ] {
        assert_eq!(cause(stage, |_| {}), (Cause::Unknown, None));
    }
}

#[test]
fn what_is_usual_or_not_urgent_is_no_spike() {
    let mut frames = calm();
    add_slow(&mut frames[3], "CreateTopics", Stage::Handle, 500);
    add_slow(&mut frames[5], "Produce", Stage::Sync, 40);
    add_stall(&mut frames[7], 0, 100, 0);
    assert!(spikes(&frames).is_empty());
    let strict = diagnose(
        &[(NodeId(0), &*frames)].into(),
        Some(Duration::from_millis(30)),
    );
    assert_eq!(strict.len(), 1);

    for frame in &mut frames {
        (0..5).for_each(|_| add_slow(frame, "Produce", Stage::Sync, 100));
    }
    assert!(spikes(&frames).is_empty());
    for second in [8, 9, 10, 16] {
        add_slow(&mut frames[second], "Produce", Stage::Sync, 300);
    }
    let found = spikes(&frames)
        .into_iter()
        .map(|it| (it.start_ms.0, it.slow_requests));
    assert_eq!(Vec::from_iter(found), [(8300, 3), (16_300, 1)]);
}
