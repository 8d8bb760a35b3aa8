//! A producer's connections: it takes batches to their leaders in requests, and reads the answers.

use std::collections::VecDeque;
use std::mem::{replace, swap, take};

use anyhow::{Context, Result, ensure};
use foldhash::HashSet;
use mio::Token;
use mio::event::Event;

use super::Seat;
use super::outbox::{Batch, Outbox};
use crate::ids::Offset;
use crate::protocol::messages::{PartitionProduceData, ProduceRequest};
use crate::tools::client::{Acks, Connection};
use crate::tools::loadgen::link::Lost;
use crate::tools::loadgen::network::{Line, client_and_broker, token};
use crate::tools::loadgen::pacing;
use crate::tools::loadgen::payload::Identity;
use crate::tools::loadgen::shared::{Material, Shared};

/// From version 12 on, a write adds its partition to the transaction.
const LAST_THAT_ONLY_WRITES: i16 = 11;

pub struct Sender {
    pub outbox: Outbox,
    pub identity: Option<Identity>,
    pub transactional_id: Option<String>,
    pub adds_partitions: bool,
    /// By broker.
    lanes: Vec<Lane>,
    in_flight: usize,
    /// How many fixed batches may share a request.
    most_batches: usize,
}

#[derive(Default)]
struct Lane {
    line: Line<ProduceRequest>,
    queue: VecDeque<Batch>,
    /// The batches of all requests in flight, each request's in ascending order of partition.
    sent: VecDeque<Batch>,
    /// How many batches each has.
    requests: VecDeque<usize>,
}

impl Sender {
    pub fn new(seat: Seat, shared: &Shared) -> Self {
        let workload = &shared.workload;
        let fitting = workload.max_request_size.0 / shared.fixed_volume(1).bytes.max(1);
        Self {
            outbox: Outbox::new(seat),
            identity: None,
            transactional_id: None,
            adds_partitions: false,
            lanes: Vec::new(),
            in_flight: workload.in_flight as usize,
            most_batches: (fitting as usize).max(workload.batches_per_request as usize),
        }
    }

    fn leader(&self, position: u32, shared: &Shared) -> Option<usize> {
        shared.portions[self.outbox.seat.portion].leaders[position as usize]
    }

    fn lane(&mut self, broker: usize) -> &mut Lane {
        if broker >= self.lanes.len() {
            self.lanes.resize_with(broker + 1, Lane::default);
        }
        &mut self.lanes[broker]
    }

    pub fn notice(&mut self, broker: usize, event: &Event) {
        if let Some(link) = &mut self.lane(broker).line.link {
            link.notice(event);
        }
    }

    /// Whether a batch for this partition would go at once, as far as is known.
    pub fn has_room(&self, position: u32, shared: &Shared) -> bool {
        let lane = self
            .leader(position, shared)
            .and_then(|broker| self.lanes.get(broker));
        lane.is_none_or(|lane| lane.queue.is_empty() && lane.requests.len() < self.in_flight)
            && !self.outbox.holds.contains(position)
    }

    /// [`Self::dispatch`] must follow.
    pub fn submit(&mut self, batch: Batch, shared: &Shared) {
        self.outbox.batches += 1;
        match self.outbox.holds.contains(batch.position) {
            true => self.outbox.holds.add(batch),
            false => self.route(batch, shared),
        }
    }

    fn route(&mut self, batch: Batch, shared: &Shared) {
        match self.leader(batch.position, shared) {
            Some(broker) => self.lane(broker).queue.push_back(batch),
            None => {
                let trouble = shared
                    .network
                    .trouble(None, pacing::now(), "there is no leader");
                self.outbox.holds.fail(batch, &trouble);
            }
        }
    }

    /// Turns what is queued into requests, while there is room in flight.
    pub fn dispatch(&mut self, shared: &mut Shared) -> Result<()> {
        if self.outbox.holds.has_changed {
            self.review_holds(shared)?;
        }
        for broker in 0..self.lanes.len() {
            while let lane = &mut self.lanes[broker]
                && !lane.queue.is_empty()
                && lane.requests.len() < self.in_flight
            {
                if lane.line.link.is_none() {
                    shared
                        .network
                        .dial(&mut lane.line, token(self.outbox.seat.client, broker))?;
                    break;
                }
                self.send_request(broker, shared);
            }
        }
        Ok(())
    }

    fn send_request(&mut self, broker: usize, shared: &mut Shared) {
        let (lane, seat) = (&mut self.lanes[broker], self.outbox.seat);
        let portion = &mut shared.portions[seat.portion];
        shared.requests += 1;
        let (mut count, mut bytes) = (0, 0);
        for batch in &lane.queue {
            bytes += batch
                .built
                .as_ref()
                .map_or(0, |built| built.bytes.len() as u64);
            let is_full = match batch.built {
                Some(_) => count > 0 && bytes > shared.workload.max_request_size.0,
                None => count == self.most_batches,
            };
            let last = &mut portion.last_request[batch.position as usize];
            if is_full || replace(last, shared.requests) == shared.requests {
                break;
            }
            count += 1;
        }
        if count > 1 {
            lane.queue.make_contiguous()[..count].sort_unstable_by_key(|batch| batch.position);
        }
        let request = &mut portion.request;
        for batch in lane.queue.drain(..count) {
            let index = portion.share.partition(batch.position);
            let records = match (&batch.built, &mut shared.material) {
                (Some(built), _) => built.bytes.clone().into(),
                (None, Material::Batches(payload)) => {
                    payload.batch(index, batch.stamp(seat), self.identity)
                }
                (None, Material::Records(_)) => unreachable!("records come in built batches"),
            };
            request.topic_data[0]
                .partition_data
                .push(PartitionProduceData { index, records });
            lane.sent.push_back(batch);
        }
        swap(&mut request.transactional_id, &mut self.transactional_id);
        (lane.line.link.as_mut())
            .expect("the lane is connected")
            .enqueue(request);
        swap(&mut request.transactional_id, &mut self.transactional_id);
        request.topic_data[0].partition_data.clear();
        if lane.requests.is_empty() {
            lane.line.heard_at = pacing::now();
        }
        lane.requests.push_back(count);
    }

    fn review_holds(&mut self, shared: &mut Shared) -> Result<()> {
        let mut busy = HashSet::default();
        for lane in &mut self.lanes {
            let queued = take(&mut lane.queue).into_iter();
            lane.queue = queued
                .filter_map(|batch| self.outbox.holds.intercept(batch))
                .collect();
            busy.extend(
                lane.queue
                    .iter()
                    .chain(&lane.sent)
                    .map(|batch| batch.position),
            );
        }
        for batch in self.outbox.holds.release(&busy) {
            self.route(batch, shared);
        }
        if self.outbox.holds.await_leaders() {
            shared.network.refresh()?;
        }
        Ok(())
    }

    /// Reads answers, and sends whatever that has made room for.
    pub fn read(&mut self, shared: &mut Shared) -> Result<()> {
        for broker in 0..self.lanes.len() {
            if let Err(error) = self.lanes[broker].read(broker, &mut self.outbox, shared) {
                self.lose(broker, error, shared)?;
            }
        }
        self.dispatch(shared)
    }

    /// Returns whether there is more to do at once.
    pub fn write(&mut self, shared: &mut Shared) -> Result<bool> {
        let mut has_more = false;
        for broker in 0..self.lanes.len() {
            has_more |= match self.lanes[broker].write(&mut self.outbox, shared) {
                Ok(has_more) => has_more,
                Err(error) => self.lose(broker, error, shared).map(|()| true)?,
            };
        }
        Ok(has_more)
    }

    pub fn dialed(
        &mut self,
        token: Token,
        dialed: Result<Connection>,
        shared: &mut Shared,
    ) -> Result<()> {
        let broker = client_and_broker(token).1;
        let only_writes = self.transactional_id.is_some() && !self.adds_partitions;
        let line = &mut self.lane(broker).line;
        if let Err(error) = shared.network.attach(line, token, dialed) {
            return self.lose(broker, error, shared);
        }
        if let Some(link) = line.link.as_mut().filter(|_| only_writes) {
            link.speak_at_most(LAST_THAT_ONLY_WRITES);
        }
        if let Some(link) = (line.link.as_mut()).filter(|_| shared.workload.acks == Acks::None) {
            link.expect_no_answers();
        }
        Ok(())
    }

    /// Hangs up on brokers that have been silent for too long. Returns whether there were any.
    pub fn time_out(&mut self, now: u64, shared: &mut Shared) -> Result<bool> {
        let mut were_any = false;
        for broker in 0..self.lanes.len() {
            let lane = &self.lanes[broker];
            if !lane.requests.is_empty() && shared.is_overdue(lane.line.heard_at, now) {
                self.lose(broker, Lost::silence(&shared.network.options), shared)?;
                were_any = true;
            }
        }
        Ok(were_any)
    }

    /// Holds all that was for a broker whose connection is lost. Any other error is passed on.
    fn lose(&mut self, broker: usize, error: anyhow::Error, shared: &mut Shared) -> Result<()> {
        let cause = error.downcast::<Lost>()?;
        let lane = &mut self.lanes[broker];
        let since = if lane.requests.is_empty() {
            pacing::now()
        } else {
            lane.line.heard_at
        };
        let trouble = shared.network.trouble(Some(broker), since, cause);
        lane.line.link = None;
        lane.requests.clear();
        (lane.sent.drain(..)).for_each(|batch| self.outbox.send_again(batch, &trouble, shared));
        (lane.queue.drain(..)).for_each(|batch| self.outbox.holds.fail(batch, &trouble));
        // With acks=0, hanging up is how a broker says that it no longer leads.
        shared.network.refresh()
    }
}

impl Lane {
    fn read(&mut self, broker: usize, outbox: &mut Outbox, shared: &mut Shared) -> Result<()> {
        let Line {
            link: Some(link),
            heard_at,
            ..
        } = &mut self.line
        else {
            return Ok(());
        };
        link.read(|mut response, now| {
            let count = self
                .requests
                .pop_front()
                .context("the broker answered a request with acks=0")?;
            let answers = (response.responses.first_mut())
                .map_or(&mut [][..], |topic| &mut topic.partition_responses);
            ensure!(
                answers.len() == count,
                "the broker did not answer for each partition"
            );
            answers.sort_unstable_by_key(|answer| answer.index);
            let (share, since) = (
                shared.portions[outbox.seat.portion].share,
                replace(heard_at, now),
            );
            for (answer, batch) in answers.iter().zip(self.sent.drain(..count)) {
                ensure!(
                    answer.index == share.partition(batch.position),
                    "the broker answered for another partition"
                );
                outbox.settle(batch, answer, (broker, since), now, shared)?;
            }
            outbox.count(now, shared);
            Ok(())
        })
    }

    fn write(&mut self, outbox: &mut Outbox, shared: &mut Shared) -> Result<bool> {
        let Some(link) = &mut self.line.link else {
            return Ok(false);
        };
        link.write()?;
        // With acks=0 a request is done once the socket has taken it.
        if shared.workload.acks == Acks::None && link.is_flushed() && !self.requests.is_empty() {
            let now = pacing::now();
            self.requests.clear();
            (self.sent.drain(..))
                .for_each(|batch| outbox.acknowledge(batch, Offset::NONE, now, shared));
            outbox.count(now, shared);
            return Ok(true);
        }
        Ok(link.is_ready())
    }
}
