//! How a record becomes a line of output.

use std::borrow::Cow;

use anyhow::{Context, Result, bail};

use super::Arguments;
use super::template::Template;
use crate::batch::{Header, Record};
use crate::cli::decode::{Decoder, timestamp_type};
use crate::cli::deserializer::Deserializer;
use crate::cli::json_record::JsonRecord;
use crate::cli::kafka_flags::simple_name;
use crate::cli::output::{Output, notice};
use crate::cli::properties::Properties;
use crate::tools::client::TopicPartition;

pub struct RecordFormat {
    json: bool,
    template: Option<Template>,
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
            template: arguments.template.clone(),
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

    /// Returns false if the record is skipped for an error. Only a share group counts `deliveries`.
    pub fn print(
        &self,
        partition: &TopicPartition,
        batch: &Header,
        record: &Record,
        deliveries: Option<i16>,
        output: &mut Output,
    ) -> Result<bool> {
        if self.is_silent {
            return Ok(true);
        }
        let decoder = Decoder::of(&partition.topic);
        let decoded = decoder.and_then(|decoder| decoder.display(record.key, record.value));
        let (stored, mut record) = (record, *record);
        if let Some((key, value)) = &decoded {
            record.key = Some(key.as_bytes());
            record.value = record.value.map(|_| value.as_bytes());
        }
        if self.json {
            let mut line = JsonRecord::new(partition, &record);
            line.delivery_count = deliveries;
            return output.json_line(&line).map(|()| true);
        }
        let place = || format!("cannot print offset {} of {partition}", stored.offset);
        if let Some(template) = &self.template {
            let texts = [
                (record.key, self.key_deserializer),
                (record.value, self.value_deserializer),
            ];
            let [key, value] = texts.map(|(bytes, by)| bytes.map(|it| by.text(it)).transpose());
            let texts = key.and_then(|key| Ok((key, value?))).with_context(place);
            let Some((key, value)) = self.unless_skipped(texts)? else {
                return Ok(false);
            };
            let mut shown = record;
            (shown.key, shown.value) = (key.as_deref(), value.as_deref());
            return template
                .print(partition, stored, &shown, deliveries, output)
                .map(|()| true);
        }
        let has_key = self.key.unwrap_or(decoder.is_some());
        let fields = self.fields(partition, batch, &record, deliveries, has_key);
        let Some(fields) = self.unless_skipped(fields.with_context(place))? else {
            return Ok(false);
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
        Ok(true)
    }

    fn unless_skipped<T>(&self, outcome: Result<T>) -> Result<Option<T>> {
        match outcome {
            Err(error) if self.skips_errors => {
                notice(format_args!("Skipping a record: {error:#}"));
                Ok(None)
            }
            Err(error) => bail!("{error:#}; --skip-message-on-error passes over such records"),
            Ok(value) => Ok(Some(value)),
        }
    }

    fn fields<'a>(
        &'a self,
        partition: &TopicPartition,
        batch: &Header,
        record: &Record<'a>,
        deliveries: Option<i16>,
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
            self.delivery.then(|| match deliveries {
                None => b"Delivery:NOT_PRESENT".into(),
                Some(count) => labelled("Delivery", count.into()),
            }),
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
