//! Reads the log for a share partition, and acquires what a fetch may have of it.

use std::rc::Rc;

use super::partition::{SharePartition, Ticket};
use super::stretch::Stretch;
use crate::ids::Offset;
use crate::metrics::{self, Counter};
use crate::protocol::messages::AcquiredRecords;
use crate::protocol::{ErrorCode, Records};
use crate::shard::{Claim, Need};
use crate::share::{Rules, Taking, Window};
use crate::storage::{Isolation, Reader};

const READ_BYTES_MIN: usize = 64 << 10;
const READ_BYTES_MAX: usize = 1 << 20;
/// So that a long run of aborted records does not hold the core.
const READS_PER_FETCH: usize = 8;

/// What a fetch has got from one partition.
#[derive(Default)]
pub struct Acquired {
    /// Whole batches, which may have other records too.
    pub records: Records,
    pub ranges: Vec<AcquiredRecords>,
}

impl SharePartition {
    pub fn reads_committed(&self) -> bool {
        let image = self.shard.announced.borrow();
        image.group_config(&self.key.group).delivery.read_committed
    }

    fn reader(&self, reads_committed: bool) -> Reader<'_> {
        self.partition.log.reader(match reads_committed {
            true => Isolation::Stable,
            false => Isolation::HighWatermark,
        })
    }

    /// In a cluster, records go out only after a write has shown that this node still leads.
    fn confirms(&self) -> bool {
        self.shard.config.is_clustered()
    }

    /// How many bytes a fetch would find now, counted until there are `enough`. An error of
    /// `NONE` ends a fetch's wait, and no more.
    pub fn readable_bytes(
        &self,
        rules: &Rules,
        reads_committed: bool,
        enough: usize,
    ) -> Result<usize, ErrorCode> {
        if self.partition.check_leads().is_err()
            || self.partition.leader_epoch() != self.leader_epoch
        {
            self.check_current()?;
        }
        self.end.get().map_or(Ok(()), Err)?;
        self.partition.log.check_readable()?;
        let is_paused = self.is_in_doubt.get()
            || self.is_reading.get()
            || self.writers.is_failing() && self.confirms();
        match self.ask(|window| window.next_offset(rules)).flatten() {
            Some(offset) if !is_paused => {
                let offset = offset.max(self.partition.offsets().start);
                Ok(self
                    .reader(reads_committed)
                    .readable_bytes(offset, enough)?)
            }
            _ => Ok(0),
        }
    }

    pub fn follow_log_start(self: &Rc<Self>, rules: &Rules) {
        let log_start = self.partition.offsets().start;
        if self.ask(|window| window.start() < log_start) == Some(true) {
            self.change(rules, |window, _| window.skip_to(log_start));
        }
    }

    /// If it gives a ticket, the records may go out only once that is stored.
    pub async fn acquire(
        self: &Rc<Self>,
        mut taking: Taking,
        rules: &Rules,
        claim: Claim,
    ) -> (Result<(Records, Option<Ticket>), ErrorCode>, Taking) {
        let (generation, reads_committed) = (self.generation.get(), self.reads_committed());
        let (mut records, mut outcome) = (Records::default(), Ok(true));
        for reads in 0..=READS_PER_FETCH {
            self.follow_log_start(rules);
            let take = |window: &mut Window, _: &mut _| {
                self.take(window, &mut taking, rules, reads_committed, &mut records)
            };
            let Some((Some(offset), _)) = self.change(rules, take) else {
                break;
            };
            if reads < READS_PER_FETCH {
                outcome = self
                    .read(offset, taking.records_left, reads_committed, claim)
                    .await;
            }
            if generation != self.generation.get() {
                taking.ranges.clear();
                return (Ok(Default::default()), taking);
            } else if outcome != Ok(true) {
                break;
            }
        }
        let next = self.ask(|window| window.next_offset(rules).unwrap_or(window.end()));
        let is_useful =
            |it: &Stretch| it.charge.is_some() && next.and_then(|next| it.find(next)).is_some();
        self.stretch.borrow_mut().take_if(|it| !is_useful(it));
        if taking.ranges.is_empty() {
            return (outcome.map(|_| Default::default()), taking);
        }
        let ticket = self.change(rules, |window, tally| {
            let counts = taking
                .ranges
                .iter()
                .map(|it| it.last_offset.since(it.first_offset) + 1);
            tally.delivered += counts.sum::<i64>() as u64;
            self.confirms().then(|| window.touch())
        });
        let ticket = ticket.and_then(|(touched, ticket)| touched.map(|()| ticket));
        (Ok((records, ticket)), taking)
    }

    /// Takes from what has been read. Gives the offset at which it needs more, if it does.
    fn take(
        &self,
        window: &mut Window,
        taking: &mut Taking,
        rules: &Rules,
        reads_committed: bool,
        records: &mut Records,
    ) -> Option<Offset> {
        let stretch = self.stretch.borrow();
        let Some(stretch) = stretch
            .as_ref()
            .filter(|it| it.reads_committed == reads_committed)
        else {
            return window.next_offset_for(taking, rules);
        };
        let mut picker = stretch.picker(records);
        let missing = loop {
            let offset = window.next_offset_for(taking, rules);
            let Some((offset, batch)) = offset.and_then(|it| Some((it, stretch.find(it)?))) else {
                break offset;
            };
            if window.offer(offset, &batch.extent, taking, rules) {
                picker.pick(batch);
            }
        };
        picker.close();
        missing
    }

    /// Replaces the stretch, and says whether the log had anything.
    async fn read(
        &self,
        offset: Offset,
        record_count: usize,
        reads_committed: bool,
        claim: Claim,
    ) -> Result<bool, ErrorCode> {
        let wanted = record_count.saturating_mul(2 * self.record_bytes.get());
        let (reader, size) = (
            self.reader(reads_committed),
            wanted.clamp(READ_BYTES_MIN, READ_BYTES_MAX),
        );
        let (records, aborted) = match reader.read_cached(offset, size, true)? {
            Some(records) if records.is_empty() => return Ok(false),
            Some(records) if !reads_committed || !reader.has_aborts_from(offset) => {
                metrics::count(Counter::CacheHits, 1);
                (records, Vec::new())
            }
            _ if self.is_reading.replace(true) => return Ok(false),
            _ => {
                metrics::count(Counter::CacheMisses, 1);
                let memory = &self.shard.responses;
                // Boxed, so that fetches at the tail do not carry the disk path's large futures.
                let read = Box::pin(async {
                    if !memory.is_next(claim, Need::Read) && !memory.room(claim, Need::Read).await {
                        return Ok(Default::default());
                    }
                    let _charge = memory.charge_read(size, claim.recipient);
                    match reads_committed {
                        true => reader.read_with_aborts(offset, size, true).await,
                        false => Ok((reader.read(offset, size, true).await?, Vec::new())),
                    }
                });
                let read = read.await;
                self.is_reading.set(false);
                self.offering.notify();
                match read {
                    // Retention has been faster, and the next fetch starts further on.
                    Err(crate::storage::Error::OffsetOutOfRange) => return Ok(false),
                    read => read?,
                }
            }
        };
        if records.is_empty() {
            return Ok(false);
        }
        let mut stretch = Stretch::new(offset, records, &aborted, reads_committed);
        self.record_bytes.set(stretch.bytes_per_record());
        self.stretch.take();
        stretch.charge = self.partition.log.store.charge_read_ahead(stretch.bytes());
        self.stretch.replace(Some(stretch));
        Ok(true)
    }
}
