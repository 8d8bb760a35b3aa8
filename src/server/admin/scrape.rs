//! `/metrics`. The cores hand over plain numbers, and all else happens on the admin thread.

use std::collections::BTreeMap;

use super::by_partition;
use super::catalogue::*;
use super::cores::Cores;
use super::disk_stall::StallMeter;
use super::exposition::{Exposition, Value};
use super::lag::LagMeter;
use super::partitions::{self, RecordCounts};
use crate::config::BrokerConfig;
use crate::controller::{Controller, QuorumGauges};
use crate::group::Census;
use crate::host;
use crate::metrics::{CoreSnapshot, Counter, RequestSnapshot};
use crate::server::Authenticators;

const COUNTERS: [(Counter, &Metric); 7] = [
    (Counter::BytesReceived, RECEIVED_BYTES),
    (Counter::BytesSent, SENT_BYTES),
    (Counter::RecordsAppended, PRODUCED_RECORDS),
    (Counter::CacheHits, CACHE_HITS),
    (Counter::CacheMisses, CACHE_MISSES),
    (Counter::DiskOperations, DISK_OPERATIONS),
    (Counter::ConnectionsOpened, CONNECTIONS_OPENED),
];

/// What one scrape leaves for the next.
#[derive(Default)]
pub struct History {
    lags: LagMeter,
    records: RecordCounts,
    stalls: StallMeter,
}

pub fn scrape(
    cores: &Cores,
    controller: &Controller,
    authenticators: &Authenticators,
    history: &mut History,
) -> Result<String, String> {
    let snapshot = cores.snapshot()?;
    let (image, config) =
        (cores.ask(|shard| async move { (shard.image(), shard.config.clone()) })?).swap_remove(0);

    let mut out = Exposition::default();
    let (version, node) = (env!("CARGO_PKG_VERSION"), snapshot.node_id);
    let (io, why) = host::chosen_io().map_or(("", ""), |io| (io.kind.name(), io.reason.name()));
    out.add(INFO, &[&version, &snapshot.cluster_id, &node, &io, &why], 1);
    out.add(START_TIME, &[], snapshot.started_ms.0 / 1000);
    write_machine(&mut out, &config);
    write_cores(&mut out, &snapshot.cores);
    write_requests(&mut out, &snapshot.cores);
    write_stages(&mut out, &snapshot.cores);
    write_throttles(&mut out, cores)?;
    partitions::write(&mut out, cores, &image)?;
    by_partition::write(&mut out, cores, &image)?;
    for (listener, expiries) in authenticators.expiries() {
        for expiry in &*expiries {
            out.add(CERTIFICATE_EXPIRY, &[&listener, &expiry.subject], expiry.at);
        }
    }
    (history.records).write(&mut out, cores, &image)?;
    history.stalls.write(&mut out, cores)?;
    super::scrub::write(&mut out, cores, &image)?;
    write_replication(&mut out, cores)?;
    write_transactions(&mut out, cores)?;
    write_groups(&mut out, cores)?;
    super::shares::write(&mut out, cores)?;
    history.lags.write(&mut out, cores, controller, &image)?;
    if let Some(quorum) = controller.quorum() {
        write_quorum(&mut out, &quorum.gauges());
        super::balancing::write(&mut out, &image, &quorum.gauges());
    }
    out.into_text().map_err(|error| error.to_string())
}

fn write_machine(out: &mut Exposition, config: &BrokerConfig) {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let resident = status.lines().find_map(|line| {
        let kib = line.strip_prefix("VmRSS:")?.strip_suffix("kB")?;
        kib.trim().parse::<u64>().ok()
    });
    if let Some(kib) = resident {
        out.add(RESIDENT_MEMORY, &[], kib << 10);
    }
    if let Ok(space) = host::fs().space(&config.data_dir) {
        out.add(DISK_SIZE, &[], space.total);
        out.add(DISK_AVAILABLE, &[], space.available);
    }
    out.add(DISK_RESERVE, &[], config.disk_reserve_bytes);
}

fn write_cores(out: &mut Exposition, cores: &[CoreSnapshot]) {
    for (number, core) in cores.iter().enumerate() {
        for (counter, metric) in COUNTERS {
            out.add(metric, &[&number], core.counter(counter));
        }
        out.add(CONNECTIONS, &[&number], core.connections());
        out.add(CORE_CPU, &[&number], core.cpu_nanoseconds as f64 / 1e9);
        out.add(CORE_STALLS, &[&number], Value::durations(&core.stalls, 2));
    }
}

fn write_requests(out: &mut Exposition, cores: &[CoreSnapshot]) {
    // These exist from the start, so that their first requests show as an increase.
    let mut all: BTreeMap<&str, RequestSnapshot> = ["Produce", "Fetch"]
        .map(|name| (name, Default::default()))
        .into();
    for (name, request) in cores.iter().flat_map(|core| &core.requests) {
        all.entry(name).or_default().add(request);
    }
    for (name, request) in &all {
        out.add(REQUEST_TIME, &[name], Value::durations(&request.total, 1));
        for (code, &count) in &request.errors {
            out.add(REQUEST_ERRORS, &[name, code], count);
        }
    }
}

fn write_throttles(out: &mut Exposition, cores: &Cores) -> Result<(), String> {
    let answers = cores.ask(|shard| async move { shard.throttled.read() })?;
    for kind in crate::quota::Kind::ALL {
        let each = || answers.iter().map(|core| core[kind as usize]);
        let seconds: f64 = each().map(|it| it.1.as_secs_f64()).sum();
        out.add(
            THROTTLES,
            &[&kind.name()],
            each().map(|it| it.0).sum::<u64>(),
        );
        out.add(THROTTLE_TIME, &[&kind.name()], seconds);
    }
    Ok(())
}

fn write_stages(out: &mut Exposition, cores: &[CoreSnapshot]) {
    for (number, core) in cores.iter().enumerate() {
        let mut kinds = BTreeMap::<&str, RequestSnapshot>::new();
        for (name, request) in &core.requests {
            let is_apart = RequestSnapshot::moves_records(name);
            let kind = if is_apart { name } else { "other" };
            kinds.entry(kind).or_default().add(request);
        }
        for (kind, request) in &kinds {
            for (&stage, histogram) in &request.stages {
                let durations = Value::durations(histogram, 2);
                out.add(STAGE_TIME, &[&number, kind, &stage.name()], durations);
            }
        }
    }
}

fn write_replication(out: &mut Exposition, cores: &Cores) -> Result<(), String> {
    let answers = cores.ask(|shard| async move {
        let (replicas, partitions) = (&shard.replicas, shard.replicas.partitions());
        let lag = partitions.iter().filter_map(|it| it.follower_lag()).max();
        let reads = &shard.follower_reads;
        let reads = (reads.bytes.get(), reads.referrals.get());
        (
            replicas.shrinks.get(),
            replicas.expansions.get(),
            lag,
            reads,
        )
    })?;
    let each = || answers.iter();
    out.add(ISR_SHRINKS, &[], each().map(|core| core.0).sum::<u64>());
    out.add(ISR_EXPANSIONS, &[], each().map(|core| core.1).sum::<u64>());
    let lag = each().filter_map(|core| core.2).max();
    out.add(FOLLOWER_LAG, &[], lag.unwrap_or(0));
    let reads = || each().map(|core| core.3);
    out.add(
        FOLLOWER_SERVED_BYTES,
        &[],
        reads().map(|it| it.0).sum::<u64>(),
    );
    out.add(FETCH_REDIRECTS, &[], reads().map(|it| it.1).sum::<u64>());
    Ok(())
}

fn write_transactions(out: &mut Exposition, cores: &Cores) -> Result<(), String> {
    let answers = cores.ask(|shard| async move {
        let led = (shard.replicas.partitions().into_iter())
            .filter(|partition| partition.check_leads().is_ok());
        let lags = led.map(|it| it.offsets().high_watermark.since(it.log.stable_offset()));
        (lags.max(), shard.coordinators.transactions.counts().await)
    })?;
    let (ids, open): (Vec<_>, Vec<_>) = answers.iter().map(|core| core.1).unzip();
    out.add(TRANSACTIONAL_IDS, &[], ids.iter().sum::<usize>());
    out.add(OPEN_TRANSACTIONS, &[], open.iter().sum::<usize>());
    let lag = answers.iter().filter_map(|core| core.0).max();
    out.add(STABLE_OFFSET_LAG, &[], lag.unwrap_or(0));
    Ok(())
}

fn write_groups(out: &mut Exposition, cores: &Cores) -> Result<(), String> {
    let answers = cores.ask(|shard| async move { shard.coordinators.groups.census().await })?;
    // Each type is there from the start.
    let types = ["classic", "consumer", "share", "streams"];
    let mut all = Census::from(types.map(|it| ((it.into(), "Stable".into()), (0, 0))));
    for (key, (groups, members)) in answers.into_iter().flatten() {
        let sums = all.entry(key).or_default();
        *sums = (sums.0 + groups, sums.1 + members);
    }
    for ((kind, state), (groups, members)) in all {
        out.add(GROUPS, &[&kind, &state], groups);
        out.add(GROUP_MEMBERS, &[&kind, &state], members);
    }
    Ok(())
}

fn write_quorum(out: &mut Exposition, quorum: &QuorumGauges) {
    out.add(QUORUM_LEADER, &[], quorum.leader.map_or(-1, |id| id.0));
    out.add(QUORUM_TERM, &[], quorum.term);
    out.add(QUORUM_VOTER, &[], quorum.is_voter);
    out.add(QUORUM_APPLIED, &[], quorum.applied);
    out.add(QUORUM_KEPT, &[], quorum.kept);
    out.add(QUORUM_LEASE, &[], quorum.has_lease);
    out.add(NODES, &[&"up"], quorum.nodes_up);
    out.add(NODES, &[&"down"], quorum.nodes_down);
}
