//! Beginning the moves of a plan, and giving up those that cannot end. A plan may be old by then,
//! so each move is judged again.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::balance::{Orders, PlannedMove};
use super::election::Draft;
use super::{Change, PartitionState, Refusal};
use crate::ids::NodeId;

/// Why a planned move is made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// By one of Skidway's commands. The others are the controller's own.
    Asked,
    Even,
    Drain,
    Heal,
}

impl Cause {
    pub const ALL: [Self; 4] = [Self::Asked, Self::Even, Self::Drain, Self::Heal];

    pub fn name(self) -> &'static str {
        match self {
            Self::Asked => "command",
            Self::Even => "balance",
            Self::Drain => "drain",
            Self::Heal => "heal",
        }
    }
}

/// Marks a move that the planner chose. It is throttled, and ends with the move.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Planned {
    pub cause: Cause,
    /// Bytes a second, in place of the cluster's setting.
    pub throttle: Option<u64>,
}

impl PartitionState {
    /// Whether nothing counts on the replica that a move is filling on `node`.
    pub(super) fn may_give_up(&self, node: NodeId) -> bool {
        let counted = [&self.isr, &self.elr, &self.last_known_elr];
        self.adding.contains(&node) && !counted.iter().any(|ids| ids.contains(&node))
    }
}

impl Draft<'_> {
    /// Says whether the move has begun.
    fn begin_planned(&mut self, next: &PlannedMove, planned: Planned) -> Result<bool, Refusal> {
        if let Some(under_way) = &mut self.state.planned {
            under_way.throttle = planned.throttle.or(under_way.throttle);
        }
        let is_open = |id| self.image.is_active(id) && !self.image.is_cordoned(id);
        let is_as_planned = self.state.replicas == next.from
            && !self.state.is_moving()
            && self.state.leader.is_some()
            && !(self.state.is_pinned && planned.cause == Cause::Even);
        if !is_as_planned || !next.added().all(is_open) {
            return Ok(false);
        }
        self.reassign(Some(&next.to), true)?;
        self.state.planned = self.image.plans_moves().then_some(planned);
        Ok(true)
    }

    /// Keeps an old replica in the place of each new one that is given up.
    fn withdraw(&mut self, nodes: &[NodeId]) -> bool {
        let state = &self.state;
        let mut kept = state.removing.clone();
        kept.sort_by_key(|id| state.isr.contains(id));
        let replace = |id: NodeId| match nodes.contains(&id) && state.may_give_up(id) {
            true => kept.pop(),
            false => Some(id),
        };
        let mut target = Vec::from_iter(state.target().into_iter().filter_map(replace));
        if !kept.is_empty() && !target.iter().any(|id| state.adding.contains(id)) {
            target = state.origin();
        }
        let has_changed = target != state.target();
        self.begin_move(&target);
        has_changed
    }
}

impl Change {
    /// Gives each move's outcome: whether it has begun. One that is under way already takes the
    /// throttle, if that is given.
    pub fn begin_moves(
        &mut self,
        moves: &[PlannedMove],
        throttle: Option<u64>,
    ) -> Result<Vec<bool>, Refusal> {
        if throttle.is_some() {
            self.image.check_plans_moves("a throttle")?;
        }
        let cause = Cause::Asked;
        Ok(self.begin_each(moves.iter().map(|next| (next, Planned { cause, throttle }))))
    }

    fn begin_each<'a>(
        &mut self,
        moves: impl Iterator<Item = (&'a PlannedMove, Planned)>,
    ) -> Vec<bool> {
        let items = moves.map(|item| (Ok((item.0.topic_id, item.0.partition)), item));
        let outcomes = self.revise_each(items, |draft, (next, planned)| {
            draft.begin_planned(next, planned)
        });
        Vec::from_iter(outcomes.into_iter().map(|outcome| outcome == Ok(true)))
    }

    /// Gives those of the orders that were carried out.
    pub fn carry_out(&mut self, mut orders: Orders) -> Orders {
        let items = (orders.withdraw.iter()).map(|(id, nodes)| (Ok(*id), nodes));
        let mut withdrawn =
            (self.revise_each(items, |draft, nodes| Ok(draft.withdraw(nodes)))).into_iter();
        orders
            .withdraw
            .retain(|_| withdrawn.next() == Some(Ok(true)));
        let planned = |cause| Planned {
            cause,
            throttle: None,
        };
        let moves = orders
            .begin
            .iter()
            .map(|(cause, next)| (next, planned(*cause)));
        let mut begun = self.begin_each(moves).into_iter();
        orders.begin.retain(|_| begun.next() == Some(true));
        (orders.forget).retain(|id| self.image.is_retired(*id) && self.unregister(*id).is_ok());
        orders
    }

    /// Lets the planner move what was placed by hand, in these topics or else in all.
    pub fn unpin(&mut self, topics: &BTreeSet<String>) {
        let image = self.image.clone();
        let all = image.topics().map(|topic| &**topic);
        let named = all.filter(|topic| topics.is_empty() || topics.contains(&*topic.name));
        self.revise(
            named,
            |state| state.is_pinned,
            |draft| draft.state.is_pinned = false,
        );
    }
}
