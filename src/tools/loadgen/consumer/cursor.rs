//! How far a group has read each partition, whichever of its consumers has it.

use anyhow::{Result, ensure};
use mio::Token;

use crate::batch::{self, Header};
use crate::ids::Offset;
use crate::protocol::messages::PartitionData;
use crate::tools::client::{check_code, without_aborted};
use crate::tools::loadgen::check::{Arrivals, Ledger};
use crate::tools::loadgen::network::client_and_broker;
use crate::tools::loadgen::outage::{Service, Trouble};
use crate::tools::loadgen::payload::Partial;
use crate::tools::loadgen::queue::Deliveries;
use crate::tools::loadgen::recorder::Volume;
use crate::tools::loadgen::shared::{Material, Shared};

/// A group's part in one portion.
pub struct Group {
    pub portion: usize,
    /// By position.
    pub cursors: Vec<Cursor>,
    /// That of the last rebalance that was counted.
    pub generation: i32,
    /// Its consumers' places among the worker's.
    pub consumers: std::ops::Range<usize>,
}

#[derive(Default)]
pub struct Cursor {
    pub arrivals: Arrivals,
    /// Only in a share group, which uses none of the offsets.
    pub deliveries: Deliveries,
    /// Where the next fetch begins. A rebalance may move it back.
    pub offset: Offset,
    /// The highest that the coordinator has acknowledged.
    pub committed: Offset,
    /// When the member that has it joined, to tell late news from new.
    pub assigned_at: u64,
    /// The connection whose answer counts. Others were asked before a change of leader or member.
    pub asked_by: Option<Token>,
    pub trouble: Option<Trouble>,
    pub awaits_leaders: bool,
    owner: Option<usize>,
    checked_to: Offset,
    high_watermark: Offset,
    partial: Option<Partial>,
    /// The times of the first and the latest of an unbroken series of answers that it has no more.
    at_end: Option<(u64, u64)>,
}

impl Group {
    /// `token` is that of the connection that answered.
    pub fn read(
        &mut self,
        position: u32,
        answer: PartitionData,
        token: Token,
        now: u64,
        shared: &mut Shared,
    ) -> Result<()> {
        let cursor = &mut self.cursors[position as usize];
        if cursor.asked_by != Some(token) {
            return Ok(());
        }
        let (topic, partition, offset) = (
            &shared.portions[self.portion].topic,
            answer.partition_index,
            cursor.offset,
        );
        if answer.error_code.is_error() && answer.error_code.is_retriable() {
            let broker = Some(client_and_broker(token).1);
            cursor.fail(&shared.network.trouble(broker, now, answer.error_code));
            return shared.network.refresh();
        }
        check_code!(
            answer,
            "the broker refused to read {topic}-{partition} at offset {offset}"
        )?;
        if let Some(trouble) = cursor.trouble.take() {
            shared.note_outage(Service::Reads, trouble, (self.portion, position), true);
        }
        cursor.high_watermark = answer.high_watermark;
        cursor.note_end(
            answer.records.is_empty() && offset >= answer.high_watermark,
            now,
        );
        let aborted = answer.aborted_transactions.unwrap_or_default();
        let records = without_aborted(answer.records.into_bytes(), aborted);
        cursor.check(partition, &records, now, shared);
        // Only a batch that was cut off at the size limit may leave the cursor where it was.
        let is_cut_off = Header::read(&records)
            .is_none_or(|header| header.is_plausible() && header.size() > records.len());
        ensure!(
            cursor.offset > offset || is_cut_off,
            "the broker's answer for partition {partition} holds no batch at offset {offset}"
        );
        Ok(())
    }
}

impl Cursor {
    pub fn with(arrivals: Arrivals) -> Self {
        Self {
            arrivals,
            ..Self::default()
        }
    }

    pub fn note_end(&mut self, has_no_more: bool, now: u64) {
        self.at_end = has_no_more.then(|| (self.at_end.map_or(now, |(first, _)| first), now));
    }

    fn check(&mut self, partition: i32, records: &[u8], now: u64, shared: &mut Shared) {
        let (mut volume, has_transactions) =
            (Volume::default(), shared.workload.has_transactions());
        let is_rereading = self.offset < self.checked_to;
        for (header, batch) in batch::batches(records) {
            let next = header.next_offset();
            self.offset = self.offset.max(next);
            if has_transactions && (header.is_control() || header.record_count() == 0) {
                continue;
            }
            if is_rereading && next <= self.checked_to {
                if let Some(counts) = shared.recorder.coordination_at(now) {
                    counts.reread_records += header.record_count().max(0) as u64;
                }
                continue;
            }
            volume += self.verify(partition, (header, batch), now, shared);
        }
        self.checked_to = self.checked_to.max(self.offset);
        if volume.records > 0 {
            shared.recorder.consumed(now, volume);
            shared.read += volume.records;
        }
    }

    /// Compares a batch with what was sent, and records its latency. Returns what is new in it.
    pub fn verify(
        &mut self,
        partition: i32,
        batch: (&Header, &[u8]),
        now: u64,
        shared: &mut Shared,
    ) -> Volume {
        let (mut volume, fixed) = (Volume::default(), shared.fixed_volume(1));
        let (recorder, arrivals) = (&mut shared.recorder, &mut self.arrivals);
        match &shared.material {
            Material::Batches(payload) => {
                payload.read(partition, batch, &mut self.partial, arrivals, |due| {
                    recorder.arrived(due, now, fixed.records);
                    volume += fixed;
                });
            }
            Material::Records(contents) => {
                volume.batches += 1;
                contents.read(batch.1, arrivals, |due, bytes| {
                    recorder.arrived(due, now, 1);
                    volume.records += 1;
                    volume.bytes += bytes as u64;
                });
            }
        }
        volume
    }

    pub fn give_to(&mut self, client: usize) {
        (self.owner, self.asked_by, self.at_end) = (Some(client), None, None);
    }

    pub fn release(&mut self, client: usize) {
        if self.is_owned_by(client) {
            (self.owner, self.asked_by) = (None, None);
        }
    }

    pub fn is_owned_by(&self, client: usize) -> bool {
        self.owner == Some(client)
    }

    /// Whether this client should fetch it now.
    pub fn is_for(&self, client: usize) -> bool {
        self.is_owned_by(client) && !self.awaits_leaders
    }

    /// Sets it aside until the leaders have been looked up.
    pub fn fail(&mut self, trouble: &Trouble) {
        self.trouble.get_or_insert_with(|| trouble.clone());
        (self.awaits_leaders, self.asked_by, self.at_end) = (true, None, None);
    }

    /// Whether nothing more can be expected, given that the producers stopped at `since`.
    /// A record is lost when the broker has said for `patience` that it has no more.
    pub fn is_finished(&self, ledger: &Ledger, since: u64, patience: u64) -> bool {
        (self.checked_to >= self.high_watermark && self.arrivals.stamps() >= ledger.stamps())
            || (self.at_end).is_some_and(|(first, latest)| latest > first.max(since) + patience)
    }
}
