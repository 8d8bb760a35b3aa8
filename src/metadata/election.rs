//! The rules that every change to a partition passes through: who stays in sync, who stays
//! eligible, and who leads.

use std::collections::BTreeMap;

use uuid::Uuid;

use super::{Change, Image, NO_LEADER, PartitionState, Record, Refusal, Topic};
use crate::protocol::ErrorCode;

const MIN_INSYNC_REPLICAS: &str = "min.insync.replicas";

/// A partition's next state, in the making.
pub(super) struct Draft<'a> {
    pub image: &'a Image,
    pub topic: &'a Topic,
    pub index: i32,
    pub state: PartitionState,
    pub may_elect_uncleanly: bool,
}

pub(super) fn remove(ids: &mut Vec<i32>, id: i32) {
    ids.retain(|other| *other != id);
}

pub(super) fn insert(ids: &mut Vec<i32>, id: i32) {
    if !ids.contains(&id) {
        ids.push(id);
    }
}

impl<'a> Draft<'a> {
    fn new(image: &'a Image, topic: &'a Topic, index: i32, state: &PartitionState) -> Self {
        Self {
            image,
            topic,
            index,
            state: state.clone(),
            may_elect_uncleanly: topic.config.unclean_leader_election,
        }
    }

    pub fn can_serve(&self, id: i32) -> bool {
        self.image.is_active(id) && !self.state.offline.contains(&id)
    }

    /// Those that leave stay eligible, unless enough remain for the high watermark to move on.
    pub fn set_isr(&mut self, isr: Vec<i32>) {
        let state = &mut self.state;
        for id in std::mem::replace(&mut state.isr, isr) {
            insert(&mut state.elr, id);
        }
        for ids in [
            &mut state.elr,
            &mut state.last_known_elr,
            &mut state.emptied,
        ] {
            ids.retain(|id| !state.isr.contains(id));
        }
        if self.state.isr.len() >= self.lowest_min_isr() {
            self.state.elr.clear();
            self.state.last_known_elr.clear();
        }
    }

    /// For a replica that may lack committed records. Says whether it was trusted until now.
    pub fn distrust(&mut self, id: i32) -> bool {
        let state = &mut self.state;
        let was_trusted = state.isr.contains(&id) || state.elr.contains(&id);
        for ids in [&mut state.isr, &mut state.elr, &mut state.last_known_elr] {
            remove(ids, id);
        }
        was_trusted
    }

    /// Nodes may have been started with different defaults. Eligibility must hold whichever leads.
    fn lowest_min_isr(&self) -> usize {
        if self.topic.overrides.contains_key(MIN_INSYNC_REPLICAS) {
            return self.topic.min_isr(&self.state);
        }
        let dynamic = |node| self.image.dynamic_settings(node).get(MIN_INSYNC_REPLICAS);
        let default_of = |id: &i32| {
            let set = dynamic(Some(*id)).or(dynamic(None));
            let started_with = self.image.broker(*id).map(|node| node.min_insync_replicas);
            set.and_then(|text| text.parse().ok()).or(started_with)
        };
        let lowest = self.state.replicas.iter().filter_map(default_of).min();
        lowest.unwrap_or(1).min(self.state.replication_factor())
    }

    fn first_to_serve(&self, is_candidate: impl Fn(&i32) -> bool) -> Option<i32> {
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
        } else if let Some(eligible) = self.first_to_serve(|id| state.elr.contains(id)) {
            self.state.leader = eligible;
            self.set_isr(vec![eligible]);
        } else if let Some(best) = self.last_resort() {
            self.state.leader = best;
            self.set_isr(vec![best]);
            // What they hold beyond the new leader's log is about to be cut off.
            self.state.elr.clear();
            self.state.last_known_elr.clear();
        } else {
            self.state.leader = NO_LEADER;
        }
    }

    /// A leader that may lack committed records: when there is no better one to wait for, or when
    /// the operator prefers that to waiting.
    fn last_resort(&self) -> Option<i32> {
        let state = &self.state;
        let has_records = |id: &i32| !state.emptied.contains(id);
        // A move lists its new replicas first, and they may have copied next to nothing.
        let is_established = |id: &i32| has_records(id) && !state.adding.contains(id);
        let last_known = self.first_to_serve(|id| state.last_known_elr.contains(id));
        let any = || self.first_to_serve(|_| true);
        if self.may_elect_uncleanly || !state.replicas.iter().any(has_records) {
            last_known
                .or_else(|| self.first_to_serve(is_established))
                .or_else(|| self.first_to_serve(has_records))
                .or_else(any)
        } else {
            last_known.filter(|_| state.elr.is_empty())
        }
    }

    /// The new state, unless it is the old.
    fn finish(mut self, before: &PartitionState) -> Option<PartitionState> {
        self.elect();
        if self.complete_reassignment() {
            self.elect();
        }
        let mut state = self.state;
        let lost_a_replica = before
            .replicas
            .iter()
            .any(|id| !state.replicas.contains(id));
        if state.leader != before.leader || lost_a_replica {
            state.leader_epoch = before.leader_epoch.saturating_add(1);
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
            let revised =
                states
                    .filter(|(state, _)| is_concerned(state))
                    .filter_map(|(state, index)| {
                        let mut draft = Draft::new(&self.image, topic, index, state);
                        edit(&mut draft);
                        Some((index, draft.finish(state)?))
                    });
            let (id, partitions) = (topic.id, Vec::from_iter(revised));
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
            let mut draft = Draft::new(&self.image, topic, index, state);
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

    /// After a change of settings, which may have lowered the minimum or allowed unclean elections.
    pub(super) fn reconsider_elections(&mut self, topic: Option<Uuid>) {
        let is_concerned =
            |state: &PartitionState| state.leader == NO_LEADER || !state.elr.is_empty();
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
                Election::Unclean if leader != NO_LEADER => (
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

    pub fn restore_preferred_leaders(&mut self) {
        let can_return = |state: &PartitionState| {
            state.leader != state.replicas[0] && state.isr.contains(&state.replicas[0])
        };
        self.revise_all(can_return, |draft| {
            draft.state.leader = draft.state.replicas[0];
        });
    }
}
