//! `skidway dump --json`: a line for each thing, whose `type` says what it is.

use std::path::Path;

use anyhow::Result;
use serde_json::json;

use super::index::Fields;
use super::segment::{Detail, control_of};
use crate::batch::{Header, Record};
use crate::cli::decode::timestamp_type;
use crate::cli::json_record::{JsonBytes, JsonHeader};
use crate::cli::output::Output;
use crate::ids::Offset;

pub fn file(path: &Path, base_offset: Option<Offset>, output: &mut Output) -> Result<()> {
    let path = path.display().to_string();
    output.json_line(&json!({"type": "file", "path": path, "base_offset": base_offset}))
}

pub fn fault_or_line(line: &str, is_json: bool, output: &mut Output) -> Result<()> {
    if !is_json {
        return Ok(output.line(line)?);
    }
    let message = line.trim_start_matches([' ', '|']);
    output.json_line(&json!({"type": "fault", "message": message}))
}

pub fn entry(fields: &Fields, output: &mut Output) -> Result<()> {
    let mut object = json!({"type": "entry"});
    for &(_, name, number) in fields {
        object[name] = number.into();
    }
    output.json_line(&object)
}

pub fn batch(header: &Header, position: u64, is_valid: bool, output: &mut Output) -> Result<()> {
    output.json_line(&json!({
        "type": "batch",
        "base_offset": header.base_offset(),
        "last_offset": header.last_offset(),
        "count": header.record_count(),
        "base_sequence": header.base_sequence(),
        "last_sequence": header.last_sequence(),
        "producer_id": header.producer_id(),
        "producer_epoch": header.producer_epoch(),
        "leader_epoch": header.leader_epoch(),
        "is_transactional": header.is_transactional(),
        "is_control": header.is_control(),
        "delete_horizon_ms": header.delete_horizon(),
        "position": position,
        "timestamp_type": timestamp_type(header),
        "max_timestamp": header.max_timestamp(),
        "size_bytes": header.size(),
        "magic": header.magic(),
        "codec": header.codec().map_or("unknown", |codec| codec.name()),
        "crc": header.crc(),
        "is_valid": is_valid,
    }))
}

pub fn record(header: &Header, record: &Record, detail: Detail, output: &mut Output) -> Result<()> {
    let mut object = json!({
        "type": "record",
        "offset": record.offset,
        "timestamp": record.timestamp,
        "key_bytes": record.key.map(<[u8]>::len),
        "value_bytes": record.value.map(<[u8]>::len),
    });
    if header.is_control() {
        let (kind, epoch) = control_of(record);
        object["control_type"] = match kind {
            0 => "ABORT".into(),
            1 => "COMMIT".into(),
            _ => kind.to_string().into(),
        };
        object["coordinator_epoch"] = epoch.filter(|_| matches!(kind, 0 | 1)).into();
    } else if let Detail::Decoded(decoder) = detail
        && let Some((key, value)) = decoder.display(record.key, record.value)
    {
        object["key"] = key.into();
        object["value"] = record.value.map(|_| value).into();
    } else if detail != Detail::Records {
        object["key"] = json!(record.key.map(JsonBytes::from));
        object["value"] = json!(record.value.map(JsonBytes::from));
        object["headers"] = json!(JsonHeader::all_of(record));
    }
    output.json_line(&object)
}
