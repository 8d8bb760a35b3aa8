//! Gives each of a core's partitions the role that the metadata names, and replaces those that must
//! take records back.

use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use super::ReplicaManager;
use super::assignment::describe;
use crate::host;
use crate::ids::{LeaderEpoch, NodeId, Offset};
use crate::metadata::{self, Image, PartitionState, Planned, Topic};
use crate::metrics::{EventKind, event};
use crate::partition::{Error, LeaderAndIsr, Member, Partition};
use crate::storage::{Description, Log, PartitionId, RecoveryState};

/// A partition that this core copies from another node.
#[derive(Clone)]
pub struct Followed {
    pub id: PartitionId,
    pub partition: Rc<Partition>,
    pub leader: NodeId,
    pub leader_epoch: LeaderEpoch,
    /// The records that it wrote before this epoch may have been given up.
    pub unclean_epoch: Option<LeaderEpoch>,
    /// So have those before this one, but they are to be kept.
    pub recovered_epoch: Option<LeaderEpoch>,
    pub is_internal: bool,
    pub is_throttled: bool,
    /// The planned move that fills this replica, and throttles it.
    pub planned: Option<Planned>,
}

impl Followed {
    /// Whether what its leader said still counts.
    pub fn is_current(&self) -> bool {
        self.partition.leader_epoch() == self.leader_epoch
            && self.partition.log.check_readable().is_ok()
    }
}

/// How a follower's log must change before it can go on.
#[derive(Clone, Copy, Debug)]
pub enum Correction {
    TruncateTo(Offset),
    RestartAt(Offset),
    /// Its committed records from this offset on differ from those that the leader has committed.
    SetAside(Offset),
}

fn find(image: &Image, id: PartitionId) -> Option<(&Arc<Topic>, &PartitionState)> {
    let topic = image.topic_by_id(id.topic)?;
    Some((topic, topic.partition(id.index)?))
}

impl ReplicaManager {
    pub fn is_stopping(&self) -> bool {
        self.is_stopping.get()
    }

    /// False while the node may have missed a change of the settings that decide deletion, or
    /// may have a wrong clock.
    pub(super) fn may_delete(&self) -> bool {
        match self.lease.get() {
            Some(lease) => lease.is_good(host::now()) && !host::clock::is_doubted(),
            None => !self.config.is_clustered(),
        }
    }

    /// A partition's state, as of the image that this core's logs follow.
    pub fn state_of(&self, id: PartitionId) -> Option<PartitionState> {
        find(&self.applied.borrow(), id).map(|(_, state)| state.clone())
    }

    /// Visits every partition that this core holds, with its topic's name and its replica unless that
    /// is offline.
    pub fn for_each_replica(
        &self,
        mut visit: impl FnMut(PartitionId, &str, &PartitionState, Option<&Rc<Partition>>),
    ) {
        let image = self.applied.borrow();
        for (&id, partition) in self.partitions.borrow().iter() {
            if let Some((topic, state)) = find(&image, id) {
                visit(id, &topic.name, state, partition.as_ref());
            }
        }
    }

    /// Why this core has no log with which to lead a partition.
    pub(super) fn refusal(&self, id: PartitionId, is_offline: bool) -> Error {
        match find(&self.applied.borrow(), id) {
            Some((_, state)) if is_offline && state.leader == self.config.node_id => Error::Offline,
            Some(_) => Error::NotLeader,
            None => Error::Unknown,
        }
    }

    /// Puts a log that has just been opened into service.
    pub(super) fn install(&self, id: PartitionId, log: Option<Rc<Log>>) {
        let partition = log.map(Partition::new);
        self.partitions.borrow_mut().insert(id, partition.clone());
        self.assume_role(id, partition.as_deref());
    }

    pub(super) fn assume_role(&self, id: PartitionId, partition: Option<&Partition>) {
        let image = self.applied.borrow().clone();
        let Some((topic, state)) = find(&image, id) else {
            return;
        };
        self.note_change();
        let Some(partition) = partition else { return };
        if self.config.is_clustered() {
            partition.set_tombstone_limit(state.tombstone_limit.unwrap_or_default());
        }
        if state.leader == self.config.node_id {
            if self.config.is_clustered() {
                partition.expect_overtaking_if_unready();
            }
            let (name, epoch) = (
                format_args!("{}-{}", topic.name, id.index),
                state.leader_epoch,
            );
            if self.config.is_clustered() && epoch != partition.leader_epoch() && epoch.0 > 0 {
                event(
                    EventKind::Election,
                    format_args!("leads {name} in epoch {epoch}"),
                );
            }
            let (left, joined) =
                partition.lead(self.leader_and_isr(&image, topic, state), host::now());
            if let Some(before) = state.deleted_before {
                partition.start_from(before.leader_epoch, before.offset);
            }
            if state.has_eligible() {
                self.note_expandable();
            }
            if left + joined > 0 {
                event(
                    EventKind::InSync,
                    format_args!("{name} has {:?} in sync", state.isr),
                );
            }
            self.shrinks.update(|count| count + left);
            self.expansions.update(|count| count + joined);
        } else {
            partition.follow(state.leader_epoch);
        }
    }

    fn leader_and_isr(&self, image: &Image, topic: &Topic, state: &PartitionState) -> LeaderAndIsr {
        let others = state.replicas.iter().filter(|&&node| node != state.leader);
        let member = |&node| Member {
            node,
            is_in_sync: state.isr.contains(&node),
            active_epoch: (image.broker(node))
                .filter(|broker| broker.is_active() && !state.offline.contains(&node))
                .map(|broker| broker.epoch),
        };
        LeaderAndIsr {
            leader_epoch: state.leader_epoch,
            partition_epoch: state.partition_epoch,
            min_in_sync: topic.min_isr(state),
            has_eligible: state.has_eligible(),
            max_lag: Duration::from_millis(self.config.replica_lag_time_max_ms),
            max_fetch_wait: Duration::from_millis(self.config.replica_fetch_wait_max_ms),
            followers: others.map(member).collect(),
        }
    }

    pub fn count(&self) -> usize {
        self.partitions.borrow().len()
    }

    pub fn holds(&self, id: PartitionId) -> bool {
        self.partitions.borrow().contains_key(&id)
    }

    /// Every partition that this core holds, with its replica unless that is offline.
    pub fn held(&self) -> Vec<(PartitionId, Option<Rc<Partition>>)> {
        let partitions = self.partitions.borrow();
        Vec::from_iter(partitions.iter().map(|(&id, held)| (id, held.clone())))
    }

    pub fn followed(&self) -> Vec<Followed> {
        let image = self.applied.borrow();
        let follow = |(id, partition): (PartitionId, Option<Rc<Partition>>)| {
            let (topic, state) = find(&image, id)?;
            let node = self.config.node_id;
            let has_other_leader = ![NodeId::NONE, node].contains(&state.leader);
            let followed = Followed {
                id,
                partition: partition.filter(|_| has_other_leader && !self.is_stopping())?,
                leader: state.leader,
                leader_epoch: state.leader_epoch,
                unclean_epoch: state.unclean_epoch,
                recovered_epoch: state.recovered_epoch,
                is_internal: metadata::is_internal(&topic.name),
                is_throttled: !state.isr.contains(&node)
                    && topic.throttles("follower.replication.throttled.replicas", id.index, node),
                planned: topic.throttled_move(state, node),
            };
            // A copy that has been given up must not get back into the in-sync set before its refill.
            (followed.is_current() && !followed.partition.log.needs_refill()).then_some(followed)
        };
        self.held().into_iter().filter_map(follow).collect()
    }

    /// Does nothing if the leader that asked for it has been replaced meanwhile.
    pub async fn correct(&self, followed: &Followed, correction: Correction) {
        let replace = async |partition: &Description| {
            let (log, now_ms) = (followed.partition.log.clone(), host::now_ms());
            let (name, offsets) = (partition.name(), log.offsets());
            let (leader, end) = (followed.leader, offsets.end);
            match correction {
                Correction::TruncateTo(offset) => {
                    if offset < offsets.high_watermark
                        && followed.unclean_epoch > Some(followed.partition.last_epoch())
                    {
                        tracing::error!(
                            "{name}: the committed records from offset {offset} to {} are lost, \
                             since a leader was elected that lacks them",
                            offsets.high_watermark - 1
                        );
                    }
                    tracing::info!(
                        "{name}: truncating from {end} to {offset}, to match node {leader}"
                    );
                    (self.store.truncate_log(partition, log, offset, now_ms)).await
                }
                Correction::RestartAt(offset) => {
                    tracing::info!(
                        "{name}: ends at {end}, so it starts again at {offset}, as on node {leader}"
                    );
                    self.store.restart_log(partition, log, offset, now_ms).await
                }
                Correction::SetAside(offset) => {
                    let committed = Some(offsets.high_watermark).filter(|it| *it > offset);
                    tracing::error!(
                        "{name}: the committed records from offset {offset} to {} are lost, since \
                         node {leader} has gone on without them; this copy of them is kept",
                        committed.unwrap_or(end) - 1
                    );
                    self.start_afresh(partition, Some(log)).await
                }
            }
        };
        let _changing = self.changing.read().await;
        if followed.is_current() {
            self.replace_log(followed.id, replace).await;
        }
    }

    /// Sets an unusable copy aside and starts an empty one, but only while another node leads and
    /// nobody counts on this one. Says whether that was so.
    pub async fn refill(&self, id: PartitionId) -> bool {
        let _changing = self.changing.read().await;
        let node = self.config.node_id;
        let is_dispensable = self.state_of(id).is_some_and(|state| {
            state.leader != NodeId::NONE && !state.isr.contains(&node) && !state.elr.contains(&node)
        });
        let held = self.partitions.borrow().get(&id).cloned();
        let Some(held) = held.filter(|_| is_dispensable && self.needs_refill(id)) else {
            return false;
        };
        let log = held.map(|it| it.log.clone());
        let replace = async |partition: &Description| self.start_afresh(partition, log).await;
        self.replace_log(id, replace).await;
        true
    }

    async fn start_afresh(
        &self,
        partition: &Description,
        log: Option<Rc<Log>>,
    ) -> io::Result<Option<Rc<Log>>> {
        self.store.set_replica_aside(partition, log).await?;
        (self.store)
            .open_log(partition, RecoveryState::default(), host::now_ms())
            .await
    }

    pub(super) async fn replace_log(
        &self,
        id: PartitionId,
        replace: impl AsyncFnOnce(&Description) -> io::Result<Option<Rc<Log>>>,
    ) {
        let image = self.applied.borrow().clone();
        let Some((topic, state)) = find(&image, id).filter(|_| !self.is_stopping()) else {
            return;
        };
        match replace(&describe(topic, id.index, state)).await {
            Ok(log) => self.install(id, log),
            Err(error) => {
                tracing::error!("{}-{} is offline: {error}", topic.name, id.index);
                self.store.note_failure(id, &error);
                // A log that has failed stays, so that the shutdown knows of its records.
                let mut partitions = self.partitions.borrow_mut();
                if let Some(slot) = partitions.get_mut(&id) {
                    slot.take_if(|it| !it.log.has_failed());
                }
                self.note_change();
            }
        }
    }
}
