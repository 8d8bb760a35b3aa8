//! OpenMessaging Benchmark's workload files, and the files of its Kafka driver.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{LINGER, Workload, text_of};
use crate::config::{Settings, excerpt, properties};
use crate::tools::client::Acks;
use crate::tools::loadgen::keys::KeyDistribution;
use crate::tools::loadgen::units::{Rate, Size, Span};

/// How many keys its distributors choose among.
const KEYS: u32 = 10_000;
const LARGEST_FILE: Size = Size(64 << 10);

/// A number that is left out is 0 there, which is of use only where one is optional here.
#[derive(Deserialize)]
#[serde(
    rename_all = "camelCase",
    expecting = "a workload of OpenMessaging Benchmark"
)]
struct WorkloadFile {
    name: Option<String>,
    topics: u32,
    partitions_per_topic: u32,
    key_distributor: Option<String>,
    message_size: u32,
    use_randomized_payloads: Option<bool>,
    random_bytes_ratio: Option<f64>,
    randomized_payload_pool_size: Option<u32>,
    payload_file: Option<PathBuf>,
    subscriptions_per_topic: Option<u32>,
    producers_per_topic: u32,
    consumer_per_subscription: Option<u32>,
    producer_rate: Option<u32>,
    #[serde(rename = "consumerBacklogSizeGB")]
    consumer_backlog_size_gb: Option<u16>,
    backlog_drain_ratio: Option<f64>,
    test_duration_minutes: Option<u16>,
    warmup_duration_minutes: Option<u16>,
    #[serde(flatten)]
    unknown: BTreeMap<String, IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(
    rename_all = "camelCase",
    expecting = "a driver's file of OpenMessaging Benchmark"
)]
struct DriverFile {
    #[serde(rename = "name")]
    _name: Option<IgnoredAny>,
    driver_class: String,
    replication_factor: u16,
    topic_config: Option<String>,
    common_config: Option<String>,
    producer_config: Option<String>,
    consumer_config: Option<String>,
    #[serde(flatten)]
    unknown: BTreeMap<String, IgnoredAny>,
}

fn parse<T: serde::de::DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    ensure!(
        bytes.len() as u64 <= LARGEST_FILE.0,
        "it is larger than {LARGEST_FILE}"
    );
    Ok(serde_norway::from_str(&text_of(bytes))?)
}

fn name_unknown(workload: &mut Workload, fields: &BTreeMap<String, IgnoredAny>) {
    let sentence =
        |name: &String| format!("The field {} is unknown, and has no effect.", excerpt(name));
    workload.not_honoured.extend(fields.keys().map(sentence));
}

/// Its producers and consumers are Java's on their defaults, until a driver's file says otherwise.
pub fn read_workload(name: &str, directory: &Path, bytes: &[u8]) -> Result<Workload> {
    let file: WorkloadFile = parse(bytes)?;
    let minutes = |count: u16| Span(Duration::from_mins(count.into()));
    let mut workload = Workload {
        name: name.to_owned(),
        description: file.name.clone().unwrap_or_default(),
        topics: file.topics,
        partitions: file.partitions_per_topic,
        producers: file.producers_per_topic,
        record_size: Size(file.message_size.into()),
        acks: Acks::All,
        idempotent: true,
        linger: Some(LINGER),
        warmup: minutes(file.warmup_duration_minutes.unwrap_or(1)),
        duration: minutes(file.test_duration_minutes.unwrap_or(0)),
        ..Workload::default()
    };
    if let (Some(groups @ 1..), Some(consumers @ 1..)) =
        (file.subscriptions_per_topic, file.consumer_per_subscription)
    {
        (workload.groups, workload.consumers) = (groups, consumers);
        // Its consumers commit after every poll.
        workload.commit_interval = Span(Duration::ZERO);
    }
    if let Some(size @ 1..) = file.consumer_backlog_size_gb {
        workload.pause_backlog = Size(u64::from(size) << 30);
        workload.drain_share = file.backlog_drain_ratio.unwrap_or(1.0);
    }
    (workload.key_space, workload.key_distribution) = match file.key_distributor.as_deref() {
        None | Some("NO_KEY") => (0, KeyDistribution::Uniform),
        Some("KEY_ROUND_ROBIN") => (KEYS, KeyDistribution::RoundRobin),
        Some("RANDOM_NANO") => (KEYS, KeyDistribution::Uniform),
        Some(other) => bail!(
            "keyDistributor is {}, and must be NO_KEY, KEY_ROUND_ROBIN or RANDOM_NANO",
            excerpt(other)
        ),
    };
    workload.rate = match file.producer_rate {
        Some(rate @ 1..) => Rate::Records(rate.into()),
        _ => Rate::Sustainable,
    };
    read_payload(&file, directory, &mut workload)?;
    name_unknown(&mut workload, &file.unknown);
    Ok(workload)
}

fn read_payload(file: &WorkloadFile, directory: &Path, workload: &mut Workload) -> Result<()> {
    if file.use_randomized_payloads == Some(true) {
        let ratio = file.random_bytes_ratio.unwrap_or(0.0);
        ensure!(
            (0.0..=1.0).contains(&ratio),
            "randomBytesRatio must be from 0 to 1"
        );
        workload.compressibility = 1.0 - ratio;
        let pool = file.randomized_payload_pool_size.filter(|size| *size > 0);
        workload.distinct_values =
            Some(pool.context("useRandomizedPayloads needs a randomizedPayloadPoolSize")?);
        return Ok(());
    }
    let named = file.payload_file.as_ref();
    let named = named.context("it needs a payloadFile, or useRandomizedPayloads")?;
    // It is run from the root of its repository, which is above the workloads.
    let places = [
        named.clone(),
        directory.join(named),
        directory.join("..").join(named),
    ];
    let (size, path) = (places.into_iter())
        .find_map(|path| Some((path.metadata().ok()?.len(), path)))
        .with_context(|| {
            format!("the payloadFile {named:?} is not here, nor beside or above the workload")
        })?;
    ensure!(
        size == workload.record_size.0,
        "the payloadFile {path:?} has {size} bytes, and messageSize is {}",
        file.message_size
    );
    workload.payload_file = Some(path);
    Ok(())
}

impl Workload {
    /// Takes the settings of topics, producers and consumers from a file of the Kafka driver's.
    pub fn apply_omb_driver(&mut self, path: &Path) -> Result<()> {
        let bytes = std::fs::read(path).map_err(anyhow::Error::from);
        let applied = bytes.and_then(|bytes| apply_driver(self, &bytes));
        applied.with_context(|| format!("cannot read the driver's file {path:?}"))
    }
}

pub(super) fn apply_driver(workload: &mut Workload, bytes: &[u8]) -> Result<()> {
    let file: DriverFile = parse(bytes)?;
    ensure!(
        ["Kafka", "Redpanda"]
            .iter()
            .any(|it| file.driver_class.contains(it)),
        "its driverClass is not for Kafka's protocol"
    );
    let read = |text: &Option<String>| properties::parse(text.as_deref().unwrap_or("").as_bytes());
    workload.replication_factor = file.replication_factor;
    workload.topic_config.extend(read(&file.topic_config)?);
    let mut client = ClientProperties(read(&file.common_config)?);
    client.0.extend(read(&file.producer_config)?);
    client.0.extend(read(&file.consumer_config)?);

    let milliseconds = |count: u32| Span(Duration::from_millis(count.into()));
    let bytes = |count: u32| Size(count.into());
    workload.linger = Some(client.take("linger.ms")?.map_or(LINGER, milliseconds));
    workload.batch_size = client.take("batch.size")?.map(bytes);
    workload.acks = client.take("acks")?.unwrap_or(Acks::All);
    workload.compression = client.take("compression.type")?.unwrap_or_default();
    workload.in_flight = client
        .take("max.in.flight.requests.per.connection")?
        .unwrap_or(5);
    // As in Java, it is on unless another setting rules it out.
    let can_be_idempotent = workload.acks == Acks::All && workload.in_flight <= 5;
    workload.idempotent = client
        .take("enable.idempotence")?
        .unwrap_or(can_be_idempotent);
    if let Some(size) = client.take("max.request.size")? {
        workload.max_request_size = bytes(size);
    }
    if let Some(size) = client.take("max.partition.fetch.bytes")? {
        workload.partition_fetch_size = bytes(size);
    }
    if let Some(timeout) = client.take("delivery.timeout.ms")? {
        workload.delivery_timeout = milliseconds(timeout);
    }
    if client.take("enable.auto.commit")? == Some(true) && workload.has_members() {
        workload.commit_interval =
            milliseconds(client.take("auto.commit.interval.ms")?.unwrap_or(5000));
    }
    let is_so_anyway = |name: &str, value: &str| {
        matches!(
            (name, value),
            ("auto.offset.reset", "earliest") | ("retries", "2147483647")
        )
    };
    client.0.retain(|name, value| !is_so_anyway(name, value));
    if !client.0.is_empty() {
        // Their values may be secret.
        let names = Vec::from_iter(client.0.keys().map(|name| excerpt(name))).join(", ");
        workload.not_honoured.push(format!(
            "These properties of the driver have no effect: {names}. Addresses, logins and timeouts come from --bootstrap-server and --command-config."
        ));
    }
    name_unknown(workload, &file.unknown);
    Ok(())
}

struct ClientProperties(Settings);

impl ClientProperties {
    fn take<T: FromStr<Err: Display>>(&mut self, name: &str) -> Result<Option<T>> {
        let parse = |text: String| {
            let value = text.to_ascii_lowercase().parse();
            value.map_err(|cause| anyhow!("{name} is {text:?}: {cause}"))
        };
        self.0.remove(name).map(parse).transpose()
    }
}
