//! One consumer's connection to one broker.

use anyhow::{Context, Result, ensure};

use super::check::{Arrivals, Digest};
use super::link::Link;
use super::pacing::SECOND;
use super::payload::{Partial, Payload};
use super::recorder::Recorder;
use crate::batch;
use crate::ids::Offset;
use crate::protocol::messages::{FetchPartition, FetchRequest, FetchTopic, PartitionData};
use crate::tools::client::check_code;

// The Java consumer's defaults.
const MAX_WAIT_MS: i32 = 500;
const MAX_BYTES: i32 = 50 << 20;
const PARTITION_MAX_BYTES: i32 = 1 << 20;

/// A record is lost when the broker has said for this long that it has no more.
const PATIENCE: u64 = 2 * SECOND;

pub struct Consumer {
    pub link: Link<FetchRequest>,
    /// In ascending order of partition.
    pub cursors: Vec<Cursor>,
    request: FetchRequest,
    batch_records: u64,
    fetches: usize,
    awaiting_answer: bool,
    /// The times of the first and the latest of an unbroken series of empty answers.
    empty_answers: Option<(u64, u64)>,
}

pub struct Cursor {
    pub partition: i32,
    pub arrivals: Arrivals,
    offset: Offset,
    high_watermark: Offset,
    partial: Option<Partial>,
}

impl Consumer {
    pub fn new(
        link: Link<FetchRequest>,
        topic: &str,
        partitions: &[i32],
        batch_records: u32,
    ) -> Self {
        let cursor = |&partition| Cursor {
            partition,
            arrivals: Arrivals::default(),
            offset: Offset::ZERO,
            high_watermark: Offset::ZERO,
            partial: None,
        };
        Self {
            link,
            cursors: partitions.iter().map(cursor).collect(),
            request: FetchRequest {
                max_wait_ms: MAX_WAIT_MS,
                min_bytes: 1,
                max_bytes: MAX_BYTES,
                topics: vec![FetchTopic {
                    topic: topic.to_owned(),
                    ..Default::default()
                }],
                ..Default::default()
            },
            batch_records: batch_records.into(),
            fetches: 0,
            awaiting_answer: false,
            empty_answers: None,
        }
    }

    /// Returns whether there is more to do at once.
    pub fn advance(&mut self, payload: &Payload, recorder: &mut Recorder) -> Result<bool> {
        self.link.read(|response, now| {
            check_code!(response, "the broker refused a fetch")?;
            let mut is_empty = true;
            for answer in response
                .responses
                .into_iter()
                .flat_map(|topic| topic.partitions)
            {
                let found = self
                    .cursors
                    .binary_search_by_key(&answer.partition_index, |cursor| cursor.partition);
                let cursor = &mut self.cursors[found
                    .ok()
                    .context("the broker answered for another partition")?];
                is_empty &= answer.records.is_empty();
                cursor.read(answer, payload, |due| {
                    recorder.consumed(due, now, self.batch_records)
                })?;
            }
            self.empty_answers =
                is_empty.then(|| (self.empty_answers.map_or(now, |(first, _)| first), now));
            self.awaiting_answer = false;
            Ok(())
        })?;
        if !self.awaiting_answer {
            self.fetch();
        }
        self.link.write()?;
        Ok(self.link.is_ready())
    }

    fn fetch(&mut self) {
        let partitions = &mut self.request.topics[0].partitions;
        partitions.clear();
        partitions.extend(self.cursors.iter().map(|cursor| FetchPartition {
            partition: cursor.partition,
            fetch_offset: cursor.offset,
            partition_max_bytes: PARTITION_MAX_BYTES,
            ..Default::default()
        }));
        // A full answer leaves out the last partitions, so each gets its turn at the front.
        partitions.rotate_left(self.fetches % self.cursors.len());
        self.fetches += 1;
        self.link.enqueue(&self.request);
        self.awaiting_answer = true;
    }

    /// Whether nothing more can be expected, given that the producers stopped at `since`.
    pub fn is_finished(&self, acknowledged: &[Digest], since: u64) -> bool {
        let has_all = |cursor: &Cursor| {
            cursor.offset >= cursor.high_watermark
                && cursor.arrivals.batches() >= acknowledged[cursor.partition as usize].batches
        };
        self.empty_answers
            .is_some_and(|(first, latest)| latest > first.max(since) + PATIENCE)
            || self.cursors.iter().all(has_all)
    }
}

impl Cursor {
    fn read(
        &mut self,
        answer: PartitionData,
        payload: &Payload,
        mut arrived: impl FnMut(u64),
    ) -> Result<()> {
        let Self {
            partition, offset, ..
        } = *self;
        check_code!(
            answer,
            "the broker refused to read partition {partition} at offset {offset}"
        )?;
        self.high_watermark = answer.high_watermark;
        let records = answer.records.into_bytes();
        for batch in batch::batches(&records) {
            payload.read(
                partition,
                batch,
                &mut self.partial,
                &mut self.arrivals,
                &mut arrived,
            );
            self.offset = self.offset.max(batch.0.next_offset());
        }
        // Only a batch that was cut off at the size limit may leave the cursor where it was.
        let is_cut_off = batch::Header::read(&records)
            .is_none_or(|header| header.is_plausible() && header.size() > records.len());
        ensure!(
            self.offset > offset || is_cut_off,
            "the broker's answer for partition {partition} holds no batch at offset {offset}"
        );
        Ok(())
    }
}
