//! The rules that name a cause. None is named without a measurement that can account for the delay.

use serde::Serialize;

use super::scene::{Scene, Stalled};
use crate::host::kernel::Measure;
use crate::metrics::flight::Usage;
use crate::metrics::{EventKind, SlowRequest, Stage};
use crate::tools::loadgen::breakdown::{MIB, figure, mostly, percent, time};

/// Bytes a second that can keep a disk or a core from others.
const HEAVY: f64 = 16.0 * MIB;
/// The share of the time from which a core counts as saturated.
const SATURATED: f64 = 0.85;
/// Of a shorter stall, the thread's times are too rough to show that it did not run.
const LEAST_FREEZE_US: f64 = 40_000.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    Frozen,
    Throttled,
    StolenCore,
    Memory,
    NoisyClient,
    BusyCore,
    OtherDiskUser,
    BacklogReader,
    Housekeeping,
    SlowDisk,
    SlowFollower,
    SlowReader,
    SlowSender,
    Unknown,
}

impl Cause {
    /// It says where the time went, at best, and not why.
    pub fn is_vague(self) -> bool {
        matches!(self, Self::Unknown | Self::SlowDisk | Self::BusyCore)
    }

    pub fn hits_only_the_culprit(self) -> bool {
        matches!(self, Self::SlowReader | Self::SlowSender)
    }

    fn says(self, explanation: impl Into<String>) -> Verdict {
        Verdict {
            cause: self,
            culprit: None,
            explanation: explanation.into(),
            evidence: Vec::new(),
        }
    }
}

pub struct Verdict {
    pub cause: Cause,
    pub culprit: Option<String>,
    pub explanation: String,
    pub evidence: Vec<String>,
}

impl Verdict {
    fn blaming(mut self, culprit: impl ToString) -> Self {
        self.culprit = Some(culprit.to_string());
        self
    }

    fn since(mut self, evidence: impl Into<Option<String>>) -> Self {
        self.evidence.extend(evidence.into());
        self
    }
}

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

fn cannot_tell(scene: &Scene) -> Verdict {
    (Cause::Unknown.says("Cannot tell."))
        .since(pressure(scene, Measure::CpuPressureUs, "a CPU"))
        .since(pressure(scene, Measure::IoPressureUs, "I/O"))
}

fn pressure(scene: &Scene, measure: Measure, what: &str) -> Option<String> {
    let share = percent(scene.measured(measure)?, scene.seconds() * 1e6);
    Some(format!(
        "Some task of the machine waited for {what} {share} of the time."
    ))
}

fn mib(bytes_a_second: f64) -> String {
    format!("{} MiB/s", figure(bytes_a_second / MIB))
}

fn of_stall(scene: &Scene, stall: Stalled) -> Verdict {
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
    let mut verdict =
        if stall.ran_us >= half {
            noisy_client(scene).unwrap_or_else(|| busy_core(scene, core))
        } else if let Some(throttled) = throttled(scene, half) {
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

fn of_disk(scene: &Scene) -> Option<Verdict> {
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

fn other_disk_user(scene: &Scene) -> Option<Verdict> {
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

fn is_reading_a_backlog(usage: &Usage) -> bool {
    usage.disk_read > usage.time / 4 && usage.bytes_out > usage.bytes_in
}

fn backlog_reader(scene: &Scene) -> Option<Verdict> {
    let clients = scene
        .clients()
        .rows
        .into_iter()
        .filter(|it| it.1.disk_read > 0);
    let (client, usage) = clients.max_by_key(|(_, usage)| usage.disk_read)?;
    let rate = usage.bytes_out as f64 / scene.seconds();
    (rate >= HEAVY && is_reading_a_backlog(&usage)).then(|| {
        let waited = time(usage.disk_read as f64 / 1e3);
        (Cause::BacklogReader.says(format!("Client {client:?} read a backlog from the disk.")))
            .since(format!(
                "It was sent {}, and its fetches spent {waited} reading.",
                mib(rate)
            ))
            .blaming(client)
    })
}

/// One whose part of some load is most of it, and far more than all clients usually bring.
fn noisy_client(scene: &Scene) -> Option<Verdict> {
    type Load = (fn(&Usage) -> u64, f64, f64, fn(f64) -> String);
    let (clients, usual) = (scene.clients(), scene.usual);
    let loads: [Load; 3] = [
        (
            |it| it.check,
            usual.check_nanoseconds,
            2e8,
            |it| format!("{} of checking a second", time(it / 1e3)),
        ),
        (Usage::bytes, usual.bytes, HEAVY, mib),
        (
            |it| it.requests,
            usual.requests,
            5000.0,
            |it| format!("{} requests a second", figure(it)),
        ),
    ];
    loads.into_iter().find_map(|(amount, usual, least, show)| {
        let (client, usage) = clients.rows.iter().max_by_key(|(_, usage)| amount(usage))?;
        let (own, all) = (amount(usage) as f64, amount(&clients.total()) as f64);
        let rate = own / scene.seconds();
        if own < 0.6 * all || rate < least.max(3.0 * usual) {
            return None;
        } else if is_reading_a_backlog(usage) {
            return backlog_reader(scene);
        }
        let verdict =
            Cause::NoisyClient.says(format!("Client {client:?} loaded the broker heavily."));
        let usual =
            (usual > 0.0).then(|| format!("All clients together usually bring {}.", show(usual)));
        let brought = format!(
            "It brought {}, which was {} of all.",
            show(rate),
            percent(own, all)
        );
        Some(verdict.blaming(client).since(brought).since(usual))
    })
}

fn busy_core(scene: &Scene, core: usize) -> Verdict {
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
fn lost_cpu(scene: &Scene) -> Option<Verdict> {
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
