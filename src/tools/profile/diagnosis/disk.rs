//! Why a request waited for the disk.

use super::clients::{HEAVY, backlog_reader, noisy_client};
use super::cpu::lost_cpu;
use super::scene::Scene;
use super::verdict::{Cause, Verdict, mib, pressure};
use crate::host::kernel::Measure;
use crate::metrics::EventKind;
use crate::tools::loadgen::breakdown::time;

pub fn of_disk(scene: &Scene) -> Option<Verdict> {
    let longest_us = scene.longest_disk_operation_us();
    let usual = Some(scene.usual.disk_p99_us).filter(|&usual| usual > 0.0);
    let usual = usual.map_or(String::new(), |it| {
        format!(", against a usual p99 of {}", time(it))
    });
    let observed = format!("A write or sync took {}{usual}.", time(longest_us));
    // The kernel may write a cleaning's output long after it counted that as the broker's.
    let mut verdict = housekeeping(scene, &[EventKind::Cleaning])
        .or_else(|| other_disk_user(scene))
        .or_else(|| lost_cpu(scene))
        .or_else(|| backlog_reader(scene))
        .or_else(|| noisy_client(scene))
        .or_else(|| {
            housekeeping(
                scene,
                &[EventKind::Roll, EventKind::Retention, EventKind::Creation],
            )
        })
        .or_else(|| {
            let traffic = scene.traffic().map(|it| {
                let others = it.written_by_others + it.read_by_others;
                format!(
                    "The broker moved {} on it, and other programs {}.",
                    mib(it.own),
                    mib(others)
                )
            });
            let verdict = Cause::SlowDisk.says("The disk was slow. Cannot tell why.");
            let verdict =
                verdict
                    .since(traffic)
                    .since(pressure(scene, Measure::IoPressureUs, "I/O"));
            (longest_us >= scene.length_us / 4.0).then_some(verdict)
        })?;
    verdict.evidence.insert(0, observed);
    Some(verdict)
}

pub fn other_disk_user(scene: &Scene) -> Option<Verdict> {
    let traffic = scene.traffic()?;
    let (written, read) = (traffic.written_by_others, traffic.read_by_others);
    let does = if written >= read {
        "wrote to"
    } else {
        "read from"
    };
    (written + read >= HEAVY.max(traffic.own / 2.0)).then(|| {
        let (written, read, own) = (mib(written), mib(read), mib(traffic.own));
        (Cause::OtherDiskUser.says(format!("Another program {does} the broker's disk.")))
            .since(format!(
                "Others wrote {written} and read {read}. The broker moved {own}."
            ))
            .since(pressure(scene, Measure::IoPressureUs, "I/O"))
    })
}

fn housekeeping(scene: &Scene, kinds: &[EventKind]) -> Option<Verdict> {
    let mut events = scene
        .events()
        .filter(|(event, _)| kinds.contains(&event.kind));
    let (event, _) = events.find(|&(_, overlap_us)| overlap_us >= scene.length_us / 2.0)?;
    let (kind, took) = (
        event.kind.name(),
        time(event.end_ms.since(event.start_ms) as f64 * 1e3),
    );
    let verdict =
        Cause::Housekeeping.says(format!("The broker's own work held up the disk: {kind}."));
    Some(verdict.since(format!(
        "The {kind} of {} took {took}, and overlapped it.",
        event.what
    )))
}
