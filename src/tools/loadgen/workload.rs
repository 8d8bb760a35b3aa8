//! What to send and read: the settings of a run, and the files that hold them.

mod display;
mod omb;
mod queue;
mod validate;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use serde::{Deserialize, Serialize};

use super::keys::KeyDistribution;
use super::setup::{HIDDEN, is_secret};
use super::units::{Rate, Size, Span};
use crate::batch::Codec;
use crate::tools::client::Acks;

macro_rules! built_in {
    ($($name:literal),* $(,)?) => {
        &[$(($name, include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/bench/", $name, ".toml")))),*]
    };
}

/// The files of `bench/` by name, so that an installed binary has them.
pub const BUILT_IN: &[(&str, &str)] = built_in![
    "java",
    "bulk",
    "small",
    "wide",
    "synced",
    "tail",
    "backlog",
    "backlog-busy",
    "latency",
    "reread",
    "zstd",
    "lz4",
    "connections",
    "retention",
    "transactions",
    "queue",
];

// The Java producer's defaults.
const LINGER: Span = Span(Duration::from_millis(5));
const BATCH_SIZE: Size = Size(16 << 10);

/// What values are made of, unless a file has them.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum PayloadKind {
    Pattern,
    Json,
}

/// `docs/workloads.md` describes each setting.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Workload {
    pub name: String,
    pub description: String,
    /// Producers, groups and partitions are counted for each.
    pub topics: u32,
    pub producers: u32,
    /// In each group.
    pub consumers: u32,
    pub groups: u32,
    /// True in a workload file that does not say, and false in a saved result that does not.
    #[serde(default)]
    pub join_groups: bool,
    /// The groups are share groups.
    pub share: bool,
    pub poll_records: u32,
    pub max_lag: Option<u32>,
    pub commit_interval: Span,
    pub rebalance_every: Option<Span>,
    pub partition_fetch_size: Size,
    pub partitions: u32,
    pub replication_factor: u16,
    /// The mean, where sizes differ.
    pub record_size: Size,
    pub size_spread: f64,
    pub payload: PayloadKind,
    pub payload_file: Option<PathBuf>,
    pub payload_lines: Option<PathBuf>,
    pub distinct_values: Option<u32>,
    pub headers: BTreeMap<String, String>,
    /// Distinct keys in each topic, which choose their partitions.
    pub key_space: u32,
    pub key_distribution: KeyDistribution,
    pub linger: Option<Span>,
    pub batch_size: Option<Size>,
    pub max_request_size: Size,
    pub transaction_interval: Option<Span>,
    pub transaction_records: Option<u32>,
    pub abort_share: f64,
    /// Distinct keys in each partition, or 0 for records without keys.
    pub keys: u32,
    pub batch_records: u32,
    pub batches_per_request: u32,
    pub in_flight: u32,
    pub acks: Acks,
    pub idempotent: bool,
    pub compression: Codec,
    pub compressibility: f64,
    pub rate: Rate,
    pub warmup: Span,
    pub duration: Span,
    pub backlog: Size,
    pub pause_backlog: Size,
    pub drain_share: f64,
    pub delivery_timeout: Span,
    pub check: bool,
    pub topic_config: BTreeMap<String, String>,
    /// What a file of OpenMessaging Benchmark's asks for and does not get, a sentence each.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub not_honoured: Vec<String>,
}

impl Default for Workload {
    fn default() -> Self {
        Self {
            name: "default".to_owned(),
            description: String::new(),
            topics: 1,
            join_groups: true,
            share: false,
            poll_records: 500,
            max_lag: None,
            commit_interval: Span(Duration::from_secs(5)),
            rebalance_every: None,
            partition_fetch_size: Size(1 << 20),
            producers: 4,
            consumers: 0,
            groups: 1,
            partitions: 4,
            replication_factor: 1,
            record_size: Size(1024),
            size_spread: 0.0,
            payload: PayloadKind::Pattern,
            payload_file: None,
            payload_lines: None,
            distinct_values: None,
            headers: BTreeMap::new(),
            key_space: 0,
            key_distribution: KeyDistribution::Uniform,
            linger: None,
            batch_size: None,
            max_request_size: Size(1 << 20),
            transaction_interval: None,
            transaction_records: None,
            abort_share: 0.0,
            keys: 0,
            batch_records: 16,
            batches_per_request: 1,
            in_flight: 5,
            acks: Acks::Leader,
            idempotent: false,
            compression: Codec::None,
            compressibility: 0.5,
            rate: Rate::Max,
            warmup: Span(Duration::from_secs(1)),
            duration: Span(Duration::from_secs(5)),
            backlog: Size(0),
            pause_backlog: Size(0),
            drain_share: 1.0,
            delivery_timeout: Span(Duration::from_secs(120)),
            check: true,
            topic_config: BTreeMap::new(),
            not_honoured: Vec::new(),
        }
    }
}

impl Workload {
    /// Takes a built-in workload's name, or else a file's path.
    pub fn load(source: &Path) -> Result<Self> {
        let built_in = BUILT_IN.iter().find(|(name, _)| Path::new(name) == source);
        let bytes = match built_in {
            Some((_, text)) => text.as_bytes().to_vec(),
            None => std::fs::read(source).with_context(|| {
                let names: Vec<_> = BUILT_IN.iter().map(|(name, _)| *name).collect();
                format!(
                    "{source:?} is neither a built-in workload ({}) nor a readable file",
                    names.join(", ")
                )
            })?,
        };
        let name = source.file_stem().unwrap_or_default().to_string_lossy();
        let directory = source.parent().unwrap_or(source);
        let is_yaml = (source.extension())
            .is_some_and(|it| it.eq_ignore_ascii_case("yaml") || it.eq_ignore_ascii_case("yml"));
        let workload = match is_yaml {
            true => omb::read_workload(&name, directory, &bytes),
            false => Self::parse(&name, &bytes).map(|mut workload| {
                let files = [&mut workload.payload_file, &mut workload.payload_lines];
                (files.into_iter().flatten()).for_each(|path| *path = directory.join(&path));
                workload
            }),
        };
        workload.with_context(|| format!("cannot read the workload {source:?}"))
    }

    fn parse(name: &str, bytes: impl AsRef<[u8]>) -> Result<Self> {
        let text = text_of(bytes.as_ref());
        let mut workload: Self = toml::from_str(&text).map_err(|error| {
            let position = error.span().map_or(0, |span| span.start);
            let line = 1 + text
                .bytes()
                .take(position)
                .filter(|byte| *byte == b'\n')
                .count();
            anyhow!("line {line}: {}", error.message())
        })?;
        if workload.name == Self::default().name {
            name.clone_into(&mut workload.name);
        }
        let written: toml::Table = toml::from_str(&text)?;
        workload.join_groups |= !written.contains_key("join_groups");
        workload.refuse_fixed_batches(written.contains_key("batch_records"))?;
        Ok(workload)
    }

    /// As results may show it.
    pub fn without_secrets(&self) -> Self {
        let mut shown = self.clone();
        for (name, value) in shown.headers.iter_mut().chain(&mut shown.topic_config) {
            if is_secret(name) {
                *value = HIDDEN.into();
            }
        }
        shown
    }

    /// The first setting that has records fall due one by one and gather into batches, as they do
    /// in a real producer. Without one, batches are all alike and are built once.
    pub fn reason_to_accumulate(&self) -> Option<&'static str> {
        let settings = [
            ("linger", self.linger.is_some()),
            ("batch_size", self.batch_size.is_some()),
            ("size_spread", self.size_spread != 0.0),
            ("payload", self.payload != PayloadKind::Pattern),
            ("payload_file", self.payload_file.is_some()),
            ("payload_lines", self.payload_lines.is_some()),
            ("distinct_values", self.distinct_values.is_some()),
            ("headers", !self.headers.is_empty()),
            ("key_space", self.key_space > 0),
            ("transaction_interval", self.has_transactions()),
        ];
        (settings.into_iter()).find_map(|(name, is_set)| is_set.then_some(name))
    }

    pub fn accumulates(&self) -> bool {
        self.reason_to_accumulate().is_some()
    }

    pub fn linger(&self) -> Span {
        self.linger.unwrap_or(LINGER)
    }

    pub fn batch_size(&self) -> Size {
        self.batch_size.unwrap_or(BATCH_SIZE)
    }

    /// How many records share a stamp.
    pub fn stamp_records(&self) -> u64 {
        match self.accumulates() {
            true => 1,
            false => self.batch_records.into(),
        }
    }

    /// How many records fall due together.
    pub fn request_records(&self) -> u64 {
        self.stamp_records() * u64::from(self.batches_per_request)
    }

    pub fn has_transactions(&self) -> bool {
        self.transaction_interval.is_some()
    }

    /// Transactions need idempotence, so they turn it on.
    pub fn is_idempotent(&self) -> bool {
        self.idempotent || self.has_transactions()
    }

    /// Of consumer groups.
    pub fn has_members(&self) -> bool {
        self.join_groups && self.consumers > 0 && !self.share
    }

    /// A run with a backlog has none.
    pub fn warmup_in_effect(&self) -> Span {
        match self.has_backlog() {
            true => Span(Duration::ZERO),
            false => self.warmup,
        }
    }

    pub fn has_backlog(&self) -> bool {
        self.backlog.0 > 0
    }
}

fn text_of(bytes: &[u8]) -> String {
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    text.replace("\r\n", "\n").replace('\r', "\n")
}

#[cfg(test)]
mod tests;
