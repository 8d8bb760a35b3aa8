//! How a record becomes a line of output.

use std::borrow::Cow;

use anyhow::{Context, Result, bail};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Serialize;

use crate::batch::{Header, Record};
use crate::cli::decode::Decoder;
use crate::cli::output::Output;
use crate::client::TopicPartition;

#[derive(Default)]
pub struct RecordFormat {
    json: bool,
    decoder: Option<Decoder>,
    timestamp: bool,
    partition: bool,
    offset: bool,
    headers: bool,
    key: bool,
    value: bool,
    separator: String,
    headers_separator: String,
    null: String,
}

impl RecordFormat {
    pub fn new(topic: &str, json: bool, properties: &[(String, String)]) -> Result<Self> {
        let mut format = Self {
            json,
            decoder: Decoder::of(topic),
            key: Decoder::of(topic).is_some(),
            value: true,
            separator: "\t".into(),
            headers_separator: ",".into(),
            null: "null".into(),
            ..Self::default()
        };
        for (name, value) in properties {
            let flag = || {
                value
                    .parse()
                    .ok()
                    .with_context(|| format!("{name} must be true or false"))
            };
            match name.as_str() {
                "print.timestamp" => format.timestamp = flag()?,
                "print.partition" => format.partition = flag()?,
                "print.offset" => format.offset = flag()?,
                "print.headers" => format.headers = flag()?,
                "print.key" => format.key = flag()?,
                "print.value" => format.value = flag()?,
                "key.separator" => format.separator = value.clone(),
                "headers.separator" => format.headers_separator = value.clone(),
                "null.literal" => format.null = value.clone(),
                _ => bail!("there is no property '{name}': see --help"),
            }
        }
        Ok(format)
    }

    pub fn print(
        &self,
        partition: &TopicPartition,
        batch: &Header,
        record: &Record,
        output: &mut Output,
    ) -> Result<()> {
        let decoded = (self.decoder).and_then(|decoder| decoder.display(record.key, record.value));
        let mut record = *record;
        if let Some((key, value)) = &decoded {
            record.key = Some(key.as_bytes());
            record.value = record.value.map(|_| value.as_bytes());
        }
        if self.json {
            output.bytes(&serde_json::to_vec(&JsonRecord::new(partition, &record))?)?;
            return Ok(output.end_line()?);
        }
        let labelled = |label, number: i64| Cow::from(format!("{label}:{number}").into_bytes());
        let clock = if batch.is_log_append_time() {
            "LogAppendTime"
        } else {
            "CreateTime"
        };
        let null = self.null.as_bytes();
        let fields = [
            self.timestamp.then(|| labelled(clock, record.timestamp)),
            self.partition
                .then(|| labelled("Partition", partition.partition.into())),
            self.offset.then(|| labelled("Offset", record.offset)),
            self.headers.then(|| self.headers_of(&record)),
            self.key.then(|| record.key.unwrap_or(null).into()),
            self.value.then(|| record.value.unwrap_or(null).into()),
        ];
        for (index, field) in fields.iter().flatten().enumerate() {
            if index > 0 {
                output.bytes(self.separator.as_bytes())?;
            }
            output.bytes(field)?;
        }
        Ok(output.end_line()?)
    }

    fn headers_of(&self, record: &Record) -> Cow<'static, [u8]> {
        let null = self.null.as_bytes();
        let pairs = record
            .headers
            .map(|(key, value)| [key, b":", value.unwrap_or(null)].concat());
        match &pairs.collect::<Vec<_>>()[..] {
            [] => b"NO_HEADERS".into(),
            pairs => pairs.join(self.headers_separator.as_bytes()).into(),
        }
    }
}

#[derive(Serialize)]
struct JsonRecord<'a> {
    topic: &'a str,
    partition: i32,
    offset: i64,
    timestamp: i64,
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
