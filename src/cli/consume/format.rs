//! How a record becomes a line of output.

use std::borrow::Cow;

use anyhow::{Context, Result, bail};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Serialize;

use super::Arguments;
use crate::batch::{Header, Record};
use crate::cli::decode::{Decoder, timestamp_type};
use crate::cli::deserializer::Deserializer;
use crate::cli::kafka_flags::simple_name;
use crate::cli::output::{Output, notice};
use crate::cli::properties::Properties;
use crate::ids::{Offset, Timestamp};
use crate::tools::client::TopicPartition;

pub struct RecordFormat {
    json: bool,
    is_silent: bool,
    skips_errors: bool,
    timestamp: bool,
    partition: bool,
    offset: bool,
    delivery: bool,
    epoch: bool,
    headers: bool,
    /// By default only the keys of the coordinators' topics are printed.
    key: Option<bool>,
    value: bool,
    separator: String,
    line_separator: String,
    headers_separator: String,
    null: String,
    key_deserializer: Deserializer,
    value_deserializer: Deserializer,
    headers_deserializer: Deserializer,
}

impl RecordFormat {
    pub fn new(arguments: &Arguments) -> Result<Self> {
        let file = arguments.formatter_config.as_deref();
        let mut given = Properties::of_format(file, &arguments.property)?;
        let mut deserializer = |name, flag: Option<Deserializer>| {
            let named = given.parsed(name, Deserializer::of_class)?;
            anyhow::Ok(named.or(flag).unwrap_or_default())
        };
        let format = Self {
            key_deserializer: deserializer("key.deserializer", arguments.key_deserializer)?,
            value_deserializer: deserializer("value.deserializer", arguments.value_deserializer)?,
            headers_deserializer: deserializer("headers.deserializer", None)?,
            json: arguments.json,
            is_silent: arguments
                .formatter
                .as_deref()
                .map_or(Ok(false), is_silent)?,
            skips_errors: arguments.skip_message_on_error,
            timestamp: given.flag("print.timestamp")?.unwrap_or(false),
            partition: given.flag("print.partition")?.unwrap_or(false),
            offset: given.flag("print.offset")?.unwrap_or(false),
            delivery: given.flag("print.delivery")?.unwrap_or(false),
            epoch: given.flag("print.epoch")?.unwrap_or(false),
            headers: given.flag("print.headers")?.unwrap_or(false),
            key: given.flag("print.key")?,
            value: given.flag("print.value")?.unwrap_or(true),
            separator: given.text("key.separator").unwrap_or("\t".into()),
            line_separator: given.text("line.separator").unwrap_or("\n".into()),
            headers_separator: given.text("headers.separator").unwrap_or(",".into()),
            null: given.text("null.literal").unwrap_or("null".into()),
        };
        given.finish()?;
        Ok(format)
    }

    pub fn print(
        &self,
        partition: &TopicPartition,
        batch: &Header,
        record: &Record,
        output: &mut Output,
    ) -> Result<()> {
        if self.is_silent {
            return Ok(());
        }
        let decoder = Decoder::of(&partition.topic);
        let decoded = decoder.and_then(|decoder| decoder.display(record.key, record.value));
        let mut record = *record;
        if let Some((key, value)) = &decoded {
            record.key = Some(key.as_bytes());
            record.value = record.value.map(|_| value.as_bytes());
        }
        if self.json {
            output.bytes(&serde_json::to_vec(&JsonRecord::new(partition, &record))?)?;
            return Ok(output.end_line()?);
        }
        let has_key = self.key.unwrap_or(decoder.is_some());
        let fields = (self.fields(partition, batch, &record, has_key))
            .with_context(|| format!("cannot print offset {} of {partition}", record.offset));
        let fields = match fields {
            Err(error) if self.skips_errors => {
                notice(format_args!("Skipping a record: {error:#}"));
                return Ok(());
            }
            fields => fields?,
        };
        for (index, field) in fields.iter().flatten().enumerate() {
            if index > 0 {
                output.separator(&self.separator)?;
            }
            output.bytes(field)?;
        }
        if fields.iter().any(Option::is_some) {
            output.separator(&self.line_separator)?;
        }
        Ok(())
    }

    fn fields<'a>(
        &'a self,
        partition: &TopicPartition,
        batch: &Header,
        record: &Record<'a>,
        has_key: bool,
    ) -> Result<[Option<Cow<'a, [u8]>>; 8]> {
        let labelled = |label, number: i64| Cow::from(format!("{label}:{number}").into_bytes());
        let clock = timestamp_type(batch);
        let key = || self.text(self.key_deserializer, record.key);
        let value = || self.text(self.value_deserializer, record.value);
        Ok([
            self.timestamp.then(|| labelled(clock, record.timestamp.0)),
            (self.partition).then(|| labelled("Partition", partition.partition.into())),
            self.offset.then(|| labelled("Offset", record.offset.0)),
            // Only a share group counts deliveries.
            self.delivery.then(|| b"Delivery:NOT_PRESENT".into()),
            self.epoch.then(|| match batch.leader_epoch().0 {
                ..0 => b"Epoch:NOT_PRESENT".into(),
                epoch => labelled("Epoch", epoch.into()),
            }),
            self.headers.then(|| self.headers_of(record)).transpose()?,
            has_key.then(key).transpose()?,
            self.value.then(value).transpose()?,
        ])
    }

    fn text<'a>(&'a self, by: Deserializer, bytes: Option<&'a [u8]>) -> Result<Cow<'a, [u8]>> {
        bytes.map_or(Ok(self.null.as_bytes().into()), |bytes| by.text(bytes))
    }

    fn headers_of(&self, record: &Record) -> Result<Cow<'static, [u8]>> {
        let pairs = record.headers.map(|(key, value)| {
            Ok([key, b":", &self.text(self.headers_deserializer, value)?].concat())
        });
        Ok(match &pairs.collect::<Result<Vec<_>>>()?[..] {
            [] => b"NO_HEADERS".into(),
            pairs => pairs.join(self.headers_separator.as_bytes()).into(),
        })
    }
}

/// Whether that formatter of Kafka's prints nothing.
fn is_silent(class: &str) -> Result<bool> {
    match simple_name(class) {
        "NoOpMessageFormatter" => return Ok(true),
        "DefaultMessageFormatter" | "LoggingMessageFormatter" => {}
        name @ ("OffsetsMessageFormatter"
        | "GroupMetadataMessageFormatter"
        | "TransactionLogMessageFormatter") => notice(format_args!(
            "--formatter {name} has no effect: all of a coordinator's records are decoded anyway, \
             in a form that differs from Kafka's."
        )),
        _ => bail!("--formatter {class} is not supported: Java's classes cannot be loaded"),
    }
    Ok(false)
}

#[derive(Serialize)]
struct JsonRecord<'a> {
    topic: &'a str,
    partition: i32,
    offset: Offset,
    timestamp: Timestamp,
    key: Option<JsonBytes<'a>>,
    value: Option<JsonBytes<'a>>,
    /// A list, because a header's key may repeat.
    headers: Vec<JsonHeader<'a>>,
}

#[derive(Serialize)]
struct JsonHeader<'a> {
    key: JsonBytes<'a>,
    value: Option<JsonBytes<'a>>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum JsonBytes<'a> {
    Text(&'a str),
    Binary { base64: String },
}

impl<'a> JsonBytes<'a> {
    fn new(bytes: &'a [u8]) -> Self {
        str::from_utf8(bytes).map_or_else(
            |_| Self::Binary {
                base64: STANDARD.encode(bytes),
            },
            Self::Text,
        )
    }
}

impl<'a> JsonRecord<'a> {
    fn new(partition: &'a TopicPartition, record: &Record<'a>) -> Self {
        let header = |(key, value): (_, Option<_>)| JsonHeader {
            key: JsonBytes::new(key),
            value: value.map(JsonBytes::new),
        };
        Self {
            topic: &partition.topic,
            partition: partition.partition,
            offset: record.offset,
            timestamp: record.timestamp,
            key: record.key.map(JsonBytes::new),
            value: record.value.map(JsonBytes::new),
            headers: record.headers.map(header).collect(),
        }
    }
}
