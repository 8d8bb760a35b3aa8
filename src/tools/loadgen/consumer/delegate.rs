//! The thread that joins, commits and leaves for one member of a group.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use anyhow::Result;

use super::member::{Marks, MemberNews, Order, Then};
use crate::ids::Offset;
use crate::tools::client::{self, Cluster, Member, Offsets, Share, TopicPartition};
use crate::tools::loadgen::network::{News, Post};
use crate::tools::loadgen::outage::Service;
use crate::tools::loadgen::pacing::{self, SECOND};

/// The Java consumer's default.
const SESSION_TIMEOUT: Duration = Duration::from_secs(45);
/// A worker between two steps does not answer, and must not hold up its group's other members.
const RELEASE_WAIT: u64 = 2 * SECOND;

pub struct Delegate<'a> {
    pub client: usize,
    pub group: String,
    pub topic: String,
    pub share: Share,
    pub cluster: Cluster,
    pub post: &'a Post,
    pub orders: mpsc::Receiver<Order>,
    /// How often it looks whether a heartbeat was refused.
    pub watch_period: Duration,
}

impl Delegate<'_> {
    pub fn run(mut self) -> Result<()> {
        // A new cluster is still making the topic of offsets, which is no outage.
        self.cluster.committed_offsets(&self.group)?;
        loop {
            let mut member = Member::new(&self.group, SESSION_TIMEOUT).within(self.share);
            let (then, lost) = loop {
                let joined_at = self.join(&mut member)?;
                match self.serve(&mut member, joined_at)? {
                    (Then::Stay | Then::Rejoin, _) => {}
                    ending => break ending,
                }
            };
            member.leave(&mut self.cluster);
            if then == Then::Leave {
                self.tell(MemberNews::Left(lost));
                return Ok(());
            }
        }
    }

    fn join(&mut self, member: &mut Member) -> Result<u64> {
        let topics = [self.topic.clone()];
        let partitions = self.call(|cluster| member.join(cluster, &topics))?;
        let joined_at = pacing::now();
        let stored = self.call(|cluster| cluster.committed_offsets(member.group()))?;
        let mark = |partition: &TopicPartition| {
            let offset = stored.get(partition).copied().unwrap_or(Offset::ZERO);
            Some((self.share.position(partition.partition)?, offset))
        };
        self.tell(MemberNews::Assigned {
            joined_at,
            generation: member.generation(),
            group_size: member.group_size(),
            committed: partitions.iter().filter_map(mark).collect(),
        });
        Ok(joined_at)
    }

    /// Commits until the assignment ends. Before leaving it also returns the positions whose last
    /// commit the coordinator does not have.
    fn serve(&mut self, member: &mut Member, joined_at: u64) -> Result<(Then, Vec<u32>)> {
        let mut told_at = None;
        loop {
            match self.orders.recv_timeout(self.watch_period) {
                Ok(order) if order.joined_at == joined_at => {
                    let marks = self.commit(member, order.marks)?;
                    match order.then {
                        Then::Stay => {}
                        Then::Leave => return Ok((Then::Leave, self.lost(member, marks)?)),
                        then => return Ok((then, Vec::new())),
                    }
                }
                Err(RecvTimeoutError::Disconnected) => return Ok((Then::Leave, Vec::new())),
                _ => {}
            }
            if member.must_join() {
                let told_at = *told_at.get_or_insert_with(|| {
                    self.tell(MemberNews::MustRejoin);
                    pacing::now()
                });
                if pacing::now() > told_at + RELEASE_WAIT {
                    return Ok((Then::Rejoin, Vec::new()));
                }
            }
        }
    }

    /// Returns the marks that the coordinator has acknowledged.
    fn commit(&mut self, member: &mut Member, mut marks: Marks) -> Result<Marks> {
        let offsets = Offsets::from_iter(
            marks
                .iter()
                .map(|&(it, offset)| (self.partition(it), offset)),
        );
        let since = pacing::now();
        if !marks.is_empty() && !self.call(|cluster| member.commit(cluster, &offsets))? {
            marks.clear();
        }
        self.tell(MemberNews::Committed(marks.clone(), since..pacing::now()));
        Ok(marks)
    }

    fn lost(&mut self, member: &Member, marks: Marks) -> Result<Vec<u32>> {
        let stored = self.call(|cluster| cluster.committed_offsets(member.group()))?;
        let is_lost =
            |&(it, offset): &(u32, Offset)| stored.get(&self.partition(it)) < Some(&offset);
        Ok(marks
            .into_iter()
            .filter(is_lost)
            .map(|(position, _)| position)
            .collect())
    }

    fn partition(&self, position: u32) -> TopicPartition {
        TopicPartition::new(&self.topic, self.share.partition(position))
    }

    fn call<T>(&mut self, call: impl FnOnce(&mut Cluster) -> client::Result<T>) -> Result<T> {
        Ok(self
            .post
            .noting_setback(Service::Groups, &mut self.cluster, call)?)
    }

    fn tell(&self, news: MemberNews) {
        self.post.send(News::Member(self.client, news));
    }
}
