//! Nodes that take no new replica, because an operator is emptying them or has done so.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Broker, Change, Image, Record, Refusal};
use crate::ids::NodeId;
use crate::protocol::ErrorCode;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cordon {
    Drained,
    /// It gets no vote either, and is unregistered once it is empty and has stopped.
    Retired,
    /// It was retired and unregistered. If it starts again on this directory, it is still retired.
    Gone(Uuid),
}

impl Image {
    pub fn is_cordoned(&self, id: NodeId) -> bool {
        self.cordons.contains_key(&id)
    }

    pub fn is_retired(&self, id: NodeId) -> bool {
        (self.cordons.get(&id)).is_some_and(|cordon| *cordon != Cordon::Drained)
    }

    /// The nodes that may be given replicas, whether they run or not.
    pub(super) fn uncordoned(&self) -> impl Iterator<Item = &Broker> {
        self.brokers().iter().filter(|it| !self.is_cordoned(it.id))
    }

    /// What is wrong with giving these nodes a new replica.
    pub(super) fn cordon_fault(&self, ids: &[NodeId]) -> Option<String> {
        let id = ids.iter().find(|id| self.is_cordoned(**id))?;
        Some(format!(
            "broker {id}, which takes no replica until `skidway cluster drain {id} --undo`"
        ))
    }

    pub(super) fn check_knows(&self, id: NodeId) -> Result<(), Refusal> {
        if self.broker(id).is_some() || self.is_retired(id) {
            return Ok(());
        }
        let reason = format!("the cluster has no node {id}; `skidway cluster` lists them");
        Err(Refusal::new(ErrorCode::BROKER_ID_NOT_REGISTERED, reason))
    }

    pub(super) fn check_plans_moves(&self, what: &str) -> Result<(), Refusal> {
        let reason = match self.config.is_clustered() {
            _ if self.plans_moves() => return Ok(()),
            true => {
                format!("{what} needs skidway.version 2; raise it once every node has this release")
            }
            false => format!("{what} needs a cluster, and this node runs alone"),
        };
        Err(Refusal::new(ErrorCode::INVALID_REQUEST, reason))
    }
}

impl Change {
    /// Draining a node that is retired leaves it so. A cluster that cannot store a cordon can still
    /// be drained, so this says whether the node now has one.
    pub fn cordon(&mut self, id: NodeId, retires: bool) -> Result<bool, Refusal> {
        self.image.check_knows(id)?;
        if retires {
            self.image.check_plans_moves("retiring a node")?;
        } else if !self.image.plans_moves() {
            return Ok(false);
        }
        if !(self.image.uncordoned()).any(|other| other.id != id) {
            let reason = format!("node {id} is the last that takes replicas; add a node first");
            return Err(Refusal::new(ErrorCode::INVALID_REQUEST, reason));
        } else if !self.image.is_retired(id) {
            let cordon = if retires {
                Cordon::Retired
            } else {
                Cordon::Drained
            };
            self.set_cordon(id, Some(cordon));
            self.agree_on_defaults();
        }
        Ok(true)
    }

    /// Says whether the node had a cordon.
    pub fn uncordon(&mut self, id: NodeId) -> Result<bool, Refusal> {
        self.image.check_knows(id)?;
        let was_cordoned = self.image.is_cordoned(id);
        self.set_cordon(id, None);
        self.agree_on_defaults();
        Ok(was_cordoned)
    }

    /// A retired id on another directory is a new node.
    pub(super) fn review_cordon_of_newcomer(&mut self, new: &Broker) {
        if let Some(&Cordon::Gone(directory)) = self.image.cordons.get(&new.id) {
            self.set_cordon(
                new.id,
                (directory == new.directory).then_some(Cordon::Retired),
            );
        }
    }

    pub(super) fn review_cordon_of_leaver(&mut self, id: NodeId, directory: Uuid) {
        self.set_cordon(
            id,
            (self.image.is_retired(id)).then_some(Cordon::Gone(directory)),
        );
    }

    fn set_cordon(&mut self, id: NodeId, cordon: Option<Cordon>) {
        if self.image.cordons.get(&id) != cordon.as_ref() {
            self.push(Record::CordonChanged { id, cordon });
        }
    }
}
