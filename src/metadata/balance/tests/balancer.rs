//! When the controller moves replicas unasked, and when it holds still.

use std::time::{Duration, Instant};

use super::*;
use crate::config::balancing::{ENABLE, HEAL_AFTER};

/// A controller and a node that could succeed it.
struct Run {
    world: World,
    balancers: [Balancer; 2],
    now: Instant,
    /// Whether replicas catch up.
    copies: bool,
}

const HEAL: u64 = 60;

impl Run {
    fn new(nodes: i32, partitions: i32, factor: i16) -> Self {
        let mut world = World::new(nodes);
        world.create("t", partitions, factor);
        world.set(Resource::Broker(None), HEAL_AFTER, &format!("{HEAL}000"));
        world.set(Resource::Broker(None), "skidway.balance.delay.ms", "10000");
        Self {
            world,
            balancers: Default::default(),
            now: Instant::now(),
            copies: true,
        }
    }

    /// Gives all that the controller has done meanwhile.
    fn pass(&mut self, seconds: u64) -> Orders {
        let mut all = Orders::default();
        for _ in 0..seconds {
            self.now += Duration::from_secs(1);
            let (image, usage) = (self.world.image(), self.world.usage());
            (self.balancers.iter_mut()).for_each(|it| it.observe(image, self.now));
            let orders = self.balancers[0].decide(image, &usage, self.now);
            let done = self.world.change.carry_out(orders);
            all.begin.extend(done.begin);
            all.withdraw.extend(done.withdraw);
            all.forget.extend(done.forget);
            if self.copies {
                self.world.catch_up();
            }
        }
        all
    }

    #[track_caller]
    fn holds_still(&mut self, seconds: u64, state: State) {
        assert_eq!(self.pass(seconds), Orders::default());
        assert_eq!(self.balancers[0].state(), Some(state));
    }

    fn change_controller(&mut self) {
        self.balancers.swap(0, 1);
        self.balancers[1].stand_by();
    }
}

#[test]
fn a_new_node_takes_its_share_after_the_delay_and_then_nothing_moves() {
    let mut run = Run::new(3, 12, 3);
    run.holds_still(30, State::Balanced);
    run.world.start(3);
    run.holds_still(8, State::Waiting);
    run.world.start(3);
    run.holds_still(9, State::Waiting);
    let done = run.pass(30);
    assert_eq!(done.begin.iter().flat_map(|it| it.1.added()).count(), 9);
    assert_eq!(run.world.held("t"), [9; 4]);
    run.holds_still(100, State::Balanced);
}

#[test]
fn it_can_be_turned_off_and_on() {
    let mut run = Run::new(3, 4, 3);
    run.world.set(Resource::Broker(None), ENABLE, "false");
    run.world.set(Resource::Broker(None), HEAL_AFTER, "-1");
    run.world.start(3);
    run.world.stop(&[0]);
    run.holds_still(2 * HEAL, State::Off);
    run.world.start(0);
    run.world.set(Resource::Broker(None), ENABLE, "true");
    run.pass(20);
    assert_eq!(run.world.held("t"), [3; 4]);
}

#[test]
fn few_bytes_are_under_way_at_once_and_a_new_controller_carries_on() {
    let mut run = Run::new(3, 12, 3);
    (run.world.bytes, run.copies) = (GIB / 2, false);
    run.world.start(3);
    let copies = |done: Orders| done.begin.iter().flat_map(|it| it.1.added()).count();
    assert_eq!(copies(run.pass(100)), 2);
    run.change_controller();
    run.copies = true;
    assert_eq!(copies(run.pass(7)), 7);
    assert_eq!(run.world.held("t"), [9; 4]);
}

#[test]
fn an_operators_reassignment_holds_the_balancer_back_and_wins_over_its_move() {
    let mut run = Run::new(3, 4, 2);
    run.world.start(3);
    run.copies = false;
    let first = run.world.states("t")[0].replicas[0].0;
    run.world.reassign("t", 0, Some(&[first, 3])).unwrap();
    run.holds_still(50, State::Waiting);
    run.world.catch_up();
    let begun = run.pass(15).begin.into_iter();
    let own = begun
        .map(|it| it.1)
        .find(|it| it.added().count() > 0)
        .unwrap();
    run.world.reassign("t", own.partition, None).unwrap();
    run.copies = true;
    run.pass(100);
    let states = run.world.states("t");
    assert_eq!(states[0].replicas, [first, 3]);
    assert_eq!(states[own.partition as usize].replicas, own.from);
}

#[test]
fn a_node_that_stays_down_is_replaced_whoever_the_controller_is_by_then() {
    let mut run = Run::new(4, 8, 3);
    run.world.try_assign("given", &[&[3, 0]]).unwrap();
    run.world.try_assign("only", &[&[3]]).unwrap();
    run.world.stop(&[3]);
    run.holds_still(HEAL - 5, State::Waiting);
    run.world.start(3);
    run.world.stop(&[3]);
    run.holds_still(HEAL - 5, State::Waiting);
    run.change_controller();
    let done = run.pass(7);
    assert!(done.begin.iter().filter(|it| it.0 == Cause::Heal).count() == 7);
    assert_eq!(run.world.held("t"), [8, 8, 8, 0]);
    assert!(run.world.states("given")[0].isr.len() == 2);
    run.pass(30);
    run.holds_still(HEAL, State::Stuck);
    assert_eq!(run.world.states("only")[0].replicas, [3]);
}

#[test]
fn time_without_a_quorum_does_not_count_as_a_nodes_absence() {
    let mut run = Run::new(4, 8, 3);
    run.world.stop(&[3]);
    run.pass(5);
    run.now += Duration::from_secs(100 * HEAL);
    run.holds_still(HEAL - 10, State::Waiting);
}

#[test]
fn nothing_is_made_again_while_too_many_nodes_are_down() {
    let mut run = Run::new(5, 10, 3);
    run.world.stop(&[3, 4]);
    run.holds_still(3 * HEAL, State::TooManyDown);
    run.world.start(3);
    run.pass(3);
    assert_eq!(run.world.held("t")[4], 0);
}

#[test]
fn a_move_is_taken_back_when_its_new_node_dies_or_the_lost_one_returns() {
    let mut run = Run::new(4, 8, 3);
    run.copies = false;
    run.world.stop(&[3]);
    assert_eq!(run.pass(HEAL + 2).begin.len(), 6);
    run.world.start(3);
    for (state, index) in run.world.states("t").into_iter().zip(0..) {
        let epoch = |id| (id, run.world.image().broker(id).unwrap().epoch);
        let change = IsrChange {
            topic: run.world.image().topic("t").unwrap().id,
            index,
            leader_epoch: state.leader_epoch,
            partition_epoch: state.partition_epoch,
            isr: state.origin().into_iter().map(epoch).collect(),
        };
        run.world.change.alter_isr(state.leader, &[change]);
    }
    assert_eq!(run.pass(1).withdraw.len(), 6);
    assert_eq!(run.world.held("t"), [6; 4]);

    run.world.start(4);
    run.pass(15);
    assert!(run.world.held("t")[4] > 0);
    run.world.stop(&[4]);
    run.pass(12);
    assert_eq!(run.world.held("t"), [6, 6, 6, 6, 0]);
    assert!(
        run.world
            .states("t")
            .iter()
            .all(|it| it.planned.is_none() && it.isr.len() == 3)
    );
}

#[test]
fn an_interrupted_retirement_is_finished_and_the_node_forgotten_once_it_stops() {
    let mut run = Run::new(4, 8, 3);
    run.world.change.cordon(NodeId(0), true).unwrap();
    assert_eq!(run.pass(60).forget, [0; 0]);
    assert_eq!(run.world.held("t"), [0, 8, 8, 8]);
    run.world.stop(&[0]);
    assert_eq!(run.pass(5).forget, [0]);
    run.world.start(0);
    run.holds_still(60, State::Balanced);
}

#[test]
fn moves_that_await_a_repair_keep_no_other_waiting() {
    let mut run = Run::new(2, 50, 1);
    run.copies = false;
    run.world.change.cordon(NodeId(0), false).unwrap();
    let first = run.pass(30).begin;
    assert_eq!(first.len(), 20);
    for (_, it) in &first {
        run.world
            .report("t", it.partition, NodeId(0), Finding::Unsound);
    }
    let rest = run.pass(1).begin;
    assert_eq!(rest.len(), 5);
    for (_, it) in &rest {
        run.world
            .report("t", it.partition, NodeId(0), Finding::Unsound);
    }
    run.holds_still(30, State::Stuck);
    let plan = run.world.plan(&Goal::Drain(ids(&[0]))).unwrap();
    assert!(plan.under_way.is_empty() && plan.obstacles.len() == 25);

    for (_, it) in first.iter().chain(&rest) {
        run.world.mend("t", it.partition, NodeId(0));
    }
    run.copies = true;
    run.pass(30);
    assert_eq!(run.world.held("t"), [0, 50]);
    run.holds_still(30, State::Balanced);
}

/// Nodes come and go by chance, and replicas copy only now and then.
#[test]
fn no_move_lessens_what_is_in_sync_and_in_the_end_all_is_still() {
    let mut begun = 0;
    for seed in 0..20 {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let mut run = Run::new(4, 6, rng.i16(2..4));
        run.world.set(Resource::Broker(None), HEAL_AFTER, "8000");
        run.copies = false;
        for _ in 0..200 {
            let node = rng.i32(0..6);
            match rng.u8(0..60) {
                0 => run.world.stop(&[node]),
                1..4 if !run.world.image().is_active(NodeId(node)) => {
                    match run.world.image().broker(NodeId(node)) {
                        Some(_) => run.world.change.unfence(NodeId(node)),
                        None => run.world.start(node),
                    }
                }
                4 => drop(run.world.change.cordon(NodeId(node), false)),
                5..8 => drop(run.world.change.uncordon(NodeId(node))),
                8 => run.change_controller(),
                9..20 => run.world.catch_up(),
                _ => {}
            }
            let before = run.world.states("t");
            begun += run.pass(1).begin.len();
            for (before, after) in before.iter().zip(run.world.states("t")) {
                assert!(
                    after.isr == before.isr && after.elr == before.elr,
                    "seed {seed}: {before:?} {after:?}"
                );
                assert_eq!(after.target().len(), before.target().len(), "seed {seed}");
            }
        }
        for id in (0..6).map(NodeId) {
            run.world.change.unfence(id);
            drop(run.world.change.uncordon(id));
        }
        run.copies = true;
        run.pass(60);
        run.holds_still(30, State::Balanced);
    }
    assert!(begun > 100, "{begun}");
}
