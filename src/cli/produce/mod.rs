//! `skidway produce`: Kafka's `kafka-console-producer`.

mod input;
mod line;

use std::io::{self, BufRead, BufReader, Read};

use anyhow::{Context, Result, ensure};

use super::configs::parse_setting;
use super::connection::ConnectionArguments;
use super::time;
use crate::batch::Codec;
use crate::client::{Acks, Producer, ProducerSettings};
use line::LineFormat;

/// No broker takes a larger request by default, and input without line ends must not fill memory.
const LINE_BYTES_MAX: usize = 100 << 20;

#[derive(clap::Args)]
pub struct Arguments {
    /// The topic to write to. The broker creates it if it is set to do so
    #[arg(long)]
    topic: String,
    /// Take what comes before this text in each line as the record's key
    #[arg(long, value_name = "TEXT")]
    key_separator: Option<String>,
    /// How lines are read: parse.key, key.separator, parse.headers, headers.delimiter,
    /// headers.separator, headers.key.separator, null.marker, ignore.error
    #[arg(long, visible_alias = "reader-property", value_name = "NAME=VALUE", value_parser = parse_setting)]
    property: Vec<(String, String)>,
    /// Write to this partition, whatever the key
    #[arg(long, value_parser = clap::value_parser!(i32).range(0..))]
    partition: Option<i32>,
    /// The acknowledgement to wait for: 0, 1 or all
    #[arg(long, visible_alias = "request-required-acks", default_value = "all")]
    #[arg(value_parser = parse_acks, allow_negative_numbers = true)]
    acks: Acks,
    /// none, gzip, snappy, lz4 or zstd; gzip if the flag has no value
    #[arg(long, value_name = "CODEC", default_value = "none")]
    #[arg(num_args = 0..=1, default_missing_value = "gzip")]
    compression_codec: Codec,
    /// The size of a batch before compression
    #[arg(long, value_name = "BYTES", default_value_t = 16384)]
    batch_size: usize,
    #[command(flatten)]
    connection: ConnectionArguments,
}

fn parse_acks(text: &str) -> Result<Acks, &'static str> {
    match text {
        "0" => Ok(Acks::None),
        "1" => Ok(Acks::Leader),
        "all" | "-1" => Ok(Acks::All),
        _ => Err("expected 0, 1 or all"),
    }
}

pub fn run(arguments: Arguments) -> Result<()> {
    let format = LineFormat::new(arguments.key_separator, arguments.property)?;
    let mut cluster = arguments.connection.connect()?;
    let name = arguments.topic;
    let topic = cluster.topic_or_create(&name)?.with_context(|| {
        format!("topic '{name}' does not exist, and the broker did not create it: see `skidway topics --create`")
    })?;
    if let Some(partition) = arguments.partition {
        let last = topic.leaders.len() - 1;
        ensure!(
            partition as usize <= last,
            "topic '{name}' has partitions 0 to {last}, not {partition}"
        );
    }
    let settings = ProducerSettings {
        acks: arguments.acks,
        codec: arguments.compression_codec,
        batch_bytes: arguments.batch_size,
        partition: arguments.partition,
    };
    let mut producer = Producer::new(cluster, topic, settings)?;
    let result = copy(&format, &mut producer);
    result.with_context(|| match producer.written() {
        1 => "stopped with 1 record written".into(),
        count => format!("stopped with {count} records written"),
    })
}

fn copy(format: &LineFormat, producer: &mut Producer) -> Result<()> {
    const UNREADABLE: &str = "cannot read standard input";
    let input = input::open(io::stdin().lock()).context(UNREADABLE)?;
    let mut input = BufReader::with_capacity(1 << 20, input);
    let mut line = Vec::new();
    for number in 1_u64.. {
        // The next read may wait for a person or a slow pipe.
        if !input.buffer().contains(&b'\n') {
            producer.flush()?;
        }
        line.clear();
        let mut bounded = input.by_ref().take(LINE_BYTES_MAX as u64 + 1);
        let read = bounded.read_until(b'\n', &mut line).context(UNREADABLE);
        let record = read
            .and_then(|_| line::content(&line, number == 1))
            .and_then(|content| content.map(|content| format.parse(content)).transpose());
        match record {
            Ok(Some(record)) => producer.send(time::now(), &record)?,
            Ok(None) => break,
            Err(error) => {
                producer.finish()?;
                return Err(error.context(format!("line {number}")));
            }
        }
    }
    Ok(producer.finish()?)
}
