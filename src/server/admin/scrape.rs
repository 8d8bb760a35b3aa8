//! `/metrics`. The cores hand over plain numbers, and all else happens on the admin thread.
//!
//! No label names a partition or a client, so the series stay few however many there are.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::cores::Cores;
use super::exposition::Exposition;
use super::lag::{Lag, LagMeter};
use crate::config::BrokerConfig;
use crate::log::PartitionId;
use crate::metadata::Image;
use crate::metrics::{CoreSnapshot, Counter, RequestSnapshot};
use crate::shard::Extent;

/// The committed offsets that one scrape takes from each core.
const MAX_OFFSETS: usize = 100_000;

#[rustfmt::skip]
const COUNTERS: [(Counter, &str, &str); 7] = [
    (Counter::BytesReceived, "skidway_received_bytes_total", "Bytes read from clients."),
    (Counter::BytesSent, "skidway_sent_bytes_total", "Bytes sent to clients."),
    (Counter::RecordsAppended, "skidway_produced_records_total", "Records taken from producers."),
    (Counter::CacheHits, "skidway_cache_hits_total", "Reads of a partition that found records in memory."),
    (Counter::CacheMisses, "skidway_cache_misses_total", "Reads of a partition that went to its segments."),
    (Counter::DiskOperations, "skidway_disk_operations_total", "Writes and syncs of the journal and of segments."),
    (Counter::ConnectionsOpened, "skidway_connections_opened_total", "Connections accepted."),
];

pub fn scrape(cores: &Cores, lag_meter: &mut LagMeter) -> Result<String, String> {
    let snapshot = cores.snapshot()?;
    // Offsets come first, so that no group seems to be ahead of its log.
    let committed = cores.ask(|shard| async move { shard.group_positions(MAX_OFFSETS).await })?;
    let extents = cores.ask(|shard| async move { shard.extents().await })?;
    let extents: HashMap<_, _> = extents.into_iter().flatten().collect();
    let (image, config) =
        (cores.ask(|shard| async move { (shard.image(), shard.config.clone()) })?).swap_remove(0);
    let is_complete = committed.iter().all(|&(_, is_complete)| is_complete);
    let positions = committed.into_iter().flat_map(|(positions, _)| positions);
    let lags = lag_meter.measure(cores, &image, positions.collect(), &extents)?;

    let mut out = Exposition::default();
    out.gauge("skidway_info", "Always 1.").sample(
        &[
            ("version", &env!("CARGO_PKG_VERSION")),
            ("cluster_id", &snapshot.cluster_id),
            ("node_id", &snapshot.node_id),
        ],
        1,
    );
    out.gauge("process_start_time_seconds", "When it began to serve.")
        .sample(&[], snapshot.started_ms / 1000);
    write_machine(&mut out, &config);
    write_cores(&mut out, &snapshot.cores);
    write_requests(&mut out, &snapshot.cores);
    write_stages(&mut out, &snapshot.cores);
    write_logs(&mut out, &image, config.node_id, &extents);
    super::replication::write(&mut out, cores, &image, config.node_id)?;
    super::transactions::write(&mut out, cores)?;
    write_lags(&mut out, &lags, is_complete);
    Ok(out.0)
}

fn write_machine(out: &mut Exposition, config: &BrokerConfig) {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let resident = status.lines().find_map(|line| {
        let kib = line.strip_prefix("VmRSS:")?.strip_suffix("kB")?;
        kib.trim().parse::<u64>().ok()
    });
    if let Some(kib) = resident {
        out.gauge("process_resident_memory_bytes", "Memory in use.")
            .sample(&[], kib << 10);
    }
    if let Ok(space) = rustix::fs::statvfs(&config.data_dir) {
        out.gauge("skidway_disk_size_bytes", "The data's file system.")
            .sample(&[], space.f_blocks.saturating_mul(space.f_frsize));
        out.gauge("skidway_disk_available_bytes", "What is free of it.")
            .sample(&[], space.f_bavail.saturating_mul(space.f_frsize));
    }
    let help = "Producers are refused when no more than this is free.";
    out.gauge("skidway_disk_reserve_bytes", help)
        .sample(&[], config.disk_reserve_bytes);
}

fn write_cores(out: &mut Exposition, cores: &[CoreSnapshot]) {
    let each = || cores.iter().enumerate();
    for (counter, name, help) in COUNTERS {
        let mut family = out.counter(name, help);
        each().for_each(|(n, core)| family.sample(&[("core", &n)], core.counter(counter)));
    }
    let mut family = out.gauge("skidway_connections", "Open connections.");
    each().for_each(|(n, core)| family.sample(&[("core", &n)], core.connections()));
    let mut family = out.counter("skidway_core_cpu_seconds_total", "Time that the core ran.");
    each().for_each(|(n, core)| family.sample(&[("core", &n)], core.cpu_nanoseconds as f64 / 1e9));
    let help = "How late the core was for its tick, where that was 5 ms or more.";
    let mut family = out.histogram("skidway_core_stall_seconds", help);
    each().for_each(|(n, core)| family.durations(&[("core", &n)], &core.stalls, 2));
}

fn write_requests(out: &mut Exposition, cores: &[CoreSnapshot]) {
    // These exist from the start, so that their first requests show as an increase.
    let mut all: BTreeMap<&str, RequestSnapshot> = ["Produce", "Fetch"]
        .map(|name| (name, Default::default()))
        .into();
    for (name, request) in cores.iter().flat_map(|core| &core.requests) {
        all.entry(name).or_default().add(request);
    }
    let help = "From a request's first byte in to its answer's last byte out, less long polls.";
    let mut family = out.histogram("skidway_request_seconds", help);
    for (name, request) in &all {
        family.durations(&[("request", name)], &request.total, 1);
    }
    let help = "Requests, by the first error in their answer.";
    let mut family = out.counter("skidway_request_errors_total", help);
    for (name, request) in &all {
        for (code, count) in &request.errors {
            family.sample(&[("request", name), ("error", code)], count);
        }
    }
}

fn write_stages(out: &mut Exposition, cores: &[CoreSnapshot]) {
    let help = "Time in each stage, of the requests that spent any there.";
    let mut family = out.histogram("skidway_stage_seconds", help);
    for (number, core) in cores.iter().enumerate() {
        let mut kinds = BTreeMap::<&str, RequestSnapshot>::new();
        for (name, request) in &core.requests {
            let is_apart = matches!(&**name, "Produce" | "Fetch");
            let kind = if is_apart { name } else { "other" };
            kinds.entry(kind).or_default().add(request);
        }
        for (kind, request) in &kinds {
            for (&stage, histogram) in &request.stages {
                let stage = stage.name();
                family.durations(
                    &[("core", &number), ("request", kind), ("stage", &stage)],
                    histogram,
                    2,
                );
            }
        }
    }
}

#[derive(Default)]
struct Totals {
    partitions: usize,
    bytes: u64,
    records: i64,
}

fn write_logs(
    out: &mut Exposition,
    image: &Image,
    node_id: i32,
    extents: &HashMap<PartitionId, Option<Extent>>,
) {
    let mut topics = BTreeMap::<&str, Totals>::new();
    for (id, extent) in extents {
        if let (Some(topic), Some(extent)) = (image.topic_by_id(id.topic), extent) {
            let totals = topics.entry(&topic.name).or_default();
            totals.partitions += 1;
            totals.bytes += extent.bytes;
            totals.records = totals.records.saturating_add(extent.high_watermark);
        }
    }
    let each = || topics.iter();
    let mut family = out.gauge(
        "skidway_topic_partitions",
        "Working partitions on this node.",
    );
    each().for_each(|(name, it)| family.sample(&[("topic", name)], it.partitions));
    let mut family = out.gauge("skidway_topic_size_bytes", "The size of their segments.");
    each().for_each(|(name, it)| family.sample(&[("topic", name)], it.bytes));
    let mut family = out.counter(
        "skidway_topic_records_total",
        "The sum of their end offsets.",
    );
    each().for_each(|(name, it)| family.sample(&[("topic", name)], it.records));

    let offline = extents.values().filter(|extent| extent.is_none());
    let help = "Partitions on this node that are damaged or cannot be written.";
    out.gauge("skidway_offline_partitions", help)
        .sample(&[], offline.count());
    let states = image.topics().flat_map(|topic| &topic.partitions);
    let short = states.filter(|it| it.leader == node_id && it.isr.len() < it.replicas.len());
    let help = "Partitions that this node leads, with a replica out of sync.";
    out.gauge("skidway_under_replicated_partitions", help)
        .sample(&[], short.count());
}

fn write_lags(out: &mut Exposition, lags: &[Lag], is_complete: bool) {
    let mut write = |name: &str, help: &str, value: fn(&Lag) -> Option<f64>| {
        let mut family = out.gauge(name, help);
        for lag in lags {
            if let Some(value) = value(lag) {
                family.sample(&[("group", &lag.group), ("topic", &lag.topic)], value);
            }
        }
    };
    write(
        "skidway_group_lag_records",
        "Records after the group's committed offsets.",
        |lag| Some(lag.records as f64),
    );
    write(
        "skidway_group_lag_seconds",
        "The age of the oldest of those records.",
        |lag| lag.seconds,
    );
    let is_complete = is_complete && lags.iter().all(|lag| lag.unmeasured == 0);
    let help = "1 if the lags cover every offset that is committed on this node.";
    out.gauge("skidway_group_lag_complete", help)
        .sample(&[], u8::from(is_complete));
}
