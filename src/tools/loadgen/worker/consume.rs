//! The steps in which only consumers are at work.

use std::mem::replace;

use anyhow::Result;

use super::Worker;
use crate::tools::client::Acks;
use crate::tools::loadgen::consumer::{Consumer, Group, Membership};
use crate::tools::loadgen::event_loop::EventLoop;
use crate::tools::loadgen::pacing::{self, SECOND};
use crate::tools::loadgen::workload::Workload;

/// For each portion, when the check has to read the records back.
const READ_BACK_CONSUMERS: u32 = 4;
/// A record is lost when the broker has said for this long that it has no more.
const PATIENCE: u64 = 2 * SECOND;
/// A leader may hide acknowledged records until a dead follower has left the in-sync set.
const PATIENCE_WITH_FOLLOWERS: u64 = 50 * SECOND;
/// A group may wait this long for a member whose session must first run out.
pub const PATIENCE_WITH_GROUPS: u64 = 60 * SECOND;

impl Worker {
    /// Returns once each could fetch, and each group has all its members. None has fetched yet.
    pub(super) fn connect_consumers(&mut self, of_a_topic: u32) -> Result<()> {
        let EventLoop {
            producers,
            consumers,
            groups,
            shared,
            ..
        } = &mut self.clients;
        let workload = &self.plan.workload;
        for portion in 0..shared.portions.len() {
            let it = &shared.portions[portion];
            let (partitions, topic) = (it.leaders.len() as u32, it.number);
            let count = match of_a_topic {
                0 => partitions.min(READ_BACK_CONSUMERS.div_ceil(shared.portions.len() as u32)),
                _ => it.share.of(of_a_topic),
            };
            for number in 0..workload.groups {
                let mut group = Group {
                    portion,
                    cursors: (0..partitions).map(|_| Default::default()).collect(),
                    generation: 0,
                    consumers: consumers.len()..consumers.len() + count as usize,
                };
                for index in 0..count {
                    let client = producers.len() + consumers.len();
                    let mut consumer = Consumer::new(client, groups.len(), portion, shared);
                    if workload.has_members() {
                        let id = self.plan.group(topic, number);
                        consumer.membership = Some(Membership::begin(client, id, portion, shared)?);
                    } else {
                        consumer.assign(
                            (index..partitions).step_by(count as usize).collect(),
                            &mut group,
                        );
                    }
                    consumers.push(consumer);
                }
                groups.push(group);
            }
        }
        self.clients.wake_all();
        let patience = if workload.has_members() {
            PATIENCE_WITH_GROUPS
        } else {
            0
        };
        self.turn_until(
            patience,
            |EventLoop {
                 consumers,
                 groups,
                 shared,
                 ..
             }| {
                consumers.iter().all(|consumer| {
                    consumer
                        .membership
                        .as_ref()
                        .is_none_or(Membership::is_settled)
                        && consumer.is_connected(&groups[consumer.group], shared)
                })
            },
        )
    }

    /// Reads, unmeasured, whatever has not yet been read.
    pub(super) fn check(&mut self) -> Result<()> {
        if self.clients.groups.is_empty() {
            self.connect_consumers(0)?;
        }
        self.finish_consuming()?;
        self.is_checked = true;
        Ok(())
    }

    pub(super) fn leave(&mut self) -> Result<()> {
        let EventLoop {
            consumers,
            groups,
            shared,
            ..
        } = &mut self.clients;
        shared.consumers_are_paused = true;
        (consumers.iter_mut()).for_each(|consumer| consumer.leave(&mut groups[consumer.group]));
        self.turn_until(PATIENCE_WITH_GROUPS, |clients| {
            (clients.consumers.iter()).all(|it| it.membership.as_ref().is_none_or(|it| it.has_left))
        })
    }

    pub(super) fn finish_consuming(&mut self) -> Result<()> {
        self.pause_consumers(false);
        let since = pacing::now();
        self.turn_until(
            PATIENCE_WITH_GROUPS.max(PATIENCE_WITH_FOLLOWERS),
            |EventLoop {
                 share_consumers,
                 groups,
                 shared,
                 ..
             }| {
                let patience = patience(&shared.workload, shared.network.has_refreshed());
                !share_consumers.iter().any(|it| it.holds_records())
                    && groups.iter().all(|group| {
                        let mut cursors = group
                            .cursors
                            .iter()
                            .zip(&shared.portions[group.portion].ledgers);
                        cursors.all(|(cursor, ledger)| cursor.is_finished(ledger, since, patience))
                    })
            },
        )
    }

    pub(super) fn pause_consumers(&mut self, are_paused: bool) {
        if replace(&mut self.clients.shared.consumers_are_paused, are_paused) && !are_paused {
            self.clients.shared.resumed_at = pacing::now();
            self.clients.wake_all();
        }
    }

    pub(super) fn turn_until(
        &mut self,
        patience: u64,
        is_done: impl Fn(&EventLoop) -> bool,
    ) -> Result<()> {
        self.progressed_at = pacing::now();
        while !is_done(&self.clients) {
            self.clients.turn(None)?;
            self.watch(Some(patience))?;
        }
        Ok(())
    }
}

/// For how long the broker must say that it has no more, before a missing record is lost.
fn patience(workload: &Workload, had_outage: bool) -> u64 {
    let may_be_hidden = match workload.acks {
        Acks::None => false,
        Acks::Leader => true,
        // Only a new leader's high watermark can be below what was acknowledged.
        Acks::All => had_outage,
    };
    let usual = match may_be_hidden && workload.replication_factor > 1 {
        true => PATIENCE_WITH_FOLLOWERS,
        false => PATIENCE,
    };
    match workload.share {
        true => usual.max(super::queue::patience(had_outage)),
        false => usual,
    }
}

#[test]
fn a_record_that_a_stalled_follower_hides_is_waited_for() {
    for (acks, replication_factor, had_outage, expected) in [
        (Acks::Leader, 3, false, PATIENCE_WITH_FOLLOWERS),
        (Acks::All, 3, true, PATIENCE_WITH_FOLLOWERS),
        (Acks::All, 3, false, PATIENCE),
        (Acks::Leader, 1, true, PATIENCE),
    ] {
        let workload = Workload {
            acks,
            replication_factor,
            ..Workload::default()
        };
        assert_eq!(patience(&workload, had_outage), expected);
    }
}
