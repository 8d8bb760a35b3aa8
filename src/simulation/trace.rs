//! Writes the log lines of nodes and clients with the simulated time, and counts the rare ones.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt::{self, Write};

use tracing::{Event, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use crate::host::simulated::{self, Machine};

/// Each with a part of the line that shows it.
pub const RARE_PATHS: &[(&str, &str)] = &[
    ("a node is fenced", "has died or fallen silent"),
    (
        "a node stops without a handover",
        "stopping without a handover",
    ),
    (
        "a voter rejoins as a learner",
        "rejoins the quorum as a learner",
    ),
    (
        "a new Raft id gets its vote",
        "has caught up, and votes again",
    ),
    ("an old copy is recognised", "is an old copy"),
    (
        "a copy of the quorum's log is mended",
        "is mended from its other copy",
    ),
    ("the quorum's log has a torn end", "of an unfinished change"),
    (
        "the quorum's log finds no room",
        "cannot write to skidway-quorum.log",
    ),
    (
        "a hung disk is noticed",
        "the disk has not finished a write",
    ),
    ("a full disk refuses producers", "the disk is full"),
    ("a wrong clock is overruled", "this machine's clock is off"),
    ("a segment has a torn tail", "has a torn tail"),
    (
        "a transaction ends in version 2",
        "a transaction ends with a new epoch",
    ),
    (
        "a consumer reads where it was sent",
        "the replica that it was sent to",
    ),
    ("an index is rebuilt", "indexes of segment"),
    (
        "damage is found in a segment",
        ".log is damaged at position",
    ),
    ("a damaged range is mended", ".log: mended offset"),
    ("a scrub ends", "the scrubber has read every segment"),
    ("a copy is set aside and refilled", "-stray"),
    ("a follower cuts its tail", "truncating from"),
    (
        "a follower starts again at the leader's start",
        "so it starts again at",
    ),
    (
        "a retried batch is recognised",
        "a retry got the offset of its original",
    ),
    (
        "a transactional producer is fenced",
        "the producer is fenced",
    ),
    ("a transaction is left to its successor", "is abandoned"),
    ("retention deletes records", "retention has deleted"),
    ("compaction removes records", "compaction has removed"),
    ("a partition is reassigned", "operator: reassigned"),
    ("the balancer evens the nodes out", ", to balance"),
    ("the balancer drains a node", ", to drain"),
    ("a lost node's replica is made again", ", to heal"),
    ("a move is taken back", "no longer moving"),
    ("the voters change", "operator: changed the vote"),
    (
        "a kill follows an answer to acks=1",
        "after it has answered acks=1",
    ),
    ("a record with acks=1 is lost", "as acks=1 allows"),
    (
        "a request waits for a partition to open",
        "a request waits for partitions",
    ),
    (
        "a broker stops before all are open",
        "partitions were never opened",
    ),
];

thread_local! {
    static REACHED: RefCell<BTreeMap<&'static str, u64>> = RefCell::default();
}

struct Trace {
    prints: bool,
}

impl<S: Subscriber> Layer<S> for Trace {
    fn on_event(&self, event: &Event, _: Context<S>) {
        let mut line = String::new();
        event.record(
            &mut |field: &tracing::field::Field, value: &dyn fmt::Debug| match field.name() {
                "message" => write!(line, "{value:?}").unwrap(),
                name => write!(line, " {name}={value:?}").unwrap(),
            },
        );
        for (name, _) in RARE_PATHS.iter().filter(|(_, part)| line.contains(part)) {
            REACHED.with_borrow_mut(|reached| *reached.entry(name).or_default() += 1);
        }
        // No fault makes a wrong batch whose checksum is right.
        assert!(!line.starts_with("difference: "), "a false alarm: {line}");
        if self.prints {
            let who = match Machine::current().address().octets()[3] {
                0 => "------".into(),
                number => format!("node {}", number - 1),
            };
            let (seconds, level) = (simulated::elapsed().as_secs_f64(), event.metadata().level());
            eprintln!("{seconds:10.6} {who} {level:5} {line}");
        }
    }
}

/// Gives how often `work` reached each rare path.
pub fn record(prints: bool, work: impl FnOnce()) -> BTreeMap<&'static str, u64> {
    // As in `RUST_LOG=skidway=debug,openraft=debug`. What is logged changes nothing that happens.
    let chosen = std::env::var("RUST_LOG").ok().filter(|_| prints);
    let targets: Targets = chosen
        .as_deref()
        .unwrap_or("skidway=debug")
        .parse()
        .unwrap();
    let subscriber = tracing_subscriber::registry()
        .with(Trace { prints })
        .with(targets);
    tracing::subscriber::with_default(subscriber, work);
    REACHED.take()
}
