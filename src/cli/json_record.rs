//! A record as a line of JSON, which `consume` writes and `produce` reads.

use std::borrow::Cow;

use anyhow::{Result, anyhow, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::de::Error;
use serde::ser::SerializeMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::batch::Record;
use crate::ids::{Offset, Timestamp};
use crate::tools::client::{NewRecord, TopicPartition};

/// An unknown field is refused, and so is a missing value: either could turn a record into a tombstone.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct JsonRecord<'a> {
    pub topic: Option<Cow<'a, str>>,
    pub partition: Option<i32>,
    offset: Option<Offset>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delivery_count: Option<i16>,
    pub timestamp: Option<Timestamp>,
    key: Option<JsonBytes<'a>>,
    #[serde(deserialize_with = "Option::deserialize")]
    value: Option<JsonBytes<'a>>,
    /// A list, because a header's key may repeat.
    #[serde(default)]
    headers: Vec<JsonHeader<'a>>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct JsonHeader<'a> {
    key: JsonBytes<'a>,
    value: Option<JsonBytes<'a>>,
}

/// A string if they are UTF-8, and otherwise `{"base64":"..."}`.
pub struct JsonBytes<'a>(Cow<'a, [u8]>);

impl<'a> From<&'a [u8]> for JsonBytes<'a> {
    fn from(bytes: &'a [u8]) -> Self {
        Self(bytes.into())
    }
}

impl Serialize for JsonBytes<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if let Ok(text) = str::from_utf8(&self.0) {
            return serializer.serialize_str(text);
        }
        let mut object = serializer.serialize_map(Some(1))?;
        object.serialize_entry("base64", &STANDARD.encode(&self.0))?;
        object.end()
    }
}

impl<'de> Deserialize<'de> for JsonBytes<'_> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged, deny_unknown_fields)]
        #[serde(
            expecting = r#"expected a string, null or {"base64":"..."}; jq's tojson makes a string"#
        )]
        enum Written {
            Text(String),
            Binary { base64: String },
        }
        Ok(Self(match Written::deserialize(deserializer)? {
            Written::Text(text) => text.into_bytes().into(),
            Written::Binary { base64 } => (STANDARD.decode(base64))
                .map_err(|cause| D::Error::custom(format_args!("bad base64: {cause}")))?
                .into(),
        }))
    }
}

impl<'a> JsonHeader<'a> {
    pub fn all_of(record: &Record<'a>) -> Vec<Self> {
        let header = |(key, value): (&'a [u8], Option<&'a [u8]>)| Self {
            key: key.into(),
            value: value.map(JsonBytes::from),
        };
        record.headers.map(header).collect()
    }
}

impl<'a> JsonRecord<'a> {
    pub fn new(partition: &'a TopicPartition, record: &Record<'a>) -> Self {
        Self {
            topic: Some(partition.topic.as_str().into()),
            partition: Some(partition.partition),
            offset: Some(record.offset),
            delivery_count: None,
            timestamp: Some(record.timestamp),
            key: record.key.map(JsonBytes::from),
            value: record.value.map(JsonBytes::from),
            headers: JsonHeader::all_of(record),
        }
    }

    pub fn parse(line: &[u8]) -> Result<Self> {
        // serde would also take the fields in an array.
        ensure!(
            line.trim_ascii().starts_with(b"{") && line.trim_ascii().ends_with(b"}"),
            "expected one whole JSON object on each line, as `jq -c` writes them"
        );
        serde_json::from_slice(line).map_err(|error| {
            anyhow!(
                error
                    .to_string()
                    .replace(" at line 1 column ", " at column ")
            )
        })
    }

    pub fn as_new(&self) -> NewRecord<'_> {
        fn bytes<'b>(field: &'b Option<JsonBytes>) -> Option<&'b [u8]> {
            field.as_ref().map(|bytes| &*bytes.0)
        }
        let headers = self.headers.iter();
        NewRecord {
            key: bytes(&self.key),
            value: bytes(&self.value),
            headers: headers.map(|it| (&*it.key.0, bytes(&it.value))).collect(),
            partition: None,
        }
    }
}
