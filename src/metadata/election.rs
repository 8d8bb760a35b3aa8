//! The rules that every change to a partition passes through: who stays in sync, who stays
//! eligible, and who leads.

use std::collections::BTreeMap;

use uuid::Uuid;

use super::{Change, EpochOffset, Image, PartitionState, Record, Refusal, Topic};
use crate::ids::{NodeId, Offset};
use crate::protocol::ErrorCode;

/// A partition's next state, in the making.
pub(super) struct Draft<'a> {
    pub image: &'a Image,
    pub topic: &'a Topic,
    pub index: i32,
    pub state: PartitionState,
    pub may_elect_uncleanly: bool,
    /// Nodes that are known not to run, so that no report of theirs is waited for.
    absent: &'a [NodeId],
}

pub(super) fn remove(ids: &mut Vec<NodeId>, id: NodeId) {
    ids.retain(|other| *other != id);
}

pub(super) fn insert(ids: &mut Vec<NodeId>, id: NodeId) {
    if !ids.contains(&id) {
        ids.push(id);
    }
}

impl<'a> Draft<'a> {
    fn new(change: &'a Change, topic: &'a Topic, index: i32, state: &PartitionState) -> Self {
        Self {
            image: &change.image,
            absent: &change.absent,
            topic,
            index,
            state: state.clone(),
            may_elect_uncleanly: topic.config.unclean_leader_election,
        }
    }

    pub fn can_serve(&self, id: NodeId) -> bool {
        self.image.is_active(id) && !self.state.offline.contains(&id)
    }

    /// Those that leave stay eligible: the high watermark stands still until the leader has
    /// proposed a set that is large enough without them. So a leader that is dead, but not yet
    /// fenced, does not become the only replica that may lead.
    pub fn set_isr(&mut self, isr: Vec<NodeId>) {
        let state = &mut self.state;
        for id in std::mem::replace(&mut state.isr, isr) {
            insert(&mut state.elr, id);
        }
        for ids in [
            &mut state.elr,
            &mut state.last_known_elr,
            &mut state.emptied,
            &mut state.restarted,
            &mut state.copied,
        ] {
            ids.retain(|id| !state.isr.contains(id));
        }
    }

    /// For a replica that may lack committed records. Says whether it was trusted until now.
    pub fn distrust(&mut self, id: NodeId) -> bool {
        let state = &mut self.state;
        let was_trusted = state.isr.contains(&id) || state.elr.contains(&id);
        for ids in [&mut state.isr, &mut state.elr, &mut state.last_known_elr] {
            remove(ids, id);
        }
        was_trusted
    }

    fn first_to_serve(&self, is_candidate: impl Fn(&NodeId) -> bool) -> Option<NodeId> {
        let mut replicas = self.state.replicas.iter().copied();
        replicas.find(|id| is_candidate(id) && self.can_serve(*id))
    }

    pub fn elect(&mut self) {
        let serving = self.state.isr.iter().copied();
        self.set_isr(serving.filter(|id| self.can_serve(*id)).collect());
        let state = &self.state;
        if state.isr.contains(&state.leader) {
            return;
        }
        if let Some(&any) = state.isr.first() {
            self.state.leader = self
                .first_to_serve(|id| state.isr.contains(id))
                .unwrap_or(any);
        } else if let Some(eligible) = self.eligible_leader() {
            self.state.leader = eligible;
            self.set_isr(vec![eligible]);
        } else if self.first_to_serve(|id| state.elr.contains(id)).is_none()
            && let Some(best) = self.last_resort()
        {
            self.state.leader = best;
            self.state.unclean_epoch = Some(self.state.leader_epoch.saturating_add(1));
            self.set_isr(vec![best]);
            // What they hold beyond the new leader's log is about to be cut off.
            self.state.forget_eligible();
        } else {
            self.state.leader = NodeId::NONE;
        }
    }

    /// A replica that holds every committed record, while none is in sync.
    fn eligible_leader(&self) -> Option<NodeId> {
        let state = &self.state;
        let is_eligible = |id: &NodeId| state.elr.contains(id);
        let unchanged = self.first_to_serve(|id| is_eligible(id) && !state.restarted.contains(id));
        if unchanged.is_some() {
            return unchanged;
        }
        let first = self.first_to_serve(is_eligible)?;
        // A copy may be old, and only another replica could tell.
        let original = self.first_to_serve(|id| is_eligible(id) && !state.copied.contains(id));
        let absent = original.map_or(&[][..], |_| self.absent);
        let is_witness = |id: &&NodeId| {
            !(state.emptied.contains(id) || state.offline.contains(id) || absent.contains(id))
        };
        let witnesses = || state.replicas.iter().filter(is_witness);
        if witnesses().eq([&first]) {
            return Some(first);
        }
        let ends = witnesses().map(|id| Some((*id, state.log_end_of(*id)?)));
        let ends: Vec<_> = ends.collect::<Option<_>>()?;
        let longer = |best: (NodeId, EpochOffset), next: (NodeId, EpochOffset)| {
            let is_as_good = !best.1.exceeds(next.1) && !self.can_serve(best.0);
            if next.1.exceeds(best.1) || is_as_good {
                next
            } else {
                best
            }
        };
        let (eligible, others): (Vec<_>, Vec<_>) =
            ends.into_iter().partition(|(id, _)| is_eligible(id));
        let best = eligible.into_iter().reduce(longer)?;
        // A longer log holds whatever an eligible one does, so it need not be eligible itself.
        // But only epochs show that it is the same history.
        let is_comparable =
            |end: EpochOffset| end.leader_epoch.is_some() || end.offset == Offset::ZERO;
        let rivals = others
            .into_iter()
            .filter(|(_, end)| is_comparable(best.1) && is_comparable(*end) && end.exceeds(best.1));
        Some(rivals.fold(best, longer).0).filter(|id| self.can_serve(*id))
    }

    /// A leader that may lack committed records: when those that held them did not sync, or when
    /// the operator prefers that to waiting.
    fn last_resort(&self) -> Option<NodeId> {
        let state = &self.state;
        let is_last_known = |id: &NodeId| state.last_known_elr.contains(id);
        let is_candidate =
            |id: &NodeId| self.may_elect_uncleanly || state.elr.is_empty() && is_last_known(id);
        // A move lists its new replicas first, and they may have copied next to nothing.
        let rank = |id: &NodeId| {
            let is_whole = !state.emptied.contains(id);
            let is_established = is_whole && !state.adding.contains(id);
            (
                is_last_known(id),
                is_established,
                is_whole,
                state.log_end_of(*id),
            )
        };
        let replicas = state.replicas.iter().rev().copied();
        (replicas.filter(|id| is_candidate(id) && self.can_serve(*id))).max_by_key(rank)
    }

    /// The new state, unless it is the old.
    fn finish(mut self, before: &PartitionState) -> Option<PartitionState> {
        self.elect();
        if self.complete_reassignment() {
            self.elect();
        }
        let mut state = self.state;
        let lost_a_replica = !(before.replicas.iter()).all(|id| state.replicas.contains(id));
        if state.leader != before.leader || lost_a_replica {
            state.leader_epoch = before.leader_epoch.saturating_add(1);
        }
        state.restarted.retain(|id| state.elr.contains(id));
        state.copied.retain(|id| state.elr.contains(id));
        if state.leader != NodeId::NONE {
            state.log_ends.clear();
        }
        (state != *before).then(|| PartitionState {
            partition_epoch: before.partition_epoch.saturating_add(1),
            ..state
        })
    }
}

/// Which partition an item of a request is about.
pub(super) type Target = Result<(Uuid, i32), Refusal>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Election {
    Preferred,
    /// Of a partition without a leader, at the cost of whatever the new one lacks.
    Unclean,
}

impl Change {
    /// Lets `edit` change each partition that `is_concerned` picks, and then applies the rules.
    pub(super) fn revise<'a>(
        &mut self,
        topics: impl Iterator<Item = &'a Topic>,
        is_concerned: impl Fn(&PartitionState) -> bool,
        mut edit: impl FnMut(&mut Draft),
    ) {
        for topic in topics {
            let states = topic.partitions.iter().zip(0..);
            let (id, mut partitions) = (topic.id, Vec::new());
            for (state, index) in states.filter(|(state, _)| is_concerned(state)) {
                let mut draft = Draft::new(self, topic, index, state);
                edit(&mut draft);
                partitions.extend(draft.finish(state).map(|state| (index, state)));
            }
            if !partitions.is_empty() {
                self.push(Record::PartitionsChanged { id, partitions });
            }
        }
    }

    pub(super) fn revise_all(
        &mut self,
        is_concerned: impl Fn(&PartitionState) -> bool,
        edit: impl FnMut(&mut Draft),
    ) {
        let image = self.image.clone();
        self.revise(image.topics().map(|topic| &**topic), is_concerned, edit);
    }

    /// As `revise`, for a request's items, in one record a topic. A refused item changes nothing.
    pub(super) fn revise_each<T, R>(
        &mut self,
        items: impl IntoIterator<Item = (Target, T)>,
        edit: impl Fn(&mut Draft, T) -> Result<R, Refusal>,
    ) -> Vec<Result<R, Refusal>> {
        let mut revised = BTreeMap::<Uuid, BTreeMap<i32, PartitionState>>::new();
        let revise_one = |(target, item): (Target, T)| {
            let (id, index) = target?;
            let unknown = || Refusal::new(ErrorCode::UNKNOWN_TOPIC_ID, "No topic has this id.");
            let topic = self.image.topic_by_id(id).ok_or_else(unknown)?;
            let earlier = revised.get(&id).and_then(|states| states.get(&index));
            let state = earlier.or(topic.partition(index)).ok_or_else(|| {
                let reason = format!("The topic '{}' has no partition {index}.", topic.name);
                Refusal::new(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, reason)
            })?;
            let mut draft = Draft::new(self, topic, index, state);
            let outcome = edit(&mut draft, item)?;
            if let Some(state) = draft.finish(state) {
                revised.entry(id).or_default().insert(index, state);
            }
            Ok(outcome)
        };
        let outcomes = items.into_iter().map(revise_one).collect();
        for (id, states) in revised {
            let partitions = states.into_iter().collect();
            self.push(Record::PartitionsChanged { id, partitions });
        }
        outcomes
    }

    pub(super) fn target(&self, topic: &str, index: i32) -> Target {
        Ok((self.existing_topic(topic)?.id, index))
    }

    /// After a change of settings, which may have allowed unclean elections.
    pub(super) fn reconsider_elections(&mut self, topic: Option<Uuid>) {
        let is_concerned = |state: &PartitionState| state.leader == NodeId::NONE;
        match topic.and_then(|id| self.image.topic_by_id(id).cloned()) {
            Some(topic) => self.revise([&*topic].into_iter(), is_concerned, |_| {}),
            None => self.revise_all(is_concerned, |_| {}),
        }
    }

    pub fn elect_leaders<'a>(
        &mut self,
        election: Election,
        partitions: impl Iterator<Item = (&'a str, i32)>,
    ) -> Vec<Result<(), Refusal>> {
        let targets = partitions.map(|(topic, index)| (self.target(topic, index), ()));
        self.revise_each(Vec::from_iter(targets), |draft, ()| {
            let (leader, preferred) = (draft.state.leader, draft.state.replicas[0]);
            let (code, reason) = match election {
                Election::Preferred if leader == preferred => (
                    ErrorCode::ELECTION_NOT_NEEDED,
                    "The preferred replica already leads.",
                ),
                Election::Preferred if draft.state.isr.contains(&preferred) => {
                    draft.state.leader = preferred;
                    return Ok(());
                }
                Election::Preferred => (
                    ErrorCode::PREFERRED_LEADER_NOT_AVAILABLE,
                    "The preferred replica is not in sync.",
                ),
                Election::Unclean if leader != NodeId::NONE => (
                    ErrorCode::ELECTION_NOT_NEEDED,
                    "The partition has a leader.",
                ),
                Election::Unclean if draft.first_to_serve(|_| true).is_some() => {
                    draft.may_elect_uncleanly = true;
                    return Ok(());
                }
                Election::Unclean => (
                    ErrorCode::ELIGIBLE_LEADERS_NOT_AVAILABLE,
                    "None of the partition's replicas is running.",
                ),
            };
            Err(Refusal::new(code, reason))
        })
    }

    /// Elects where only the reports of nodes that are not running were still waited for.
    pub fn elect_without(&mut self, absent: Vec<NodeId>) {
        self.absent = absent;
        self.revise_all(|state| state.leader == NodeId::NONE, |_| {});
    }

    /// Lets other in-sync replicas lead in place of nodes whose disks are full.
    pub fn move_leaders_from(&mut self, full: &[NodeId]) {
        self.revise_all(
            |state| full.contains(&state.leader),
            |draft| {
                let has_room = |id: &NodeId| draft.state.isr.contains(id) && !full.contains(id);
                draft.state.leader = draft.first_to_serve(has_room).unwrap_or(draft.state.leader);
            },
        );
    }

    pub fn restore_preferred_leaders(&mut self, full: &[NodeId]) {
        let can_return = |state: &PartitionState| {
            let preferred = state.replicas[0];
            state.leader != preferred
                && state.isr.contains(&preferred)
                && !full.contains(&preferred)
        };
        self.revise_all(can_return, |draft| {
            draft.state.leader = draft.state.replicas[0];
        });
    }
}
