//! Seeded random histories, checked against a model of the offsets and against a replayed twin.

use std::collections::BTreeSet;

use fastrand::Rng;

use super::*;
use crate::group::classic::State;

type Model = BTreeMap<(String, i32), i64>;

#[derive(Default)]
struct Client {
    instance_id: Option<&'static str>,
    /// Its last successful join, with the id that it now believes it has.
    joined: JoinGroupResponse,
}

struct History {
    world: World,
    random: Rng,
    clients: Vec<Client>,
    joins: Vec<(usize, Receiver<JoinGroupResponse>)>,
    syncs: Vec<(JoinGroupResponse, Receiver<SyncGroupResponse>)>,
    model: Model,
    durable_model: Model,
    /// What happened, so that the test can tell that it reached the interesting cases.
    seen: BTreeSet<String>,
}

impl History {
    fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let settings = Settings {
            group_size_max: random.usize(2..8),
            initial_rebalance_delay: Duration::from_millis(random.u64(0..2) * DELAY),
            ..SETTINGS
        };
        let instances = [None, None, Some("one"), Some("one"), Some("two")];
        let clients = (0..random.usize(1..6)).map(|_| Client {
            instance_id: random.choice(instances).unwrap(),
            ..Default::default()
        });
        Self {
            world: World::with(settings, Budget::new(1, 1 << 20)),
            clients: clients.collect(),
            random,
            joins: Vec::new(),
            syncs: Vec::new(),
            model: Model::new(),
            durable_model: Model::new(),
            seen: BTreeSet::new(),
        }
    }

    fn act(&mut self) {
        let index = self.random.usize(..self.clients.len());
        let member = self.clients[index].joined.clone();
        let instance_id = self.clients[index].instance_id;
        let world = &mut self.world;
        match self.random.u8(..100) {
            0..25 => {
                let lists = [&["range"][..], &["sticky", "range"], &["range", "sticky"]];
                let names = self.random.choice(lists).unwrap();
                let user_data = ["changed", "", "", ""][usize::from(self.random.u8(..4))];
                let mut request = join_request(&member.member_id, instance_id);
                request.protocols = protocols(names, user_data);
                self.joins
                    .push((index, world.join(self.random.i16(3..10), &request)));
            }
            25..45 => self.syncs.push((member.clone(), world.sync(&member))),
            45..55 => {
                let outcome = world.heartbeat_as(&member, instance_id);
                self.seen.insert(format!("heartbeat {outcome}"));
            }
            55..70 => self.commit(&member),
            70..72 => _ = world.leave(&member.member_id, instance_id),
            72..74 => self.clients[index].joined = JoinGroupResponse::default(),
            74 | 75 if world.coordinator.delete(GROUP, world.now).is_ok() => self.model.clear(),
            76 => {
                let id = Uuid::from_u128(self.random.u128(9..));
                world.topics.0.insert("b", id);
                (world.coordinator).remove_deleted_topic("b", &world.topics, world.now);
                for model in [&mut self.model, &mut self.durable_model] {
                    model.retain(|(topic, _), _| topic != "b");
                }
            }
            77 => {
                // A crash, or a failed write: what was not yet durable is gone.
                world.coordinator = world.replay(&world.log, &world.budget, self.random.u64(..));
                self.model = self.durable_model.clone();
                (self.joins, self.syncs) = Default::default();
            }
            78..85 => self.flush_and_compare_with_twins(),
            _ => world.pass(self.random.u64(..4000)),
        }
    }

    fn commit(&mut self, member: &JoinGroupResponse) {
        let topic = self.random.choice(["a", "b"]).unwrap();
        let (partition, offset) = (self.random.i32(0..3), self.random.i64(0..));
        let allowed = match self.world.coordinator.inspect().next() {
            Some((_, _, _, live)) if live.state() != State::Empty => {
                let group = live.snapshot();
                live.state() != State::CompletingRebalance
                    && group.generation == member.generation_id
                    && (group.members.iter()).any(|known| known.member_id == member.member_id)
            }
            _ => member.generation_id < 0,
        };
        let outcome = self.world.commit(&OffsetCommitRequest {
            generation_id_or_member_epoch: member.generation_id,
            member_id: member.member_id.clone(),
            // Expiry has tests of its own.
            retention_time_ms: 100 * RETENTION as i64,
            ..commit_request(GROUP, topic, partition..partition + 1, offset)
        })[0];
        assert_eq!(!outcome.is_error(), allowed);
        self.seen.insert(format!("commit {outcome}"));
        if allowed {
            self.model.insert((topic.into(), partition), offset);
        }
    }

    fn collect_answers(&mut self) {
        let mut generations = BTreeSet::new();
        self.joins.retain_mut(|(index, receiver)| {
            let Some(joined) = receiver.try_recv().expect("a join was dropped unanswered") else {
                return true;
            };
            self.seen.insert(format!("join {}", joined.error_code));
            match joined.error_code {
                ErrorCode::NONE => {
                    assert_eq!(
                        joined.leader == joined.member_id,
                        !joined.members.is_empty()
                    );
                    generations.insert((
                        joined.generation_id,
                        joined.leader.clone(),
                        joined.protocol_name.clone(),
                    ));
                    self.clients[*index].joined = joined;
                }
                ErrorCode::MEMBER_ID_REQUIRED => self.clients[*index].joined = joined,
                _ => self.clients[*index].joined = JoinGroupResponse::default(),
            }
            false
        });
        let numbers: BTreeSet<_> = generations.iter().map(|generation| generation.0).collect();
        assert_eq!(
            numbers.len(),
            generations.len(),
            "members disagree on a generation"
        );
        self.syncs.retain_mut(|(member, receiver)| {
            let Some(synced) = receiver.try_recv().expect("a sync was dropped unanswered") else {
                return true;
            };
            self.seen.insert(format!("sync {}", synced.error_code));
            if !synced.error_code.is_error() {
                // Whatever a member is given is already among the records.
                let (_, _, stored, _) = self.world.coordinator.inspect().next().unwrap();
                let stored = stored.as_ref().unwrap();
                let known = (stored.members.iter()).find(|it| it.member_id == member.member_id);
                assert_eq!(stored.generation, member.generation_id);
                assert_eq!(known.unwrap().assignment, synced.assignment);
            }
            false
        });
    }

    fn check_invariants(&self) {
        let coordinator = &self.world.coordinator;
        let mut fetched = Model::new();
        for topic in coordinator.fetch(GROUP, None, &self.world.topics) {
            for found in &topic.partitions {
                let key = (topic.name.clone(), found.partition_index);
                fetched.insert(key, found.committed_offset.0);
            }
        }
        assert_eq!(fetched, self.model);
        let Some((_, _, stored, live)) = coordinator.inspect().next() else {
            return;
        };
        let group = live.snapshot();
        let instances = Vec::from_iter(group.members.iter().flat_map(|it| &it.instance_id));
        assert_eq!(BTreeSet::from_iter(&instances).len(), instances.len());
        assert!(
            live.is_idle() || live.next_deadline().is_some(),
            "the group could wait for ever"
        );
        match live.state() {
            State::Stable => assert_eq!(Some(&group), stored.as_ref()),
            State::Empty => assert_eq!(group.members, []),
            State::CompletingRebalance => {
                assert!(group.protocol.is_some());
                let leader = group.leader.unwrap();
                assert!(group.members.iter().any(|it| it.member_id == leader));
            }
            State::PreparingRebalance => {}
        }
    }

    fn flush_and_compare_with_twins(&mut self) {
        self.world.flush();
        self.durable_model = self.model.clone();
        let stored_state = |coordinator: &Coordinator| {
            let groups = coordinator
                .inspect()
                .filter(|(_, offsets, stored, _)| !offsets.is_empty() || stored.is_some());
            groups
                .map(|(id, offsets, stored, _)| format!("{id} {offsets:?} {stored:?}"))
                .collect::<Vec<_>>()
        };
        for log in [self.world.log.clone(), compact(&self.world.log, true)] {
            let mut twin = self.world.replay(&log, &Budget::new(0, 0), 0);
            assert_eq!(stored_state(&twin), stored_state(&self.world.coordinator));
            assert!(twin.take_batches().is_empty());
        }
    }

    /// Once the clients fall silent, every request is answered and everything is given back.
    fn wind_down(&mut self) {
        for _ in 0..400 {
            self.world.pass(1000);
            self.collect_answers();
        }
        assert!(self.joins.is_empty() && self.syncs.is_empty());
        self.world.pass(101 * RETENTION);
        self.model.clear();
        self.flush_and_compare_with_twins();
        assert_eq!(self.world.budget.used(), (0, 0));
        assert_eq!(self.world.coordinator.next_deadline(), None);
        assert!(compact(&self.world.log, true).is_empty());
    }
}

#[test]
fn random_histories_keep_the_invariants() {
    let mut seen = BTreeSet::new();
    for seed in 0..200 {
        println!("seed {seed}");
        let mut history = History::new(seed);
        for _ in 0..400 {
            history.act();
            history.collect_answers();
            history.check_invariants();
        }
        history.wind_down();
        seen.append(&mut history.seen);
    }
    for case in [
        "join NONE",
        "join FENCED_INSTANCE_ID",
        "join GROUP_MAX_SIZE_REACHED",
        "sync NONE",
        "sync REBALANCE_IN_PROGRESS",
        "heartbeat FENCED_INSTANCE_ID",
        "commit NONE",
        "commit ILLEGAL_GENERATION",
    ] {
        assert!(seen.contains(case), "no history reached: {case}");
    }
}
