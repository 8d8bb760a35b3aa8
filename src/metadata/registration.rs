//! Deciding on nodes that come, fall silent, return and go.

use serde::{Deserialize, Serialize};

use super::election::{insert, remove};
use super::{Broker, Change, Image, PartitionState, Record, Refusal};
use crate::ids::NodeId;
use crate::protocol::ErrorCode;

/// What a starting node knows of its data directory.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Startup {
    pub stopped_cleanly: bool,
    /// Its files are not the ones that its last run wrote.
    pub is_copy: bool,
}

impl Image {
    pub fn is_active(&self, id: NodeId) -> bool {
        self.broker(id).is_some_and(Broker::is_active)
    }

    /// The node, if this run of its process is the one that is registered.
    pub fn registered(&self, id: NodeId, epoch: i64) -> Result<&Broker, Refusal> {
        match self.broker(id) {
            Some(broker) if broker.epoch == epoch => Ok(broker),
            Some(_) => Err(Refusal::new(
                ErrorCode::STALE_BROKER_EPOCH,
                format!("another process has registered as node {id}"),
            )),
            None => Err(not_registered(id)),
        }
    }

    /// Refuses a node that would oust another, that followers could not reach, or that lacks a level.
    pub fn check_newcomer(&self, new: &Broker, earlier_may_run: bool) -> Result<(), Refusal> {
        self.check_levels(new)?;
        let listener = &self.config.replication_listener().name;
        if new.id.is_none() || !new.endpoints.contains_key(listener) {
            let reason = format!("it has no listener named {listener}, which followers fetch from");
            return Err(Refusal::new(ErrorCode::INVALID_REGISTRATION, reason));
        }
        // Whoever holds a directory's lock has outlived its previous user.
        let has_restarted = |earlier: &Broker| {
            earlier.directory == new.directory
                && (earlier.endpoints == new.endpoints || earlier.incarnation.is_nil())
        };
        let earlier = self.broker(new.id);
        let Some(twin) = earlier.filter(|it| earlier_may_run && !has_restarted(it)) else {
            return Ok(());
        };
        let place = twin.endpoints.get(listener).map(|at| format!(" at {at}"));
        let (id, place) = (new.id, place.unwrap_or_default());
        Err(Refusal::new(
            ErrorCode::DUPLICATE_BROKER_REGISTRATION,
            format!("node {id} is already running{place}; choose another --node-id"),
        ))
    }

    /// Whether `node` is counted on for a partition that it had no replica of in `earlier`.
    pub fn counts_on_new_replica(&self, node: NodeId, earlier: &Self) -> bool {
        self.topics().any(|topic| {
            let known = earlier.topic_by_id(topic.id);
            topic.partitions.iter().zip(0..).any(|(state, index)| {
                let before = known.and_then(|topic| topic.partition(index));
                state.elr.contains(&node) && before.is_none_or(|it| !it.replicas.contains(&node))
            })
        })
    }

    /// The replicas whose node is down, or whose copy is unusable.
    pub fn offline_replicas(&self, state: &PartitionState) -> Vec<NodeId> {
        let is_offline = |id: &NodeId| !self.is_active(*id) || state.offline.contains(id);
        state.replicas.iter().copied().filter(is_offline).collect()
    }
}

fn not_registered(id: NodeId) -> Refusal {
    let reason = format!("node {id} is not registered in the cluster");
    Refusal::new(ErrorCode::BROKER_ID_NOT_REGISTERED, reason)
}

impl Change {
    /// A new run of a node's process. It starts fenced, so it leaves every in-sync set, and stays
    /// eligible to lead only where it must still hold what it acknowledged.
    pub fn register(&mut self, broker: Broker, startup: Startup) {
        let id = broker.id;
        let earlier = self.image.broker(id);
        let lost_its_disk = earlier.is_some_and(|earlier| earlier.directory != broker.directory);
        let may_lack_its_tail =
            !startup.stopped_cleanly && earlier.is_some_and(|earlier| !earlier.syncs);
        self.review_cordon_of_newcomer(&broker);
        self.push(Record::BrokerChanged(Broker {
            is_fenced: true,
            is_shutting_down: false,
            ..broker
        }));
        let is_concerned = |state: &PartitionState| state.replicas.contains(&id);
        self.revise_all(is_concerned, |draft| {
            remove(&mut draft.state.offline, id);
            draft.state.log_ends.retain(|(node, _)| *node != id);
            insert(&mut draft.state.restarted, id);
            if startup.is_copy {
                insert(&mut draft.state.copied, id);
            }
            if lost_its_disk {
                draft.distrust(id);
                insert(&mut draft.state.emptied, id);
            } else if may_lack_its_tail {
                let was_last_known = draft.state.last_known_elr.contains(&id);
                if draft.distrust(id) || was_last_known {
                    insert(&mut draft.state.last_known_elr, id);
                }
            }
        });
    }

    /// Nodes that are fenced together all stay eligible, so they come in one call.
    pub fn fence(&mut self, ids: &[NodeId]) {
        for id in ids {
            self.edit_broker(*id, |broker| broker.is_fenced = true);
        }
        let is_concerned = |state: &PartitionState| state.isr.iter().any(|id| ids.contains(id));
        self.revise_all(is_concerned, |_| {});
    }

    pub fn unfence(&mut self, id: NodeId) {
        if self.edit_broker(id, |broker| broker.is_fenced = broker.is_shutting_down) {
            self.revise_all(|state| state.leader == NodeId::NONE, |_| {});
        }
    }

    /// Fences the node until its next start.
    pub fn shut_down(&mut self, id: NodeId) {
        self.edit_broker(id, |broker| broker.is_shutting_down = true);
        self.fence(&[id]);
    }

    /// Forgets a node that has stopped and holds nothing.
    pub fn unregister(&mut self, id: NodeId) -> Result<(), Refusal> {
        let Some(broker) = self.image.broker(id) else {
            // The controller may have forgotten it a moment ago.
            return (self.image.is_retired(id).then_some(())).ok_or_else(|| not_registered(id));
        };
        let partitions = self.image.topics().flat_map(|topic| &topic.partitions);
        let held = partitions.filter(|state| state.replicas.contains(&id));
        let reason = match held.count() {
            0 if broker.is_fenced => {
                self.review_cordon_of_leaver(id, broker.directory);
                self.push(Record::BrokerRemoved { id });
                return Ok(());
            }
            0 => format!("node {id} is running; stop it first"),
            count => format!("node {id} holds {count} replica(s); drain it first"),
        };
        Err(Refusal::new(ErrorCode::INVALID_REQUEST, reason))
    }

    /// Says whether anything changed.
    fn edit_broker(&mut self, id: NodeId, edit: impl FnOnce(&mut Broker)) -> bool {
        let Some(mut broker) = self.image.broker(id).cloned() else {
            return false;
        };
        edit(&mut broker);
        let has_changed = self.image.broker(id) != Some(&broker);
        if has_changed {
            self.push(Record::BrokerChanged(broker));
        }
        has_changed
    }
}
