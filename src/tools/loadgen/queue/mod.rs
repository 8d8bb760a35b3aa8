//! A member of a share group, which accepts every record that it is given.
//!
//! A thread has whole topics here, so a partition's position is its number.

mod deliveries;
mod lane;
mod offset_set;

use std::sync::mpsc;
use std::thread::JoinHandle;

use anyhow::Result;
use mio::Token;
use mio::event::Event;
use uuid::Uuid;

pub use self::deliveries::Deliveries;
use self::lane::{Lane, MAX_WAIT_MS};
use super::consumer::Group;
use super::link::Lost;
use super::network::{Line, News, client_and_broker, token};
use super::pacing;
use super::shared::Shared;
use crate::protocol::messages::ShareFetchRequest;
use crate::tools::client::{Cluster, Connection, ShareAssignment, ShareMember, ShareSession};

pub struct ShareConsumer {
    client: usize,
    /// Its place among the worker's groups.
    pub group: usize,
    group_id: String,
    member_id: String,
    pub epoch: i32,
    topic: Uuid,
    pub positions: Vec<u32>,
    /// By broker. There is a lane for as long as the line has a link.
    lines: Vec<(Line<ShareFetchRequest>, Option<Lane>)>,
    /// Its thread leaves the group when this is dropped.
    _stop: mpsc::Sender<()>,
    heartbeats: JoinHandle<()>,
}

impl ShareConsumer {
    pub fn join(
        client: usize,
        group: usize,
        group_id: String,
        topic: &str,
        shared: &Shared,
    ) -> Result<Self> {
        let member = ShareMember::new(&group_id, vec![topic.into()]);
        let (member_id, (stop, stopped)) = (member.id().to_owned(), mpsc::channel());
        let mut cluster = Cluster::unconnected(&shared.network.options);
        let heartbeats = shared.network.post.spawn(move |post| {
            let tell = |assignment| post.send(News::Shares(client, assignment));
            Ok(member.run(&mut cluster, &stopped, tell)?)
        })?;
        Ok(Self {
            client,
            group,
            group_id,
            member_id,
            epoch: 0,
            topic: Uuid::nil(),
            positions: Vec::new(),
            lines: Vec::new(),
            _stop: stop,
            heartbeats,
        })
    }

    /// Hangs up, which ends its sessions. The thread that is returned ends once it has left the group.
    pub fn leave(self) -> JoinHandle<()> {
        self.heartbeats
    }

    pub fn assign(&mut self, assignment: ShareAssignment, group: &Group) {
        self.epoch = assignment.epoch;
        self.topic = assignment.partitions.first().map_or(self.topic, |it| it.0);
        let positions = assignment.partitions.iter().map(|it| it.1 as u32);
        self.positions = positions
            .filter(|&it| (it as usize) < group.cursors.len())
            .collect();
    }

    pub fn notice(&mut self, broker: usize, event: &Event) {
        if let Some(link) = self.lines.get_mut(broker).and_then(|it| it.0.link.as_mut()) {
            link.notice(event);
        }
    }

    /// Whether it has partitions, and could fetch each at once.
    pub fn is_connected(&self, group: &Group, shared: &Shared) -> bool {
        let leaders = &shared.portions[group.portion].leaders;
        let line = |&position: &u32| self.lines.get(leaders[position as usize]?);
        !self.positions.is_empty()
            && self
                .positions
                .iter()
                .all(|it| line(it).is_some_and(|it| it.1.is_some()))
    }

    pub fn holds_records(&self) -> bool {
        (self.lines.iter().flat_map(|it| &it.1)).any(Lane::holds_records)
    }

    /// Returns whether there is more to do at once.
    pub fn advance(&mut self, group: &mut Group, shared: &mut Shared) -> Result<bool> {
        for &position in &self.positions {
            let cursor = &mut group.cursors[position as usize];
            match shared.portions[group.portion].leaders[position as usize] {
                Some(broker) if broker < self.lines.len() => {}
                Some(broker) => self.lines.resize_with(broker + 1, Default::default),
                None => {
                    cursor.fail(
                        &shared
                            .network
                            .trouble(None, pacing::now(), "there is no leader"),
                    );
                    shared.network.refresh()?;
                }
            }
        }
        let mut has_more = false;
        for broker in 0..self.lines.len() {
            match self.advance_line(broker, group, shared) {
                Ok(more) => has_more |= more,
                Err(error) => self.lose(broker, error, group, shared)?,
            }
        }
        Ok(has_more)
    }

    fn advance_line(
        &mut self,
        broker: usize,
        group: &mut Group,
        shared: &mut Shared,
    ) -> Result<bool> {
        let wanted = |group: &Group, shared: &Shared| {
            let leaders = &shared.portions[group.portion].leaders;
            let is_here = |&it: &u32| {
                leaders[it as usize] == Some(broker) && !group.cursors[it as usize].awaits_leaders
            };
            Vec::from_iter(self.positions.iter().copied().filter(is_here))
        };
        let (line, lane) = &mut self.lines[broker];
        let (Some(link), Some(lane)) = (&mut line.link, lane) else {
            if !wanted(group, shared).is_empty() {
                shared.network.dial(line, token(self.client, broker))?;
            }
            return Ok(false);
        };
        link.read(|response, now| lane.read(response, now, group, shared))?;
        if lane.asked_at.is_none() {
            let mut positions = wanted(group, shared);
            positions.retain(|_| !shared.consumers_are_paused);
            if !positions.is_empty() || lane.holds_records() {
                link.enqueue(&lane.fetch(self.topic, positions, pacing::now(), shared));
            }
        }
        link.write()?;
        Ok(link.is_ready())
    }

    pub fn dialed(
        &mut self,
        token: Token,
        dialed: Result<Connection>,
        group: &mut Group,
        shared: &mut Shared,
    ) -> Result<()> {
        let broker = client_and_broker(token).1;
        let (line, lane) = &mut self.lines[broker];
        match shared.network.attach(line, token, dialed) {
            Ok(()) => {
                *lane = Some(Lane::new(
                    broker,
                    ShareSession::new(&self.group_id, &self.member_id),
                ))
            }
            Err(error) => self.lose(broker, error, group, shared)?,
        }
        Ok(())
    }

    /// Hangs up on brokers that have been silent for too long.
    pub fn time_out(&mut self, now: u64, group: &mut Group, shared: &mut Shared) -> Result<()> {
        for broker in 0..self.lines.len() {
            if self
                .owed_from(broker)
                .is_some_and(|time| shared.is_overdue(time, now))
            {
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

    fn owed_from(&self, broker: usize) -> Option<u64> {
        Some(self.lines[broker].1.as_ref()?.asked_at? + MAX_WAIT_MS as u64 * 1_000_000)
    }

    /// Sets aside the partitions of a broker whose session is lost. Any other error is passed on.
    fn lose(
        &mut self,
        broker: usize,
        error: anyhow::Error,
        group: &mut Group,
        shared: &mut Shared,
    ) -> Result<()> {
        let (cause, now) = (error.downcast::<Lost>()?, pacing::now());
        let owed_from = self.owed_from(broker);
        let (line, lane) = &mut self.lines[broker];
        // A broker may close a connection that is not in use.
        let was_idle = line.link.take().is_some() && owed_from.is_none();
        lane.take()
            .into_iter()
            .for_each(|lane| lane.abandon(shared));
        let since = owed_from.unwrap_or(now).min(now).max(shared.resumed_at);
        let trouble = shared.network.trouble(Some(broker), since, cause);
        let leaders = &shared.portions[group.portion].leaders;
        for &position in self.positions.iter().filter(|_| !was_idle) {
            if leaders[position as usize] == Some(broker) {
                group.cursors[position as usize].fail(&trouble);
            }
        }
        shared.network.refresh()
    }
}
