//! A share partition's own task: it reads the state, expires locks, and ends it when it is idle.

use std::rc::Rc;
use std::time::{Duration, Instant};

use futures_lite::FutureExt;

use super::partition::{Loaded, SharePartition};
use crate::config::AutoOffsetReset;
use crate::host;
use crate::ids::{Offset, Timestamp};
use crate::protocol::messages::{ReadState, ReadStateSummary, WriteState};
use crate::protocol::{ErrorCode, Refusal};
use crate::share::Window;
use crate::storage::Isolation;

const TICK: Duration = Duration::from_secs(5);
const IDLE_LIMIT: Duration = Duration::from_secs(60);
/// How long a fetch waits for the coordinator, whatever wait it has asked for.
const STARTING_WAIT: Duration = Duration::from_secs(1);
pub const FIRST_RETRY_DELAY: Duration = Duration::from_millis(5);
pub const LONGEST_RETRY_DELAY: Duration = Duration::from_millis(250);

impl SharePartition {
    /// A fetch has come, whose session has had this partition since `since`.
    pub fn note_use(&self, since: Instant, now: Instant) {
        self.used_at.set(now);
        if since >= self.doubted_at.get() {
            self.doubted_at.set(now);
            self.starting_since.set(Some(now));
            self.is_in_doubt.set(true);
            self.work.notify();
        }
    }

    pub async fn started(&self) {
        if let Some(since) = self.starting_since.get() {
            let is_over = || self.starting_since.get().is_none() || self.end.get().is_some();
            let over = self.offering.until_true(is_over);
            over.or(host::sleep_until(since + STARTING_WAIT)).await;
        }
    }

    pub async fn live(self: Rc<Self>) {
        let (mut delay, mut look_at) = (FIRST_RETRY_DELAY, host::now() + TICK);
        while self.check_current().is_ok() {
            let is_loaded = self.loaded.borrow().is_some();
            if !is_loaded || self.is_in_doubt.get() {
                let outcome = match is_loaded {
                    true => self.verify().await,
                    false => Box::pin(self.load()).await,
                };
                let is_settled = self.loaded.borrow().is_some() && !self.is_in_doubt.get();
                if is_settled || outcome.is_err() {
                    self.starting_since.set(None);
                    self.offering.notify();
                }
                delay = match outcome {
                    Ok(()) => FIRST_RETRY_DELAY,
                    Err(refusal) => {
                        tracing::debug!("cannot read the state of {:?}: {refusal:?}", self.key);
                        host::sleep(delay).await;
                        LONGEST_RETRY_DELAY.min(2 * delay)
                    }
                };
            } else {
                self.rest_until(look_at).await;
            }
            let (rules, now) = (self.rules(), host::now());
            self.change(&rules, |window, tally| window.expire(now, &rules, tally));
            if now >= look_at {
                look_at = now + TICK;
                self.look_around().await;
            }
        }
    }

    async fn rest_until(&self, latest: Instant) {
        let next = || {
            self.ask(Window::next_expiry)
                .flatten()
                .map_or(latest, |it| it.min(latest))
        };
        let alarm = next();
        self.alarm.set(alarm);
        let has_work =
            || self.loaded.borrow().is_none() || self.is_in_doubt.get() || next() < alarm;
        self.work
            .until_true(has_work)
            .or(host::sleep_until(alarm))
            .await;
    }

    async fn look_around(&self) {
        let idle = host::since(self.used_at.get());
        if idle >= TICK {
            self.stretch.take();
        }
        let is_busy = |it: &Window| it.pending() != (0, 0) || it.stored_version() < it.version();
        match self.ask(is_busy) {
            None if idle >= TICK => self.finish(ErrorCode::NONE),
            Some(false) if idle >= IDLE_LIMIT => self.finish(ErrorCode::NONE),
            // Without writes it would never learn of a reset. The limits may have changed too.
            Some(_) => {
                self.offering.notify();
                if !self.writers.take_success() {
                    let _ = self.verify().await;
                }
            }
            None => {}
        }
    }

    /// Drops the window if the coordinator has another state by now.
    async fn verify(&self) -> Result<(), Refusal> {
        let asked = ReadStateSummary {
            partition: self.key.index,
            leader_epoch: self.leader_epoch,
        };
        let doubted_at = self.doubted_at.get();
        let summary = self.shard.ask_share_coordinator(&self.key, asked).await?;
        let incarnation = self.loaded.borrow().as_ref().map(|it| it.incarnation);
        if summary.leader_epoch > self.leader_epoch {
            self.finish(ErrorCode::FENCED_LEADER_EPOCH);
        } else if incarnation.is_some_and(|own| own != summary.incarnation) {
            self.unload();
        } else if doubted_at == self.doubted_at.get() {
            self.is_in_doubt.set(false);
        }
        Ok(())
    }

    /// It may succeed and load nothing, and is then called again.
    async fn load(self: &Rc<Self>) -> Result<(), Refusal> {
        let (key, leader_epoch) = (&self.key, self.leader_epoch);
        let asked = ReadState {
            partition: key.index,
            leader_epoch,
        };
        self.doubted_at.set(host::now());
        self.is_in_doubt.set(false);
        let state = self.shard.ask_share_coordinator(key, asked).await;
        let state = state.inspect_err(|refusal| {
            if refusal.code == ErrorCode::FENCED_LEADER_EPOCH {
                self.finish(refusal.code);
            }
        })?;
        let start = match state.start_offset.is_some() {
            true => state.start_offset,
            false => self.first_offset().await?,
        };
        self.check_current()?;
        let (rules, log_end) = (self.rules(), self.partition.offsets().end);
        let window = Window::new(start, &state.state_batches, &rules);
        // After a loss, other records may have the offsets of those that the group is done with.
        let shared_history = self.partition.end_of_epoch(state.written_in);
        let valid_end = shared_history.map_or(log_end, |(_, end)| end.min(log_end));
        let is_ahead = window.end() > valid_end;
        // Where the group starts must be on record before anything is delivered.
        if is_ahead || state.start_offset.is_none() {
            let write = WriteState {
                partition: key.index,
                state_epoch: state.state_epoch,
                leader_epoch,
                start_offset: start,
                incarnation: state.incarnation,
                truncate_at: if is_ahead { valid_end } else { Offset::NONE },
                ..Default::default()
            };
            self.shard.ask_share_coordinator(key, write).await?;
            if is_ahead {
                let (group, log) = (&key.group, self.partition.log.directory.display());
                tracing::info!(
                    "share group {group:?} was ahead of {log}, and goes on from offset {valid_end}"
                );
                return Ok(());
            }
            self.check_current()?;
        }
        self.loaded.replace(Some(Loaded {
            window,
            state_epoch: state.state_epoch,
            incarnation: state.incarnation,
        }));
        Ok(())
    }

    /// By `share.auto.offset.reset`.
    async fn first_offset(&self) -> Result<Offset, ErrorCode> {
        let (image, partition) = (self.shard.image(), &self.partition);
        let latest = partition.offsets().high_watermark;
        match image
            .group_config(&self.key.group)
            .delivery
            .auto_offset_reset
        {
            AutoOffsetReset::Earliest => Ok(partition.offsets().start),
            _ if !partition.is_watermark_current() => Err(ErrorCode::OFFSET_NOT_AVAILABLE),
            AutoOffsetReset::Latest => Ok(latest),
            AutoOffsetReset::ByDuration(age) => {
                let since =
                    host::now_ms().saturating_sub(age.as_millis().try_into().unwrap_or(i64::MAX));
                let reader = partition.log.reader(Isolation::HighWatermark);
                let found = reader.find_timestamp(since.max(Timestamp::ZERO)).await?;
                Ok(found.map_or(latest, |found| found.offset))
            }
        }
    }
}
