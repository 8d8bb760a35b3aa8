//! Whether a node may be stopped without taking a partition below its minimum of in-sync replicas,
//! or the quorum below its majority.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Image, Refusal};
use crate::ids::NodeId;
use crate::protocol::ErrorCode;
use crate::terminal::first_of;

/// Who has shown that they run. A node that has just died is still in its in-sync sets.
#[derive(Debug, Default)]
pub struct Attendance {
    pub running: BTreeSet<NodeId>,
    pub voters: BTreeSet<NodeId>,
    /// The running voters that have the quorum's log.
    pub able_to_vote: BTreeSet<NodeId>,
}

/// What stopping a node would cost.
#[derive(Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct StopCheck {
    /// The partitions that would fall below their minimum, because another replica is out of sync.
    pub below_minimum: Vec<String>,
    /// Those that would, because they have no more replicas than that.
    pub without_spare_replica: Vec<String>,
    /// The quorum would lose its majority, because another voter is away.
    pub loses_majority: bool,
    /// It would, because it has only two voters or one.
    pub has_no_spare_voter: bool,
    /// The nodes whose return would help.
    pub awaited_nodes: BTreeSet<NodeId>,
}

impl StopCheck {
    /// Whether no wait can make it safe.
    pub fn is_outage_certain(&self) -> bool {
        self.has_no_spare_voter || !self.without_spare_replica.is_empty()
    }

    /// None, if the node may be stopped.
    pub fn obstacles(&self, accepts_outage: bool) -> Vec<String> {
        let mut obstacles = Vec::new();
        if !self.below_minimum.is_empty() {
            let names = first_of(&self.below_minimum);
            obstacles.push(format!("{names} would have too few replicas in sync"));
        }
        if self.loses_majority {
            obstacles.push("the quorum would lose its majority".into());
        }
        if !self.awaited_nodes.is_empty() {
            let nodes = first_of(&self.awaited_nodes);
            obstacles.push(format!("node {nodes} must first run and catch up"));
        }
        if !accepts_outage && !self.without_spare_replica.is_empty() {
            let names = first_of(&self.without_spare_replica);
            obstacles.push(format!("no replica of {names} can be spared"));
        }
        if !accepts_outage && self.has_no_spare_voter {
            obstacles.push("no voter can be spared, since there are fewer than three".into());
        }
        obstacles
    }
}

impl Image {
    pub fn check_stop(&self, node: NodeId, attendance: &Attendance) -> Result<StopCheck, Refusal> {
        if self.broker(node).is_none() {
            let reason = format!("the cluster has no node {node}");
            return Err(Refusal::new(ErrorCode::BROKER_ID_NOT_REGISTERED, reason));
        }
        let mut check = StopCheck::default();
        let mut topics = Vec::from_iter(self.topics());
        topics.sort_by_key(|topic| &topic.name);
        for topic in topics {
            let states = topic.partitions.iter().enumerate();
            for (index, state) in states.filter(|(_, state)| state.isr.contains(&node)) {
                let others = state.replicas.iter().copied().filter(|id| *id != node);
                let is_ready =
                    |id: &NodeId| state.isr.contains(id) && attendance.running.contains(id);
                let (ready, behind): (Vec<_>, Vec<_>) = others.partition(is_ready);
                if ready.len() < topic.min_isr(state) {
                    let list = match behind.is_empty() {
                        true => &mut check.without_spare_replica,
                        false => &mut check.below_minimum,
                    };
                    list.push(format!("{}-{index}", topic.name));
                    check.awaited_nodes.extend(behind);
                }
            }
        }
        let others = attendance.voters.iter().copied().filter(|id| *id != node);
        let (able, away): (Vec<_>, Vec<_>) =
            others.partition(|id| attendance.able_to_vote.contains(id));
        if attendance.voters.contains(&node) && 2 * able.len() <= attendance.voters.len() {
            (check.has_no_spare_voter, check.loses_majority) = (away.is_empty(), !away.is_empty());
            check.awaited_nodes.extend(away);
        }
        Ok(check)
    }
}
