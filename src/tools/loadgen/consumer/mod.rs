//! One consumer: its connections to the leaders of its partitions, and its fetches.

mod cursor;
mod delegate;
mod member;

use anyhow::{Context, Result};
use mio::Token;
use mio::event::Event;

pub use self::cursor::{Cursor, Group};
pub use self::member::{MemberNews, Membership};
use super::link::Lost;
use super::network::{Line, client_and_broker, token};
use super::pacing;
use super::shared::Shared;
use crate::protocol::messages::{FetchPartition, FetchRequest, FetchTopic};
use crate::tools::client::{Connection, check_code};

// The Java consumer's defaults.
const MAX_WAIT_MS: i32 = 500;
const MAX_BYTES: i32 = 50 << 20;

pub struct Consumer {
    pub client: usize,
    /// Its place among the worker's groups.
    pub group: usize,
    /// Those that it reads now.
    pub positions: Vec<u32>,
    pub membership: Option<Membership>,
    /// By broker.
    lanes: Vec<Lane>,
    /// A leader may have no lane yet.
    needs_lanes: bool,
    request: FetchRequest,
}

#[derive(Default)]
struct Lane {
    line: Line<FetchRequest>,
    awaits_answer: bool,
    fetches: usize,
}

impl Consumer {
    pub fn new(client: usize, group: usize, portion: usize, shared: &Shared) -> Self {
        Self {
            client,
            group,
            positions: Vec::new(),
            membership: None,
            lanes: Vec::new(),
            needs_lanes: true,
            request: FetchRequest {
                max_wait_ms: MAX_WAIT_MS,
                min_bytes: 1,
                max_bytes: MAX_BYTES,
                isolation_level: shared.workload.has_transactions().into(),
                topics: vec![FetchTopic {
                    topic: shared.portions[portion].topic.clone(),
                    ..Default::default()
                }],
                ..Default::default()
            },
        }
    }

    pub fn assign(&mut self, positions: Vec<u32>, group: &mut Group) {
        (self.positions.iter()).for_each(|&it| group.cursors[it as usize].release(self.client));
        (positions.iter()).for_each(|&it| group.cursors[it as usize].give_to(self.client));
        self.positions = positions;
        self.needs_lanes = true;
    }

    pub fn rerouted(&mut self) {
        self.needs_lanes = true;
    }

    pub fn notice(&mut self, broker: usize, event: &Event) {
        if let Some(link) = self
            .lanes
            .get_mut(broker)
            .and_then(|lane| lane.line.link.as_mut())
        {
            link.notice(event);
        }
    }

    /// Whether it could fetch each of its partitions at once.
    pub fn is_connected(&self, group: &Group, shared: &Shared) -> bool {
        let leaders = &shared.portions[group.portion].leaders;
        self.positions.iter().all(|&position| {
            let lane = leaders[position as usize].and_then(|broker| self.lanes.get(broker));
            lane.is_some_and(|lane| lane.line.link.is_some())
        })
    }

    /// Returns whether there is more to do at once.
    pub fn advance(&mut self, group: &mut Group, shared: &mut Shared) -> Result<bool> {
        if std::mem::take(&mut self.needs_lanes) {
            self.add_lanes(group, shared)?;
        }
        let mut has_more = false;
        for broker in 0..self.lanes.len() {
            match self.advance_lane(broker, group, shared) {
                Ok(more) => has_more |= more,
                Err(error) => self.lose(broker, error, group, shared)?,
            }
        }
        if let Some(membership) = &mut self.membership {
            membership.commit_if_due(&self.positions, group, shared);
        }
        Ok(has_more)
    }

    fn add_lanes(&mut self, group: &mut Group, shared: &mut Shared) -> Result<()> {
        for &position in &self.positions {
            match shared.portions[group.portion].leaders[position as usize] {
                Some(broker) if broker < self.lanes.len() => {}
                Some(broker) => self.lanes.resize_with(broker + 1, Lane::default),
                None => {
                    let trouble = shared
                        .network
                        .trouble(None, pacing::now(), "there is no leader");
                    group.cursors[position as usize].fail(&trouble);
                    shared.network.refresh()?;
                }
            }
        }
        Ok(())
    }

    fn advance_lane(
        &mut self,
        broker: usize,
        group: &mut Group,
        shared: &mut Shared,
    ) -> Result<bool> {
        let (lane, token) = (&mut self.lanes[broker], token(self.client, broker));
        if let Some(link) = &mut lane.line.link {
            link.read(|response, now| {
                match check_code!(response, "the broker refused a fetch") {
                    Err(error) if error.is_retriable() => {
                        return Err(Lost(error.to_string()).into());
                    }
                    other => other?,
                }
                let share = shared.portions[group.portion].share;
                for answer in response
                    .responses
                    .into_iter()
                    .flat_map(|topic| topic.partitions)
                {
                    let position = (share.position(answer.partition_index))
                        .filter(|position| (*position as usize) < group.cursors.len())
                        .context("the broker answered for another partition")?;
                    group.read(position, answer, token, now, shared)?;
                }
                lane.awaits_answer = false;
                Ok(())
            })?;
        }
        if !lane.awaits_answer {
            self.fetch(broker, group, shared)?;
        }
        let Some(link) = &mut self.lanes[broker].line.link else {
            return Ok(false);
        };
        link.write()?;
        Ok(link.is_ready())
    }

    fn fetch(&mut self, broker: usize, group: &mut Group, shared: &mut Shared) -> Result<()> {
        let (lane, token) = (&mut self.lanes[broker], token(self.client, broker));
        let portion = &shared.portions[group.portion];
        let partitions = &mut self.request.topics[0].partitions;
        partitions.clear();
        for &position in &self.positions {
            let cursor = &mut group.cursors[position as usize];
            if portion.leaders[position as usize] == Some(broker) && cursor.is_for(self.client) {
                cursor.asked_by = Some(token);
                partitions.push(FetchPartition {
                    partition: portion.share.partition(position),
                    fetch_offset: cursor.offset,
                    partition_max_bytes: shared.workload.partition_fetch_size.0 as i32,
                    ..Default::default()
                });
            }
        }
        match &mut lane.line.link {
            _ if partitions.is_empty() => {}
            None => shared.network.dial(&mut lane.line, token)?,
            Some(_) if shared.consumers_are_paused => {}
            Some(link) => {
                // A full answer leaves out the last partitions, so each gets its turn at the front.
                let front = lane.fetches % partitions.len();
                partitions.rotate_left(front);
                link.enqueue(&self.request);
                lane.fetches += 1;
                lane.awaits_answer = true;
                lane.line.heard_at = pacing::now();
            }
        }
        Ok(())
    }

    pub fn dialed(
        &mut self,
        token: Token,
        dialed: Result<Connection>,
        group: &mut Group,
        shared: &mut Shared,
    ) -> Result<()> {
        let broker = client_and_broker(token).1;
        let attached = shared
            .network
            .attach(&mut self.lanes[broker].line, token, dialed);
        attached.or_else(|error| self.lose(broker, error, group, shared))
    }

    /// Hangs up on brokers that have been silent for too long.
    pub fn time_out(&mut self, now: u64, group: &mut Group, shared: &mut Shared) -> Result<()> {
        for broker in 0..self.lanes.len() {
            let lane = &self.lanes[broker];
            let owed_from = lane.line.heard_at + MAX_WAIT_MS as u64 * 1_000_000;
            if lane.awaits_answer && shared.is_overdue(owed_from, now) {
                self.lose(
                    broker,
                    Lost::silence(&shared.network.options),
                    group,
                    shared,
                )?;
            }
        }
        Ok(())
    }

    /// Sets aside the partitions of a broker whose connection is lost. Any other error is passed on.
    fn lose(
        &mut self,
        broker: usize,
        error: anyhow::Error,
        group: &mut Group,
        shared: &mut Shared,
    ) -> Result<()> {
        let cause = error.downcast::<Lost>()?;
        let (lane, now) = (&mut self.lanes[broker], pacing::now());
        let was_idle = !std::mem::take(&mut lane.awaits_answer) && lane.line.link.is_some();
        lane.line.link = None;
        let owed_from = lane.line.heard_at + MAX_WAIT_MS as u64 * 1_000_000;
        let since = if was_idle || lane.fetches == 0 {
            now
        } else {
            owed_from.min(now)
        };
        lane.fetches = 0;
        let trouble = shared
            .network
            .trouble(Some(broker), since.max(shared.resumed_at), cause);
        let leaders = &shared.portions[group.portion].leaders;
        // A broker may close a connection that is not in use.
        for &position in self.positions.iter().filter(|_| !was_idle) {
            if leaders[position as usize] == Some(broker) {
                group.cursors[position as usize].fail(&trouble);
            }
        }
        shared.network.refresh()
    }
}
