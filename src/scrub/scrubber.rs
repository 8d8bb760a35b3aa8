//! The node's task that has every segment read in turn. It keeps one read in flight, on one core.

use std::io;
use std::rc::Rc;
use std::time::{Duration, Instant};

use futures_lite::future::zip;

use super::compare::compare;
use super::schedule::{Place, Schedule};
use super::{Progress, in_background, list_replicas};
use crate::host;
use crate::host::disk::{self, Fs, Priority, is_shortage};
use crate::partition::Partition;
use crate::shard::Shard;
use crate::storage::{Pace, SCRUB_FILE, Scrub, checked, with_checksum};

/// For the pause after a start, between two saves of the place, and between two looks at the setting.
const LONGEST_INTERVAL: Duration = Duration::from_secs(60);
const INTERVALS_PER_PERIOD: u32 = 50;
/// The logs are measured again this often in a period.
const LISTS_PER_PERIOD: u32 = 50;
const REST_AFTER_SHORTAGE: Duration = Duration::from_secs(1);

struct Scrubber {
    shard: Rc<Shard>,
    schedule: Schedule,
    pace: Pace,
    saved: Instant,
}

/// What one segment's turn has come to.
struct Turn {
    next: Place,
    /// What is left of its partition, in bytes.
    left: u64,
    pace: Pace,
}

fn period(shard: &Shard) -> Option<Duration> {
    let period_ms = shard.replicas.applied().config().scrub_period_ms;
    (period_ms > 0).then(|| Duration::from_millis(period_ms))
}

fn interval(period: Option<Duration>) -> Duration {
    let part = period.map_or(Duration::MAX, |period| period / INTERVALS_PER_PERIOD);
    part.clamp(Duration::from_millis(10), LONGEST_INTERVAL)
}

pub async fn run(shard: Rc<Shard>) {
    let path = shard.config.data_dir.join(SCRUB_FILE);
    let read = move |fs: &dyn Fs| fs.read(&path, 4096);
    let stored = disk::of_this_core().blocking(Priority::Normal, read).await;
    // Without it, a pass begins anew.
    let stored = (stored.ok().flatten()).and_then(|it| serde_json::from_slice(checked(&it)?).ok());
    let mut scrubber = Scrubber {
        schedule: stored.unwrap_or_else(|| Schedule::new(host::now_ms())),
        pace: Pace::default(),
        saved: host::now(),
        shard: shard.clone(),
    };
    scrubber.show(0.0);
    // A start has enough to read.
    host::sleep(interval(period(&shard))).await;
    while !shard.replicas.is_stopping() {
        let Some(period) = period(&shard) else {
            scrubber.show(0.0);
            host::sleep(LONGEST_INTERVAL).await;
            continue;
        };
        match scrubber.schedule.next(host::now_ms(), period) {
            Ok(place) => scrubber.read_on(place, period).await,
            Err(wait) => {
                scrubber.show(1.0);
                host::sleep(wait.min(LONGEST_INTERVAL)).await;
            }
        }
    }
}

impl Scrubber {
    fn show(&self, ratio: f64) {
        let progress = period(&self.shard).map(|_| Progress {
            scrubbed_since_ms: self.schedule.scrubbed_since_ms,
            ratio,
        });
        self.shard.scrub.progress.set(progress);
    }

    /// Until the pass ends, or the logs are due to be measured again.
    async fn read_on(&mut self, mut place: Place, period: Duration) {
        let (mut replicas, listed) = (list_replicas(&self.shard).await, host::now());
        let total = replicas.iter().map(|(_, cost)| cost).sum();
        replicas.retain(|(at, cost)| at.id >= place.id() && *cost > 0);
        let mut later: u64 = replicas.iter().map(|(_, cost)| cost).sum();
        for (at, mut left) in replicas {
            later -= left;
            place = place.within(at.id);
            if place.end.is_some() {
                let measure = move |owner: Rc<Shard>| async move {
                    let partition = owner.replicas.replica(at.id);
                    partition.map_or(0, |it| it.log.scrub_cost(place.offset))
                };
                left = self.shard.call(at.core, measure).await;
            }
            while place.id() == at.id {
                self.show(1.0 - ((later + left) as f64 / total as f64).min(1.0));
                let rate = (self.schedule).rate(total, later + left, host::now_ms(), period);
                self.pace.rate = Some(rate);
                let pace = self.pace;
                let turn = move |owner| take_turn(owner, place, pace);
                let Some(turn) = in_background(&self.shard, at.core, turn).await else {
                    // Another core may have begun to stop before this one.
                    host::sleep(REST_AFTER_SHORTAGE).await;
                    return;
                };
                (place, left, self.pace) = (turn.next, turn.left, turn.pace);
                self.schedule.advance(place);
                if host::since(self.saved) >= interval(Some(period)) {
                    self.save().await;
                }
                let is_current = self::period(&self.shard) == Some(period);
                if !is_current || host::since(listed) >= period / LISTS_PER_PERIOD {
                    return;
                }
            }
        }
        self.schedule.finish();
        tracing::debug!("the scrubber has read every segment");
        self.save().await;
    }

    async fn save(&mut self) {
        let (path, schedule) = (self.shard.config.data_dir.join(SCRUB_FILE), self.schedule);
        let save =
            move |fs: &dyn Fs| fs.replace(&path, &with_checksum(&serde_json::to_vec(&schedule)?));
        if !self.shard.replicas.is_stopping()
            && let Err(error) = disk::of_this_core().blocking(Priority::Normal, save).await
            && !is_shortage(&error)
        {
            tracing::warn!("cannot save {SCRUB_FILE}: {error}");
        }
        self.saved = host::now();
    }
}

/// Scrubs the segment at `place`. `None` if that is to be tried again later, or in the next run.
async fn take_turn(shard: Rc<Shard>, mut place: Place, mut pace: Pace) -> Option<Turn> {
    let (mut next, mut left) = (place.after_partition(), 0);
    if let Ok(partition) = shard.replicas.replica(place.id())
        && let Some(mut scrub) = partition.log.scrub_from(place.offset)
    {
        let end = *place.end.get_or_insert(partition.offsets().end);
        let goes_on = |_: &Scrub| !shard.replicas.is_stopping();
        match read_segment(&shard, &partition, &mut scrub, &mut pace, goes_on).await {
            Err(error) if is_shortage(&error) => return None,
            Err(error) => tracing::error!(
                "cannot scrub {}: {error}",
                partition.log.directory.display()
            ),
            Ok(()) => {}
        }
        if partition.log.check_readable().is_err() && !partition.log.has_failed() {
            // A truncation has replaced the log.
            return None;
        } else if scrub.end_offset() < end {
            place.offset = scrub.end_offset();
            (next, left) = (place, partition.log.scrub_cost(place.offset));
        }
    }
    (!shard.replicas.is_stopping()).then_some(Turn { next, left, pace })
}

/// The followers read each part while this replica reads the next.
pub async fn read_segment(
    shard: &Shard,
    partition: &Partition,
    scrub: &mut Scrub,
    pace: &mut Pace,
    mut goes_on: impl FnMut(&Scrub) -> bool,
) -> io::Result<()> {
    let mut digest = None;
    while goes_on(scrub) && !scrub.is_over() {
        let comparing = compare(shard, partition, digest, *pace);
        digest = zip(scrub.step(pace), comparing).await.0?;
    }
    compare(shard, partition, digest, *pace).await;
    Ok(())
}
