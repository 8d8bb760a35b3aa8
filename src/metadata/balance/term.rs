//! The plan that a controller is carrying out: when it makes one, drops it, and begins its next moves.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Instant;

use uuid::Uuid;

use super::policy::Policy;
use super::{Goal, Plan, PlannedMove, State, Usage};
use crate::ids::NodeId;
use crate::metadata::{Cause, Image, PartitionState};

const MOVES_AT_ONCE: usize = 20;
/// A node is given another replica while it has less than this much copying before it.
const SECONDS_OF_COPYING: u64 = 30;

pub type Moving<'a> = ((Uuid, i32), &'a PartitionState);

pub fn cause_of(state: &PartitionState) -> Option<Cause> {
    state.planned.map(|planned| planned.cause)
}

/// What matters of one image.
pub struct Survey<'a> {
    pub image: &'a Image,
    pub policy: Policy,
    pub moving: Vec<Moving<'a>>,
    /// The nodes that are down or cordoned, and hold replicas.
    pub holders: BTreeSet<NodeId>,
    /// Those whose replicas are to be made again.
    pub lost: Vec<NodeId>,
    /// There would be some, if fewer nodes were down.
    pub is_held_back: bool,
    /// No node may be about to come back, and nobody else is moving replicas.
    pub is_calm: bool,
}

/// What the balancer knows while its node is the controller.
#[derive(Default)]
pub struct Term {
    /// The nodes that the queue was planned for: their epochs, and which run and are cordoned.
    nodes: Vec<(NodeId, i64, bool, bool)>,
    queue: VecDeque<(Cause, PlannedMove)>,
    /// When the next plan for evening out, and for healing, is due.
    look_at: Option<Instant>,
    heal_at: Option<Instant>,
    /// The last look found moves to make. They begin if the next does too.
    was_uneven: bool,
    pub is_heal_stuck: bool,
    /// What the last look found.
    pub found: State,
    pub state: State,
}

impl Term {
    fn is_healing(&self) -> bool {
        matches!(self.queue.front(), Some((Cause::Heal, _)))
    }

    pub fn drop_what_is_stale(&mut self, survey: &Survey) {
        let image = survey.image;
        let nodes = (image.brokers().iter())
            .map(|it| (it.id, it.epoch, it.is_active(), image.is_cordoned(it.id)));
        let before = std::mem::replace(&mut self.nodes, nodes.collect());
        let have_changed = before != self.nodes;
        if have_changed || survey.lost.is_empty() {
            self.queue.retain(|(cause, _)| *cause != Cause::Heal);
            (self.heal_at, self.is_heal_stuck) = (None, false);
        }
        if have_changed || !survey.is_calm || !survey.policy.balances {
            self.queue.retain(|(cause, _)| *cause == Cause::Heal);
            let is_own =
                |(_, state): &Moving| matches!(cause_of(state), Some(Cause::Even | Cause::Drain));
            // A new controller carries on with what the last one had begun.
            self.was_uneven =
                before.is_empty() && survey.is_calm && survey.moving.iter().any(is_own);
            (self.look_at, self.found) = (None, State::Waiting);
        }
    }

    pub fn heal(&mut self, survey: &Survey, usage: &Usage, now: Instant) {
        if survey.lost.is_empty() || self.is_healing() || self.heal_at > Some(now) {
            return;
        }
        let plan = Plan::new(survey.image, usage, &Goal::Drain(survey.lost.clone()));
        let Plan {
            mut moves,
            obstacles,
            ..
        } = plan.unwrap_or_default();
        (self.heal_at, self.is_heal_stuck) =
            (now.checked_add(survey.policy.delay), !obstacles.is_empty());
        if !moves.is_empty() {
            let in_sync = |it: &PlannedMove| {
                Some(
                    survey
                        .image
                        .topic(&it.topic)?
                        .partition(it.partition)?
                        .isr
                        .len(),
                )
            };
            moves.sort_by_cached_key(in_sync);
            self.queue = moves.into_iter().map(|it| (Cause::Heal, it)).collect();
        }
    }

    pub fn look(&mut self, survey: &Survey, usage: &Usage, now: Instant) {
        let image = survey.image;
        let may_look = survey.is_calm && survey.policy.balances && self.queue.is_empty();
        if !may_look || self.look_at > Some(now) {
            return;
        }
        let cordoned = (survey.holders.iter().copied()).filter(|id| image.is_cordoned(*id));
        let cordoned = Vec::from_iter(cordoned);
        let plan = |goal| Plan::new(image, usage, &goal).unwrap_or_default();
        let drain = match cordoned.iter().any(|id| image.is_retired(*id)) {
            _ if cordoned.is_empty() => Plan::default(),
            true => plan(Goal::Retire(cordoned)),
            false => plan(Goal::Drain(cordoned)),
        };
        let (cause, moves) = match drain.moves.is_empty() {
            true => (Cause::Even, plan(Goal::EVEN).moves),
            false => (Cause::Drain, drain.moves),
        };
        self.found = match drain.obstacles.is_empty() {
            _ if !moves.is_empty() => State::Waiting,
            true => State::Balanced,
            false => State::Stuck,
        };
        self.look_at = now.checked_add(survey.policy.delay);
        if std::mem::take(&mut self.was_uneven) {
            self.queue = moves.into_iter().map(|it| (cause, it)).collect();
        } else {
            self.was_uneven = !moves.is_empty();
        }
    }

    pub fn next_moves(&mut self, survey: &Survey, usage: &Usage) -> Vec<(Cause, PlannedMove)> {
        let Some(&(cause, _)) = self.queue.front() else {
            return Vec::new();
        };
        let (sizes, mut incoming) = (usage.by_partition(survey.image), BTreeMap::<_, u64>::new());
        let (mut count, mut begun) = (0, Vec::new());
        for (id, state) in &survey.moving {
            // One that cannot go on must not keep the others waiting.
            if cause_of(state) == Some(cause) && state.leader.is_some() && !state.awaits_repair() {
                count += 1;
                for node in &state.adding {
                    let bytes = incoming.entry(*node).or_default();
                    *bytes = bytes.saturating_add(sizes.get(id).map_or(0, |it| it.bytes));
                }
            }
        }
        let most = survey.policy.throttle.saturating_mul(SECONDS_OF_COPYING);
        self.queue.retain(|(_, next)| {
            let is_busy = |node| incoming.get(&node).is_some_and(|bytes| *bytes >= most);
            if count + begun.len() >= MOVES_AT_ONCE || next.added().any(is_busy) {
                return true;
            }
            for node in next.added() {
                let bytes = incoming.entry(node).or_default();
                *bytes = bytes.saturating_add(next.size_bytes);
            }
            begun.push((cause, next.clone()));
            false
        });
        begun
    }
}
