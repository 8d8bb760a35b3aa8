//! Share groups.

use std::collections::BTreeSet;

use super::*;
use crate::group::modern::partitions::{Partition, flatten};
use crate::group::record::ShareProtocol;
use crate::ids::{ProducerEpoch, ProducerId};

const A: Uuid = Uuid::from_u128(1);
const B: Uuid = Uuid::from_u128(2);

/// Topic `a` has three partitions and `b` has two.
fn world() -> World {
    let mut world = World::new();
    world.topics.1.extend([(A, 3), (B, 2)]);
    world
}

#[derive(Default)]
struct Sharer {
    id: String,
    topics: Vec<String>,
    has_sent_topics: bool,
    epoch: i32,
    assigned: BTreeSet<Partition>,
}

impl Sharer {
    fn new(id: &str) -> Self {
        Self {
            id: id.into(),
            topics: vec!["a".into()],
            ..Self::default()
        }
    }

    fn send(
        &self,
        world: &mut World,
        epoch: i32,
    ) -> Result<ShareGroupHeartbeatResponse, ErrorCode> {
        let request = ShareGroupHeartbeatRequest {
            group_id: GROUP.into(),
            member_id: self.id.clone(),
            member_epoch: epoch,
            rack_id: None,
            subscribed_topic_names: (!self.has_sent_topics).then(|| self.topics.clone()),
        };
        let (coordinator, topics) = (&mut world.coordinator, &world.topics);
        check_share_heartbeat(&request)
            .and_then(|()| coordinator.share_heartbeat(&request, &sender(1), topics, world.now))
            .map_err(|refusal| refusal.code)
    }

    /// After a refusal it starts over.
    fn beat(&mut self, world: &mut World) -> Result<(), ErrorCode> {
        let answer = self.send(world, self.epoch);
        self.has_sent_topics = answer.is_ok();
        self.epoch = answer.as_ref().map_or(0, |it| it.member_epoch);
        if let Some(assignment) = answer?.assignment {
            self.assigned = flatten(&assignment.topic_partitions);
        }
        Ok(())
    }
}

impl World {
    /// What the driver does in the other topic.
    fn do_share_work(&mut self) {
        for id in self.coordinator.take_share_work() {
            let work = self.coordinator.share_partitions(&id).unwrap();
            let topics = work.initializing.iter();
            let done = topics.flat_map(|(&id, all)| all.iter().map(move |&it| (id, it)));
            (self.coordinator).share_initialized(
                &id,
                &Vec::from_iter(done),
                &self.topics,
                self.now,
            );
            let deleted = Vec::from_iter(work.deleting);
            (self.coordinator).share_deleted(&id, &deleted, &self.topics, self.now);
        }
    }
}

#[test]
fn a_partition_is_assigned_once_its_state_is_initialized_even_across_a_restart() {
    let (world, mut member) = (&mut world(), Sharer::new("m"));
    member.beat(world).unwrap();
    assert_eq!((member.epoch, member.assigned.len()), (2, 0));
    assert_eq!(world.coordinator.take_share_work(), [GROUP]);
    world.restart();
    world.do_share_work();
    member.beat(world).unwrap();
    assert_eq!((member.epoch, member.assigned.len()), (3, 3));
    assert_eq!(world.listed(), "share Stable");
    for (epoch, code) in [
        (1, ErrorCode::FENCED_MEMBER_EPOCH),
        (4, ErrorCode::FENCED_MEMBER_EPOCH),
        (-2, ErrorCode::INVALID_REQUEST),
    ] {
        assert_eq!(member.send(world, epoch), Err(code));
    }
    assert!(member.send(world, 2).unwrap().assignment.is_some());
    assert!(member.send(world, 3).unwrap().assignment.is_none());
}

#[test]
fn a_group_goes_by_its_own_settings_and_its_size_is_limited() {
    let world = &mut World::changing(|settings| settings.share_group_size_max = 1);
    let own = [
        ("share.session.timeout.ms", "50000"),
        ("share.heartbeat.interval.ms", "7000"),
    ];
    world.coordinator.configs = configs(0, &own);
    let answer = Sharer::new("m").send(world, 0).unwrap();
    assert_eq!(answer.heartbeat_interval_ms, 7000);
    let refused = Sharer::new("n").beat(world);
    assert_eq!(refused, Err(ErrorCode::GROUP_MAX_SIZE_REACHED));
    world.pass(49_999);
    assert_eq!(world.listed(), "share Stable");
    world.pass(1 + 2 * RETENTION);
    assert_eq!(world.listed(), "share Empty");
}

#[test]
fn a_group_without_room_for_its_partitions_is_not_created() {
    let world = &mut World::with(SETTINGS, Budget::new(10, 16 << 10));
    assert_eq!(
        Sharer::new("m").beat(world),
        Err(ErrorCode::POLICY_VIOLATION)
    );
    world.flush();
    assert_eq!((world.budget.used(), world.log.len()), ((0, 0), 0));
}

#[test]
fn a_share_group_has_no_offsets_and_never_changes_its_type() {
    let (world, mut member) = (&mut world(), Sharer::new("m"));
    world.commit_to(GROUP, "a");
    assert_eq!(member.beat(world), Err(ErrorCode::GROUP_ID_NOT_FOUND));
    world.coordinator.delete(GROUP, world.now).unwrap();
    member.beat(world).unwrap();
    member.send(world, -1).unwrap();
    assert_eq!(world.commit_to(GROUP, "a"), ErrorCode::GROUP_ID_NOT_FOUND);
    let (request, producer) = (
        commit_request(GROUP, "a", 0..1, 1),
        (ProducerId(1), ProducerEpoch(0)),
    );
    let codes =
        (world.coordinator).commit_in_transaction(&request, producer, &world.topics, world.now);
    assert_eq!(codes, [ErrorCode::GROUP_ID_NOT_FOUND]);
    assert_eq!(
        world.join_code(5, "", None),
        ErrorCode::INCONSISTENT_GROUP_PROTOCOL
    );
    assert_eq!(world.listed(), "share Empty");
}

#[test]
fn a_group_is_deleted_after_its_state() {
    let (world, mut member) = (&mut world(), Sharer::new("m"));
    let alter = |world: &mut World| {
        let altered =
            (world.coordinator).begin_share_alter(GROUP, &[(A, 1)], &world.topics, world.now);
        altered.map_err(|refusal| refusal.code)
    };
    assert_eq!([alter(world), alter(world)], [Ok(2), Ok(3)]);
    member.beat(world).unwrap();
    assert_eq!(alter(world), Err(ErrorCode::NON_EMPTY_GROUP));
    member.send(world, -1).unwrap();
    (world.coordinator)
        .begin_share_delete(GROUP, None, &world.topics, world.now)
        .unwrap();
    assert_eq!(alter(world), Err(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS));
    assert_eq!(
        world.coordinator.delete(GROUP, world.now),
        Err(ErrorCode::NON_EMPTY_GROUP)
    );
    world.restart();
    world.do_share_work();
    world.coordinator.delete(GROUP, world.now).unwrap();
    world.flush();
    assert_eq!(
        (compact(&world.log, true).len(), world.budget.used()),
        (0, (0, 0))
    );
}

#[test]
fn the_log_tells_all_and_every_subscribed_partition_ends_up_assigned() {
    for seed in 0..60 {
        println!("seed {seed}");
        let (world, random) = (&mut world(), &mut fastrand::Rng::with_seed(seed));
        world.coordinator.configs = configs(1000 * random.u64(..2), &[]);
        let mut members = Vec::from_iter((0..6).map(|id| Sharer::new(&id.to_string())));
        for _ in 0..300 {
            let member = &mut members[random.usize(..6)];
            match random.u8(..40) {
                0 => drop(member.send(world, -1)),
                1..3 => drop(member.send(world, member.epoch)),
                3..5 => {
                    let names = [&["a"][..], &["b"], &["b", "a"]][random.usize(..3)];
                    member.topics = names.iter().map(|&it| it.into()).collect();
                    member.has_sent_topics = false;
                }
                5 => *world.topics.1.entry(A).or_default() += 1,
                6 => {
                    let id = Uuid::from_u128(random.u32(3..).into());
                    world.topics.1.insert(id, random.usize(1..5));
                    world.topics.0.insert("b", id);
                    (world.coordinator).forget_deleted_share_topics(&world.topics, world.now);
                }
                7 => {
                    _ = (world.coordinator).begin_share_delete(
                        GROUP,
                        None,
                        &world.topics,
                        world.now,
                    )
                }
                8..10 => world.restart_compacted::<ShareProtocol>(random),
                10..14 => world.pass(random.u64(..5000)),
                14..18 => world.do_share_work(),
                _ => _ = member.beat(world),
            }
        }
        for _ in 0..6 {
            members.iter_mut().for_each(|it| _ = it.beat(world));
            world.do_share_work();
            world.pass(1000);
        }
        let mut unassigned = BTreeSet::new();
        for member in &members {
            let topics = member
                .topics
                .iter()
                .flat_map(|name| world.topics.by_name(name));
            let wanted =
                topics.flat_map(|it| (0..it.partition_count as i32).map(move |at| (it.id, at)));
            let wanted = BTreeSet::from_iter(wanted);
            assert!(!member.assigned.is_empty() && member.assigned.is_subset(&wanted));
            unassigned.extend(wanted);
        }
        unassigned.retain(|partition| members.iter().all(|it| !it.assigned.contains(partition)));
        assert_eq!(unassigned, BTreeSet::new());
    }
}
