//! When the cluster moves replicas unasked. It is handed the time, and does no I/O.
//!
//! Every node watches who is down, so that a new controller need not begin to count again. Moves
//! and cordons are in the metadata. Only the rest of a plan is lost with a controller, and the
//! next one plans it anew.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use uuid::Uuid;

use super::policy::Policy;
use super::term::{Moving, Survey, Term, cause_of};
use super::{PlannedMove, Usage};
use crate::ids::NodeId;
use crate::metadata::{Cause, Image, PartitionState};

/// Longer than a start takes to send its first heartbeat.
const FORGET_AFTER: Duration = Duration::from_secs(3);
/// After a longer gap, the node has stood still or been cut off, and knows nothing of that time.
const LONGEST_GAP: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum State {
    Off,
    /// For the delay, a node that is down, or someone else's moves.
    #[default]
    Waiting,
    Balanced,
    Moving,
    /// A node is due to be replaced, but too many are down.
    TooManyDown,
    /// Some replicas of a node that is lost or cordoned have nowhere to go, or nothing to copy.
    /// Or the only moves that are left await a repair.
    Stuck,
}

impl State {
    pub const ALL: [(Self, &str); 6] = [
        (Self::Off, "off"),
        (Self::Waiting, "waiting"),
        (Self::Balanced, "balanced"),
        (Self::Moving, "moving"),
        (Self::TooManyDown, "too_many_down"),
        (Self::Stuck, "stuck"),
    ];
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Orders {
    pub begin: Vec<(Cause, PlannedMove)>,
    /// Partitions, each with the nodes that its move gives up on.
    pub withdraw: Vec<((Uuid, i32), Vec<NodeId>)>,
    /// Retired nodes that have stopped.
    pub forget: Vec<NodeId>,
}

#[derive(Default)]
pub struct Balancer {
    observed_at: Option<Instant>,
    /// For how long each fenced node has been so, by its id and broker epoch.
    absences: BTreeMap<(NodeId, i64), Duration>,
    term: Option<Term>,
}

impl Balancer {
    /// To be called about twice a second, while this node's image is current.
    pub fn observe(&mut self, image: &Image, now: Instant) {
        let gap = (self.observed_at.replace(now)).map(|then| now.saturating_duration_since(then));
        let passed = gap.filter(|gap| *gap <= LONGEST_GAP).unwrap_or_default();
        let fenced = image.brokers().iter().filter(|it| it.is_fenced);
        let absence = |run| {
            (
                run,
                self.absences
                    .get(&run)
                    .map_or(Duration::ZERO, |it| *it + passed),
            )
        };
        self.absences = fenced.map(|it| absence((it.id, it.epoch))).collect();
    }

    /// For a node that is not the controller.
    pub fn stand_by(&mut self) {
        self.term = None;
    }

    /// `None` unless this node is the controller.
    pub fn state(&self) -> Option<State> {
        self.term.as_ref().map(|term| term.state)
    }

    fn is_down_for(&self, image: &Image, id: NodeId, time: Duration) -> bool {
        let fenced = image.broker(id).filter(|broker| broker.is_fenced);
        let absence = fenced.and_then(|broker| self.absences.get(&(id, broker.epoch)));
        absence.is_some_and(|absence| *absence >= time)
    }

    pub fn decide(&mut self, image: &Image, usage: &Usage, now: Instant) -> Orders {
        let mut term = self.term.take().unwrap_or_default();
        let orders = match image.plans_moves() {
            true => self.lead(&mut term, image, usage, now),
            false => {
                term.state = State::Off;
                Orders::default()
            }
        };
        self.term = Some(term);
        orders
    }

    fn lead(&self, term: &mut Term, image: &Image, usage: &Usage, now: Instant) -> Orders {
        let survey = self.survey(image);
        let withdraw = survey.moving.iter().filter_map(|&(id, state)| {
            let is_hopeless = |node: &NodeId| self.is_hopeless(&survey, usage, state, *node);
            let nodes = Vec::from_iter(state.adding.iter().copied().filter(is_hopeless));
            (!nodes.is_empty()).then_some((id, nodes))
        });
        let has_left = |id: &NodeId| {
            let is_idle = image.is_retired(*id) && !survey.holders.contains(id);
            is_idle && self.is_down_for(image, *id, FORGET_AFTER)
        };
        term.drop_what_is_stale(&survey);
        if usage.awaited(image).is_none() {
            term.heal(&survey, usage, now);
            term.look(&survey, usage, now);
        }
        let begin = term.next_moves(&survey, usage);
        let is_own = |(_, state): &Moving| cause_of(state).is_some_and(|it| it != Cause::Asked);
        // They are not taken back, since a new replica may already hold what the others have lost.
        let (stalled, going): (Vec<Moving>, Vec<Moving>) =
            (survey.moving.iter().copied().filter(is_own)).partition(|it| it.1.awaits_repair());
        term.state = match term.found {
            _ if survey.is_held_back => State::TooManyDown,
            _ if !begin.is_empty() || !going.is_empty() => State::Moving,
            _ if term.is_heal_stuck || !stalled.is_empty() => State::Stuck,
            _ if !survey.policy.balances => State::Off,
            found => found,
        };
        Orders {
            begin,
            withdraw: withdraw.collect(),
            forget: (image.brokers().iter().map(|it| it.id))
                .filter(has_left)
                .collect(),
        }
    }

    fn survey<'a>(&self, image: &'a Image) -> Survey<'a> {
        let (policy, mut moving, mut holders) = (Policy::of(image), Vec::new(), BTreeSet::new());
        let is_special = |id: &NodeId| !image.is_active(*id) || image.is_cordoned(*id);
        let special = Vec::from_iter(image.brokers().iter().map(|it| it.id).filter(is_special));
        for topic in image.topics() {
            for (state, index) in topic.partitions.iter().zip(0..) {
                holders.extend(special.iter().filter(|id| state.replicas.contains(id)));
                moving.extend(state.is_moving().then_some(((topic.id, index), state)));
            }
        }
        let down = Vec::from_iter(holders.iter().copied().filter(|id| !image.is_active(*id)));
        let is_lost = |id: &NodeId| {
            let is_replaced = |(_, state): &Moving| {
                cause_of(state) == Some(Cause::Heal) && state.removing.contains(id)
            };
            (policy.heal_after).is_some_and(|time| {
                self.is_down_for(image, *id, time) || moving.iter().any(is_replaced)
            })
        };
        let mut lost = Vec::from_iter(down.iter().copied().filter(is_lost));
        let missed = Vec::from_iter(down.into_iter().filter(|id| !image.is_cordoned(*id)));
        let running = image.uncordoned().filter(|it| it.is_active()).count();
        let are_too_many = 100 * missed.len() > policy.max_down_percent * (running + missed.len());
        let is_held_back = are_too_many && !lost.is_empty();
        lost.retain(|_| !are_too_many);
        let is_foreign = |(_, state): &Moving| {
            matches!(cause_of(state), None | Some(Cause::Asked)) && !state.awaits_repair()
        };
        Survey {
            is_calm: missed.iter().all(|id| lost.contains(id)) && !moving.iter().any(is_foreign),
            image,
            policy,
            moving,
            holders,
            lost,
            is_held_back,
        }
    }

    /// Whether a move should stop filling its replica on `node`.
    fn is_hopeless(
        &self,
        survey: &Survey,
        usage: &Usage,
        state: &PartitionState,
        node: NodeId,
    ) -> bool {
        let (image, policy) = (survey.image, &survey.policy);
        let is_down_for = |time| self.is_down_for(image, node, time);
        let cannot_copy = is_down_for(policy.delay)
            || state.offline.contains(&node)
            || usage.disk(node).is_some_and(|disk| disk.available == 0);
        let is_back = |id: &NodeId| state.isr.contains(id) && !image.is_cordoned(*id);
        state.may_give_up(node)
            && (image.is_cordoned(node)
                || policy.heal_after.is_some_and(is_down_for)
                || (state.planned.is_some() && cannot_copy)
                || (cause_of(state) == Some(Cause::Heal) && state.removing.iter().all(is_back)))
    }
}
