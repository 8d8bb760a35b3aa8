//! One thread's event loop, which drives the producers and consumers of its own partitions.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use anyhow::{Result, bail};

use super::consumer::{Consumer, Group};
use super::network::{News, POST, client_and_broker};
use super::outage::{Service, Trouble};
use super::pacing::{self, Waiter};
use super::producer::Producer;
use super::queue::ShareConsumer;
use super::shared::{Demand, Shared};
use crate::ids::NodeId;
use crate::tools::client::Topic;

pub struct EventLoop {
    /// As clients they count up from 0, and the consumers go on from there.
    pub producers: Vec<Producer>,
    pub consumers: Vec<Consumer>,
    /// A workload has these or those.
    pub share_consumers: Vec<ShareConsumer>,
    pub groups: Vec<Group>,
    pub shared: Shared,
    pub waiter: Waiter,
    /// The clients that have something to do, perhaps twice.
    ready: Vec<usize>,
    alarms: BinaryHeap<Reverse<(u64, usize)>>,
    /// Each in turn is the first to take the room that the consumers have made.
    first_producer: usize,
}

impl EventLoop {
    pub fn new(shared: Shared, waiter: Waiter) -> Self {
        Self {
            producers: Vec::new(),
            consumers: Vec::new(),
            share_consumers: Vec::new(),
            groups: Vec::new(),
            shared,
            waiter,
            ready: Vec::new(),
            alarms: BinaryHeap::new(),
            first_producer: 0,
        }
    }

    pub fn wake_all(&mut self) {
        self.ready
            .extend(0..self.producers.len() + self.consumers.len() + self.share_consumers.len());
    }

    /// Sends what has fallen due by `now`, and returns when to do so next. A turn is left to wait
    /// for `slack`, so that several are taken together.
    pub fn release(&mut self, now: u64, slack: u64) -> Result<Option<u64>> {
        let Demand::Paced {
            timetable,
            released,
            ..
        } = &mut self.shared.demand
        else {
            return Ok(None);
        };
        let (timetable, first) = (*timetable, *released);
        let time_for = |turn| timetable.due(turn).saturating_add(slack);
        if time_for(first) > now {
            return Ok(Some(time_for(first)));
        }
        *released = timetable.due_by(now);
        let end = *released;
        // At millions of records a second, a few must stand for the others.
        let step = (end - first).div_ceil(64).max(1);
        for turn in (first..end).step_by(step as usize) {
            (self.shared.recorder).noticed(time_for(turn), now, step.min(end - turn));
        }
        for turn in first..end.min(first + timetable.producers) {
            self.advance((turn % timetable.producers) as usize)?;
        }
        Ok(Some(time_for(end)))
    }

    /// Waits for events, no later than `until`, and serves each client that is ready once.
    pub fn turn(&mut self, until: Option<u64>) -> Result<()> {
        let had_some = !self.ready.is_empty();
        let alarm = self.alarms.peek().map(|Reverse((time, _))| *time);
        let until = if had_some {
            Some(0)
        } else {
            until.into_iter().chain(alarm).min()
        };
        let mut has_news = false;
        for event in self.waiter.wait(until)? {
            match event.token() {
                POST => has_news = true,
                token => {
                    let (client, broker) = client_and_broker(token);
                    match client.checked_sub(self.producers.len()) {
                        None => self.producers[client].sender.notice(broker, event),
                        Some(index) if self.shared.workload.share => {
                            self.share_consumers[index].notice(broker, event)
                        }
                        Some(index) => self.consumers[index].notice(broker, event),
                    }
                    self.ready.push(client);
                }
            }
        }
        while has_news && let Ok(news) = self.shared.network.inbox.try_recv() {
            self.hear(news)?;
        }
        if alarm.is_some() {
            self.ring_alarms();
        }
        if had_some || has_news {
            self.ready.sort_unstable();
            self.ready.dedup();
        }
        let count = self.ready.len();
        for index in 0..count {
            self.advance(self.ready[index])?;
        }
        self.ready.drain(..count);
        if self.shared.producers_await_consumers && !self.shared.is_at_max_lag() {
            self.shared.producers_await_consumers = false;
            self.first_producer = (self.first_producer + 1) % self.producers.len();
            for turn in 0..self.producers.len() {
                self.advance((self.first_producer + turn) % self.producers.len())?;
            }
        }
        Ok(())
    }

    fn ring_alarms(&mut self) {
        let now = pacing::now();
        while let Some(&Reverse((time, client))) = self.alarms.peek().filter(|it| it.0.0 <= now) {
            self.alarms.pop();
            if self.producers[client]
                .alarm
                .take_if(|alarm| *alarm == time)
                .is_some()
            {
                self.ready.push(client);
            }
        }
    }

    fn advance(&mut self, client: usize) -> Result<()> {
        let Some(producer) = self.producers.get_mut(client) else {
            let (index, shared) = (client - self.producers.len(), &mut self.shared);
            let has_more = match (
                self.consumers.get_mut(index),
                self.share_consumers.get_mut(index),
            ) {
                (Some(it), _) => it.advance(&mut self.groups[it.group], shared)?,
                (_, Some(it)) => it.advance(&mut self.groups[it.group], shared)?,
                // It has left.
                (None, None) => false,
            };
            self.ready.extend(has_more.then_some(client));
            return Ok(());
        };
        match producer.advance(&mut self.shared)? {
            Some(0) => self.ready.push(client),
            Some(time) if producer.alarm.is_none_or(|alarm| time < alarm) => {
                producer.alarm = Some(time);
                self.alarms.push(Reverse((time, client)));
            }
            _ => {}
        }
        Ok(())
    }

    fn hear(&mut self, news: News) -> Result<()> {
        let (shared, producers) = (&mut self.shared, self.producers.len());
        match news {
            News::Leaders(topics, addresses) => self.reroute(&topics, addresses),
            News::Dialed(token, dialed) => {
                let client = client_and_broker(token).0;
                self.ready.push(client);
                match self.producers.get_mut(client) {
                    Some(producer) => producer.sender.dialed(token, dialed, shared)?,
                    None if shared.workload.share => {
                        if let Some(it) = self.share_consumers.get_mut(client - producers) {
                            it.dialed(token, dialed, &mut self.groups[it.group], shared)?;
                        }
                    }
                    None => {
                        let consumer = &mut self.consumers[client - producers];
                        consumer.dialed(token, dialed, &mut self.groups[consumer.group], shared)?;
                    }
                }
            }
            News::Transaction(client, identity) => {
                self.ready.push(client);
                self.producers[client].transaction_answered(identity, shared);
            }
            News::Member(client, news) => {
                self.ready.push(client);
                let consumer = &mut self.consumers[client - producers];
                consumer.hear(news, &mut self.groups[consumer.group], shared);
            }
            News::Shares(client, assignment) => {
                if let Some(it) = self.share_consumers.get_mut(client - producers) {
                    it.assign(assignment, &self.groups[it.group]);
                    self.ready.push(client);
                }
            }
            News::Setback(service, trouble, until) => {
                shared.outages.note(service, trouble, until, None, true)
            }
            News::Failure(error) => return Err(error),
        }
        Ok(())
    }

    fn reroute(&mut self, topics: &[Topic], addresses: Vec<(NodeId, String)>) {
        let shared = &mut self.shared;
        shared.network.refreshed();
        (addresses.into_iter()).for_each(|(id, address)| shared.network.learn(id, address));
        let moved = Vec::from_iter((0..shared.portions.len()).map(|portion| {
            shared.reroute(
                portion,
                topics.get(portion).map_or(&[], |topic| &topic.leaders),
            )
        }));
        for outbox in self.producers.iter_mut().map(|it| &mut it.sender.outbox) {
            outbox.holds.rerouted(&moved[outbox.seat.portion]);
        }
        for group in &mut self.groups {
            (group.cursors.iter_mut()).for_each(|cursor| cursor.awaits_leaders = false);
            (moved[group.portion].iter())
                .for_each(|&it| group.cursors[it as usize].asked_by = None);
        }
        self.consumers.iter_mut().for_each(Consumer::rerouted);
        self.wake_all();
    }

    /// Now and then: hangs up on silent brokers, lets members commit, and ends a hopeless outage.
    pub fn look_after(&mut self, now: u64) -> Result<()> {
        let shared = &mut self.shared;
        for (client, producer) in self.producers.iter_mut().enumerate() {
            if producer.sender.time_out(now, shared)? {
                self.ready.push(client);
            }
        }
        for consumer in &mut self.consumers {
            let group = &mut self.groups[consumer.group];
            consumer.time_out(now, group, shared)?;
            if let Some(membership) = &mut consumer.membership {
                membership.commit_if_due(&consumer.positions, group, shared);
            }
        }
        for consumer in &mut self.share_consumers {
            consumer.time_out(now, &mut self.groups[consumer.group], shared)?;
        }
        if !shared.network.has_refreshed() {
            return Ok(());
        }
        let (timeout, resumed_at) = (shared.workload.delivery_timeout, shared.resumed_at);
        let is_paused = shared.consumers_are_paused;
        let is_hopeless = |(service, trouble, _): &(Service, &Trouble, _)| {
            now.saturating_sub(trouble.since.max(resumed_at)) > timeout.nanoseconds()
                && !(is_paused && *service == Service::Reads)
        };
        if let Some((_, trouble, (portion, position))) = self.troubles().find(is_hopeless) {
            let portion = &self.shared.portions[portion];
            let (topic, partition) = (&portion.topic, portion.share.partition(position));
            bail!(
                "{topic}-{partition} was not served for the delivery_timeout of {timeout}: {}",
                trouble.cause
            );
        }
        Ok(())
    }

    /// Those that are not over, each with its portion and position.
    pub fn troubles(&self) -> impl Iterator<Item = (Service, &Trouble, (usize, u32))> {
        let writes = self.producers.iter().flat_map(|producer| {
            let outbox = &producer.sender.outbox;
            (outbox.holds.troubles())
                .map(|(it, trouble)| (Service::Writes, trouble, (outbox.seat.portion, it)))
        });
        let reads = self.groups.iter().flat_map(|group| {
            (group.cursors.iter().zip(0..)).filter_map(|(cursor, it)| {
                Some((
                    Service::Reads,
                    cursor.trouble.as_ref()?,
                    (group.portion, it),
                ))
            })
        });
        writes.chain(reads)
    }
}
