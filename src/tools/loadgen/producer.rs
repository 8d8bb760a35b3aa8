//! One producer's connection to one broker.

use std::collections::VecDeque;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::check::Digest;
use super::link::Link;
use super::pacing::{self, Timetable};
use super::payload::{Identity, Payload};
use super::recorder::Recorder;
use super::stamp::Stamp;
use super::workload::Workload;
use crate::ids::Offset;
use crate::protocol::messages::{PartitionProduceData, ProduceRequest, TopicProduceData};
use crate::tools::client::{Acks, check};

/// A backlog is written in requests of about this size, whatever the workload's are.
const FILL_REQUEST_SIZE: u64 = 512 << 10;

/// When producers may send.
#[derive(Clone, Copy)]
pub enum Demand {
    Idle,
    Fill {
        batches: u64,
    },
    FlatOut {
        until: u64,
    },
    /// The first `released` requests of the timetable have fallen due.
    Paced {
        timetable: Timetable,
        released: u64,
    },
}

/// What the producers of one thread have in common.
pub struct Production {
    pub demand: Demand,
    /// Requests whose answers are awaited.
    pub in_flight: u64,
    /// Requests of the timetable that were sent.
    pub paced: u64,
    /// By partition.
    pub acknowledged: Vec<Digest>,
    workload: Workload,
    request: ProduceRequest,
}

/// Takes its partitions in turn, so a batch's number gives its partition and its sequence there.
pub struct Producer {
    pub link: Link<ProduceRequest>,
    /// Among the producers of its thread.
    position: usize,
    identity: Option<Identity>,
    rotation: Rotation,
    batches_sent: u64,
    paced: u64,
    in_flight: VecDeque<Sent>,
}

pub struct Rotation {
    /// Among the producers of the whole run.
    pub producer: u32,
    /// In ascending order.
    pub partitions: Arc<[i32]>,
    /// How many of them to skip at first.
    pub first: u64,
}

struct Sent {
    first_batch: u64,
    batches: u64,
    due: u64,
}

impl Production {
    pub fn new(workload: &Workload, topic: &str, timeout_ms: i32) -> Self {
        Self {
            demand: Demand::Idle,
            in_flight: 0,
            paced: 0,
            acknowledged: vec![Digest::default(); workload.partitions as usize],
            workload: workload.clone(),
            request: ProduceRequest {
                acks: workload.acks as i16,
                timeout_ms,
                topic_data: vec![TopicProduceData {
                    name: topic.to_owned(),
                    ..Default::default()
                }],
                ..Default::default()
            },
        }
    }

    pub fn is_finished(&self) -> bool {
        self.in_flight == 0
            && match self.demand {
                Demand::Fill { batches } => batches == 0,
                Demand::Paced { released, .. } => self.paced == released,
                Demand::Idle | Demand::FlatOut { .. } => true,
            }
    }
}

impl Producer {
    pub fn new(
        link: Link<ProduceRequest>,
        position: usize,
        identity: Option<Identity>,
        rotation: Rotation,
    ) -> Self {
        Self {
            link,
            position,
            identity,
            rotation,
            batches_sent: 0,
            paced: 0,
            in_flight: VecDeque::new(),
        }
    }

    /// Returns whether there is more to do at once.
    pub fn advance(
        &mut self,
        production: &mut Production,
        payload: &mut Payload,
        recorder: &mut Recorder,
    ) -> Result<bool> {
        self.read_answers(production, recorder)?;
        self.enqueue_requests(production, payload);
        self.link.write()?;
        // With acks=0 a request is done once the socket has taken it.
        if production.workload.acks == Acks::None
            && self.link.is_flushed()
            && !self.in_flight.is_empty()
        {
            let now = pacing::now();
            for sent in self.in_flight.drain(..) {
                for batch in sent.first_batch..sent.first_batch + sent.batches {
                    let (partition, stamp) = self.rotation.place(batch, sent.due);
                    production.acknowledged[partition as usize].add(stamp, Offset::NONE);
                }
                sent.finish(now, production, recorder);
            }
            return Ok(true);
        }
        Ok(self.link.is_ready())
    }

    fn read_answers(&mut self, production: &mut Production, recorder: &mut Recorder) -> Result<()> {
        self.link.read(|response, now| {
            let sent = self
                .in_flight
                .pop_front()
                .context("the broker answered a request with acks=0")?;
            let answers = response
                .responses
                .first()
                .map_or(&[][..], |topic| &topic.partition_responses);
            ensure!(
                answers.len() as u64 == sent.batches,
                "the broker did not answer for each partition"
            );
            for answer in answers {
                check(answer.error_code, || {
                    let (index, reason) = (answer.index, answer.error_message.as_ref());
                    let reason = reason.map_or(String::new(), |reason| format!(": {reason:?}"));
                    format!("the broker refused a batch for partition {index}{reason}")
                })?;
                let batch = self
                    .rotation
                    .find(answer.index, &sent)
                    .context("the broker answered for another partition")?;
                let (partition, stamp) = self.rotation.place(batch, sent.due);
                production.acknowledged[partition as usize].add(stamp, answer.base_offset);
            }
            sent.finish(now, production, recorder);
            Ok(())
        })
    }

    fn enqueue_requests(&mut self, production: &mut Production, payload: &mut Payload) {
        let mut now = None;
        while self.in_flight.len() < production.workload.in_flight as usize {
            let now = *now.get_or_insert_with(pacing::now);
            let Some(sent) = self.take_turn(production, now) else {
                return;
            };
            let batches = (sent.first_batch..sent.first_batch + sent.batches).map(|batch| {
                let (index, stamp) = self.rotation.place(batch, sent.due);
                PartitionProduceData {
                    index,
                    records: payload.batch(index, stamp, self.identity),
                }
            });
            production.request.topic_data[0]
                .partition_data
                .extend(batches);
            self.link.enqueue(&production.request);
            production.request.topic_data[0].partition_data.clear();
            production.in_flight += 1;
            self.batches_sent += sent.batches;
            self.in_flight.push_back(sent);
        }
    }

    /// The next request, if the demand allows one.
    fn take_turn(&mut self, production: &mut Production, now: u64) -> Option<Sent> {
        let workload = &production.workload;
        let mut sent = Sent {
            first_batch: self.batches_sent,
            batches: workload.batches_per_request.into(),
            due: now,
        };
        match &mut production.demand {
            Demand::Fill {
                batches: left @ 1..,
            } => {
                let fitting = FILL_REQUEST_SIZE
                    / (workload.record_size.0 * u64::from(workload.batch_records));
                sent.batches = fitting
                    .clamp(1, self.rotation.partitions.len() as u64)
                    .min(*left);
                *left -= sent.batches;
            }
            Demand::FlatOut { until } if now < *until => {}
            Demand::Paced {
                timetable,
                released,
            } if self.owed(timetable, *released) > 0 => {
                sent.due = timetable.due_for(self.position, self.paced);
                self.paced += 1;
                production.paced += 1;
            }
            _ => return None,
        }
        Some(sent)
    }

    fn owed(&self, timetable: &Timetable, released: u64) -> u64 {
        released
            .saturating_sub(self.position as u64)
            .div_ceil(timetable.producers)
            - self.paced
    }

    /// Records how long the requests that are still unsent have waited, and how many records they hold.
    pub fn give_up(&self, production: &Production, recorder: &mut Recorder) {
        let Demand::Paced {
            timetable,
            released,
        } = &production.demand
        else {
            return;
        };
        let (owed, now) = (self.owed(timetable, *released), pacing::now());
        let request_records = production.workload.request_records();
        // There can be billions, so a thousand stand for them all.
        let step = owed.div_ceil(1000).max(1);
        for request in (0..owed).step_by(step as usize) {
            let due = timetable.due_for(self.position, self.paced + request);
            recorder.waited(due, now, step.min(owed - request) * request_records);
        }
        recorder.unsent += owed * request_records;
    }
}

impl Rotation {
    fn place(&self, batch: u64, due: u64) -> (i32, Stamp) {
        let count = self.partitions.len() as u64;
        let stamp = Stamp {
            producer: self.producer,
            sequence: (batch / count) as u32,
            due,
        };
        (
            self.partitions[((self.first + batch) % count) as usize],
            stamp,
        )
    }

    /// Which batch of a request went to a partition. Answers come in any order.
    fn find(&self, partition: i32, sent: &Sent) -> Option<u64> {
        let count = self.partitions.len() as u64;
        let slot = self.partitions.binary_search(&partition).ok()? as u64;
        let step = (slot + count - (self.first + sent.first_batch) % count) % count;
        (step < sent.batches).then_some(sent.first_batch + step)
    }
}

impl Sent {
    fn finish(self, now: u64, production: &mut Production, recorder: &mut Recorder) {
        production.in_flight -= 1;
        recorder.published(
            self.due,
            now,
            self.batches * u64::from(production.workload.batch_records),
        );
    }
}
