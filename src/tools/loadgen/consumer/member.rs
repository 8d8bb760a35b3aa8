//! A consumer's membership of its group. Its [`Delegate`] talks to the coordinator.

use std::ops::Range;
use std::sync::mpsc;
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::Result;

use super::delegate::Delegate;
use super::{Consumer, Group};
use crate::ids::Offset;
use crate::tools::client::Cluster;
use crate::tools::loadgen::pacing;
use crate::tools::loadgen::recorder::record;
use crate::tools::loadgen::shared::Shared;

/// An offset for each of some positions.
pub type Marks = Vec<(u32, Offset)>;

pub enum MemberNews {
    /// `joined_at` names the assignment.
    Assigned {
        joined_at: u64,
        generation: i32,
        group_size: Option<u32>,
        committed: Marks,
    },
    MustRejoin,
    /// With no marks if the group had moved on.
    Committed(Marks, Range<u64>),
    /// With the positions whose last commit the coordinator does not have.
    Left(Vec<u32>),
}

/// What the thread does after a commit.
#[derive(Clone, Copy, PartialEq)]
pub enum Then {
    Stay,
    Rejoin,
    /// Leave, and join as a new member.
    Restart,
    Leave,
}

pub struct Order {
    pub joined_at: u64,
    pub marks: Marks,
    pub then: Then,
}

pub struct Membership {
    orders: mpsc::Sender<Order>,
    thread: JoinHandle<()>,
    /// That of the assignment that it holds.
    joined_at: Option<u64>,
    released_at: Option<u64>,
    /// Whether the group was complete at the last rebalance.
    is_settled: bool,
    is_committing: bool,
    next_commit: u64,
    is_leaving: bool,
    pub has_left: bool,
}

impl Membership {
    pub fn begin(client: usize, group: String, portion: usize, shared: &Shared) -> Result<Self> {
        let (orders, received) = mpsc::channel();
        // Thousands of threads that woke ten times a second would take much of the worker's core.
        let members = shared.portions.len() as u64
            * u64::from(shared.workload.groups)
            * u64::from(shared.portions[portion].share.of(shared.workload.consumers));
        let watch_period = Duration::from_millis(members.clamp(100, 1000));
        let (portion, options) = (&shared.portions[portion], shared.network.options.clone());
        let (topic, share) = (portion.topic.clone(), portion.share);
        let thread = shared.network.post.spawn(move |post| {
            let cluster = Cluster::unconnected(&options);
            Delegate {
                client,
                group,
                topic,
                share,
                cluster,
                post,
                orders: received,
                watch_period,
            }
            .run()
        })?;
        Ok(Self {
            orders,
            thread,
            joined_at: None,
            released_at: None,
            is_settled: false,
            is_committing: false,
            next_commit: 0,
            is_leaving: false,
            has_left: false,
        })
    }

    pub fn is_settled(&self) -> bool {
        self.is_settled && self.joined_at.is_some()
    }

    /// Its thread then leaves the group, and ends.
    pub fn end(self) -> JoinHandle<()> {
        self.thread
    }

    /// One commit is in flight at a time, and only if there is something new to commit.
    pub fn commit_if_due(&mut self, positions: &[u32], group: &Group, shared: &Shared) {
        let now = pacing::now();
        let has_moved = |&position: &u32| {
            let cursor = &group.cursors[position as usize];
            cursor.offset > cursor.committed
        };
        if !self.is_committing && now >= self.next_commit && positions.iter().any(has_moved) {
            self.is_committing = true;
            self.next_commit = now + shared.workload.commit_interval.nanoseconds();
            self.order(positions, group, Then::Stay);
        }
    }

    fn order(&self, positions: &[u32], group: &Group, then: Then) {
        if let Some(joined_at) = self.joined_at {
            let marks = positions
                .iter()
                .map(|&it| (it, group.cursors[it as usize].offset))
                .collect();
            // If the thread has gone, its failure is in the post.
            let _ = self.orders.send(Order {
                joined_at,
                marks,
                then,
            });
        }
    }
}

impl Consumer {
    pub fn hear(&mut self, news: MemberNews, group: &mut Group, shared: &mut Shared) {
        let Some(membership) = &mut self.membership else {
            return;
        };
        match news {
            MemberNews::Assigned {
                joined_at,
                generation,
                group_size,
                committed,
            } => {
                let now = pacing::now();
                if let Some(since) = membership.released_at.take()
                    && let Some(counts) = shared.recorder.coordination_at(since)
                {
                    let is_new = std::mem::replace(&mut group.generation, generation) != generation;
                    // Each thread with a share of the topic sees the same rebalance.
                    let is_first = shared.portions[group.portion].share.index == 0;
                    counts.rebalances += u64::from(is_new && is_first);
                    record(&mut counts.rejoins, since..now, 1);
                }
                membership.joined_at = Some(joined_at);
                membership.is_settled = group_size == Some(shared.workload.consumers);
                membership.is_committing = false;
                membership.next_commit = now + shared.workload.commit_interval.nanoseconds();
                let is_leaving = membership.is_leaving;
                let resume = |(position, offset): (u32, Offset)| {
                    let cursor = group.cursors.get_mut(position as usize)?;
                    (joined_at > cursor.assigned_at).then(|| {
                        if offset < cursor.committed {
                            cursor.arrivals.commit_lost();
                        }
                        (cursor.offset, cursor.committed, cursor.assigned_at) =
                            (offset, offset, joined_at);
                        position
                    })
                };
                let positions = committed.into_iter().filter_map(resume).collect();
                self.assign(positions, group);
                if is_leaving {
                    self.leave(group);
                }
            }
            MemberNews::MustRejoin => self.release(Then::Rejoin, group),
            MemberNews::Committed(marks, time) => {
                membership.is_committing = false;
                if let Some(counts) = shared
                    .recorder
                    .coordination_at(time.start)
                    .filter(|_| !marks.is_empty())
                {
                    record(&mut counts.offset_commits, time, 1);
                }
                for (position, offset) in marks {
                    let cursor = &mut group.cursors[position as usize];
                    cursor.committed = cursor.committed.max(offset);
                }
            }
            MemberNews::Left(lost) => {
                membership.has_left = true;
                (lost.into_iter()).for_each(|it| group.cursors[it as usize].arrivals.commit_lost());
            }
        }
    }

    /// Commits, leaves the group and joins it as a new member, unless it is rebalancing.
    pub fn restart(&mut self, group: &mut Group) {
        self.release(Then::Restart, group);
    }

    /// Commits and leaves, as soon as any rebalance is over.
    pub fn leave(&mut self, group: &mut Group) {
        if let Some(membership) = &mut self.membership {
            membership.is_leaving = true;
            self.release(Then::Leave, group);
        }
    }

    fn release(&mut self, then: Then, group: &mut Group) {
        let Some(membership) = self.membership.as_mut().filter(|it| it.joined_at.is_some()) else {
            return;
        };
        let client = self.client;
        (self.positions).retain(|&it| group.cursors[it as usize].is_owned_by(client));
        membership.order(&self.positions, group, then);
        (membership.joined_at, membership.released_at) = (None, Some(pacing::now()));
        self.assign(Vec::new(), group);
    }
}
