//! Random histories of a replicated partition.

use fastrand::Rng;

use super::cluster::{Fixture, numbers};
use super::*;

/// What the metadata cannot see: how many of the committed records each node holds.
#[derive(Default)]
struct Truth {
    committed: u32,
    held: [u32; 5],
}

fn step(cluster: &mut Fixture, truth: &mut Truth, rng: &mut Rng) {
    let (node, state) = (rng.i32(0..5), cluster.state());
    match rng.u8(0..40) {
        0..4 if state.awaits_operator() => {
            let outcome = cluster.elect(Election::Unclean);
            if outcome == ErrorCode::NONE {
                truth.committed =
                    truth.held[cluster.state().leader.0 as usize].min(truth.committed);
                truth.held = truth.held.map(|held| held.min(truth.committed));
            }
        }
        0..18 if state.leader == NodeId::NONE => {
            cluster.report_end(node, 0, truth.held[node as usize].into())
        }
        0..8 if !state.has_eligible() && state.isr.len() >= cluster.topic().min_isr(&state) => {
            truth.committed += 1;
            (state.isr.iter()).for_each(|id| truth.held[id.0 as usize] = truth.committed);
        }
        8..18 if state.leader != NodeId::NONE && !state.isr.contains(&NodeId(node)) => {
            truth.held[node as usize] = truth.committed;
            cluster.propose(&[numbers(&state.isr), vec![node]].concat());
        }
        18..21 => {
            let others = numbers(&state.isr).into_iter().filter(|id| *id != node);
            cluster.propose(&Vec::from_iter(others));
        }
        21..23 => cluster.0.fence(&[NodeId(node), NodeId(rng.i32(0..5))]),
        23..31 => cluster.0.unfence(NodeId(node)),
        31 => cluster.register(node, |_| {}),
        32 if rng.bool() => {
            truth.held[node as usize] = 0;
            cluster.register(node, |broker| broker.directory = id::random());
        }
        33 if rng.bool() => {
            // The last whole copy is not set aside.
            if state.isr.iter().chain(&state.elr).any(|id| *id != node) {
                truth.held[node as usize] /= 2;
            }
            cluster.report(node, Finding::Emptied);
        }
        34 if rng.bool() => cluster.report(node, Finding::Offline),
        35..37 => {
            let mut nodes = [0, 1, 2, 3, 4];
            rng.shuffle(&mut nodes);
            _ = cluster.reassign(Some(&nodes[..rng.usize(2..5)]));
        }
        37 => _ = cluster.reassign(None),
        38 => cluster.set("min.insync.replicas", &rng.u8(1..4).to_string()),
        39 => cluster.0.restore_preferred_leaders(&[]),
        _ => {}
    }
}

#[test]
fn whoever_may_lead_holds_every_committed_record() {
    let (mut failovers, mut outages) = (0, 0);
    for seed in 0..150 {
        let rng = &mut Rng::with_seed(seed);
        let (mut cluster, mut truth) = (Fixture::new("2"), Truth::default());
        for _ in 0..200 {
            let before = cluster.state();
            step(&mut cluster, &mut truth, rng);
            let state = cluster.state();
            let check = |holds: bool, what: &str| {
                assert!(holds, "seed {seed}, {what}: {before:?} became {state:?}");
            };
            for id in state.isr.iter().chain(&state.elr) {
                check(truth.held[id.0 as usize] >= truth.committed, "records");
                check(state.replicas.contains(id), "replicas");
            }
            let is_active = |id: &NodeId| cluster.0.image().is_active(*id);
            check(state.isr.iter().all(is_active), "fencing");
            let has_leader = state.isr.contains(&state.leader);
            check(has_leader != state.isr.is_empty(), "leader");
            let is_raised = state.leader_epoch > before.leader_epoch;
            check(state.leader == before.leader || is_raised, "leader epoch");
            let is_raised = state.partition_epoch > before.partition_epoch;
            check(state == before || is_raised, "partition epoch");
            failovers += usize::from(state.leader != before.leader);
            outages += usize::from(state.leader == NodeId::NONE && before.leader != NodeId::NONE);
        }
        let image = cluster.0.image();
        let restored = image.restored(&image.snapshot());
        assert_eq!(restored.brokers(), image.brokers());
        assert_eq!(restored.topic("t"), image.topic("t"));
    }
    assert!(failovers > 1000, "{failovers}");
    assert!(outages > 100, "{outages}");
}
