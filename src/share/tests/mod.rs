mod coordinator;
mod dead_letters;
mod histories;
mod window;

use std::time::{Duration, Instant};

use bytes::Bytes;
use uuid::Uuid;

use super::{Coordinator, *};
use crate::group::Budget;
use crate::ids::{LeaderEpoch, Offset, Timestamp};
use crate::protocol::ErrorCode;
use crate::protocol::messages::*;

const NOW: Timestamp = Timestamp(1_800_000_000_000);
const RULES: Rules = Rules {
    lock_duration: Duration::from_secs(30),
    count_limit: 5,
    locks_max: 100,
    may_renew: true,
    has_dead_letters: false,
};

fn key(index: i32) -> Key {
    let (group, topic) = ("jobs".into(), Uuid::from_u128(7));
    Key {
        group,
        topic,
        index,
    }
}

/// A coordinator, and the log that it has written.
struct Store {
    coordinator: Coordinator,
    log: Vec<Bytes>,
}

impl Store {
    fn replaying(log: Vec<Bytes>) -> Self {
        let settings = Settings {
            updates_per_snapshot: 5,
            batch_bytes_max: 1 << 20,
        };
        let mut coordinator = Coordinator::new(settings, Budget::new(1, 1 << 20), log.len() as u64);
        for batch in &log {
            assert_eq!(coordinator.replay(batch), Ok(Vec::new()));
        }
        Self { coordinator, log }
    }

    fn run<O: Operation>(&mut self, operation: O) -> Result<O::Answer, ErrorCode> {
        let key = key(operation.partition());
        let outcome = operation.run(&mut self.coordinator, key, NOW);
        self.log.extend(self.coordinator.take_batches());
        outcome.map_err(|refusal| refusal.code)
    }

    fn initialize(&mut self, start: i64, serial: i64) -> Result<(), ErrorCode> {
        let asked = InitializeState {
            start_offset: Offset(start),
            serial,
            keeps_existing: start < 0,
            ..Default::default()
        };
        self.run(asked).map(drop)
    }

    fn read(&mut self, leader_epoch: i32) -> Result<ReadStateResult, ErrorCode> {
        let (partition, leader_epoch) = (0, LeaderEpoch(leader_epoch));
        self.run(ReadState {
            partition,
            leader_epoch,
        })
    }

    fn summary(&mut self) -> ReadStateSummaryResult {
        self.run(ReadStateSummary::default()).unwrap()
    }
}

/// Batches of these sizes, from offset 0.
fn log_of(sizes: impl IntoIterator<Item = i64>) -> Vec<Extent> {
    let mut end = Offset::ZERO;
    let extent = |size| {
        end += size;
        Extent {
            offsets: end - size..end,
            bytes: 100,
            is_deliverable: true,
        }
    };
    sizes.into_iter().map(extent).collect()
}

fn taking(member: u64, records: usize, now: Instant) -> Taking {
    Taking::new(
        Holder(member),
        now + RULES.lock_duration,
        records,
        usize::MAX,
    )
}

/// Gives the first offset, the last and the count of each range.
fn take(
    window: &mut Window,
    log: &[Extent],
    mut taking: Taking,
    rules: &Rules,
) -> Vec<(i64, i64, i16)> {
    let mut needed = Vec::new();
    while let Some(offset) = window.next_offset_for(&taking, rules)
        && let Some(batch) = log.iter().find(|batch| batch.offsets.end > offset)
    {
        if window.offer(offset, batch, &mut taking, rules) {
            needed.push(batch.offsets.clone());
        }
    }
    let ranges = taking.ranges.iter();
    for offset in ranges
        .clone()
        .flat_map(|it| it.first_offset.0..=it.last_offset.0)
    {
        assert!(
            needed.iter().any(|batch| batch.contains(&Offset(offset))),
            "{offset} is not sent"
        );
    }
    assert!(
        needed.is_sorted_by(|left, right| left.end <= right.start),
        "{needed:?}"
    );
    ranges
        .map(|it| (it.first_offset.0, it.last_offset.0, it.delivery_count))
        .collect()
}

fn batch(first: i64, last: i64, types: &[u8]) -> AcknowledgementBatch {
    AcknowledgementBatch {
        first_offset: Offset(first),
        last_offset: Offset(last),
        acknowledge_types: Bytes::copy_from_slice(types),
    }
}

fn acknowledge(
    window: &mut Window,
    member: u64,
    batches: &[AcknowledgementBatch],
    rules: &Rules,
    now: Instant,
) -> Result<(), ErrorCode> {
    let given = Acknowledgements::check(batches.to_vec(), true).map_err(|it| it.code)?;
    let outcome = window.acknowledge(Holder(member), &given, rules, now, &mut Tally::default());
    outcome.map_err(|it| it.code)
}
