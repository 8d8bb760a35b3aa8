//! Why a core was late: it was busy, or it did not have its CPU.

use super::clients::noisy_client;
use super::scene::{Scene, Stalled};
use super::verdict::{Cause, Verdict, cannot_tell, pressure};
use crate::host::kernel::Measure;
use crate::tools::loadgen::breakdown::{figure, percent, time};

/// Of a shorter stall, the thread's times are too rough to show that it did not run.
const LEAST_FREEZE_US: f64 = 40_000.0;

pub fn of_stall(scene: &Scene, stall: Stalled) -> Verdict {
    let (core, half) = (stall.core, stall.length_us / 2.0);
    let waited = stall
        .waited_us
        .map(|it| format!(", and waited {} for its CPU", time(it)));
    let (length, ran, waited) = (
        time(stall.length_us),
        time(stall.ran_us),
        waited.unwrap_or_default(),
    );
    let observed = format!("Core {core} stalled for {length}. It ran for {ran} of that{waited}.");
    let cores = scene.cores();
    let stolen_us = cores.get(&core).map_or(0.0, |it| it.stolen_us as f64);
    let alike = scene
        .stalls()
        .into_iter()
        .filter(|it| it.length_us >= half && it.ran_us < half);
    // A throttled thread is ready to run. The count may be that of a cgroup which others share.
    let was_ready = stall.waited_us.is_none_or(|waited| waited >= half / 2.0);
    let mut verdict =
        if stall.ran_us >= half {
            noisy_client(scene).unwrap_or_else(|| busy_core(scene, core))
        } else if let Some(throttled) = throttled(scene, half).filter(|_| was_ready) {
            throttled
        } else if stall.waited_us.is_some_and(|waited| waited >= half) {
            taken_by_another_program(scene, core)
        } else if stolen_us >= half {
            taken_by_the_hypervisor(core, stolen_us)
        } else if scene
            .measured(Measure::MemoryPressureUs)
            .is_some_and(|it| it >= half)
        {
            (Cause::Memory.says("The broker waited for the kernel to find memory."))
                .since(pressure(scene, Measure::MemoryPressureUs, "memory"))
        } else if stall.waited_us.is_some()
            && stall.length_us >= LEAST_FREEZE_US
            && alike.count() >= cores.len()
        {
            let all = "Every core stood still at that time.".to_owned();
            (Cause::Frozen
                .says("The process was frozen, as by a signal, a debugger or a paused machine."))
            .since((cores.len() > 1).then_some(all))
        } else {
            cannot_tell(scene)
        };
    verdict.evidence.insert(0, observed);
    verdict
}

pub fn busy_core(scene: &Scene, core: usize) -> Verdict {
    let ran = scene
        .cores()
        .get(&core)
        .map(|it| percent(it.ran_us as f64, it.elapsed_us as f64));
    let clients = scene.clients();
    let largest =
        (clients.rows.iter().max_by_key(|(_, usage)| usage.check)).map(|(client, usage)| {
            let share = percent(usage.check as f64, clients.total().check as f64);
            format!("No client's load was unusual. Client {client:?} took {share} of the checking.")
        });
    (Cause::BusyCore.says(format!("Core {core} had more to do than it could.")))
        .since(ran.map(|ran| format!("It ran for {ran} of the time.")))
        .since(largest)
}

/// In many small pieces, of which none need be a stall.
pub fn lost_cpu(scene: &Scene) -> Option<Verdict> {
    let least_us = (scene.length_us / 2.0).max(scene.seconds() * 1e6 / 4.0);
    throttled(scene, least_us).or_else(|| {
        let (core, most) = scene.core_with_most(|it| it.waited_us.max(it.stolen_us));
        let share = percent(most.waited_us as f64, most.elapsed_us as f64);
        let waited = format!("Core {core} waited for its CPU {share} of the time.");
        if most.waited_us as f64 >= least_us {
            return Some(taken_by_another_program(scene, core).since(waited));
        }
        (most.stolen_us as f64 >= least_us)
            .then(|| taken_by_the_hypervisor(core, most.stolen_us as f64))
    })
}

fn throttled(scene: &Scene, least_us: f64) -> Option<Verdict> {
    let throttled_us = scene
        .measured(Measure::ThrottledUs)
        .filter(|&it| it >= least_us)?;
    let (held, within) = (time(throttled_us), figure(scene.seconds()));
    let verdict = Cause::Throttled.says("The broker used up the CPU time that its cgroup allows.");
    Some(verdict.since(format!("The kernel throttled it for {held} in {within} s.")))
}

fn taken_by_another_program(scene: &Scene, core: usize) -> Verdict {
    (Cause::StolenCore.says(format!(
        "Another program or thread had the CPU of core {core}."
    )))
    .since(pressure(scene, Measure::CpuPressureUs, "a CPU"))
}

fn taken_by_the_hypervisor(core: usize, stolen_us: f64) -> Verdict {
    (Cause::StolenCore.says(format!("The hypervisor took the CPU of core {core} away.")))
        .since(format!("The kernel counts {} as stolen.", time(stolen_us)))
}
