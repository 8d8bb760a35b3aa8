//! A share consumer's session with one broker: one fetch at a time, which accepts what the last brought.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use uuid::Uuid;

use crate::ids::Offset;
use crate::protocol::ErrorCode;
use crate::protocol::messages::acknowledge_type::ACCEPT;
use crate::protocol::messages::{ShareFetchRequest, ShareFetchResponse, SharePartitionData};
use crate::tools::client::{ShareSession, check_reason};
use crate::tools::loadgen::consumer::Group;
use crate::tools::loadgen::link::Lost;
use crate::tools::loadgen::outage::Service;
use crate::tools::loadgen::recorder::{Volume, record};
use crate::tools::loadgen::shared::{Demand, Shared};

/// The Java consumer's default.
pub const MAX_WAIT_MS: i32 = 500;

/// Records that a member holds in one partition.
struct Held {
    position: u32,
    ranges: Vec<Range<Offset>>,
    /// Of the batches that they completed.
    volume: Volume,
}

pub struct Lane {
    broker: usize,
    session: ShareSession,
    /// When the fetch that is owed an answer was sent.
    pub asked_at: Option<u64>,
    /// The positions that it reads from.
    asked: Vec<u32>,
    /// They are accepted by that fetch, or else by the next.
    held: Vec<Held>,
}

impl Lane {
    pub fn new(broker: usize, session: ShareSession) -> Self {
        Self {
            broker,
            session,
            asked_at: None,
            asked: Vec::new(),
            held: Vec::new(),
        }
    }

    pub fn holds_records(&self) -> bool {
        !self.held.is_empty()
    }

    pub fn fetch(
        &mut self,
        topic: Uuid,
        positions: Vec<u32>,
        now: u64,
        shared: &Shared,
    ) -> ShareFetchRequest {
        // One answer serves both, so where records may be slow to come, their wait would pass for
        // the acknowledgement's. Flat out, a fetch waits as Java's does.
        let is_flat_out = matches!(shared.demand, Demand::FlatOut { until } if now < until);
        let may_wait = is_flat_out || !self.session.has_acknowledgements();
        let wanted = positions.iter().map(|&it| (topic, it as i32)).collect();
        (self.asked_at, self.asked) = (Some(now), positions);
        let most = shared.workload.poll_records as i32;
        self.session
            .fetch(wanted, most, MAX_WAIT_MS * i32::from(may_wait))
    }

    pub fn read(
        &mut self,
        response: ShareFetchResponse,
        now: u64,
        group: &mut Group,
        shared: &mut Shared,
    ) -> Result<()> {
        match check_reason!(response needs Read, "the broker refused a share fetch") {
            Err(error) if error.is_retriable() => return Err(Lost(error.to_string()).into()),
            other => other?,
        }
        let answers = response.responses.into_iter().flat_map(|topic| {
            (topic.partitions.into_iter()).map(move |answer| (topic.topic_id, answer))
        });
        let answers = Vec::from_iter(answers);
        let asked_at = self.asked_at.take().unwrap_or(now);
        self.settle(&answers, asked_at..now, group, shared)?;
        // A full answer says nothing of the partitions that it leaves out.
        let is_empty = answers.iter().all(|it| it.1.acquired_records.is_empty());
        for &position in &self.asked {
            let failure = answers
                .iter()
                .find(|it| it.1.partition_index == position as i32);
            let code = failure.map_or(ErrorCode::NONE, |it| it.1.error_code);
            let cursor = &mut group.cursors[position as usize];
            if code.is_error() && (code.is_retriable() || code == ErrorCode::FENCED_STATE_EPOCH) {
                cursor.fail(&shared.network.trouble(Some(self.broker), now, code));
                shared.network.refresh()?;
                continue;
            } else if let Some((_, answer)) = failure {
                let topic = &shared.portions[group.portion].topic;
                check_reason!(answer needs Read, "the broker refused to read {topic}-{position}")?;
            }
            cursor.note_end(is_empty, now);
            if let Some(trouble) = cursor.trouble.take() {
                shared.note_outage(Service::Reads, trouble, (group.portion, position), true);
            }
        }
        let mut acquired = answers
            .into_iter()
            .filter(|it| !it.1.acquired_records.is_empty());
        acquired.try_for_each(|(topic, answer)| self.take(topic, answer, now, group, shared))
    }

    /// Takes in the answers to the acknowledgements.
    fn settle(
        &mut self,
        answers: &[(Uuid, SharePartitionData)],
        wait: Range<u64>,
        group: &mut Group,
        shared: &mut Shared,
    ) -> Result<()> {
        for Held {
            position,
            ranges,
            volume,
        } in self.held.drain(..)
        {
            let answer = answers
                .iter()
                .find(|it| it.1.partition_index == position as i32);
            let code = answer
                .context("the broker did not answer an acknowledgement")?
                .1
                .acknowledge_error_code;
            let records = ranges.iter().map(|it| it.end.since(it.start) as u64).sum();
            let cursor = &mut group.cursors[position as usize];
            cursor.note_end(false, wait.end);
            shared.read += volume.records;
            if code.is_error() {
                let is_passing = code.is_retriable()
                    || matches!(
                        code,
                        ErrorCode::INVALID_RECORD_STATE | ErrorCode::FENCED_STATE_EPOCH
                    );
                ensure!(is_passing, "the broker refused an acknowledgement ({code})");
                shared.recorder.coordination.unconfirmed_records += records;
                continue;
            }
            cursor.deliveries.accept(&ranges);
            shared.recorder.consumed(wait.end, volume);
            if let Some(counts) = shared.recorder.coordination_at(wait.start) {
                record(&mut counts.acknowledgements, wait.clone(), records);
            }
        }
        Ok(())
    }

    fn take(
        &mut self,
        topic: Uuid,
        answer: SharePartitionData,
        now: u64,
        group: &mut Group,
        shared: &mut Shared,
    ) -> Result<()> {
        let partition = answer.partition_index;
        let cursor = group.cursors.get_mut(partition as usize);
        let cursor = cursor.context("the broker answered for another partition")?;
        let mut ranges = Vec::new();
        for it in answer.acquired_records {
            let (first, last) = (it.first_offset, it.last_offset);
            ensure!(
                first.is_some() && (first..Offset::MAX).contains(&last),
                "the broker acquired offsets {first} to {last}"
            );
            self.session
                .acknowledge((topic, partition), first..=last, ACCEPT);
            ranges.push(first..last.next());
        }
        let (records, mut volume) = (answer.records.into_bytes(), Volume::default());
        for batch in cursor.deliveries.deliver(&ranges, &records) {
            volume += cursor.verify(partition, batch, now, shared);
        }
        self.held.push(Held {
            position: partition as u32,
            ranges,
            volume,
        });
        Ok(())
    }

    /// Its session is lost. What it held may have been accepted, or may come again.
    pub fn abandon(self, shared: &mut Shared) {
        for Held { ranges, volume, .. } in self.held {
            shared.read += volume.records;
            let records = ranges.iter().map(|it| it.end.since(it.start) as u64);
            shared.recorder.coordination.unconfirmed_records += records.sum::<u64>();
        }
    }
}
