//! The rules that name a cause. None is named without a measurement that can account for the delay.

use super::clients::noisy_client;
use super::cpu::{busy_core, lost_cpu, of_stall};
use super::disk::{of_disk, other_disk_user};
use super::scene::Scene;
use super::verdict::{Cause, Verdict, cannot_tell, mib};
use crate::metrics::{SlowRequest, Stage};
use crate::tools::loadgen::breakdown::{mostly, time};

/// The share of the time from which a core counts as saturated.
const SATURATED: f64 = 0.85;

pub fn explain(scene: &Scene) -> Verdict {
    // A stall lengthens whichever stage it falls into, so the stages say nothing then.
    let stall = scene
        .stall()
        .filter(|it| it.length_us >= scene.length_us / 2.0);
    let found = match (stall, scene.request) {
        (Some(stall), _) => Some(of_stall(scene, stall)),
        (None, Some(slow)) => of_request(scene, slow),
        (None, None) => None,
    };
    let mut verdict = found.unwrap_or_else(|| {
        let ruled_out = "No stall, disk operation, follower or client accounts for it.";
        cannot_tell(scene).since(ruled_out.to_owned())
    });
    let stages =
        |slow: &SlowRequest| format!("The slowest {} spent: {}.", slow.request, mostly(slow));
    verdict.evidence.extend(scene.request.map(stages));
    let event = scene
        .events()
        .max_by(|one, other| one.1.total_cmp(&other.1));
    let event = event.filter(|_| verdict.cause != Cause::Housekeeping);
    verdict
        .since(event.map(|(it, _)| format!("At the same time: {}, {}.", it.kind.name(), it.what)))
}

fn of_request(scene: &Scene, slow: &SlowRequest) -> Option<Verdict> {
    let is_saturated = |scene: &Scene| {
        let (_, core) = scene.core_with_most(|it| it.ran_us.saturating_add(it.waited_us));
        core.ran_us as f64 + core.waited_us as f64 >= SATURATED * core.elapsed_us.max(1) as f64
    };
    let client = format!("{:?} at {}", slow.client_id, slow.client_address);
    let calm = || format!("Core {} had time to spare meanwhile.", slow.core);
    match root_stage(scene, slow) {
        Some(Stage::Replicas) => Some(slow_follower(scene, slow)),
        Some(Stage::DiskWrite | Stage::Sync) => of_disk(scene),
        Some(Stage::DiskRead) => other_disk_user(scene).or_else(|| {
            let reads = format!("Client {client} read a backlog, and waited for the disk.");
            let rate = scene
                .clients()
                .rows
                .get(&slow.client_id)
                .map(|it| it.bytes_out as f64);
            let rate = rate.map(|bytes| format!("It was sent {}.", mib(bytes / scene.seconds())));
            Some(
                Cause::BacklogReader
                    .says(reads)
                    .blaming(&slow.client_id)
                    .since(rate),
            )
        }),
        Some(Stage::Send) if !is_saturated(scene) => {
            let reads =
                format!("Client {client} was slow to read its answers, or its network was.");
            Some(
                Cause::SlowReader
                    .says(reads)
                    .blaming(&slow.client_id)
                    .since(calm()),
            )
        }
        Some(Stage::Read) if !is_saturated(scene) => {
            let sends = format!("Client {client} was slow to send a request, or its network was.");
            Some(
                Cause::SlowSender
                    .says(sends)
                    .blaming(&slow.client_id)
                    .since(calm()),
            )
        }
        _ => lost_cpu(scene).or_else(|| {
            let (core, _) = scene.core_with_most(|it| it.ran_us);
            noisy_client(scene).or_else(|| is_saturated(scene).then(|| busy_core(scene, core)))
        }),
    }
}

/// The stage that the delay comes from. A request that only waited in line has it from those ahead.
fn root_stage(scene: &Scene, slow: &SlowRequest) -> Option<Stage> {
    use Stage::*;
    let largest = |stages: &[Stage], spent_us: &dyn Fn(Stage) -> f64| {
        let stages = stages.iter().copied();
        let stage = stages.max_by(|&one, &other| spent_us(one).total_cmp(&spent_us(other)));
        stage.filter(|&stage| spent_us(stage) >= slow.total_us / 3.0)
    };
    let own = [Read, Check, DiskRead, DiskWrite, Sync, Replicas, Send];
    // Only a connection's own answers wait behind one that is read slowly.
    let is_alone = scene
        .clients()
        .rows
        .get(&slow.client_id)
        .is_some_and(|own| {
            own.slowest as f64 / 1e3 >= 0.9 * scene.longest_us(Send)
                && slow.spent_us(Send) >= slow.total_us / 10.0
        });
    let ahead = [DiskRead, DiskWrite, Sync, Replicas, Send];
    let ahead = &ahead[..ahead.len() - usize::from(!is_alone)];
    // A commit's sync is a part of its handling, and the journal's waits hold up unwritten appends.
    let has_slow_disk =
        slow.request != "Fetch" && scene.longest_disk_operation_us() >= slow.total_us / 3.0;
    (largest(&own, &|stage| slow.spent_us(stage)))
        .or_else(|| largest(ahead, &|stage| scene.longest_us(stage)))
        .or(has_slow_disk.then_some(Sync))
}

fn slow_follower(scene: &Scene, slow: &SlowRequest) -> Verdict {
    let own = slow
        .follower
        .map(|node| (node, slow.spent_us(Stage::Replicas)));
    let known =
        (own.into_iter().chain(scene.last_follower())).find(|it| it.1 >= slow.total_us / 3.0);
    let Some((node, waited_us)) = known else {
        return Cause::SlowFollower
            .says("The followers were slow to copy the records, or never did.");
    };
    let third = slow.total_us / 3.0;
    let there = scene.on(node).map(|there| match there.stall().filter(|it| it.length_us >= third) {
        Some(stall) => {
            let (length, verdict) = (time(stall.length_us), of_stall(&there, stall));
            format!("Node {node} stalled for {length}. {}", verdict.explanation)
        }
        None if there.longest_disk_operation_us() >= third => {
            format!("A write or sync took {} on node {node}.", time(there.longest_disk_operation_us()))
        }
        None => format!("Node {node} had no stall and no slow disk then, which leaves the network or a restart."),
    });
    (Cause::SlowFollower.says(format!("Follower {node} was slow to copy the records.")))
        .blaming(node)
        .since(format!(
            "A request waited {} for node {node}.",
            time(waited_us)
        ))
        .since(there)
}
