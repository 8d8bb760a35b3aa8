//! What to send and read: the settings of a run, and the files that hold them.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::{Deserialize, Serialize};

use super::stamp::Stamp;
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
];

/// Kafka's default limit on a request.
const LARGEST_REQUEST: u64 = 100 << 20;

/// `docs/benchmarking.md` describes each setting.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Workload {
    pub name: String,
    pub description: String,
    pub producers: u32,
    /// In each group.
    pub consumers: u32,
    pub groups: u32,
    pub partitions: u32,
    pub replication_factor: u16,
    pub record_size: Size,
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
    pub check: bool,
    pub topic_config: BTreeMap<String, String>,
}

impl Default for Workload {
    fn default() -> Self {
        Self {
            name: "default".to_owned(),
            description: String::new(),
            producers: 4,
            consumers: 0,
            groups: 1,
            partitions: 4,
            replication_factor: 1,
            record_size: Size(1024),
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
            check: true,
            topic_config: BTreeMap::new(),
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
        Self::parse(&name, &bytes).with_context(|| format!("cannot read the workload {source:?}"))
    }

    fn parse(name: &str, bytes: impl AsRef<[u8]>) -> Result<Self> {
        let (text, ..) = encoding_rs::UTF_8.decode(bytes.as_ref());
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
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
        Ok(workload)
    }

    pub fn validate(&self, threads: u32) -> Result<()> {
        for (name, value, allowed) in [
            ("producers", self.producers, 1..=100_000),
            ("consumers", self.consumers, 0..=100_000),
            ("groups", self.groups, 1..=1000),
            ("partitions", self.partitions, 1..=1_000_000),
            (
                "replication_factor",
                self.replication_factor.into(),
                1..=1000,
            ),
            ("batch_records", self.batch_records, 1..=1_000_000),
            ("batches_per_request", self.batches_per_request, 1..=100_000),
            ("in_flight", self.in_flight, 1..=10_000),
        ] {
            let (least, most) = (allowed.start(), allowed.end());
            ensure!(
                allowed.contains(&value),
                "{name} is {value}, and must be from {least} to {most}"
            );
        }
        ensure!(
            self.record_size.0 >= Stamp::SIZE as u64,
            "record_size must be {} bytes or more, to hold the stamp that the check reads",
            Stamp::SIZE
        );
        ensure!(
            self.record_size.0.saturating_mul(self.request_records()) <= LARGEST_REQUEST,
            "record_size × batch_records × batches_per_request must not exceed {}",
            Size(LARGEST_REQUEST)
        );
        ensure!(
            (0.0..=1.0).contains(&self.compressibility),
            "compressibility must be from 0 to 1"
        );
        ensure!(
            self.duration.0 >= Duration::from_millis(1),
            "duration must be 1ms or more"
        );
        ensure!(
            self.consumers <= self.partitions,
            "{} consumers in a group need at least as many partitions",
            self.consumers
        );
        if self.consumers == 0 {
            ensure!(self.backlog.0 == 0, "a backlog needs consumers to read it");
            ensure!(self.groups == 1, "groups need consumers");
        }
        if self.idempotent {
            ensure!(
                self.acks == Acks::All,
                "an idempotent producer needs acks=all"
            );
            ensure!(
                self.in_flight <= 5,
                "an idempotent producer may have at most 5 requests in flight"
            );
        }
        if self.producers.min(self.partitions) < threads || (1..threads).contains(&self.consumers) {
            bail!(
                "each of the {threads} generator cores needs a partition, a producer and, if there are any, a consumer"
            );
        }
        Ok(())
    }

    pub fn request_records(&self) -> u64 {
        u64::from(self.batch_records) * u64::from(self.batches_per_request)
    }

    pub fn has_backlog(&self) -> bool {
        self.backlog.0 > 0
    }
}

/// The settings in one line.
impl fmt::Display for Workload {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            out,
            "producers={} partitions={} batch={}×{} in-flight={} acks={} rate={}",
            self.producers,
            self.partitions,
            self.batch_records,
            self.record_size,
            self.in_flight,
            self.acks,
            self.rate
        )?;
        let mut optional = |is_set, name, value: &dyn fmt::Display| match is_set {
            true => write!(out, " {name}={value}"),
            false => Ok(()),
        };
        let (batches, replicas) = (self.batches_per_request, self.replication_factor);
        let codec = self.compression;
        optional(batches > 1, "batches-per-request", &batches)?;
        optional(self.consumers > 0, "consumers", &self.consumers)?;
        optional(self.groups > 1, "groups", &self.groups)?;
        optional(replicas > 1, "replication-factor", &replicas)?;
        optional(self.keys > 0, "keys", &self.keys)?;
        optional(self.idempotent, "idempotent", &self.idempotent)?;
        optional(codec != Codec::None, "compression", &codec)?;
        optional(self.has_backlog(), "backlog", &self.backlog)?;
        self.topic_config
            .iter()
            .try_for_each(|(name, value)| write!(out, " {name}={value}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_file_in_bench_is_built_in_and_valid() {
        let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("bench");
        let paths = directory
            .read_dir()
            .unwrap()
            .map(|entry| entry.unwrap().path());
        let files: Vec<_> = paths
            .filter(|path| path.extension() == Some("toml".as_ref()))
            .collect();
        assert_eq!(files.len(), BUILT_IN.len());
        for file in files {
            let workload = Workload::load(&file).unwrap();
            workload.validate(1).unwrap();
            assert_eq!(Workload::load(workload.name.as_ref()).unwrap(), workload);
            let json = serde_json::to_string(&workload).unwrap();
            assert_eq!(serde_json::from_str::<Workload>(&json).unwrap(), workload);
        }
    }

    #[test]
    fn a_file_saved_on_windows_reads_the_same() {
        let text = "description = '''\ntwo\nlines'''\nacks = 'all'\nrate = 5000\n";
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let workload = Workload::parse("mine", text).unwrap();
        assert_eq!(
            (workload.acks, workload.rate),
            (Acks::All, Rate::Records(5000.0))
        );
        assert_eq!(Workload::parse("mine", &windows).unwrap(), workload);
    }

    #[test]
    fn mistakes_are_named() {
        for (text, cause) in [
            ("\nproducer = 1", "line 2: unknown field `producer`"),
            ("producers = 0", "producers is 0"),
            ("acks = 2", "0, 1 or all"),
            ("record_size = 8", "16 bytes or more"),
            (
                "record_size = '900TiB'\nbatch_records = 1000000",
                "must not exceed",
            ),
            ("compressibility = nan", "from 0 to 1"),
            ("backlog = '1GiB'", "needs consumers"),
            ("idempotent = true", "acks=all"),
            ("duration = 5", "length of time"),
        ] {
            let error = Workload::parse("mine", text).and_then(|workload| workload.validate(1));
            let message = error.unwrap_err().to_string();
            assert!(message.contains(cause), "{text}: {message}");
        }
    }
}
