//! The steps in which share consumers join their groups, finish and leave.

use std::collections::BTreeSet;

use anyhow::Result;

use super::Worker;
use super::consume::PATIENCE_WITH_GROUPS;
use crate::tools::loadgen::check::Arrivals;
use crate::tools::loadgen::consumer::{Cursor, Group};
use crate::tools::loadgen::event_loop::EventLoop;
use crate::tools::loadgen::pacing::SECOND;
use crate::tools::loadgen::queue::ShareConsumer;

/// A broker that is still reading a group's state answers that it has no records.
const PATIENCE: u64 = 10 * SECOND;
/// After an outage, records may stay locked for a member that has lost them. This is the longest
/// that Kafka's defaults allow, and a little more.
const PATIENCE_WITH_LOCKS: u64 = 65 * SECOND;

impl Worker {
    /// Returns once each group has assigned all its partitions, to all its members. None has fetched yet.
    pub(super) fn connect_share_consumers(&mut self) -> Result<()> {
        let EventLoop {
            producers,
            share_consumers: members,
            groups,
            shared,
            ..
        } = &mut self.clients;
        let workload = &self.plan.workload;
        for (portion, it) in shared.portions.iter().enumerate() {
            for number in 0..workload.groups {
                let consumers = members.len()..members.len() + workload.consumers as usize;
                for index in consumers.clone() {
                    let (client, id) =
                        (producers.len() + index, self.plan.group(it.number, number));
                    members.push(ShareConsumer::join(
                        client,
                        groups.len(),
                        id,
                        &it.topic,
                        shared,
                    )?);
                }
                let cursors = it
                    .leaders
                    .iter()
                    .map(|_| Cursor::with(Arrivals::in_any_order()))
                    .collect();
                groups.push(Group {
                    portion,
                    cursors,
                    generation: 0,
                    consumers,
                });
            }
        }
        self.turn_until(PATIENCE_WITH_GROUPS, |clients| {
            clients.groups.iter().all(|group| {
                let members = &clients.share_consumers[group.consumers.clone()];
                let is_ready = |it: &ShareConsumer| {
                    it.epoch == members[0].epoch && it.is_connected(group, &clients.shared)
                };
                let assigned =
                    || BTreeSet::from_iter(members.iter().flat_map(|it| &it.positions)).len();
                members.iter().all(is_ready) && assigned() == group.cursors.len()
            })
        })
    }

    pub(super) fn leave_share_groups(&mut self) -> Result<()> {
        let threads = Vec::from_iter(
            self.clients
                .share_consumers
                .drain(..)
                .map(ShareConsumer::leave),
        );
        self.turn_until(PATIENCE_WITH_GROUPS, |_| {
            threads.iter().all(|it| it.is_finished())
        })
    }
}

/// For how long the broker must say that it has no more, before a missing record is lost.
pub fn patience(had_outage: bool) -> u64 {
    if had_outage {
        PATIENCE_WITH_LOCKS
    } else {
        PATIENCE
    }
}
