//! `skidway produce`: Kafka's `kafka-console-producer`.

mod line;
mod producers;

use std::io;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use super::connection::ConnectionArguments;
use super::json_record::JsonRecord;
use super::kafka_flags::simple_name;
use super::lines::Lines;
use super::properties::{Properties, parse_property};
use super::time;
use crate::batch::Codec;
use crate::ids::Timestamp;
use crate::tools::client::{self, Acks, Cluster, ProducerSettings};
use line::LineFormat;
use producers::Producers;

#[derive(clap::Args)]
pub struct Arguments {
    /// The topic to write to. The broker creates it if it is set to do so [default, with --json:
    /// each record's own]
    #[arg(long, required_unless_present = "json")]
    topic: Option<String>,
    /// Read each line as `consume --json` writes it, with its key, value, headers and time
    #[arg(long, conflicts_with_all = ["key_separator", "property", "reader_config"])]
    json: bool,
    /// With --json, write each record to the partition that it names, whatever its key
    #[arg(long, requires = "json")]
    #[arg(conflicts_with_all = ["partition", "key_separator", "property", "reader_config"])]
    keep_partitions: bool,
    /// Take what comes before this text in each line as the record's key
    #[arg(long, value_name = "TEXT")]
    key_separator: Option<String>,
    /// How lines are read: parse.key, key.separator, parse.headers, headers.delimiter,
    /// headers.separator, headers.key.separator, null.marker, ignore.error
    #[arg(long, visible_alias = "reader-property", value_name = "NAME=VALUE", value_parser = parse_property)]
    property: Vec<(String, String)>,
    /// A file of those properties
    #[arg(long, value_name = "FILE")]
    reader_config: Option<PathBuf>,
    /// Only Kafka's default, LineMessageReader
    #[arg(long, value_name = "CLASS", hide = true)]
    line_reader: Option<String>,
    /// Write to this partition, whatever the key
    #[arg(long, value_parser = clap::value_parser!(i32).range(0..))]
    partition: Option<i32>,
    /// The acknowledgement to wait for: 0, 1 or all [default: all]
    #[arg(long, visible_alias = "request-required-acks")]
    #[arg(value_parser = parse_acks, allow_negative_numbers = true)]
    acks: Option<Acks>,
    /// none, gzip, snappy, lz4 or zstd; gzip if the flag has no value [default: none]
    #[arg(long, value_name = "CODEC")]
    #[arg(num_args = 0..=1, default_missing_value = "gzip")]
    compression_codec: Option<Codec>,
    /// The size of a batch before compression [default: 16384]
    #[arg(long, value_name = "BYTES")]
    batch_size: Option<usize>,
    /// The older name of --batch-size, which wins over it
    #[arg(long, value_name = "BYTES", hide = true)]
    max_partition_memory_bytes: Option<usize>,
    /// Send each record by itself, and wait for its acknowledgement
    #[arg(long)]
    sync: bool,
    /// How long to wait for a broker's answer [default: 30000]
    #[arg(long, value_name = "MILLISECONDS", value_parser = clap::value_parser!(u32).range(1..))]
    request_timeout_ms: Option<u32>,
    /// How often a batch may be sent again [default: for 30 seconds]
    #[arg(long, value_name = "COUNT")]
    message_send_max_retries: Option<u32>,
    #[command(flatten)]
    connection: ConnectionArguments,
}

fn parse_acks(text: &str) -> Result<Acks, &'static str> {
    let acks = text.to_ascii_lowercase().parse();
    acks.map_err(|_| "expected 0, 1 or all")
}

impl Arguments {
    /// As in Kafka, a flag wins over the client property for the same.
    fn settings(&self, client: &mut Properties) -> Result<ProducerSettings> {
        let acks = self.acks.or(client.parsed("acks", parse_acks)?);
        let acks = acks.unwrap_or(Acks::All);
        let is_idempotent = client.flag("enable.idempotence")?;
        ensure!(
            acks == Acks::All || is_idempotent != Some(true),
            "enable.idempotence=true needs acks=all"
        );
        let codec = client.parsed("compression.type", str::parse)?;
        let batch_bytes = client.parsed("batch.size", str::parse)?;
        let batch_bytes = (self.max_partition_memory_bytes.or(self.batch_size)).or(batch_bytes);
        let retries = client.parsed("retries", str::parse)?;
        if let Some(timeout) = self.request_timeout_ms {
            client.set("request.timeout.ms", timeout.to_string());
        }
        Ok(ProducerSettings {
            acks,
            is_idempotent: is_idempotent.unwrap_or(acks == Acks::All),
            codec: self.compression_codec.or(codec).unwrap_or(Codec::None),
            batch_bytes: batch_bytes.unwrap_or(16384),
            partition: self.partition,
            retries: self.message_send_max_retries.or(retries),
        })
    }
}

pub fn run(arguments: Arguments) -> Result<()> {
    if let Some(class) = &arguments.line_reader {
        ensure!(
            simple_name(class) == "LineMessageReader",
            "--line-reader {class} is not supported: Java's classes cannot be loaded"
        );
    }
    let mut client = arguments.connection.properties()?;
    let settings = arguments.settings(&mut client)?;
    let properties = Properties::of_format(arguments.reader_config.as_deref(), &arguments.property);
    let format = LineFormat::new(arguments.key_separator.clone(), properties?)?;
    let cluster = Cluster::connect(&arguments.connection.options_with(client)?)?;
    let mut producers = Producers::new(cluster, settings);
    if let Some(topic) = &arguments.topic {
        producers.of(topic)?;
    }
    let result = copy(&arguments, &format, &mut producers);
    result.with_context(|| match producers.written() {
        1 => "stopped with 1 record written".into(),
        count => format!("stopped with {count} records written"),
    })
}

fn copy(arguments: &Arguments, format: &LineFormat, producers: &mut Producers) -> Result<()> {
    let mut lines = Lines::new(io::stdin().lock())?;
    for number in 1_u64.. {
        if arguments.sync || !lines.is_ready() {
            producers.flush()?;
        }
        let sent = match lines.read() {
            Ok(Some(line)) if arguments.json => send_json(arguments, line, producers),
            Ok(Some(line)) => format.parse(line).and_then(|record| {
                let producer = producers.of(arguments.topic.as_deref().unwrap_or_default())?;
                Ok(producer.send(time::now(), &record))
            }),
            Ok(None) => break,
            Err(error) => Err(error),
        };
        match sent {
            Ok(sent) => sent?,
            Err(error) => {
                producers.finish()?;
                return Err(error.context(format!("line {number}")));
            }
        }
    }
    Ok(producers.finish()?)
}

/// The outer error is the line's, and the inner one the producer's.
fn send_json(
    arguments: &Arguments,
    line: &[u8],
    producers: &mut Producers,
) -> Result<client::Result<()>> {
    if line.trim_ascii().is_empty() {
        return Ok(Ok(()));
    }
    let given = JsonRecord::parse(line)?;
    let topic = arguments.topic.as_deref().or(given.topic.as_deref());
    let producer = producers.of(topic.context("it names no topic: give --topic")?)?;
    let mut record = given.as_new();
    if arguments.keep_partitions {
        let index = (given.partition).context("it names no partition for --keep-partitions")?;
        record.partition = Some(producer.topic().partition(index)?.partition);
    }
    let timestamp = given.timestamp.unwrap_or_else(time::now);
    ensure!(
        timestamp >= Timestamp::NONE,
        "a timestamp is in milliseconds since 1970, or -1 for none"
    );
    Ok(producer.send(timestamp, &record))
}
