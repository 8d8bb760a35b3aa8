//! An entry is one change, on one line: eight hexadecimal digits of CRC-32C, a space, and the
//! change's records as a JSON array. The first line holds the file's generation instead, which
//! rises whenever the file is rewritten. A file of format 1 has no such line.

use std::io;

use serde::{Deserialize, Serialize};

use crate::checksum::crc32c;

#[derive(Serialize, Deserialize)]
struct Heading {
    generation: u64,
}

pub fn heading(generation: u64) -> io::Result<Vec<u8>> {
    encode(&Heading { generation })
}

/// 0 if the file has no sound heading.
pub fn generation_of(file: &[u8]) -> u64 {
    let json = checked_json(first_line(file)).filter(|json| json.starts_with(b"{"));
    let heading = json.and_then(|json| serde_json::from_slice::<Heading>(json).ok());
    heading.map_or(0, |heading| heading.generation)
}

/// With its newline, if it has one.
pub fn first_line(bytes: &[u8]) -> &[u8] {
    let mut lines = bytes.split_inclusive(|byte| *byte == b'\n');
    lines.next().unwrap_or_default()
}

/// Whether `tail` can be what a crash left of one line: short, or with holes of zeros.
pub fn is_torn(tail: &[u8]) -> bool {
    match tail {
        _ if first_line(tail).len() < tail.len() => false,
        _ if tail.contains(&0) => true,
        [.., b'\n'] => false,
        [whole @ .., _damaged_newline] => checked_json(&[whole, b"\n"].concat()).is_none(),
        [] => true,
    }
}

fn prefix(json: &[u8]) -> String {
    format!("{:08x} ", crc32c(json))
}

pub fn encode_each(records: &[impl Serialize]) -> io::Result<Vec<u8>> {
    let mut entries = Vec::new();
    // The empty entry comes last, so that damage to a record is never taken for a torn tail.
    for records in records.chunks(1).chain([&[][..]]) {
        entries.extend(encode(&records)?);
    }
    Ok(entries)
}

pub fn encode(value: &impl Serialize) -> io::Result<Vec<u8>> {
    let json = serde_json::to_vec(value)?;
    Ok([prefix(&json).as_bytes(), &json, b"\n"].concat())
}

pub fn checked_json(line: &[u8]) -> Option<&[u8]> {
    let (found, json) = line.strip_suffix(b"\n")?.split_at_checked(9)?;
    (found == prefix(json).as_bytes() && !json.is_empty()).then_some(json)
}
